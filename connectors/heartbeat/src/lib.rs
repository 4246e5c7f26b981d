//! MirrorHeartbeatConnector, which writes a record a second for other flows to carry along.

mod connector;
mod metrics;
mod settings;
mod task;

use tain_connector::config::{ConfigDef, ConfigError};
use tain_connector::{Connector, Failure, OffsetFields, Plugin, Props, SourcePartition, TargetCluster, Task};
use tain_mirror::flow::formats::positions;
use tain_mirror::flow::{self, Side};

pub use self::settings::HeartbeatSettings;

pub const CLASS: &str = "org.apache.kafka.connect.mirror.MirrorHeartbeatConnector";

pub struct HeartbeatPlugin;

impl Plugin for HeartbeatPlugin {
    fn class(&self) -> &'static str {
        CLASS
    }

    fn task_class(&self) -> &'static str {
        "org.apache.kafka.connect.mirror.MirrorHeartbeatTask"
    }

    fn definitions(&self) -> ConfigDef {
        settings::definitions()
    }

    fn validate(&self, config: &Props) -> Vec<ConfigError> {
        flow::validate(config, &[Side::Target])
    }

    fn target(&self, config: &Props) -> Option<TargetCluster> {
        flow::target(config)
    }

    fn check_offset(&self, partition: &SourcePartition, offset: &OffsetFields) -> Result<(), Failure> {
        positions::check_heartbeat(partition, offset)
    }

    fn connector(&self, config: &Props) -> Result<Box<dyn Connector>, Failure> {
        Ok(Box::new(connector::HeartbeatConnector(HeartbeatSettings::parse(config)?)))
    }

    fn task(&self, config: &Props) -> Result<Box<dyn Task>, Failure> {
        Ok(Box::new(task::HeartbeatTask(HeartbeatSettings::parse(config)?)))
    }
}
