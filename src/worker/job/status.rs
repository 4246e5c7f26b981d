//! Keeps a job's record in the status topic true.
//!
//! Only the holder of the lease writes it, so a worker that was frozen cannot overwrite what its
//! successor has reported.

use std::sync::Arc;
use std::time::Duration;

use tain_connector::{Failure, Lease};
use tain_rest_api::KAFKA_VERSION;
use tain_rest_api::types::{InstanceStatus, State};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::cluster::Job;
use crate::store::{Status, StatusRecord, StoreError};
use crate::worker::RETRY;
use crate::worker::runtime::{Runtime, exists};

/// How long a written status has to show up before it is written again.
const READ_BACK: Duration = Duration::from_secs(2);
/// How long a last status may hold up the job's move to another worker.
const SIGN_OFF_TIMEOUT: Duration = Duration::from_secs(2);
/// Keeps a status far below any broker's limit on a record.
const MAX_TRACE_CHARS: usize = 16_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Condition {
    pub state: State,
    pub trace: Option<String>,
}

impl Condition {
    /// Tools take what follows the class name as the summary, and skip a line that ends in a
    /// bracket as a stack frame.
    pub fn failed(failure: &Failure) -> Self {
        let cause: String = failure.to_string().chars().take(MAX_TRACE_CHARS).collect();
        let end = if cause.ends_with(')') { "." } else { "" };
        let trace = format!("org.apache.kafka.connect.errors.ConnectException: {cause}{end}");
        Self { state: State::Failed, trace: Some(trace) }
    }
}

pub(super) struct Publisher {
    pub runtime: Arc<Runtime>,
    pub job: Job,
    pub lease: Lease,
}

impl Publisher {
    /// Writes each new condition, and writes it again whenever the topic shows something else.
    pub async fn keep_current(&self, mut conditions: watch::Receiver<Option<Condition>>) {
        let (mut lease, mut statuses) = (self.lease.clone(), self.runtime.stores.statuses.watch());
        let (mut written, mut failures) = (None, 0);
        loop {
            lease.acquired().await;
            let wanted = conditions.borrow_and_update().clone().map(|condition| self.describe(condition));
            let shown = statuses.borrow_and_update().job(&self.job).cloned();
            if wanted.is_none() || (wanted == written && wanted == shown) {
                tokio::select! {
                    Ok(()) = conditions.changed() => {}
                    Ok(()) = statuses.changed() => {}
                    else => return,
                }
                continue;
            }
            match self.write(wanted.clone()).await {
                Ok(()) => {
                    (written, failures) = (wanted, 0);
                    // Either way, the next round compares again.
                    timeout(READ_BACK, conditions.changed()).await.ok();
                }
                Err(error) => {
                    (written, failures) = (None, failures + 1);
                    if failures == 1 {
                        tracing::warn!("the API shows an old state until this is mended: {error}");
                    }
                    sleep(RETRY.after(failures)).await;
                }
            }
        }
    }

    /// Reports a job that may run elsewhere as UNASSIGNED, and forgets one that no longer exists.
    pub async fn sign_off(&self) {
        let status = exists(&self.runtime.stores.configs.state(), &self.job)
            .then(|| self.describe(Condition { state: State::Unassigned, trace: None }));
        tracing::info!("{}", if status.is_some() { "UNASSIGNED" } else { "removed" });
        if self.lease.held().is_none() {
            return;
        }
        match timeout(SIGN_OFF_TIMEOUT, self.write(status)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!("the API shows an old state: {error}"),
            Err(_) => tracing::warn!("the API may show an old state: Kafka is slow to acknowledge the last one"),
        }
    }

    fn describe(&self, Condition { state, trace }: Condition) -> InstanceStatus {
        let worker_id = self.runtime.process.address.worker_id.clone();
        InstanceStatus { state, worker_id, trace, version: Some(KAFKA_VERSION.to_owned()) }
    }

    async fn write(&self, instance: Option<InstanceStatus>) -> Result<(), StoreError> {
        let generation = self.runtime.view.borrow().status_generation();
        let statuses = &self.runtime.stores.statuses;
        let record = |status| StatusRecord::Job { job: self.job.clone(), status };
        // Readers take an UNASSIGNED that follows another worker's RUNNING for a late farewell.
        let needs_a_clean_slate = instance.as_ref().is_some_and(|ours| {
            ours.state == State::Unassigned
                && statuses.state().job(&self.job).is_some_and(|shown| shown.worker_id != ours.worker_id)
        });
        let mut records = Vec::from_iter(needs_a_clean_slate.then(|| record(None)));
        records.push(record(instance.map(|instance| Status { instance, generation })));
        statuses.append(&records).await
    }
}
