//! Connect's offsets of the flow that a restore runs, where a worker of that flow would keep them.

use async_trait::async_trait;
use tain_connector::class::simple_name;
use tain_connector::config::ConfigError;
use tain_connector::{Failure, OffsetStore, SourcePartition, StoredOffset};
use tain_kafka::Client;
use tain_kafka::admin::NewTopic;
use tain_mirror::flow::{ClientKind, FlowSettings, Side};
use tokio::sync::OnceCell;

use crate::store::{Access, Idempotence, OffsetTopic, Producer};
use crate::worker::WorkerSettings;

/// It opens the topic, and so may create it, only on first use.
pub struct RestoreOffsets {
    access: Access,
    topic: NewTopic,
    opened: OnceCell<OffsetTopic>,
}

impl RestoreOffsets {
    /// On the source of `flow`, and with its settings for that cluster.
    pub fn new(flow: &FlowSettings, worker: &WorkerSettings) -> Result<Self, ConfigError> {
        let client = |kind| flow.client(Side::Source, kind, "restore").map(|it| Client::new(&flow.source_alias, it));
        let access = Access {
            admin: client(ClientKind::Admin)?,
            reader: client(ClientKind::Consumer)?,
            producer: Producer::new(client(ClientKind::Producer)?, Idempotence::Off),
        };
        Ok(Self { access, topic: worker.topics.offset.clone(), opened: OnceCell::new() })
    }

    async fn topic(&self) -> Result<&OffsetTopic, Failure> {
        Ok(self.opened.get_or_try_init(|| OffsetTopic::open(&self.access, &self.topic)).await?)
    }
}

fn connector() -> &'static str {
    simple_name(tain_mirror_source::CLASS)
}

#[async_trait]
impl OffsetStore for RestoreOffsets {
    async fn read(&self, partitions: &[SourcePartition]) -> Result<Vec<Option<StoredOffset>>, Failure> {
        let topic = self.topic().await?;
        topic.read_to_end().await?;
        Ok(partitions.iter().map(|partition| topic.get(connector(), partition)).collect())
    }

    async fn commit(&self, offsets: Vec<(SourcePartition, Option<StoredOffset>)>) -> Result<(), Failure> {
        Ok(self.topic().await?.write(connector(), &offsets, None).await?)
    }
}
