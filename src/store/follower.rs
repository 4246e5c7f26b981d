//! Reads a topic through librdkafka for as long as the worker runs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use rdkafka::consumer::{Consumer as _, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Offset, TopicPartitionList};
use tain_kafka::RdkafkaContext;
use tokio::sync::watch;

use super::detached::Detached;
use super::entry::{Entry, Malformed, PROVENANCE_HEADER};
use super::{Access, StoreError};

type Consumer = Detached<StreamConsumer<RdkafkaContext>>;

pub(super) struct Progress {
    /// By partition, the offset below which every record has been applied.
    pub positions: Vec<i64>,
    /// What has gone wrong since a position last moved.
    pub trouble: Option<String>,
}

pub(super) struct Follower {
    topic: Arc<str>,
    consumer: Consumer,
    /// Where each partition's committed records ended before the first fetch.
    stable_ends: Vec<i64>,
    progress: watch::Sender<Progress>,
}

impl Follower {
    pub fn new(access: &Access, topic: Arc<str>, starts: Vec<i64>, stable_ends: Vec<i64>) -> Result<Self, StoreError> {
        let consumer = assigned_consumer(access, &topic, &starts)?;
        let progress = watch::Sender::new(Progress { positions: starts, trouble: None });
        Ok(Self { topic, consumer, stable_ends, progress })
    }

    pub fn progress(&self) -> watch::Receiver<Progress> {
        self.progress.subscribe()
    }

    pub async fn run(self, mut apply: impl FnMut(i64, Entry) -> Result<(), Malformed>) {
        loop {
            let received = self.consumer.recv().await;
            match received.map(|message| (message.partition(), message.offset(), incoming(&message))) {
                Ok((partition, offset, entry)) => {
                    if let Err(fault) = apply(offset, entry) {
                        let topic = &self.topic;
                        tracing::warn!("passing over the record at offset {offset} of {topic}-{partition}: {fault}");
                    }
                    self.advance(partition, |_| offset + 1);
                }
                Err(KafkaError::PartitionEOF(partition)) => self.reach_end(partition),
                Err(error) => self.note_trouble(&error),
            }
            tokio::task::consume_budget().await;
        }
    }

    /// A partition may end in transaction markers or compacted records, which we never see.
    fn reach_end(&self, partition: i32) {
        let positions = self.consumer.position().unwrap_or_default();
        let consumed = positions.find_partition(&self.topic, partition).and_then(|found| found.offset().to_raw());
        if let Some(end) = consumed.max(self.stable_ends.get(partition as usize).copied()) {
            self.advance(partition, |position| position.max(end));
        }
    }

    fn advance(&self, partition: i32, next: impl FnOnce(i64) -> i64) {
        self.progress.send_modify(|progress| {
            progress.trouble = None;
            if let Some(position) = progress.positions.get_mut(partition as usize) {
                *position = next(*position);
            }
        });
    }

    /// The client's context has logged the error, and librdkafka tries again by itself.
    fn note_trouble(&self, error: &KafkaError) {
        let trouble = self.consumer.context().last_error().unwrap_or_else(|| error.to_string());
        // Readers are not woken, since this is no progress.
        self.progress.send_if_modified(|progress| {
            progress.trouble = Some(trouble);
            false
        });
    }
}

fn assigned_consumer(access: &Access, topic: &str, starts: &[i64]) -> Result<Consumer, StoreError> {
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
        let consumer = Consumer::new(config.create_with_context(access.reader.rdkafka_context())?);
        let mut assignment = TopicPartitionList::new();
        for (partition, start) in (0..).zip(starts) {
            assignment.add_partition_offset(topic, partition, Offset::Offset(*start))?;
        }
        consumer.assign(&assignment).map(|()| consumer)
    };
    assign().map_err(|error| StoreError::client(&access.reader, &error))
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
