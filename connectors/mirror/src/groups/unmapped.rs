//! Finds the commits that the map lacks, and adds what Java's offset syncs and checkpoints say of them.

use std::collections::BTreeMap;

use tain_kafka::TopicPartition;

use super::{Groups, Standing, translate};
use crate::offset_map::{PartitionMap, Route};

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

impl Groups {
    /// Java's topics are read only if the map lacks a commit, which is rare once a takeover has settled.
    pub(super) async fn ask_java(&self, standings: &mut BTreeMap<String, Standing>) {
        let unmapped = self.unmapped(standings);
        // One after the other: tasks that took the two locks in different orders would wait for ever.
        let (syncs, checkpoints) = if unmapped.iter().any(|(.., lack)| *lack != Lack::NotYet) {
            (self.syncs.read().await.ok(), self.checkpoints.read().await.ok())
        } else {
            (None, None)
        };
        for (group, source, lack) in unmapped {
            let topic = standings.get_mut(&group).and_then(|standing| standing.commits.get_mut(&source.topic));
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
    fn unmapped(&self, standings: &BTreeMap<String, Standing>) -> Vec<(String, TopicPartition, Lack)> {
        let (flow, state) = (&self.settings.flow, self.map.state());
        let lack = |source: &TopicPartition, offset: i64| {
            let (target, map) = translate::route(flow, &state, source).ok()?;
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
        for (group, standing) in standings {
            let commits = translate::each_commit(&standing.commits);
            for (source, _, commit) in
                commits.filter(|(it, ..)| !flow.policy.has_visited(&it.topic, &flow.target_alias))
            {
                found.extend(lack(&source, commit.intact_to()).map(|lack| (group.clone(), source, lack)));
            }
        }
        found
    }
}
