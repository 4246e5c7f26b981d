//! Runs a task's slower jobs beside its loop.

use std::num::NonZero;
use std::sync::LazyLock;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

/// Runs a job as a tokio task of its own, so that its work does not hold up the batches.
pub(super) fn aside<T: Send + 'static>(job: impl Future<Output = T> + Send + 'static) -> BoxFuture<'static, T> {
    joined(AbortOnDropHandle::new(tokio::spawn(job.in_current_span()))).boxed()
}

/// Runs codec work on a blocking thread, with no more of it at once than there are cores.
pub(super) async fn off_the_io_threads<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static CORES: LazyLock<Semaphore> =
        LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)));
    let (core, span) = (CORES.acquire().await, tracing::Span::current());
    joined(tokio::task::spawn_blocking(move || (span.in_scope(work), core).0)).await
}

/// A job's panic is the task's, which the worker reports as FAILED. Only a runtime that is
/// shutting down cancels one.
async fn joined<T>(job: impl Future<Output = Result<T, tokio::task::JoinError>>) -> T {
    match job.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => std::future::pending().await,
    }
}
