//! Each engine in turn loses some of its three workers under traffic.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;
use tain_rig::{Flow, Java, Signal, Tain, Traffic, Version, Worker, wait_until};

use crate::brokers;
use crate::contender::Contender;
use crate::report::name_of;
use crate::wire::Connection;

const PARTITIONS: usize = 6;
const POLL: Duration = Duration::from_millis(10);
/// Traffic comes in bursts, so a shorter wait for the next record is no interruption.
const GAP: Duration = Duration::from_millis(200);
/// Copying has recovered once it has gone on for this long without a gap.
const STEADY: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Options {
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "start,stop-leader,stop-follower,kill-leader,kill-follower,kill-two"
    )]
    events: Vec<Event>,
    /// Here tuned-java is Java with no rebalance delay.
    #[arg(long, value_delimiter = ',', default_value = "tain,java,tuned-java")]
    engines: Vec<Contender>,
    /// Gives up on an engine after this long. Java's defaults can need over 300.
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    patience: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Event {
    /// A first worker starts on an empty cluster.
    Start,
    StopLeader,
    StopFollower,
    KillLeader,
    KillFollower,
    /// Both followers, which leaves a leader that must first learn that it has no quorum.
    KillTwo,
}

impl Event {
    /// The signal, and who gets it. The first worker to start leads, in both engines.
    fn blow(self) -> Option<(Signal, &'static [usize])> {
        match self {
            Self::Start => None,
            Self::StopLeader => Some((Signal::TERM, &[0])),
            Self::StopFollower => Some((Signal::TERM, &[1])),
            Self::KillLeader => Some((Signal::KILL, &[0])),
            Self::KillFollower => Some((Signal::KILL, &[1])),
            Self::KillTwo => Some((Signal::KILL, &[1, 2])),
        }
    }
}

struct Outcome {
    /// Until every partition grew again.
    recovery: Duration,
    repeated: usize,
}

pub fn run(options: &Options) -> Result<()> {
    let is_cluster = |engine: &Contender| *engine == Contender::Tain || engine.is_java();
    ensure!(options.engines.iter().all(is_cluster), "the engines here are tain, java and tuned-java");
    let [source, target] = brokers::start(1, |shape| shape);
    let patience = Duration::from_secs(options.patience);
    // The first engine must not meet brokers that have yet to load their code.
    measure(Contender::Tain, Event::Start, &Flow::between(&source, &target), patience)?;

    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header([
        "Event",
        "Engine",
        "Seconds",
        "Tain's share of that",
        "Records repeated",
    ]);
    for &event in &options.events {
        let mut ours = None;
        for &contender in &options.engines {
            eprintln!("Measuring {} with {}", name_of(event), name_of(contender));
            let outcome = measure(contender, event, &Flow::between(&source, &target), patience)?;
            let (bound, seconds) = outcome.as_ref().map_or((">", patience), |outcome| ("", outcome.recovery));
            let share =
                ours.map(|ours: Duration| format!("{}{:.3}x", bound.replace('>', "<"), ours.div_duration_f64(seconds)));
            let repeated = outcome.as_ref().map(|outcome| outcome.repeated.to_string());
            let seconds = format!("{bound}{:.2}", seconds.as_secs_f64());
            table.add_row([
                name_of(event),
                name_of(contender),
                seconds,
                share.unwrap_or_default(),
                repeated.unwrap_or_default(),
            ]);
            ours = ours.or(outcome.filter(|_| contender == Contender::Tain).map(|outcome| outcome.recovery));
        }
    }
    println!("\n{table}\n");
    Ok(())
}

/// `None` if the engine has not recovered within `patience`.
fn measure(contender: Contender, event: Event, flow: &Flow, patience: Duration) -> Result<Option<Outcome>> {
    let topic = flow.topic("orders", PARTITIONS, &[]);
    let (traffic, copy) = (Traffic::start(flow.source, &topic), flow.remote(&topic));
    let mut connection = Connection::open(&flow.target.bootstrap(), &copy)?;
    let mut began = Instant::now();
    let mut workers = vec![start(contender, flow)];
    let mut victims: &[usize] = &[];
    if let Some((signal, chosen)) = event.blow() {
        traffic.wait_until_flowing(flow.target, &copy);
        workers.extend([start(contender, flow), start(contender, flow)]);
        wait_until("all three workers to copy", || workers.iter().all(|worker| is_copying(contender, worker)));
        if recovery(&mut connection, Instant::now(), patience, || true)?.is_none() {
            bail!("{} never copied steadily", name_of(contender));
        }
        (began, victims) = (Instant::now(), chosen);
        victims.iter().for_each(|&victim| workers[victim].signal(signal));
    }
    let are_gone = || victims.iter().all(|&victim| !workers[victim].is_running());
    let Some(recovery) = recovery(&mut connection, began, patience, are_gone)? else { return Ok(None) };

    let audit = traffic.stop().audit(flow.target, &copy);
    ensure!(audit.lost == 0, "{} lost {} records", name_of(contender), audit.lost);
    Ok(Some(Outcome { recovery, repeated: audit.repeated }))
}

/// Defaults, but for what single brokers need, and what Java needs to use three workers at all.
fn start(contender: Contender, flow: &Flow) -> Worker {
    let settings = flow.settings().without("offset.storage.partitions").without("status.storage.partitions");
    if contender == Contender::Tain {
        return Tain.mirror_at_full_speed(&settings);
    }
    let settings = settings.with("dedicated.mode.enable.internal.rest", true).with("tasks.max", PARTITIONS);
    let tuning = (contender == Contender::TunedJava).then(|| (flow.target_key("scheduled.rebalance.max.delay.ms"), 0));
    Java(Version::V4_3).mirror_at_full_speed(&settings.with_all(tuning))
}

fn is_copying(contender: Contender, worker: &Worker) -> bool {
    let [started, stopped]: [&[&str]; 2] = match contender {
        Contender::Tain => [&["task{", "MirrorSource", "RUNNING"], &["task{", "MirrorSource", "UNASSIGNED"]],
        _ => [&["Creating task MirrorSource"], &["Stopping task MirrorSource"]],
    };
    worker.log_lines(started).len() > worker.log_lines(stopped).len()
}

/// The time from `began` to the end of the last gap in any partition, once `ready` and steady.
fn recovery(
    connection: &mut Connection,
    began: Instant,
    patience: Duration,
    ready: impl Fn() -> bool,
) -> Result<Option<Duration>> {
    let mut ends = connection.end_offsets(PARTITIONS)?;
    let (mut grew, mut recovered, mut calm_since) = ([began; PARTITIONS], began + GAP, began);
    while began.elapsed() < patience + STEADY {
        thread::sleep(POLL);
        let (latest, now) = (connection.end_offsets(PARTITIONS)?, Instant::now());
        if grew.iter().any(|&at| now - at > GAP) {
            (recovered, calm_since) = (now, now);
        } else if !ready() {
            calm_since = now;
        } else if now - calm_since > STEADY {
            return Ok(Some(recovered - began));
        }
        for (at, _) in grew.iter_mut().zip(latest.iter().zip(&ends)).filter(|(_, (latest, before))| latest > before) {
            *at = now;
        }
        ends = latest;
    }
    Ok(None)
}
