//! The part of a connector that does one share of the work.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tain_kafka::{Budget, ClientSettings};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::problems::Reporter;
use crate::{ExactlyOnce, Failure, Lease, OffsetStore, Pipeline, Props, Record};

/// Does the work of one task config.
#[async_trait]
pub trait Task: Send {
    /// Runs until [`TaskContext::stop`] is cancelled, then drains, commits and returns.
    /// An error makes the task FAILED.
    async fn run(self: Box<Self>, context: TaskContext) -> Result<(), Failure>;
}

/// What the worker gives a running [`Task`].
pub struct TaskContext {
    pub deployment: Deployment,
    /// The connector's name.
    pub connector: String,
    /// The task's number within its connector, from zero.
    pub index: u32,
    /// The task's config. Only the plugin's live keys ever change.
    pub config: watch::Receiver<Props>,
    /// A paused task finishes what it has sent, commits, and then writes nothing.
    pub paused: watch::Receiver<bool>,
    pub stop: CancellationToken,
    /// How long after `stop` the worker waits before it drops the task.
    pub stop_timeout: Duration,
    pub lease: Lease,
    pub offsets: Arc<dyn OffsetStore>,
    /// `offset.flush.interval.ms`.
    pub commit_interval: Duration,
    /// For tasks that write a few records. It applies `pipeline` and tells `destinations` itself.
    pub sink: Arc<dyn RecordSink>,
    /// For tasks that write batches: the worker's `producer.*` and the connector's `producer.override.*`, without
    /// Connect's defaults. It reaches the plugin's [`target`](crate::Plugin::target).
    pub producer: ClientSettings,
    /// Set under `exactly.once.source.support=enabled`. Offsets then go through it, not through `offsets`.
    pub exactly_once: Option<ExactlyOnce>,
    pub pipeline: Arc<dyn Pipeline>,
    pub destinations: Arc<dyn Destinations>,
    /// The bound on fetched bytes, which all tasks of the process share.
    pub budget: Budget,
    /// Of the worker's offsets topic, for a topic that is needed as much. -1 is the broker's default.
    pub offsets_replication_factor: i16,
    pub reporter: Reporter,
}

/// Tells one set of workers, and its connectors' offsets, from another.
pub struct Deployment {
    pub group: String,
    pub offsets_topic: Arc<str>,
    /// Of the cluster that has the workers' topics.
    pub kafka_cluster_id: String,
}

/// Writes single records with the task's producer settings. It connects on first use.
#[async_trait]
pub trait RecordSink: Send + Sync {
    /// Returns once every record is acknowledged. After an error any of them may be stored.
    async fn send(&self, records: Vec<Record<'static>>) -> Result<(), Failure>;
}

/// What the worker does about the topics that a task writes to.
#[async_trait]
pub trait Destinations: Send + Sync {
    /// Creates `topic` if it is missing and the connector's `topic.creation.*` asks for that.
    async fn prepare(&self, topic: &str) -> Result<(), Failure>;

    /// Lists `topic` among the connector's active topics. Cheap when it already is.
    fn written(&self, topic: &str);
}
