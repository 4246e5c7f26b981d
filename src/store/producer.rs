//! Writes single records, within the limits of an internal topic.

use std::time::Duration;

use tain_kafka::{Client, ErrorCode, NewRecord, TopicWriter, Unwritten, WriterIdentity};

use super::StoreError;

/// Longer than a leader election, and shorter than a REST request may take.
pub(super) const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
/// A task's config may list 100,000 topics three times: its flow's, the opposite flow's, and its own share.
pub(super) const MAX_RECORD_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Idempotence {
    /// Connect's default, which needs no right on the cluster itself.
    Off,
    On,
}

/// Keeps the order of the records that it sends to one partition. It connects on first use, and
/// clones share their connections.
#[derive(Clone)]
pub struct Producer {
    client: Client,
    writer: TopicWriter,
}

impl Producer {
    pub fn new(client: Client, idempotence: Idempotence) -> Self {
        let identity = match idempotence {
            Idempotence::Off => WriterIdentity::Anonymous,
            Idempotence::On => WriterIdentity::Idempotent,
        };
        Self::through(TopicWriter::new(client.clone(), identity), client)
    }

    pub(super) fn through(writer: TopicWriter, client: Client) -> Self {
        Self { client, writer }
    }

    /// Returns once every record is acknowledged.
    pub async fn send(&self, records: Vec<NewRecord>) -> Result<(), StoreError> {
        let limit = self.client.settings().producer.max_request_size.unwrap_or(MAX_RECORD_BYTES);
        if let Some(record) = records.iter().find(|it| it.size() > limit.clamp(1 << 20, MAX_RECORD_BYTES)) {
            return Err(self.too_large(record));
        }
        self.writer.write(records, DELIVERY_TIMEOUT).await.map_err(|unwritten| self.explain(*unwritten))
    }

    fn explain(&self, Unwritten { record, cause }: Unwritten) -> StoreError {
        if let Some(ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE) = cause.code() {
            return self.too_large(&record);
        }
        let (cluster, topic) = (self.client.alias().to_owned(), record.partition.topic.to_string());
        StoreError::Write { cluster, topic, cause: cause.into() }
    }

    fn too_large(&self, record: &NewRecord) -> StoreError {
        let (cluster, topic) = (self.client.alias().to_owned(), record.partition.topic.to_string());
        StoreError::TooLarge { cluster, topic, bytes: record.value.as_ref().map_or(0, |value| value.len()) }
    }
}
