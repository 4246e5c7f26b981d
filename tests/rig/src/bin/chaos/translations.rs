//! Holds the groups' places on one flow's target against the records that the two logs turn out to have.

use std::collections::BTreeMap;

use bytes::Buf;
use tain_rig::judge::Places;
use tain_rig::{Cluster, Flow, Record, retry};

use crate::groups::{Commits, lives_on};
use crate::journal::clock;
use crate::stage::{Stage, Topic};
use crate::verdict::partitions;

pub struct Translations<'a> {
    stage: &'a Stage<'a>,
    flow: &'a Flow<'a>,
    /// By topic and partition.
    places: BTreeMap<(String, usize), Places>,
}

pub struct Judged {
    pub checkpoints: usize,
    pub synced: usize,
    pub skips: Vec<String>,
}

/// A group, a topic and a partition.
type Seat = (String, String, usize);

/// Every commit that a cluster has stored, oldest first, as (time, offset).
struct History(BTreeMap<Seat, Vec<(i64, i64)>>);

impl<'a> Translations<'a> {
    /// Both logs must be complete.
    pub fn new(stage: &'a Stage, flow: &'a Flow) -> Self {
        let of_topic = |&topic: &Topic| {
            let logs = partitions(flow.source, topic).into_iter().zip(partitions(flow.target, topic)).enumerate();
            logs.map(move |(number, (source, copy))| ((topic.name().to_owned(), number), Places::new(&source, &copy)))
        };
        Self { stage, flow, places: Topic::of(flow).iter().flat_map(of_topic).collect() }
    }

    fn places(&self, topic: &str, partition: usize) -> &Places {
        self.places.get(&(topic.to_owned(), partition)).expect("the flow copies the partition")
    }

    /// Waits for every group to stand on the target at the first record that it has not read, and on the source
    /// where it left itself. Describes those that never do.
    pub fn await_synced(&self, commits: &Commits) -> Vec<String> {
        let mut unsettled = Vec::from_iter(commits);
        let outcome = retry(|| {
            let mut wrong = Vec::new();
            unsettled.retain(|&(&(ref group, topic), offsets)| {
                let (before, synced) = (wrong.len(), self.flow.target.committed(group, topic));
                for (partition, &commit) in offsets.iter().enumerate() {
                    let (places, synced) = (self.places(topic, partition), synced.get(partition).copied().flatten());
                    // Two-way logs interleave differently, so records that it has read may follow that one.
                    let right =
                        if self.stage.is_two_way(topic) { places.first_unread(commit) } else { places.exact(commit) };
                    if !synced.is_some_and(|offset| right.contains(&offset)) {
                        wrong.push(format!(
                            "{group} at {commit} of {topic}-{partition} is synced to {synced:?}, not {right:?}"
                        ));
                    }
                }
                let at_home = self.flow.source.committed(group, topic);
                if !at_home.iter().copied().eq(offsets.iter().copied().map(Some)) {
                    wrong.push(format!(
                        "{group} has been moved from {offsets:?} to {at_home:?} in {topic} on the source"
                    ));
                }
                wrong.len() > before
            });
            if wrong.is_empty() { Ok(()) } else { Err(wrong) }
        });
        outcome.err().unwrap_or_default()
    }

    /// A checkpoint or a synced commit may lag, but none that was ever written may skip a record.
    pub fn judge_history(&self) -> Judged {
        let Flow { source, target, source_alias, .. } = self.flow;
        let (at_home, away) = (History::read(source), History::read(target));
        let mut skips = Vec::new();
        let mut judge = |what: &str, seat: &Seat, time: i64, commit: i64, offset: i64| {
            let (group, topic, partition) = seat;
            let places = self.places(topic, *partition);
            let mut highest = *places.exact(commit).end();
            if !lives_on(source_alias, group) {
                // Its commit on the source is a synced one, and it has read the target itself.
                highest = away.commit_at(seat, time).map_or(highest, |own| highest.max(places.next_copy(own)));
            }
            if offset > highest {
                let case = format!("at {}, {group} at {commit} of {topic}-{partition} on {source_alias}", clock(time));
                skips.push(format!("{case} had the {what} {offset}, past the unread record at {highest}"));
            }
        };
        let checkpoints = target.read(&self.flow.source_key("checkpoints.internal"));
        for record in &checkpoints {
            let (Some(key), Some(mut value)) = (record.key.as_deref(), record.value.as_deref()) else { continue };
            let (_version, commit, offset) = (value.get_i16(), value.get_i64(), value.get_i64());
            judge("checkpoint", &seat(key), time(record), commit, offset);
        }
        let mut synced = 0;
        for (seat, commits) in away.0.iter().filter(|((group, ..), _)| lives_on(source_alias, group)) {
            for &(time, offset) in commits {
                judge("synced commit", seat, time, at_home.commit_at(seat, time).unwrap_or(0), offset);
                synced += 1;
            }
        }
        // A group never goes back, so a commit that lowers it where it lives is Tain's.
        for (seat, commits) in at_home.0.iter().filter(|((group, ..), _)| lives_on(source_alias, group)) {
            let lowered = commits.windows(2).filter(|pair| pair[1].1 < pair[0].1);
            skips.extend(
                lowered.map(|pair| format!("at {}, {seat:?} was moved back on {source_alias}", clock(pair[1].0))),
            );
        }
        Judged { checkpoints: checkpoints.len(), synced, skips }
    }
}

impl History {
    /// No run is long enough to close a segment of that topic, so nothing has been compacted away.
    fn read(cluster: &Cluster) -> Self {
        let mut history = BTreeMap::<_, Vec<_>>::new();
        for record in cluster.read("__consumer_offsets") {
            let (Some(mut key), Some(mut value)) = (record.key.as_deref(), record.value.as_deref()) else { continue };
            // The other key versions describe a group's members.
            if key.get_i16() <= 1 {
                let (_version, offset) = (value.get_i16(), value.get_i64());
                history.entry(seat(key)).or_default().push((time(&record), offset));
            }
        }
        Self(history)
    }

    /// All brokers and workers share one clock.
    fn commit_at(&self, seat: &Seat, time: i64) -> Option<i64> {
        self.0.get(seat)?.iter().filter(|(at, _)| *at <= time).map(|(_, offset)| *offset).max()
    }
}

fn time(record: &Record) -> i64 {
    record.timestamp.unwrap_or_default()
}

/// Checkpoints and commits have the same key.
fn seat(mut key: &[u8]) -> Seat {
    (take_string(&mut key), take_string(&mut key), key.get_i32() as usize)
}

fn take_string(bytes: &mut &[u8]) -> String {
    let length = bytes.get_u16().into();
    String::from_utf8_lossy(&bytes.copy_to_bytes(length)).into_owned()
}
