//! Why librdkafka's connections fail, as it and the relay report it, logged without a flood.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// librdkafka reports every failed attempt to connect, several times a second.
const QUIET_PERIOD: Duration = Duration::from_secs(60);

/// Shared by the librdkafka clients of one cluster, since they all fail together.
#[derive(Debug)]
pub(crate) struct Trouble {
    cluster: String,
    reports: Mutex<Reports>,
}

#[derive(Debug, Default)]
struct Reports {
    latest: Option<(String, Instant)>,
    warned: Option<Instant>,
}

impl Trouble {
    pub fn new(cluster: &str) -> Self {
        Self { cluster: cluster.into(), reports: Mutex::default() }
    }

    pub fn report(&self, reason: String) {
        let (cluster, mut reports) = (&self.cluster, self.reports());
        if reports.warned.is_none_or(|at| at.elapsed() >= QUIET_PERIOD) {
            reports.warned = Some(Instant::now());
            tracing::warn!("trouble with the internal topics on {cluster}: {reason}");
        } else {
            tracing::debug!("trouble with the internal topics on {cluster}: {reason}");
        }
        reports.latest = Some((reason, Instant::now()));
    }

    /// The last report, unless it is older than the quiet period.
    pub fn latest(&self) -> Option<String> {
        self.reports().latest.as_ref().filter(|(_, at)| at.elapsed() < QUIET_PERIOD).map(|(reason, _)| reason.clone())
    }

    fn reports(&self) -> MutexGuard<'_, Reports> {
        self.reports.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
