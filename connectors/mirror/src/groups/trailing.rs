//! A running mirror stores its map every few seconds, so the newest commit of a healthy consumer lies past the map's
//! end. That says nothing about the copy, and whoever asks for an answer waits for the map instead.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{GROUPS_PER_BATCH, Groups, Standing, translate};
use crate::offset_map::{Inexact, Route, SourceCommit};

/// Room for the `offset.flush.interval.ms` of Kafka's sample worker file, 10 s.
pub(crate) const MAP_PATIENCE: Duration = Duration::from_secs(12);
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

impl Groups {
    /// Waits until the maps have reached the commits, for [`MAP_PATIENCE`] at most.
    pub async fn await_maps(&self, standings: &mut BTreeMap<String, Standing>) {
        let (deadline, key) = (Instant::now() + MAP_PATIENCE, |group: &str| (self.map.name().into(), group.into()));
        let mut waiting = Vec::from_iter(standings.keys().cloned());
        {
            let given_up = self.given_up.recent();
            waiting.retain(|group| !given_up.contains_key(&key(group)));
        }
        loop {
            waiting.retain(|group| standings.get(group).is_some_and(|it| self.is_past_map(it)));
            if waiting.is_empty() || Instant::now() >= deadline {
                self.given_up.recent().extend(waiting.iter().map(|group| (key(group), Instant::now())));
                return;
            }
            sleep(POLL).await;
            for batch in waiting.chunks(GROUPS_PER_BATCH) {
                let mut batch = batch.iter().filter_map(|group| standings.remove_entry(group)).collect();
                self.reconsider(&mut batch).await;
                standings.extend(batch);
            }
        }
    }

    /// Brings the positions that are stored with commits up to date with the maps. One that cannot be stays as it is.
    pub(crate) async fn reconsider(&self, standings: &mut BTreeMap<String, Standing>) {
        let is_placed = |it: &Standing| translate::each_commit(&it.commits).any(|(.., commit)| commit.placed.is_some());
        if standings.values().any(is_placed)
            && let Err(error) = self.ask_opposite(standings).await
        {
            tracing::debug!("cannot read the opposite flow's map again: {error}");
        }
    }

    /// Whether a map that still grows has yet to reach one of the commits.
    pub(crate) fn is_past_map(&self, standing: &Standing) -> bool {
        let state = self.map.state();
        let is_past = |source, commit: &SourceCommit| {
            let inexact = commit.placed.as_ref().map(|placed| placed.spot.inexact);
            let Ok((target, map)) = translate::route(&self.settings.flow, &state, &source) else { return false };
            let is_ahead = match (inexact, map.and_then(|map| map.runs.last().map(|last| (map, last)))) {
                (Some(Some(Inexact::PastOppositeMap)), _) => return true,
                (Some(inexact), _) => inexact == Some(Inexact::AheadOfCopy),
                (None, Some((map, last))) => map.runs.divergence(commit).is_none() && commit.offset > last.source_end(),
                (None, None) => false,
            };
            is_ahead && state.is_copying(&Route { source, target })
        };
        let mut commits = translate::each_commit(&standing.commits);
        standing.stale.is_none() && commits.any(|(source, _, commit)| is_past(source, commit))
    }
}
