//! How much of what a group has read is still in each cluster's log, for a failback.

use std::collections::BTreeMap;

use tain_kafka::admin::{Commit, Outcomes};
use tain_kafka::{Error, TopicPartition};

use crate::operations::admin::FlowAdmin;
use crate::operations::moves::{PartitionPair, divergences};
use crate::state::EpochEnds;
use crate::state::map::{SourceCommit, SyncedCommit};

type FetchedCommits = Outcomes<String, BTreeMap<TopicPartition, Commit>>;

pub(super) struct Truncations {
    source: EpochEnds,
    target: EpochEnds,
    /// By source partition, the offset from which its log may not be the one that was copied.
    diverged: BTreeMap<TopicPartition, i64>,
}

impl Truncations {
    pub async fn find(
        mirror: &FlowAdmin,
        pairs: &[PartitionPair],
        on_the_source: &FetchedCommits,
        there: &FetchedCommits,
    ) -> Result<Self, Error> {
        let mut diverged = divergences(mirror, pairs).await?;
        for (partition, offset) in lost_epochs(mirror, pairs).await? {
            diverged.entry(partition).and_modify(|known| *known = offset.min(*known)).or_insert(offset);
        }
        let (source, target) = tokio::try_join!(
            EpochEnds::of_commits(&mirror.source, on_the_source),
            EpochEnds::of_commits(&mirror.target, there)
        )?;
        Ok(Self { source, target, diverged })
    }

    pub fn diverged(&self, pair: &PartitionPair) -> Option<i64> {
        self.diverged.get(&pair.source).copied()
    }

    /// Where the source has cut the group's `commit` there, which the map topic has as `known`.
    pub fn source_cut(
        &self,
        pair: &PartitionPair,
        commit: &Commit,
        known: &SourceCommit,
    ) -> Result<Option<i64>, Error> {
        let map = pair.map.as_ref().filter(|_| pair.last_run().is_some());
        let by_map = map.map_or(known.intact_to(), |map| map.runs.read_to(known));
        Ok(Some(by_map.min(self.source.resumes_at(&pair.source, commit)?)).filter(|cut| *cut < commit.offset))
    }

    /// Where the target has cut the group's `commit` there. `note` is of the last one that Tain made.
    pub fn target_cut(
        &self,
        pair: &PartitionPair,
        commit: &Commit,
        note: Option<SyncedCommit>,
    ) -> Result<Option<i64>, Error> {
        let is_unmarked = commit.leader_epoch < 0 && note.is_none_or(|note| !note.explains(commit.offset));
        let by_map = pair.map.as_ref().filter(|_| is_unmarked).and_then(|map| map.runs.target_cut_under(commit.offset));
        Ok(by_map.or(Some(self.target.resumes_at(&pair.target, commit)?)).filter(|cut| *cut < commit.offset))
    }
}

/// Where the copied records of epochs that the source has never seen begin. Its own earlier epoch may reach further.
async fn lost_epochs(mirror: &FlowAdmin, pairs: &[PartitionPair]) -> Result<BTreeMap<TopicPartition, i64>, Error> {
    let maps = pairs.iter().filter(|pair| pair.source_log.is_ok() && pair.last_run().is_some());
    let maps = BTreeMap::from_iter(maps.filter_map(|pair| Some((&pair.source, pair.map.as_ref()?))));
    let epochs = maps.iter().filter_map(|(source, map)| Some(((*source).clone(), map.source_epoch?)));
    let mut found = BTreeMap::new();
    for (source, end) in mirror.source.epoch_ends(&epochs.collect()).await {
        let began = end?.and_then(|end| maps[&source].runs.start_of_epoch_after(end.epoch));
        found.extend(began.map(|began| (source, began)));
    }
    Ok(found)
}
