//! One partition on both clusters of a flow, and what is wrong with its copy. A lost tail excuses only what
//! `docs/reference/guarantees.md` says that it may cost.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use tain_rig::judge::{self, Findings};
use tain_rig::{Batch, Cluster, Flow, Record};

use crate::stage::{PARTITIONS, Stage, Topic};
use crate::traffic::is_from;
use crate::unclean_elections::LostTail;

/// Each record has a value of its own.
pub type Value = Option<Vec<u8>>;

/// A partition as one cluster has it in the end.
pub struct Log {
    pub alias: String,
    pub records: Vec<Record>,
    /// Oldest first.
    pub losses: Vec<Arc<LostTail>>,
    /// How often each value stands in it that one producer wrote more than once.
    written_again: HashMap<Value, usize>,
}

pub struct Partition {
    pub topic: Topic,
    pub number: usize,
    pub source: Log,
    pub target: Log,
    is_exactly_once: bool,
}

/// How old a record may be at an election while its copy is not committed, given the faults before it.
const UNCOMMITTED_FOR_MILLIS: i64 = 180_000;

struct StoppedComparison {
    /// The target offset of the first copy that the source has lost.
    at: i64,
    /// The time from which records may have been uncommitted.
    since: i64,
}

impl StoppedComparison {
    fn repeats(&self, first: &Record, later: &Record) -> bool {
        (first.offset..later.offset).contains(&self.at) && first.timestamp >= Some(self.since)
    }
}

impl Log {
    fn read(stage: &Stage, cluster: &Cluster, alias: &str, topic: Topic) -> [Self; PARTITIONS] {
        let empty = |number| Self {
            alias: alias.to_owned(),
            records: Vec::new(),
            losses: stage.losses.of(alias, topic, number),
            written_again: HashMap::new(),
        };
        let mut logs: [Self; PARTITIONS] = std::array::from_fn(empty);
        cluster.read(topic.name()).into_iter().for_each(|record| logs[record.partition as usize].records.push(record));
        logs.iter_mut()
            .enumerate()
            .for_each(|(number, log)| log.note_written_again(&cluster.batches(topic.name(), number)));
        logs
    }

    /// Under load librdkafka may give up its sequence, and send a batch again. An echo has another producer than its original.
    fn note_written_again(&mut self, batches: &[Batch]) {
        let mut producers = HashMap::<_, Vec<_>>::new();
        for record in self.records.iter().filter(|record| is_from(&self.alias, record)) {
            let batch = batches.get(batches.partition_point(|it| it.last_offset() < record.offset));
            producers.entry(&record.value).or_default().push(batch.map(Batch::producer_id));
        }
        producers.retain(|_, ids| ids.len() > 1 && ids.iter().all(|id| id.is_some() && *id == ids[0]));
        self.written_again = producers.into_iter().map(|(value, ids)| (value.clone(), ids.len())).collect();
    }

    pub fn lost(&self) -> impl Iterator<Item = &Record> {
        self.losses.iter().flat_map(|tail| &tail.records)
    }
}

impl Partition {
    pub fn read(stage: &Stage, flow: &Flow, topic: Topic) -> Vec<Self> {
        let sources = Log::read(stage, flow.source, &flow.source_alias, topic);
        let logs = sources.into_iter().zip(Log::read(stage, flow.target, &flow.target_alias, topic)).enumerate();
        logs.map(|(number, (source, target))| Self {
            topic,
            number,
            source,
            target,
            is_exactly_once: stage.mode.is_exactly_once(),
        })
        .collect()
    }

    fn is_ours(&self, record: &Record) -> bool {
        is_from(&self.source.alias, record)
    }

    /// The records that were first written on the source.
    pub fn originals(&self) -> Vec<&Record> {
        self.source.records.iter().filter(|record| self.is_ours(record)).collect()
    }

    /// The originals that must have a copy. Each replica has its own cleaner, so the mirror may have read more of a
    /// compacted topic's older values than we do, or fewer.
    fn owed(&self) -> Vec<&Record> {
        let mut owed = self.originals();
        if self.topic == Topic::Compacted {
            let latest: HashMap<_, _> = owed.iter().map(|record| (&record.key, record.offset)).collect();
            // The former leader may have cleaned it away for a later value, which was then lost.
            let was_replaced =
                |it: &Record| self.source.lost().any(|lost| lost.key == it.key && lost.offset > it.offset);
            owed.retain(|record| latest[&record.key] == record.offset && !was_replaced(record));
        }
        owed
    }

    /// The offsets of the writes that showed a lost tail on the target: they stay ahead of the lost records, and are
    /// repeated behind them. Exactly-once aborts them.
    pub fn early_copies(&self) -> HashSet<i64> {
        let copies = Vec::from_iter(self.target.records.iter().filter(|record| self.is_ours(record)));
        let last: HashMap<_, _> = copies.iter().map(|copy| (&copy.value, copy.offset)).collect();
        let owed: HashSet<_> = self.owed().into_iter().map(|record| &record.value).collect();
        let mut early = HashSet::new();
        for tail in self.target.losses.iter().filter(|_| !self.is_exactly_once) {
            let lost = BTreeSet::from_iter(tail.records.iter().filter(|it| self.is_ours(it)).map(number_of));
            let mut behind = copies.iter().filter(|copy| copy.offset >= tail.cut).peekable();
            // The new leader may have taken the first of them itself. If all are back in turn, none came early.
            let mut highest = None;
            while let Some(copy) = behind.next_if(|it| lost.contains(&number_of(it)) && highest < Some(number_of(it))) {
                highest = Some(number_of(copy));
            }
            if highest == lost.last().copied() {
                continue;
            }
            // Numbers rise in the source, so copying has gone back where they fall.
            let ahead = behind.take_while(|copy| highest.replace(number_of(copy)) < Some(number_of(copy)));
            let ahead = ahead.take_while(|copy| last[&copy.value] > copy.offset || !owed.contains(&copy.value));
            early.extend(ahead.map(|copy| copy.offset));
        }
        early
    }

    pub fn judge(&self) -> Findings<'_> {
        let (originals, owed, early) = (self.originals(), self.owed(), self.early_copies());
        let all_copies = Vec::from_iter(self.target.records.iter().filter(|record| self.is_ours(record)));
        let copies = Vec::from_iter(all_copies.iter().copied().filter(|copy| !early.contains(&copy.offset)));
        let mut found = judge::compare(&originals, &copies);

        let is_owed: HashSet<_> = owed.iter().map(|record| record.offset).collect();
        found.lost.retain(|record| is_owed.contains(&record.offset));

        // The target keeps what the source lost. A producer may have sent it again, which is then a second original.
        let mut stranded = HashMap::<_, Vec<_>>::new();
        self.source.lost().for_each(|record| stranded.entry(&record.value).or_default().push(record));
        let is_stranded =
            |copy: &Record| stranded.get(&copy.value).is_some_and(|it| it.iter().any(|it| copy.is_copy_of(it)));
        found.foreign.retain(|copy| !is_stranded(copy));
        let present: HashSet<_> = originals.iter().map(|record| &record.value).collect();
        let mut spare: HashMap<_, _> = stranded
            .iter()
            .map(|(value, lost)| (*value, lost.len() - usize::from(!present.contains(value) && !self.may_be_cleaned())))
            .collect();
        let (stopped, mut resent) = (self.stopped_comparisons(), HashSet::new());
        found.repeated.retain(|(first, later)| {
            let was_sent_again = spare.get_mut(&later.value).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
            !was_sent_again
                && !self.mirrors_a_repeat(later)
                && !self.was_cleaned_from_a_lost_tail(first, &mut resent)
                && !self.follows_a_missed_epoch(first, later)
                && !stopped.iter().any(|it| it.repeats(first, later))
        });
        if !stranded.is_empty() {
            let is_single = |record: &&Record| !stranded.contains_key(&record.value);
            let [originals, copies] =
                [&originals, &copies].map(|all| Vec::from_iter(all.iter().copied().filter(is_single)));
            found.reordered = judge::compare(&originals, &copies).reordered;
        }

        if self.may_be_cleaned() {
            // A copy whose original is gone has no place to be judged by, but it must not be its key's last.
            found.foreign.retain(|copy| present.contains(&copy.value));
            let last_copies: BTreeMap<_, _> = all_copies.iter().map(|&copy| (&copy.key, copy)).collect();
            let last_originals: HashMap<_, _> = originals.iter().map(|record| (&record.key, &record.value)).collect();
            // The former leader may have cleaned the newest surviving value away for one that was then lost.
            let outlives_its_original = |copy: &Record| {
                let is_newest = originals.iter().all(|it| it.key != copy.key || number_of(it) < number_of(copy));
                is_newest && self.source.lost().any(|lost| lost.key == copy.key && number_of(lost) > number_of(copy))
            };
            let is_stale = |copy: &&Record| {
                last_originals.get(&copy.key) != Some(&&copy.value)
                    && !is_stranded(copy)
                    && !outlives_its_original(copy)
            };
            found.reordered.extend(last_copies.into_values().filter(is_stale));
        }
        found
    }

    /// A record that its producer sent again may be missing from what we know of the lost tail, since the former
    /// leader's cleaner took it for a later value there. Each tail excuses it once, which `resent` counts.
    fn was_cleaned_from_a_lost_tail(&self, copy: &Record, resent: &mut HashSet<(usize, u64)>) -> bool {
        let number = number_of(copy);
        self.may_be_cleaned()
            && self.source.losses.iter().enumerate().any(|(index, tail)| {
                let kept = self.source.records.iter().rfind(|it| it.offset < tail.cut).map(number_of);
                let was_replaced = tail.records.iter().any(|lost| lost.key == copy.key && number_of(lost) > number);
                kept < Some(number) && was_replaced && resent.insert((index, number))
            })
    }

    /// Whether the application wrote the record as often as the other cluster has it.
    fn mirrors_a_repeat(&self, record: &Record) -> bool {
        let logs = [(&self.source, &self.target), (&self.target, &self.source)];
        logs.iter().any(|(home, away)| {
            let copies = || away.records.iter().filter(|it| it.value == record.value).count();
            home.written_again.get(&record.value).is_some_and(|times| copies() <= *times)
        })
    }

    fn may_be_cleaned(&self) -> bool {
        self.topic == Topic::Compacted
    }

    /// After a crash, the comparison stops at the copy of a record that the source has lost, and goes back to the
    /// first gap in the source's offsets. A plain one-way topic has no gaps, and exactly-once no comparison.
    fn stopped_comparisons(&self) -> Vec<StoppedComparison> {
        let has_gaps = self.may_be_cleaned() || self.source.records.iter().any(|record| !self.is_ours(record));
        let stopped = |tail: &Arc<LostTail>| {
            let lost = HashSet::<_>::from_iter(tail.records.iter().filter(|it| self.is_ours(it)).map(|it| &it.value));
            let at = self.target.records.iter().find(|copy| lost.contains(&copy.value))?.offset;
            Some(StoppedComparison { at, since: tail.time.start - UNCOMMITTED_FOR_MILLIS })
        };
        self.source.losses.iter().filter(|_| has_gaps && !self.is_exactly_once).filter_map(stopped).collect()
    }

    /// A target whose new leader missed a whole epoch is written again from the start of the one before.
    fn follows_a_missed_epoch(&self, first: &Record, later: &Record) -> bool {
        self.target.losses.iter().any(|tail| {
            let doubted = tail.missed_epoch_after.map_or(0..0, |start| start..tail.cut);
            let is_lost = || !doubted.is_empty() && tail.records.iter().any(|it| it.value == first.value);
            (doubted.contains(&first.offset) || is_lost()) && later.offset >= tail.cut
        })
    }
}

/// The writer's count of the record, which rises in each partition.
fn number_of(record: &Record) -> u64 {
    let text = record.value_text();
    let number = text.split([' ', '-']).nth(1).and_then(|number| number.parse().ok());
    number.unwrap_or(if text.contains("closing") { u64::MAX } else { 0 })
}
