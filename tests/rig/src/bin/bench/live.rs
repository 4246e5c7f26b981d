//! What a mirror does all day: each engine in turn keeps up with small batches in many partitions, over TLS.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use tain_rig::{Cluster, unique};

use crate::brokers;
use crate::contender::{Contender, Job, key_and_value};
use crate::report::{self, Column, mebibytes, name_of};
use crate::steady::{CODEC, SteadyStream, now_millis};

const BATCHES_PER_REQUEST: usize = 5;
const INTERVAL: Duration = Duration::from_millis(2);

const COLUMNS: [Column; 5] =
    [("Its cores", 3), ("Both brokers' cores", 3), ("Median, ms", 0), ("99th percentile, ms", 0), ("Peak MiB", 0)];

#[derive(Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "tain,tuned-java,bare-loop")]
    engines: Vec<Contender>,
    /// Each number gives a table. Only Tain runs at those after the first.
    #[arg(long, value_delimiter = ',', default_value = "200,2000", value_parser = clap::value_parser!(u16).range(5..))]
    partitions: Vec<u16>,
    /// How long each engine is measured.
    #[arg(long, default_value_t = 20)]
    seconds: u64,
    /// How long the brokers run before anything is measured, and so does Java. Other engines get a quarter of it.
    #[arg(long, default_value_t = 60)]
    warm_up_seconds: u64,
    /// A line for Tain's file, in which the clusters are `src` and `dst`.
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
}

pub fn run(options: &Options) -> Result<()> {
    let clusters = brokers::start(1, brokers::with_tls);
    let (warm_up, fewest) = (Duration::from_secs(options.warm_up_seconds), options.partitions[0]);
    if !warm_up.is_zero() {
        eprintln!("Warming the brokers up");
        measure(Contender::Tain, &clusters, fewest, [Duration::ZERO, warm_up], options)?;
    }
    let mut first_cost = None;
    for &partitions in &options.partitions {
        let mut results = Vec::new();
        for &contender in options.engines.iter().filter(|it| partitions == fewest || **it == Contender::Tain) {
            eprintln!("Measuring {} on {partitions} partitions", name_of(contender));
            let spans = [warm_up / if contender.is_java() { 1 } else { 4 }, Duration::from_secs(options.seconds)];
            results.push((contender, measure(contender, &clusters, partitions, spans, options)?));
        }
        report::compare(&format!("10,000 records a second in {partitions} partitions, over TLS"), COLUMNS, &results);
        if let Some((_, [cost, ..])) = results.iter().find(|(contender, _)| *contender == Contender::Tain)
            && let Some(first) = first_cost.replace(first_cost.unwrap_or(*cost))
        {
            println!("Tain's CPU is {:.2} times that at {fewest} partitions.", cost / first);
        }
    }
    Ok(())
}

fn measure(
    contender: Contender,
    [source, target]: &[Cluster; 2],
    partitions: u16,
    [warm_up, span]: [Duration; 2],
    options: &Options,
) -> Result<[f64; 5]> {
    let topic = unique("live");
    let job = Job { codec: CODEC, for_tain: &options.set, ..Job::new(source, target, &topic, partitions.into()) };
    let job = job.over_tls();
    let stream = SteadyStream::new(&job, &topic, BATCHES_PER_REQUEST, INTERVAL)?;
    let engine = contender.start(&job)?;
    stream.await_copy()?;

    let cpu = || [engine.usage().cpu, source.broker(0).usage().cpu + target.broker(0).usage().cpu];
    let (written, [its, brokers]) = stream.write_during(|| {
        thread::sleep(warm_up);
        let (from, began, before) = (now_millis(), Instant::now(), cpu());
        thread::sleep(span);
        let (after, elapsed) = (cpu(), began.elapsed());
        Ok((from..now_millis(), [0, 1].map(|at| (after[at] - before[at]).div_duration_f64(elapsed))))
    })?;
    let delays = stream.delays(written)?;
    let peak = mebibytes(engine.usage().peak_memory_bytes);
    engine.kill();
    Ok([its, brokers, delays.percentile(0.5), delays.percentile(0.99), peak])
}
