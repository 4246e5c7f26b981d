//! The clusters and the map that every step works with.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tain_connector::config::ConfigError;
use tain_kafka::{Client, Error};
use tokio::time::timeout;

use crate::flow::{CheckpointSettings, ClientKind, Side};
use crate::state::map::MapTopic;
use crate::state::origins::MapTopics;

/// A disaster is when these reads hang, and also when someone is waiting for the answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// A round may fetch twice, and must end within [`PATIENCE`] even if a coordinator is down.
const PATIENCE_PER_GROUP: Duration = Duration::from_secs(3);
pub struct GroupContext {
    pub settings: CheckpointSettings,
    pub source: Client,
    /// Has the consumer's settings, which may bear other credentials.
    pub(crate) source_reader: Client,
    pub target: Client,
    pub map: Arc<MapTopic>,
    /// The source again, giving up on a group soon enough for the other groups' answers to count.
    pub(super) impatient_source: Client,
    /// The same for the target, in the periodic sync.
    pub(super) impatient_target: Client,
    /// For a command: the topics that the map shows the running flow to take, whatever `topics` says.
    pub(crate) mapped_topics: OnceLock<BTreeSet<Arc<str>>>,
}

impl GroupContext {
    pub(super) fn new(settings: CheckpointSettings, maps: &MapTopics) -> Result<Self, ConfigError> {
        let flow = &settings.flow;
        let impatient = |side| {
            let mut client = flow.client(side, ClientKind::Admin, &format!("checkpoint-{side}-admin"))?;
            client.api_timeout = client.api_timeout.min(PATIENCE_PER_GROUP);
            Ok::<_, ConfigError>(Client::new(flow.alias(side), client))
        };
        Ok(Self {
            impatient_source: impatient(Side::Source)?,
            impatient_target: impatient(Side::Target)?,
            source: flow.admin(Side::Source, "checkpoint-source-admin")?,
            source_reader: Client::new(&flow.source_alias, flow.client(Side::Source, ClientKind::Consumer, "verify")?),
            target: flow.admin(Side::Target, "checkpoint-target-admin")?,
            map: maps.map(flow)?,
            mapped_topics: OnceLock::new(),
            settings,
        })
    }

    /// Whether commits on a source topic are translated.
    pub(crate) fn follows(&self, topic: &str) -> bool {
        self.mapped_topics.get().is_some_and(|topics| topics.contains(topic)) || self.settings.selects(topic)
    }

    /// Gives up on a source that does not answer.
    pub async fn patiently<T>(&self, read: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let cause = format!("no answer in {} s", PATIENCE.as_secs());
        timeout(PATIENCE, read)
            .await
            .unwrap_or(Err(Error::Unreachable { place: self.source.alias().to_owned(), cause }))
    }
}
