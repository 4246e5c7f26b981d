//! What was last seen of the source, so that its loss can be stated once it is gone.
//!
//! A subject's record changes only when the subject does. It names an *observer*, a connector or task whose one record
//! says when it last looked at all of its subjects. So an idle flow writes a record for each observer, however large it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tain_kafka::TopicId;

use super::contents::put;

/// Times here are in milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seen {
    /// In this observer's latest round.
    By(Arc<str>),
    At(u64),
}

/// Written behind the records of the round's subjects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round {
    /// When it began.
    pub at: u64,
    /// When a source connector last looked for new topics. It knows of none that was made since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed_at: Option<u64>,
}

/// A topic's high watermarks on the source, by partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watermarks {
    pub seen: Seen,
    pub topic_id: Option<TopicId>,
    pub ends: Vec<i64>,
    /// Where the logs started then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub starts: Vec<i64>,
    /// The latest that the copy had reached, where it had not reached `ends`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reached: Option<EarlierEnds>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked: Option<Blocked>,
    /// By partition, where no task was there to take a cut into the offset map.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cuts: BTreeMap<i32, SourceCut>,
}

/// The source has lost its records from `offset` on, which a map that ends in the leader epoch `epoch` still shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceCut {
    pub epoch: i32,
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierEnds {
    pub at: u64,
    pub ends: Vec<i64>,
}

/// The partitions that no task was copying, and why the first was not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocked {
    pub partitions: Vec<i32>,
    pub cause: String,
    pub remedy: Option<String>,
}

/// When a group's stored commits were last read from the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupObservation {
    pub seen: Seen,
    /// The topics on which it has commits, and that the flow does not take.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unmirrored: BTreeSet<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShareGroup {}

/// A checkpoint connector has listed the source's groups, and found none to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NoGroups {
    /// By then it will have looked again, if it still runs.
    pub until: u64,
}

#[derive(Debug, Default)]
pub struct Observations {
    rounds: BTreeMap<Arc<str>, Round>,
    topics: BTreeMap<Arc<str>, Watermarks>,
    groups: BTreeMap<String, GroupObservation>,
    share_groups: BTreeMap<String, ShareGroup>,
    /// By connector.
    no_groups: BTreeMap<String, NoGroups>,
}

impl Observations {
    pub fn time_of(&self, seen: &Seen) -> Option<u64> {
        match seen {
            Seen::By(observer) => self.rounds.get(observer).map(|round| round.at),
            Seen::At(at) => Some(*at),
        }
    }

    pub fn listed_at(&self, seen: &Seen) -> Option<u64> {
        let Seen::By(observer) = seen else { return None };
        self.rounds.get(observer)?.listed_at
    }

    /// What a subject of `observer` must say before a round that has not seen it is stored.
    pub fn left_behind(&self, seen: &Seen, observer: &str) -> Option<Seen> {
        matches!(seen, Seen::By(name) if **name == *observer).then(|| Seen::At(self.time_of(seen).unwrap_or(0)))
    }

    pub fn topics(&self) -> &BTreeMap<Arc<str>, Watermarks> {
        &self.topics
    }

    pub fn groups(&self) -> &BTreeMap<String, GroupObservation> {
        &self.groups
    }

    pub fn share_groups(&self) -> impl Iterator<Item = &String> {
        self.share_groups.keys()
    }

    pub fn no_groups(&self, connector: &str) -> Option<NoGroups> {
        self.no_groups.get(connector).copied()
    }

    /// Whether the source was known to have no group to move when its topics were last seen.
    pub fn had_no_groups(&self) -> bool {
        let last_seen = self.topics.values().filter_map(|it| self.time_of(&it.seen)).max();
        last_seen.is_some_and(|at| self.no_groups.values().any(|it| at <= it.until))
    }

    pub(super) fn put_round(&mut self, observer: Arc<str>, round: Option<Round>) {
        put(&mut self.rounds, observer, round);
    }

    pub(super) fn put_topic(&mut self, topic: Arc<str>, watermarks: Option<Watermarks>) {
        put(&mut self.topics, topic, watermarks);
    }

    pub(super) fn put_group(&mut self, group: String, observation: Option<GroupObservation>) {
        put(&mut self.groups, group, observation);
    }

    pub(super) fn put_share_group(&mut self, group: String, record: Option<ShareGroup>) {
        put(&mut self.share_groups, group, record);
    }

    pub(super) fn put_no_groups(&mut self, connector: String, record: Option<NoGroups>) {
        put(&mut self.no_groups, connector, record);
    }
}

#[cfg(test)]
mod tests {
    use tain_kafka::LogRecord;

    use super::*;
    use crate::state::map::contents::MapState;
    use crate::state::map::records::{Key, Mark};

    #[test]
    fn the_stored_bytes_are_fixed() {
        let watermarks = Watermarks {
            seen: Seen::By("c".into()),
            topic_id: None,
            ends: vec![7, 9],
            starts: vec![0, 3],
            reached: Some(EarlierEnds { at: 1000, ends: vec![7, 8] }),
            blocked: Some(Blocked { partitions: vec![1], cause: "why".into(), remedy: None }),
            cuts: [(0, SourceCut { epoch: 2, offset: 5 })].into(),
        };
        let group = GroupObservation { seen: Seen::At(500), unmirrored: ["u".into()].into() };
        let round = Round { at: 2000, listed_at: Some(1500) };
        let records = [
            (
                Key::Observer("c".into()).with(&round),
                r#"{"observer":"c"}"#,
                r#"{"version":1,"at":2000,"listed_at":1500}"#,
            ),
            (
                Key::Watermarks("t".into()).with(&watermarks),
                r#"{"watermarks":"t"}"#,
                r#"{"version":1,"seen":{"by":"c"},"topic_id":null,"ends":[7,9],"starts":[0,3],"reached":{"at":1000,"ends":[7,8]},"blocked":{"partitions":[1],"cause":"why","remedy":null},"cuts":{"0":{"epoch":2,"offset":5}}}"#,
            ),
            (
                Key::Group("g".into()).with(&group),
                r#"{"group":"g"}"#,
                r#"{"version":1,"seen":{"at":500},"unmirrored":["u"]}"#,
            ),
            (Key::ShareGroup("s".into()).with(&ShareGroup {}), r#"{"share_group":"s"}"#, r#"{"version":1}"#),
            (
                Key::NoGroups("k".into()).with(&NoGroups { until: 2000 }),
                r#"{"no_groups":"k"}"#,
                r#"{"version":1,"until":2000}"#,
            ),
            (Key::Pause("t".into()).with(&Mark { at: 3 }), r#"{"pause":"t"}"#, r#"{"version":1,"at":3}"#),
        ];
        let mut state = MapState::default();
        for (record, key, value) in records {
            assert_eq!(record, LogRecord::new(key, value));
            state.apply(&record).unwrap();
        }

        let seen = state.observations();
        assert_eq!((&seen.topics()["t"], &seen.groups()["g"]), (&watermarks, &group));
        assert_eq!([&watermarks.seen, &group.seen].map(|it| seen.time_of(it)), [Some(2000), Some(500)]);
        assert!(seen.share_groups().eq(["s"]) && state.is_paused("t") && seen.had_no_groups());

        // The checkpoint connector has stopped looking before the source was lost.
        state.apply(&Key::Observer("c".into()).with(&Round { at: 2001, ..round })).unwrap();
        assert!(!state.observations().had_no_groups());
    }
}
