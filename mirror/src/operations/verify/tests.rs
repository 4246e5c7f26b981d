//! Holds the comparison against logs in memory.

use futures::FutureExt;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::compare::{Comparison, ComparisonRules};
use super::equal_offsets::EqualOffsets;
use super::report::{Difference, Tally, VerifiedOffsets};
use crate::operations::admin::memory_log::MemoryLog;
use crate::operations::admin::{Field, RecordAuthor, TopicKind};
use crate::operations::equal_offsets::Equality;
use crate::state::map::{PartitionMap, Run};

const COMPACTED: TopicKind = TopicKind { is_compacted: true, restamps: false };

#[derive(Clone, Copy, Debug)]
enum Step {
    Copy,
    /// A mirror that keeps no map copies a record.
    CopyUnmapped,
    Marker,
    Local,
    /// A local record, which the opposite flow copies to the source.
    Echo,
}

#[derive(Debug, Default)]
struct Model {
    source: MemoryLog,
    target: MemoryLog,
    map: PartitionMap,
    /// Each record's two offsets, and whether the map has them.
    copies: Vec<(i64, i64, bool)>,
}

impl Model {
    fn new(steps: &[Step]) -> Self {
        let mut model = Self::default();
        for (number, step) in steps.iter().enumerate() {
            let Self { source, target, map, copies } = &mut model;
            let value = number.to_string();
            match step {
                Step::Copy | Step::CopyUnmapped => {
                    let mapped = matches!(step, Step::Copy);
                    let author = if mapped { RecordAuthor::Counterpart } else { RecordAuthor::Unknown };
                    let (from, to) = (source.push(&value, RecordAuthor::Local), target.push(&value, author));
                    if mapped {
                        map.runs.copy(Run { scanned_from: from, source: from, target: to, len: 1 });
                    }
                    copies.push((from, to, mapped));
                }
                Step::Marker => {
                    map.runs.skip(source.end..source.end + 1, target.end);
                    source.end += 1;
                }
                Step::Local => _ = target.push(&value, RecordAuthor::Local),
                Step::Echo => {
                    target.push(&value, RecordAuthor::Local);
                    map.runs.skip(source.end..source.end + 1, target.end);
                    source.push(&value, RecordAuthor::Counterpart);
                }
            }
        }
        model
    }

    fn compare(&self, rules: &ComparisonRules) -> Tally {
        let (source, target, mut tally) = (&self.source, &self.target, Tally::default());
        let mut comparison = Comparison { source, target, rules, tally: &mut tally, reached: &mut |_| {} };
        comparison.run(self.map.each_run(), source.start..source.end, target.end).now_or_never().unwrap().unwrap();
        let Tally { matched, differences, removed_on_target, unchecked, echoes, .. } = tally;
        assert_eq!(
            matched + differences + removed_on_target + unchecked + echoes,
            source.bodies.len() as u64,
            "{tally:?}"
        );
        tally
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let kinds = [
        Step::Copy,
        Step::Copy,
        Step::Copy,
        Step::CopyUnmapped,
        Step::CopyUnmapped,
        Step::Marker,
        Step::Local,
        Step::Echo,
    ];
    // Up to 90 steps thin the map too.
    vec((prop::sample::select(kinds.to_vec()), 1..4_usize), 0..30)
        .prop_map(|runs| runs.into_iter().flat_map(|(step, times)| vec![step; times]).chain([Step::Copy]).collect())
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_true_copy_is_clean_whatever_retention_took(steps in steps(), starts: (Index, Index)) {
        let mut model = Model::new(&steps);
        model.source.expire(starts.0.index(model.source.end as usize) as i64);
        model.target.expire(starts.1.index(model.target.end as usize) as i64);
        let tally = model.compare(&ComparisonRules::default());
        prop_assert_eq!(tally.first_difference, None);
        prop_assert_eq!(tally.matched + tally.only_on_target + tally.local, model.target.bodies.len() as u64);
        prop_assert!(model.target.start > 0 || tally.matched + tally.echoes == model.source.bodies.len() as u64);
        let is_local = |offset: &&i64| model.copies.iter().all(|(_, copy, _)| copy != *offset);
        prop_assert_eq!(tally.local, model.target.bodies.keys().filter(is_local).count() as u64);
    }

    #[test]
    fn a_true_copy_is_clean_whatever_compaction_took(steps in steps(), gone: Vec<(bool, Index)>) {
        let mut model = Model::new(&steps);
        for (on_source, at) in gone.iter().take(12) {
            let log = if *on_source { &mut model.source } else { &mut model.target };
            // The cleaner spares a log's last record.
            log.bodies.remove(&(at.index(log.end as usize) as i64 - 1));
        }
        let tally = model.compare(&ComparisonRules { source: COMPACTED, target: COMPACTED, ..ComparisonRules::default() });
        prop_assert_eq!(tally.first_difference, None);
    }

    #[test]
    fn the_first_lost_or_changed_copy_is_named(steps in steps(), victim: Index, lost: bool) {
        let mut model = Model::new(&steps);
        let (source, target, _) = *victim.get(&model.copies);
        if lost { model.target.bodies.remove(&target) } else { model.target.bodies.insert(target, MemoryLog::body("other")) };
        let named = match model.compare(&ComparisonRules::default()).first_difference {
            Some(Difference::Missing { source_offset, .. }) => source_offset,
            Some(Difference::Changed { source_offset, field: Field::Value, .. }) if !lost => source_offset,
            other => panic!("found {other:?}"),
        };
        prop_assert_eq!(named, source);
    }
}

#[test]
fn records_past_the_copy_are_behind_even_on_a_compacted_topic() {
    let mut model = Model::new(&[Step::Copy, Step::CopyUnmapped]);
    ["a", "b"].into_iter().for_each(|value| _ = model.source.push(value, RecordAuthor::Local));
    let tally = model.compare(&ComparisonRules { target: COMPACTED, ..ComparisonRules::default() });
    assert_eq!((tally.matched, tally.differences), (2, 2));
    assert_eq!(tally.first_difference, Some(Difference::Behind { source_offset: 2 }));
}

#[test]
fn a_record_that_the_map_passed_over_is_missing() {
    let mut model = Model::new(&[Step::Copy, Step::Marker, Step::Copy]);
    model.source.bodies.insert(1, MemoryLog::body("passed over"));
    let missing = Difference::Missing { source_offset: 1, target_offset: None };
    assert_eq!(model.compare(&ComparisonRules::default()).first_difference, Some(missing));
}

#[test]
fn an_unmapped_copy_whose_start_expired_is_lined_up() {
    let mut model = Model::new(&[Step::CopyUnmapped; 9]);
    model.target.expire(4);
    assert_eq!(
        model.compare(&ComparisonRules::default()),
        Tally { matched: 5, removed_on_target: 4, ..Tally::default() }
    );
}

#[test]
fn compaction_does_not_excuse_a_truncated_target() {
    let mut model = Model::new(&[Step::Copy; 3]);
    model.target.bodies.remove(&2);
    model.target.end = 2;
    let tally = model.compare(&ComparisonRules { target: COMPACTED, ..ComparisonRules::default() });
    assert_eq!(tally.first_difference, Some(Difference::Missing { source_offset: 2, target_offset: Some(2) }));
}

/// A copy with its original's offsets, mapped up to `mapped`. Where `kept` is false the source has no record.
fn with_equal_offsets(kept: &[bool], mapped: i64) -> Model {
    let mut model = Model::default();
    for &is_kept in kept {
        // Every record is like every other.
        model.source.push("v", RecordAuthor::Local);
        if is_kept {
            model.target.push("v", RecordAuthor::Counterpart);
        } else {
            model.source.bodies.remove(&model.target.fill(1));
        }
    }
    model.map.runs.copy(Run { len: mapped, ..Run::default() });
    model
}

fn offsets_of(model: &Model, equal_offsets: EqualOffsets) -> (Tally, VerifiedOffsets) {
    let mut tally =
        model.compare(&ComparisonRules { equal_offsets: Some(equal_offsets), ..ComparisonRules::default() });
    let offsets = equal_offsets.conclude(&mut tally, model.source.start..model.source.end, model.target.end, true);
    (tally, offsets)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn filler_is_counted_apart_in_either_direction(kept in vec(any::<bool>(), 1..40), mapped: Index, start: Index) {
        let mut model = with_equal_offsets(&kept, mapped.index(kept.len() + 1) as i64);
        let filler = kept.iter().filter(|it| !**it).count() as u64;
        let (source, target, mut back) = (&model.target, &model.source, Tally::default());
        let rules = &ComparisonRules { is_reverse: true, ..ComparisonRules::default() };
        let mut comparison = Comparison { source, target, rules, tally: &mut back, reached: &mut |_| {} };
        comparison.run(model.map.each_run(), 0..source.end, target.end).now_or_never().unwrap().unwrap();
        prop_assert_eq!(back.matched + back.echoes + back.differences, kept.len() as u64 - filler);

        model.source.expire(start.index(kept.len()) as i64);
        let (tally, offsets) = offsets_of(&model, EqualOffsets::default());
        prop_assert_eq!((tally.filler, tally.matched, offsets.state), (filler, model.source.bodies.len() as u64, Equality::Equal));
    }
}

#[test]
fn filler_shows_also_where_the_source_has_it_too() {
    for mapped in [0, 3] {
        let mut model = with_equal_offsets(&[true, false, true], mapped);
        model.source.bodies.insert(1, model.target.bodies[&1].clone());
        let (tally, offsets) = offsets_of(&model, EqualOffsets::default());
        assert_eq!((tally.matched, tally.filler, offsets.state), (3, 1, Equality::Equal));
    }
}

#[test]
fn equality_ends_at_a_shifted_copy_or_a_foreign_record_unless_a_move_explains_it() {
    let judged =
        |model: &Model, equal_offsets| Some(offsets_of(model, equal_offsets).1).map(|it| (it.state, it.until)).unwrap();
    let (asked, ended) = (EqualOffsets::default(), |at| EqualOffsets { ended_at: Some(at), ..EqualOffsets::default() });
    for step in [Step::Copy, Step::CopyUnmapped] {
        let shifted = Model::new(&[Step::Copy, Step::Marker, step]);
        assert_eq!(judged(&shifted, asked), (Equality::Unequal, Some(1)));
        assert_eq!(judged(&shifted, ended(1)), (Equality::EndedAtFailback, Some(1)));
        assert_eq!(judged(&shifted, ended(2)), (Equality::Unequal, Some(1)));
    }
    let written = Model::new(&[Step::Copy, Step::Local]);
    assert_eq!(judged(&written, asked), (Equality::Unequal, Some(1)));
    assert_eq!(judged(&written, EqualOffsets { is_failed_over: true, ..asked }), (Equality::Equal, None));
}
