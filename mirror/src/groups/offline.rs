//! The steps of reading and translating one commit, with what the brokers would say given in place of I/O.

use std::ops::Range;

use tain_kafka::admin::Commit;
use tain_kafka::reader::Position;
use tain_kafka::{Metadata, TopicPartition};

use super::read::{epochs_to_ask, merge, note_cut};
use super::translate::{TargetOffset, Untranslated, positions};
use crate::flow::FlowSettings;
use crate::flow::tests::flow_config;
use crate::state::map::{GroupCommits, MapState};
use crate::state::{EpochEnds, epoch_of};

pub struct Offline(FlowSettings);

impl Default for Offline {
    fn default() -> Self {
        Self(FlowSettings::parse(&flow_config(&[])).unwrap())
    }
}

impl Offline {
    /// What is stored once the commit, an offset and a leader epoch, has been fetched.
    pub fn read(
        stored: GroupCommits,
        (partition, offset, leader_epoch): (TopicPartition, i64, i32),
        source: &Metadata,
        map: &MapState,
        end_of_epoch: impl Fn(i32) -> Option<Position>,
    ) -> GroupCommits {
        let fetched = [(partition.clone(), Commit { offset, leader_epoch, metadata: String::new() })].into();
        let mut merged = merge(stored, fetched, source, 0);
        for commit in merged.values_mut().flat_map(|topic| topic.partitions.values_mut()) {
            let current = epoch_of(source, &partition).unwrap();
            let maps = Vec::from_iter(map.maps_from(&partition).map(|(_, map)| &map.runs));
            let answers = epochs_to_ask(commit, current, &maps).map(|it| (it, partition.clone(), Ok(end_of_epoch(it))));
            note_cut(&EpochEnds::from_answers(source, answers), &partition, current, &maps, commit);
        }
        merged
    }

    pub fn translate(
        &self,
        commits: &GroupCommits,
        map: &MapState,
        target: &Metadata,
        log: Range<i64>,
    ) -> Result<TargetOffset, Untranslated> {
        let mut translated = positions::positions(&self.0, map, target, commits, false).remove(0).translated?;
        translated.keep_within(log);
        Ok(translated)
    }
}
