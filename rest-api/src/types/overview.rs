//! What Tain tells beyond Connect, under `/tain/v1/`: members, problems and flows.

use std::fmt;

use serde::{Deserialize, Serialize};
use tain_connector::problems::{self, ProblemKind};
use utoipa::ToSchema;

use super::{Health, TaskId};

/// A cluster of workers, as one of them sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ClusterView {
    pub group_id: String,
    /// The worker that answers.
    pub worker_id: String,
    /// The leader's `worker_id`.
    pub leader: Option<String>,
    /// How often this worker has seen the leadership pass to another worker, since it started.
    pub leader_changes: u64,
    pub generation: Option<i64>,
    pub members: Vec<Member>,
    /// Why this worker runs nothing, while it stands by.
    pub standby: Option<String>,
    /// Things worth knowing that are not faults, such as `tasks.max` leaving workers idle.
    pub notes: Vec<String>,
    /// The connectors that have been paused. One that has failed stays FAILED, so its status does not show that.
    #[serde(default)]
    pub paused: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Member {
    pub worker_id: String,
    /// The advertised URL, with no path.
    pub url: String,
    pub role: Role,
    /// The connector instances assigned to this member.
    pub connectors: Vec<String>,
    pub tasks: Vec<TaskId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Leader,
    Voter,
    Learner,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Something that is not being done, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// What is affected, such as `partition orders-3`.
    pub subject: String,
    /// The topic that the subject is, or is part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<i32>,
    /// The consumer group that the subject is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// One of a fixed set of snake_case words.
    pub kind: String,
    pub cause: String,
    pub remedy: Option<String>,
    /// Milliseconds since the epoch.
    pub since: u64,
}

impl From<problems::Problem> for Problem {
    fn from(problems::Problem { subject, diagnosis, since }: problems::Problem) -> Self {
        Self {
            subject: subject.to_string(),
            topic: subject.topic().map(ToString::to_string),
            partition: subject.partition().map(|partition| partition.partition),
            group: subject.group().map(str::to_owned),
            kind: diagnosis.kind.name().to_owned(),
            cause: diagnosis.cause,
            remedy: diagnosis.remedy,
            since,
        }
    }
}

impl Problem {
    /// `None` for a kind of a later release, which another worker may run.
    pub fn kind(&self) -> Option<ProblemKind> {
        ProblemKind::named(&self.kind)
    }

    /// Whether it is a failover mark or a pause, which an operator has asked for.
    pub fn is_deliberate(&self) -> bool {
        matches!(self.kind(), Some(ProblemKind::FailedOver | ProblemKind::Paused))
    }
}

/// What one running connector instance or task says about itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct InstanceReport {
    pub connector: String,
    /// Null for the connector instance.
    pub task: Option<u32>,
    pub worker_id: String,
    pub problems: Vec<Problem>,
    /// Figures whose shape the connector class chooses.
    pub details: Option<serde_json::Value>,
}

/// The reports of a whole cluster, by connector and then by task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reports {
    pub instances: Vec<InstanceReport>,
    /// Workers whose instances are missing from the list.
    pub unanswered: Vec<SilentWorker>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SilentWorker {
    pub worker_id: String,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Rights {
    pub may_write: bool,
}

/// One flow of dedicated mode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FlowInfo {
    pub source: String,
    pub target: String,
    /// False for a flow that runs only to emit heartbeats.
    pub enabled: bool,
    /// Where this flow's API is mounted, such as `/flows/A/B`.
    pub path: String,
    pub health: Health,
}
