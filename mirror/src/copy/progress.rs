//! How far one partition has been copied: what a commit stores.

use std::ops::Range;

use tain_kafka::reader::Position;
use uuid::Uuid;

use crate::state::map::{Claim, Landmark, LastWrite, Marker, PartitionMap, Provenance, Run};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopyProgress {
    /// `None` where there is no map topic to claim in.
    pub claim: Option<Claim>,
    /// Every record before it is acknowledged, or is not to be copied.
    pub position: Position,
    /// The target offset after our last copy. Unknown where records scatter over topics, and with
    /// `acks=0`; the map then stays as it is.
    pub target_offset: Option<i64>,
    pub landmark: Option<Landmark>,
    pub map: PartitionMap,
    /// The last seek that was obeyed.
    pub seek: Option<Uuid>,
    pub last_write: Option<LastWrite>,
    /// Copying has stopped, and no write of ours lies past the target offset.
    pub settled: bool,
}

impl CopyProgress {
    pub fn at(position: Position) -> Self {
        let (claim, target_offset, landmark, map, seek, last_write) = Default::default();
        Self { claim, position, target_offset, landmark, map, seek, last_write, settled: false }
    }

    /// Whether it has the claim and the place of `stored`, so that at most others' records on the target are new.
    pub fn resumes(&self, stored: &Self) -> bool {
        let place = |Self { position, map, seek, settled, .. }: &Self| {
            (*position, *seek, *settled, map.runs.last(), map.may_be_two_way, map.restored_to)
        };
        self.claim.as_ref().zip(stored.claim.as_ref()).is_some_and(|(ours, stored)| ours.is(stored))
            && place(self) == place(stored)
    }

    pub fn provenance(&self) -> Provenance {
        let Self { ref map, position, target_offset, seek, landmark, last_write, settled, .. } = *self;
        let (source_id, target_id, source_epoch) = (map.source_id, map.target_id, position.epoch);
        Provenance { source_id, target_id, source_epoch, target_offset, seek, landmark, last_write, settled }
    }

    /// Notes that the records at `spans`, and no others before `end`, lie on the target from `target` on.
    pub fn copied(&mut self, spans: &[Range<i64>], end: Position, mut target: Option<i64>) {
        let mut scanned_from = self.position.offset;
        if let Some(target) = &mut target {
            for span in spans {
                self.map.runs.copy(Run {
                    scanned_from,
                    source: span.start,
                    target: *target,
                    len: span.end - span.start,
                });
                (scanned_from, *target) = (span.end, *target + (span.end - span.start));
            }
            self.map.marker = self.claim.as_ref().filter(|claim| claim.transactional).map(|_| Marker::Due(*target));
        }
        self.target_offset = target;
        self.move_to(end);
    }

    /// Notes that there is nothing to copy before `end`. Returns whether that is news.
    pub fn passed(&mut self, end: Position) -> bool {
        if end.offset <= self.position.offset {
            return false;
        }
        if let Some(target) = self.target_offset {
            self.map.runs.skip(self.position.offset..end.offset, target);
        }
        self.move_to(end);
        true
    }

    /// Moves the position, and keeps the map's epoch true of the batch at which its runs end.
    pub fn move_to(&mut self, position: Position) {
        self.position = position;
        if self.map.runs.last().is_none_or(|run| run.source_end() <= position.offset) {
            self.map.source_epoch = Some(position.epoch).filter(|epoch| *epoch >= 0);
        }
    }

    /// Goes back to the first record that the target lost when its log was cut at `cut`. Where the
    /// map does not reach that far back, only the source's start is safe.
    pub fn rewind_to_target(&mut self, cut: i64, source_start: i64) {
        self.map.runs.cut_target(cut);
        self.landmark.take_if(|landmark| landmark.offset >= cut);
        let resume = self.map.runs.last().map_or(source_start, |run| run.source_end());
        if resume < self.position.offset {
            self.move_to(Position::at(resume));
        }
    }
}
