//! Each engine in turn takes on many small topics and their groups, on brokers of its own.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use tain_rig::{Cluster, Process, eventually, run as run_command, scratch_file, tain};

use crate::brokers::{self, poll_until};
use crate::contender::{Contender, Job, key_and_value};
use crate::report::{self, Column, mebibytes, name_of};
use crate::wire::Connection;
use crate::workload::Workload;

const PARTITIONS_PER_TOPIC: usize = 10;
/// Lets the first commits and checkpoints pass before the engine counts as idle.
const SETTLING: Duration = Duration::from_secs(15);

const COLUMNS: [Column; 4] = [("Last copy, s", 1), ("Idle, % of a core", 2), ("Peak MiB", 0), ("Failover, s", 1)];

#[derive(Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "tain,java")]
    engines: Vec<Contender>,
    /// Each has ten partitions, with one record in each.
    #[arg(long, value_delimiter = ',', default_value = "30,300", value_parser = clap::value_parser!(u16).range(1..))]
    topics: Vec<u16>,
    /// Each has committed in one topic. There is one for each topic by default.
    #[arg(long)]
    groups: Option<usize>,
    /// The default spans a round of every periodic job of Tain's.
    #[arg(long, default_value_t = 60)]
    idle_seconds: u64,
    /// A line for Tain's file, in which the clusters are `src` and `dst`.
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
}

#[derive(Clone, Copy)]
struct Estate {
    topics: usize,
    groups: usize,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(!options.engines.contains(&Contender::BareLoop), "the bare loop copies only one topic");
    for topics in options.topics.iter().copied().map(usize::from) {
        let estate = Estate { topics, groups: options.groups.unwrap_or(topics) };
        let mut results = Vec::new();
        for &contender in &options.engines {
            results.push((contender, measure(contender, estate, options)?));
        }
        let title =
            format!("{} partitions in {topics} topics, {} groups", topics * PARTITIONS_PER_TOPIC, estate.groups);
        report::compare(&title, COLUMNS, &results);
    }
    Ok(())
}

fn measure(contender: Contender, estate: Estate, options: &Options) -> Result<[f64; 4]> {
    let [source, target] = brokers::start(1, |shape| shape);
    estate.build(&source)?;
    let job = Job { for_tain: &options.set, ..Job::new(&source, &target, "topic-.*", PARTITIONS_PER_TOPIC) };
    eprintln!("Copying {} topics with {}", estate.topics, name_of(contender));
    let started = Instant::now();
    let engine = contender.start(&job)?;
    let mut connection = Connection::open(&target.bootstrap(), "")?;
    for topic in estate.topic_names() {
        connection.topic = job.flow.remote(&topic);
        poll_until("every copy", || {
            engine.assert_running();
            Ok(!connection.end_offsets(PARTITIONS_PER_TOPIC)?.contains(&0))
        })?;
    }
    let last_copy = started.elapsed();

    thread::sleep(SETTLING);
    eprintln!("Idling");
    let (cpu, idle) = (engine.usage().cpu, Duration::from_secs(options.idle_seconds));
    thread::sleep(idle);
    let usage = engine.usage();
    let failover = if contender.is_java() { None } else { Some(estate.fail_over(&job, &engine)?) };
    Ok([
        last_copy.as_secs_f64(),
        100.0 * (usage.cpu - cpu).div_duration_f64(idle),
        mebibytes(usage.peak_memory_bytes),
        failover.map_or(f64::NAN, |time| time.as_secs_f64()),
    ])
}

impl Estate {
    fn topic_names(self) -> impl Iterator<Item = String> + Clone {
        (0..self.topics).map(|number| format!("topic-{number}"))
    }

    fn groups_and_topics(self) -> impl Iterator<Item = (String, String)> {
        (0..self.groups).map(|number| format!("group-{number}")).zip(self.topic_names().cycle())
    }

    /// Every group has read its topic's records.
    fn build(self, source: &Cluster) -> Result<()> {
        eprintln!("Creating {} topics and {} groups", self.topics, self.groups);
        let sample = Workload::Single.sample(source);
        for topic in self.topic_names() {
            sample.fill(source, &topic, PARTITIONS_PER_TOPIC, PARTITIONS_PER_TOPIC)?;
        }
        // A client that looks for its coordinator makes the broker create the offsets topic.
        source.committed("none", "topic-0");
        let mut connection = Connection::open(&source.bootstrap(), "")?;
        for (group, topic) in self.groups_and_topics() {
            connection.topic = topic;
            eventually(&format!("{group} to commit"), || connection.commit(&group, PARTITIONS_PER_TOPIC, 1));
        }
        Ok(())
    }

    /// Kills the source, and times `tain failover`.
    fn fail_over(self, job: &Job, engine: &Process) -> Result<Duration> {
        let flow = &job.flow;
        flow.source.broker(0).kill();
        let file = scratch_file("mm2.properties", job.tain_settings().to_string());
        let name = format!("{}->{}", flow.source_alias, flow.target_alias);
        eprintln!("Failing over");
        let started = Instant::now();
        run_command(tain(&["failover", "--flow", &name]).arg(file)).success();
        let elapsed = started.elapsed();
        engine.assert_running();

        let mut connection = Connection::open(&flow.target.bootstrap(), "")?;
        for (group, topic) in self.groups_and_topics() {
            connection.topic = flow.remote(&topic);
            let commits = connection.committed(&group, PARTITIONS_PER_TOPIC)?;
            ensure!(commits == [1; PARTITIONS_PER_TOPIC], "{group} was moved to {commits:?}");
        }
        Ok(elapsed)
    }
}
