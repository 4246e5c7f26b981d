//! Whether one offset on the source can say what an application has read of an input on the target.
//!
//! A restore puts the target's own records behind the source's stranded ones. An application that has read the first and
//! not the second would have to count some twice, or never count others.

use std::ops::Range;

use tain_kafka::Error;
use tain_kafka::settings::Isolation;

use super::internal_logs::first_local_record;
use crate::flow::Side;
use crate::groups::OppositeMap;
use crate::operations::admin::{FlowAdmin, RecordCursor, RecordSource};
use crate::operations::moves::{PartitionMove, PartitionPair};

/// One input partition of an application that is about to fail back, before any restore.
pub(crate) struct Input<'a> {
    pub group: &'a str,
    pub pair: &'a PartitionPair,
    /// Where it would be placed now.
    pub row: &'a PartitionMove,
    /// What has been brought back so far.
    pub back: Option<&'a OppositeMap>,
    /// Whether this command restores the topic. `None` if the operator has not said.
    pub is_restored: Option<bool>,
}

/// Why the failback must change nothing, and the step that it needs first.
pub(crate) async fn input_objection(mirror: &FlowAdmin, input: &Input<'_>) -> Result<Option<String>, Error> {
    let Input { group, pair, row, back, is_restored } = *input;
    let (Some(_), Ok(source), Some(resumes_at)) = (pair.last_run(), &pair.source_log, row.new_offset) else {
        return Ok(None);
    };
    let copy = &pair.target;
    // What it had passed before it left is in the source's state already.
    let placed_at = mirror.map.state().groups().note(group, copy).map_or(0, |note| note.target);
    let has_read_unrestored = has_unrestored(mirror, pair, back, placed_at..row.offset).await?;
    let back = back.map(|it| &it.map.runs);

    let [from, to] = [&mirror.target, &mirror.source].map(|cluster| cluster.alias());
    if has_read_unrestored && is_restored.is_none() {
        return Ok(Some(format!(
            "nothing was changed: {group} has counted records that only {from} has in {copy}, and a later restore would have it \
             count them again. Fail that topic back with it, and add --restore, or --no-restore to leave them on {from} for good"
        )));
    }
    let mut cursor = RecordCursor::new(&mirror.source_reader, &pair.source, Isolation::ReadCommitted, source.start);
    let would_cross =
        has_read_unrestored && is_restored == Some(true) && cursor.first_in(resumes_at..source.end).await?.is_some();
    let has_crossed =
        back.is_some_and(|it| it.copies_before(Side::Source, row.offset) > it.copies_before(Side::Target, resumes_at));
    Ok((would_cross || has_crossed).then(|| {
        format!(
            "nothing was changed: {group} has read records that were written on {from} in {copy}, and not all that {to} has \
             there, so no offset on {to} would have it count each once. While it runs on {from}, run `tain failback \
             --copy-only --stranded copy`. Once it has read those records, stop it and run this again"
        )
    }))
}

/// The same for a restore after the application has come back, having read up to `read_to` on the target.
pub(crate) async fn restore_objection(
    mirror: &FlowAdmin,
    (group, read_to): (&str, i64),
    pair: &PartitionPair,
    back: Option<&OppositeMap>,
) -> Result<Option<String>, Error> {
    Ok(has_unrestored(mirror, pair, back, 0..read_to).await?.then(|| {
        format!(
            "nothing was changed: {group} has counted records of {} on {} that this would restore, and would count them \
             again. To restore them all the same, add --ignore-local",
            pair.target,
            mirror.target.alias()
        )
    }))
}

/// Whether these offsets of the target hold a record that the source lacks.
async fn has_unrestored(
    mirror: &FlowAdmin,
    pair: &PartitionPair,
    back: Option<&OppositeMap>,
    offsets: Range<i64>,
) -> Result<bool, Error> {
    let (Some(map), Some(last), Ok(target)) = (&pair.map, pair.last_run(), &pair.target_log) else { return Ok(false) };
    let from = back.and_then(|it| it.map.runs.last()).map_or(0, |last| last.source_end()).max(offsets.start);
    let gaps = map.foreign_gaps(from).chain(std::iter::once(last.target_end().max(from)..offsets.end));
    let ranges = gaps.map(|it| it.start..it.end.min(offsets.end)).collect();
    Ok(first_local_record(mirror, &pair.target, *target, ranges).await?.is_some())
}
