//! Fails applications over: each takes its newest usable point, and the target's copies are rolled back to it.

use std::collections::BTreeMap;
use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use tain_kafka::TopicPartition;

use super::assessment::{compacted, fault, intermediate_past_point, risk, versioned};
use super::internal_logs::{InternalLog, InternalLogs, Store, describe, describe_settled, missing_right};
use super::tables::make_equal;
use super::{Applications, PARTITIONS_AT_ONCE};
use crate::flow::Side;
use crate::groups::applications::{Application, PointOnTarget, locate, newest_usable, obstacle};
use crate::groups::{CommitKept, GroupPosition, Placement, Positions, TargetOffset, Unusable};
use crate::operations::admin::{CommandError, FlowAdmin, now};
use crate::operations::moves::{
    ApplicationReport, CommitsByGroup, Finding, FindingKind, FlowInventory, GroupReport, GroupState, MoveLog,
    StateDoubt,
};
use crate::state::map::{
    Direction, GroupCommits, Guarantee, Key, MovedCommit, MovedPartition, MovedTopic, Route, StateMove, TopicRoles,
};

/// By group.
#[derive(Default)]
pub(crate) struct Recoveries(pub(super) BTreeMap<String, Recovery>);

pub(super) struct Recovery {
    pub report: ApplicationReport,
    roles: TopicRoles,
    /// Those of its point. With none, it moves by its latest commits as any group does.
    pub commits: Option<GroupCommits>,
    /// `None` leaves the copies as they are.
    pub rollback: Option<Rollback>,
    /// Its latest move, which may be an earlier run of this failover.
    earlier: Option<StateMove>,
    /// What can be mended, and so keeps the group from moving.
    refusal: Option<Finding>,
    risk: Option<StateDoubt>,
}

pub(super) struct Rollback {
    pub found: PointOnTarget,
    pub logs: InternalLogs,
}

/// What rolling back one partition came to.
struct RolledBack {
    end: i64,
    records: u64,
    doubt: Option<StateDoubt>,
}

impl Recoveries {
    /// `is_final` says that copying has stopped, as it has in a real failover. `movers` are in order.
    pub async fn assess(
        inventory: &FlowInventory<'_>,
        applications: &Applications,
        movers: &[String],
        is_final: bool,
    ) -> Self {
        let mut all = BTreeMap::new();
        for (group, application) in applications {
            let mut recovery = Recovery::new(inventory.mirror(), application);
            if movers.binary_search(group).is_ok() {
                if let Err(error) = recovery.assess(inventory, application, is_final).await {
                    recovery.refusal =
                        Some(Finding::new(FindingKind::NotMovable, format!("its state cannot be read: {error}")));
                }
            } else if recovery.earlier_run().is_none() {
                continue;
            }
            all.insert(group.clone(), recovery);
        }
        Self(all)
    }

    pub fn use_points(&self, all: &mut CommitsByGroup) {
        for (group, on_source) in all {
            self.0
                .get(group)
                .and_then(|it| it.commits.as_ref())
                .inspect(|commits| on_source.commits.clone_from(commits));
        }
    }

    /// Puts each application where its unread repartition records will lie.
    pub fn aim(&self, mirror: &FlowAdmin, all: &mut Positions) {
        for (group, positions) in all {
            let Some(recovery) = self.0.get(group).filter(|it| it.rollback.is_some()) else { continue };
            for position in positions {
                match recovery.place_in(&position.source) {
                    Some(offset) => {
                        position.translated = Ok(TargetOffset {
                            partition: position.source.clone(),
                            offset,
                            inexact: None,
                            map_end: None,
                        });
                    }
                    None => recovery.keep_last_commit(mirror, position),
                }
            }
        }
    }

    /// An application moves whole or not at all, and is exact only where each of its positions is.
    pub fn judge(&mut self, plan: &Placement, report: &mut GroupReport, target: &str) {
        let Some(recovery) = self.0.get_mut(&report.group).filter(|_| !report.partitions.is_empty()) else { return };
        let is_ahead = plan.steps.iter().any(|step| step.action == Err(CommitKept::AheadOnTarget));
        let refusal = recovery.refusal.as_ref().map(|finding| finding.cause.clone()).or(match report.state {
            _ if recovery.rollback.is_none() => None,
            GroupState::PartlyMoved => report.note.clone(),
            _ => is_ahead.then(|| {
                format!("it has run on {target} past its recovery point; to go back, delete its commits there")
            }),
        });
        let inexact = report.partitions.iter().find(|row| !row.exact).filter(|_| recovery.is_exactly_once());
        if let Some(row) = inexact.filter(|_| recovery.report.doubt.is_none()) {
            let cause =
                format!("it would count records of {} twice: {}", row.from, row.note.as_deref().unwrap_or_default());
            recovery.report.doubt = Some(StateDoubt::new(cause, "mend what makes that position inexact"));
        }
        if let Some(refusal) = refusal.filter(|_| report.state != GroupState::NotMoved) {
            report.refuse(refusal);
        }
    }

    /// Comes before the commits. An application whose state cannot be restored does not move.
    pub async fn restore(&mut self, log: &MoveLog<'_>, reports: &mut [GroupReport]) -> Result<(), CommandError> {
        for report in reports.iter_mut().filter(|report| report.state != GroupState::NotMoved) {
            let Some(recovery) = self.0.get_mut(&report.group) else { continue };
            if recovery.earlier_run().is_some_and(|earlier| earlier.done) {
                continue;
            }
            log.mirror.progress.begin(&format!("Rolling the state of {} back", report.group), None);
            let (key, mut record) = (Key::StateMove(report.group.clone()), recovery.record(report));
            log.write(vec![key.with(&record)]).await?;
            match recovery.roll_back(&mut record).await {
                Ok(()) => log.write(vec![key.with(&record)]).await?,
                Err(error) => report.refuse(format!("its state could not be rolled back: {error}")),
            }
        }
        Ok(())
    }

    /// The risks matter only before a failover.
    pub fn findings(&self, dry_run: bool) -> Vec<Finding> {
        let of_one = |(group, it): (&String, &Recovery)| {
            let doubt = it.report.doubt.as_ref().or(it.risk.as_ref().filter(|_| dry_run));
            let doubt = doubt.map(|it| Finding::new(FindingKind::StateInDoubt, &it.cause).remedy(&it.remedy));
            Vec::from_iter(it.refusal.clone().into_iter().chain(doubt).map(|finding| finding.of_group(group)))
        };
        self.0.iter().flat_map(of_one).collect()
    }

    pub fn reports(&self) -> Vec<ApplicationReport> {
        self.0.values().map(|recovery| recovery.report.clone()).collect()
    }
}

impl Recovery {
    fn new(mirror: &FlowAdmin, Application { group, roles, .. }: &Application) -> Self {
        let (report, earlier) =
            (ApplicationReport::new(group, roles), mirror.map.state().applications().state_move(group).cloned());
        let (commits, rollback, refusal, risk) = Default::default();
        let mut recovery = Self { report, roles: roles.clone(), commits, rollback, earlier, refusal, risk };
        if let Some(StateMove { guarantee, point, doubt, .. }) = recovery.earlier_run().cloned() {
            recovery.report.guarantee = point.as_ref().map(|_| guarantee);
            recovery.report.point_at = point.map(|point| point.at);
            recovery.report.doubt =
                doubt.map(|cause| StateDoubt::new(cause, "check its results, or reset the application"));
        }
        recovery
    }

    fn earlier_run(&self) -> Option<&StateMove> {
        self.earlier.as_ref().filter(|earlier| earlier.direction == Direction::Failover)
    }

    pub fn is_exactly_once(&self) -> bool {
        self.report.guarantee == Some(Guarantee::ExactlyOnce)
    }

    /// A rerun keeps to the point that the copies may have been rolled back to.
    fn choose_point(&self, mirror: &FlowAdmin, application: &Application) -> Result<PointOnTarget, Unusable> {
        let (context, state, group) = (&mirror.groups.context, mirror.map.state(), &application.group);
        if let Some(point) = self.earlier_run().and_then(|earlier| earlier.point.as_ref()) {
            return locate(mirror.flow(), &state, group, point);
        }
        obstacle(context, &state, application).map_or(Ok(()), Err)?;
        let found = newest_usable(context, &state, group)?;
        if found.point.roles() == application.roles { Ok(found) } else { Err(Unusable::NoPoint) }
    }

    async fn assess(
        &mut self,
        inventory: &FlowInventory<'_>,
        application: &Application,
        is_final: bool,
    ) -> Result<(), CommandError> {
        let (mirror, is_alive) = (inventory.mirror(), inventory.outage.is_none());
        let found = match self.choose_point(mirror, application) {
            Ok(found) => found,
            Err(why) => {
                self.report.doubt = Some(StateDoubt::new(&why, why.remedy()));
                return Ok(());
            }
        };
        (self.report.guarantee, self.report.point_at) = (Some(found.point.guarantee), Some(found.point.at));
        self.commits = Some(found.point.commits.clone());
        let logs = match is_final {
            true => describe_settled(mirror, Side::Target, &self.roles).await?,
            false => describe(mirror, Side::Target, &self.roles).await?,
        };
        if let Some(cause) = missing_right(&logs).await? {
            self.refusal =
                Some(Finding::new(FindingKind::MissingRight, cause).remedy("grant its principal that right"));
            return Ok(());
        }
        let fault = match self.earlier_run().filter(|earlier| earlier.done) {
            Some(earlier) if earlier.point.is_none() => return Ok(()),
            Some(earlier) => logs
                .values()
                .find(|it| earlier.partition(&it.partition).is_none_or(|left| left.end != it.log.end))
                .map(|it| {
                    let cause = format!(
                        "{} has changed since it was rolled back, and the commits that go with that are lost",
                        it.partition
                    );
                    StateDoubt::new(cause, "set its offsets with kafka-consumer-groups.sh, or reset the application")
                }),
            None => fault(mirror, &application.group, &found, &logs).await?,
        };
        let unproven = found.point.doubt.as_ref().map(|why| {
            let remedy =
                "grant Tain's principal Read on __consumer_offsets, or Describe on the application's transactional ids";
            StateDoubt::new(format!("its recovery point may hold part of a transaction: {why}"), remedy)
        });
        let mut repeated = None;
        if self.is_exactly_once() {
            self.risk = risk(mirror, &found.point, &logs);
            repeated = intermediate_past_point(mirror, &found.point, is_alive).await;
        }
        self.rollback = fault.is_none().then_some(Rollback { found, logs });
        self.report.doubt = fault.or(self.report.doubt.take()).or(unproven).or(repeated);
        Ok(())
    }

    /// Where the group is placed in a repartition partition.
    fn place_in(&self, partition: &TopicPartition) -> Option<i64> {
        let Rollback { found, logs } = self.rollback.as_ref()?;
        let (unread, end) = (found.unread.get(partition)?, logs.get(partition)?.log.end);
        let done = self.earlier_run().filter(|earlier| earlier.done).and_then(|earlier| earlier.partition(partition));
        Some(done.map(|it| it.offset).or(in_place(unread, end)).unwrap_or(end))
    }

    /// The commit that a failback left on the target lies behind records that the application read there. It is still right
    /// while no copy has followed them.
    fn keep_last_commit(&self, mirror: &FlowAdmin, GroupPosition { source, translated, .. }: &mut GroupPosition) {
        let Ok(TargetOffset { partition, offset, inexact: None, .. }) = translated else { return };
        let commits = self.earlier.iter().filter_map(|earlier| earlier.commits.get(&partition.topic)).flatten();
        let Some(MovedCommit(_, _, left)) = commits.copied().find(|it| it.0 == partition.partition) else { return };
        let (state, route) = (mirror.map.state(), Route { source: source.clone(), target: partition.topic.clone() });
        let has_none_between = state.map(&route).is_some_and(|map| map.copies_from(*offset) == map.copies_from(left));
        if has_none_between {
            *offset = left.max(*offset);
        }
    }

    /// As the rollback begins.
    fn record(&self, report: &GroupReport) -> StateMove {
        let (mut topics, mut commits) = (BTreeMap::<_, MovedTopic>::new(), BTreeMap::<_, Vec<_>>::new());
        for (row, to, offset) in
            report.partitions.iter().filter_map(|row| Some((row, row.to.as_ref()?, row.new_offset?)))
        {
            commits.entry(to.topic.clone()).or_default().push(MovedCommit(to.partition, row.old_offset, offset));
        }
        for (Rollback { found, .. }, (partition, InternalLog { log, .. })) in
            self.rollback.iter().flat_map(|it| it.logs.iter().map(move |log| (it, log)))
        {
            let Some(offset) = found.tables.get(partition).map(|it| it.end).or(self.place_in(partition)) else {
                continue;
            };
            let begun =
                self.earlier_run().filter(|it| it.point.is_some()).and_then(|earlier| earlier.partition(partition));
            let source_id = found.point.topics.get(&partition.topic).and_then(|topic| topic.topic_id);
            let topic = MovedTopic { source_id, target_id: log.id, partitions: BTreeMap::new() };
            let moved = MovedPartition { offset, end: begun.map_or(log.end, |it| it.end) };
            topics.entry(partition.topic.clone()).or_insert(topic).partitions.insert(partition.partition, moved);
        }
        StateMove {
            direction: Direction::Failover,
            at: now(),
            done: false,
            guarantee: self.report.guarantee.unwrap_or_default(),
            roles: self.roles.clone(),
            point: self.rollback.as_ref().map(|rollback| rollback.found.point.clone()),
            // What an earlier failback made equal stays so.
            topics: self
                .earlier
                .as_ref()
                .filter(|_| topics.is_empty())
                .map_or(topics, |earlier| earlier.topics.clone()),
            commits,
            doubt: self.report.doubt.as_ref().map(|doubt| doubt.cause.clone()),
        }
    }

    async fn roll_back(&mut self, record: &mut StateMove) -> Result<(), CommandError> {
        let mut rollbacks = Vec::new();
        for Rollback { found, logs } in self.rollback.iter() {
            for (partition, log) in logs {
                let is_of_point = found.tables.contains_key(partition) || found.unread.contains_key(partition);
                let Some(moved) = record.partition(partition).filter(|_| is_of_point) else { continue };
                rollbacks.push(async move {
                    let outcome = match found.unread.get(partition) {
                        Some(unread) => append_unread(log, unread).await?,
                        None => roll_back_changelog(log, found.tables[partition].clone(), moved.end).await?,
                    };
                    Ok::<_, CommandError>((partition.clone(), outcome))
                });
            }
        }
        let outcomes: Vec<_> = stream::iter(rollbacks).buffered(PARTITIONS_AT_ONCE).try_collect().await?;
        for (partition, RolledBack { end, records, doubt }) in outcomes {
            let moved =
                record.topics.get_mut(&partition.topic).and_then(|it| it.partitions.get_mut(&partition.partition));
            moved.into_iter().for_each(|moved| moved.end = end);
            self.report.records_written += records;
            // An at-least-once application may have state that is ahead of its commits.
            self.report.doubt = self.report.doubt.take().or(doubt.filter(|_| self.is_exactly_once()));
        }
        (record.done, record.doubt) = (true, self.report.doubt.as_ref().map(|doubt| doubt.cause.clone()));
        Ok(())
    }
}

/// Where the unread records start, if they are just those at the log's end.
fn in_place(unread: &[Range<i64>], end: i64) -> Option<i64> {
    unread.first().filter(|only| only.end == end).map(|only| only.start)
}

async fn append_unread(log: &InternalLog, unread: &[Range<i64>]) -> Result<RolledBack, CommandError> {
    let (mut appender, mut cursor) = (log.appender(), log.cursor());
    for offsets in unread.iter().filter(|_| in_place(unread, log.log.end).is_none()) {
        appender.copy(&mut cursor, offsets.clone()).await?;
    }
    Ok(RolledBack::of(appender.finish().await?, None))
}

/// `end` is where the log ended before the first run.
async fn roll_back_changelog(log: &InternalLog, table: Range<i64>, end: i64) -> Result<RolledBack, CommandError> {
    let (mut appender, cut) = (log.appender(), table.end);
    // An earlier run has replaced the log, or nothing lies past the point.
    if log.log.start >= end || log.first_timestamp(cut..i64::MAX).await?.is_none() {
        return Ok(RolledBack::of(appender.finish().await?, None));
    }
    if log.store() == Some(Store::Versioned) {
        return Ok(RolledBack::of(appender.finish().await?, Some(versioned(log))));
    }
    let is_whole = log.is_whole_before(cut).await?;
    if log.store() == Some(Store::Windowed) && is_whole {
        appender.copy(&mut log.cursor(), log.within(table)).await?;
        let written = appender.finish().await?;
        log.delete_before(written.start).await?;
        return Ok(RolledBack::of(written, None));
    }
    let (mut present, mut wanted) = (log.table(cut..i64::MAX, cut), log.table(0..cut, cut));
    let rewritten = make_equal(&mut present, &mut wanted, is_whole, &mut appender).await?;
    let is_in_doubt = rewritten.unknown > 0 || log.store() == Some(Store::Windowed);
    Ok(RolledBack::of(appender.finish().await?, is_in_doubt.then(|| compacted(log))))
}

impl RolledBack {
    fn of(written: Range<i64>, doubt: Option<StateDoubt>) -> Self {
        Self { end: written.end, records: written.end.abs_diff(written.start), doubt }
    }
}
