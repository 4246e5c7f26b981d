//! The records of the map topic. Keys and values are JSON, so that any console consumer shows them.
//!
//! Compaction works on a key's bytes, so the order of its fields is part of the format.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tain_connector::AssignmentStamp;
use tain_kafka::admin::Acl;
use tain_kafka::batch::Producer;
use tain_kafka::{LogRecord, TopicId, TopicPartition};
use uuid::Uuid;

use super::applications::PointSlot;
use super::commands::CommandId;
use super::deletions::SourceTopic;
use super::groups::GroupTopic;
use super::heads::ChunkRange;
use super::history::History;
use super::lineages::Feed;
use super::owners::Ownership;
use super::run::Packed;
use super::sources::SourceConnector;

/// Raised by any change that an older reader must not pass over.
pub const FORMAT_VERSION: u32 = 1;

/// A source partition and the topic that it is copied to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Route {
    #[serde(flatten)]
    pub source: TopicPartition,
    /// Empty where a transform picks the topic record by record.
    pub target: Arc<str>,
}

/// The cleaner keeps a key's latest value, so a record that readers may ignore needs a key of its own. That is why a
/// claim's has its token, and a head's and a chunk's their round. The first release wrote them without.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Claim {
        #[serde(flatten)]
        route: Route,
        round: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        token: Option<Uuid>,
    },
    Head {
        #[serde(flatten)]
        route: Route,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        round: Option<u64>,
    },
    Chunk {
        #[serde(flatten)]
        route: Route,
        id: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        round: Option<u64>,
    },
    Origin(Feed),
    Producer {
        #[serde(flatten)]
        route: Route,
        id: i64,
        epoch: i16,
    },
    /// By the session of the task that is asked.
    Probe(Uuid),
    Mark(Scope),
    /// By the group's name.
    Move(String),
    Seek(TopicPartition),
    /// By the topic's name on the source.
    Restored(Arc<str>),
    Deletion(SourceTopic),
    /// By the topic's name on the target.
    Configs(Arc<str>),
    /// As the source has it.
    Acl(Acl),
    AclSource,
    /// As the target has it.
    MadeAcl(Acl),
    /// The topic goes by its name on the source.
    Commits(GroupTopic),
    /// The topic goes by its name on the target.
    Notes(GroupTopic),
    Command(CommandId),
    /// Only in the map topic that is named for the alias alone.
    Source(SourceConnector),
    Observer(Arc<str>),
    /// By the topic's name on the source.
    Watermarks(Arc<str>),
    Group(String),
    ShareGroup(String),
    /// By checkpoint connector.
    NoGroups(String),
    /// By the topic's name on the source. Its value is a [`Mark`].
    Pause(Arc<str>),
    /// By the order's id.
    Order(String),
    Point(PointSlot),
    /// By the group's name.
    StateMove(String),
    /// By the stand-in's name.
    Drill(String),
    /// By the topic's name on the source. While it stands, the topic is copied in spite of its mark. Its value is a [`Mark`].
    Stranded(Arc<str>),
    EqualAtFailback(Route),
    SchemaContext,
}

/// A task's right to write a partition. The first claim of a round wins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub round: u64,
    /// Random, so that a claimant knows its own claim.
    pub token: Uuid,
    pub producer_id: i64,
    pub producer_epoch: i16,
    /// The producer is a transaction coordinator's to give out, so the next owner cannot inherit it.
    pub transactional: bool,
    /// The assignment under which it was made.
    pub cluster: Uuid,
    pub generation: i64,
    pub epoch: u64,
    pub task: u32,
    /// The owner has committed its last position and writes no more.
    pub released: bool,
    #[serde(flatten)]
    pub ownership: Ownership,
}

impl Claim {
    pub fn new(
        round: u64,
        token: Uuid,
        producer: Producer,
        transactional: bool,
        assignment: AssignmentStamp,
        task: u32,
    ) -> Self {
        let Producer { id: producer_id, epoch: producer_epoch } = producer;
        let AssignmentStamp { cluster, generation, epoch } = assignment;
        Self {
            round,
            token,
            producer_id,
            producer_epoch,
            transactional,
            cluster,
            generation,
            epoch,
            task,
            released: false,
            ownership: Ownership::default(),
        }
    }

    pub fn producer(&self) -> Producer {
        Producer { id: self.producer_id, epoch: self.producer_epoch }
    }

    pub fn assignment(&self) -> AssignmentStamp {
        AssignmentStamp { cluster: self.cluster, generation: self.generation, epoch: self.epoch }
    }

    pub fn record(&self, route: &Route) -> LogRecord {
        Key::Claim { route: route.clone(), round: self.round, token: Some(self.token) }.with(self)
    }

    /// Whether the two are one claim, released or not.
    pub fn is(&self, other: &Self) -> bool {
        (self.round, self.token) == (other.round, other.token)
    }
}

/// A partition's newest runs. It is written after the chunks that it counts.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Head {
    /// Of the claim under which it was written.
    pub round: u64,
    pub source_id: Option<TopicId>,
    pub target_id: Option<TopicId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_epoch: Option<i32>,
    pub next_chunk: u64,
    /// Rising. Without the list, it has the chunks below `next_chunk` whose keys have no round.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chunks: Option<Vec<ChunkRange>>,
    pub runs: Option<Packed>,
    pub repeats: Vec<super::runs::Repeat>,
    pub seek: Option<Uuid>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub foreign: Vec<Range<i64>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marker: Option<super::Marker>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_two_way: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored_to: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_offsets: Option<super::KeptOffsets>,
    #[serde(default, skip_serializing_if = "History::is_empty")]
    pub history: History,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Chunk {
    pub round: u64,
    pub runs: Packed,
}

/// What a failover took. Topics go by their names on the source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Flow,
    Topic(Arc<str>),
    Group(String),
}

/// While it stands, its scope is left alone on the target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Milliseconds since 1970.
    pub at: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Failover,
    Failback,
}

/// A group's latest move. It is written before the commits that it lists, so that a rerun can tell
/// which of them were made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub direction: Direction,
    /// Milliseconds since 1970.
    pub at: u64,
    pub done: bool,
    /// By the topic's name on the cluster that the group moved to.
    pub commits: BTreeMap<Arc<str>, Vec<MovedCommit>>,
    /// The commits that a finished failback left behind on the target, by topic and partition.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub left: BTreeMap<Arc<str>, BTreeMap<i32, i64>>,
}

/// The partition, the commit that the group had there, and the one that it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MovedCommit(pub i32, pub Option<i64>, pub i64);

impl Move {
    pub fn begun(direction: Direction, at: u64) -> Self {
        Self { direction, at, done: false, commits: BTreeMap::new(), left: BTreeMap::new() }
    }

    pub fn left_at(&self, target: &TopicPartition) -> Option<i64> {
        self.left.get(&target.topic)?.get(&target.partition).copied()
    }

    pub fn commit(&self, partition: &TopicPartition) -> Option<MovedCommit> {
        self.commits.get(&partition.topic)?.iter().copied().find(|commit| commit.0 == partition.partition)
    }
}

/// An operator's order to go on from `offset`. It is obeyed once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seek {
    pub id: Uuid,
    pub offset: i64,
    /// Milliseconds since 1970.
    pub at: u64,
    /// With the epoch, it says which log the offset belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<TopicId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leader_epoch: Option<i32>,
    /// The connector's order, not an operator's: a topic with no id was seen to be deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_new_topic: bool,
}

/// Written before a restore's first record, since the flow's principal may not even see the restore's map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restored {
    /// The map topic on the source that tells the restored records from new ones.
    pub map: Arc<str>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

impl Key {
    pub fn with(&self, value: &impl Serialize) -> LogRecord {
        LogRecord::new(json(self), versioned(value))
    }

    pub fn tombstone(&self) -> LogRecord {
        LogRecord::tombstone(json(self))
    }
}

pub(super) fn versioned(body: &impl Serialize) -> Vec<u8> {
    json(&Versioned { version: FORMAT_VERSION, body })
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("our records have only text keys")
}

/// The version of a value that this build must not guess at.
pub(super) fn newer_version(value: &[u8]) -> Option<u32> {
    #[derive(Deserialize)]
    struct Envelope {
        version: u32,
    }
    serde_json::from_slice::<Envelope>(value).ok().map(|it| it.version).filter(|&version| version > FORMAT_VERSION)
}

/// `None` is a tombstone.
pub(super) fn parse<T: DeserializeOwned>(value: Option<&[u8]>) -> serde_json::Result<Option<T>> {
    value.map(serde_json::from_slice).transpose()
}
