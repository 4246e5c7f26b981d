//! What a dedicated Java MirrorMaker on the opposite flow leaves in sight on our source. It registers
//! nothing, so its copies look local.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use serde::Deserialize;
use tain_connector::Props;
use tain_kafka::{Client, Digest, Error, LogFollower, LogRecord, Metadata, TopicPartition};

use crate::flow::{ClientKind, FlowSettings, OppositeFlow, Side, SourceSettings};
use crate::state::map::Route;

const CONNECTOR: &str = "MirrorSourceConnector";

/// The source connector's config in the config topic of a dedicated flow.
#[derive(Default)]
struct StoredConfig(Option<Props>);

impl Digest for StoredConfig {
    fn take(&mut self, _: i64, record: LogRecord) -> Result<(), String> {
        #[derive(Deserialize)]
        struct Stored {
            properties: Props,
        }
        if record.key.as_deref().and_then(|key| key.strip_prefix(b"connector-")) == Some(CONNECTOR.as_bytes()) {
            // The parser's own message could quote a secret.
            let stored = record.value.map(|value| serde_json::from_slice::<Stored>(&value)).transpose();
            self.0 = stored.map_err(|_| "it is not a connector's config")?.map(|stored| stored.properties);
        }
        Ok(())
    }
}

/// The partitions that the source connector has an offset for.
#[derive(Default)]
struct StoredOffsets(BTreeSet<TopicPartition>);

impl Digest for StoredOffsets {
    fn take(&mut self, _: i64, record: LogRecord) -> Result<(), String> {
        // The other two connectors have keys of their own in the topic.
        let key = serde_json::from_slice::<(String, TopicPartition)>(record.key.as_deref().unwrap_or_default());
        match key.ok().filter(|(connector, _)| connector == CONNECTOR) {
            Some((_, partition)) if record.value.is_some() => drop(self.0.insert(partition)),
            Some((_, partition)) => drop(self.0.remove(&partition)),
            None => {}
        }
        Ok(())
    }
}

pub fn config_topic(alias: &str) -> String {
    format!("mm2-configs.{alias}.internal")
}

/// By the aliases of their sources, the config topics of the flows that Java runs into our source.
#[derive(Default)]
pub(super) struct JavaWatch(BTreeMap<String, (LogFollower, StoredConfig)>);

impl JavaWatch {
    /// A stored config alone proves nothing: turning a stopped flow round is how people fail back.
    /// Only Java's workers join the flow's group.
    pub async fn running(
        &mut self,
        settings: &SourceSettings,
        source: &Client,
        [listing, target]: [&Metadata; 2],
    ) -> Result<Vec<OppositeFlow>, Error> {
        let alias_of =
            |topic: &Arc<str>| Some(topic.strip_prefix("mm2-configs.")?.strip_suffix(".internal")?.to_owned());
        let (flow, related) = (&settings.flow, listing.topics.keys().filter(|topic| !settings.is_unrelated(topic)));
        let aliases: Vec<_> = related.filter_map(alias_of).collect();
        let groups: Vec<_> = aliases.iter().map(|alias| format!("{alias}-mm2")).collect();
        let mut described = source.describe_groups(&groups).await;
        self.0.retain(|alias, _| aliases.contains(alias));

        let mut running = Vec::new();
        for (alias, group) in aliases.into_iter().zip(groups) {
            let is_named = alias == flow.target_alias;
            let found = match described.remove(&group).transpose() {
                Ok(Some(group)) if !group.members.is_empty() => self.config(source, alias).await,
                other => other.map(|_| None),
            };
            match found {
                Ok(config) => {
                    let opposite = config.and_then(|config| OppositeFlow::parse(flow, config));
                    running.extend(opposite.filter(|it| is_named || reads_our_target(it.flow(), flow, target)));
                }
                // Another team's flow is none of our business.
                Err(error) if !is_named && error.code().is_some_and(|code| code.is_authorization()) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(running)
    }

    async fn config(&mut self, source: &Client, alias: String) -> Result<Option<Props>, Error> {
        let follow = |alias: &String| LogFollower::new(source.clone(), TopicPartition::new(config_topic(alias), 0));
        let (log, stored) = self.0.entry(alias).or_insert_with_key(|alias| (follow(alias), StoredConfig::default()));
        log.catch_up(stored).await?;
        Ok(stored.0.clone())
    }
}

fn reads_our_target(theirs: &FlowSettings, ours: &FlowSettings, target: &Metadata) -> bool {
    let servers = |flow: &FlowSettings, side| {
        flow.client(side, ClientKind::Admin, "loop-check").map(|it| it.bootstrap_servers).unwrap_or_default()
    };
    let mut known = servers(ours, Side::Target);
    known.extend(target.brokers.values().map(|broker| broker.address()));
    servers(theirs, Side::Source).iter().any(|server| known.contains(server))
}

/// The source partitions of those `routes` that the opposite dedicated flow has copied into, as its
/// offsets show, whether or not it still runs.
pub async fn copied_into(
    settings: &SourceSettings,
    source: &Client,
    listing: &Metadata,
    routes: &[&Route],
) -> Result<BTreeSet<TopicPartition>, Error> {
    let alias = &settings.flow.target_alias;
    let (configs, offsets) = (config_topic(alias), format!("mm2-offsets.{alias}.internal"));
    let partitions = listing.topics.get(offsets.as_str()).map_or(0, |topic| topic.partitions.len());
    let is_related = listing.topics.contains_key(configs.as_str()) && !settings.is_unrelated(&configs);
    if routes.is_empty() || partitions == 0 || !is_related {
        return Ok(BTreeSet::new());
    }
    let StoredConfig(stored) = read_all(source, TopicPartition::new(configs, 0)).await?;
    let Some(opposite) = stored.and_then(|config| OppositeFlow::parse(&settings.flow, config)) else {
        return Ok(BTreeSet::new());
    };
    let routes: Vec<_> =
        routes.iter().copied().filter(|route| opposite.copies_back(&route.source.topic, &route.target)).collect();
    if routes.is_empty() {
        return Ok(BTreeSet::new());
    }
    let read = |number| read_all::<StoredOffsets>(source, TopicPartition::new(offsets.as_str(), number));
    let stored = try_join_all(Vec::from_iter((0..).take(partitions).map(read))).await?;
    let has_offset = |route: &&Route| stored.iter().any(|offsets| offsets.0.contains(&route.target_partition()));
    Ok(routes.into_iter().filter(has_offset).map(|route| route.source.clone()).collect())
}

async fn read_all<D: Digest>(source: &Client, partition: TopicPartition) -> Result<D, Error> {
    let mut digest = D::default();
    LogFollower::new(source.clone(), partition).catch_up(&mut digest).await.map(|()| digest)
}
