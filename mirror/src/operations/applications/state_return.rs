//! Fails applications back. The target's state wins: the source's changelogs are made to equal it, whatever was stranded there.
//!
//! One that never ran on the target keeps its state on the source, and the rollback is undone instead.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tain_kafka::TopicPartition;
use tain_kafka::admin::Commit;
use tain_kafka::settings::Isolation;

use super::assessment::route_of;
use super::internal_logs::{InternalLog, InternalLogs, describe, describe_settled, missing_right};
use super::state_writes::{Parted, write_partition};
use super::{AddedTopics, PARTITIONS_AT_ONCE};
use crate::flow::{Side, differ};
use crate::groups::applications::{Application, obstacle};
use crate::groups::{OppositeMaps, Unusable};
use crate::operations::admin::{CommandError, FlowAdmin, describe_logs, now};
use crate::operations::moves::{
    ApplicationReport, FlowInventory, GroupReport, GroupState, MoveLog, PartitionMove, StateDoubt, divergences, pairs,
};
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
    /// The internal topics that the source has not lost. A restore brings the others back whole.
    kept: TopicRoles,
    /// Those that it has made on the target.
    added: BTreeSet<Arc<str>>,
    /// Those that were made anew on the source, and may hold state that it has built there since.
    recreated: BTreeSet<Arc<str>>,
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
    there: Commits,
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
    pub fn new(mirror: &FlowAdmin, inventory: &FlowInventory<'_>, added: &AddedTopics) -> Self {
        let state = mirror.map.state();
        let of_group = |group: &String| {
            let (newest, earlier) =
                (state.applications().newest_point(group), state.applications().state_move(group).cloned());
            let is_hidden = newest.is_some_and(|it| it.is_hidden);
            let mut application =
                Application { group: group.clone(), roles: state.applications().roles(group)?, is_hidden };
            let obstacle = obstacle(&mirror.groups.context, &state, &application);
            let mut kept = application.roles.clone();
            kept.retain(|topic, role| {
                let copied = state.map(&route_of(&TopicPartition::new(topic.clone(), 0))).and_then(|map| map.source_id);
                let is_there = inventory.listing.topics.get(topic).is_some_and(|it| !differ(it.id, copied));
                *role != TopicRole::Output && obstacle.is_none() && is_there
            });
            let is_recreated = |it: &&Arc<str>| inventory.listing.topics.contains_key(*it) && !kept.contains_key(*it);
            let recreated = application.internal_topics().filter(is_recreated).cloned().collect();
            let has_left = state.mark_over(&Scope::Group(group.clone())).is_some() && obstacle.is_none();
            let added = BTreeSet::from_iter(added.of(group).filter(|_| has_left).cloned());
            for roles in [&mut kept, &mut application.roles] {
                roles.extend(added.iter().map(|topic| (topic.clone(), TopicRole::of_internal(topic))));
            }
            let guarantee =
                newest.map(|it| it.guarantee).or(earlier.as_ref().map(|it| it.guarantee)).unwrap_or_default();
            let has_state = application.is_hidden || application.internal_topics().next().is_some();
            let it = StateReturn { application, guarantee, earlier, obstacle, kept, added, recreated, plan: None };
            has_state.then(|| (group.clone(), it))
        };
        Self(state.applications().groups().filter_map(of_group).collect())
    }

    pub fn internal_topics(&self) -> impl Iterator<Item = (&String, &Arc<str>)> {
        self.0.iter().flat_map(|(group, it)| it.application.internal_topics().map(move |topic| (group, topic)))
    }

    pub fn is_added(&self, topic: &str) -> bool {
        self.0.values().any(|it| it.added.contains(topic))
    }

    /// Each application that has come back, with how far it had read in this partition of the target.
    pub fn read_before<'a>(&'a self, copy: &'a TopicPartition) -> impl Iterator<Item = (&'a String, i64)> {
        self.0.iter().filter_map(|(group, it)| {
            let failback = it.earlier.as_ref().filter(|it| it.direction == Direction::Failback && it.done)?;
            Some((group, failback.commits.get(&copy.topic)?.iter().find(|it| it.0 == copy.partition)?.2))
        })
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
            there: there.clone(),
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
            // A run whose commits have been deleted leaves records in the copies, of which the next failover must learn.
            if self.rolled_back().is_none_or(|it| is_unchanged(it, &plan.target)) {
                (plan.work, plan.source) = (Work::UndoRollback, describe(mirror, Side::Source, roles).await?);
            }
            return Ok(plan);
        }
        let [source, target] = [&mirror.source, &mirror.target].map(|cluster| cluster.alias());
        if let Some(topic) = self.kept.keys().find(|topic| plan.target.keys().all(|it| it.topic != **topic)) {
            return Err(CommandError::Failed(format!(
                "{target} has no topic {topic}. Start the application there once, or delete that topic on {source} too"
            )));
        }
        let inherited = self.inherited_doubt(mirror, &plan.target);
        if let Some(cause) = inherited.as_ref().filter(|_| is_whole_at_home && unfinished.is_none()) {
            return Err(CommandError::Failed(format!(
                "{cause}. Delete its group on the cluster whose state is to be given up, and run this again"
            )));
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
        plan.report.doubt = inexact
            .filter(|_| self.guarantee == Guarantee::ExactlyOnce)
            .map(|row| {
                let cause =
                    format!("it may count records of {} twice: {}", row.from, row.note.as_deref().unwrap_or_default());
                cause
            })
            .or(inherited)
            .map(|cause| StateDoubt::new(cause, "check its results, or reset the application"));
        Ok(plan)
    }

    /// Why the state from which it began on the target was not vouched for, unless it has been reset there since.
    fn inherited_doubt(&self, mirror: &FlowAdmin, target: &InternalLogs) -> Option<String> {
        let (state, alias) = (mirror.map.state(), mirror.target.alias());
        let is_copy =
            |it: &InternalLog| state.map(&route_of(&it.partition)).is_some_and(|map| it.log.is_of(map.target_id));
        match self.earlier.as_ref().filter(|it| it.direction == Direction::Failover || !it.done) {
            _ if !target.values().any(is_copy) => None,
            Some(earlier) if earlier.direction == Direction::Failback => earlier.doubt.clone(),
            Some(failover) => {
                failover.doubt.as_ref().map(|why| format!("it began on {alias} with its state in doubt: {why}"))
            }
            None => (self.guarantee == Guarantee::ExactlyOnce)
                .then(|| format!("it began on {alias} with no failover, so its state there may count input twice")),
        }
    }

    fn rolled_back(&self) -> Option<&StateMove> {
        self.earlier.as_ref().filter(|it| it.direction == Direction::Failover && it.done && it.point.is_some())
    }

    fn has_run(&self, mirror: &FlowAdmin, there: &Commits, target: &InternalLogs) -> bool {
        let (state, earlier) = (mirror.map.state(), self.earlier.as_ref());
        let is_ours = |(at, commit): (&TopicPartition, &Commit)| {
            let moved = earlier.and_then(|it| it.commits.get(&at.topic)?.iter().find(|it| it.0 == at.partition));
            moved.is_some_and(|&MovedCommit(_, before, after)| [before, Some(after)].contains(&Some(commit.offset)))
                || state.groups().note(&self.application.group, at).is_some_and(|note| note.explains(commit.offset))
        };
        let is_of_flow = |(at, _): &(&TopicPartition, &Commit)| state.maps().any(|(route, _)| route.target == at.topic);
        let has_written = !there.is_empty() && self.rolled_back().is_some_and(|it| !is_unchanged(it, target));
        has_written || !there.iter().filter(is_of_flow).all(is_ours)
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
            let end = plan.source.get(partition).map_or(0, |source| source.log.end);
            let placed =
                plan.record.as_ref().and_then(|record| record.partition(partition)).map_or(end, |it| it.offset);
            let commit = plan.there.get(partition).map_or(target.log.start, |commit| commit.offset);
            moved.partitions.retain(|row| row.from != *partition);
            moved.partitions.push(row(partition, partition, commit, placed));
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
        let Self { application, guarantee, earlier, kept, added, recreated, plan: Some(plan), .. } = self else {
            return Ok(());
        };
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
            doubt: plan.report.doubt.as_ref().map(|doubt| doubt.cause.clone()),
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
                create_on_source(mirror, plan, added, &application.roles).await?;
                let is_ours = |it: &InternalLog| {
                    kept.contains_key(&it.partition.topic)
                        || (it.store().is_some() && recreated.contains(&it.partition.topic))
                };
                bring_home(mirror, plan, is_ours, rolled_back.filter(|it| it.done)).await?;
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
    let is_as_left = |it: &InternalLog| earlier.partition(&it.partition).is_some_and(|left| left.end == it.log.end);
    target.values().all(|it| is_as_left(it) && it.log.is_of(earlier.topics[&it.partition.topic].target_id))
}

async fn create_on_source(
    mirror: &FlowAdmin,
    plan: &mut Plan,
    added: &BTreeSet<Arc<str>>,
    roles: &TopicRoles,
) -> Result<(), CommandError> {
    let is_missing =
        |it: &&InternalLog| added.contains(&it.partition.topic) && !plan.source.contains_key(&it.partition);
    let missing = BTreeMap::from_iter(plan.target.values().filter(is_missing).map(|it| (&it.partition.topic, it)));
    for (name, original) in &missing {
        original.create_like(mirror, &mirror.source, name).await?;
    }
    if !missing.is_empty() {
        plan.source = describe(mirror, Side::Source, roles).await?;
    }
    Ok(())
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
    is_ours: impl Fn(&InternalLog) -> bool,
    failover: Option<&StateMove>,
) -> Result<(), CommandError> {
    if let Some(partition) = plan.target.keys().find(|it| !plan.source.contains_key(it)) {
        let source = mirror.source.alias();
        return Err(CommandError::Failed(format!("{source} has no partition {partition}; restore that topic with it")));
    }
    let partitions = Vec::from_iter(plan.target.values().filter(|it| is_ours(it)).map(|it| &it.partition));
    let diverged =
        divergences(mirror, &pairs(mirror, None, &partitions.iter().copied().map(route_of).collect()).await?).await?;
    let mut writes = Vec::new();
    for partition in partitions {
        let (source, target) = (&plan.source[partition], &plan.target[partition]);
        // A reset on either cluster leaves nothing in common.
        let is_current = |it: &MovedTopic| source.log.is_of(it.source_id) && target.log.is_of(it.target_id);
        let failover = failover.filter(|it| it.doubt.is_none() && !diverged.contains_key(partition));
        let failover = failover.filter(|it| it.topics.get(&partition.topic).is_some_and(is_current));
        let parted = failover.and_then(|it| {
            Some(Parted {
                at: it.at,
                source: it.point.as_ref()?.end(partition)?,
                target: it.partition(partition)?.offset,
            })
        });
        let parted = parted.filter(|it| it.source <= source.log.end && it.target <= target.log.end);
        let commit = plan.there.get(partition).map_or(0, |commit| commit.offset);
        writes.push(write_partition(mirror, source, target, parted, commit));
    }
    for (records, doubt) in stream::iter(writes).buffered(PARTITIONS_AT_ONCE).try_collect::<Vec<_>>().await? {
        plan.report.records_written += records;
        plan.report.doubt = plan.report.doubt.take().or(doubt);
    }
    Ok(())
}
