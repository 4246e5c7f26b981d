//! MirrorSourceConnector, which copies topics: their records, partitions, configs and ACLs.

mod connector;
mod metrics;
mod placement;
mod task;

use tain_connector::config::{ConfigDef, ConfigError};
use tain_connector::{
    Connector, Failure, OffsetFields, Plugin, Props, SourcePartition, StoredOffset, TargetCluster, Task,
};
use tain_kafka::settings::Isolation;
use tain_mirror::flow::formats::{ASSIGNED_PARTITIONS, RATE_SHARE, TASK_COUNT, positions};
use tain_mirror::flow::{self, CONFIGS_EXCLUDE, ClientKind, FlowSettings, Side, SourceSettings, TOPICS_EXCLUDE};
use tain_mirror::schemas::SchemaSettings;
use tain_mirror::topics::validate_own_copies;

use self::connector::SourceConnector;
use self::task::SourceTask;

pub const CLASS: &str = "org.apache.kafka.connect.mirror.MirrorSourceConnector";
pub struct SourcePlugin;

impl Plugin for SourcePlugin {
    fn class(&self) -> &'static str {
        CLASS
    }

    fn task_class(&self) -> &'static str {
        "org.apache.kafka.connect.mirror.MirrorSourceTask"
    }

    fn definitions(&self) -> ConfigDef {
        [SourceSettings::definitions(), SchemaSettings::definitions()].concat()
    }

    fn validate(&self, config: &Props) -> Vec<ConfigError> {
        let mut errors = flow::validate(config, &[Side::Source, Side::Target]);
        errors.extend([TOPICS_EXCLUDE, CONFIGS_EXCLUDE].iter().filter_map(|list| list.validate_former(config)));
        errors.extend(validate_own_copies(config));
        errors.extend(SchemaSettings::validate(config));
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

    fn is_placeholder(&self, offset: &StoredOffset) -> bool {
        offset.provenance.is_some() && positions::last_copied(&offset.fields).is_none()
    }

    fn live_task_keys(&self) -> &'static [&'static str] {
        &[ASSIGNED_PARTITIONS, TASK_COUNT, RATE_SHARE]
    }

    fn connector(&self, config: &Props) -> Result<Box<dyn Connector>, Failure> {
        Ok(Box::new(SourceConnector { config: config.clone(), settings: SourceSettings::parse(config)? }))
    }

    fn task(&self, config: &Props) -> Result<Box<dyn Task>, Failure> {
        Ok(Box::new(SourceTask::new(config)?))
    }
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(22), failure_persistence: None, ..Config::default() }
}
