//! Answers the REST API's questions about groups, from the clusters and not from any task.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use tain_connector::{Failure, QueryError};
use tain_kafka::epoch_millis;
use tain_mirror::flow::some_of;
use tain_mirror::groups::{
    CommitKept, GROUPS_PER_BATCH, Groups, PartitionPlacement, Placement, PlacementReason, SourceCommits,
};
use tain_mirror::state::map::MapError;

use super::marks::MarkedGroup;
use super::skips::Skip;

#[derive(Serialize)]
pub(super) struct GroupList {
    /// Why the source's own list is missing or incomplete.
    source_error: Option<String>,
    groups: Vec<Summary>,
}

#[derive(Serialize)]
struct Summary {
    group: String,
    /// Every commit translates to the very record.
    exact: bool,
    /// Why the group, or part of it, gets no checkpoint or no sync.
    skipped: Option<String>,
    /// Why the commits are those last stored.
    source_error: Option<String>,
}

#[derive(Serialize)]
pub(super) struct GroupAnswer {
    #[serde(flatten)]
    summary: Summary,
    partitions: Vec<PartitionAnswer>,
}

#[derive(Serialize)]
struct PartitionAnswer {
    topic: Arc<str>,
    partition: i32,
    source_offset: i64,
    target_topic: Option<Arc<str>>,
    target_offset: Option<i64>,
    exact: bool,
    /// Why there is no target offset, or why it is not exact.
    reason: Option<String>,
    /// How many records the group is known to read again.
    rereads: Option<i64>,
    /// What the group has committed on the target.
    target_commit: Option<i64>,
}

pub(super) async fn list(groups: &Groups) -> Result<GroupList, Failure> {
    let (listing, caught_up) = tokio::join!(groups.reader.list(), groups.context.map.catch_up());
    caught_up?;
    let outage = listing.failure.as_ref().filter(|_| listing.groups.is_empty());
    let names: BTreeSet<_> = listing.groups.iter().cloned().chain(groups.reader.stored_groups()).collect();
    let (selected, others): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| left_out(groups, name).is_none());
    let summary =
        |group: String| Summary { skipped: left_out(groups, &group), group, exact: false, source_error: None };
    let mut summaries: Vec<_> = others.into_iter().map(summary).collect();
    let mut all = BTreeMap::new();
    for batch in selected.chunks(GROUPS_PER_BATCH) {
        all.extend(match outage {
            Some(error) => groups.reader.stored(batch, error),
            None => groups.reader.read(batch).await?,
        });
    }
    groups.reader.await_maps(&mut all).await;
    for batch in selected.chunks(GROUPS_PER_BATCH) {
        let source_commits = batch.iter().filter_map(|group| all.remove_entry(group)).collect();
        summaries.extend(report(groups, source_commits).await?.into_iter().map(|report| report.summary));
    }
    summaries.sort_by(|one, other| one.group.cmp(&other.group));
    Ok(GroupList { source_error: listing.failure.map(|error| error.to_string()), groups: summaries })
}

pub(super) async fn one(groups: &Groups, name: &str) -> Result<GroupAnswer, QueryError> {
    let mut source_commits = groups.reader.read(&[name.to_owned()]).await.map_err(Failure::from)?;
    groups.reader.await_maps(&mut source_commits).await;
    let is_blank = source_commits.values().all(|on_source| on_source.commits.is_empty());
    if let Some(error) = source_commits.values().find_map(|on_source| on_source.stale.as_ref()).filter(|_| is_blank) {
        return Err(Failure::new(format!("no commits of group {name} are stored, and {error}")).into());
    }
    let known = if is_blank { groups.reader.list().await.groups } else { BTreeSet::new() };
    let found = report(groups, source_commits).await.map_err(Failure::from)?.pop();
    found.filter(|_| !is_blank || known.contains(name)).ok_or_else(|| {
        let known = if known.is_empty() { "none".to_owned() } else { some_of(&known) };
        QueryError::NotFound(format!("{} has no group {name}; it has {known}", groups.context.source.alias()))
    })
}

fn left_out(groups: &Groups, name: &str) -> Option<String> {
    match groups.context.settings.groups.accepts(name) {
        Ok(accepted) => (!accepted).then(|| "`groups` and `groups.exclude` do not select it".to_owned()),
        Err(error) => Some(error.to_string()),
    }
}

async fn report(
    groups: &Groups,
    mut source_commits: BTreeMap<String, SourceCommits>,
) -> Result<Vec<GroupAnswer>, MapError> {
    let unusable = groups.use_recovery_points(&mut source_commits);
    let placements =
        groups.placer.plan(groups.translator.translate(&source_commits).await?, PlacementReason::Sync).await?;
    let report = |((group, placement), on_source): ((String, Placement), SourceCommits)| {
        let mut partitions: Vec<_> = placement.steps.iter().map(partition_report).collect();
        let no_point = unusable.get(&group).map(ToString::to_string);
        for partition in partitions.iter_mut().filter(|it| it.exact && no_point.is_some()) {
            (partition.exact, partition.reason) = (false, no_point.clone());
        }
        let summary = Summary {
            exact: !partitions.is_empty() && partitions.iter().all(|partition| partition.exact),
            skipped: left_out(groups, &group).or(no_point).or_else(|| skipped(groups, &group, placement)),
            source_error: on_source.stale.map(|error| error.to_string()),
            group,
        };
        GroupAnswer { summary, partitions }
    };
    Ok(placements.into_iter().zip(source_commits.into_values()).map(report).collect())
}

fn skipped(groups: &Groups, group: &str, placement: Placement) -> Option<String> {
    let marked = MarkedGroup::of(&groups.context.map.state(), group, epoch_millis().unsigned_abs());
    if let Some(fault) = marked.and_then(MarkedGroup::fault) {
        Some(fault)
    } else if placement.steps.is_empty() {
        Some("it has no commit on a topic that the flow selects".to_owned())
    } else if groups.context.settings.sync_groups.is_none() {
        let positions: Vec<_> = placement.steps.into_iter().map(|step| step.position).collect();
        Skip::in_positions(&positions).map(|skip| skip.reason)
    } else if let Some(marked) = marked {
        Some(marked.to_string())
    } else {
        // What someone chose on the target is no problem, but it is why the commit there differs.
        let is_kept = placement.steps.iter().any(|step| step.action == Err(CommitKept::OwnOnTarget));
        Skip::in_placement(&placement).map(|skip| skip.reason).or(is_kept.then(|| CommitKept::OwnOnTarget.to_string()))
    }
}

fn partition_report(PartitionPlacement { position, present, .. }: &PartitionPlacement) -> PartitionAnswer {
    let translated = position.translated.as_ref();
    let reason = match translated {
        Ok(translated) => translated.inexact.map(|inexact| inexact.to_string()),
        Err(untranslated) => Some(untranslated.to_string()),
    };
    PartitionAnswer {
        topic: position.source.topic.clone(),
        partition: position.source.partition,
        source_offset: position.commit.offset,
        target_topic: translated.ok().map(|translated| translated.partition.topic.clone()),
        target_offset: translated.ok().map(|translated| translated.offset),
        exact: reason.is_none(),
        reason,
        rereads: translated.ok().and_then(|translated| translated.inexact?.rereads()),
        target_commit: *present,
    }
}
