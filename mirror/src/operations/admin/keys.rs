//! Keeps a fact about each key of a compacted partition, in bounded memory. Keys that do not fit are left to a
//! later pass over the same records.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::{Range, RangeInclusive};

use tain_kafka::Error;
use tain_kafka::batch::RawRecord;

use super::cursor::{RecordAuthor, RecordSource};

/// It fills a table of 2^20 places, which takes under 100 MB.
const KEYS_PER_PASS: usize = if cfg!(test) { 3 } else { 900_000 };

/// One record of a key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Version {
    pub offset: i64,
    /// A hash, which is 0 only for a tombstone.
    value: u64,
}

impl Version {
    pub fn is_tombstone(self) -> bool {
        self.value == 0
    }

    pub fn agrees_with(self, other: Self) -> bool {
        self.value == other.value
    }
}

pub(crate) struct KeyTable<V> {
    hashers: [RandomState; 2],
    /// Those of the keys in this pass.
    hashes: RangeInclusive<u128>,
    entries: HashMap<u128, V>,
}

impl<V: Default> KeyTable<V> {
    pub fn new() -> Self {
        Self { hashers: Default::default(), hashes: 0..=u128::MAX, entries: HashMap::new() }
    }

    pub fn version(&self, offset: i64, value: Option<&[u8]>) -> Version {
        Version { offset, value: value.map_or(0, |value| self.hashers[0].hash_one(value) | 1) }
    }

    /// `None` for a key of another pass.
    pub fn entry(&mut self, key: &[u8]) -> Option<&mut V> {
        let hash = self.hash(key);
        while self.entries.len() >= KEYS_PER_PASS && self.hashes.contains(&hash) && !self.entries.contains_key(&hash) {
            let (first, last) = (*self.hashes.start(), *self.hashes.end());
            self.hashes = first..=first.midpoint(last);
            // `retain` would leave marks that make the table grow.
            let kept = std::mem::take(&mut self.entries).into_iter().filter(|(hash, _)| self.hashes.contains(hash));
            self.entries = kept.collect();
        }
        self.hashes.contains(&hash).then(|| self.entries.entry(hash).or_default())
    }

    pub fn get_mut(&mut self, key: &[u8]) -> Option<&mut V> {
        let hash = self.hash(key);
        self.entries.get_mut(&hash)
    }

    pub fn remove(&mut self, key: &[u8]) {
        let hash = self.hash(key);
        self.entries.remove(&hash);
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.values()
    }

    /// Empties the table for the keys that come next. False if there are none.
    pub fn next_pass(&mut self) -> bool {
        let Some(first) = self.hashes.end().checked_add(1) else { return false };
        self.hashes = first..=first.saturating_add(self.hashes.end() - self.hashes.start());
        self.entries.clear();
        true
    }

    fn hash(&self, key: &[u8]) -> u128 {
        self.hashers.iter().fold(0, |hash, hasher| hash << 64 | u128::from(hasher.hash_one(key)))
    }
}

pub(crate) async fn for_each_record(
    log: &mut impl RecordSource,
    mut offsets: Range<i64>,
    mut visit: impl FnMut(RawRecord<'_>, RecordAuthor),
) -> Result<(), Error> {
    while let Some(offset) = log.first_in(offsets.clone()).await?.map(|record| record.offset) {
        let author = log.author(offset);
        if let Some(record) = log.first_in(offset..offset + 1).await? {
            visit(record, author);
        }
        offsets.start = offset + 1;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_key_is_in_one_pass_with_all_its_records(keys in vec(0..12_u8, 0..40)) {
            let (mut table, mut seen) = (KeyTable::<Vec<u8>>::new(), Vec::new());
            loop {
                keys.iter().for_each(|&key| table.entry(&[key]).into_iter().for_each(|it| it.push(key)));
                prop_assert!(table.values().count() <= KEYS_PER_PASS);
                seen.extend(table.values().cloned());
                if !table.next_pass() {
                    break;
                }
            }
            let mut sorted = keys;
            sorted.sort_unstable();
            seen.sort_unstable();
            prop_assert_eq!(seen, Vec::from_iter(sorted.chunk_by(u8::eq).map(<[u8]>::to_vec)));
        }
    }
}
