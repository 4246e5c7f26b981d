//! Six busy partitions among 300 idle ones start out on one of three workers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;
use tain_rig::{Flow, Record, Sent, Tain, Worker, numbered, wait_for};

use crate::brokers;
use crate::contender::Contender;
use crate::report::name_of;
use crate::wire::Connection;

const BUSY: usize = 6;
const PARTITIONS: usize = BUSY + 300;
/// Each busy partition gets one record in this time.
const TICK: Duration = Duration::from_millis(40);
const PADDING: [u8; 16_000] = [b'x'; 16_000];
/// The workers' shares are of the bytes that they copied in this time.
const SHARE_WINDOW: Duration = Duration::from_secs(5);
const BYTE_COUNT: &str = "kafka_connect_mirror_mirrorsourceconnector_byte_count";

#[derive(Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "tain,exactly-once")]
    engines: Vec<Contender>,
    /// How long the load goes on once it is even.
    #[arg(long, value_name = "SECONDS", default_value_t = 130)]
    steady: u64,
    /// Gives up on an engine after this long.
    #[arg(long, value_name = "SECONDS", default_value_t = 180)]
    patience: u64,
}

pub fn run(options: &Options) -> Result<()> {
    let is_tain = |engine: &Contender| [Contender::Tain, Contender::ExactlyOnce].contains(engine);
    ensure!(options.engines.iter().all(is_tain), "the engines here are tain and exactly-once");
    let [source, target] = brokers::start(1, |shape| shape);
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN).set_header([
        "Engine",
        "Shares before",
        "Shares after",
        "Seconds until within 25%",
        "Partitions moved",
        "Longest pause, seconds",
        "Moved while steady",
        "Records repeated",
    ]);
    for &contender in &options.engines {
        eprintln!("Measuring {}", name_of(contender));
        table.add_row(measure(contender, &Flow::between(&source, &target), options)?);
    }
    println!("\n{table}\n");
    Ok(())
}

fn measure(contender: Contender, flow: &Flow, options: &Options) -> Result<Vec<String>> {
    let topic = flow.topic("orders", PARTITIONS, &[]);
    let exactly_once = (contender == Contender::ExactlyOnce).then_some("enabled");
    let settings = (flow.settings().without("offset.storage.partitions").without("status.storage.partitions"))
        .with_all(exactly_once.map(|mode| (flow.target_key("exactly.once.source.support"), mode)));
    let workers = [(); 3].map(|()| Tain.mirror_at_full_speed(&settings));
    let busy = wait_for("all three workers to copy", || partitions_of_one(&workers[0]));

    let (copy, is_done) = (flow.remote(&topic), AtomicBool::new(false));
    let (count, pause, observed) = thread::scope(|scope| {
        let writer = scope.spawn(|| write(flow, &topic, &busy, &is_done));
        let watcher = scope.spawn(|| longest_pause(flow, &copy, &busy, &is_done));
        let observed = scope.spawn(|| observe(&workers, options)).join();
        is_done.store(true, Ordering::Relaxed);
        (writer.join().expect("write"), watcher.join().expect("watch the copy"), observed.expect("observe"))
    });
    let Observed { before, after, even_after, moved, moved_later } = observed?;

    let audit = wait_for("the copy to be whole", || {
        let mut copies = flow.target.read(&copy);
        for record in &mut copies {
            record.partition = busy.iter().position(|it| *it == record.partition).map_or(-1, |index| index as i32);
        }
        Some(Sent { count, partitions: BUSY }.judge(&copies)).filter(|audit| audit.lost == 0)
    });
    ensure!((audit.reordered, audit.foreign) == (0, 0), "{audit:?}");
    let percents = |shares: [f64; 3]| shares.map(|share| format!("{:.0}%", share * 100.0)).join(" ");
    Ok(vec![
        name_of(contender),
        percents(before),
        percents(after),
        format!("{:.0}", even_after.as_secs_f64()),
        moved.to_string(),
        format!("{:.2}", pause?.as_secs_f64()),
        moved_later.to_string(),
        audit.repeated.to_string(),
    ])
}

/// Six partitions of one worker, once every partition is open and each worker has a third of them.
fn partitions_of_one(worker: &Worker) -> Option<Vec<i32>> {
    let report = worker.http().poll("/tain/v1/lag")?;
    let open = report["connectors"][0]["partitions"].as_array()?.iter().filter(|it| it["state"] == "copying");
    let open = Vec::from_iter(open);
    let owner = &open.first()?["worker_id"];
    let ours = Vec::from_iter(open.iter().filter(|it| it["worker_id"] == *owner));
    let is_ready = open.len() == PARTITIONS && ours.len() == PARTITIONS / 3;
    ours.iter().take(BUSY).map(|it| Some(it["partition"].as_i64()? as i32)).collect::<Option<_>>().filter(|_| is_ready)
}

/// Returns the number of records.
fn write(flow: &Flow, topic: &str, busy: &[i32], is_done: &AtomicBool) -> usize {
    let (producer, began, mut count) = (flow.source.producer(&[("linger.ms", "0")]), Instant::now(), 0);
    let placed = |record: Record| {
        let partition = busy[record.partition as usize];
        record.in_partition(partition).with_header("padding", Some(&PADDING))
    };
    while !is_done.load(Ordering::Relaxed) {
        // Ticks that a slow write has missed are made up, so that a busy machine gets the same bytes.
        let due = BUSY * (1 + began.elapsed().div_duration_f64(TICK) as usize);
        producer.send(topic, numbered(count..due, BUSY).into_iter().map(placed));
        count = due;
        thread::sleep((TICK * (count / BUSY) as u32).saturating_sub(began.elapsed()));
    }
    count
}

/// The longest time in which the copy of a busy partition, having begun, did not grow.
fn longest_pause(flow: &Flow, copy: &str, busy: &[i32], is_done: &AtomicBool) -> Result<Duration> {
    let mut connection = Connection::open(&flow.target.bootstrap(), copy)?;
    let asked = busy.iter().max().map_or(0, |last| *last as usize + 1);
    let (mut seen, mut longest) = ([(0, Instant::now()); BUSY], Duration::ZERO);
    while !is_done.load(Ordering::Relaxed) {
        thread::sleep(TICK);
        let (ends, now) = (connection.end_offsets(asked)?, Instant::now());
        for ((end, grew), latest) in seen.iter_mut().zip(busy.iter().map(|&partition| ends[partition as usize])) {
            if latest > *end {
                longest = longest.max(if *end > 0 { now - *grew } else { Duration::ZERO });
                (*end, *grew) = (latest, now);
            }
        }
    }
    Ok(longest)
}

struct Observed {
    before: [f64; 3],
    /// At the end of the steady period.
    after: [f64; 3],
    /// From the first record to the end of the first window with even shares.
    even_after: Duration,
    moved: u64,
    moved_later: u64,
}

fn observe(workers: &[Worker; 3], options: &Options) -> Result<Observed> {
    let (began, before) = (Instant::now(), shares(workers)?);
    while !shares(workers)?.iter().all(|share| (share * 3.0 - 1.0).abs() <= 0.25) {
        ensure!(began.elapsed().as_secs() < options.patience, "the load never became even");
    }
    let moves = || workers.iter().map(|worker| total(worker, "tain_placement_moves_total")).sum::<Result<u64>>();
    let (even_after, moved) = (began.elapsed(), moves()?);
    thread::sleep(Duration::from_secs(options.steady).saturating_sub(SHARE_WINDOW));
    let after = shares(workers)?;
    let moved_later = moves()?.checked_sub(moved).context("the connector has restarted")?;
    Ok(Observed { before, after, even_after, moved, moved_later })
}

/// Each worker's part of the bytes that are copied in the next window. A count that falls, in a move, stands for none.
fn shares(workers: &[Worker; 3]) -> Result<[f64; 3]> {
    let counts = || workers.iter().map(|worker| total(worker, BYTE_COUNT)).collect::<Result<Vec<_>>>();
    let before = counts()?;
    thread::sleep(SHARE_WINDOW);
    let after = counts()?;
    let bytes: [f64; 3] = std::array::from_fn(|worker| after[worker].saturating_sub(before[worker]) as f64);
    Ok(bytes.map(|part| part / bytes.iter().sum::<f64>()))
}

fn total(worker: &Worker, metric: &str) -> Result<u64> {
    let page = worker.http().get("/metrics").text;
    let values = page.lines().filter(|line| line.starts_with(metric)).filter_map(|line| line.rsplit(' ').next());
    values.map(|value| value.parse::<u64>().with_context(|| format!("{metric} is {value}"))).sum()
}
