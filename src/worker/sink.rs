//! The producer of a task that writes single records, such as heartbeats and checkpoints.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tain_connector::{Destinations, Failure, Header, Pipeline, Record, RecordSink, Verdict};
use tain_kafka::{Client, NewRecord, TopicPartition};
use tokio::sync::Mutex;

use super::transactions::TaskTransactions;
use crate::store::{Idempotence, Producer};

pub(super) enum Delivery {
    AtLeastOnce(Producer),
    /// Each call is one transaction.
    ExactlyOnce(Arc<TaskTransactions>),
}

impl Delivery {
    pub fn at_least_once(client: Client) -> Self {
        let is_asked_for = client.settings().producer.idempotence == Some(true);
        Self::AtLeastOnce(Producer::new(client, if is_asked_for { Idempotence::On } else { Idempotence::Off }))
    }
}

pub(super) struct TaskSink {
    delivery: Delivery,
    pipeline: Arc<dyn Pipeline>,
    destinations: Arc<dyn Destinations>,
    /// The topics that took the last write, and so are known to exist.
    prepared: Mutex<BTreeSet<Arc<str>>>,
}

impl TaskSink {
    pub fn new(delivery: Delivery, pipeline: Arc<dyn Pipeline>, destinations: Arc<dyn Destinations>) -> Self {
        Self { delivery, pipeline, destinations, prepared: Mutex::default() }
    }
}

#[async_trait]
impl RecordSink for TaskSink {
    async fn send(&self, records: Vec<Record<'static>>) -> Result<(), Failure> {
        let mut kept = Vec::with_capacity(records.len());
        for mut record in records {
            if self.pipeline.apply(&mut record)? == Verdict::Keep {
                kept.push(outgoing(record));
            }
        }
        if kept.is_empty() {
            return Ok(());
        }
        let topics: BTreeSet<_> = kept.iter().map(|record| record.partition.topic.clone()).collect();
        let mut prepared = self.prepared.lock().await;
        for topic in topics.difference(&std::mem::take(&mut *prepared)) {
            self.destinations.prepare(topic).await?;
        }
        match &self.delivery {
            Delivery::AtLeastOnce(producer) => producer.send(kept).await?,
            Delivery::ExactlyOnce(transactions) => transactions.commit(kept).await?,
        }
        topics.iter().for_each(|topic| self.destinations.written(topic));
        *prepared = topics;
        Ok(())
    }
}

fn outgoing(record: Record<'_>) -> NewRecord {
    let bytes = |field: Cow<'_, [u8]>| Bytes::from(field.into_owned());
    let header = |Header { key, value }| (String::from_utf8_lossy(&key).into(), value.map(bytes));
    NewRecord {
        partition: TopicPartition::new(record.topic, record.partition),
        timestamp: Some(record.timestamp).filter(|timestamp| *timestamp >= 0),
        key: record.key.map(bytes),
        value: record.value.map(bytes),
        headers: record.headers.into_iter().map(header).collect(),
    }
}
