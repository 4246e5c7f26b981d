//! What a transaction adds to writing. All streams share its producer, and so its sequences, and a
//! partition has to be added to the transaction before it is written.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use super::stream::{Sequences, Streams};
use crate::TopicPartition;

pub(super) struct Gate<K> {
    pub transactional_id: Arc<str>,
    pub sequences: Sequences,
    /// The partitions that may take new batches.
    pub admitted: HashSet<TopicPartition>,
    /// The stream that wrote each partition last.
    pub holders: HashMap<TopicPartition, K>,
    /// Streams that were turned back, in turn.
    pub waiting: Vec<K>,
}

impl<K: Eq + Hash> Gate<K> {
    pub fn new(transactional_id: Arc<str>) -> Self {
        let (sequences, admitted, holders, waiting) = Default::default();
        Self { transactional_id, sequences, admitted, holders, waiting }
    }

    /// A batch in doubt may always be sent again, since the transaction cannot end before it is settled.
    pub fn lets_pass<T>(&self, key: &K, streams: &Streams<K, T>) -> bool {
        let Some((stream, next)) = streams.get(key).and_then(|stream| Some((stream, stream.sendable()?))) else {
            return true;
        };
        let holder =
            self.holders.get(&next.partition).filter(|holder| *holder != key).and_then(|holder| streams.get(holder));
        let taken = holder.is_some_and(|holder| holder.unsettled_at() == Some(&next.partition));
        stream.resends_next() || (self.admitted.contains(&next.partition) && !taken)
    }

    pub fn unadmitted<T>(&self, streams: &Streams<K, T>) -> BTreeSet<TopicPartition> {
        let wanted = self.waiting.iter().filter_map(|key| Some(&streams.get(key)?.next_destination()?.partition));
        wanted.filter(|partition| !self.admitted.contains(partition)).cloned().collect()
    }
}
