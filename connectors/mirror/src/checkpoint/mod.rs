//! MirrorCheckpointConnector, which tells the target where each consumer group would resume.

mod settings;

use tain_connector::config::{ConfigDef, ConfigError};
use tain_connector::{Connector, Failure, OffsetFields, Plugin, Props, SourcePartition, Task};

pub use settings::CheckpointSettings;
pub(crate) use settings::GROUPS_EXCLUDE;

use crate::Shared;
use crate::filter::TOPICS_EXCLUDE;
use crate::flow::{self, Side};
use crate::formats::positions;

pub const CLASS: &str = "org.apache.kafka.connect.mirror.MirrorCheckpointConnector";

pub(crate) struct CheckpointPlugin {
    pub shared: Shared,
}

impl Plugin for CheckpointPlugin {
    fn class(&self) -> &'static str {
        CLASS
    }

    fn task_class(&self) -> &'static str {
        "org.apache.kafka.connect.mirror.MirrorCheckpointTask"
    }

    fn definitions(&self) -> ConfigDef {
        settings::definitions()
    }

    fn validate(&self, config: &Props) -> Vec<ConfigError> {
        let mut errors = flow::validate(config, &[Side::Source, Side::Target]);
        errors.extend([TOPICS_EXCLUDE, GROUPS_EXCLUDE].iter().filter_map(|list| list.validate_former(config)));
        errors
    }

    fn check_offset(&self, partition: &SourcePartition, offset: &OffsetFields) -> Result<(), Failure> {
        positions::check_checkpoint(partition, offset)
    }

    fn connector(&self, _config: &Props) -> Result<Box<dyn Connector>, Failure> {
        Err(Failure::new("this build cannot translate offsets"))
    }

    fn task(&self, _config: &Props) -> Result<Box<dyn Task>, Failure> {
        Err(Failure::new("this build cannot translate offsets"))
    }
}
