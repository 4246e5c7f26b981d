//! What an idle `tain mirror` holds, by the number of clusters in its file.

use std::collections::BTreeMap;
use std::fs;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use tain_rig::{Cluster, Flow, Process, Properties, Tain, numbered};

use crate::brokers;
use crate::contender::key_and_value;
use crate::report::{self, Column, mebibytes};

/// Lets the first commits pass, and the threads end that only the start needed.
const SETTLING: Duration = Duration::from_secs(15);

const COLUMNS: [Column; 7] = [
    ("Threads at the start", 0),
    ("Threads", 0),
    ("Open files", 0),
    ("Resident MiB", 1),
    ("Of which anonymous", 1),
    ("Idle, % of a core", 2),
    ("Wake-ups a second", 0),
];

#[derive(Args)]
pub struct Options {
    /// One is the hub, and each of the others is a source of it.
    #[arg(long, value_delimiter = ',', default_value = "2,10,30", value_parser = clap::value_parser!(u16).range(2..))]
    clusters: Vec<u16>,
    /// Of the hub.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    brokers: u8,
    #[arg(long, default_value_t = 30)]
    idle_seconds: u64,
    /// A line for Tain's file.
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
}

pub fn run(options: &Options) -> Result<()> {
    let [source, hub] = brokers::start(options.brokers.into(), |shape| shape);
    let clusters = options.clusters.iter().copied().map(usize::from);
    let mut shapes = Vec::from_iter(clusters.clone().map(|clusters| (clusters, clusters - 1)));
    shapes.extend(clusters.max().filter(|most| *most > 2).map(|most| (most, 1)));
    let mut rows = Vec::new();
    for (clusters, flows) in shapes {
        eprintln!("Mirroring {flows} of {clusters} clusters");
        rows.push((format!("{clusters}, {flows}"), measure(&source, &hub, clusters, flows, options)?));
    }
    let table = report::table("Clusters, enabled flows", COLUMNS, rows);
    println!("\nAn idle mirror into a hub of {} broker(s)\n\n{table}\n", options.brokers);
    Ok(())
}

fn measure(source: &Cluster, hub: &Cluster, clusters: usize, flows: usize, options: &Options) -> Result<[f64; 7]> {
    let flow = Flow::between(source, hub);
    let topic = flow.topic("orders", 1, &[]);
    source.produce(&topic, numbered(0..1, 1));
    let aliases = Vec::from_iter((1..clusters).map(|number| format!("{}-{number}", flow.source_alias)));
    let tain = Tain.mirror_at_full_speed(&settings(&flow, &aliases, flows).with_all(options.set.iter().cloned()));
    let mut most_threads = 0;
    for alias in &aliases[..flows] {
        hub.wait_for_records(&format!("{alias}.{topic}"), 1);
        most_threads = most_threads.max(tain.usage().threads);
    }

    thread::sleep(SETTLING);
    let (cpu, before, idle) = (tain.usage().cpu, sleeps(&tain)?, Duration::from_secs(options.idle_seconds));
    thread::sleep(idle);
    let (usage, after) = (tain.usage(), sleeps(&tain)?);
    let wake_ups: u64 = after.iter().map(|(id, count)| count.saturating_sub(*before.get(id).unwrap_or(&0))).sum();
    let status = fs::read_to_string(format!("/proc/{}/status", tain.pid()))?;
    let memory = |name| field(&status, name).map_or(f64::NAN, |kibibytes| mebibytes(kibibytes << 10));
    Ok([
        most_threads as f64,
        usage.threads as f64,
        fs::read_dir(format!("/proc/{}/fd", tain.pid()))?.count() as f64,
        memory("VmRSS"),
        memory("RssAnon"),
        100.0 * (usage.cpu - cpu).div_duration_f64(idle),
        wake_ups as f64 / idle.as_secs_f64(),
    ])
}

/// The sources share one broker. Only enabled flows have heartbeats, and the internal topics have their usual partitions.
fn settings(flow: &Flow, aliases: &[String], flows: usize) -> Properties {
    let hub = &flow.target_alias;
    let unwanted = [flow.key("enabled"), flow.source_key("bootstrap.servers")];
    let defaults = ["offset.storage.partitions", "status.storage.partitions"];
    let base = unwanted.iter().map(String::as_str).chain(defaults).fold(flow.settings(), Properties::without);
    base.with("clusters", format!("{},{hub}", aliases.join(",")))
        .with_all(aliases.iter().map(|alias| (format!("{alias}.bootstrap.servers"), flow.source.bootstrap())))
        .with_all(aliases[..flows].iter().map(|alias| (format!("{alias}->{hub}.enabled"), true)))
        .with_all(aliases[..flows].iter().map(|alias| (format!("{alias}->{hub}.emit.heartbeats.enabled"), true)))
}

/// By thread, how often it has gone to sleep.
fn sleeps(process: &Process) -> Result<BTreeMap<u64, u64>> {
    let threads = fs::read_dir(format!("/proc/{}/task", process.pid()))?.flatten();
    let statuses = threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok());
    Ok(statuses.filter_map(|status| field(&status, "Pid").zip(field(&status, "voluntary_ctxt_switches"))).collect())
}

fn field(status: &str, name: &str) -> Option<u64> {
    let rest = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    rest.split_whitespace().next()?.parse().ok()
}
