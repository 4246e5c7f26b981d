//! Works out the positions that need the opposite flow's map. That map lives on the source, so this is
//! done while both clusters live, and the result is stored with the group's commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use tain_connector::config::ConfigError;
use tain_kafka::admin::OffsetAt;
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, Metadata, TopicPartition};

use crate::flow::{Side, differ, map_topic};
use crate::groups::commits::{SourceCommits, each_commit};
use crate::groups::context::GroupContext;
use crate::groups::feeders::FeederSearch;
use crate::groups::translate::{CommitToPlace, PartitionMaps, PlacementFacts, RuleAnswer, Translator, positions, rule};
use crate::state::map::{MapError, MapTopic, PartitionMap, Placed, PlacedOffset, Route, SyncedCommit};
use crate::state::origins::{ClusterMaps, MapTopics, Origins};

/// Finding the source's maps lists every topic, so what was found is used for a while.
const GOOD_FOR: Duration = Duration::from_secs(2);

/// How a flow from our target feeds one partition of our source.
pub(crate) struct OppositeMap {
    /// The partition on our target that it copies.
    pub origin: TopicPartition,
    pub map: PartitionMap,
    /// The flow copies the topic no more, as when it was a restore.
    has_ended: bool,
    /// It also stopped cleanly, so its map holds every copy.
    pub is_final: bool,
    pub(super) topic: Arc<MapTopic>,
}

impl OppositeMap {
    /// Whether its flow still runs, and has yet to reach this offset of our target.
    pub fn is_behind(&self, end: i64) -> bool {
        !self.has_ended && self.map.runs.last().is_some_and(|last| last.source_end() < end)
    }

    /// Of the last commit that its flow made for `group` on our source.
    pub fn note(&self, group: &str, source: &TopicPartition) -> Option<SyncedCommit> {
        self.topic.state().groups().note(group, source)
    }
}

/// By the partition on our source.
pub(crate) type OppositeMaps = BTreeMap<TopicPartition, OppositeMap>;

pub struct OppositeLookup {
    context: Arc<GroupContext>,
    source_maps: Arc<ClusterMaps>,
    found_maps: tokio::sync::Mutex<Option<(Instant, Origins)>>,
    feeders: Arc<FeederSearch>,
    translator: Translator,
}

impl OppositeLookup {
    pub fn new(
        context: &Arc<GroupContext>,
        maps: &MapTopics,
        feeders: &Arc<FeederSearch>,
        translator: &Translator,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            context: context.clone(),
            source_maps: maps.cluster_maps(&context.settings.flow, Side::Source)?,
            found_maps: Default::default(),
            feeders: feeders.clone(),
            translator: translator.clone(),
        })
    }

    /// The maps on the source, as of the call.
    pub(crate) async fn source_origins(&self) -> Result<Origins, MapError> {
        let origins = self.context.patiently(async { Ok(self.source_maps.read().await) }).await??;
        let flow = &self.context.settings.flow;
        // Under one name the opposite flow may be another deployment's, with any aliases.
        let keeps_a_name =
            |topic: &Arc<str>| self.context.follows(topic) && flow.hides_origin(topic, &flow.remote_topic(topic));
        let may_be_two_way = !origins.unreadable.is_empty() && origins.listing.topics.keys().any(keeps_a_name);
        origins.require(|map| may_be_two_way || flow.shares_alias_with(map))
    }

    /// The maps of all that a restore, or a flow in that direction, has copied into the flow's topics.
    pub(crate) async fn all(&self) -> Result<OppositeMaps, MapError> {
        let origins = self.source_origins().await?;
        let topics = origins.listing.topics.iter().filter(|(topic, _)| self.context.follows(topic));
        let partitions = topics.flat_map(|(topic, it)| {
            (0..).take(it.partitions.len().max(1)).map(|it| TopicPartition::new(topic.clone(), it))
        });
        let partitions = Vec::from_iter(partitions);
        Ok(self.opposites(&origins, partitions).await?.0)
    }

    async fn recent_origins(&self) -> Result<Origins, MapError> {
        let mut found = self.found_maps.lock().await;
        if let Some((_, origins)) = found.as_ref().filter(|(at, _)| at.elapsed() < GOOD_FOR) {
            return Ok(origins.clone());
        }
        let origins = self.source_origins().await?;
        Ok(found.insert((Instant::now(), origins)).1.clone())
    }

    /// Which of `partitions` come from the target, and what the target says of their topics. Ids tell,
    /// since another deployment has other aliases. Only where there are none does the alias.
    pub(crate) async fn opposites(
        &self,
        origins: &Origins,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Result<(OppositeMaps, Metadata), MapError> {
        let inflows: Vec<_> = partitions.into_iter().flat_map(|partition| origins.maps_of(&partition)).collect();
        if inflows.is_empty() {
            return Ok(Default::default());
        }
        let topics = BTreeSet::from_iter(inflows.iter().map(|(_, route, _)| route.source.topic.clone()));
        let listing = self.context.target.metadata(Some(&Vec::from_iter(topics))).await?;
        let by_alias = map_topic(&self.context.settings.flow.target_alias);
        let mut opposites = OppositeMaps::new();
        for (topic, route, map) in inflows {
            let ids = map.source_id.zip(listing.topic_id(&route.source.topic));
            let is_target = ids.map_or(topic.name() == by_alias, |(then, now)| then == now);
            if is_target && listing.partition(&route.source).is_some() && map.runs.last().is_some() {
                let has_ended = topic.state().origins().lineage(&route.feed()).is_some_and(|lineage| lineage.ended);
                let is_final = has_ended && topic.state().claim(&route).is_some_and(|claim| claim.released);
                let partition = route.target_partition();
                opposites.insert(partition, OppositeMap { origin: route.source, map, has_ended, is_final, topic });
            }
        }
        Ok((opposites, listing))
    }

    /// Adds to commits that were just fetched what the source's maps say of them.
    pub(super) async fn annotate(&self, source_commits: &mut BTreeMap<String, SourceCommits>) -> Result<(), MapError> {
        let fresh = || source_commits.iter().filter(|(_, on_source)| on_source.stale.is_none());
        let commits = || fresh().flat_map(|(group, it)| each_commit(&it.commits).map(move |it| (group, it)));
        let partitions = BTreeSet::from_iter(commits().map(|(_, (source, ..))| source));
        if partitions.is_empty() {
            return Ok(());
        }
        let (mut opposites, listing) = self.opposites(&self.recent_origins().await?, partitions).await?;
        // A note is written before its commit, so it must be read after.
        let topics = BTreeMap::from_iter(opposites.values().map(|it| (it.topic.name(), &it.topic)));
        let caught_up = try_join_all(topics.values().map(|topic| topic.catch_up()));
        self.context.patiently(async { Ok(caught_up.await) }).await??;
        if !opposites.is_empty() {
            // Those maps may have passed over our first copies, and must not be taken for the only ones.
            self.context.map.catch_up().await?;
            self.context.patiently(self.cut_opposites(&mut opposites)).await?;
        }

        let links = self.links(&opposites, &listing).await?;
        let mut cases = Vec::new();
        for (group, (source, topic, commit)) in commits() {
            let Some((opposite, link)) = opposites.get(&source).zip(links.get(&source)) else { continue };
            if !differ(opposite.map.target_id, topic.topic_id) {
                let mut commit = commit.clone();
                let note = opposite.note(group, &source);
                commit.by_tain |= note.is_some_and(|note| note.explains(commit.offset));
                commit.follows = note.filter(|_| !commit.by_tain).map(|note| note.source);
                cases.push(CommitToPlace::new(group, &commit, link));
            }
        }
        for (case, answer) in cases.iter().zip(self.translator.local_records.answer(&cases).await) {
            let PartitionMaps { source, .. } = &*case.link;
            let topic =
                source_commits.get_mut(&case.group).and_then(|on_source| on_source.commits.get_mut(&source.topic));
            if let Some(commit) = topic.and_then(|topic| topic.partitions.get_mut(&source.partition)) {
                (commit.by_tain, commit.follows) = (case.commit.by_tain, case.commit.follows);
                commit.placed = answer.ok().map(|it| placed(case, &it));
            }
        }
        Ok(())
    }

    /// Takes what our source has lost out of the opposite flow's maps. A group has not read those copies' originals
    /// just because it has read the records that now have their offsets.
    async fn cut_opposites(&self, opposites: &mut OppositeMaps) -> Result<(), Error> {
        let route = |source: &TopicPartition, it: &OppositeMap| Route {
            source: it.origin.clone(),
            target: source.topic.clone(),
        };
        let topics = BTreeSet::from_iter(opposites.keys().map(|source| source.topic.clone()));
        let listing = self.context.source.metadata(Some(&Vec::from_iter(topics))).await?;
        let doubted = |(source, it): (_, &mut OppositeMap)| {
            let (route, state) = (route(source, it), it.topic.state());
            // The map that is cut must be the one that was held against the log.
            it.map = state.map(&route)?.clone();
            self.translator.lost_copies.doubted(&it.topic, &state, &route, &listing)
        };
        let doubted = Vec::from_iter(opposites.iter_mut().filter_map(doubted));
        let mut cuts = self.translator.lost_copies.find_cuts(&self.context.source, doubted).await;
        for (source, opposite) in opposites {
            if let Some(cut) = cuts.remove(&route(source, opposite)).transpose()? {
                opposite.map.runs.cut_target(cut);
            }
        }
        Ok(())
    }

    async fn links(
        &self,
        opposites: &OppositeMaps,
        listing: &Metadata,
    ) -> Result<BTreeMap<TopicPartition, Arc<PartitionMaps>>, MapError> {
        let forwards: Vec<_> =
            opposites.iter().filter_map(|(source, it)| Some((source, it, self.forward_of(source, it)?))).collect();
        let two_way = forwards.iter().filter(|(.., forward)| forward.is_some()).map(|(_, it, _)| &it.origin);
        let two_way = Vec::from_iter(two_way);
        let feeders = if two_way.is_empty() { Default::default() } else { self.feeders.find(&two_way).await? };
        let targets = Vec::from_iter(forwards.iter().map(|(_, it, _)| it.origin.clone()));
        let ends = self.context.target.list_offsets(&targets, OffsetAt::Latest, Isolation::ReadUncommitted).await;
        let link = |(source, opposite, forward): (&TopicPartition, &OppositeMap, _)| {
            let target = opposite.origin.clone();
            let link = PartitionMaps {
                source: source.clone(),
                target_id: listing.topic_id(&target.topic),
                target_end: ends[&target].as_ref().ok().map(|end| end.offset),
                forward,
                opposite: Some(opposite.map.clone()),
                opposite_is_final: opposite.has_ended,
                others_feed: feeders
                    .besides(&target, &self.context.settings.flow.source_alias, &source.topic)
                    .is_some(),
                target,
            };
            (source.clone(), Arc::new(link))
        };
        Ok(forwards.into_iter().map(link).collect())
    }

    /// Our own map between the same two partitions, if there is one. The outer `None` says that the
    /// opposite map is of no use: we copy the partition elsewhere, or have copies that no map shows.
    fn forward_of(&self, source: &TopicPartition, opposite: &OppositeMap) -> Option<Option<PartitionMap>> {
        let state = self.context.map.state();
        let (target, map) = positions::route(&self.context.settings.flow, &state, source).ok()?;
        let route = Route { source: source.clone(), target };
        match map.filter(|map| map.runs.last().is_some()) {
            Some(map) => {
                let same_topics =
                    !differ(map.source_id, opposite.map.target_id) && !differ(map.target_id, opposite.map.source_id);
                (route.target == opposite.origin.topic && same_topics).then(|| Some(map.clone()))
            }
            None => state.claim(&route).is_none().then_some(None),
        }
    }
}

fn placed(case: &CommitToPlace, answer: &RuleAnswer) -> Placed {
    let position_there = |answer: &RuleAnswer| match case.divergence {
        Some(divergence) => divergence.place_among_others(answer.offset),
        None => PlacedOffset { offset: answer.offset, inexact: answer.inexact },
    };
    let waived =
        answer.local.as_ref().and_then(|_| rule::place(&PlacementFacts { ignore_local: true, ..case.facts() }).ok());
    let PartitionMaps { target, target_id, .. } = &*case.link;
    Placed {
        topic: target.topic.clone(),
        topic_id: *target_id,
        position_there: position_there(answer),
        past_local: waived.as_ref().map(position_there),
    }
}
