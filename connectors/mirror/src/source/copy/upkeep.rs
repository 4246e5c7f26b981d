//! What a task does by the clock: metadata, offset syncs, and watching for lanes that are slow or stuck.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_kafka::settings::Isolation;
use tain_kafka::{BrokerId, Metadata, TopicPartition};

use super::lane::{Lane, OpenTransaction, Phase};
use super::life::Closing;
use super::{Blockage, Command, Copier};
use crate::flow::Side;
use crate::formats::OffsetSync;

const UPKEEP: Duration = Duration::from_millis(500);
/// Finds a target topic that was recreated while nothing was being written to it.
const DESCRIBE_EVERY: Duration = Duration::from_secs(10);
const SYNC_SPACING: Duration = Duration::from_millis(200);
/// A lane that cannot write for this long gives its share of the budget back.
pub(super) const STALL: Duration = Duration::from_secs(5);
const BEHIND_BEFORE_MERGING: Duration = Duration::from_secs(2);
const FAR: Duration = Duration::from_millis(5);
/// Requests larger than this are held back by their bytes, not by their round trips.
const SMALL_REQUEST_BYTES: usize = 512 << 10;
const LONG_TRANSACTION: Duration = Duration::from_secs(10);

impl Copier {
    pub(super) fn topics(&self, side: Side) -> Vec<Arc<str>> {
        let mut topics = BTreeSet::new();
        for lane in self.lanes.values() {
            match side {
                Side::Source => topics.extend([&lane.route.source.topic]),
                Side::Target if lane.scatters() => topics.extend(lane.flow().iter().flat_map(|flow| &flow.routed)),
                Side::Target => topics.extend([&lane.route.target]),
            }
        }
        topics.into_iter().cloned().collect()
    }

    pub(super) fn describe_if_due(&mut self, now: Instant) {
        for (side, wanted) in
            [(Side::Source, self.reader.wants_metadata()), (Side::Target, self.writer.wants_metadata())]
        {
            let interval = (self.may_open() && !self.lanes.is_empty()).then_some(DESCRIBE_EVERY);
            let chore = &mut self.describing[side as usize];
            if wanted && !chore.is_running() {
                chore.want();
            }
            if chore.begin(now, interval) {
                if side == Side::Target {
                    self.target_asked_at = now;
                }
                let routed = if side == Side::Target { self.unknown_routed_topics() } else { BTreeMap::new() };
                self.commands.push(Command::Describe { side, topics: self.topics(side), routed });
            }
        }
    }

    fn unknown_routed_topics(&self) -> BTreeMap<Arc<str>, Arc<str>> {
        let mut unknown = BTreeMap::new();
        for (partition, lane) in &self.lanes {
            let routed = lane.flow().into_iter().flat_map(|flow| &flow.routed);
            let missing = routed.filter(|name| self.target.topics.get(*name).is_none_or(|topic| topic.error.is_some()));
            unknown.extend(missing.map(|name| (name.clone(), partition.topic.clone())));
        }
        unknown
    }

    pub(super) fn on_described(&mut self, side: Side, metadata: Result<Metadata, Blockage>, now: Instant) {
        let outcome = metadata.map(|metadata| self.on_metadata(side, metadata, now));
        if side == Side::Target && outcome.is_ok() {
            self.confirm_landmarks();
        }
        self.describing[side as usize].end_paced(outcome, now);
    }

    pub(super) fn on_metadata(&mut self, side: Side, metadata: Metadata, now: Instant) {
        let replaced = |lane: &Lane| {
            let (topic, id) = match (side, lane.ledger.as_ref().filter(|_| lane.flow().is_some())) {
                (Side::Source, Some(ledger)) => (&lane.route.source.topic, ledger.map.source_id),
                (Side::Target, Some(ledger)) => (&lane.route.target, ledger.map.target_id),
                (_, None) => return false,
            };
            id.is_some() && metadata.topics.get(topic).is_some_and(|topic| topic.id != id)
        };
        for partition in self.partitions_where(|_, lane| replaced(lane)) {
            self.drain(&partition, now + UPKEEP, now);
        }
        if side == Side::Source {
            self.source = Arc::new(metadata);
            self.reader.on_metadata(&self.source);
        } else {
            self.target = Arc::new(metadata);
            self.note_leader_epochs();
            let events = self.writer.on_metadata(Arc::clone(&self.target), now);
            self.on_written(events, now);
        }
    }

    pub(super) fn sync_if_due(&mut self, now: Instant) {
        let Some(syncs) = self.syncs.as_mut().filter(|syncs| syncs.has_due()) else { return };
        self.syncing.want();
        if self.syncing.begin(now, None) {
            self.commands.push(Command::Sync(syncs.take()));
        }
    }

    pub(super) fn on_synced(&mut self, outcome: Result<(), (Vec<OffsetSync>, Blockage)>, now: Instant) {
        let outcome = outcome.map_err(|(unsent, blockage)| {
            self.syncs.iter_mut().zip([unsent]).for_each(|(syncs, unsent)| syncs.put_back(unsent));
            blockage
        });
        self.syncing.end(outcome, now);
        if !self.stopping {
            self.syncing.postpone(now + SYNC_SPACING);
        }
    }

    pub(super) fn on_measured(&mut self, broker: BrokerId, round_trip: Option<Duration>) {
        match round_trip {
            Some(round_trip) => self.distances.insert(broker, Some(round_trip > FAR)),
            None => self.distances.remove(&broker),
        };
    }

    pub(super) fn on_explained(&mut self, partition: &TopicPartition, owner: String) {
        if let Some(open) = self.lanes.get_mut(partition).and_then(|lane| lane.flow_mut()?.open_transaction.as_mut()) {
            open.owner = Some(owner);
        }
    }

    pub(super) fn upkeep(&mut self, now: Instant, may_write: bool) {
        self.next_upkeep = now + UPKEEP;
        self.held_since = if may_write { None } else { self.held_since.or(Some(now)) };
        if self.held_since.is_some_and(|since| now - since >= STALL) {
            self.wind_down(|_| true, false, now);
        }
        // A stream may be waiting for another to finish with a partition that both write.
        self.writer.admit(BTreeSet::new());
        self.watch_elections(now);
        let is_watched = |_: &TopicPartition, lane: &Lane| {
            let held_open = lane.bounds.is_some_and(|bounds| bounds.stable < bounds.end);
            lane.flow().is_some_and(|flow| {
                held_open || flow.merging || flow.open_transaction.is_some() || !flow.routed.is_empty()
            })
        };
        let watched = self.partitions_where(is_watched).into_iter().chain(self.writer.busy().cloned());
        for partition in BTreeSet::from_iter(watched) {
            self.watch_for_stall(&partition, now);
            self.watch_round_trips(&partition, now);
            self.watch_transactions(&partition, now);
        }
    }

    fn watch_for_stall(&mut self, partition: &TopicPartition, now: Instant) {
        let stalled = self.writer.stalled_for(partition, now) >= STALL;
        match self.lanes.get_mut(partition).map(|lane| &mut lane.phase) {
            Some(Phase::Draining { until: Some(until), .. }) if *until <= now => {
                self.close(partition, Closing::Asked, now)
            }
            Some(Phase::Draining { until: None, .. }) if stalled => self.drain(partition, now + STALL, now),
            Some(Phase::Copying(flow)) if stalled && !flow.stalled => {
                flow.stalled = true;
                let blockage = Blockage::stalled(flow.write_trouble.as_deref());
                self.shed(partition);
                if self.writer.is_idle(partition) {
                    self.close(partition, Closing::Blocked(blockage), now);
                } else {
                    self.pump(partition, now);
                }
            }
            Some(Phase::Copying(flow)) if self.writer.is_idle(partition) => flow.routed.clear(),
            _ => {}
        }
    }

    /// A broker takes one batch per partition per request, so where requests are slow only larger
    /// batches help. A busy broker nearby is no reason: merging would cost it more than it saves.
    fn watch_round_trips(&mut self, partition: &TopicPartition, now: Instant) {
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        let Phase::Copying(flow) = &mut lane.phase else { return };
        if flow.merging {
            let caught_up = lane.bounds.is_some_and(|bounds| flow.prepared.offset >= bounds.stable);
            flow.merging = !(caught_up && self.writer.unsent_bytes(partition) == 0);
            return;
        }
        let broker = self.writer.held_back_by(partition, SMALL_REQUEST_BYTES).filter(|_| self.pace.is_none());
        flow.held_back_since = broker.and(flow.held_back_since.or(Some(now)));
        let (Some(broker), Some(since)) = (broker, flow.held_back_since) else { return };
        let far = *self.distances.entry(broker).or_insert_with(|| {
            self.commands.push(Command::Measure(broker));
            None
        });
        let target = self.target.partition(&TopicPartition::new(lane.route.target.clone(), partition.partition));
        let replicated = self.settings.producer.acks == -1 && target.is_some_and(|target| target.replicas > 1);
        if now - since >= BEHIND_BEFORE_MERGING && (far == Some(true) || replicated) {
            tracing::info!(
                "partition {partition}: round trips hold it back; merging its batches until it has caught up"
            );
            (flow.merging, flow.held_back_since) = (true, None);
            self.shed(partition);
            self.pump(partition, now);
        }
    }

    fn watch_transactions(&mut self, partition: &TopicPartition, now: Instant) {
        let Some(lane) = self.lanes.get_mut(partition) else { return };
        let (Phase::Copying(flow), Some(bounds)) = (&mut lane.phase, lane.bounds) else { return };
        let waits = self.settings.consumer.isolation != Some(Isolation::ReadUncommitted)
            && bounds.stable < bounds.end
            && flow.prepared.offset >= bounds.stable;
        flow.open_transaction.take_if(|open| !waits || open.offset != bounds.stable);
        if waits {
            let open = flow.open_transaction.get_or_insert(OpenTransaction {
                offset: bounds.stable,
                since: now,
                asked: false,
                owner: None,
            });
            if now - open.since >= LONG_TRANSACTION && !std::mem::replace(&mut open.asked, true) {
                self.commands.push(Command::Explain(partition.clone(), open.offset));
            }
        }
    }
}
