//! From the source to the target. Nothing here needs the source, except a drain.

mod drill;
mod leaving;
mod readiness;
mod rights;

use std::collections::BTreeSet;
use std::time::Duration;

use tain_kafka::settings::Isolation;
use tokio::time::sleep;

pub use self::drill::{clean_up, drill};
use self::leaving::{awaited, written_since_drain};
use self::readiness::Survey;
use self::rights::{review_rights, sync_rights};
use super::admin::{CommandError, CommandLock, FlowAdmin, describe_logs, now, unknown};
use super::applications::{self, Applications, Recoveries};
use super::moves::{
    CommitsByGroup, Finding, FlowInventory, GroupReport, GroupState, Growth, MAX_AGE, MoveLog, MoveReport, MoveRequest,
    MoveScope, PartitionMove, PartitionPair, Readiness, Skips, Translated, active, divergences, drain, known_ends,
    pairs, pairs_of, routes_of,
};
use crate::groups::{
    CommitChange, CommitKept, GROUPS_PER_BATCH, PartitionPlacement, Placement, PlacementReason, Positions,
    SourceCommits, TargetOffset, Untranslated,
};
use crate::state::map::{Direction, Inexact, MapTopic};

const NO_COMMITS: &str = "it has no commit on a topic that the flow takes";

pub async fn translate(mirror: &FlowAdmin, group: &str, ignore_local: bool) -> Result<Translated, CommandError> {
    mirror.progress.begin("Reading the group's commits", None);
    let mut inventory = FlowInventory::take(mirror).await?;
    if !inventory.groups.contains(group) {
        return Err(inventory.doubting(unknown("group", group, &inventory.groups)));
    }
    let mut source_commits = inventory.read(&[group.to_owned()]).await?;
    let applications = applications::find(&inventory, &source_commits).await?;
    let mut recoveries = Recoveries::assess(&inventory, &applications, &[group.to_owned()], false).await;
    recoveries.use_points(&mut source_commits);
    mirror.groups.reader.await_maps(&mut source_commits).await;
    let on_source = source_commits.get(group).filter(|on_source| !on_source.commits.is_empty());
    let on_source =
        on_source.ok_or_else(|| CommandError::Failed(format!("group {group} has no position: {NO_COMMITS}")))?;
    let (mut partitions, mut aimed) = (Vec::new(), positions(mirror, &source_commits, ignore_local).await?);
    recoveries.aim(mirror, &mut aimed);
    for (group, plan) in mirror.groups.placer.plan(aimed, PlacementReason::Failover).await? {
        recoveries.judge(&plan, &mut group_report(group, &plan), mirror.target.alias());
        partitions.extend(plan.steps.iter().map(translation));
    }
    let pairs = pairs_of(&inventory, partitions.iter().map(|row| &row.from.topic)).await?;
    Skips::of(&mirror.map.state(), &pairs).qualify_all(&mut partitions);
    let application = recoveries.reports().pop().inspect(|application| application.qualify(&mut partitions));
    Ok(Translated {
        source: mirror.flow().source_alias.clone(),
        target: mirror.flow().target_alias.clone(),
        group: group.to_owned(),
        source_error: on_source.stale.as_ref().map(ToString::to_string),
        stored_at: on_source
            .stale
            .as_ref()
            .and(on_source.commits.values().map(|commits| commits.at).max())
            .filter(|at| *at > 0),
        partitions,
        application,
    })
}

/// A dry run's judgement. `max_age` is how much a failover may lose, of records and of commits.
pub async fn ready(
    mirror: &FlowAdmin,
    groups: Vec<String>,
    topics: Vec<String>,
    max_age: Duration,
) -> Result<Readiness, CommandError> {
    let request = MoveRequest { groups, topics, dry_run: true, ..MoveRequest::default() };
    let (mut report, survey) = move_under_lock(mirror, &request).await?;
    report.acls = review_rights(mirror, &report, false).await;
    Ok(readiness::judge(mirror, &request, &report, survey, max_age).await)
}

pub async fn fail_over(mirror: &FlowAdmin, request: &MoveRequest) -> Result<MoveReport, CommandError> {
    let (mut report, survey) = move_under_lock(mirror, request).await?;
    report.acls = review_rights(mirror, &report, request.acls).await;
    if !request.dry_run {
        report.schemas = super::schemas::hand_over(mirror, &survey.topics).await;
    }
    if survey.inventory.outage.is_none() {
        let groups =
            Vec::from_iter(survey.source_commits.iter().filter(|(_, it)| it.stale.is_none()).map(|it| it.0.clone()));
        let described = mirror.groups.context.patiently(async { Ok(active(&mirror.source, &groups).await) }).await;
        report.active_on_source =
            described.inspect_err(|error| tracing::warn!("groups may still run: {error}")).unwrap_or_default();
    }
    report.readiness = Some(readiness::judge(mirror, request, &report, survey, MAX_AGE).await);
    Ok(report)
}

async fn move_under_lock<'a>(
    mirror: &'a FlowAdmin,
    request: &MoveRequest,
) -> Result<(MoveReport, Survey<'a>), CommandError> {
    let work = async |lock: &CommandLock<'a>| move_to_target(mirror, lock, request).await;
    CommandLock::around(mirror, "failover", request.dry_run, work).await
}

async fn move_to_target<'a>(
    mirror: &'a FlowAdmin,
    lock: &CommandLock<'_>,
    request: &MoveRequest,
) -> Result<(MoveReport, Survey<'a>), CommandError> {
    let moves_log = MoveLog { mirror, lock, direction: Direction::Failover, dry_run: request.dry_run };
    if let Some(timeout) = request.drain {
        let mut growth = Growth::default();
        drain(mirror, timeout, async || awaited(&moves_log, request, &mut growth).await).await?;
    }
    mirror.progress.begin("Finding the groups", None);
    let mut inventory = FlowInventory::take(mirror).await?;
    let (selection, source_commits, applications) = select(&mut inventory, request).await?;
    let mut report = MoveReport::new(moves_log.direction, request.dry_run, Vec::new());
    report.unlisted = inventory.may_lack(&request.groups).map(|error| {
        format!("groups may have been left out: {error}. Run this again when the source can list them all")
    });
    let (mut movers, undone) = (Vec::new(), undone_moves(&moves_log, &source_commits, request.ignore_local).await?);
    for (group, on_source) in &source_commits {
        if moves_log.has_moved(group) && !undone.contains(group) {
            report.groups.push(GroupReport::already_moved(group.clone()));
        } else if on_source.commits.is_empty() {
            let unreadable = on_source.stale.as_ref().map(|error| format!("no commit of it is stored, and {error}"));
            let obstacle = unreadable.unwrap_or_else(|| NO_COMMITS.to_owned());
            report.groups.push(GroupReport::new(group.clone(), Vec::new(), Some(obstacle)));
        } else {
            movers.push(group.clone());
        }
    }
    if source_commits.is_empty() && !request.groups.is_empty() {
        report.unlisted.get_or_insert_with(|| "no group that --groups matches has a commit of its own to move".into());
    }
    if mirror.map.is_present() {
        let state = mirror.map.state();
        report.unfollowed = movers.iter().filter(|it| !state.groups().commits().contains_key(*it)).cloned().collect();
    }
    if !request.dry_run {
        mirror.ensure_map().await?;
    }
    moves_log.lock.hold().await?;
    if !request.dry_run && inventory.outage.is_none() {
        applications::take_last_points(mirror, lock, &inventory, &applications).await?;
        let undone = sync_rights(mirror).await;
        report.unlisted =
            report.unlisted.take().into_iter().chain(undone).reduce(|first, next| format!("{first}; {next}"));
    }
    moves_log.set_marks(selection.marks_after_failover(&moves_log.marks(), movers.iter()), &mut report).await?;
    if !request.dry_run && (!movers.is_empty() || !report.marks_set.is_empty()) {
        mirror.progress.begin("Waiting for every worker to see the marks", None);
        sleep(MapTopic::FRESH_FOR).await;
        mirror.read_map().await?;
    }
    let mut recoveries = Recoveries::assess(&inventory, &applications, &movers, !request.dry_run).await;
    let step = if request.dry_run { "Working out where the groups would go" } else { "Moving groups" };
    mirror.progress.begin(step, Some(movers.len() as u64));
    let (mut unmoved, mut findings) = (inventory.read(&movers).await?, Vec::new());
    unmoved.iter_mut().for_each(|(group, second)| keep_the_fresher(&source_commits[group], second));
    recoveries.use_points(&mut unmoved);
    mirror.groups.reader.await_maps(&mut unmoved).await;
    for batch in movers.chunks(GROUPS_PER_BATCH) {
        let latest: CommitsByGroup = batch.iter().filter_map(|group| unmoved.remove_entry(group)).collect();
        let stale = latest.values().find_map(|on_source| on_source.stale.as_ref());
        report.source_error = report.source_error.take().or(stale.map(ToString::to_string));
        report
            .groups
            .extend(move_groups(&moves_log, &latest, request.ignore_local, &mut recoveries, &mut findings).await?);
        mirror.progress.advance(batch.len() as u64);
    }
    report.groups.sort_by(|left, right| left.group.cmp(&right.group));
    report.set_applications(recoveries.reports(), "");
    findings.extend(recoveries.findings(request.dry_run));
    report.source_error = report.source_error.or(inventory.outage.as_ref().map(ToString::to_string));
    let (pairs_at, pairs) = (now(), pairs_in_scope(mirror, &inventory, &selection, &source_commits).await?);
    readiness::judge_skips(mirror, &pairs, &mut report.groups, &mut findings);
    let ends = known_ends(&mirror.map.state());
    let owed = pairs.iter().filter(|pair| !mirror.flow().policy.is_heartbeats(&pair.source.topic));
    report.not_copied = owed.filter_map(|pair| pair.not_arrived(ends.get(&pair.source).copied())).collect();
    if request.drain.is_some() && !request.dry_run && report.unlisted.is_none() {
        report.unlisted = written_since_drain(mirror, &report).await?;
    }
    Ok((report, Survey { inventory, source_commits, pairs, topics: selection.topics, pairs_at, findings, recoveries }))
}

/// The groups that have moved before, and whose commits the target has lost since, or the records under them.
async fn undone_moves(
    moves_log: &MoveLog<'_>,
    source_commits: &CommitsByGroup,
    ignore_local: bool,
) -> Result<BTreeSet<String>, CommandError> {
    let mirror = moves_log.mirror;
    let is_past_the_log = |step: &PartitionPlacement| {
        let inexact = step.position.translated.as_ref().ok().and_then(|it| it.inexact);
        step.action == Ok(CommitChange::Back) && inexact == Some(Inexact::LostOnTarget)
    };
    let is_undone = |plan: &Placement| {
        let is_gone = plan.steps.iter().all(|step| step.present.is_none());
        plan.moves().any(|(step, _)| is_gone || is_past_the_log(step))
    };
    let moved = Vec::from_iter(source_commits.iter().filter(|(group, _)| moves_log.has_moved(group)));
    let mut undone = BTreeSet::new();
    for batch in moved.chunks(GROUPS_PER_BATCH) {
        let batch = batch.iter().map(|&(group, commits)| (group.clone(), commits.clone())).collect();
        let plans =
            mirror.groups.placer.plan(positions(mirror, &batch, ignore_local).await?, PlacementReason::Failover);
        undone.extend(plans.await?.into_iter().filter(|(_, plan)| is_undone(plan)).map(|(group, _)| group));
    }
    Ok(undone)
}

/// The source may fail between two reads, and the stored commits be older than the first, or missing.
fn keep_the_fresher(first: &SourceCommits, second: &mut SourceCommits) {
    if second.stale.is_some() && (first.stale.is_none() || second.commits.is_empty()) {
        second.commits = first.commits.clone();
    }
}

/// A group without commits of its own is in scope only if it was asked for by name, or if they could not be read.
/// An application brings its internal topics into the scope.
pub(super) async fn select(
    inventory: &mut FlowInventory<'_>,
    request: &MoveRequest,
) -> Result<(MoveScope, CommitsByGroup, Applications), CommandError> {
    let mut selection =
        MoveScope::new(request, &inventory.topics, &inventory.groups).map_err(|error| inventory.doubting(error))?;
    let candidates = Vec::from_iter(selection.named_groups.as_ref().unwrap_or(&inventory.groups).iter().cloned());
    let mut source_commits = inventory.read(&candidates).await?;
    source_commits.retain(|group, on_source| {
        let mut commits = on_source.commits.values().flat_map(|topic| topic.partitions.values());
        let is_wanted = commits.any(|commit| !commit.by_tain) || request.groups.contains(group);
        let is_unreadable = on_source.commits.is_empty() && on_source.stale.is_some();
        is_unreadable || (is_wanted && selection.takes(group, on_source.commits.keys()))
    });
    let applications = applications::find(inventory, &source_commits).await?;
    let internal = applications.values().flat_map(|application| application.internal_topics());
    selection.topics.extend(internal.filter(|topic| inventory.topics.contains(*topic)).cloned());
    Ok((selection, source_commits, applications))
}

async fn move_groups(
    moves_log: &MoveLog<'_>,
    source_commits: &CommitsByGroup,
    ignore_local: bool,
    recoveries: &mut Recoveries,
    findings: &mut Vec<Finding>,
) -> Result<Vec<GroupReport>, CommandError> {
    let groups = &moves_log.mirror.groups;
    let mut positions = positions(moves_log.mirror, source_commits, ignore_local).await?;
    recoveries.aim(moves_log.mirror, &mut positions);
    let plans = groups.placer.plan(positions.clone(), PlacementReason::Failover).await?;
    findings.extend(plans.iter().flat_map(|(group, plan)| readiness::in_placement(group, plan, moves_log.mirror)));
    let mut reports = Vec::from_iter(plans.iter().map(|(group, plan)| group_report(group.clone(), plan)));
    plans
        .values()
        .zip(&mut reports)
        .for_each(|(plan, report)| recoveries.judge(plan, report, groups.context.target.alias()));
    if !moves_log.dry_run {
        recoveries.restore(moves_log, &mut reports).await?;
    }
    moves_log.begin(reports.iter_mut()).await?;
    if moves_log.dry_run {
        return Ok(reports);
    }
    for (report, positions) in reports.iter().zip(positions.values_mut()) {
        let mut changes = report.partitions.iter().map(|partition| partition.change().is_some());
        positions.retain(|_| changes.next() == Some(true));
    }
    // Asking again for a group that cannot move would only keep the others waiting.
    for report in reports.iter().filter(|report| report.state == GroupState::NotMoved) {
        positions.remove(&report.group);
    }
    let mut placements = groups.placer.place(positions, PlacementReason::Failover).await?;
    let outcome = |mut planned: GroupReport| {
        let Some(placement) = placements.remove(&planned.group) else { return planned };
        let changes = planned.partitions.iter_mut().filter(|partition| partition.change().is_some());
        changes.zip(&placement.steps).for_each(|(partition, step)| *partition = partition_move(step));
        GroupReport::new(planned.group, planned.partitions, placement.unplaced.map(|why| why.to_string()))
    };
    let reports: Vec<_> = reports.into_iter().map(outcome).collect();
    moves_log.finish(&reports).await?;
    Ok(reports)
}

/// A commit from before the copy began lands at the target's start. With no commit at all the consumer
/// would be left to `auto.offset.reset`, which may skip everything.
async fn positions(
    mirror: &FlowAdmin,
    source_commits: &CommitsByGroup,
    ignore_local: bool,
) -> Result<Positions, CommandError> {
    let mut positions = mirror.groups.translator.translate_with(source_commits, ignore_local).await?;
    let mut early = Vec::new();
    for (group, position) in positions.iter_mut().flat_map(|(group, all)| all.iter_mut().map(move |it| (group, it))) {
        let state = mirror.map.state();
        let first = state.maps_from(&position.source).next();
        if let (Err(Untranslated::BeforeCopy(_)), Some((route, map))) = (&position.translated, first) {
            let topic_id = source_commits[group].commits[&position.source.topic].topic_id;
            if topic_id == map.source_id {
                early.push((position, route.target_partition()));
            }
        }
    }
    let targets: BTreeSet<_> = early.iter().map(|(_, target)| target.clone()).collect();
    let logs = describe_logs(&mirror.target, targets, Isolation::ReadUncommitted).await?;
    for (position, partition) in early {
        let start = logs[&partition].clone().map(|log| log.start).map_err(Untranslated::Target);
        position.translated =
            start.map(|offset| TargetOffset { partition, offset, inexact: Some(Inexact::Coarse), map_end: None });
    }
    Ok(positions)
}

async fn pairs_in_scope(
    mirror: &FlowAdmin,
    inventory: &FlowInventory<'_>,
    selection: &MoveScope,
    source_commits: &CommitsByGroup,
) -> Result<Vec<PartitionPair>, CommandError> {
    let read = source_commits.values().flat_map(|on_source| on_source.commits.keys());
    let read = read.filter(|topic| inventory.topics.contains(*topic));
    let routes = routes_of(mirror, inventory, &selection.topics.iter().chain(read).cloned().collect());
    let mut pairs = pairs(mirror, inventory.outage.as_ref(), &routes).await?;
    // No task takes a cut of the source into the map while copying stands.
    let seen = mirror.groups.context.patiently(divergences(mirror, &pairs)).await;
    let seen = seen.inspect_err(|error| tracing::warn!("the source may have lost records that were copied: {error}"));
    let state = mirror.map.state();
    for pair in &mut pairs {
        let cut = match (&seen, &pair.source_log) {
            (Ok(seen), Ok(_)) => seen.get(&pair.source).copied(),
            _ => pair.stored_cut(&state),
        };
        cut.into_iter().for_each(|offset| pair.cut_source(offset));
    }
    Ok(pairs)
}

fn group_report(group: String, plan: &Placement) -> GroupReport {
    let obstacle = plan.unplaced.as_ref().map(ToString::to_string);
    let obstacle = obstacle.or_else(|| plan.steps.is_empty().then(|| NO_COMMITS.to_owned()));
    GroupReport::new(group, plan.steps.iter().map(partition_move).collect(), obstacle)
}

fn translation(PartitionPlacement { position, present, .. }: &PartitionPlacement) -> PartitionMove {
    let translated = position.translated.as_ref();
    let note =
        translated.map_or_else(|why| Some(why.to_string()), |translated| translated.inexact.map(|why| why.to_string()));
    PartitionMove {
        from: position.source.clone(),
        offset: position.commit.offset,
        to: translated.ok().map(|translated| translated.partition.clone()),
        old_offset: *present,
        new_offset: translated.ok().map(|translated| translated.offset),
        exact: note.is_none(),
        note,
    }
}

fn partition_move(step: &PartitionPlacement) -> PartitionMove {
    let mut row = translation(step);
    match &step.action {
        Ok(_) => {}
        Err(CommitKept::InPlace) => row.new_offset = step.present,
        Err(stay @ CommitKept::CameFromTarget) => {
            (row.new_offset, row.exact, row.note) = (step.present, true, Some(stay.to_string()));
        }
        Err(stay @ CommitKept::AheadOnTarget) => {
            row.note = row.new_offset.map(|translated| format!("{stay}; its commit translates to {translated}"));
            (row.new_offset, row.exact) = (step.present, false);
        }
        Err(stay @ CommitKept::LowerForOthers(lowest)) => {
            (row.new_offset, row.exact, row.note) = (Some(*lowest), false, Some(stay.to_string()));
        }
        Err(stay) => row.fail(stay),
    }
    row
}
