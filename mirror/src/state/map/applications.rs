//! What the map topic keeps of stateful applications: their recovery points, and what moves and drills did to their state.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tain_kafka::{TopicId, TopicPartition};

use super::contents::put;
use super::groups::GroupCommits;
use super::records::{Direction, MovedCommit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TopicRole {
    Changelog,
    Repartition,
    Output,
}

/// By their names on the source.
pub type TopicRoles = BTreeMap<Arc<str>, TopicRole>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Guarantee {
    ExactlyOnce,
    #[default]
    AtLeastOnce,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PointSlot {
    pub group: String,
    pub slot: u8,
}

/// A group's commits, with the records of its topics that belong to them. With no topics, it says that the group has no state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecoveryPoint {
    /// Milliseconds since 1970. It rises from one point to the next.
    pub at: u64,
    pub guarantee: Guarantee,
    pub commits: GroupCommits,
    pub topics: BTreeMap<Arc<str>, PointTopic>,
    /// Why it may hold part of a transaction. It then still loses no update.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
    /// The group may have internal topics that we may not see.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_hidden: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PointTopic {
    pub role: TopicRole,
    pub topic_id: Option<TopicId>,
    /// By partition.
    pub partitions: Vec<Prefix>,
}

/// The committed records before `end`, but for those in `except`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prefix {
    /// Where a changelog started, if not at 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<i64>,
    pub end: i64,
    /// The source's leader epoch just afterwards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_in: Option<i32>,
    /// Rising. Only a repartition topic has them, since several producers write it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Range<i64>>,
}

impl TopicRole {
    pub(crate) fn of_internal(topic: &str) -> Self {
        if crate::flow::streams::is_changelog(topic) { Self::Changelog } else { Self::Repartition }
    }
}

impl RecoveryPoint {
    pub fn roles(&self) -> TopicRoles {
        self.topics.iter().map(|(name, topic)| (name.clone(), topic.role)).collect()
    }

    pub fn is_stateless(&self) -> bool {
        self.topics.is_empty() && !self.is_hidden
    }

    /// The outputs that the group also reads.
    pub fn intermediates(&self) -> impl Iterator<Item = &Arc<str>> {
        self.topics
            .iter()
            .filter(|(name, it)| it.role == TopicRole::Output && self.commits.contains_key(*name))
            .map(|it| it.0)
    }

    pub fn prefixes(&self) -> impl Iterator<Item = (TopicPartition, &PointTopic, &Prefix)> {
        self.topics.iter().flat_map(|(name, topic)| {
            (0..).zip(&topic.partitions).map(move |(number, it)| (TopicPartition::new(name.clone(), number), topic, it))
        })
    }

    pub fn end(&self, partition: &TopicPartition) -> Option<i64> {
        Some(self.topics.get(&partition.topic)?.partitions.get(usize::try_from(partition.partition).ok()?)?.end)
    }

    pub fn commit(&self, partition: &TopicPartition) -> Option<i64> {
        Some(self.commits.get(&partition.topic)?.partitions.get(&partition.partition)?.offset)
    }
}

/// An application's latest failover or failback. It is written before the state is changed, and again afterwards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateMove {
    pub direction: Direction,
    /// Milliseconds since 1970.
    pub at: u64,
    pub done: bool,
    pub guarantee: Guarantee,
    pub roles: TopicRoles,
    /// The one that a failover took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point: Option<RecoveryPoint>,
    /// By internal topic. Empty if the state was left as it was.
    pub topics: BTreeMap<Arc<str>, MovedTopic>,
    /// The group's commits on the target, before and after.
    pub commits: BTreeMap<Arc<str>, Vec<MovedCommit>>,
    /// Why the state was not vouched for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MovedTopic {
    pub source_id: Option<TopicId>,
    pub target_id: Option<TopicId>,
    pub partitions: BTreeMap<i32, MovedPartition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MovedPartition {
    /// In a changelog, the target offset before which the two clusters held one table. In a repartition topic, where the
    /// group was placed on the cluster that it went to.
    pub offset: i64,
    /// The target's end, as the move found it and, once it is done, as it left it.
    pub end: i64,
}

impl StateMove {
    pub fn partition(&self, partition: &TopicPartition) -> Option<MovedPartition> {
        self.topics.get(&partition.topic)?.partitions.get(&partition.partition).copied()
    }
}

/// What a drill has made for a stand-in, and may therefore delete.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrillTopics {
    pub topics: BTreeSet<Arc<str>>,
}

/// By group.
#[derive(Debug, Default)]
pub struct ApplicationRecords {
    points: BTreeMap<String, BTreeMap<u8, RecoveryPoint>>,
    moves: BTreeMap<String, StateMove>,
    drills: BTreeMap<String, DrillTopics>,
}

impl ApplicationRecords {
    /// The groups that have points or a move, each at least once.
    pub fn groups(&self) -> impl Iterator<Item = &String> {
        self.points.keys().chain(self.moves.keys())
    }

    /// With their slots, the newest first.
    pub fn points(&self, group: &str) -> Vec<(u8, &RecoveryPoint)> {
        let mut points = Vec::from_iter(self.points.get(group).into_iter().flatten().map(|(slot, it)| (*slot, it)));
        points.sort_by_key(|(_, point)| std::cmp::Reverse(point.at));
        points
    }

    pub fn newest_point(&self, group: &str) -> Option<&RecoveryPoint> {
        self.points.get(group)?.values().max_by_key(|point| point.at)
    }

    pub fn state_move(&self, group: &str) -> Option<&StateMove> {
        self.moves.get(group)
    }

    /// The group's topics, as its failover took them or else as they were last seen.
    pub fn roles(&self, group: &str) -> Option<TopicRoles> {
        let moved = self.moves.get(group);
        let newest = self.newest_point(group).filter(|_| moved.is_none_or(|it| it.direction == Direction::Failback));
        newest.map(RecoveryPoint::roles).or_else(|| Some(moved?.roles.clone()))
    }

    /// By the stand-in's name.
    pub fn drills(&self) -> &BTreeMap<String, DrillTopics> {
        &self.drills
    }

    pub(super) fn put_point(&mut self, PointSlot { group, slot }: PointSlot, point: Option<RecoveryPoint>) {
        let slots = self.points.entry(group.clone()).or_default();
        put(slots, slot, point);
        if slots.is_empty() {
            self.points.remove(&group);
        }
    }

    pub(super) fn put_move(&mut self, group: String, state_move: Option<StateMove>) {
        put(&mut self.moves, group, state_move);
    }

    pub(super) fn put_drill(&mut self, stand_in: String, topics: Option<DrillTopics>) {
        put(&mut self.drills, stand_in, topics);
    }
}

#[cfg(test)]
mod tests {
    use tain_kafka::LogRecord;

    use super::*;
    use crate::state::map::{Key, MapState, Mark, Scope};

    #[test]
    fn version_1_records_keep_their_bytes_and_their_meaning() {
        let prefix = Prefix { start: Some(1), end: 9, seen_in: Some(2), except: vec![3..4, 5..7] };
        let topic = PointTopic { role: TopicRole::Repartition, topic_id: None, partitions: vec![prefix] };
        let (guarantee, topics) = (Guarantee::ExactlyOnce, [("r".into(), topic)].into());
        let point =
            RecoveryPoint { at: 8, guarantee, topics, doubt: Some("d".into()), is_hidden: true, ..Default::default() };
        let partitions = [(0, MovedPartition { offset: 4, end: 6 })].into();
        let moved = StateMove {
            direction: Direction::Failover,
            at: 9,
            done: true,
            guarantee: Guarantee::AtLeastOnce,
            roles: [("c".into(), TopicRole::Changelog), ("o".into(), TopicRole::Output)].into(),
            point: Some(RecoveryPoint::default()),
            topics: [("c".into(), MovedTopic { source_id: None, target_id: None, partitions })].into(),
            commits: [("t".into(), vec![MovedCommit(0, None, 3)])].into(),
            doubt: Some("d".into()),
        };
        let drill = DrillTopics { topics: ["x-c".into()].into() };
        let records = [
            (
                Key::Point(PointSlot { group: "g".into(), slot: 1 }).with(&point),
                r#"{"point":{"group":"g","slot":1}}"#,
                r#"{"version":1,"at":8,"guarantee":"exactly_once","commits":{},"topics":{"r":{"role":"repartition","topic_id":null,"partitions":[{"start":1,"end":9,"seen_in":2,"except":[{"start":3,"end":4},{"start":5,"end":7}]}]}},"doubt":"d","is_hidden":true}"#,
            ),
            (
                Key::StateMove("g".into()).with(&moved),
                r#"{"state_move":"g"}"#,
                r#"{"version":1,"direction":"failover","at":9,"done":true,"guarantee":"at_least_once","roles":{"c":"changelog","o":"output"},"point":{"at":0,"guarantee":"at_least_once","commits":{},"topics":{}},"topics":{"c":{"source_id":null,"target_id":null,"partitions":{"0":{"offset":4,"end":6}}}},"commits":{"t":[[0,null,3]]},"doubt":"d"}"#,
            ),
            (Key::Drill("x-g".into()).with(&drill), r#"{"drill":"x-g"}"#, r#"{"version":1,"topics":["x-c"]}"#),
            (Key::Mark(Scope::Flow).with(&Mark { at: 1 }), r#"{"mark":"flow"}"#, r#"{"version":1,"at":1}"#),
            (Key::Stranded("t".into()).with(&Mark { at: 2 }), r#"{"stranded":"t"}"#, r#"{"version":1,"at":2}"#),
        ];
        let mut state = MapState::default();
        for (record, key, value) in records {
            assert_eq!(record, LogRecord::new(key, value));
            state.apply(&record).unwrap();
        }
        let stored = state.applications();
        assert_eq!((stored.points("g"), stored.state_move("g")), (vec![(1, &point)], Some(&moved)));
        assert_eq!(stored.drills()["x-g"], drill);
        assert_eq!(["t", "u"].map(|topic| state.holds_copying(&topic.into())), [false, true]);
    }
}
