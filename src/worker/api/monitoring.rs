//! The worker's lag report and readiness, and the metrics of the worker itself and of its jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use tain_connector::metrics::{Labels, Metric, Scrape};
use tain_rest_api::types::{LagReport, Side, State};
use tain_rest_api::{ApiError, ApiResult, Monitoring, Operated, Operations, Overview};

use crate::cluster::Job;
use crate::worker::runtime::Runtime;
use crate::worker::{Mode, Observer, Worker};

const BUFFER_USED: Metric = Metric::gauge("tain_buffer_used_bytes", "Fetched bytes that the process holds.");
const BUFFER_CAPACITY: Metric = Metric::gauge("tain_buffer_capacity_bytes", "The value of tain.buffer.bytes.");
const WORKER_STATE: Metric =
    Metric::gauge("tain_worker_state", "1 for the worker's state: starting, standby or active.");
const WORKERS: Metric = Metric::gauge("tain_workers", "Members of the cluster that this worker knows.");
const RAFT_ROLE: Metric = Metric::gauge("tain_raft_role", "1 for this worker's role: leader, voter or learner.");
const LEADER_CHANGES: Metric =
    Metric::counter("tain_raft_leader_changes_total", "Changes of leader that this worker has seen.");
const PROBLEMS: Metric = Metric::gauge("tain_problems", "Standing problems of the connector's jobs here, by kind.");

const CONNECTOR_STATUS: Metric = Metric::gauge("kafka_connect_connector_status", "1 for the connector's status.");
const TASK_STATUS: Metric = Metric::gauge("kafka_connect_connector_task_status", "1 for the task's status.");
/// Under the JMX exporter's name and that of Strimzi's reporter, as is the next.
const CONNECTORS: [Metric; 2] = [
    Metric::gauge("kafka_connect_worker_connector_count", "Connectors on this worker."),
    Metric::gauge("kafka_connect_connect_worker_metrics_connector_count", "Connectors on this worker."),
];
const TASKS: [Metric; 2] = [
    Metric::gauge("kafka_connect_worker_task_count", "Tasks on this worker."),
    Metric::gauge("kafka_connect_connect_worker_metrics_task_count", "Tasks on this worker."),
];
const TASK_COUNTS: [(Option<State>, Metric); 6] = [
    (None, task_count("kafka_connect_worker_connector_total_task_count")),
    (Some(State::Running), task_count("kafka_connect_worker_connector_running_task_count")),
    (Some(State::Paused), task_count("kafka_connect_worker_connector_paused_task_count")),
    (Some(State::Failed), task_count("kafka_connect_worker_connector_failed_task_count")),
    (Some(State::Unassigned), task_count("kafka_connect_worker_connector_unassigned_task_count")),
    (Some(State::Restarting), task_count("kafka_connect_worker_connector_restarting_task_count")),
];

const fn task_count(name: &'static str) -> Metric {
    Metric::gauge(name, "How many such tasks the connector has on this worker.")
}

#[async_trait]
impl Monitoring for Worker {
    async fn lag(&self) -> ApiResult<Arc<LagReport>> {
        let started = self.current().ok_or_else(|| ApiError::Unavailable(self.progress()))?;
        started.lag.get_or_init(|| (self.process.monitor_lag)(Observer(started.runtime.clone()))).report().await
    }

    fn restart_reader(&self, side: Side) {
        self.current().iter().filter_map(|started| started.lag.get()).for_each(|monitor| monitor.restart(side));
    }

    fn measure(&self, scrape: &mut Scrape) {
        let process = Labels::default();
        if scrape.claim(&BUFFER_USED, &process) {
            scrape.add(&BUFFER_USED, &process, self.process.budget.used());
            scrape.add(&BUFFER_CAPACITY, &process, self.process.budget.capacity());
        }
        // The flows of one process have connectors of the same names.
        let labels = match &self.mode {
            Mode::Distributed => process,
            Mode::Dedicated { flow, .. } => process.with("flow", flow),
        };
        let Some(runtime) = self.runtime() else {
            return scrape.add(&WORKER_STATE, &labels.with("state", "starting"), 1_u8);
        };
        let cluster = self.cluster();
        let state = if cluster.standby.is_some() { "standby" } else { "active" };
        scrape.add(&WORKER_STATE, &labels.with("state", state), 1_u8);
        scrape.add(&WORKERS, &labels, cluster.members.len());
        scrape.add(&LEADER_CHANGES, &labels, cluster.leader_changes);
        if let Some(member) = cluster.members.iter().find(|member| member.worker_id == cluster.worker_id) {
            scrape.add(&RAFT_ROLE, &labels.with("role", member.role), 1_u8);
        }
        measure_jobs(&runtime, &labels, scrape);
        self.current().inspect(|started| started.operations.measure(scrape));
    }
}

impl Operated for Worker {
    fn operations(&self) -> ApiResult<Arc<dyn Operations>> {
        self.current().map(|started| started.operations.clone()).ok_or_else(|| ApiError::Unavailable(self.progress()))
    }
}

fn measure_jobs(runtime: &Runtime, worker: &Labels, scrape: &mut Scrape) {
    let jobs = runtime.jobs.borrow().clone();
    let (mut tasks, mut problems) = (BTreeMap::<_, Vec<State>>::new(), BTreeMap::<_, u64>::new());
    for (job, handle) in &jobs {
        let state = runtime.stores.statuses.state().job(job).map_or(State::Unassigned, |status| status.state);
        let (labels, status) = (worker.with("connector", job.connector()), state.to_string().to_lowercase());
        match job {
            Job::Connector(_) => scrape.add(&CONNECTOR_STATUS, &labels.with("status", status), 1_u8),
            Job::Task(connector, task) => {
                scrape.add(&TASK_STATUS, &labels.with("task", task).with("status", status), 1_u8);
                tasks.entry(connector).or_default().push(state);
            }
        }
        let reporter = handle.reporter();
        for problem in reporter.problems() {
            *problems.entry((job.connector(), problem.diagnosis.kind.name())).or_default() += 1;
        }
        reporter.metrics().into_iter().for_each(|metrics| metrics.measure(scrape));
    }
    let task_count: usize = tasks.values().map(Vec::len).sum();
    TASKS.iter().for_each(|metric| scrape.add(metric, worker, task_count));
    CONNECTORS.iter().for_each(|metric| scrape.add(metric, worker, jobs.len() - task_count));
    for (connector, states) in tasks {
        for (wanted, metric) in &TASK_COUNTS {
            let count = states.iter().filter(|state| wanted.is_none_or(|wanted| wanted == **state)).count();
            scrape.add(metric, &worker.with("connector", connector), count);
        }
    }
    for ((connector, kind), count) in problems {
        scrape.add(&PROBLEMS, &worker.with("connector", connector).with("kind", kind), count);
    }
}
