//! Goes on from the map where it and our own offset differ, as when another connector has copied further.

use tain_kafka::TopicId;

use super::validate::StoredPosition;
use crate::state::map::{PartitionMap, Provenance};

/// The position to validate. `ids` are today's, of the source and the target. An offset of Java's or an operator's is
/// obeyed as it is, and so is the lack of one after a reset.
pub(super) fn position(
    stored: Option<StoredPosition>,
    map: &PartitionMap,
    ids: [Option<TopicId>; 2],
    is_newcomer: bool,
) -> Option<StoredPosition> {
    // A restore's runs may leave out records that only the flow's own position leads to.
    let is_usable = [map.source_id, map.target_id] == ids && map.restored_to.is_none();
    let Some((next, target_offset)) = map.runs.after_newest_copy().filter(|_| is_usable) else { return stored };
    let ours = stored.and_then(|stored| stored.provenance);
    let current = ours.filter(|ours| [ours.source_id, ours.target_id] == ids);
    let is_behind = match (stored, current) {
        (None, _) => is_newcomer,
        (_, Some(ours)) => ours.target_offset.is_some_and(|offset| offset < target_offset),
        (_, None) => ours.is_some(),
    };
    let provenance = Provenance {
        source_id: map.source_id,
        target_id: map.target_id,
        source_epoch: map.source_epoch.unwrap_or(-1),
        target_offset: Some(target_offset),
        seek: map.seek,
        landmark: current.and_then(|ours| ours.landmark),
        ..Provenance::default()
    };
    if is_behind { Some(StoredPosition { next, provenance: Some(provenance) }) } else { stored }
}

/// Goes back to the map's end if our offset knows a later copy, so that a comparison can map what lies between.
pub(super) fn before_unmapped_copies(
    stored: Option<StoredPosition>,
    map: &PartitionMap,
    ids: [Option<TopicId>; 2],
) -> Option<StoredPosition> {
    let ours = stored.and_then(|it| it.provenance).filter(|it| [it.source_id, it.target_id] == ids);
    let copy = ours.and_then(|it| it.landmark).map(|it| it.offset);
    let is_unmapped = map.runs.after_newest_copy().is_some_and(|(_, end)| Some(end) <= copy);
    position(None, map, ids, true).filter(|_| is_unmapped).or(stored)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::map::Run;

    const IDS: [Option<TopicId>; 2] = [Some(TopicId::from_u128(1)), Some(TopicId::from_u128(2))];

    fn ours(next: i64, target_offset: i64, [source_id, target_id]: [Option<TopicId>; 2]) -> Option<StoredPosition> {
        let provenance =
            Provenance { source_id, target_id, target_offset: Some(target_offset), ..Provenance::default() };
        Some(StoredPosition { next, provenance: Some(provenance) })
    }

    #[test]
    fn the_map_counts_for_a_newcomer_and_for_a_position_that_it_has_overtaken() {
        let mut map = PartitionMap { source_id: IDS[0], target_id: IDS[1], ..PartitionMap::default() };
        map.runs.copy(Run { scanned_from: 0, source: 0, target: 10, len: 100 });
        let next = |stored, is_newcomer| position(stored, &map, IDS, is_newcomer).map(|stored| stored.next);
        assert_eq!([next(None, true), next(None, false)], [Some(100), None]);
        assert_eq!(next(ours(40, 50, IDS), false), Some(100));
        assert_eq!(next(ours(400, 500, [IDS[1], IDS[1]]), false), Some(100), "of an earlier topic");
        assert_eq!(next(ours(40, 110, IDS), false), Some(40), "after a seek");
        assert_eq!(next(Some(StoredPosition { next: 40, provenance: None }), true), Some(40));

        assert_eq!(position(None, &map, [IDS[0], None], true), None);
        assert_eq!(position(None, &PartitionMap { restored_to: Some(50), ..map }, IDS, true), None);
    }
}
