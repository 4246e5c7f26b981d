//! What a task can say of itself: what is stuck, how far behind it is, and what it has done.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use tain_kafka::{TopicId, TopicPartition};

use super::lane::{Lane, Phase};
use super::{Blockage, Copier, Meter, Reach, Totals};
use crate::flow::Side;
use crate::source::open::Incident;

/// A leader election is over well within this, and is not worth a warning.
const READ_PATIENCE: Duration = Duration::from_secs(5);
const OPENING_PATIENCE: Duration = Duration::from_secs(10);
/// The one job of a task whose failure holds up no partition.
pub const WRITING_SYNCS: &str = "writing offset syncs";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PartitionReport {
    #[serde(flatten)]
    pub source: TopicPartition,
    pub target: Arc<str>,
    pub state: &'static str,
    /// The next source offset to copy.
    pub position: Option<i64>,
    pub source_end: Option<i64>,
    pub lag: Option<i64>,
    #[serde(flatten)]
    pub meter: Meter,
    #[serde(skip)]
    pub source_id: Option<TopicId>,
    /// The policy's name for the copy.
    #[serde(skip)]
    pub remote: Arc<str>,
}

impl Lane {
    fn blockage(&self, now: Instant) -> Option<Blockage> {
        // A comparison comes after every other step, so whatever held those up is over.
        if let Phase::Opening { since, comparing } = &self.phase
            && now - *since >= OPENING_PATIENCE
            && (comparing.is_some() || self.blocked.is_none())
        {
            return Some(Blockage::slow_opening(comparing.as_ref()));
        }
        let flow = self.flow();
        if let Some(flow) = flow.filter(|flow| flow.stalled) {
            return Some(Blockage::stalled(flow.write_trouble.as_deref()));
        }
        let read_trouble = flow.and_then(|flow| flow.read_trouble.as_ref());
        if let Some((_, cause)) = read_trouble.filter(|(since, _)| now - *since >= READ_PATIENCE) {
            return Some(Blockage::new("source_unavailable", format!("it cannot be read: {cause}")));
        }
        let open = flow.and_then(|flow| flow.open_transaction.as_ref());
        let waiting = open.and_then(|open| Some(Blockage::open_transaction(open.offset, open.owner.as_ref()?)));
        self.blocked.as_ref().map(|blocked| blocked.blockage.clone()).or(waiting)
    }
}

impl Copier {
    pub fn partitions(&self, now: Instant) -> impl Iterator<Item = PartitionReport> {
        self.lanes.values().map(move |lane| {
            let state = match &lane.phase {
                _ if self.paused => "paused",
                _ if lane.blockage(now).is_some() => "blocked",
                Phase::Copying(flow) if flow.merging => "merging",
                Phase::Copying(_) | Phase::Draining { .. } => "copying",
                Phase::Closed { .. } | Phase::Opening { .. } | Phase::Starting(_) => "opening",
            };
            let (position, source_end) = (lane.position().map(|it| it.offset), lane.bounds.map(|bounds| bounds.end));
            let lag = position.zip(source_end).map(|(position, end)| (end - position).max(0));
            let (source, target) = (lane.route.source.clone(), lane.route.target.clone());
            let (source_id, remote) = (lane.ledger.as_ref().and_then(|it| it.map.source_id), lane.remote.clone());
            PartitionReport { source, target, state, position, source_end, lag, meter: lane.meter, source_id, remote }
        })
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// What is stuck, by subject: a partition, or a job of the whole task.
    pub fn blockages(&self, now: Instant) -> Vec<(String, Blockage)> {
        let chores = [
            ("reading the source", self.describing[Side::Source as usize].failure()),
            ("writing the target", self.describing[Side::Target as usize].failure()),
            ("committing positions", self.committing.failure()),
            (WRITING_SYNCS, self.syncing.failure()),
            ("starting transactions", self.transactions.as_ref().and_then(|it| it.starting.failure())),
        ];
        let mut stuck: Vec<_> =
            chores.into_iter().filter_map(|(job, it)| Some((job.to_owned(), it?.clone()))).collect();
        if self.starved_since.is_some_and(|since| now - since >= READ_PATIENCE) {
            let blockage = Blockage::new("buffer_full", "batches that wait for a slow target fill the buffer");
            stuck.push((
                "fetching".to_owned(),
                blockage.remedy("if the target is as fast as it can be, raise tain.buffer.bytes"),
            ));
        }
        if let Some(partition) = self.transaction_awaits() {
            let cause = format!("a write from {partition} is unanswered, so the task's other partitions wait too");
            stuck.push(("ending the transaction".to_owned(), Blockage::new("target_unavailable", cause)));
        }
        // A cluster that is down would otherwise be reported once for each of its partitions.
        let said = |blockage: &Blockage| match blockage.kind {
            "source_unavailable" => chores[0].1.is_some(),
            "target_unavailable" => chores[1].1.is_some(),
            _ => false,
        };
        for (partition, lane) in self.lanes.iter().filter(|_| !self.paused) {
            match lane.blockage(now).filter(|blockage| !said(blockage)) {
                Some(blockage) if blockage.reach == Reach::Task => {
                    stuck.push(("opening partitions".to_owned(), blockage))
                }
                Some(blockage) => stuck.push((format!("partition {partition}"), blockage)),
                None => {}
            }
        }
        stuck
    }

    /// Whether a subject that is no longer stuck is working again, rather than gone or paused.
    pub fn is_working_on(&self, subject: &str) -> bool {
        let partition = subject.strip_prefix("partition ").and_then(|name| name.rsplit_once('-'));
        let partition = partition.and_then(|(topic, number)| Some(TopicPartition::new(topic, number.parse().ok()?)));
        self.may_open() && partition.is_none_or(|partition| self.lanes.contains_key(&partition))
    }

    /// Why the task can never copy anything again, if that is so.
    pub fn dead_end(&self) -> Option<String> {
        let cause = |(partition, lane): (&TopicPartition, &Lane)| {
            let blocked = lane.blocked.as_ref().filter(|it| it.blockage.reach == Reach::ForGood && lane.is_stored())?;
            let Blockage { cause, remedy, .. } = &blocked.blockage;
            Some(format!("partition {partition}: {cause}; {}", remedy.as_deref().unwrap_or_default()))
        };
        self.lanes.iter().map(cause).collect::<Option<Vec<_>>>()?.into_iter().min()
    }

    pub fn take_incidents(&mut self) -> Vec<(TopicPartition, Incident)> {
        std::mem::take(&mut self.incidents)
    }

    /// The target topics that have acknowledged a batch since the last call.
    pub fn take_written(&mut self) -> BTreeSet<Arc<str>> {
        std::mem::take(&mut self.written)
    }
}
