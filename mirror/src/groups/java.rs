//! What Java's two topics tell of a range that Java copied, and that the map therefore lacks.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tain_kafka::{Digest, LogRecord, TopicPartition};

use super::shared_topic::SharedTopic;
use crate::flow::formats::{Checkpoint, OffsetSync};

/// Four times what Java keeps, at 4 KB a partition.
const SYNCS_KEPT: usize = 256;

pub(super) struct JavaTopics {
    pub syncs: Arc<SharedTopic<JavaSyncs>>,
    pub checkpoints: Arc<SharedTopic<LastCheckpoints>>,
}

/// Each source partition's syncs as (upstream, downstream), rising in both.
#[derive(Default)]
pub(crate) struct JavaSyncs(HashMap<TopicPartition, Vec<(i64, i64)>>);

impl JavaSyncs {
    fn add(&mut self, OffsetSync { partition, upstream, downstream }: OffsetSync) {
        let syncs = self.0.entry(partition).or_default();
        // A step back on either side means a second copy or a new log, which voids what lay beyond.
        syncs.truncate(syncs.partition_point(|&(up, down)| up < upstream && down < downstream));
        syncs.push((upstream, downstream));
        if syncs.len() > SYNCS_KEPT {
            // Old ranges grow coarse first, since few groups are that far behind.
            let mut places = 0..;
            syncs.retain(|_| places.next().is_some_and(|place| place % 2 == 0 || place > SYNCS_KEPT / 2));
        }
    }

    /// Java's rule. Nothing is known of the records after a sync, so the group resumes just past it.
    pub fn translate(&self, partition: &TopicPartition, offset: i64) -> Option<i64> {
        let syncs = self.0.get(partition)?;
        let &(upstream, downstream) = syncs[..syncs.partition_point(|&(upstream, _)| upstream <= offset)].last()?;
        Some(downstream.saturating_add((offset > upstream).into()))
    }
}

impl Digest for JavaSyncs {
    fn take(&mut self, _: i64, record: LogRecord) -> Result<(), String> {
        let (key, value) = (record.key.unwrap_or_default(), record.value.unwrap_or_default());
        match OffsetSync::decode(&key, &value).map_err(|error| error.to_string())? {
            sync if sync.upstream < 0 || sync.downstream < 0 => return Err("it holds a negative offset".to_owned()),
            sync => self.add(sync),
        }
        Ok(())
    }
}

/// Each group's latest checkpoints, by the partitions' names on the target.
#[derive(Default)]
pub struct LastCheckpoints(pub HashMap<String, BTreeMap<TopicPartition, Checkpoint>>);

impl LastCheckpoints {
    pub fn get(&self, group: &str, target: &TopicPartition) -> Option<&Checkpoint> {
        self.0.get(group)?.get(target)
    }

    /// Returns the one that it replaces.
    pub fn put(&mut self, checkpoint: Checkpoint) -> Option<Checkpoint> {
        self.0.entry(checkpoint.group.clone()).or_default().insert(checkpoint.partition.clone(), checkpoint)
    }
}

impl Digest for LastCheckpoints {
    fn take(&mut self, _: i64, record: LogRecord) -> Result<(), String> {
        let (key, value) = (record.key.unwrap_or_default(), record.value.unwrap_or_default());
        self.put(Checkpoint::decode(&key, &value).map_err(|error| error.to_string())?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn syncs_of(pairs: impl IntoIterator<Item = (i64, i64)>) -> impl Fn(i64) -> Option<i64> {
        let partition = TopicPartition::new("t", 0);
        let mut syncs = JavaSyncs::default();
        for (upstream, downstream) in pairs {
            syncs.add(OffsetSync { partition: partition.clone(), upstream, downstream });
        }
        assert!(syncs.0.values().all(|kept| kept.len() <= SYNCS_KEPT));
        move |offset| syncs.translate(&partition, offset)
    }

    #[test]
    fn a_group_resumes_at_a_sync_or_just_past_it() {
        let translate = syncs_of([(100, 200), (150, 260)]);
        assert_eq!([99, 100, 149, 150, 999].map(translate), [None, Some(200), Some(201), Some(260), Some(261)]);
    }

    #[test]
    fn syncs_from_before_the_target_was_recreated_are_dropped() {
        assert_eq!([50, 300].map(syncs_of([(0, 0), (100, 100), (300, 0)])), [None, Some(0)]);
    }

    #[test]
    fn thinning_keeps_the_first_and_the_newest() {
        let translate = syncs_of((0..10_000).map(|offset| (offset * 10, offset * 10)));
        assert_eq!([0, 99_000, 99_990].map(translate), [Some(0), Some(99_000), Some(99_990)]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// Each step copies the next record, or first goes back as after a crash, and may write a sync.
        #[test]
        fn no_record_is_skipped_however_often_it_was_copied(
            steps in prop::collection::vec((prop_oneof![9 => Just(0), 1 => 0..30_i64], any::<bool>()), 1..600),
            commit in 0..300_i64,
        ) {
            let (mut target, mut syncs, mut next) = (Vec::new(), Vec::new(), 0);
            for (back, synced) in steps {
                next = (next - back / 4).max(0);
                syncs.extend(synced.then_some((next, target.len() as i64)));
                target.push(next);
                next += 1;
            }
            if let Some(resume) = syncs_of(syncs)(commit) {
                let (read, unread) = target.split_at(resume as usize);
                prop_assert!(read.iter().all(|record| *record < commit || unread.contains(record) || *record >= next));
            }
        }
    }
}
