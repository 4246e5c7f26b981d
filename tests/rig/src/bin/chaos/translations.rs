//! Holds the groups' places on one flow's target against the records that their consumers have read.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};

use tain_rig::{Flow, retry};

use crate::copies::Partition;
use crate::groups::{Commit, Seat, lives_on};
use crate::history::{Checkpoint, History, Stored, checkpoints};
use crate::journal::clock;
use crate::places::{Places, Progress};
use crate::stage::{Stage, Topic};

pub struct Translations<'a> {
    stage: &'a Stage<'a>,
    flow: &'a Flow<'a>,
    places: BTreeMap<(Topic, usize), Places<'a>>,
    commits: BTreeMap<Seat, Vec<Commit>>,
}

#[derive(Default)]
pub struct Judged {
    pub checkpoints: usize,
    pub synced: usize,
    /// Commits of records that the source then lost.
    pub on_lost_tails: usize,
    pub faults: Vec<String>,
}

impl<'a> Translations<'a> {
    /// Both logs of the flow's `partitions` must be complete.
    pub fn new(stage: &'a Stage, flow: &'a Flow, partitions: &'a [Partition]) -> Self {
        let places = partitions.iter().map(|it| ((it.topic, it.number), Places::new(it))).collect();
        Self { stage, flow, places, commits: stage.commits.on(&flow.source_alias) }
    }

    fn places(&self, (_, topic, partition): &Seat) -> &Places<'a> {
        &self.places[&(*topic, *partition)]
    }

    /// Describes the record that the group skips at `offset`, unless a commit by `time`, of a record below `below`, gives
    /// it the right to be there.
    fn skip(&self, seat: &Seat, offset: i64, time: i64, below: i64) -> Option<String> {
        let places = self.places(seat);
        let commits = || self.commits.get(seat).into_iter().flatten().rev().filter(|it| it.time <= time);
        let progress = |commit: &Commit| places.progress(&commit.last_read, commit.time);
        // What it read of a lost tail stays read, wherever it went back to.
        let lost = LazyCell::new(|| HashSet::<_>::from_iter(commits().flat_map(|it| progress(it).lost)));
        let all = commits().filter(|it| it.last_read.offset < below).map(progress).chain([Progress::at(0)]);
        let unread = |progress: Progress<'a>| places.skipped(&progress, offset).find(|it| !lost.contains(&it.value));
        let skipped: Vec<_> = all.map(unread).collect::<Option<_>>()?;
        Some(format!("past the unread record at {} of the source", skipped[0].offset))
    }

    /// Waits for every group to stand on the target at the first record that it has not read. Describes those that
    /// never do.
    pub fn await_synced(&self) -> Vec<String> {
        let at_home = History::read(self.flow.source);
        let outcome = retry(|| {
            let away = History::read(self.flow.target);
            let unsettled = at_home.0.iter().filter(|((group, ..), _)| lives_on(&self.flow.source_alias, group));
            let wrong = Vec::from_iter(unsettled.filter_map(|(seat, stored)| {
                let (commit, synced) = (stored.last()?.offset, away.0.get(seat).and_then(|it| it.last()));
                let fault =
                    synced.map_or(Some("is not synced".to_owned()), |it| self.misplacement(seat, commit, it.offset));
                Some(format!("{} {}", self.describe(seat, commit), fault?))
            }));
            if wrong.is_empty() { Ok(()) } else { Err(wrong) }
        });
        outcome.err().unwrap_or_default()
    }

    fn misplacement(&self, seat: &Seat, commit: i64, synced: i64) -> Option<String> {
        if let Some(skip) = self.skip(seat, synced, i64::MAX, i64::MAX) {
            return Some(format!("is synced to {synced}, {skip}"));
        }
        // A consumer that has gone back after a truncation may fail to commit what it has read since.
        let earlier = || self.commits.get(seat).into_iter().flatten().rev().filter(|it| it.last_read.offset < commit);
        let last = earlier().find(|it| it.last_read.offset + 1 == commit).or_else(|| earlier().next())?;
        let (places, is_two_way) = (self.places(seat), self.stage.is_two_way(seat.1));
        let progress = places.provable_progress(&last.last_read, last.time);
        // Two-way logs interleave differently, so records that it has read may follow the first unread one.
        let lowest = if is_two_way { places.before_first_unread(&progress) } else { places.past_all_read(&progress) };
        (synced < lowest).then(|| format!("is synced to {synced}, and not to {lowest} or later"))
    }

    /// A checkpoint or a synced commit may lag, but none that was ever written may skip a record.
    pub fn judge_history(&self) -> Judged {
        let Flow { source, target, source_alias, .. } = self.flow;
        let (at_home, away, mut judged) = (History::read(source), History::read(target), Judged::default());
        for Checkpoint { seat, time, commit, written } in checkpoints(self.flow) {
            let (places, offset) = (self.places(&seat), self.places(&seat).surviving(written, time));
            let skip = if lives_on(source_alias, &seat.0) {
                self.skip(&seat, offset, time, commit)
            } else {
                // Its commit on the source is a synced one, and it has read the target itself.
                let is_past_own = away.highest_by(&seat, time).is_none_or(|own| offset > places.next_copy(own));
                let skipped = places.skipped(&Progress::at(commit), offset).next().filter(|_| is_past_own);
                skipped.map(|record| format!("past its own commit and the record at {} of the source", record.offset))
            };
            let case = |skip| {
                format!("at {}, {} had the checkpoint {written}, {skip}", clock(time), self.describe(&seat, commit))
            };
            judged.faults.extend(skip.map(case));
            judged.checkpoints += 1;
        }
        for (seat, synced) in away.0.iter().filter(|((group, ..), _)| lives_on(source_alias, group)) {
            for &Stored { time, offset, .. } in synced {
                let skip = self.skip(seat, self.places(seat).surviving(offset, time), time, i64::MAX);
                let group = || self.describe(seat, at_home.highest_by(seat, time).unwrap_or(0));
                judged
                    .faults
                    .extend(skip.map(|skip| format!("at {}, {} was synced to {offset}, {skip}", clock(time), group())));
                judged.synced += 1;
            }
        }
        // Tain commits no epoch, and the consumers always do.
        for (seat, stored) in at_home.0.iter().filter(|((group, ..), _)| lives_on(source_alias, group)) {
            let moved = stored.iter().filter(|it| !it.has_epoch);
            judged.faults.extend(moved.map(|it| {
                format!("at {}, {} is no commit of its consumer", clock(it.time), self.describe(seat, it.offset))
            }));
        }
        for (seat, commits) in &self.commits {
            let is_cut =
                |it: &&Commit| self.places(seat).progress(&it.last_read, it.time).resumes_at <= it.last_read.offset;
            judged.on_lost_tails += commits.iter().filter(is_cut).count();
        }
        judged
    }

    fn describe(&self, (group, topic, partition): &Seat, commit: i64) -> String {
        format!("{group} at {commit} of {}-{partition} on {}", topic.name(), self.flow.source_alias)
    }
}
