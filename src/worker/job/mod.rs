//! A job on this worker: a connector instance or a task.
//!
//! Each job is an actor that lives for as long as the worker holds its tenure. It follows the
//! config topic by itself, and starts, stops and restarts its plugin's code to match.

mod connector;
mod instance;
mod launch;
mod status;
mod task;

use std::sync::Arc;

use tain_connector::problems::{Diagnosis, ProblemKind, Reporter, Subject};
use tain_connector::{Failure, Lease, Props};
use tain_rest_api::types::State;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::RETRY;
use super::job_handle::{JobHandle, Restart, Started};
use super::runtime::Runtime;
use super::validation::provider_outage;
use crate::cluster::{Job, Tenure};
use crate::store::{ConfigState, StoredConnector};
use status::Condition;

/// The future ends once the job has stopped, said so and given up its tenure.
pub(super) fn start(runtime: &Arc<Runtime>, job: Job, tenure: Tenure) -> (JobHandle, impl Future<Output = ()> + use<>) {
    let (stop, reporter) = (CancellationToken::new(), watch::Sender::default());
    let (handle, restarts) = JobHandle::new(stop.clone(), reporter.subscribe());
    let mut actor = Actor {
        runtime: runtime.clone(),
        connector: job.connector().to_owned(),
        lease: tenure.lease(),
        configs: runtime.stores.configs.watch(),
        stop,
        restarts,
        restarted: None,
        condition: watch::Sender::new(None),
        reporter,
    };

    let publisher = status::Publisher { runtime: runtime.clone(), job: job.clone(), lease: tenure.lease() };
    let life = async move {
        let conditions = actor.condition.subscribe();
        let work = async {
            match job {
                Job::Connector(_) => connector::run(&mut actor).await,
                Job::Task(_, index) => task::run(&mut actor, index).await,
            }
        };
        tokio::select! {
            () = work => {}
            () = publisher.keep_current(conditions) => {}
        }
        publisher.sign_off().await;
        drop(tenure);
    };
    (handle, life)
}

/// What a job may have to act on.
#[derive(PartialEq, Eq)]
enum Event {
    Stop,
    Restart,
    /// Something has changed in the config topic, for this connector or another.
    Configs,
}

/// What the actors of connectors and tasks have in common.
struct Actor {
    runtime: Arc<Runtime>,
    connector: String,
    lease: Lease,
    configs: watch::Receiver<ConfigState>,
    stop: CancellationToken,
    restarts: mpsc::Receiver<Restart>,
    /// Whoever asked for the restart that is under way.
    restarted: Option<Started>,
    condition: watch::Sender<Option<Condition>>,
    reporter: watch::Sender<Reporter>,
}

impl Actor {
    /// `None` once the job must end.
    fn stored(&mut self) -> Option<StoredConnector> {
        self.configs.borrow_and_update().connector(&self.connector).filter(|_| !self.stop.is_cancelled()).cloned()
    }

    async fn next_event(&mut self) -> Event {
        loop {
            let restart = tokio::select! {
                biased;
                () = self.stop.cancelled() => return Event::Stop,
                Some(restart) = self.restarts.recv() => restart,
                Ok(()) = self.configs.changed() => return Event::Configs,
            };
            if !restart.only_failed || matches!(*self.condition.borrow(), Some(Condition { state: State::Failed, .. }))
            {
                self.report(State::Restarting);
                self.restarted = Some(restart.started);
                return Event::Restart;
            }
        }
    }

    /// Waits for a stop, a restart, or a change in the stored connector that `matters`.
    async fn wait_until(&mut self, mut matters: impl FnMut(&StoredConnector) -> bool) {
        while self.stored().is_some_and(|stored| !matters(&stored)) && self.next_event().await == Event::Configs {}
    }

    /// A job that failed for an outage of a config provider would stay failed after it, so it waits instead. Says
    /// whether it did, after which `stored` may be out of date.
    async fn waited_for_providers(&mut self, stored: &StoredConnector, raw: &Props) -> bool {
        const PROVIDERS: Subject = Subject::job("config providers");
        let mut reporter = None;
        while let Some(cause) = provider_outage(&self.runtime.settings, raw) {
            let diagnosis = Diagnosis::new(ProblemKind::Unavailable, format!("{cause}; still trying"));
            reporter.get_or_insert_with(|| self.fresh_reporter()).raise(PROVIDERS, diagnosis);
            self.report(State::Unassigned);
            if timeout(RETRY.longest, self.wait_until(|now| now != stored)).await.is_ok() {
                break;
            }
        }
        reporter.is_some()
    }

    /// Problems belong to one run of the plugin's code, and end with it.
    fn fresh_reporter(&self) -> Reporter {
        let reporter = Reporter::default();
        self.reporter.send_replace(reporter.clone());
        reporter
    }

    fn report(&mut self, state: State) {
        if self.settle(Condition { state, trace: None }, Ok(())) {
            tracing::info!("{state}");
        }
    }

    /// Connect's API has no state for it but RUNNING, which in the log would read as if it were at work.
    fn report_idle(&mut self) {
        self.settle(Condition { state: State::Running, trace: None }, Ok(()));
        tracing::debug!("not enabled, so it does nothing");
    }

    fn fail(&mut self, failure: &Failure) {
        tracing::error!("FAILED: {failure}");
        self.fresh_reporter();
        self.settle(Condition::failed(failure), Err(failure.clone()));
    }

    /// Says whether the condition is new.
    fn settle(&mut self, condition: Condition, outcome: Result<(), Failure>) -> bool {
        if let Some(started) = self.restarted.take() {
            // Nobody waits for the outcome of a restart that came through the config topic.
            started.send(outcome).ok();
        }
        self.condition.send_if_modified(|known| known.replace(condition.clone()) != Some(condition))
    }
}
