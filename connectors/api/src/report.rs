//! How a running connector or task says what it cannot do, in the log and the API at once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;

use crate::Measure;

/// One outage often shows as a few errors in turn, such as a refused connection and a broken one.
const CAUSES_REMEMBERED: usize = 8;

/// Something that is not being done, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// What is affected, such as `partition orders-3` or `group billing`.
    pub subject: String,
    /// From a fixed set of snake_case words, so that it can label a metric.
    pub kind: &'static str,
    pub cause: String,
    /// What an operator can change to mend it.
    pub remedy: Option<String>,
    /// Milliseconds since the epoch.
    pub since: u64,
}

/// Figures that are worked out only when someone asks.
pub trait Inspect: Send + Sync {
    /// Any JSON that helps an operator see what is going on.
    fn details(&self) -> serde_json::Value;
}

/// One connector's or task's standing problems. The worker keeps a clone to read them.
#[derive(Clone, Default)]
pub struct Reporter(Arc<Mutex<Board>>);

#[derive(Default)]
struct Board {
    /// Each with the causes that were last logged for it.
    problems: BTreeMap<String, (Problem, VecDeque<String>)>,
    inspector: Option<Arc<dyn Inspect>>,
    figures: Option<Arc<dyn Measure>>,
}

impl Reporter {
    /// Records a problem. Each of its causes is logged once, not on each retry.
    pub fn raise(&self, subject: &str, kind: &'static str, cause: impl Into<String>, remedy: Option<String>) {
        let cause = cause.into();
        let mut board = self.board();
        let standing = board.problems.remove(subject).map(|(problem, logged)| (problem.since, logged));
        let (since, mut logged) =
            standing.unwrap_or_else(|| (tain_kafka::epoch_millis().unsigned_abs(), VecDeque::new()));
        if !logged.contains(&cause) {
            match &remedy {
                Some(remedy) => tracing::warn!("{subject}: {cause}; {remedy}"),
                None => tracing::warn!("{subject}: {cause}"),
            }
            logged.push_front(cause.clone());
            logged.truncate(CAUSES_REMEMBERED);
        }
        let problem = Problem { subject: subject.to_owned(), kind, cause, remedy, since };
        board.problems.insert(subject.to_owned(), (problem, logged));
    }

    /// Says that the subject's problem, if it had one, is over.
    pub fn resolve(&self, subject: &str) {
        if self.board().problems.remove(subject).is_some() {
            tracing::info!("{subject}: working again");
        }
    }

    /// Drops the problem of a subject that is no longer ours.
    pub fn forget(&self, subject: &str) {
        self.board().problems.remove(subject);
    }

    /// Says who answers [`Self::details`] from now on.
    pub fn set_inspector(&self, inspector: Arc<dyn Inspect>) {
        self.board().inspector = Some(inspector);
    }

    /// Says who gives the metrics and the progress from now on.
    pub fn set_figures(&self, figures: Arc<dyn Measure>) {
        self.board().figures = Some(figures);
    }

    pub fn figures(&self) -> Option<Arc<dyn Measure>> {
        self.board().figures.clone()
    }

    /// The standing problems, in the order of their subjects.
    pub fn problems(&self) -> Vec<Problem> {
        self.board().problems.values().map(|(problem, _)| problem.clone()).collect()
    }

    /// What the inspector says, if one is set.
    pub fn details(&self) -> Option<serde_json::Value> {
        let inspector = self.board().inspector.clone();
        inspector.map(|inspector| inspector.details())
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
