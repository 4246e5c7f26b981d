//! Holds the rule against two logs that are known record by record.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

const HERE: usize = 0;
const THERE: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Entry {
    /// A marker or an aborted record.
    Blank,
    Local(u32),
    Copy(u32),
    /// From a third cluster, and so carried by neither flow.
    Third(u32),
}

impl Entry {
    fn record(self) -> Option<u32> {
        match self {
            Self::Blank => None,
            Self::Local(record) | Self::Copy(record) | Self::Third(record) => Some(record),
        }
    }
}

/// Each names a log, or the flow that reads it.
#[derive(Clone, Copy, Debug)]
enum Step {
    Write(usize, u8),
    Blank(usize),
    Third,
    /// Scans so many offsets, in a transaction or not. The first one starts the flow.
    Copy(usize, u8, bool),
    Rewind(usize, u8),
    Store(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let side = || HERE..=THERE;
    prop_oneof![
        16 => (side(), 1..4_u8).prop_map(|(side, count)| Step::Write(side, count)),
        4 => side().prop_map(Step::Blank),
        1 => Just(Step::Third),
        20 => (side(), 1..16_u8, prop::bool::weighted(0.3)).prop_map(|(side, count, marks)| Step::Copy(side, count, marks)),
        2 => (side(), 1..4_u8).prop_map(|(side, count)| Step::Rewind(side, count)),
        8 => side().prop_map(Step::Store),
    ]
}

#[derive(Default)]
struct Flow {
    runs: bool,
    position: i64,
    /// Where its target ended when it started.
    began_at: i64,
    markers: i64,
    map: PartitionMap,
    stored: PartitionMap,
}

#[derive(Default)]
struct World {
    logs: [Vec<Entry>; 2],
    flows: [Flow; 2],
    records: u32,
    others_feed: bool,
    has_repeats: bool,
    /// Whether the rule is told when the forward map holds every copy.
    tells_final: bool,
}

impl World {
    fn after(steps: &[Step], runs: [bool; 2]) -> Self {
        let mut world = Self { flows: runs.map(|runs| Flow { runs, ..Flow::default() }), ..Self::default() };
        steps.iter().for_each(|step| world.apply(*step));
        world
    }

    fn apply(&mut self, step: Step) {
        match step {
            Step::Write(side, count) => (0..count).for_each(|_| self.write(side, Entry::Local)),
            Step::Blank(side) => self.logs[side].push(Entry::Blank),
            Step::Third => {
                self.others_feed = true;
                self.write(THERE, Entry::Third);
            }
            Step::Copy(side, count, marks) if self.flows[side].runs => self.copy(side, count.into(), marks),
            Step::Copy(..) => {}
            Step::Rewind(side, count) => {
                self.has_repeats |= self.flows[side].position > 0;
                self.flows[side].position = (self.flows[side].position - i64::from(count)).max(0);
            }
            Step::Store(side) => self.flows[side].stored = self.flows[side].map.clone(),
        }
    }

    fn write(&mut self, side: usize, entry: fn(u32) -> Entry) {
        self.records += 1;
        self.logs[side].push(entry(self.records));
    }

    fn copy(&mut self, side: usize, count: usize, in_transaction: bool) {
        let may_be_two_way = self.flows[1 - side].runs;
        let (flow, before) = (&mut self.flows[side], self.logs[1 - side].len());
        if flow.map.runs.last().is_none() {
            (flow.began_at, flow.map.may_be_two_way) = (before as i64, may_be_two_way);
            flow.map.runs.skip(0..0, flow.began_at);
            // Where both logs hold records, a flow copies before its stored map has a run.
            if before == 0 || self.logs[side].is_empty() {
                flow.stored = flow.map.clone();
            }
        }
        let entries = Vec::from_iter(self.logs[side].iter().skip(flow.position as usize).take(count).copied());
        let log = &mut self.logs[1 - side];
        let repeats = flow.map.runs.last().is_some_and(|run| flow.position < run.source_end());
        for entry in entries {
            let (at, target) = (flow.position, log.len() as i64);
            if let Entry::Local(record) = entry {
                flow.map.note_gap_before(target, std::mem::take(&mut flow.markers));
                flow.map.runs.copy(Run { scanned_from: at, source: at, target, len: 1 });
                log.push(Entry::Copy(record));
            } else {
                flow.map.runs.skip(at..at + 1, target);
            }
            flow.position += 1;
        }
        if in_transaction && log.len() > before {
            log.push(Entry::Blank);
            flow.markers = 1;
        }
        // No answer can speak for a second copy that is made after its map was stored.
        if repeats {
            flow.stored = flow.map.clone();
        }
    }

    /// Lets both flows copy all there is, and store their maps.
    fn settle(&mut self) {
        for side in [HERE, THERE, HERE, THERE] {
            [Step::Copy(side, u8::MAX, false), Step::Store(side)].into_iter().for_each(|step| self.apply(step));
        }
    }

    /// Looks at the log wherever the rule is held back, as its callers do.
    fn place(&self, commit: usize, commit_there: Option<i64>, ignore_local: bool) -> Option<RuleAnswer> {
        // Callers ask nothing while the flow has claimed the partition and stored no run.
        if self.flows[HERE].map.runs.last().is_some() && self.flows[HERE].stored.runs.last().is_none() {
            return None;
        }
        let mut blanks = Vec::new();
        loop {
            let answer = place(&PlacementFacts {
                commit: commit as i64,
                forward: Some(&self.flows[HERE].stored),
                forward_is_final: self.tells_final && self.flows[HERE].stored == self.flows[HERE].map,
                opposite: Some(&self.flows[THERE].stored),
                others_feed: self.others_feed,
                commit_there,
                blanks: &blanks,
                log_end: Some(self.logs[THERE].len() as i64),
                ignore_local,
                ..PlacementFacts::default()
            });
            match answer.as_ref().ok()?.local.clone().map(|gap| (gap.start, self.logs[THERE][gap.start as usize])) {
                Some((at, Entry::Blank | Entry::Copy(_))) => blanks.push(at..at + 1),
                _ => return answer.ok(),
            }
        }
    }

    fn records(&self, side: usize, offsets: Range<usize>) -> impl Iterator<Item = u32> {
        self.logs[side].iter().take(offsets.end).skip(offsets.start).filter_map(|entry| entry.record())
    }

    fn check_every_commit(&self, own: Option<usize>, ignore_local: bool) -> Result<(), TestCaseError> {
        let own = own.map(|own| own.min(self.logs[THERE].len()));
        for commit in 0..=self.logs[HERE].len() {
            let Some(answer) = self.place(commit, own.map(|own| own as i64), ignore_local) else { continue };
            let (offset, read) = (answer.offset as usize, BTreeSet::from_iter(self.records(HERE, 0..commit)));
            prop_assert!(offset <= self.logs[THERE].len());
            let ahead = BTreeSet::from_iter(self.records(THERE, offset..usize::MAX));
            for passed in (own.unwrap_or(0)..offset).filter(|at| self.is_owed(*at, ignore_local)) {
                let record = self.logs[THERE][passed].record().unwrap();
                prop_assert!(read.contains(&record) || ahead.contains(&record), "{} skips {}", commit, passed);
            }
            let behind = BTreeSet::from_iter(self.records(THERE, 0..offset));
            let again = ahead.iter().filter(|record| read.contains(record) && !behind.contains(record)).count() as i64;
            let next = self.records(THERE, offset..usize::MAX).next();
            match answer.inexact {
                None => {
                    prop_assert!(again == 0 && next.is_none_or(|it| !read.contains(&it)), "{} is not exact", commit)
                }
                Some(inexact) => prop_assert!(inexact.rereads().unwrap_or(0) <= again, "{} overcounts", commit),
            }
        }
        Ok(())
    }

    /// Whether a group has to be shown the record at this offset there, if it has not read it.
    fn is_owed(&self, offset: usize, ignore_local: bool) -> bool {
        let ([forward, opposite], offset) = (&self.flows, offset as i64);
        let scanned_to = opposite.stored.runs.last().map(|run| run.source_end());
        let counts = opposite.runs || offset >= forward.began_at;
        match self.logs[THERE][offset as usize] {
            Entry::Blank => false,
            Entry::Copy(_) => true,
            Entry::Local(_) if scanned_to.is_some_and(|end| offset < end) => true,
            Entry::Local(_) | Entry::Third(_) => !ignore_local && counts,
        }
    }
}

fn flows() -> impl Strategy<Value = [bool; 2]> {
    prop_oneof![4 => Just([true, true]), 1 => Just([true, false]), 1 => Just([false, true])]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_rule_never_skips_and_is_exact_whenever_it_says_so(
        steps in vec(step(), 1..50),
        runs in flows(),
        own in prop::option::of(0..40_usize),
        ignore_local in prop::bool::weighted(0.2),
        tells_final: bool,
    ) {
        let mut world = World { tells_final, ..World::after(&[], runs) };
        for step in steps {
            world.apply(step);
            world.check_every_commit(own, ignore_local)?;
        }
    }

    #[test]
    fn an_answer_that_follows_the_copy_passes_only_what_the_group_has_read(
        before in vec(step(), 1..30),
        after in vec(step(), 1..12),
        runs in flows(),
    ) {
        let mut world = World::after(&before, runs);
        let commits = 0..=world.logs[HERE].len();
        let answers = Vec::from_iter(commits.filter_map(|commit| Some((commit, world.place(commit, None, false)?))));
        for step in after {
            world.apply(step);
            for &(commit, RuleAnswer { offset, inexact, .. }) in &answers {
                let later = follow_copy(PlacedOffset { offset, inexact }, commit as i64, &world.flows[HERE].stored);
                let read = BTreeSet::from_iter(world.records(HERE, 0..commit));
                prop_assert!(world.records(THERE, offset as usize..later.offset as usize).all(|it| read.contains(&it)));
                if inexact.is_some() && later.inexact.is_none() {
                    let mut ahead = world.records(THERE, later.offset as usize..usize::MAX);
                    prop_assert!(ahead.all(|it| !read.contains(&it)), "{} is not exact", commit);
                }
            }
        }
    }

    #[test]
    fn with_whole_maps_it_finds_the_lowest_unread_record_and_counts_what_is_read_again(
        steps in vec(step(), 1..40),
        runs in flows(),
    ) {
        let mut world = World::after(&steps, runs);
        world.settle();
        let is_thinned = world.flows.iter().any(|flow| flow.stored.each_run().count() > 30);
        let is_plain = !world.has_repeats && !world.others_feed && !is_thinned;
        let first = if runs[HERE] { 0 } else { world.flows[THERE].stored.runs.first().map_or(0, |run| run.target) };
        // Without a forward flow, a group may have read local records here that mean nothing there.
        for commit in (first as usize..=world.logs[HERE].len()).filter(|_| is_plain) {
            let RuleAnswer { offset, inexact, .. } = world.place(commit, None, false).unwrap();
            let read = BTreeSet::from_iter(world.records(HERE, 0..commit));
            let is_unread = |at: &usize| world.is_owed(*at, false) && !read.contains(&world.logs[THERE][*at].record().unwrap());
            let lowest = (0..world.logs[THERE].len()).find(is_unread).unwrap_or(usize::MAX);
            let ahead = Vec::from_iter(world.records(THERE, offset as usize..usize::MAX));
            prop_assert_eq!(&ahead, &Vec::from_iter(world.records(THERE, lowest..usize::MAX)), "at {}", commit);
            let again = ahead.iter().filter(|record| read.contains(record)).count() as i64;
            prop_assert_eq!(inexact.map(Inexact::rereads), (again > 0).then_some(Some(again)), "at {}", commit);
        }
    }
}

#[test]
fn a_group_that_was_ahead_of_the_copy_is_exact_once_the_copy_has_passed_it() {
    let earlier = PlacedOffset { offset: 40, inexact: Some(Inexact::AheadOfCopy) };
    assert_eq!(follow_copy(earlier, 170, &brought_here()), PlacedOffset { offset: 70, inexact: None });
    assert_eq!(follow_copy(earlier, 230, &brought_here()), PlacedOffset { offset: 100, ..earlier });
}

/// Source offsets 100 to 200 were brought here, to offsets 0 to 100.
fn brought_here() -> PartitionMap {
    let mut map = PartitionMap::default();
    map.runs.copy(Run { scanned_from: 100, source: 100, target: 0, len: 100 });
    map
}

#[test]
fn a_flow_home_that_began_after_the_copies_places_a_group_that_is_still_among_them() {
    // Thirty records were stranded there, and ten local ones were then restored behind them.
    let (opposite, mut forward) = (brought_here(), PartitionMap::default());
    forward.runs.copy(Run { scanned_from: 100, source: 100, target: 230, len: 10 });
    let facts = PlacementFacts {
        forward: Some(&forward),
        opposite: Some(&opposite),
        opposite_is_final: true,
        ..PlacementFacts::default()
    };
    let placed = |facts| place(&facts).map(|answer| (answer.offset, answer.inexact)).unwrap();
    assert_eq!(placed(PlacementFacts { commit: 60, ..facts }), (160, None));
    assert_eq!(placed(PlacementFacts { commit: 104, ..facts }), (200, Some(Inexact::LocalRecords { rereads: 4 })));
    assert_eq!(placed(PlacementFacts { commit: 104, commit_there: Some(230), ..facts }), (234, None));
    assert_eq!(placed(PlacementFacts { commit: 104, ignore_local: true, ..facts }), (234, None));
}
