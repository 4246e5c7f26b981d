//! Work that is done in rounds for ever: when to try again, and what to report meanwhile.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use tain_connector::Reporter;
use tain_kafka::settings::Backoff;
use tain_kafka::{Error, ErrorCode};
use tokio::time::{sleep, timeout};

use crate::FlowSettings;
use crate::offset_map::MapError;

const BACKOFF: Backoff = Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(5) };
/// A refusal needs a person to mend it, so asking more often only fills the broker's log.
const AFTER_REFUSAL: Duration = Duration::from_secs(10);

/// One job whose rounds can fail as a whole, such as listing a cluster's topics.
pub(crate) struct Job {
    subject: String,
    reporter: Reporter,
    limit: Duration,
    after_refusal: Duration,
    failures: u32,
    pause: Duration,
}

impl Job {
    pub fn new(subject: impl Into<String>, flow: &FlowSettings, reporter: &Reporter) -> Self {
        Self {
            subject: subject.into(),
            reporter: reporter.clone(),
            limit: flow.admin_timeout,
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
    pub async fn attempt<T, E: Into<MapError>>(&mut self, round: impl Future<Output = Result<T, E>>) -> Option<T> {
        if self.failures > 0 {
            sleep(self.pause).await;
        }
        let outcome = timeout(self.limit, round).await.map(|outcome| outcome.map_err(Into::into));
        self.failures += 1;
        self.pause = BACKOFF.after(self.failures);
        match outcome {
            Ok(Ok(value)) => {
                self.failures = 0;
                self.reporter.resolve(&self.subject);
                return Some(value);
            }
            Ok(Err(MapError::Kafka(error))) => {
                if !error.is_retriable() {
                    self.pause = self.after_refusal;
                }
                self.reporter.raise(&self.subject, kind_of(&error), error.to_string(), remedy_for(&error));
            }
            Ok(Err(error)) => self.reporter.raise(&self.subject, "offset_map", error.to_string(), None),
            Err(_) => {
                let cause = format!("no answer within admin.timeout.ms ({} ms)", self.limit.as_millis());
                self.reporter.raise(&self.subject, "unreachable", cause, None);
            }
        }
        None
    }
}

/// How long to wait before a round that follows `unsettled` ones which left work undone.
pub(crate) fn soon(unsettled: u32) -> Duration {
    Backoff { longest: AFTER_REFUSAL, ..BACKOFF }.after(unsettled)
}

pub(crate) fn kind_of(error: &Error) -> &'static str {
    match error {
        Error::Unreachable { .. } | Error::Disconnected { .. } => "unreachable",
        Error::Authentication { .. } => "authentication",
        _ if error.code().is_some_and(ErrorCode::is_authorization) => "not_authorized",
        _ => "refused",
    }
}

pub(crate) fn remedy_for(error: &Error) -> Option<String> {
    error.code().is_some_and(ErrorCode::is_authorization).then(|| "grant Tain's principal that right".to_owned())
}

/// The problems of single topics or groups. Each round raises anew those that still stand.
pub(crate) struct Problems {
    /// Comes before the name in a subject, as in `topic orders`.
    noun: &'static str,
    reporter: Reporter,
    standing: BTreeSet<String>,
    raised: BTreeSet<String>,
}

impl Problems {
    pub fn new(noun: &'static str, reporter: &Reporter) -> Self {
        Self { noun, reporter: reporter.clone(), standing: BTreeSet::new(), raised: BTreeSet::new() }
    }

    /// The first cause of a round wins, so that two do not take turns in the log.
    pub fn raise(&mut self, name: &str, kind: &'static str, cause: impl Display, remedy: Option<String>) {
        if self.raised.insert(name.to_owned()) {
            self.reporter.raise(&self.subject(name), kind, cause.to_string(), remedy);
        }
    }

    /// `otherwise` is the remedy for anything but a missing right.
    pub fn raise_error(&mut self, name: &str, error: &Error, otherwise: Option<&str>) {
        self.raise(name, kind_of(error), error, remedy_for(error).or(otherwise.map(str::to_owned)));
    }

    /// Ends the problems that this round did not raise: as mended, or quietly where the name is gone.
    pub fn end_round(&mut self, is_ours: impl Fn(&str) -> bool) {
        for name in self.standing.difference(&self.raised) {
            if is_ours(name) {
                self.reporter.resolve(&self.subject(name));
            } else {
                self.reporter.forget(&self.subject(name));
            }
        }
        self.standing = std::mem::take(&mut self.raised);
    }

    fn subject(&self, name: &str) -> String {
        format!("{} {name}", self.noun).trim_start().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_stands_until_a_round_passes_without_it() {
        let reporter = Reporter::default();
        let subjects = || reporter.problems().into_iter().map(|problem| problem.subject).collect::<Vec<_>>();
        let mut problems = Problems::new("topic", &reporter);
        problems.raise("a", "refused", "no", None);
        problems.raise("b", "refused", "no", None);
        problems.end_round(|_| true);
        problems.raise("b", "refused", "no", None);
        assert_eq!(subjects(), ["topic a", "topic b"]);
        problems.end_round(|_| true);
        assert_eq!(subjects(), ["topic b"]);
    }
}
