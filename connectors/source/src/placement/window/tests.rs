use std::time::Duration;

use tain_connector::PartitionState;

use super::*;
use crate::placement::balance::place;

const MIN_LOAD: i64 = 1_000_000;
/// Offsets of 1,000 bytes that a busy partition copies in a sample of ten seconds.
const BUSY: i64 = 10_000;

/// Two workers with a task each. Only the first task's two partitions have records.
struct Cluster {
    window: Window,
    now: Instant,
    position: i64,
    end: i64,
    batches: u64,
}

impl Cluster {
    fn with_lag(lag: i64) -> Self {
        Self { window: Window::default(), now: Instant::now(), position: 0, end: lag, batches: 0 }
    }

    fn shares() -> [Vec<TopicPartition>; 2] {
        ["busy", "idle"].map(|topic| vec![TopicPartition::new(topic, 0), TopicPartition::new(topic, 1)])
    }

    fn reports(&self) -> Vec<TaskReport> {
        let progress = |source: TopicPartition| {
            let times = i64::from(&*source.topic == "busy");
            PartitionProgress {
                rate_limited: false,
                padding: None,
                source_id: None,
                target: source.topic.clone(),
                state: PartitionState::Copying,
                problem: None,
                position: Some(self.position * times),
                recent_timestamp: None,
                seen_end: Some((self.end * times, 0)),
                records: 0,
                bytes: (self.position * 1000 * times) as u64,
                batches: self.batches * times as u64,
                source,
            }
        };
        let report = |(task, share): (u32, Vec<_>)| TaskReport {
            blocked: Vec::new(),
            task,
            worker_id: format!("w{task}"),
            partitions: share.into_iter().map(progress).collect(),
            problems: Vec::new(),
        };
        (0..).zip(Self::shares()).map(report).collect()
    }

    fn read(&mut self, reports: Vec<TaskReport>) -> Result<(), Gap> {
        self.now += Duration::from_secs(10);
        self.window.add(&Self::shares(), reports, self.now)
    }

    /// After each of so many samples, whether a partition would move.
    fn run(&mut self, samples: usize, arriving: i64, copied: i64) -> Vec<bool> {
        let sample = |_| {
            self.end += arriving;
            self.position = self.end.min(self.position + copied);
            self.read(self.reports()).unwrap();
            self.measured().is_some_and(|it| place(&it.loads, MIN_LOAD) != it.loads.owners())
        };
        (0..samples).map(sample).collect()
    }

    fn first_move(&mut self, arriving: i64, copied: i64) -> Option<usize> {
        self.run(40, arriving, copied).iter().position(|moves| *moves)
    }

    fn measured(&self) -> Option<Measured> {
        self.window.measure(&Self::shares())
    }
}

#[test]
fn a_load_is_bytes_and_8_kib_for_each_batch() {
    let mut cluster = Cluster::with_lag(0);
    for _ in 0..=SAMPLES {
        cluster.batches += 100;
        cluster.run(1, 20, 20);
    }
    let measured = cluster.measured().unwrap();
    assert_eq!(measured.loads.partitions[0].samples, [2000 + 10 * 8192; SAMPLES]);
    assert_eq!(measured.task_byte_rates, [4000, 0]);
}

#[test]
fn an_imbalance_must_matter_and_last_an_interval() {
    assert_eq!(Cluster::with_lag(0).first_move(BUSY, BUSY), Some(SAMPLES));
    assert_eq!(Cluster::with_lag(0).first_move(BUSY / 3, BUSY), None);
    let mut bursts = Cluster::with_lag(0);
    for _ in 0..3 {
        assert!(![bursts.run(SAMPLES - 1, 100 * BUSY, 100 * BUSY), bursts.run(1, 0, 0)].concat().contains(&true));
    }
}

#[test]
fn a_backlog_counts_only_if_it_lasts() {
    assert_eq!(Cluster::with_lag(30 * BUSY).first_move(10, BUSY), None);
    assert_eq!(Cluster::with_lag(100 * BUSY).first_move(10, BUSY), Some(SAMPLES));
    assert_eq!(Cluster::with_lag(30 * BUSY).first_move(BUSY, 2 * BUSY), Some(SAMPLES), "for its live traffic");
    assert_eq!(Cluster::with_lag(BUSY).first_move(100, 50), Some(SAMPLES), "however slowly it is copied");
}

#[test]
fn after_a_gap_in_the_reports_a_whole_interval_passes() {
    type Spoil = fn(&mut Vec<TaskReport>);
    let cases: [(Spoil, _); 7] = [
        (|reports| drop(reports.remove(0)), Err(Gap::NoReport(0))),
        (|reports| reports[1].partitions.clear(), Err(Gap::NoReport(1))),
        (|reports| reports.push(reports[0].clone()), Err(Gap::NoReport(1))),
        (|reports| reports[1].problems.push(ProblemKind::NoLease), Err(Gap::Outage(1, ProblemKind::NoLease))),
        (
            |reports| reports[1].partitions.iter_mut().for_each(|it| it.state = PartitionState::Opening),
            Err(Gap::NotCopying("w1".to_owned())),
        ),
        (
            |reports| reports[1].partitions[0].source = TopicPartition::new("busy", 0),
            Err(Gap::Moving(TopicPartition::new("busy", 0))),
        ),
        (|reports| reports[1].worker_id = "w2".to_owned(), Ok(())),
    ];
    for (spoil, outcome) in cases {
        let mut cluster = Cluster::with_lag(0);
        cluster.run(SAMPLES, BUSY, BUSY);
        let mut reports = cluster.reports();
        spoil(&mut reports);
        assert_eq!(cluster.read(reports), outcome);
        assert_eq!(cluster.first_move(BUSY, BUSY), Some(SAMPLES));
    }
}

#[test]
fn a_task_that_restarts_counts_from_zero() {
    let mut cluster = Cluster::with_lag(0);
    cluster.run(4, BUSY, BUSY);
    (cluster.position, cluster.end) = (0, 0);
    cluster.run(3, BUSY, BUSY);
    assert_eq!(cluster.measured().unwrap().loads.partitions[0].samples, [1_000_000; SAMPLES]);
}
