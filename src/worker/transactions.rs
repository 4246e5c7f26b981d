//! What the worker does for one run of a task under `exactly.once.source.support=enabled`.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use tain_connector::problems::{Diagnosis, ProblemKind, Reporter, Subject};
use tain_connector::{Failure, Lease, SourcePartition, StoredOffset, Task, TaskContext, TransactionHost};
use tain_kafka::{Client, LogRecord, NewRecord, TopicPartition};
use tokio::sync::watch;
use tokio::time::sleep;

use super::RETRY;
use super::offsets::{Change, ConnectorOffsets};
use super::peers::{PeerRequest, WriteRefusal};
use super::runtime::Runtime;
use crate::store::Transactor;

const SUBJECT: Subject = Subject::job("exactly-once");

/// The task of one stored task set.
pub(super) struct Identity {
    pub connector: String,
    pub index: u32,
    pub tasks_revision: Option<i64>,
}

pub(super) struct TaskTransactions {
    runtime: Arc<Runtime>,
    task: Identity,
    lease: Lease,
    reporter: Reporter,
    offsets: Arc<ConnectorOffsets>,
    /// For the task's sink. A task that writes batches takes the id with a producer of its own.
    transactor: Transactor,
    /// Committed offsets that the worker's topic has yet to get a copy of, by their partition's JSON.
    uncopied: watch::Sender<BTreeMap<String, Change>>,
}

impl TaskTransactions {
    pub fn new(
        runtime: &Arc<Runtime>,
        task: Identity,
        producer: Client,
        offsets: Arc<ConnectorOffsets>,
        lease: Lease,
        reporter: Reporter,
    ) -> Self {
        let transactor = Transactor::new(producer, &runtime.transactional_id(&task.connector, task.index));
        Self {
            runtime: runtime.clone(),
            task,
            lease,
            reporter,
            offsets,
            transactor,
            uncopied: watch::Sender::default(),
        }
    }

    /// Runs `task` once its set has had its fencing round.
    pub async fn run(self: Arc<Self>, task: Box<dyn Task>, context: TaskContext) -> Result<(), Failure> {
        if context.stop.run_until_cancelled(self.prepare()).await.is_none() {
            return Ok(());
        }
        let outcome = tokio::select! {
            outcome = task.run(context) => outcome,
            () = self.keep_copying() => Ok(()),
        };
        self.transactor.give_up_id().await;
        self.copy_offsets().await;
        outcome
    }

    /// Writes a sink's records in one transaction.
    pub async fn commit(&self, records: Vec<NewRecord>) -> Result<(), Failure> {
        if !self.transactor.holds_id().await {
            self.confirm().await?;
            self.transactor.take_id().await?;
            self.confirm().await?;
        }
        Ok(self.transactor.commit(records).await?)
    }

    async fn prepare(&self) {
        let mut failures = 0;
        while let Err(refusal) = self.try_to_prepare().await {
            failures += 1;
            if refusal.is_worth_reporting(failures) {
                self.reporter
                    .raise(SUBJECT, Diagnosis::new(ProblemKind::NotFenced, format!("cannot start yet: {refusal}")));
            }
            sleep(RETRY.after(failures)).await;
        }
        self.reporter.resolve(&SUBJECT);
    }

    async fn try_to_prepare(&self) -> Result<(), WriteRefusal> {
        if self.runtime.stores.configs.connector(&self.task.connector).is_none_or(|stored| stored.awaits_fencing) {
            self.runtime.ask_leader(&PeerRequest::Fence(self.task.connector.clone())).await?;
        }
        self.offsets.open().await.map_err(|error| WriteRefusal::Failed(error.to_string()))
    }

    async fn keep_copying(&self) {
        let mut changes = self.uncopied.subscribe();
        while changes.wait_for(|uncopied| !uncopied.is_empty()).await.is_ok() {
            self.copy_offsets().await;
        }
    }

    async fn copy_offsets(&self) {
        let offsets: Vec<_> = self.uncopied.send_replace(BTreeMap::new()).into_values().collect();
        self.offsets.copy_to_worker(&offsets).await;
    }
}

#[async_trait]
impl TransactionHost for TaskTransactions {
    /// Waits out what may pass, such as an election or an unreadable config topic.
    async fn confirm(&self) -> Result<(), Failure> {
        let (configs, mut lease) = (&self.runtime.stores.configs, self.lease.clone());
        let mut failures = 0;
        loop {
            lease.acquired().await;
            match configs.read_to_end().await {
                Ok(()) if lease.held().is_some() => break,
                Ok(()) => {}
                Err(error) => {
                    failures += 1;
                    self.reporter.raise(SUBJECT, Diagnosis::new(ProblemKind::NotConfirmed, error));
                    sleep(RETRY.after(failures)).await;
                }
            }
        }
        self.reporter.resolve(&SUBJECT);
        let is_current =
            configs.connector(&self.task.connector).is_some_and(|now| now.tasks_revision == self.task.tasks_revision);
        is_current.then_some(()).ok_or_else(|| Failure::new("a newer set of tasks has replaced this one"))
    }

    fn offset_record(
        &self,
        partition: &SourcePartition,
        offset: &StoredOffset,
    ) -> Result<(TopicPartition, LogRecord), Failure> {
        let topic = self.offsets.primary().ok_or_else(|| Failure::new("the connector's offsets topic is not open"))?;
        Ok(topic.placed_record(&self.task.connector, partition, offset))
    }

    async fn transaction_starts(&self, producer_id: i64) -> tain_kafka::Result<BTreeMap<TopicPartition, i64>> {
        let Some(topic) = self.offsets.primary() else { return Ok(BTreeMap::new()) };
        topic.transaction_starts(producer_id).await
    }

    fn committed(&self, offsets: Vec<(SourcePartition, StoredOffset)>) {
        if self.offsets.has_own_topic() {
            let entry = |(partition, offset): (SourcePartition, _)| {
                (serde_json::Value::from(partition.clone()).to_string(), (partition, Some(offset)))
            };
            self.uncopied.send_modify(|uncopied| uncopied.extend(offsets.into_iter().map(entry)));
        }
    }
}
