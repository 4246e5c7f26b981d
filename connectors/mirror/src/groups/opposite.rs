//! Works out the positions that need the opposite flow's map. That map lives on the source, so this is
//! done while both clusters live, and the result is stored with the group's commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use tain_kafka::admin::OffsetAt;
use tain_kafka::settings::Isolation;
use tain_kafka::{Metadata, TopicPartition};

use super::locals::{Case, Link};
use super::rule::{self, Answer, Facts};
use super::{Groups, Standing, translate};
use crate::flow::map_topic;
use crate::offset_map::{MapError, MapTopic, Note, PartitionMap, Placed, Route, Spot};
use crate::origins::Origins;
use crate::topic_ids::differ;

/// Finding the source's maps lists every topic, so what was found is used for a while.
const GOOD_FOR: Duration = Duration::from_secs(2);

/// How a flow from our target feeds one partition of our source.
pub(crate) struct Opposite {
    /// The partition on our target that it copies.
    pub origin: TopicPartition,
    pub map: PartitionMap,
    /// The flow copies the topic no more, as when it was a restore.
    has_ended: bool,
    /// It also stopped cleanly, so its map holds every copy.
    pub is_final: bool,
    pub(super) topic: Arc<MapTopic>,
}

impl Opposite {
    /// Of the last commit that its flow made for `group` on our source.
    pub fn note(&self, group: &str, source: &TopicPartition) -> Option<Note> {
        self.topic.state().groups().note(group, source)
    }
}

/// By the partition on our source.
pub(crate) type Opposites = BTreeMap<TopicPartition, Opposite>;

pub(super) type FoundMaps = tokio::sync::Mutex<Option<(Instant, Origins)>>;

impl Groups {
    /// The maps on the source, as of the call.
    pub(crate) async fn source_origins(&self) -> Result<Origins, MapError> {
        let origins = self.patiently(async { Ok(self.source_maps.read().await) }).await??;
        let flow = &self.settings.flow;
        // Under one name the opposite flow may be another deployment's, with any aliases.
        let keeps_a_name = |topic: &Arc<str>| self.settings.follows(topic) && flow.remote_topic(topic) == **topic;
        let may_be_two_way = !origins.unreadable.is_empty() && origins.listing.topics.keys().any(keeps_a_name);
        origins.require(|map| may_be_two_way || flow.shares_alias_with(map))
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
    ) -> Result<(Opposites, Metadata), MapError> {
        let inflows: Vec<_> = partitions.into_iter().flat_map(|partition| origins.maps_of(&partition)).collect();
        if inflows.is_empty() {
            return Ok(Default::default());
        }
        let topics = BTreeSet::from_iter(inflows.iter().map(|(_, route, _)| route.source.topic.clone()));
        let listing = self.target.metadata(Some(&Vec::from_iter(topics))).await?;
        let by_alias = map_topic(&self.settings.flow.target_alias);
        let mut opposites = Opposites::new();
        for (topic, route, map) in inflows {
            let ids = map.source_id.zip(listing.topic_id(&route.source.topic));
            let is_target = ids.map_or(topic.name() == by_alias, |(then, now)| then == now);
            if is_target && listing.partition(&route.source).is_some() && map.runs.last().is_some() {
                let has_ended = topic.state().origins().lineage(&route.feed()).is_some_and(|lineage| lineage.ended);
                let is_final = has_ended && topic.state().claim(&route).is_some_and(|claim| claim.released);
                let partition = route.target_partition();
                opposites.insert(partition, Opposite { origin: route.source, map, has_ended, is_final, topic });
            }
        }
        Ok((opposites, listing))
    }

    /// Adds to commits that were just fetched what the source's maps say of them.
    pub(super) async fn ask_opposite(&self, standings: &mut BTreeMap<String, Standing>) -> Result<(), MapError> {
        let fresh = || standings.iter().filter(|(_, standing)| standing.stale.is_none());
        let commits = || fresh().flat_map(|(group, it)| translate::each_commit(&it.commits).map(move |it| (group, it)));
        let partitions = BTreeSet::from_iter(commits().map(|(_, (source, ..))| source));
        if partitions.is_empty() {
            return Ok(());
        }
        let (mut opposites, listing) = self.opposites(&self.recent_origins().await?, partitions).await?;
        // A note is written before its commit, so it must be read after.
        let topics = BTreeMap::from_iter(opposites.values().map(|it| (it.topic.name(), &it.topic)));
        let caught_up = try_join_all(topics.values().map(|topic| topic.catch_up()));
        self.patiently(async { Ok(caught_up.await) }).await??;
        if !opposites.is_empty() {
            // Those maps may have passed over our first copies, and must not be taken for the only ones.
            self.map.catch_up().await?;
            self.patiently(self.cut_opposites(&mut opposites)).await?;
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
                cases.push(Case::new(group, &commit, link));
            }
        }
        for (case, answer) in cases.iter().zip(self.answer(&cases).await) {
            let Link { source, .. } = &*case.link;
            let topic = standings.get_mut(&case.group).and_then(|standing| standing.commits.get_mut(&source.topic));
            if let Some(commit) = topic.and_then(|topic| topic.partitions.get_mut(&source.partition)) {
                (commit.by_tain, commit.follows) = (case.commit.by_tain, case.commit.follows);
                commit.placed = answer.ok().map(|it| placed(case, &it));
            }
        }
        Ok(())
    }

    async fn links(
        &self,
        opposites: &Opposites,
        listing: &Metadata,
    ) -> Result<BTreeMap<TopicPartition, Arc<Link>>, MapError> {
        let forwards: Vec<_> =
            opposites.iter().filter_map(|(source, it)| Some((source, it, self.forward_of(source, it)?))).collect();
        let two_way = forwards.iter().filter(|(.., forward)| forward.is_some()).map(|(_, it, _)| &it.origin);
        let two_way = Vec::from_iter(two_way);
        let feeders = if two_way.is_empty() { Default::default() } else { self.feeders(&two_way).await? };
        let targets = Vec::from_iter(forwards.iter().map(|(_, it, _)| it.origin.clone()));
        let ends = self.target.list_offsets(&targets, OffsetAt::Latest, Isolation::ReadUncommitted).await;
        let link = |(source, opposite, forward): (&TopicPartition, &Opposite, _)| {
            let target = opposite.origin.clone();
            let link = Link {
                source: source.clone(),
                target_id: listing.topic_id(&target.topic),
                target_end: ends[&target].as_ref().ok().map(|end| end.offset),
                forward,
                opposite: Some(opposite.map.clone()),
                opposite_is_final: opposite.has_ended,
                others_feed: feeders.besides(&target, &self.settings.flow.source_alias, &source.topic).is_some(),
                target,
            };
            (source.clone(), Arc::new(link))
        };
        Ok(forwards.into_iter().map(link).collect())
    }

    /// Our own map between the same two partitions, if there is one. The outer `None` says that the
    /// opposite map is of no use: we copy the partition elsewhere, or have copies that no map shows.
    fn forward_of(&self, source: &TopicPartition, opposite: &Opposite) -> Option<Option<PartitionMap>> {
        let state = self.map.state();
        let (target, map) = translate::route(&self.settings.flow, &state, source).ok()?;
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

fn placed(case: &Case, answer: &Answer) -> Placed {
    let spot = |answer: &Answer| match case.divergence {
        Some(divergence) => divergence.place_among_others(answer.offset),
        None => Spot { offset: answer.offset, inexact: answer.inexact },
    };
    let waived = answer.local.as_ref().and_then(|_| rule::place(&Facts { ignore_local: true, ..case.facts() }).ok());
    let Link { target, target_id, .. } = &*case.link;
    Placed {
        topic: target.topic.clone(),
        topic_id: *target_id,
        spot: spot(answer),
        past_local: waived.as_ref().map(spot),
    }
}
