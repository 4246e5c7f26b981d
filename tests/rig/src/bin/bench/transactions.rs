//! Tain copies a stream of one-record transactions, each of which adds a run to the offset map.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use tain_rig::{run as run_command, scratch_file, tain, unique};

use crate::brokers::{self, Leaders, poll_until};
use crate::contender::{Contender, Job};
use crate::report::{self, Column, mebibytes};
use crate::transactor::Transactor;
use crate::workload::Workload;

const COLUMNS: [Column; 5] =
    [("Map topic, MiB", 2), ("Syncs topic, MiB", 2), ("Peak MiB", 0), ("Restart, s", 2), ("tain translate, s", 2)];

#[derive(Args)]
pub struct Options {
    /// The counts of transactions after which to measure, over all partitions.
    #[arg(long, value_delimiter = ',', default_value = "250000,500000,1000000")]
    after: Vec<usize>,
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    partitions: u16,
}

pub fn run(options: &Options) -> Result<()> {
    let [source, target] = brokers::start(1, |shape| shape.set("transaction.partition.verification.enable", false));
    let (topic, partitions) = (unique("transactions"), usize::from(options.partitions));
    source.create_topic(&topic, partitions, &[]);
    let mut transactor = Transactor::new(&source, &topic, partitions, Workload::Single)?;
    let job = Job::new(&source, &target, &topic, partitions);
    let (flow, copy) = (&job.flow, job.copy());
    let file = scratch_file("mm2.properties", job.tain_settings().to_string());
    let name = format!("{}->{}", flow.source_alias, flow.target_alias);
    let mut leaders = Leaders::of(&target, &copy)?;
    let mut copied =
        |each: i32| poll_until("the copy", || Ok(leaders.total(partitions)? == i64::from(each) * partitions as i64));

    let engine = Contender::Tain.start(&job)?;
    let mut rows = Vec::new();
    for &count in &options.after {
        eprintln!("Writing up to {count} transactions");
        while (transactor.written() as usize) < count.div_ceil(partitions) {
            transactor.commit_one()?;
        }
        copied(transactor.written())?;
        let peak_memory_bytes = engine.usage().peak_memory_bytes;
        ensure!(engine.terminate() == 0, "Tain did not stop cleanly");

        // Each transaction takes two offsets on the source, and one on the target.
        let read = i64::from(transactor.written()) - 1;
        source.commit("reader", &topic, &[(0, 2 * read)]);
        let started = Instant::now();
        let output = run_command(tain(&["translate", "--flow", &name, "--group", "reader"]).arg(&file)).success();
        let translation = started.elapsed();
        ensure!(output.split_whitespace().any(|word| word == read.to_string()), "{read} is not in:\n{output}");

        transactor.commit_one()?;
        let started = Instant::now();
        engine.start_again();
        copied(transactor.written())?;
        let figures = [
            mebibytes(target.stored_bytes(&format!("mm2-offset-map.{}.internal", flow.source_alias))),
            mebibytes(source.stored_bytes(&format!("mm2-offset-syncs.{}.internal", flow.target_alias))),
            mebibytes(peak_memory_bytes),
            started.elapsed().as_secs_f64(),
            translation.as_secs_f64(),
        ];
        rows.push((count.to_string(), figures));
    }
    println!("\n{}\n", report::table("Transactions", COLUMNS, rows));
    Ok(())
}
