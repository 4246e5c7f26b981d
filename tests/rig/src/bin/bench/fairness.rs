//! How late a healthy stream's copies are, alone and beside a backlog that is held back.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, ValueEnum};
use tain_rig::{Cluster, Codec, Properties, Tain, unique};

use crate::brokers;
use crate::contender::{Job, key_and_value};
use crate::report::{self, Column, name_of};
use crate::steady::{SteadyStream, now_millis};
use crate::workload::Sample;

const QUOTA_BYTES: u32 = 1_000_000;
const LIMIT_BYTES: u32 = 100_000;
const STEADY_PARTITIONS: usize = 6;
/// Of about 500 bytes each, so that a batch is just under a broker's default limit.
const RECORDS_PER_LARGE_BATCH: usize = 1920;

const COLUMNS: [Column; 4] = [("Median, ms", 0), ("99th percentile, ms", 0), ("Longest, ms", 0), ("Backlog, kB/s", 0)];

#[derive(Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "throttled-flow,limited-backfill")]
    beside: Vec<Neighbour>,
    /// How long the stream is measured beside the backlog. It is first measured alone for a quarter of that.
    #[arg(long, default_value_t = 40)]
    seconds: u64,
    /// A line for Tain's file, in which the clusters are `src` and `dst`.
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Neighbour {
    /// Another flow of the process has 192 MB in 64 partitions, and a quota of 1 MB/s on its target.
    ThrottledFlow,
    /// The stream's own flow has 48 MB in 4 partitions, and tain.rate.limit.bytes=100000.
    LimitedBackfill,
}

pub fn run(options: &Options) -> Result<()> {
    let [source, target] = brokers::start(1, |shape| shape);
    for &neighbour in &options.beside {
        eprintln!("Measuring beside a {}", name_of(neighbour));
        let rows =
            ["alone", "beside it"].map(String::from).into_iter().zip(measure(neighbour, &source, &target, options)?);
        println!("\nA steady stream and a {}\n\n{}\n", name_of(neighbour), report::table("Stream", COLUMNS, rows));
    }
    Ok(())
}

fn measure(neighbour: Neighbour, source: &Cluster, target: &Cluster, options: &Options) -> Result<[[f64; 4]; 2]> {
    let (steady, bulk) = (unique("steady"), unique("bulk"));
    let job = Job { for_tain: &options.set, ..Job::new(source, target, &steady, STEADY_PARTITIONS) };
    let other = Job::new(source, target, &bulk, 0);
    let (settings, bulk_copy, partitions, rounds, interval) = match neighbour {
        Neighbour::ThrottledFlow => {
            target.set_quota(&bulk, "producer_byte_rate", Some(QUOTA_BYTES));
            let settings = both_flows(&job, &other).with(other.flow.key("producer.override.client.id"), &bulk);
            (settings, other.copy(), 64, 3, Duration::from_millis(2))
        }
        Neighbour::LimitedBackfill => {
            let settings = job.tain_settings().with("topics", format!("{steady},{bulk}"));
            (
                settings.with("tain.rate.limit.bytes", LIMIT_BYTES),
                job.flow.remote(&bulk),
                4,
                12,
                Duration::from_millis(100),
            )
        }
    };
    let sample = Sample::new(source, Codec::None, RECORDS_PER_LARGE_BATCH);
    source.create_topic(&bulk, partitions, &[]);
    let stream = SteadyStream::new(&job, &steady, 1, interval)?;
    let _tain = Tain.mirror_at_full_speed(&settings);
    stream.await_copy()?;
    target.wait_for_topic(&bulk_copy);

    let span = Duration::from_secs(options.seconds);
    let (alone, beside, rate) = stream.write_during(|| {
        let from = now_millis();
        thread::sleep(span / 4);
        let alone = from..now_millis();
        let began = Instant::now();
        // This keeps the source busy, and so is not measured.
        sample.append(source, &bulk, 0..rounds)?;
        let from = now_millis();
        thread::sleep(span);
        let rate = target.stored_bytes(&bulk_copy) as f64 / began.elapsed().as_secs_f64() / 1000.0;
        Ok((alone, from..now_millis(), rate))
    })?;
    let row = |span, rate| {
        let delays = stream.delays(span)?;
        anyhow::Ok([delays.percentile(0.5), delays.percentile(0.99), delays.percentile(1.0), rate])
    };
    Ok([row(alone, f64::NAN)?, row(beside, rate)?])
}

fn both_flows(first: &Job, second: &Job) -> Properties {
    let aliases = [first, second].map(|job| format!("{},{}", job.flow.source_alias, job.flow.target_alias));
    (first.tain_settings().with_all(second.tain_settings().iter()).without("topics"))
        .with("clusters", aliases.join(","))
        // Two aliases name each cluster, so the heartbeats of every pair would share their workers' topics.
        .with("emit.heartbeats.enabled", false)
        .with_all([first, second].map(|job| (job.flow.key("topics"), job.topic)))
}
