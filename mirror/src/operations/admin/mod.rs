//! What the operator's commands have in common: one flow's clusters, map and settings.

mod coverage;
mod cursor;
mod expected;
mod keys;
mod kinds;
mod lock;
mod logs;
#[cfg(test)]
pub(crate) mod memory_log;
mod names;
mod opposite;
mod orphans;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tain_connector::config::ConfigError;
use tain_connector::{Failure, Pipeline, Plan, Props};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, ErrorCode, Metadata, TopicMetadata, TopicPartition, epoch_millis};

use self::coverage::{Coverage, FileSelection};
pub(crate) use self::cursor::{RecordAuthor, RecordCursor, RecordSource};
pub(crate) use self::expected::{Expected, Field, Transforms};
pub(crate) use self::keys::{KeyTable, Version, for_each_record};
pub(crate) use self::kinds::{TopicKind, TopicKinds, topic_kinds};
pub(crate) use self::lock::CommandLock;
pub(crate) use self::logs::{PartitionLog, PartitionLogs, describe_logs};
pub(crate) use self::names::{pick, unknown};
pub(crate) use self::opposite::{RESTORER, SourceNames};
pub use self::orphans::Orphan;
pub(crate) use self::orphans::find_orphans;
use crate::flow::keys::MAP_TOPIC;
use crate::flow::{CheckpointSettings, FlowSettings, Side, SourceSettings};
use crate::groups::Groups;
use crate::schemas::SchemaSettings;
use crate::state::MapLocator;
use crate::state::map::{MapError, MapState, MapTopic};
use crate::state::origins::{ClusterMaps, MapTopics, Origins};

/// How often a command looks again at what it waits for.
pub(crate) const POLL: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    /// The request is at fault, and nothing was changed.
    #[error("{0}")]
    BadRequest(String),
    /// It names a group, topic or partition that the flow does not have, and nothing was changed.
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Kafka(#[from] tain_kafka::Error),
    #[error(transparent)]
    Map(#[from] MapError),
}

impl CommandError {
    /// Whether the request is at fault.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::BadRequest(_) | Self::Unknown(_))
    }
}

/// Tells whoever waits what a command is doing.
pub trait CommandProgress: Send + Sync {
    /// Begins a step, which has `total` units of work if they can be counted.
    fn begin(&self, step: &str, total: Option<u64>);
    fn advance(&self, units: u64);
}

type OpenGroups = fn(CheckpointSettings, &MapTopics) -> Result<Groups, ConfigError>;

/// One flow, seen from outside.
pub struct FlowAdmin {
    /// It holds secrets.
    pub(crate) config: Props,
    shared: MapTopics,
    open_groups: OpenGroups,
    coverage: Coverage,
    /// The target's own topics that a failback takes for copies, by the names that they get on the source.
    pub(crate) adopted: OnceLock<BTreeMap<Arc<str>, Arc<str>>>,
    pub(crate) settings: SourceSettings,
    pub(crate) schemas: Option<SchemaSettings>,
    pub(crate) groups: Groups,
    pub(crate) pipeline: Arc<dyn Pipeline>,
    pub(crate) source: Client,
    /// Has the consumer's settings, which may bear other credentials.
    pub(crate) source_reader: Client,
    pub(crate) target: Client,
    pub(crate) map: Arc<MapTopic>,
    pub(crate) progress: Arc<dyn CommandProgress>,
}

impl FlowAdmin {
    /// `config` is a connector's, with its references resolved. Call it inside the runtime.
    pub fn new(
        config: &Props,
        pipeline: Arc<dyn Pipeline>,
        progress: Arc<dyn CommandProgress>,
    ) -> Result<Self, ConfigError> {
        Self::open(config, pipeline, progress, MapTopics::default(), Groups::in_command)
    }

    /// The same with what the process's connectors and tasks have read already.
    pub fn in_worker(
        config: &Props,
        pipeline: Arc<dyn Pipeline>,
        progress: Arc<dyn CommandProgress>,
    ) -> Result<Self, ConfigError> {
        Self::open(config, pipeline, progress, MapTopics::of_process(), Groups::in_workers_command)
    }

    fn open(
        config: &Props,
        pipeline: Arc<dyn Pipeline>,
        progress: Arc<dyn CommandProgress>,
        shared: MapTopics,
        open_groups: OpenGroups,
    ) -> Result<Self, ConfigError> {
        let settings = SourceSettings::parse(config)?;
        let groups = open_groups(CheckpointSettings::parse(config)?, &shared)?;
        let (source, target, map) =
            (groups.context.source.clone(), groups.context.target.clone(), groups.context.map.clone());
        let source_reader = groups.context.source_reader.clone();
        Ok(Self {
            config: config.clone(),
            shared,
            open_groups,
            adopted: OnceLock::new(),
            coverage: Coverage::default(),
            settings,
            schemas: SchemaSettings::parse(config)?,
            groups,
            pipeline,
            source,
            source_reader,
            target,
            map,
            progress,
        })
    }

    /// The same flow on its own map, where another source has its alias. `offsets_topic` is its workers', if that is known.
    pub async fn on_its_own_map(self, offsets_topic: Option<&str>) -> Result<Self, CommandError> {
        self.progress.begin("Reading the offset map", None);
        let (mut flow, unusable) =
            (self.flow().clone(), |error: ConfigError| CommandError::BadRequest(error.to_string()));
        MapLocator::new(&flow, &self.shared).map_err(unusable)?.find(&mut flow, offsets_topic).await?;
        if flow.map_topic() == self.map.name() {
            return Ok(self);
        }
        let Self { mut config, pipeline, progress, shared, open_groups, .. } = self;
        config.insert(MAP_TOPIC.key().to_owned(), flow.map_topic());
        Self::open(&config, pipeline, progress, shared, open_groups).map_err(unusable)
    }

    /// Has the commands go by what the map shows of the flow as well as by the file. Says where the two differ.
    pub async fn read_coverage(&mut self) -> Result<Vec<String>, CommandError> {
        self.read_map().await?;
        if self.map.absence().is_some() {
            return Ok(vec![format!("Tain has not run the flow, since {}", self.no_map())]);
        }
        self.coverage = Coverage::of(&self.map.state());
        let differences = self.coverage.differences(self);
        self.groups.context.mapped_topics.get_or_init(|| self.coverage.followed_topics());
        Ok(differences)
    }

    pub(crate) fn no_map(&self) -> String {
        format!("{} has no offset map ({})", self.target.alias(), self.map.name())
    }

    pub fn flow(&self) -> &FlowSettings {
        &self.settings.flow
    }

    pub fn target_client(&self) -> Client {
        self.target.clone()
    }

    /// The isolation at which the flow reads the source.
    pub(crate) fn isolation(&self) -> Isolation {
        self.source_reader.settings().consumer.isolation.unwrap_or(Isolation::ReadCommitted)
    }

    pub(crate) fn plan(&self, topic: &str) -> Result<Plan, Failure> {
        self.pipeline.plan(&self.flow().remote_topic(topic))
    }

    /// `None` where the records of `source` are copied as they are.
    pub(crate) fn transforms(&self, source: &TopicPartition) -> Option<Transforms> {
        let (pipeline, topic) = (self.pipeline.clone(), self.flow().remote_topic(&source.topic));
        let is_unchanged = matches!(self.plan(&source.topic), Ok(Plan::Unchanged { .. }));
        (!is_unchanged).then_some(Transforms { pipeline, topic, partition: source.partition })
    }

    pub(crate) fn changes_keys_or_values(&self, topic: &str) -> bool {
        !matches!(self.plan(topic), Ok(Plan::Unchanged { .. } | Plan::HeadersOnly { .. }))
    }

    /// Reads every map topic of one cluster to its end. A command can be run again, so it takes no chance on an outage.
    pub(crate) async fn origins(&self, side: Side) -> Result<Origins, CommandError> {
        let maps = self.cluster_maps(side);
        Ok(maps.map_err(|error| CommandError::BadRequest(error.to_string()))?.read().await?.require(|_| true)?)
    }

    pub(crate) fn cluster_maps(&self, side: Side) -> Result<Arc<ClusterMaps>, ConfigError> {
        self.shared.cluster_maps(self.flow(), side)
    }

    /// The one topic that `topic` is copied to, or why there is none.
    pub(crate) fn target_topic(&self, topic: &str) -> Result<Arc<str>, String> {
        if let Some(copy) = self.adopted.get().and_then(|adopted| adopted.get(topic)) {
            return Ok(copy.clone());
        }
        let by_file = self.planned_topic(topic);
        self.coverage.other_target(topic, by_file.as_ref().ok()).cloned().map_or(by_file, Ok)
    }

    fn planned_topic(&self, topic: &str) -> Result<Arc<str>, String> {
        match self.plan(topic).map_err(|failure| failure.to_string())? {
            Plan::Unchanged { topic } | Plan::HeadersOnly { topic } | Plan::PerRecord { topic } => Ok(topic.into()),
            Plan::Scatter => Err("a transform picks the target topic record by record".to_owned()),
        }
    }

    /// The topics in the source's `listing` that the flow copies, or that the file selects.
    pub(crate) fn mirrored_topics(&self, listing: &Metadata) -> BTreeSet<Arc<str>> {
        listing.topics.keys().filter(|topic| self.coverage.copies(topic) || self.copies(topic)).cloned().collect()
    }

    /// The topics that the flow copies, and that the source's `listing` lacks.
    pub(crate) fn unlisted_topics(&self, listing: &Metadata) -> Vec<Arc<str>> {
        self.coverage.copied().filter(|topic| !listing.topics.contains_key(*topic)).cloned().collect()
    }

    pub(crate) fn topics_of_other_connectors(&self) -> BTreeSet<Arc<str>> {
        self.coverage.of_other_connectors(self, &self.settings.name)
    }

    /// Whether the flow has copied `topic`, and no longer selects it.
    pub(crate) fn has_ended(&self, topic: &str) -> bool {
        self.coverage.has_ended(topic)
    }

    /// Whether the flow follows `group`, or the file selects it.
    pub(crate) fn takes_group(&self, group: &str) -> bool {
        self.coverage.follows(group) || self.follows_group(group)
    }

    /// Reads the map to its end. A map that we may not read could hide a mark, and so is an error.
    pub(crate) async fn read_map(&self) -> Result<(), CommandError> {
        self.map.catch_up().await?;
        let forbidden = |error: &tain_kafka::Error| error.code().is_some_and(|code| code.is_authorization());
        self.map.absence().filter(forbidden).map_or(Ok(()), |error| Err(error.into()))
    }

    /// An order can be given before the mirror first runs.
    pub(crate) async fn ensure_map(&self) -> Result<(), CommandError> {
        if self.map.absence().is_some() {
            self.map.create(self.settings.map_replication_factor).await?;
        }
        Ok(())
    }
}

impl FileSelection for FlowAdmin {
    fn copies(&self, topic: &str) -> bool {
        self.settings.select(topic).is_ok()
    }

    fn target_of(&self, topic: &str) -> Option<Arc<str>> {
        self.planned_topic(topic).ok()
    }

    fn follows_topic(&self, topic: &str) -> bool {
        self.groups.context.settings.selects(topic)
    }

    fn follows_group(&self, group: &str) -> bool {
        self.groups.context.settings.groups.accepts(group) == Ok(true)
    }
}

/// A topic that is listed with an error has at least its first partition, so that no command passes over it in silence.
pub(crate) fn partitions_of<'a>(listing: &'a Metadata, topic: &'a Arc<str>) -> impl Iterator<Item = TopicPartition> {
    let exists = |topic: &&TopicMetadata| topic.error != Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let count = listing.topics.get(topic).filter(exists).map_or(0, |topic| topic.partitions.len().max(1));
    (0..).take(count).map(|partition| TopicPartition::new(topic.clone(), partition))
}

/// Whether the map has reached the end of the source's `log`.
pub(crate) fn is_copied(state: &MapState, source: &TopicPartition, log: &PartitionLog) -> bool {
    state.copied_to(source, log.id).unwrap_or(0).max(log.start) >= log.end
}

pub(crate) fn now() -> u64 {
    epoch_millis().unsigned_abs()
}
