//! What a worker knows of its cluster, for the runtime and for operators.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// One unit of work, which runs on one worker at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Connector(String),
    Task(String, u32),
}

impl Job {
    pub fn connector(&self) -> &str {
        match self {
            Self::Connector(name) | Self::Task(name, _) => name,
        }
    }

    /// `None` for the connector instance.
    pub fn task(&self) -> Option<u32> {
        match self {
            Self::Connector(_) => None,
            Self::Task(_, index) => Some(*index),
        }
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connector(name) => write!(f, "connector {name:?}"),
            Self::Task(name, index) => write!(f, "task {index} of {name:?}"),
        }
    }
}

/// How a worker is named and reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// Connect's `worker_id`: the advertised `host:port`.
    pub worker_id: String,
    /// The advertised listener, such as `http://host:8083`, with no path.
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Leader,
    Voter,
    Learner,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub address: Address,
    pub role: Role,
    /// False while it gets ready, is cut off from Kafka, or hands over its work before it exits.
    pub takes_work: bool,
    pub jobs: BTreeSet<Job>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct View {
    /// `None` before this worker has joined one.
    pub generation: Option<i64>,
    /// Counts the assignments of this generation.
    pub epoch: u64,
    pub leader: Option<Address>,
    /// How often this worker has seen the leadership pass to another worker.
    pub leader_changes: u64,
    /// Whether this worker is the leader, and may write to the config topic.
    pub leading: bool,
    pub members: Vec<Member>,
    /// What this worker should run. Stop whatever is missing here, and start the rest with
    /// [`Cluster::take`](super::Cluster::take).
    pub ours: BTreeSet<Job>,
    /// Why this worker takes no work, while it is healthy otherwise.
    pub standby: Option<String>,
    /// Why it cannot join, if it lacks a right to the members topic. It says so even while Java runs.
    pub shut_out: Option<String>,
    /// What is amiss in a cluster that still works.
    pub notes: Vec<String>,
}

impl View {
    /// The workers that take work.
    pub fn workers(&self) -> usize {
        self.members.iter().filter(|member| member.takes_work).count()
    }

    pub fn owner(&self, job: &Job) -> Option<&Address> {
        self.members.iter().find(|member| member.jobs.contains(job)).map(|member| &member.address)
    }

    /// The `generation` of status records. It stays small, because a large one would hide the
    /// start-up failures of Java workers that take the cluster back.
    pub fn status_generation(&self) -> i32 {
        i32::try_from(self.epoch).unwrap_or(i32::MAX)
    }
}
