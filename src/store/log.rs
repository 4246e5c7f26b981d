//! A compacted topic used as a log: followed from its start, and appended to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tain_kafka::admin::OffsetAt;
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, NewRecord, TopicPartition, partition_for_key};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::entry::{Entry, Malformed, PROVENANCE_HEADER};
use super::follower::{Follower, Progress};
use super::producer::{Idempotence, Producer};
use super::{StoreError, Transactor, topic};

/// How long a read may make no progress before it is given up.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// The clients through which a topic is created, read and written.
#[derive(Clone)]
pub struct Access {
    pub admin: Client,
    pub reader: Client,
    pub producer: Producer,
}

impl Access {
    /// One client in every role.
    pub(super) fn through(client: &Client) -> Self {
        let producer = Producer::new(client.clone(), Idempotence::Off);
        Self { admin: client.clone(), reader: client.clone(), producer }
    }
}

pub(super) struct Log {
    topic: Arc<str>,
    partitions: Vec<TopicPartition>,
    access: Access,
    progress: watch::Receiver<Progress>,
    _follower: AbortOnDropHandle<()>,
}

impl Log {
    /// Hands each committed record to `apply` with its offset. It returns at the first open
    /// transaction, which may be a dead task's, and end only once this worker has restarted that task.
    pub async fn open(
        access: &Access,
        topic: Arc<str>,
        partitions: Vec<TopicPartition>,
        apply: impl FnMut(i64, Entry) -> Result<(), Malformed> + Send + 'static,
    ) -> Result<Self, StoreError> {
        let (starts, stable_ends) = tokio::try_join!(
            offsets(&access.reader, &partitions, OffsetAt::Earliest, Isolation::ReadUncommitted),
            offsets(&access.reader, &partitions, OffsetAt::Latest, Isolation::ReadCommitted),
        )?;
        let follower = Follower::new(access.reader.clone(), topic.clone(), starts);
        let progress = follower.progress();
        let _follower = AbortOnDropHandle::new(tokio::spawn(follower.run(apply).in_current_span()));
        let log = Self { topic, partitions, access: access.clone(), progress, _follower };
        log.reach(&stable_ends).await?;
        Ok(log)
    }

    /// Waits until all that was acknowledged before the call has been applied. Like Java, it aims
    /// at the high watermark, and so waits out open transactions.
    pub async fn read_to_end(&self) -> Result<(), StoreError> {
        let ends = offsets(&self.access.reader, &self.partitions, OffsetAt::Latest, Isolation::ReadUncommitted).await?;
        self.reach(&ends).await
    }

    async fn reach(&self, ends: &[i64]) -> Result<(), StoreError> {
        let mut progress = self.progress.clone();
        loop {
            let behind = progress.borrow_and_update().positions.iter().zip(ends).position(|(at, end)| at < end);
            let Some(partition) = behind else { return Ok(()) };
            if !matches!(timeout(STALL_TIMEOUT, progress.changed()).await, Ok(Ok(()))) {
                let (trouble, at) = (progress.borrow().trouble.clone(), progress.borrow().positions[partition]);
                let reason = trouble.as_ref().map_or_else(|| self.open_transaction(partition, at), ToString::to_string);
                return Err(StoreError::Read {
                    cluster: self.access.reader.alias().to_owned(),
                    topic: self.topic.to_string(),
                    cause: format!("partition {partition} stalls before offset {}: {reason}", ends[partition]),
                    is_refusal: trouble.is_some_and(|error| !error.is_retriable()),
                });
            }
        }
    }

    fn open_transaction(&self, partition: usize, start: i64) -> String {
        format!(
            "a transaction may be open there; if it outlasts transaction.timeout.ms, run `kafka-transactions.sh abort \
             --topic {} --partition {partition} --start-offset {start}`",
            self.topic
        )
    }

    pub async fn transaction_starts(&self, producer_id: i64) -> tain_kafka::Result<BTreeMap<TopicPartition, i64>> {
        self.access.reader.transaction_starts(&self.partitions, producer_id).await
    }

    /// Returns once Kafka has acknowledged every entry. With a `transactor` they are one transaction.
    pub async fn append(
        &self,
        entries: impl IntoIterator<Item = Entry>,
        transactor: Option<&Transactor>,
    ) -> Result<(), StoreError> {
        let header = PROVENANCE_HEADER.into();
        let records: Vec<_> = entries.into_iter().map(|entry| self.record(entry, &header)).collect();
        let largest = records.iter().map(NewRecord::size).max().unwrap_or(0);
        if let Err(error) = topic::make_room(&self.access.admin, &self.topic, largest).await {
            tracing::warn!("a record of {largest} bytes may not fit in topic {}: {error}", self.topic);
        }
        match transactor {
            _ if records.is_empty() => Ok(()),
            Some(transactor) => transactor.commit(records).await,
            None => self.access.producer.send(records).await,
        }
    }

    /// Where [`Self::append`] would put a record with this key.
    pub fn partition_for(&self, key: &[u8]) -> TopicPartition {
        TopicPartition::new(self.topic.clone(), partition_for_key(key, self.partitions.len()))
    }

    fn record(&self, Entry { key, value, provenance }: Entry, header: &Arc<str>) -> NewRecord {
        let headers = provenance.map(|value| (header.clone(), Some(value))).into_iter().collect();
        NewRecord { partition: self.partition_for(&key), timestamp: None, key: Some(key), value, headers }
    }
}

/// One offset for each partition, in order.
async fn offsets(
    client: &Client,
    partitions: &[TopicPartition],
    at: OffsetAt,
    isolation: Isolation,
) -> Result<Vec<i64>, StoreError> {
    client.list_offsets(partitions, at, isolation).await.into_values().map(|listed| Ok(listed?.offset)).collect()
}
