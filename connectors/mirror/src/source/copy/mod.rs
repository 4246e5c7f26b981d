//! The data path of one task, as a state machine with no I/O: [`Event`]s go in, [`Command`]s come out.
//!
//! ```text
//! reader ──fetched──▶ classify, rebuild ──pieces──▶ writer ──acknowledged──▶ ledger ──▶ commit
//! ```
//!
//! Each partition is a [`lane`], and fails alone. Whatever goes wrong, the lane closes, its ledger
//! is committed, and it is opened again from what is stored.

mod blockage;
mod chore;
mod classify;
mod elections;
mod flowing;
mod invariants;
mod lane;
mod ledger;
mod life;
mod meter;
mod pace;
mod rebuild;
mod report;
mod screen;
mod storage;
mod syncs;
mod transaction;
mod upkeep;
mod writes;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use tain_connector::{Boundary, Pipeline};
use tain_kafka::reader::{Fetch, FetchReply, Reader};
use tain_kafka::settings::{ConsumerSettings, ProducerSettings};
use tain_kafka::writer::{Produce, ProduceReply, Writer};
use tain_kafka::{BrokerId, Budget, Error, ErrorCode, Metadata, Reservation, TopicPartition};

pub use self::blockage::{Blockage, Reach};
use self::chore::Chore;
pub use self::classify::{Fetched, Prepared, Rules};
use self::lane::Lane;
pub use self::ledger::Ledger;
use self::meter::Meter;
pub use self::meter::Totals;
use self::pace::Pace;
pub use self::rebuild::{Cargo, Piece};
pub use self::report::{PartitionReport, WRITING_SYNCS};
pub use self::screen::LOCAL_FOR;
use self::syncs::Syncs;
use self::transaction::Transactions;
use super::commit::Entry;
use super::open::{Incident, Opened, Refusal, Request, Round};
use crate::flow::Side;
use crate::formats::OffsetSync;
use crate::offset_map::Route;
use crate::origins::Echoes;

pub struct CopySettings {
    pub consumer: ConsumerSettings,
    pub producer: ProducerSettings,
    pub pipeline: Arc<dyn Pipeline>,
    pub budget: Budget,
    pub commit_interval: Duration,
    /// `offset.lag.max`, or `None` for no offset syncs.
    pub sync_lag: Option<i64>,
    /// The transactional id, under exactly-once.
    pub transactions: Option<(Arc<str>, Boundary)>,
}

pub enum Command {
    Fetch(Fetch, Reservation),
    Produce(Produce),
    /// Codec work, which must stay off the I/O threads.
    Prepare {
        partition: TopicPartition,
        job: u64,
        fetched: Fetched,
        rules: Rules,
    },
    /// `routed` are target topics that a transform has picked, each with a source topic that feeds it.
    Describe {
        side: Side,
        topics: Vec<Arc<str>>,
        routed: BTreeMap<Arc<str>, Arc<str>>,
    },
    Open {
        requests: Vec<Request>,
        source_topics: Vec<Arc<str>>,
        target_topics: Vec<Arc<str>>,
    },
    Compare {
        route: Route,
        opened: Box<Opened>,
        rules: Rules,
    },
    /// Read the source's maps, to tell which of the routes' batches are echoes.
    Screen {
        routes: Vec<Route>,
        source: Arc<Metadata>,
        target: Arc<Metadata>,
    },
    /// Find where the routes' targets end.
    Locate(Vec<Route>),
    Commit(Vec<Entry>),
    Sync(Vec<OffsetSync>),
    /// Take the transactional id at a new epoch.
    StartTransactions,
    /// Add the partitions to the transaction.
    Admit(BTreeSet<TopicPartition>),
    /// Drop every earlier command that has not ended, and bring no event of it.
    Abandon,
    /// Time an idle round trip to a target broker.
    Measure(BrokerId),
    /// Find whose transaction is open at the offset.
    Explain(TopicPartition, i64),
}

pub enum Event {
    Fetched(BrokerId, Result<FetchReply, Error>),
    Produced(BrokerId, u64, Result<ProduceReply, Error>),
    Prepared {
        partition: TopicPartition,
        job: u64,
        prepared: Prepared,
    },
    Described(Side, Result<Metadata, Blockage>),
    Opened(Round),
    Compared(TopicPartition, Box<Result<Opened, Refusal>>),
    Screened(Vec<(TopicPartition, Result<Echoes, Refusal>)>),
    /// By source partition, for those whose target answered.
    Located(Vec<(TopicPartition, i64)>),
    Committed(Result<(), Blockage>),
    /// After a failure it gives the syncs back.
    Synced(Result<(), (Vec<OffsetSync>, Blockage)>),
    TransactionsStarted(Result<(), Blockage>),
    /// With the partitions that were refused, in which case none was added.
    Admitted(BTreeSet<TopicPartition>, Result<Vec<(TopicPartition, ErrorCode)>, Blockage>),
    Measured(BrokerId, Option<Duration>),
    Explained(TopicPartition, String),
}

pub struct Copier {
    settings: CopySettings,
    lanes: HashMap<TopicPartition, Lane, RandomState>,
    reader: Reader,
    writer: Writer<TopicPartition, Cargo>,
    source: Arc<Metadata>,
    target: Arc<Metadata>,
    pace: Option<Pace>,
    syncs: Option<Syncs>,
    transactions: Option<Transactions>,
    /// When a fetch last left a lane behind its source.
    last_behind: Option<Instant>,
    describing: [Chore; 2],
    /// When the latest description of the target began.
    target_asked_at: Instant,
    committing: Chore,
    syncing: Chore,
    screening: Chore,
    /// Whether each target broker is far away, once that is measured.
    distances: BTreeMap<BrokerId, Option<bool>>,
    commands: Vec<Command>,
    /// When some closed lane may be due to open.
    next_opening: Option<Instant>,
    next_upkeep: Instant,
    /// `None` while the targets' ends are being asked for.
    next_locate: Option<Instant>,
    next_job: u64,
    paused: bool,
    stopping: bool,
    wants_review: bool,
    /// Since when the task has not been allowed to write.
    held_since: Option<Instant>,
    /// Since when the budget has had no room for any fetch.
    starved_since: Option<Instant>,
    incidents: Vec<(TopicPartition, Incident)>,
    written: BTreeSet<Arc<str>>,
    /// Unlike the lanes' own, these stay when a partition goes.
    totals: Totals,
}

impl Copier {
    pub fn new(settings: CopySettings, now: Instant) -> Self {
        Self {
            lanes: HashMap::default(),
            reader: Reader::new(settings.consumer.clone(), settings.budget.clone()),
            writer: Writer::new(settings.producer.clone(), settings.transactions.clone().map(|(id, _)| id)),
            source: Arc::default(),
            target: Arc::default(),
            pace: None,
            syncs: settings.sync_lag.map(|lag| Syncs::new(lag, settings.transactions.is_some())),
            transactions: settings.transactions.clone().map(|(id, boundary)| Transactions::new(id, boundary, now)),
            last_behind: None,
            describing: [Chore::new(now), Chore::new(now)],
            target_asked_at: now,
            committing: Chore::new(now),
            syncing: Chore::new(now),
            screening: Chore::new(now),
            distances: BTreeMap::new(),
            commands: Vec::new(),
            next_opening: None,
            next_upkeep: now,
            next_locate: Some(now),
            next_job: 0,
            paused: false,
            stopping: false,
            wants_review: false,
            held_since: None,
            starved_since: None,
            incidents: Vec::new(),
            written: BTreeSet::new(),
            totals: Totals::default(),
            settings,
        }
    }

    pub fn set_rate_limit(&mut self, bytes_per_second: u64, now: Instant) {
        self.pace.get_or_insert_with(|| Pace::new(bytes_per_second, now)).set_rate(bytes_per_second);
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Fetched(broker, reply) => {
                for (partition, event) in self.reader.on_reply(broker, reply, now) {
                    self.on_read(&partition, event, now);
                }
            }
            Event::Produced(broker, request, reply) => {
                let events = self.writer.on_reply(broker, request, reply, now);
                self.on_written(events, now);
            }
            Event::Prepared { partition, job, prepared } => self.on_prepared(&partition, job, prepared, now),
            Event::Described(side, metadata) => self.on_described(side, metadata, now),
            Event::Opened(round) => self.on_round(round, now),
            Event::Compared(partition, opened) => self.on_opened(&partition, *opened, now),
            Event::Screened(outcomes) => self.on_screened(outcomes, now),
            Event::Located(ends) => self.on_located(ends, now),
            Event::Committed(outcome) => self.on_committed(outcome, now),
            Event::Synced(outcome) => self.on_synced(outcome, now),
            Event::TransactionsStarted(outcome) => self.on_transactions_started(outcome, now),
            Event::Admitted(partitions, outcome) => self.on_admitted(partitions, outcome, now),
            Event::Measured(broker, round_trip) => self.on_measured(broker, round_trip),
            Event::Explained(partition, owner) => self.on_explained(&partition, owner),
        }
    }

    /// What to do now. `leased` says whether the worker may write at all, and `informed` whether it
    /// has read the map topic recently enough to know of every failover mark.
    pub fn poll(&mut self, now: Instant, leased: bool, informed: bool) -> Vec<Command> {
        if now >= self.next_upkeep {
            self.upkeep(now, leased && informed);
        }
        self.abort_if_doomed(now);
        if leased {
            self.open_due_lanes(now);
            self.sync_if_due(now);
        }
        if leased && informed {
            let allowance = self.pace.as_mut().map_or(usize::MAX, |pace| pace.allowance(now));
            for request in self.writer.poll(now, allowance) {
                self.pace.iter_mut().for_each(|pace| pace.spend(request.bytes()));
                self.commands.push(Command::Produce(request));
            }
        }
        match self.transactions {
            Some(_) if leased => self.steer_transaction(now, informed),
            None if leased => self.commit_if_due(now),
            _ => {}
        }
        let fetches = self.reader.poll(now, self.prefetch_allowance());
        let starved = fetches.is_empty() && self.reader.wants_budget();
        self.starved_since = starved.then(|| self.starved_since.unwrap_or(now));
        let fetches = fetches.into_iter();
        self.commands.extend(fetches.map(|(fetch, reservation)| Command::Fetch(fetch, reservation)));
        self.describe_if_due(now);
        self.screen_if_due(now);
        self.locate_if_due(now);
        if !(leased && informed) {
            self.withhold_writes(now);
        }
        std::mem::take(&mut self.commands)
    }

    /// A rate-limited task would otherwise fill the budget that it shares with faster ones.
    fn prefetch_allowance(&self) -> usize {
        let Some(pace) = &self.pace else { return usize::MAX };
        let unprepared = self.lanes.values().filter_map(Lane::flow).flat_map(|flow| &flow.input).map(Fetched::size);
        let unsent = self.lanes.keys().map(|partition| self.writer.unsent_bytes(partition));
        pace.bytes_per_second().saturating_sub(unprepared.chain(unsent).sum())
    }

    /// When to poll again if nothing happens before.
    pub fn deadline(&self, now: Instant) -> Instant {
        let chores =
            self.describing.iter().chain([&self.committing, &self.syncing, &self.screening]).map(Chore::deadline);
        let paced = self.pace.as_ref().and_then(|pace| pace.deadline(now));
        let boundary = self.transactions.as_ref().and_then(|transactions| transactions.deadline(now));
        let timers = chores.chain([self.next_opening, paced, boundary, self.reader.deadline(), self.writer.deadline()]);
        // One that has passed waits for something else, such as the lease.
        timers.flatten().filter(|at| *at > now).fold(self.next_upkeep, Instant::min)
    }

    /// Whether to call [`Self::review`] even though the map topic has no news.
    pub fn wants_review(&self) -> bool {
        self.wants_review
    }

    /// Whether a fetch waits for room in the budget.
    pub fn wants_budget(&self) -> bool {
        self.reader.wants_budget()
    }
}
