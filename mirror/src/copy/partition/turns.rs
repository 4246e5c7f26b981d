//! A partition's side of a rate limit: what it has to copy, and what it does with its turn.

use std::time::Instant;

use super::reading::Intake;
use super::{CopyState, PartitionCopy, Phase};
use crate::copy::task::{Demand, TaskState, Turn};

/// What the latest fetch says of the sizes in a log.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    per_offset: usize,
    batch: usize,
}

impl Sizes {
    pub const GUESSED: Self = Self { per_offset: 1 << 10, batch: 0 };

    pub fn seen(bytes: usize, offsets: i64, batch: usize) -> Self {
        Self { per_offset: bytes.div_ceil(offsets.max(1) as usize), batch }
    }
}

impl PartitionCopy {
    pub fn take_turn(&mut self, mut turn: Turn, task: &mut TaskState, now: Instant) {
        let filled_bytes = self.fill_gap(task, now);
        let (Phase::Copying(state), Some(limiter)) = (&mut self.phase, &mut task.rate_limiter) else { return };
        let is_ready = state.job.is_none() && !state.has_uncut_input();
        if let Some(bytes) = filled_bytes {
            limiter.charge(&mut turn, bytes, now);
        } else if let Some(fetched) = state.input.pop_front_if(|_| is_ready) {
            // Preparing may take a while, and others' turns must not come meanwhile as if this one were free.
            limiter.charge(&mut turn, fetched.size().min(limiter.step_bytes().max(fetched.first_batch_size())), now);
            state.turn = Some(turn);
            self.prepare(fetched, task, now);
        }
        self.advance(task, now);
    }

    /// Takes the place in line that fits. `can_send` says that nothing else keeps its next input back.
    pub(super) fn line_up(&mut self, intake: Intake, can_send: bool, task: &mut TaskState) -> Intake {
        let (Phase::Copying(state), Some(limiter)) = (&self.phase, &mut task.rate_limiter) else { return intake };
        let (partition, demand) = (&self.route.source, state.demand(self.bounds.map_or(0, |bounds| bounds.stable)));
        if can_send && intake != Intake::Closed {
            if !limiter.wait_to_send(partition, demand) {
                self.shed(task);
            }
            Intake::Closed
        } else if intake == Intake::Open && state.input.is_empty() {
            if limiter.may_fetch(partition, demand) {
                return Intake::Open;
            }
            // It has opened, and the fetch that would show that all is well may be long in coming.
            self.blocked.take_if(|blocked| blocked.at.is_none());
            Intake::Closed
        } else {
            limiter.forget(partition);
            intake.max(Intake::Full)
        }
    }
}

impl CopyState {
    fn demand(&self, end: i64) -> Demand {
        let (fetched_bytes, offsets) = (self.input_bytes(), (end - self.prepared.offset).max(0) as usize);
        Demand {
            owed_bytes: offsets.saturating_mul(self.sizes.per_offset).max(fetched_bytes),
            fetched_bytes,
            batch_bytes: self.input.front().map_or(self.sizes.batch, |next| next.first_batch_size()),
        }
    }
}
