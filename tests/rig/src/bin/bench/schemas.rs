//! What schema mirroring costs: to copy a large registry, to watch it, and to keep schemas ahead of live records.
//!
//! Both registries are the rig's stand-in, so the counts of requests carry over to a real one, and its times do not.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tain_rig::registry::SchemaRegistry;
use tain_rig::{Cluster, Process, Properties, Tain, unique};

use crate::brokers::{self, poll_until};
use crate::contender::Job;
use crate::latency::{PARTITIONS, RECORDS_PER_SECOND, stream};
use crate::report::{mebibytes, percentile, table};
use crate::steady::{STAMPED, now_millis};

/// The default of `tain.schemas.interval.seconds`.
const PASS: Duration = Duration::from_secs(60);
/// So high that Tain and the stand-ins set the pace.
const UNLIMITED: u32 = 100_000;
/// Few enough to be copied during the warm-up, at the default rate.
const SUBJECTS_BESIDE_STREAM: usize = 20;

#[derive(Args)]
pub struct Options {
    #[arg(long, default_value_t = 10_000)]
    subjects: usize,
    /// How long the stream is measured. It warms up for as long before that.
    #[arg(long, default_value_t = 15)]
    seconds: u64,
}

pub fn run(options: &Options) -> Result<()> {
    let [source, target] = &brokers::start(1, |shape| shape);
    let columns = [
        ("Seconds", 1),
        ("CPU seconds", 2),
        ("Peak memory, MiB", 0),
        ("Source requests", 0),
        ("Target reads", 0),
        ("Target writes", 0),
    ];
    let rows = copy_and_idle([source, target], options.subjects)?;
    println!("\n{} subjects\n\n{}\n", options.subjects, table("Phase", columns, rows));

    let cases = [
        ("No schemas", None),
        ("Ordered, at the default 20 requests a second", Some(20)),
        ("Ordered, at 200", Some(200)),
    ];
    let rows = cases
        .map(|(name, rate)| (name.to_owned(), delay([source, target], rate, Duration::from_secs(options.seconds))));
    let columns =
        [("Median, ms", 0), ("Mean, ms", 1), ("99th percentile, ms", 0), ("Cores", 3), ("Source requests a second", 1)];
    println!("{RECORDS_PER_SECOND} records a second\n\n{}\n", table("Flow", columns, rows));
    Ok(())
}

/// The source has one version, of about a kilobyte, for each of that many topics.
fn registries(subjects: usize) -> [SchemaRegistry; 2] {
    let registries = [(); 2].map(|()| SchemaRegistry::start());
    let fields = Vec::from_iter((0..28).map(|number| json!({"name": format!("field{number}"), "type": "string"})));
    for number in 0..subjects {
        let schema = json!({"type": "record", "name": format!("Event{number}"), "fields": fields}).to_string();
        registries[0]
            .try_register(&format!("events-{number}-value"), &json!({"schema": schema}))
            .expect("register a schema");
    }
    registries
}

fn with_schemas(job: &Job, [source, target]: &[SchemaRegistry; 2], rate: u32) -> Properties {
    let keys = |key| [job.flow.source_key(key), job.flow.target_key(key)];
    job.tain_settings()
        .with("topics", format!("{},events-.*", job.topic))
        .with_all(keys("schema.registry.url").into_iter().zip([&source.url, &target.url]))
        .with_all(keys("schema.registry.tain.requests.per.second").map(|key| (key, rate)))
}

fn copy_and_idle([source, target]: [&Cluster; 2], subjects: usize) -> Result<[(String, [f64; 6]); 2]> {
    eprintln!("Copying {subjects} subjects");
    let (registries, topic) = (registries(subjects), unique("idle"));
    source.create_topic(&topic, 1, &[]);
    let tain = Tain.mirror_at_full_speed(&with_schemas(&Job::new(source, target, &topic, 1), &registries, UNLIMITED));
    let mut calls = Vec::new();
    let copying = measured(&tain, &registries, &mut calls, |calls| {
        let mut configs_read = 0;
        poll_until("every subject and its config", || {
            let new = registries[1].take_calls();
            configs_read += new.iter().filter(|call| call.starts_with("GET /config/")).count();
            calls.extend(new);
            Ok(configs_read >= subjects)
        })
    })?;
    anyhow::ensure!(registries[1].subjects() == subjects, "subjects are missing");
    eprintln!("Watching an idle mirror");
    thread::sleep(Duration::from_secs(2));
    registries.iter().for_each(|registry| drop(registry.take_calls()));
    let idling = measured(&tain, &registries, &mut Vec::new(), |_| {
        thread::sleep(PASS);
        Ok(())
    })?;
    Ok([("First copy".to_owned(), copying), ("One idle pass".to_owned(), idling)])
}

/// `phase` puts the calls that it takes from the target into `calls`.
fn measured(
    tain: &Process,
    [source, target]: &[SchemaRegistry; 2],
    calls: &mut Vec<String>,
    phase: impl FnOnce(&mut Vec<String>) -> Result<()>,
) -> Result<[f64; 6]> {
    let (began, cpu) = (Instant::now(), tain.usage().cpu);
    phase(calls)?;
    calls.extend(target.take_calls());
    let (usage, reads) = (tain.usage(), calls.iter().filter(|call| call.starts_with("GET")).count());
    let counts = [source.take_calls().len(), reads, calls.len() - reads].map(|count| count as f64);
    Ok([
        began.elapsed().as_secs_f64(),
        (usage.cpu - cpu).as_secs_f64(),
        mebibytes(usage.peak_memory_bytes),
        counts[0],
        counts[1],
        counts[2],
    ])
}

/// From the source's append to the target's.
fn delay([source, target]: [&Cluster; 2], rate: Option<u32>, span: Duration) -> [f64; 5] {
    eprintln!("Measuring a stream");
    let (registries, topic) = (registries(SUBJECTS_BESIDE_STREAM), unique("steady"));
    let job = Job::new(source, target, &topic, PARTITIONS);
    source.create_topic(&topic, PARTITIONS, STAMPED);
    target.create_topic(&job.copy(), PARTITIONS, STAMPED);
    let tain = Tain
        .mirror_at_full_speed(&rate.map_or_else(|| job.tain_settings(), |rate| with_schemas(&job, &registries, rate)));
    let (from, until, cpu, requests) = thread::scope(|scope| {
        let (_running, stop) = mpsc::channel();
        scope.spawn(|| stream(source, &topic, stop));
        thread::sleep(span);
        let (from, cpu, _) = (now_millis(), tain.usage().cpu, registries[0].take_calls());
        thread::sleep(span);
        (from, now_millis(), tain.usage().cpu - cpu, registries[0].take_calls().len())
    });
    let originals = source.read(&topic);
    let copies = target.wait_for_records(&job.copy(), originals.len());
    let stamps = originals.iter().zip(&copies).filter_map(|(original, copy)| original.timestamp.zip(copy.timestamp));
    let delays = Vec::from_iter(stamps.filter(|(at, _)| (from..until).contains(at)).map(|(at, to)| (to - at) as f64));
    let at = |share| percentile(delays.iter().copied(), share);
    [
        at(0.5),
        delays.iter().sum::<f64>() / delays.len() as f64,
        at(0.99),
        cpu.div_duration_f64(span),
        requests as f64 / span.as_secs_f64(),
    ]
}
