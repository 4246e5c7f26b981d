//! What the connectors of a flow have in common: two clusters, a policy and the internal topics.

mod checkpoint_settings;
mod clients;
mod equal_offsets;
mod filter;
pub mod formats;
mod guarantees;
pub mod keys;
mod metrics;
mod name_rules;
mod opposite;
mod policy;
mod replication;
pub(crate) mod source_settings;
pub(crate) mod streams;
mod task_assignment;
mod topic_ids;
mod warnings;
mod wording;

use std::fmt;
use std::time::Duration;

use tain_connector::Props;
use tain_connector::config::{ConfigError, Fault};
use tain_connector::regex::RegexError;
use tain_kafka::{Client, ClientSettings};

pub use self::checkpoint_settings::{CheckpointSettings, GROUPS_EXCLUDE};
pub use self::clients::{ClientKind, Side, spelling, target};
pub use self::equal_offsets::{COPY_AFRESH, GIVE_UP_EQUAL_OFFSETS, TopicCopying, check_markers};
pub use self::filter::TOPICS_EXCLUDE;
use self::formats::TASK_INDEX;
pub use self::guarantees::weaker_guarantees;
pub use self::metrics::{HEARTBEAT_AGE, connector_labels, java_labels, seconds_between};
use self::name_rules::NameRules;
pub use self::name_rules::check_topic_name;
pub(crate) use self::opposite::OppositeFlow;
pub(crate) use self::policy::Naming;
pub use self::policy::{HEARTBEATS_TOPIC, Policy};
pub use self::replication::{ReplicationFactor, is_factor};
pub use self::source_settings::{CONFIGS_EXCLUDE, PlacementSettings, SourceSettings};
pub(crate) use self::source_settings::{LeftOut, OnDataLoss, OnTopicRecreated};
pub use self::task_assignment::{Dealing, Work, keep_dealt};
pub(crate) use self::topic_ids::{agree, differ};
pub use self::warnings::{config_warnings, log_warnings};
pub use self::wording::{age, ago, counted, some_of, up_to};

/// Displays as `A->B`. It holds secrets, and so has no `Debug`.
#[derive(Clone)]
pub struct FlowSettings {
    pub enabled: bool,
    pub source_alias: String,
    pub target_alias: String,
    pub policy: Policy,
    /// Nothing at all may be written to the source.
    pub(crate) source_read_only: bool,
    pub target_read_only: bool,
    /// The cluster that holds the offset-syncs topic; never a read-only source.
    pub syncs_side: Side,
    pub admin_timeout: Duration,
    name_rules: NameRules,
    /// The connector has `topic.creation.*` rules, by which the worker makes the topics that transforms name.
    pub(crate) worker_creates_topics: bool,
    /// Where the user has named it, or it has been [found](crate::state::MapLocator).
    pub(crate) chosen_map: Option<String>,
    config: Props,
}

impl FlowSettings {
    /// Reads a connector's or a task's config.
    pub fn parse(config: &Props) -> Result<Self, ConfigError> {
        keys::ADMIN_CLASS.get(config)?;
        let source_read_only = keys::SOURCE_READ_ONLY.get(config)?;
        let syncs_on_target = keys::SYNCS_LOCATION.get(config)?.eq_ignore_ascii_case("target");
        Ok(Self {
            enabled: keys::ENABLED.get(config)?,
            source_alias: keys::SOURCE_ALIAS.get(config)?,
            target_alias: keys::TARGET_ALIAS.get(config)?,
            policy: read_policy(config)?,
            source_read_only,
            target_read_only: keys::TARGET_READ_ONLY.get(config)?,
            syncs_side: if syncs_on_target || source_read_only { Side::Target } else { Side::Source },
            admin_timeout: Duration::from_millis(keys::ADMIN_TIMEOUT.get(config)?.clamp(1, i32::MAX.into()) as u64),
            name_rules: read_name_rules(config)?,
            worker_creates_topics: config.keys().any(|key| key.starts_with("topic.creation.")),
            chosen_map: keys::MAP_TOPIC.find(config)?,
            config: config.clone(),
        })
    }

    pub fn alias(&self, side: Side) -> &str {
        match side {
            Side::Source => &self.source_alias,
            Side::Target => &self.target_alias,
        }
    }

    /// The settings of one client. `role`, such as `replication-consumer`, ends its client id.
    pub fn client(&self, side: Side, kind: ClientKind, role: &str) -> Result<ClientSettings, ConfigError> {
        let name = self.config.get("name").map_or("", String::as_str);
        let task = self.config.get(TASK_INDEX).map(|index| format!("-{index}")).unwrap_or_default();
        clients::parse(&self.config, side, kind, &format!("{self}|{name}{task}|{role}"))
    }

    /// A client for admin calls. It connects on first use.
    pub fn admin(&self, side: Side, role: &str) -> Result<Client, ConfigError> {
        Ok(Client::new(self.alias(side), self.client(side, ClientKind::Admin, role)?))
    }

    /// What the copy of `topic` is called, before any transform renames it. No topic on which a rule gives up is selected.
    pub fn remote_topic(&self, topic: &str) -> String {
        self.name_by_rule(topic).ok().flatten().unwrap_or_else(|| self.policy.remote_topic(&self.source_alias, topic))
    }

    /// Heartbeats keep the policy's names, since those say how far they have come.
    pub(crate) fn name_by_rule(&self, topic: &str) -> Result<Option<String>, RegexError> {
        if self.policy.is_heartbeats(topic) { Ok(None) } else { self.name_rules.name_of(topic) }
    }

    /// Whether a rule or the policy leaves the copy of `topic` without a prefix, so that only a map can show a loop.
    pub(crate) fn hides_origin(&self, topic: &str, copy: &str) -> bool {
        topic == copy || (self.has_name_rules() && self.policy.upstream_topic(&self.source_alias, copy).is_none())
    }

    pub(crate) fn has_name_rules(&self) -> bool {
        !self.name_rules.is_empty()
    }

    /// On the cluster that [`Self::syncs_side`] names.
    pub(crate) fn offset_syncs_topic(&self) -> String {
        let other = if self.syncs_side == Side::Source { &self.target_alias } else { &self.source_alias };
        self.policy.offset_syncs_topic(other)
    }

    /// On the target.
    pub fn checkpoints_topic(&self) -> String {
        self.policy.checkpoints_topic(&self.source_alias)
    }

    /// On the target.
    pub fn map_topic(&self) -> String {
        self.chosen_map.clone().unwrap_or_else(|| map_topic(&self.source_alias))
    }

    /// The opposite flow's map is named for our target, or for our source where each side gives itself one alias.
    pub(crate) fn shares_alias_with(&self, map: &str) -> bool {
        flow_of_map_topic(map).is_some_and(|alias| alias == self.target_alias || alias == self.source_alias)
    }
}

impl fmt::Display for FlowSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}->{}", self.source_alias, self.target_alias)
    }
}

/// The topic that holds the offset map of the flow from `source_alias`.
pub(crate) fn map_topic(source_alias: &str) -> String {
    format!("mm2-offset-map.{source_alias}.internal")
}

/// The source's alias, if `topic` is a map topic.
pub(crate) fn flow_of_map_topic(topic: &str) -> Option<&str> {
    topic.strip_prefix("mm2-offset-map.")?.strip_suffix(".internal")
}

fn read_name_rules(config: &Props) -> Result<NameRules, ConfigError> {
    let text = keys::TOPIC_NAMES.get(config)?;
    NameRules::parse(&text).map_err(|reason| ConfigError::invalid(keys::TOPIC_NAMES.key(), Some(&text), reason))
}

fn read_policy(config: &Props) -> Result<Policy, ConfigError> {
    let naming = keys::naming_of(&keys::POLICY_CLASS.get(config)?).unwrap_or(Naming::Prefixed);
    let separator = keys::SEPARATOR.get(config)?;
    Ok(Policy {
        naming,
        internal_separator: if keys::INTERNAL_SEPARATOR.get(config)? { separator.clone() } else { ".".to_owned() },
        separator,
    })
}

/// What the definitions cannot catch. As in Java, missing addresses fail the start and not the validation.
pub fn validate(config: &Props, sides: &[Side]) -> Vec<ConfigError> {
    let Some(flow) = FlowSettings::parse(config).ok().filter(|flow| flow.enabled) else { return Vec::new() };
    let mut errors = Vec::new();
    if flow.target_read_only {
        errors.push(ConfigError::invalid(keys::TARGET_READ_ONLY.key(), Some("true"), "A flow writes to its target"));
    }
    for (&side, kind) in sides.iter().flat_map(|side| ClientKind::ALL.map(|kind| (side, kind))) {
        match flow.client(side, kind, "validation") {
            Err(error) if error.fault != Fault::Missing && !errors.contains(&error) => errors.push(error),
            _ => {}
        }
    }
    errors
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn props(entries: &[(&str, &str)]) -> Props {
        entries.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// The config of a flow from `A` to `B`.
    pub fn flow_config(entries: &[(&str, &str)]) -> Props {
        let mut config = props(&[("name", "c"), ("source.cluster.alias", "A"), ("target.cluster.alias", "B")]);
        config.extend(props(entries));
        config
    }

    fn flow(entries: &[(&str, &str)]) -> FlowSettings {
        FlowSettings::parse(&flow_config(entries)).unwrap()
    }

    #[test]
    fn client_keys_layer_from_cluster_to_kind_to_side() {
        let flow = flow(&[
            ("source.cluster.bootstrap.servers", "a:1"),
            ("source.cluster.client.rack", "ignored"),
            ("consumer.bootstrap.servers", "b:1"),
            ("source.admin.bootstrap.servers", "c:1"),
            ("admin.bootstrap.servers", "d:1"),
            ("consumer.client.id", "mine"),
            ("task.index", "3"),
        ]);
        let client = |kind| flow.client(Side::Source, kind, "role").unwrap();
        assert_eq!(client(ClientKind::Producer).bootstrap_servers, ["a:1"]);
        assert_eq!(client(ClientKind::Admin).bootstrap_servers, ["c:1"]);
        let consumer = client(ClientKind::Consumer);
        assert_eq!((consumer.bootstrap_servers, consumer.consumer.rack), (vec!["b:1".to_owned()], None));
        assert_eq!(consumer.client_id, "mine|A->B|c-3|role");
    }

    #[test]
    fn a_client_error_names_the_key_as_written() {
        let config = flow_config(&[("source.cluster.bootstrap.servers", "a:1"), ("consumer.isolation.level", "x")]);
        let keys: Vec<_> = validate(&config, &[Side::Source, Side::Target]).into_iter().map(|e| e.key).collect();
        assert_eq!(keys, ["consumer.isolation.level"]);
        let missing = flow(&[]).client(Side::Target, ClientKind::Admin, "role").unwrap_err();
        assert_eq!(missing, ConfigError::missing("target.cluster.bootstrap.servers"));
    }

    #[test]
    fn internal_topics_are_named_as_in_java() {
        let default = flow(&[("replication.policy.separator", "_")]);
        assert_eq!(default.offset_syncs_topic(), "mm2-offset-syncs_B_internal");
        assert_eq!(default.checkpoints_topic(), "A_checkpoints_internal");
        assert_eq!(default.map_topic(), "mm2-offset-map.A.internal");
        let read_only = flow(&[("source.cluster.tain.read.only", "true")]);
        assert_eq!(read_only.syncs_side, Side::Target);
        assert_eq!(read_only.offset_syncs_topic(), "mm2-offset-syncs.A.internal");
    }
}
