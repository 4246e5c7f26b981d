//! The tasks' reports over the last interval, and the load that they show. It does no I/O.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fmt;
use std::time::Instant;

use tain_connector::problems::ProblemKind;
use tain_connector::{PartitionProgress, TaskReport};
use tain_kafka::TopicPartition;

use super::balance::{Loads, PartitionLoad, SAMPLES};

/// On live traffic over TLS, a batch takes about as much CPU as this many bytes.
const BATCH_COST: f64 = 8192.0;
/// A backlog that will be gone within this many intervals is not worth a move.
const DRAINS_SOON: i64 = 5;
/// Fewer offsets than this are in flight, or markers, and no backlog.
const LEAST_BACKLOG: i64 = 100;
/// A task with one of these copies less than its load, and must not be taken for one with room.
const OUTAGES: [ProblemKind; 7] = [
    ProblemKind::SourceUnavailable,
    ProblemKind::TargetUnavailable,
    ProblemKind::Unreachable,
    ProblemKind::Authentication,
    ProblemKind::NoLease,
    ProblemKind::OffsetMap,
    ProblemKind::SlowOpening,
];

/// An unbroken series of readings, during which every task stayed on its worker.
#[derive(Default)]
pub(super) struct Window {
    /// By task.
    worker_ids: Vec<String>,
    readings: VecDeque<Reading>,
}

struct Reading {
    at: Instant,
    partitions: HashMap<TopicPartition, Counters>,
}

#[derive(Clone, Copy, Default)]
struct Counters {
    bytes: u64,
    batches: u64,
    /// The position and the source's end, while the partition is being copied.
    offsets: Option<(i64, i64)>,
}

/// Why reports do not show the load.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Gap {
    NoReport(usize),
    Outage(usize, ProblemKind),
    NotCopying(String),
    Moving(TopicPartition),
}

/// The load of a whole interval, with the names that its indexes stand for.
pub(super) struct Measured {
    pub loads: Loads,
    pub partitions: Vec<TopicPartition>,
    pub worker_ids: Vec<String>,
    /// What each task has really copied per second, backlogs included.
    pub task_byte_rates: Vec<u64>,
}

impl Window {
    pub fn clear(&mut self) {
        self.readings.clear();
    }

    /// `shares` has each task's partitions. A gap empties the window.
    pub fn add(&mut self, shares: &[Vec<TopicPartition>], reports: Vec<TaskReport>, at: Instant) -> Result<(), Gap> {
        let reports = complete(shares, reports).inspect_err(|_| self.clear())?;
        let worker_ids = Vec::from_iter(reports.iter().map(|report| report.worker_id.clone()));
        if worker_ids != self.worker_ids {
            self.worker_ids = worker_ids;
            self.clear();
        }
        if self.readings.len() > SAMPLES {
            self.readings.pop_front();
        }
        let partitions = reports.into_iter().flat_map(|report| report.partitions);
        let partitions = partitions.map(|progress| (progress.source.clone(), Counters::of(&progress))).collect();
        self.readings.push_back(Reading { at, partitions });
        Ok(())
    }

    /// `None` until the readings span an interval. `shares` are those of the last reading.
    pub fn measure(&self, shares: &[Vec<TopicPartition>]) -> Option<Measured> {
        let times = self.readings.iter().map(|reading| reading.at);
        let times: [Instant; SAMPLES + 1] = Vec::from_iter(times).try_into().ok()?;
        let worker_ids = Vec::from_iter(BTreeSet::from_iter(self.worker_ids.iter().cloned()));
        let mut loads = Loads {
            partitions: Vec::new(),
            worker_of_task: self.worker_ids.iter().map(|id| worker_ids.partition_point(|other| other < id)).collect(),
            is_behind: vec![false; worker_ids.len()],
        };
        let mut task_byte_rates = Vec::new();
        for (task, share) in shares.iter().enumerate() {
            let mut bytes = 0;
            for partition in share {
                let counters = |index: usize| self.readings[index].partitions.get(partition).copied();
                let history = History(std::array::from_fn(|index| counters(index).unwrap_or_default()));
                let backlog = history.backlog();
                bytes += (0..SAMPLES).map(|sample| history.growth(sample, |it| it.bytes)).sum::<u64>();
                loads.is_behind[loads.worker_of_task[task]] |= backlog == Backlog::Lasting;
                let samples = std::array::from_fn(|sample| {
                    let part = if backlog == Backlog::DrainsSoon { history.live_part(sample) } else { 1.0 };
                    per_second(history.cost(sample) * part, times[sample], times[sample + 1])
                });
                loads.partitions.push(PartitionLoad { task, samples });
            }
            task_byte_rates.push(per_second(bytes as f64, times[0], times[SAMPLES]).unsigned_abs());
        }
        Some(Measured { loads, partitions: shares.concat(), worker_ids, task_byte_rates })
    }
}

/// One report for each task, in their order.
fn complete(shares: &[Vec<TopicPartition>], mut reports: Vec<TaskReport>) -> Result<Vec<TaskReport>, Gap> {
    reports.retain(|report| !report.partitions.is_empty() && (report.task as usize) < shares.len());
    reports.sort_by_key(|report| report.task);
    let owners = shares.iter().enumerate().flat_map(|(task, share)| share.iter().map(move |it| (it, task)));
    let owners: HashMap<_, _> = owners.collect();
    for task in 0..shares.len().max(reports.len()) {
        let report = reports.get(task).filter(|report| report.task as usize == task).ok_or(Gap::NoReport(task))?;
        if let Some(kind) = report.problems.iter().find(|kind| OUTAGES.contains(kind)) {
            return Err(Gap::Outage(task, *kind));
        }
        let mut partitions = report.partitions.iter().map(|progress| &progress.source);
        if let Some(partition) = partitions.find(|it| owners.get(it).is_some_and(|owner| *owner != task)) {
            return Err(Gap::Moving(partition.clone()));
        }
    }
    let copying = reports.iter().filter(|report| report.partitions.iter().any(|progress| progress.state.is_moving()));
    let copying = BTreeSet::from_iter(copying.map(|report| &report.worker_id));
    match reports.iter().find(|report| !copying.contains(&report.worker_id)) {
        Some(report) => Err(Gap::NotCopying(report.worker_id.clone())),
        None => Ok(reports),
    }
}

fn per_second(amount: f64, from: Instant, to: Instant) -> i64 {
    (amount / (to - from).as_secs_f64().max(1e-3)) as i64
}

impl Counters {
    fn of(progress: &PartitionProgress) -> Self {
        let offsets = progress.position.zip(progress.seen_end.map(|(end, _)| end));
        Self {
            bytes: progress.bytes,
            batches: progress.batches,
            offsets: offsets.filter(|_| progress.state.is_moving()),
        }
    }
}

/// One partition in each reading. A sample lies between two of them.
struct History([Counters; SAMPLES + 1]);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Backlog {
    None,
    DrainsSoon,
    Lasting,
}

impl History {
    /// A counter that went back has started again with its task.
    fn growth(&self, sample: usize, counter: fn(&Counters) -> u64) -> u64 {
        let (before, after) = (counter(&self.0[sample]), counter(&self.0[sample + 1]));
        after.checked_sub(before).unwrap_or(after)
    }

    fn cost(&self, sample: usize) -> f64 {
        self.growth(sample, |it| it.bytes) as f64 + BATCH_COST * self.growth(sample, |it| it.batches) as f64
    }

    fn backlog(&self) -> Backlog {
        let mut known = self.0.iter().filter_map(|counters| counters.offsets);
        let (Some(first), Some(last)) = (known.next(), known.next_back()) else { return Backlog::None };
        let (copied, lag_before, lag) = (last.0 - first.0, first.1 - first.0, last.1 - last.0);
        if lag_before >= LEAST_BACKLOG && lag < (lag_before - lag).saturating_mul(DRAINS_SOON) {
            Backlog::DrainsSoon
        } else if copied > 0 && lag_before.min(lag) >= LEAST_BACKLOG.max(copied / SAMPLES as i64) {
            Backlog::Lasting
        } else {
            Backlog::None
        }
    }

    /// How much of a sample's copying it would have taken only to keep up.
    fn live_part(&self, sample: usize) -> f64 {
        match (self.0[sample].offsets, self.0[sample + 1].offsets) {
            (Some(before), Some(after)) if after.0 > before.0 => {
                ((after.1 - before.1) as f64 / (after.0 - before.0) as f64).clamp(0.0, 1.0)
            }
            _ => 0.0,
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoReport(task) => write!(f, "task {task} gave no report"),
            Self::Outage(task, kind) => write!(f, "task {task} has the problem {}", kind.name()),
            Self::NotCopying(worker_id) => write!(f, "{worker_id} has no partition open"),
            Self::Moving(partition) => write!(f, "{partition} is still with its former task"),
        }
    }
}
