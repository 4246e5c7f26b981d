//! Decides which batches go to which broker, and what the replies mean. It does no I/O.
//!
//! Batches are written in *streams*. A stream has one producer id and epoch, keeps its order, and
//! ends at the first batch that it cannot be sure of. One request carries a batch of many streams.

mod gate;
mod pace;
mod request_limit;
mod stream;
mod wire;

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;

use self::gate::Gate;
use self::pace::Pace;
use self::request_limit::RequestLimit;
use self::stream::{Outcome, Stream, Streams};
pub(crate) use self::wire::ZSTD;
pub use self::wire::{BatchReply, Produce, ProduceReply, SealedBatch};
use crate::batch::{Codec, NewBatch, Producer};
use crate::settings::ProducerSettings;
use crate::{BrokerId, Budget, Error, ErrorCode, Metadata, TopicId, TopicPartition};

/// A broker remembers a producer's last five batches, so it can recognise no more resent ones.
const MAX_IN_FLIGHT: usize = 5;
/// Large enough that a request's fixed cost vanishes, and far below `socket.request.max.bytes`.
const REQUEST_BYTES: usize = 4 << 20;

/// Where a batch goes. With an id, a namesake of the topic does not count.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    pub partition: TopicPartition,
    pub topic_id: Option<TopicId>,
}

/// Where a batch was stored, and as what.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// Unknown under `acks=0`.
    pub offset: Option<i64>,
    pub log_start: i64,
    pub bytes: usize,
    pub producer: Producer,
    pub sequence: i32,
    /// The one in which metadata named the broker as leader when the batch was sent, or -1. A reply does not give it.
    pub leader_epoch: i32,
}

/// `T` is what the caller attached to the batch.
#[derive(Clone, Debug, PartialEq)]
pub enum WriteEvent<T> {
    /// Acknowledgements come in the stream's order.
    Acknowledged { tag: T, receipt: Receipt },
    /// Neither the batch nor any behind it is stored. The stream is closed.
    Rejected { tag: T, bytes: usize, codec: Codec, code: ErrorCode, detail: Option<String> },
    /// What the log holds past the last acknowledgement is not known. The stream is closed.
    Doubtful(String),
    /// A newer epoch of the producer has written. The stream is closed.
    Fenced,
    /// The stream's very first batch is refused for its epoch, which we raised ourselves. The stream is closed.
    EpochRefused(Producer),
    /// The same batch will be sent again.
    Retrying(String),
}

/// The requests of one broker.
struct Link<K> {
    /// Streams that may have a batch for this broker, in turn.
    ready: VecDeque<K>,
    /// By request, with the time at which it was sent.
    in_flight: BTreeMap<u64, (Instant, Vec<Ticket<K>>)>,
    pace: Pace,
    /// Whether the last request was answered. Until then there may be no connection to pipeline on.
    answering: bool,
    throttled_until: Option<Instant>,
    /// Since when the broker has owed us an answer.
    silent_since: Option<Instant>,
    /// A moving average.
    request_bytes: usize,
}

/// Names a batch in flight, even if its stream is closed and reopened meanwhile.
struct Ticket<K> {
    key: K,
    batch: u64,
    bytes: usize,
}

pub struct Writer<K, T> {
    settings: ProducerSettings,
    metadata: Arc<Metadata>,
    streams: Streams<K, T>,
    links: BTreeMap<BrokerId, Link<K>>,
    /// Streams that wait for metadata, which thereby paces their retries.
    unrouted: Vec<K>,
    gate: Option<Gate<K>>,
    request_limit: RequestLimit,
    /// Whether a batch has had to wait for an acknowledgement, since that was last asked.
    was_held_back: bool,
    /// Numbers both batches and requests.
    next_id: u64,
}

impl<K: Clone + Eq + Hash, T> Writer<K, T> {
    /// With a transactional id, every stream must be opened with that id's producer.
    pub fn new(settings: ProducerSettings, transactional_id: Option<Arc<str>>) -> Self {
        let (metadata, streams, links, unrouted, request_limit) = Default::default();
        Self {
            settings,
            metadata,
            streams,
            links,
            unrouted,
            request_limit,
            gate: transactional_id.map(Gate::new),
            was_held_back: false,
            next_id: 0,
        }
    }

    /// Outside a transaction a stream starts at sequence zero, so `producer` must bear a new epoch.
    pub fn open(&mut self, key: K, producer: Producer) {
        let most = if producer == Producer::ANONYMOUS { 1 } else { MAX_IN_FLIGHT };
        let window = self.settings.max_in_flight.map_or(most, |set| set.clamp(1, most));
        self.streams.insert(key, Stream::new(producer, window));
    }

    /// Has an idle stream go on with a producer epoch that has been used: its next batch there gets `sequence`.
    pub fn continue_at(&mut self, key: &K, destination: Destination, sequence: i32) {
        if let Some(stream) = self.streams.get_mut(key) {
            stream.continue_at(destination, sequence);
        }
    }

    /// Forgets a stream. Returns whether batches of it may be stored that were not acknowledged.
    pub fn close(&mut self, key: &K) -> bool {
        self.streams.remove(key).is_some_and(|stream| stream.unsettled_at().is_some())
    }

    /// The streams, open or closed, whose batches are in requests that have not come back.
    pub fn in_flight(&self) -> HashSet<&K> {
        self.links
            .values()
            .flat_map(|link| link.in_flight.values().flat_map(|(_, tickets)| tickets))
            .map(|ticket| &ticket.key)
            .collect()
    }

    /// The partitions that batches wait to have added to the transaction.
    pub fn unadmitted(&self) -> BTreeSet<TopicPartition> {
        self.gate.as_ref().map(|gate| gate.unadmitted(&self.streams)).unwrap_or_default()
    }

    /// Says that `partitions` are in the transaction, and gives every waiting stream another try.
    pub fn admit(&mut self, partitions: BTreeSet<TopicPartition>) {
        let Some(gate) = &mut self.gate else { return };
        gate.admitted.extend(partitions);
        for key in std::mem::take(&mut gate.waiting) {
            self.streams.entry(key.clone()).and_modify(|stream| stream.scheduled = false);
            self.schedule(&key);
        }
    }

    /// Lets no new batch into the transaction, so that it can end once [`Self::is_settled`].
    pub fn admit_none(&mut self) {
        self.gate.iter_mut().for_each(|gate| gate.admitted.clear());
    }

    /// Whether every batch that a broker may have stored is acknowledged.
    pub fn is_settled(&self) -> bool {
        self.links.values().all(|link| link.in_flight.is_empty())
            && self.streams.values().all(|stream| stream.unsettled_at().is_none())
    }

    /// Where the stream's next batch goes.
    pub fn next_partition(&self, key: &K) -> Option<&TopicPartition> {
        Some(&self.streams.get(key)?.next_destination()?.partition)
    }

    pub fn push(&mut self, key: &K, destination: Destination, batch: NewBatch, tag: T) {
        if let Some(stream) = self.streams.get_mut(key) {
            self.next_id += 1;
            stream.push(self.next_id, destination, batch, tag);
            self.schedule(key);
        }
    }

    /// Drops the stream's batches that no broker can have seen, and moves the rest out of the
    /// replies that they were cut from, so that a stuck stream holds little of `budget`.
    /// Returns the tag of the last batch kept.
    pub fn shed(&mut self, key: &K, budget: &Budget) -> Option<&T> {
        self.streams.get_mut(key)?.shed(budget)
    }

    pub fn is_open(&self, key: &K) -> bool {
        self.streams.contains_key(key)
    }

    /// Whether every batch of the stream is acknowledged.
    pub fn is_idle(&self, key: &K) -> bool {
        self.streams.get(key).is_none_or(Stream::is_idle)
    }

    /// Whether some stream has more batches waiting than one round trip can take.
    pub fn has_queue(&self) -> bool {
        self.streams.values().any(Stream::has_queue)
    }

    /// The streams that are not idle.
    pub fn busy(&self) -> impl Iterator<Item = &K> {
        self.streams.iter().filter(|(_, stream)| !stream.is_idle()).map(|(key, _)| key)
    }

    /// The bytes of the stream's batches that wait to be sent.
    pub fn unsent_bytes(&self, key: &K) -> usize {
        self.streams.get(key).map_or(0, Stream::unsent_bytes)
    }

    /// Whether the stream has batches waiting that only round trips hold back: its window is full,
    /// and its broker's requests average less than `small_bytes`. Gives that broker.
    pub fn held_back_by(&self, key: &K, small_bytes: usize) -> Option<BrokerId> {
        let stream = self.streams.get(key)?;
        // Between two transactions nothing is in flight, however long the queue.
        let stream = Some(stream).filter(|it| it.is_backlogged() || (self.gate.is_some() && it.has_queue()))?;
        let broker = self.leader(stream.next_destination()?)?;
        (self.links.get(&broker)?.request_bytes < small_bytes).then_some(broker)
    }

    /// How long the stream has waited for an acknowledgement, or its broker has kept it in line.
    pub fn stalled_for(&self, key: &K, now: Instant) -> Duration {
        let Some(stream) = self.streams.get(key) else { return Duration::ZERO };
        let in_line = || {
            let link = self.links.get(&self.leader(stream.next_destination()?)?)?;
            link.silent_since.filter(|_| !link.in_flight.is_empty())
        };
        stream.waiting_since().or_else(in_line).map_or(Duration::ZERO, |since| now - since)
    }

    /// The most that the cluster has been found to take in one request, if that is little.
    pub fn request_limit(&self) -> Option<usize> {
        self.request_limit.bytes()
    }

    /// Whether any batch has waited for an acknowledgement since the last call.
    pub fn take_held_back(&mut self) -> bool {
        std::mem::take(&mut self.was_held_back) || self.is_held_up()
    }

    /// Whether some broker throttles us, or has no room for a batch that waits.
    pub fn is_held_up(&self) -> bool {
        self.links.values().any(|link| link.throttled_until.is_some() || !link.ready.is_empty())
    }

    /// How long the broker's acknowledgements may lie unread, since it has a queue of our requests to work on.
    pub fn slack_of(&self, broker: BrokerId) -> Option<Duration> {
        self.links.get(&broker).filter(|link| link.in_flight.len() == MAX_IN_FLIGHT)?.pace.slack()
    }

    pub fn wants_metadata(&self) -> bool {
        !self.unrouted.is_empty()
    }

    /// When [`Self::poll`] has something to do that no event will prompt.
    pub fn deadline(&self) -> Option<Instant> {
        self.links.values().filter_map(|link| link.throttled_until).min()
    }

    pub fn on_metadata(&mut self, metadata: Arc<Metadata>, now: Instant) -> Vec<(K, WriteEvent<T>)> {
        self.metadata = metadata;
        let mut leaderless = Vec::new();
        // Those in line at a broker that has stopped answering may have a new leader.
        let in_line = self.links.values_mut().flat_map(|link| link.ready.drain(..));
        for key in in_line.chain(std::mem::take(&mut self.unrouted)).collect::<Vec<_>>() {
            let Some(stream) = self.streams.get_mut(&key) else { continue };
            stream.scheduled = false;
            self.schedule(&key);
            if self.unrouted.last() == Some(&key)
                && let Some(stream) = self.streams.get_mut(&key)
                && let Some(destination) = stream.next_destination()
            {
                let cause = format!("{} does not exist or has no leader", destination.partition);
                stream.note_waiting(now);
                leaderless.push((key, WriteEvent::Retrying(cause)));
            }
        }
        leaderless
    }

    /// The requests to send now, in order.
    pub fn poll(&mut self, now: Instant) -> Vec<Produce> {
        let mut requests = Vec::new();
        while let Some(broker) = self.next_broker(now) {
            requests.extend(self.fill(broker, now));
        }
        requests
    }

    pub fn on_reply(
        &mut self,
        broker: BrokerId,
        request: u64,
        reply: Result<ProduceReply, Error>,
        now: Instant,
    ) -> Vec<(K, WriteEvent<T>)> {
        let Some(link) = self.links.get_mut(&broker) else { return Vec::new() };
        let (sent, tickets) = link.in_flight.remove(&request).unwrap_or((now, Vec::new()));
        match &reply {
            Ok(_) => link.pace.on_reply(sent, now),
            Err(_) => link.pace = Pace::default(),
        }
        self.request_limit.on_reply(tickets.iter().map(|ticket| ticket.bytes).sum(), reply.as_ref().err());
        link.answering = reply.is_ok();
        if link.answering || (link.in_flight.is_empty() && link.ready.is_empty()) {
            link.silent_since = (!link.in_flight.is_empty()).then_some(now);
        }
        if let Ok(ProduceReply { throttle, .. }) = reply
            && !throttle.is_zero()
        {
            link.throttled_until = Some(now + throttle);
        }
        let mut events = Vec::with_capacity(tickets.len());
        for (index, Ticket { key, batch, bytes }) in tickets.into_iter().enumerate() {
            let Some(stream) = self.streams.get_mut(&key) else { continue };
            // A batch in doubt is only ever sent again as it was, so it takes a new stream to split it.
            if reply.is_err() && self.request_limit.bytes().is_some_and(|limit| bytes > limit) {
                self.streams.remove(&key);
                events.push((key, WriteEvent::Doubtful(format!("the broker hangs up on a batch of {bytes} bytes"))));
                continue;
            }
            let outcome = match &reply {
                Ok(reply) => Outcome::of_reply(reply.batches.get(index)),
                Err(error) => Outcome::of_error(error),
            };
            let shared = self.gate.as_mut().map(|gate| &mut gate.sequences);
            stream.settle(batch, outcome, shared, now, |event| events.push((key.clone(), event)));
            if stream.is_closed() {
                self.streams.remove(&key);
            } else {
                self.schedule(&key);
            }
        }
        events
    }

    /// Puts the stream in line at its leader, if it has a batch to send and is not in line yet.
    fn schedule(&mut self, key: &K) {
        let Some(stream) = self.streams.get(key).filter(|stream| !stream.scheduled) else { return };
        let Some(destination) = stream.sendable() else {
            self.was_held_back |= !stream.is_all_sent();
            return;
        };
        // Batches in flight and those behind them must share a connection to keep their order.
        let leader = stream.broker().or_else(|| self.leader(destination));
        let Some(stream) = self.streams.get_mut(key) else { return };
        stream.scheduled = true;
        let retrying = stream.take_retry();
        match leader.filter(|_| !retrying) {
            Some(broker) => self.links.entry(broker).or_insert_with(Link::new).ready.push_back(key.clone()),
            None => self.unrouted.push(key.clone()),
        }
    }

    fn leader(&self, destination: &Destination) -> Option<BrokerId> {
        let id = self.metadata.topic_id(&destination.partition.topic);
        let same_topic = destination.topic_id.is_none() || destination.topic_id == id;
        self.metadata.partition(&destination.partition).filter(|_| same_topic)?.leader
    }

    /// A broker that has a batch waiting, and room for a request.
    fn next_broker(&mut self, now: Instant) -> Option<BrokerId> {
        self.links.iter_mut().find_map(|(&broker, link)| {
            link.throttled_until.take_if(|until| *until <= now);
            let window = if link.answering { MAX_IN_FLIGHT } else { 1 };
            (!link.ready.is_empty() && link.in_flight.len() < window && link.throttled_until.is_none())
                .then_some(broker)
        })
    }

    fn fill(&mut self, broker: BrokerId, now: Instant) -> Option<Produce> {
        let room = self.settings.max_request_size.unwrap_or(REQUEST_BYTES);
        let room = self.request_limit.bytes().map_or(room, |limit| limit.min(room));
        let link = self.links.get_mut(&broker)?;
        let expected = link.ready.len().min(256);
        let (mut batches, mut tickets, mut passed) =
            (Vec::with_capacity(expected), Vec::with_capacity(expected), Vec::with_capacity(expected));
        let (mut bytes, mut taken) = (0, HashSet::with_capacity_and_hasher(expected, RandomState::default()));
        while let Some(key) = link.ready.pop_front() {
            if let Some(gate) = self.gate.as_mut().filter(|gate| !gate.lets_pass(&key, &self.streams)) {
                gate.waiting.push(key);
                continue;
            }
            let Some(stream) = self.streams.get_mut(&key).filter(|stream| stream.scheduled) else { continue };
            if !batches.is_empty() && bytes + stream.next_size() > room {
                link.ready.push_front(key);
                break;
            }
            stream.scheduled = false;
            // A broker takes one batch per partition per request, and several streams may share one.
            if stream.sendable().is_some_and(|destination| taken.insert(destination.partition.clone()))
                && let Some((batch, sealed)) =
                    stream.send(broker, &self.metadata, self.gate.as_ref().map(|gate| &gate.sequences), now)
            {
                if let Some(gate) = &mut self.gate {
                    gate.holders.insert(sealed.destination.partition.clone(), key.clone());
                }
                bytes += sealed.size();
                tickets.push(Ticket { key: key.clone(), batch, bytes: sealed.size() });
                batches.push(sealed);
            }
            passed.push(key);
        }
        let request = (!batches.is_empty()).then(|| {
            self.next_id += 1;
            link.in_flight.insert(self.next_id, (now, tickets));
            link.silent_since.get_or_insert(now);
            link.request_bytes = (link.request_bytes * 7 + bytes) / 8;
            let transactional_id = self.gate.as_ref().map(|gate| Arc::clone(&gate.transactional_id));
            Produce { broker, id: self.next_id, acks: self.settings.acks, transactional_id, batches }
        });
        for key in &passed {
            self.schedule(key);
        }
        request
    }
}

impl<K> Link<K> {
    fn new() -> Self {
        let (ready, in_flight, pace) = Default::default();
        Self { ready, in_flight, pace, answering: false, throttled_until: None, silent_since: None, request_bytes: 0 }
    }
}
