//! What the map topic keeps of consumer groups: where each stands on the source, so that it can be
//! moved when the source is dead, and what Tain has committed for it on the target.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tain_kafka::admin::Commit;
use tain_kafka::{TopicId, TopicPartition};

use super::history::EpochStart;

/// One record per group and topic keeps each small, and leaves idle topics alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupTopic {
    pub group: String,
    pub topic: Arc<str>,
}

/// A group's commits on one source topic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicCommits {
    /// An offset means nothing in a later topic of the same name.
    pub topic_id: Option<TopicId>,
    /// When they were last seen to change, in milliseconds since 1970.
    pub at: i64,
    pub partitions: BTreeMap<i32, SourceCommit>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceCommit {
    pub offset: i64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub metadata: String,
    /// Of the last record that the group read, if its client commits that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leader_epoch: Option<i32>,
    /// For a commit that bears none: the source's leader epoch when the commit was first seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_in: Option<i32>,
    /// For such a commit beyond the map: from this offset on, the group's log had no record of an older epoch than this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newer_from: Option<EpochStart>,
    /// The group's last commit in an earlier epoch. It bounds what the group reads again if this one's epoch is lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierCommit>,
    /// The offset from which the source has said that it lost what the group had read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut: Option<i64>,
    /// For an offset that the map lacks: what Java's records said, since its syncs die with the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by_java: Option<i64>,
    /// The opposite flow's sync made this commit, and the group did not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_tain: bool,
    /// The group's commit on the target that the opposite flow's sync last brought over, before this one was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<i64>,
    /// Where the opposite flow's map has a say, since that dies with the source too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placed: Option<Placed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierCommit {
    pub offset: i64,
    pub leader_epoch: i32,
}

impl SourceCommit {
    /// What the group's next commit keeps of this one.
    pub fn earlier_for(&self, next_epoch: Option<i32>) -> Option<EarlierCommit> {
        match self.leader_epoch.zip(next_epoch)? {
            (leader_epoch, next) if leader_epoch < next => {
                Some(EarlierCommit { offset: self.intact_to(), leader_epoch })
            }
            (leader_epoch, next) => self.earlier.filter(|_| leader_epoch == next),
        }
    }

    /// No record that the group has read is of a later epoch.
    pub fn latest_epoch(&self) -> Option<i32> {
        self.leader_epoch.or(self.seen_in)
    }

    /// The offset, as far as the source still has what lies before it.
    pub fn intact_to(&self) -> i64 {
        self.cut.unwrap_or(self.offset)
    }
}

/// A group's position in the partition of the same number of a target topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placed {
    pub topic: Arc<str>,
    pub topic_id: Option<TopicId>,
    #[serde(flatten)]
    pub position_there: PlacedOffset,
    /// If local records hold the group back, where it would be without them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub past_local: Option<PlacedOffset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlacedOffset {
    pub offset: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inexact: Option<Inexact>,
}

/// Why a group may not resume at the very record. The names are part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Inexact {
    #[error("the group is ahead of the copy")]
    AheadOfCopy,
    #[error("the map lacks this range, so Java's offset syncs place it")]
    CopiedByJava,
    #[error("this range was copied twice, or the map has no detail of it")]
    Coarse,
    #[error("the target has deleted records that the group has not read")]
    DeletedOnTarget,
    #[error("the target's log has lost its newest copies")]
    LostOnTarget,
    #[error("the two logs hold the records in different orders, so the group reads {rereads} of the records again")]
    Interleaved { rereads: i64 },
    #[error(
        "records that were written only there come first, so the group reads {rereads} of the records again; \
         --ignore-local passes over the local ones"
    )]
    LocalRecords { rereads: i64 },
    #[error("the group may have read copies that their flow's map lacks")]
    PastOppositeMap,
    #[error("the source's log was truncated, and the commit may be of the records that it lost")]
    Truncated,
    #[error("the commit lies past the map as it was last stored, and the target has later records")]
    PastMap,
}

impl Inexact {
    /// How many records the group is known to read again.
    pub fn rereads(self) -> Option<i64> {
        match self {
            Self::Interleaved { rereads } | Self::LocalRecords { rereads } => Some(rereads),
            _ => None,
        }
    }
}

/// A group's commits, by the topics' names on the source.
pub type GroupCommits = BTreeMap<Arc<str>, TopicCommits>;

/// The commits that Tain has made for a group on one target topic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SyncedCommits {
    pub partitions: BTreeMap<i32, SyncedCommit>,
    /// The group is a drill's stand-in, which the next drill may place anew.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drill: bool,
    /// The commits there that sync has found, and that Tain did not make.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub own: BTreeMap<i32, OwnCommit>,
}

/// A commit that the group made on the target, and its commit on the source when that was first seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnCommit {
    pub target: i64,
    pub source: i64,
}

/// Written before the commit that it describes, which may then fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SyncedCommit {
    /// The source offset that was translated.
    pub source: i64,
    pub target: i64,
    /// Tain's commit before this one, if that still stood.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<i64>,
}

impl SyncedCommit {
    /// Whether a commit on the target is Tain's, and not the group's own.
    pub fn explains(&self, commit: i64) -> bool {
        commit == self.target || Some(commit) == self.replaces
    }
}

#[derive(Debug, Default)]
pub struct GroupRecords {
    commits: BTreeMap<String, GroupCommits>,
    notes: BTreeMap<String, BTreeMap<Arc<str>, SyncedCommits>>,
}

impl GroupRecords {
    /// Every group whose source commits are stored.
    pub fn commits(&self) -> &BTreeMap<String, GroupCommits> {
        &self.commits
    }

    /// A commit that was just fetched, with what is stored of it if it has not changed.
    pub fn recognise(&self, group: &str, source: &TopicPartition, commit: &Commit) -> SourceCommit {
        let (offset, leader_epoch) = (commit.offset, Some(commit.leader_epoch).filter(|epoch| *epoch >= 0));
        let stored = self.commits.get(group).and_then(|it| it.get(&source.topic)?.partitions.get(&source.partition));
        let stored = stored.filter(|stored| (stored.offset, stored.leader_epoch) == (offset, leader_epoch));
        stored.cloned().unwrap_or(SourceCommit { offset, leader_epoch, ..SourceCommit::default() })
    }

    /// By the topics' names on the target.
    pub fn notes(&self, group: &str) -> Option<&BTreeMap<Arc<str>, SyncedCommits>> {
        self.notes.get(group)
    }

    /// The key of each group's commits on each topic.
    pub(super) fn commit_keys(&self) -> impl Iterator<Item = GroupTopic> {
        keys(&self.commits)
    }

    pub(super) fn note_keys(&self) -> impl Iterator<Item = GroupTopic> {
        keys(&self.notes)
    }

    pub fn is_stand_in(&self, group: &str) -> bool {
        self.notes(group).is_some_and(|notes| notes.values().all(|notes| notes.drill))
    }

    /// The groups that have notes and no stored commits, in order.
    pub fn only_noted(&self) -> impl Iterator<Item = &String> {
        self.notes.keys().filter(|group| !self.commits.contains_key(*group))
    }

    pub fn note(&self, group: &str, target: &TopicPartition) -> Option<SyncedCommit> {
        self.notes(group)?.get(&target.topic)?.partitions.get(&target.partition).copied()
    }

    pub fn own_commit(&self, group: &str, target: &TopicPartition) -> Option<OwnCommit> {
        self.notes(group)?.get(&target.topic)?.own.get(&target.partition).copied()
    }

    pub(super) fn put_commits(&mut self, key: GroupTopic, commits: Option<TopicCommits>) {
        put(&mut self.commits, key, commits);
    }

    pub(super) fn put_notes(&mut self, key: GroupTopic, notes: Option<SyncedCommits>) {
        put(&mut self.notes, key, notes);
    }
}

fn keys<V>(groups: &BTreeMap<String, BTreeMap<Arc<str>, V>>) -> impl Iterator<Item = GroupTopic> {
    groups.iter().flat_map(|(group, topics)| {
        topics.keys().map(|topic| GroupTopic { group: group.clone(), topic: topic.clone() })
    })
}

fn put<V>(groups: &mut BTreeMap<String, BTreeMap<Arc<str>, V>>, key: GroupTopic, value: Option<V>) {
    if let Some(value) = value {
        groups.entry(key.group).or_default().insert(key.topic, value);
    } else if let Some(topics) = groups.get_mut(&key.group) {
        topics.remove(&key.topic);
        if topics.is_empty() {
            groups.remove(&key.group);
        }
    }
}

#[cfg(test)]
mod tests {
    use tain_kafka::LogRecord;

    use super::*;
    use crate::state::map::contents::MapState;
    use crate::state::map::records::Key;

    fn key() -> GroupTopic {
        GroupTopic { group: "g".to_owned(), topic: "t".into() }
    }

    #[test]
    fn stored_commits_keep_their_bytes() {
        let stored = LogRecord::new(
            r#"{"commits":{"group":"g","topic":"t"}}"#,
            concat!(
                r#"{"version":1,"topic_id":"00000000-0000-0000-0000-000000000001","at":1000,"#,
                r#""partitions":{"0":{"offset":7},"2":{"offset":9,"metadata":"m","by_java":5}}}"#,
            ),
        );
        let plain = SourceCommit { offset: 7, ..SourceCommit::default() };
        let full = SourceCommit { offset: 9, metadata: "m".to_owned(), by_java: Some(5), ..plain.clone() };
        let partitions = [(0, plain), (2, full)].into();
        let commits = TopicCommits { topic_id: Some(TopicId::from_u128(1)), at: 1000, partitions };
        assert_eq!(Key::Commits(key()).with(&commits), stored);

        let mut state = MapState::default();
        state.apply(&stored).unwrap();
        assert_eq!(state.groups().commits()["g"]["t"], commits);
        state.apply(&Key::Commits(key()).tombstone()).unwrap();
        assert!(state.groups().commits().is_empty());
    }

    #[test]
    fn a_stored_position_keeps_its_bytes() {
        let stored = concat!(
            r#"{"offset":9,"by_tain":true,"placed":{"topic":"u","topic_id":null,"offset":3,"#,
            r#""inexact":{"local_records":{"rereads":2}},"past_local":{"offset":8,"inexact":"past_opposite_map"}}}"#,
        );
        let position_there = PlacedOffset { offset: 3, inexact: Some(Inexact::LocalRecords { rereads: 2 }) };
        let past_local = Some(PlacedOffset { offset: 8, inexact: Some(Inexact::PastOppositeMap) });
        let placed = Some(Placed { topic: "u".into(), topic_id: None, position_there, past_local });
        let commit = SourceCommit { offset: 9, by_tain: true, placed, ..SourceCommit::default() };
        assert_eq!(serde_json::to_string(&commit).unwrap(), stored);
        assert_eq!(serde_json::from_str::<SourceCommit>(stored).unwrap(), commit);
    }

    #[test]
    fn a_commits_epochs_keep_their_bytes() {
        let plain = SourceCommit { offset: 9, ..SourceCommit::default() };
        for (commit, stored) in [
            (
                SourceCommit { leader_epoch: Some(2), cut: Some(7), ..plain.clone() },
                r#"{"offset":9,"leader_epoch":2,"cut":7}"#,
            ),
            (
                SourceCommit { earlier: Some(EarlierCommit { offset: 5, leader_epoch: 1 }), ..plain.clone() },
                r#"{"offset":9,"earlier":{"offset":5,"leader_epoch":1}}"#,
            ),
            (SourceCommit { seen_in: Some(3), follows: Some(4), ..plain }, r#"{"offset":9,"seen_in":3,"follows":4}"#),
        ] {
            assert_eq!(serde_json::to_string(&commit).unwrap(), stored);
            assert_eq!(serde_json::from_str::<SourceCommit>(stored).unwrap(), commit);
        }
        assert_eq!(
            serde_json::to_string(&[Inexact::Truncated, Inexact::PastMap]).unwrap(),
            r#"["truncated","past_map"]"#
        );
    }

    #[test]
    fn notes_keep_their_bytes() {
        let stored = LogRecord::new(
            r#"{"notes":{"group":"g","topic":"t"}}"#,
            r#"{"version":1,"partitions":{"3":{"source":9,"target":8,"replaces":4}}}"#,
        );
        let note = SyncedCommit { source: 9, target: 8, replaces: Some(4) };
        assert_eq!(
            Key::Notes(key()).with(&SyncedCommits { partitions: [(3, note)].into(), ..SyncedCommits::default() }),
            stored
        );
        let of_a_drill = Key::Notes(key()).with(&SyncedCommits { drill: true, ..SyncedCommits::default() });
        assert_eq!(of_a_drill.value.unwrap(), r#"{"version":1,"partitions":{},"drill":true}"#);

        let own = SyncedCommits { own: [(3, OwnCommit { target: 2, source: 9 })].into(), ..SyncedCommits::default() };
        let text = r#"{"version":1,"partitions":{},"own":{"3":{"target":2,"source":9}}}"#;
        assert_eq!(Key::Notes(key()).with(&own).value.unwrap(), text);

        let mut state = MapState::default();
        state.apply(&stored).unwrap();
        assert_eq!(state.groups().note("g", &TopicPartition::new("t", 3)), Some(note));
    }
}
