//! Fails applications back. The target's state wins: the source's changelogs are made to equal it, whatever was stranded there.
//!
//! One that never ran on the target keeps its state on the source, and the rollback is undone instead.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tain_kafka::TopicPartition;
use tain_kafka::admin::Commit;
use tain_kafka::settings::Isolation;
use uuid::Uuid;

use super::PARTITIONS_AT_ONCE;
use super::assessment::{route_of, versioned};
use super::internal_logs::{InternalLog, InternalLogs, Store, describe, describe_settled, missing_right};
use super::tables::make_equal;
use crate::flow::{Side, differ};
use crate::groups::applications::{Application, obstacle};
use crate::groups::{OppositeMaps, Unusable};
use crate::operations::admin::{CommandError, FlowAdmin, describe_logs, now};
use crate::operations::moves::{
    ApplicationReport, FlowInventory, GroupReport, GroupState, MoveLog, PartitionMove, StateDoubt, divergences, pairs,
};
use crate::operations::seek::order_record;
use crate::state::map::{
    Direction, Guarantee, Key, MovedCommit, MovedPartition, MovedTopic, PointSlot, Scope, StateMove, TopicRole,
    TopicRoles,
};

type Commits = BTreeMap<TopicPartition, Commit>;

/// Every application that the map knows, by group.
pub(crate) struct StateReturns(BTreeMap<String, StateReturn>);

struct StateReturn {
    application: Application,
    guarantee: Guarantee,
    earlier: Option<StateMove>,
    /// Why its state cannot move. Its group then moves as any other.
    obstacle: Option<Unusable>,
    /// The internal topics that the source still has. A restore brings the others back whole.
    kept: TopicRoles,
    /// Once it is known to move.
    plan: Option<Plan>,
}

struct Plan {
    report: ApplicationReport,
    work: Work,
    source: InternalLogs,
    target: InternalLogs,
    /// Its commits on the target.
    left: BTreeMap<Arc<str>, Vec<MovedCommit>>,
    /// Once the state has been written.
    record: Option<StateMove>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Work {
    None,
    /// It has not run on the target.
    UndoRollback,
    BringHome,
}

impl StateReturns {
    pub fn new(mirror: &FlowAdmin, inventory: &FlowInventory<'_>) -> Self {
        let state = mirror.map.state();
        let of_group = |group: &String| {
            let (newest, earlier) =
                (state.applications().newest_point(group), state.applications().state_move(group).cloned());
            let is_hidden = newest.is_some_and(|it| it.is_hidden);
            let application =
                Application { group: group.clone(), roles: state.applications().roles(group)?, is_hidden };
            let obstacle = obstacle(&mirror.groups.context, &state, &application);
            let mut kept = application.roles.clone();
            kept.retain(|topic, role| {
                let copied = state.map(&route_of(&TopicPartition::new(topic.clone(), 0))).and_then(|map| map.source_id);
                let is_there = inventory.listing.topics.get(topic).is_some_and(|it| !differ(it.id, copied));
                *role != TopicRole::Output && obstacle.is_none() && is_there
            });
            let guarantee =
                newest.map(|it| it.guarantee).or(earlier.as_ref().map(|it| it.guarantee)).unwrap_or_default();
            let has_state = application.is_hidden || application.internal_topics().next().is_some();
            has_state
                .then(|| (group.clone(), StateReturn { application, guarantee, earlier, obstacle, kept, plan: None }))
        };
        Self(state.applications().groups().filter_map(of_group).collect())
    }

    pub fn internal_topics(&self) -> impl Iterator<Item = (&String, &Arc<str>)> {
        self.0.iter().flat_map(|(group, it)| it.application.internal_topics().map(move |topic| (group, topic)))
    }

    /// Whether a restore must leave the topic to us.
    pub fn keeps(&self, topic: &str) -> bool {
        self.0.values().any(|it| it.kept.contains_key(topic))
    }

    /// Whether the group's state comes with it, so that what it had read on the source no longer counts.
    pub fn moves_state(&self, group: &str) -> bool {
        self.0.get(group).is_some_and(|it| it.obstacle.is_none())
    }

    /// Whether the source's state is to be rewritten, for which the application must not run there.
    pub fn rewrites(&self, group: &str) -> bool {
        self.0.get(group).and_then(|it| it.plan.as_ref()).is_some_and(|plan| plan.work == Work::BringHome)
    }

    /// Decides what becomes of the group's state, and fits its positions to that.
    pub async fn plan(
        &mut self,
        mirror: &FlowAdmin,
        report: &mut GroupReport,
        [there, at_home]: [&Commits; 2],
        back: &OppositeMaps,
    ) {
        let Some(it) = self.0.get_mut(&report.group).filter(|_| report.state != GroupState::NotMoved) else { return };
        match it.plan(mirror, report, [there, at_home], back).await {
            Ok(plan) => it.plan = Some(plan),
            Err(error) => report.refuse(format!("its state cannot be brought back: {error}")),
        }
    }

    /// Comes before the commits. An application whose state cannot be written does not move.
    pub async fn write_state(&mut self, log: &MoveLog<'_>, reports: &mut [GroupReport]) {
        for report in reports.iter_mut().filter(|report| report.state != GroupState::NotMoved && !log.dry_run) {
            if let Some(it) = self.0.get_mut(&report.group)
                && let Err(error) = it.write_state(log, report).await
            {
                report.refuse(format!("its state could not be brought back: {error}"));
            }
        }
    }

    /// Its points are of the state that has just been replaced.
    pub async fn finish(&self, log: &MoveLog<'_>, reports: &[GroupReport]) -> Result<(), CommandError> {
        let mut records = Vec::new();
        for GroupReport { group, .. } in reports.iter().filter(|report| report.state == GroupState::Moved) {
            let Some(record) = self.0.get(group).and_then(|it| it.plan.as_ref()?.record.clone()) else { continue };
            let slots =
                Vec::from_iter(log.mirror.map.state().applications().points(group).iter().map(|(slot, _)| *slot));
            records
                .extend(slots.into_iter().map(|slot| Key::Point(PointSlot { group: group.clone(), slot }).tombstone()));
            records.push(Key::StateMove(group.clone()).with(&StateMove { done: true, ..record }));
        }
        log.write(records).await
    }

    /// The internal topics of an application that stays on the target stay its own there.
    pub fn keep_marks(&self, standing: &BTreeSet<Scope>, marks: &mut BTreeSet<Scope>) {
        let was_stopped = |mark: &Scope| standing.contains(mark) || standing.contains(&Scope::Flow);
        let staying = self.internal_topics().filter(|(group, _)| marks.contains(&Scope::Group((*group).clone())));
        let kept = Vec::from_iter(staying.map(|(_, topic)| Scope::Topic(topic.clone())).filter(was_stopped));
        if !marks.contains(&Scope::Flow) {
            marks.extend(kept);
        }
    }

    pub fn reports(&self) -> Vec<ApplicationReport> {
        self.0.values().filter_map(|it| Some(it.plan.as_ref()?.report.clone())).collect()
    }
}

impl StateReturn {
    async fn plan(
        &self,
        mirror: &FlowAdmin,
        moved: &mut GroupReport,
        [there, at_home]: [&Commits; 2],
        back: &OppositeMaps,
    ) -> Result<Plan, CommandError> {
        let Application { group, roles, .. } = &self.application;
        let (mut left, report) = (
            BTreeMap::<_, Vec<_>>::new(),
            ApplicationReport { guarantee: Some(self.guarantee), ..ApplicationReport::new(group, roles) },
        );
        there.iter().for_each(|(at, it)| {
            left.entry(at.topic.clone()).or_default().push(MovedCommit(at.partition, None, it.offset))
        });
        let mut plan = Plan {
            report,
            work: Work::None,
            source: InternalLogs::new(),
            target: InternalLogs::new(),
            left,
            record: None,
        };
        if let Some(why) = &self.obstacle {
            plan.report.doubt = Some(StateDoubt::new(
                format!("its state was not brought back: {why}"),
                "reset the application, so that it builds its state again",
            ));
            return Ok(plan);
        }
        if moved.state == GroupState::PartlyMoved {
            return Err(CommandError::Failed(moved.note.clone().unwrap_or_default()));
        }
        plan.target = describe_settled(mirror, Side::Target, roles).await?;
        let is_whole_at_home =
            !at_home.is_empty() && self.application.internal_topics().all(|it| self.kept.contains_key(it));
        let unfinished = self.earlier.as_ref().filter(|it| it.direction == Direction::Failback && !it.done);
        if is_whole_at_home && unfinished.is_none() && !self.has_run(mirror, there, &plan.target) {
            moved.partitions.retain_mut(|row| {
                (row.new_offset, row.exact, row.note) =
                    (row.old_offset, true, Some("it has not run on the target".to_owned()));
                row.old_offset.is_some()
            });
            (plan.work, plan.source) = (Work::UndoRollback, describe(mirror, Side::Source, roles).await?);
            return Ok(plan);
        }
        // A flow the other way would put its late copies behind what we write.
        let trails = |log: &&InternalLog| back.get(&log.partition).is_some_and(|it| it.is_behind(log.log.end));
        if let Some(log) = plan.target.values().filter(|log| self.kept.contains_key(&log.partition.topic)).find(trails)
        {
            return Err(CommandError::Failed(format!(
                "the flow from {} has yet to copy all of {}",
                mirror.target.alias(),
                log.partition
            )));
        }
        plan.source = describe_settled(mirror, Side::Source, roles).await?;
        missing_right(&plan.source).await?.map_or(Ok(()), |cause| Err(CommandError::Failed(cause)))?;
        plan.record = unfinished.filter(|it| is_unchanged(it, &plan.target)).cloned();
        plan.work = Work::BringHome;
        self.fit_positions(mirror, &plan, moved, at_home).await?;
        let inexact = moved.partitions.iter().find(|row| !row.exact && row.new_offset.is_some());
        plan.report.doubt = inexact.filter(|_| self.guarantee == Guarantee::ExactlyOnce).map(|row| {
            let cause =
                format!("it may count records of {} twice: {}", row.from, row.note.as_deref().unwrap_or_default());
            StateDoubt::new(cause, "check its results, or reset the application")
        });
        Ok(plan)
    }

    fn has_run(&self, mirror: &FlowAdmin, there: &Commits, target: &InternalLogs) -> bool {
        let (state, earlier) = (mirror.map.state(), self.earlier.as_ref());
        let is_ours = |(at, commit): (&TopicPartition, &Commit)| {
            let moved = earlier.and_then(|it| it.commits.get(&at.topic)?.iter().find(|it| it.0 == at.partition));
            moved.is_some_and(|&MovedCommit(_, before, after)| [before, Some(after)].contains(&Some(commit.offset)))
                || state.groups().note(&self.application.group, at).is_some_and(|note| note.explains(commit.offset))
        };
        let is_of_flow = |(at, _): &(&TopicPartition, &Commit)| state.maps().any(|(route, _)| route.target == at.topic);
        let rolled_back = earlier.filter(|it| it.direction == Direction::Failover && it.done && it.point.is_some());
        !there.iter().filter(is_of_flow).all(is_ours) || rolled_back.is_some_and(|it| !is_unchanged(it, target))
    }

    /// The group goes where its unread repartition records will lie, and back to the start of what it never read there.
    async fn fit_positions(
        &self,
        mirror: &FlowAdmin,
        plan: &Plan,
        moved: &mut GroupReport,
        at_home: &Commits,
    ) -> Result<(), CommandError> {
        let row = |from: &TopicPartition, to: &TopicPartition, offset, new_offset| PartitionMove {
            from: from.clone(),
            offset,
            to: Some(to.clone()),
            old_offset: at_home.get(to).map(|commit| commit.offset),
            new_offset: Some(new_offset),
            exact: true,
            note: None,
        };
        for (partition, target) in
            plan.target.iter().filter(|(it, _)| self.kept.get(&it.topic) == Some(&TopicRole::Repartition))
        {
            let source = plan.source.get(partition).ok_or_else(|| lacks(mirror, partition))?;
            let placed = plan
                .record
                .as_ref()
                .and_then(|record| record.partition(partition))
                .map_or(source.log.end, |it| it.offset);
            let commit = moved.partitions.extract_if(.., |row| row.from == *partition).next().map(|row| row.offset);
            moved.partitions.push(row(partition, partition, commit.unwrap_or(target.log.start), placed));
        }
        let is_placed =
            |partition: &TopicPartition| moved.partitions.iter().any(|row| row.to.as_ref() == Some(partition));
        let unread = Vec::from_iter(
            at_home.keys().filter(|it| mirror.groups.context.follows(&it.topic) && !is_placed(it)).cloned(),
        );
        for (partition, log) in describe_logs(&mirror.source, unread, Isolation::ReadCommitted).await? {
            let copy = mirror.target_topic(&partition.topic).map_err(CommandError::Failed)?;
            moved.partitions.push(row(&TopicPartition::new(copy, partition.partition), &partition, 0, log?.start));
        }
        moved.partitions.sort_by(|one, other| one.from.cmp(&other.from));
        Ok(())
    }

    async fn write_state(&mut self, log: &MoveLog<'_>, moved: &GroupReport) -> Result<(), CommandError> {
        let Self { application, guarantee, earlier, kept, plan: Some(plan), .. } = self else { return Ok(()) };
        let (mirror, key) = (log.mirror, Key::StateMove(moved.group.clone()));
        let failover = earlier.as_ref().filter(|it| it.direction == Direction::Failover);
        let rolled_back = failover.filter(|it| it.point.is_some());
        let (at, roles, commits) = (now(), application.roles.clone(), plan.left.clone());
        let topics = earlier.as_ref().map(|it| it.topics.clone()).unwrap_or_default();
        let mut record = StateMove {
            direction: Direction::Failback,
            at,
            done: false,
            guarantee: *guarantee,
            roles,
            point: None,
            topics,
            commits,
            doubt: None,
        };
        let ends = match (plan.work, rolled_back) {
            _ if plan.record.is_some() => return Ok(()),
            (Work::None, _) | (Work::UndoRollback, None) => {
                plan.record = Some(record);
                return Ok(());
            }
            (Work::UndoRollback, Some(failover)) => {
                // What we append must not pass for the application's work in a rerun.
                log.write(vec![key.with(&StateMove { done: false, ..failover.clone() })]).await?;
                undo_rollback(plan, failover).await?
            }
            (Work::BringHome, _) => {
                mirror.progress.begin(&format!("Bringing the state of {} back", moved.group), None);
                log.lock.hold().await?;
                bring_home(mirror, plan, kept, rolled_back.filter(|it| it.done), moved).await?;
                plan.target.iter().map(|(partition, it)| (partition.clone(), it.log.end)).collect()
            }
        };
        record.topics.clear();
        for (partition, end) in ends {
            let [source_id, target_id] =
                [&plan.source, &plan.target].map(|logs| logs.get(&partition).and_then(|it| it.log.id));
            let placed = moved.partitions.iter().find(|row| row.from == partition).and_then(|row| row.new_offset);
            let topic = record.topics.entry(partition.topic).or_insert(MovedTopic {
                source_id,
                target_id,
                partitions: BTreeMap::new(),
            });
            topic.partitions.insert(partition.partition, MovedPartition { offset: placed.unwrap_or(end), end });
        }
        if plan.work == Work::BringHome {
            log.write(vec![key.with(&record)]).await?;
        }
        plan.record = Some(record);
        Ok(())
    }
}

fn is_unchanged(earlier: &StateMove, target: &InternalLogs) -> bool {
    target.iter().all(|(partition, it)| earlier.partition(partition).is_some_and(|left| left.end == it.log.end))
}

fn lacks(mirror: &FlowAdmin, partition: &TopicPartition) -> CommandError {
    CommandError::Failed(format!("{} has no partition {partition}", mirror.source.alias()))
}

/// Appends what lies past the point to the target's changelogs again, and gives the target's ends.
async fn undo_rollback(plan: &mut Plan, failover: &StateMove) -> Result<BTreeMap<TopicPartition, i64>, CommandError> {
    let mut ends = BTreeMap::new();
    for (partition, target) in &plan.target {
        let mut appender = target.appender();
        let point_end = failover.point.as_ref().and_then(|point| point.end(partition));
        if let (Some(source), Some(from), TopicRole::Changelog) = (plan.source.get(partition), point_end, target.role) {
            appender.copy(&mut source.cursor(), source.within(from..i64::MAX)).await?;
        }
        let written = appender.finish().await?;
        plan.report.records_written += written.end.abs_diff(written.start);
        ends.insert(partition.clone(), written.end);
    }
    Ok(ends)
}

async fn bring_home(
    mirror: &FlowAdmin,
    plan: &mut Plan,
    kept: &TopicRoles,
    failover: Option<&StateMove>,
    moved: &GroupReport,
) -> Result<(), CommandError> {
    let partitions = Vec::from_iter(plan.target.keys().filter(|it| kept.contains_key(&it.topic)));
    let diverged =
        divergences(mirror, &pairs(mirror, None, &partitions.iter().copied().map(route_of).collect()).await?).await?;
    let mut writes = Vec::new();
    for partition in partitions {
        let (source, target) =
            (plan.source.get(partition).ok_or_else(|| lacks(mirror, partition))?, &plan.target[partition]);
        let failover = failover.filter(|it| it.doubt.is_none() && !diverged.contains_key(partition));
        let parted = failover.and_then(|it| {
            Some(Parted {
                at: it.at,
                source: it.point.as_ref()?.end(partition)?,
                target: it.partition(partition)?.offset,
            })
        });
        let commit = moved.partitions.iter().find(|row| row.from == *partition).map_or(0, |row| row.offset);
        writes.push(write_partition(mirror, source, target, parted, commit));
    }
    for (records, doubt) in stream::iter(writes).buffered(PARTITIONS_AT_ONCE).try_collect::<Vec<_>>().await? {
        plan.report.records_written += records;
        plan.report.doubt = plan.report.doubt.take().or(doubt);
    }
    Ok(())
}

/// When, and before which offsets, the two clusters last held one table.
#[derive(Clone, Copy)]
struct Parted {
    at: u64,
    source: i64,
    target: i64,
}

/// Gives the number of records that it took. `commit` is the group's on the target, in a repartition topic.
async fn write_partition(
    mirror: &FlowAdmin,
    source: &InternalLog,
    target: &InternalLog,
    parted: Option<Parted>,
    commit: i64,
) -> Result<(u64, Option<StateDoubt>), CommandError> {
    let (mut appender, all) = (source.appender(), 0..i64::MAX);
    let [from_source, from_target] = parted.map_or([0, 0], |it| [it.source, it.target]);
    let has_stranded = source.first_timestamp(from_source..i64::MAX).await?.is_some();
    let is_replaced = target.store() == Some(Store::Windowed) && has_stranded;
    match target.store() {
        None => appender.copy(&mut target.cursor(), target.within(commit..i64::MAX)).await?,
        Some(Store::Versioned) => appender.copy(&mut target.cursor(), target.within(from_target..i64::MAX)).await?,
        Some(_) if is_replaced => appender.copy(&mut target.cursor(), target.within(all)).await?,
        Some(_) => {
            // A key whose tombstone has gone is among no changes.
            let from_source = parted.filter(|it| target.has_tombstones_since(it.at)).map_or(0, |it| it.source);
            make_equal(
                &mut source.table(all.clone(), from_source),
                &mut target.table(all, from_target),
                true,
                &mut appender,
            )
            .await?;
        }
    }
    let written = appender.finish().await?;
    if is_replaced {
        // The mirror would otherwise report the stranded records as lost.
        let listing = mirror.source.metadata(Some(std::slice::from_ref(&source.partition.topic))).await?;
        mirror.map.write(&[order_record(Uuid::new_v4(), &source.partition, written.start, &listing)]).await?;
        source.delete_before(written.start).await?;
    }
    let doubt = (target.store() == Some(Store::Versioned) && has_stranded).then(|| versioned(target));
    Ok((written.end.abs_diff(written.start), doubt))
}
