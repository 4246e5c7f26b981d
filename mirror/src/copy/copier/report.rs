//! What a task can say of itself: what is stuck, how far behind it is, and what it has done.

use std::ops::Range;
use std::time::Instant;

use tain_connector::problems::{Diagnosis, ProblemKind, Subject};
use tain_kafka::{TopicId, TopicPartition};

use super::Copier;
use crate::copy::blockage::{Blockage, Reach};
use crate::copy::partition::{PartitionCopy, PartitionStatus, READ_PATIENCE};
use crate::copy::task::{Activity, Schedule, TransactionStage, TransactionState};

const WRITING_SYNCS: Subject = Subject::job("writing offset syncs");
const ORDERING_SCHEMAS: Subject = Subject::job("putting schemas before records");
/// The jobs of a task whose failure holds up no partition.
pub const SIDE_JOBS: [Subject; 2] = [WRITING_SYNCS, ORDERING_SCHEMAS];

impl Copier {
    /// `echoes` counts those among a source partition's offsets, given the target topic's id.
    pub fn statuses(
        &self,
        echoes: impl Fn(&TopicPartition, Range<i64>, Option<TopicId>) -> i64,
        now: Instant,
    ) -> Vec<PartitionStatus> {
        let status =
            |copy: &PartitionCopy| copy.status(&self.task, |offsets, id| echoes(copy.source(), offsets, id), now);
        self.partitions.values().filter(|copy| !copy.is_left_to_another()).map(status).collect()
    }

    pub fn activity(&mut self) -> &mut Activity {
        &mut self.task.activity
    }

    /// What is stuck: single partitions, and jobs of the whole task.
    pub fn blockages(&self, now: Instant) -> Vec<(Subject, Blockage)> {
        let Schedule { describing: [source, target], committing, syncing, .. } = &self.task.schedule;
        let jobs = [
            (Subject::job("reading the source"), source.failure()),
            (Subject::job("writing the target"), target.failure()),
            (Subject::job("committing positions"), committing.failure()),
            (WRITING_SYNCS, syncing.failure()),
            (Subject::job("starting transactions"), self.task.transaction.as_ref().and_then(TransactionState::failure)),
        ];
        let mut stuck = Vec::from_iter(jobs.into_iter().filter_map(|(job, failure)| Some((job, failure?.clone()))));
        if let Some(Diagnosis { kind, cause, remedy }) = self.task.schema_order.as_ref().and_then(|it| it.problem()) {
            let job = if *kind == ProblemKind::SchemasUnordered {
                ORDERING_SCHEMAS
            } else {
                Subject::job("waiting for schemas")
            };
            stuck.push((job, Blockage { remedy: remedy.clone(), ..Blockage::new(*kind, cause) }));
        }
        if self.starved_since.is_some_and(|since| now - since >= READ_PATIENCE) {
            let blockage =
                Blockage::new(ProblemKind::BufferFull, "batches that wait for a slow target fill the buffer");
            stuck.push((
                Subject::job("fetching"),
                blockage.remedy("if the target is as fast as it can be, raise tain.buffer.bytes"),
            ));
        }
        if let Some(partition) = self.transaction_awaits() {
            let cause = format!("a write from {partition} is unanswered, so the task's other partitions wait too");
            stuck.push((Subject::job("ending the transaction"), Blockage::new(ProblemKind::TargetUnavailable, cause)));
        }
        // A cluster that is down would otherwise be reported once for each of its partitions.
        let is_said = |blockage: &Blockage| match blockage.kind {
            ProblemKind::SourceUnavailable => source.failure().is_some(),
            ProblemKind::TargetUnavailable => target.failure().is_some(),
            _ => false,
        };
        for (partition, copy) in self.partitions.iter().filter(|_| !self.task.paused) {
            stuck.extend(copy.blockage(now).filter(|blockage| !is_said(blockage)).map(
                |blockage| match blockage.reach {
                    Reach::Task => (Subject::job("opening partitions"), blockage),
                    Reach::Partition | Reach::ForGood => (Subject::Partition(partition.clone()), blockage),
                },
            ));
        }
        stuck
    }

    /// The partition whose unanswered write keeps the transaction from ending, and so holds up all the others.
    fn transaction_awaits(&self) -> Option<&TopicPartition> {
        let copies = self.is_at(TransactionStage::Closing).then_some(&self.partitions)?.values();
        copies
            .filter(|copy| copy.is_stalled())
            .map(PartitionCopy::source)
            .filter(|it| !self.task.writer.is_idle(it))
            .min()
    }

    /// Whether a subject that is no longer stuck is working again, rather than gone or paused.
    pub fn is_working_on(&self, subject: &Subject) -> bool {
        self.task.may_open()
            && !matches!(subject, Subject::Partition(partition) if !self.partitions.contains_key(partition))
    }

    /// Why the task can never copy anything again, if that is so.
    pub fn dead_end(&self) -> Option<String> {
        let cause = |copy: &PartitionCopy| {
            let Blockage { cause, remedy, .. } = copy.dead_end()?;
            Some(format!("partition {}: {cause}; {}", copy.source(), remedy.as_deref().unwrap_or_default()))
        };
        self.partitions.values().map(cause).collect::<Option<Vec<_>>>()?.into_iter().min()
    }
}
