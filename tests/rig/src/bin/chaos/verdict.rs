//! Lets the mirror catch up, stops it, and counts what is wrong with the copy and with the groups' places in it.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Buf;
use tain_rig::judge::{self, Places};
use tain_rig::{Cluster, Flow, Record, retry};

use crate::groups::Commits;
use crate::journal::clock;
use crate::stage::{PARTITIONS, Stage, Topic, WORKERS};
use crate::traffic::is_from;

const LOST: &str = "lost";
const REPEATED: &str = "repeated";
const REORDERED: &str = "reordered";
const FOREIGN: &str = "never committed on the source";
const MISTRANSLATED: &str = "wrongly translated";
const MISHAPS: &str = "mishaps of workers";
const KINDS: [&str; 6] = [LOST, REPEATED, REORDERED, FOREIGN, MISTRANSLATED, MISHAPS];

/// By topic and partition.
type AllPlaces = BTreeMap<(&'static str, usize), Places>;

/// A description of each case, by kind.
#[derive(Default)]
struct Tally(BTreeMap<&'static str, Vec<String>>);

impl Tally {
    fn add(&mut self, kind: &'static str, cases: impl IntoIterator<Item = String>) {
        self.0.entry(kind).or_default().extend(cases);
    }
}

/// Prints the counts, and returns whether all are 0.
pub fn reach(stage: &Stage, commits: &Commits) -> bool {
    let mut tally = Tally::default();
    stage.inspect_workers();
    stage.streams().for_each(|(flow, topic)| await_copy(flow, topic));
    let places = places(&stage.flow);
    tally.add(MISTRANSLATED, await_synced(stage, commits, &places));

    // Nothing may be repeated behind the judge's back.
    for number in 0..WORKERS {
        let code = stage.workers[number].worker.terminate();
        if code != 0 {
            stage.mishap(format!("worker {number} answered the last SIGTERM with the exit code {code}"));
        }
        stage.inspect_log(number);
    }
    let records: usize = stage.streams().map(|(flow, topic)| judge_records(stage, flow, topic, &mut tally)).sum();
    let checkpoints = judge_checkpoints(&stage.flow, &places, &mut tally);
    if records == 0 || checkpoints == 0 {
        stage.mishap("there are no records or no checkpoints to judge".to_owned());
    }
    tally.add(MISHAPS, stage.mishaps.lock().unwrap().clone());

    let synced = commits.len() * PARTITIONS;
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

fn partitions(cluster: &Cluster, topic: Topic) -> [Vec<Record>; PARTITIONS] {
    let mut partitions: [Vec<Record>; PARTITIONS] = Default::default();
    cluster.read(topic.name()).into_iter().for_each(|record| partitions[record.partition as usize].push(record));
    partitions
}

fn places(flow: &Flow) -> AllPlaces {
    let of_topic = |topic: Topic| {
        let logs = partitions(flow.source, topic).into_iter().zip(partitions(flow.target, topic)).enumerate();
        logs.map(move |(partition, (source, copy))| ((topic.name(), partition), Places::new(&source, &copy)))
    };
    Topic::ALL.into_iter().flat_map(of_topic).collect()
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

/// Waits for every group to stand on the target just where it does on the source. Describes those that never do.
fn await_synced(stage: &Stage, commits: &Commits, places: &AllPlaces) -> Vec<String> {
    let mut unsettled = Vec::from_iter(commits);
    let outcome = retry(|| {
        let mut wrong = Vec::new();
        unsettled.retain(|&(&(ref group, topic), offsets)| {
            let (before, synced) = (wrong.len(), stage.flow.target.committed(group, topic));
            for (partition, &commit) in offsets.iter().enumerate() {
                let (exact, synced) =
                    (places[&(topic, partition)].exact(commit), synced.get(partition).copied().flatten());
                if !synced.is_some_and(|offset| exact.contains(&offset)) {
                    wrong.push(format!(
                        "{group} at {commit} of {topic}-{partition} is synced to {synced:?}, not {exact:?}"
                    ));
                }
            }
            let at_home = stage.flow.source.committed(group, topic);
            if !at_home.iter().copied().eq(offsets.iter().copied().map(Some)) {
                wrong.push(format!("{group} has been moved from {offsets:?} to {at_home:?} in {topic} on the source"));
            }
            wrong.len() > before
        });
        if wrong.is_empty() { Ok(()) } else { Err(wrong) }
    });
    outcome.err().unwrap_or_default()
}

/// A checkpoint may lag, but none that was ever written may skip a record. Returns how many there are.
fn judge_checkpoints(flow: &Flow, places: &AllPlaces, tally: &mut Tally) -> usize {
    let records = flow.target.read(&flow.source_key("checkpoints.internal"));
    for record in &records {
        let (Some(mut key), Some(mut value)) = (record.key.as_deref(), record.value.as_deref()) else { continue };
        let (group, topic, partition) = (take_string(&mut key), take_string(&mut key), key.get_i32() as usize);
        let (_version, commit, translation) = (value.get_i16(), value.get_i64(), value.get_i64());
        let place = places.iter().find(|(key, _)| **key == (topic.as_str(), partition));
        let highest = *place.expect("a checkpoint is of a mirrored partition").1.exact(commit).end();
        if translation > highest {
            let time = clock(record.timestamp.unwrap_or_default());
            let case =
                format!("at {time}, {group} at {commit} of {topic}-{partition} had the checkpoint {translation}");
            tally.add(MISTRANSLATED, [format!("{case}, past the unread record at {highest}")]);
        }
    }
    records.len()
}

fn take_string(bytes: &mut &[u8]) -> String {
    let length = bytes.get_u16().into();
    String::from_utf8_lossy(&bytes.copy_to_bytes(length)).into_owned()
}
