//! How far the copy of the schemas has got, as metrics and as a task's details.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use tain_connector::metrics::{Labels, Metric, Scrape};
use tain_connector::problems::Inspect;
use tain_connector::{Measure, TaskContext};
use tain_kafka::epoch_millis;
use tain_mirror::flow::{FlowSettings, Side, connector_labels, counted, seconds_between};
use tain_mirror::schemas::{CopyState, Plan, Step, SubjectName};

const SUBJECTS: Metric =
    Metric::gauge("tain_schema_subjects", "Subjects to copy, by whether the target has all their ids.");
const IMPORTED: Metric =
    Metric::counter("tain_schema_versions_imported_total", "Versions that were imported and read back.");
const AGE: Metric =
    Metric::gauge("tain_schema_sync_age_seconds", "Time since the target was last seen to have every schema.");
const REQUESTS: Metric =
    Metric::counter("tain_schema_registry_requests_total", "Requests that the task has sent to a registry.");

pub(super) struct Progress {
    labels: Labels,
    started_at: i64,
    figures: Mutex<Figures>,
}

#[derive(Clone, Default, Serialize)]
struct Figures {
    /// The target's context, as the API spells it. `None` until both registries have been read.
    context: Option<String>,
    copied: usize,
    pending: usize,
    stopped: usize,
    imported_versions: u64,
    /// The target has every schema that the source had then. In milliseconds since 1970.
    complete_at: Option<i64>,
    /// By [`Side`].
    #[serde(skip)]
    requests: [u64; 2],
}

impl Progress {
    pub fn register(flow: &FlowSettings, context: &TaskContext) -> Arc<Self> {
        let labels = connector_labels(flow, &context.connector);
        let progress = Arc::new(Self { labels, started_at: epoch_millis(), figures: Mutex::default() });
        context.reporter.set_metrics(progress.clone());
        context.reporter.set_inspector(progress.clone());
        progress
    }

    pub fn carried_out(&self, step: &Step) {
        tracing::debug!("done: {step}");
        self.figures().imported_versions += u64::from(step.imports_a_copy());
    }

    /// `age` is that of the look at the source behind the plan, if that look succeeded.
    pub fn planned(
        &self,
        plan: &Plan,
        context: &str,
        is_stopped: impl Fn(&SubjectName) -> bool,
        age: Option<Duration>,
    ) {
        let mut figures = self.figures();
        let (context, incomplete) = (if context.is_empty() { "." } else { context }, plan.incomplete().count());
        if figures.context.as_deref() != Some(context) && !plan.copies.is_empty() {
            tracing::info!("copying {} subjects into the target's context {context}", plan.copies.len());
            figures.context = Some(context.to_owned());
        }
        figures.copied = plan.copies.values().filter(|copy| copy.state == CopyState::Complete).count();
        figures.stopped = plan.incomplete().filter(|(_, copy)| is_stopped(&copy.source)).count();
        figures.pending = incomplete - figures.stopped;
        if let Some(age) = age.filter(|_| incomplete == 0) {
            figures.complete_at = Some(epoch_millis() - age.as_millis() as i64);
        }
    }

    pub fn sent(&self, requests: [u64; 2]) {
        self.figures().requests = requests;
    }

    fn figures(&self) -> MutexGuard<'_, Figures> {
        self.figures.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Measure for Progress {
    fn measure(&self, scrape: &mut Scrape) {
        let Figures { copied, pending, stopped, imported_versions, complete_at, requests, .. } = self.figures().clone();
        for (state, count) in [("copied", copied), ("pending", pending), ("stopped", stopped)] {
            scrape.add(&SUBJECTS, &self.labels.with("state", state), count);
        }
        scrape.add(&IMPORTED, &self.labels, imported_versions);
        scrape.add(&AGE, &self.labels, seconds_between(complete_at.unwrap_or(self.started_at), epoch_millis()));
        for side in [Side::Source, Side::Target] {
            scrape.add(&REQUESTS, &self.labels.with("registry", side), requests[side as usize]);
        }
    }
}

impl Inspect for Progress {
    fn details(&self) -> serde_json::Value {
        let figures = self.figures().clone();
        let Figures { context, copied, pending, stopped, .. } = &figures;
        let note = context.as_ref().map(|context| {
            let place = if context == "." { "default context".to_owned() } else { format!("context {context}") };
            let copied = counted(*copied as u64, "subject");
            format!("schemas: {copied} copied into the target's {place}, {pending} pending, {stopped} stopped")
        });
        serde_json::json!({"schemas": figures, "notes": Vec::from_iter(note)})
    }
}
