//! MirrorSchemaConnector, which copies schemas from the source's registry to the target's, under their own ids.

mod config_queue;
mod permit;
mod progress;
mod rounds;
mod task;

use async_trait::async_trait;
use tain_connector::config::{ConfigDef, ConfigError};
use tain_connector::{
    Connector, ConnectorContext, Failure, OffsetFields, Plugin, Props, SourcePartition, TargetCluster, Task,
};
use tain_mirror::flow::{self, FlowSettings, Side, SourceSettings};
use tain_mirror::schemas::SchemaSettings;

/// Java has no such class, so the package is Tain's own.
pub const CLASS: &str = "tain.mirror.MirrorSchemaConnector";

pub struct SchemaPlugin;

impl Plugin for SchemaPlugin {
    fn class(&self) -> &'static str {
        CLASS
    }

    fn task_class(&self) -> &'static str {
        "tain.mirror.MirrorSchemaTask"
    }

    fn definitions(&self) -> ConfigDef {
        [SourceSettings::topic_definitions(), SchemaSettings::definitions()].concat()
    }

    fn validate(&self, config: &Props) -> Vec<ConfigError> {
        let mut errors = flow::validate(config, &[Side::Source, Side::Target]);
        errors.extend(SchemaSettings::missing_urls(config).map(ConfigError::missing));
        errors.extend(SchemaSettings::validate(config));
        errors
    }

    fn target(&self, config: &Props) -> Option<TargetCluster> {
        flow::target(config)
    }

    fn check_offset(&self, _: &SourcePartition, _: &OffsetFields) -> Result<(), Failure> {
        Err(Failure::new("MirrorSchemaConnector keeps no offsets: it compares the two registries"))
    }

    fn connector(&self, config: &Props) -> Result<Box<dyn Connector>, Failure> {
        if SchemaSettings::has_one_registry(config) {
            tracing::info!(
                "{} has one schema registry for both clusters, so no schema is copied",
                FlowSettings::parse(config)?
            );
        }
        Ok(Box::new(SchemaConnector { tasks: SchemaSettings::parse(config)?.iter().count() }))
    }

    fn task(&self, config: &Props) -> Result<Box<dyn Task>, Failure> {
        Ok(Box::new(task::SchemaTask(SchemaSettings::parse(config)?)))
    }
}

/// Imports follow each other in order, so there is one task at most.
struct SchemaConnector {
    tasks: usize,
}

#[async_trait]
impl Connector for SchemaConnector {
    async fn run(self: Box<Self>, context: ConnectorContext) -> Result<(), Failure> {
        context.tasks.send_replace(Some(vec![Props::new(); self.tasks]));
        Ok(())
    }
}
