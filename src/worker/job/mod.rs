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

use tain_connector::{Failure, Lease, Reporter};
use tain_rest_api::types::State;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::runtime::Runtime;
use crate::cluster::{Job, Tenure};
use crate::store::{ConfigState, StoredConnector};
use status::Condition;

/// Restarts that may wait for one job. More than a few would only repeat each other.
const WAITING_RESTARTS: usize = 8;

/// Hears whether a restarted job could be built.
type Started = oneshot::Sender<Result<(), Failure>>;

struct Restart {
    only_failed: bool,
    started: Started,
}

/// How the rest of the worker reaches a job.
#[derive(Clone)]
pub(super) struct JobHandle {
    stop: CancellationToken,
    restarts: mpsc::Sender<Restart>,
    reporter: watch::Receiver<Reporter>,
}

impl JobHandle {
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// The receiver closes if the job ends first, or has too many restarts waiting.
    pub fn restart(&self, only_failed: bool) -> oneshot::Receiver<Result<(), Failure>> {
        let (started, outcome) = oneshot::channel();
        if let Err(mpsc::error::TrySendError::Full(_)) = self.restarts.try_send(Restart { only_failed, started }) {
            tracing::warn!("dropping a restart, since {WAITING_RESTARTS} are already waiting");
        }
        outcome
    }

    pub fn reporter(&self) -> Reporter {
        self.reporter.borrow().clone()
    }
}

/// The future ends once the job has stopped, said so and given up its tenure.
pub(super) fn start(runtime: &Arc<Runtime>, job: Job, tenure: Tenure) -> (JobHandle, impl Future<Output = ()> + use<>) {
    let (restart_sender, restarts) = mpsc::channel(WAITING_RESTARTS);
    let mut actor = Actor {
        runtime: runtime.clone(),
        connector: job.connector().to_owned(),
        lease: tenure.lease(),
        configs: runtime.stores.configs.watch(),
        stop: CancellationToken::new(),
        restarts,
        restarted: None,
        condition: watch::Sender::new(None),
        reporter: watch::Sender::default(),
    };
    let handle = JobHandle { stop: actor.stop.clone(), restarts: restart_sender, reporter: actor.reporter.subscribe() };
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
