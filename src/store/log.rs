//! A compacted topic used as a log: followed from its start, and appended to.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::message::{Header, OwnedHeaders};
use tain_kafka::admin::OffsetAt;
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, TopicPartition};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::StoreError;
use super::entry::{Entry, Malformed, PROVENANCE_HEADER};
use super::follower::{Follower, Progress};
use super::producer::{Outgoing, Producer};

/// How long a read may make no progress before it is given up.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// The clients through which a topic is created, read and written.
#[derive(Clone)]
pub struct Access {
    pub admin: Client,
    pub reader: Client,
    /// librdkafka looks this group up, though it never joins it, so it must be one that we may use.
    pub group_id: String,
    pub producer: Producer,
}

pub(super) struct Log {
    topic: Arc<str>,
    partitions: Vec<TopicPartition>,
    access: Access,
    progress: watch::Receiver<Progress>,
    _follower: AbortOnDropHandle<()>,
}

impl Log {
    /// Hands each committed record to `apply` with its offset, and returns once the end is reached.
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
        let follower = Follower::new(access, topic.clone(), starts, stable_ends)?;
        let progress = follower.progress();
        let _follower = AbortOnDropHandle::new(tokio::spawn(follower.run(apply).in_current_span()));
        let log = Self { topic, partitions, access: access.clone(), progress, _follower };
        log.read_to_end().await?;
        Ok(log)
    }

    /// Waits until all that was acknowledged before the call has been applied. Like Java, it aims
    /// at the high watermark, and so waits out open transactions.
    pub async fn read_to_end(&self) -> Result<(), StoreError> {
        let ends = offsets(&self.access.reader, &self.partitions, OffsetAt::Latest, Isolation::ReadUncommitted).await?;
        let mut progress = self.progress.clone();
        loop {
            let behind = progress.borrow_and_update().positions.iter().zip(&ends).position(|(at, end)| at < end);
            let Some(partition) = behind else { return Ok(()) };
            if !matches!(timeout(STALL_TIMEOUT, progress.changed()).await, Ok(Ok(()))) {
                let trouble = progress.borrow().trouble.clone();
                let reason = trouble.as_deref().unwrap_or("a transaction may be open there");
                return Err(StoreError::Read {
                    cluster: self.access.reader.alias().to_owned(),
                    topic: self.topic.to_string(),
                    cause: format!("partition {partition} stalls before offset {}: {reason}", ends[partition]),
                });
            }
        }
    }

    /// Returns once Kafka has acknowledged every entry.
    pub async fn append(&self, entries: &[Entry]) -> Result<(), StoreError> {
        self.access.producer.send(entries.iter().map(|entry| outgoing(&self.topic, entry)).collect()).await
    }
}

fn outgoing<'a>(topic: &'a str, entry: &'a Entry) -> Outgoing<'a> {
    let header = |value: &[u8]| OwnedHeaders::new().insert(Header { key: PROVENANCE_HEADER, value: Some(value) });
    Outgoing {
        key: Some(&entry.key),
        payload: entry.value.as_deref(),
        headers: entry.provenance.as_deref().map(header),
        ..Outgoing::to(topic)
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
