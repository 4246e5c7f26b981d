//! Holds a stored position against both logs, and decides where copying starts. It does no I/O.

use tain_connector::problems::ProblemKind;
use tain_kafka::TopicId;
use tain_kafka::reader::Position;

use super::loss::Loss;
use crate::copy::blockage::{Blockage, Reach};
use crate::copy::incident::{Incident, IncidentKind};
use crate::copy::progress::CopyProgress;
use crate::flow::{OnDataLoss, OnTopicRecreated, Side};
use crate::state::map::{PartitionMap, Provenance, Seek};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaderLog {
    pub id: Option<TopicId>,
    pub start: i64,
    pub end: i64,
}

/// An entry of Connect's offsets topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredPosition {
    pub next: i64,
    pub provenance: Option<Provenance>,
}

#[derive(Clone, Debug)]
pub struct PositionFacts {
    pub stored: Option<StoredPosition>,
    pub map: PartitionMap,
    pub seek: Option<Seek>,
    pub source: LeaderLog,
    pub source_leader_epoch: i32,
    /// Where the stored leader epoch ends on the source. An earlier epoch says that the logs part at an unknown offset.
    pub source_epoch_end: Option<Position>,
    /// `None` where records scatter over topics.
    pub target: Option<LeaderLog>,
    /// From where the target has lost copies, if more than its end shows that.
    pub target_cut: Option<i64>,
    /// Where `auto.offset.reset` would start.
    pub reset: Option<i64>,
    pub on_topic_recreated: OnTopicRecreated,
    pub on_data_loss: OnDataLoss,
}

#[derive(Debug, PartialEq, Eq)]
pub struct StartPosition {
    /// Its target offset is below the target's end if copies that were never committed may lie there.
    pub progress: CopyProgress,
    pub incidents: Vec<Incident>,
    pub loss: Option<Loss>,
}

impl Incident {
    fn target_truncated(cut: i64, resume: i64) -> Self {
        let message =
            format!("the target's log was truncated at offset {cut}; copying again from source offset {resume}");
        Self { kind: IncidentKind::TargetTruncated, message, lost: 0 }
    }
}

impl PositionFacts {
    pub fn validate(&self) -> Result<StartPosition, Blockage> {
        let provenance = self.stored.and_then(|stored| stored.provenance);
        let mut start = StartPosition { progress: self.blank_progress(provenance), incidents: Vec::new(), loss: None };
        let seek = self.seek.as_ref().filter(|seek| ![start.progress.seek, self.map.seek].contains(&Some(seek.id)));
        match (seek, self.stored) {
            (Some(seek), _) if seek.is_new_topic => {
                start.progress.seek = Some(seek.id);
                self.recreated(&mut start, "the source topic was deleted and made again")?;
            }
            (Some(seek), _) => {
                let offset = seek.offset.clamp(self.source.start, self.source.end.max(self.source.start));
                (start.progress.position, start.progress.seek) = (Position::at(offset), Some(seek.id));
                start.note(IncidentKind::Seek, format!("going on from offset {offset}, as `tain seek` asked"));
                // The map must not keep records that the source has lost since the stored position.
                let copied = self.stored.zip(provenance).filter(|(_, it)| !is_replaced(it.source_id, self.source.id));
                let copied = copied.map(|(stored, it)| Position { offset: stored.next, epoch: it.source_epoch });
                if let Some(cut) = copied.and_then(|position| self.divergence(position)) {
                    start.progress.map.runs.truncate_source(cut, self.source.end);
                }
                self.fit_map(&mut start.progress);
            }
            (None, Some(StoredPosition { next, provenance: Some(provenance) })) => {
                self.resume(&mut start, next, provenance)?
            }
            (None, Some(StoredPosition { next, .. })) if next > self.source.end => {
                self.recreated(
                    &mut start,
                    &format!("the source ends at {}, before the stored offset", self.source.end),
                )?;
            }
            (None, Some(StoredPosition { next, .. })) => {
                start.progress.position = Position::at(next);
                self.fit_map(&mut start.progress);
            }
            (None, None) => {
                start.progress.position = Position::at(self.reset.ok_or_else(no_position)?);
                self.fit_map(&mut start.progress);
            }
        }
        self.pass_lost_records(&mut start);
        self.seed_map(&mut start.progress);
        Ok(start)
    }

    /// For a connector that has had an offset. A reset cannot be told from a deleted offsets topic, so both are obeyed.
    pub fn offset_gone(&self, start: &CopyProgress) -> Option<Incident> {
        let is_gone = self.stored.is_none() && start.seek == self.map.seek;
        let has_copies = self.map.runs.copies_before(Side::Source, i64::MAX) > 0;
        let (copied_to, _) = self.map.runs.after_newest_copy().filter(|_| is_gone && has_copies)?;
        let message = format!(
            "records up to offset {copied_to} were copied, but its stored offset has been reset, or deleted with the \
             offsets topic; copying from offset {}, as auto.offset.reset says",
            start.position.offset
        );
        Some(Incident { kind: IncidentKind::OffsetGone, message, lost: 0 })
    }

    fn blank_progress(&self, provenance: Option<Provenance>) -> CopyProgress {
        let (source_id, target_id) = (self.source.id, self.target.and_then(|target| target.id));
        let mut map = PartitionMap { source_id, target_id, ..self.map.clone() };
        if is_replaced(self.map.source_id, source_id) || is_replaced(self.map.target_id, target_id) {
            map.runs.clear();
            map.source_epoch = None;
        }
        let seek = provenance.and_then(|provenance| provenance.seek).or(map.seek);
        let target_offset = self.target.map(|target| target.end);
        CopyProgress { target_offset, map, seek, ..CopyProgress::at(Position::at(self.source.start)) }
    }

    /// Goes on from a position of our own, which says what it was true of.
    fn resume(&self, start: &mut StartPosition, next: i64, provenance: Provenance) -> Result<(), Blockage> {
        if is_replaced(provenance.source_id, self.source.id) {
            return self.recreated(start, "the source topic was deleted and made again");
        }
        if is_replaced(provenance.target_id, start.progress.map.target_id) {
            return self
                .recreated(start, "the target topic was deleted and made again, or the copy has another name now");
        }
        start.progress.position = Position { offset: next, epoch: provenance.source_epoch };
        let mut comparable = provenance.target_offset;
        if let Some(cut) = self.divergence(start.progress.position) {
            if self.source.id.is_some() && self.source_epoch_end.is_none() && provenance.source_epoch >= 0 {
                return Err(deposed_leader(provenance.source_epoch));
            }
            // Without an election a log does not diverge, and without ids nothing else shows a new topic.
            let no_election = self.source_epoch_end.is_none_or(|end| match self.source_leader_epoch {
                ..0 => end.offset >= self.source.end,
                current => end.epoch >= current,
            });
            if self.source.id.is_none() && no_election {
                return self.recreated(start, "the source's log is not the one that was copied");
            }
            start.progress.map.runs.truncate_source(cut, self.source.end);
            start.progress.move_to(Position::at(cut));
            comparable = None;
            let message =
                format!("the source's log was truncated at offset {cut}, after records up to {next} were copied");
            start.note(IncidentKind::SourceTruncated, message + "; copying on from there");
        } else if self.source_epoch_end.is_none() {
            start.progress.position.epoch = -1;
        }
        if let Some(target) = self.target {
            let cut = self.intact_until(target);
            start.progress.landmark = provenance.landmark;
            if provenance.target_offset.is_some_and(|offset| offset > cut) {
                start.progress.rewind_to_target(cut, self.source.start);
                start.incidents.push(Incident::target_truncated(cut, start.progress.position.offset));
                // The cut may be a cautious one, with copies of ours behind it.
                comparable = comparable.and(Some(cut));
            }
            start.progress.target_offset = comparable.or(Some(target.end));
        }
        self.fit_map(&mut start.progress);
        Ok(())
    }

    /// The offset from which the source's log may differ from what we read before `position`.
    fn divergence(&self, position: Position) -> Option<i64> {
        match self.source_epoch_end.filter(|_| position.epoch >= 0) {
            // Our last epoch is not in the log at all, and nothing says where it began (KIP-279).
            Some(end) if end.epoch < position.epoch => Some(self.source.start),
            Some(end) if end.offset < position.offset => Some(end.offset.max(self.source.start)),
            Some(_) => None,
            None => {
                let epoch_went_back = position.epoch > self.source_leader_epoch && self.source_leader_epoch >= 0;
                (position.offset > self.source.end || epoch_went_back).then_some(self.source.start)
            }
        }
    }

    fn recreated(&self, start: &mut StartPosition, what: &str) -> Result<(), Blockage> {
        if self.on_topic_recreated == OnTopicRecreated::Block {
            let remedy = "choose a position with `tain seek`, or set tain.on.topic.recreated=copy";
            return Err(Blockage::new(ProblemKind::TopicRecreated, what).remedy(remedy));
        }
        start.progress.map.runs.clear();
        start.progress.move_to(Position::at(self.source.start));
        start.note(IncidentKind::TopicRecreated, format!("{what}; copying from the source's start"));
        Ok(())
    }

    fn intact_until(&self, target: LeaderLog) -> i64 {
        self.target_cut.map_or(target.end, |cut| cut.min(target.end))
    }

    /// The map may be ahead of the position, and so of a truncated target.
    fn fit_map(&self, progress: &mut CopyProgress) {
        if let Some(target) = self.target {
            progress.map.runs.cut_target(self.intact_until(target));
        }
    }

    fn pass_lost_records(&self, start: &mut StartPosition) {
        let offsets = start.progress.position.offset..self.source.start;
        if !offsets.is_empty() {
            start.progress.position = Position::at(self.source.start);
            start.loss = Some(Loss { offsets, policy: self.on_data_loss });
        }
    }

    /// An empty run lets a partition translate before it has a copy (KAFKA-10048). It points at the
    /// target's end, so it is left out where another mirror may have copied past our position.
    fn seed_map(&self, progress: &mut CopyProgress) {
        let Some(target) = self.target.filter(|target| progress.target_offset == Some(target.end)) else { return };
        let next = progress.position.offset;
        if target.start == target.end || next >= self.source.end {
            let from_the_start =
                next == self.source.start && progress.map.runs.last().is_none() && self.stored.is_none();
            progress.map.runs.skip(if from_the_start { 0 } else { next }..next, target.end);
        }
    }
}

impl StartPosition {
    fn note(&mut self, kind: IncidentKind, message: String) {
        self.incidents.push(Incident { kind, message, lost: 0 });
    }
}

/// A cluster that gains ids in an upgrade still has the same topics.
fn is_replaced(then: Option<TopicId>, now: Option<TopicId>) -> bool {
    then.is_some() && then != now
}

/// One topic's epochs only rise, so a leader that has not got as far as the last copied record is out of date.
fn deposed_leader(epoch: i32) -> Blockage {
    Blockage::new(
        ProblemKind::SourceUnavailable,
        format!("its leader has not heard of leader epoch {epoch}, which was copied"),
    )
    .remedy("this ends once that broker reaches its controller; if the source was restored, use `tain seek`")
}

fn no_position() -> Blockage {
    Blockage::new(ProblemKind::NoPosition, "it has no stored offset, and auto.offset.reset is none")
        .remedy("choose a position with `tain seek`, or set auto.offset.reset")
        .reach(Reach::ForGood)
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::state::map::{Run, Translation};

    const OLD: Option<TopicId> = Some(Uuid::from_u128(1));
    const NEW: Option<TopicId> = Some(Uuid::from_u128(2));

    /// Source offsets 0 to 99 are committed as copied to target offsets 10 to 109, in leader epoch 3.
    fn settled() -> PositionFacts {
        let mut map = PartitionMap { source_id: OLD, target_id: OLD, ..PartitionMap::default() };
        map.runs.copy(Run { scanned_from: 0, source: 0, target: 10, len: 100 });
        let provenance = Provenance {
            source_id: OLD,
            target_id: OLD,
            source_epoch: 3,
            target_offset: Some(110),
            ..Provenance::default()
        };
        PositionFacts {
            stored: Some(StoredPosition { next: 100, provenance: Some(provenance) }),
            map,
            seek: None,
            source: LeaderLog { id: OLD, start: 0, end: 500 },
            source_leader_epoch: 4,
            source_epoch_end: Some(Position { offset: 200, epoch: 3 }),
            target: Some(LeaderLog { id: OLD, start: 0, end: 110 }),
            target_cut: None,
            reset: None,
            on_topic_recreated: OnTopicRecreated::Copy,
            on_data_loss: OnDataLoss::Continue,
        }
    }

    /// The position, where the map then ends, and what is reported.
    fn outcome(change: impl FnOnce(&mut PositionFacts)) -> Result<(i64, Option<i64>, Vec<IncidentKind>), ProblemKind> {
        let mut facts = settled();
        change(&mut facts);
        let StartPosition { progress, mut incidents, loss } = facts.validate().map_err(|blockage| blockage.kind)?;
        incidents.extend(loss.map_or(Ok(None), Loss::settle).map_err(|blockage| blockage.kind)?);
        let kinds = incidents.iter().map(|incident| incident.kind).collect();
        Ok((progress.position.offset, progress.map.runs.last().map(|run| run.source_end()), kinds))
    }

    fn target(id: Option<TopicId>, end: i64) -> Option<LeaderLog> {
        Some(LeaderLog { id, start: 0, end })
    }

    #[test]
    fn a_sound_position_is_kept_and_what_lies_past_it_is_left_to_compare() {
        let StartPosition { progress, incidents, .. } =
            PositionFacts { target: target(OLD, 150), ..settled() }.validate().unwrap();
        assert_eq!(
            (progress.position, progress.target_offset, incidents),
            (Position { offset: 100, epoch: 3 }, Some(110), vec![])
        );
    }

    #[test]
    fn a_new_topic_on_either_side_is_copied_from_the_start_or_held() {
        assert_eq!(outcome(|it| it.source.id = NEW), Ok((0, None, vec![IncidentKind::TopicRecreated])));
        assert_eq!(outcome(|it| it.target = target(NEW, 0)), Ok((0, Some(0), vec![IncidentKind::TopicRecreated])));
        assert_eq!(
            outcome(|it| (it.source.id, it.on_topic_recreated) = (NEW, OnTopicRecreated::Block)),
            Err(ProblemKind::TopicRecreated)
        );
    }

    #[test]
    fn without_ids_a_log_that_ends_early_in_the_same_epoch_is_a_new_topic() {
        let recreated = outcome(|it| {
            it.stored.iter_mut().flat_map(|stored| &mut stored.provenance).for_each(|it| it.source_id = None);
            (it.source.id, it.map.source_id, it.source_leader_epoch) = (None, None, 3);
            it.source_epoch_end = Some(Position { offset: 40, epoch: 3 });
        });
        assert_eq!(recreated, Ok((0, None, vec![IncidentKind::TopicRecreated])));
    }

    #[test]
    fn truncation_on_either_side_cuts_the_map_and_rewinds() {
        let at = |offset, epoch| Some(Position { offset, epoch });
        assert_eq!(
            outcome(|it| it.source_epoch_end = at(70, 3)),
            Ok((70, Some(70), vec![IncidentKind::SourceTruncated]))
        );
        assert_eq!(
            outcome(|it| it.source_epoch_end = at(90, 2)),
            Ok((0, Some(0), vec![IncidentKind::SourceTruncated]))
        );
        assert_eq!(
            outcome(|it| it.source_epoch_end = at(120, 2)),
            Ok((0, Some(0), vec![IncidentKind::SourceTruncated]))
        );
        assert_eq!(outcome(|it| it.target = target(OLD, 50)), Ok((40, Some(40), vec![IncidentKind::TargetTruncated])));
        assert_eq!(outcome(|it| it.target = target(OLD, 5)), Ok((0, None, vec![IncidentKind::TargetTruncated])));
    }

    #[test]
    fn a_leader_that_has_not_heard_of_the_copied_epoch_is_waited_out() {
        for leader_epoch in [2, 4] {
            let deposed = |it: &mut PositionFacts| {
                (it.source_leader_epoch, it.source_epoch_end, it.source.end) = (leader_epoch, None, 70)
            };
            assert_eq!(outcome(deposed), Err(ProblemKind::SourceUnavailable));
        }
    }

    #[test]
    fn a_target_that_was_refilled_is_compared_from_its_cut() {
        let refilled =
            |cut| PositionFacts { target: target(OLD, 150), target_cut: Some(cut), ..settled() }.validate().unwrap();
        let StartPosition { progress, incidents, .. } = refilled(50);
        assert_eq!(
            (progress.position.offset, progress.target_offset, incidents[0].kind),
            (40, Some(50), IncidentKind::TargetTruncated)
        );
        let StartPosition { progress, incidents, .. } = refilled(110);
        assert_eq!((progress.position.offset, progress.target_offset, incidents), (100, Some(110), vec![]));
    }

    #[test]
    fn retention_that_overtook_the_position_is_reported_or_holds_the_partition() {
        assert_eq!(outcome(|it| it.source.start = 100), Ok((100, Some(100), vec![])));
        assert_eq!(outcome(|it| it.source.start = 101), Ok((101, Some(100), vec![IncidentKind::DataLost])));
        assert_eq!(
            outcome(|it| (it.source.start, it.on_data_loss) = (101, OnDataLoss::Block)),
            Err(ProblemKind::DataLost)
        );
    }

    #[test]
    fn an_offset_without_our_header_is_obeyed_as_it_is() {
        let facts = PositionFacts {
            stored: Some(StoredPosition { next: 30, provenance: None }),
            target: target(OLD, 150),
            ..settled()
        };
        let StartPosition { progress, .. } = facts.validate().unwrap();
        assert_eq!((progress.position, progress.target_offset), (Position::at(30), Some(150)));
    }

    #[test]
    fn a_seek_is_obeyed_once_even_by_a_held_partition() {
        let seek = Seek { id: Uuid::from_u128(9), offset: 300, ..Seek::default() };
        let held = |it: &mut PositionFacts| {
            (it.seek, it.source.id, it.on_topic_recreated) = (Some(seek.clone()), NEW, OnTopicRecreated::Block)
        };
        assert_eq!(outcome(held), Ok((300, None, vec![IncidentKind::Seek])));
        assert_eq!(
            outcome(|it| (it.seek, it.map.seek) = (Some(seek.clone()), Some(seek.id))),
            Ok((100, Some(100), vec![]))
        );
    }

    #[test]
    fn a_seek_still_cuts_what_either_log_has_lost_out_of_the_map() {
        let seek = Some(Seek { id: Uuid::from_u128(9), offset: 300, ..Seek::default() });
        let diverged = Some(Position { offset: 70, epoch: 3 });
        assert_eq!(
            outcome(|it| (it.seek, it.source_epoch_end) = (seek.clone(), diverged)),
            Ok((300, Some(70), vec![IncidentKind::Seek]))
        );
        assert_eq!(
            outcome(|it| (it.seek, it.target_cut) = (seek.clone(), Some(50))),
            Ok((300, Some(40), vec![IncidentKind::Seek]))
        );
    }

    #[test]
    fn an_emptied_partition_translates_before_anything_is_copied() {
        let (source, map) = (LeaderLog { id: OLD, start: 70, end: 70 }, PartitionMap::default());
        let facts = PositionFacts { stored: None, reset: Some(70), source, map, target: target(OLD, 0), ..settled() };
        let runs = facts.validate().unwrap().progress.map.runs;
        assert_eq!([0, 70].map(|commit| runs.translate(commit)), [Some(Translation { offset: 0, exact: true }); 2]);
        assert_eq!(PositionFacts { reset: None, ..facts }.validate().unwrap_err().kind, ProblemKind::NoPosition);
    }
}
