//! The worker's health, its cluster, and what its jobs say about themselves.

use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use tain_connector::problems::Reporter;
use tain_connector::{Query, QueryError};
use tain_kafka::Client;
use tain_rest_api::types::{ClusterView, Health, HealthStatus, InstanceReport, Member, Role, TaskId};
use tain_rest_api::{ApiError, ApiResult, Overview};

use crate::cluster::{self, Job};
use crate::store::{ConfigState, Target};
use crate::worker::Worker;
use crate::worker::connector_keys::TASKS_MAX;
use crate::worker::validation::require_valid;

/// A start that takes longer, and has met no refusal, is waiting for its cluster.
const USUAL_START: Duration = Duration::from_secs(10);

#[async_trait]
impl Overview for Worker {
    fn kafka_cluster_id(&self) -> ApiResult<String> {
        Ok(self.started()?.kafka_cluster_id.clone())
    }

    fn health(&self) -> Health {
        if let Some(silence) = self.runtime().and_then(|runtime| runtime.cluster.silence()) {
            let seconds = silence.as_secs();
            let message = format!("Worker's control loop has not run for {seconds} s; check the disk of tain.data.dir");
            return Health { status: HealthStatus::Unhealthy, message };
        }
        let Some(runtime) = self.runtime().filter(|_| self.obstacles.problems().is_empty()) else {
            let is_outage = self.created_at.elapsed() > USUAL_START && !self.is_refused.load(Ordering::Relaxed);
            let passes = is_outage && self.process.health_is_liveness;
            let status = if passes { HealthStatus::Healthy } else { HealthStatus::Starting };
            return Health { status, message: self.progress() };
        };
        let view = runtime.view.borrow();
        // Like a refused login, this must end a rolling update at its first pod, while the others still mirror.
        if let Some(cause) = view.shut_out.as_ref().filter(|_| self.process.health_is_liveness) {
            return Health { status: HealthStatus::Starting, message: format!("Worker cannot join: {cause}") };
        }
        let message = match &view.standby {
            Some(reason) => format!("Worker is standing by: {reason}"),
            None => "Worker has completed startup and is ready to handle requests.".to_owned(),
        };
        Health { status: HealthStatus::Healthy, message }
    }

    fn cluster(&self) -> ClusterView {
        let (group_id, worker_id) = (self.settings.group_id.clone(), self.process.address.worker_id.clone());
        let Some(runtime) = self.runtime() else {
            return ClusterView { group_id, worker_id, standby: Some(self.progress()), ..ClusterView::default() };
        };
        let view = runtime.view.borrow().clone();
        let configs = runtime.stores.configs.state();
        ClusterView {
            group_id,
            worker_id,
            members: view.members.iter().map(member).collect(),
            paused: paused(&configs),
            notes: [idle_worker_notes(&configs, view.workers()), view.notes].concat(),
            leader: view.leader.map(|leader| leader.worker_id),
            leader_changes: view.leader_changes,
            generation: view.generation,
            standby: view.standby,
        }
    }

    fn local_reports(&self, connector: Option<&str>) -> Vec<InstanceReport> {
        let jobs = self.runtime().map(|runtime| runtime.jobs.borrow().clone()).unwrap_or_default();
        let asked = jobs.iter().filter(|(job, _)| connector.is_none_or(|name| name == job.connector()));
        asked.map(|(job, handle)| report(job, &self.process.address.worker_id, &handle.reporter())).collect()
    }

    async fn query(&self, connector: &str, collection: &str, item: Option<&str>) -> ApiResult<serde_json::Value> {
        let valid = require_valid(&self.settings, &self.stored(connector)?.config)
            .map_err(|failure| ApiError::Internal(failure.to_string()))?;
        let query = Query { collection: collection.to_owned(), item: item.map(str::to_owned) };
        let answer = valid.plugin.query(&valid.config, &query);
        let answer = match valid.plugin.target(&valid.config) {
            Some(target) => {
                let alias = valid.config.get("target.cluster.alias").map_or("target", |alias| alias.trim());
                Client::new(alias, target.settings).unless_silent(answer).await
            }
            None => Ok(answer.await),
        };
        answer.unwrap_or_else(|silence| Err(QueryError::Failed(silence.into()))).map_err(|error| match error {
            QueryError::NotFound(message) => ApiError::NotFound(message),
            QueryError::Failed(failure) => ApiError::Unavailable(failure.to_string()),
        })
    }
}

fn member(member: &cluster::Member) -> Member {
    let (mut connectors, mut tasks) = (Vec::new(), Vec::new());
    for job in member.jobs.iter().cloned() {
        match job {
            Job::Connector(name) => connectors.push(name),
            Job::Task(connector, task) => tasks.push(TaskId { connector, task }),
        }
    }
    let role = match member.role {
        cluster::Role::Leader => Role::Leader,
        cluster::Role::Voter => Role::Voter,
        cluster::Role::Learner => Role::Learner,
    };
    Member { worker_id: member.address.worker_id.clone(), url: member.address.url.clone(), role, connectors, tasks }
}

fn paused(configs: &ConfigState) -> Vec<String> {
    configs.connectors().iter().filter(|(_, it)| it.target == Target::Paused).map(|(name, _)| name.clone()).collect()
}

fn idle_worker_notes(configs: &ConfigState, workers: usize) -> Vec<String> {
    let mut notes = Vec::new();
    for (name, stored) in configs.connectors() {
        let tasks = stored.tasks.len();
        let is_at_limit = TASKS_MAX.is_set(&stored.config) && TASKS_MAX.get(&stored.config) == Ok(tasks as i32);
        if is_at_limit && tasks < workers {
            notes.push(format!("tasks.max={tasks} is the limit for {name}, so it uses {tasks} of {workers} workers"));
        }
    }
    notes
}

fn report(job: &Job, worker_id: &str, reporter: &Reporter) -> InstanceReport {
    InstanceReport {
        connector: job.connector().to_owned(),
        task: job.task(),
        worker_id: worker_id.to_owned(),
        problems: reporter.problems().into_iter().map(Into::into).collect(),
        details: reporter.details(),
    }
}
