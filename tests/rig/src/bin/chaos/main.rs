//! Mirrors numbered traffic under random faults, and judges the copy. `docs/internals/tests.md` has the method.

mod broker_faults;
mod copies;
mod evidence;
mod groups;
mod history;
mod journal;
mod places;
mod replica;
mod same_offsets;
mod stage;
mod strikes;
mod tally;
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
use crate::same_offsets::Heads;
use crate::stage::{Stage, Topic};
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
    /// In the mode same-offsets, the offset at which one partition's log starts
    #[arg(long, default_value_t = 200_000_000, value_parser = clap::value_parser!(i64).range(0..))]
    head: i64,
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
    /// One flow with tain.offsets=same, from logs whose heads are deleted
    SameOffsets,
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
    let Options { seed, minutes, mode, head } = Options::parse();
    let seed = seed.unwrap_or_else(|| fastrand::u32(..));
    let name = mode.to_possible_value().expect("no mode is hidden");
    let mut command = format!("scripts/chaos.sh --seed {seed} --minutes {minutes} --mode {}", name.get_name());
    let (keeps_offsets, mut heads) = (mode == Mode::SameOffsets, Heads::default());
    if keeps_offsets {
        heads.largest = head;
        command += &format!(" --head {head}");
    }
    let journal = Journal::start(command);

    let clusters = stage::start_clusters();
    let stage = Stage::set(&clusters, mode, heads, &journal);
    let (mut random, end) =
        (Rng::with_seed(seed.into()), Instant::now() + Duration::from_secs(60 * u64::from(minutes)));
    let mut dice = || Dice { random: random.fork(), end };
    let observed = thread::scope(|scope| {
        let stage = &stage;
        let interleaved = keeps_offsets.then_some((&stage.flows[0], Topic::Transactional, 1));
        for (flow, topic, number) in stage.streams().map(|(flow, topic)| (flow, topic, 0)).chain(interleaved) {
            let (name, dice) = (format!("the producer of {} on {}", topic.name(), flow.source_alias), dice());
            scope.spawn(move || watch(stage, &name, end, || traffic::write(flow, topic, number, dice, stage.journal)));
        }
        for flow in &stage.flows {
            let [following, parking] = [dice(), dice()];
            scope.spawn(move || watch(stage, "a following group", end, || groups::follow(stage, flow, following)));
            scope.spawn(move || watch(stage, "parking a group", end, || groups::park(stage, flow, parking)));
        }
        let [workers, brokers] = [dice(), dice()];
        scope.spawn(move || watch(stage, "the workers' faults", end, || worker_faults::inflict(stage, workers)));
        scope.spawn(move || watch(stage, "the brokers' faults", end, || broker_faults::inflict(stage, brokers)));
        keeps_offsets.then(|| watch(stage, "observing the logs", end, || same_offsets::observe(stage, &dice())))
    });

    journal.note("the faults are over, and the mirror has to catch up");
    let passed = watch(&stage, "the verdict", Instant::now() + DEADLINE, || match &observed {
        Some(observed) => same_offsets::verdict::reach(&stage, observed),
        None => verdict::reach(&stage),
    });
    drop(stage);
    if passed {
        journal.pass();
    }
    ExitCode::from(u8::from(!passed))
}
