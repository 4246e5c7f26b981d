//! A compacted topic used as a log: followed from its start, and appended to.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::{Message, Offset, TopicPartitionList};
use tain_kafka::admin::OffsetAt;
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, RdkafkaContext, TopicPartition};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::StoreError;
use super::entry::{Entry, Malformed};
use super::producer::{Detached, Outgoing, Producer, client_error};

const PROVENANCE_HEADER: &str = "tain";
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
    context: RdkafkaContext,
    /// By partition, the offset below which every record has been applied.
    positions: watch::Receiver<Vec<i64>>,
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
        let context = access.reader.rdkafka_context();
        let consumer = assigned_consumer(access, context.clone(), &topic, &starts)?;
        let (progress, positions) = watch::channel(starts);
        let follower = Follower { topic: topic.clone(), consumer, stable_ends, progress };
        let _follower = AbortOnDropHandle::new(tokio::spawn(follower.run(apply).in_current_span()));
        let log = Self { topic, partitions, access: access.clone(), context, positions, _follower };
        log.read_to_end().await?;
        Ok(log)
    }

    /// Waits until all that was acknowledged before the call has been applied. Like Java, it aims
    /// at the high watermark, and so waits out open transactions.
    pub async fn read_to_end(&self) -> Result<(), StoreError> {
        let ends = offsets(&self.access.reader, &self.partitions, OffsetAt::Latest, Isolation::ReadUncommitted).await?;
        let mut positions = self.positions.clone();
        loop {
            let behind = positions.borrow_and_update().iter().zip(&ends).position(|(position, end)| position < end);
            let Some(partition) = behind else { return Ok(()) };
            if !matches!(timeout(STALL_TIMEOUT, positions.changed()).await, Ok(Ok(()))) {
                let reason = self.context.last_error().unwrap_or_else(|| "a transaction may be open there".to_owned());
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

fn assigned_consumer(
    access: &Access,
    context: RdkafkaContext,
    topic: &str,
    starts: &[i64],
) -> Result<Detached<StreamConsumer<RdkafkaContext>>, StoreError> {
    let mut config = access.reader.rdkafka_consumer()?;
    config
        .set("group.id", &access.group_id)
        // An offset of an aborted transaction covers records that were never copied.
        .set("isolation.level", "read_committed")
        .set("enable.partition.eof", "true")
        // A partition that becomes ready during a fetch sits that fetch out.
        .set("fetch.wait.max.ms", "250")
        .set("fetch.error.backoff.ms", "50")
        // A small queue bounds the memory of a replay, and a short pause keeps it quick.
        .set("queued.max.messages.kbytes", "1024")
        .set("queued.min.messages", "5000")
        .set("max.partition.fetch.bytes", "262144")
        .set("fetch.queue.backoff.ms", "5");
    let assign = || {
        let consumer = Detached::<StreamConsumer<_>>::new(config.create_with_context(context)?);
        let mut assignment = TopicPartitionList::new();
        for (partition, start) in (0..).zip(starts) {
            assignment.add_partition_offset(topic, partition, Offset::Offset(*start))?;
        }
        consumer.assign(&assignment).map(|()| consumer)
    };
    assign().map_err(|error| client_error(&access.reader, &error))
}

struct Follower {
    topic: Arc<str>,
    consumer: Detached<StreamConsumer<RdkafkaContext>>,
    /// Where each partition's committed records ended before the first fetch.
    stable_ends: Vec<i64>,
    progress: watch::Sender<Vec<i64>>,
}

impl Follower {
    async fn run(self, mut apply: impl FnMut(i64, Entry) -> Result<(), Malformed>) {
        loop {
            match self.consumer.recv().await {
                Ok(message) => {
                    let (partition, offset) = (message.partition(), message.offset());
                    if let Err(fault) = apply(offset, incoming(&message)) {
                        tracing::warn!(
                            "passing over the record at offset {offset} of {}-{partition}: {fault}",
                            self.topic
                        );
                    }
                    self.advance(partition, offset + 1);
                }
                Err(KafkaError::PartitionEOF(partition)) => self.reach_end(partition),
                // The client's context has logged it, and librdkafka tries again by itself.
                Err(_) => {}
            }
            tokio::task::consume_budget().await;
        }
    }

    /// A partition may end in transaction markers or compacted records, which we never see.
    fn reach_end(&self, partition: i32) {
        let positions = self.consumer.position().unwrap_or_default();
        let consumed = positions.find_partition(&self.topic, partition).and_then(|found| found.offset().to_raw());
        if let Some(end) = consumed.max(self.stable_ends.get(partition as usize).copied()) {
            self.advance(partition, end);
        }
    }

    fn advance(&self, partition: i32, offset: i64) {
        self.progress.send_modify(|positions| {
            if let Some(position) = positions.get_mut(partition as usize) {
                *position = offset;
            }
        });
    }
}

fn incoming(message: &BorrowedMessage<'_>) -> Entry {
    // rdkafka panics on a header key that is not UTF-8, and ours is then taken to be absent.
    let provenance = catch_unwind(AssertUnwindSafe(|| {
        let ours = message.headers()?.iter().find(|header| header.key == PROVENANCE_HEADER)?;
        ours.value.map(Bytes::copy_from_slice)
    }));
    Entry {
        key: Bytes::copy_from_slice(message.key().unwrap_or_default()),
        value: message.payload().map(Bytes::copy_from_slice),
        provenance: provenance.unwrap_or_default(),
    }
}
