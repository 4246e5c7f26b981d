//! Keeps marks and moves in the map topic, so that a rerun takes up where an earlier run stopped.

use std::collections::BTreeSet;

use tain_kafka::TopicPartition;

use super::report::{GroupReport, GroupState, MoveReport};
use crate::operations::admin::{CommandError, CommandLock, FlowAdmin, now};
use crate::state::map::{Direction, Key, Mark, Move, MovedCommit, Scope};

pub struct MoveLog<'a> {
    pub mirror: &'a FlowAdmin,
    pub lock: &'a CommandLock<'a>,
    pub direction: Direction,
    /// Then it writes nothing.
    pub dry_run: bool,
}

impl MoveLog<'_> {
    pub fn marks(&self) -> BTreeSet<Scope> {
        self.mirror.map.state().marks().keys().cloned().collect()
    }

    /// Makes `marks` the ones that stand. New ones are written first, as they may replace a wider one.
    pub async fn set_marks(&self, marks: BTreeSet<Scope>, report: &mut MoveReport) -> Result<(), CommandError> {
        let standing = self.marks();
        report.marks_set = marks.difference(&standing).cloned().collect();
        report.marks_cleared = standing.difference(&marks).cloned().collect();
        report.marks = marks.into_iter().collect();
        let set = report.marks_set.iter().map(|scope| Key::Mark(scope.clone()).with(&Mark { at: now() }));
        let cleared = report.marks_cleared.iter().map(|scope| Key::Mark(scope.clone()).tombstone());
        self.write(set.chain(cleared).collect()).await
    }

    fn earlier(&self, group: &str) -> Option<Move> {
        self.mirror.map.state().moves().get(group).filter(|earlier| earlier.direction == self.direction).cloned()
    }

    pub fn has_moved(&self, group: &str) -> bool {
        self.earlier(group).is_some_and(|earlier| earlier.done)
    }

    /// Whether a group has come back and has not run on the target since, where group sync alone can bring it again.
    /// `there` are its commits on the flow's copies.
    pub fn stays_on_source<'a>(&self, group: &str, mut there: impl Iterator<Item = (&'a TopicPartition, i64)>) -> bool {
        let Some(failback) = self.earlier(group).filter(|earlier| earlier.done) else { return false };
        let map = self.mirror.map.state();
        there.all(|(target, commit)| {
            let is_synced = map.groups().note(group, target).is_some_and(|note| note.explains(commit));
            is_synced || failback.left_at(target) == Some(commit)
        })
    }

    /// Takes out of `plans` what an earlier run has done, and notes the commits that are left to make.
    pub async fn begin(&self, plans: impl Iterator<Item = &mut GroupReport>) -> Result<(), CommandError> {
        let mut records = Vec::new();
        for plan in plans {
            let unfinished = self.earlier(&plan.group).filter(|earlier| !earlier.done);
            let entry = resume(unfinished.unwrap_or_else(|| Move::begun(self.direction, now())), plan);
            records.push(Key::Move(plan.group.clone()).with(&entry));
        }
        self.write(records).await
    }

    /// The commits of a finished move are of no more use.
    pub async fn finish(&self, reports: &[GroupReport]) -> Result<(), CommandError> {
        let record = |report: &GroupReport| {
            let mut done = Move { done: true, ..Move::begun(self.direction, now()) };
            for row in report.partitions.iter().filter(|_| self.direction == Direction::Failback) {
                done.left.entry(row.from.topic.clone()).or_default().insert(row.from.partition, row.offset);
            }
            Key::Move(report.group.clone()).with(&done)
        };
        self.write(reports.iter().filter(|report| report.state == GroupState::Moved).map(record).collect()).await
    }

    pub async fn write(&self, records: Vec<tain_kafka::LogRecord>) -> Result<(), CommandError> {
        if !self.dry_run && !records.is_empty() {
            self.lock.hold().await?;
            self.mirror.map.write(&records).await?;
        }
        Ok(())
    }
}

/// A commit that has changed since `entry` noted it was made by that run, or by the group where it now runs.
fn resume(entry: Move, plan: &mut GroupReport) -> Move {
    let mut commits = entry.commits.clone();
    let is_tried = plan.state != GroupState::NotMoved;
    for partition in plan.partitions.iter_mut().filter(|_| is_tried) {
        let Some((to, offset)) = partition.to.clone().zip(partition.new_offset) else { continue };
        let elsewhere = partition.old_offset.filter(|old| *old != offset);
        match entry.commit(&to) {
            Some(MovedCommit(_, before, _)) if elsewhere.is_some() && before != elsewhere => {
                (partition.new_offset, partition.exact) = (elsewhere, false);
                partition.note = Some("left alone: it has changed since an earlier run".to_owned());
            }
            Some(_) => {}
            None => {
                let commit = MovedCommit(to.partition, partition.old_offset, offset);
                commits.entry(to.topic.clone()).or_default().push(commit);
            }
        }
    }
    Move { commits, ..entry }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operations::moves::report::PartitionMove;

    fn plan(offsets: [(Option<i64>, i64); 2]) -> GroupReport {
        let partition = |(number, (old_offset, new)): (i32, (Option<i64>, i64))| {
            let (from, to) = (TopicPartition::new("t", number), Some(TopicPartition::new("A.t", number)));
            PartitionMove { from, offset: 0, to, old_offset, new_offset: Some(new), exact: true, note: None }
        };
        GroupReport::new("g".to_owned(), (0..).zip(offsets).map(partition).collect(), None)
    }

    #[test]
    fn a_rerun_makes_only_the_commits_that_were_not_made() {
        let entry = resume(Move::begun(Direction::Failover, 0), &mut plan([(None, 5), (Some(2), 7)]));
        let mut rerun = plan([(Some(6), 9), (Some(2), 8)]);
        assert_eq!(resume(entry.clone(), &mut rerun), entry);
        let changes: Vec<_> = rerun.partitions.iter().map(|it| it.change().map(|(_, offset)| offset)).collect();
        assert_eq!(changes, [None, Some(8)]);
    }
}
