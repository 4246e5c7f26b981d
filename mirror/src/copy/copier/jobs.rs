//! The jobs beside the data path: metadata, offset syncs, echoes, schemas, the targets' ends, and the partitions' upkeep.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_kafka::{Metadata, TopicPartition};

use super::Copier;
use crate::copy::blockage::Blockage;
use crate::copy::partition::{PartitionCopy, STALL, UPKEEP};
use crate::copy::task::{Command, SchemaOrder};
use crate::flow::Side;
use crate::flow::formats::OffsetSync;
use crate::schemas::Clearance;

/// Finds a target topic that was recreated while nothing was being written to it.
const DESCRIBE_EVERY: Duration = Duration::from_secs(10);
const LOCATE_EVERY: Duration = Duration::from_secs(10);
/// Only Java reads them, after it has taken over.
const SYNC_SPACING: Duration = Duration::from_secs(1);

impl Copier {
    pub(super) fn topics(&self, side: Side) -> Vec<Arc<str>> {
        let topics = match side {
            Side::Source => BTreeSet::from_iter(self.partitions.keys().map(|partition| &partition.topic)),
            Side::Target => BTreeSet::from_iter(self.partitions.values().flat_map(PartitionCopy::targets)),
        };
        topics.into_iter().cloned().collect()
    }

    pub(super) fn describe_if_due(&mut self, now: Instant) {
        let interval = (self.task.may_open() && !self.partitions.is_empty()).then_some(DESCRIBE_EVERY);
        for (side, wanted) in
            [(Side::Source, self.task.reader.wants_metadata()), (Side::Target, self.task.writer.wants_metadata())]
        {
            let job = &mut self.task.schedule.describing[side as usize];
            if wanted && !job.is_running() {
                job.want();
            }
            if job.begin(now, interval) {
                if side == Side::Target {
                    self.target_asked_at = now;
                }
                let routed = if side == Side::Target { self.unknown_routed_topics() } else { BTreeMap::new() };
                self.task.commands.push(Command::Describe { side, topics: self.topics(side), routed });
            }
        }
    }

    fn unknown_routed_topics(&self) -> BTreeMap<Arc<str>, Arc<str>> {
        let is_missing =
            |name: &&Arc<str>| self.task.target.topics.get(*name).is_none_or(|topic| topic.error.is_some());
        let mut unknown = BTreeMap::new();
        for (partition, copy) in &self.partitions {
            unknown.extend(copy.routed_topics().filter(is_missing).map(|name| (name.clone(), partition.topic.clone())));
        }
        unknown
    }

    pub(super) fn on_described(&mut self, side: Side, metadata: Result<Metadata, Blockage>, now: Instant) {
        let outcome = metadata.map(|metadata| self.on_metadata(side, metadata, now));
        if side == Side::Target && outcome.is_ok() {
            self.partitions.values_mut().for_each(|copy| copy.confirm_landmark(self.target_asked_at));
        }
        self.task.schedule.describing[side as usize].end_paced(outcome, now);
    }

    pub(super) fn on_metadata(&mut self, side: Side, metadata: Metadata, now: Instant) {
        self.route_each(|copy| copy.is_replaced(side, &metadata), |copy, task| copy.on_replaced(task, now));
        if side == Side::Source {
            self.task.source = Arc::new(metadata);
            let events = self.task.reader.on_metadata(&self.task.source);
            self.on_read(events, now);
        } else {
            self.partitions.values_mut().for_each(|copy| copy.on_target_metadata(&metadata));
            self.task.target = Arc::new(metadata);
            let events = self.task.writer.on_metadata(Arc::clone(&self.task.target), now);
            self.on_written(events, now);
        }
    }

    pub(super) fn sync_if_due(&mut self, now: Instant) {
        let Some(syncs) = self.task.syncs.as_mut().filter(|syncs| syncs.has_due()) else { return };
        self.task.schedule.syncing.want();
        if self.task.schedule.syncing.begin(now, None) {
            self.task.commands.push(Command::Sync(syncs.take()));
        }
    }

    pub(super) fn on_synced(&mut self, outcome: Result<(), (Vec<OffsetSync>, Blockage)>, now: Instant) {
        let outcome = outcome.map_err(|(unsent, blockage)| {
            if let Some(syncs) = &mut self.task.syncs {
                syncs.put_back(unsent);
            }
            blockage
        });
        self.task.schedule.syncing.end(outcome, now);
        if !self.task.stopping {
            self.task.schedule.syncing.postpone(now + SYNC_SPACING);
        }
    }

    pub(super) fn find_echoes_if_due(&mut self, now: Instant) {
        if !self.task.schedule.finding_echoes.begin(now, None) {
            return;
        }
        let mut routes = Vec::new();
        self.route_each(PartitionCopy::wants_echoes, |copy, task| routes.push(copy.begin_finding_echoes(task, now)));
        if routes.is_empty() {
            return self.task.schedule.finding_echoes.end(Ok(()), now);
        }
        let (source, target) = (Arc::clone(&self.task.source), Arc::clone(&self.task.target));
        self.task.commands.push(Command::FindEchoes { routes, source, target });
    }

    /// From now on, records wait for their schemas.
    pub fn order_by_schemas(&mut self, now: Instant) {
        self.task.schema_order = Some(SchemaOrder::new(now));
    }

    pub(super) fn ask_schema_gate_if_due(&mut self, now: Instant) {
        let end = |partition: &TopicPartition| {
            let fetched = self.task.reader.position(partition).map_or(0, |position| position.offset);
            self.partitions.get(partition).map_or(0, PartitionCopy::known_end).max(fetched)
        };
        if self.task.schema_order.as_mut().is_some_and(|order| order.ask(now, end)) {
            self.task.commands.push(Command::AskSchemaGate);
        }
    }

    pub(super) fn on_schemas_cleared(&mut self, clearance: Clearance, now: Instant) {
        let verdicts = self.task.schema_order.as_mut().map(|order| order.on_answer(clearance, now));
        for (partition, verdict) in verdicts.into_iter().flatten() {
            self.route(&partition, |copy, task| copy.on_schema_verdict(verdict, task, now));
        }
    }

    pub(super) fn locate_if_due(&mut self, now: Instant) {
        if self.next_locate.take_if(|at| *at <= now).is_none() {
            return;
        }
        let mut routes =
            Vec::from_iter(self.partitions.values_mut().filter_map(|copy| copy.begin_locating(&self.task)));
        routes.sort_unstable();
        match routes.is_empty() {
            true => self.on_located(Vec::new(), now),
            false => self.task.commands.push(Command::Locate(routes)),
        }
    }

    pub(super) fn on_located(&mut self, ends: Vec<(TopicPartition, i64)>, now: Instant) {
        self.next_locate = Some(now + LOCATE_EVERY);
        ends.into_iter()
            .for_each(|(partition, end)| self.route(&partition, |copy, task| copy.on_located(end, task, now)));
    }

    pub(super) fn upkeep(&mut self, now: Instant, may_write: bool) {
        self.next_upkeep = now + UPKEEP;
        self.held_since = if may_write { None } else { self.held_since.or(Some(now)) };
        if self.held_since.is_some_and(|since| now - since >= STALL) {
            self.route_each(|_| true, |copy, task| copy.wind_down(task, now));
        }
        // A stream may be waiting for another to finish with a partition that both write.
        self.task.writer.admit(BTreeSet::new());
        let doubt = |copy: &mut PartitionCopy| copy.watch_elections(&mut self.task, now).then(|| copy.source().clone());
        for partition in BTreeSet::from_iter(self.partitions.values_mut().filter_map(doubt)) {
            self.route(&partition, |copy, task| copy.revalidate(task, now));
        }
        for partition in self.task.reader.unserved() {
            self.partitions.get_mut(partition).into_iter().for_each(PartitionCopy::on_unserved);
        }
        let watched = self.partitions.values().filter(|copy| copy.wants_upkeep()).map(PartitionCopy::source);
        for partition in BTreeSet::from_iter(watched.chain(self.task.writer.busy()).cloned()) {
            self.route(&partition, |copy, task| copy.upkeep(task, now));
        }
    }
}
