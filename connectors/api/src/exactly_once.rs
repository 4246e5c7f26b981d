//! What a task needs to write its records and its offsets in one transaction (KIP-618).

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tain_kafka::{LogRecord, TopicPartition};

use crate::{Failure, SourcePartition, StoredOffset};

/// For a task that writes batches with a producer of its own. The worker has fenced the tasks of
/// earlier task sets; the task fences its own predecessor by taking the transactional id.
#[derive(Clone)]
pub struct ExactlyOnce {
    pub transactional_id: String,
    pub boundary: Boundary,
    pub worker: Arc<dyn TransactionHost>,
}

/// When a task commits its transaction: `transaction.boundary`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    /// As soon as what was read is written.
    Poll,
    /// After this long: `transaction.boundary.interval.ms`.
    Interval(Duration),
}

/// The worker's part in a task's transactions.
#[async_trait]
pub trait TransactionHost: Send + Sync {
    /// Fails unless, by the end of the config topic, this is still the task to run. Ask before taking
    /// the transactional id, so as not to fence a successor, and after, in case one came meanwhile.
    async fn confirm(&self) -> Result<(), Failure>;

    /// The record that stores `offset`, and where it goes on the cluster that the task writes to.
    fn offset_record(
        &self,
        partition: &SourcePartition,
        offset: &StoredOffset,
    ) -> Result<(TopicPartition, LogRecord), Failure>;

    /// Where the producer's open transaction starts, in each partition of the offsets topic that has one.
    async fn transaction_starts(&self, producer_id: i64) -> tain_kafka::Result<BTreeMap<TopicPartition, i64>>;

    /// Says that a transaction has stored these, so that a second offsets topic can follow.
    fn committed(&self, offsets: Vec<(SourcePartition, StoredOffset)>);
}
