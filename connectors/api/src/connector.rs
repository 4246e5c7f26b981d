//! The part of a connector that finds work and splits it into tasks.

use std::sync::Arc;

use async_trait::async_trait;
use tain_kafka::Metadata;
use tokio::sync::watch;

use crate::problems::Reporter;
use crate::{Deployment, Failure, Lease, Pipeline, Props, TaskReports};

/// Runs on one worker of the cluster, and says which tasks there should be.
#[async_trait]
pub trait Connector: Send {
    /// Runs until the worker drops the future. Returning `Ok` means that there is nothing more to
    /// watch, and leaves the connector RUNNING; returning an error makes it FAILED.
    async fn run(self: Box<Self>, context: ConnectorContext) -> Result<(), Failure>;
}

/// What the worker gives a running [`Connector`].
pub struct ConnectorContext {
    pub deployment: Deployment,
    /// The most tasks allowed. With `tasks.max` unset it grows with the number of workers.
    pub max_tasks: watch::Receiver<usize>,
    /// The task configs stored when the connector started, so that work can stay where it is.
    pub previous_tasks: Vec<Props>,
    /// The tasks that should run, each as the keys that it adds to the connector's config.
    /// `None`, the initial value, leaves the stored tasks as they are.
    pub tasks: watch::Sender<Option<Vec<Props>>>,
    pub task_reports: Arc<dyn TaskReports>,
    /// The same as the tasks', so that the connector knows which topics they will write.
    pub pipeline: Arc<dyn Pipeline>,
    /// The topics in which the worker keeps its configs, offsets and statuses, as its cluster lists them.
    pub worker_topics: Arc<Metadata>,
    pub lease: Lease,
    /// Of the worker's offsets topic, for a topic that is needed as much. -1 is the broker's default.
    pub offsets_replication_factor: i16,
    pub reporter: Reporter,
}
