//! Compacts a keyed partition from outside, where its broker would first let it grow to a gigabyte.
//!
//! The latest record of each key is written again, and all before those is deleted. Others write meanwhile, so a
//! rewritten record may land behind a newer one of its key. It bears a header, and a reader that has met the key ignores it.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use bytes::Bytes;

use super::{LogReader, LogRecord, Page};
use crate::{Client, ErrorCode, Result, TopicPartition};

pub(super) const REWRITTEN: &str = "tain.rewritten";
/// A key that is written in each of these is about to be written again, which mends it too.
const MENDING_ROUNDS: usize = 5;
const TRANSACTION_WAIT: Duration = Duration::from_secs(1);

/// Takes out of a log's pages the rewritten records that say nothing new.
#[derive(Default)]
pub struct RewriteFilter {
    /// Of the keys met so far.
    hashes: HashSet<u64>,
    /// By the log's end every key has been met, so that none needs remembering.
    has_reached_end: bool,
}

impl RewriteFilter {
    /// `position` is the reader's after the page.
    pub fn sift(&mut self, page: &mut Page, position: i64) {
        page.records.retain(|(_, record)| {
            let hash = || BuildHasherDefault::<DefaultHasher>::new().hash_one(&record.key);
            (!self.has_reached_end && self.hashes.insert(hash())) || record.header.is_none()
        });
        if position >= page.bounds.end {
            *self = Self { has_reached_end: true, ..Self::default() };
        }
    }
}

/// What a log says of each key.
#[derive(Default)]
struct Table(HashMap<Option<Bytes>, Row>);

struct Row {
    /// Of the record that counts.
    offset: i64,
    value: Option<Bytes>,
    /// An outdated rewrite lies behind that record, and is what the broker's cleaner would keep.
    is_hidden: bool,
}

impl Table {
    fn take(&mut self, offset: i64, LogRecord { key, value, header }: LogRecord) {
        match self.0.get_mut(&key).filter(|_| header.is_some()) {
            Some(row) => row.is_hidden = row.value != value,
            None => drop(self.0.insert(key, Row { offset, value, is_hidden: false })),
        }
    }

    /// In the order of their originals, on which a reader may rely.
    fn rewrites(&self, is_due: impl Fn(&Row) -> bool) -> Vec<LogRecord> {
        let mut due = Vec::from_iter(self.0.iter().filter(|(_, row)| is_due(row)));
        due.sort_unstable_by_key(|(_, row)| row.offset);
        let header = Some((REWRITTEN, Bytes::new()));
        due.into_iter()
            .map(|(key, row)| LogRecord { key: key.clone(), value: row.value.clone(), header: header.clone() })
            .collect()
    }
}

impl Client {
    /// The topic's `cleanup.policy` must include `delete`. Gives how many keys are left.
    pub async fn trim(&self, partition: &TopicPartition) -> Result<usize> {
        // Deleting nothing shows a missing right before the log has been made longer.
        self.delete_records(partition, 0).await?;
        let (mut reader, mut table) =
            (LogReader::holding_transactions(self.clone(), partition.clone(), 0), Table::default());
        let cut = self.read_table(partition, &mut reader, &mut table).await?;
        let mut due = table.rewrites(|row| row.value.is_some() || row.is_hidden);
        let keys = due.len();
        for _ in 0..MENDING_ROUNDS {
            self.append(partition, &due).await?;
            self.read_table(partition, &mut reader, &mut table).await?;
            due = table.rewrites(|row| row.is_hidden);
            if due.is_empty() {
                break;
            }
        }
        self.delete_records(partition, cut).await.map(|()| keys)
    }

    /// Reads to the end, and on until the transactions that were open there have ended. Gives that end.
    async fn read_table(&self, partition: &TopicPartition, reader: &mut LogReader, table: &mut Table) -> Result<i64> {
        let (mut end, mut wait) = (None, Duration::ZERO);
        loop {
            let from = reader.position();
            let Page { records, bounds } = reader.next(wait).await?;
            if (1..bounds.start).contains(&from) {
                return Err(self.refusal(
                    format!("read {partition}, which another worker has trimmed"),
                    ErrorCode::REQUEST_TIMED_OUT,
                ));
            }
            records.into_iter().for_each(|(offset, record)| table.take(offset, record));
            let end = *end.get_or_insert(bounds.end);
            if reader.position() >= end && !reader.holds_records_before(end) {
                return Ok(end);
            }
            wait = TRANSACTION_WAIT;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::reader::LogBounds;

    type Write = (u8, Option<u8>);

    fn record((key, value): Write) -> LogRecord {
        LogRecord { key: Some(vec![key].into()), value: value.map(|value| vec![value].into()), header: None }
    }

    /// The live values, for a reader that begins at `start`.
    fn read(log: &[LogRecord], start: usize) -> BTreeMap<Option<Bytes>, Bytes> {
        let records = (0..).zip(log.iter().cloned()).skip(start).collect();
        let mut page = Page { records, bounds: LogBounds { end: log.len() as i64, ..LogBounds::default() } };
        RewriteFilter::default().sift(&mut page, log.len() as i64);
        let latest = BTreeMap::from_iter(page.records.into_iter().map(|(_, record)| (record.key, record.value)));
        latest.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn readers_and_the_cleaner_find_the_same_values_after_a_trim(
            [before, meanwhile] in prop::array::uniform2(prop::collection::vec((0..5u8, prop::option::of(0..9u8)), 0..12)),
        ) {
            let table_of = |log: &[LogRecord]| {
                let mut table = Table::default();
                (0..).zip(log.iter().cloned()).for_each(|(offset, record)| table.take(offset, record));
                table
            };
            let mut log = Vec::from_iter(before.into_iter().map(record));
            let (cut, rewrites) = (log.len(), table_of(&log).rewrites(|row| row.value.is_some()));
            log.extend(meanwhile.into_iter().map(record));
            let expected = read(&log, 0);
            log.extend(rewrites);
            prop_assert_eq!([read(&log, 0), read(&log, cut)], [expected.clone(), expected.clone()]);

            log.extend(table_of(&log).rewrites(|row| row.is_hidden));
            let cleaned = BTreeMap::from_iter(log[cut..].iter().map(|record| (record.key.clone(), record.clone())));
            prop_assert_eq!(read(&Vec::from_iter(cleaned.into_values()), 0), expected);
        }
    }
}
