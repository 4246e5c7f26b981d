//! Runs the source connector and one task of it without a worker, for a restore.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tain_connector::{
    AssignmentStamp, Connector, ConnectorContext, Destinations, Failure, Lease, OffsetStore, Pipeline, Props, Record,
    RecordSink, Reporter, Task, TaskContext,
};
use tain_kafka::{Budget, TopicPartition};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::connector::SourceConnector;
use super::settings::DEFAULT_MAP_REPLICAS;
use super::task::SourceTask;
use crate::flow::{ClientKind, Side};
use crate::{FlowSettings, Shared};

/// Progress shows in the stored map, so it is stored often.
const COMMIT_INTERVAL: Duration = Duration::from_millis(500);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
/// No leader gives this work to another. Claims alone keep two writers apart.
const LEASE: Duration = Duration::from_secs(365 * 24 * 3600);

pub(crate) struct Once {
    pub config: Props,
    pub pipeline: Arc<dyn Pipeline>,
    /// The source offsets from which no record counts as an echo.
    pub lost_from: BTreeMap<TopicPartition, i64>,
    pub assignment: AssignmentStamp,
    pub offsets: Arc<dyn OffsetStore>,
    pub buffer_bytes: usize,
    pub reporter: Reporter,
}

impl Once {
    /// Copies until `stop`, and then drains, commits and releases its claims.
    pub async fn run(self, stop: CancellationToken) -> Result<(), Failure> {
        let terms = watch::Sender::new(Some((self.assignment, Instant::now() + LEASE)));
        let (shared, lease, (tasks, dealt)) = (Shared::default(), Lease::new(terms.subscribe()), watch::channel(None));
        let context = ConnectorContext {
            offsets_replication_factor: DEFAULT_MAP_REPLICAS,
            max_tasks: watch::channel(1).1,
            previous_tasks: Vec::new(),
            tasks,
            pipeline: self.pipeline.clone(),
            worker_topics: Arc::default(),
            lease: lease.clone(),
            reporter: self.reporter.clone(),
        };
        let connector = Box::new(SourceConnector::new(&self.config, &shared)?.restoring());
        let (config, task_config) = watch::channel(self.config.clone());
        let planning = async { tokio::try_join!(connector.run(context), self.pass_on(dealt, &config)) };
        let overdue = async {
            stop.cancelled().await;
            tokio::time::sleep(STOP_TIMEOUT).await;
        };
        let task = Box::new(SourceTask::new(&self.config, &shared)?.restoring(self.lost_from.clone()));
        tokio::select! {
            outcome = task.run(self.task_context(task_config, lease, stop.clone())?) => outcome,
            Err(failure) = planning => Err(failure),
            () = overdue => Err(Failure::new(format!("its last position was not stored within {STOP_TIMEOUT:?}"))),
        }
    }

    /// The task starts with no partition, and gets each once the connector has made room for it.
    async fn pass_on(
        &self,
        mut dealt: watch::Receiver<Option<Vec<Props>>>,
        config: &watch::Sender<Props>,
    ) -> Result<(), Failure> {
        while dealt.changed().await.is_ok() {
            let keys = dealt.borrow_and_update().iter().flatten().next().cloned().unwrap_or_default();
            config.send_replace(self.config.clone().into_iter().chain(keys).collect());
        }
        Ok(())
    }

    fn task_context(
        &self,
        config: watch::Receiver<Props>,
        lease: Lease,
        stop: CancellationToken,
    ) -> Result<TaskContext, Failure> {
        Ok(TaskContext {
            offsets_replication_factor: DEFAULT_MAP_REPLICAS,
            connector: self.config.get("name").cloned().unwrap_or_default(),
            index: 0,
            deployment: None,
            config,
            paused: watch::channel(false).1,
            stop,
            stop_timeout: STOP_TIMEOUT,
            lease,
            offsets: self.offsets.clone(),
            commit_interval: COMMIT_INTERVAL,
            sink: Arc::new(NoWorker),
            producer: FlowSettings::parse(&self.config)?.client(Side::Target, ClientKind::Producer, "restore")?,
            exactly_once: None,
            pipeline: self.pipeline.clone(),
            destinations: Arc::new(NoWorker),
            budget: Budget::new(self.buffer_bytes),
            reporter: self.reporter.clone(),
        })
    }
}

/// The connector creates the topics, nobody tracks them, and the source task writes whole batches.
struct NoWorker;

#[async_trait]
impl Destinations for NoWorker {
    async fn prepare(&self, _topic: &str) -> Result<(), Failure> {
        Ok(())
    }

    fn written(&self, _topic: &str) {}
}

#[async_trait]
impl RecordSink for NoWorker {
    async fn send(&self, _records: Vec<Record<'static>>) -> Result<(), Failure> {
        Err(Failure::new("single records need a worker"))
    }
}
