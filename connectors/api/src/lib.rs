//! What a connector implements, and what the worker gives it.
//!
//! A [`Plugin`] describes a connector class and builds its two running parts. The [`Connector`]
//! finds the work and splits it into task configs; each [`Task`] does one share. Neither knows
//! how workers cluster or where configs and offsets are kept.

pub mod class;
pub mod config;
mod connector;
mod exactly_once;
mod failure;
mod lease;
mod measure;
mod offsets;
mod pipeline;
mod plugin;
pub mod regex;
mod report;
mod target;
mod task;

pub use connector::{Connector, ConnectorContext};
pub use exactly_once::{Boundary, ExactlyOnce, TransactionHost};
pub use failure::Failure;
pub use lease::{AssignmentStamp, Lease};
pub use measure::{Measure, Progress};
pub use offsets::{OffsetFields, OffsetStore, SourcePartition, StoredOffset};
pub use pipeline::{Header, Pipeline, Plan, Record, Unchanged, Verdict};
pub use plugin::{Plugin, Query, QueryError};
pub use report::{Inspect, Problem, Reporter};
pub use target::TargetCluster;
pub use task::{Deployment, Destinations, RecordSink, Task, TaskContext};

/// Settings as users write them: text keys and text values.
pub type Props = std::collections::BTreeMap<String, String>;
