//! Decides what to fetch from which broker, and what the replies mean. It does no I/O.
//!
//! Each broker has one fetch in flight, for all the partitions that it serves us.

mod aborted;
mod fetch_size;
mod fetcher;
mod linger;
mod look_back;
mod position;
mod remote_wait;
mod reply;
mod request;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::fast::RandomState;

pub use self::aborted::{AbortedTransaction, Visibility, is_abort_marker};
use self::fetch_size::{FetchSize, USUAL_BYTES};
use self::fetcher::Fetcher;
use self::linger::Linger;
pub(crate) use self::look_back::{Continuity, LookBack};
use self::position::last_batch;
pub use self::position::{LogBounds, Position};
pub use self::reply::{FetchReply, PartitionReply};
pub(crate) use self::request::SESSIONS;
pub use self::request::{Fetch, PartitionFetch};
use crate::settings::{ConsumerSettings, Isolation};
use crate::{BrokerId, Budget, Error, ErrorCode, Metadata, Reservation, TopicId, TopicPartition};

/// Java's `fetch.max.bytes`. A broker gives little more by default, and MSK Serverless refuses a request for more.
const FETCH_MAX_BYTES: usize = 50 << 20;
/// How long a broker may hold a fetch while a paused partition may want to join the next one.
const SHORT_WAIT: Duration = Duration::from_millis(10);
/// How long to read from a follower before the leader gets to choose again (KIP-392).
const FOLLOWER_TERM: Duration = Duration::from_secs(300);
const FOLLOWER_SHUNNED: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub enum ReadEvent {
    /// `batches` may be empty, and its first batch may begin before `offsets`.
    Fetched {
        offsets: Range<i64>,
        batches: Bytes,
        is_verified: bool,
        aborted: Vec<AbortedTransaction>,
        bounds: LogBounds,
    },
    /// The log does not hold our position, or holds other records there than it did.
    /// The partition is no longer read.
    Invalid,
    /// The partition is no longer read.
    Refused(ErrorCode),
    /// Trying again, on another broker if the metadata says so.
    Retrying(String),
}

struct Cursor {
    topic_id: Option<TopicId>,
    position: Position,
    look_back: LookBack,
    fetch_size: FetchSize,
    paused: bool,
    /// The broker that serves the partition. `None` waits for metadata.
    broker: Option<BrokerId>,
    leader_epoch: i32,
    /// Set while `broker` is a follower.
    follower_until: Option<Instant>,
}

pub struct Reader {
    settings: ConsumerSettings,
    budget: Budget,
    linger: Linger,
    cursors: HashMap<TopicPartition, Cursor, RandomState>,
    fetchers: BTreeMap<BrokerId, Fetcher>,
    wants_metadata: bool,
    wants_budget: bool,
    /// A leader that knows our rack serves nothing itself, and sends us back to the follower that failed.
    shuns_followers_until: Option<Instant>,
}

impl Reader {
    /// The least that is worth asking a broker for.
    pub const LEAST_FETCH_BYTES: usize = 64 << 10;

    pub fn new(settings: ConsumerSettings, linger: Duration, budget: Budget) -> Self {
        let (cursors, fetchers) = Default::default();
        Self {
            settings,
            budget,
            linger: Linger::new(linger),
            cursors,
            fetchers,
            wants_metadata: false,
            wants_budget: false,
            shuns_followers_until: None,
        }
    }

    /// Starts to read `partition` at `position`, for as long as its topic has `topic_id`.
    pub fn assign(
        &mut self,
        partition: &TopicPartition,
        position: Position,
        topic_id: Option<TopicId>,
        metadata: &Metadata,
    ) {
        self.remove(partition);
        let cursor = Cursor {
            topic_id,
            position,
            look_back: LookBack::Idle,
            fetch_size: FetchSize::new(self.settings.partition_fetch_max_bytes),
            paused: false,
            broker: None,
            leader_epoch: -1,
            follower_until: None,
        };
        self.cursors.insert(partition.clone(), cursor);
        self.route(partition, metadata);
    }

    pub fn remove(&mut self, partition: &TopicPartition) {
        self.update(partition, |cursor| cursor.broker = None);
        self.cursors.remove(partition);
    }

    /// Goes back to `position`. Whatever is in flight for the partition is ignored.
    pub fn seek(&mut self, partition: &TopicPartition, position: Position) {
        self.update(partition, |cursor| (cursor.position, cursor.look_back) = (position, LookBack::Idle));
    }

    pub fn set_paused(&mut self, partition: &TopicPartition, paused: bool) {
        if self.cursors.get(partition).is_some_and(|cursor| cursor.paused != paused) {
            self.update(partition, |cursor| cursor.paused = paused);
        }
    }

    pub fn position(&self, partition: &TopicPartition) -> Option<Position> {
        self.cursors.get(partition).map(|cursor| cursor.position)
    }

    pub fn fetch_bytes(&self, partition: &TopicPartition) -> usize {
        self.cursors.get(partition).map_or(USUAL_BYTES, |cursor| cursor.fetch_size.bytes())
    }

    /// Doubles the fetch size of a partition that fetching holds back, if that can help and the user has not fixed it.
    pub fn grow(&mut self, partition: &TopicPartition) {
        let fetcher = self.cursors.get(partition).and_then(|cursor| self.fetchers.get(&cursor.broker?));
        if self.settings.partition_fetch_max_bytes.is_none() && fetcher.is_some_and(Fetcher::has_latency) {
            let most = self.most_per_fetch();
            self.update(partition, |cursor| cursor.fetch_size.grow(most));
        }
    }

    /// The partitions whose broker keeps answering without the records that it says it has.
    pub fn unserved(&self) -> impl Iterator<Item = &TopicPartition> {
        self.fetchers.values().flat_map(Fetcher::unserved)
    }

    /// Whether a partition waits to learn its leader.
    pub fn wants_metadata(&self) -> bool {
        self.wants_metadata
    }

    /// Whether a fetch waits for [`Self::LEAST_FETCH_BYTES`] of the budget.
    pub fn wants_budget(&self) -> bool {
        self.wants_budget
    }

    /// Whether the last replies have brought all there was of the partitions that they served.
    pub fn is_caught_up(&self) -> bool {
        !self.fetchers.values().any(Fetcher::has_backlog)
    }

    /// When [`Self::poll`] has something to do that no event will prompt.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let lingers = self.linger.is_holding() || self.fetchers.values().any(|it| it.is_ready() && it.lingers());
        self.fetchers.values().filter_map(Fetcher::deadline).chain(self.linger.round_end(now).filter(|_| lingers)).min()
    }

    /// Gives an event for each partition that this leaves without a broker, since no fetch will.
    pub fn on_metadata(&mut self, metadata: &Metadata) -> Vec<(TopicPartition, ReadEvent)> {
        self.wants_metadata = false;
        let mut partitions = Vec::from_iter(self.cursors.keys().cloned());
        partitions.iter().for_each(|partition| self.route(partition, metadata));
        partitions.retain(|partition| self.cursors[partition].broker.is_none());
        partitions.into_iter().map(|it| (it, ReadEvent::Retrying("it has no leader".to_owned()))).collect()
    }

    /// The fetches to send now, each with the part of the budget that its reply may fill. None asks
    /// for much more than `most_bytes`.
    pub fn poll(&mut self, now: Instant, most_bytes: usize) -> Vec<(Fetch, Reservation)> {
        self.wants_budget = false;
        self.shuns_followers_until.take_if(|until| *until <= now);
        let most = self.most_per_fetch().min(most_bytes.max(Self::LEAST_FETCH_BYTES));
        // Idle long polls hold their reservations, so a tiny budget must still cover every broker.
        let least = Self::LEAST_FETCH_BYTES.min(most / self.fetchers.len().max(1)).max(1);
        let is_amid_round = self.linger.round_end(now).is_some();
        let is_due = |fetcher: &mut Fetcher| fetcher.is_due(now) && !(is_amid_round && fetcher.lingers());
        let mut due = Vec::from_iter(self.fetchers.iter_mut().filter_map(|(id, it)| is_due(it).then_some((id, it))));
        // Whoever has waited longest gets the budget first.
        due.sort_by_key(|(_, fetcher)| fetcher.last_sent());
        let mut fetches = Vec::new();
        for (&broker, fetcher) in due {
            let Some(reservation) = self.budget.reserve(least, fetcher.appetite(least, most)) else {
                self.wants_budget = true;
                break;
            };
            let settings = &self.settings;
            let mut fetch = Fetch {
                rack: settings.rack.clone().filter(|_| self.shuns_followers_until.is_none()),
                min_bytes: settings.fetch_min_bytes,
                max_wait: settings.fetch_max_wait,
                ..Fetch::new(broker, settings.isolation.unwrap_or(Isolation::ReadCommitted), reservation.bytes())
            };
            if fetcher.has_paused() {
                fetch.max_wait = fetch.max_wait.min(SHORT_WAIT);
            }
            fetcher.fill(&mut fetch, now);
            fetches.push((fetch, reservation));
        }
        let brokers = fetches.iter().map(|(fetch, _)| fetch.broker);
        let mut round = brokers.filter(|broker| self.fetchers[broker].lingers()).peekable();
        if round.peek().is_some() {
            self.linger.begin_round(round, now);
        }
        fetches
    }

    /// A small reply's events come from [`Self::gathered`] instead.
    pub fn on_reply(
        &mut self,
        broker: BrokerId,
        reply: Result<FetchReply, Error>,
        now: Instant,
    ) -> Vec<(TopicPartition, ReadEvent)> {
        let Some(fetcher) = self.fetchers.get_mut(&broker) else { return Vec::new() };
        self.linger.on_answer(broker);
        match reply {
            Ok(reply) if fetcher.lets_linger(&reply) => {
                self.linger.hold(broker, reply);
                Vec::new()
            }
            Ok(reply) => self.take_in([(broker, reply)], now),
            Err(error) if fetcher.on_error(&error, now) => Vec::new(),
            Err(error) => {
                let wanted = fetcher.wanted();
                wanted.into_iter().map(|it| self.retry(it.partition, error.to_string(), now)).collect()
            }
        }
    }

    /// The events of the replies that have lingered long enough. Ask before each [`Self::poll`].
    pub fn gathered(&mut self, now: Instant) -> Vec<(TopicPartition, ReadEvent)> {
        let replies = self.linger.release(now);
        self.take_in(replies, now)
    }

    fn take_in(
        &mut self,
        replies: impl IntoIterator<Item = (BrokerId, FetchReply)>,
        now: Instant,
    ) -> Vec<(TopicPartition, ReadEvent)> {
        let mut events = Vec::new();
        for (broker, reply) in replies {
            let current = self.fetchers.get_mut(&broker).map(|it| it.on_reply(reply, now)).unwrap_or_default();
            events.reserve(current.len());
            events
                .extend(current.into_iter().filter_map(|(partition, reply)| self.on_partition(partition, reply, now)));
        }
        events
    }

    fn on_partition(
        &mut self,
        partition: TopicPartition,
        reply: PartitionReply,
        now: Instant,
    ) -> Option<(TopicPartition, ReadEvent)> {
        let cursor = self.cursors.get_mut(&partition)?;
        let (from, follower_until) = (cursor.position.offset, cursor.follower_until);
        let continuity = cursor.look_back.judge(cursor.position, &reply);
        if continuity == Continuity::Unknown {
            self.update(&partition, |_| ());
            return None;
        }
        let invalid = continuity == Continuity::Diverged || reply.error == Some(ErrorCode::OFFSET_OUT_OF_RANGE);
        let event = match reply.error {
            // A follower may simply be behind, so only the leader's word counts.
            _ if invalid && follower_until.is_some() => {
                return Some(self.retry(partition, "the follower does not have our position".to_owned(), now));
            }
            _ if invalid => ReadEvent::Invalid,
            Some(code) if code.is_retriable() && code != ErrorCode::CORRUPT_MESSAGE => {
                return Some(self.retry(partition, format!("the broker answered {code}"), now));
            }
            Some(code) => ReadEvent::Refused(code),
            None => {
                let offsets = from..self.advance(&partition, &reply, now)?;
                let PartitionReply { batches, is_verified, aborted, bounds, .. } = reply;
                return Some((partition, ReadEvent::Fetched { offsets, batches, is_verified, aborted, bounds }));
            }
        };
        self.remove(&partition);
        Some((partition, event))
    }

    /// Gives the new offset.
    fn advance(&mut self, partition: &TopicPartition, reply: &PartitionReply, now: Instant) -> Option<i64> {
        let (cursor, last) = (self.cursors.get(partition)?, last_batch(&reply.batches));
        let position = cursor.position.after_batch(last);
        let end = reply.bounds.readable_end(self.settings.isolation.unwrap_or(Isolation::ReadCommitted));
        let fetcher = self.fetchers.get_mut(&cursor.broker?)?;
        fetcher.on_served(partition, last.is_some(), position.offset < end);
        let (behind, mut is_routed) = (fetcher.behind(), true);
        self.update(partition, |cursor| {
            cursor.position = position;
            if position.offset < end {
                cursor.fetch_size.fit(behind, last.map_or(0, |batch| batch.size()));
            }
            if let Some(follower) = reply.preferred_replica {
                (cursor.broker, cursor.follower_until) = (Some(follower), Some(now + FOLLOWER_TERM));
            } else if cursor.follower_until.is_some_and(|until| until <= now) {
                (cursor.broker, cursor.follower_until, is_routed) = (None, None, false);
            }
        });
        self.wants_metadata |= !is_routed;
        Some(position.offset)
    }

    /// The next metadata puts the partition back, and so paces the retries.
    fn retry(&mut self, partition: TopicPartition, cause: String, now: Instant) -> (TopicPartition, ReadEvent) {
        if self.cursors.get(&partition).is_some_and(|cursor| cursor.follower_until.is_some()) {
            self.shuns_followers_until = Some(now + FOLLOWER_SHUNNED);
        }
        self.update(&partition, |cursor| (cursor.broker, cursor.follower_until) = (None, None));
        self.wants_metadata = true;
        (partition, ReadEvent::Retrying(cause))
    }

    fn route(&mut self, partition: &TopicPartition, metadata: &Metadata) {
        let known = metadata.partition(partition);
        self.update(partition, |cursor| {
            // A broker with stale metadata may name a deposed leader.
            let Some(known) =
                known.filter(|known| known.leader_epoch >= cursor.leader_epoch || cursor.broker.is_none())
            else {
                return;
            };
            if cursor.follower_until.is_none() || known.leader_epoch != cursor.leader_epoch {
                (cursor.broker, cursor.follower_until) = (known.leader, None);
            }
            cursor.leader_epoch = known.leader_epoch;
        });
        self.wants_metadata |= self.cursors.get(partition).is_some_and(|cursor| cursor.broker.is_none());
    }

    /// Changes a cursor, and tells the fetchers that it leaves, joins or stays with.
    fn update(&mut self, partition: &TopicPartition, change: impl FnOnce(&mut Cursor)) {
        let Some(cursor) = self.cursors.get_mut(partition) else { return };
        let before = cursor.broker;
        change(cursor);
        if before != cursor.broker
            && let Some(fetcher) = before.and_then(|broker| self.fetchers.get_mut(&broker))
        {
            fetcher.remove(partition);
        }
        if let Some(broker) = cursor.broker {
            let wanted = PartitionFetch {
                partition: partition.clone(),
                topic_id: cursor.topic_id,
                position: cursor.look_back.fetch_from(cursor.position),
                leader_epoch: cursor.leader_epoch,
                max_bytes: cursor.fetch_size.bytes(),
            };
            self.fetchers.entry(broker).or_default().set(wanted, cursor.paused);
        }
    }

    /// A quarter of the budget, so that some replies drain while others arrive.
    fn most_per_fetch(&self) -> usize {
        let share = (self.budget.capacity() / 4).clamp(1, 256 << 20);
        self.settings.fetch_max_bytes.unwrap_or(FETCH_MAX_BYTES).clamp(1, share)
    }
}
