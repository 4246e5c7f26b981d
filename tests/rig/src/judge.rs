//! Holds a partition's copy against its source, where each record has a value of its own and offsets may differ.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use crate::Record;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Findings<'a> {
    /// Originals with no faithful copy.
    pub lost: Vec<&'a Record>,
    /// Later copies, each after its first.
    pub repeated: Vec<(&'a Record, &'a Record)>,
    /// First copies that follow the copy of a later original.
    pub reordered: Vec<&'a Record>,
    /// Copies with no original.
    pub foreign: Vec<&'a Record>,
}

/// Both lists are of one partition, in offset order.
pub fn compare<'a>(originals: &[&'a Record], copies: &[&'a Record]) -> Findings<'a> {
    let by_value: HashMap<_, _> = originals.iter().map(|&original| (&original.value, original)).collect();
    let mut findings = Findings { repeated: repeats(copies), ..Findings::default() };
    let (mut copied, mut highest) = (HashSet::new(), i64::MIN);
    for &copy in copies {
        match by_value.get(&copy.value).filter(|original| copy.is_copy_of(original)) {
            Some(original) if copied.insert(&original.value) => {
                findings.reordered.extend((original.offset < highest).then_some(copy));
                highest = highest.max(original.offset);
            }
            Some(_) => {}
            None => findings.foreign.push(copy),
        }
    }
    findings.lost.extend(originals.iter().copied().filter(|original| !copied.contains(&original.value)));
    findings
}

/// Each record whose value came before, after the first record that had it.
pub fn repeats<'a>(records: &[&'a Record]) -> Vec<(&'a Record, &'a Record)> {
    let mut firsts = HashMap::new();
    let paired = records.iter().map(|&record| (*firsts.entry(&record.value).or_insert(record), record));
    paired.filter(|(first, record)| first.offset != record.offset).collect()
}

/// Where a group may resume in a copy.
pub struct Places {
    /// Each original's offset and that of its first copy, in the source's order.
    pairs: Vec<(i64, i64)>,
}

impl Places {
    pub fn new(originals: &[Record], copies: &[Record]) -> Self {
        let first_copies: HashMap<_, _> = copies.iter().rev().map(|copy| (&copy.value, copy.offset)).collect();
        let pair = |original: &Record| Some((original.offset, *first_copies.get(&original.value)?));
        Self { pairs: originals.iter().filter_map(pair).collect() }
    }

    /// The translations of `commit` that are exact. A higher one skips a record, and a lower one reads one again.
    /// There is none where the two logs hold the records in different orders.
    pub fn exact(&self, commit: i64) -> RangeInclusive<i64> {
        let (read, unread) = self.pairs.split_at(self.pairs.partition_point(|&(offset, _)| offset < commit));
        let lowest = read.iter().map(|&(_, copy)| copy + 1).max().unwrap_or(0);
        lowest..=unread.iter().map(|&(_, copy)| copy).min().unwrap_or(i64::MAX)
    }

    /// The offset of the record that a consumer of the copy reads first, if it starts at `offset`.
    pub fn next_copy(&self, offset: i64) -> i64 {
        self.pairs.iter().map(|&(_, copy)| copy).filter(|&copy| copy >= offset).min().unwrap_or(i64::MAX)
    }

    /// The translations of `commit` from which the next record is the copy's first unread one.
    pub fn first_unread(&self, commit: i64) -> RangeInclusive<i64> {
        let highest = *self.exact(commit).end();
        self.pairs.iter().map(|&(_, copy)| copy + 1).filter(|&next| next <= highest).max().unwrap_or(0)..=highest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A record for each letter, and a gap for each dot.
    fn log(values: &str) -> Vec<Record> {
        let present = (0..).zip(values.bytes()).filter(|&(_, value)| value != b'.');
        present.map(|(offset, value)| Record { offset, ..Record::new([value]) }).collect()
    }

    fn counts(originals: &[Record], copies: &[Record]) -> [usize; 4] {
        let found = compare(&Vec::from_iter(originals), &Vec::from_iter(copies));
        [found.lost.len(), found.repeated.len(), found.reordered.len(), found.foreign.len()]
    }

    #[test]
    fn each_fault_is_counted_under_its_own_name() {
        let source = log("a.bcd");
        assert_eq!(counts(&source, &log(".abc..d")), [0, 0, 0, 0]);
        assert_eq!(counts(&source, &log("ad")), [2, 0, 0, 0]);
        assert_eq!(counts(&source, &log("abcbcd")), [0, 2, 0, 0]);
        assert_eq!(counts(&source, &log("acbd")), [0, 0, 1, 0]);
        assert_eq!(counts(&source, &log("axbcd")), [0, 0, 0, 1]);
        assert_eq!(counts(&log("a"), &[Record::new("a").with_key("altered")]), [1, 0, 0, 1]);
    }

    #[test]
    fn an_exact_place_lies_between_the_last_read_and_the_first_unread_copy() {
        let places = Places::new(&log("a.bc"), &log(".a..bc"));
        assert_eq!([0, 1, 2, 3, 4].map(|commit| places.exact(commit)), [0..=1, 2..=4, 2..=4, 5..=5, 6..=i64::MAX]);
        assert_eq!(Places::new(&log("axb"), &log("xab")).exact(1).into_inner(), (2, 0));
    }

    #[test]
    fn where_the_orders_differ_a_group_belongs_at_the_first_unread_record() {
        let places = Places::new(&log("abxy"), &log("x.ayb"));
        assert_eq!([0, 2, 3, 4].map(|commit| places.first_unread(commit)), [0..=0, 0..=0, 3..=3, 5..=i64::MAX]);
        assert_eq!([1, 2, 5].map(|offset| places.next_copy(offset)), [2, 2, i64::MAX]);
        assert_eq!(Places::new(&log("xab"), &log("x.ba")).first_unread(1), 1..=2);
    }
}
