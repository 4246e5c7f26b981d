//! Numbered records, written in the background.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::{Cluster, Producer, Sent, numbered, wait_until};

const BURST_PAUSE: Duration = Duration::from_millis(100);
const BURST_RECORDS_PER_PARTITION: usize = 10;

/// Writes `numbered` records to every partition of a topic, up to 100 a second each, until stopped or dropped.
/// It outlasts brokers that are away, and stores each record exactly once.
pub struct Traffic {
    partitions: usize,
    stored: Arc<AtomicUsize>,
    stop: Sender<()>,
    writer: JoinHandle<()>,
}

impl Traffic {
    pub fn start(cluster: &Cluster, topic: &str) -> Self {
        Self::start_with(cluster, topic, cluster.producer(&[]))
    }

    pub fn start_with(cluster: &Cluster, topic: &str, producer: Producer) -> Self {
        Self::spawn(topic, cluster.partition_count(topic), producer)
    }

    /// Writes only to the first so many partitions.
    pub fn start_in(cluster: &Cluster, topic: &str, partitions: usize) -> Self {
        Self::spawn(topic, partitions, cluster.producer(&[]))
    }

    fn spawn(topic: &str, partitions: usize, producer: Producer) -> Self {
        assert!(partitions > 0, "{topic} does not exist");
        let (stop, stopped) = mpsc::channel();
        let stored = Arc::new(AtomicUsize::new(0));
        let (topic, count) = (topic.to_owned(), stored.clone());
        let writer = thread::spawn(move || {
            loop {
                let first = count.load(Ordering::Relaxed);
                let end = first + BURST_RECORDS_PER_PARTITION * partitions;
                producer.send(&topic, numbered(first..end, partitions));
                count.store(end, Ordering::Relaxed);
                if stopped.recv_timeout(BURST_PAUSE) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        });
        Self { partitions, stored, stop, writer }
    }

    /// The records stored so far.
    pub fn sent(&self) -> Sent {
        Sent { count: self.stored.load(Ordering::Relaxed), partitions: self.partitions }
    }

    /// Waits until records that are yet to be written have reached every partition of `topic` on `cluster`.
    #[track_caller]
    pub fn wait_until_flowing(&self, cluster: &Cluster, topic: &str) {
        // The burst that is not yet counted may have been stored already.
        let old = self.sent().count + BURST_RECORDS_PER_PARTITION * self.partitions;
        wait_until("more traffic", || self.sent().count > old);
        let sent = self.sent();
        if let Err(found) = cluster.watch(topic, sent.arrival()) {
            panic!("waited in vain for {sent:?} to reach {topic}: {:?}", sent.judge(&found));
        }
    }

    pub fn stop(self) -> Sent {
        let Self { partitions, stored, stop, writer } = self;
        drop(stop);
        writer.join().expect("the traffic was not stored");
        Sent { count: stored.load(Ordering::Relaxed), partitions }
    }
}
