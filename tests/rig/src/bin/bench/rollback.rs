//! A failover rolls a changelog back. Its memory should follow the keys past the point, and not the table.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;
use tain_rig::{Flow, Process, Record, Tain, eventually, run as run_command, scratch_file, tain};

use crate::brokers;
use crate::report::{self, Column, mebibytes};

const COLUMNS: [Column; 4] = [("Keys past the point", 0), ("Peak MiB", 0), ("CPU, s", 1), ("tain failover, s", 1)];

#[derive(Args)]
pub struct Options {
    /// The sizes of the table.
    #[arg(long, value_delimiter = ',', default_value = "100000,3000000")]
    keys: Vec<usize>,
    /// How many of its keys are written again past the recovery point.
    #[arg(long, value_delimiter = ',', default_value = "10000,100000")]
    past: Vec<usize>,
}

pub fn run(options: &Options) -> Result<()> {
    let ([source, target], mut rows) = (brokers::start(1, |shape| shape), Vec::new());
    for (&keys, &past) in options.keys.iter().flat_map(|keys| options.past.iter().map(move |past| (keys, past))) {
        eprintln!("Rolling back {past} of {keys} keys");
        rows.push((keys.to_string(), measure(&Flow::between(&source, &target), keys, past.min(keys))?));
    }
    println!("\n{}\n", report::table("Keys", COLUMNS, rows));
    Ok(())
}

fn measure(flow: &Flow, keys: usize, past: usize) -> Result<[f64; 4]> {
    let (group, repartition) = (flow.name("app"), flow.topic("app-store-repartition", 1, &[]));
    let changelog = flow.topic("app-store-changelog", 1, &[("cleanup.policy", "compact")]);
    let values = |keys: Range<usize>, version: usize| {
        keys.map(move |key| Record::new(format!("{version:0100}")).with_key(key.to_string()))
    };
    flow.source.produce(&changelog, values(0..keys, 1));
    flow.source.commit(&group, &repartition, &[(0, 0)]);
    let settings =
        flow.settings().with("replication.policy.class", "org.apache.kafka.connect.mirror.IdentityReplicationPolicy");
    let (_worker, file) = (Tain.mirror(&settings), scratch_file("mm2.properties", settings.to_string()));
    let command = |name: &str, arguments: &[&str]| {
        let mut command = tain(&[name, "--flow", &format!("{}->{}", flow.source_alias, flow.target_alias)]);
        command.arg(&file).args(arguments);
        command
    };
    eventually("a recovery point", || {
        Some(run_command(&command("ready", &[]))).filter(|it| it.code == 0).ok_or("not ready")
    });

    // No later point becomes usable while one of its topics stands still.
    run_command(&command("pause", &["--topics", &repartition])).success();
    flow.source.produce(&repartition, [Record::new("unread")]);
    flow.source.produce(&changelog, values(keys - past..keys, 2));
    let end = || flow.target.end_offsets(&changelog)[0] as usize;
    eventually("the copy", || (end() == keys + past).then_some(()).ok_or(end()));
    let (started, failover) = (Instant::now(), Process::start("tain failover", command("failover", &[])));
    let usage = failover.last_usage().context("the failover ended at once")?;
    ensure!(failover.wait() == 0 && end() == keys + 2 * past, "the rollback went wrong:\n{}", failover.log());
    Ok([past as f64, mebibytes(usage.peak_memory_bytes), usage.cpu.as_secs_f64(), started.elapsed().as_secs_f64()])
}
