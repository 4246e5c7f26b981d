//! Measures Tain beside Java's MirrorMaker 2, in one run on the same brokers. `docs/reference/performance.md` has the method.

mod bare_loop;
mod brokers;
mod contender;
mod drain;
mod failover;
mod fairness;
mod latency;
mod live;
mod placement;
mod report;
mod rollback;
mod same_offsets;
mod scale;
mod schemas;
mod socket;
mod steady;
mod threads;
mod transactions;
mod transactor;
mod wire;
mod workload;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Measures Tain beside Java's MirrorMaker 2, in one run on the same brokers.
#[derive(Parser)]
#[command(name = "scripts/bench.sh", args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    mode: Option<Mode>,
    #[command(flatten)]
    drain: drain::Options,
}

#[derive(Subcommand)]
enum Mode {
    /// Time each engine as it copies a backlog (the default).
    Drain(drain::Options),
    /// Measure each engine on small live batches in many partitions, over TLS.
    Live(live::Options),
    /// Time a healthy stream beside a backlog that a quota or a rate limit holds back.
    Fairness(fairness::Options),
    /// Time each record of a steady stream, from the source's append to the target's.
    Latency(latency::Options),
    /// Measure each engine with many topics and groups, and a failover of those groups.
    Scale(scale::Options),
    /// Measure schema mirroring: a large registry, an idle pass, and the delay that it adds to records.
    Schemas(schemas::Options),
    /// Count an idle mirror's threads, files and memory, by the number of its clusters.
    Threads(threads::Options),
    /// Measure what many small transactions leave in the map and syncs topics.
    Transactions(transactions::Options),
    /// Time each engine as it starts, and as it recovers from losing workers.
    Failover(failover::Options),
    /// Time Tain as it spreads six busy partitions, among 300 idle ones, over three workers.
    Placement(placement::Options),
    /// Measure a failover that rolls a changelog back, by the size of its table.
    Rollback(rollback::Options),
    /// Measure tain.offsets=same: beside the default mode, and as it fills each kind of gap.
    SameOffsets(same_offsets::Options),
    /// Be the bare loop. The benchmark runs it as a child, so that it is measured as the other engines are.
    #[command(hide = true)]
    BareLoop(bare_loop::Options),
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match arguments.mode.unwrap_or(Mode::Drain(arguments.drain)) {
        Mode::Drain(options) => drain::run(&options),
        Mode::Live(options) => live::run(&options),
        Mode::Fairness(options) => fairness::run(&options),
        Mode::Latency(options) => latency::run(&options),
        Mode::Scale(options) => scale::run(&options),
        Mode::Schemas(options) => schemas::run(&options),
        Mode::Threads(options) => threads::run(&options),
        Mode::Transactions(options) => transactions::run(&options),
        Mode::Failover(options) => failover::run(&options),
        Mode::Placement(options) => placement::run(&options),
        Mode::Rollback(options) => rollback::run(&options),
        Mode::SameOffsets(options) => same_offsets::run(&options),
        Mode::BareLoop(options) => bare_loop::run(&options),
    }
}
