//! The data path of one task, as a state machine with no I/O: [`Event`]s go in, [`Command`]s come out.
//!
//! ```text
//! reader ──fetched──▶ batches ──prepared──▶ writer ──acknowledged──▶ progress ──▶ commit
//! ```
//!
//! The copier routes each event to its [`PartitionCopy`], and runs the jobs that serve many partitions at once.

mod assignment;
mod commits;
mod jobs;
mod report;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use tain_kafka::reader::ReadEvent;
use tain_kafka::writer::WriteEvent;
use tain_kafka::{BrokerId, TopicPartition};

pub(crate) use self::report::SIDE_JOBS;
use super::batches::SourceOffsets;
use super::open::OpenResults;
use super::partition::PartitionCopy;
use super::task::{Command, CopySettings, Event, RateLimiter, TaskState};
use crate::flow::Side;

/// A reply that is read late adds to the linger.
const MOST_SLACK: Duration = Duration::from_millis(10);

pub struct Copier {
    partitions: HashMap<TopicPartition, PartitionCopy, RandomState>,
    task: TaskState,
    /// When the latest description of the target began.
    target_asked_at: Instant,
    next_upkeep: Instant,
    /// `None` while the targets' ends are being asked for.
    next_locate: Option<Instant>,
    /// Since when the task has not been allowed to write.
    held_since: Option<Instant>,
    /// Since when the budget has had no room for any fetch.
    starved_since: Option<Instant>,
}

impl Copier {
    pub fn new(settings: CopySettings, now: Instant) -> Self {
        Self {
            partitions: HashMap::default(),
            task: TaskState::new(settings, now),
            target_asked_at: now,
            next_upkeep: now,
            next_locate: Some(now),
            held_since: None,
            starved_since: None,
        }
    }

    pub fn set_rate_limit(&mut self, bytes_per_second: u64, now: Instant) {
        self.task
            .rate_limiter
            .get_or_insert_with(|| RateLimiter::new(bytes_per_second, now))
            .set_rate(bytes_per_second);
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Fetched(broker, reply) => {
                let events = self.task.reader.on_reply(broker, reply, now);
                self.on_read(events, now);
            }
            Event::Produced(broker, request, reply) => {
                let events = self.task.writer.on_reply(broker, request, reply, now);
                self.on_written(events, now);
            }
            Event::Prepared { partition, job, prepared } => {
                self.route(&partition, |copy, task| copy.on_prepared(job, prepared, task, now));
            }
            Event::Described(side, metadata) => self.on_described(side, metadata, now),
            Event::Opened(OpenResults { metadata, outcomes }) => {
                metadata.into_iter().for_each(|(side, metadata)| self.on_metadata(side, metadata, now));
                for (partition, outcome) in outcomes {
                    self.route(&partition, |copy, task| copy.on_opened(outcome, task, now));
                }
            }
            Event::Compared(partition, outcome) => {
                self.route(&partition, |copy, task| copy.on_compared(*outcome, task, now))
            }
            Event::Aligned(partition, outcome) => {
                self.route(&partition, |copy, task| copy.on_aligned(*outcome, task, now))
            }
            Event::Cut { partition, job, cut } => {
                self.route(&partition, |copy, task| copy.on_cut(job, *cut, task, now))
            }
            Event::Filled(outcomes) => {
                outcomes.iter().take(1).for_each(|(fill, _)| self.task.fillers.end(&fill.source));
                for (fill, outcome) in outcomes {
                    self.route(&fill.source.clone(), |copy, task| copy.on_filled(fill, outcome, task, now));
                }
            }
            Event::EchoesFound(outcomes) => {
                self.task.schedule.finding_echoes.end(Ok(()), now);
                for (partition, outcome) in outcomes {
                    self.route(&partition, |copy, task| copy.on_echoes_found(outcome, task, now));
                }
            }
            Event::SchemasCleared(clearance) => self.on_schemas_cleared(clearance, now),
            Event::Located(ends) => self.on_located(ends, now),
            Event::Committed(outcome) => self.on_committed(outcome, now),
            Event::Synced(outcome) => self.on_synced(outcome, now),
            Event::TransactionsStarted(outcome) => self.on_transactions_started(outcome, now),
            Event::Admitted(partitions, outcome) => self.on_admitted(partitions, outcome, now),
            Event::Measured(broker, round_trip) => self.task.on_measured(broker, round_trip),
            Event::Explained(partition, owner) => self.route(&partition, |copy, _| copy.on_explained(owner)),
        }
    }

    /// What to do now. `leased` says whether the worker may write at all, and `informed` whether it
    /// has read the map topic recently enough to know of every failover mark.
    pub fn poll(&mut self, now: Instant, leased: bool, informed: bool) -> Vec<Command> {
        let gathered = self.task.reader.gathered(now);
        self.on_read(gathered, now);
        if now >= self.next_upkeep {
            self.upkeep(now, leased && informed);
        }
        self.abort_if_requested(now);
        if leased {
            self.open_if_due(now);
            self.sync_if_due(now);
        }
        if leased && informed {
            self.produce(now);
        }
        match self.task.transaction {
            Some(_) if leased => self.steer_transaction(now, informed),
            None if leased => self.commit_if_due(now),
            _ => {}
        }
        self.fetch(now);
        self.describe_if_due(now);
        self.find_echoes_if_due(now);
        self.ask_schema_gate_if_due(now);
        self.locate_if_due(now);
        if !(leased && informed) {
            self.withhold_writes(now);
        }
        std::mem::take(&mut self.task.commands)
    }

    /// When to poll again if nothing happens before.
    pub fn deadline(&self, now: Instant) -> Instant {
        self.task.deadline(now).map_or(self.next_upkeep, |at| at.min(self.next_upkeep))
    }

    /// How long the replies of a side's broker may lie unread: while the flow is caught up and nothing waits for them, or
    /// while that broker has a queue to work on.
    pub fn slack(&mut self) -> impl Fn(Side, BrokerId) -> Option<Duration> {
        let is_calm =
            !self.task.writer.take_held_back() && !self.task.fillers.is_held_back() && self.task.reader.is_caught_up();
        let (task, linger) = (&self.task, self.task.settings.producer.linger);
        move |side, broker| {
            let slack =
                if is_calm { Some(linger) } else { task.writer.slack_of(broker).filter(|_| side == Side::Target) };
            slack.filter(|_| !linger.is_zero() && task.may_open()).map(|slack| slack.min(MOST_SLACK))
        }
    }

    /// Whether a fetch waits for room in the budget.
    pub fn wants_budget(&self) -> bool {
        self.task.reader.wants_budget()
    }

    /// Lets one partition act, and drops it if that was its last step.
    fn route(&mut self, partition: &TopicPartition, act: impl FnOnce(&mut PartitionCopy, &mut TaskState)) {
        let Some(copy) = self.partitions.get_mut(partition) else { return };
        act(copy, &mut self.task);
        if copy.is_gone() {
            self.partitions.remove(partition);
        }
    }

    /// Lets the partitions that `picks` picks act, in the order of their names.
    fn route_each(
        &mut self,
        picks: impl Fn(&PartitionCopy) -> bool,
        mut act: impl FnMut(&mut PartitionCopy, &mut TaskState),
    ) {
        let mut picked =
            Vec::from_iter(self.partitions.values().filter(|copy| picks(copy)).map(|copy| copy.source().clone()));
        // The same events must give the same commands, whatever the hasher's seed.
        picked.sort_unstable();
        picked.iter().for_each(|partition| self.route(partition, &mut act));
    }

    fn on_read(&mut self, events: Vec<(TopicPartition, ReadEvent)>, now: Instant) {
        for (partition, event) in events {
            self.route(&partition, |copy, task| copy.on_read(event, task, now));
        }
    }

    fn on_written(&mut self, events: Vec<(TopicPartition, WriteEvent<SourceOffsets>)>, now: Instant) {
        let mut events = events.into_iter().peekable();
        while let Some((partition, event)) = events.next() {
            let is_last = events.peek().is_none_or(|(next, _)| *next != partition);
            self.route(&partition, |copy, task| {
                copy.on_write(event, task, now);
                if is_last {
                    copy.after_writes(task, now);
                }
            });
        }
    }

    fn produce(&mut self, now: Instant) {
        while let Some((partition, turn)) = self.task.rate_limiter.as_mut().and_then(|it| it.next_to_send(now)) {
            self.route(&partition, |copy, task| copy.take_turn(turn, task, now));
        }
        self.task.commands.extend(self.task.writer.poll(now).into_iter().map(Command::Produce));
        while let Some((leader, fills)) = self.task.fillers.next() {
            self.task.commands.push(Command::Fill(leader, fills));
        }
    }

    fn fetch(&mut self, now: Instant) {
        while let Some(partition) = self.task.rate_limiter.as_mut().and_then(|it| it.next_to_fetch(now)) {
            self.route(&partition, |copy, task| copy.advance(task, now));
        }
        let fetches = self.task.reader.poll(now, self.task.step_bytes());
        let starved = fetches.is_empty() && self.task.reader.wants_budget();
        self.starved_since = starved.then(|| self.starved_since.unwrap_or(now));
        self.task.commands.extend(fetches.into_iter().map(|(fetch, reservation)| Command::Fetch(fetch, reservation)));
    }

    /// The last look at the commands of a task that may not write.
    fn withhold_writes(&mut self, now: Instant) {
        let writes = self.task.commands.extract_if(.., |command| matches!(command, Command::Produce(_)));
        for command in Vec::from_iter(writes) {
            for partition in Vec::from_iter(self.task.writer.busy().cloned()) {
                self.route(&partition, |copy, task| copy.on_withheld(task, now));
            }
            if let Command::Produce(request) = command {
                // The writer counts the request as in flight until it hears of it.
                self.task.writer.on_reply(request.broker, request.id, Ok(Default::default()), now);
            }
        }
    }
}

#[cfg(test)]
impl Copier {
    pub fn parts(&mut self, partition: &TopicPartition) -> (&mut PartitionCopy, &mut TaskState) {
        (self.partitions.get_mut(partition).unwrap(), &mut self.task)
    }
}
