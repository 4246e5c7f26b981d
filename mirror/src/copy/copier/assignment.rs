//! Which partitions a task has, and when they open and stop.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use tain_connector::Failure;
use tain_kafka::TopicPartition;

use super::Copier;
use crate::copy::partition::PartitionCopy;
use crate::copy::task::{Command, OffsetSyncPicker, TransactionStage, TransactionState};
use crate::flow::Side;
use crate::state::map::{MapState, Route};

impl Copier {
    /// Makes `partitions` the task's share. `remote` gives the policy's name for a topic.
    pub fn assign(
        &mut self,
        partitions: &[TopicPartition],
        remote: impl Fn(&str) -> String,
        now: Instant,
    ) -> Result<(), Failure> {
        let wanted: BTreeSet<_> = partitions.iter().collect();
        self.route_each(|copy| !wanted.contains(copy.source()), |copy, task| copy.leave(task, now));
        let mut topics = HashMap::new();
        for partition in wanted {
            if let Some(copy) = self.partitions.get_mut(partition) {
                copy.stay();
                continue;
            }
            if !topics.contains_key(&partition.topic) {
                let remote: Arc<str> = remote(&partition.topic).into();
                let plan = self.task.settings.pipeline.plan(&remote)?;
                let target: Arc<str> = plan.topic().unwrap_or_default().into();
                topics.insert(partition.topic.clone(), (remote, target, Arc::new(plan)));
            }
            let (remote, target, plan) = topics[&partition.topic].clone();
            let route = Route { source: partition.clone(), target };
            self.partitions.insert(partition.clone(), PartitionCopy::new(route, remote, plan, now));
        }
        self.task.schedule.open_by(now);
        Ok(())
    }

    pub fn set_paused(&mut self, paused: bool, now: Instant) {
        self.task.paused = paused;
        self.task.schedule.open_by(now);
        self.route_each(|_| paused, |copy, task| copy.wind_down(task, now));
    }

    /// Drains, commits and releases every partition. Poll on until [`Self::is_finished`].
    pub fn stop(&mut self, now: Instant) {
        self.task.stopping = true;
        self.task.schedule.syncing.hasten(now);
        self.route_each(|_| true, |copy, task| copy.leave(task, now));
    }

    pub fn is_finished(&self) -> bool {
        let syncing = &self.task.schedule.syncing;
        let has_syncs = syncing.is_running() || self.task.syncs.as_ref().is_some_and(OffsetSyncPicker::has_due);
        self.is_committed() && (!has_syncs || syncing.failure().is_some())
    }

    /// Whether all that is left of a stop is to write offset syncs, which are not worth a long wait.
    pub fn is_committed(&self) -> bool {
        self.task.stopping
            && self.partitions.is_empty()
            && self.task.transaction.as_ref().is_none_or(TransactionState::is_at_rest)
    }

    /// Whether to call [`Self::review`] even though the map topic has no news.
    pub fn wants_review(&self) -> bool {
        self.task.schedule.wants_review
    }

    /// Obeys the claims, marks and seeks in the map topic.
    pub fn review(&mut self, map: &MapState, now: Instant) {
        self.task.schedule.wants_review = false;
        self.route_each(|_| true, |copy, task| copy.review(map, task, now));
    }

    pub(super) fn open_if_due(&mut self, now: Instant) {
        let task = &mut self.task;
        let lacks_producer = task.transaction.as_ref().is_some_and(|it| it.stage() == TransactionStage::Unstarted);
        if !task.schedule.begin_opening(now) || !task.may_open() || lacks_producer {
            return;
        }
        let in_flight = BTreeSet::from_iter(task.writer.in_flight().into_iter().cloned());
        let begin = |copy: &mut PartitionCopy| {
            let is_in_flight = in_flight.contains(copy.source()) || task.fillers.is_in_flight(copy.source());
            copy.begin_opening(is_in_flight, task, now)
        };
        let mut requests = Vec::from_iter(self.partitions.values_mut().filter_map(begin));
        if !requests.is_empty() {
            requests.sort_unstable_by(|a, b| a.route.cmp(&b.route));
            let (source_topics, target_topics) = (self.topics(Side::Source), self.topics(Side::Target));
            self.task.commands.push(Command::Open { requests, source_topics, target_topics });
        }
    }
}
