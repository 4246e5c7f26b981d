//! Holds commits that were just fetched against the source's leader epochs.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;
use tain_kafka::{Error, Metadata, TopicId, TopicPartition};

use super::CommitReader;
use crate::flow::agree;
use crate::groups::commits::{SourceCommits, each_commit};
use crate::state::map::{EpochStart, MapState, Runs, SourceCommit};
use crate::state::{EpochEnds, epoch_of};

/// Elections that the copy is behind are few, unless nothing is copied yet.
const MOST_EPOCHS_ASKED: i32 = 8;

impl CommitReader {
    /// Notes in commits that were just fetched where the source has cut them. `listing` was read before they were.
    pub(super) async fn hold_against_epochs(
        &self,
        source_commits: &mut BTreeMap<String, SourceCommits>,
        mut listing: Metadata,
    ) -> Result<(), Error> {
        let commits = || {
            let fresh = source_commits.values().filter(|on_source| on_source.stale.is_none());
            fresh.flat_map(|on_source| each_commit(&on_source.commits))
        };
        if commits().any(|(partition, _, it)| it.latest_epoch().is_none() && epoch_of(&listing, &partition).is_some()) {
            // Only an epoch that is read after a commit can be no older than it.
            listing = self.context.source.metadata(Some(&Vec::from_iter(listing.topics.keys().cloned()))).await?;
        }
        let is_current = |partition: &TopicPartition, id| listing.topic_id(&partition.topic) == id;
        let epochs = commits().filter(|(partition, topic, _)| is_current(partition, topic.topic_id));
        let epochs = {
            let state = self.context.map.state();
            Vec::from_iter(epochs.flat_map(|(partition, topic, commit)| {
                let current = epoch_of(&listing, &partition).unwrap_or(0);
                let asked = epochs_to_ask(commit, current, &maps_of(&state, &partition, topic.topic_id));
                asked.map(move |epoch| (partition.clone(), epoch))
            }))
        };
        let ends = EpochEnds::ask(&self.context.impatient_source, &listing, epochs).await;

        let ahead = self.past_the_map(source_commits, &listing);
        let log_ends = self.context.impatient_source.log_ends(&ahead).await;

        let state = self.context.map.state();
        let fresh = source_commits.values_mut().filter(|on_source| on_source.stale.is_none());
        for (name, topic) in fresh.flat_map(|on_source| &mut on_source.commits) {
            for (&number, commit) in &mut topic.partitions {
                let partition = TopicPartition::new(name.clone(), number);
                if let Some(current) = epoch_of(&listing, &partition).filter(|_| is_current(&partition, topic.topic_id))
                {
                    note_cut(&ends, &partition, current, &maps_of(&state, &partition, topic.topic_id), commit);
                    // No consumer has read up to an offset that the log has never had, so it says nothing of what was read.
                    let log_end = log_ends.get(&partition).cloned().and_then(Result::ok).flatten();
                    let has_lost = |end| {
                        state
                            .maps_from(&partition)
                            .any(|(_, map)| map.runs.last().is_some_and(|last| last.source_end() > end))
                    };
                    if commit.cut.is_none() && log_end.is_some_and(|end| end < commit.offset && !has_lost(end)) {
                        commit.cut = Some(0);
                    }
                }
            }
        }
        Ok(())
    }

    /// The current epochs of the partitions in which a commit that was just fetched lies beyond all that was copied.
    fn past_the_map(
        &self,
        source_commits: &BTreeMap<String, SourceCommits>,
        listing: &Metadata,
    ) -> BTreeMap<TopicPartition, i32> {
        let state = self.context.map.state();
        let fresh = source_commits.values().filter(|on_source| on_source.stale.is_none());
        let ahead = fresh.flat_map(|on_source| each_commit(&on_source.commits)).filter(|(partition, topic, commit)| {
            let maps = state.maps_from(partition).filter(|(_, map)| agree(map.source_id, topic.topic_id));
            maps.filter_map(|(_, map)| map.runs.last())
                .map(|last| last.source_end())
                .max()
                .is_some_and(|end| end < commit.offset)
        });
        ahead.filter_map(|(partition, ..)| Some((partition.clone(), epoch_of(listing, &partition)?))).collect()
    }
}

fn maps_of<'a>(state: &'a MapState, partition: &'a TopicPartition, id: Option<TopicId>) -> SmallVec<[&'a Runs; 1]> {
    state.maps_from(partition).filter(|(_, map)| agree(map.source_id, id)).map(|(_, map)| &map.runs).collect()
}

/// The commit's own epoch. For a new one that has none and lies beyond the `maps`, those in which its last record may be.
pub fn epochs_to_ask(commit: &SourceCommit, current: i32, maps: &[&Runs]) -> Range<i32> {
    if let Some(epoch) = commit.latest_epoch() {
        return epoch..epoch.saturating_add(1);
    }
    let behind = maps.iter().filter(|map| map.last().is_none_or(|last| last.source_end() < commit.offset));
    let mapped = behind.map(|map| map.epochs().last().map_or(0, |last| last.0)).min().or(maps.is_empty().then_some(0));
    mapped.map_or(current, |mapped| mapped.max(current - MOST_EPOCHS_ASKED))..current
}

/// Notes in a commit that was just fetched where the log, now in the epoch `current`, has cut it. `maps` are of its copies.
pub fn note_cut(ends: &EpochEnds, partition: &TopicPartition, current: i32, maps: &[&Runs], commit: &mut SourceCommit) {
    if maps.iter().any(|map| map.could_not_cut_again(commit)) {
        return;
    }
    if commit.latest_epoch().is_none() {
        let next_start = |epoch| Some(EpochStart(epoch + 1, ends.end_of(partition, epoch)?));
        let mut starts = epochs_to_ask(commit, current, maps).rev().filter_map(next_start);
        commit.newer_from = starts.find(|start| start.1 < commit.offset);
    }
    note_sources_answer(ends, partition, current, commit);
    let lacks_epoch = commit.leader_epoch.is_some_and(|epoch| ends.lacks(partition, epoch));
    maps.iter().for_each(|map| map.lower_cut(commit, lacks_epoch));
}

fn note_sources_answer(ends: &EpochEnds, partition: &TopicPartition, current: i32, commit: &mut SourceCommit) {
    let Some(epoch) = commit.latest_epoch() else {
        commit.seen_in = Some(current);
        return;
    };
    // A broker that lags may not have heard of an epoch that we saw elsewhere.
    if commit.leader_epoch.is_none() && epoch > current {
        return;
    }
    match ends.intact_to(partition, commit.offset, epoch) {
        // Retention moves an old epoch's end up, so the lowest answer stands. But 0 may have come from
        // a former leader, to which the epoch was foreign.
        Ok(end) => {
            let earlier = commit.cut.filter(|cut| *cut > 0);
            commit.cut = earlier.into_iter().chain((end < commit.offset).then_some(end)).min();
        }
        // No record is copied from a leader that does not answer, so the map's own epochs are current.
        Err(error) => tracing::debug!("cannot hold a commit against the epochs of {partition}: {error}"),
    }
}
