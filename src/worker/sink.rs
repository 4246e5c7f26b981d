//! The producer of a task that writes single records, such as heartbeats and checkpoints.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use rdkafka::message::{Header, OwnedHeaders};
use tain_connector::{Destinations, Failure, Pipeline, Record, RecordSink, Verdict};
use tain_kafka::Client;
use tokio::sync::Mutex;

use crate::store::{Idempotence, Outgoing, Producer};

pub(super) struct TaskSink {
    producer: Producer,
    pipeline: Arc<dyn Pipeline>,
    destinations: Arc<dyn Destinations>,
    /// The topics that took the last write, and so are known to exist.
    prepared: Mutex<BTreeSet<String>>,
}

impl TaskSink {
    pub fn new(client: Client, pipeline: Arc<dyn Pipeline>, destinations: Arc<dyn Destinations>) -> Self {
        let asked = client.settings().producer.idempotence == Some(true);
        let producer = Producer::new(client, if asked { Idempotence::On } else { Idempotence::Off });
        Self { producer, pipeline, destinations, prepared: Mutex::default() }
    }
}

#[async_trait]
impl RecordSink for TaskSink {
    async fn send(&self, records: Vec<Record<'static>>) -> Result<(), Failure> {
        let mut kept = Vec::with_capacity(records.len());
        for mut record in records {
            if self.pipeline.apply(&mut record)? == Verdict::Keep {
                kept.push(record);
            }
        }
        if kept.is_empty() {
            return Ok(());
        }
        let topics: BTreeSet<_> = kept.iter().map(|record| record.topic.to_string()).collect();
        let mut prepared = self.prepared.lock().await;
        for topic in topics.difference(&std::mem::take(&mut *prepared)) {
            self.destinations.prepare(topic).await?;
        }
        self.producer.send(kept.iter().map(outgoing).collect()).await?;
        topics.iter().for_each(|topic| self.destinations.written(topic));
        *prepared = topics;
        Ok(())
    }
}

fn outgoing<'a>(record: &'a Record<'_>) -> Outgoing<'a> {
    let headers = record.headers.iter().fold(OwnedHeaders::new(), |headers, header| {
        headers.insert(Header { key: &String::from_utf8_lossy(&header.key), value: header.value.as_deref() })
    });
    Outgoing {
        topic: &record.topic,
        partition: Some(record.partition),
        key: record.key.as_deref(),
        payload: record.value.as_deref(),
        timestamp: Some(record.timestamp).filter(|timestamp| *timestamp >= 0),
        headers: Some(headers),
    }
}
