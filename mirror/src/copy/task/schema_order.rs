//! Holds fetched records back until the target's registry has their schemas.
//!
//! One question to the [gate](crate::schemas::Gate) serves all partitions that wait. Its answer covers all that
//! their logs were known to hold when it was put, so a backlog waits once, and not once for each fetch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_connector::problems::Diagnosis;
use tain_kafka::TopicPartition;

use crate::schemas::{Clearance, HeldTopics};

/// A new schema takes a second or two. After this a partition closes, which frees its batches and says why.
const HELD_BEFORE_BLOCKED: Duration = Duration::from_secs(5);

pub struct SchemaOrder {
    waiting: BTreeMap<TopicPartition, Option<FirstHeld>>,
    /// The partitions that the question under way speaks for, each with the offset up to which it does.
    asked: Option<Vec<(TopicPartition, i64)>>,
    ask_again_at: Instant,
    problem: Option<Diagnosis>,
}

/// The first answer that held a partition.
#[derive(Clone, Copy)]
struct FirstHeld {
    at: Instant,
    /// The records below it bear only schemas that the source had at `revision`.
    end: i64,
    revision: u64,
}

/// What an answer means for one partition.
#[derive(Debug, PartialEq, Eq)]
pub enum SchemaVerdict {
    /// The batches that start below this offset may go.
    ClearedTo(i64),
    Blocked(Diagnosis),
}

impl SchemaOrder {
    pub fn new(now: Instant) -> Self {
        Self { waiting: BTreeMap::new(), asked: None, ask_again_at: now, problem: None }
    }

    pub fn wait(&mut self, partition: &TopicPartition) {
        if !self.waiting.contains_key(partition) {
            self.waiting.insert(partition.clone(), None);
        }
    }

    /// Its log may be another when it opens again, so no answer under way counts for it.
    pub fn forget(&mut self, partition: &TopicPartition) {
        if self.waiting.remove(partition).is_some() {
            self.asked.iter_mut().for_each(|asked| asked.retain(|(it, _)| it != partition));
        }
    }

    /// Says that the answer under way will never come.
    pub fn abandon(&mut self) {
        (self.waiting, self.asked) = Default::default();
    }

    /// A problem is asked about until it is over, even if no record waits.
    pub fn deadline(&self) -> Option<Instant> {
        let wanted = if self.waiting.is_empty() {
            self.problem.as_ref().map(|_| Duration::from_secs(1))
        } else {
            Some(Duration::ZERO)
        };
        wanted.filter(|_| self.asked.is_none()).map(|rest| self.ask_again_at + rest)
    }

    /// Whether to ask the gate now. `end` gives an offset that a partition's log has reached, past all that is fetched.
    pub fn ask(&mut self, now: Instant, end: impl Fn(&TopicPartition) -> i64) -> bool {
        let is_due = self.deadline().is_some_and(|at| at <= now);
        if is_due {
            self.asked = Some(self.waiting.keys().map(|partition| (partition.clone(), end(partition))).collect());
        }
        is_due
    }

    pub fn on_answer(&mut self, clearance: Clearance, now: Instant) -> Vec<(TopicPartition, SchemaVerdict)> {
        let Clearance { held, problem, ask_again_at } = clearance;
        (self.problem, self.ask_again_at) = (problem, ask_again_at);
        let (Some(asked), Some(held)) = (self.asked.take(), held) else { return Vec::new() };
        asked.into_iter().filter_map(|(partition, end)| self.judge(partition, end, &held, now)).collect()
    }

    fn judge(
        &mut self,
        partition: TopicPartition,
        end: i64,
        held: &Arc<HeldTopics>,
        now: Instant,
    ) -> Option<(TopicPartition, SchemaVerdict)> {
        let revision = held.revision();
        let first = *self.waiting.get_mut(&partition)?.get_or_insert(FirstHeld { at: now, end, revision });
        let verdict = match [revision, first.revision].map(|revision| held.reason(&partition.topic, revision)) {
            [None, _] => SchemaVerdict::ClearedTo(end),
            [_, None] => SchemaVerdict::ClearedTo(first.end),
            _ if now - first.at < HELD_BEFORE_BLOCKED => return None,
            [_, Some(reason)] => SchemaVerdict::Blocked(reason.clone()),
        };
        self.waiting.remove(&partition);
        Some((partition, verdict))
    }

    pub fn problem(&self) -> Option<&Diagnosis> {
        self.problem.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        /// A partition fetches or opens anew, or the engine asks, or the gate answers with or without a result.
        #[test]
        fn a_partition_is_cleared_only_to_where_its_log_was_when_the_gate_was_asked(
            events in prop::collection::vec((0..5u8, 0..3i32), 0..60),
        ) {
            let now = Instant::now();
            let (mut order, mut ends, mut waiting) = (SchemaOrder::new(now), [0; 3], BTreeSet::new());
            let mut ends_when_asked = None::<[Option<i64>; 3]>;
            for (event, number) in events.into_iter().chain([(3, 0), (2, 0), (3, 0)]) {
                let partition = TopicPartition::new("t", number);
                match event {
                    0 => {
                        ends[number as usize] += 1;
                        order.wait(&partition);
                        waiting.insert(number);
                    }
                    1 => {
                        order.forget(&partition);
                        waiting.remove(&number);
                        ends_when_asked.iter_mut().for_each(|asked| asked[number as usize] = None);
                    }
                    2 if order.ask(now, |it| ends[it.partition as usize]) => {
                        prop_assert_eq!(ends_when_asked.replace(ends.map(Some)), None);
                    }
                    2 => {}
                    _ => {
                        let Some(asked) = ends_when_asked.take() else { continue };
                        let answer = Clearance { held: (event == 3).then(Arc::default), problem: None, ask_again_at: now };
                        for (it, verdict) in order.on_answer(answer, now) {
                            prop_assert!(event == 3 && waiting.remove(&it.partition));
                            prop_assert_eq!(Some(verdict), asked[it.partition as usize].map(SchemaVerdict::ClearedTo));
                        }
                    }
                }
            }
            prop_assert!(waiting.is_empty());
        }
    }
}
