//! One partition and its copy, in one direction.

use std::ops::Range;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::compare::{Comparison, ComparisonRules};
use super::last_values::LastValues;
use super::report::{Tally, VerifiedPartition};
use crate::operations::admin::{CommandProgress, RecordCursor};
use crate::state::map::{PartitionMap, Route};

const PROGRESS_STEP: i64 = 1000;

pub(super) struct VerifiedDirection {
    pub route: Route,
    pub source: RecordCursor,
    pub target: RecordCursor,
    /// The source offsets to check.
    pub offsets: Range<i64>,
    pub target_end: i64,
    pub map: PartitionMap,
    pub rules: ComparisonRules,
}

impl VerifiedDirection {
    pub fn size(&self) -> u64 {
        self.offsets.end.saturating_sub(self.offsets.start).max(0).unsigned_abs()
    }

    /// With `tables`, which bounds how many do so at once, it also compares each key's last value.
    pub async fn check(self, progress: Arc<dyn CommandProgress>, tables: Option<Arc<Semaphore>>) -> VerifiedPartition {
        let Self { route: Route { source: partition, target: topic }, source, target, offsets, target_end, map, rules } =
            self;
        let (mut tally, mut shown, end) = (Tally::default(), offsets.start, offsets.end);
        let mut reached = |offset: i64| {
            if offset - shown >= PROGRESS_STEP || (offset == end && shown < end) {
                progress.advance(offset.abs_diff(std::mem::replace(&mut shown, offset)));
            }
        };
        let mut comparison = Comparison { source, target, rules: &rules, tally: &mut tally, reached: &mut reached };
        let mut error = comparison.run(map.each_run(), offsets.clone(), target_end).await.err();
        let Comparison { mut source, mut target, .. } = comparison;
        let is_table = rules.source.is_compacted || rules.target.is_compacted;
        if let Some(tables) = tables.filter(|_| is_table && error.is_none() && tally.may_hide_last_values()) {
            let _permit = tables.acquire().await;
            let (runs, transforms) = (&map.runs, rules.transforms.as_ref());
            let mut last_values = LastValues { source: &mut source, target: &mut target, runs, transforms };
            error = last_values.compare(offsets.clone(), target_end, &mut tally).await.err();
        }
        reached(end);
        let offsets = rules.equal_offsets.map(|it| it.conclude(&mut tally, offsets, target_end, error.is_none()));
        let error = error.map(|it| it.to_string());
        VerifiedPartition { source: partition, target_topic: Some(topic), tally, error, offsets }
    }
}
