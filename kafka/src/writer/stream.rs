//! One producer's batches in order: their sequence numbers, their window and their retries.
//!
//! Two facts about brokers shape it. A broker recognises a resent batch by its sequence alone, so a
//! sequence that may have been stored is only ever sent again with the same bytes. And a broker
//! with no state for a producer accepts any sequence, so that a batch can overtake a failed one.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;

use super::{BatchReply, Destination, Receipt, SealedBatch, WriteEvent};
use crate::batch::{NewBatch, Producer, sequence_after};
use crate::{BrokerId, Budget, Error, ErrorCode, Metadata, TopicPartition};

/// A broker expires producer state by *record* time, so old records can lose it at any pause.
const IDLE: Duration = Duration::from_secs(1);

/// Per destination, the sequence of its first unacknowledged batch.
pub(super) type Sequences = HashMap<Destination, i32, RandomState>;

pub(super) type Streams<K, T> = HashMap<K, Stream<T>, RandomState>;

/// What became of one attempt to produce one batch.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Outcome {
    Stored {
        offset: Option<i64>,
        log_start: i64,
    },
    /// Not stored by this attempt, which is worth repeating.
    NotStored(String),
    Unknown(String),
    Rejected(ErrorCode, Option<String>),
}

impl Outcome {
    pub fn of_reply(reply: Option<&BatchReply>) -> Self {
        let Some(reply) = reply else { return Self::Unknown("the broker's reply left the batch out".to_owned()) };
        let Some(code) = reply.error else { return Self::Stored { offset: reply.offset, log_start: reply.log_start } };
        let cause = format!("the broker answered {code}");
        match code {
            ErrorCode::NOT_ENOUGH_REPLICAS => Self::NotStored(cause),
            // Brokers before 2.4 had only this code for a record that fails validation (KIP-467).
            ErrorCode::CORRUPT_MESSAGE => Self::Rejected(code, reply.detail.clone()),
            // Event Hubs answers so when it would throttle a request for longer than its timeout.
            ErrorCode::POLICY_VIOLATION => Self::Unknown(cause),
            // A leader that is deposed while it waits for its replicas answers NOT_LEADER, though
            // the batch is in its log and perhaps in its successor's.
            _ if code.is_retriable() || code == ErrorCode::UNKNOWN_SERVER_ERROR => Self::Unknown(cause),
            _ => Self::Rejected(code, reply.detail.clone()),
        }
    }

    pub fn of_error(error: &Error) -> Self {
        match error {
            Error::Unreachable { .. } | Error::Unsupported { .. } => Self::NotStored(error.to_string()),
            _ => Self::Unknown(error.to_string()),
        }
    }
}

struct Entry<T> {
    id: u64,
    destination: Destination,
    batch: NewBatch,
    tag: T,
    /// Whether an earlier attempt may have stored it.
    in_doubt: bool,
    /// Whether its payload is a copy that pins no fetch reply.
    detached: bool,
    /// As of the current attempt.
    leader_epoch: i32,
    /// The current attempt's outcome, kept until those before it are settled.
    outcome: Option<Outcome>,
}

pub(super) struct Stream<T> {
    /// Whether the writer has the stream in a line.
    pub scheduled: bool,
    producer: Producer,
    window: usize,
    entries: VecDeque<Entry<T>>,
    /// How many entries, from the front, are in flight, all to `broker` and one destination.
    sent: usize,
    broker: BrokerId,
    /// Unused in a transaction, whose streams share theirs.
    sequences: Sequences,
    pending_bytes: usize,
    /// The last acknowledgement, if nothing has gone wrong since.
    proven_at: Option<Instant>,
    waiting_since: Option<Instant>,
    retry: bool,
    closed: bool,
}

impl<T> Stream<T> {
    pub fn new(producer: Producer, window: usize) -> Self {
        Self {
            scheduled: false,
            producer,
            window,
            entries: VecDeque::new(),
            sent: 0,
            broker: -1,
            sequences: Sequences::default(),
            pending_bytes: 0,
            proven_at: None,
            waiting_since: None,
            retry: false,
            closed: false,
        }
    }

    pub fn continue_at(&mut self, destination: Destination, sequence: i32) {
        self.sequences.insert(destination, sequence);
    }

    pub fn push(&mut self, id: u64, destination: Destination, batch: NewBatch, tag: T) {
        self.pending_bytes += batch.size();
        let (in_doubt, detached, leader_epoch, outcome) = (false, false, -1, None);
        self.entries.push_back(Entry { id, destination, batch, tag, in_doubt, detached, leader_epoch, outcome });
    }

    pub fn is_idle(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn is_all_sent(&self) -> bool {
        self.sent == self.entries.len()
    }

    pub fn unsent_bytes(&self) -> usize {
        self.pending_bytes - self.entries.range(..self.sent).map(|entry| entry.batch.size()).sum::<usize>()
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// The partition that may hold batches which are not acknowledged.
    pub fn unsettled_at(&self) -> Option<&TopicPartition> {
        let unsettled = self.sent > 0 || self.entries.iter().take(self.window).any(|entry| entry.in_doubt);
        self.entries.front().filter(|_| unsettled).map(|entry| &entry.destination.partition)
    }

    /// Whether the next batch, or one behind it, is in doubt.
    pub fn resends_next(&self) -> bool {
        self.entries.iter().skip(self.sent).take(self.window).any(|entry| entry.in_doubt)
    }

    pub fn has_queue(&self) -> bool {
        self.entries.len() - self.sent > self.window
    }

    pub fn is_backlogged(&self) -> bool {
        self.proven_at.is_some() && self.sent > 0 && self.entries.len() > self.sent
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        self.waiting_since
    }

    pub fn note_waiting(&mut self, now: Instant) {
        self.waiting_since.get_or_insert(now);
    }

    /// The broker that has batches in flight.
    pub fn broker(&self) -> Option<BrokerId> {
        (self.sent > 0).then_some(self.broker)
    }

    /// Whether the next send follows a failure, and so should wait for fresh metadata.
    pub fn take_retry(&mut self) -> bool {
        std::mem::take(&mut self.retry)
    }

    pub fn next_destination(&self) -> Option<&Destination> {
        self.entries.get(self.sent).map(|entry| &entry.destination)
    }

    pub fn next_size(&self) -> usize {
        self.entries.get(self.sent).map_or(0, |entry| entry.batch.size())
    }

    /// Where the next batch goes, if the window lets it go now.
    pub fn sendable(&self) -> Option<&Destination> {
        let next = self.next_destination()?;
        let pipelines = || self.proven_at.is_some() && self.sent < self.window && self.entries[0].destination == *next;
        (self.sent == 0 || pipelines()).then_some(next)
    }

    /// `shared` are the sequences of the transaction, if there is one.
    pub fn send(
        &mut self,
        broker: BrokerId,
        metadata: &Metadata,
        shared: Option<&Sequences>,
        now: Instant,
    ) -> Option<(u64, SealedBatch)> {
        let destination = self.sendable()?.clone();
        if self.sent == 0 {
            self.proven_at.take_if(|at| now - *at > IDLE);
            self.note_waiting(now);
            self.retry = false;
        }
        let sequence = if self.producer == Producer::ANONYMOUS {
            -1
        } else {
            let first = shared.unwrap_or(&self.sequences).get(&destination).copied().unwrap_or(0);
            self.entries.range(..self.sent).fold(first, |sequence, entry| sequence_after(sequence, entry.batch.count))
        };
        let Entry { id, batch, leader_epoch, .. } = &mut self.entries[self.sent];
        let led = metadata.partition(&destination.partition).filter(|it| it.leader == Some(broker));
        *leader_epoch = led.map_or(-1, |it| it.leader_epoch);
        (self.sent, self.broker) = (self.sent + 1, broker);
        Some((
            *id,
            SealedBatch {
                destination,
                codec: batch.codec,
                header: batch.seal(self.producer, sequence, shared.is_some()),
                payload: batch.payload.clone(),
            },
        ))
    }

    /// Takes in the outcome of batch `id`, and gives `emit` whatever that decides.
    pub fn settle(
        &mut self,
        id: u64,
        outcome: Outcome,
        mut shared: Option<&mut Sequences>,
        now: Instant,
        mut emit: impl FnMut(WriteEvent<T>),
    ) {
        let Some(entry) = self.entries.range_mut(..self.sent).find(|entry| entry.id == id) else { return };
        if !matches!(outcome, Outcome::Stored { .. }) {
            self.proven_at = None;
        }
        entry.outcome = Some(outcome);
        while let Some(&Outcome::Stored { offset, log_start }) =
            self.entries.front().and_then(|entry| entry.outcome.as_ref())
        {
            let Some(Entry { destination, batch, tag, leader_epoch, .. }) = self.acknowledge(now) else { break };
            let next = shared.as_deref_mut().unwrap_or(&mut self.sequences).entry(destination).or_insert(0);
            let sequence = if self.producer == Producer::ANONYMOUS { -1 } else { *next };
            *next = sequence_after(*next, batch.count);
            let receipt =
                Receipt { offset, log_start, bytes: batch.size(), producer: self.producer, sequence, leader_epoch };
            emit(WriteEvent::Acknowledged { tag, receipt });
        }
        // A failure is judged once everything sent behind it has come back too.
        if self.sent > 0 && self.entries.range(..self.sent).all(|entry| entry.outcome.is_some()) {
            let event = self.judge_failure(shared.is_some());
            self.closed = !matches!(event, WriteEvent::Retrying(_));
            emit(event);
        }
    }

    fn acknowledge(&mut self, now: Instant) -> Option<Entry<T>> {
        let done = self.entries.pop_front()?;
        self.sent -= 1;
        self.pending_bytes -= done.batch.size();
        let clean =
            self.entries.range(..self.sent).all(|entry| matches!(entry.outcome, None | Some(Outcome::Stored { .. })));
        // The proof is only for the destination that gave it.
        let stays = self.entries.front().is_none_or(|next| next.destination == done.destination);
        self.proven_at = (clean && stays).then_some(now);
        self.waiting_since = (self.sent > 0).then_some(now);
        Some(done)
    }

    fn judge_failure(&mut self, is_transactional: bool) -> WriteEvent<T> {
        let sent = std::mem::take(&mut self.sent);
        let mut outcomes = Vec::with_capacity(sent);
        for entry in self.entries.range_mut(..sent) {
            entry.in_doubt |= matches!(entry.outcome, Some(Outcome::Unknown(_)));
            outcomes.extend(entry.outcome.take());
        }
        let fenced = |code| matches!(code, ErrorCode::INVALID_PRODUCER_EPOCH | ErrorCode::PRODUCER_FENCED);
        let lost_track = |code| {
            matches!(
                code,
                ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
                    | ErrorCode::DUPLICATE_SEQUENCE_NUMBER
                    | ErrorCode::UNKNOWN_PRODUCER_ID
                    | ErrorCode::INVALID_TXN_STATE
                    | ErrorCode::INVALID_PRODUCER_ID_MAPPING
                    | ErrorCode::TRANSACTION_ABORTABLE
            )
        };
        let overtaken = outcomes.iter().any(|outcome| matches!(outcome, Outcome::Stored { .. }));
        let is_untried = !is_transactional && self.sequences.is_empty() && self.unsettled_at().is_none();
        match outcomes.swap_remove(0) {
            Outcome::Rejected(code, _)
                if is_untried && self.producer.epoch > 0 && (fenced(code) || lost_track(code)) =>
            {
                WriteEvent::EpochRefused(self.producer)
            }
            Outcome::Rejected(code, _) if fenced(code) => WriteEvent::Fenced,
            Outcome::NotStored(cause) | Outcome::Unknown(cause) if !overtaken => {
                self.retry = true;
                WriteEvent::Retrying(cause)
            }
            Outcome::Rejected(code, _) if lost_track(code) || overtaken || self.unsettled_at().is_some() => {
                WriteEvent::Doubtful(format!("the broker answered {code}"))
            }
            Outcome::Rejected(code, detail) if let Some(Entry { tag, batch, .. }) = self.entries.pop_front() => {
                WriteEvent::Rejected { tag, bytes: batch.size(), codec: batch.codec, code, detail }
            }
            _ => WriteEvent::Doubtful("the broker stored a batch behind one that failed".to_owned()),
        }
    }

    pub fn shed(&mut self, budget: &Budget) -> Option<&T> {
        let doubted = self.entries.iter().rposition(|entry| entry.in_doubt).map_or(0, |last| last + 1);
        self.entries.truncate(doubted.max(self.sent));
        for entry in self.entries.iter_mut().filter(|entry| !entry.detached) {
            entry.batch.payload = budget.copy(&entry.batch.payload);
            entry.detached = true;
        }
        self.pending_bytes = self.entries.iter().map(|entry| entry.batch.size()).sum();
        self.waiting_since.take_if(|_| self.entries.is_empty());
        self.entries.back().map(|entry| &entry.tag)
    }
}
