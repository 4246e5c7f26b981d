//! Partitions that wait for a rate limit, lowest rank first. Only the next few have anything fetched, so that a long
//! line leaves the byte budget to live traffic.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use tain_kafka::TopicPartition;

/// A partition whose fetch takes longer may have lost its broker, and no longer keeps others from fetching.
const FETCH_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Unfetched { rank: u64 },
    Fetching,
    Fetched { rank: u64, bytes: usize },
}

#[derive(Default)]
pub(super) struct Line {
    places: HashMap<TopicPartition, Place, RandomState>,
    unfetched: BTreeSet<(u64, TopicPartition)>,
    /// Oldest first.
    fetching: VecDeque<(Instant, TopicPartition)>,
    fetched: BTreeSet<(u64, TopicPartition)>,
    fetched_bytes: usize,
}

impl Line {
    pub fn place(&self, partition: &TopicPartition) -> Option<Place> {
        self.places.get(partition).copied()
    }

    pub fn fetched_bytes(&self) -> usize {
        self.fetched_bytes
    }

    pub fn has_fetched(&self) -> bool {
        !self.fetched.is_empty()
    }

    pub fn join(&mut self, partition: &TopicPartition, place: Place) {
        self.leave(partition);
        match place {
            Place::Unfetched { rank } => _ = self.unfetched.insert((rank, partition.clone())),
            Place::Fetching => {}
            Place::Fetched { rank, bytes } => {
                self.fetched.insert((rank, partition.clone()));
                self.fetched_bytes += bytes;
            }
        }
        self.places.insert(partition.clone(), place);
    }

    pub fn leave(&mut self, partition: &TopicPartition) {
        match self.places.remove(partition) {
            Some(Place::Unfetched { rank }) => _ = self.unfetched.remove(&(rank, partition.clone())),
            Some(Place::Fetching) => self.fetching.retain(|(_, fetching)| fetching != partition),
            Some(Place::Fetched { rank, bytes }) => {
                self.fetched.remove(&(rank, partition.clone()));
                self.fetched_bytes -= bytes;
            }
            None => {}
        }
    }

    pub fn next_to_send(&mut self) -> Option<TopicPartition> {
        let (_, partition) = self.fetched.first()?.clone();
        self.leave(&partition);
        Some(partition)
    }

    /// While less than `ahead_bytes` is fetched, or expected of fetches that bring `fetch_bytes` each.
    pub fn next_to_fetch(&mut self, ahead_bytes: usize, fetch_bytes: usize, now: Instant) -> Option<TopicPartition> {
        while self.fetching.pop_front_if(|(since, _)| now - *since >= FETCH_PATIENCE).is_some() {}
        let has_room = self.fetched_bytes + self.fetching.len() * fetch_bytes < ahead_bytes;
        let (_, partition) = self.unfetched.first().filter(|_| has_room)?.clone();
        self.join(&partition, Place::Fetching);
        self.fetching.push_back((now, partition.clone()));
        Some(partition)
    }
}
