//! A rehearsal: commits under other group names what a failover would commit, and marks nothing.

use std::collections::{BTreeMap, BTreeSet};

use tain_kafka::admin::Commit;

use super::move_under_lock;
use super::readiness::Survey;
use crate::groups::GROUPS_PER_BATCH;
use crate::operations::admin::{CommandError, CommandLock, FlowAdmin, pick};
use crate::operations::applications::{AddedTopics, Recoveries, remove_topics};
use crate::operations::moves::{CleanedUp, GroupReport, GroupState, MoveReport, MoveRequest, active};
use crate::state::map::{Direction, GroupTopic, Key, MapError, SyncedCommit, SyncedCommits};

/// Each run places the stand-ins anew, wherever the last rehearsal left them.
pub async fn drill(mirror: &FlowAdmin, request: &MoveRequest, prefix: &str) -> Result<MoveReport, CommandError> {
    CommandLock::around(mirror, "failover --as-group", request.dry_run, async |lock| {
        rehearse(mirror, lock, request, prefix).await
    })
    .await
}

async fn rehearse(
    mirror: &FlowAdmin,
    lock: &CommandLock<'_>,
    request: &MoveRequest,
    prefix: &str,
) -> Result<MoveReport, CommandError> {
    let plan = MoveRequest { drain: None, dry_run: true, ..request.clone() };
    let (mut report, Survey { mut recoveries, .. }) = move_under_lock(mirror, &plan).await?;
    (report.dry_run, report.drill) = (request.dry_run, Some(prefix.to_owned()));
    report.marks = mirror.map.state().marks().keys().cloned().collect();
    report.marks_set.clear();
    if report.groups.is_empty() {
        report.unlisted.get_or_insert_with(|| "no group in scope has a commit, so nothing was rehearsed".to_owned());
    }
    // A failover would pass over these too. One that was asked for by name is refused.
    let is_due = |real: &GroupReport| real.state != GroupState::AlreadyMoved || request.groups.contains(&real.group);
    if report.groups.iter().any(is_due) {
        report.groups.retain(is_due);
    }
    report.groups = report.groups.into_iter().map(|real| stand_in(real, prefix)).collect();
    report.groups.iter_mut().for_each(|plan| recoveries.aim_stand_in(prefix, plan));
    spare_real_groups(mirror, &report).await?;
    mirror.progress.begin("Placing the drill's groups", Some(report.groups.len() as u64));
    for batch in report.groups.chunks_mut(GROUPS_PER_BATCH) {
        look_at_target(mirror, batch).await;
        if mirror.map.absence().is_none() {
            lock.hold().await?;
            for plan in batch.iter_mut().filter(|plan| plan.state != GroupState::NotMoved) {
                if let Err(error) = recoveries.give_state(mirror, prefix, plan, request.dry_run).await {
                    plan.refuse(format!("it could not be given the application's state: {error}"));
                }
            }
            if !request.dry_run {
                note(mirror, batch).await?;
            }
        }
        if !request.dry_run {
            commit(mirror, batch, &recoveries, prefix).await;
        }
        mirror.progress.advance(batch.len() as u64);
    }
    report.set_applications(recoveries.reports(), prefix);
    Ok(report)
}

/// Deletes the stand-ins whose names start with `prefix`, with their internal topics.
pub async fn clean_up(mirror: &FlowAdmin, request: &MoveRequest, prefix: &str) -> Result<MoveReport, CommandError> {
    CommandLock::around(mirror, "failover --clean-up", request.dry_run, async |lock| {
        mirror.read_map().await?;
        let (mut report, mut removed) =
            (MoveReport::new(Direction::Failover, request.dry_run, Vec::new()), CleanedUp::default());
        let added = AddedTopics::find(mirror).await?;
        for group in stand_ins(mirror, &request.groups, prefix)? {
            let mut topics =
                mirror.map.state().applications().drills().get(&group).map(|it| it.topics.clone()).unwrap_or_default();
            topics.extend(added.of(&group).cloned());
            if let Some(who) = active(&mirror.target, std::slice::from_ref(&group)).await.remove(&group) {
                let obstacle = format!("it is active on {} ({who})", mirror.target.alias());
                report.groups.push(GroupReport::new(group, Vec::new(), Some(obstacle)));
                continue;
            }
            if !request.dry_run {
                lock.hold().await?;
                mirror
                    .target
                    .delete_groups(std::slice::from_ref(&group))
                    .await
                    .into_values()
                    .collect::<Result<(), _>>()?;
                remove_topics(mirror, &topics).await?;
                let noted = Vec::from_iter(
                    mirror.map.state().groups().notes(&group).into_iter().flat_map(BTreeMap::keys).cloned(),
                );
                let notes = noted.into_iter().map(|topic| Key::Notes(GroupTopic { group: group.clone(), topic }));
                mirror
                    .map
                    .write(&Vec::from_iter(notes.chain([Key::Drill(group.clone())]).map(|key| key.tombstone())))
                    .await?;
            }
            removed.topics.extend(topics);
            removed.groups.push(group);
        }
        (report.drill, report.cleaned_up) = (Some(prefix.to_owned()), Some(removed));
        Ok(report)
    })
    .await
}

/// `wanted` names the real groups.
fn stand_ins(mirror: &FlowAdmin, wanted: &[String], prefix: &str) -> Result<Vec<String>, CommandError> {
    let state = mirror.map.state();
    let all = state
        .groups()
        .only_noted()
        .filter(|it| state.groups().is_stand_in(it))
        .chain(state.applications().drills().keys());
    let real = BTreeSet::from_iter(all.filter_map(|group| group.strip_prefix(prefix)).map(str::to_owned));
    let picked = if wanted.is_empty() { real } else { pick("group", wanted, &real)? };
    Ok(picked.into_iter().map(|group| format!("{prefix}{group}")).collect())
}

/// What holds the real group back on the target, such as its members there, is nothing to its stand-in.
fn stand_in(real: GroupReport, prefix: &str) -> GroupReport {
    let obstacle = match real.state {
        GroupState::AlreadyMoved => Some(format!("{} has been failed over already", real.group)),
        _ => real.note.filter(|_| real.partitions.is_empty()),
    };
    GroupReport::new(format!("{prefix}{}", real.group), real.partitions, obstacle)
}

async fn spare_real_groups(mirror: &FlowAdmin, report: &MoveReport) -> Result<(), CommandError> {
    let mut real = mirror.groups.reader.stored_groups();
    if report.source_error.is_none() {
        real.extend(mirror.groups.reader.list().await.groups);
    }
    real.sort_unstable();
    let names = report.groups.iter().map(|stand_in| stand_in.group.clone());
    let clashes = Vec::from_iter(names.filter(|name| real.binary_search(name).is_ok()));
    for batch in clashes.chunks(GROUPS_PER_BATCH) {
        for (group, on_source) in mirror.groups.reader.read(batch).await? {
            // A sync in the other direction brings an earlier drill's stand-in to the source, once it has read.
            let commits = Vec::from_iter(on_source.commits.values().flat_map(|topic| topic.partitions.values()));
            if commits.is_empty() || commits.iter().any(|commit| !commit.by_tain) {
                let source = mirror.source.alias();
                let fault = format!("{group} is a real group on {source}; choose another prefix for --as-group");
                return Err(CommandError::BadRequest(fault));
            }
        }
    }
    Ok(())
}

/// Tells a sync in the other direction that the commits about to be made are not the stand-ins' own.
async fn note(mirror: &FlowAdmin, plans: &[GroupReport]) -> Result<(), MapError> {
    let mut notes = BTreeMap::<_, SyncedCommits>::new();
    for plan in plans.iter().filter(|plan| plan.state != GroupState::NotMoved) {
        for row in &plan.partitions {
            let Some((to, target)) = row.to.as_ref().zip(row.new_offset) else { continue };
            let note = SyncedCommit { source: row.offset, target, replaces: row.old_offset };
            let notes = notes.entry((plan.group.clone(), to.topic.clone())).or_default();
            notes.partitions.insert(to.partition, note);
            notes.drill = true;
        }
    }
    let records = notes.into_iter().map(|((group, topic), notes)| Key::Notes(GroupTopic { group, topic }).with(&notes));
    mirror.map.write(&Vec::from_iter(records)).await
}

async fn look_at_target(mirror: &FlowAdmin, plans: &mut [GroupReport]) {
    let names: Vec<_> = plans.iter().map(|plan| plan.group.clone()).collect();
    let running = active(&mirror.target, &names).await;
    let present = mirror.target.fetch_group_offsets(&names).await;
    for plan in plans {
        let commits = present[&plan.group].as_ref();
        for row in &mut plan.partitions {
            row.old_offset = commits.ok().zip(row.to.as_ref()).and_then(|(all, to)| Some(all.get(to)?.offset));
        }
        if let Some(who) = running.get(&plan.group) {
            plan.refuse(format!("it is active on {} ({who})", mirror.target.alias()));
        } else if let Err(error) = commits {
            plan.refuse(error.to_string());
        } else if commits.is_ok_and(|commits| !commits.is_empty()) && !was_placed(mirror, &plan.group) {
            let target = mirror.target.alias();
            plan.refuse(format!("it has commits on {target} that no drill made; choose another prefix for --as-group"));
        }
    }
}

/// Each drill leaves notes, unless there is no map to hold them.
fn was_placed(mirror: &FlowAdmin, stand_in: &str) -> bool {
    mirror.map.absence().is_some() || mirror.map.state().groups().is_stand_in(stand_in)
}

async fn commit(mirror: &FlowAdmin, plans: &mut [GroupReport], recoveries: &Recoveries, prefix: &str) {
    let mut commits = BTreeMap::<_, BTreeMap<_, _>>::new();
    for plan in &*plans {
        for (row, to, offset) in plan.changes() {
            let metadata = plan.group.strip_prefix(prefix).and_then(|real| recoveries.commit_metadata(real, &row.from));
            let commit = Commit { offset, metadata: metadata.unwrap_or_default().to_owned(), leader_epoch: -1 };
            commits.entry(plan.group.clone()).or_default().insert(to.clone(), commit);
        }
    }
    let mut outcomes = mirror.target.commit_group_offsets(&commits).await;
    for plan in plans {
        if let Some(outcome) = outcomes.remove(&plan.group) {
            plan.take_outcome(outcome);
        }
    }
}
