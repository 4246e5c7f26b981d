//! The keys that all connectors have, and the shapes that many of their own keys take.

use std::time::Duration;

use tain_connector::Props;
use tain_connector::class::{not_built_in, simple_name};
use tain_connector::config::{ConfigDef, ConfigError, Definition, Importance, Kind, Setting};
use tain_kafka::settings::connection_definitions;

use super::name_rules::{NameRules, SYNTAX, check_topic_name};
use super::policy::Naming;

/// A setting that names a Java class, of which only the listed ones are built in. The first is the default.
macro_rules! built_in {
    ($key:literal, $help:literal, $classes:expr) => {
        Setting::<String>::new($key, $classes[0], $help)
            .kind(Kind::Class)
            .checked_by(|class| $crate::flow::keys::find_class(class, &$classes).map(drop))
    };
}
pub(super) use built_in;

/// The place of `class`, by its full or simple name, among `classes`.
pub(crate) fn find_class(class: &str, classes: &[&str]) -> Result<usize, String> {
    let is_named = |known: &&str| *known == class || simple_name(known) == class;
    classes.iter().position(is_named).ok_or_else(|| not_built_in(class, classes))
}

const POLICY_CLASSES: [&str; 2] = [
    "org.apache.kafka.connect.mirror.DefaultReplicationPolicy",
    "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
];

/// Widely used classes that only keep names.
const IDENTITY_CLASSES: [&str; 3] = [
    "com.amazonaws.kafka.samples.CustomMM2ReplicationPolicy",
    "io.strimzi.kafka.connect.mirror.IdentityReplicationPolicy",
    "org.apache.kafka.connect.mirror.LegacyReplicationPolicy",
];

pub(super) fn naming_of(class: &str) -> Result<Naming, String> {
    match find_class(class, &POLICY_CLASSES) {
        Ok(0) => Ok(Naming::Prefixed),
        Err(fault) if !IDENTITY_CLASSES.contains(&class) => {
            Err(format!("{fault}. For other names, remove this key and set tain.topic.names={SYNTAX}"))
        }
        _ => Ok(Naming::Identity),
    }
}

pub const ENABLED: Setting<bool> = Setting::new(
    "enabled",
    "true",
    "With false, the source and checkpoint connectors do nothing. Heartbeats have their own switch.",
);
pub(super) const SOURCE_ALIAS: Setting<String> =
    Setting::required("source.cluster.alias", "The name of the cluster to read. It prefixes the copies' names.");
pub(super) const TARGET_ALIAS: Setting<String> = Setting::new(
    "target.cluster.alias",
    "target",
    "The name of the cluster to write. A topic that bears it as a prefix is not sent back.",
)
.importance(Importance::High);
pub(super) const ADMIN_TIMEOUT: Setting<i64> =
    Setting::new("admin.timeout.ms", "60000", "How long one round of admin calls may take before it is tried again.");
pub(crate) const POLICY_CLASS: Setting<String> = Setting::new(
    "replication.policy.class",
    POLICY_CLASSES[0],
    "How copies are named: with the source's alias in front (Default), or as on the source (Identity).",
)
.kind(Kind::Class)
.checked_by(|class| naming_of(class).map(drop));
pub(crate) const TOPIC_NAMES: Setting<String> = Setting::new(
    "tain.topic.names",
    "",
    "Rules that name copies, as `REGEX -> NAME; REGEX -> NAME`. The first that matches counts, and otherwise the policy.",
)
.checked_by(|rules| NameRules::parse(rules).map(drop));
pub(crate) const MAP_TOPIC: Setting<String> = Setting::optional(
    "tain.offset.map.topic",
    "The flow's map topic, for a command that cannot tell which of several sources with one alias is meant.",
)
.checked_by(|name| {
    super::flow_of_map_topic(name).ok_or("a map topic is called mm2-offset-map.NAME.internal")?;
    check_topic_name(name)
});
pub(super) const SEPARATOR: Setting<String> =
    Setting::new("replication.policy.separator", ".", "What stands between the alias and the topic's name.");
pub(super) const INTERNAL_SEPARATOR: Setting<bool> = Setting::new(
    "replication.policy.internal.topic.separator.enabled",
    "true",
    "Whether the offset-syncs and checkpoints topics use the separator too. With false they use dots.",
);
pub(super) const ADMIN_CLASS: Setting<String> =
    built_in!("forwarding.admin.class", "Makes the admin calls.", ["org.apache.kafka.clients.admin.ForwardingAdmin"]);
pub(crate) const JMX_REPORTER: &str = "org.apache.kafka.common.metrics.JmxReporter";
pub(crate) const METRIC_REPORTERS: Setting<Vec<String>> =
    Setting::new("metric.reporters", JMX_REPORTER, "Has no effect: Tain loads no Java reporters.");
const CONFIG_PROVIDERS: Setting<Vec<String>> =
    Setting::new("config.providers", "", "Config providers of the connector's own, where the worker allows them.");
pub(super) const SOURCE_READ_ONLY: Setting<bool> = Setting::new(
    "source.cluster.tain.read.only",
    "false",
    "With true, Tain writes nothing to the source, and keeps offset syncs on the target.",
);
pub(super) const TARGET_READ_ONLY: Setting<bool> =
    Setting::new("target.cluster.tain.read.only", "false", "With true, no flow may run into this cluster.");

// The source and checkpoint connectors both have the next three.
pub(crate) const SYNCS_LOCATION: Setting<String> = Setting::new(
    "offset-syncs.topic.location",
    "source",
    "The cluster that holds the offset-syncs topic. Give the source and checkpoint connectors the same value.",
)
.one_of(&["source", "target"]);
pub(crate) const POLL_TIMEOUT: Setting<i64> =
    Setting::new("consumer.poll.timeout.ms", "1000", "Has no effect: Tain does not poll.");
pub(crate) const METRIC_NAME_FORMATS: Setting<Vec<String>> =
    Setting::new("metric.names.formats", "legacy", "Has no effect: it picks between two sets of JMX names.");

pub fn definitions() -> ConfigDef {
    let mut definitions = vec![
        ENABLED.definition,
        SOURCE_ALIAS.definition,
        TARGET_ALIAS.definition,
        ADMIN_TIMEOUT.definition,
        POLICY_CLASS.definition,
        TOPIC_NAMES.definition,
        MAP_TOPIC.definition,
        SEPARATOR.definition,
        INTERNAL_SEPARATOR.definition,
        ADMIN_CLASS.definition,
        METRIC_REPORTERS.definition,
        CONFIG_PROVIDERS.definition,
        SOURCE_READ_ONLY.definition,
        TARGET_READ_ONLY.definition,
    ];
    definitions.extend(connection_definitions().filter(|it| it.key != "bootstrap.servers").map(unprefixed));
    definitions
}

/// Java declares the security keys without a prefix too, though none of its clients reads them there.
fn unprefixed(&Definition { key, kind, .. }: &Definition) -> Definition {
    let help = "Takes effect behind `source.cluster.` or `target.cluster.`.";
    let setting: Setting<String> = match key {
        // Some consoles fail on a form in which this has no value.
        "security.protocol" => Setting::new(key, "PLAINTEXT", help),
        _ => Setting::optional(key, help),
    };
    setting.kind(kind).definition
}

/// A job that repeats: an `.enabled` switch and an `.interval.seconds`.
pub struct PeriodicJob {
    pub enabled: Setting<bool>,
    pub seconds: Setting<i64>,
}

impl PeriodicJob {
    /// An interval of 0 must not become a busy loop against the brokers.
    const SHORTEST: Duration = Duration::from_millis(100);
    /// Keeps deadlines within what a clock can hold.
    const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

    /// `None` when the job is off, which a negative interval also means.
    pub fn get(&self, config: &Props) -> Result<Option<Duration>, ConfigError> {
        let (enabled, seconds) = (self.enabled.get(config)?, self.seconds.get(config)?);
        let seconds = u64::try_from(seconds).ok().filter(|_| enabled);
        Ok(seconds.map(|seconds| Duration::from_secs(seconds).clamp(Self::SHORTEST, Self::LONGEST)))
    }

    pub fn definitions(&self) -> [Definition; 2] {
        [self.enabled.definition, self.seconds.definition]
    }
}
