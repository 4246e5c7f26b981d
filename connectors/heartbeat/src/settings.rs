//! The heartbeat connector's keys, and their values in one connector.

use std::time::Duration;

use tain_connector::Props;
use tain_connector::config::{ConfigDef, ConfigError, Setting};
use tain_mirror::flow::keys::{self, PeriodicJob};
use tain_mirror::flow::{FlowSettings, ReplicationFactor, is_factor};

const EMIT_HEARTBEATS: PeriodicJob = PeriodicJob {
    enabled: Setting::new("emit.heartbeats.enabled", "true", "Whether to write heartbeats on the target."),
    seconds: Setting::new("emit.heartbeats.interval.seconds", "1", "How often to write a heartbeat."),
};
const REPLICATION_FACTOR: Setting<i16> = Setting::new(
    "heartbeats.topic.replication.factor",
    "3",
    "Replicas of the heartbeats topic. Unset, it is lowered to the number of brokers.",
)
.checked_by(is_factor);

pub(super) fn definitions() -> ConfigDef {
    let mut definitions = keys::definitions();
    definitions.extend(EMIT_HEARTBEATS.definitions());
    definitions.push(REPLICATION_FACTOR.definition);
    definitions
}

#[derive(Clone)]
pub struct HeartbeatSettings {
    pub flow: FlowSettings,
    /// `None` when heartbeats are off. As in Java, the flow's `enabled` has no say.
    pub interval: Option<Duration>,
    pub replication_factor: ReplicationFactor,
}

impl HeartbeatSettings {
    pub fn parse(config: &Props) -> Result<Self, ConfigError> {
        let flow = FlowSettings::parse(config)?;
        Ok(Self {
            interval: EMIT_HEARTBEATS.get(config)?.filter(|_| !flow.target_read_only),
            replication_factor: ReplicationFactor::read(&REPLICATION_FACTOR, config)?,
            flow,
        })
    }
}
