//! Lets the mirror catch up, stops it, and counts what is wrong with the copy and with the groups' places in it.

use std::collections::{BTreeMap, HashMap, HashSet};

use tain_rig::{Cluster, Flow, Record, judge};

use crate::groups::Commits;
use crate::journal::clock;
use crate::stage::{PARTITIONS, Stage, Topic, WORKERS};
use crate::traffic::is_from;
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

/// Prints the counts, and returns whether all are 0. `commits` are those on each flow's source.
pub fn reach(stage: &Stage, commits: &[Commits]) -> bool {
    let mut tally = Tally::default();
    stage.inspect_workers();
    stage.streams().for_each(|(flow, topic)| await_copy(flow, topic));
    let translations = Vec::from_iter(stage.flows.iter().map(|flow| Translations::new(stage, flow)));
    tally.add(MISTRANSLATED, translations.iter().zip(commits).flat_map(|(flow, commits)| flow.await_synced(commits)));

    // Nothing may be repeated behind the judge's back.
    for number in 0..WORKERS {
        let code = stage.workers[number].worker.terminate();
        if code != 0 {
            stage.mishap(format!("worker {number} answered the last SIGTERM with the exit code {code}"));
        }
        stage.inspect_log(number);
    }
    let records: usize = stage.streams().map(|(flow, topic)| judge_records(stage, flow, topic, &mut tally)).sum();
    let (mut checkpoints, mut synced) = (0, 0);
    for flow in &translations {
        let judged = flow.judge_history();
        if records == 0 || judged.checkpoints == 0 || judged.synced == 0 {
            stage.mishap("a flow has no records, no checkpoints or no synced commits to judge".to_owned());
        }
        (checkpoints, synced) = (checkpoints + judged.checkpoints, synced + judged.synced);
        tally.add(MISTRANSLATED, judged.skips);
    }
    tally.add(MISHAPS, stage.mishaps.lock().unwrap().clone());

    stage.journal.note(format_args!("judged {records} records, {checkpoints} checkpoints and {synced} synced commits"));
    for kind in KINDS {
        let cases = tally.0.get(kind).map_or(&[][..], Vec::as_slice);
        let first = cases.first().map(|case| format!(", the first: {case}")).unwrap_or_default();
        stage.journal.note(format_args!("{kind}: {}{first}", cases.len()));
        stage.journal.append("findings.txt", &String::from_iter(cases.iter().map(|case| format!("{kind}: {case}\n"))));
    }
    tally.0.values().all(Vec::is_empty)
}

/// Waits for each partition's last record. What has not come by the deadline is counted as lost.
fn await_copy(flow: &Flow, topic: Topic) {
    let own = flow.source.read(topic.name()).into_iter().filter(|record| is_from(&flow.source_alias, record));
    let last: BTreeMap<_, _> = own.map(|record| (record.partition, record.value)).collect();
    let mut awaited: HashSet<_> = last.into_values().collect();
    _ = flow.target.watch(topic.name(), |records| {
        if let Some(record) = records.last() {
            awaited.remove(&record.value);
        }
        awaited.is_empty()
    });
}

pub fn partitions(cluster: &Cluster, topic: Topic) -> [Vec<Record>; PARTITIONS] {
    let mut partitions: [Vec<Record>; PARTITIONS] = Default::default();
    cluster.read(topic.name()).into_iter().for_each(|record| partitions[record.partition as usize].push(record));
    partitions
}

/// Returns how many originals there are.
fn judge_records(stage: &Stage, flow: &Flow, topic: Topic, tally: &mut Tally) -> usize {
    let (home, away, mut count) = (&flow.source_alias, &flow.target_alias, 0);
    let describe = |alias: &str, record: &Record| {
        let (name, time) = (record.value_text(), clock(record.timestamp.unwrap_or_default()));
        let (name, key) = (name.split(' ').next().unwrap_or_default(), record.key_text());
        format!(
            "{name} (key {key}), written at {time}, at offset {} of {}-{} on {alias}",
            record.offset,
            topic.name(),
            record.partition
        )
    };
    let again =
        |alias, (first, later): &(&Record, &Record)| format!("{}, and at {}", describe(alias, first), later.offset);
    for (partition, logs) in partitions(flow.source, topic).iter().zip(&partitions(flow.target, topic)).enumerate() {
        let [originals, copies] = [logs.0, logs.1].map(|log| Vec::from_iter(log.iter().filter(|it| is_from(home, it))));
        let mut found = judge::compare(&originals, &copies);
        if topic == Topic::Compacted {
            // Each replica has its own cleaner, so the mirror may have read more of the older values than we do, or fewer.
            let latest: HashMap<_, _> = originals.iter().map(|record| (&record.key, record.offset)).collect();
            found.lost.retain(|record| latest[&record.key] == record.offset);
            // A copy whose original is gone has no place to be judged by, but it must not be its key's last.
            let last_originals: HashMap<_, _> = originals.iter().map(|record| (&record.key, &record.value)).collect();
            let last_copies: BTreeMap<_, _> = copies.iter().map(|&copy| (&copy.key, copy)).collect();
            let is_stale = |copy: &&Record| last_originals.get(&copy.key) != Some(&&copy.value);
            found.reordered.extend(last_copies.into_values().filter(is_stale));
            let remaining: HashSet<_> = originals.iter().map(|record| &record.value).collect();
            found.foreign.retain(|copy| remaining.contains(&copy.value));
        }
        tally.add(LOST, found.lost.iter().map(|record| describe(home, record)));
        tally.add(REPEATED, found.repeated.iter().map(|pair| again(away, pair)));
        tally.add(REPEATED, judge::repeats(&originals).iter().map(|pair| again(home, pair)));
        tally.add(REORDERED, found.reordered.iter().map(|record| describe(away, record)));
        tally.add(FOREIGN, found.foreign.iter().map(|record| describe(away, record)));
        if found != judge::Findings::default() {
            list_batches(stage, flow, topic, partition);
        }
        count += originals.len();
    }
    count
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
