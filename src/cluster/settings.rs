//! The worker settings that shape a cluster.

use std::time::Duration;

use tain_connector::Props;
use tain_connector::config::{ConfigDef, ConfigError, Importance, Setting};
use tain_kafka::admin::NewTopic;

use crate::settings::checks::{suits_a_topic, topic_name};

const SESSION_TIMEOUT: Setting<i32> = Setting::new(
    "session.timeout.ms",
    "4000",
    "How long a worker may write without hearing from the leader, and so how long a dead worker's jobs wait.",
)
.at_least(ClusterSettings::MIN_SESSION_TIMEOUT.as_millis() as i64)
.importance(Importance::Medium);
const REBALANCE_DELAY: Setting<i32> = Setting::new(
    "scheduled.rebalance.max.delay.ms",
    "0",
    "How much longer a dead worker's jobs wait for a worker to join, before the others take them.",
)
.at_least(0);
const MEMBERS_GRACE: Setting<i32> = Setting::new(
    "tain.members.grace.ms",
    "15000",
    "How long writing goes on while the members topic is down, and so how long a worker at a new address waits when all others have died.",
)
.at_least(0);
const MEMBERS_TOPIC: Setting<String> = Setting::optional(
    "tain.members.topic",
    "The topic through which workers find each other. Unset, it is `mm2-members.<group.id>.internal`.",
)
.checked_by(topic_name);

/// These two belong to the worker's own settings, which describe them.
const GROUP_ID: Setting<String> = Setting::required("group.id", "");
const REPLICATION_FACTOR: Setting<i16> = Setting::optional("config.storage.replication.factor", "");

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterSettings {
    pub(super) group_id: String,
    pub(super) members_topic: String,
    /// The config topic's, if the user set one.
    pub(super) replication_factor: Option<i16>,
    pub(super) session_timeout: Duration,
    pub(super) rebalance_delay: Duration,
    pub(super) grace: Duration,
}

impl ClusterSettings {
    /// A leader must hear from its voters every half of this, and Raft asks three times a second.
    pub(super) const MIN_SESSION_TIMEOUT: Duration = Duration::from_secs(1);

    pub fn definitions() -> ConfigDef {
        vec![SESSION_TIMEOUT.definition, REBALANCE_DELAY.definition, MEMBERS_GRACE.definition, MEMBERS_TOPIC.definition]
    }

    pub fn from_worker(props: &Props) -> Result<Self, ConfigError> {
        let millis = |ms: i32| Duration::from_millis(ms.unsigned_abs().into());
        let group_id = GROUP_ID.get(props)?;
        Ok(Self {
            members_topic: MEMBERS_TOPIC.find(props)?.unwrap_or_else(|| default_topic(&group_id)),
            replication_factor: REPLICATION_FACTOR.find(props)?,
            session_timeout: millis(SESSION_TIMEOUT.get(props)?),
            rebalance_delay: millis(REBALANCE_DELAY.get(props)?),
            grace: millis(MEMBERS_GRACE.get(props)?),
            group_id,
        })
    }

    /// It needs only its last few records, so it can do with any config.
    pub fn new_members_topic(&self) -> NewTopic {
        let topic = NewTopic {
            name: self.members_topic().into(),
            partitions: 1,
            replication_factor: self.replication_factor.unwrap_or(3),
            factor_is_default: self.replication_factor.is_none(),
            configs: Props::new(),
            fallbacks: Default::default(),
        };
        topic.preferring("cleanup.policy", &["delete"]).preferring("retention.ms", &["86400000"])
    }

    pub fn members_topic(&self) -> &str {
        &self.members_topic
    }
}

/// A group id may hold any character, and a topic name may not.
fn default_topic(group_id: &str) -> String {
    let spell = |byte| if suits_a_topic(byte) { char::from(byte).to_string() } else { format!("_{byte:02x}") };
    format!("mm2-members.{}.internal", group_id.bytes().map(spell).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(pairs: &[(&str, &str)]) -> Result<ClusterSettings, ConfigError> {
        ClusterSettings::from_worker(&pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect())
    }

    #[test]
    fn any_group_id_names_a_topic() {
        assert_eq!(parse(&[("group.id", "A-mm2")]).unwrap().members_topic, "mm2-members.A-mm2.internal");
        assert_eq!(parse(&[("group.id", "a b/é")]).unwrap().members_topic, "mm2-members.a_20b_2f_c3_a9.internal");
    }

    #[test]
    fn a_bad_value_is_refused_by_its_key() {
        for (key, value) in [("session.timeout.ms", "999"), ("tain.members.topic", "a b"), ("tain.members.topic", "..")]
        {
            assert_eq!(parse(&[("group.id", "g"), (key, value)]).unwrap_err().key, key);
        }
    }
}
