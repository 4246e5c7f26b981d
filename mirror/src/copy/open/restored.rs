//! Keeps a flow and a restore from copying again what the other has copied.
//!
//! A connector's offsets are its Connect cluster's, and a restore has its own. Both keep one map, though.
//! So each goes on from its own position, which copies what the other left out, and drops the batches
//! that the map shows as done.

use std::collections::BTreeMap;
use std::ops::Range;

use super::OpenedPartition;
use super::loop_check::Candidate;
use crate::copy::blockage::Blockage;
use crate::copy::context::CopyContext;
use crate::copy::progress::CopyProgress;
use crate::state::map::PartitionMap;

/// Brings each map's `restored_to` up to date.
pub(super) async fn settle(context: &CopyContext, candidates: &mut [Candidate]) -> Result<(), Blockage> {
    let (mut epochs, mut behind) = (BTreeMap::new(), Vec::new());
    for Candidate { route, opened, .. } in candidates {
        let restored_to = context.purpose.restored_to(&opened.progress);
        let CopyProgress { map, position, .. } = &mut opened.progress;
        let end = map.runs.last().map_or(0, |last| last.source_end());
        opened.is_stored &= std::mem::replace(&mut map.restored_to, restored_to) == restored_to;
        if restored_to.is_some() && position.offset < end {
            epochs.extend(map.source_epoch.map(|epoch| (route.source.clone(), epoch)));
            behind.push((&route.source, opened));
        }
    }
    let mut ends = if epochs.is_empty() { Default::default() } else { context.source.epoch_ends(&epochs).await };
    for (partition, opened) in behind {
        // The source may have given offsets out again since they were mapped.
        let intact_to = match ends.remove(partition).transpose()?.flatten() {
            Some(end) if end.epoch < epochs[partition] => opened.progress.position.offset,
            Some(end) => end.offset,
            None => opened.bounds.end,
        };
        trust_map(opened, intact_to);
    }
    Ok(())
}

fn trust_map(OpenedPartition { progress, compare_until, is_stored, bounds, .. }: &mut OpenedPartition, intact_to: i64) {
    let map = &mut progress.map;
    if map.runs.last().is_some_and(|last| intact_to < last.source_end()) {
        map.runs.truncate_source(intact_to, bounds.end);
        *is_stored = false;
    }
    if compare_until.is_some() {
        // The mapped copies bear our producer id, and their originals are not read.
        progress.target_offset = progress.target_offset.max(map.runs.last().map(|last| last.target_end()));
        compare_until.take_if(|end| progress.target_offset >= Some(*end));
    }
}

/// The source offsets, rising, that need not be copied.
pub(super) fn done(map: &PartitionMap) -> Vec<Range<i64>> {
    let Some(to) = map.restored_to else { return Vec::new() };
    let mut ranges = Vec::<Range<i64>>::new();
    for run in map.each_run().take_while(|run| run.scanned_from < to) {
        let start = ranges.pop_if(|last| last.end == run.scanned_from).map_or(run.scanned_from, |last| last.start);
        ranges.push(start..run.source_end().min(to));
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::map::Run;

    #[test]
    fn what_lies_before_the_map_in_a_hole_or_past_the_restore_is_not_done() {
        let mut map = PartitionMap::default();
        for (scanned_from, source, target) in [(10, 10, 0), (15, 17, 5), (30, 30, 10)] {
            map.runs.copy(Run { scanned_from, source, target, len: 5 });
        }
        assert_eq!(done(&map), []);
        map.restored_to = Some(33);
        assert_eq!(done(&map), [10..22, 30..33]);
    }
}
