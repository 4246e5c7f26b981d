//! Records in the map topic where each target topic's records come from, before that topic is made.

use std::collections::BTreeMap;

use tain_kafka::{LogRecord, Metadata};

use super::context::TopicContext;
use super::selection::TopicSelection;
use crate::flow::{LeftOut, SourceSettings};
use crate::state::loops::{FeedVerdict, UnmarkedReason};
use crate::state::map::{Deletions, Feed, Key, Lineage, MapError, MapState};
use crate::state::origins::endings;

/// Reads the map topic to its end, creating it if there is anything to record. The tasks report a refusal.
pub(super) async fn open_map(
    context: &TopicContext,
    selection: &TopicSelection,
) -> Result<Option<UnmarkedReason>, MapError> {
    let TopicContext { map, settings, lease, .. } = context;
    if !map.is_present() && !selection.mirrored.is_empty() {
        lease.clone().acquired().await;
        match map.create(settings.map_replication_factor).await {
            Err(error) if error.code().is_some() && !error.is_retriable() => {}
            outcome => outcome?,
        }
    }
    map.catch_up().await?;
    Ok((!map.is_present()).then_some(UnmarkedReason::NoMap))
}

/// Writes back the failover marks of a map topic that was deleted.
pub(super) async fn restore_marks(TopicContext { map, lease, .. }: &TopicContext) -> Result<(), MapError> {
    let marks = map.state().unwritten_marks();
    if !marks.is_empty() {
        lease.clone().acquired().await;
        tracing::warn!("{} was deleted during a failover, whose marks are written again", map.name());
    }
    map.write(&marks).await
}

/// Writes what has changed.
pub(super) async fn record(
    context: &TopicContext,
    verdicts: &[(Feed, FeedVerdict)],
    source: &Metadata,
) -> Result<(), MapError> {
    let TopicContext { map, settings, lineages, lease, .. } = context;
    let records = lineages(settings, &map.state(), verdicts, source);
    if !records.is_empty() {
        lease.clone().acquired().await;
    }
    match map.write(&records).await {
        // The tasks then go without the map, and say so.
        Err(MapError::Kafka(error)) if error.code().is_some_and(|code| code.is_authorization()) => Ok(()),
        outcome => outcome,
    }
}

/// A connector's [`LineageChanges`]. It also notes deleted topics, and ends the lineages of those that it no longer
/// copies there.
pub fn mirror_lineages(
    settings: &SourceSettings,
    state: &MapState,
    verdicts: &[(Feed, FeedVerdict)],
    source: &Metadata,
) -> Vec<LogRecord> {
    let targets: BTreeMap<_, _> = verdicts.iter().map(|(feed, _)| (&feed.topic, &feed.target)).collect();
    let is_over = |feed: &Feed, lineage: &Lineage| match targets.get(&feed.topic) {
        _ if lineage.connector != settings.name => false,
        Some(target) => **target != feed.target,
        None => settings.select(&feed.topic) == Err(LeftOut::Filtered),
    };
    // First, since a new topic's lineage could make a rebuilt source look healthy.
    let mut records =
        Deletions::new(state, source, &settings.flow.policy).changes(|connector| connector == settings.name);
    records.extend(verdicts.iter().filter_map(|(feed, verdict)| lineage_change(state, feed, &verdict.lineage)));
    records.extend(endings(state, is_over));
    records
}

/// The record for a feed's lineage, unless it is stored or a failover has taken the topic.
pub fn lineage_change(state: &MapState, feed: &Feed, ours: &Lineage) -> Option<LogRecord> {
    // Of two connectors that select a topic, the one whose task opens it puts its name there.
    let is_same = |stored: &Lineage| *stored == Lineage { connector: stored.connector.clone(), ..ours.clone() };
    let is_due = !state.is_stopped(&feed.topic) && !state.origins().lineage(feed).is_some_and(is_same);
    is_due.then(|| Key::Origin(feed.clone()).with(ours))
}
