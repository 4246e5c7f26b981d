//! Runs a plugin's code so that a panic in it fails one job and nothing else.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tain_connector::Failure;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

/// One run of a connector or a task. Dropping it ends the run.
pub(super) struct Instance(Option<AbortOnDropHandle<Result<(), Failure>>>);

impl Instance {
    pub fn spawn(run: impl Future<Output = Result<(), Failure>> + Send + 'static) -> Self {
        Self(Some(AbortOnDropHandle::new(tokio::spawn(run.in_current_span()))))
    }

    /// Waits for the run's end. Later calls return `Ok` at once.
    pub async fn finished(&mut self) -> Result<(), Failure> {
        let Some(run) = &mut self.0 else { return Ok(()) };
        let outcome = run.await;
        self.0 = None;
        outcome.unwrap_or_else(|error| error.try_into_panic().map_or(Ok(()), |panic| Err(explain(&*panic))))
    }

    /// Never returns for a run that ends well, which merely has nothing more to do.
    pub async fn failure(&mut self) -> Failure {
        match self.finished().await {
            Ok(()) => std::future::pending().await,
            Err(failure) => failure,
        }
    }

    /// Returns once the run's future has been dropped, so that it cannot overlap the next.
    pub async fn abort(mut self) {
        if let Some(run) = &self.0 {
            run.abort();
        }
        if let Err(failure) = self.finished().await {
            tracing::warn!("failed while stopping: {failure}");
        }
    }
}

pub(super) fn guarded<T>(build: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(build)).unwrap_or_else(|panic| Err(explain(&*panic)))
}

fn explain(panic: &(dyn Any + Send)) -> Failure {
    let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
    Failure::new(format!("Tain has a bug, and panicked: {}", message.unwrap_or("no message")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_a_failure_that_quotes_it() {
        let running = Instance::spawn(async { panic!("in run {}", 1 + 1) }).failure().await;
        assert!(running.to_string().ends_with("in run 2"), "{running}");
        let building = guarded::<()>(|| panic!("in build")).unwrap_err();
        assert!(building.to_string().ends_with("in build"), "{building}");
    }
}
