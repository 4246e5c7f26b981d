//! Holds a partition's copy against its source, where each record has a value of its own and offsets may differ.

use std::collections::{HashMap, HashSet};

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
}
