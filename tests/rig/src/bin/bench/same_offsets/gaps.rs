//! How fast the offsets of markers, of aborted records and of compacted ones are filled.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tain_rig::{Cluster, unique};

use super::{Options, SAME};
use crate::brokers::{Leaders, poll_until};
use crate::contender::{Contender, Job};
use crate::report::{self, Column};
use crate::transactor::Transactor;
use crate::workload::Workload;

const POLL: Duration = Duration::from_millis(20);
/// A copy that stands still for so long is blocked, and has no rate.
const PATIENCE: Duration = Duration::from_secs(30);
/// The partitions, and the transactions in each.
const SMALL_TRANSACTIONS: [(usize, usize); 2] = [(1, 20_000), (48, 2000)];
const ABORTED_RECORDS: usize = 1_000_000;

const COLUMNS: [Column; 3] = [("Copied a second", 0), ("Written a second", 0), ("Copied / written", 3)];

pub fn run([source, target]: &[Cluster; 2], compacted: &str, options: &Options) -> Result<()> {
    let longest = Duration::from_secs(options.seconds);
    let fill = |topic: &str| {
        let ends = source.end_offsets(topic);
        let job = Job { for_tain: &*SAME, ..Job::new(source, target, topic, ends.len()) };
        let _engine = Contender::Tain.start(&job)?;
        follow(target, &job.copy(), ends.len(), ends.iter().sum(), longest, || Ok(()))
    };
    let row = |name: String, copied: f64, written: f64| (name, [copied, written, copied / written]);
    let mut rows = Vec::new();
    for (partitions, each) in SMALL_TRANSACTIONS {
        eprintln!("Copying transactions in {partitions} partitions");
        let each = options.scaled(each);
        let (topic, took) =
            write(source, Workload::Single, partitions, |it| (0..each).try_for_each(|_| it.commit_one()))?;
        // A record and its marker take two offsets.
        let (copied, written) = (fill(&topic)? / 2.0, (each * partitions) as f64 / took.as_secs_f64());
        rows.push(row(format!("One-record transactions, {partitions} x {each}"), copied, written));
    }

    eprintln!("Filling an aborted transaction and a compacted gap");
    let records = options.scaled(ABORTED_RECORDS);
    let (topic, took) = write(source, Workload::Lz4, 1, |it| {
        it.commit_one()?;
        it.abort_many(records)?;
        it.commit_one()
    })?;
    rows.push(row("Records of one aborted transaction".to_owned(), fill(&topic)?, records as f64 / took.as_secs_f64()));
    rows.push(row("Offsets of one compacted gap".to_owned(), fill(compacted)?, f64::NAN));
    println!("\n{}\n", report::table("Backlog", COLUMNS, rows));
    Ok(())
}

/// Returns a new topic, and how long `transactions` took.
fn write(
    source: &Cluster,
    workload: Workload,
    partitions: usize,
    transactions: impl FnOnce(&mut Transactor) -> Result<()>,
) -> Result<(String, Duration)> {
    let topic = unique("transactions");
    source.create_topic(&topic, partitions, &[]);
    let (mut transactor, began) = (Transactor::new(source, &topic, partitions, workload)?, Instant::now());
    transactions(&mut transactor)?;
    Ok((topic, began.elapsed()))
}

/// The offsets a second by which a copy grows, from its first until the sum of its ends is `total` or `longest` has passed.
/// It is not a number if all came at once.
pub fn follow(
    target: &Cluster,
    copy: &str,
    partitions: usize,
    total: i64,
    longest: Duration,
    mut at_each_look: impl FnMut() -> Result<()>,
) -> Result<f64> {
    let (mut leaders, mut first) = (Leaders::of(target, copy)?, 0);
    poll_until("the copy to begin", || {
        first = leaders.total(partitions)?;
        Ok(first > 0)
    })?;
    let began = Instant::now();
    let (mut reached, mut took) = (first, Duration::ZERO);
    while reached < total && took < longest {
        thread::sleep(POLL);
        let now = leaders.total(partitions)?;
        if now > reached {
            (reached, took) = (now, began.elapsed());
        }
        at_each_look()?;
        // A panic, unlike an error, prints the engine's log.
        assert!(began.elapsed() - took < PATIENCE, "{copy} is stuck at {reached} of {total} offsets");
    }
    ensure!(reached <= total, "{copy} has {reached} offsets, and its source only {total}");
    Ok((reached - first) as f64 / took.as_secs_f64())
}
