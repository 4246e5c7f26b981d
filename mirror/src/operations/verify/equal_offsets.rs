//! Whether a comparison has found each record at its original's offset.

use std::ops::Range;

use super::report::{Tally, VerifiedOffsets};
use crate::operations::admin::RecordAuthor;
use crate::operations::equal_offsets::{Equality, failback_end};
use crate::state::map::{MapState, PartitionMap, Route};
use tain_kafka::TopicId;

/// What is asked of a copy under `tain.offsets=same`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct EqualOffsets {
    /// The offset at which a failback has ended equality.
    pub ended_at: Option<i64>,
    /// Below it, records may have come from the target.
    pub restored_to: i64,
    /// From here on the map does not say who wrote the copy.
    pub unmapped_from: i64,
    /// Applications own a copy while it is failed over.
    pub is_failed_over: bool,
}

impl EqualOffsets {
    pub fn of(state: &MapState, route: &Route, map: Option<&PartitionMap>, target_id: Option<TopicId>) -> Self {
        let restored_to = state.equal_at_failback(route, target_id).map(|it| it.until);
        Self {
            ended_at: failback_end(state, route, target_id),
            restored_to: restored_to.unwrap_or(0),
            unmapped_from: map.and_then(PartitionMap::copies_end).max(restored_to).unwrap_or(0),
            is_failed_over: state.is_stopped(&route.source.topic),
        }
    }

    pub fn note_copy(&self, tally: &mut Tally, source_offset: i64, target_offset: i64) {
        if source_offset != target_offset {
            self.note_unequal(tally, target_offset);
        }
    }

    /// Notes a record on the target that is no filler, and whose original was not found.
    pub fn note_other(&self, tally: &mut Tally, offset: i64, author: RecordAuthor) {
        if offset >= self.unmapped_from && author != RecordAuthor::Counterpart && !self.is_failed_over {
            self.note_unequal(tally, offset);
        }
    }

    fn note_unequal(&self, tally: &mut Tally, offset: i64) {
        if self.ended_at.is_none_or(|end| offset < end) {
            tally.first_unequal = Some(tally.first_unequal.map_or(offset, |first| first.min(offset)));
        }
    }

    /// `source` is what was compared, and `target_end` was read before it.
    pub fn conclude(&self, tally: &mut Tally, source: Range<i64>, target_end: i64, is_whole: bool) -> VerifiedOffsets {
        if target_end > source.end && !self.is_failed_over {
            self.note_unequal(tally, source.end);
        }
        let (state, until) = match (tally.first_unequal, self.ended_at) {
            (Some(first), _) => (Equality::Unequal, Some(first)),
            (None, None) if tally.matched == 0 && target_end < source.start => (Equality::Padding, Some(target_end)),
            _ if !is_whole || tally.differences + tally.unchecked > 0 => (Equality::Unknown, None),
            (None, Some(end)) => (Equality::EndedAtFailback, Some(end)),
            (None, None) => (Equality::Equal, None),
        };
        VerifiedOffsets { state, until }
    }
}
