//! One connector's offsets: in the worker's topic, and in its own if it names one.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tain_connector::config::ConfigError;
use tain_connector::{Failure, OffsetStore, Props, SourcePartition, StoredOffset};
use tain_kafka::ClientSettings;
use tain_kafka::admin::NewTopic;
use tokio::sync::OnceCell;

use super::connector_keys::OFFSETS_TOPIC;
use super::routing::Route;
use super::runtime::Runtime;
use super::settings::WorkerSettings;
use crate::store::{Access, Idempotence, OffsetTopic, Producer, StoreError, Transactor};

/// How long the copy in the worker's topic may hold up a commit that is already safe.
const COPY_TIMEOUT: Duration = Duration::from_secs(1);

/// A partition's new offset, or `None` to delete it.
pub(super) type Change = (SourcePartition, Option<StoredOffset>);

pub struct ConnectorOffsets {
    runtime: Arc<Runtime>,
    connector: String,
    own: Option<OwnTopic>,
}

/// Opened on first use, on the cluster that the connector's tasks write to (KIP-618).
struct OwnTopic {
    config: Props,
    route: OnceCell<Route>,
    topic: NewTopic,
    /// Holds `None` if it has turned out to be the worker's topic.
    opened: OnceCell<Option<OffsetTopic>>,
}

/// A transaction cannot span clusters, so under exactly-once the offsets go wherever the records do.
fn own_topic_name(worker: &WorkerSettings, config: &Props) -> Result<Option<Arc<str>>, ConfigError> {
    let implied = worker.exactly_once.covers_tasks().then(|| worker.topics.offset.name.clone());
    Ok(OFFSETS_TOPIC.find(config)?.map(Arc::from).or(implied))
}

impl ConnectorOffsets {
    pub(super) fn new(runtime: &Arc<Runtime>, connector: &str, config: &Props) -> Result<Self, ConfigError> {
        let worker = &runtime.settings;
        let own = own_topic_name(worker, config)?.map(|name| OwnTopic {
            config: config.clone(),
            route: OnceCell::new(),
            topic: NewTopic { name, ..worker.topics.offset.clone() },
            opened: OnceCell::new(),
        });
        Ok(Self { runtime: runtime.clone(), connector: connector.to_owned(), own })
    }

    /// For a task, whose offsets must take the way that its records do.
    pub(super) fn by(self, route: Route) -> Self {
        Self { own: self.own.map(|own| OwnTopic { route: route.into(), ..own }), ..self }
    }

    pub async fn open(&self) -> Result<(), StoreError> {
        self.own().await.map(drop)
    }

    /// False until it is open.
    pub fn has_own_topic(&self) -> bool {
        self.opened().is_some_and(|own| own.is_some())
    }

    /// The topic that counts, once it is open.
    pub fn primary(&self) -> Option<&OffsetTopic> {
        Some(self.opened()?.unwrap_or(self.shared()))
    }

    /// With a `transactor`, the topic that counts gets all or none.
    pub async fn store(&self, offsets: &[Change], transactor: Option<&Transactor>) -> Result<(), StoreError> {
        let Some(own) = self.own().await? else {
            return self.shared().write(&self.connector, offsets, transactor).await;
        };
        // Deleting from the connector's topic alone would uncover the older offset in the worker's.
        let (deleted, kept): (Vec<_>, Vec<_>) = offsets.iter().cloned().partition(|(_, offset)| offset.is_none());
        self.shared().write(&self.connector, &deleted, None).await?;
        own.write(&self.connector, offsets, transactor).await?;
        self.copy_to_worker(&kept).await;
        Ok(())
    }

    /// For offsets that are already safe in the connector's own topic.
    pub async fn copy_to_worker(&self, offsets: &[Change]) {
        match tokio::time::timeout(COPY_TIMEOUT, self.shared().write(&self.connector, offsets, None)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!("the worker's copy of the offsets is behind: {error}"),
            Err(_) => tracing::warn!("the worker's copy of the offsets is behind: Kafka is slow to acknowledge it"),
        }
    }

    /// Waits until all that was committed before the call can be seen.
    pub async fn refresh(&self) -> Result<(), StoreError> {
        if let Some(own) = self.own().await? {
            own.read_to_end().await?;
        }
        self.shared().read_to_end().await
    }

    /// Every offset as far as it has been read, or `None` if the connector's own topic has not been.
    pub fn list(&self) -> Option<Vec<(SourcePartition, StoredOffset)>> {
        let mut offsets = self.shared().list(&self.connector);
        if let Some(own) = self.opened()? {
            offsets.retain(|(partition, _)| own.get(&self.connector, partition).is_none());
            offsets.extend(own.list(&self.connector));
        }
        Some(offsets)
    }

    fn shared(&self) -> &OffsetTopic {
        &self.runtime.stores.offsets
    }

    /// The connector's own topic, if any. `None` until that is known.
    fn opened(&self) -> Option<Option<&OffsetTopic>> {
        self.own.as_ref().map_or(Some(None), |own| own.opened.get().map(Option::as_ref))
    }

    async fn own(&self) -> Result<Option<&OffsetTopic>, StoreError> {
        let Some(OwnTopic { config, route, topic, opened }) = &self.own else { return Ok(None) };
        let open = || async {
            let Route { clients, is_workers_cluster } =
                route.get_or_try_init(|| self.runtime.route(config, None)).await?;
            if *is_workers_cluster && topic.name == self.runtime.settings.topics.offset.name {
                return Ok(None);
            }
            let client = |settings: &ClientSettings| self.runtime.client(settings.clone());
            let access = Access {
                admin: client(&clients.admin),
                reader: client(&clients.consumer),
                producer: Producer::new(client(&clients.producer), Idempotence::Off),
            };
            OffsetTopic::open(&access, topic).await.map(Some)
        };
        opened.get_or_try_init(open).await.map(Option::as_ref)
    }
}

#[async_trait]
impl OffsetStore for ConnectorOffsets {
    /// The worker's topic answers for what the connector's own lacks, so a connector that gains
    /// one keeps its positions.
    async fn read(&self, partitions: &[SourcePartition]) -> Result<Vec<Option<StoredOffset>>, Failure> {
        self.refresh().await?;
        let topics = [self.own().await?, Some(self.shared())];
        let find = |partition| topics.iter().flatten().find_map(|topic| topic.get(&self.connector, partition));
        Ok(partitions.iter().map(find).collect())
    }

    async fn commit(&self, offsets: Vec<(SourcePartition, Option<StoredOffset>)>) -> Result<(), Failure> {
        Ok(self.store(&offsets, None).await?)
    }
}
