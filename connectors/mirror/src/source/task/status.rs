//! Tells the log and the API how a task is doing.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;
use tain_connector::{Failure, Inspect, Reporter, TaskContext};
use tain_kafka::{TopicPartition, epoch_millis};

use super::figures::{Figures, Snapshot};
use crate::FlowSettings;
use crate::rounds::Problems;
use crate::source::copy::{Blockage, Copier, PartitionReport, WRITING_SYNCS};
use crate::source::open::Incident;
use crate::source::services::Services;

const REFRESH: Duration = Duration::from_secs(1);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// Lost records are a standing problem for this long, so that whoever is paged finds them.
const LOSS_SHOWN_FOR: Duration = Duration::from_secs(3600);
const INCIDENTS_KEPT: usize = 100;

pub(super) struct Status {
    reporter: Reporter,
    problems: Problems,
    losses: VecDeque<(Instant, String)>,
    records_lost: u64,
    details: Arc<Details>,
    next_refresh: Instant,
    progress: Progress,
}

struct Details {
    figures: Arc<Figures>,
    incidents: Mutex<VecDeque<PastIncident>>,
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
struct Progress {
    at: Instant,
    records: u64,
    bytes: u64,
    catching_up: bool,
}

impl Status {
    pub fn new(flow: &FlowSettings, context: &TaskContext, now: Instant) -> Self {
        let (reporter, figures) = (&context.reporter, Arc::new(Figures::new(flow, &context.connector, context.index)));
        reporter.set_figures(figures.clone());
        let details = Arc::new(Details { figures, incidents: Mutex::default() });
        reporter.set_inspector(details.clone());
        Self {
            reporter: reporter.clone(),
            problems: Problems::new("", reporter),
            losses: VecDeque::new(),
            records_lost: 0,
            details,
            next_refresh: now,
            progress: Progress { at: now, records: 0, bytes: 0, catching_up: false },
        }
    }

    /// Ends when someone waits for a snapshot, which the next [`Self::update`] then takes.
    pub async fn asked(&mut self) {
        self.details.figures.wanted.notified().await;
        self.next_refresh = Instant::now();
    }

    /// Fails when the task has come to a dead end.
    pub fn update(&mut self, copier: &mut Copier, services: &Services, now: Instant) -> Result<(), Failure> {
        for (partition, incident) in copier.take_incidents() {
            self.note(partition, incident, now);
        }
        if now < self.next_refresh {
            return Ok(());
        }
        self.next_refresh = now + REFRESH;
        copier.take_written().iter().for_each(|topic| services.destinations.written(topic));
        while let Some((_, subject)) = self.losses.pop_front_if(|(at, _)| now - *at >= LOSS_SHOWN_FOR) {
            self.reporter.forget(&subject);
        }

        let unread = services.map.failure().filter(|_| !services.map.is_fresh());
        let unread = unread.map(|error| ("reading the offset map, which copying waits for".to_owned(), error.into()));
        let (mut stuck, mut holdup) = (BTreeSet::new(), None);
        for (subject, Blockage { kind, cause, remedy, .. }) in copier.blockages(now).into_iter().chain(unread) {
            self.problems.raise(&subject, kind, cause, remedy);
            if subject.starts_with("partition ") {
                stuck.insert(subject);
            } else if subject != WRITING_SYNCS {
                holdup.get_or_insert(subject);
            }
        }
        self.problems.end_round(|subject| copier.is_working_on(subject));

        let mut partitions: Vec<_> = copier.partitions(now).collect();
        if let Some(origins) = services.source_maps.latest() {
            partitions.iter_mut().for_each(|it| copier.discount_echoes(it, &origins, services.settings.local_only));
        }
        self.progress.update(&partitions, now);
        let (totals, records_lost) = (copier.totals(), self.records_lost);
        self.details.figures.snapshot.send_replace(Snapshot { partitions, stuck, holdup, totals, records_lost });
        copier.dead_end().map_or(Ok(()), |cause| Err(Failure::new(cause)))
    }

    fn note(&mut self, partition: TopicPartition, incident: Incident, now: Instant) {
        self.records_lost += incident.lost;
        if incident.kind == Incident::DATA_LOST {
            let subject = format!("records of {partition}");
            self.reporter.raise(&subject, incident.kind, &incident.message, None);
            self.losses.retain(|(_, earlier)| *earlier != subject);
            self.losses.push_back((now, subject));
        } else {
            tracing::warn!("partition {partition}: {}", incident.message);
        }
        let incidents = &mut *self.details.incidents();
        incidents.drain(..incidents.len().saturating_sub(INCIDENTS_KEPT - 1));
        incidents.push_back(PastIncident { at: epoch_millis(), partition, incident });
    }
}

impl Progress {
    fn update(&mut self, partitions: &[PartitionReport], now: Instant) {
        let moving = partitions.iter().filter(|report| matches!(report.state, "copying" | "merging"));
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
        } else if self.catching_up && !behind {
            tracing::info!("caught up after {records} records");
        }
        *self = Self { at: now, records, bytes, catching_up: behind && (rate > 0.0 || self.catching_up) };
    }
}

impl Details {
    fn incidents(&self) -> MutexGuard<'_, VecDeque<PastIncident>> {
        self.incidents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inspect for Details {
    fn details(&self) -> serde_json::Value {
        let mut partitions = self.figures.snapshot.borrow().partitions.clone();
        partitions.sort_unstable_by(|a, b| a.source.cmp(&b.source));
        serde_json::json!({ "partitions": partitions, "incidents": *self.incidents() })
    }
}
