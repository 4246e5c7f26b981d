//! A task's transactions that are open on the target, though their coordinator takes them for ended.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use tain_kafka::TopicPartition;

#[derive(Default)]
pub(super) struct HangingTransactions {
    /// To be aborted by the next producer epoch.
    partitions: Mutex<BTreeSet<TopicPartition>>,
    has_lost_progress: AtomicBool,
}

impl HangingTransactions {
    pub fn note(&self, partition: TopicPartition) {
        self.partitions.lock().unwrap_or_else(PoisonError::into_inner).insert(partition);
    }

    /// For a partition of the map or of the offsets topic.
    pub fn note_progress(&self, partition: TopicPartition) {
        self.has_lost_progress.store(true, Ordering::Relaxed);
        self.note(partition);
    }

    /// Whether the map or the offsets may lack copies that are committed.
    pub fn has_lost_progress(&self) -> bool {
        self.has_lost_progress.load(Ordering::Relaxed)
    }

    pub fn take(&self) -> BTreeSet<TopicPartition> {
        std::mem::take(&mut self.partitions.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
