//! Compares the tables that two compacted logs stand for. Every record may have its copy, and a key still end with
//! different values, if the logs hold its records in different orders.

use std::ops::Range;

use tain_kafka::Error;
use tain_kafka::batch::RawRecord;

use super::report::{Difference, Tally};
use crate::operations::admin::{Expected, KeyTable, RecordAuthor, RecordSource, Transforms, Version, for_each_record};
use crate::state::map::Runs;

pub(super) struct LastValues<'a, L> {
    pub source: &'a mut L,
    pub target: &'a mut L,
    pub runs: &'a Runs,
    pub transforms: Option<&'a Transforms>,
}

/// A key's last record in each log, with who wrote it.
#[derive(Default)]
struct Last {
    source: Option<(Version, RecordAuthor)>,
    target: Option<(Version, RecordAuthor)>,
}

impl<L: RecordSource> LastValues<'_, L> {
    /// A key that is written behind `offsets` or `target_end` is still changing, and is left out.
    pub async fn compare(&mut self, offsets: Range<i64>, target_end: i64, tally: &mut Tally) -> Result<(), Error> {
        let (mut table, mut first) = (KeyTable::new(), None);
        loop {
            self.read(&mut table, offsets.clone(), target_end).await?;
            let kept_from = self.kept_from();
            for offsets in table.values().filter_map(|last| self.difference(last, kept_from)) {
                tally.differences += 1;
                first = first.into_iter().chain([offsets]).min();
            }
            if !table.next_pass() {
                break;
            }
        }
        let first = first.map(|(source_offset, target_offset)| Difference::LastValue { source_offset, target_offset });
        tally.first_difference = tally.first_difference.or(first);
        Ok(())
    }

    async fn read(&mut self, table: &mut KeyTable<Last>, offsets: Range<i64>, target_end: i64) -> Result<(), Error> {
        let Self { source, target, runs, transforms } = self;
        let transforms_of = |author| transforms.filter(|_| author != RecordAuthor::Counterpart);
        for_each_record(*source, offsets.clone(), |record, author| {
            if let Some((key, value)) = Expected::of(record, transforms_of(author)).key_and_value() {
                let version = table.version(record.offset, value);
                table.entry(key).into_iter().for_each(|last| last.source = Some((version, author)));
            }
        })
        .await?;
        // The copies of `offsets` may have arrived after `target_end` was read.
        let copies_end = runs.translate(offsets.end).map_or(0, |copy| copy.offset);
        let settled_end = target_end.max(copies_end);
        let target_start = target.log_start();
        for_each_record(*target, target_start..settled_end, |record, author| {
            if record.offset >= target_end && author != RecordAuthor::Counterpart {
                forget(table, record, None);
            } else if let Some((key, value)) = Expected::Same(record).key_and_value() {
                let version = table.version(record.offset, value);
                table.entry(key).into_iter().for_each(|last| last.target = Some((version, author)));
            }
        })
        .await?;
        let later = |log: &L, end| end..if log.log_end() == i64::MAX { end } else { log.log_end() };
        let (on_source, on_target) = (later(source, offsets.end), later(target, settled_end));
        for_each_record(*source, on_source, |record, author| forget(table, record, transforms_of(author))).await?;
        for_each_record(*target, on_target, |record, _| forget(table, record, None)).await
    }

    /// For the source and for the target, the offset from which retention has spared a record's twin in the other log.
    fn kept_from(&self) -> (i64, i64) {
        let (source_start, target_start) = (self.source.log_start(), self.target.log_start());
        let first = self.runs.first();
        let on_source = match self.runs.translate_back(target_start) {
            _ if target_start == 0 || first.is_some_and(|first| target_start <= first.target) => 0,
            twin => twin.filter(|twin| twin.exact).map_or(i64::MAX, |twin| twin.offset),
        };
        let on_target = match self.runs.translate(source_start) {
            _ if source_start == 0 => 0,
            twin => twin.filter(|twin| twin.exact).map_or(i64::MAX, |twin| twin.offset),
        };
        (on_source, on_target)
    }

    /// The offsets of the key's last records, if they differ. A third cluster's records are its own flows' business.
    fn difference(&self, last: &Last, (source_kept, target_kept): (i64, i64)) -> Option<(Option<i64>, Option<i64>)> {
        let differs = match (last.source, last.target) {
            (Some((_, RecordAuthor::Elsewhere)), None) | (_, Some((_, RecordAuthor::Elsewhere))) => false,
            (Some((_, RecordAuthor::Elsewhere)), Some((_, author))) if author != RecordAuthor::Counterpart => false,
            (Some((original, _)), Some((copy, _))) => !original.agrees_with(copy),
            (Some((original, author)), None) => {
                let may_have_expired = author == RecordAuthor::Counterpart && self.target.log_start() > 0;
                !original.is_tombstone() && original.offset >= source_kept && !may_have_expired
            }
            // The source has deleted the key, and cleaned the tombstone away before it was copied.
            (None, Some((copy, RecordAuthor::Counterpart))) => {
                !copy.is_tombstone() && copy.offset >= target_kept && self.transforms.is_none()
            }
            (None, _) => false,
        };
        let offset = |last: Option<(Version, RecordAuthor)>| last.map(|(version, _)| version.offset);
        differs.then(|| (offset(last.source), offset(last.target)))
    }
}

fn forget(table: &mut KeyTable<Last>, record: RawRecord<'_>, transforms: Option<&Transforms>) {
    if let Some((key, _)) = Expected::of(record, transforms).key_and_value() {
        table.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::operations::admin::memory_log::MemoryLog;
    use crate::state::map::Run;

    type Write = (u8, Option<u8>);

    fn mirrored(writes: &[Write]) -> (MemoryLog, MemoryLog, Runs) {
        let (mut source, mut target, mut runs) = (MemoryLog::default(), MemoryLog::default(), Runs::default());
        for &(key, value) in writes {
            let (from, to) =
                (source.put(key, value, RecordAuthor::Local), target.put(key, value, RecordAuthor::Counterpart));
            runs.copy(Run { scanned_from: from, source: from, target: to, len: 1 });
        }
        (source, target, runs)
    }

    fn compared<'a>(mut source: &'a MemoryLog, mut target: &'a MemoryLog, runs: &Runs, ends: (i64, i64)) -> Tally {
        let (offsets, mut tally) = (source.start..ends.0, Tally::default());
        let mut values = LastValues { source: &mut source, target: &mut target, runs, transforms: None };
        values.compare(offsets, ends.1, &mut tally).now_or_never().unwrap().unwrap();
        tally
    }

    fn writes() -> impl Strategy<Value = Vec<Write>> {
        vec((0..8_u8, proptest::option::of(0..3_u8)), 1..30)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_true_copy_agrees_whatever_either_log_has_shed_or_gained(
            writes in writes(),
            cleaned: [bool; 2],
            places in [0..30_i64, 0..30_i64, 0..30_i64, 0..30_i64],
        ) {
            let (mut source, mut target, runs) = mirrored(&writes);
            let [source_start, target_start, end, other_end] = places.map(|place| place % (source.end + 1));
            for (log, start, is_cleaned) in [(&mut source, source_start, cleaned[0]), (&mut target, target_start, cleaned[1])] {
                let is_last = |at: i64| writes[at as usize + 1..].iter().all(|later| later.0 != writes[at as usize].0);
                log.bodies.retain(|&at, _| !is_cleaned || (is_last(at) && writes[at as usize].1.is_some()));
                log.expire(start);
            }
            let end = end.max(source_start);
            prop_assert_eq!(compared(&source, &target, &runs, (end, other_end.min(end))), Tally::default());
        }

        #[test]
        fn every_key_that_ends_differently_is_counted(writes in writes(), local in writes()) {
            let (source, mut target, runs) = mirrored(&writes);
            local.iter().for_each(|&(key, value)| _ = target.put(key, value, RecordAuthor::Local));
            let (on_source, on_target) = (source.table(), target.table());
            let differing = on_source.iter().filter(|(key, value)| on_target[*key] != **value).count();
            prop_assert_eq!(compared(&source, &target, &runs, (source.end, target.end)).differences, differing as u64);
        }
    }

    #[test]
    fn filler_is_a_difference_only_if_no_record_supersedes_it() {
        let differences = |filled_key| {
            let (mut source, mut target, mut runs) = mirrored(&[(1, Some(1))]);
            source.end += 1;
            target.fill(filled_key);
            source.put(2, Some(1), RecordAuthor::Local);
            target.put(2, Some(1), RecordAuthor::Counterpart);
            runs.copy(Run { scanned_from: 1, source: 1, target: 1, len: 2 });
            compared(&source, &target, &runs, (3, 3)).differences
        };
        assert_eq!([differences(2), differences(1)], [0, 1]);
    }

    #[test]
    fn compaction_excuses_neither_a_lost_key_nor_one_that_outlived_its_tombstone() {
        let first = |source_offset, target_offset| Some(Difference::LastValue { source_offset, target_offset });
        let (source, mut target, runs) = mirrored(&[(1, Some(1)), (2, Some(1))]);
        target.bodies.remove(&0);
        assert_eq!(compared(&source, &target, &runs, (2, 2)).first_difference, first(Some(0), None));
        let (mut source, target, runs) = mirrored(&[(1, Some(1)), (2, Some(1))]);
        source.bodies.remove(&0);
        assert_eq!(compared(&source, &target, &runs, (2, 2)).first_difference, first(None, Some(0)));
    }
}
