//! One broker's fetch session (KIP-227). After the first request only changes are sent, so an
//! idle partition costs nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;

use super::remote_wait::RemoteWait;
use super::{Fetch, FetchReply, PartitionFetch, PartitionReply};
use crate::{Error, ErrorCode, TopicId, TopicPartition};

/// A reply of this size has paid for its request.
const LARGE_REPLY_BYTES: usize = 256 << 10;

/// Of a broker that is far away.
const FAR: Duration = Duration::from_millis(5);
/// Of a read from tiered storage.
const SLOW: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Fetcher {
    members: HashMap<TopicPartition, Member, RandomState>,
    /// How many of them are wanted, and how many paused.
    wanted: usize,
    paused: usize,
    /// Those for which what is wanted and what was sent may differ.
    changed: Vec<TopicPartition>,
    names: HashMap<TopicId, Arc<str>, RandomState>,
    /// Zero when there is no session.
    session_id: i32,
    session_epoch: i32,
    by_id: bool,
    full_fetches: usize,
    /// Only a new session can serve what is wanted.
    is_outdated: bool,
    in_flight: bool,
    last_sent: Option<Instant>,
    /// The quickest of the fetches, and the last.
    round_trips: Option<[Duration; 2]>,
    last_reply_bytes: usize,
    /// Whether the last reply had batches, and was small.
    is_trickling: bool,
    /// Whether it left records of a partition that it served.
    has_backlog: bool,
    throttled_until: Option<Instant>,
    remote_wait: RemoteWait,
}

/// A partition that this broker serves us, or that its session still has.
#[derive(Default)]
struct Member {
    wanted: Option<PartitionFetch>,
    is_paused: bool,
    /// What the broker has once it has handled our last request.
    sent: Option<PartitionFetch>,
    is_changed: bool,
}

impl Fetcher {
    pub fn set(&mut self, fetch: PartitionFetch, paused: bool) {
        self.change(&fetch.partition.clone(), Some(fetch).filter(|_| !paused), paused);
    }

    pub fn remove(&mut self, partition: &TopicPartition) {
        self.change(partition, None, false);
    }

    fn change(&mut self, partition: &TopicPartition, wanted: Option<PartitionFetch>, is_paused: bool) {
        let member = self.members.entry(partition.clone()).or_default();
        // A session that still has a partition which comes back does not answer for it while it is idle.
        let was_gone = member.wanted.is_none() && !member.is_paused;
        self.is_outdated |= was_gone && member.sent.is_some() && (wanted.is_some() || is_paused);
        match (&wanted, &member.sent) {
            // Nor can it follow a name from one topic id to another.
            (Some(wanted), Some(sent)) => self.is_outdated |= sent.topic_id != wanted.topic_id,
            (Some(wanted), None) => self.is_outdated |= self.by_id && wanted.topic_id.is_none(),
            (None, _) => self.remote_wait.forget(partition),
        }
        self.wanted = self.wanted + usize::from(wanted.is_some()) - usize::from(member.wanted.is_some());
        self.paused = self.paused + usize::from(is_paused) - usize::from(member.is_paused);
        (member.wanted, member.is_paused) = (wanted, is_paused);
        if !std::mem::replace(&mut member.is_changed, true) {
            self.changed.push(partition.clone());
        }
    }

    /// What is wanted, in order.
    pub fn wanted(&self) -> Vec<PartitionFetch> {
        let mut wanted = Vec::from_iter(self.members.values().filter_map(|member| member.wanted.clone()));
        wanted.sort_unstable_by(|a, b| a.partition.cmp(&b.partition));
        wanted
    }

    pub fn has_paused(&self) -> bool {
        self.paused > 0
    }

    pub fn has_backlog(&self) -> bool {
        self.has_backlog && self.wanted > 0
    }

    pub fn last_sent(&self) -> Option<Instant> {
        self.last_sent
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.throttled_until
    }

    pub fn is_due(&mut self, now: Instant) -> bool {
        self.throttled_until.take_if(|until| *until <= now);
        self.is_ready()
    }

    pub fn is_ready(&self) -> bool {
        !self.in_flight && self.wanted > 0 && self.throttled_until.is_none()
    }

    /// Whether the broker is busy and caught up, so that its next fetch gains by waiting.
    pub fn lingers(&self) -> bool {
        self.is_trickling && !self.has_backlog
    }

    /// Whether `reply` gains by waiting for those of other brokers.
    pub fn lets_linger(&self, reply: &FetchReply) -> bool {
        is_trickle(reply.bytes()) && !self.has_backlog
    }

    /// Whether much of a fetch's time is the same at any size, so that a larger one gains.
    pub fn has_latency(&self) -> bool {
        self.round_trips.is_some_and(|[quickest, last]| quickest >= FAR || last >= SLOW)
    }

    /// The partitions that are behind, if even the longest wait has brought none of them a batch.
    pub fn unserved(&self) -> impl Iterator<Item = &TopicPartition> {
        self.remote_wait.unserved()
    }

    /// How many of its partitions are behind.
    pub fn behind(&self) -> usize {
        self.remote_wait.behind()
    }

    /// How much to ask for: little when idle, since the budget is shared, and quickly more.
    pub fn appetite(&self, least: usize, most: usize) -> usize {
        self.last_reply_bytes.saturating_mul(4).max(least).min(most)
    }

    pub fn fill(&mut self, fetch: &mut Fetch, now: Instant) {
        (self.in_flight, self.last_sent) = (true, Some(now));
        fetch.max_wait = fetch.max_wait.max(self.remote_wait.for_next_fetch(now));
        if self.session_id == 0 || self.is_outdated {
            self.fill_whole(fetch);
        } else {
            self.fill_changes(fetch);
        }
        (fetch.session_id, fetch.session_epoch, fetch.by_id) = (self.session_id, self.session_epoch, self.by_id);
    }

    fn fill_whole(&mut self, fetch: &mut Fetch) {
        (self.session_epoch, self.is_outdated) = (0, false);
        self.changed.clear();
        self.members.retain(|_, member| {
            (member.sent, member.is_changed) = (member.wanted.clone(), false);
            member.sent.is_some() || member.is_paused
        });
        fetch.partitions = self.wanted();
        self.names = fetch.partitions.iter().filter_map(name_by_id).collect();
        self.by_id = fetch.partitions.iter().all(|wanted| wanted.topic_id.is_some());
        // A broker fills its reply in order. With no session to rotate them, the last would starve.
        fetch.partitions.rotate_left(self.full_fetches % self.wanted);
        self.full_fetches += 1;
    }

    fn fill_changes(&mut self, fetch: &mut Fetch) {
        // A request lists each topic once.
        self.changed.sort_unstable();
        fetch.partitions.reserve(self.changed.len());
        for partition in self.changed.drain(..) {
            let Some(member) = self.members.get_mut(&partition) else { continue };
            member.is_changed = false;
            match (&member.wanted, std::mem::replace(&mut member.sent, member.wanted.clone())) {
                (Some(wanted), Some(sent)) if *wanted == sent => {}
                (Some(wanted), sent) => {
                    self.names.extend(sent.is_none().then(|| name_by_id(wanted)).flatten());
                    fetch.partitions.push(wanted.clone());
                }
                (None, sent) => {
                    fetch.forgotten.extend(sent);
                    if !member.is_paused {
                        self.members.remove(&partition);
                    }
                }
            }
        }
    }

    /// Keeps the answers to what is still wanted. One that is dropped is simply fetched again.
    pub fn on_reply(&mut self, reply: FetchReply, now: Instant) -> Vec<(TopicPartition, PartitionReply)> {
        self.in_flight = false;
        let last = self.last_sent.map_or(Duration::ZERO, |sent| now - sent);
        self.round_trips = Some([self.round_trips.map_or(last, |[quickest, _]| quickest.min(last)), last]);
        self.throttled_until = (!reply.throttle.is_zero()).then(|| now + reply.throttle);
        self.session_id = reply.session_id;
        self.session_epoch = self.session_epoch.checked_add(1).unwrap_or(1);
        let bytes = reply.bytes();
        (self.is_trickling, self.has_backlog) = (is_trickle(bytes), false);
        // Decaying keeps the size up across the empty replies of a short wait.
        self.last_reply_bytes = usize::max(bytes, self.last_reply_bytes / 2);

        let current = |reply: PartitionReply| {
            let topic = reply.topic_id.map_or(Some(&reply.topic), |id| self.names.get(&id))?;
            let partition = TopicPartition::new(topic.clone(), reply.partition);
            let Member { sent: Some(sent), wanted: Some(wanted), .. } = self.members.get(&partition)? else {
                return None;
            };
            (sent.position == wanted.position && sent.topic_id == wanted.topic_id).then_some((partition, reply))
        };
        let mut answers = Vec::with_capacity(reply.partitions.len());
        answers.extend(reply.partitions.into_iter().filter_map(current));
        answers
    }

    /// Says what the latest reply did for a partition that is still wanted.
    pub fn on_served(&mut self, partition: &TopicPartition, has_batches: bool, is_behind: bool) {
        self.has_backlog |= has_batches && is_behind;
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

fn name_by_id(fetch: &PartitionFetch) -> Option<(TopicId, Arc<str>)> {
    Some((fetch.topic_id?, Arc::clone(&fetch.partition.topic)))
}

fn is_trickle(bytes: usize) -> bool {
    (1..LARGE_REPLY_BYTES).contains(&bytes)
}
