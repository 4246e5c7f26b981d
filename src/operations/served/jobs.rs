//! Runs each operation on a thread of its own, so that it outlives its request and holds up neither batches nor peers.

use std::sync::Arc;

use futures::TryFutureExt;
use tain_mirror::operations::admin::CommandError;
use tain_rest_api::{ApiError, ApiResult};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

const MOST_ORDERS: usize = 8;
const MOST_PREVIEWS: usize = 4;

/// Those of one process. Clones refer to the same state.
#[derive(Clone)]
pub struct Jobs {
    runtime: Handle,
    running: TaskTracker,
    stop: CancellationToken,
    orders: Arc<Semaphore>,
    /// A comparison may take 200 MB.
    comparison: Arc<Semaphore>,
    previews: Arc<Semaphore>,
}

impl Jobs {
    /// Their connections are served by the current runtime.
    pub fn new() -> Self {
        let (orders, comparison) = (Arc::new(Semaphore::new(MOST_ORDERS)), Arc::new(Semaphore::new(1)));
        Self {
            runtime: Handle::current(),
            running: TaskTracker::new(),
            stop: CancellationToken::new(),
            orders,
            comparison,
            previews: Arc::new(Semaphore::new(MOST_PREVIEWS)),
        }
    }

    /// It starts at once, and goes on whether or not its result is awaited.
    pub(super) fn run<T: Send + 'static, F: AsyncFnOnce() -> T + Send + 'static>(
        &self,
        job: F,
    ) -> impl Future<Output = ApiResult<T>> + Send + use<T, F> {
        let runtime = self.runtime.clone();
        let job = self.running.spawn_blocking_on(move || runtime.block_on(job()), &self.runtime);
        job.map_err(|error| ApiError::Internal(format!("The job was cut short: {error}")))
    }

    pub(super) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, CommandError> {
        let stopped = || CommandError::Failed("its worker was stopped; send it to another".to_owned());
        self.stop.run_until_cancelled(Box::pin(work)).await.ok_or_else(stopped)
    }

    /// Comparisons have their own room, so that none keeps a failover out.
    pub(super) fn room_for_order(&self, is_comparison: bool) -> ApiResult<OwnedSemaphorePermit> {
        let (room, most) = match is_comparison {
            true => (&self.comparison, "one verify".to_owned()),
            false => (&self.orders, format!("{MOST_ORDERS} orders")),
        };
        let full = |_| ApiError::Conflict(format!("A worker runs at most {most} at a time; see GET /tain/v1/orders"));
        room.clone().try_acquire_owned().map_err(full)
    }

    pub(super) async fn turn_for_preview(&self) -> ApiResult<OwnedSemaphorePermit> {
        self.previews.clone().acquire_owned().await.map_err(|error| ApiError::Internal(error.to_string()))
    }

    /// Returns once each has said that it was stopped.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.running.close();
        self.running.wait().await;
    }
}
