//! MirrorCheckpointConnector, which tells the target where each consumer group would resume.

mod connector;
mod discovery;
mod emitter;
mod exactness;
mod marks;
mod metrics;
mod orphans;
mod points;
mod query;
mod skips;
mod task;

use async_trait::async_trait;
use serde_json::Value;
use tain_connector::config::{ConfigDef, ConfigError};
use tain_connector::{
    Connector, Failure, OffsetFields, Plugin, Props, Query, QueryError, SourcePartition, TargetCluster, Task,
};
use tain_mirror::flow::formats::{ASSIGNED_GROUPS, positions};
use tain_mirror::flow::{self, CheckpointSettings, GROUPS_EXCLUDE, Side, TOPICS_EXCLUDE};
use tain_mirror::groups::Groups;
use tain_mirror::state::MapLocator;
use tain_mirror::state::origins::MapTopics;

use self::connector::CheckpointConnector;
use self::task::CheckpointTask;

pub const CLASS: &str = "org.apache.kafka.connect.mirror.MirrorCheckpointConnector";

pub struct CheckpointPlugin;

#[async_trait]
impl Plugin for CheckpointPlugin {
    fn class(&self) -> &'static str {
        CLASS
    }

    fn task_class(&self) -> &'static str {
        "org.apache.kafka.connect.mirror.MirrorCheckpointTask"
    }

    fn definitions(&self) -> ConfigDef {
        CheckpointSettings::definitions()
    }

    fn validate(&self, config: &Props) -> Vec<ConfigError> {
        let mut errors = flow::validate(config, &[Side::Source, Side::Target]);
        errors.extend([TOPICS_EXCLUDE, GROUPS_EXCLUDE].iter().filter_map(|list| list.validate_former(config)));
        errors
    }

    fn target(&self, config: &Props) -> Option<TargetCluster> {
        flow::target(config)
    }

    fn check_offset(&self, partition: &SourcePartition, offset: &OffsetFields) -> Result<(), Failure> {
        positions::check_checkpoint(partition, offset)
    }

    fn live_task_keys(&self) -> &'static [&'static str] {
        &[ASSIGNED_GROUPS]
    }

    fn connector(&self, config: &Props) -> Result<Box<dyn Connector>, Failure> {
        Ok(Box::new(CheckpointConnector { config: config.clone(), settings: CheckpointSettings::parse(config)? }))
    }

    fn task(&self, config: &Props) -> Result<Box<dyn Task>, Failure> {
        Ok(Box::new(CheckpointTask { settings: CheckpointSettings::parse(config)? }))
    }

    async fn query(&self, config: &Props, query: &Query) -> Result<Value, QueryError> {
        let mut settings = CheckpointSettings::parse(config).map_err(Failure::from)?;
        if query.collection != "groups" {
            return Err(QueryError::NotFound(format!("{CLASS} has no {}, only groups", query.collection)));
        }
        if !settings.flow.enabled {
            return Err(QueryError::NotFound(format!("{} is not enabled, so it has no groups", settings.flow)));
        }
        let locator = MapLocator::new(&settings.flow, &MapTopics::of_process()).map_err(Failure::from)?;
        locator.find(&mut settings.flow, None).await.map_err(Failure::from)?;
        let groups = Groups::in_worker(settings).map_err(Failure::from)?;
        Ok(match &query.item {
            Some(name) => serde_json::json!(query::one(&groups, name).await?),
            None => serde_json::json!(query::list(&groups).await?),
        })
    }
}
