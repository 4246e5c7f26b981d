//! Each engine in turn copies a steady stream, whose records both brokers stamp as they append them.

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use tain_rig::{Cluster, Record, events, unique};

use crate::brokers::{self, Leaders, poll_until};
use crate::contender::{Contender, Job, key_and_value};
use crate::report::{self, Column, name_of, percentile};
use crate::steady::{STAMPED, now_millis};
use crate::workload::Workload;

pub const PARTITIONS: usize = 6;
pub const RECORDS_PER_SECOND: u32 = 2000;
const BACKLOG_PARTITIONS: usize = 12;

const COLUMNS: [Column; 6] = [
    ("Median, ms", 0),
    ("Mean, ms", 2),
    ("99th percentile, ms", 0),
    ("Longest, ms", 0),
    ("Cores", 3),
    ("Backlog's head start, ms", 0),
];

#[derive(Args)]
pub struct Options {
    /// Here `java` has `linger.ms=0`.
    #[arg(long, value_delimiter = ',', default_value = "tain,java")]
    engines: Vec<Contender>,
    /// What else the engine copies meanwhile.
    #[arg(long, value_delimiter = ',', default_value = "nothing,busy-partition,backlog")]
    beside: Vec<Neighbour>,
    /// How long the stream is measured. It warms up for as long before that.
    #[arg(long, default_value_t = 20)]
    seconds: u64,
    /// A line for Tain's file, in which the clusters are `src` and `dst`.
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Neighbour {
    Nothing,
    /// One partition that gets the lz4 workload as fast as its broker takes it. Measured until that is copied.
    BusyPartition,
    /// The lz4 workload in 12 partitions, written while the engine is stopped. Measured until that is copied.
    Backlog,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(!options.engines.contains(&Contender::BareLoop), "the bare loop copies only backlogs");
    let [source, target] = brokers::start(1, |shape| shape);
    // The first engine must not meet brokers whose code is not yet compiled.
    for cluster in [&source, &target] {
        let (workload, topic) = (Workload::Single, unique("warm"));
        workload.write(cluster, &topic, 1, 100_000)?;
        cluster.delete_topic(&topic);
    }
    for &neighbour in &options.beside {
        let mut results = Vec::new();
        for &contender in &options.engines {
            eprintln!("Measuring {} beside {}", name_of(contender), name_of(neighbour));
            results.push((contender, measure(contender, neighbour, [&source, &target], options)?));
        }
        let title = format!("{RECORDS_PER_SECOND} records a second, beside {}", name_of(neighbour));
        report::compare(&title, COLUMNS, &results);
    }
    Ok(())
}

fn measure(
    contender: Contender,
    neighbour: Neighbour,
    [source, target]: [&Cluster; 2],
    options: &Options,
) -> Result<[f64; 6]> {
    let (steady, bulk) = (unique("steady"), unique("bulk"));
    let both = format!("{steady},{bulk}");
    let job = Job {
        for_all: &[("dst.producer.linger.ms", "0")],
        for_tain: &options.set,
        codec: Workload::Lz4.codec(),
        ..Job::new(source, target, &both, PARTITIONS)
    };
    let (steady_copy, bulk_copy) = (job.flow.remote(&steady), job.flow.remote(&bulk));
    let bulk_partitions = if neighbour == Neighbour::Backlog { BACKLOG_PARTITIONS } else { 1 };
    source.create_topic(&steady, PARTITIONS, STAMPED);
    target.create_topic(&steady_copy, PARTITIONS, STAMPED);
    let (sample, span) = (Workload::Lz4.sample(source), Duration::from_secs(options.seconds));
    match neighbour {
        Neighbour::Backlog => drop(sample.fill(source, &bulk, bulk_partitions, Workload::Lz4.records())?),
        _ => source.create_topic(&bulk, bulk_partitions, &[]),
    }

    source.produce(&steady, events(0..PARTITIONS, PARTITIONS));
    let engine = contender.start(&job)?;
    let (mut steady_leaders, mut bulk_leaders) = (Leaders::of(target, &steady_copy)?, Leaders::of(target, &bulk_copy)?);
    let mut backlog_began = None;
    poll_until("the first copies", || {
        if bulk_leaders.total(bulk_partitions)? > 0 {
            backlog_began.get_or_insert_with(Instant::now);
        }
        Ok(steady_leaders.total(PARTITIONS)? == PARTITIONS as i64)
    })?;
    let head_start = backlog_began.map_or(0.0, |began| began.elapsed().as_secs_f64() * 1000.0);

    let (from, until, cores) = thread::scope(|scope| {
        // However this ends, the sender is dropped, and that stops the stream.
        let (_running, stop) = mpsc::channel();
        scope.spawn(|| stream(source, &steady, stop));
        if neighbour != Neighbour::Backlog {
            thread::sleep(span);
        }
        let (from, began, cpu) = (now_millis(), Instant::now(), engine.usage().cpu);
        match neighbour {
            Neighbour::Nothing => thread::sleep(span),
            Neighbour::BusyPartition => sample.append(source, &bulk, 0..sample.rounds(1, Workload::Lz4.records()))?,
            Neighbour::Backlog => {}
        }
        let written: i64 = source.end_offsets(&bulk).iter().sum();
        poll_until("the neighbour's copy", || Ok(bulk_leaders.total(bulk_partitions)? >= written))?;
        anyhow::Ok((from, now_millis(), (engine.usage().cpu - cpu).div_duration_f64(began.elapsed())))
    })?;

    let originals = source.read(&steady);
    let copies = target.wait_for_records(&steady_copy, originals.len());
    engine.kill();
    let is_faithful = |(original, copy): (&Record, &Record)| original.value == copy.value;
    ensure!(copies.len() == originals.len() && originals.iter().zip(&copies).all(is_faithful), "the copy differs");
    source.delete_topic(&bulk);
    target.delete_topic(&bulk_copy);

    let stamps = originals.iter().zip(&copies).filter_map(|(original, copy)| original.timestamp.zip(copy.timestamp));
    let delays: Vec<_> = stamps.filter(|(at, _)| (from..until).contains(at)).map(|(at, to)| (to - at) as f64).collect();
    let (at, mean) =
        (|share| percentile(delays.iter().copied(), share), delays.iter().sum::<f64>() / delays.len() as f64);
    Ok([at(0.5), mean, at(0.99), at(1.0), cores, head_start])
}

/// Writes evenly spaced records, each sent at once.
pub fn stream(cluster: &Cluster, topic: &str, stop: Receiver<()>) {
    let (producer, began) = (cluster.producer(&[("linger.ms", "0")]), Instant::now());
    for (number, record) in
        (0..).zip(events(0..usize::MAX, PARTITIONS)).take_while(|_| stop.try_recv() == Err(TryRecvError::Empty))
    {
        let due = began + Duration::from_secs(number) / RECORDS_PER_SECOND;
        thread::sleep(due.saturating_duration_since(Instant::now()));
        producer.enqueue(topic, &record);
    }
    producer.flush();
}
