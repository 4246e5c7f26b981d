//! Logs why the internal topics cannot be read or written, without a flood.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::Error;

const QUIET_PERIOD: Duration = Duration::from_secs(60);
/// A leader that moves, or an idle connection that closes, is mended by as many.
const ROUTINE_RETRIES: u32 = 3;

/// Shared by the readers and writers of one client, since they all fail together.
#[derive(Debug)]
pub(crate) struct Trouble {
    cluster: String,
    warned: Mutex<Option<Instant>>,
}

impl Trouble {
    pub fn new(cluster: &str) -> Self {
        Self { cluster: cluster.into(), warned: Mutex::default() }
    }

    /// `error` has come after so many `retries`.
    pub fn report(&self, retries: u32, error: &Error) {
        let (cluster, mut warned) = (&self.cluster, self.warned.lock().unwrap_or_else(PoisonError::into_inner));
        let is_routine = error.is_retriable() && retries < ROUTINE_RETRIES;
        if !is_routine && warned.is_none_or(|at| at.elapsed() >= QUIET_PERIOD) {
            *warned = Some(Instant::now());
            tracing::warn!("trouble with the internal topics on {cluster}: {error}");
        } else {
            tracing::debug!("trouble with the internal topics on {cluster}: {error}");
        }
    }
}
