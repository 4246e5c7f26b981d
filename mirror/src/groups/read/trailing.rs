//! A running mirror stores its map every few seconds, so the newest commit of a healthy consumer lies past the map's
//! end. That says nothing about the copy, and whoever asks for an answer waits for the map instead.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::CommitReader;
use crate::groups::commits::{GROUPS_PER_BATCH, SourceCommits, each_commit};
use crate::groups::translate::positions;
use crate::state::map::{Inexact, Route, SourceCommit};

/// Room for the `offset.flush.interval.ms` of Kafka's sample worker file, 10 s.
pub const MAP_PATIENCE: Duration = Duration::from_secs(12);
const POLL: Duration = Duration::from_millis(250);
/// A group that is really ahead of the copy must not slow down every look at its flow.
const GIVEN_UP_FOR: Duration = Duration::from_mins(1);

/// When a wait for each group last ran out, by map topic and group. Clones refer to the same state.
#[derive(Clone, Default)]
pub(crate) struct GivenUp(Arc<Mutex<HashMap<(String, String), Instant>>>);

impl GivenUp {
    fn recent(&self) -> MutexGuard<'_, HashMap<(String, String), Instant>> {
        let mut groups = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        groups.retain(|_, at| at.elapsed() < GIVEN_UP_FOR);
        groups
    }
}

impl CommitReader {
    /// Waits until the maps have reached the commits, for [`MAP_PATIENCE`] at most.
    pub async fn await_maps(&self, source_commits: &mut BTreeMap<String, SourceCommits>) {
        let (deadline, key) =
            (Instant::now() + MAP_PATIENCE, |group: &str| (self.context.map.name().into(), group.into()));
        let mut waiting = Vec::from_iter(source_commits.keys().cloned());
        {
            let given_up = self.given_up.recent();
            waiting.retain(|group| !given_up.contains_key(&key(group)));
        }
        loop {
            waiting.retain(|group| source_commits.get(group).is_some_and(|it| self.is_past_map(it)));
            if waiting.is_empty() || Instant::now() >= deadline {
                self.given_up.recent().extend(waiting.iter().map(|group| (key(group), Instant::now())));
                return;
            }
            sleep(POLL).await;
            for batch in waiting.chunks(GROUPS_PER_BATCH) {
                let mut batch = batch.iter().filter_map(|group| source_commits.remove_entry(group)).collect();
                self.reconsider(&mut batch).await;
                source_commits.extend(batch);
            }
        }
    }

    /// Brings the positions that are stored with commits up to date with the maps. One that cannot be stays as it is.
    pub async fn reconsider(&self, source_commits: &mut BTreeMap<String, SourceCommits>) {
        let is_placed = |it: &SourceCommits| each_commit(&it.commits).any(|(.., commit)| commit.placed.is_some());
        if source_commits.values().any(is_placed)
            && let Err(error) = self.opposite.annotate(source_commits).await
        {
            tracing::debug!("cannot read the opposite flow's map again: {error}");
        }
    }

    /// Whether a map that still grows has yet to reach one of the commits.
    pub fn is_past_map(&self, on_source: &SourceCommits) -> bool {
        let state = self.context.map.state();
        let is_past = |source, commit: &SourceCommit| {
            let inexact = commit.placed.as_ref().map(|placed| placed.position_there.inexact);
            let Ok((target, map)) = positions::route(&self.context.settings.flow, &state, &source) else {
                return false;
            };
            let is_ahead = match (inexact, map.and_then(|map| map.runs.last().map(|last| (map, last)))) {
                (Some(Some(Inexact::PastOppositeMap)), _) => return true,
                (Some(inexact), _) => inexact == Some(Inexact::AheadOfCopy),
                (None, Some((map, last))) => map.runs.divergence(commit).is_none() && commit.offset > last.source_end(),
                (None, None) => false,
            };
            is_ahead && state.is_copying(&Route { source, target })
        };
        let mut commits = each_commit(&on_source.commits);
        on_source.stale.is_none() && commits.any(|(source, _, commit)| is_past(source, commit))
    }
}
