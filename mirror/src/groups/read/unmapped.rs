//! Finds the commits that the map lacks, and adds what Java's offset syncs and checkpoints say of them.

use std::collections::BTreeMap;

use tain_kafka::TopicPartition;

use super::CommitReader;
use crate::groups::commits::{SourceCommits, each_commit};
use crate::groups::translate::positions;
use crate::state::map::{PartitionMap, Route};

/// How the map lacks a commit.
#[derive(PartialEq, Eq)]
enum Lack {
    /// It lies before the map of this target partition, or in a hole.
    Behind(TopicPartition),
    /// It lies past the map's end, and Tain has let the partition go, so Java may have gone on.
    HandedBack,
    /// It lies past the map's end, and Tain still copies.
    NotYet,
}

impl CommitReader {
    /// Java's topics are read only if the map lacks a commit, which is rare once a takeover has settled.
    pub(super) async fn ask_java(&self, source_commits: &mut BTreeMap<String, SourceCommits>) {
        let unmapped = self.unmapped(source_commits);
        // One after the other: tasks that took the two locks in different orders would wait for ever.
        let (syncs, checkpoints) = if unmapped.iter().any(|(.., lack)| *lack != Lack::NotYet) {
            (self.java.syncs.read().await.ok(), self.java.checkpoints.read().await.ok())
        } else {
            (None, None)
        };
        for (group, source, lack) in unmapped {
            let topic = source_commits.get_mut(&group).and_then(|on_source| on_source.commits.get_mut(&source.topic));
            let Some(commit) = topic.and_then(|topic| topic.partitions.get_mut(&source.partition)) else { continue };
            let synced = syncs.as_ref().and_then(|syncs| syncs.translate(&source, commit.intact_to()));
            commit.by_java = match lack {
                Lack::Behind(target) => {
                    let last = checkpoints.as_ref().and_then(|all| all.get(&group, &target));
                    let passed = last.filter(|last| last.upstream <= commit.offset).map(|last| last.downstream);
                    // An earlier answer may have been by syncs of the records that took the lost ones' offsets.
                    let earlier = commit.by_java.max(passed).filter(|_| commit.cut.is_none());
                    earlier.max(synced)
                }
                // The map may end here because it was cut, which voids earlier answers and checkpoints.
                Lack::HandedBack => synced,
                Lack::NotYet => None,
            };
        }
    }

    /// Each as (group, source partition, how the map lacks its commit).
    fn unmapped(&self, source_commits: &BTreeMap<String, SourceCommits>) -> Vec<(String, TopicPartition, Lack)> {
        let (flow, state) = (&self.context.settings.flow, self.context.map.state());
        let lack = |source: &TopicPartition, offset: i64| {
            let (target, map) = positions::route(flow, &state, source).ok()?;
            let route = Route { source: source.clone(), target };
            match map
                .map(|map| &map.runs)
                .filter(|runs| runs.translate(offset).is_some() && runs.hole_at(offset).is_none())
            {
                None if map.is_some_and(PartitionMap::awaits_two_way_run) => Some(Lack::NotYet),
                None => Some(Lack::Behind(route.target_partition())),
                Some(runs) if runs.last().is_some_and(|last| offset <= last.source_end()) => None,
                Some(_) if state.claim(&route).is_some_and(|claim| claim.released) => Some(Lack::HandedBack),
                Some(_) => Some(Lack::NotYet),
            }
        };
        let mut found = Vec::new();
        for (group, on_source) in source_commits {
            let commits = each_commit(&on_source.commits);
            for (source, _, commit) in
                commits.filter(|(it, ..)| !flow.policy.has_visited(&it.topic, &flow.target_alias))
            {
                found.extend(lack(&source, commit.intact_to()).map(|lack| (group.clone(), source, lack)));
            }
        }
        found
    }
}
