//! Judges a failover, dry or real. Everything that tells of readiness shows this one judgement.

mod deleted_copies;
mod equal_offsets;
mod groups;
mod rights;
mod skips;
mod topics;

use std::time::Duration;

pub(super) use self::groups::in_placement;
pub(super) use self::skips::judge as judge_skips;
use crate::operations::admin::{FlowAdmin, find_orphans};
use crate::operations::applications::Recoveries;
use crate::operations::moves::{
    CommitsByGroup, Finding, FindingKind, FlowInventory, MoveReport, MoveRequest, PartitionPair, Readiness, TopicNames,
};
use crate::operations::schemas;
use crate::state::map::Scope;

/// What a failover has found on its way.
pub(super) struct Survey<'a> {
    pub inventory: FlowInventory<'a>,
    /// Of the groups in scope.
    pub source_commits: CommitsByGroup,
    /// Of the topics in scope, and of those that the groups read.
    pub pairs: Vec<PartitionPair>,
    /// The topics whose copying stops.
    pub topics: TopicNames,
    /// Just before their logs were described.
    pub pairs_at: u64,
    pub findings: Vec<Finding>,
    pub recoveries: Recoveries,
}

/// The groups of a real failover have moved by now, so nothing here may fail it.
pub(super) async fn judge(
    mirror: &FlowAdmin,
    request: &MoveRequest,
    report: &MoveReport,
    mut survey: Survey<'_>,
    max_age: Duration,
) -> Readiness {
    mirror.progress.begin("Judging what is lost and who is left out", None);
    let (mut findings, inventory) = (std::mem::take(&mut survey.findings), &survey.inventory);
    findings.extend(report.unlisted.iter().map(|why| Finding::new(FindingKind::GroupsUnlisted, why)));
    let mut losses = topics::judge(mirror, &survey, max_age, &mut findings).await;
    findings.extend(deleted_copies::judge(mirror, &survey, request.dry_run, &mut losses).await);
    findings.extend(equal_offsets::judge(mirror, &survey, &mut losses).await);
    findings.extend(rights::judge(mirror, report).await);
    if request.dry_run {
        let topics = losses.iter().map(|loss| loss.topic.clone());
        let topics = TopicNames::from_iter(topics.filter(|topic| !mirror.map.state().is_stopped(topic)));
        findings.extend(schemas::findings(mirror, &|topic| topics.contains(topic)).await);
    }
    let groups = groups::judge(mirror, report, &survey, max_age, &mut findings);
    if request.groups.is_empty() {
        findings.extend(groups::not_taken(mirror, inventory, &losses).await);
    }
    let is_failed_over = {
        let state = mirror.map.state();
        let is_whole = request.topics.is_empty() && request.groups.is_empty();
        let have_moved = !groups.is_empty() && groups.iter().all(|group| group.failed_over);
        let are_stopped = !losses.is_empty() && losses.iter().all(|loss| state.is_stopped(&loss.topic));
        state.marks().contains_key(&Scope::Flow)
            || (!is_whole && (are_stopped || (have_moved && request.topics.is_empty())))
    };
    let remedy = match is_failed_over {
        true => "once it is back, see `tain failback --dry-run`",
        false => "if it is lost, fail over; groups move by their stored commits",
    };
    findings.extend(inventory.outage.iter().map(|error| Finding::new(FindingKind::SourceDown, error).remedy(remedy)));
    // A dead source may have topics that were made after the connector's last look.
    let listed_at =
        topics::listed_at(mirror, &losses).filter(|_| inventory.outage.is_some() && request.topics.is_empty());
    let mut readiness = Readiness::conclude(mirror.flow(), is_failed_over, listed_at, losses, groups, findings);
    readiness.applications.clone_from(&report.applications);
    if inventory.outage.is_none() && request.dry_run {
        let takes = |topic: &_| survey.pairs.binary_search_by_key(&topic, |pair| &pair.source.topic).is_ok();
        match mirror.groups.context.patiently(find_orphans(mirror, &inventory.listing, takes)).await {
            Ok(orphans) => readiness.orphans = orphans,
            Err(error) => tracing::warn!("cannot tell which copies have outlived their originals: {error}"),
        }
    }
    readiness
}

/// The first of `items`, and how many more there are.
fn first_of(mut items: impl Iterator<Item = impl std::fmt::Display>) -> Option<String> {
    let first = items.next()?;
    Some(match items.count() {
        0 => first.to_string(),
        more => format!("{first} and {more} more"),
    })
}
