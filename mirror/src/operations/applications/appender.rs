//! Appends records with their timestamps to a partition that nobody else writes.

use std::ops::Range;

use tain_kafka::batch::BatchBuilder;
use tain_kafka::{Client, TopicPartition};

use crate::operations::admin::{CommandError, RecordSource};

/// A quarter of a broker's default `message.max.bytes`.
const BATCH_BYTES: usize = 256 << 10;

pub(super) trait RecordSink {
    async fn push(&mut self, timestamp: i64, body: &[u8]) -> Result<(), CommandError>;
}

/// Its records bear no registered producer, so a flow takes them for the cluster's own.
pub(super) struct Appender<'a> {
    producer: &'a Client,
    partition: &'a TopicPartition,
    batch: BatchBuilder,
    /// What it has written.
    offsets: Range<i64>,
}

impl<'a> Appender<'a> {
    /// `end` is where the log ends.
    pub fn new(producer: &'a Client, partition: &'a TopicPartition, end: i64) -> Self {
        Self { producer, partition, batch: BatchBuilder::default(), offsets: end..end }
    }

    pub async fn copy(&mut self, log: &mut impl RecordSource, mut offsets: Range<i64>) -> Result<(), CommandError> {
        while let Some(record) = log.first_in(offsets.clone()).await? {
            offsets.start = record.offset + 1;
            self.push(record.timestamp, record.body).await?;
        }
        Ok(())
    }

    /// Gives the offsets that it has written.
    pub async fn finish(mut self) -> Result<Range<i64>, CommandError> {
        self.flush().await?;
        Ok(self.offsets)
    }

    /// The offsets show another writer, and also a retry that was stored twice.
    async fn flush(&mut self) -> Result<(), CommandError> {
        if self.batch.count() > 0 && self.producer.append_built(self.partition, &self.batch).await? != self.offsets.end
        {
            let (partition, cluster) = (self.partition, self.producer.alias());
            return Err(CommandError::Failed(format!("something else has written {partition} on {cluster} meanwhile")));
        }
        self.offsets.end += self.batch.count() as i64;
        self.batch.clear();
        Ok(())
    }
}

impl RecordSink for Appender<'_> {
    async fn push(&mut self, timestamp: i64, body: &[u8]) -> Result<(), CommandError> {
        if self.batch.size() + body.len() > BATCH_BYTES {
            self.flush().await?;
        }
        self.batch.push(timestamp, body);
        Ok(())
    }
}
