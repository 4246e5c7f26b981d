use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

/// A source whose tail may be lost, and a mirror that may lag behind it. A record is known by its epoch and offset.
#[derive(Clone, Debug, Default)]
struct Logs {
    epoch: i32,
    source: Vec<i32>,
    /// What the mirror has read of the source.
    read: Vec<i32>,
    target: Vec<(i32, i64)>,
    map: PartitionMap,
}

impl Logs {
    fn write(mut self, count: usize) -> Self {
        self.source.extend(std::iter::repeat_n(self.epoch, count));
        self
    }

    fn elect(mut self, kept: usize) -> Self {
        self.source.truncate(kept);
        self.epoch += 1;
        self
    }

    /// The leader of the last record that is kept has gone on writing, unaware that it was deposed, and is elected again.
    fn elect_deposed(mut self, kept: usize, written: usize) -> Self {
        self = self.elect(kept);
        self.source.extend(self.source.last().copied().into_iter().cycle().take(written));
        self
    }

    fn elect_cleanly(self) -> Self {
        let end = self.source.len();
        self.elect(end).write(1).copy()
    }

    /// What a round of checkpoints stores, with the answer of the live source.
    fn hold(&self, commit: &mut SourceCommit) {
        if !self.map.runs.could_not_cut_again(commit) {
            let end = self.source.partition_point(|epoch| Some(*epoch) <= commit.leader_epoch) as i64;
            commit.cut =
                commit.cut.filter(|cut| *cut > 0).into_iter().chain(Some(end)).min().filter(|it| *it < commit.offset);
            self.map.runs.lower_cut(commit, !self.source.iter().any(|epoch| Some(*epoch) == commit.leader_epoch));
        }
    }

    /// Places the commit now, and once the map has forgotten every epoch that it has now.
    fn place_now_and_later(mut self, mut commit: SourceCommit) -> [(i64, bool); 2] {
        self.hold(&mut commit);
        let now = self.place(&commit);
        for _ in 0..=MAX_EPOCHS {
            self = self.elect_cleanly();
            self.hold(&mut commit);
        }
        [now, self.place(&commit)]
    }

    fn copy(mut self) -> Self {
        let shared = self.read.iter().zip(&self.source).take_while(|(read, held)| read == held).count();
        self.map.runs.truncate_source(shared as i64, self.source.len() as i64);
        for (source, &epoch) in (0..).zip(&self.source).skip(shared) {
            self.map.runs.note_epoch(EpochStart(epoch, source));
            self.map.runs.copy(Run { scanned_from: source, source, target: self.target.len() as i64, len: 1 });
            self.target.push((epoch, source));
        }
        self.read.clone_from(&self.source);
        self
    }

    /// The offset, and whether it is called exact.
    fn place(&self, commit: &SourceCommit) -> (i64, bool) {
        let mapped = |offset| self.map.runs.translate(offset).map_or((0, false), |it| (it.offset, it.exact));
        let Some(divergence) = self.map.runs.divergence(commit) else { return mapped(commit.offset) };
        let position_there = divergence.place(mapped(divergence.offset).0, &self.map);
        (position_there.offset, position_there.inexact.is_none())
    }
}

fn commit(offset: i64, leader_epoch: Option<i32>) -> SourceCommit {
    SourceCommit { offset, leader_epoch, ..SourceCommit::default() }
}

/// 100 records were copied, and then the source was cut to 70.
fn cut() -> Logs {
    Logs::default().write(100).copy().elect(70)
}

#[test]
fn a_commit_whose_epoch_the_source_missed_stays_back_after_many_more_elections() {
    // The group read offsets 70 to 99 in epoch 1. A deposed leader wrote 70 to 74 in epoch 0, and was elected again.
    let mut logs = Logs::default().write(75).elect(75).elect(75).write(50).copy();
    let mut commit = SourceCommit { cut: Some(75), ..commit(100, Some(1)) };
    logs.map.runs.lower_cut(&mut commit, true);
    assert!(!logs.map.runs.could_not_cut_again(&commit));
    for _ in 0..=MAX_EPOCHS {
        logs = logs.elect_cleanly();
    }
    assert_eq!(logs.place(&commit), (0, false));
    assert!(logs.map.runs.could_not_cut_again(&commit), "the source's own answer, 75, must not replace the cut");
    let end = logs.source.len();
    assert!(
        logs.elect(end - 2).copy().map.runs.could_not_cut_again(&commit),
        "nor once a lost tail has shortened the list"
    );
}

#[test]
fn a_commit_on_what_a_deposed_leader_wrote_over_a_lost_tail_stays_exact_after_many_more_elections() {
    let logs = Logs::default().write(70).elect(70).write(30).copy().elect_deposed(70, 5).write(20).copy();
    assert_eq!(logs.clone().place_now_and_later(commit(73, Some(0))), [(103, true); 2]);
    assert_eq!(logs.place_now_and_later(commit(73, Some(1))), [(73, true); 2]);
}

#[test]
fn a_commit_whose_lost_epoch_a_deposed_leader_wrote_past_stays_back_after_many_more_elections() {
    // The source says that the commit's epoch ends at 75, which shows no loss.
    let logs = Logs::default().write(70).copy().elect(70).write(3).elect_deposed(70, 5).write(20).copy();
    let earlier = commit(60, Some(0)).earlier_for(Some(1));
    assert_eq!(logs.clone().place_now_and_later(SourceCommit { earlier, ..commit(73, Some(1)) }), [(60, false); 2]);
    assert_eq!(logs.place_now_and_later(commit(73, Some(1))), [(0, false); 2]);
}

#[test]
fn a_commit_whose_whole_epoch_was_lost_uncopied_goes_back_to_the_groups_commit_before_it() {
    let logs = Logs::default().write(100).copy().elect(100).write(20).elect(100).write(5).copy();
    let after = |before: SourceCommit| SourceCommit { earlier: before.earlier_for(Some(1)), ..commit(110, Some(1)) };
    let commits = [after(commit(90, Some(0))), after(after(commit(90, Some(0)))), after(commit(90, None))];
    assert_eq!(commits.map(|commit| logs.place(&commit)), [(90, false), (90, false), (0, false)]);
}

#[test]
fn a_commit_on_a_lost_tail_resumes_behind_the_copies_that_it_has_read() {
    for logs in [cut().copy(), cut().write(50).copy()] {
        let placed = [50, 85, 100, 110].map(|offset| logs.place(&commit(offset, Some(0))));
        assert_eq!(placed, [(50, true), (85, true), (100, true), (100, true)]);
        assert_eq!(logs.place(&commit(70, Some(0))), (70, false), "it may have gone back, or never have read on");
    }
    assert_eq!(cut().write(50).copy().place(&commit(100, Some(1))), (130, true));
}

#[test]
fn a_commit_without_an_epoch_is_doubted_until_it_has_passed_both_logs() {
    let logs = cut().write(50).copy().write(10).copy();
    let placed = [69, 85, 100, 120, 121].map(|offset| logs.place(&commit(offset, None)));
    assert_eq!(placed, [(69, true), (85, false), (100, false), (100, false), (151, true)]);
    let from_before = SourceCommit { seen_in: Some(0), ..commit(125, None) };
    assert_eq!(logs.place(&from_before), (100, false));
}

#[test]
fn a_tail_that_was_lost_before_it_was_copied_shows_in_the_epochs() {
    let logs = Logs::default().write(60).copy().write(40).elect(70).write(50).copy();
    assert_eq!([70, 100].map(|offset| logs.place(&commit(offset, Some(0)))), [(70, true), (70, false)]);
    let lost_epoch = Logs::default().write(20).elect(20).write(20).copy().elect(40).write(9).elect(30).write(30);
    assert_eq!(
        Logs { read: Vec::new(), map: Default::default(), target: Vec::new(), ..lost_epoch }
            .copy()
            .place(&commit(49, Some(2))),
        (20, false)
    );
}

#[test]
fn a_map_that_is_yet_to_be_cut_is_exact_only_for_the_log_that_it_shows() {
    let logs = cut().write(50);
    assert_eq!(logs.place(&SourceCommit { cut: Some(70), ..commit(100, Some(0)) }), (100, true));
    assert_eq!([90, 100].map(|offset| logs.place(&commit(offset, Some(1)))), [(90, false), (100, false)]);
}

#[test]
fn lost_copies_that_the_target_has_lost_too_place_no_group() {
    let mut logs = cut().copy();
    logs.map.runs.cut_target(60);
    assert_eq!(logs.place(&commit(100, Some(0))), (60, false));
    assert_eq!([60, 61, 70, 71].map(|it| logs.map.runs.target_cut_under(it)), [None, Some(60), Some(60), None]);
}

#[test]
fn a_history_keeps_its_bytes() {
    let mut runs = cut().write(50).copy().map.runs;
    runs.cut_target(140);
    let stored = concat!(
        r#"{"epochs":[[0,0],[1,70]],"source_truncations":[{"offset":70,"doubt_to":120,"epochs":[[0,0]],"#,
        r#""runs":[[70,0,70,30]]}],"target_truncations":[{"start":140,"end":150}]}"#,
    );
    assert_eq!(serde_json::to_string(&runs.history).unwrap(), stored);
    assert_eq!(serde_json::from_str::<History>(stored).unwrap(), runs.history);

    let history = History { epochs_past_cuts: vec![EpochRange(3, 10..75)], ..History::default() };
    let stored = r#"{"epochs_past_cuts":[[3,{"start":10,"end":75}]]}"#;
    assert_eq!(serde_json::to_string(&history).unwrap(), stored);
    assert_eq!(serde_json::from_str::<History>(stored).unwrap(), history);
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// Each step writes, may copy, and may end in an election, whose winner may have been deposed before.
    #[test]
    fn clean_elections_move_no_group(
        steps in vec((0..9_usize, any::<bool>(), prop::option::of((0..9_usize, 0..9_usize)), 0..9_usize), 1..7),
    ) {
        let (mut logs, mut commits) = (Logs::default().write(9), Vec::new());
        for (written, copies, election, unread) in steps {
            logs = logs.write(written);
            let read = &logs.source[..logs.source.len().saturating_sub(unread)];
            commits.push(commit(read.len() as i64, read.last().copied()));
            logs = if copies { logs.copy() } else { logs };
            if let Some((lost, written)) = election {
                let kept = logs.source.len().saturating_sub(lost);
                // Within an epoch the same offset is the same record, so only an earlier epoch can have others.
                let is_boundary = kept > 0 && logs.source.get(kept).is_some_and(|epoch| *epoch > logs.source[kept - 1]);
                logs = logs.elect_deposed(kept, if is_boundary { written } else { 0 });
            }
        }
        let logs = logs.write(20).copy();
        for commit in commits.into_iter().filter(|commit| commit.leader_epoch.is_some()) {
            let [now, later] = logs.clone().place_now_and_later(commit.clone());
            prop_assert_eq!(now, later, "{:?}", commit);
        }
    }

    /// Each step writes, may lose part of the log, and may copy. A group commits after some step.
    #[test]
    fn no_record_of_the_source_is_skipped_and_what_is_exact_rereads_none(
        steps in vec((0..9_usize, prop::option::weighted(0.4, 0..9_usize), any::<bool>(), 0..9_usize), 1..30),
    ) {
        let (mut logs, mut groups) = (Logs::default(), Vec::new());
        for (written, lost, copies, unread) in steps {
            logs = logs.write(written);
            groups.push(logs.source[..logs.source.len().saturating_sub(unread)].to_vec());
            logs = if copies { logs.copy() } else { logs };
            if let Some(lost) = lost {
                let kept = logs.source.len().saturating_sub(lost);
                logs = logs.elect(kept);
            }
        }
        let logs = logs.copy();
        for read in groups {
            // The live source's answer, which the stored commit keeps.
            let later = logs.source.iter().position(|epoch| Some(epoch) > read.last()).unwrap_or(logs.source.len());
            let is_remembered = logs.map.runs.history.epochs.first().is_none_or(|first| first.1 == 0);
            let cut = Some(later as i64).filter(|_| later < read.len() && !is_remembered);
            let shared = read.iter().zip(&logs.source).take_while(|(read, held)| read == held).count();
            prop_assume!(is_remembered || shared == later.min(read.len()));
            let (offset, exact) = logs.place(&SourceCommit { cut, ..commit(read.len() as i64, read.last().copied()) });
            let is_in = |log: &[i32], (epoch, offset): &(i32, i64)| log.get(*offset as usize) == Some(epoch);
            let (passed, ahead) = logs.target.split_at(offset as usize);
            prop_assert!(passed.iter().all(|copy| is_in(&read, copy) || !is_in(&logs.source, copy)));
            prop_assert!(!exact || !ahead.iter().any(|copy| is_in(&read, copy)));
        }
    }
}

#[test]
fn a_commit_with_no_epoch_parts_from_the_log_of_a_deposed_leader_that_came_back() {
    let elected = Logs::default().write(10).copy().elect(10).write(5);
    let commit =
        SourceCommit { offset: 14, seen_in: Some(1), newer_from: Some(EpochStart(1, 10)), ..Default::default() };
    let read_to = |logs: Logs| logs.write(1).copy().map.runs.read_to(&commit);
    assert_eq!([read_to(elected.clone()), read_to(elected.elect_deposed(10, 8))], [14, 10]);
}

#[test]
fn a_lost_epoch_is_noticed_where_the_deposed_leaders_log_ends_at_the_very_commit() {
    let logs = Logs::default().write(10).copy().elect(10).write(5).elect_deposed(10, 5).write(1).copy();
    let commit = SourceCommit { offset: 15, leader_epoch: Some(1), ..SourceCommit::default() };
    assert!(logs.map.runs.read_to(&commit) <= 10);
}

#[test]
fn a_commit_before_the_marker_at_a_cut_resumes_at_the_lost_copies() {
    let mut runs = Runs::default();
    runs.note_epoch(EpochStart(0, 0));
    runs.copy(Run { scanned_from: 0, source: 0, target: 0, len: 3 });
    runs.copy(Run { scanned_from: 3, source: 4, target: 3, len: 3 });
    runs.truncate_source(4, 9);
    runs.note_epoch(EpochStart(1, 4));
    runs.copy(Run { scanned_from: 4, source: 4, target: 6, len: 5 });
    let placed = |offset| {
        let commit = SourceCommit { offset, leader_epoch: Some(0), ..SourceCommit::default() };
        runs.divergence(&commit).and_then(|it| Some(it.copies?.offset))
    };
    assert_eq!([2, 3, 4].map(placed), [None, Some(3), Some(3)]);
}
