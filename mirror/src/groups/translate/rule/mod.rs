//! The one rule that places a group: its position on the other cluster is the lowest offset there that
//! holds a record it has not read. It is the lowest of three terms:
//!
//! 1. the first unread record that *went* there, by the forward map;
//! 2. the first unread record that *came* from there, by the opposite flow's map;
//! 3. the first *local* record there that never came over, at or past the group's last commit there.
//!
//! The rule knows no direction: "here" is the cluster that the group leaves. It does no I/O.

#[cfg(test)]
mod tests;

use std::ops::Range;

use super::untranslated::Untranslated;
use crate::flow::Side;
use crate::state::map::{Inexact, PartitionMap, PlacedOffset, Run, Runs};

/// Either map may trail its flow.
#[derive(Clone, Copy, Default)]
pub(crate) struct PlacementFacts<'a> {
    /// The group's commit here.
    pub commit: i64,
    /// What Java's records say of a commit that the forward map lacks.
    pub by_java: Option<i64>,
    /// From here to there.
    pub forward: Option<&'a PartitionMap>,
    /// The forward flow has stopped, and its map holds every copy.
    pub forward_is_final: bool,
    /// From there to here.
    pub opposite: Option<&'a PartitionMap>,
    /// The opposite flow has stopped, and its map holds every copy.
    pub opposite_is_final: bool,
    /// A third cluster feeds the partition there, so what the opposite flow passes over may be records.
    pub others_feed: bool,
    /// The group's last commit there. One that Tain made by this rule stands for the group's own before it.
    pub commit_there: Option<i64>,
    /// Offsets there that are known to hold no local record, in rising order.
    pub blanks: &'a [Range<i64>],
    /// Where the log there ends, if that is known.
    pub log_end: Option<i64>,
    /// Waives the third term.
    pub ignore_local: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RuleAnswer {
    pub offset: i64,
    pub inexact: Option<Inexact>,
    /// The offsets that hold the group back by the third term. A map says only that they may hold records.
    pub local: Option<Range<i64>>,
}

/// What one map says.
#[derive(Clone, Copy)]
struct Term {
    offset: i64,
    doubt: Option<Inexact>,
    /// The group has read every record in the map.
    is_spent: bool,
}

/// A map that has runs, with its first and its last.
#[derive(Clone, Copy)]
struct Map<'a> {
    whole: &'a PartitionMap,
    runs: &'a Runs,
    first: Run,
    last: Run,
}

impl<'a> Map<'a> {
    fn of(map: Option<&'a PartitionMap>) -> Option<Self> {
        let (whole, runs) = map.map(|map| (map, &map.runs))?;
        Some(Self { whole, runs, first: runs.first()?, last: runs.last()? })
    }

    fn copies_in(&self, side: Side, offsets: Range<i64>) -> i64 {
        (self.runs.copies_before(side, offsets.end) - self.runs.copies_before(side, offsets.start)).max(0)
    }

    /// The target offset before which it holds every copy that its flow has made. A copy that lies before
    /// a record was made before the `other` flow took that record, so the map has it once it has passed the echo.
    fn whole_up_to(&self, other: Self) -> i64 {
        other.runs.source_after_copies_before(self.last.source_end()).unwrap_or(0).max(self.last.target_end())
    }

    /// Whether these offsets of its target hold nothing but its copies and their markers.
    fn wrote_all(&self, offsets: Range<i64>) -> bool {
        let is_foreign = self.whole.foreign_gaps(offsets.start).next().is_some_and(|gap| gap.start < offsets.end);
        self.first.target <= offsets.start && offsets.end <= self.last.target_end() && !is_foreign
    }
}

pub(crate) fn place(facts: &PlacementFacts<'_>) -> Result<RuleAnswer, Untranslated> {
    match (Map::of(facts.forward), Map::of(facts.opposite)) {
        (Some(forward), opposite) => facts.by_both(forward, opposite),
        (None, Some(opposite)) => Ok(facts.by_opposite(opposite)),
        (None, None) => {
            let must_wait = facts.forward.is_some_and(PartitionMap::awaits_two_way_run);
            let offset = facts.by_java.filter(|_| !must_wait).ok_or(Untranslated::NotCopied)?;
            Ok(RuleAnswer { offset, inexact: Some(Inexact::CopiedByJava), local: None })
        }
    }
}

/// Moves an earlier answer that was ahead of the copy on, over the copies that `forward` has gained since. It needs
/// no opposite map, which is lost with the cluster here.
pub(crate) fn follow_copy(earlier: PlacedOffset, commit: i64, forward: &PartitionMap) -> PlacedOffset {
    let followed = || {
        let forward = Map::of(Some(forward)).filter(|_| earlier.inexact == Some(Inexact::AheadOfCopy))?;
        let found = forward.runs.translate(commit).filter(|found| found.offset > earlier.offset)?;
        // An echo that the group read last may have its original behind the copies.
        let ends_in_a_copy = forward.copies_in(Side::Source, commit.saturating_sub(1)..commit) == 1;
        let is_exact = found.exact && ends_in_a_copy && !forward.runs.has_repeats(commit, found.offset);
        let doubt = match found.exact {
            false if commit > forward.last.source_end() => Inexact::AheadOfCopy,
            true if !ends_in_a_copy => Inexact::PastOppositeMap,
            _ => Inexact::Coarse,
        };
        let position_there = PlacedOffset { offset: found.offset, inexact: (!is_exact).then_some(doubt) };
        forward.wrote_all(earlier.offset..found.offset).then_some(position_there)
    };
    followed().unwrap_or(earlier)
}

impl PlacementFacts<'_> {
    fn by_opposite(&self, opposite: Map<'_>) -> RuleAnswer {
        if self.commit < opposite.first.target {
            // Another mirror may have brought over what lies before the map.
            return RuleAnswer { offset: 0, inexact: Some(Inexact::Coarse), local: None };
        }
        let Term { offset, doubt, .. } = self.by_reverse_map(opposite);
        // The opposite flow passes over a third cluster's records, which may have reached the group in another order.
        let passed = self.commit_there.unwrap_or(0).max(opposite.first.scanned_from)..offset;
        let passed = (self.others_feed && !self.ignore_local).then_some(passed);
        if let Some(local) = passed.and_then(|passed| self.unsettled(passed, Some(opposite))) {
            let inexact = match opposite.copies_in(Side::Source, local.start..offset) {
                0 => Inexact::Coarse,
                rereads => Inexact::LocalRecords { rereads },
            };
            return RuleAnswer { offset: local.start, inexact: Some(inexact), local: Some(local) };
        }
        let trails = self.is_past(opposite) && self.log_end.is_none_or(|end| end > offset);
        RuleAnswer { offset, inexact: doubt.or(trails.then_some(Inexact::PastOppositeMap)), local: None }
    }

    fn by_both(&self, forward: Map<'_>, opposite: Option<Map<'_>>) -> Result<RuleAnswer, Untranslated> {
        let by_forward_map = self.by_forward_map(forward, opposite)?;
        let by_reverse_map = opposite.map(|opposite| self.by_reverse_map(opposite));
        let unread = by_reverse_map
            .filter(|by_reverse_map| !by_reverse_map.is_spent)
            .map_or(i64::MAX, |by_reverse_map| by_reverse_map.offset);
        let mapped = match opposite.filter(|_| by_forward_map.is_spent) {
            Some(opposite) => self.step_past_originals(by_forward_map.offset, unread, forward, opposite),
            None => by_forward_map.offset,
        };
        let local = self.first_local(forward, opposite, mapped.min(unread));
        let offset = local.as_ref().map_or(mapped.min(unread), |local| local.start);

        let again = |map: Map<'_>, side, term: Term| map.copies_in(side, offset..term.offset);
        let rereads = again(forward, Side::Target, by_forward_map)
            + opposite
                .zip(by_reverse_map)
                .map_or(0, |(opposite, by_reverse_map)| again(opposite, Side::Source, by_reverse_map));
        let inexact = match rereads {
            1.. if local.is_some() => Some(Inexact::LocalRecords { rereads }),
            1.. => Some(Inexact::Interleaved { rereads }),
            _ => {
                let doubt = by_forward_map.doubt.or(by_reverse_map.and_then(|by_reverse_map| by_reverse_map.doubt));
                doubt.or_else(|| self.uncounted(offset, by_forward_map, forward, opposite))
            }
        };
        Ok(RuleAnswer { offset, inexact, local })
    }

    /// The first term.
    fn by_forward_map(&self, forward: Map<'_>, opposite: Option<Map<'_>>) -> Result<Term, Untranslated> {
        let Map { runs, first, last, .. } = forward;
        let only_echoes = |offsets| opposite.is_some_and(|opposite| opposite.wrote_all(offsets));
        let (offset, doubt) = match (runs.translate(self.commit), self.by_java) {
            (Some(found), _) if found.exact => (found.offset, None),
            (Some(found), Some(offset)) if self.commit > last.source_end() && offset > found.offset => {
                (offset, Some(Inexact::CopiedByJava))
            }
            (Some(found), _) if self.commit > last.source_end() => {
                (found.offset, (!only_echoes(last.source_end()..self.commit)).then_some(Inexact::AheadOfCopy))
            }
            (Some(found), by_java) => {
                let hole = runs.hole_at(self.commit).unwrap_or_default();
                // An answer outside the hole is of another copy of the range.
                let by_java = by_java.filter(|offset| hole.start < *offset && *offset <= hole.end);
                by_java.map_or((found.offset, Some(Inexact::Coarse)), |offset| (offset, Some(Inexact::CopiedByJava)))
            }
            (None, _) if only_echoes(self.commit..first.scanned_from) => (first.target, None),
            // Whatever Java's records say, the group has read nothing that Tain copied.
            (None, Some(offset)) => (offset.min(first.target), Some(Inexact::CopiedByJava)),
            (None, None) => return Err(Untranslated::BeforeCopy(first.scanned_from)),
        };
        Ok(Term { offset, doubt, is_spent: offset == last.target_end() })
    }

    /// The second term.
    fn by_reverse_map(&self, opposite: Map<'_>) -> Term {
        let back = opposite.runs.translate_back(self.commit);
        let offset = back.map_or(opposite.first.source, |back| back.offset);
        let doubt = back.is_some_and(|back| !back.exact).then_some(Inexact::Coarse);
        Term { offset, doubt, is_spent: offset == opposite.last.source_end() }
    }

    /// The third term, if it lies `below` the others.
    fn first_local(&self, forward: Map<'_>, opposite: Option<Map<'_>>, below: i64) -> Option<Range<i64>> {
        if self.ignore_local {
            return None;
        }
        let from = self.commit_there.unwrap_or(0);
        let (scanned_from, scanned_to) = opposite.map_or((0, 0), |it| (it.first.scanned_from, it.last.source_end()));
        // What the opposite flow has passed over is markers, echoes, or records that it was told to leave.
        let settled = if self.others_feed { 0..0 } else { scanned_from..scanned_to };
        let gaps_in = |within: Range<i64>| {
            let gaps = forward.whole.foreign_gaps(within.start).take_while(move |gap| gap.start < within.end);
            gaps.map(move |gap| gap.start.max(within.start)..gap.end.min(within.end))
        };
        // Records from before the forward map count only if they may still come over.
        let is_two_way = opposite.is_some() || forward.whole.may_be_two_way;
        let awaited = is_two_way.then(|| settled.end.max(from)..forward.first.target.min(below));
        let candidates = gaps_in(from..settled.start.min(below)).chain(gaps_in(from.max(settled.end)..below));
        let unsettled = |range| self.unsettled(range, opposite);
        let found = [awaited.and_then(unsettled), candidates.filter_map(unsettled).next()];
        found.into_iter().flatten().min_by_key(|range| range.start)
    }

    /// What is left of `range` from its first offset that is neither blank nor came over.
    fn unsettled(&self, mut range: Range<i64>, opposite: Option<Map<'_>>) -> Option<Range<i64>> {
        while !range.is_empty() {
            let blank = self.blanks.get(self.blanks.partition_point(|blank| blank.end <= range.start)).cloned();
            let run = opposite.and_then(|opposite| opposite.runs.copied_from(range.start).next());
            let known = blank.into_iter().chain(run.map(|run| run.source..run.source_end()));
            match known.min_by_key(|known| known.start) {
                Some(known) if known.start <= range.start => range.start = known.end,
                next => return Some(range.start..next.map_or(range.end, |next| next.start.min(range.end))),
            }
        }
        None
    }

    /// Goes on from the forward map's end, until `limit` or an offset that may hold a copy which that map lacks.
    fn step_past_originals(&self, mut offset: i64, limit: i64, forward: Map<'_>, opposite: Map<'_>) -> i64 {
        if offset >= opposite.first.scanned_from && !self.others_feed {
            let whole_up_to =
                if self.forward_is_final { opposite.last.source_end() } else { forward.whole_up_to(opposite) };
            offset = offset.max(whole_up_to);
        }
        for run in opposite.runs.copied_from(offset) {
            if run.source > offset || offset >= limit {
                break;
            }
            offset = run.source_end();
        }
        offset
    }

    /// Why the group may have read records from `offset` on that neither map counts.
    fn uncounted(
        &self,
        offset: i64,
        by_forward_map: Term,
        forward: Map<'_>,
        opposite: Option<Map<'_>>,
    ) -> Option<Inexact> {
        let is_held = offset < by_forward_map.offset;
        let crosses_hole = is_held && forward.runs.translate_back(offset).is_some_and(|back| !back.exact);
        if crosses_hole || ((is_held || by_forward_map.is_spent) && forward.runs.has_repeats(self.commit, offset)) {
            return Some(Inexact::Coarse);
        }
        let (whole_up_to, scanned_to) = match opposite {
            Some(opposite) if self.is_past(opposite) => (opposite.whole_up_to(forward), opposite.last.source_end()),
            None if forward.whole.may_be_two_way => (forward.first.scanned_from, 0),
            _ => return None,
        };
        let beyond = whole_up_to..self.commit;
        let all_went = forward.copies_in(Side::Source, beyond.clone()) >= beyond.end - beyond.start;
        let unmapped_from = offset.max(scanned_to);
        let has_more =
            self.log_end.map_or(opposite.is_some(), |end| end > unmapped_from.max(forward.last.target_end()))
                || unmapped_from < forward.first.target
                || forward.whole.foreign_gaps(unmapped_from).next().is_some();
        (!all_went && has_more).then_some(Inexact::PastOppositeMap)
    }

    fn is_past(&self, opposite: Map<'_>) -> bool {
        !self.opposite_is_final && self.commit > opposite.last.target_end()
    }
}
