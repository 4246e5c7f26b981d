//! Each engine in turn copies the same backlog.

use std::time::{Duration, Instant};
use std::{array, iter, thread};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use tain_rig::{Http, Process, Proxy, Usage, free_port, unique, wait_for_eq};

use crate::brokers::{self, Leaders};
use crate::contender::{Contender, Job, key_and_value};
use crate::report::{self, Column, mebibytes, name_of, percentile};
use crate::workload::{Workload, stored_records};

const POLL: Duration = Duration::from_millis(20);
/// Java takes a quarter of this to start.
const PATIENCE: Duration = Duration::from_secs(60);
const FAR_ROUND_TRIP: Duration = Duration::from_millis(80);
/// The kernel counts CPU time in ticks of this length, so a tiny run may show none.
const CPU_TICK: Duration = Duration::from_millis(10);

const COLUMNS: [Column; 7] = [
    ("Records per CPU-second", 0),
    ("Records per second", 0),
    ("Peak MiB", 0),
    ("Stored MiB", 1),
    ("First record, s", 2),
    ("Serial share, %", 0),
    ("One task's top, MB/s", 0),
];

#[derive(Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "lz4,zstd,uncompressed,single")]
    workloads: Vec<Workload>,
    #[arg(long, value_delimiter = ',', default_value = "tain,java,tuned-java,bare-loop")]
    engines: Vec<Contender>,
    /// How often each engine but Java runs. They take turns, and each figure is the median.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Multiplies each workload's number of records. Each factor gives a table.
    #[arg(long, value_delimiter = ',', default_value = "1")]
    scale: Vec<f64>,
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u16).range(1..))]
    partitions: u16,
    /// The target's brokers, each with a replica of every partition.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=3))]
    replicas: u8,
    /// Puts this cluster a round trip of 80 ms away.
    #[arg(long)]
    far: Option<Side>,
    /// Has the engines use TLS on both sides.
    #[arg(long, conflicts_with = "far")]
    tls: bool,
    /// A line for Tain's file, in which the clusters are `src` and `dst`.
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Side {
    Source,
    Target,
}

/// How far a run has come.
#[derive(Clone, Copy, Default)]
struct Progress {
    elapsed: Duration,
    cpu: Duration,
    records: i64,
}

pub fn run(options: &Options) -> Result<()> {
    let shape = |shape| brokers::with_tls(shape).set("log.initial.task.delay.ms", 0);
    let [source, target] = brokers::start(options.replicas.into(), shape);
    let far = options.far.map(|side| Proxy::to_cluster(if side == Side::Source { &source } else { &target }));
    far.iter().for_each(|proxy| proxy.delay(FAR_ROUND_TRIP));
    let partitions = options.partitions.into();

    for (&workload, scale) in options.workloads.iter().flat_map(|it| iter::repeat(it).zip(&options.scale)) {
        let topic = unique(&name_of(workload));
        eprintln!("Writing the {} workload", name_of(workload));
        let records = (workload.records() as f64 * scale) as usize;
        let per_partition = workload.write(&source, &topic, partitions, records)?;

        let job = || {
            let mut job = Job::new(&source, &target, &topic, partitions);
            (job.codec, job.for_all, job.for_tain) = (workload.codec(), workload.settings(), &options.set);
            match options.far.zip(far.as_ref()) {
                Some((Side::Source, proxy)) => job.source_address = proxy.bootstrap(),
                Some((Side::Target, proxy)) => job.target_address = proxy.bootstrap(),
                None if options.tls => return job.over_tls(),
                None => {}
            }
            job
        };
        // The first engine must not meet brokers whose code is not yet compiled, or memory that was never touched.
        measure(Contender::Tain, job(), per_partition)?;
        let able = options.engines.iter().filter(|engine| match engine {
            Contender::BareLoop => workload.can_be_forwarded() && options.replicas == 1,
            // With one small request per round trip it would need hours.
            Contender::Java => options.far != Some(Side::Target),
            _ => true,
        });
        let mut runs: Vec<_> = able.map(|&engine| (engine, Vec::new())).collect();
        for round in 0..options.rounds {
            let mut turns: Vec<_> = runs.iter_mut().filter(|(engine, _)| round == 0 || !engine.is_java()).collect();
            // The brokers keep getting faster, which would favour whoever always came last.
            if round % 2 == 1 {
                turns.reverse();
            }
            for (contender, figures) in turns {
                let run = measure(*contender, job(), per_partition)?;
                eprintln!("Copied it with {}, at {:.0} records a second", name_of(*contender), run[1]);
                figures.push(run);
            }
        }

        let medians = |runs: &[[f64; 7]]| array::from_fn(|at| percentile(runs.iter().map(|run| run[at]), 0.5));
        let results: Vec<_> = runs.iter().map(|(contender, runs)| (*contender, medians(runs))).collect();
        let (total, size) = (per_partition * partitions as i64, mebibytes(source.stored_bytes(&topic)));
        let title = format!("{}: {total} records, {size:.1} MiB on the source", name_of(workload));
        report::compare(&title, COLUMNS, &results);
        source.delete_topic(&topic);
    }
    Ok(())
}

/// How long Tain's tasks have run the part of their work that only one core can do.
fn serial_seconds(url: &str) -> f64 {
    let page = Http::new(url).get("/metrics").text;
    let samples = page.lines().filter(|line| line.starts_with("tain_task_busy_seconds_total{"));
    samples.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).reduce(|a: f64, b| a + b).unwrap_or(f64::NAN)
}

/// Copies the backlog once. The figures are those of [`COLUMNS`].
pub fn measure(contender: Contender, job: Job, per_partition: i64) -> Result<[f64; 7]> {
    let url = format!("http://127.0.0.1:{}", free_port());
    let for_tain = [job.for_tain, &[("listeners".to_owned(), url.clone())]].concat();
    let job = &Job { for_tain: &for_tain, ..job };
    let (target, copy) = (job.flow.target, job.copy());
    let total = per_partition * job.partitions as i64;
    let mut leaders = Leaders::of(target, &copy)?;
    contender.prepare(job);
    let started = Instant::now();
    let engine = contender.start(job)?;
    let history = follow(&engine, started, total, || leaders.total(job.partitions))?;
    let Usage { cpu, peak_memory_bytes, .. } = engine.usage();
    let serial = if contender == Contender::Tain { serial_seconds(&url) } else { f64::NAN };
    if contender == Contender::ExactlyOnce {
        // Its markers take offsets too.
        for partition in 0..job.partitions {
            wait_for_eq("the last records", per_partition, || stored_records(target, &copy, partition));
        }
        ensure!(engine.terminate() == 0, "the last transaction was not committed");
    } else {
        engine.kill();
        let copied = target.end_offsets(&copy);
        ensure!(copied.iter().all(|&end| end == per_partition), "{copy} has {copied:?}, not {per_partition} each");
    }
    let stored_bytes = target.stored_bytes(&copy);
    target.delete_topic(&copy);

    // The first quarter is warm-up. A run that is over within one poll is measured from its start.
    let (end, earlier) = history.split_last().expect("a run has an end");
    let warm =
        earlier.iter().find(|progress| progress.records >= total / 4).or(earlier.last()).copied().unwrap_or_default();
    let records = (end.records - warm.records) as f64;
    Ok([
        records / (end.cpu - warm.cpu).max(CPU_TICK).as_secs_f64(),
        records / (end.elapsed - warm.elapsed).as_secs_f64(),
        mebibytes(peak_memory_bytes),
        mebibytes(stored_bytes),
        history[0].elapsed.as_secs_f64(),
        100.0 * serial / cpu.as_secs_f64(),
        stored_bytes as f64 / 1e6 / serial,
    ])
}

/// Notes each advance of `copied`, until it reaches `total`.
fn follow(
    engine: &Process,
    started: Instant,
    total: i64,
    mut copied: impl FnMut() -> Result<i64>,
) -> Result<Vec<Progress>> {
    let mut history = Vec::new();
    let mut latest = Progress::default();
    while latest.records < total {
        thread::sleep(POLL);
        let now = Progress { records: copied()?, elapsed: started.elapsed(), cpu: engine.usage().cpu };
        if now.records > latest.records {
            latest = now;
            history.push(now);
        }
        // A panic, unlike an error, prints the engine's log.
        assert!(now.elapsed - latest.elapsed < PATIENCE, "the copy is stuck at {} of {total} records", latest.records);
    }
    Ok(history)
}
