//! The life of a connector instance, and the way from its plan to the stored task configs.

use std::sync::Arc;

use tain_connector::problems::{Diagnosis, ProblemKind, Reporter, Subject};
use tain_connector::{ConnectorContext, Failure, Lease, Props};
use tain_rest_api::types::State;
use tokio::sync::watch;
use tokio::time::sleep;

use super::Actor;
use super::instance::{Instance, guarded};
use crate::plugins;
use crate::store::{StoredConnector, Target};
use crate::worker::connector_keys::{TASKS_MAX, TASKS_MAX_ENFORCE};
use crate::worker::peers::{PeerRequest, TaskSet, WriteRefusal};
use crate::worker::progress::ConnectorTasks;
use crate::worker::runtime::Runtime;
use crate::worker::validation::{Valid, require_valid};
use crate::worker::{RETRY, pipeline};

const TASK_CLASS: &str = "task.class";
/// The subject of problems with storing the task configs.
const TASK_CONFIGS: Subject = Subject::job("task configs");

pub(super) async fn run(actor: &mut Actor) {
    // The resolved config that the tasks last got, by which a rotated secret is noticed.
    let mut last_config = None;
    while let Some(stored) = actor.stored() {
        let changed = |now: &StoredConnector| (now.revision, now.target) != (stored.revision, stored.target);
        if stored.target != Target::Started {
            actor.fresh_reporter();
            actor.report(if stored.target == Target::Paused { State::Paused } else { State::Stopped });
            actor.wait_until(changed).await;
        } else if !actor.waited_for_providers(&stored, &stored.config).await
            && let Err(failure) = serve(actor, &stored, &mut last_config, changed).await
        {
            actor.fail(&failure);
            // Pausing and resuming clear no failure.
            actor.wait_until(|now| now.revision != stored.revision || now.target == Target::Stopped).await;
        }
    }
}

/// Runs the instance until it fails or must be stopped.
async fn serve(
    actor: &mut Actor,
    stored: &StoredConnector,
    last_config: &mut Option<Props>,
    changed: impl Fn(&StoredConnector) -> bool,
) -> Result<(), Failure> {
    let runtime = actor.runtime.clone();
    let valid = guarded(|| require_valid(&runtime.settings, &stored.config))?;
    let Valid { plugin, config } = &valid;
    let connector = guarded(|| plugin.connector(config))?;
    for warning in tain_transforms::warnings(config, &runtime.converters) {
        tracing::warn!("{}: {}", warning.key, warning.message);
    }
    let planner = Planner {
        name: actor.connector.clone(),
        stored,
        valid: &valid,
        lease: actor.lease.clone(),
        reporter: actor.fresh_reporter(),
        runtime,
    };
    let max_tasks = watch::Sender::new(planner.limit()?);
    let (tasks, plans) = watch::channel(None);
    let mut instance = Instance::spawn(connector.run(ConnectorContext {
        deployment: planner.runtime.deployment(),
        max_tasks: max_tasks.subscribe(),
        previous_tasks: stored.tasks.to_vec(),
        tasks,
        task_reports: Arc::new(ConnectorTasks { runtime: planner.runtime.clone(), connector: planner.name.clone() }),
        lease: actor.lease.clone(),
        pipeline: guarded(|| Ok(pipeline::build(&planner.runtime.settings, &planner.runtime.converters, config)?))?,
        worker_topics: planner.runtime.own_topics.clone(),
        offsets_replication_factor: planner.runtime.settings.topics.offset.replication_factor,
        reporter: planner.reporter.clone(),
    }));
    let last_config = last_config.get_or_insert_with(|| config.clone());
    match plugins::is_idle(config) {
        true => actor.report_idle(),
        false => actor.report(State::Running),
    }
    let outcome = tokio::select! {
        () = actor.wait_until(changed) => Ok(()),
        failure = instance.failure() => Err(failure),
        Err(failure) = planner.keep_stored(plans, last_config) => Err(failure),
        Err(failure) = planner.follow_workers(&max_tasks) => Err(failure),
    };
    instance.abort().await;
    outcome
}

struct Planner<'a> {
    runtime: Arc<Runtime>,
    name: String,
    /// As it was when the instance started.
    stored: &'a StoredConnector,
    valid: &'a Valid,
    lease: Lease,
    reporter: Reporter,
}

impl Planner<'_> {
    /// With `tasks.max` unset, the stored tasks keep the limit from falling when workers leave.
    fn limit(&self) -> Result<usize, Failure> {
        if TASKS_MAX.is_set(&self.valid.config) {
            return Ok(TASKS_MAX.get(&self.valid.config)?.unsigned_abs() as usize);
        }
        Ok(self.runtime.view.borrow().workers().max(self.stored.tasks.len()).max(1))
    }

    async fn follow_workers(&self, max_tasks: &watch::Sender<usize>) -> Result<(), Failure> {
        let mut view = self.runtime.view.clone();
        view.mark_changed();
        while view.changed().await.is_ok() {
            let limit = self.limit()?;
            max_tasks.send_if_modified(|max| limit > std::mem::replace(max, limit.max(*max)));
        }
        Ok(())
    }

    /// Has the leader store each plan, and store it again if the topic comes to say otherwise.
    /// While `last_config` is not ours, even an equal plan is stored, so that the tasks resolve theirs anew.
    async fn keep_stored(
        &self,
        mut plans: watch::Receiver<Option<Vec<Props>>>,
        last_config: &mut Props,
    ) -> Result<(), Failure> {
        let (mut configs, mut lease) = (self.runtime.stores.configs.watch(), self.lease.clone());
        let mut failures = 0;
        loop {
            lease.acquired().await;
            let plan = plans.borrow_and_update().clone();
            let tasks = plan.map(|plan| self.task_configs(plan)).transpose()?;
            let now = configs.borrow_and_update().connector(&self.name).cloned().unwrap_or_default();
            let Some(tasks) = tasks.filter(|tasks| *last_config != self.valid.config || !now.has_tasks(tasks)) else {
                self.reporter.resolve(&TASK_CONFIGS);
                tokio::select! {
                    Ok(()) = plans.changed() => continue,
                    Ok(()) = configs.changed() => continue,
                    else => return Ok(()),
                }
            };
            match self.store(tasks).await {
                Ok(()) => (*last_config, failures) = (self.valid.config.clone(), 0),
                Err(refusal) => {
                    failures += 1;
                    if refusal.is_worth_reporting(failures) {
                        self.reporter.raise(TASK_CONFIGS, Diagnosis::new(ProblemKind::NotStored, refusal));
                    }
                    sleep(RETRY.after(failures)).await;
                }
            }
        }
    }

    /// Each starts from the config as it is stored, so that no resolved secret reaches the topic.
    fn task_configs(&self, plan: Vec<Props>) -> Result<Vec<Props>, Failure> {
        let Valid { plugin, config } = self.valid;
        if TASKS_MAX.is_set(config) && TASKS_MAX_ENFORCE.get(config)? && plan.len() > self.limit()? {
            return Err(Failure::new(format!("the connector made {} tasks, which is more than tasks.max", plan.len())));
        }
        let complete = |own_keys: Props| {
            let mut task = Props::clone(&self.stored.config);
            task.extend(own_keys);
            task.insert(TASK_CLASS.to_owned(), plugin.task_class().to_owned());
            task
        };
        Ok(plan.into_iter().map(complete).collect())
    }

    async fn store(&self, tasks: Vec<Props>) -> Result<(), WriteRefusal> {
        let set = TaskSet { connector: self.name.clone(), revision: self.stored.revision, tasks };
        self.runtime.ask_leader(&PeerRequest::StoreTasks(set)).await
    }
}
