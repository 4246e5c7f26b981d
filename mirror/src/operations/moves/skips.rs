//! The records that the mirror has passed over. A position before them stands, but is not exact.

use std::collections::BTreeMap;
use std::ops::Range;

use tain_kafka::TopicPartition;

use super::pairs::PartitionPair;
use super::report::PartitionMove;
use crate::flow::{differ, streams};
use crate::state::map::MapState;

/// By source partition, rising.
pub struct Skips(BTreeMap<TopicPartition, Vec<Range<i64>>>);

impl Skips {
    pub fn of(state: &MapState, pairs: &[PartitionPair]) -> Self {
        let current = pairs.iter().filter(|it| it.last_run().is_some() && !streams::is_repartition(&it.source.topic));
        let of_pair = |pair: &PartitionPair| {
            let map = pair.map.as_ref()?;
            let seek = state.seek(&pair.source).filter(|it| !differ(it.topic_id, map.source_id)).map(|it| it.offset);
            Some((pair.source.clone(), map.skipped(pair.source_start(state).unwrap_or(0), seek)))
        };
        Self(current.filter_map(of_pair).collect())
    }

    /// For rows that go from the source to the target.
    pub fn qualify_all(&self, rows: &mut [PartitionMove]) {
        rows.iter_mut().for_each(|row| _ = self.qualify(row));
    }

    /// Names the first skipped offsets that `row` has yet to read, and notes them in it.
    pub fn qualify(&self, row: &mut PartitionMove) -> Option<String> {
        let skips = self.0.get(&row.from).filter(|_| row.new_offset.is_some() && row.offset >= 0)?;
        let skip = skips.iter().find(|it| it.end > row.offset)?;
        let offsets = format!("offsets {} to {}", skip.start.max(row.offset), skip.end - 1);
        (row.exact, row.note) = (false, Some(format!("it has not read {offsets}, which the mirror has skipped")));
        Some(offsets)
    }
}
