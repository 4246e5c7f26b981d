//! What the workers of a cluster ask of each other. A worker may also be asking itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use serde::{Deserialize, Serialize};
use tain_connector::Props;
use tain_rest_api::{ApiError, ApiResult};
use tracing::{Instrument, Span};

use super::progress::JobProgress;
use super::runtime::Runtime;
use crate::cluster::{Job, Recipient};

/// Has no `Debug`, since configs hold secrets.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PeerRequest {
    /// To the leader.
    StoreTasks(TaskSet),
    /// To the leader: the connectors of a dedicated node's file.
    Submit(BTreeMap<String, Props>),
    /// To the leader: a fencing round for this connector.
    Fence(String),
    /// To the job's owner.
    Restart(Job),
    /// To the owner of any of this connector's jobs. It alone is answered with more than a yes.
    Progress(String),
}

#[derive(Serialize, Deserialize)]
pub(super) struct TaskSet {
    pub connector: String,
    /// Of the connector config that the tasks were made from.
    pub revision: i64,
    pub tasks: Vec<Props>,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub(super) enum WriteRefusal {
    /// The leader, the owner or the config has changed, and trying again should help.
    #[error("{0}")]
    Moved(String),
    #[error("{0}")]
    Failed(String),
}

impl WriteRefusal {
    /// A move is routine, unless it goes on for seconds.
    pub fn is_worth_reporting(&self, failures: u32) -> bool {
        matches!(self, Self::Failed(_)) || failures > 5
    }
}

impl From<ApiError> for WriteRefusal {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Elsewhere { url } => Self::Moved(format!("the leader is now {url}")),
            ApiError::Rebalancing(reason) => Self::Moved(reason),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<WriteRefusal> for ApiError {
    fn from(refusal: WriteRefusal) -> Self {
        match refusal {
            WriteRefusal::Moved(reason) => Self::Rebalancing(reason),
            WriteRefusal::Failed(cause) => Self::Internal(cause),
        }
    }
}

impl Runtime {
    pub fn serve_peers(self: &Arc<Self>) {
        let (runtime, span) = (Arc::downgrade(self), Span::current());
        self.cluster.serve(move |request| {
            // A caller that hangs up must not cut a sequence of writes short.
            let answer = tokio::spawn(answer(runtime.clone(), request).instrument(span.clone()));
            async { answer.await.unwrap_or_else(|error| Err(WriteRefusal::Failed(error.to_string()))) }
        });
    }

    /// Returns once the leader's change also shows on this worker.
    pub async fn ask_leader(&self, request: &PeerRequest) -> Result<(), WriteRefusal> {
        self.ask(Recipient::Leader, request).await?;
        self.stores.configs.read_to_end().await.map_err(|error| WriteRefusal::Failed(error.to_string()))
    }

    /// Restarts a job wherever it runs, and waits for the start.
    pub async fn restart(&self, job: Job) -> ApiResult<()> {
        let owner = self.view.borrow().owner(&job).cloned();
        let owner = owner.ok_or_else(|| ApiError::Rebalancing(format!("{job} has no worker at the moment")))?;
        Ok(self.ask(Recipient::Worker(owner), &PeerRequest::Restart(job)).await?)
    }

    async fn ask(&self, recipient: Recipient, request: &PeerRequest) -> Result<(), WriteRefusal> {
        self.cluster.call(recipient, request).await.unwrap_or_else(|error| Err(WriteRefusal::Moved(error.to_string())))
    }

    async fn restart_here(&self, job: &Job) -> Result<(), WriteRefusal> {
        let moved = || WriteRefusal::Moved(format!("{job} is moving between workers"));
        let started = self.jobs.borrow().get(job).ok_or_else(moved)?.restart(false);
        started
            .await
            .map_err(|_| moved())?
            .map_err(|failure| WriteRefusal::Failed(format!("{job} cannot start: {failure}")))
    }
}

async fn answer(runtime: Weak<Runtime>, request: PeerRequest) -> Result<Option<Vec<JobProgress>>, WriteRefusal> {
    let runtime = runtime.upgrade().ok_or_else(|| WriteRefusal::Moved("the worker has stopped".to_owned()))?;
    let outcome = match request {
        PeerRequest::StoreTasks(set) => Ok(runtime.lead().await?.store_tasks(set).await?),
        PeerRequest::Submit(configs) => Ok(runtime.lead().await?.submit(configs).await?),
        PeerRequest::Fence(connector) => Ok(runtime.fence(&connector).await?),
        PeerRequest::Restart(job) => runtime.restart_here(&job).await,
        PeerRequest::Progress(connector) => return Ok(Some(runtime.progress_here(&connector).await)),
    };
    outcome.map(|()| None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_keep_their_bytes() {
        let set = TaskSet { connector: "c".to_owned(), revision: 7, tasks: vec![Props::new()] };
        let requests = [
            PeerRequest::StoreTasks(set),
            PeerRequest::Submit(BTreeMap::new()),
            PeerRequest::Fence("c".into()),
            PeerRequest::Restart(Job::Task("c".into(), 1)),
        ];
        assert_eq!(
            serde_json::to_string(&requests).unwrap(),
            r#"[{"store_tasks":{"connector":"c","revision":7,"tasks":[{}]}},{"submit":{}},{"fence":"c"},{"restart":{"task":["c",1]}}]"#
        );
        let replies = [Ok(()), Err(WriteRefusal::Moved("why".to_owned()))];
        assert_eq!(serde_json::to_string(&replies).unwrap(), r#"[{"Ok":null},{"Err":{"moved":"why"}}]"#);
    }
}
