//! Where on the target a group may stand, given the records that its consumer has read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tain_rig::Record;

use crate::copies::{Partition, Value};
use crate::unclean_elections::LostTail;

/// A position that was worked out before the target lost its tail may be written for this long after the election,
/// by a worker that was frozen or cut off in between.
const STALE_FOR_MILLIS: i64 = 60_000;

pub struct Places<'a> {
    partition: &'a Partition,
    /// The source's records that the target has too, in the source's order.
    shared: Vec<Shared<'a>>,
}

struct Shared<'a> {
    record: &'a Record,
    /// Of the target. A group that stands past the last has skipped the record.
    first: i64,
    last: i64,
}

/// How much of the source a consumer has read.
pub struct Progress<'a> {
    /// It has read the log that the source has in the end up to here, and would go on from here.
    pub resumes_at: i64,
    /// What it has read beyond that, of a tail that was then lost.
    pub lost: HashSet<&'a Value>,
}

impl Progress<'_> {
    pub fn at(offset: i64) -> Self {
        Self { resumes_at: offset, lost: HashSet::new() }
    }
}

impl<'a> Places<'a> {
    pub fn new(partition: &'a Partition) -> Self {
        let (mut offsets, early) = (HashMap::<_, (i64, i64)>::new(), partition.early_copies());
        for record in partition.target.records.iter().filter(|record| !early.contains(&record.offset)) {
            offsets.entry(&record.value).or_insert((record.offset, 0)).1 = record.offset;
        }
        // A record that the source has twice has been read with the first.
        let shared =
            |record: &'a Record| offsets.remove(&record.value).map(|(first, last)| Shared { record, first, last });
        Self { partition, shared: partition.source.records.iter().filter_map(shared).collect() }
    }

    /// Of a consumer that had read `last` by `time`.
    pub fn progress(&self, last: &Record, time: i64) -> Progress<'a> {
        let tail = self.lost_tail(last, time);
        // Once the election was over, their transaction was open again.
        let still_committed =
            |it: &&Arc<LostTail>| time < it.time.start || tail.is_some_and(|tail| Arc::ptr_eq(it, tail));
        let unmarked = self.partition.source.losses.iter().filter(still_committed).flat_map(|it| &it.unmarked);
        let read = tail.into_iter().flat_map(|it| &it.records).chain(unmarked).filter(|it| it.offset <= last.offset);
        Progress { resumes_at: tail.map_or(last.offset + 1, |it| it.cut), lost: read.map(|it| &it.value).collect() }
    }

    /// As much of that as the source's log can prove. It does not say where an epoch began that it never saw.
    pub fn provable_progress(&self, last: &Record, time: i64) -> Progress<'a> {
        let missed_epoch = self.lost_tail(last, time).and_then(|tail| tail.missed_epoch_after);
        missed_epoch.map_or_else(|| self.progress(last, time), Progress::at)
    }

    fn lost_tail(&self, last: &Record, time: i64) -> Option<&'a Arc<LostTail>> {
        let source = &self.partition.source;
        let is_it = |record: &Record| (record.offset, &record.value) == (last.offset, &last.value);
        let found = source.records.binary_search_by_key(&last.offset, |record| record.offset);
        // The former leader's cleaner may have taken the record before the tail was read from its disk.
        let took_it = |tail: &&Arc<LostTail>| {
            tail.records.iter().any(is_it) || (last.offset >= tail.cut && time < tail.time.start)
        };
        source.losses.iter().find(took_it).filter(|_| !found.is_ok_and(|index| is_it(&source.records[index])))
    }

    fn split(&self, progress: &Progress) -> (&[Shared<'a>], &[Shared<'a>]) {
        self.shared.split_at(self.shared.partition_point(|it| it.record.offset < progress.resumes_at))
    }

    /// The records that a group at `offset` of the target would never read.
    pub fn skipped(&self, progress: &Progress, offset: i64) -> impl Iterator<Item = &'a Record> {
        let behind = self.split(progress).1.iter().filter(move |it| it.last < offset);
        behind.map(|it| it.record).filter(|it| !progress.lost.contains(&it.value))
    }

    /// What is left of an `offset` that was written at `time`, in the log that the target has in the end.
    pub fn surviving(&self, offset: i64, time: i64) -> i64 {
        let later = self.partition.target.losses.iter().filter(|tail| time < tail.time.end + STALE_FOR_MILLIS);
        later.map(|tail| tail.cut).fold(offset, i64::min)
    }

    /// The lowest offset at which the group reads no record again.
    pub fn past_all_read(&self, progress: &Progress) -> i64 {
        self.split(progress).0.iter().map(|it| it.first + 1).max().unwrap_or(0)
    }

    /// The lowest offset from which the next record is the target's first that the group has not read. That may be
    /// one which the source has lost, one which was written ahead of its turn, or one that lies ahead of it once more.
    pub fn before_first_unread(&self, progress: &Progress) -> i64 {
        let (read, unread) = self.split(progress);
        let ahead = self.partition.source.records.iter().filter(|record| record.offset >= progress.resumes_at);
        let due = HashSet::<_>::from_iter(self.partition.source.lost().chain(ahead).map(|record| &record.value));
        let stranded = self.partition.target.records.iter().filter(|record| due.contains(&record.value));
        let others = stranded.map(|record| record.offset).chain(self.partition.early_copies());
        let first = unread.iter().map(|it| it.first).chain(others).min().unwrap_or(i64::MAX);
        read.iter().map(|it| it.first + 1).filter(|next| *next <= first).max().unwrap_or(0)
    }

    /// The offset of the record that a consumer of the target reads first, if it starts at `offset`.
    pub fn next_copy(&self, offset: i64) -> i64 {
        self.shared.iter().map(|it| it.last).filter(|copy| *copy >= offset).min().unwrap_or(i64::MAX)
    }
}
