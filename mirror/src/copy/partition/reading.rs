//! From a fetch to the writer.

use std::time::Instant;

use tain_kafka::reader::{ReadEvent, Reader};
use tain_kafka::writer::Destination;
use tain_kafka::{TopicPartition, epoch_millis};

use super::invariants::Invariants;
use super::turns::Sizes;
use super::{PartitionCopy, Phase};
use crate::copy::batches::{FetchedBatches, OutgoingBatch, PreparedBatches};
use crate::copy::blockage::Blockage;
use crate::copy::task::{Command, TaskState};
use crate::state::map::Route;

/// Whether a partition can take another fetch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Intake {
    Open,
    /// It can take only the one that is under way.
    Full,
    Closed,
}

/// A single late fetch may be a pause of the broker.
const STARVED_BEFORE_GROWING: u8 = 2;

impl PartitionCopy {
    pub fn on_read(&mut self, event: ReadEvent, task: &mut TaskState, now: Instant) {
        let (Phase::Copying(state), partition) = (&mut self.phase, &self.route.source) else { return };
        match event {
            ReadEvent::Fetched { offsets, batches, is_verified, aborted, bounds } => {
                state.read_trouble = None;
                self.blocked.take_if(|blocked| blocked.at.is_none());
                // A reply that only points to a follower has no bounds.
                self.bounds = Some(bounds).filter(|bounds| bounds.end >= 0).or(self.bounds);
                self.meter.fetched_at = epoch_millis();
                state.is_unserved &= batches.is_empty() && offsets.end < bounds.stable;
                if batches.is_empty() {
                    return;
                }
                let is_behind = offsets.end < bounds.stable;
                task.transaction.iter_mut().filter(|_| is_behind).for_each(|transaction| transaction.on_backlog(now));
                // A larger fetch takes memory, and helps only if the writer ran out while the source had more.
                let ran_out = || match state.merging {
                    true => task.writer.unsent_bytes(partition) == 0,
                    false => task.writer.is_idle(partition),
                };
                let is_starved = state.is_behind
                    && state.job.is_none()
                    && ran_out()
                    && batches.len() > task.reader.fetch_bytes(partition) / 2;
                state.starved_fetches = if is_starved { state.starved_fetches.saturating_add(1) } else { 0 };
                state.is_behind = is_behind;
                if state.starved_fetches >= STARVED_BEFORE_GROWING {
                    task.reader.grow(partition);
                }
                let fetched = FetchedBatches::new(batches, offsets.start, aborted).verified(is_verified);
                if task.rate_limiter.is_some() {
                    state.sizes = Sizes::seen(fetched.size(), offsets.end - offsets.start, fetched.first_batch_size());
                }
                state.input.push_back(fetched);
                if let Some(intake) = self.prepare_input(task, now) {
                    task.reader.set_paused(&self.route.source, intake != Intake::Open);
                }
            }
            ReadEvent::Retrying(cause) => {
                let since = state.read_trouble.take().map_or(now, |(since, _)| since);
                state.read_trouble = Some((since, cause));
            }
            ReadEvent::Invalid => self.run_dry(None, task, now),
            ReadEvent::Refused(code) => {
                let blockage = Blockage::unreadable(state.prepared.offset, code);
                self.run_dry(Some(blockage), task, now);
            }
        }
    }

    pub fn on_unserved(&mut self) {
        self.phase.open_mut().into_iter().for_each(|state| state.is_unserved = true);
    }

    /// Moves the input on, and lets the reader go on once there is room.
    pub fn advance(&mut self, task: &mut TaskState, now: Instant) {
        match self.prepare_input(task, now) {
            Some(Intake::Open) => task.reader.set_paused(&self.route.source, false),
            Some(Intake::Closed) => task.reader.set_paused(&self.route.source, true),
            // A pause would throw away the reply that is under way, so it waits until that has come.
            Some(Intake::Full) | None => {}
        }
    }

    /// Prepares input while the writer has room for it. `None` says that the partition is not copying.
    fn prepare_input(&mut self, task: &mut TaskState, now: Instant) -> Option<Intake> {
        let room = task.reader.fetch_bytes(&self.route.source).max(Reader::LEAST_FETCH_BYTES);
        loop {
            if let Some(intake) = self.await_gap(room, task, now) {
                return Some(intake);
            }
            let unsent = task.writer.unsent_bytes(&self.route.source);
            let Phase::Copying(state) = &mut self.phase else { return None };
            // What waits for a slow target would follow at once, whatever a rate limit says.
            let is_ready = state.job.is_none() && unsent < room.min(task.step_bytes());
            if is_ready && state.has_uncut_input() {
                self.cut_input(task, now);
                continue;
            }
            let can_send = is_ready && state.input.front().is_some_and(|next| self.echo_filter.passes(next, now));
            let can_send = state.has_schemas(&self.route.source, task) && can_send;
            if self.echo_filter.wants_read() {
                task.schedule.finding_echoes.want();
            }
            if let Some(fetched) = state.input.pop_front_if(|_| can_send && task.rate_limiter.is_none()) {
                self.prepare(fetched, task, now);
                continue;
            }
            let intake = match state.stalled {
                true => Intake::Closed,
                false if unsent + state.input_bytes() >= room => Intake::Full,
                false => Intake::Open,
            };
            return Some(self.line_up(intake, can_send, task));
        }
    }

    pub(super) fn prepare(&mut self, fetched: FetchedBatches, task: &mut TaskState, now: Instant) {
        let Phase::Copying(state) = &mut self.phase else { return };
        if let Err(violation) = Invariants::check_fetch(fetched.from(), state.prepared.offset) {
            return self.on_violation(&violation, task, now);
        }
        let job = *state.job.insert(task.next_job());
        let rules = self.rules(task, task.step_bytes());
        if fetched.is_light(&rules) {
            self.send(fetched.prepare(&rules), task, now);
        } else {
            task.commands.push(Command::Prepare { partition: self.route.source.clone(), job, fetched, rules });
        }
    }

    pub fn on_prepared(&mut self, job: u64, prepared: PreparedBatches, task: &mut TaskState, now: Instant) {
        if self.phase.open().is_some_and(|state| state.job == Some(job)) {
            self.send(prepared, task, now);
            self.advance(task, now);
        }
    }

    fn send(&mut self, prepared: PreparedBatches, task: &mut TaskState, now: Instant) {
        let (Phase::Copying(state), Some(progress)) = (&mut self.phase, &mut self.progress) else { return };
        let PreparedBatches { batches, end, epochs, rest, fault } = prepared;
        if let Err(blockage) = state.check_whole(&batches, end.offset) {
            return self.run_dry(Some(blockage), task, now);
        }
        // A cut has noted them already, and knows where they begin among the fillers.
        if state.equal_offsets.is_none() {
            epochs.into_iter().for_each(|epoch| progress.map.runs.note_epoch(epoch));
        }
        if let Err(violation) = self.invariants.sending(&batches, progress) {
            return self.on_violation(&violation, task, now);
        }
        if let (Some(mut turn), Some(limiter)) = (state.turn.take(), &mut task.rate_limiter) {
            limiter.charge(&mut turn, batches.iter().map(|it| it.batch.size()).sum(), now);
        }
        let (Route { source, target }, read_at) = (&self.route, epoch_millis());
        for OutgoingBatch { batch, source_offsets } in batches {
            self.meter.read(&batch, read_at);
            state.routed.extend(source_offsets.topic.clone());
            let topic = source_offsets.topic.clone().unwrap_or_else(|| target.clone());
            let to = Destination {
                partition: TopicPartition::new(topic, source.partition),
                topic_id: progress.map.target_id,
            };
            task.writer.push(source, to, batch, source_offsets);
        }
        state.job = None;
        if end.offset > state.prepared.offset {
            state.prepared = end;
        }
        rest.into_iter().for_each(|rest| state.input.push_front(rest));
        match fault {
            Some(blockage) => self.run_dry(Some(blockage), task, now),
            None => self.settle(task, now),
        }
    }

    /// Drops whatever no broker has seen yet, to be fetched again.
    pub(super) fn shed(&mut self, task: &mut TaskState) {
        let kept = task.writer.shed(&self.route.source, &task.settings.budget).map(|source_offsets| source_offsets.end);
        if let (Some(position), Some(state)) = (kept.or(self.position()), self.phase.open_mut()) {
            state.drop_input();
            state.prepared = position;
            self.invariants.shed(position.offset);
            task.reader.seek(&self.route.source, position);
        }
    }
}
