//! One connector's or task's standing problems, and where its details and metrics come from.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Diagnosis, Problem, Subject};
use crate::Measure;

/// One outage often shows as a few errors in turn, such as a refused connection and a broken one.
const CAUSES_REMEMBERED: usize = 8;

/// Figures that are worked out only when someone asks.
pub trait Inspect: Send + Sync {
    /// Any JSON that helps an operator see what is going on.
    fn details(&self) -> serde_json::Value;
}

/// The worker keeps a clone to read it.
#[derive(Clone, Default)]
pub struct Reporter(Arc<Mutex<Reported>>);

#[derive(Default)]
struct Reported {
    /// Each with the causes that were last logged for it.
    problems: BTreeMap<Subject, (Problem, VecDeque<String>)>,
    inspector: Option<Arc<dyn Inspect>>,
    metrics: Option<Arc<dyn Measure>>,
}

impl Reporter {
    /// Records a problem. Each of its causes is logged once, not on each retry.
    pub fn raise(&self, subject: Subject, diagnosis: Diagnosis) {
        let (mut reported, cause) = (self.reported(), &diagnosis.cause);
        let standing = reported.problems.remove(&subject).map(|(problem, logged)| (problem.since, logged));
        let (since, mut logged) =
            standing.unwrap_or_else(|| (tain_kafka::epoch_millis().unsigned_abs(), VecDeque::new()));
        if !logged.contains(cause) {
            match &diagnosis.remedy {
                Some(remedy) => tracing::warn!("{subject}: {cause}; {remedy}"),
                None => tracing::warn!("{subject}: {cause}"),
            }
            logged.push_front(cause.clone());
            logged.truncate(CAUSES_REMEMBERED);
        }
        reported.problems.insert(subject.clone(), (Problem { subject, diagnosis, since }, logged));
    }

    /// Says that the subject's problem, if it had one, is over.
    pub fn resolve(&self, subject: &Subject) {
        if self.reported().problems.remove(subject).is_some() {
            tracing::info!("{subject}: working again");
        }
    }

    /// Raises the problem if there is one, and otherwise resolves it.
    pub fn update(&self, subject: Subject, diagnosis: Option<Diagnosis>) {
        match diagnosis {
            Some(diagnosis) => self.raise(subject, diagnosis),
            None => self.resolve(&subject),
        }
    }

    /// Drops the problem of a subject that is no longer ours.
    pub fn forget(&self, subject: &Subject) {
        self.reported().problems.remove(subject);
    }

    /// Says who answers [`Self::details`] from now on.
    pub fn set_inspector(&self, inspector: Arc<dyn Inspect>) {
        self.reported().inspector = Some(inspector);
    }

    /// Says who gives the metrics and the progress from now on.
    pub fn set_metrics(&self, metrics: Arc<dyn Measure>) {
        self.reported().metrics = Some(metrics);
    }

    pub fn metrics(&self) -> Option<Arc<dyn Measure>> {
        self.reported().metrics.clone()
    }

    /// The standing problems, in the alphabetical order of their subjects.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::from_iter(self.reported().problems.values().map(|(problem, _)| problem.clone()));
        problems.sort_by_cached_key(|problem| problem.subject.to_string());
        problems
    }

    /// What the inspector says, if one is set.
    pub fn details(&self) -> Option<serde_json::Value> {
        let inspector = self.reported().inspector.clone();
        inspector.map(|inspector| inspector.details())
    }

    fn reported(&self) -> MutexGuard<'_, Reported> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
