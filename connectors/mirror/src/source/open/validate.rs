//! Holds a stored position against both logs, and decides where copying starts. It does no I/O.

use serde::Serialize;
use tain_kafka::TopicId;
use tain_kafka::reader::Position;

use super::loss::Loss;
use crate::offset_map::{PartitionMap, Provenance, Seek};
use crate::source::copy::{Blockage, Ledger, Reach};
use crate::source::{OnDataLoss, OnTopicRecreated};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Log {
    pub id: Option<TopicId>,
    pub start: i64,
    pub end: i64,
}

/// An entry of Connect's offsets topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    pub next: i64,
    pub provenance: Option<Provenance>,
}

#[derive(Clone, Debug)]
pub struct Facts {
    pub stored: Option<Stored>,
    pub map: PartitionMap,
    pub seek: Option<Seek>,
    pub source: Log,
    pub source_leader_epoch: i32,
    /// Where the stored leader epoch ends on the source. An earlier epoch says that the logs part at an unknown offset.
    pub source_epoch_end: Option<Position>,
    /// `None` where records scatter over topics.
    pub target: Option<Log>,
    /// From where the target has lost copies, if more than its end shows that.
    pub target_cut: Option<i64>,
    /// Where `auto.offset.reset` would start.
    pub reset: Option<i64>,
    pub on_topic_recreated: OnTopicRecreated,
    pub on_data_loss: OnDataLoss,
}

/// Something that happened to the data, which copying has gone on from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Incident {
    pub kind: &'static str,
    pub message: String,
    /// How many offsets were never copied.
    #[serde(skip)]
    pub lost: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Start {
    /// Its target offset is below the target's end if copies that were never committed may lie there.
    pub ledger: Ledger,
    pub incidents: Vec<Incident>,
    pub loss: Option<Loss>,
}

impl Incident {
    pub const DATA_LOST: &str = "data_lost";

    fn target_truncated(cut: i64, resume: i64) -> Self {
        let message =
            format!("the target's log was truncated at offset {cut}; copying again from source offset {resume}");
        Self { kind: "target_truncated", message, lost: 0 }
    }
}

impl Facts {
    pub fn validate(&self) -> Result<Start, Blockage> {
        let provenance = self.stored.and_then(|stored| stored.provenance);
        let mut start = Start { ledger: self.blank_ledger(provenance), incidents: Vec::new(), loss: None };
        let seek = self.seek.as_ref().filter(|seek| ![start.ledger.seek, self.map.seek].contains(&Some(seek.id)));
        match (seek, self.stored) {
            (Some(seek), _) => {
                let offset = seek.offset.clamp(self.source.start, self.source.end.max(self.source.start));
                (start.ledger.position, start.ledger.seek) = (Position::at(offset), Some(seek.id));
                start.note("seek", format!("going on from offset {offset}, as `tain seek` asked"));
                // The map must not keep records that the source has lost since the stored position.
                let copied = self.stored.zip(provenance).filter(|(_, it)| !is_replaced(it.source_id, self.source.id));
                let copied = copied.map(|(stored, it)| Position { offset: stored.next, epoch: it.source_epoch });
                if let Some(cut) = copied.and_then(|position| self.divergence(position)) {
                    start.ledger.map.runs.truncate_source(cut, self.source.end);
                }
                self.fit_map(&mut start.ledger);
            }
            (None, Some(Stored { next, provenance: Some(provenance) })) => self.resume(&mut start, next, provenance)?,
            (None, Some(Stored { next, .. })) if next > self.source.end => {
                self.recreated(
                    &mut start,
                    &format!("the source ends at {}, before the stored offset", self.source.end),
                )?;
            }
            (None, Some(Stored { next, .. })) => {
                start.ledger.position = Position::at(next);
                self.fit_map(&mut start.ledger);
            }
            (None, None) => {
                start.ledger.position = Position::at(self.reset.ok_or_else(no_position)?);
                self.fit_map(&mut start.ledger);
            }
        }
        self.pass_lost_records(&mut start);
        self.seed_map(&mut start.ledger);
        Ok(start)
    }

    fn blank_ledger(&self, provenance: Option<Provenance>) -> Ledger {
        let (source_id, target_id) = (self.source.id, self.target.and_then(|target| target.id));
        let mut map = PartitionMap { source_id, target_id, ..self.map.clone() };
        if is_replaced(self.map.source_id, source_id) || is_replaced(self.map.target_id, target_id) {
            map.runs.clear();
            map.source_epoch = None;
        }
        let seek = provenance.and_then(|provenance| provenance.seek).or(map.seek);
        let target_offset = self.target.map(|target| target.end);
        Ledger { target_offset, map, seek, ..Ledger::at(Position::at(self.source.start)) }
    }

    /// Goes on from a position of our own, which says what it was true of.
    fn resume(&self, start: &mut Start, next: i64, provenance: Provenance) -> Result<(), Blockage> {
        if is_replaced(provenance.source_id, self.source.id) {
            return self.recreated(start, "the source topic was deleted and made again");
        }
        if is_replaced(provenance.target_id, start.ledger.map.target_id) {
            return self.recreated(start, "the target topic was deleted and made again");
        }
        start.ledger.position = Position { offset: next, epoch: provenance.source_epoch };
        let mut comparable = provenance.target_offset;
        if let Some(cut) = self.divergence(start.ledger.position) {
            if self.source.id.is_some() && self.source_epoch_end.is_none() && provenance.source_epoch >= 0 {
                return Err(deposed_leader(provenance.source_epoch));
            }
            // Without an election a log does not diverge, and without ids nothing else shows a new topic.
            let no_election = self.source_epoch_end.is_none_or(|end| end.epoch == self.source_leader_epoch);
            if self.source.id.is_none() && no_election {
                return self.recreated(start, "the source's log is not the one that was copied");
            }
            start.ledger.map.runs.truncate_source(cut, self.source.end);
            start.ledger.move_to(Position::at(cut));
            comparable = None;
            let message =
                format!("the source's log was truncated at offset {cut}, after records up to {next} were copied");
            start.note("source_truncated", message + "; copying on from there");
        } else if self.source_epoch_end.is_none() {
            start.ledger.position.epoch = -1;
        }
        if let Some(target) = self.target {
            let cut = self.intact_until(target);
            start.ledger.landmark = provenance.landmark;
            if provenance.target_offset.is_some_and(|offset| offset > cut) {
                start.ledger.rewind_to_target(cut, self.source.start);
                start.incidents.push(Incident::target_truncated(cut, start.ledger.position.offset));
                // The cut may be a cautious one, with copies of ours behind it.
                comparable = comparable.and(Some(cut));
            }
            start.ledger.target_offset = comparable.or(Some(target.end));
        }
        self.fit_map(&mut start.ledger);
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

    fn recreated(&self, start: &mut Start, what: &str) -> Result<(), Blockage> {
        if self.on_topic_recreated == OnTopicRecreated::Block {
            let remedy = "choose a position with `tain seek`, or set tain.on.topic.recreated=copy";
            return Err(Blockage::new("topic_recreated", what).remedy(remedy));
        }
        start.ledger.map.runs.clear();
        start.ledger.move_to(Position::at(self.source.start));
        start.note("topic_recreated", format!("{what}; copying from the source's start"));
        Ok(())
    }

    fn intact_until(&self, target: Log) -> i64 {
        self.target_cut.map_or(target.end, |cut| cut.min(target.end))
    }

    /// The map may be ahead of the position, and so of a truncated target.
    fn fit_map(&self, ledger: &mut Ledger) {
        if let Some(target) = self.target {
            ledger.map.runs.cut_target(self.intact_until(target));
        }
    }

    fn pass_lost_records(&self, start: &mut Start) {
        let offsets = start.ledger.position.offset..self.source.start;
        if !offsets.is_empty() {
            start.ledger.position = Position::at(self.source.start);
            start.loss = Some(Loss { offsets, policy: self.on_data_loss });
        }
    }

    /// An empty run lets a partition translate before it has a copy (KAFKA-10048). It points at the
    /// target's end, so it is left out where another mirror may have copied past our position.
    fn seed_map(&self, ledger: &mut Ledger) {
        let Some(target) = self.target.filter(|target| ledger.target_offset == Some(target.end)) else { return };
        let next = ledger.position.offset;
        if target.start == target.end || next >= self.source.end {
            let from_the_start = next == self.source.start && ledger.map.runs.last().is_none() && self.stored.is_none();
            ledger.map.runs.skip(if from_the_start { 0 } else { next }..next, target.end);
        }
    }
}

impl Start {
    fn note(&mut self, kind: &'static str, message: String) {
        self.incidents.push(Incident { kind, message, lost: 0 });
    }
}

/// A cluster that gains ids in an upgrade still has the same topics.
fn is_replaced(then: Option<TopicId>, now: Option<TopicId>) -> bool {
    then.is_some() && then != now
}

/// One topic's epochs only rise, so a leader that has not got as far as the last copied record is out of date.
fn deposed_leader(epoch: i32) -> Blockage {
    Blockage::new("source_unavailable", format!("its leader has not heard of leader epoch {epoch}, which was copied"))
        .remedy("this ends once that broker reaches its controller; if the source was restored, use `tain seek`")
}

fn no_position() -> Blockage {
    Blockage::new("no_position", "it has no stored offset, and auto.offset.reset is none")
        .remedy("choose a position with `tain seek`, or set auto.offset.reset")
        .reach(Reach::ForGood)
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::offset_map::{Run, Translation};

    const OLD: Option<TopicId> = Some(Uuid::from_u128(1));
    const NEW: Option<TopicId> = Some(Uuid::from_u128(2));

    /// Source offsets 0 to 99 are committed as copied to target offsets 10 to 109, in leader epoch 3.
    fn settled() -> Facts {
        let mut map = PartitionMap { source_id: OLD, target_id: OLD, ..PartitionMap::default() };
        map.runs.copy(Run { scanned_from: 0, source: 0, target: 10, len: 100 });
        let provenance = Provenance {
            source_id: OLD,
            target_id: OLD,
            source_epoch: 3,
            target_offset: Some(110),
            ..Provenance::default()
        };
        Facts {
            stored: Some(Stored { next: 100, provenance: Some(provenance) }),
            map,
            seek: None,
            source: Log { id: OLD, start: 0, end: 500 },
            source_leader_epoch: 4,
            source_epoch_end: Some(Position { offset: 200, epoch: 3 }),
            target: Some(Log { id: OLD, start: 0, end: 110 }),
            target_cut: None,
            reset: None,
            on_topic_recreated: OnTopicRecreated::Copy,
            on_data_loss: OnDataLoss::Continue,
        }
    }

    /// The position, where the map then ends, and what is reported.
    fn outcome(change: impl FnOnce(&mut Facts)) -> Result<(i64, Option<i64>, Vec<&'static str>), &'static str> {
        let mut facts = settled();
        change(&mut facts);
        let Start { ledger, mut incidents, loss } = facts.validate().map_err(|blockage| blockage.kind)?;
        incidents.extend(loss.map_or(Ok(None), Loss::settle).map_err(|blockage| blockage.kind)?);
        let kinds = incidents.iter().map(|incident| incident.kind).collect();
        Ok((ledger.position.offset, ledger.map.runs.last().map(|run| run.source_end()), kinds))
    }

    fn target(id: Option<TopicId>, end: i64) -> Option<Log> {
        Some(Log { id, start: 0, end })
    }

    #[test]
    fn a_sound_position_is_kept_and_what_lies_past_it_is_left_to_compare() {
        let Start { ledger, incidents, .. } = Facts { target: target(OLD, 150), ..settled() }.validate().unwrap();
        assert_eq!(
            (ledger.position, ledger.target_offset, incidents),
            (Position { offset: 100, epoch: 3 }, Some(110), vec![])
        );
    }

    #[test]
    fn a_new_topic_on_either_side_is_copied_from_the_start_or_held() {
        assert_eq!(outcome(|it| it.source.id = NEW), Ok((0, None, vec!["topic_recreated"])));
        assert_eq!(outcome(|it| it.target = target(NEW, 0)), Ok((0, Some(0), vec!["topic_recreated"])));
        assert_eq!(
            outcome(|it| (it.source.id, it.on_topic_recreated) = (NEW, OnTopicRecreated::Block)),
            Err("topic_recreated")
        );
    }

    #[test]
    fn without_ids_a_log_that_ends_early_in_the_same_epoch_is_a_new_topic() {
        let recreated = outcome(|it| {
            it.stored.iter_mut().flat_map(|stored| &mut stored.provenance).for_each(|it| it.source_id = None);
            (it.source.id, it.map.source_id, it.source_leader_epoch) = (None, None, 3);
            it.source_epoch_end = Some(Position { offset: 40, epoch: 3 });
        });
        assert_eq!(recreated, Ok((0, None, vec!["topic_recreated"])));
    }

    #[test]
    fn truncation_on_either_side_cuts_the_map_and_rewinds() {
        let at = |offset, epoch| Some(Position { offset, epoch });
        assert_eq!(outcome(|it| it.source_epoch_end = at(70, 3)), Ok((70, Some(70), vec!["source_truncated"])));
        assert_eq!(outcome(|it| it.source_epoch_end = at(90, 2)), Ok((0, Some(0), vec!["source_truncated"])));
        assert_eq!(outcome(|it| it.source_epoch_end = at(120, 2)), Ok((0, Some(0), vec!["source_truncated"])));
        assert_eq!(outcome(|it| it.target = target(OLD, 50)), Ok((40, Some(40), vec!["target_truncated"])));
        assert_eq!(outcome(|it| it.target = target(OLD, 5)), Ok((0, None, vec!["target_truncated"])));
    }

    #[test]
    fn a_leader_that_has_not_heard_of_the_copied_epoch_is_waited_out() {
        for leader_epoch in [2, 4] {
            let deposed = |it: &mut Facts| {
                (it.source_leader_epoch, it.source_epoch_end, it.source.end) = (leader_epoch, None, 70)
            };
            assert_eq!(outcome(deposed), Err("source_unavailable"));
        }
    }

    #[test]
    fn a_target_that_was_refilled_is_compared_from_its_cut() {
        let refilled = |cut| Facts { target: target(OLD, 150), target_cut: Some(cut), ..settled() }.validate().unwrap();
        let Start { ledger, incidents, .. } = refilled(50);
        assert_eq!(
            (ledger.position.offset, ledger.target_offset, incidents[0].kind),
            (40, Some(50), "target_truncated")
        );
        let Start { ledger, incidents, .. } = refilled(110);
        assert_eq!((ledger.position.offset, ledger.target_offset, incidents), (100, Some(110), vec![]));
    }

    #[test]
    fn retention_that_overtook_the_position_is_reported_or_holds_the_partition() {
        assert_eq!(outcome(|it| it.source.start = 100), Ok((100, Some(100), vec![])));
        assert_eq!(outcome(|it| it.source.start = 101), Ok((101, Some(100), vec!["data_lost"])));
        assert_eq!(outcome(|it| (it.source.start, it.on_data_loss) = (101, OnDataLoss::Block)), Err("data_lost"));
    }

    #[test]
    fn an_offset_without_our_header_is_obeyed_as_it_is() {
        let facts =
            Facts { stored: Some(Stored { next: 30, provenance: None }), target: target(OLD, 150), ..settled() };
        let Start { ledger, .. } = facts.validate().unwrap();
        assert_eq!((ledger.position, ledger.target_offset), (Position::at(30), Some(150)));
    }

    #[test]
    fn a_seek_is_obeyed_once_even_by_a_held_partition() {
        let seek = Seek { id: Uuid::from_u128(9), offset: 300, ..Seek::default() };
        let held = |it: &mut Facts| {
            (it.seek, it.source.id, it.on_topic_recreated) = (Some(seek.clone()), NEW, OnTopicRecreated::Block)
        };
        assert_eq!(outcome(held), Ok((300, None, vec!["seek"])));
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
            Ok((300, Some(70), vec!["seek"]))
        );
        assert_eq!(
            outcome(|it| (it.seek, it.target_cut) = (seek.clone(), Some(50))),
            Ok((300, Some(40), vec!["seek"]))
        );
    }

    #[test]
    fn an_emptied_partition_translates_before_anything_is_copied() {
        let (source, map) = (Log { id: OLD, start: 70, end: 70 }, PartitionMap::default());
        let facts = Facts { stored: None, reset: Some(70), source, map, target: target(OLD, 0), ..settled() };
        let runs = facts.validate().unwrap().ledger.map.runs;
        assert_eq!([0, 70].map(|commit| runs.translate(commit)), [Some(Translation { offset: 0, exact: true }); 2]);
        assert_eq!(Facts { reset: None, ..facts }.validate().unwrap_err().kind, "no_position");
    }
}
