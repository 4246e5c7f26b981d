//! What the partitions of one task share: one reader, one writer, one schedule and perhaps one transaction.

mod background_job;
mod command;
mod offset_syncs;
mod rate_limit;
mod schedule;
mod schema_order;
mod transaction;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_connector::{Boundary, Pipeline};
use tain_kafka::reader::Reader;
use tain_kafka::settings::{ConsumerSettings, ProducerSettings};
use tain_kafka::writer::Writer;
use tain_kafka::{BrokerId, Budget, Metadata, TopicPartition};

pub(crate) use self::command::{Command, Event};
pub(crate) use self::offset_syncs::OffsetSyncPicker;
pub(crate) use self::rate_limit::{Demand, RateLimiter, Turn};
pub(crate) use self::schedule::Schedule;
pub(crate) use self::schema_order::{SchemaOrder, SchemaVerdict};
pub(crate) use self::transaction::{TransactionStage, TransactionState};
use super::batches::SourceOffsets;
use super::equal_offsets::FillerQueue;
use super::incident::Incident;
use super::meter::Totals;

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

pub struct TaskState {
    pub settings: CopySettings,
    pub reader: Reader,
    pub writer: Writer<TopicPartition, SourceOffsets>,
    pub source: Arc<Metadata>,
    pub target: Arc<Metadata>,
    pub rate_limiter: Option<RateLimiter>,
    pub syncs: Option<OffsetSyncPicker>,
    pub fillers: FillerQueue,
    /// Set where records wait for their schemas.
    pub schema_order: Option<SchemaOrder>,
    /// Set under exactly-once.
    pub transaction: Option<TransactionState>,
    pub schedule: Schedule,
    pub commands: Vec<Command>,
    pub activity: Activity,
    pub paused: bool,
    pub stopping: bool,
    /// Whether each target broker is far away, once that is measured.
    distances: BTreeMap<BrokerId, Option<bool>>,
    last_job: u64,
}

/// What the partitions have done. It stays when one of them goes.
#[derive(Default)]
pub struct Activity {
    pub totals: Totals,
    pub incidents: Vec<(TopicPartition, Incident)>,
    /// The target topics that have acknowledged a batch.
    pub written: BTreeSet<Arc<str>>,
}

impl TaskState {
    const FAR: Duration = Duration::from_millis(5);

    pub fn new(settings: CopySettings, now: Instant) -> Self {
        let (reader, writer) = reader_and_writer(&settings);
        Self {
            reader,
            writer,
            source: Arc::default(),
            target: Arc::default(),
            rate_limiter: None,
            schema_order: None,
            fillers: FillerQueue::default(),
            syncs: settings.sync_lag.map(|lag| OffsetSyncPicker::new(lag, settings.transactions.is_some())),
            transaction: settings.transactions.as_ref().map(|(_, boundary)| TransactionState::new(*boundary, now)),
            schedule: Schedule::new(now),
            commands: Vec::new(),
            activity: Activity::default(),
            paused: false,
            stopping: false,
            distances: BTreeMap::new(),
            last_job: 0,
            settings,
        }
    }

    pub fn may_open(&self) -> bool {
        !self.paused && !self.stopping
    }

    /// A number that tells one [`Command::Prepare`] from every other.
    pub fn next_job(&mut self) -> u64 {
        self.last_job += 1;
        self.last_job
    }

    /// Says that the partitions' progress no longer tells what the open transaction holds, if there is one.
    pub fn request_abort(&mut self, cause: impl FnOnce() -> String) {
        if let Some(transaction) = &mut self.transaction {
            transaction.request_abort(cause);
        }
    }

    pub fn stop_reading(&mut self, partition: &TopicPartition) {
        self.reader.remove(partition);
        self.fillers.forget(partition);
        self.rate_limiter.iter_mut().for_each(|limiter| limiter.forget(partition));
        self.schema_order.iter_mut().for_each(|order| order.forget(partition));
    }

    /// Whether all that the partition has handed over is acknowledged, filler included.
    pub fn is_idle(&self, partition: &TopicPartition) -> bool {
        self.writer.is_idle(partition) && !self.fillers.is_in_flight(partition)
    }

    /// The most of one partition to fetch or prepare at once.
    pub fn step_bytes(&self) -> usize {
        self.rate_limiter.as_ref().map_or(usize::MAX, RateLimiter::step_bytes)
    }

    /// Forgets all that is under way, after an abort.
    pub fn start_over(&mut self) {
        (self.reader, self.writer) = reader_and_writer(&self.settings);
        self.commands = vec![Command::Abandon];
        self.schedule.abandon();
        self.distances.clear();
        self.schema_order.iter_mut().for_each(SchemaOrder::abandon);
        self.rate_limiter.iter_mut().for_each(RateLimiter::forget_all);
        self.syncs.iter_mut().for_each(OffsetSyncPicker::abort);
    }

    /// Whether a target broker is known to be far away. The first call has it measured.
    pub fn is_far(&mut self, broker: BrokerId) -> bool {
        let measure = || {
            self.commands.push(Command::Measure(broker));
            None
        };
        *self.distances.entry(broker).or_insert_with(measure) == Some(true)
    }

    pub fn on_measured(&mut self, broker: BrokerId, round_trip: Option<Duration>) {
        match round_trip {
            Some(round_trip) => self.distances.insert(broker, Some(round_trip > Self::FAR)),
            None => self.distances.remove(&broker),
        };
    }

    /// The earliest of the timers that lie ahead. One that has passed waits for something else, such as the lease.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let limited = self.rate_limiter.as_ref().and_then(RateLimiter::deadline);
        let boundary = self.transaction.as_ref().and_then(|transaction| transaction.deadline(now));
        let schemas = self.schema_order.as_ref().and_then(SchemaOrder::deadline);
        let timers =
            [limited, boundary, schemas, self.reader.deadline(now), self.writer.deadline()].into_iter().flatten();
        timers.chain(self.schedule.deadlines()).filter(|at| *at > now).min()
    }
}

fn reader_and_writer(settings: &CopySettings) -> (Reader, Writer<TopicPartition, SourceOffsets>) {
    let transactional_id = settings.transactions.as_ref().map(|(id, _)| Arc::clone(id));
    (
        Reader::new(settings.consumer.clone(), settings.producer.linger, settings.budget.clone()),
        Writer::new(settings.producer.clone(), transactional_id),
    )
}
