//! The records that wait for one partition. It does no I/O.
//!
//! One batch is under way at a time, which keeps the order with or without sequences. A retry has the same records,
//! since a broker recognises a resent batch by its sequence alone.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{NewRecord, Unwritten};
use crate::Error;
use crate::batch::BatchBuilder;

/// Half of a broker's default `message.max.bytes`.
pub(super) const BATCH_BYTES: usize = 512 << 10;

type Reply = oneshot::Sender<Result<(), Box<Unwritten>>>;

/// One caller's records. It is answered when the last of them is acknowledged or given up.
pub(super) struct Call {
    deadline: Instant,
    state: Mutex<CallState>,
}

struct CallState {
    unsettled: usize,
    failure: Option<Box<Unwritten>>,
    reply: Option<Reply>,
}

impl Call {
    pub fn new(records: usize, deadline: Instant, reply: Reply) -> Arc<Self> {
        let state = CallState { unsettled: records, failure: None, reply: Some(reply) };
        Arc::new(Self { deadline, state: Mutex::new(state) })
    }

    fn settle(&self, record: NewRecord, cause: Option<&Error>) {
        let mut state = self.state();
        if let Some(cause) = cause {
            state.failure.get_or_insert_with(|| Box::new(Unwritten { record, cause: cause.clone() }));
        }
        state.unsettled -= 1;
        if state.unsettled == 0
            && let Some(reply) = state.reply.take()
        {
            // The caller may have stopped waiting.
            reply.send(state.failure.take().map_or(Ok(()), Err)).ok();
        }
    }

    fn state(&self) -> MutexGuard<'_, CallState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Queue {
    records: VecDeque<(Arc<Call>, NewRecord)>,
    /// How many of the first records are in the batch under way.
    batched: usize,
    /// Lowered when the topic refuses a batch for its size.
    batch_bytes: usize,
}

impl Default for Queue {
    fn default() -> Self {
        Self { records: VecDeque::new(), batched: 0, batch_bytes: BATCH_BYTES }
    }
}

impl Queue {
    pub fn push(&mut self, call: Arc<Call>, record: NewRecord) {
        self.records.push_back((call, record));
    }

    /// The oldest record's, if one waits.
    pub fn deadline(&self) -> Option<Instant> {
        self.records.front().map(|(call, _)| call.deadline)
    }

    /// The batch under way, or else a new one.
    pub fn build(&mut self, builder: &mut BatchBuilder) {
        if self.batched == 0 {
            let mut bytes = 0;
            let fits = |(_, record): &&(_, NewRecord)| {
                bytes += record.size() + BatchBuilder::RECORD_OVERHEAD;
                bytes <= self.batch_bytes
            };
            self.batched = self.records.iter().take_while(fits).count().max(1);
        }
        builder.clear();
        for (_, NewRecord { timestamp, key, value, headers, .. }) in self.records.iter().take(self.batched) {
            let headers = headers.iter().map(|(name, value)| (name.as_bytes(), value.as_deref()));
            builder.push_fields(timestamp.unwrap_or(-1), key.as_deref(), value.as_deref(), headers);
        }
    }

    /// Returns how many records the batch had.
    pub fn acknowledge(&mut self) -> usize {
        let count = std::mem::take(&mut self.batched);
        self.records.drain(..count).for_each(|(call, record)| call.settle(record, None));
        // The next commit may be a minute away, and this one was of thousands of records.
        if self.records.is_empty() {
            self.records = VecDeque::new();
        }
        count
    }

    /// Makes the next batch half the size of the one under way, unless that is a single record.
    pub fn split(&mut self) -> bool {
        if self.batched <= 1 {
            return false;
        }
        let batch = self.records.iter().take(std::mem::take(&mut self.batched));
        self.batch_bytes = batch.map(|(_, record)| record.size() + BatchBuilder::RECORD_OVERHEAD).sum::<usize>() / 2;
        true
    }

    /// Gives up the oldest call's records, so that none is stored behind a gap. Other calls' get a new batch.
    pub fn fail(&mut self, cause: &Error) {
        let Some((oldest, _)) = self.records.front() else { return };
        let count = self.records.iter().take_while(|(call, _)| Arc::ptr_eq(call, oldest)).count();
        self.records.drain(..count).for_each(|(call, record)| call.settle(record, Some(cause)));
        self.batched = 0;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::TopicPartition;

    #[derive(Clone, Debug)]
    enum Step {
        Call(Vec<usize>),
        Acknowledge,
        Retry,
        Split,
        Fail,
    }

    fn step() -> impl Strategy<Value = Step> {
        let others = prop::sample::select(vec![Step::Acknowledge, Step::Retry, Step::Split, Step::Fail]);
        prop_oneof![prop::collection::vec(0..BATCH_BYTES / 2, 1..4).prop_map(Step::Call), others]
    }

    /// The timestamps of the next batch, which number the records.
    fn batch_of(queue: &mut Queue) -> Vec<i64> {
        let mut builder = BatchBuilder::default();
        queue.build(&mut builder);
        builder.records().map(|record| record.unwrap().timestamp).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

        #[test]
        fn records_are_stored_in_order_and_a_call_succeeds_only_if_all_of_its_were(
            steps in prop::collection::vec(step(), 0..20),
        ) {
            let (mut queue, mut calls, mut stored, mut next) = (Queue::default(), Vec::new(), Vec::new(), 0);
            let (zeros, mut unanswered) = (bytes::Bytes::from(vec![0; BATCH_BYTES]), None);
            let cause = Error::Unreachable { place: "a".into(), cause: "b".into() };
            for step in steps.into_iter().chain(vec![Step::Acknowledge; 60]) {
                if let Step::Call(sizes) = step {
                    let (reply, replied) = oneshot::channel();
                    let call = Call::new(sizes.len(), Instant::now(), reply);
                    calls.push((next..next + sizes.len() as i64, replied));
                    for size in sizes {
                        let (partition, value) = (TopicPartition::new("t", 0), Some(zeros.slice(..size)));
                        let record = NewRecord { partition, timestamp: Some(next), key: None, value, headers: vec![] };
                        queue.push(call.clone(), record);
                        next += 1;
                    }
                } else if queue.deadline().is_some() {
                    let batch = batch_of(&mut queue);
                    prop_assert!(unanswered.take().is_none_or(|sent| sent == batch));
                    match step {
                        Step::Acknowledge => stored.extend(&batch[..queue.acknowledge()]),
                        Step::Split => prop_assert_eq!(queue.split(), batch.len() > 1),
                        Step::Fail => queue.fail(&cause),
                        _ => unanswered = Some(batch),
                    }
                }
            }
            prop_assert!(stored.is_sorted_by(|a: &i64, b| a < b));
            for (numbers, mut replied) in calls {
                let first_lost = numbers.clone().find(|number| !stored.contains(number));
                prop_assert_eq!(replied.try_recv().unwrap().err().and_then(|it| it.record.timestamp), first_lost);
                prop_assert!(first_lost.is_none_or(|lost| (lost..numbers.end).all(|it| !stored.contains(&it))));
            }
        }
    }
}
