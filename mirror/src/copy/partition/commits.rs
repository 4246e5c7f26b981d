//! When a partition's progress has to be committed, and what waits until it is.

use std::time::Instant;

use super::{AssignmentState, CommitState, PartitionCopy, Phase};
use crate::copy::commit::PartitionCommit;
use crate::copy::task::TaskState;
use crate::state::map::Route;

impl PartitionCopy {
    /// Has a closed partition's progress committed, and lets one that is leaving go once it is.
    pub(super) fn commit_or_go(&mut self, task: &mut TaskState) {
        let is_leaving = self.assignment != AssignmentState::Assigned;
        if let Some(claim) = self.progress.as_mut().and_then(|progress| progress.claim.as_mut())
            && is_leaving
            && !claim.released
        {
            (claim.released, self.commit.changed) = (true, true);
        }
        // Others may write any amount during a long rest, and the next opening need not look through it.
        let rests = (is_leaving || self.orders.is_marked || task.paused) && task.transaction.is_none();
        if let Some(progress) = self.progress.as_mut().filter(|it| rests && !it.settled && self.writes.are_settled()) {
            (progress.settled, self.commit.changed) = (true, true);
        }
        if self.commit.changed {
            task.schedule.committing.want();
        } else if is_leaving && self.is_stored() {
            self.assignment = AssignmentState::Gone;
            task.syncs.iter_mut().for_each(|syncs| syncs.forget(&self.route.source));
        }
    }

    pub fn has_changed(&self) -> bool {
        self.commit.changed
    }

    pub fn is_committing(&self) -> bool {
        self.commit.committing
    }

    pub fn begin_commit(&mut self, task: &mut TaskState) -> Option<PartitionCommit> {
        let progress = self.progress.clone()?;
        self.commit = CommitState { changed: false, committing: true };
        task.syncs.iter_mut().for_each(|syncs| syncs.settle(&self.route.source));
        Some(PartitionCommit { route: self.route.clone(), progress })
    }

    pub fn on_committed(&mut self, has_failed: bool, task: &mut TaskState, now: Instant) {
        let changed = self.commit.changed || (has_failed && self.progress.is_some());
        self.commit = CommitState { changed, committing: false };
        match self.phase {
            Phase::Starting(..) if self.is_stored() => self.begin_copying(task, now),
            Phase::Closed { .. } => {
                task.schedule.open_by(now);
                self.commit_or_go(task);
            }
            _ => {}
        }
    }

    /// The task's transaction is given up, and with it all progress since the last commit.
    pub fn on_aborted(&mut self, now: Instant) {
        (self.progress, self.commit) = (None, CommitState::default());
        if self.assignment == AssignmentState::Leaving {
            self.assignment = AssignmentState::Gone;
        }
        if !matches!(self.phase, Phase::Closed { .. }) {
            self.phase = Phase::Closed { retry_at: now };
        }
    }

    /// The comparison after a crash reads the target from our last copy on. Where others write to that topic and we
    /// have little to write, the point is moved up, so that the reading stays short. Gives the route to ask about.
    pub fn begin_locating(&mut self, task: &TaskState) -> Option<Route> {
        let is_wanted = task.transaction.is_none() || self.has_target_without_id();
        let may_locate = is_wanted && !self.scatters() && self.blocked.is_none();
        let (Phase::Copying(state), true) = (&mut self.phase, may_locate) else { return None };
        state.is_locating = true;
        Some(self.route.clone())
    }

    fn has_target_without_id(&self) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.map.target_id.is_none())
    }

    pub fn on_located(&mut self, end: i64, task: &mut TaskState, now: Instant) {
        // With no id and no epoch, only its end shows that an idle copy was made again or has lost its tail.
        let is_short = self.progress.as_ref().and_then(|it| it.target_offset).is_some_and(|offset| end < offset);
        let is_idle = matches!(self.phase, Phase::Copying(_)) && task.is_idle(&self.route.source);
        if is_short && is_idle && self.has_target_without_id() && self.target_log.is_short_twice(end) {
            return self.revalidate(task, now);
        }
        if self.keeps_offsets() {
            let is_long = self.progress.as_ref().and_then(|it| it.target_offset).is_some_and(|offset| end > offset);
            // Somebody else has written, which opening it again reports.
            if is_long && is_idle {
                self.revalidate(task, now);
            }
            return;
        }
        // With nothing in flight, whatever we write from now on lands at or past that end.
        if is_idle
            && task.transaction.is_none()
            && let (Phase::Copying(state), Some(progress)) = (&mut self.phase, &mut self.progress)
            && std::mem::take(&mut state.is_locating)
            && progress.target_offset.is_some_and(|offset| offset < end)
        {
            progress.map.note_gap_before(end, 0);
            (progress.target_offset, self.commit.changed) = (Some(end), true);
        }
    }
}
