//! One broker's fetch session (KIP-227). After the first request only changes are sent, so an
//! idle partition costs nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use foldhash::fast::RandomState;

use super::remote_wait::RemoteWait;
use super::{Fetch, FetchReply, PartitionFetch, PartitionReply};
use crate::{Error, ErrorCode, TopicId, TopicPartition};

#[derive(Default)]
pub(super) struct Fetcher {
    wanted: BTreeMap<TopicPartition, PartitionFetch>,
    paused: HashSet<TopicPartition, RandomState>,
    /// The session as the broker has it once it has handled our last request.
    sent: HashMap<TopicPartition, PartitionFetch, RandomState>,
    /// Where `wanted` and `sent` may differ.
    changed: BTreeSet<TopicPartition>,
    names: HashMap<TopicId, Arc<str>, RandomState>,
    /// Zero when there is no session.
    session_id: i32,
    session_epoch: i32,
    by_id: bool,
    full_fetches: usize,
    /// A partition came back while the session still had it. Only a new session answers for it if it is idle.
    rejoined: bool,
    in_flight: bool,
    last_sent: Option<Instant>,
    last_reply_bytes: usize,
    throttled_until: Option<Instant>,
    remote_wait: RemoteWait,
}

impl Fetcher {
    pub fn set(&mut self, fetch: PartitionFetch, paused: bool) {
        let partition = fetch.partition.clone();
        let is_new = !self.wanted.contains_key(&partition) && !self.paused.contains(&partition);
        self.rejoined |= is_new && self.sent.contains_key(&partition);
        if paused {
            self.wanted.remove(&partition);
            self.remote_wait.forget(&partition);
            self.paused.insert(partition.clone());
        } else {
            self.paused.remove(&partition);
            self.wanted.insert(partition.clone(), fetch);
        }
        self.changed.insert(partition);
    }

    pub fn remove(&mut self, partition: &TopicPartition) {
        self.wanted.remove(partition);
        self.paused.remove(partition);
        self.remote_wait.forget(partition);
        self.changed.insert(partition.clone());
    }

    pub fn partitions(&self) -> Vec<TopicPartition> {
        self.wanted.keys().cloned().collect()
    }

    pub fn has_paused(&self) -> bool {
        !self.paused.is_empty()
    }

    pub fn last_sent(&self) -> Option<Instant> {
        self.last_sent
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.throttled_until
    }

    pub fn is_due(&mut self, now: Instant) -> bool {
        self.throttled_until.take_if(|until| *until <= now);
        !self.in_flight && !self.wanted.is_empty() && self.throttled_until.is_none()
    }

    /// How much to ask for: little when idle, since the budget is shared, and quickly more.
    pub fn appetite(&self, least: usize, most: usize) -> usize {
        self.last_reply_bytes.saturating_mul(4).max(least).min(most)
    }

    pub fn fill(&mut self, fetch: &mut Fetch, now: Instant) {
        (self.in_flight, self.last_sent) = (true, Some(now));
        fetch.max_wait = fetch.max_wait.max(self.remote_wait.for_next_fetch(now));
        // A session cannot follow a name from one topic id to another.
        let recreated = |partition| match (self.sent.get(partition), self.wanted.get(partition)) {
            (Some(sent), Some(wanted)) => sent.topic_id != wanted.topic_id,
            (None, Some(wanted)) => self.by_id && wanted.topic_id.is_none(),
            _ => false,
        };
        if self.session_id == 0 || self.rejoined || self.changed.iter().any(recreated) {
            self.fill_whole(fetch);
        } else {
            self.fill_changes(fetch);
        }
        (fetch.session_id, fetch.session_epoch, fetch.by_id) = (self.session_id, self.session_epoch, self.by_id);
        for PartitionFetch { partition, topic_id, .. } in &fetch.partitions {
            self.names.extend(topic_id.map(|id| (id, partition.topic.clone())));
        }
    }

    fn fill_whole(&mut self, fetch: &mut Fetch) {
        (self.session_epoch, self.rejoined) = (0, false);
        self.changed.clear();
        self.names.clear();
        self.by_id = self.wanted.values().all(|wanted| wanted.topic_id.is_some());
        self.sent = self.wanted.iter().map(|(partition, wanted)| (partition.clone(), wanted.clone())).collect();
        fetch.partitions = self.wanted.values().cloned().collect();
        // A broker fills its reply in order. With no session to rotate them, the last would starve.
        fetch.partitions.rotate_left(self.full_fetches % self.wanted.len());
        self.full_fetches += 1;
    }

    fn fill_changes(&mut self, fetch: &mut Fetch) {
        for partition in std::mem::take(&mut self.changed) {
            match self.wanted.get(&partition) {
                Some(wanted) if self.sent.get(&partition) == Some(wanted) => {}
                Some(wanted) => {
                    self.sent.insert(partition, wanted.clone());
                    fetch.partitions.push(wanted.clone());
                }
                None => fetch.forgotten.extend(self.sent.remove(&partition)),
            }
        }
    }

    /// Keeps the answers to what is still wanted. One that is dropped is simply fetched again.
    pub fn on_reply(&mut self, reply: FetchReply, now: Instant) -> Vec<(TopicPartition, PartitionReply)> {
        self.in_flight = false;
        self.throttled_until = (!reply.throttle.is_zero()).then(|| now + reply.throttle);
        self.session_id = reply.session_id;
        self.session_epoch = self.session_epoch.checked_add(1).unwrap_or(1);
        let bytes = reply.partitions.iter().map(|partition| partition.batches.len()).sum();
        // Decaying keeps the size up across the empty replies of a short wait.
        self.last_reply_bytes = usize::max(bytes, self.last_reply_bytes / 2);

        let current = |reply: PartitionReply| {
            let topic = reply.topic_id.map_or(Some(&reply.topic), |id| self.names.get(&id))?;
            let partition = TopicPartition::new(topic.clone(), reply.partition);
            let (sent, wanted) = (self.sent.get(&partition)?, self.wanted.get(&partition)?);
            (sent.position == wanted.position && sent.topic_id == wanted.topic_id).then_some((partition, reply))
        };
        reply.partitions.into_iter().filter_map(current).collect()
    }

    /// Says what the latest reply did for a partition that is still wanted.
    pub fn on_served(&mut self, partition: &TopicPartition, has_batches: bool, is_behind: bool) {
        self.remote_wait.on_reply(partition, has_batches, is_behind);
    }

    /// Returns whether starting a new session is all that it takes.
    pub fn on_error(&mut self, error: &Error, now: Instant) -> bool {
        let had_session = self.session_id != 0;
        (self.in_flight, self.session_id, self.last_sent) = (false, 0, Some(now));
        had_session
            && matches!(
                error.code(),
                Some(ErrorCode::FETCH_SESSION_ID_NOT_FOUND | ErrorCode::INVALID_FETCH_SESSION_EPOCH)
            )
    }
}
