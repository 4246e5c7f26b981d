//! A worker that died with its source has made copies that its map lacks. Only their contents tell
//! whether the source still has their originals.

use std::ops::Range;

use tain_kafka::Error;

use crate::operations::admin::{Expected, RecordAuthor, RecordSource, TopicKind, Transforms};
use crate::state::map::Run;

/// The copies follow the map's end closely, and behind them may lie days of local records.
const OTHERS_IN_A_ROW: usize = 100_000;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct LinedUp {
    /// The source offset after the last original that has a copy.
    pub copied_to: i64,
    /// The target offset of the first copy that has no original.
    pub lost_from: Option<i64>,
    /// What the map lacks. `None` unless each copy has found its original.
    pub runs: Option<Vec<Run>>,
    /// The target's cleaner may have been among the copies, so that the mirror will not know them, and makes them again.
    pub was_cleaned: bool,
}

/// Each log comes with its offsets past the map's end.
pub(super) async fn line_up<L: RecordSource>(
    (mut source, mut originals): (L, Range<i64>),
    (mut target, mut copies): (L, Range<i64>),
    transforms: Option<&Transforms>,
    kind: TopicKind,
    local_only: bool,
) -> Result<LinedUp, Error> {
    let mut lined_up = LinedUp { copied_to: originals.start, lost_from: None, runs: None, was_cleaned: false };
    let mut runs = Vec::<Run>::new();
    let is_original = |author| author == RecordAuthor::Local || (author == RecordAuthor::Elsewhere && !local_only);
    // Since the last match: how many copies the target's cleaner may have taken, and whether the source has a gap.
    let (mut room, mut has_gap) = (0, false);
    loop {
        let next = copies.start;
        let is_missing = next < copies.end && target.first_in(copies.clone()).await?.is_none_or(|it| it.offset > next);
        lined_up.was_cleaned |= kind.is_compacted && is_missing;
        if !advance_to(&mut target, &mut copies, |author| author == RecordAuthor::Counterpart).await? {
            return Ok(LinedUp { runs: Some(runs), ..lined_up });
        }
        let (from, has_original) = (originals.start, advance_to(&mut source, &mut originals, is_original).await?);
        let original = if has_original { source.first_in(originals.clone()).await? } else { None };
        let Some(copy) = target.first_in(copies.clone()).await? else { return Ok(lined_up) };
        (room, has_gap) = (room + copy.offset - next, has_gap || originals.start > from);
        // The cleaner rewrites a tombstone's batch before it takes anything.
        lined_up.was_cleaned |= kind.is_compacted && copy.fields().is_ok_and(|it| it.value.is_none());
        match original.map(|original| Expected::of(original, transforms)) {
            Some(Expected::Nothing) if lined_up.copied_to == from => lined_up.copied_to = originals.start + 1,
            Some(Expected::Nothing) => {}
            Some(expected) if expected.mismatch(&copy, !kind.restamps).is_none() => {
                let run =
                    Run { scanned_from: lined_up.copied_to, source: originals.start, target: copy.offset, len: 1 };
                match runs.last_mut().filter(|it| (it.source_end(), it.target_end()) == (run.source, run.target)) {
                    Some(last) => last.len += 1,
                    None => runs.push(run),
                }
                (copies.start, lined_up.copied_to, room, has_gap) = (copy.offset + 1, run.source_end(), 0, false);
            }
            // Copies are made in order, so this one had its copy if a later one matches.
            Some(_) if kind.is_compacted && room > 0 => room -= 1,
            // The source's cleaner may have taken it, and it must not come back behind a newer value.
            Some(_) if kind.is_compacted && has_gap => return Ok(lined_up),
            None if kind.is_compacted && has_gap && lined_up.copied_to < from => return Ok(lined_up),
            _ => return Ok(LinedUp { lost_from: Some(copy.offset), ..lined_up }),
        }
        originals.start += 1;
    }
}

/// Makes `offsets` start at the next record whose author `is_wanted`. False if there is no such record.
async fn advance_to(
    log: &mut impl RecordSource,
    offsets: &mut Range<i64>,
    is_wanted: impl Fn(RecordAuthor) -> bool,
) -> Result<bool, Error> {
    for _ in 0..OTHERS_IN_A_ROW {
        let Some(offset) = log.first_in(offsets.clone()).await?.map(|record| record.offset) else { break };
        offsets.start = offset;
        if is_wanted(log.author(offset)) {
            return Ok(true);
        }
        offsets.start += 1;
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::operations::admin::memory_log::MemoryLog;

    /// A capital letter is a copy of the small one, a dot an offset without a record, and a digit a third
    /// cluster's record, which the flow leaves.
    fn lined_up(source: &str, target: &str, is_compacted: bool) -> (i64, Option<i64>) {
        let [source, target] = [source, target].map(|letters| {
            let mut log = MemoryLog::default();
            for letter in letters.chars() {
                match letter {
                    '.' => log.end += 1,
                    '0'..='9' => _ = log.push(&letter.to_string(), RecordAuthor::Elsewhere),
                    'A'..='Z' => _ = log.push(&letter.to_lowercase().to_string(), RecordAuthor::Counterpart),
                    _ => _ = log.push(&letter.to_string(), RecordAuthor::Local),
                }
            }
            log
        });
        let outcome = line_up(
            (&source, 0..source.end),
            (&target, 0..target.end),
            None,
            TopicKind { is_compacted, restamps: false },
            true,
        );
        let LinedUp { copied_to, lost_from, .. } = outcome.now_or_never().unwrap().unwrap();
        (copied_to, lost_from)
    }

    #[test]
    fn a_copy_is_lost_where_the_source_ends_or_holds_another_record() {
        assert_eq!(lined_up("a.bcd", "AxBy", false), (3, None));
        assert_eq!(lined_up("a1b", "A2B1", false), (3, None));
        assert_eq!(lined_up("a", "ABCx", false), (1, Some(1)));
        assert_eq!(lined_up("anew", "ABCx", false), (1, Some(1)));
        assert_eq!(lined_up("aBC", "ABCx", false), (1, Some(1)), "a rerun must find the same");
        assert_eq!([lined_up("a.c", "ABC", true), lined_up("an", "ABC", true)], [(1, None), (1, Some(1))]);
    }

    #[test]
    fn a_copy_that_the_targets_cleaner_has_taken_makes_no_later_one_count_as_lost() {
        assert_eq!([lined_up("abcde", ".BCDx", true), lined_up("abcde", "A..Dx", true)], [(4, None); 2]);
        assert_eq!(lined_up("abcde", "ABC.x", true), (3, None));
        assert_eq!([lined_up("anew", "A.CD", true), lined_up("an", "A.CD", true)], [(1, Some(2)); 2]);
        assert_eq!(lined_up("abc", "A.C", false), (1, Some(2)));
    }
}
