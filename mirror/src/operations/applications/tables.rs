//! Makes one changelog's table equal another's by appending to it. Its memory follows the keys that may differ.

use std::ops::Range;

use tain_kafka::Error;
use tain_kafka::batch::{RawRecord, varint};

use super::appender::RecordSink;
use crate::operations::admin::{CommandError, KeyTable, RecordSource, Version, for_each_record};

/// The last value of each key among some offsets of a log.
pub(super) struct Table<L> {
    pub log: L,
    pub offsets: Range<i64>,
    /// A key that has no record from here on, in either table, is the same in both.
    pub changed_from: i64,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Rewritten {
    pub keys: u64,
    /// Those that were left as they are, since compaction may have taken the value that they should have.
    pub unknown: u64,
}

#[derive(Default)]
struct Versions {
    /// With its timestamp, which a store keeps beside the value.
    present: Option<(Version, i64)>,
    wanted: Option<(Version, i64)>,
}

/// `is_whole` says that a key which `wanted` lacks has no value there.
pub(super) async fn make_equal(
    present: &mut Table<impl RecordSource>,
    wanted: &mut Table<impl RecordSource>,
    is_whole: bool,
    sink: &mut impl RecordSink,
) -> Result<Rewritten, CommandError> {
    let (mut keys, mut rewritten) = (KeyTable::<Versions>::new(), Rewritten::default());
    loop {
        present.note_changed(&mut keys).await?;
        wanted.note_changed(&mut keys).await?;
        if keys.values().next().is_some() {
            present.note_last(&mut keys, |versions| &mut versions.present).await?;
            wanted.note_last(&mut keys, |versions| &mut versions.wanted).await?;
        }
        let (mut to_copy, mut to_delete) = (Vec::new(), Vec::new());
        for Versions { present, wanted } in keys.values() {
            match (present.filter(|(it, _)| !it.is_tombstone()), wanted) {
                (_, None) if !is_whole && present.is_some() => rewritten.unknown += 1,
                (Some((present, _)), None) => to_delete.push(present.offset),
                (None, Some((wanted, _))) if wanted.is_tombstone() => {}
                (Some((present, at)), Some((wanted, then))) if present.agrees_with(*wanted) && at == *then => {}
                (_, Some((wanted, _))) => to_copy.push(wanted.offset),
                (None, None) => {}
            }
        }
        rewritten.keys += (to_copy.len() + to_delete.len()) as u64;
        [&mut to_copy, &mut to_delete].into_iter().for_each(|offsets| offsets.sort_unstable());
        for offset in to_copy {
            let record = wanted.record_at(offset).await?;
            sink.push(record.timestamp, record.body).await?;
        }
        for offset in to_delete {
            let record = present.record_at(offset).await?;
            sink.push(record.timestamp, &tombstone(key_of(&record).unwrap_or_default())).await?;
        }
        if !keys.next_pass() {
            return Ok(rewritten);
        }
    }
}

impl<L: RecordSource> Table<L> {
    async fn note_changed(&mut self, keys: &mut KeyTable<Versions>) -> Result<(), Error> {
        let changed = self.changed_from.max(self.offsets.start)..self.offsets.end;
        for_each_record(&mut self.log, changed, |record, _| _ = key_of(&record).map(|key| keys.entry(key))).await
    }

    async fn note_last(
        &mut self,
        keys: &mut KeyTable<Versions>,
        side: fn(&mut Versions) -> &mut Option<(Version, i64)>,
    ) -> Result<(), Error> {
        for_each_record(&mut self.log, self.offsets.clone(), |record, _| {
            let Some((key, value)) = record.fields().ok().and_then(|it| Some((it.key?, it.value))) else { return };
            let version = keys.version(record.offset, value);
            keys.get_mut(key).into_iter().for_each(|versions| *side(versions) = Some((version, record.timestamp)));
        })
        .await
    }

    async fn record_at(&mut self, offset: i64) -> Result<RawRecord<'_>, CommandError> {
        let gone =
            || CommandError::Failed(format!("a changelog's record at offset {offset} was removed while it was read"));
        self.log.first_in(offset..offset + 1).await?.ok_or_else(gone)
    }
}

fn key_of<'a>(record: &RawRecord<'a>) -> Option<&'a [u8]> {
    record.fields().ok()?.key
}

/// A record's body: its key, no value and no header.
fn tombstone(key: &[u8]) -> Vec<u8> {
    let mut body = Vec::new();
    varint::put(&mut body, key.len() as i64);
    body.extend_from_slice(key);
    [-1, 0].into_iter().for_each(|length| varint::put(&mut body, length));
    body
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use futures::FutureExt;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::operations::admin::RecordAuthor;
    use crate::operations::admin::memory_log::MemoryLog;

    impl RecordSink for MemoryLog {
        async fn push(&mut self, _: i64, body: &[u8]) -> Result<(), CommandError> {
            self.push_body(body.to_vec(), RecordAuthor::Local);
            Ok(())
        }
    }

    type Writes = Vec<(u8, Option<u8>)>;

    fn writes() -> impl Strategy<Value = Writes> {
        vec((0_u8..10, proptest::option::of(0_u8..3)), 0..16)
    }

    fn log_of(parts: &[&Writes]) -> MemoryLog {
        let mut log = MemoryLog::default();
        parts.iter().copied().flatten().for_each(|&(key, value)| _ = log.put(key, value, RecordAuthor::Local));
        log
    }

    fn values(log: &MemoryLog) -> BTreeMap<u8, u8> {
        log.table().into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// The log afterwards.
    fn roll_back(log: &MemoryLog, cut: i64, is_whole: bool) -> (MemoryLog, Rewritten) {
        let mut present = Table { log, offsets: cut..log.end, changed_from: cut };
        let (mut wanted, mut after) = (Table { log, offsets: 0..cut, changed_from: cut }, log.clone());
        let rewritten = make_equal(&mut present, &mut wanted, is_whole, &mut after).now_or_never().unwrap().unwrap();
        (after, rewritten)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_rollback_gives_the_points_table_wherever_an_earlier_one_crashed(point in writes(), tail in writes(), written in 0_i64..10) {
            let (log, cut) = (log_of(&[&point, &tail]), point.len() as i64);
            let (mut crashed, _) = roll_back(&log, cut, true);
            crashed.end = crashed.end.min(log.end + written);
            crashed.bodies.split_off(&crashed.end);
            let (after, _) = roll_back(&crashed, cut, true);
            prop_assert_eq!(values(&after), values(&log_of(&[&point])));
            prop_assert_eq!(roll_back(&after, cut, true).1, Rewritten::default());
        }

        #[test]
        fn a_failback_gives_the_targets_table(shared in writes(), stranded in writes(), local in writes()) {
            let (source, target, changed_from) = (log_of(&[&shared, &stranded]), log_of(&[&shared, &local]), shared.len() as i64);
            let [mut present, mut wanted] = [&source, &target].map(|log| Table { log, offsets: 0..log.end, changed_from });
            let mut after = source.clone();
            make_equal(&mut present, &mut wanted, true, &mut after).now_or_never().unwrap().unwrap();
            prop_assert_eq!(values(&after), values(&target));
        }
    }

    #[test]
    fn a_key_whose_value_may_have_been_compacted_away_is_not_deleted() {
        let log = log_of(&[&vec![(1, Some(1)), (1, Some(2)), (2, Some(2))]]);
        let (after, rewritten) = roll_back(&log, 1, false);
        assert_eq!((values(&after), rewritten), ([(1, 1), (2, 2)].into(), Rewritten { keys: 1, unknown: 1 }));
    }
}
