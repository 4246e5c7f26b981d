//! MirrorSourceConnector, which copies topics: their records, partitions, configs and ACLs.

mod acls;
mod announcer;
mod applied_configs;
mod board;
mod commit;
mod config_sync;
mod configs;
mod connector;
mod copy;
mod creation;
mod discovery;
mod lineage;
mod loops;
mod once;
mod open;
mod own_copies;
mod preview;
mod retention;
mod services;
mod settings;
#[cfg(test)]
mod simulation;
mod spawn;
mod standby;
mod survey;
mod task;

use tain_connector::config::{ConfigDef, ConfigError};
use tain_connector::{Connector, Failure, OffsetFields, Plugin, Props, SourcePartition, TargetCluster, Task};
use tain_kafka::settings::Isolation;

pub(crate) use acls::{AclSync, Made, Runner, create as create_acls, revoked as revoked_acls, without_writing};
pub use loops::Handicap;
pub(crate) use once::Once;
pub use preview::{Preview, Prospect, preview};
pub(crate) use settings::{CONFIGS_EXCLUDE, EMIT_OFFSET_SYNCS};
pub use settings::{LeftOut, SourceSettings};
pub(crate) use settings::{OnDataLoss, OnTopicRecreated};
pub use survey::Refusal;

use crate::Shared;
use crate::filter::TOPICS_EXCLUDE;
use crate::flow::{self, ClientKind, FlowSettings, Side};
use crate::formats::{ASSIGNED_PARTITIONS, TASK_COUNT, positions};

pub const CLASS: &str = "org.apache.kafka.connect.mirror.MirrorSourceConnector";
/// The subject of the connector's problem when it cannot look for topics.
pub const DISCOVERY: &str = "topic discovery";
/// Starts the cause of a topic's problem when the connector does not mirror it, on purpose.
pub const LEFT_OUT: &str = "left out: ";

pub(crate) struct SourcePlugin {
    pub shared: Shared,
}

impl Plugin for SourcePlugin {
    fn class(&self) -> &'static str {
        CLASS
    }

    fn task_class(&self) -> &'static str {
        "org.apache.kafka.connect.mirror.MirrorSourceTask"
    }

    fn definitions(&self) -> ConfigDef {
        settings::definitions()
    }

    fn validate(&self, config: &Props) -> Vec<ConfigError> {
        let mut errors = flow::validate(config, &[Side::Source, Side::Target]);
        errors.extend([TOPICS_EXCLUDE, CONFIGS_EXCLUDE].iter().filter_map(|list| list.validate_former(config)));
        errors.extend(own_copies::validate(config));
        errors
    }

    /// Copying aborted records would commit them.
    fn supports_exactly_once(&self, config: &Props) -> bool {
        let consumer =
            FlowSettings::parse(config).and_then(|flow| flow.client(Side::Source, ClientKind::Consumer, "validation"));
        !consumer.is_ok_and(|settings| settings.consumer.isolation == Some(Isolation::ReadUncommitted))
    }

    fn target(&self, config: &Props) -> Option<TargetCluster> {
        flow::target(config)
    }

    fn check_offset(&self, partition: &SourcePartition, offset: &OffsetFields) -> Result<(), Failure> {
        positions::check_source(partition, offset)
    }

    fn live_task_keys(&self) -> &'static [&'static str] {
        &[ASSIGNED_PARTITIONS, TASK_COUNT]
    }

    fn connector(&self, config: &Props) -> Result<Box<dyn Connector>, Failure> {
        Ok(Box::new(connector::SourceConnector::new(config, &self.shared)?))
    }

    fn task(&self, config: &Props) -> Result<Box<dyn Task>, Failure> {
        Ok(Box::new(task::SourceTask::new(config, &self.shared)?))
    }
}
