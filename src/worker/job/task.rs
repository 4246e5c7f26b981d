//! The life of a task.

use std::time::Duration;

use tain_connector::problems::{Diagnosis, ProblemKind, Subject};
use tain_connector::{Failure, Props};
use tain_rest_api::types::State;
use tokio::time::timeout;

use super::instance::guarded;
use super::launch::launch;
use super::{Actor, Event};
use crate::settings::Resolved;
use crate::store::{StoredConnector, Target};
use crate::worker::connector_keys::{TASKS_MAX, TASKS_MAX_ENFORCE};
use crate::worker::runtime::Runtime;
use crate::worker::transactions::Identity;
use crate::worker::validation::resolve;

/// A wait for new task configs is a problem only once it has lasted this long.
const USUAL_PLANNING_TIME: Duration = Duration::from_secs(10);
/// How long a failure waits for the config topic to explain it.
const NEWS_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn run(actor: &mut Actor, index: u32) {
    while let Some(stored) = actor.stored() {
        let Some(raw) = stored.tasks.get(index as usize) else { return };
        if stored.target != Target::Started || stored.tasks_outdated {
            hold(actor, &stored).await;
            continue;
        }
        if actor.waited_for_providers(&stored, raw).await {
            continue;
        }
        if let Err(failure) = require_size_within_limit(&actor.runtime, &stored) {
            actor.fail(&failure);
            actor.wait_until(|now| *now != stored).await;
            continue;
        }
        let mut attempt = Attempt::new(&actor.runtime, index, &stored, raw);
        let Err(failure) = serve(actor, &mut attempt).await else { continue };
        if is_replaced(actor, &attempt).await {
            tracing::info!("ended as it was being replaced: {failure}");
            continue;
        }
        actor.fail(&failure);
        let runtime = actor.runtime.clone();
        actor.wait_until(|now| attempt.follow(&runtime, now)).await;
    }
}

/// Java stores too large a set before 3.8. A config that does not resolve fails the task as it starts.
fn require_size_within_limit(runtime: &Runtime, stored: &StoredConnector) -> Result<(), Failure> {
    let Ok(Resolved { props: config, .. }) = resolve(&runtime.settings, &stored.config) else { return Ok(()) };
    let tasks = stored.tasks.len();
    if !TASKS_MAX.is_set(&config) || !TASKS_MAX.get(&config).is_ok_and(|max| (max.unsigned_abs() as usize) < tasks) {
        return Ok(());
    }
    let excess = format!("the config topic holds {tasks} tasks for the connector, which is more than tasks.max");
    if TASKS_MAX_ENFORCE.get(&config) != Ok(false) {
        return Err(Failure::new(format!("{excess}; raise it, or set tasks.max.enforce=false")));
    }
    tracing::warn!("{excess}");
    Ok(())
}

/// A fencing round or a new owner can reach a task before the news of either does.
async fn is_replaced(actor: &mut Actor, attempt: &Attempt) -> bool {
    if actor.runtime.settings.exactly_once.covers_tasks()
        && let Ok(Err(error)) = timeout(NEWS_PATIENCE, actor.runtime.stores.configs.read_to_end()).await
    {
        tracing::debug!("cannot tell whether the task has been replaced: {error}");
    }
    actor.stored().is_none_or(|now| now.tasks_revision != attempt.tasks_revision)
}

/// A task does not start while it is paused, nor from a config that has since been replaced.
async fn hold(actor: &mut Actor, stored: &StoredConnector) {
    let reporter = actor.fresh_reporter();
    let is_wanted = stored.target == Target::Started;
    actor.report(if is_wanted { State::Unassigned } else { State::Paused });
    if timeout(USUAL_PLANNING_TIME, actor.wait_until(|now| now != stored)).await.is_err() {
        if is_wanted {
            let cause = "waiting for the connector to make tasks from its new config";
            reporter.raise(
                Subject::job("task"),
                Diagnosis::new(ProblemKind::ConfigOutdated, cause).remedy("see the connector's own problems"),
            );
        }
        actor.wait_until(|now| now != stored).await;
    }
}

/// The config that a task was last given, against which each new task set is compared.
struct Attempt {
    index: u32,
    tasks_revision: Option<i64>,
    raw: Props,
    /// `None` if a provider failed.
    resolved: Option<Props>,
}

impl Attempt {
    fn new(runtime: &Runtime, index: u32, stored: &StoredConnector, raw: &Props) -> Self {
        let resolved = resolve(&runtime.settings, raw).ok().map(|resolved| resolved.props);
        Self { index, tasks_revision: stored.tasks_revision, raw: raw.clone(), resolved }
    }

    /// Moves on to the stored task set, and says whether this task differs there or is gone. Under
    /// exactly-once it always does, since the new set's fencing round ends every old task.
    fn follow(&mut self, runtime: &Runtime, stored: &StoredConnector) -> bool {
        if stored.tasks_revision == self.tasks_revision {
            return false;
        }
        let Some(raw) = stored.tasks.get(self.index as usize) else { return true };
        let before = std::mem::replace(self, Self::new(runtime, self.index, stored, raw));
        runtime.settings.exactly_once.covers_tasks() || (&before.raw, &before.resolved) != (&self.raw, &self.resolved)
    }
}

/// Runs the task until it fails or must be stopped.
async fn serve(actor: &mut Actor, attempt: &mut Attempt) -> Result<(), Failure> {
    let identity =
        Identity { connector: actor.connector.clone(), index: attempt.index, tasks_revision: attempt.tasks_revision };
    let (mut instance, controls) = guarded(|| launch(actor, identity, &attempt.raw))?;
    let is_transactional = actor.runtime.settings.exactly_once.covers_tasks();
    // Helpers that the task has spawned must end however it does.
    let _stop_helpers = controls.stop.clone().drop_guard();
    while let Some(stored) = actor.stored().filter(|stored| stored.tasks.len() > attempt.index as usize) {
        if attempt.follow(&actor.runtime, &stored)
            && (is_transactional || !attempt.resolved.as_ref().is_some_and(|new| controls.offer(new)))
        {
            tracing::info!("restarting with a new config");
            break;
        }
        let paused = stored.target != Target::Started;
        // Or it would resume with the old config, until the connector had caught up.
        if paused && stored.tasks_outdated {
            break;
        }
        controls.paused.send_if_modified(|known| std::mem::replace(known, paused) != paused);
        actor.report(if paused { State::Paused } else { State::Running });
        tokio::select! {
            event = actor.next_event() => if event != Event::Configs { break },
            failure = instance.failure() => return Err(failure),
        }
    }
    controls.stop.cancel();
    let patience = actor.runtime.settings.stop_timeout;
    match timeout(patience, instance.finished()).await {
        Ok(Ok(())) => {}
        Ok(Err(failure)) => tracing::warn!("failed while stopping: {failure}"),
        Err(_) => tracing::warn!("abandoned after task.shutdown.graceful.timeout.ms={}", patience.as_millis()),
    }
    instance.abort().await;
    Ok(())
}
