//! Work that is done in rounds for ever: when to try again, and what to report meanwhile.

use std::time::Duration;

use tain_kafka::settings::Backoff;
use tokio::time::{sleep, timeout};

use super::{Diagnose, Diagnosis, ProblemKind, Reporter, Subject};

const BACKOFF: Backoff = Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(5) };
/// A refusal needs a person to mend it, so asking more often only fills the broker's log.
const AFTER_REFUSAL: Duration = Duration::from_secs(10);

/// One job whose rounds can fail as a whole, such as listing a cluster's topics.
pub struct RetriedJob {
    subject: Subject,
    reporter: Reporter,
    limit: Duration,
    after_refusal: Duration,
    failures: u32,
    pause: Duration,
}

impl RetriedJob {
    /// `limit` is the connector's `admin.timeout.ms`.
    pub fn new(subject: Subject, limit: Duration, reporter: &Reporter) -> Self {
        Self {
            subject,
            reporter: reporter.clone(),
            limit,
            after_refusal: AFTER_REFUSAL,
            failures: 0,
            pause: Duration::ZERO,
        }
    }

    /// Repeats a refused round no more often than a good one.
    pub fn every(mut self, interval: Duration) -> Self {
        self.after_refusal = interval;
        self
    }

    /// Runs one round, after a pause if the last one failed. A failure is reported and gives `None`.
    pub async fn attempt<T, E: Diagnose>(&mut self, round: impl Future<Output = Result<T, E>>) -> Option<T> {
        if self.failures > 0 {
            sleep(self.pause).await;
        }
        let (diagnosis, is_refusal) = match timeout(self.limit, round).await {
            Ok(Ok(value)) => {
                self.failures = 0;
                self.reporter.resolve(&self.subject);
                return Some(value);
            }
            Ok(Err(error)) => (error.diagnosis(), error.is_refusal()),
            Err(_) => {
                let cause = format!("no answer within admin.timeout.ms ({} ms)", self.limit.as_millis());
                (Diagnosis::new(ProblemKind::Unreachable, cause), false)
            }
        };
        self.failures += 1;
        self.pause = if is_refusal { self.after_refusal } else { BACKOFF.after(self.failures) };
        self.reporter.raise(self.subject.clone(), diagnosis);
        None
    }
}

/// How long to wait before a round that follows `unsettled` ones which left work undone.
pub fn pause_after(unsettled: u32) -> Duration {
    Backoff { longest: AFTER_REFUSAL, ..BACKOFF }.after(unsettled)
}
