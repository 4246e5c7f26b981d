//! How lanes come, open, close and go.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_connector::{Failure, Plan};
use tain_kafka::TopicPartition;

use super::invariants::Invariants;
use super::lane::{Blocked, Flow, Lane, Phase};
use super::screen::Screen;
use super::{Blockage, Command, Copier};
use crate::flow::Side;
use crate::offset_map::{MapState, Route, Scope};
use crate::source::open::{Opened, Refusal, Request, Round, Watch};

/// How long a lane that has to close waits for its batches in flight.
const DRAIN: Duration = Duration::from_secs(2);
/// How long a partition's new task waits for its old one to let go, and how often it looks.
const HANDOVER: Duration = Duration::from_secs(4);
const HANDOVER_POLL: Duration = Duration::from_millis(50);
/// Lanes that are due within this of each other open in one round.
const OPEN_TOGETHER: Duration = Duration::from_millis(250);
/// An upset that repeats this often with no progress between is reported as a blockage.
const UPSETS_BEFORE_BLOCKED: u32 = 3;

pub(super) enum Closing {
    /// Nothing is wrong, or the remedy is already in place. It opens again as soon as it may.
    Asked,
    /// Opening it again should mend it.
    Upset(String),
    Blocked(Blockage),
}

impl Copier {
    /// Makes `partitions` the task's share. `remote` gives the policy's name for a topic.
    pub fn assign(
        &mut self,
        partitions: &[TopicPartition],
        remote: impl Fn(&str) -> String,
        now: Instant,
    ) -> Result<(), Failure> {
        let wanted: BTreeSet<_> = partitions.iter().collect();
        self.wind_down(|partition| !wanted.contains(partition), true, now);
        let mut topics = HashMap::new();
        for partition in wanted {
            if let Some(lane) = self.lanes.get_mut(partition) {
                lane.leaving = false;
                continue;
            }
            if !topics.contains_key(&partition.topic) {
                let remote: Arc<str> = remote(&partition.topic).into();
                let plan = self.settings.pipeline.plan(&remote)?;
                let target: Arc<str> = match &plan {
                    Plan::Unchanged { topic } | Plan::HeadersOnly { topic } | Plan::PerRecord { topic } => {
                        topic.as_str().into()
                    }
                    Plan::Scatter => Arc::default(),
                };
                topics.insert(partition.topic.clone(), (remote, target, Arc::new(plan)));
            }
            let (remote, target, plan) = topics[&partition.topic].clone();
            self.lanes
                .insert(partition.clone(), Lane::new(Route { source: partition.clone(), target }, remote, plan, now));
        }
        self.next_opening = Some(now);
        Ok(())
    }

    pub fn set_paused(&mut self, paused: bool, now: Instant) {
        self.paused = paused;
        self.next_opening = Some(now);
        if paused {
            self.wind_down(|_| true, false, now);
        }
    }

    /// Drains, commits and releases every lane. Poll on until [`Self::is_finished`].
    pub fn stop(&mut self, now: Instant) {
        self.stopping = true;
        self.wind_down(|_| true, true, now);
    }

    pub fn is_finished(&self) -> bool {
        let syncing = self.syncing.is_running() || self.syncs.as_ref().is_some_and(|syncs| syncs.has_due());
        self.is_committed() && (!syncing || self.syncing.failure().is_some())
    }

    /// Whether all that is left of a stop is to write offset syncs, which are not worth a long wait.
    pub fn is_committed(&self) -> bool {
        self.stopping && self.lanes.is_empty() && self.transactions.as_ref().is_none_or(|it| it.is_at_rest())
    }

    pub(super) fn wind_down(&mut self, affects: impl Fn(&TopicPartition) -> bool, leaving: bool, now: Instant) {
        for partition in self.partitions_where(|partition, _| affects(partition)) {
            self.lanes.entry(partition.clone()).and_modify(|lane| lane.leaving |= leaving);
            self.wind_down_one(&partition, now);
        }
    }

    fn wind_down_one(&mut self, partition: &TopicPartition, now: Instant) {
        match self.lanes.get(partition).map(|lane| &lane.phase) {
            Some(Phase::Copying(_) | Phase::Draining { .. }) => self.drain(partition, now + DRAIN, now),
            Some(Phase::Starting(_)) => self.close(partition, Closing::Asked, now),
            Some(Phase::Closed { .. }) => self.tidy(partition),
            // A stop does not wait for a cluster that may be dead, and opening has written no record.
            Some(Phase::Opening { .. }) if self.stopping => drop(self.lanes.remove(partition)),
            Some(Phase::Opening { .. }) | None => {}
        }
    }

    pub(super) fn partitions_where(&self, test: impl Fn(&TopicPartition, &Lane) -> bool) -> Vec<TopicPartition> {
        let mut partitions: Vec<_> =
            self.lanes.iter().filter(|(key, lane)| test(key, lane)).map(|(key, _)| key.clone()).collect();
        // The same events must give the same commands, whatever the hasher's seed.
        partitions.sort_unstable();
        partitions
    }

    /// Obeys the claims, marks and seeks in the map topic.
    pub fn review(&mut self, state: &MapState, now: Instant) {
        self.wants_review = false;
        for partition in self.partitions_where(|_, _| true) {
            let Some(lane) = self.lanes.get_mut(&partition) else { continue };
            let marked = state.mark_over(&Scope::Topic(partition.topic.clone())).is_some();
            let seek = state.seek(&partition).map(|seek| seek.id);
            let obeyed = lane.ledger.as_ref().is_some_and(|ledger| [ledger.seek, ledger.map.seek].contains(&seek));
            let sought = seek.is_some() && !obeyed;
            let news = (lane.seen_seek, lane.marked) != (seek, marked);
            (lane.seen_seek, lane.marked) = (seek, marked);
            if !marked {
                lane.watch = Watch::default();
                lane.blocked.take_if(|blocked| blocked.blockage.is_of_mark());
            }
            let ours = lane.ledger.as_ref().and_then(|ledger| ledger.claim.as_ref());
            let standing = state.claim(&lane.route);
            let (taken, vanished) = match (ours, standing) {
                (Some(ours), Some(standing)) => (!standing.is(ours), false),
                (ours, standing) => (false, ours.is_some() && standing.is_none()),
            };
            match &mut lane.phase {
                Phase::Opening { .. } => {}
                Phase::Closed { .. } if taken && !lane.storage.changed => lane.ledger = None,
                _ if taken => self.disown(&partition, now),
                Phase::Closed { retry_at } if news => {
                    (*retry_at, self.next_opening) = (now, Some(now));
                }
                Phase::Closed { .. } => {}
                _ if marked || sought || vanished => {
                    // Committing writes the whole map again into a topic that has lost it.
                    lane.storage.changed |= vanished;
                    self.wind_down_one(&partition, now);
                }
                _ => {}
            }
        }
    }

    /// Another owner has the partition, so what we have not committed is its to find.
    pub(super) fn disown(&mut self, partition: &TopicPartition, now: Instant) {
        if let Some(lane) = self.lanes.get_mut(partition) {
            lane.forget_ledger();
            lane.target_log.cut = None;
            let blockage = Blockage::new("fenced", "another task has claimed it");
            self.close(partition, Closing::Blocked(blockage), now);
            self.doom(|| format!("another task has claimed {partition}"));
        }
    }

    pub(super) fn close(&mut self, partition: &TopicPartition, closing: Closing, now: Instant) {
        self.reader.remove(partition);
        let is_unsettled = self.writer.close(partition);
        if is_unsettled {
            self.doom(|| format!("partition {partition} had to stop with writes that were not acknowledged"));
        }
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        if is_unsettled {
            lane.writes.doubt();
        }
        let retry_at = if matches!(closing, Closing::Asked) { now } else { lane.back_off(now) };
        let blockage = match closing {
            Closing::Asked => None,
            Closing::Upset(cause) if lane.failures < UPSETS_BEFORE_BLOCKED => {
                tracing::info!("partition {partition}: {cause}; opening it again");
                None
            }
            Closing::Upset(cause) => Some(Blockage::new("unstable", cause)),
            Closing::Blocked(blockage) => Some(blockage),
        };
        if let Some(blockage) = blockage {
            let has_work = |at: &i64| lane.flow().is_some() && lane.bounds.is_some_and(|bounds| *at < bounds.stable);
            let at = lane.position().map(|position| position.offset).filter(has_work);
            lane.blocked = Some(Blocked { blockage, at });
        }
        lane.phase = Phase::Closed { retry_at };
        self.next_opening = Some(self.next_opening.map_or(retry_at, |next| next.min(retry_at)));
        self.tidy(partition);
    }

    pub(super) fn may_open(&self) -> bool {
        !self.paused && !self.stopping
    }

    pub(super) fn open_due_lanes(&mut self, now: Instant) {
        if self.next_opening.take_if(|at| *at <= now).is_none()
            || !self.may_open()
            || self.transactions.as_ref().is_some_and(|it| !it.is_started())
        {
            return;
        }
        let (mut requests, in_flight) = (Vec::new(), self.writer.in_flight());
        for lane in self.lanes.values_mut().filter(|lane| lane.is_stored() && !lane.leaving) {
            let Phase::Closed { mut retry_at } = lane.phase else { continue };
            // A batch that lands after the comparison would be copied again.
            if in_flight.contains(&lane.route.source) {
                retry_at = now + OPEN_TOGETHER * 2;
            }
            if retry_at > now + OPEN_TOGETHER {
                self.next_opening = Some(self.next_opening.map_or(retry_at, |next| next.min(retry_at)));
                continue;
            }
            lane.phase = Phase::Opening { since: now, comparing: None };
            let (routed, patient) = (lane.route.target != lane.remote, now < lane.assigned_at + HANDOVER);
            let (token, target_cut, watch) = (lane.writes.token(), lane.target_log.cut, lane.watch);
            requests.push(Request { route: lane.route.clone(), routed, token, patient, target_cut, watch });
        }
        if !requests.is_empty() {
            requests.sort_unstable_by(|a, b| a.route.cmp(&b.route));
            let (source_topics, target_topics) = (self.topics(Side::Source), self.topics(Side::Target));
            self.commands.push(Command::Open { requests, source_topics, target_topics });
        }
    }

    pub(super) fn on_round(&mut self, round: Round, now: Instant) {
        for (side, metadata) in round.metadata {
            self.on_metadata(side, metadata, now);
        }
        for (partition, outcome) in round.outcomes {
            if let Some(lane) = self.lanes.get_mut(&partition).filter(|lane| lane.is_opening()) {
                lane.target_log.validated();
            }
            self.on_opened(&partition, outcome, now);
        }
    }

    pub(super) fn on_opened(&mut self, partition: &TopicPartition, outcome: Result<Opened, Refusal>, now: Instant) {
        let Some(lane) = self.lanes.get_mut(partition).filter(|lane| lane.is_opening()) else {
            return;
        };
        match outcome {
            Ok(opened) => self.start(partition, opened, now),
            Err(Refusal::Blocked(blockage)) => self.close(partition, Closing::Blocked(blockage), now),
            Err(Refusal::Marked(watch)) => {
                lane.watch = watch;
                self.close(partition, Closing::Blocked(Blockage::failed_over(watch.has_producer(now))), now);
            }
            Err(Refusal::HangingTransaction) => {
                self.doom(|| format!("the target has lost the marker of a transaction with copies of {partition}"));
                self.close(partition, Closing::Upset("a transaction is open on the target".to_owned()), now);
            }
            Err(Refusal::Outdated) => {
                lane.writes.use_epoch();
                self.doom(|| format!("the records of {partition} have new origins, which takes a new producer epoch"));
                self.close(partition, Closing::Asked, now);
            }
            Err(Refusal::NotReleased) => {
                lane.phase = Phase::Closed { retry_at: now + HANDOVER_POLL };
                self.next_opening =
                    Some(self.next_opening.map_or(now + HANDOVER_POLL, |at| at.min(now + HANDOVER_POLL)));
                self.tidy(partition);
            }
        }
    }

    fn start(&mut self, partition: &TopicPartition, mut opened: Opened, now: Instant) {
        if let Err(blockage) = opened.settle_loss() {
            return self.close(partition, Closing::Blocked(blockage), now);
        }
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        if lane.limits.described != opened.max_bytes {
            (lane.limits.described, lane.limits.learned) = (opened.max_bytes, None);
        }
        lane.screen = Screen::new(opened.echoes.clone(), opened.bounds.end);
        let is_uneventful = opened.incidents.is_empty() && opened.loss.is_none();
        if lane.blocked.is_some() && is_uneventful && lane.ledger.as_ref().is_some_and(|it| opened.ledger.resumes(it)) {
            // Nothing was written under the claim, and a retry must not cost a commit whenever others have written.
            opened.ledger.target_offset = opened.compare_until.take().or(opened.ledger.target_offset);
            opened.is_stored = true;
        }
        if let (Some(end), Phase::Opening { comparing, .. }) = (opened.compare_until, &mut lane.phase) {
            *comparing = Some(opened.ledger.target_offset.unwrap_or(end)..end);
            let rules = lane.rules(&self.settings, usize::MAX);
            return self.commands.push(Command::Compare { route: lane.route.clone(), opened: Box::new(opened), rules });
        }
        let Opened { ledger, producer, bounds, is_stored, incidents, .. } = opened;
        self.incidents.extend(incidents.into_iter().map(|incident| (partition.clone(), incident)));
        lane.blocked.take_if(|blocked| blocked.at.is_some_and(|at| at != ledger.position.offset));
        (lane.ledger, lane.bounds, lane.phase) = (Some(ledger), Some(bounds), Phase::Starting(producer));
        lane.storage.changed = !is_stored;
        lane.invariants = Invariants::default();
        lane.writes.settle();
        // The map may have had news for it while it was opening.
        self.wants_review = true;
        if lane.leaving || !self.may_open() {
            self.close(partition, Closing::Asked, now);
        } else if is_stored {
            self.begin_copying(partition);
        } else {
            self.committing.want();
        }
    }

    pub(super) fn begin_copying(&mut self, partition: &TopicPartition) {
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        let (&Phase::Starting(producer), Some(ledger)) = (&lane.phase, &mut lane.ledger) else { return };
        if ledger.map.seek != ledger.seek {
            // Now that its position is stored, the map tells `tain seek` so.
            (ledger.map.seek, lane.storage.changed) = (ledger.seek, true);
            self.committing.want();
        }
        lane.target_log.cut = None;
        lane.invariants = Invariants::new(producer, ledger.position.offset);
        self.reader.assign(partition, ledger.position, ledger.map.source_id, &self.source);
        self.writer.open(partition.clone(), producer);
        lane.phase = Phase::Copying(Flow::new(ledger.position));
    }
}
