//! From the source to the target. Nothing here needs the source, except a drain.

use std::collections::BTreeSet;

use tain_kafka::settings::Isolation;
use tokio::time::sleep;

use super::census::{Census, Standings};
use super::drain::{Growth, drain};
use super::gaps::furthest_commits;
use super::journal::Journal;
use super::leaving::{awaited, written_since_drain};
use super::rights::sync_rights;
use super::routes::{pairs, routes_of};
use super::scope::Selection;
use super::{Gap, GroupReport, GroupState, PartitionMove, Report, Request, Translated};
use crate::command::{CommandError, Lock, Mirror, describe_logs, unknown};
use crate::groups::{GROUPS_PER_BATCH, Landing, Placement, Positions, Purpose, Standing, Stay, Step, Untranslated};
use crate::offset_map::{Direction, Inexact, MapTopic};

const NO_COMMITS: &str = "it has no commit on a topic that the flow takes";

pub async fn translate(mirror: &Mirror, group: &str, ignore_local: bool) -> Result<Translated, CommandError> {
    mirror.progress.begin("Reading the group's commits", None);
    let mut census = Census::take(mirror).await?;
    if !census.groups.contains(group) {
        return Err(census.doubting(unknown("group", group, &census.groups)));
    }
    let mut standings = census.standings(&[group.to_owned()]).await?;
    mirror.groups.await_maps(&mut standings).await;
    let standing = standings.get(group).filter(|standing| !standing.commits.is_empty());
    let standing =
        standing.ok_or_else(|| CommandError::Failed(format!("group {group} has no position: {NO_COMMITS}")))?;
    let plans = mirror.groups.plan(positions(mirror, &standings, ignore_local).await?, Purpose::Failover).await?;
    Ok(Translated {
        group: group.to_owned(),
        source_error: standing.stale.as_ref().map(ToString::to_string),
        stored_at: standing.stale.as_ref().and(standing.commits.values().map(|commits| commits.at).max()),
        partitions: plans.values().flat_map(|plan| &plan.steps).map(translation).collect(),
    })
}

pub async fn fail_over(mirror: &Mirror, request: &Request) -> Result<Report, CommandError> {
    Lock::around(mirror, "failover", request.dry_run, async |lock| {
        move_to_target(Journal { mirror, lock, direction: Direction::Failover, dry_run: request.dry_run }, request)
            .await
    })
    .await
}

async fn move_to_target(journal: Journal<'_>, request: &Request) -> Result<Report, CommandError> {
    let mirror = journal.mirror;
    if let Some(timeout) = request.drain {
        let mut growth = Growth::default();
        drain(mirror, timeout, async || awaited(&journal, request, &mut growth).await).await?;
    }
    mirror.progress.begin("Finding the groups", None);
    let mut census = Census::take(mirror).await?;
    let (selection, standings) = select(&mut census, request).await?;
    let mut report = Report::new(journal.direction, request.dry_run, Vec::new());
    report.unlisted = census.may_lack(&request.groups).map(|error| {
        format!("groups may have been left out: {error}. Run this again when the source can list them all")
    });
    let mut movers = Vec::new();
    for (group, standing) in &standings {
        if journal.has_moved(group) {
            report.groups.push(GroupReport::already_moved(group.clone()));
        } else if standing.commits.is_empty() {
            let unreadable = standing.stale.as_ref().map(|error| format!("no commit of it is stored, and {error}"));
            let obstacle = unreadable.unwrap_or_else(|| NO_COMMITS.to_owned());
            report.groups.push(GroupReport::new(group.clone(), Vec::new(), Some(obstacle)));
        } else {
            movers.push(group.clone());
        }
    }
    if standings.is_empty() && !request.groups.is_empty() {
        report.unlisted.get_or_insert_with(|| "no group that --groups matches has a commit of its own to move".into());
    }
    if mirror.map.is_present() {
        let state = mirror.map.state();
        report.unfollowed = movers.iter().filter(|it| !state.groups().commits().contains_key(*it)).cloned().collect();
    }
    if !request.dry_run {
        mirror.ensure_map().await?;
    }
    journal.lock.hold().await?;
    if !request.dry_run && census.outage.is_none() {
        let undone = sync_rights(mirror).await;
        report.unlisted =
            report.unlisted.take().into_iter().chain(undone).reduce(|first, next| format!("{first}; {next}"));
    }
    journal.set_marks(selection.marks_after_failover(&journal.marks(), movers.iter()), &mut report).await?;
    if !request.dry_run && (!movers.is_empty() || !report.marks_set.is_empty()) {
        mirror.progress.begin("Waiting for every worker to see the marks", None);
        sleep(MapTopic::FRESH_FOR).await;
        mirror.read_map().await?;
    }
    mirror.progress.begin("Moving groups", Some(movers.len() as u64));
    let mut unmoved = census.standings(&movers).await?;
    mirror.groups.await_maps(&mut unmoved).await;
    for batch in movers.chunks(GROUPS_PER_BATCH) {
        let mut latest: Standings = batch.iter().filter_map(|group| unmoved.remove_entry(group)).collect();
        latest.iter_mut().for_each(|(group, second)| keep_the_fresher(&standings[group], second));
        let stale = latest.values().find_map(|standing| standing.stale.as_ref());
        report.source_error = report.source_error.take().or(stale.map(ToString::to_string));
        report.groups.extend(move_groups(&journal, &latest, request.ignore_local).await?);
        mirror.progress.advance(batch.len() as u64);
    }
    report.groups.sort_by(|left, right| left.group.cmp(&right.group));
    report.source_error = report.source_error.or(census.outage.as_ref().map(ToString::to_string));
    report.not_copied = not_arrived(mirror, &census, &selection, &standings).await?;
    if request.drain.is_some() && !request.dry_run && report.unlisted.is_none() {
        report.unlisted = written_since_drain(mirror, &report).await?;
    }
    Ok(report)
}

/// The source may fail between two reads, and the stored commits be older than the first, or missing.
fn keep_the_fresher(first: &Standing, second: &mut Standing) {
    if second.stale.is_some() && (first.stale.is_none() || second.commits.is_empty()) {
        second.commits = first.commits.clone();
    }
}

/// A group without commits of its own is in scope only if it was asked for by name, or if they could not be read.
pub(super) async fn select(census: &mut Census<'_>, request: &Request) -> Result<(Selection, Standings), CommandError> {
    let selection = Selection::new(request, &census.topics, &census.groups).map_err(|error| census.doubting(error))?;
    let candidates = Vec::from_iter(selection.named_groups.as_ref().unwrap_or(&census.groups).iter().cloned());
    let mut standings = census.standings(&candidates).await?;
    standings.retain(|group, standing| {
        let mut commits = standing.commits.values().flat_map(|topic| topic.partitions.values());
        let is_wanted = commits.any(|commit| !commit.by_tain) || request.groups.contains(group);
        let is_unreadable = standing.commits.is_empty() && standing.stale.is_some();
        is_unreadable || (is_wanted && selection.takes(group, standing.commits.keys()))
    });
    Ok((selection, standings))
}

async fn move_groups(
    journal: &Journal<'_>,
    standings: &Standings,
    ignore_local: bool,
) -> Result<Vec<GroupReport>, CommandError> {
    let groups = &journal.mirror.groups;
    let mut positions = positions(journal.mirror, standings, ignore_local).await?;
    let plans = groups.plan(positions.clone(), Purpose::Failover).await?;
    let mut reports: Vec<_> = plans.into_iter().map(|(group, plan)| group_report(group, &plan)).collect();
    journal.begin(reports.iter_mut()).await?;
    if journal.dry_run {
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
    let mut placements = groups.place(positions, Purpose::Failover).await?;
    let outcome = |mut planned: GroupReport| {
        let Some(placement) = placements.remove(&planned.group) else { return planned };
        let changes = planned.partitions.iter_mut().filter(|partition| partition.change().is_some());
        changes.zip(&placement.steps).for_each(|(partition, step)| *partition = partition_move(step));
        GroupReport::new(planned.group, planned.partitions, placement.unplaced.map(|why| why.to_string()))
    };
    let reports: Vec<_> = reports.into_iter().map(outcome).collect();
    journal.finish(&reports).await?;
    Ok(reports)
}

/// A commit from before the copy began lands at the target's start. With no commit at all the consumer
/// would be left to `auto.offset.reset`, which may skip everything.
async fn positions(mirror: &Mirror, standings: &Standings, ignore_local: bool) -> Result<Positions, CommandError> {
    let mut positions = mirror.groups.translate_with(standings, ignore_local).await?;
    let mut early = Vec::new();
    for (group, position) in positions.iter_mut().flat_map(|(group, all)| all.iter_mut().map(move |it| (group, it))) {
        let state = mirror.map.state();
        let first = state.maps_from(&position.source).next();
        if let (Err(Untranslated::BeforeCopy(_)), Some((route, map))) = (&position.landing, first) {
            let topic_id = standings[group].commits[&position.source.topic].topic_id;
            if topic_id == map.source_id {
                early.push((position, route.target_partition()));
            }
        }
    }
    let targets: BTreeSet<_> = early.iter().map(|(_, target)| target.clone()).collect();
    let logs = describe_logs(&mirror.target, targets, Isolation::ReadUncommitted).await?;
    for (position, partition) in early {
        let start = logs[&partition].clone().map(|log| log.start).map_err(Untranslated::Target);
        position.landing =
            start.map(|offset| Landing { partition, offset, inexact: Some(Inexact::Coarse), map_end: None });
    }
    Ok(positions)
}

async fn not_arrived(
    mirror: &Mirror,
    census: &Census<'_>,
    selection: &Selection,
    standings: &Standings,
) -> Result<Vec<Gap>, CommandError> {
    let read = standings.values().flat_map(|standing| standing.commits.keys());
    let read = read.filter(|topic| census.topics.contains(*topic));
    let routes = routes_of(mirror, census, &selection.topics.iter().chain(read).cloned().collect());
    let pairs = pairs(mirror, census.outage.as_ref(), &routes).await?;
    let furthest = furthest_commits(&mirror.map.state());
    Ok(pairs.iter().filter_map(|pair| pair.not_arrived(furthest.get(&pair.source).copied())).collect())
}

fn group_report(group: String, plan: &Placement) -> GroupReport {
    let obstacle = plan.unplaced.as_ref().map(ToString::to_string);
    let obstacle = obstacle.or_else(|| plan.steps.is_empty().then(|| NO_COMMITS.to_owned()));
    GroupReport::new(group, plan.steps.iter().map(partition_move).collect(), obstacle)
}

fn translation(Step { position, present, .. }: &Step) -> PartitionMove {
    let landing = position.landing.as_ref();
    let note = landing.map_or_else(|why| Some(why.to_string()), |landing| landing.inexact.map(|why| why.to_string()));
    PartitionMove {
        from: position.source.clone(),
        offset: position.commit.offset,
        to: landing.ok().map(|landing| landing.partition.clone()),
        old_offset: *present,
        new_offset: landing.ok().map(|landing| landing.offset),
        exact: note.is_none(),
        note,
    }
}

fn partition_move(step: &Step) -> PartitionMove {
    let mut row = translation(step);
    match &step.action {
        Ok(_) => {}
        Err(Stay::InPlace) => row.new_offset = step.present,
        Err(stay @ Stay::CameFromTarget) => {
            (row.new_offset, row.exact, row.note) = (step.present, true, Some(stay.to_string()));
        }
        Err(stay @ Stay::AheadOnTarget) => {
            row.note = row.new_offset.map(|translated| format!("{stay}; its commit translates to {translated}"));
            (row.new_offset, row.exact) = (step.present, false);
        }
        Err(stay) => row.fail(stay),
    }
    row
}
