//! Plain topics, copied in the default mode and with `tain.offsets=same`.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tain_rig::{Cluster, unique};

use super::{Options, SAME};
use crate::brokers::{Leaders, poll_until};
use crate::contender::{Contender, Job};
use crate::drain;
use crate::report::{self, Column, percentile};
use crate::steady::{STAMPED, SteadyStream};
use crate::workload::Workload;

const BACKLOG_PARTITIONS: usize = 12;
const LIVE_PARTITIONS: usize = 48;
const BATCHES_PER_REQUEST: usize = 5;
const INTERVAL: Duration = Duration::from_millis(2);
const WARM_UP: Duration = Duration::from_secs(2);

const COLUMNS: [Column; 4] = [("Default", 1), ("Same offsets", 1), ("Same / default", 3), ("Two standard errors", 3)];

/// One round's figure in the default mode, and with the same offsets.
type Pair = [f64; 2];

pub fn of_a_backlog([source, target]: &[Cluster; 2], options: &Options) -> Result<()> {
    eprintln!("Writing the lz4 workload");
    let (topic, workload) = (unique("backlog"), Workload::Lz4);
    let each = workload.write(source, &topic, BACKLOG_PARTITIONS, options.scaled(workload.records()))?;
    let copy = |mode: usize| {
        let job = Job { for_tain: &SAME[..mode], ..Job::new(source, target, &topic, BACKLOG_PARTITIONS) };
        drain::measure(Contender::Tain, job, each)
    };
    // This warms the brokers up.
    copy(0)?;
    let (mut per_cpu_second, mut per_second) = (Vec::new(), Vec::new());
    for round in 0..options.rounds {
        let mut runs = [[0.0; 2]; 2];
        for mode in turns(round) {
            let [efficiency, rate, ..] = copy(mode)?;
            (runs[0][mode], runs[1][mode]) = (efficiency / 1000.0, rate / 1000.0);
        }
        eprintln!("Copied it in both modes, at {:.0?} thousand records a second", runs[1]);
        per_cpu_second.push(runs[0]);
        per_second.push(runs[1]);
    }
    source.delete_topic(&topic);
    let rows =
        [row("Thousand records per CPU-second", &per_cpu_second), row("Thousand records per second", &per_second)];
    let (total, table) = (each * BACKLOG_PARTITIONS as i64, report::table("Backlog", COLUMNS, rows));
    println!("\n{total} records in lz4 batches, in {} rounds\n\n{table}\n", options.rounds);
    Ok(())
}

pub fn of_live_traffic(clusters: &[Cluster; 2], options: &Options) -> Result<()> {
    eprintln!("Measuring live traffic");
    let (rounds, span) = ((options.rounds / 3).max(2), Duration::from_secs(options.seconds));
    let pairs = (0..rounds).map(|round| side_by_side(clusters, round, span)).collect::<Result<Vec<_>>>()?;
    let table = report::table("Live traffic", COLUMNS, [row("% of a core", &pairs)]);
    println!("\n10,000 records a second in {LIVE_PARTITIONS} partitions, in {rounds} rounds\n\n{table}\n");
    Ok(())
}

/// Two mirrors copy one stream at once, so that the machine is the same for both.
fn side_by_side([source, target]: &[Cluster; 2], round: u8, span: Duration) -> Result<Pair> {
    let topic = unique("live");
    let jobs =
        turns(round).map(|mode| Job { for_tain: &SAME[..mode], ..Job::new(source, target, &topic, LIVE_PARTITIONS) });
    let stream = SteadyStream::new(&jobs[0], &topic, BATCHES_PER_REQUEST, INTERVAL)?;
    target.create_topic(&jobs[1].copy(), LIVE_PARTITIONS, STAMPED);
    let engines = [Contender::Tain.start(&jobs[0])?, Contender::Tain.start(&jobs[1])?];
    let await_copies = || {
        let written = Leaders::of(source, &topic)?.total(LIVE_PARTITIONS)?;
        jobs.iter().try_for_each(|job| {
            let mut copy = Leaders::of(target, &job.copy())?;
            poll_until("the stream's copy", || Ok(copy.total(LIVE_PARTITIONS)? == written))
        })
    };
    await_copies()?;
    let shares = stream.write_during(|| {
        thread::sleep(WARM_UP);
        let (began, before) = (Instant::now(), engines.each_ref().map(|engine| engine.usage().cpu));
        thread::sleep(span);
        Ok([0, 1].map(|at| 100.0 * (engines[at].usage().cpu - before[at]).div_duration_f64(began.elapsed())))
    })?;
    await_copies()?;
    Ok(turns(round).map(|at| shares[at]))
}

/// The places of the modes in a [`Pair`]. The brokers keep getting faster, which would favour whichever always came last.
fn turns(round: u8) -> [usize; 2] {
    if round.is_multiple_of(2) { [0, 1] } else { [1, 0] }
}

/// Each mode's median, and the geometric mean of the rounds' ratios with its uncertainty.
fn row(name: &str, pairs: &[Pair]) -> (String, [f64; 4]) {
    let [default, same] = [0, 1].map(|mode| percentile(pairs.iter().map(|pair| pair[mode]), 0.5));
    let (logs, count) = (Vec::from_iter(pairs.iter().map(|[default, same]| (same / default).ln())), pairs.len() as f64);
    let mean = logs.iter().sum::<f64>() / count;
    let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (name.to_owned(), [default, same, mean.exp(), 2.0 * mean.exp() * (variance / count).sqrt()])
}
