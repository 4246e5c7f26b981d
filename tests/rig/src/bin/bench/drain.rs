//! Each engine in turn copies the same backlog.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use tain_rig::{Cluster, DEADLINE, Flow, Jvm, Process, Proxy, unique};

use crate::contender::{Contender, Job};
use crate::report::{self, Measurement, name_of};
use crate::wire::Connection;
use crate::workload::Workload;

const POLL: Duration = Duration::from_millis(20);
const FAR_ROUND_TRIP: Duration = Duration::from_millis(80);
/// The kernel counts CPU time in ticks of this length, so a tiny run may show none.
const CPU_TICK: Duration = Duration::from_millis(10);

#[derive(Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "lz4,zstd,uncompressed,single")]
    workloads: Vec<Workload>,
    #[arg(long, value_delimiter = ',', default_value = "tain,java,tuned-java,bare-loop")]
    engines: Vec<Contender>,
    /// Multiplies each workload's number of records.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u16).range(1..))]
    partitions: u16,
    /// Puts this cluster a round trip of 80 ms away.
    #[arg(long)]
    far: Option<Side>,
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

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("there is no `=`")
}

pub fn run(options: &Options) -> Result<()> {
    eprintln!("Starting two brokers");
    // Copies are deleted as soon as they are measured, and must free their disk then.
    let shape = || Cluster::builder().jvm(Jvm::Production).set("log.segment.delete.delay.ms", 0);
    let [source, target] = Cluster::start_two(shape);
    let far = options.far.map(|side| Proxy::to_cluster(if side == Side::Source { &source } else { &target }));
    far.iter().for_each(|proxy| proxy.delay(FAR_ROUND_TRIP));
    let address = |side, cluster: &Cluster| match &far {
        Some(proxy) if options.far == Some(side) => proxy.bootstrap(),
        _ => cluster.bootstrap(),
    };
    let (source_address, target_address) = (address(Side::Source, &source), address(Side::Target, &target));
    let partitions = options.partitions.into();

    for &workload in &options.workloads {
        let topic = unique(&name_of(workload));
        eprintln!("Writing the {} workload", name_of(workload));
        let (sample, records) = (workload.sample(&source), (workload.records() as f64 * options.scale) as usize);
        let per_partition = sample.fill(&source, &topic, partitions, records)?;
        // The first engine must not meet a target whose code is not yet compiled.
        sample.fill(&target, &topic, partitions, records / 4)?;
        target.delete_topic(&topic);

        let mut results = Vec::new();
        for &contender in &options.engines {
            eprintln!("Copying it with {}", name_of(contender));
            let job = Job {
                flow: Flow::between(&source, &target),
                source_address: &source_address,
                target_address: &target_address,
                topic: &topic,
                partitions,
                codec: workload.codec(),
                extra: &options.set,
            };
            results.push((contender, measure(contender, &job, per_partition)?));
        }
        report::print(workload, per_partition * partitions as i64, source.stored_bytes(&topic), &results);
        source.delete_topic(&topic);
    }
    Ok(())
}

fn measure(contender: Contender, job: &Job, per_partition: i64) -> Result<Measurement> {
    let (target, copy) = (job.flow.target, job.copy());
    let total = per_partition * job.partitions as i64;
    let mut connection = Connection::open(&target.bootstrap(), &copy)?;
    contender.prepare(job);
    let started = Instant::now();
    let engine = contender.start(job)?;
    let history = follow(&engine, started, total, || Ok(connection.end_offsets(job.partitions)?.iter().sum()))?;
    let peak_memory_bytes = engine.usage().peak_memory_bytes;
    engine.kill();

    let copied = target.end_offsets(&copy);
    ensure!(copied.iter().all(|&end| end == per_partition), "{copy} has {copied:?} records, not {per_partition} each");
    let stored_bytes = target.stored_bytes(&copy);
    target.delete_topic(&copy);

    // The first quarter is warm-up. A run that is over within one poll is measured from its start.
    let (end, earlier) = history.split_last().expect("a run has an end");
    let warm =
        earlier.iter().find(|progress| progress.records >= total / 4).or(earlier.last()).copied().unwrap_or_default();
    let records = (end.records - warm.records) as f64;
    Ok(Measurement {
        records_per_cpu_second: records / (end.cpu - warm.cpu).max(CPU_TICK).as_secs_f64(),
        records_per_second: records / (end.elapsed - warm.elapsed).as_secs_f64(),
        first_record: history[0].elapsed,
        peak_memory_bytes,
        stored_bytes,
    })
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
        assert!(now.elapsed - latest.elapsed < DEADLINE, "the copy is stuck at {} of {total} records", latest.records);
    }
    Ok(history)
}
