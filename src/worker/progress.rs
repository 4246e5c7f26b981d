//! What a connector's running jobs say of their partitions, wherever they run.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tain_connector::problems::{Diagnosis, Reporter};
use tain_connector::{PartitionProgress, TaskReport, TaskReports};
use tain_rest_api::types::Problem;
use tokio::time::timeout;

use super::peers::{PeerRequest, WriteRefusal};
use super::runtime::Runtime;
use crate::cluster::{Address, Job, Recipient};

const PEER_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct JobProgress {
    pub worker_id: String,
    /// `None` for the connector instance.
    pub task: Option<u32>,
    pub partitions: Vec<PartitionProgress>,
    pub problems: Vec<Problem>,
}

pub(super) struct ConnectorTasks {
    pub runtime: Arc<Runtime>,
    pub connector: String,
}

#[async_trait]
impl TaskReports for ConnectorTasks {
    async fn collect(&self) -> Vec<TaskReport> {
        let report = |JobProgress { worker_id, task, partitions, problems }| {
            let by_subject = HashMap::<_, _>::from_iter(problems.iter().map(|problem| (&problem.subject, problem)));
            let blocked = partitions.iter().filter_map(|progress| {
                let problem @ Problem { cause, remedy, .. } = *by_subject.get(progress.problem.as_ref()?)?;
                let diagnosis = Diagnosis::new(problem.kind()?, cause).or_remedy(remedy.as_deref());
                Some((progress.source.clone(), diagnosis))
            });
            let blocked = blocked.collect();
            let problems = problems.iter().filter_map(Problem::kind).collect();
            Some(TaskReport { task: task?, worker_id, partitions, problems, blocked })
        };
        self.runtime.progress(&self.connector).await.into_iter().filter_map(report).collect()
    }
}

impl Runtime {
    /// The calls are signed, so they work whatever the REST API allows. A silent worker's jobs are left out.
    pub(super) async fn progress(&self, connector: &str) -> Vec<JobProgress> {
        let mut owners = self.view.borrow().members.clone();
        owners.retain(|member| member.address != self.process.address);
        owners.retain(|member| member.jobs.iter().any(|job| job.connector() == connector));
        let asked: Vec<_> = owners.into_iter().map(|member| self.progress_at(member.address, connector)).collect();
        let (ours, theirs) = tokio::join!(self.progress_here(connector), join_all(asked));
        theirs.into_iter().flatten().chain(ours).collect()
    }

    async fn progress_at(&self, worker: Address, connector: &str) -> Vec<JobProgress> {
        let (worker_id, request) = (worker.worker_id.clone(), PeerRequest::Progress(connector.to_owned()));
        let call = self.cluster.call::<Result<Vec<JobProgress>, WriteRefusal>>(Recipient::Worker(worker), &request);
        let cause = match timeout(PEER_PATIENCE, call).await {
            Ok(Ok(Ok(jobs))) => return jobs,
            Ok(Ok(Err(refusal))) => refusal.to_string(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it did not answer in time".to_owned(),
        };
        tracing::debug!("the partitions of {connector:?} on {worker_id} count as down: {cause}");
        Vec::new()
    }

    pub(super) async fn progress_here(&self, connector: &str) -> Vec<JobProgress> {
        let mut jobs = self.jobs.borrow().clone();
        jobs.retain(|job, _| job.connector() == connector);
        let asked: Vec<_> = jobs.into_iter().map(|(job, handle)| self.progress_of(job, handle.reporter())).collect();
        join_all(asked).await
    }

    async fn progress_of(&self, job: Job, reporter: Reporter) -> JobProgress {
        let partitions = match reporter.metrics() {
            Some(metrics) => metrics.progress().await,
            None => Vec::new(),
        };
        JobProgress {
            worker_id: self.process.address.worker_id.clone(),
            task: job.task(),
            partitions,
            problems: reporter.problems().into_iter().map(Into::into).collect(),
        }
    }
}
