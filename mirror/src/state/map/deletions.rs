//! The records that tell a topic which was deleted on a healthy source from one that the source lost.
//!
//! Only the first look after a topic has gone can tell: the source may be rebuilt later, or get new topics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tain_kafka::{LogRecord, Metadata, TopicId, TopicPartition};

use super::contents::{MapState, PartitionMap};
use super::lineages::{Feed, Origin, Registration};
use super::records::{Key, Route};
use crate::flow::Policy;

/// One of the topics that have had a name on the source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceTopic {
    pub topic: Arc<str>,
    pub id: TopicId,
}

/// A topic that was copied, and that the source no longer has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deletion {
    /// Nobody meant it, so a restore brings its records back.
    pub is_loss: bool,
}

/// In a target partition's offsets.
#[derive(Clone, Copy, Debug, Default)]
pub struct EarlierCopies {
    /// The copies of a deleted topic end here, and stay on the target.
    pub deleted_to: Option<i64>,
    /// Those of a lost topic begin here.
    pub lost_from: Option<i64>,
}

/// What the map and one listing of the source say of the topics that have gone.
pub struct Deletions<'a> {
    state: &'a MapState,
    source: &'a Metadata,
    is_healthy: bool,
}

impl<'a> Deletions<'a> {
    /// A source is healthy if it still has another topic that was copied.
    pub fn new(state: &'a MapState, source: &'a Metadata, policy: &Policy) -> Self {
        let has_survived = |(route, map): (&Route, &PartitionMap)| {
            let id = source.topic_id(&route.source.topic).filter(|id| Some(*id) == map.source_id);
            // One that was made again, as by a restore, proves nothing.
            let is_original = || state.origins().writers_on(route).all(|writer| writer.registration.origin.is(id));
            id.is_some() && !policy.is_heartbeats(&route.source.topic) && is_original()
        };
        Self { state, source, is_healthy: state.maps().any(has_survived) }
    }

    /// Whether `origin` has gone from the source, and somebody meant it to.
    pub fn is_deleted(&self, origin: &Origin) -> bool {
        self.of(origin).is_some_and(|(_, deletion)| !deletion.is_loss)
    }

    /// What the target holds of the topics that had the name before the one which the route's map is of.
    pub fn earlier_copies(&self, route: &Route) -> EarlierCopies {
        let mapped = self.state.map(route).and_then(|map| map.source_id);
        let writers = || self.state.origins().writers_on(route).map(|writer| writer.registration);
        let earlier = || writers().filter(|it| !it.origin.is(mapped) && self.of(&it.origin).is_some());
        // A deletion takes with it all that went before.
        let deleted_in = earlier().filter(|it| self.is_deleted(&it.origin)).map(|it| it.round).max();
        let start = |it: &Registration| it.unmarked.as_ref().map(|range| range.start).or(it.from).unwrap_or(0);
        EarlierCopies {
            deleted_to: deleted_in.and_then(|round| writers().filter(|it| it.round > round).map(start).min()),
            lost_from: earlier().filter(|it| Some(it.round) > deleted_in).map(start).min(),
        }
    }

    /// The records that keep what is known now of the feeds that `is_ours` picks.
    pub fn changes(&self, is_ours: impl Fn(&str) -> bool) -> Vec<LogRecord> {
        let lineages = self.state.origins().lineages().filter(|(_, lineage)| is_ours(&lineage.connector));
        let (mut topics, mut gone) = (BTreeSet::new(), BTreeMap::new());
        for (feed, _) in lineages {
            gone.extend(self.origins(&feed).filter_map(|origin| self.of(origin)));
            topics.insert(feed.topic);
        }
        let stored = self.state.deletions();
        let ended = stored.keys().filter(|it| topics.contains(&it.topic) && !gone.contains_key(it));
        let new = gone.iter().filter(|(topic, _)| !stored.contains_key(topic));
        let new = new.map(|(topic, deletion)| Key::Deletion(topic.clone()).with(deletion));
        new.chain(ended.map(|topic| Key::Deletion(topic.clone()).tombstone())).collect()
    }

    /// The records that make a loss of the topic which the route's map is of, once a restore has brought it back.
    /// `with_earlier` does so for those before it too.
    pub fn undo(&self, route: &Route, with_earlier: bool) -> Vec<LogRecord> {
        let (feed, mapped) = (route.feed(), self.state.map(route).and_then(|map| map.source_id));
        let restored = self.origins(&feed).filter(|origin| with_earlier || origin.is(mapped));
        let gone = BTreeSet::from_iter(restored.filter_map(|origin| Some(self.of(origin)?.0)));
        gone.into_iter().map(|topic| Key::Deletion(topic).with(&Deletion { is_loss: true })).collect()
    }

    /// Every topic of the feed's name whose copies the target may hold.
    fn origins(&self, feed: &Feed) -> impl Iterator<Item = &'a Origin> {
        let (records, first) = (self.state.origins(), TopicPartition::new(feed.target.clone(), 0));
        let writers = records.writers_of(&first).filter(|writer| *writer.source_topic == feed.topic);
        writers.map(|writer| &writer.registration.origin).chain(records.lineage(feed).map(|lineage| &lineage.origin))
    }

    /// `None` for a topic that the source has, or that has no id.
    fn of(&self, origin: &Origin) -> Option<(SourceTopic, Deletion)> {
        // A topic that is listed with an error has no id, and has not gone.
        let has_gone =
            |id: &TopicId| self.source.topics.get(&origin.topic).is_none_or(|it| it.id.is_some_and(|it| it != *id));
        let topic = SourceTopic { topic: origin.topic.clone(), id: origin.id.filter(has_gone)? };
        let is_loss = !self.is_healthy || *origin.cluster != self.source.cluster_id;
        let deletion = self.state.deletions().get(&topic).copied().unwrap_or(Deletion { is_loss });
        Some((topic, deletion))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deletion_keeps_its_bytes() {
        let stored = LogRecord::new(
            r#"{"deletion":{"topic":"t","id":"00000000-0000-0000-0000-000000000001"}}"#,
            r#"{"version":1,"is_loss":false}"#,
        );
        let (topic, deletion) =
            (SourceTopic { topic: "t".into(), id: TopicId::from_u128(1) }, Deletion { is_loss: false });
        assert_eq!(Key::Deletion(topic.clone()).with(&deletion), stored);
        let mut state = MapState::default();
        state.apply(&stored).unwrap();
        assert_eq!(state.deletions()[&topic], deletion);
    }
}
