//! Moves the start of a copy up behind its source's: of each under `tain.sync.deletions`, and else of repartition topics.
//!
//! It deletes only copies of records that the source has deleted, and none that a group on the target or a recovery point
//! has yet to read.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use tain_connector::problems::{Diagnose, ProblemSet, RetriedJob, Subject};
use tain_kafka::{Error, TopicId, TopicPartition};
use tokio::sync::watch;

use super::context::TopicContext;
use super::discovery::Copies;
use crate::state::map::{MapError, MapState, PartitionMap, Route, Scope, TopicRole};
use crate::state::origins::{Authors, Scan};

const INTERVAL: Duration = Duration::from_secs(10);
const GROUPS_PER_REQUEST: usize = 200;

/// Offsets at the start of a copy whose originals are gone.
struct Deletion {
    route: Route,
    offsets: Range<i64>,
    map: PartitionMap,
    /// All that lies before the group's place there is spent, whoever wrote it.
    is_repartition: bool,
}

pub(super) async fn run(context: &TopicContext, copies: watch::Receiver<Option<Copies>>) {
    let subject = Subject::job("record deletions");
    let mut job = RetriedJob::new(subject, context.settings.flow.admin_timeout, &context.reporter);
    let mut problems = ProblemSet::new(&context.reporter);
    loop {
        tokio::time::sleep(INTERVAL).await;
        let copies = copies.borrow().clone().unwrap_or_default();
        if job.attempt(round(context, &copies, &mut problems)).await.is_some() {
            problems.end_round(|_| true);
        }
    }
}

async fn round(context: &TopicContext, copies: &Copies, problems: &mut ProblemSet) -> Result<(), MapError> {
    let due = due(context, copies).await?;
    if due.is_empty() {
        return Ok(());
    }
    let unread_from = lowest_commits(context).await?;
    context.prepare_to_write().await?;
    for mut deletion in due {
        let (topic, copy) = (deletion.route.source.topic.clone(), deletion.route.target_partition());
        deletion.offsets.end = deletion.offsets.end.min(unread_from.get(&copy).copied().unwrap_or(i64::MAX));
        if !deletion.offsets.is_empty()
            && let Err(error) = delete(context, &deletion).await
        {
            problems.raise(Subject::Job(format!("record deletions of {topic}").into()), error.diagnosis());
        }
    }
    Ok(())
}

async fn due(context: &TopicContext, copies: &Copies) -> Result<Vec<Deletion>, Error> {
    let TopicContext { source, target, map, .. } = context;
    let (unread_from, all) = (unread_repartitions(&map.state()), context.settings.sync_deletions);
    if !all && unread_from.is_empty() {
        return Ok(Vec::new());
    }
    let is_followed = |Route { source, target }: &&Route| {
        // Each side of a two-way topic holds records that are its own.
        copies.get(&source.topic) == Some(target)
            && !context.discovered.topics().two_way.contains_key(&source.topic)
            && (all || unread_from.contains_key(source))
    };
    let routes = Vec::from_iter(map.state().maps().map(|(route, _)| route).filter(is_followed).cloned());
    let (originals, partitions): (Vec<_>, Vec<_>) =
        routes.iter().map(|it| (it.source.clone(), it.target_partition())).unzip();
    let (of_source, of_target) = tokio::join!(source.log_ranges(&originals), target.log_ranges(&partitions));
    // Ids come last, or a new topic's start could pass for the old one's.
    let names = BTreeMap::from_iter(routes.iter().map(|it| (it.source.topic.clone(), it.target.clone())));
    let (names, names_of_copies): (Vec<_>, Vec<_>) = names.into_iter().unzip();
    let (source, target) = tokio::try_join!(source.metadata(Some(&names)), target.metadata(Some(&names_of_copies)))?;
    let state = map.state();
    let deletion = |route: Route| {
        let ids = [source.topic_id(&route.source.topic)?, target.topic_id(&route.target)?].map(Some);
        let map = state.map(&route).filter(|map| [map.source_id, map.target_id] == ids)?;
        let (kept, held) =
            (of_source[&route.source].as_ref().ok()?, of_target[&route.target_partition()].as_ref().ok()?);
        let unread_from = unread_from.get(&route.source);
        let (kept_from, is_repartition) = (kept.start.min(*unread_from.unwrap_or(&i64::MAX)), unread_from.is_some());
        let has_deleted = map.runs.first().is_some_and(|first| first.source < kept_from);
        let offsets = held.start..map.runs.translate(kept_from)?.offset.min(held.end);
        (has_deleted && !offsets.is_empty()).then(|| Deletion { route, offsets, map: map.clone(), is_repartition })
    };
    Ok(routes.into_iter().filter_map(deletion).collect())
}

/// For each partition of a repartition topic, the lowest source offset that a recovery point has yet to read.
fn unread_repartitions(state: &MapState) -> BTreeMap<TopicPartition, i64> {
    let (records, mut lowest) = (state.applications(), BTreeMap::new());
    for (_, point) in records.groups().flat_map(|group| records.points(group)) {
        for (partition, ..) in point.prefixes().filter(|(_, topic, _)| topic.role == TopicRole::Repartition) {
            let commit = point.commit(&partition).unwrap_or(0);
            lowest.entry(partition).and_modify(|it| *it = commit.min(*it)).or_insert(commit);
        }
    }
    lowest
}

/// By partition, of the groups that read on the target. One that only group sync has placed there does not, nor one that
/// has failed back.
async fn lowest_commits(
    TopicContext { target, map, .. }: &TopicContext,
) -> Result<BTreeMap<TopicPartition, i64>, Error> {
    let listing = target.list_groups().await?;
    listing.failures.into_iter().next().map_or(Ok(()), Err)?;
    let groups = listing.groups.into_iter().filter(|(_, it)| !matches!(&*it.protocol_type, "connect" | "share"));
    let mut lowest = BTreeMap::new();
    for names in Vec::from_iter(groups.map(|(name, _)| name)).chunks(GROUPS_PER_REQUEST) {
        let (described, committed) = tokio::join!(target.describe_groups(names), target.fetch_group_offsets(names));
        let state = map.state();
        for ((group, commits), described) in committed.into_iter().zip(described.into_values()) {
            let is_here = !described?.members.is_empty() || state.marks().contains_key(&Scope::Group(group.clone()));
            for (partition, commit) in commits? {
                let is_synced = state.groups().note(&group, &partition).is_some_and(|it| it.explains(commit.offset));
                let is_left = state.moves().get(&group).and_then(|it| it.left_at(&partition)) == Some(commit.offset);
                if is_here || !(is_synced || is_left) {
                    let offset = lowest.entry(partition).or_insert(commit.offset);
                    *offset = commit.offset.min(*offset);
                }
            }
        }
    }
    Ok(lowest)
}

async fn delete(context: &TopicContext, deletion: &Deletion) -> Result<(), Error> {
    let (end, Deletion { route, offsets, .. }) = (end_of_copies(context, deletion).await?, deletion);
    if end > offsets.start && !context.is_marked(&route.source.topic) {
        context.target.delete_records(&route.target_partition(), end).await?;
        tracing::debug!("deleted the records of {} before offset {end}", route.target_partition());
    }
    Ok(())
}

/// Where the first record lies that is no copy of the source's topic, or else the deletion's end.
async fn end_of_copies(context: &TopicContext, deletion: &Deletion) -> Result<i64, Error> {
    let Deletion { route, offsets, map, is_repartition: false } = deletion else { return Ok(deletion.offsets.end) };
    let (copy, mut authors) = (route.target_partition(), Authors::default());
    authors.learn(context.map.state().origins(), &copy, map.target_id);
    let before_map = offsets.start..map.runs.first().map_or(offsets.end, |first| first.target);
    let gaps = BTreeSet::from_iter(map.foreign_gaps(offsets.start).chain([before_map]).map(|gap| (gap.start, gap.end)));
    for gap in gaps.into_iter().map(|(start, end)| start..end.min(offsets.end)).filter(|gap| !gap.is_empty()) {
        let scan = Scan::new(context.target.clone(), copy.clone(), gap.clone(), authors.clone());
        if let Some(offset) = first_stranger(scan, map.source_id, gap.end).await? {
            return Ok(offset);
        }
    }
    Ok(offsets.end)
}

/// What an open transaction hides may be a stranger's too.
async fn first_stranger(mut scan: Scan, original: Option<TopicId>, end: i64) -> Result<Option<i64>, Error> {
    while let Some(stretch) = scan.next().await? {
        if !stretch.origin.is_some_and(|origin| origin.is(original)) {
            return Ok(Some(stretch.offsets.start));
        }
    }
    Ok(Some(scan.position()).filter(|position| *position < end))
}
