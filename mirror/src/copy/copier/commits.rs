//! Commits the partitions' progress, by the clock or with the task's transaction.

use std::collections::BTreeSet;
use std::time::Instant;

use tain_kafka::{ErrorCode, TopicPartition};

use super::Copier;
use crate::copy::blockage::Blockage;
use crate::copy::commit::PartitionCommit;
use crate::copy::partition::PartitionCopy;
use crate::copy::task::{Command, OffsetSyncPicker, TaskState, TransactionStage, TransactionState};

impl Copier {
    pub(super) fn commit_if_due(&mut self, now: Instant) {
        if !self.task.schedule.committing.begin(now, Some(self.task.settings.commit_interval)) {
            return;
        }
        self.check_progress(now);
        let commits = self.begin_commits();
        if commits.is_empty() {
            self.task.schedule.committing.end(Ok(()), now);
        } else {
            self.task.commands.push(Command::Commit(commits));
        }
    }

    fn check_progress(&mut self, now: Instant) {
        self.route_each(PartitionCopy::has_changed, |copy, task| copy.check_progress(task, now));
    }

    fn begin_commits(&mut self) -> Vec<PartitionCommit> {
        let mut commits = Vec::new();
        self.route_each(PartitionCopy::has_changed, |copy, task| commits.extend(copy.begin_commit(task)));
        commits
    }

    pub(super) fn on_committed(&mut self, outcome: Result<(), Blockage>, now: Instant) {
        let has_failed = outcome.is_err();
        if let Some(transaction) = &mut self.task.transaction {
            transaction.on_committed(outcome.as_ref().err(), self.task.settings.producer.transaction_timeout, now);
        }
        self.task.schedule.committing.end(outcome, now);
        self.task.syncs.iter_mut().filter(|_| !has_failed).for_each(OffsetSyncPicker::commit);
        self.route_each(PartitionCopy::is_committing, |copy, task| copy.on_committed(has_failed, task, now));
    }

    pub(super) fn steer_transaction(&mut self, now: Instant, informed: bool) {
        if self.task.transaction.as_mut().is_some_and(|transaction| transaction.begin_start(now)) {
            self.task.commands.push(Command::StartTransactions);
        } else if self.is_at(TransactionStage::Writing) {
            self.extend_or_close(now);
        }
        // Committing makes records visible, which a failover mark forbids as much as writing them.
        if !self.is_at(TransactionStage::Closing) || !informed || !self.task.writer.is_settled() {
            return;
        }
        self.check_progress(now);
        if self.task.transaction.as_mut().is_some_and(TransactionState::begin_commit) {
            let commits = self.begin_commits();
            if commits.is_empty() && self.task.transaction.as_ref().and_then(TransactionState::opened_at).is_none() {
                self.on_committed(Ok(()), now);
            } else {
                self.task.commands.push(Command::Commit(commits));
            }
        }
    }

    fn extend_or_close(&mut self, now: Instant) {
        let may_open = self.task.may_open();
        let TaskState { transaction: Some(transaction), schedule, writer, settings, commands, .. } = &mut self.task
        else {
            return;
        };
        let (is_open, timeout) = (transaction.opened_at().is_some(), settings.producer.transaction_timeout);
        if transaction.is_due(timeout, now) && writer.has_queue() {
            transaction.on_backlog(now);
        }
        if transaction.is_due(timeout, now) || (is_open && !may_open) {
            schedule.committing.want();
        }
        if schedule.committing.begin(now, (!is_open).then_some(settings.commit_interval)) {
            writer.admit_none();
            return transaction.begin_closing(now);
        }
        let partitions = writer.unadmitted();
        if !partitions.is_empty() {
            transaction.begin_admitting();
            commands.push(Command::Admit(partitions));
        }
    }

    pub(super) fn on_transactions_started(&mut self, outcome: Result<(), Blockage>, now: Instant) {
        if outcome.is_ok() {
            self.task.schedule.open_by(now);
        }
        if let Some(transaction) = &mut self.task.transaction {
            transaction.on_started(outcome, now);
        }
    }

    pub(super) fn on_admitted(
        &mut self,
        partitions: BTreeSet<TopicPartition>,
        outcome: Result<Vec<(TopicPartition, ErrorCode)>, Blockage>,
        now: Instant,
    ) {
        let were_added = outcome.as_ref().is_ok_and(Vec::is_empty);
        self.task.transaction.iter_mut().for_each(|transaction| transaction.on_admitted(were_added, now));
        match outcome {
            Ok(_) if were_added => self.task.writer.admit(partitions),
            Ok(refused) => {
                for (target, code) in refused {
                    let refuse = |copy: &mut PartitionCopy, task: &mut TaskState| {
                        if task.writer.next_partition(copy.source()) == Some(&target) {
                            copy.on_not_admitted(&target.topic, code, task, now);
                        }
                    };
                    self.route_each(|_| true, refuse);
                }
            }
            Err(blockage) => self.task.request_abort(|| blockage.cause),
        }
    }

    pub(super) fn abort_if_requested(&mut self, now: Instant) {
        let Some(cause) = self.task.transaction.as_mut().and_then(TransactionState::take_abort) else { return };
        tracing::warn!("aborting the transaction and going back to the last commit: {cause}");
        self.task.start_over();
        self.route_each(|_| true, |copy, _| copy.on_aborted(now));
    }

    pub(super) fn is_at(&self, stage: TransactionStage) -> bool {
        self.task.transaction.as_ref().is_some_and(|transaction| transaction.stage() == stage)
    }
}
