//! The source connector's keys, and their values in one connector.

use std::sync::Arc;
use std::time::Duration;

use tain_connector::Props;
use tain_connector::config::{ConfigDef, ConfigError, Kind, Setting};
use tain_connector::regex::{PatternList, RegexError};
use tain_kafka::admin::NewTopic;

use super::filter::{Exclusion, Filter, patterns};
use super::keys::{self, PeriodicJob, built_in};
use super::opposite::{OppositeFlow, has_filter};
use super::replication::{ReplicationFactor, is_factor};
use super::{FlowSettings, equal_offsets};

pub const CONFIGS_EXCLUDE: Exclusion = Exclusion::new(
    patterns(
        "config.properties.exclude",
        concat!(
            r"follower\.replication\.throttled\.replicas,leader\.replication\.throttled\.replicas,",
            r"message\.timestamp\.difference\.max\.ms,message\.timestamp\.type,",
            r"unclean\.leader\.election\.enable,min\.insync\.replicas",
        ),
        "Topic configs that are neither copied nor touched on the target.",
    ),
    "config.properties.blacklist",
);
const CONFIG_FILTER_CLASS: Setting<String> = built_in!(
    "config.property.filter.class",
    "Picks the topic configs.",
    ["org.apache.kafka.connect.mirror.DefaultConfigPropertyFilter"]
);
/// Not among the definitions, as in Java, so that it does not pass from the top level of a dedicated file.
const USE_DEFAULTS_FROM: Setting<String> = Setting::new(
    "use.defaults.from",
    "target",
    "Whose default a copy gets for a config that the source topic leaves unset: `source` or `target`.",
);
const REFRESH_TOPICS: PeriodicJob = PeriodicJob {
    enabled: Setting::new("refresh.topics.enabled", "true", "Whether to keep looking for new topics and partitions."),
    seconds: Setting::new("refresh.topics.interval.seconds", "10", "How often to look for new topics and partitions."),
};
const SYNC_CONFIGS: PeriodicJob = PeriodicJob {
    enabled: Setting::new("sync.topic.configs.enabled", "true", "Whether copies follow changes to topic configs."),
    seconds: Setting::new("sync.topic.configs.interval.seconds", "60", "How often to compare topic configs."),
};
const SYNC_ACLS: PeriodicJob = PeriodicJob {
    enabled: Setting::new("sync.topic.acls.enabled", "true", "Whether to copy the ACLs of mirrored topics."),
    seconds: Setting::new("sync.topic.acls.interval.seconds", "60", "How often to compare ACLs."),
};
const REPLICATION_FACTOR: Setting<i32> = Setting::new(
    "replication.factor",
    "2",
    "Replicas of each new copy. Unset, it is raised to the source topic's, and lowered to the target's number of brokers.",
)
.checked_by(is_factor);
const CLUSTER_REPLICATION_FACTOR: Setting<i32> = Setting::optional(
    "target.cluster.replication.factor",
    "Stands in for `replication.factor` when that is unset. In a dedicated file it is `<alias>.replication.factor`.",
)
.checked_by(is_factor);
const SYNCS_REPLICATION_FACTOR: Setting<i16> = Setting::new(
    "offset-syncs.topic.replication.factor",
    "3",
    "Replicas of the offset-syncs topic. Unset, it is lowered to the number of brokers.",
)
.checked_by(is_factor);
/// For a command, which has no worker. It is the default of `offset.storage.replication.factor`.
const DEFAULT_MAP_REPLICAS: i16 = 3;
const OFFSET_LAG_MAX: Setting<i64> =
    Setting::new("offset.lag.max", "100", "How many records may pass between two offset syncs of a partition.");
pub(crate) const EMIT_OFFSET_SYNCS: Setting<bool> = Setting::new(
    "emit.offset-syncs.enabled",
    "true",
    "Whether to write the offset syncs that Java translates by. Tain's own translation does not need them.",
);
const REPLICATE_HEARTBEATS: Setting<bool> = Setting::new(
    "heartbeats.replication.enabled",
    "true",
    "Whether heartbeat topics are mirrored whatever `topics` and `topics.exclude` say.",
);
const INCREMENTAL_ALTER: Setting<String> =
    Setting::optional("use.incremental.alter.configs", "Has no effect: configs are always altered one by one.");
const ALIAS_IN_METRICS: Setting<bool> =
    Setting::optional("add.source.alias.to.metrics", "Has no effect: metrics always name the source.");
const RATE_LIMIT: Setting<i64> = Setting::optional(
    "tain.rate.limit.bytes",
    "The most bytes per second that the connector writes to the target, as batches are stored there.",
)
.at_least(1);
const PLACEMENT: PeriodicJob = PeriodicJob {
    enabled: Setting::new(
        "tain.placement.enabled",
        "true",
        "Whether partitions move between workers, and `tain.rate.limit.bytes` between tasks, to follow the load.",
    ),
    seconds: Setting::new(
        "tain.placement.interval.seconds",
        "60",
        "How long an imbalance must last before partitions move, and the least time between two moves. 0 counts as 1, and less turns placement off.",
    ),
};
const PLACEMENT_MIN_LOAD: Setting<i64> = Setting::new(
    "tain.placement.min.load.bytes",
    "1000000",
    "No partition moves while every worker keeps up and copies fewer bytes per second. A batch counts as 8 KiB more.",
)
.at_least(0);
const ON_TOPIC_RECREATED: Setting<String> = Setting::new(
    "tain.on.topic.recreated",
    "copy",
    "When a topic is deleted and made again on either side: `copy` it from its start, or `block` it.",
)
.one_of(&["copy", "block"]);
const ON_DATA_LOSS: Setting<String> = Setting::new(
    "tain.on.data.loss",
    "continue",
    "When the source drops records before they are copied: report it and `continue`, or `block` the partition.",
)
.one_of(&["continue", "block"]);
const SYNC_DELETIONS: Setting<bool> = Setting::new(
    "tain.sync.deletions",
    "false",
    "Whether records that the source has deleted from a log's start, by request or by retention, are deleted from the copy too.",
);
const COPY: Setting<String> = Setting::new(
    "tain.copy",
    "all",
    "Which records to copy: `all` but those that came from the topic being written, or only `local` ones, \
     which no Tain flow wrote. A same-name mesh of three or more needs `local`.",
)
.one_of(&["all", "local"]);
const UNRELATED_TOPICS: Setting<Vec<String>> = Setting::new(
    "tain.unrelated.topics",
    "",
    "Other flows' map or config topics on the source that Tain cannot read, and that hold up no copying \
     because you know that those flows write none of the mirrored topics.",
);

#[derive(Clone)]
pub struct SourceSettings {
    pub flow: FlowSettings,
    /// The connector's.
    pub name: String,
    topics: Filter,
    replicate_heartbeats: bool,
    pub(crate) excluded_configs: PatternList,
    pub(crate) copy_default_configs: bool,
    /// `None` switches a job off.
    pub(crate) refresh_topics: Option<Duration>,
    pub sync_configs: Option<Duration>,
    pub sync_acls: Option<Duration>,
    pub sync_deletions: bool,
    pub replication_factor: ReplicationFactor,
    pub syncs_replication_factor: ReplicationFactor,
    /// All copying needs the map as it needs the offsets topic, so a worker puts that topic's factor here.
    pub map_replication_factor: ReplicationFactor,
    pub(crate) has_filter_transform: bool,
    pub emit_offset_syncs: bool,
    pub(crate) offset_lag_max: i64,
    /// Bytes per second, for the whole connector.
    pub rate_limit: Option<u64>,
    /// `None` leaves partitions dealt out by their number.
    pub placement: Option<PlacementSettings>,
    pub(crate) on_topic_recreated: OnTopicRecreated,
    pub(crate) on_data_loss: OnDataLoss,
    /// Every copy is dropped, whatever its origin.
    pub(crate) local_only: bool,
    unrelated_topics: Vec<String>,
    /// The topics under `tain.offsets=same`.
    pub(super) equal_offsets: Option<PatternList>,
    /// The opposite flow, if the same dedicated file enables it.
    pub opposite: Option<Arc<OppositeFlow>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlacementSettings {
    pub interval: Duration,
    pub min_load: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnTopicRecreated {
    Copy,
    Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDataLoss {
    /// Kafka Streams purges what it has read from a repartition topic.
    Expect,
    Continue,
    Block,
}

/// Why a source topic is not mirrored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LeftOut {
    #[error("`topics` and `topics.exclude` do not select it")]
    Filtered,
    #[error("it is an internal topic")]
    Internal,
    #[error("its name says that it came from the target")]
    Cycle,
    #[error(transparent)]
    Undecided(#[from] RegexError),
}

impl SourceSettings {
    /// The keys that say which topics are mirrored, and under which names.
    pub fn topic_definitions() -> ConfigDef {
        [keys::definitions(), Filter::topic_definitions()].concat()
    }

    pub fn definitions() -> ConfigDef {
        let mut definitions = Self::topic_definitions();
        definitions.extend([
            CONFIGS_EXCLUDE.current.definition,
            CONFIG_FILTER_CLASS.definition,
            keys::POLL_TIMEOUT.definition,
        ]);
        definitions.extend([REFRESH_TOPICS, SYNC_CONFIGS, SYNC_ACLS].iter().flat_map(PeriodicJob::definitions));
        definitions.extend([
            REPLICATION_FACTOR.definition,
            CLUSTER_REPLICATION_FACTOR.definition,
            SYNCS_REPLICATION_FACTOR.definition,
            OFFSET_LAG_MAX.definition,
            keys::SYNCS_LOCATION.definition,
            EMIT_OFFSET_SYNCS.definition,
            REPLICATE_HEARTBEATS.definition,
            keys::METRIC_NAME_FORMATS.definition,
            INCREMENTAL_ALTER.definition,
            ALIAS_IN_METRICS.definition,
            RATE_LIMIT.definition,
            PLACEMENT.enabled.definition,
            PLACEMENT.seconds.definition,
            PLACEMENT_MIN_LOAD.definition,
            ON_TOPIC_RECREATED.definition,
            ON_DATA_LOSS.definition,
            SYNC_DELETIONS.definition,
            COPY.definition,
            UNRELATED_TOPICS.definition,
        ]);
        definitions.extend(equal_offsets::definitions());
        definitions
    }

    pub fn syncs_topic(&self) -> NewTopic {
        let topic = self.syncs_replication_factor.internal_topic(&self.flow.offset_syncs_topic());
        // Only closed segments are compacted, and the default of 1 GiB would let ten million syncs pile up.
        topic.preferring("segment.bytes", &["67108864"])
    }

    pub fn parse(config: &Props) -> Result<Self, ConfigError> {
        CONFIG_FILTER_CLASS.get(config)?;
        let blocks = |setting: &Setting<String>| setting.get(config).map(|value| value.eq_ignore_ascii_case("block"));
        let by_cluster = CLUSTER_REPLICATION_FACTOR.is_set(config) && !REPLICATION_FACTOR.is_set(config);
        let replication_factor = if by_cluster { &CLUSTER_REPLICATION_FACTOR } else { &REPLICATION_FACTOR };
        let (flow, min_load) = (FlowSettings::parse(config)?, PLACEMENT_MIN_LOAD.get(config)?);
        let placement =
            |interval: Duration| PlacementSettings { interval: interval.max(Duration::from_secs(1)), min_load };
        Ok(Self {
            opposite: OppositeFlow::in_file(&flow, config).map(Arc::new),
            flow,
            name: config.get("name").cloned().unwrap_or_default(),
            topics: Filter::topics(config)?,
            replicate_heartbeats: REPLICATE_HEARTBEATS.get(config)?,
            excluded_configs: CONFIGS_EXCLUDE.compile(config)?,
            copy_default_configs: USE_DEFAULTS_FROM.get(config)? == "source",
            refresh_topics: REFRESH_TOPICS.get(config)?,
            sync_configs: SYNC_CONFIGS.get(config)?,
            sync_acls: SYNC_ACLS.get(config)?,
            sync_deletions: SYNC_DELETIONS.get(config)?,
            replication_factor: ReplicationFactor::read(replication_factor, config)?,
            syncs_replication_factor: ReplicationFactor::read(&SYNCS_REPLICATION_FACTOR, config)?,
            map_replication_factor: ReplicationFactor::up_to(DEFAULT_MAP_REPLICAS),
            has_filter_transform: has_filter(config),
            emit_offset_syncs: EMIT_OFFSET_SYNCS.get(config)?,
            offset_lag_max: OFFSET_LAG_MAX.get(config)?,
            rate_limit: RATE_LIMIT.find(config)?.map(i64::unsigned_abs),
            placement: PLACEMENT.get(config)?.map(placement),
            on_topic_recreated: if blocks(&ON_TOPIC_RECREATED)? {
                OnTopicRecreated::Block
            } else {
                OnTopicRecreated::Copy
            },
            on_data_loss: if blocks(&ON_DATA_LOSS)? { OnDataLoss::Block } else { OnDataLoss::Continue },
            local_only: COPY.get(config)?.eq_ignore_ascii_case("local"),
            unrelated_topics: UNRELATED_TOPICS.get(config)?,
            equal_offsets: equal_offsets::parse(config)?,
        })
    }

    /// Whether the user vouches that the flow with this internal topic writes none of the mirrored topics.
    pub(crate) fn is_unrelated(&self, topic: &str) -> bool {
        self.unrelated_topics.iter().any(|name| name == topic)
    }

    /// Whether the name alone lets a source topic be mirrored.
    pub fn select(&self, topic: &str) -> Result<(), LeftOut> {
        let policy = &self.flow.policy;
        if policy.is_internal(topic) {
            Err(LeftOut::Internal)
        } else if policy.has_visited(topic, &self.flow.target_alias) {
            Err(LeftOut::Cycle)
        } else if self.replicate_heartbeats && policy.is_heartbeats(topic) || self.topics.accepts(topic)? {
            Ok(self.flow.name_by_rule(topic).map(drop)?)
        } else {
            Err(LeftOut::Filtered)
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::flow::tests::flow_config;

    pub fn settings(entries: &[(&str, &str)]) -> SourceSettings {
        SourceSettings::parse(&flow_config(entries)).unwrap()
    }

    #[test]
    fn no_filter_lets_an_internal_topic_or_a_cycle_through() {
        let all = settings(&[("topics.exclude", "")]);
        assert_eq!(all.select("mm2-configs.B.internal"), Err(LeftOut::Internal));
        assert_eq!(all.select("C.B.t"), Err(LeftOut::Cycle));
        assert_eq!(all.select("orders-internal"), Ok(()));
    }

    #[test]
    fn heartbeats_bypass_the_filter_unless_told_not_to() {
        assert_eq!(settings(&[("topics", "t")]).select("C.heartbeats"), Ok(()));
        let obedient = settings(&[("topics", "t"), ("heartbeats.replication.enabled", "false")]);
        assert_eq!(obedient.select("C.heartbeats"), Err(LeftOut::Filtered));
    }

    #[test]
    fn the_clusters_replication_factor_stands_in_for_the_flows() {
        let factor = |entries: &[(&str, &str)]| settings(entries).replication_factor;
        assert_eq!(factor(&[]), ReplicationFactor { wanted: 2, is_default: true });
        let of_cluster = ("target.cluster.replication.factor", "3");
        assert_eq!(factor(&[of_cluster]), ReplicationFactor { wanted: 3, is_default: false });
        assert_eq!(
            factor(&[of_cluster, ("replication.factor", "2")]),
            ReplicationFactor { wanted: 2, is_default: false }
        );
    }

    #[test]
    fn a_negative_interval_switches_its_job_off() {
        let settings = settings(&[("sync.topic.acls.interval.seconds", "-1"), ("refresh.topics.enabled", "false")]);
        assert_eq!((settings.sync_acls, settings.refresh_topics), (None, None));
        assert_eq!(settings.sync_configs, Some(Duration::from_secs(60)));
    }
}
