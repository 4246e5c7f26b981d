//! An offsets topic: the worker's, or one that a connector has to itself.

mod record;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use tain_connector::{SourcePartition, StoredOffset};
use tain_kafka::admin::NewTopic;
use tain_kafka::{Client, ErrorCode, LogRecord, TopicPartition};
use tokio::sync::watch;

use super::entry::{Entry, Malformed, PROVENANCE_HEADER};
use super::log::Log;
use super::{Access, StoreError, Transactor, topic};

pub struct OffsetTopic {
    log: Log,
    /// The latest record of each key, kept as bytes since few are ever looked at.
    latest: watch::Receiver<BTreeMap<Bytes, Entry>>,
}

impl OffsetTopic {
    pub async fn open(access: &Access, topic: &NewTopic) -> Result<Self, StoreError> {
        Self::follow(access, &topic.name, topic::prepare(&access.admin, topic).await?).await
    }

    /// Another cluster of workers' topic, which is neither created nor checked.
    pub async fn observe(client: &Client, name: &Arc<str>) -> Result<Self, StoreError> {
        let found = client.metadata(Some(std::slice::from_ref(name))).await?.topics.remove(name).unwrap_or_default();
        if found.partitions.is_empty() {
            let code = found.error.unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
            let (cluster, topic) = (client.alias().to_owned(), name.to_string());
            return Err(StoreError::Read { cluster, topic, cause: code.to_string(), is_refusal: !code.is_retriable() });
        }
        let access = Access::through(client);
        let partitions = (0..).take(found.partitions.len()).map(|number| TopicPartition::new(name.clone(), number));
        Self::follow(&access, name, partitions.collect()).await
    }

    async fn follow(access: &Access, name: &Arc<str>, partitions: Vec<TopicPartition>) -> Result<Self, StoreError> {
        let (writer, latest) = watch::channel(BTreeMap::new());
        let apply = move |_, entry: Entry| {
            let mut outcome = Ok(());
            writer.send_modify(|latest| outcome = apply(latest, entry));
            outcome
        };
        Ok(Self { log: Log::open(access, name.clone(), partitions, apply).await?, latest })
    }

    pub async fn read_to_end(&self) -> Result<(), StoreError> {
        self.log.read_to_end().await
    }

    pub async fn transaction_starts(&self, producer_id: i64) -> tain_kafka::Result<BTreeMap<TopicPartition, i64>> {
        self.log.transaction_starts(producer_id).await
    }

    pub fn get(&self, connector: &str, partition: &SourcePartition) -> Option<StoredOffset> {
        record::decode(self.latest.borrow().get(&record::key(connector, partition))?).ok()?.offset
    }

    /// The offsets that [`Self::get`] finds for `connector`, in a stable order.
    pub fn list(&self, connector: &str) -> Vec<(SourcePartition, StoredOffset)> {
        let found = |(key, entry): (&Bytes, &Entry)| {
            let record = record::decode(entry).ok()?;
            (*key == record::key(connector, &record.partition)).then_some((record.partition, record.offset?))
        };
        self.latest.borrow().iter().filter_map(found).collect()
    }

    /// Every connector's offsets, each with its connector's name.
    pub fn list_all(&self) -> Vec<(String, SourcePartition, StoredOffset)> {
        let latest = self.latest.borrow();
        let records = latest.values().filter_map(|entry| record::decode(entry).ok());
        records.filter_map(|record| Some((record.connector, record.partition, record.offset?))).collect()
    }

    /// Returns once Kafka has acknowledged every entry. `None` deletes an offset.
    pub async fn write(
        &self,
        connector: &str,
        offsets: &[(SourcePartition, Option<StoredOffset>)],
        transactor: Option<&Transactor>,
    ) -> Result<(), StoreError> {
        let encode = |(partition, offset): &(_, Option<_>)| record::encode(connector, partition, offset.as_ref());
        self.log.append(offsets.iter().map(encode), transactor).await
    }

    /// The record that [`Self::write`] would send, for a task to send in a transaction of its own.
    pub fn placed_record(
        &self,
        connector: &str,
        partition: &SourcePartition,
        offset: &StoredOffset,
    ) -> (TopicPartition, LogRecord) {
        let Entry { key, value, provenance } = record::encode(connector, partition, Some(offset));
        let header = provenance.map(|provenance| (PROVENANCE_HEADER, provenance));
        (self.log.partition_for(&key), LogRecord { key: Some(key), value, header })
    }
}

/// Every commit is read back, so a known key is not parsed again, and its value only skimmed.
fn apply(latest: &mut BTreeMap<Bytes, Entry>, entry: Entry) -> Result<(), Malformed> {
    match latest.get_mut(&entry.key) {
        Some(known) if entry.value.as_deref().is_some_and(record::is_plain_offset) => {
            (known.value, known.provenance) = (entry.value, entry.provenance);
        }
        _ if record::decode(&entry)?.offset.is_none() => drop(latest.remove(&entry.key)),
        _ => drop(latest.insert(entry.key.clone(), entry)),
    }
    Ok(())
}
