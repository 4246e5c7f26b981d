//! Compares one source partition with its copy. It does no I/O of its own, and keeps no record.
//!
//! Where the map has a run, each record is held against the one at its mapped offset. Elsewhere
//! (another mirror copied it, or the map was thinned or has not been stored yet) the source's records
//! must turn up on the target in order, with any others between them.

use std::ops::Range;

use tain_kafka::Error;
use tain_kafka::batch::RawRecord;

use super::equal_offsets::EqualOffsets;
use super::report::{Difference, Tally};
use crate::operations::admin::{Expected, RecordAuthor, RecordSource, TopicKind, Transforms};
use crate::operations::equal_offsets::is_filler;
use crate::state::map::{Run, is_filler_tombstone};

#[derive(Clone, Default)]
pub(super) struct ComparisonRules {
    pub source: TopicKind,
    pub target: TopicKind,
    /// The flow drops every copy, and not only those that came from its target.
    pub local_only: bool,
    pub transforms: Option<Transforms>,
    pub equal_offsets: Option<EqualOffsets>,
    /// The source is the flow's target, whose filler is not copied back.
    pub is_reverse: bool,
}

impl ComparisonRules {
    /// Filler outlasts `tain.offsets=same`, so it is looked for in any copy.
    fn is_filler(&self, on_target: &RawRecord<'_>) -> bool {
        is_filler(on_target, self.target.restamps && self.equal_offsets.is_some())
    }

    fn is_left_behind(&self, on_source: &RawRecord<'_>) -> bool {
        self.is_reverse && is_filler(on_source, false)
    }
}

/// The source may have filler too, from a restore or from a flow before this one. Its copy matches, and still shows.
fn filler_count(copy: &RawRecord<'_>) -> u64 {
    u64::from(copy.fields().is_ok_and(|fields| is_filler_tombstone(&fields)))
}

pub(super) struct Comparison<'a, L> {
    pub source: L,
    pub target: L,
    pub rules: &'a ComparisonRules,
    pub tally: &'a mut Tally,
    /// Is told each source offset that is reached.
    pub reached: &'a mut (dyn FnMut(i64) + Send),
}

/// What looking for a record among some target offsets came to.
enum Search {
    Found {
        at: i64,
        /// Of the records before it.
        passed: Tally,
    },
    /// With how many of them may be copies.
    NotAmong(u64),
}

impl<L: RecordSource> Comparison<'_, L> {
    /// Checks the source's `offsets`. Everything that the target held at `target_end` is counted.
    pub async fn run(
        &mut self,
        runs: impl Iterator<Item = Run>,
        offsets: Range<i64>,
        target_end: i64,
    ) -> Result<(), Error> {
        let (mut source, source_end, mut target) = (offsets.start, offsets.end, 0);
        for run in runs {
            if run.scanned_from >= source_end {
                break;
            }
            target = self.unmapped(source..run.scanned_from, target..run.target, false).await?;
            self.count_only_on_target(target..run.target).await?;
            self.never_copied(run.scanned_from..run.source.min(source_end)).await?;
            let len = run.len.min(source_end - run.source).max(0);
            self.mapped(Run { len, ..run }).await?;
            (source, target) = (run.source_end(), run.target_end());
        }
        // Padding grows faster than it can be searched, and no copy lies in it.
        let is_padding = self.rules.equal_offsets.is_some_and(|it| it.unmapped_from.max(target_end) < offsets.start);
        let search_end = if is_padding { target_end } else { i64::MAX };
        target = self.unmapped(source..source_end, target..search_end, true).await?;
        self.count_only_on_target(target..target_end).await
    }

    async fn mapped(&mut self, run: Run) -> Result<(), Error> {
        let (Self { source, target, rules, tally, reached }, shift) = (self, run.target - run.source);
        let mut from = run.source;
        loop {
            let original = source.first_in(from..run.source_end()).await?;
            let copy = target.first_in(from + shift..run.target_end()).await?;
            let places = original.iter().map(|it| it.offset).chain(copy.map(|it| it.offset - shift));
            let Some(source_offset) = places.min() else { return Ok(()) };
            let target_offset = source_offset + shift;
            let original = original.filter(|it| it.offset == source_offset);
            let copy = copy.filter(|it| it.offset == target_offset);
            if let Some(equal_offsets) = rules.equal_offsets.filter(|_| copy.is_some()) {
                equal_offsets.note_copy(tally, source_offset, target_offset);
            }
            match (original, copy) {
                (Some(original), Some(copy)) => {
                    match Expected::of(original, rules.transforms.as_ref()).mismatch(&copy, !rules.target.restamps) {
                        None => (tally.matched, tally.filler) = (tally.matched + 1, tally.filler + filler_count(&copy)),
                        // Where offsets are kept, the map also covers what a restore has taken the other way, as it was.
                        Some(_)
                            if rules.equal_offsets.is_some_and(|it| target_offset < it.restored_to)
                                && Expected::Same(original).mismatch(&copy, !rules.target.restamps).is_none() =>
                        {
                            tally.matched += 1
                        }
                        Some(_) if rules.is_filler(&copy) => {
                            tally.filler += 1;
                            tally.note(Difference::Missing { source_offset, target_offset: None });
                        }
                        Some(field) => tally.note(Difference::Changed { source_offset, target_offset, field }),
                    }
                }
                (Some(original), None) if rules.is_left_behind(&original) => {}
                (None, Some(copy)) if rules.is_filler(&copy) => tally.filler += 1,
                (Some(_), None) => {
                    let compacted = rules.target.is_compacted && target_offset < target.log_end();
                    if compacted || target_offset < target.log_start() {
                        tally.removed_on_target += 1;
                    } else {
                        tally.note(Difference::Missing { source_offset, target_offset: Some(target_offset) });
                    }
                }
                (None, _) => {
                    if rules.source.is_compacted || source_offset < source.log_start() {
                        tally.only_on_target += 1;
                    } else {
                        tally.note(Difference::Extra { source_offset, target_offset });
                    }
                }
            }
            from = source_offset + 1;
            reached(from);
        }
    }

    /// The map says that `offsets` hold nothing to copy.
    async fn never_copied(&mut self, offsets: Range<i64>) -> Result<(), Error> {
        let missing = |source_offset| Difference::Missing { source_offset, target_offset: None };
        self.for_each_original(offsets, |tally, offset| tally.note(missing(offset))).await
    }

    /// Returns the target offset after the last copy that it found.
    async fn unmapped(&mut self, mut source: Range<i64>, mut target: Range<i64>, is_tail: bool) -> Result<i64, Error> {
        let mut lost_its_start = target.start < self.target.log_start().min(target.end);
        while let Some((offset, search)) = self.find_next(source.clone(), target.clone()).await? {
            match search {
                Some(Search::Found { at, passed }) => {
                    self.tally.matched += 1;
                    self.tally.local += passed.local;
                    self.tally.only_on_target += passed.only_on_target;
                    self.tally.filler += passed.filler;
                    self.rules.equal_offsets.inspect(|it| it.note_copy(self.tally, offset, at));
                    (target.start, lost_its_start) = (at + 1, false);
                }
                Some(Search::NotAmong(others)) => {
                    source.start = offset;
                    if lost_its_start
                        && let Some(first) = self.original_of_first(source.clone(), target.clone()).await?
                    {
                        self.for_each_original(offset..first, |tally, _| tally.removed_on_target += 1).await?;
                        (source.start, lost_its_start) = (first, false);
                        continue;
                    }
                    self.give_up(source, others, lost_its_start, is_tail).await?;
                    break;
                }
                None => self.tally.filtered += 1,
            }
            source.start = offset + 1;
            (self.reached)(source.start);
        }
        Ok(target.start)
    }

    /// The first of `source` is not on the target, which has `others` left where it should be. Searching
    /// those again for each later record would take for ever.
    async fn give_up(&mut self, source: Range<i64>, others: u64, expired: bool, is_tail: bool) -> Result<(), Error> {
        let (first, behind) = (source.start, is_tail && others == 0);
        let excused = !behind && (expired || self.rules.target.is_compacted);
        self.for_each_original(source, |tally, source_offset| {
            if behind {
                tally.note(Difference::Behind { source_offset });
            } else if !excused && (others == 0 || source_offset == first) {
                tally.note(Difference::Missing { source_offset, target_offset: None });
            } else {
                tally.unchecked += 1;
            }
        })
        .await
    }

    /// The offset of the first record in `source`, and the search for its copy, unless it should have none.
    async fn find_next(
        &mut self,
        mut source: Range<i64>,
        mut target: Range<i64>,
    ) -> Result<Option<(i64, Option<Search>)>, Error> {
        self.tally.echoes += self.pass_echoes(&mut source).await?;
        let Some(original) = self.source.first_in(source).await? else { return Ok(None) };
        let expected = Expected::of(original, self.rules.transforms.as_ref());
        if matches!(expected, Expected::Nothing) {
            return Ok(Some((original.offset, None)));
        }
        let (rules, own, mut passed) = (self.rules, original.offset, Tally::default());
        let is_copy = |copy: &RawRecord<'_>| expected.mismatch(copy, !rules.target.restamps).is_none();
        let mut may_be_later = rules.equal_offsets.is_some() && self.tally.first_unequal.is_none();
        let mut not_before = 0;
        while let Some(copy) = self.target.first_in(target.clone()).await? {
            let (at, mut is_found) = (copy.offset, copy.offset >= not_before && is_copy(&copy));
            let (is_filler, found_filler) =
                if is_found { (false, filler_count(&copy)) } else { (rules.is_filler(&copy), 0) };
            let author = self.target.author(at);
            // The source may have shed an earlier record that is just like this one.
            if is_found
                && at < own
                && target.contains(&own)
                && std::mem::take(&mut may_be_later)
                && self.target.first_in(own..own + 1).await?.is_some_and(|it| is_copy(&it))
            {
                (is_found, not_before) = (false, own);
            }
            if is_found {
                passed.filler += found_filler;
                return Ok(Some((own, Some(Search::Found { at, passed }))));
            }
            passed.count_unmatched(author, is_filler);
            target.start = at + 1;
        }
        Ok(Some((own, Some(Search::NotAmong(passed.only_on_target)))))
    }

    /// Lines the logs up where the target's retention is ahead of the source's.
    async fn original_of_first(
        &mut self,
        mut source: Range<i64>,
        mut target: Range<i64>,
    ) -> Result<Option<i64>, Error> {
        let rules = self.rules;
        while let Some((offset, is_filler)) =
            self.target.first_in(target.clone()).await?.map(|it| (it.offset, rules.is_filler(&it)))
            && (is_filler || self.target.author(offset) == RecordAuthor::Local)
        {
            target.start = offset + 1;
        }
        let Some(copy) = self.target.first_in(target).await? else { return Ok(None) };
        while let Some(original) = self.source.first_in(source.clone()).await? {
            let expected = Expected::of(original, self.rules.transforms.as_ref());
            if expected.mismatch(&copy, !self.rules.target.restamps).is_none() {
                return Ok(Some(original.offset));
            }
            source.start = original.offset + 1;
        }
        Ok(None)
    }

    /// Calls `count` for each record in `offsets` that should have a copy.
    async fn for_each_original(
        &mut self,
        mut offsets: Range<i64>,
        mut count: impl FnMut(&mut Tally, i64),
    ) -> Result<(), Error> {
        loop {
            self.tally.echoes += self.pass_echoes(&mut offsets).await?;
            let Some(original) = self.source.first_in(offsets.clone()).await? else { return Ok(()) };
            match Expected::of(original, self.rules.transforms.as_ref()) {
                Expected::Nothing => self.tally.filtered += 1,
                _ => count(self.tally, original.offset),
            }
            offsets.start = original.offset + 1;
            (self.reached)(offsets.start);
        }
    }

    /// Moves the start of `offsets` past the copies that the flow drops, and says how many there were.
    async fn pass_echoes(&mut self, offsets: &mut Range<i64>) -> Result<u64, Error> {
        let mut echoes = 0;
        while let Some(record) = self.source.first_in(offsets.clone()).await? {
            let (offset, is_filler) = (record.offset, self.rules.is_left_behind(&record));
            let author = self.source.author(offset);
            if !is_filler
                && author != RecordAuthor::Counterpart
                && !(self.rules.local_only && author == RecordAuthor::Elsewhere)
            {
                break;
            }
            (offsets.start, echoes) = (offset + 1, echoes + u64::from(!is_filler));
            (self.reached)(offsets.start);
        }
        Ok(echoes)
    }

    async fn count_only_on_target(&mut self, mut offsets: Range<i64>) -> Result<(), Error> {
        while let Some(record) = self.target.first_in(offsets.clone()).await? {
            let (offset, is_filler) = (record.offset, self.rules.is_filler(&record));
            let author = self.target.author(offset);
            self.tally.count_unmatched(author, is_filler);
            if let Some(equal_offsets) = self.rules.equal_offsets.filter(|_| !is_filler) {
                equal_offsets.note_other(self.tally, offset, author);
            }
            offsets.start = offset + 1;
        }
        Ok(())
    }
}
