//! How the rest of the worker reaches a job.

use tain_connector::Failure;
use tain_connector::problems::Reporter;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

/// Restarts that may wait for one job. More than a few would only repeat each other.
const WAITING_RESTARTS: usize = 8;

/// Hears whether a restarted job could be built.
pub(super) type Started = oneshot::Sender<Result<(), Failure>>;

pub(super) struct Restart {
    pub only_failed: bool,
    pub started: Started,
}

#[derive(Clone)]
pub(super) struct JobHandle {
    stop: CancellationToken,
    restarts: mpsc::Sender<Restart>,
    reporter: watch::Receiver<Reporter>,
}

impl JobHandle {
    /// Also gives the job's end of the restarts.
    pub fn new(stop: CancellationToken, reporter: watch::Receiver<Reporter>) -> (Self, mpsc::Receiver<Restart>) {
        let (restarts, received) = mpsc::channel(WAITING_RESTARTS);
        (Self { stop, restarts, reporter }, received)
    }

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
