//! What a connector implements, and what the worker gives it.
//!
//! A [`Plugin`] describes a connector class and builds its two running parts. The [`Connector`]
//! finds the work and splits it into task configs; each [`Task`] does one share. Neither knows
//! how workers cluster or where configs and offsets are kept.

pub mod class;
mod connector;
mod exactly_once;
mod failure;
mod lease;
mod measure;
pub mod metrics;
mod offsets;
mod pipeline;
mod plugin;
pub mod problems;
pub mod regex;
mod target;
mod task;

pub use connector::{Connector, ConnectorContext};
pub use exactly_once::{Boundary, ExactlyOnce, TransactionHost};
pub use failure::Failure;
pub use lease::{AssignmentStamp, Lease};
pub use measure::{Measure, Padding, PartitionProgress, PartitionState, TaskReport, TaskReports};
pub use offsets::{OffsetFields, OffsetStore, SourcePartition, StoredOffset};
pub use pipeline::{Header, Pipeline, Plan, Record, Unchanged, Verdict};
pub use plugin::{Plugin, Query, QueryError};
pub use tain_kafka::settings::definition::{self as config, Props};
pub use target::TargetCluster;
pub use task::{Deployment, Destinations, RecordSink, Task, TaskContext};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() }
}
