//! Which topics a failback looks at, besides or in spite of their marks.

use std::collections::BTreeSet;

use tain_kafka::settings::Isolation;
use tain_kafka::{Error, ErrorCode, Metadata};

use super::HomeOptions;
use crate::command::{Author, Cursor, Mirror, RecordSource, describe_logs, partitions_of};
use crate::failover::census::Census;
use crate::failover::scope::Topics;
use crate::offset_map::{MapState, PartitionMap, Route};
use crate::origins::Authors;
use crate::policy::Policy;

/// Topics go by their names on the source.
#[derive(Default)]
pub(in crate::failover) struct HomeScope {
    /// Those on which copying is to resume.
    pub resuming: Topics,
    /// Those that a restore takes while the mirror goes on copying them.
    pub unmarked: Topics,
    /// Those that were deleted on a healthy source, and stay so.
    pub deleted: Topics,
    pub has_marks: bool,
}

impl HomeScope {
    /// `selected` is what `wanted`, the request's names and patterns, comes to.
    pub async fn new(
        mirror: &Mirror,
        census: &Census<'_>,
        selected: &Topics,
        wanted: &[String],
        options: &HomeOptions,
    ) -> Result<Self, Error> {
        let mut scope = Self { deleted: deleted_topics(mirror, &census.listing).await?, ..Self::default() };
        let (state, restores) = (mirror.map.state(), options.restore.is_some());
        for topic in selected {
            let is_named = restores && wanted.iter().any(|name| name.trim() == &**topic);
            let is_listed = census.listing.topics.contains_key(topic);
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
        Ok(scope)
    }

    pub fn takes(&self, topic: &str) -> bool {
        self.resuming.contains(topic) || self.unmarked.contains(topic)
    }
}

/// The topics that a healthy source lacks, and whose copies nobody has written since.
async fn deleted_topics(mirror: &Mirror, source: &Metadata) -> Result<Topics, Error> {
    let missing = missing_on_healthy_source(&mirror.map.state(), source, &mirror.flow().policy);
    let mut deleted = Topics::new();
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
            let mut cursor =
                Cursor::new(&mirror.target, &target, Isolation::ReadCommitted, log.start).recognising(authors, None);
            let mut offsets = mapped_to.unwrap_or(0).max(log.start)..log.end;
            while !is_in_use && let Some(offset) = cursor.first_in(offsets.clone()).await?.map(|record| record.offset) {
                (is_in_use, offsets.start) = (cursor.author(offset) == Author::Local, offset + 1);
            }
        }
        if !is_in_use {
            deleted.insert(topic);
        }
    }
    Ok(deleted)
}

/// A source is healthy if it is the cluster that was copied, and still has another topic that was.
fn missing_on_healthy_source(state: &MapState, source: &Metadata, policy: &Policy) -> Topics {
    let has_survived = |(route, map): (&Route, &PartitionMap)| {
        let id = source.topic_id(&route.source.topic).filter(|id| Some(*id) == map.source_id);
        // One that was made again, as by a restore, proves nothing.
        let is_original = state.origins().writers_on(route).all(|writer| writer.registration.origin.is(id));
        id.is_some() && is_original && !policy.is_heartbeats(&route.source.topic)
    };
    if !state.maps().any(has_survived) {
        return BTreeSet::new();
    }
    let lineages = state.origins().lineages().filter(|(_, lineage)| *lineage.origin.cluster == source.cluster_id);
    let topics = lineages.map(|(feed, _)| feed.topic);
    topics.filter(|topic| !source.topics.contains_key(topic) && !policy.is_heartbeats(topic)).collect()
}
