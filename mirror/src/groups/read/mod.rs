//! Reads where groups stand on the source, and keeps that in the map topic for when the source is gone.

mod epochs;
mod opposite;
mod trailing;
mod unmapped;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::admin::{Commit, Outcomes};
use tain_kafka::{Error, LogRecord, Metadata, TopicPartition, epoch_millis};
use tokio::sync::MappedMutexGuard;

#[cfg(test)]
pub(crate) use self::epochs::{epochs_to_ask, note_cut};
pub(crate) use self::opposite::{OppositeLookup, OppositeMap, OppositeMaps};
pub(crate) use self::trailing::GivenUp;
pub use self::trailing::MAP_PATIENCE;
use super::commits::SourceCommits;
use super::context::GroupContext;
use super::java::{JavaTopics, LastCheckpoints};
use super::shared_topic::Unread;
use crate::flow::{FlowSettings, differ};
use crate::state::map::{GroupCommits, GroupTopic, Key, MapError, Scope, SourceCommit, TopicCommits};

/// Kafka's default `offsets.retention.minutes`.
const KEEP_MILLIS: i64 = 7 * 24 * 3600 * 1000;

type Commits = BTreeMap<TopicPartition, Commit>;
type TopicsByGroup = BTreeMap<String, BTreeSet<Arc<str>>>;

/// What a listing of the source's groups found.
#[derive(Default)]
pub struct SourceGroups {
    /// Every group that can hold offsets, whether or not the filter takes it.
    pub groups: BTreeSet<String>,
    pub share_groups: BTreeSet<String>,
    /// Why some may be missing.
    pub failure: Option<Error>,
}

pub struct CommitReader {
    context: Arc<GroupContext>,
    java: JavaTopics,
    pub(crate) opposite: OppositeLookup,
    given_up: GivenUp,
}

impl CommitReader {
    pub(super) fn new(
        context: &Arc<GroupContext>,
        java: JavaTopics,
        opposite: OppositeLookup,
        given_up: GivenUp,
    ) -> Self {
        Self { context: context.clone(), java, opposite, given_up }
    }

    /// The checkpoints that the flow has written, whoever ran it.
    pub async fn last_checkpoints(&self) -> Result<MappedMutexGuard<'_, LastCheckpoints>, Unread> {
        self.java.checkpoints.read().await
    }

    pub async fn list(&self) -> SourceGroups {
        match self.context.patiently(self.context.source.list_groups()).await {
            Ok(listing) => {
                let named = |picks: fn(&str) -> bool| {
                    let picked = listing.groups.iter().filter(|(_, group)| picks(&group.protocol_type));
                    picked.map(|(name, _)| name.clone()).collect()
                };
                SourceGroups {
                    groups: named(|kind| !matches!(kind, "connect" | "share")),
                    share_groups: named(|kind| kind == "share"),
                    failure: listing.failures.into_iter().next(),
                }
            }
            Err(error) => SourceGroups { failure: Some(error), ..SourceGroups::default() },
        }
    }

    /// The groups whose commits are in the map topic, as far as it has been read.
    pub fn stored_groups(&self) -> Vec<String> {
        self.context.map.state().groups().commits().keys().cloned().collect()
    }

    /// The stored commits of `groups`, for a source that is known to be down.
    pub fn stored(&self, groups: &[String], stale: &Error) -> BTreeMap<String, SourceCommits> {
        groups.iter().map(|group| (group.clone(), self.last_stored(group, stale.clone()))).collect()
    }

    fn last_stored(&self, group: &str, stale: Error) -> SourceCommits {
        let observed = self.context.map.state().observations().groups().get(group).map(|it| it.unmirrored.clone());
        SourceCommits {
            commits: self.stored_commits(group),
            unmirrored: observed.unwrap_or_default(),
            stale: Some(stale),
        }
    }

    /// Asks the source, and falls back on the stored commits for each group that it does not answer for.
    pub async fn read(&self, groups: &[String]) -> Result<BTreeMap<String, SourceCommits>, MapError> {
        let (fetched, caught_up) =
            tokio::join!(self.context.patiently(self.fetch(groups)), self.context.map.catch_up());
        caught_up?;
        let (listing, (fetched, mut unmirrored)) = match fetched {
            Ok(fetched) => fetched,
            Err(error) => return Ok(self.stored(groups, &error)),
        };
        let now = epoch_millis();
        let on_source = |(group, fetched): (String, Result<Commits, Error>)| {
            let on_source = match fetched {
                Ok(fetched) => SourceCommits {
                    commits: merge(self.stored_commits(&group), fetched, &listing, now),
                    unmirrored: unmirrored.remove(&group).unwrap_or_default(),
                    stale: None,
                },
                Err(error) => self.last_stored(&group, error),
            };
            (group, on_source)
        };
        let mut source_commits = fetched.into_iter().map(on_source).collect();
        if let Err(error) = self.context.patiently(self.hold_against_epochs(&mut source_commits, listing)).await {
            return Ok(self.stored(groups, &error));
        }
        self.ask_java(&mut source_commits).await;
        if let Err(error) = self.opposite.annotate(&mut source_commits).await {
            // A stored position knows more than one worked out without the opposite map.
            return Ok(self.stored(groups, &outage(error, self.context.source.alias())?));
        }
        source_commits.values_mut().for_each(|on_source| self.drop_unmapped_copies(&mut on_source.commits));
        Ok(source_commits)
    }

    /// As [`Self::read`], for commits that were fetched after `listing`. It keeps none on a topic that has gone.
    pub(crate) async fn adopt(
        &self,
        group: &str,
        mut fetched: Commits,
        listing: &Metadata,
    ) -> Result<GroupCommits, MapError> {
        fetched.retain(|partition, _| self.context.follows(&partition.topic));
        let mut commits = merge(self.stored_commits(group), fetched.clone(), listing, 0);
        commits.retain(|name, _| fetched.keys().any(|partition| partition.topic == *name));
        // The point has a time of its own.
        commits.values_mut().for_each(|topic| topic.at = 0);
        let topics = listing.topics.iter().filter(|(name, _)| commits.contains_key(*name));
        let listing =
            Metadata { topics: topics.map(|(name, it)| (name.clone(), it.clone())).collect(), ..Metadata::default() };
        let mut all = BTreeMap::from([(group.to_owned(), SourceCommits { commits, ..SourceCommits::default() })]);
        self.context.patiently(self.hold_against_epochs(&mut all, listing)).await?;
        self.ask_java(&mut all).await;
        self.opposite.annotate(&mut all).await?;
        let mut commits = all.remove(group).unwrap_or_default().commits;
        self.drop_unmapped_copies(&mut commits);
        Ok(commits)
    }

    /// Only the opposite flow's map can place a commit on a topic that came from the target. Java keeps none.
    fn drop_unmapped_copies(&self, commits: &mut GroupCommits) {
        let FlowSettings { policy, target_alias, .. } = &self.context.settings.flow;
        commits.retain(|name, topic| {
            !policy.has_visited(name, target_alias) || topic.partitions.values().any(|commit| commit.placed.is_some())
        });
    }

    /// Writes what has changed to the map topic, if there is one.
    pub async fn store(&self, source_commits: &BTreeMap<String, SourceCommits>) -> Result<(), MapError> {
        if self.context.map.absence().is_some() {
            return Ok(());
        }
        let mut records = Vec::new();
        for (group, on_source) in source_commits.iter().filter(|(_, on_source)| on_source.stale.is_none()) {
            records.extend(self.changes(group, &on_source.commits));
        }
        self.context.map.write(&records).await
    }

    fn changes(&self, group: &str, commits: &GroupCommits) -> Vec<LogRecord> {
        let (map, none) = (self.context.map.state(), GroupCommits::new());
        let stored = map.groups().commits().get(group).unwrap_or(&none);
        let key = |topic: &Arc<str>| GroupTopic { group: group.to_owned(), topic: topic.clone() };
        let changed = commits.iter().filter(|&(topic, commits)| stored.get(topic) != Some(commits));
        let mut records: Vec<_> = changed.map(|(topic, commits)| Key::Commits(key(topic)).with(commits)).collect();
        // A failback needs to know what a failover took.
        let is_marked = |topic: &Arc<str>| {
            [Scope::Group(group.to_owned()), Scope::Topic(topic.clone())]
                .iter()
                .any(|scope| map.mark_over(scope).is_some())
        };
        let ended = stored.keys().filter(|topic| !commits.contains_key(*topic) && !is_marked(topic));
        records.extend(ended.map(|topic| Key::Commits(key(topic)).tombstone()));
        records
    }

    fn stored_commits(&self, group: &str) -> GroupCommits {
        let mut commits = self.context.map.state().groups().commits().get(group).cloned().unwrap_or_default();
        commits.retain(|topic, _| self.context.follows(topic));
        commits
    }

    /// The groups' commits on the topics that the flow selects.
    pub async fn fetch_commits(&self, groups: &[String]) -> Outcomes<String, Commits> {
        self.fetch_and_sort(groups).await.0
    }

    async fn fetch_and_sort(&self, groups: &[String]) -> (Outcomes<String, Commits>, TopicsByGroup) {
        let mut fetched = self.context.impatient_source.fetch_group_offsets(groups).await;
        let FlowSettings { policy, target_alias, .. } = &self.context.settings.flow;
        let (mut verdicts, mut unmirrored) = (BTreeMap::new(), TopicsByGroup::new());
        for (group, commits) in fetched.iter_mut().filter_map(|(group, it)| Some((group, it.as_mut().ok()?))) {
            commits.retain(|TopicPartition { topic, .. }, _| {
                let is_followed = *verdicts.entry(topic.clone()).or_insert_with(|| self.context.follows(topic));
                // The target has such a topic of its own.
                let is_there = || {
                    policy.is_internal(topic) || policy.is_heartbeats(topic) || policy.has_visited(topic, target_alias)
                };
                if !is_followed && !is_there() {
                    unmirrored.entry(group.clone()).or_default().insert(topic.clone());
                }
                is_followed
            });
        }
        (fetched, unmirrored)
    }

    /// Topic ids are read before the commits. Read after, an old commit could get a new topic's id,
    /// and skip that topic's first records.
    async fn fetch(&self, groups: &[String]) -> Result<(Metadata, (Outcomes<String, Commits>, TopicsByGroup)), Error> {
        let mut topics: BTreeSet<_> = groups.iter().flat_map(|group| self.stored_commits(group).into_keys()).collect();
        loop {
            let listing = self.context.source.metadata(Some(&Vec::from_iter(topics.iter().cloned()))).await?;
            let (fetched, unmirrored) = self.fetch_and_sort(groups).await;
            let known = topics.len();
            topics.extend(fetched.values().flatten().flat_map(Commits::keys).map(|partition| partition.topic.clone()));
            if topics.len() == known {
                return Ok((listing, (fetched, unmirrored)));
            }
        }
    }
}

/// Why the source counts as out of reach, unless waiting will not mend it.
fn outage(error: MapError, source: &str) -> Result<Error, MapError> {
    match error {
        MapError::Kafka(error) => Ok(error),
        MapError::Stalled(_) => Ok(Error::Unreachable { place: source.to_owned(), cause: error.to_string() }),
        MapError::NewerFormat { .. } | MapError::Ambiguous(_) => Err(error),
    }
}

/// A group's commits after a fetch. Those on a topic that the source has lost stay for a week:
/// a source that comes back empty is a disaster, and the copy is still there to resume on.
pub(super) fn merge(mut stored: GroupCommits, fetched: Commits, source: &Metadata, now: i64) -> GroupCommits {
    let mut merged = GroupCommits::new();
    for (TopicPartition { topic, partition }, Commit { offset, metadata, leader_epoch }) in fetched {
        let topic_id = source.topic_id(&topic);
        let before = stored.get(&topic).filter(|before| before.topic_id == topic_id);
        let passed =
            before.and_then(|before| before.partitions.get(&partition)).filter(|before| before.offset <= offset);
        let (by_java, leader_epoch) =
            (passed.and_then(|before| before.by_java), Some(leader_epoch).filter(|it| *it >= 0));
        let same = passed.filter(|before| (before.offset, before.leader_epoch) == (offset, leader_epoch));
        let (seen_in, newer_from, cut) = same.map_or((None, None, None), |it| (it.seen_in, it.newer_from, it.cut));
        let earlier = passed.and_then(|before| before.earlier_for(leader_epoch));
        let commit = SourceCommit {
            offset,
            metadata,
            leader_epoch,
            seen_in,
            newer_from,
            earlier,
            cut,
            by_java,
            ..SourceCommit::default()
        };
        let commits =
            merged.entry(topic).or_insert_with(|| TopicCommits { topic_id, at: now, ..TopicCommits::default() });
        commits.partitions.insert(partition, commit);
    }
    let exists = |topic: &str| source.topics.get(topic).is_some_and(|listed| listed.error.is_none());
    // Without its topic's id, a commit could later be taken for one on a new topic of that name.
    merged.retain(|topic, _| exists(topic));
    for (topic, commits) in &mut merged {
        let offsets = |topic: &TopicCommits| Vec::from_iter(topic.partitions.iter().map(|(at, it)| (*at, it.offset)));
        let same = |before: &TopicCommits| before.topic_id == commits.topic_id && offsets(before) == offsets(commits);
        commits.at = stored.remove(topic).filter(same).map_or(now, |before| before.at);
    }
    let is_lost =
        |topic: &str, before: &TopicCommits| !exists(topic) || differ(source.topic_id(topic), before.topic_id);
    merged.extend(
        stored
            .into_iter()
            .filter(|(topic, before)| is_lost(topic, before) && now.saturating_sub(before.at) < KEEP_MILLIS),
    );
    merged
}

#[cfg(test)]
mod tests {
    use tain_kafka::{TopicId, TopicMetadata};

    use super::*;

    fn source_with(topic_id: u128) -> Metadata {
        let topic = TopicMetadata { id: Some(TopicId::from_u128(topic_id)), ..TopicMetadata::default() };
        Metadata { topics: [("t".into(), topic)].into(), ..Metadata::default() }
    }

    fn fetched(offset: i64) -> Commits {
        [(TopicPartition::new("t", 0), Commit { offset, metadata: String::new(), leader_epoch: -1 })].into()
    }

    #[test]
    fn a_stalled_map_is_an_outage_and_a_newer_one_is_not() {
        let stalled = outage(MapError::Stalled("the-map".into()), "A").unwrap().to_string();
        assert!(stalled.starts_with("cannot reach A: reading the-map has made no progress"), "{stalled}");
        assert!(outage(MapError::NewerFormat { place: "the-map".into(), version: 9 }, "A").is_err());
    }

    #[test]
    fn an_idle_group_changes_nothing() {
        let first = merge(GroupCommits::new(), fetched(5), &source_with(1), 1000);
        assert_eq!(merge(first.clone(), fetched(5), &source_with(1), 2000), first);
        assert_eq!(merge(first, fetched(6), &source_with(1), 2000)["t"].at, 2000);
    }

    #[test]
    fn commits_end_with_the_groups_offsets_but_outlast_their_topic() {
        let stored = merge(GroupCommits::new(), fetched(5), &source_with(1), 0);
        let after = |source: Metadata, now| merge(stored.clone(), Commits::new(), &source, now);
        assert!(after(source_with(1), 1).is_empty());
        assert_eq!(after(Metadata::default(), 1), stored);
        assert_eq!(after(source_with(2), 1), stored);
        assert!(after(Metadata::default(), KEEP_MILLIS).is_empty());
    }

    #[test]
    fn javas_answer_holds_until_the_group_goes_back() {
        let mut stored = merge(GroupCommits::new(), fetched(5), &source_with(1), 0);
        stored.values_mut().flat_map(|topic| topic.partitions.values_mut()).for_each(|commit| commit.by_java = Some(3));
        let by_java =
            |offset, id| merge(stored.clone(), fetched(offset), &source_with(id), 0)["t"].partitions[&0].by_java;
        assert_eq!([by_java(6, 1), by_java(4, 1), by_java(6, 2)], [Some(3), None, None]);
    }
}
