//! Lets the mirror catch up, stops it, and counts where the offsets of the two clusters differ.

use std::time::{Duration, Instant};
use std::{iter, thread};

use tain_rig::{Batch, DEADLINE, Flow, Record, retry, wait_for_eq};

use super::blocks::{self, Block};
use super::records::{Log, compare};
use super::{Observed, groups};
use crate::evidence::{describe, list_batches, list_records};
use crate::stage::{ALIASES, PARTITIONS, Stage, Topic};
use crate::tally::Tally;
use crate::traffic::closing_records;

const MISSING: &str = "not at their offset";
const EXTRA: &str = "visible only on the target";
const WRONG_KEYS: &str = "wrong keys of the table";
const UNEQUAL_ENDS: &str = "unequal log ends";
const BLOCKED: &str = "blocked partitions";
const MISPLACED: &str = "misplaced groups";
const MISHAPS: &str = "mishaps of workers";
const KINDS: [&str; 7] = [MISSING, EXTRA, WRONG_KEYS, UNEQUAL_ENDS, BLOCKED, MISPLACED, MISHAPS];

const POLL: Duration = Duration::from_secs(1);

/// Shows that there was something to judge.
#[derive(Default)]
struct Seen {
    records: usize,
    compacted_away: i64,
    markers_and_aborted: i64,
    tombstone_fillers: usize,
}

/// Prints the counts, and returns whether all are 0.
pub fn reach(stage: &Stage, observed: &Observed) -> bool {
    let (flow, note, mut tally) = (&stage.flows[0], |line: String| stage.journal.note(line), Tally::default());
    stage.inspect_workers();
    close_topics(flow);
    // Without a whole copy these waits could only run out.
    if await_ends(stage, flow) {
        stage.journal.note("the padding has to be gone, and the groups synced");
        // What is left is counted below.
        _ = retry(|| {
            Topic::ALL.iter().all(|&topic| padding_left(stage, flow, topic).is_empty()).then_some(()).ok_or(())
        });
        tally.add(MISPLACED, groups::await_synced(flow));
    }
    tally.add(BLOCKED, observed.blocks.clone());
    match retry(|| blocks::now(stage).ok_or(())) {
        Ok(blocks) => {
            tally.add(BLOCKED, blocks.iter().map(|it| format!("{} ends blocked: {}", it.partition, it.problem)))
        }
        Err(()) => stage.mishap("no worker reports on every partition".to_owned()),
    }
    stage.stop_workers();

    tally.add(UNEQUAL_ENDS, unequal_ends(flow));
    let mut seen = Seen::default();
    for topic in Topic::ALL {
        match padding_left(stage, flow, topic) {
            none if none.is_empty() => judge_records(stage, topic, observed, &mut tally, &mut seen),
            // A billion records cannot be read.
            left => tally.add(EXTRA, left),
        }
    }
    let judged = groups::judge_history(flow);
    tally.add(MISPLACED, judged.faults);
    let Seen { records, compacted_away, markers_and_aborted, tombstone_fillers } = seen;
    if compacted_away == 0 || markers_and_aborted == 0 || judged.checkpoints == 0 || judged.synced == 0 {
        stage.mishap("there was no compaction, no transaction, no checkpoint or no synced commit to judge".to_owned());
    }
    tally.add(MISHAPS, stage.mishaps.lock().unwrap().clone());

    let padding = &observed.padding;
    note(format!("struck: {}", stage.strikes.summary(..)));
    note(format!(
        "of those, in the {} s while a head was being padded: {}",
        (padding.end - padding.start) / 1000,
        stage.strikes.summary(padding.clone())
    ));
    note(stage.losses.summary());
    note(format!(
        "the source's gaps: heads of up to {} offsets, {markers_and_aborted} markers and aborted records, and \
         {compacted_away} records compacted away, of which {tombstone_fillers} were seen as filler",
        stage.heads.largest
    ));
    note(format!("judged {records} records, {} checkpoints and {} synced commits", judged.checkpoints, judged.synced));
    tally.report(&KINDS, stage.journal)
}

/// The transactional topic ends in a gap, which no later record forces the mirror to fill.
fn close_topics(flow: &Flow) {
    Topic::ALL.iter().for_each(|topic| flow.source.produce(topic.name(), closing_records(&flow.source_alias)));
    let topic = Topic::Transactional.name();
    let (before, producer) = (flow.source.end_offsets(topic), flow.source.producer(&[("transactional.id", "closing")]));
    producer.begin();
    producer.send(topic, closing_records("aborted"));
    producer.abort();
    let has_marker = |(before, now): (&i64, i64)| now >= before + 2;
    wait_for_eq("the last markers", PARTITIONS, || {
        before.iter().zip(flow.source.end_offsets(topic)).map(has_marker).filter(|it| *it).count()
    });
}

/// Waits for as long as the copy grows, since a large head takes minutes. Returns whether the ends are equal.
fn await_ends(stage: &Stage, flow: &Flow) -> bool {
    let (mut unequal, mut changed_at) = (unequal_ends(flow), Instant::now());
    while !unequal.is_empty() && changed_at.elapsed() < DEADLINE {
        let has_given_up = || blocks::now(stage).is_some_and(|it| it.iter().any(Block::is_for_unequal_offsets));
        if changed_at.elapsed() > 20 * POLL && has_given_up() {
            break;
        }
        thread::sleep(POLL);
        let now = unequal_ends(flow);
        if now != unequal {
            (unequal, changed_at) = (now, Instant::now());
        }
    }
    unequal.is_empty()
}

fn unequal_ends(flow: &Flow) -> Vec<String> {
    let of_topic = |topic| {
        let copies = flow.target.end_offsets(topic).into_iter().chain(iter::repeat(0));
        let unequal = flow.source.end_offsets(topic).into_iter().zip(copies).enumerate().filter(|(_, (a, b))| a != b);
        unequal.map(move |(partition, (a, b))| format!("{topic}-{partition} ends at {a} on A, and at {b} on B"))
    };
    Topic::ALL.map(Topic::name).into_iter().flat_map(of_topic).collect()
}

fn padding_left(stage: &Stage, flow: &Flow, topic: Topic) -> Vec<String> {
    let starts = match topic {
        // Its padding is tombstones, which the cleaner takes without moving the log's start.
        Topic::Compacted => Vec::from_iter((0..PARTITIONS).map(|partition| {
            let batches = flow.target.batches(topic.name(), partition);
            let first = batches.iter().find(|batch| !batch.is_control() && batch.record_count() > 0);
            first.map_or(i64::MAX, Batch::last_offset)
        })),
        _ => flow.target.start_offsets(topic.name()),
    };
    let starts = starts.into_iter().zip(stage.heads.of(topic)).enumerate();
    let describe = |(partition, (start, head))| {
        format!("{}-{partition} has padding at {start} on B, below {head}, so the topic was not read", topic.name())
    };
    starts.filter(|(_, (start, head))| start < head).map(describe).collect()
}

fn judge_records(stage: &Stage, topic: Topic, observed: &Observed, tally: &mut Tally, seen: &mut Seen) {
    let is_compacted = topic == Topic::Compacted;
    let records = stage.clusters.each_ref().map(|cluster| cluster.read(topic.name()));
    let ends = stage.clusters[0].end_offsets(topic.name());
    for (partition, (head, end)) in stage.heads.of(topic).into_iter().zip(ends).enumerate() {
        let is_here = |record: &&Record| record.partition as usize == partition;
        let logs = [0, 1].map(|side| Log {
            records: records[side].iter().filter(is_here).collect(),
            witnessed: observed.witnessed[side].iter().filter(|it| is_compacted && is_here(it)).collect(),
        });
        let [source, target] = &logs;
        let found = compare(source, target, is_compacted);
        tally.add(MISSING, found.missing.iter().map(|record| describe(ALIASES[0], topic, record)));
        tally.add(EXTRA, found.extra.iter().map(|record| describe(ALIASES[1], topic, record)));
        tally.add(WRONG_KEYS, found.wrong_keys.iter().map(|key| format!("{key} in {}-{partition}", topic.name())));
        for (side, log) in logs.iter().enumerate() {
            list_records(stage, ALIASES[side], topic, partition, log.records.iter().copied());
            if !(found.missing.is_empty() && found.extra.is_empty()) {
                list_batches(stage, &stage.clusters[side], ALIASES[side], topic, partition);
            }
        }

        let gaps = end - head - source.records.len() as i64;
        *(if is_compacted { &mut seen.compacted_away } else { &mut seen.markers_and_aborted }) += gaps;
        seen.records += source.records.len();
        seen.tombstone_fillers += target.tombstone_fillers();
    }
}
