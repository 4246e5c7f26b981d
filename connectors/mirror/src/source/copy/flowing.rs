//! What happens to an open lane's batches, from the fetch to the acknowledgement.

use std::time::Instant;

use tain_kafka::reader::{ReadEvent, Reader};
use tain_kafka::writer::{Destination, Receipt, WriteEvent};
use tain_kafka::{ErrorCode, TopicPartition, epoch_millis};

use super::classify::Bisection;
use super::invariants::Invariants;
use super::lane::{Lane, Phase};
use super::life::Closing;
use super::{Blockage, Cargo, Command, Copier, Fetched, Piece, Prepared, Rules};
use crate::offset_map::LastWrite;

/// Whether a lane can take another fetch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Intake {
    Open,
    Full,
    Stalled,
}

impl Copier {
    pub(super) fn on_read(&mut self, partition: &TopicPartition, event: ReadEvent, now: Instant) {
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        let Phase::Copying(flow) = &mut lane.phase else { return };
        match event {
            ReadEvent::Fetched { from, batches, aborted, bounds } => {
                flow.read_trouble = None;
                lane.blocked.take_if(|blocked| blocked.at.is_none());
                // A reply that only points to a follower has no bounds.
                lane.bounds = Some(bounds).filter(|bounds| bounds.end >= 0).or(lane.bounds);
                lane.meter.fetched_at = epoch_millis();
                if batches.is_empty() {
                    return;
                }
                let is_behind = self.reader.position(partition).is_some_and(|at| at.offset < bounds.stable);
                if is_behind {
                    self.last_behind = Some(now);
                }
                // A larger fetch takes memory, and helps only if the writer ran out while the source had more.
                let ran_out = match flow.merging {
                    true => self.writer.unsent_bytes(partition) == 0,
                    false => self.writer.is_idle(partition),
                };
                let starved = std::mem::replace(&mut flow.is_behind, is_behind) && flow.job.is_none() && ran_out;
                if starved && batches.len() > self.reader.fetch_bytes(partition) / 2 {
                    self.reader.grow(partition);
                }
                flow.input.push_back(Fetched::new(batches, from, aborted));
                if let Some(intake) = self.prepare_input(partition, now) {
                    self.reader.set_paused(partition, intake != Intake::Open);
                }
            }
            ReadEvent::Retrying(cause) => {
                let since = flow.read_trouble.take().map_or(now, |(since, _)| since);
                flow.read_trouble = Some((since, cause));
            }
            ReadEvent::Invalid => self.run_dry(partition, None, now),
            ReadEvent::Refused(code) => {
                let blockage = Blockage::unreadable(flow.prepared.offset, code);
                self.run_dry(partition, Some(blockage), now);
            }
        }
    }

    /// Moves a lane's input on, and lets the reader go on once there is room.
    pub(super) fn pump(&mut self, partition: &TopicPartition, now: Instant) {
        match self.prepare_input(partition, now) {
            Some(Intake::Open) => self.reader.set_paused(partition, false),
            Some(Intake::Stalled) => self.reader.set_paused(partition, true),
            // A pause would throw away the reply that is under way, so it waits until that has come.
            Some(Intake::Full) | None => {}
        }
    }

    /// Prepares input while the writer has room for it. `None` says that the lane is not copying.
    fn prepare_input(&mut self, partition: &TopicPartition, now: Instant) -> Option<Intake> {
        let room = self.reader.fetch_bytes(partition).max(Reader::LEAST_FETCH_BYTES);
        loop {
            let unsent = self.writer.unsent_bytes(partition);
            let Lane { phase: Phase::Copying(flow), screen, .. } = self.lanes.get_mut(partition)? else { return None };
            let ready = flow.job.is_none() && unsent < room;
            let next = flow.input.pop_front_if(|fetched| ready && screen.passes(fetched, now));
            if screen.wants_read() {
                self.screening.want();
            }
            let Some(fetched) = next else {
                let waiting = unsent + flow.input.iter().map(Fetched::size).sum::<usize>();
                return Some(match flow.stalled {
                    true => Intake::Stalled,
                    false if waiting >= room => Intake::Full,
                    false => Intake::Open,
                });
            };
            if let Err(violation) = Invariants::check_fetch(fetched.from(), flow.prepared.offset) {
                self.on_violation(partition, &violation, now);
                return None;
            }
            self.next_job += 1;
            flow.job = Some(self.next_job);
            let rules = self.rules(partition)?;
            if fetched.is_light(&rules) {
                self.take_prepared(partition, fetched.prepare(&rules), now);
            } else {
                self.commands.push(Command::Prepare {
                    partition: partition.clone(),
                    job: self.next_job,
                    fetched,
                    rules,
                });
            }
        }
    }

    pub(super) fn rules(&self, partition: &TopicPartition) -> Option<Rules> {
        let smooth_bytes = self.pace.as_ref().map_or(usize::MAX, |pace| pace.smooth_bytes());
        self.lanes.get(partition).map(|lane| lane.rules(&self.settings, smooth_bytes))
    }

    pub(super) fn on_prepared(&mut self, partition: &TopicPartition, job: u64, prepared: Prepared, now: Instant) {
        if self.lanes.get(partition).and_then(|lane| lane.flow()).is_some_and(|flow| flow.job == Some(job)) {
            self.take_prepared(partition, prepared, now);
            self.pump(partition, now);
        }
    }

    fn take_prepared(&mut self, partition: &TopicPartition, prepared: Prepared, now: Instant) {
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        let (Phase::Copying(flow), Some(ledger)) = (&mut lane.phase, &mut lane.ledger) else { return };
        let Prepared { pieces, end, epochs, rest, fault } = prepared;
        epochs.into_iter().for_each(|epoch| ledger.map.runs.note_epoch(epoch));
        if let Err(violation) = lane.invariants.sending(&pieces, ledger) {
            return self.on_violation(partition, &violation, now);
        }
        let read_at = epoch_millis();
        for Piece { batch, cargo } in pieces {
            lane.meter.read(&batch, read_at);
            flow.routed.extend(cargo.topic.clone());
            let topic = cargo.topic.clone().unwrap_or_else(|| lane.route.target.clone());
            let to = Destination {
                partition: TopicPartition::new(topic, partition.partition),
                topic_id: ledger.map.target_id,
            };
            self.writer.push(partition, to, batch, cargo);
        }
        flow.job = None;
        if end.offset > flow.prepared.offset {
            flow.prepared = end;
        }
        rest.into_iter().for_each(|rest| flow.input.push_front(rest));
        match fault {
            Some(blockage) => self.run_dry(partition, Some(blockage), now),
            None => self.settle(partition, now),
        }
    }

    /// The writer is already past all of `events`, so its being idle means nothing until the last is handled.
    pub(super) fn on_written(&mut self, events: Vec<(TopicPartition, WriteEvent<Cargo>)>, now: Instant) {
        let mut events = events.into_iter().peekable();
        while let Some((partition, event)) = events.next() {
            self.on_write(&partition, event, now);
            if events.peek().is_none_or(|(next, _)| *next != partition) {
                self.settle(&partition, now);
                self.pump(&partition, now);
            }
        }
    }

    fn on_write(&mut self, partition: &TopicPartition, event: WriteEvent<Cargo>, now: Instant) {
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        match event {
            WriteEvent::Acknowledged { tag, receipt } => {
                lane.meter.acknowledged(&tag, receipt.bytes, epoch_millis());
                self.totals.count(&tag, receipt.bytes);
                self.on_acknowledged(partition, &tag, receipt, now);
            }
            WriteEvent::Retrying(cause) => match &mut lane.phase {
                // Whoever opens the partition next finds out what became of the batch.
                Phase::Draining { until: Some(_), .. } => self.close(partition, Closing::Asked, now),
                Phase::Copying(flow) | Phase::Draining { flow, .. } => flow.write_trouble = Some(cause),
                _ => {}
            },
            WriteEvent::Rejected { tag, bytes, code, detail } => {
                self.on_rejected(partition, &tag, bytes, code, detail.as_deref(), now);
            }
            WriteEvent::Doubtful(cause) => {
                lane.writes.doubt();
                self.doom(|| format!("partition {partition}: {cause}"));
                self.close(partition, Closing::Upset(format!("a write has an unknown outcome: {cause}")), now);
            }
            // The coordinator has timed the transaction out, or given its id to another task.
            WriteEvent::Fenced if self.transactions.is_some() => self.doom(|| "the producer was fenced".to_owned()),
            WriteEvent::Fenced => self.disown(partition, now),
        }
    }

    fn on_acknowledged(&mut self, partition: &TopicPartition, cargo: &Cargo, receipt: Receipt, now: Instant) {
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        lane.writes.use_epoch();
        let (Phase::Copying(flow) | Phase::Draining { flow, .. }, Some(ledger)) = (&mut lane.phase, &mut lane.ledger)
        else {
            return;
        };
        (flow.write_trouble, flow.stalled) = (None, false);
        let offset = receipt.offset.filter(|_| cargo.topic.is_none());
        let source_start = lane.bounds.map_or(0, |bounds| bounds.start);
        if let Some(offset) = offset.filter(|offset| Some(*offset) < ledger.target_offset) {
            return self.on_target_cut(partition, offset, now);
        }
        if let Err(violation) = lane.invariants.acknowledged(cargo, offset.is_some()) {
            return self.on_violation(partition, &violation, now);
        }
        if let Some(offset) = offset {
            let records = cargo.records() as i32;
            ledger.last_write =
                (receipt.sequence >= 0).then(|| LastWrite::of(receipt.producer, receipt.sequence, records));
            lane.target_log.acknowledged(ledger, offset, &receipt, now);
            let transaction = self.transactions.as_ref().and_then(|transactions| transactions.opened_at);
            let earlier = std::mem::replace(&mut flow.last_transaction, transaction);
            ledger.map.note_gap_before(offset, i64::from(earlier.is_some() && earlier != transaction));
        }
        ledger.copied(&cargo.spans, cargo.end, offset);
        ledger.map.runs.forget_before(source_start, receipt.log_start);
        if let (Some(syncs), Some(offset)) = (&mut self.syncs, offset) {
            syncs.acknowledged(partition, cargo, offset);
        }
        let topic = cargo.topic.as_ref().unwrap_or(&lane.route.target);
        if !self.written.contains(topic) {
            self.written.insert(topic.clone());
        }
        lane.progressed();
    }

    /// With nothing left to acknowledge, the position passes what was dropped, and a drain is over.
    fn settle(&mut self, partition: &TopicPartition, now: Instant) {
        if !self.writer.is_open(partition) || !self.writer.is_idle(partition) {
            return;
        }
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        if let (Some(prepared), Some(ledger)) = (lane.flow().map(|flow| flow.prepared), &mut lane.ledger)
            && ledger.passed(prepared)
        {
            lane.progressed();
        }
        if let Phase::Draining { until, blockage, .. } = &mut lane.phase {
            let closing = match blockage.take() {
                Some(blockage) => Closing::Blocked(blockage),
                None if until.is_some() => Closing::Asked,
                None => Closing::Upset("the source does not hold the position".to_owned()),
            };
            self.close(partition, closing, now);
        }
    }

    /// Stops reading, and closes the lane once the writer has sent all that it has.
    pub(super) fn run_dry(&mut self, partition: &TopicPartition, blockage: Option<Blockage>, now: Instant) {
        self.begin_draining(partition, None, blockage, now);
        self.settle(partition, now);
    }

    /// Stops reading, and closes the lane once the batches in flight are back, or at `until`.
    pub(super) fn drain(&mut self, partition: &TopicPartition, until: Instant, now: Instant) {
        if self.lanes.get(partition).and_then(|lane| lane.flow()).is_some_and(|flow| flow.write_trouble.is_some()) {
            return self.close(partition, Closing::Asked, now);
        }
        self.begin_draining(partition, Some(until), None, now);
        self.shed(partition);
        self.settle(partition, now);
    }

    fn begin_draining(
        &mut self,
        partition: &TopicPartition,
        until: Option<Instant>,
        blockage: Option<Blockage>,
        now: Instant,
    ) {
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        self.reader.remove(partition);
        lane.phase = match std::mem::replace(&mut lane.phase, Phase::Closed { retry_at: now }) {
            Phase::Copying(mut flow) | Phase::Draining { mut flow, until: None, .. } => {
                flow.drop_input();
                Phase::Draining { flow, until, blockage }
            }
            other => other,
        };
    }

    /// Drops whatever no broker has seen yet, to be fetched again.
    pub(super) fn shed(&mut self, partition: &TopicPartition) {
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        let kept = self.writer.shed(partition, &self.settings.budget).map(|cargo| cargo.end);
        if let (Some(position), Some(flow)) = (kept.or(lane.position()), lane.flow_mut()) {
            flow.drop_input();
            flow.prepared = position;
            lane.invariants.shed(position.offset);
            self.reader.seek(partition, position);
        }
    }

    fn on_rejected(
        &mut self,
        partition: &TopicPartition,
        cargo: &Cargo,
        bytes: usize,
        code: ErrorCode,
        detail: Option<&str>,
        now: Instant,
    ) {
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        let too_large = matches!(code, ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE);
        if too_large {
            let lower = bytes / 4 * 3;
            lane.limits.learned = Some(lane.limits.learned.map_or(lower, |learned| learned.min(lower)));
        }
        let one_record_may_be_at_fault = too_large
            || matches!(code, ErrorCode::INVALID_RECORD | ErrorCode::CORRUPT_MESSAGE | ErrorCode::INVALID_TIMESTAMP);
        let closing = if one_record_may_be_at_fault && cargo.records() > 1 {
            lane.limits.bisection =
                Some(Bisection { max_records: cargo.records() as usize / 2, until: cargo.end.offset });
            Closing::Asked
        } else {
            let target = cargo.topic.as_ref().unwrap_or(&lane.route.target);
            Closing::Blocked(Blockage::rejected(target, cargo.first_offset(), bytes, code, detail))
        };
        self.close(partition, closing, now);
    }
}
