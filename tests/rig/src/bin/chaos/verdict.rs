//! Lets the mirror catch up, stops it, and counts what is wrong with the copy and with the groups' places in it.

use std::collections::{BTreeMap, HashSet};
use std::thread;

use tain_rig::{Flow, Record, judge, retry};

use crate::copies::Partition;
use crate::journal::clock;
use crate::stage::{Stage, Topic, WORKERS};
use crate::traffic::closing_records;
use crate::translations::Translations;

const LOST: &str = "lost";
const REPEATED: &str = "repeated";
const REORDERED: &str = "reordered";
const FOREIGN: &str = "never committed on the source";
const MISTRANSLATED: &str = "wrongly translated";
const MISHAPS: &str = "mishaps of workers";
const KINDS: [&str; 6] = [LOST, REPEATED, REORDERED, FOREIGN, MISTRANSLATED, MISHAPS];

/// A description of each case, by kind.
#[derive(Default)]
struct Tally(BTreeMap<&'static str, Vec<String>>);

impl Tally {
    fn add(&mut self, kind: &'static str, cases: impl IntoIterator<Item = String>) {
        self.0.entry(kind).or_default().extend(cases);
    }
}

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
    for number in 0..WORKERS {
        let code = stage.workers[number].worker.terminate();
        if code != 0 {
            stage.mishap(format!("worker {number} answered the last SIGTERM with the exit code {code}"));
        }
        stage.inspect_log(number);
    }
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

    stage.journal.note(format_args!("{}; {on_lost_tails} commits were of lost records", stage.losses.summary()));
    stage.journal.note(format_args!("judged {records} records, {checkpoints} checkpoints and {synced} synced commits"));
    for kind in KINDS {
        let cases = tally.0.get(kind).map_or(&[][..], Vec::as_slice);
        let first = cases.first().map(|case| format!(", the first: {case}")).unwrap_or_default();
        stage.journal.note(format_args!("{kind}: {}{first}", cases.len()));
        stage.journal.append("findings.txt", &String::from_iter(cases.iter().map(|case| format!("{kind}: {case}\n"))));
    }
    tally.0.values().all(Vec::is_empty)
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
    let (home, away, topic) = (&flow.source_alias, &flow.target_alias, partition.topic.name());
    let describe = |alias: &str, record: &Record| {
        let (name, time) = (record.value_text(), clock(record.timestamp.unwrap_or_default()));
        let (name, key) = (name.split(' ').next().unwrap_or_default(), record.key_text());
        format!(
            "{name} (key {key}), written at {time}, at offset {} of {topic}-{} on {alias}",
            record.offset, record.partition
        )
    };
    let again =
        |alias, (first, later): &(&Record, &Record)| format!("{}, and at {}", describe(alias, first), later.offset);
    let (originals, found) = (partition.originals(), partition.judge());
    tally.add(LOST, found.lost.iter().map(|record| describe(home, record)));
    tally.add(REPEATED, found.repeated.iter().map(|pair| again(away, pair)));
    tally.add(REPEATED, judge::repeats(&originals).iter().map(|pair| again(home, pair)));
    tally.add(REORDERED, found.reordered.iter().map(|record| describe(away, record)));
    tally.add(FOREIGN, found.foreign.iter().map(|record| describe(away, record)));
    for log in [&partition.source, &partition.target] {
        let lines = log
            .records
            .iter()
            .map(|it| format!("{} {}\n", it.offset, it.value_text().split(' ').next().unwrap_or_default()));
        stage
            .journal
            .write(&format!("records-{}-{topic}-{}.txt", log.alias, partition.number), &String::from_iter(lines));
    }
    if found != judge::Findings::default() {
        list_batches(stage, flow, partition.topic, partition.number);
    }
    originals.len()
}

/// The producer epochs of a copy's batches show which owner wrote what.
fn list_batches(stage: &Stage, flow: &Flow, topic: Topic, partition: usize) {
    let lines = flow.target.batches(topic.name(), partition).into_iter().map(|batch| {
        let (first, last, id, epoch) =
            (batch.base_offset(), batch.last_offset(), batch.producer_id(), batch.producer_epoch());
        format!("{first}..={last} producer {id} epoch {epoch}{}\n", if batch.is_control() { " marker" } else { "" })
    });
    stage
        .journal
        .append(&format!("batches-{}-{}-{partition}.txt", flow.target_alias, topic.name()), &String::from_iter(lines));
}
