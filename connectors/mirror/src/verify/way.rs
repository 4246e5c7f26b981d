//! One partition and its copy, in one direction.

use std::ops::Range;
use std::sync::Arc;

use super::compare::{Comparison, Rules};
use super::{PartitionReport, Tally};
use crate::command::{Cursor, Progress};
use crate::offset_map::{PartitionMap, Route};

const PROGRESS_STEP: i64 = 1000;

pub(super) struct Way {
    pub route: Route,
    pub source: Cursor,
    pub target: Cursor,
    /// The source offsets to check.
    pub offsets: Range<i64>,
    pub target_end: i64,
    pub map: PartitionMap,
    pub rules: Rules,
}

impl Way {
    pub fn size(&self) -> u64 {
        self.offsets.end.saturating_sub(self.offsets.start).max(0).unsigned_abs()
    }

    pub async fn check(self, progress: Arc<dyn Progress>) -> PartitionReport {
        let Self { route: Route { source: partition, target: topic }, source, target, offsets, target_end, map, rules } =
            self;
        let (mut tally, mut shown, end) = (Tally::default(), offsets.start, offsets.end);
        let mut reached = |offset: i64| {
            if offset - shown >= PROGRESS_STEP || (offset == end && shown < end) {
                progress.advance(offset.abs_diff(std::mem::replace(&mut shown, offset)));
            }
        };
        let mut comparison = Comparison { source, target, rules: &rules, tally: &mut tally, reached: &mut reached };
        let error = comparison.run(map.each_run(), offsets, target_end).await.err();
        reached(end);
        PartitionReport { source: partition, target_topic: Some(topic), tally, error: error.map(|it| it.to_string()) }
    }
}
