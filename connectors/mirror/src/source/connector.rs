//! Runs the source connector's jobs side by side, so that none delays the first record.

use std::sync::Arc;

use async_trait::async_trait;
use tain_connector::{Connector, ConnectorContext, Failure, Props};
use tain_kafka::Client;
use tokio::sync::watch;

use super::applied_configs::AppliedConfigStore;
use super::board::Board;
use super::{SourceSettings, acls, config_sync, discovery};
use crate::flow::{ReplicationFactor, Side};
use crate::internal_topic::InternalTopic;
use crate::offset_map::{MapError, MapTopic};
use crate::origins::ClusterMaps;
use crate::{Shared, placement, warnings};

pub(super) struct SourceConnector {
    config: Props,
    settings: SourceSettings,
    shared: Shared,
}

/// What each of the jobs works with.
pub(super) struct Mirror {
    pub settings: SourceSettings,
    pub source: Client,
    pub target: Client,
    pub map: Arc<MapTopic>,
    pub applied_configs: AppliedConfigStore,
    pub source_maps: Arc<ClusterMaps>,
    pub board: Arc<Board>,
    pub context: ConnectorContext,
}

impl SourceConnector {
    pub fn new(config: &Props, shared: &Shared) -> Result<Self, Failure> {
        Ok(Self { config: config.clone(), settings: SourceSettings::parse(config)?, shared: shared.clone() })
    }

    pub fn restoring(mut self) -> Self {
        self.settings.restoring = true;
        self
    }
}

#[async_trait]
impl Connector for SourceConnector {
    async fn run(self: Box<Self>, context: ConnectorContext) -> Result<(), Failure> {
        let Self { config, mut settings, shared } = *self;
        settings.map_replication_factor = ReplicationFactor::up_to(context.offsets_replication_factor);
        if !settings.flow.enabled {
            context.tasks.send_replace(Some(Vec::new()));
            return Ok(());
        }
        // A restore's config is our own making.
        warnings::log(&config, |key| !settings.restoring && !key.starts_with("groups"));
        let source = settings.flow.admin(Side::Source, "replication-source-admin")?;
        let target = settings.flow.admin(Side::Target, "replication-target-admin")?;
        let (map, source_maps) = (shared.map(&settings.flow)?, shared.cluster_maps(&settings.flow, Side::Source)?);
        let applied_configs = AppliedConfigStore::new(map.clone());
        let mirror =
            Mirror { map, applied_configs, source_maps, board: Arc::default(), settings, source, target, context };
        mirror.context.reporter.set_inspector(mirror.board.clone());

        let (partitions, partitions_seen) = watch::channel(None);
        let (copies, copies_seen) = watch::channel(None);
        tokio::join!(
            discovery::run(&mirror, partitions, copies),
            placement::keep_dealt(partitions_seen, &mirror.context, mirror.settings.rate_limit.is_some()),
            mirror.create_syncs_topic(),
            config_sync::run(&mirror, copies_seen.clone()),
            acls::run(&mirror, copies_seen),
        );
        Ok(())
    }
}

impl Mirror {
    /// Comes before each write: waits for the worker's lease, and brings the failover marks up to date.
    pub async fn prepare_to_write(&self) -> Result<(), MapError> {
        self.context.lease.clone().acquired().await;
        self.map.catch_up().await
    }

    /// Whether a failover has taken the source topic, which leaves its copy to the target's users.
    pub fn is_marked(&self, topic: &str) -> bool {
        self.map.state().is_stopped(&topic.into())
    }

    async fn create_syncs_topic(&self) {
        let SourceSettings { flow, emit_offset_syncs: true, .. } = &self.settings else {
            return;
        };
        let client = if flow.syncs_side == Side::Source { &self.source } else { &self.target };
        InternalTopic::new(client, self.settings.syncs_topic(), flow, &self.context).create(&self.context).await;
    }
}
