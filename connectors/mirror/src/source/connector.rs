//! Runs the source connector's jobs side by side, so that none delays the first record.

use async_trait::async_trait;
use tain_connector::{Connector, ConnectorContext, Failure, Props};
use tain_kafka::Client;
use tokio::sync::watch;

use super::loops::Opposite;
use super::{SourceSettings, acls, config_sync, discovery};
use crate::flow::Side;
use crate::internal_topic::InternalTopic;
use crate::{placement, warnings};

pub(super) struct SourceConnector {
    config: Props,
    settings: SourceSettings,
    opposite: Option<Opposite>,
}

/// What each of the jobs works with.
pub(super) struct Mirror {
    pub settings: SourceSettings,
    pub source: Client,
    pub target: Client,
    pub context: ConnectorContext,
}

impl SourceConnector {
    pub fn new(config: &Props) -> Result<Self, Failure> {
        let settings = SourceSettings::parse(config)?;
        Ok(Self { config: config.clone(), opposite: Opposite::in_file(&settings.flow, config)?, settings })
    }
}

#[async_trait]
impl Connector for SourceConnector {
    async fn run(self: Box<Self>, context: ConnectorContext) -> Result<(), Failure> {
        let Self { config, settings, opposite } = *self;
        if !settings.flow.enabled {
            context.tasks.send_replace(Some(Vec::new()));
            return Ok(());
        }
        warnings::log(&config, |key| !key.starts_with("groups"));
        let source = settings.flow.admin(Side::Source, "replication-source-admin")?;
        let target = settings.flow.admin(Side::Target, "replication-target-admin")?;
        let mirror = Mirror { settings, source, target, context };

        let (partitions, partitions_seen) = watch::channel(None);
        let (copies, copies_seen) = watch::channel(None);
        tokio::join!(
            discovery::run(&mirror, opposite, partitions, copies),
            placement::keep_dealt(partitions_seen, &mirror.context, mirror.settings.rate_limit.is_some()),
            mirror.create_syncs_topic(),
            config_sync::run(&mirror, copies_seen.clone()),
            acls::run(&mirror, copies_seen),
        );
        Ok(())
    }
}

impl Mirror {
    /// Waits until this worker may write.
    pub async fn lease(&self) {
        self.context.lease.clone().acquired().await;
    }

    async fn create_syncs_topic(&self) {
        let SourceSettings { flow, emit_offset_syncs: true, syncs_replication_factor, .. } = &self.settings else {
            return;
        };
        let client = if flow.syncs_side == Side::Source { &self.source } else { &self.target };
        let topic = syncs_replication_factor.internal_topic(&flow.offset_syncs_topic());
        InternalTopic::new(client, topic, flow, &self.context).create(&self.context).await;
    }
}
