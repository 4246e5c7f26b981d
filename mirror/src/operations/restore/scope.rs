//! Which topics a failback looks at, besides or in spite of their marks.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_kafka::settings::Isolation;
use tain_kafka::{Error, ErrorCode, LogRecord, Metadata};

use super::FailbackOptions;
use crate::flow::Policy;
use crate::operations::admin::{FlowAdmin, RecordAuthor, RecordCursor, RecordSource, describe_logs, partitions_of};
use crate::operations::moves::{FlowInventory, TopicNames};
use crate::state::map::{Deletions, EarlierCopies, MapState, Route};
use crate::state::origins::Authors;

/// Topics go by their names on the source.
#[derive(Default)]
pub struct RestoreScope {
    /// Those on which copying is to resume.
    pub resuming: TopicNames,
    /// Those that a restore takes while the mirror goes on copying them.
    pub unmarked: TopicNames,
    /// Those that were deleted on a healthy source, and stay so.
    pub deleted: TopicNames,
    pub has_marks: bool,
    /// For the copies that earlier topics of the same name have fed.
    earlier: BTreeMap<Route, EarlierCopies>,
    /// What the map topic must say before a restore brings back a topic that has gone.
    pub undeletions: BTreeMap<Arc<str>, Vec<LogRecord>>,
}

impl RestoreScope {
    /// `selected` is what `wanted`, the request's names and patterns, comes to.
    pub async fn new(
        mirror: &FlowAdmin,
        inventory: &FlowInventory<'_>,
        selected: &TopicNames,
        wanted: &[String],
        options: &FailbackOptions,
    ) -> Result<Self, Error> {
        let mut scope = Self { deleted: deleted_topics(mirror, &inventory.listing).await?, ..Self::default() };
        let (state, restores) = (mirror.map.state(), options.restore.is_some());
        let is_named = |topic: &str| restores && wanted.iter().any(|name| name.trim() == topic);
        for topic in selected {
            let is_named = is_named(topic);
            let is_listed = inventory.listing.topics.contains_key(topic);
            scope.has_marks |= state.is_stopped(topic);
            if is_named {
                scope.deleted.remove(topic);
            }
            if (state.is_stopped(topic) && !scope.deleted.contains(topic)) || (is_named && !is_listed) {
                scope.resuming.insert(topic.clone());
            } else if restores && !wanted.is_empty() && is_listed {
                // Only when asked for, since the target's own producers may write a copy that was never failed over.
                scope.unmarked.insert(topic.clone());
            }
        }
        let deletions = Deletions::new(&state, &inventory.listing, &mirror.flow().policy);
        for (route, _) in state.maps().filter(|(route, _)| selected.contains(&route.source.topic)) {
            let topic = &route.source.topic;
            let takes_all = is_named(topic) && !inventory.listing.topics.contains_key(topic);
            if !takes_all {
                scope.earlier.insert(route.clone(), deletions.earlier_copies(route));
            }
            if route.source.partition == 0 {
                scope.undeletions.entry(topic.clone()).or_default().extend(deletions.undo(route, takes_all));
            }
        }
        Ok(scope)
    }

    pub(super) fn earlier_copies(&self, route: &Route) -> EarlierCopies {
        self.earlier.get(route).copied().unwrap_or_default()
    }

    pub fn takes(&self, topic: &str) -> bool {
        self.resuming.contains(topic) || self.unmarked.contains(topic)
    }
}

/// The topics that a healthy source lacks, and whose copies nobody has written since.
async fn deleted_topics(mirror: &FlowAdmin, source: &Metadata) -> Result<TopicNames, Error> {
    let missing = missing_on_purpose(&mirror.map.state(), source, &mirror.flow().policy);
    let mut deleted = TopicNames::new();
    for topic in missing {
        let Ok(copy) = mirror.target_topic(&topic) else { continue };
        let listing = mirror.target.metadata(Some(std::slice::from_ref(&copy))).await?;
        let mut is_in_use = false;
        for (target, log) in
            describe_logs(&mirror.target, partitions_of(&listing, &copy), Isolation::ReadCommitted).await?
        {
            let log = match log {
                Err(error) if error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => continue,
                log => log?,
            };
            let source = tain_kafka::TopicPartition::new(topic.clone(), target.partition);
            let (route, mut authors) = (Route { source, target: copy.clone() }, Authors::default());
            authors.learn(mirror.map.state().origins(), &target, log.id);
            let mapped_to = mirror.map.state().map(&route).and_then(|map| map.runs.last()).map(|run| run.target_end());
            let mut cursor = RecordCursor::new(&mirror.target, &target, Isolation::ReadCommitted, log.start)
                .recognising(authors, None);
            let mut offsets = mapped_to.unwrap_or(0).max(log.start)..log.end;
            while !is_in_use && let Some(offset) = cursor.first_in(offsets.clone()).await?.map(|record| record.offset) {
                (is_in_use, offsets.start) = (cursor.author(offset) == RecordAuthor::Local, offset + 1);
            }
        }
        if !is_in_use {
            deleted.insert(topic);
        }
    }
    Ok(deleted)
}

fn missing_on_purpose(state: &MapState, source: &Metadata, policy: &Policy) -> TopicNames {
    let deletions = Deletions::new(state, source, policy);
    let deleted = state.origins().lineages().filter(|(_, lineage)| deletions.is_deleted(&lineage.origin));
    let topics = deleted.map(|(feed, _)| feed.topic);
    topics.filter(|topic| !source.topics.contains_key(topic) && !policy.is_heartbeats(topic)).collect()
}
