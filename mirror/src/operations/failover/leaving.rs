//! What a planned failover waits for: the groups to leave the source, and the copy to catch up.

use std::collections::BTreeMap;

use tain_kafka::TopicPartition;
use tain_kafka::settings::Isolation;
use tokio::time::Instant;

use super::select;
use crate::flow::{Side, some_of};
use crate::groups::OppositeMaps;
use crate::operations::admin::{CommandError, FlowAdmin, describe_logs, partitions_of};
use crate::operations::moves::{
    DrainProgress, FlowInventory, Growth, MoveLog, MoveReport, MoveRequest, TopicNames, divergences, pairs, routes_of,
    yet_to_leave,
};
use crate::state::map::{GroupCommits, Inexact, MapState, Scope};

/// What has been failed over already is not waited for again.
pub(super) async fn awaited(
    moves_log: &MoveLog<'_>,
    request: &MoveRequest,
    growth: &mut Growth,
) -> Result<Vec<String>, CommandError> {
    let mirror = moves_log.mirror;
    let mut inventory = FlowInventory::take(mirror).await?;
    let (selection, mut source_commits, _) = select(&mut inventory, request).await?;
    if let Some(error) = inventory.may_lack(&request.groups) {
        return Err(error.clone().into());
    }
    source_commits.retain(|group, _| !moves_log.has_moved(group));
    // Heartbeats never stop, and no application needs the last of them.
    let is_awaited = |topic: &&_| !mirror.map.state().is_stopped(topic) && !mirror.flow().policy.is_heartbeats(topic);
    let topics: TopicNames = selection.topics.iter().filter(is_awaited).cloned().collect();
    if topics.is_empty() && source_commits.is_empty() {
        return Ok(Vec::new());
    }
    if let Some(error) =
        inventory.outage.iter().chain(source_commits.values().flat_map(|on_source| &on_source.stale)).next()
    {
        return Err(error.clone().into());
    }
    let groups = Vec::from_iter(source_commits.into_keys());
    let mut awaited = yet_to_leave(&mirror.source, &groups).await;
    // Read again, because a group makes its last commit as it leaves.
    for (group, on_source) in inventory.read(&groups).await? {
        on_source.stale.map_or(Ok(()), Err)?;
        let unmapped = unmapped(&mirror.map.state(), &on_source.commits);
        awaited.extend(unmapped.iter().map(|source| format!("the copy of {source} to reach group {group}")));
    }
    let partitions = Vec::from_iter(topics.iter().flat_map(|topic| partitions_of(&inventory.listing, topic)));
    let held = held_on_target(mirror, &inventory, &topics).await?;
    let echoing = opposite_maps(mirror, &partitions).await?;
    for (partition, log) in describe_logs(&mirror.source, partitions, Isolation::ReadUncommitted).await? {
        let (log, state, now) = (log?, mirror.map.state(), Instant::now());
        let copied = held.get(&partition).copied().or_else(|| state.copied_to(&partition, log.id));
        let scanned_to = copied.unwrap_or(0).max(log.start);
        if echoing.contains_key(&partition) {
            let copies =
                state.maps_from(&partition).map(|(_, map)| map.runs.copies_before(Side::Source, i64::MAX)).sum();

            awaited.extend(growth.watch_among_echoes(
                &partition,
                DrainProgress { copies, scanned_to, end: log.end },
                now,
            ));
        } else {
            let uncopied = scanned_to < log.end;
            let growing = growth.watch(&partition, log.end, now);
            awaited
                .extend(growing.or_else(|| uncopied.then(|| format!("the copy of {partition} to reach {}", log.end))));
        }
    }
    Ok(awaited)
}

/// The source offset up to which today's target holds today's source, for each partition that has one copy.
/// While no task runs, the map alone knows nothing of a topic that was made again or a log that was cut.
async fn held_on_target(
    mirror: &FlowAdmin,
    inventory: &FlowInventory<'_>,
    topics: &TopicNames,
) -> Result<BTreeMap<TopicPartition, i64>, CommandError> {
    let pairs = pairs(mirror, None, &routes_of(mirror, inventory, topics)).await?;
    let diverged = divergences(mirror, &pairs).await?;
    let mut held = BTreeMap::new();
    for pair in pairs {
        if !pair.has_no_target() {
            pair.target_log.clone()?;
        }
        let mapped = pair.last_run().map_or(0, |last| last.source_end());
        let intact = diverged.get(&pair.source).map_or(mapped, |cut| mapped.min(*cut));
        let furthest = held.entry(pair.source).or_default();
        *furthest = intact.max(*furthest);
    }
    Ok(held)
}

/// A producer may write again between the end of the drain and the marks. Says where, in the topics that were just stopped.
pub(super) async fn written_since_drain(
    mirror: &FlowAdmin,
    report: &MoveReport,
) -> Result<Option<String>, CommandError> {
    let is_stopped = |it: &TopicPartition| {
        [Scope::Flow, Scope::Topic(it.topic.clone())].iter().any(|scope| report.marks_set.contains(scope))
    };
    let mut partitions = Vec::from_iter(report.not_copied.iter().map(|gap| gap.partition.clone()));
    partitions.retain(is_stopped);
    if !partitions.is_empty() && report.source_error.is_none() {
        let echoing = opposite_maps(mirror, &partitions).await?;
        partitions.retain(|partition| !echoing.contains_key(partition));
    }
    let (source, target) = (mirror.source.alias(), mirror.target.alias());
    Ok((!partitions.is_empty()).then(|| {
        format!(
            "{} got records on {source} after the drain, and they have not reached {target}. Stop that producer, run \
             `tain failback` to resume copying, and then run this again",
            some_of(&partitions),
        )
    }))
}

/// The partitions in which a map that still grows has yet to reach the group's commit.
fn unmapped(state: &MapState, commits: &GroupCommits) -> Vec<TopicPartition> {
    let mut found = Vec::new();
    for (topic, commits) in commits.iter().filter(|(topic, _)| !state.is_stopped(topic)) {
        for (&number, commit) in &commits.partitions {
            let source = TopicPartition::new(topic.clone(), number);
            let is_ahead = state
                .copied_to(&source, commits.topic_id)
                .map_or(commit.placed.is_none(), |copied| copied < commit.intact_to());
            let is_past =
                commit.placed.as_ref().is_some_and(|it| it.position_there.inexact == Some(Inexact::PastOppositeMap));
            found.extend((is_ahead || is_past).then_some(source));
        }
    }
    found
}

async fn opposite_maps(mirror: &FlowAdmin, partitions: &[TopicPartition]) -> Result<OppositeMaps, CommandError> {
    let lookup = &mirror.groups.reader.opposite;
    Ok(lookup.opposites(&lookup.source_origins().await?, partitions.to_vec()).await?.0)
}
