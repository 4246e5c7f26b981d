//! Tells the log and the caller how an engine is doing.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;
use tain_connector::Failure;
use tain_connector::problems::{Diagnosis, Inspect, ProblemKind, ProblemSet, Reporter, Subject};
use tain_kafka::{TopicPartition, epoch_millis};
use tokio::sync::{Notify, watch};

use super::context::CopyContext;
use super::copier::{Copier, SIDE_JOBS};
use super::incident::{Incident, IncidentKind};
use super::meter::Totals;
use super::partition::PartitionStatus;
use crate::state::loops::mapped_echoes;

const REFRESH: Duration = Duration::from_secs(1);
/// The engine's loop answers at once, unless it has ended.
const REFRESH_PATIENCE: Duration = Duration::from_secs(1);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// Lost records are a standing problem for this long, so that whoever is paged finds them.
const LOSS_SHOWN_FOR: Duration = Duration::from_secs(3600);
const INCIDENTS_KEPT: usize = 100;

/// What others can see of a running engine.
#[derive(Default)]
pub struct CopyStatus {
    snapshot: watch::Sender<Arc<CopySnapshot>>,
    /// Asks the engine's loop for a new snapshot.
    wanted: Notify,
    incidents: Mutex<VecDeque<PastIncident>>,
    busy_nanos: AtomicU64,
}

#[derive(Default)]
pub struct CopySnapshot {
    pub partitions: Vec<PartitionStatus>,
    /// Those that have a problem of their own.
    pub stuck: BTreeSet<TopicPartition>,
    /// The subject of a problem that holds up every partition.
    pub holdup: Option<Subject>,
    pub totals: Totals,
    pub records_lost: u64,
}

#[derive(Serialize)]
struct PastIncident {
    /// Milliseconds since 1970.
    at: i64,
    #[serde(flatten)]
    partition: TopicPartition,
    #[serde(flatten)]
    incident: Incident,
}

/// The totals at the last progress line, or when there was last no need for one.
struct CatchUpLog {
    at: Instant,
    records: u64,
    bytes: u64,
    catching_up: bool,
}

pub(super) struct StatusUpdater {
    reporter: Reporter,
    problems: ProblemSet,
    losses: VecDeque<(Instant, Subject)>,
    records_lost: u64,
    status: Arc<CopyStatus>,
    next_refresh: Instant,
    catch_up: CatchUpLog,
}

impl CopyStatus {
    /// At most a second old.
    pub fn latest(&self) -> Arc<CopySnapshot> {
        self.snapshot.borrow().clone()
    }

    /// One that is taken now, unless the engine has ended.
    pub async fn refreshed(&self) -> Option<Arc<CopySnapshot>> {
        let mut snapshot = self.snapshot.subscribe();
        self.wanted.notify_one();
        tokio::time::timeout(REFRESH_PATIENCE, snapshot.changed()).await.ok().map(|_| self.latest())
    }

    /// How long the engine's loop has run. That is the part of its work that only one core can do.
    pub fn busy(&self) -> Duration {
        Duration::from_nanos(self.busy_nanos.load(Ordering::Relaxed))
    }

    pub(super) fn count_as_busy<T>(&self, work: impl FnOnce() -> T) -> T {
        let (began, outcome) = (Instant::now(), work());
        self.busy_nanos.fetch_add(began.elapsed().as_nanos() as u64, Ordering::Relaxed);
        outcome
    }

    fn incidents(&self) -> MutexGuard<'_, VecDeque<PastIncident>> {
        self.incidents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inspect for CopyStatus {
    fn details(&self) -> serde_json::Value {
        let mut partitions = self.latest().partitions.clone();
        partitions.sort_unstable_by(|a, b| a.source.cmp(&b.source));
        serde_json::json!({ "partitions": partitions, "incidents": *self.incidents() })
    }
}

impl StatusUpdater {
    pub fn new(reporter: &Reporter, now: Instant) -> Self {
        Self {
            reporter: reporter.clone(),
            problems: ProblemSet::new(reporter),
            losses: VecDeque::new(),
            records_lost: 0,
            status: Arc::default(),
            next_refresh: now,
            catch_up: CatchUpLog { at: now, records: 0, bytes: 0, catching_up: false },
        }
    }

    pub fn shared(&self) -> Arc<CopyStatus> {
        Arc::clone(&self.status)
    }

    /// Ends when someone waits for a snapshot, which the next [`Self::update`] then takes.
    pub async fn asked(&mut self) {
        self.status.wanted.notified().await;
        self.next_refresh = Instant::now();
    }

    /// Fails when the engine has come to a dead end.
    pub fn update(&mut self, copier: &mut Copier, context: &CopyContext, now: Instant) -> Result<(), Failure> {
        copier.activity().incidents.drain(..).for_each(|(partition, incident)| self.note(partition, incident, now));
        if now < self.next_refresh {
            return Ok(());
        }
        self.next_refresh = now + REFRESH;
        for topic in std::mem::take(&mut copier.activity().written) {
            context.destinations.iter().for_each(|destinations| destinations.written(&topic));
        }
        while let Some((_, subject)) = self.losses.pop_front_if(|(at, _)| now - *at >= LOSS_SHOWN_FOR) {
            self.reporter.forget(&subject);
        }
        let unread = context.map.failure().filter(|_| !context.map.is_fresh());
        let unread =
            unread.map(|error| (Subject::job("reading the offset map, which copying waits for"), error.into()));
        let (mut stuck, mut holdup) = (BTreeSet::new(), None);
        for (subject, blockage) in copier.blockages(now).into_iter().chain(unread) {
            self.problems.raise(subject.clone(), blockage.into());
            match subject {
                Subject::Partition(partition) => _ = stuck.insert(partition),
                job if !SIDE_JOBS.contains(&job) => _ = holdup.get_or_insert(job),
                _ => {}
            }
        }
        self.problems.end_round(|subject| copier.is_working_on(subject));
        let (origins, local_only) = (context.source_maps.latest(), context.settings.local_only);
        let echoes = |partition: &TopicPartition, offsets, original| {
            origins.as_ref().map_or(0, |origins| mapped_echoes(origins, partition, offsets, &[original], local_only))
        };
        let partitions = copier.statuses(echoes, now);
        self.catch_up.update(&partitions, now);
        let (totals, records_lost) = (copier.activity().totals, self.records_lost);
        self.status.snapshot.send_replace(Arc::new(CopySnapshot { partitions, stuck, holdup, totals, records_lost }));
        copier.dead_end().map_or(Ok(()), |cause| Err(Failure::new(cause)))
    }

    fn note(&mut self, partition: TopicPartition, incident: Incident, now: Instant) {
        self.records_lost += incident.lost;
        if incident.kind == IncidentKind::DataLost {
            let subject = Subject::Records(partition.clone());
            self.reporter.raise(subject.clone(), Diagnosis::new(ProblemKind::DataLost, &incident.message));
            self.losses.retain(|(_, earlier)| *earlier != subject);
            self.losses.push_back((now, subject));
        } else {
            tracing::warn!("partition {partition}: {}", incident.message);
        }
        let incidents = &mut *self.status.incidents();
        incidents.drain(..incidents.len().saturating_sub(INCIDENTS_KEPT - 1));
        incidents.push_back(PastIncident { at: epoch_millis(), partition, incident });
    }
}

impl CatchUpLog {
    fn update(&mut self, partitions: &[PartitionStatus], now: Instant) {
        let moving = partitions.iter().filter(|report| report.state.is_moving());
        let lag: i64 = moving.filter_map(|report| report.lag).sum();
        let (records, bytes) =
            partitions.iter().fold((0, 0), |sum, it| (sum.0 + it.meter.totals.records, sum.1 + it.meter.totals.bytes));
        let seconds = (now - self.at).as_secs_f64().max(f64::EPSILON);
        let rate = records.saturating_sub(self.records) as f64 / seconds;
        // A mirror that keeps up is still behind by whatever is in flight.
        let behind = lag as f64 > (rate / 2.0).max(100.0);
        if behind && self.catching_up && now - self.at < PROGRESS_EVERY {
            return;
        }
        if behind && rate > 0.0 {
            let megabytes = bytes.saturating_sub(self.bytes) as f64 / seconds / 1e6;
            tracing::info!("catching up: {rate:.0} records/s, {megabytes:.1} MB/s, {lag} records behind");
        } else if self.catching_up && !behind && partitions.iter().all(|report| report.state.is_moving()) {
            tracing::info!("caught up after {records} records");
        }
        *self = Self { at: now, records, bytes, catching_up: behind && (rate > 0.0 || self.catching_up) };
    }
}
