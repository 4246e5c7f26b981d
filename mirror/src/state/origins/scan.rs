//! Reads a range of a log by its batch headers, and says where each batch came from.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use tain_kafka::batch::{BatchError, Batches};
use tain_kafka::reader::{PartitionReply, Visibility};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, LogReader, TopicPartition};

use super::authors::Authors;
use crate::state::map::Origin;

/// The part of one batch that lies in the range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub offsets: Range<i64>,
    /// Fewer than the offsets where compaction has been. At most this many where the range cuts the batch.
    pub records: i64,
    /// `None` for local records.
    pub origin: Option<Origin>,
}

/// Gives what a `read_committed` consumer would see.
pub struct Scan {
    client: Client,
    partition: TopicPartition,
    reader: LogReader,
    end: i64,
    authors: Authors,
    ready: VecDeque<Stretch>,
}

impl Scan {
    /// `authors` must have been read after the log reached `range.end`.
    pub fn new(client: Client, partition: TopicPartition, range: Range<i64>, authors: Authors) -> Self {
        let reader = LogReader::new(client.clone(), partition.clone(), range.start, Isolation::ReadCommitted);
        Self { client, partition, reader, end: range.end, authors, ready: VecDeque::new() }
    }

    /// The first offset that has not been given or passed over. It stays short of the range's end
    /// behind an open transaction.
    pub fn position(&self) -> i64 {
        self.ready.front().map_or(self.reader.position().min(self.end), |next| next.offsets.start)
    }

    /// After an error, start a new scan.
    pub async fn next(&mut self) -> Result<Option<Stretch>, Error> {
        while self.ready.is_empty() && self.reader.position() < self.end {
            let from = self.reader.position();
            let reply = self.reader.next_batches(Duration::ZERO).await?;
            if self.reader.position() == from && reply.batches.is_empty() {
                break;
            }
            self.take(&reply, from).map_err(|error| self.client.damaged(&self.partition, from, &error))?;
        }
        Ok(self.ready.pop_front())
    }

    fn take(&mut self, reply: &PartitionReply, from: i64) -> Result<(), BatchError> {
        if self.reader.position() == from {
            // A broker never cuts the first batch short.
            return Err(BatchError::OutOfRange("length"));
        }
        let (mut visibility, mut reached) = (Visibility::new(reply.aborted.clone()), from);
        for batch in Batches::new(&reply.batches) {
            let batch = batch?;
            let header = &batch.header;
            // A compressed v0 or v1 message tells only its last offset.
            let start = if batch.is_legacy() { reached } else { header.base_offset.max(reached) };
            let offsets = start..header.end_offset().min(self.end);
            reached = reached.max(header.end_offset());
            if visibility.shows(&batch)? && !offsets.is_empty() {
                let span = offsets.end - offsets.start;
                let records = if batch.is_legacy() { span } else { span.min(header.count.into()) };
                self.ready.push_back(Stretch {
                    offsets,
                    records,
                    origin: self.authors.origin(header.producer).cloned(),
                });
            }
        }
        Ok(())
    }
}
