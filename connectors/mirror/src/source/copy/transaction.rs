//! Exactly-once: when a task's transaction opens, ends and is given up.
//!
//! A commit waits until no batch is in flight, so that the ledgers describe just what the transaction
//! holds. Whatever breaks that equality aborts it, and every lane opens again from what is stored.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_connector::Boundary;
use tain_kafka::reader::Reader;
use tain_kafka::writer::Writer;
use tain_kafka::{ErrorCode, TopicPartition};

use super::chore::Chore;
use super::lane::{Phase, Storage};
use super::life::Closing;
use super::{Blockage, Command, Copier};

/// Each commit stalls the writer and leaves a marker in every partition. So `poll` lets a
/// transaction run this long at least, and a backlog this long at most.
const SHORTEST: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(1);

pub(super) struct Transactions {
    pub id: Arc<str>,
    boundary: Boundary,
    stage: Stage,
    pub starting: Chore,
    /// When the first partition was added.
    pub opened_at: Option<Instant>,
    /// Why the open transaction must not be committed.
    doomed: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// Waits for a new producer epoch, which aborts whatever the last one left open.
    Unstarted,
    Writing,
    /// Writing goes on, while more partitions are being added.
    Admitting,
    /// Waits for the batches in flight.
    Closing,
    Committing,
}

impl Transactions {
    pub fn new(id: Arc<str>, boundary: Boundary, now: Instant) -> Self {
        let mut starting = Chore::new(now);
        starting.want();
        Self { id, boundary, stage: Stage::Unstarted, starting, opened_at: None, doomed: None }
    }

    pub fn is_started(&self) -> bool {
        self.stage != Stage::Unstarted
    }

    /// Whether stopping now leaves nothing open that could still be ended.
    pub fn is_at_rest(&self) -> bool {
        match self.stage {
            Stage::Unstarted => self.starting.failure().is_some(),
            stage => stage == Stage::Writing && self.opened_at.is_none() && self.doomed.is_none(),
        }
    }

    /// When the open transaction may next be due to end.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let ends = match self.boundary {
            Boundary::Poll => [SHORTEST, LONGEST_POLL],
            Boundary::Interval(interval) => [interval; 2],
        };
        ends.into_iter()
            .filter_map(|age| self.opened_at?.checked_add(age))
            .find(|at| *at > now)
            .or(self.starting.deadline())
    }
}

impl Copier {
    /// Says that the ledgers no longer tell what the open transaction holds, if there is one.
    pub(super) fn doom(&mut self, cause: impl FnOnce() -> String) {
        if let Some(transactions) = &mut self.transactions {
            transactions.doomed.get_or_insert_with(cause);
        }
    }

    pub(super) fn steer_transaction(&mut self, now: Instant, informed: bool) {
        let Some(transactions) = &mut self.transactions else { return };
        match transactions.stage {
            Stage::Unstarted if transactions.starting.begin(now, None) => {
                self.commands.push(Command::StartTransactions)
            }
            Stage::Writing => self.extend_or_close(now),
            _ => {}
        }
        // Committing makes records visible, which a failover mark forbids as much as writing them.
        if self.is_at(Stage::Closing) && informed && self.writer.is_settled() {
            self.block_unsound_ledgers(now);
            if self.transactions.as_ref().is_some_and(|it| it.doomed.is_some()) {
                return;
            }
            let (entries, is_open) =
                (self.changed_ledgers(), self.transactions.as_ref().is_some_and(|it| it.opened_at.is_some()));
            self.go_to(Stage::Committing);
            if entries.is_empty() && !is_open {
                self.on_committed(Ok(()), now);
            } else {
                self.commands.push(Command::Commit(entries));
            }
        }
    }

    fn extend_or_close(&mut self, now: Instant) {
        let Some(transactions) = &self.transactions else { return };
        let age = transactions.opened_at.map(|at| now - at);
        let ripe = age.is_some_and(|age| match transactions.boundary {
            Boundary::Poll => age >= LONGEST_POLL || (age >= SHORTEST && !self.has_backlog()),
            // The coordinator would abort it at the timeout.
            Boundary::Interval(interval) => age >= interval.min(self.settings.producer.transaction_timeout / 2),
        });
        if ripe || (age.is_some() && !self.may_open()) {
            self.committing.want();
        }
        if self.committing.begin(now, age.is_none().then_some(self.settings.commit_interval)) {
            self.writer.admit_none();
            return self.go_to(Stage::Closing);
        }
        let partitions = self.writer.unadmitted();
        if let Some(transactions) = self.transactions.as_mut().filter(|_| !partitions.is_empty()) {
            transactions.stage = Stage::Admitting;
            self.commands.push(Command::Admit(partitions));
        }
    }

    /// Whether some lane has more to read than steady traffic leaves between two fetches.
    fn has_backlog(&self) -> bool {
        self.last_behind.is_some_and(|at| self.transactions.as_ref().is_some_and(|it| Some(at) >= it.opened_at))
    }

    pub(super) fn on_transactions_started(&mut self, outcome: Result<(), Blockage>, now: Instant) {
        if outcome.is_ok() {
            self.go_to(Stage::Writing);
            self.next_opening = Some(now);
        }
        self.transactions.iter_mut().zip([outcome]).for_each(|(it, outcome)| it.starting.end_paced(outcome, now));
    }

    pub(super) fn on_admitted(
        &mut self,
        partitions: BTreeSet<TopicPartition>,
        outcome: Result<Vec<(TopicPartition, ErrorCode)>, Blockage>,
        now: Instant,
    ) {
        self.go_to(Stage::Writing);
        match outcome {
            Ok(refused) if refused.is_empty() => {
                self.transactions.iter_mut().for_each(|it| it.opened_at = it.opened_at.or(Some(now)));
                self.writer.admit(partitions);
            }
            Ok(refused) => {
                for (target, code) in refused {
                    for partition in self.partitions_where(|key, _| self.writer.next_partition(key) == Some(&target)) {
                        let offset = self.lanes[&partition].position().map_or(0, |position| position.offset);
                        self.close(
                            &partition,
                            Closing::Blocked(Blockage::rejected(&target.topic, offset, 0, code, None)),
                            now,
                        );
                    }
                }
            }
            Err(blockage) => self.doom(|| blockage.cause),
        }
    }

    pub(super) fn on_transaction_ended(&mut self, failure: Option<&Blockage>) {
        match (failure, &mut self.transactions) {
            (Some(blockage), _) => self.doom(|| blockage.cause.clone()),
            (None, Some(transactions)) => (transactions.stage, transactions.opened_at) = (Stage::Writing, None),
            (None, None) => {}
        }
    }

    pub(super) fn abort_if_doomed(&mut self, now: Instant) {
        let Some(transactions) = &mut self.transactions else { return };
        let Some(cause) = transactions.doomed.take() else { return };
        tracing::warn!("aborting the transaction and going back to the last commit: {cause}");
        (transactions.stage, transactions.opened_at) = (Stage::Unstarted, None);
        transactions.starting.want();
        self.reader = Reader::new(self.settings.consumer.clone(), self.settings.budget.clone());
        self.writer = Writer::new(self.settings.producer.clone(), Some(Arc::clone(&transactions.id)));
        self.commands = vec![Command::Abandon];
        let chores = self.describing.iter_mut().chain([
            &mut self.committing,
            &mut self.syncing,
            &mut self.screening,
            &mut transactions.starting,
        ]);
        chores.for_each(Chore::abandon);
        self.distances.clear();
        self.syncs.iter_mut().for_each(|syncs| syncs.abort());
        self.lanes.retain(|_, lane| !lane.leaving);
        for lane in self.lanes.values_mut() {
            (lane.ledger, lane.storage) = (None, Storage::default());
            if !matches!(lane.phase, Phase::Closed { .. }) {
                lane.phase = Phase::Closed { retry_at: now };
            }
        }
    }

    /// The partition whose unanswered write keeps the transaction from ending, and so holds up all the others.
    pub(super) fn transaction_awaits(&self) -> Option<&TopicPartition> {
        let lanes = self.is_at(Stage::Closing).then_some(&self.lanes)?.iter();
        let stalled = lanes.filter(|(_, lane)| lane.flow().is_some_and(|flow| flow.stalled));
        stalled.map(|(partition, _)| partition).filter(|partition| !self.writer.is_idle(partition)).min()
    }

    fn is_at(&self, stage: Stage) -> bool {
        self.transactions.as_ref().is_some_and(|transactions| transactions.stage == stage)
    }

    fn go_to(&mut self, stage: Stage) {
        self.transactions.iter_mut().for_each(|transactions| transactions.stage = stage);
    }
}
