//! The settings of one worker.

use std::time::Duration;

use tain_connector::Props;
use tain_connector::config::{ConfigDef, ConfigError, Importance, Kind, Setting, not_empty, with_prefix};
use tain_kafka::ClientSettings;
use tain_kafka::admin::NewTopic;

use super::clients::{self, ConnectorClients, OverridePolicy};
use crate::cluster::ClusterSettings;
use crate::settings::ConfigProviders;
use crate::settings::checks::{positive_or_default, topic_name};
use crate::store::InternalTopics;

pub(super) const BOOTSTRAP_SERVERS: Setting<String> =
    Setting::new("bootstrap.servers", "localhost:9092", "Brokers of the cluster that holds the internal topics.")
        .kind(Kind::List)
        .importance(Importance::High);
const GROUP_ID: Setting<String> =
    Setting::required("group.id", "Names the cluster of workers that this one joins.").checked_by(not_empty);
const KEY_CONVERTER: Setting<String> = converter("key.converter");
const VALUE_CONVERTER: Setting<String> = converter("value.converter");
const HEADER_CONVERTER: Setting<String> = converter("header.converter");
const COMMIT_INTERVAL: Setting<i64> =
    Setting::new("offset.flush.interval.ms", "5000", "The time between two commits of a task's positions.").at_least(0);
const STOP_TIMEOUT: Setting<i64> = Setting::new(
    "task.shutdown.graceful.timeout.ms",
    "5000",
    "How long a stopping task may take to drain and commit before it is abandoned.",
)
.at_least(0);
const EXACTLY_ONCE: Setting<String> = Setting::new(
    "exactly.once.source.support",
    "disabled",
    "`enabled` has every task write its records and positions in transactions. `preparing` is the step before it \
     in a rolling change.",
)
.one_of(&["disabled", "preparing", "enabled"]);
const TOPIC_CREATION: Setting<bool> =
    Setting::new("topic.creation.enable", "true", "Whether a connector's `topic.creation.*` keys create topics.");
const TOPIC_TRACKING: Setting<bool> =
    Setting::new("topic.tracking.enable", "true", "Whether to record the topics that each connector writes to.");
const TRACKING_RESET: Setting<bool> =
    Setting::new("topic.tracking.allow.reset", "true", "Whether the API may clear those records.");
const PROVIDERS: Setting<Vec<String>> = Setting::new(
    "config.providers",
    "",
    "Aliases for `${alias:path:key}` references, each with its `config.providers.<alias>.class`.",
);
const CONNECTOR_PROVIDERS: Setting<bool> = Setting::new(
    "tain.connector.providers.enable",
    "true",
    "Whether a connector may declare config providers of its own, which the worker's `allowed.paths` do not limit.",
);

/// The keys of one internal topic. Any other key under the prefix is one of the topic's configs.
struct TopicKeys {
    prefix: &'static str,
    name: Setting<String>,
    partitions: Option<Setting<i32>>,
    replicas: Setting<i16>,
}

const CONFIG_TOPIC: TopicKeys = TopicKeys {
    prefix: "config.storage.",
    name: Setting::required("config.storage.topic", "The topic for connector and task configs.").checked_by(topic_name),
    partitions: None,
    replicas: replicas("config.storage.replication.factor"),
};
const OFFSET_TOPIC: TopicKeys = TopicKeys {
    prefix: "offset.storage.",
    name: Setting::required("offset.storage.topic", "The topic for the tasks' positions.").checked_by(topic_name),
    partitions: Some(partitions("offset.storage.partitions", "25")),
    replicas: replicas("offset.storage.replication.factor"),
};
const STATUS_TOPIC: TopicKeys = TopicKeys {
    prefix: "status.storage.",
    name: Setting::required("status.storage.topic", "The topic for connector and task states.").checked_by(topic_name),
    partitions: Some(partitions("status.storage.partitions", "5")),
    replicas: replicas("status.storage.replication.factor"),
};

const fn converter(key: &'static str) -> Setting<String> {
    let help = "In mm2.properties, the converter of connectors that name none. In a worker's file it has no effect.";
    Setting::optional(key, help).kind(Kind::Class)
}

const fn partitions(key: &'static str, default: &'static str) -> Setting<i32> {
    Setting::new(key, default, "Its partitions, when Tain creates it. -1 is the broker's default.")
        .checked_by(positive_or_default)
}

const fn replicas(key: &'static str) -> Setting<i16> {
    Setting::new(key, "3", "Its replicas. -1 is the broker's default. Unset, it is lowered to the number of brokers.")
        .checked_by(positive_or_default)
}

/// A worker's own keys.
pub fn definitions() -> ConfigDef {
    let mut definitions = vec![BOOTSTRAP_SERVERS.definition, GROUP_ID.definition];
    for topic in [CONFIG_TOPIC, OFFSET_TOPIC, STATUS_TOPIC] {
        definitions.push(topic.name.definition);
        definitions.extend(topic.partitions.map(|partitions| partitions.definition));
        definitions.push(topic.replicas.definition);
    }
    definitions.extend([
        KEY_CONVERTER.definition,
        VALUE_CONVERTER.definition,
        HEADER_CONVERTER.definition,
        COMMIT_INTERVAL.definition,
        STOP_TIMEOUT.definition,
        EXACTLY_ONCE.definition,
        clients::POLICY.definition,
        clients::ALLOWLIST.definition,
        TOPIC_CREATION.definition,
        TOPIC_TRACKING.definition,
        TRACKING_RESET.definition,
        PROVIDERS.definition,
        CONNECTOR_PROVIDERS.definition,
    ]);
    definitions.extend(ClusterSettings::definitions());
    definitions
}

/// `exactly.once.source.support`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transactions {
    Disabled,
    Preparing,
    Enabled,
}

impl Transactions {
    fn parse(props: &Props) -> Result<Self, ConfigError> {
        Ok(match EXACTLY_ONCE.get(props)?.to_ascii_lowercase().as_str() {
            "enabled" => Self::Enabled,
            "preparing" => Self::Preparing,
            _ => Self::Disabled,
        })
    }

    pub fn covers_leader(self) -> bool {
        self != Self::Disabled
    }

    pub fn covers_tasks(self) -> bool {
        self == Self::Enabled
    }
}

/// Has no `Debug`, since it holds secrets.
pub struct WorkerSettings {
    pub(super) props: Props,
    pub group_id: String,
    pub client: ClientSettings,
    pub topics: InternalTopics,
    pub cluster: ClusterSettings,
    pub(super) commit_interval: Duration,
    pub(super) stop_timeout: Duration,
    pub exactly_once: Transactions,
    pub(super) override_policy: OverridePolicy,
    pub(super) creates_topics: bool,
    pub(super) tracks_topics: bool,
    pub(super) allows_tracking_reset: bool,
    pub(super) providers: ConfigProviders,
    pub(super) allows_connector_providers: bool,
}

impl WorkerSettings {
    /// Both transactional ids have Java's form, which users' ACLs name.
    pub fn leader_transactional_id(&self) -> String {
        format!("connect-cluster-{}", self.group_id)
    }

    pub fn task_transactional_id(&self, connector: &str, task: u32) -> String {
        format!("{}-{connector}-{task}", self.group_id)
    }

    /// `props` has had its provider references resolved. The list of errors is never empty.
    pub fn parse(props: &Props) -> Result<Self, Vec<ConfigError>> {
        let mut errors: Vec<_> = definitions().iter().filter_map(|definition| definition.text(props).err()).collect();
        if errors.is_empty() {
            errors = tain_transforms::validate_worker(props);
        }
        if errors.is_empty() { Self::read(props).map_err(|error| vec![error]) } else { Err(errors) }
    }

    fn read(props: &Props) -> Result<Self, ConfigError> {
        let millis = |setting: Setting<i64>| setting.get(props).map(|ms| Duration::from_millis(ms.unsigned_abs()));
        let mut props = props.clone();
        props.insert(BOOTSTRAP_SERVERS.key().to_owned(), BOOTSTRAP_SERVERS.get(&props)?);
        let settings = Self {
            group_id: GROUP_ID.get(&props)?,
            client: clients::parse(&props)?,
            topics: internal_topics(&props)?,
            cluster: ClusterSettings::from_worker(&props)?,
            commit_interval: millis(COMMIT_INTERVAL)?,
            stop_timeout: millis(STOP_TIMEOUT)?,
            exactly_once: Transactions::parse(&props)?,
            override_policy: OverridePolicy::parse(&props)?,
            creates_topics: TOPIC_CREATION.get(&props)?,
            tracks_topics: TOPIC_TRACKING.get(&props)?,
            allows_tracking_reset: TRACKING_RESET.get(&props)?,
            providers: ConfigProviders::from_config(&props)?,
            allows_connector_providers: CONNECTOR_PROVIDERS.get(&props)?,
            props,
        };
        ConnectorClients::check_worker(&settings)?;
        Ok(settings)
    }
}

fn internal_topics(props: &Props) -> Result<InternalTopics, ConfigError> {
    let (config, offset, status) = (CONFIG_TOPIC.read(props)?, OFFSET_TOPIC.read(props)?, STATUS_TOPIC.read(props)?);
    let shared =
        |keys: TopicKeys, name| ConfigError::invalid(keys.name.key(), Some(name), "another store uses this topic");
    if offset.name == config.name {
        return Err(shared(OFFSET_TOPIC, &offset.name));
    }
    if status.name == config.name || status.name == offset.name {
        return Err(shared(STATUS_TOPIC, &status.name));
    }
    Ok(InternalTopics { config, offset, status })
}

impl TopicKeys {
    fn read(&self, props: &Props) -> Result<NewTopic, ConfigError> {
        let mut configs = with_prefix(props, self.prefix);
        configs.retain(|key, _| !["topic", "partitions", "replication.factor"].contains(&key.as_str()));
        configs.insert("cleanup.policy".to_owned(), "compact".to_owned());
        Ok(NewTopic {
            name: self.name.get(props)?.into(),
            partitions: self.partitions.as_ref().map_or(Ok(1), |partitions| partitions.get(props))?,
            replication_factor: self.replicas.get(props)?,
            factor_is_default: !self.replicas.is_set(props),
            configs,
            fallbacks: Default::default(),
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn props(text: &str) -> Props {
        let entries = text.split_whitespace().filter_map(|entry| entry.split_once('='));
        entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    pub fn worker(extra: &str) -> Result<WorkerSettings, Vec<ConfigError>> {
        WorkerSettings::parse(&props(&format!(
            "group.id=g config.storage.topic=c offset.storage.topic=o status.storage.topic=s
             key.converter=ByteArray value.converter=ByteArray header.converter=ByteArray {extra}"
        )))
    }

    #[test]
    fn keys_under_a_stores_prefix_configure_its_topic_but_cannot_stop_compaction() {
        let extra = "offset.storage.segment.ms=5 offset.storage.cleanup.policy=delete config.storage.partitions=9";
        let topics = worker(extra).unwrap().topics;
        assert_eq!(topics.offset.configs, props("cleanup.policy=compact segment.ms=5"));
        assert_eq!((topics.config.partitions, topics.offset.partitions, topics.status.partitions), (1, 25, 5));
    }

    #[test]
    fn an_error_names_the_key_as_the_user_wrote_it() {
        for entry in [
            "exactly.once.source.support=true",
            "status.storage.topic=o",
            "offset.storage.topic=a/b",
            "offset.storage.partitions=0",
            "producer.acks=some",
            "request.timeout.ms=soon",
            "connector.client.config.override.policy=com.example.Policy",
        ] {
            let keys: Vec<_> = worker(entry).err().unwrap().into_iter().map(|error| error.key).collect();
            assert_eq!(keys, [entry.split_once('=').unwrap().0]);
        }
    }
}
