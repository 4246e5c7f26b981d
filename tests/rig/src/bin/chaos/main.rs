//! Mirrors numbered traffic under random faults, and judges the copy. `docs/internals/tests.md` has the method.

mod broker_faults;
mod copies;
mod groups;
mod journal;
mod places;
mod replica;
mod stage;
mod traffic;
mod translations;
mod unclean_elections;
mod verdict;
mod watchdog;
mod worker_faults;

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use fastrand::Rng;
use tain_rig::DEADLINE;

use crate::journal::Journal;
use crate::stage::Stage;
use crate::watchdog::watch;

/// Mirrors numbered traffic with three workers under random faults, and fails unless the copy is exact.
#[derive(Parser)]
#[command(name = "scripts/chaos.sh")]
struct Options {
    /// Chooses the faults and the traffic [default: a random one]
    #[arg(long)]
    seed: Option<u32>,
    /// How long the faults go on
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    minutes: u16,
    #[arg(long, value_enum, default_value_t = Mode::Default)]
    mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Mode {
    /// One flow with the default settings
    Default,
    /// One flow with exactly.once.source.support=enabled
    ExactlyOnce,
    /// A flow each way between topics of the same name, with producers and groups on both clusters
    TwoWay,
    /// The same with exactly.once.source.support=enabled on both flows
    TwoWayExactlyOnce,
}

impl Mode {
    fn is_exactly_once(self) -> bool {
        matches!(self, Self::ExactlyOnce | Self::TwoWayExactlyOnce)
    }
}

/// One thread's share of the seed, and the time at which it stops.
struct Dice {
    random: Rng,
    end: Instant,
}

impl Dice {
    /// Lets a random time pass, and tells whether the run goes on.
    fn pause(&mut self, millis: std::ops::Range<u64>) -> bool {
        thread::sleep(Duration::from_millis(self.random.u64(millis)));
        !self.is_over()
    }

    fn is_over(&self) -> bool {
        Instant::now() >= self.end
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }
}

fn main() -> ExitCode {
    let Options { seed, minutes, mode } = Options::parse();
    let seed = seed.unwrap_or_else(|| fastrand::u32(..));
    let name = mode.to_possible_value().expect("no mode is hidden");
    let journal =
        Journal::start(format!("scripts/chaos.sh --seed {seed} --minutes {minutes} --mode {}", name.get_name()));

    let clusters = stage::start_clusters();
    let stage = Stage::set(&clusters, mode, &journal);
    let (mut random, end) =
        (Rng::with_seed(seed.into()), Instant::now() + Duration::from_secs(60 * u64::from(minutes)));
    let mut dice = || Dice { random: random.fork(), end };
    thread::scope(|scope| {
        let stage = &stage;
        for (flow, topic) in stage.streams() {
            let (name, dice) = (format!("the producer of {} on {}", topic.name(), flow.source_alias), dice());
            scope.spawn(move || watch(stage, &name, end, || traffic::write(flow, topic, dice, stage.journal)));
        }
        for flow in &stage.flows {
            let [following, parking] = [dice(), dice()];
            scope.spawn(move || watch(stage, "a following group", end, || groups::follow(stage, flow, following)));
            scope.spawn(move || watch(stage, "parking a group", end, || groups::park(stage, flow, parking)));
        }
        let [workers, brokers] = [dice(), dice()];
        scope.spawn(move || watch(stage, "the workers' faults", end, || worker_faults::inflict(stage, workers)));
        scope.spawn(move || watch(stage, "the brokers' faults", end, || broker_faults::inflict(stage, brokers)));
    });

    journal.note("the faults are over, and the mirror has to catch up");
    let passed = watch(&stage, "the verdict", Instant::now() + DEADLINE, || verdict::reach(&stage));
    drop(stage);
    if passed {
        journal.pass();
    }
    ExitCode::from(u8::from(!passed))
}
