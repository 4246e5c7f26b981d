//! Holds a partition's copy against its source, offset by offset.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tain_rig::Record;

const FILLER_HEADER: &str = "tain.filler";

/// What a `read_committed` consumer gets of one partition on one cluster.
pub struct Log<'a> {
    /// In the end.
    pub records: Vec<&'a Record>,
    /// While the run went on, if the topic is compacted.
    pub witnessed: Vec<&'a Record>,
}

pub struct Findings<'a> {
    /// Originals whose offset holds no faithful copy.
    pub missing: Vec<&'a Record>,
    /// Records of the target that the source does not have at that offset.
    pub extra: Vec<&'a Record>,
    /// Keys that end with another value, or with none.
    pub wrong_keys: Vec<String>,
}

impl<'a> Log<'a> {
    fn ever_seen(&self) -> BTreeMap<i64, &'a Record> {
        self.witnessed.iter().chain(&self.records).map(|&record| (record.offset, record)).collect()
    }

    pub fn tombstone_fillers(&self) -> usize {
        self.ever_seen().into_values().filter(|record| is_filler(record)).count()
    }

    fn table(&self) -> HashMap<String, &'a [u8]> {
        let last: HashMap<_, _> = self.records.iter().map(|it| (it.key_text(), it.value.as_deref())).collect();
        last.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}

pub fn compare<'a>(source: &Log<'a>, target: &Log<'a>, is_compacted: bool) -> Findings<'a> {
    let originals = source.ever_seen();
    let copies: HashMap<_, _> = target.records.iter().map(|&record| (record.offset, record)).collect();
    let last_of_key: HashMap<_, _> = source.records.iter().map(|record| (&record.key, record.offset)).collect();
    // Each replica has its own cleaner, so either log may lack any such record.
    let is_superseded = |it: &Record| is_compacted && last_of_key.get(&it.key).is_some_and(|last| *last > it.offset);
    let offsets_by_value: HashMap<_, _> = originals.values().map(|record| (&record.value, record.offset)).collect();

    let is_missing =
        |it: &&Record| !is_superseded(it) && !copies.get(&it.offset).is_some_and(|copy| copy.is_copy_of(it));
    let is_extra = |copy: &&Record| match originals.get(&copy.offset) {
        original if is_filler(copy) => !is_superseded(copy) || original.is_some_and(|it| !is_superseded(it)),
        Some(original) => !copy.is_copy_of(original),
        // The source's witness came too late for it.
        None => !is_superseded(copy) || copy.value.is_none() || offsets_by_value.contains_key(&copy.value),
    };
    let mut extra = Vec::from_iter(target.witnessed.iter().chain(&target.records).copied().filter(is_extra));
    extra.sort_by_key(|record| record.offset);
    extra.dedup();

    let [ours, theirs] = [source, target].map(|log| if is_compacted { log.table() } else { HashMap::new() });
    let keys = BTreeSet::from_iter(ours.keys().chain(theirs.keys()));
    Findings {
        missing: source.records.iter().copied().filter(is_missing).collect(),
        extra,
        wrong_keys: keys.into_iter().filter(|key| ours.get(*key) != theirs.get(*key)).cloned().collect(),
    }
}

fn is_filler(record: &Record) -> bool {
    record.value.is_none() && record.headers.iter().any(|(name, _)| name == FILLER_HEADER)
}
