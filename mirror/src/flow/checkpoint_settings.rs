//! The checkpoint connector's keys, and their values in one connector.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tain_connector::Props;
use tain_connector::config::{ConfigDef, ConfigError, Kind, Setting, split_list};

use super::filter::{Exclusion, Filter, patterns};
use super::keys::{self, PeriodicJob, built_in};
use super::replication::{ReplicationFactor, is_factor};
use super::{FlowSettings, check_topic_name};

const GROUPS: Setting<String> =
    patterns("groups", ".*", "The consumer groups to follow, as Java regular expressions that match a whole name.");
pub const GROUPS_EXCLUDE: Exclusion = Exclusion::new(
    patterns("groups.exclude", "console-consumer-.*,connect-.*,__.*", "Groups to leave out even if `groups` matches."),
    "groups.blacklist",
);
const GROUP_FILTER_CLASS: Setting<String> =
    built_in!("group.filter.class", "Picks the groups.", ["org.apache.kafka.connect.mirror.DefaultGroupFilter"]);
const REFRESH_GROUPS: PeriodicJob = PeriodicJob {
    enabled: Setting::new("refresh.groups.enabled", "true", "Whether to keep looking for new groups."),
    seconds: Setting::new("refresh.groups.interval.seconds", "10", "How often to look for new groups."),
};
const EMIT_CHECKPOINTS: PeriodicJob = PeriodicJob {
    enabled: Setting::new(
        "emit.checkpoints.enabled",
        "true",
        "Whether to write groups' translated offsets to a topic.",
    ),
    seconds: Setting::new("emit.checkpoints.interval.seconds", "5", "How often to write checkpoints."),
};
const SYNC_GROUPS: PeriodicJob = PeriodicJob {
    enabled: Setting::new(
        "sync.group.offsets.enabled",
        "false",
        "Whether to commit translated offsets on the target, for groups that are not active there.",
    ),
    seconds: Setting::new("sync.group.offsets.interval.seconds", "5", "How often to commit translated offsets."),
};
const REPLICATION_FACTOR: Setting<i16> = Setting::new(
    "checkpoints.topic.replication.factor",
    "3",
    "Replicas of the checkpoints topic. Unset, it is lowered to the number of brokers.",
)
.checked_by(is_factor);
const OUTPUTS: Setting<String> = Setting::new(
    "tain.groups.outputs",
    "",
    "Topics that groups write their results to, each as `group:topic`. Such a group is placed only where its results have been copied.",
)
.kind(Kind::List)
.checked_by(|text| outputs(text).map(drop));

/// By group.
type Outputs = BTreeMap<String, BTreeSet<Arc<str>>>;

fn outputs(text: &str) -> Result<Outputs, String> {
    let mut outputs = Outputs::new();
    for item in split_list(text).filter(|item| !item.is_empty()) {
        // A group's name may hold a colon, and a topic's may not.
        let pair = item.rsplit_once(':').map(|(group, topic)| (group.trim(), topic.trim()));
        let (group, topic) = pair.filter(|(group, _)| !group.is_empty()).ok_or(format!("{item} is not group:topic"))?;
        check_topic_name(topic).map_err(|fault| format!("{item} names no topic: {fault}"))?;
        outputs.entry(group.to_owned()).or_default().insert(topic.into());
    }
    Ok(outputs)
}

#[derive(Clone)]
pub struct CheckpointSettings {
    pub flow: FlowSettings,
    pub groups: Filter,
    pub topics: Filter,
    pub outputs: Outputs,
    /// `None` switches a job off.
    pub refresh_groups: Option<Duration>,
    pub emit_checkpoints: Option<Duration>,
    pub sync_groups: Option<Duration>,
    pub replication_factor: ReplicationFactor,
}

impl CheckpointSettings {
    pub fn definitions() -> ConfigDef {
        let mut definitions = keys::definitions();
        definitions.extend([keys::POLL_TIMEOUT.definition, GROUPS.definition]);
        definitions.extend([GROUPS_EXCLUDE.current.definition, GROUP_FILTER_CLASS.definition, OUTPUTS.definition]);
        definitions.extend([REFRESH_GROUPS, EMIT_CHECKPOINTS, SYNC_GROUPS].iter().flat_map(PeriodicJob::definitions));
        definitions.extend([REPLICATION_FACTOR.definition, keys::SYNCS_LOCATION.definition]);
        definitions.extend(Filter::topic_definitions());
        definitions.push(keys::METRIC_NAME_FORMATS.definition);
        definitions
    }

    pub fn parse(config: &Props) -> Result<Self, ConfigError> {
        GROUP_FILTER_CLASS.get(config)?;
        let named = OUTPUTS.get(config)?;
        Ok(Self {
            flow: FlowSettings::parse(config)?,
            groups: Filter::new(&GROUPS, &GROUPS_EXCLUDE, config)?,
            topics: Filter::topics(config)?,
            outputs: outputs(&named).map_err(|fault| ConfigError::invalid(OUTPUTS.key(), Some(&named), fault))?,
            refresh_groups: REFRESH_GROUPS.get(config)?,
            emit_checkpoints: EMIT_CHECKPOINTS.get(config)?,
            sync_groups: SYNC_GROUPS.get(config)?,
            replication_factor: ReplicationFactor::read(&REPLICATION_FACTOR, config)?,
        })
    }

    /// A topic that came straight from the target may be selected by either of its names.
    pub(crate) fn selects(&self, topic: &str) -> bool {
        let FlowSettings { policy, target_alias, .. } = &self.flow;
        let accepts = |topic| self.topics.accepts(topic) == Ok(true);
        match policy.upstream_topic(target_alias, topic) {
            _ if policy.is_internal(topic) => false,
            Some(original) => accepts(topic) || accepts(original),
            None => !policy.has_visited(topic, target_alias) && accepts(topic),
        }
    }

    pub fn has_work(&self) -> bool {
        self.flow.enabled && (self.emit_checkpoints.is_some() || self.sync_groups.is_some())
    }
}
