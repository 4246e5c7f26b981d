//! Which gaps between a map's runs may hold records that the flow did not write.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::contents::PartitionMap;
use super::run::Run;

/// Beyond this the oldest two ranges become one, which only makes more gaps suspect.
const MAX_RANGES: usize = if cfg!(test) { 4 } else { 32 };

/// The commit marker of the transaction that made the last copy. Each holds the target offset after that copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Marker {
    /// It comes there or later.
    Due(i64),
    Seen(i64),
}

impl PartitionMap {
    /// Notes what the target holds past the map when a partition is opened. No transaction of the flow is
    /// open then, so one offset after a transactional copy is its marker.
    pub fn note_tail(&mut self, tail: Range<i64>) {
        match self.marker {
            Some(Marker::Due(at) | Marker::Seen(at)) if tail.start == at && tail.end - at == 1 => {
                self.marker = Some(Marker::Seen(at));
            }
            _ => self.note_foreign(tail),
        }
    }

    /// Notes the gap that a copy at `target` leaves, unless it is only the flow's own commit `markers`.
    pub fn note_gap_before(&mut self, target: i64, markers: i64) {
        let ours = |end| markers.max((self.marker == Some(Marker::Seen(end))).into());
        if let Some(end) = self.runs.last().map(|run| run.target_end()).filter(|end| target - end > ours(*end)) {
            self.note_foreign(end..target);
        }
    }

    fn note_foreign(&mut self, mut range: Range<i64>) {
        if range.is_empty() {
            return;
        }
        while let Some(last) = self.foreign.pop_if(|last| last.end >= range.start) {
            range = last.start.min(range.start)..last.end.max(range.end);
        }
        self.foreign.push(range);
        if self.foreign.len() > MAX_RANGES {
            self.foreign[0].end = self.foreign.remove(1).end;
        }
    }

    /// The target offsets from `from` on that lie before a run and may hold others' records. A crash,
    /// an abort or a repeat leaves such a gap too, and only the log can tell them apart.
    pub fn foreign_gaps(&self, from: i64) -> impl Iterator<Item = Range<i64>> {
        let noted = self.foreign.last().map_or(0, |last| last.end);
        let runs = self.runs_from(from).take_while(move |_| from < noted);
        // The first copy replaces an empty first run, which may have pointed lower.
        let first = self.foreign.first().map_or(0, |first| first.start);
        let gaps = runs.scan(first, |end, run| Some(std::mem::replace(end, run.target_end())..run.target));
        let gaps = gaps.take_while(move |gap| gap.start < noted).map(move |gap| gap.start.max(from)..gap.end);
        gaps.filter(|gap| !gap.is_empty() && self.foreign.iter().any(|it| it.start < gap.end && gap.start < it.end))
    }

    /// How many mapped copies lie at or past the target offset `from`.
    pub fn copies_from(&self, from: i64) -> i64 {
        self.runs_from(from).map(|run| (run.target_end() - from).clamp(0, run.len)).sum()
    }

    /// Leaves packed the chunks that end before the run at or before `target`.
    fn runs_from(&self, target: i64) -> impl Iterator<Item = Run> {
        let (chunks, tail) = (&self.runs.chunks, &self.runs.tail);
        let passed = self.runs.chunk_of(|run| run.target <= target);
        chunks[passed..].iter().flat_map(|(_, chunk)| chunk.runs()).chain(tail.iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Entry {
        Copy,
        Marker,
        Foreign,
    }

    #[test]
    fn the_flows_own_marker_makes_no_gap_however_often_the_partition_is_opened() {
        let gap_after = |marker, end| {
            let mut map = PartitionMap { marker, ..PartitionMap::default() };
            map.runs.copy(Run { scanned_from: 0, source: 0, target: 0, len: 10 });
            (0..2).for_each(|_| map.note_tail(10..end));
            map.note_gap_before(end, 0);
            map.runs.copy(Run { scanned_from: 10, source: 10, target: end, len: 1 });
            map.foreign_gaps(0).next()
        };
        assert_eq!(gap_after(Some(Marker::Due(10)), 11), None);
        assert_eq!(gap_after(Some(Marker::Due(10)), 12), Some(10..12));
        assert_eq!([None, Some(Marker::Seen(4))].map(|marker| gap_after(marker, 11)), [Some(10..11), Some(10..11)]);
        assert_eq!(serde_json::to_string(&[Marker::Due(1), Marker::Seen(2)]).unwrap(), r#"[{"due":1},{"seen":2}]"#);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_foreign_record_lies_in_a_gap_and_markers_alone_make_none(
            entries in vec(prop::sample::select(&[Entry::Copy, Entry::Marker, Entry::Foreign][..]), 0..60),
            one_way: bool,
            from in 0..60_i64,
        ) {
            let between = entries.into_iter().filter(|entry| !one_way || *entry != Entry::Foreign);
            let log: Vec<_> = [Entry::Copy].into_iter().chain(between).chain([Entry::Copy]).collect();
            let (mut map, mut source, mut markers) = (PartitionMap::default(), 0, 0);
            for (target, entry) in (0..).zip(&log) {
                markers += i64::from(*entry == Entry::Marker);
                if *entry == Entry::Copy {
                    map.note_gap_before(target, std::mem::take(&mut markers));
                    map.runs.copy(Run { scanned_from: source, source, target, len: 1 });
                    source += 1;
                }
            }
            let gaps: Vec<_> = map.foreign_gaps(from).collect();
            let rest = || (0..).zip(&log).skip(from as usize);
            for (offset, entry) in rest().filter(|(_, entry)| **entry != Entry::Marker) {
                prop_assert_eq!(gaps.iter().any(|gap| gap.contains(&offset)), *entry == Entry::Foreign);
            }
            prop_assert!(!one_way || gaps.is_empty());
            prop_assert_eq!(map.copies_from(from) as usize, rest().filter(|(_, entry)| **entry == Entry::Copy).count());
        }
    }
}
