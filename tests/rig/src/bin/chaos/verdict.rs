//! Lets the mirror catch up, stops it, and counts what is wrong with the copy and with the groups' places in it.

use std::collections::HashSet;
use std::thread;

use tain_rig::{Flow, Record, judge, retry};

use crate::copies::Partition;
use crate::evidence::{describe, list_batches, list_records};
use crate::stage::{Stage, Topic};
use crate::tally::Tally;
use crate::traffic::closing_records;
use crate::translations::Translations;

const LOST: &str = "lost";
const REPEATED: &str = "repeated";
const REORDERED: &str = "reordered";
const FOREIGN: &str = "never committed on the source";
const MISTRANSLATED: &str = "wrongly translated";
const MISHAPS: &str = "mishaps of workers";
const KINDS: [&str; 6] = [LOST, REPEATED, REORDERED, FOREIGN, MISTRANSLATED, MISHAPS];

/// Prints the counts, and returns whether all are 0.
pub fn reach(stage: &Stage) -> bool {
    let mut tally = Tally::default();
    stage.inspect_workers();
    stage.streams().for_each(|(flow, topic)| flow.source.produce(topic.name(), closing_records(&flow.source_alias)));
    thread::scope(|scope| {
        stage.streams().for_each(|(flow, topic)| _ = scope.spawn(move || await_copy(stage, flow, topic)))
    });
    stage.journal.note("the groups have to be synced");
    let logs = Vec::from_iter(stage.flows.iter().map(|flow| read(stage, flow)));
    let translations =
        Vec::from_iter(stage.flows.iter().zip(&logs).map(|(flow, logs)| Translations::new(stage, flow, logs)));
    tally.add(MISTRANSLATED, translations.iter().flat_map(Translations::await_synced));

    // Nothing may be repeated behind the judge's back.
    stage.stop_workers();
    let mut records = 0;
    for flow in &stage.flows {
        records += read(stage, flow).iter().map(|it| judge_records(stage, flow, it, &mut tally)).sum::<usize>();
    }
    let (mut checkpoints, mut synced, mut on_lost_tails) = (0, 0, 0);
    for flow in &translations {
        let judged = flow.judge_history();
        if records == 0 || judged.checkpoints == 0 || judged.synced == 0 {
            stage.mishap("a flow has no records, no checkpoints or no synced commits to judge".to_owned());
        }
        (checkpoints, synced) = (checkpoints + judged.checkpoints, synced + judged.synced);
        on_lost_tails += judged.on_lost_tails;
        tally.add(MISTRANSLATED, judged.faults);
    }
    tally.add(MISHAPS, stage.mishaps.lock().unwrap().clone());

    stage.journal.note(format_args!("struck: {}", stage.strikes.summary(..)));
    stage.journal.note(format_args!("{}; {on_lost_tails} commits were of lost records", stage.losses.summary()));
    stage.journal.note(format_args!("judged {records} records, {checkpoints} checkpoints and {synced} synced commits"));
    tally.report(&KINDS, stage.journal)
}

/// Waits for each partition's closing record, and for those before it. Groups can be judged only by a whole copy.
fn await_copy(stage: &Stage, flow: &Flow, topic: Topic) {
    let mut awaited: HashSet<_> = closing_records(&flow.source_alias).map(|record| record.value).collect();
    let closed = flow.target.watch(topic.name(), |records| {
        if let Some(record) = records.last() {
            awaited.remove(&record.value);
        }
        awaited.is_empty()
    });
    // It may be the very write that shows a lost tail.
    let is_whole = || Partition::read(stage, flow, topic).iter().all(|it| it.judge().lost.is_empty());
    if closed.is_err() || retry(|| is_whole().then_some(()).ok_or(())).is_err() {
        stage.mishap(format!("the copy of {} on {} did not catch up", topic.name(), flow.target_alias));
    }
}

fn read(stage: &Stage, flow: &Flow) -> Vec<Partition> {
    Topic::of(flow).iter().flat_map(|&topic| Partition::read(stage, flow, topic)).collect()
}

/// Returns how many originals there are.
fn judge_records(stage: &Stage, flow: &Flow, partition: &Partition, tally: &mut Tally) -> usize {
    let (home, away, topic) = (&flow.source_alias, &flow.target_alias, partition.topic);
    let describe = |alias: &str, record: &Record| describe(alias, topic, record);
    let again =
        |alias, (first, later): &(&Record, &Record)| format!("{}, and at {}", describe(alias, first), later.offset);
    let (originals, found) = (partition.originals(), partition.judge());
    tally.add(LOST, found.lost.iter().map(|record| describe(home, record)));
    tally.add(REPEATED, found.repeated.iter().map(|pair| again(away, pair)));
    tally.add(REPEATED, judge::repeats(&originals).iter().map(|pair| again(home, pair)));
    tally.add(REORDERED, found.reordered.iter().map(|record| describe(away, record)));
    tally.add(FOREIGN, found.foreign.iter().map(|record| describe(away, record)));
    for log in [&partition.source, &partition.target] {
        list_records(stage, &log.alias, topic, partition.number, &log.records);
    }
    if found != judge::Findings::default() {
        list_batches(stage, flow.target, away, topic, partition.number);
    }
    originals.len()
}
