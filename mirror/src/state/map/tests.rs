//! The map's promise against a model of two logs, and the bytes of its records.

use std::collections::BTreeSet;
use std::fmt::Debug;

use proptest::collection::vec;
use proptest::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tain_kafka::{LogRecord, TopicPartition};
use uuid::Uuid;

use super::contents::{MapState, PartitionMap};
use super::foreign::Marker;
use super::lineages::{Lineage, Origin, Registration};
use super::owners::Ownership;
use super::provenance::Provenance;
use super::records::{Claim, Direction, Key, Mark, Move, MovedCommit, Route, Scope, Seek, newer_version};
use super::run::Run;
use super::runs::{Runs, Translation};
use super::topic::MapError;
use super::*;

#[derive(Clone, Debug)]
enum Step {
    /// Source offsets with nothing to copy, then records.
    Copy {
        gap: i64,
        records: i64,
    },
    Skip(i64),
    /// Someone else writes to the target.
    Foreign(i64),
    /// Retention takes records before they are copied.
    Lose(i64),
    Rewind(i64),
    TruncateSource(i64),
    TruncateTarget(i64),
    Store,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        20 => (0..3_i64, 1..5_i64).prop_map(|(gap, records)| Step::Copy { gap, records }),
        3 => (1..4_i64).prop_map(Step::Skip),
        3 => (1..4_i64).prop_map(Step::Foreign),
        1 => (1..4_i64).prop_map(Step::Lose),
        1 => (1..9_i64).prop_map(Step::Rewind),
        1 => (1..20_i64).prop_map(Step::TruncateSource),
        1 => (1..20_i64).prop_map(Step::TruncateTarget),
        3 => Just(Step::Store),
    ]
}

/// Two logs, record by record, beside the map that is told of them.
#[derive(Default)]
struct Model {
    /// Whether each source offset holds a record.
    source: Vec<bool>,
    /// The source offset that each target offset holds a copy of.
    target: Vec<Option<i64>>,
    position: i64,
    /// The source offsets at which exactness is not promised: lost, copied again or thinned out.
    excused: BTreeSet<i64>,
    map: PartitionMap,
    state: MapState,
}

impl Model {
    fn scan(&mut self, offsets: impl Iterator<Item = bool>) {
        for holds_record in offsets {
            let (at, target) = (self.position, self.target.len() as i64);
            if at as usize == self.source.len() {
                self.source.push(holds_record);
            }
            if self.source[at as usize] {
                self.excused.extend((at < self.end()).then_some(at));
                self.map.runs.copy(Run { scanned_from: at, source: at, target, len: 1 });
                self.target.push(Some(at));
            } else {
                self.map.runs.skip(at..at + 1, target);
            }
            self.position += 1;
            if self.map.runs.chunks.len() >= 8 {
                self.excused.extend(0..self.map.runs.chunks[1].1.first.scanned_from);
            }
        }
    }

    fn end(&self) -> i64 {
        self.map.runs.last().map_or(-1, |run| run.source_end())
    }

    fn apply(&mut self, step: &Step) {
        let repeat = |value, count: i64| std::iter::repeat_n(value, count as usize);
        match *step {
            Step::Copy { gap, records } => self.scan(repeat(false, gap).chain(repeat(true, records))),
            Step::Skip(count) => self.scan(repeat(false, count)),
            Step::Foreign(count) => self.target.extend((0..count).map(|_| None)),
            Step::Lose(count) => {
                self.excused.extend(self.position.max(self.end())..self.position + count);
                let lost = self.position..self.position + count;
                self.source.resize(self.source.len().max(lost.end as usize), false);
                lost.for_each(|at| self.source[at as usize] &= self.target.contains(&Some(at)));
                self.position += count;
            }
            Step::Rewind(count) => self.position = (self.position - count).max(0),
            Step::TruncateSource(count) => {
                let end = (self.source.len() as i64 - count).max(0);
                self.source.truncate(end as usize);
                self.target.iter_mut().for_each(|copy| *copy = copy.filter(|source| *source < end));
                self.position = self.position.min(end);
                self.map.runs.cut_source(end);
            }
            Step::TruncateTarget(count) => {
                self.target.truncate(self.target.len().saturating_sub(count as usize));
                self.map.runs.cut_target(self.target.len() as i64);
                self.position = self.position.min(self.map.runs.last().map_or(0, |run| run.source_end()));
            }
            Step::Store => self.store(),
        }
    }

    fn store(&mut self) {
        for record in self.state.changes(&route(), 1, &self.map) {
            self.state.apply(&record).unwrap();
        }
        assert_eq!(self.state.map(&route()), Some(&self.map));
    }

    fn copies_from(&self, target: i64) -> impl Iterator<Item = i64> {
        self.target.iter().skip(target as usize).flatten().copied()
    }

    fn is_excused(&self, source: std::ops::RangeInclusive<i64>) -> bool {
        self.excused.iter().any(|at| source.contains(at))
    }
}

fn route() -> Route {
    Route { source: TopicPartition::new("t", 2), target: "A.t".into() }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn translation_never_skips_and_is_exact_when_it_says_so(steps in vec(step(), 1..90)) {
        let mut model = Model::default();
        steps.iter().for_each(|step| model.apply(step));
        model.store();
        let end = model.end();
        for commit in 0..=model.source.len() as i64 + 2 {
            let translation = model.map.runs.translate(commit);
            let wanted = model.copies_from(0).filter(|source| *source >= commit).min();
            // With no record left to read, repeats of any range may still follow.
            let doubtful = wanted.map_or(0..=end, |wanted| commit..=wanted);
            let promised = commit <= end && !model.is_excused(doubtful);
            prop_assert!(!promised || translation.is_some_and(|it| it.exact), "at {}", commit);
            let Some(Translation { offset, exact }) = translation else { continue };
            prop_assert!(offset <= model.target.len() as i64);
            for unread in model.copies_from(0).filter(|source| *source >= commit) {
                prop_assert!(model.copies_from(offset).any(|source| source == unread), "{} skips {}", commit, unread);
            }
            prop_assert!(!exact || model.copies_from(offset).next() == wanted, "{} is not exact", commit);
        }
    }

    #[test]
    fn translating_back_never_skips(steps in vec(step(), 1..90)) {
        let mut model = Model::default();
        steps.iter().for_each(|step| model.apply(step));
        for commit in 0..=model.target.len() {
            let Some(back) = model.map.runs.translate_back(commit as i64) else { continue };
            let read = &model.target[..commit];
            let mapped_from = model.map.runs.first().map_or(0, |run| run.scanned_from);
            let unread = (mapped_from..model.source.len() as i64)
                .find(|&at| model.source[at as usize] && !read.contains(&Some(at)));
            prop_assert!(unread.is_none_or(|unread| back.offset <= unread), "{} skips {:?}", commit, unread);
            let rereads = read.iter().flatten().any(|&at| at >= back.offset);
            prop_assert!(!back.exact || !rereads, "{} is not exact", commit);
            let next = model.copies_from(commit as i64).find(|at| *at >= back.offset).unwrap_or(model.end());
            prop_assert!(back.exact || model.is_excused(back.offset..=next), "at {}", commit);
        }
    }

    #[test]
    fn any_bytes_are_applied_or_passed_over(key in prop::sample::select(fixed_records()), edits in vec((any::<prop::sample::Index>(), b'+'..b':'), 1..4)) {
        let mut value = key.2.as_bytes().to_vec();
        for (at, byte) in edits {
            *at.get_mut(&mut value) = byte;
        }
        let mut state = MapState::default();
        if state.apply(&LogRecord::new(key.1, value)).is_err() {
            prop_assert_eq!(state.maps().count() + state.marks().len(), 0);
        }
        for (_, map) in state.maps() {
            prop_assert!(map.runs.translate(i64::MAX).is_none_or(|it| it.offset >= 0));
        }
    }
}

fn claim(round: u64, token: u128, generation: i64) -> Claim {
    let (token, cluster) = (Uuid::from_u128(token), Uuid::from_u128(1));
    Claim {
        round,
        token,
        producer_id: 9,
        producer_epoch: 3,
        transactional: false,
        cluster,
        generation,
        epoch: 5,
        task: 0,
        released: false,
        ownership: Ownership::default(),
    }
}

fn origin(topic: &str) -> Origin {
    Origin { cluster: "a".into(), topic: topic.into(), id: None }
}

fn fixed_records() -> Vec<(LogRecord, &'static str, &'static str)> {
    let mut map =
        PartitionMap { source_id: Some(Uuid::from_u128(2)), source_epoch: Some(6), ..PartitionMap::default() };
    for run in 0..5 {
        map.runs.copy(Run { scanned_from: (run * 11 - 1).max(0), source: run * 11, target: run * 10, len: 10 });
    }
    map.runs.copy(Run { scanned_from: 3, source: 3, target: 50, len: 2 });
    let [chunk, head] = MapState::default().changes(&route(), 4, &map).try_into().unwrap();
    vec![
        (
            claim(4, 7, 6).record(&route()),
            r#"{"claim":{"topic":"t","partition":2,"target":"A.t","round":4,"token":"00000000-0000-0000-0000-000000000007"}}"#,
            r#"{"version":1,"round":4,"token":"00000000-0000-0000-0000-000000000007","producer_id":9,"producer_epoch":3,"transactional":false,"cluster":"00000000-0000-0000-0000-000000000001","generation":6,"epoch":5,"task":0,"released":false}"#,
        ),
        (
            chunk,
            r#"{"chunk":{"topic":"t","partition":2,"target":"A.t","id":0,"round":4}}"#,
            r#"{"version":1,"round":4,"runs":[[0,0,0,10],[0,1,0,10],[0,1,0,10],[0,1,0,10]]}"#,
        ),
        (
            head,
            r#"{"head":{"topic":"t","partition":2,"target":"A.t","round":4}}"#,
            r#"{"version":1,"round":4,"source_id":"00000000-0000-0000-0000-000000000002","target_id":null,"source_epoch":6,"next_chunk":1,"chunks":[[0,1,4]],"runs":[[43,1,40,10]],"repeats":[{"start":3,"end":5,"until":52,"next":5}],"seek":null}"#,
        ),
        (
            Key::Origin(route().feed()).with(&Lineage {
                target_id: None,
                origin: origin("t"),
                upstream: [origin("s")].into(),
                connector: "c".into(),
                ended: false,
            }),
            r#"{"origin":{"topic":"t","target":"A.t"}}"#,
            r#"{"version":1,"target_id":null,"origin":{"cluster":"a","topic":"t","id":null},"upstream":[{"cluster":"a","topic":"s","id":null}],"connector":"c","ended":false}"#,
        ),
        (
            Key::producer(&route(), claim(4, 7, 6).producer()).with(&Registration {
                round: 4,
                target_id: None,
                origin: origin("t"),
                upstream: [].into(),
                from: Some(8),
                unmarked: Some(0..8),
            }),
            r#"{"producer":{"topic":"t","partition":2,"target":"A.t","id":9,"epoch":3}}"#,
            r#"{"version":1,"round":4,"target_id":null,"origin":{"cluster":"a","topic":"t","id":null},"upstream":[],"from":8,"unmarked":{"start":0,"end":8}}"#,
        ),
        (Key::Mark(Scope::Flow).with(&Mark { at: 8 }), r#"{"mark":"flow"}"#, r#"{"version":1,"at":8}"#),
        (
            Key::Mark(Scope::Topic("t".into())).with(&Mark { at: 8 }),
            r#"{"mark":{"topic":"t"}}"#,
            r#"{"version":1,"at":8}"#,
        ),
        (
            Key::Move("g".into()).with(&Move {
                direction: Direction::Failover,
                at: 8,
                done: true,
                commits: [("A.t".into(), vec![MovedCommit(0, None, 5), MovedCommit(2, Some(3), 7)])].into(),
                left: Default::default(),
            }),
            r#"{"move":"g"}"#,
            r#"{"version":1,"direction":"failover","at":8,"done":true,"commits":{"A.t":[[0,null,5],[2,3,7]]}}"#,
        ),
        (
            Key::Move("h".into()).with(&Move {
                done: true,
                left: [("A.t".into(), [(2, 9)].into())].into(),
                ..Move::begun(Direction::Failback, 8)
            }),
            r#"{"move":"h"}"#,
            r#"{"version":1,"direction":"failback","at":8,"done":true,"commits":{},"left":{"A.t":{"2":9}}}"#,
        ),
        (
            Key::Seek(route().source).with(&Seek { id: Uuid::from_u128(3), offset: 70, at: 8, ..Seek::default() }),
            r#"{"seek":{"topic":"t","partition":2}}"#,
            r#"{"version":1,"id":"00000000-0000-0000-0000-000000000003","offset":70,"at":8}"#,
        ),
        (
            Key::Restored("t".into()).with(&super::Restored { map: "mm2-offset-map.B.internal".into() }),
            r#"{"restored":"t"}"#,
            r#"{"version":1,"map":"mm2-offset-map.B.internal"}"#,
        ),
        (
            Key::EqualAtFailback(route()).with(&super::EqualAtFailback {
                source_id: None,
                target_id: None,
                until: 70,
                goes_on: true,
            }),
            r#"{"equal_at_failback":{"topic":"t","partition":2,"target":"A.t"}}"#,
            r#"{"version":1,"source_id":null,"target_id":null,"until":70,"goes_on":true}"#,
        ),
    ]
}

#[test]
fn version_1_records_keep_their_bytes_and_their_meaning() {
    let mut state = MapState::default();
    for (record, key, value) in fixed_records() {
        assert_eq!(record, LogRecord::new(key, value));
        state.apply(&record).unwrap();
    }
    let runs = &state.map(&route()).unwrap().runs;
    assert_eq!(runs.translate(25), Some(Translation { offset: 23, exact: true }));
    assert_eq!(runs.translate(4), Some(Translation { offset: 4, exact: false }));
    assert_eq!(state.claim(&route()), Some(&claim(4, 7, 6)));
    assert_eq!(state.origins().latest_on(&route()).unwrap().producer, claim(4, 7, 6).producer());
    assert_eq!(state.origins().lineage(&route().feed()).unwrap().origin, origin("t"));
    assert_eq!(state.moves()["g"].commit(&TopicPartition::new("A.t", 2)), Some(MovedCommit(2, Some(3), 7)));
    assert_eq!(&*state.restores()["t"].map, "mm2-offset-map.B.internal");
    assert_eq!((state.marks().len(), state.seek(&route().source).unwrap().offset), (2, 70));
}

#[test]
fn the_first_releases_keys_keep_their_meaning_and_its_map_is_continued() {
    const CLAIM: &str = r#"{"claim":{"topic":"t","partition":2,"target":"A.t","round":4}}"#;
    const HEAD: &str = r#"{"head":{"topic":"t","partition":2,"target":"A.t"}}"#;
    let claim_value = r#"{"version":1,"round":4,"token":"00000000-0000-0000-0000-000000000007","producer_id":9,"producer_epoch":3,"transactional":false,"cluster":"00000000-0000-0000-0000-000000000001","generation":6,"epoch":5,"task":0,"released":false}"#;
    let late_head = LogRecord::new(HEAD, r#"{"version":1,"round":3,"next_chunk":0,"runs":[[0,0,0,5]],"repeats":[]}"#);
    let log = [
        LogRecord::new(CLAIM, claim_value),
        LogRecord::new(CLAIM, claim_value.replace("0007", "0008")),
        LogRecord::new(
            r#"{"chunk":{"topic":"t","partition":2,"target":"A.t","id":0}}"#,
            r#"{"version":1,"round":4,"runs":[[0,0,0,10],[0,1,0,10],[0,1,0,10],[0,1,0,10]]}"#,
        ),
        LogRecord::new(
            HEAD,
            r#"{"version":1,"round":4,"source_id":"00000000-0000-0000-0000-000000000002","target_id":null,"source_epoch":6,"next_chunk":1,"runs":[[43,1,40,10]],"repeats":[{"start":3,"end":5,"until":52,"next":5}],"seek":null}"#,
        ),
        late_head.clone(),
    ];
    let [mut old, mut new] = [(); 2].map(|()| MapState::default());
    log.iter().for_each(|record| old.apply(record).unwrap());
    fixed_records().iter().for_each(|(record, ..)| new.apply(record).unwrap());
    assert_eq!((old.claim(&route()), old.map(&route())), (new.claim(&route()), new.map(&route())));

    // The next owner moves the head to a key of its own, and the chunk stays where it is.
    let map = new.map(&route()).unwrap();
    let [head] = old.changes(&route(), 5, map).try_into().unwrap();
    let mut compacted = MapState::default();
    [&log[2], &late_head, &head].into_iter().for_each(|record| compacted.apply(record).unwrap());
    assert_eq!(compacted.map(&route()), Some(map));
}

#[test]
fn what_a_head_says_of_others_records_keeps_its_bytes_and_its_meaning() {
    let mut map = PartitionMap {
        marker: Some(Marker::Due(30)),
        may_be_two_way: true,
        restored_to: Some(9),
        ..PartitionMap::default()
    };
    for (source, target) in [(0, 5), (10, 20)] {
        map.note_gap_before(target, 0);
        map.runs.copy(Run { scanned_from: source, source, target, len: 10 });
    }
    let stored = LogRecord::new(
        r#"{"head":{"topic":"t","partition":2,"target":"A.t","round":4}}"#,
        concat!(
            r#"{"version":1,"round":4,"source_id":null,"target_id":null,"next_chunk":0,"runs":[[0,0,5,10],[0,0,5,10]],"#,
            r#""repeats":[],"seek":null,"foreign":[{"start":15,"end":20}],"marker":{"due":30},"may_be_two_way":true,"restored_to":9}"#,
        ),
    );
    let mut state = MapState::default();
    assert_eq!(state.changes(&route(), 4, &map), std::slice::from_ref(&stored));
    state.apply(&stored).unwrap();
    assert_eq!(state.map(&route()), Some(&map));
    assert_eq!(Vec::from_iter(map.foreign_gaps(0).map(|gap| (gap.start, gap.end))), [(15, 20)]);
}

#[test]
fn the_names_inside_records_keep_their_bytes() {
    use Inexact::*;

    fn check<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T, stored: &str) {
        assert_eq!(serde_json::to_string(&value).unwrap(), stored);
        assert_eq!(serde_json::from_str::<T>(stored).unwrap(), value);
    }
    check(Key::Mark(Scope::Group("g".into())), r#"{"mark":{"group":"g"}}"#);
    check(Direction::Failback, r#""failback""#);
    check(Marker::Seen(3), r#"{"seen":3}"#);
    check(Interleaved { rereads: 2 }, r#"{"interleaved":{"rereads":2}}"#);
    check(
        [AheadOfCopy, CopiedByJava, Coarse, DeletedOnTarget, LostOnTarget],
        r#"["ahead_of_copy","copied_by_java","coarse","deleted_on_target","lost_on_target"]"#,
    );
}

#[test]
fn a_version_1_offset_header_keeps_its_bytes() {
    let source_id = Some(Uuid::from_u128(2));
    let provenance = Provenance { source_id, source_epoch: 3, target_offset: Some(40), ..Provenance::default() };
    let bytes = r#"{"version":1,"source_id":"00000000-0000-0000-0000-000000000002","target_id":null,"source_epoch":3,"target_offset":40,"seek":null}"#;
    assert_eq!(provenance.encode(), bytes);
    assert_eq!(Provenance::decode(bytes.as_bytes()), Ok(Some(provenance)));
}

#[test]
fn a_newer_format_is_recognised_whatever_else_it_holds() {
    assert_eq!(newer_version(br#"{"runs":"new shape","version":2}"#), Some(2));
    assert_eq!(newer_version(br#"{"version":1}"#), None);
    assert!(matches!(Provenance::decode(br#"{"version":2}"#), Err(MapError::NewerFormat { version: 2, .. })));
}

#[test]
fn the_first_claim_of_a_round_wins_unless_its_assignment_is_older() {
    let winner = |claims: &[Claim]| {
        let mut state = MapState::default();
        claims.iter().for_each(|claim| state.apply(&claim.record(&route())).unwrap());
        state.claim(&route()).unwrap().token.as_u128()
    };
    assert_eq!(winner(&[claim(1, 1, 6), claim(1, 2, 7)]), 1);
    assert_eq!(winner(&[claim(1, 1, 6), claim(2, 2, 5)]), 1);
    assert_eq!(winner(&[claim(2, 1, 6), claim(1, 2, 7)]), 1);
    assert_eq!(winner(&[claim(1, 1, 6), claim(2, 2, 6)]), 2);
    assert_eq!(winner(&[claim(1, 1, 6), Claim { cluster: Uuid::nil(), ..claim(2, 2, 0) }]), 2);
}

#[test]
fn the_end_is_inexact_until_a_new_record_follows_the_repeats() {
    let mut runs = Runs::default();
    runs.copy(Run { scanned_from: 0, source: 0, target: 0, len: 100 });
    runs.copy(Run { scanned_from: 60, source: 60, target: 100, len: 40 });
    assert_eq!(runs.translate(100), Some(Translation { offset: 100, exact: false }));
    runs.copy(Run { scanned_from: 100, source: 100, target: 140, len: 1 });
    assert_eq!(runs.translate(100), Some(Translation { offset: 140, exact: true }));
}

#[test]
fn the_end_is_inexact_also_behind_a_partial_repeat_or_a_marker() {
    let mut runs = Runs::default();
    runs.copy(Run { scanned_from: 0, source: 0, target: 0, len: 100 });
    runs.skip(100..101, 100);
    runs.copy(Run { scanned_from: 60, source: 60, target: 100, len: 20 });
    assert_eq!([100, 101].map(|commit| runs.translate(commit)), [Some(Translation { offset: 100, exact: false }); 2]);
}

#[test]
fn the_newest_copy_is_the_last_repeat_until_a_log_is_cut() {
    let copy = |source, target, len| Run { scanned_from: source, source, target, len };
    let mut runs = Runs::default();
    [copy(0, 0, 100), copy(0, 100, 100), copy(0, 200, 30)].into_iter().for_each(|run| runs.copy(run));
    let after = |change: &dyn Fn(&mut Runs)| {
        let mut runs = runs.clone();
        change(&mut runs);
        runs.after_newest_copy().unwrap()
    };
    assert_eq!(after(&|runs| runs.cut_source(100)), (30, 230));
    assert_eq!(after(&|runs| runs.cut_source(80)), (80, 80));
    assert_eq!(after(&|runs| runs.cut_target(210)), (100, 100));
    assert_eq!(after(&|runs| runs.copy(copy(100, 230, 5))), (105, 235));
}

#[test]
fn outlived_chunks_go_and_old_groups_still_translate() {
    let mut runs = Runs::default();
    (0..25).for_each(|run| runs.copy(Run { scanned_from: run * 2, source: run * 2 + 1, target: run, len: 1 }));
    runs.forget_before(40, 20);
    assert_eq!(runs.chunks.len(), 3);
    assert_eq!(runs.translate(20), Some(Translation { offset: 4, exact: false }));
    assert_eq!(runs.translate(41), Some(Translation { offset: 20, exact: true }));
}
