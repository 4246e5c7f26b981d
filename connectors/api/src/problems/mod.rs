//! How a running connector or task says what it cannot do, in the log and the API at once.

mod jobs;
mod kind;
mod reporter;
mod set;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use tain_kafka::{Error, ErrorCode, TopicPartition};

pub use self::jobs::{RetriedJob, pause_after};
pub use self::kind::ProblemKind;
pub use self::reporter::{Inspect, Reporter};
pub use self::set::ProblemSet;

/// Something that is not being done, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub subject: Subject,
    pub diagnosis: Diagnosis,
    /// Milliseconds since the epoch.
    pub since: u64,
}

/// What a problem affects. Topics go by their names on the source, unless a transform has named them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Partition(TopicPartition),
    /// Records that the partition has lost, while it goes on.
    Records(TopicPartition),
    Topic(Arc<str>),
    TopicConfigs(Arc<str>),
    Group(String),
    /// Work that is about no one topic or group, such as `finding the topics`. It must not read like the others.
    Job(Cow<'static, str>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    pub kind: ProblemKind,
    pub cause: String,
    /// What an operator can change to mend it.
    pub remedy: Option<String>,
}

/// An error that can be shown as a problem.
pub trait Diagnose {
    fn diagnosis(&self) -> Diagnosis;

    /// Whether it takes a person to mend it.
    fn is_refusal(&self) -> bool;
}

impl Subject {
    pub const fn job(name: &'static str) -> Self {
        Self::Job(Cow::Borrowed(name))
    }

    pub fn topic(&self) -> Option<&Arc<str>> {
        match self {
            Self::Partition(partition) | Self::Records(partition) => Some(&partition.topic),
            Self::Topic(topic) | Self::TopicConfigs(topic) => Some(topic),
            Self::Group(_) | Self::Job(_) => None,
        }
    }

    pub fn partition(&self) -> Option<&TopicPartition> {
        if let Self::Partition(partition) | Self::Records(partition) = self { Some(partition) } else { None }
    }

    pub fn group(&self) -> Option<&str> {
        if let Self::Group(group) = self { Some(group) } else { None }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Partition(partition) => write!(f, "partition {partition}"),
            Self::Records(partition) => write!(f, "records of {partition}"),
            Self::Topic(topic) => write!(f, "topic {topic}"),
            Self::TopicConfigs(topic) => write!(f, "configs of topic {topic}"),
            Self::Group(group) => write!(f, "group {group}"),
            Self::Job(name) => f.write_str(name),
        }
    }
}

impl Diagnosis {
    pub fn new(kind: ProblemKind, cause: impl ToString) -> Self {
        Self { kind, cause: cause.to_string(), remedy: None }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    /// Gives it this remedy, unless it has one.
    pub fn or_remedy(self, remedy: Option<&str>) -> Self {
        Self { remedy: self.remedy.or(remedy.map(str::to_owned)), ..self }
    }
}

impl Diagnose for Error {
    fn diagnosis(&self) -> Diagnosis {
        match self {
            Self::Unreachable { .. } | Self::Disconnected { .. } => Diagnosis::new(ProblemKind::Unreachable, self),
            Self::Authentication { .. } => Diagnosis::new(ProblemKind::Authentication, self),
            _ if self.code().is_some_and(ErrorCode::is_authorization) => {
                Diagnosis::new(ProblemKind::NotAuthorized, self).remedy("grant Tain's principal that right")
            }
            _ => Diagnosis::new(ProblemKind::Refused, self),
        }
    }

    fn is_refusal(&self) -> bool {
        !self.is_retriable()
    }
}
