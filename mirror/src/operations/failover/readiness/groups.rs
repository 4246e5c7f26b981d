//! What stands in each group's way, and which groups no failover moves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tain_kafka::{ErrorCode, TopicPartition};

use super::{Survey, first_of};
use crate::flow::{ago, counted, some_of};
use crate::groups::{CommitKept, GROUPS_PER_BATCH, HELD_BACK_REMEDY, PartitionPlacement, Placement, Unplaced};
use crate::operations::admin::{FlowAdmin, now};
use crate::operations::moves::{
    Finding, FindingKind, FlowInventory, GroupReadiness, GroupState, MoveReport, TopicLoss,
};
use crate::state::map::{Direction, Inexact};

/// One finding of each kind, for the first partition that has it.
pub fn in_placement(group: &str, plan: &Placement, mirror: &FlowAdmin) -> Vec<Finding> {
    let target = mirror.target.alias();
    let mut by_kind = BTreeMap::<_, (Finding, Vec<&TopicPartition>)>::new();
    for step in &plan.steps {
        if let Some(finding) = in_step(step, mirror) {
            by_kind.entry(finding.kind).or_insert((finding, Vec::new())).1.push(&step.position.source);
        }
    }
    let in_steps = by_kind.into_values().map(|(finding, partitions)| Finding {
        cause: format!("{}: {}", first_of(partitions.into_iter()).unwrap_or_default(), finding.cause),
        ..finding
    });
    let unplaced = plan.unplaced.iter().map(|why| match why {
        Unplaced::Active => Finding::new(FindingKind::ActiveOnTarget, format!("it has members on {target}"))
            .remedy("stop them, since a group with members cannot be placed"),
        Unplaced::Refused(error) if error.code().is_some_and(ErrorCode::is_authorization) => {
            Finding::new(FindingKind::MissingRight, error).remedy("grant Tain's principal that right")
        }
        Unplaced::Refused(_) | Unplaced::Marked => Finding::new(FindingKind::NotMovable, why),
    });
    unplaced.chain(in_steps).map(|finding| finding.of_group(group)).collect()
}

fn in_step(PartitionPlacement { position, action, .. }: &PartitionPlacement, mirror: &FlowAdmin) -> Option<Finding> {
    let target = mirror.target.alias();
    let inexact = match action {
        Ok(_) | Err(CommitKept::InPlace) => position.translated.as_ref().ok()?.inexact?,
        Err(CommitKept::CameFromTarget) => return None,
        Err(why @ CommitKept::AheadOnTarget) => {
            let remedy = format!("it would skip records; delete that commit on {target} with kafka-consumer-groups.sh");
            return Some(Finding::new(FindingKind::AheadOnTarget, why).remedy(remedy));
        }
        Err(why @ CommitKept::LowerForOthers(_)) => return Some(Finding::new(FindingKind::Interleaved, why)),
        Err(why) => {
            let remedy = format!("unless that passes, set its offset on {target} with kafka-consumer-groups.sh");
            return Some(Finding::new(FindingKind::NotMovable, why).remedy(remedy));
        }
    };
    let remedy = match inexact {
        Inexact::Interleaved { .. } => return Some(Finding::new(FindingKind::Interleaved, inexact)),
        Inexact::LocalRecords { .. } => {
            return Some(Finding::new(FindingKind::HeldBack, inexact).remedy(HELD_BACK_REMEDY));
        }
        Inexact::AheadOfCopy | Inexact::PastMap | Inexact::PastOppositeMap | Inexact::LostOnTarget => {
            "this ends once the copy has caught up; see `tain lag`"
        }
        Inexact::CopiedByJava | Inexact::Coarse | Inexact::Truncated => "this ends once the group has read on",
        Inexact::DeletedOnTarget if mirror.settings.sync_deletions => {
            "let the group catch up; `tain.sync.deletions` deletes the copies of what the source has deleted, read or not"
        }
        Inexact::DeletedOnTarget => {
            "let the group catch up, and find what deletes from the copy: its retention, or a client"
        }
    };
    Some(Finding::new(FindingKind::Inexact, inexact).remedy(remedy))
}

/// `findings` holds those of the placements already.
pub(super) fn judge(
    mirror: &FlowAdmin,
    report: &MoveReport,
    survey: &Survey<'_>,
    max_age: Duration,
    findings: &mut Vec<Finding>,
) -> Vec<GroupReadiness> {
    let (state, now, is_alive) = (mirror.map.state(), now(), survey.inventory.outage.is_none());
    let explained = BTreeSet::from_iter(findings.iter().filter(|it| it.blocking).filter_map(|it| it.group.clone()));
    let (source, target, mut groups) = (mirror.source.alias(), mirror.target.alias(), Vec::new());
    for it in &report.groups {
        let (group, stored) = (&it.group, state.groups().commits().get(&it.group));
        let observed = state.observations().groups().get(group).filter(|_| stored.is_some());
        let commits_read_at = observed.and_then(|observed| state.observations().time_of(&observed.seen));
        let failed_over =
            state.moves().get(group).is_some_and(|last| last.direction == Direction::Failover && last.done);
        let mut found = Vec::new();
        if !it.has_moved() && !explained.contains(group) {
            found.push(Finding::new(FindingKind::NotMovable, it.note.as_deref().unwrap_or_default()));
        }
        if let Some(topics) = survey.source_commits.get(group).map(|it| &it.unmirrored).filter(|it| !it.is_empty()) {
            let cause = format!("it also reads {}, which is not mirrored", some_of(topics));
            let remedy = format!("add that to `topics`, or delete the group's commits on it on {source}");
            found.push(Finding::new(FindingKind::UnmirroredTopic, cause).remedy(remedy));
        }
        if is_alive && !failed_over {
            let point_at = report.applications.iter().find(|it| it.group == *group).and_then(|it| it.point_at);
            let stale = stale_commits(commits_read_at, now, max_age, [source, target]);
            found.extend(stale.or_else(|| old_point(point_at?, now, max_age)));
        }
        findings.extend(found.into_iter().map(|finding| finding.of_group(group)));
        let changed_at = stored.into_iter().flat_map(BTreeMap::values).map(|commits| commits.at.unsigned_abs()).max();
        groups.push(GroupReadiness {
            group: group.clone(),
            ready: false,
            failed_over,
            exact: it.state == GroupState::Moved && it.partitions.iter().all(|row| row.exact),
            commits_read_at,
            committed_at: changed_at,
        });
    }
    groups
}

fn stale_commits(read_at: Option<u64>, now: u64, max_age: Duration, [source, target]: [&str; 2]) -> Option<Finding> {
    let cause = match read_at {
        None => format!("its commits are not being stored on {target}, so it cannot be moved once {source} is dead"),
        Some(then) if Duration::from_millis(now.saturating_sub(then)) <= max_age => return None,
        Some(then) => format!("with {source} dead it would resume where it stood {}", ago(then, now)),
    };
    let remedy = "run a checkpoint connector that selects it, or name it in the source connector's `groups.exclude`";
    Some(Finding::new(FindingKind::CommitsStale, cause).remedy(remedy))
}

fn old_point(at: u64, now: u64, max_age: Duration) -> Option<Finding> {
    let cause = format!("its newest recovery point that has been copied was taken {}", ago(at, now));
    let finding =
        Finding::new(FindingKind::CommitsStale, cause).remedy("see `tain lag` for its topics, and `tain status`");
    (Duration::from_millis(now.saturating_sub(at)) > max_age).then_some(finding)
}

/// Share groups, and the groups that read `topics` and that the flow's filter leaves out.
pub(super) async fn not_taken(mirror: &FlowAdmin, inventory: &FlowInventory<'_>, topics: &[TopicLoss]) -> Vec<Finding> {
    let share_group = |group: &String| {
        let remedy = format!(
            "choose its start on {} with share.auto.offset.reset, and then name it in `groups.exclude`",
            mirror.target.alias()
        );
        Finding::new(FindingKind::ShareGroup, "it is a share group, whose position is not moved")
            .of_group(group)
            .remedy(remedy)
    };
    let mut findings = Vec::from_iter(inventory.share_groups.iter().map(share_group));
    let topics = BTreeSet::from_iter(topics.iter().map(|loss| &loss.topic));
    let readers = async {
        let mut readers = Vec::new();
        for batch in Vec::from_iter(inventory.left_out.iter().cloned()).chunks(GROUPS_PER_BATCH) {
            for (group, commits) in mirror.groups.reader.fetch_commits(batch).await {
                readers.extend(commits?.keys().any(|it| topics.contains(&it.topic)).then_some(group));
            }
        }
        Ok(readers)
    };
    let cause = match mirror.groups.context.patiently(readers).await {
        Ok(readers) if readers.is_empty() => return findings,
        Ok(readers) => {
            format!("{} that read these topics: {}", counted(readers.len() as u64, "group"), some_of(readers))
        }
        Err(error) => format!("groups whose commits could not be read: {error}"),
    };
    findings.push(Finding::new(FindingKind::GroupsLeftOut, format!("`groups` and `groups.exclude` leave out {cause}")));
    findings
}
