//! Tells the tasks that copy records when the target's registry has the schemas of what they have fetched.
//!
//! A producer registers a schema before it writes a record with it. So a look at the source's registry that begins after
//! a fetch finds every schema that the fetched records bear, and they may go once the target's registry has those too.
//!
//! The gate only reads. It asks the two registries themselves, so it works whichever worker runs the task that imports.
//! One serves all of a connector's tasks in a process, with one request to the source's registry at a time.

mod held;
mod watchers;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_connector::problems::{Diagnose, Diagnosis, ProblemKind};
use tain_connector::{Pipeline, Props};
use tokio::sync::watch;
use tokio::time::timeout_at;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub use self::held::HeldTopics;
use self::watchers::Sight;
use super::per_process::PerProcess;
use super::settings::SchemaSettings;

/// A look that takes longer is reported.
const SLOW_LOOK: Duration = Duration::from_secs(5);
/// Tasks ask this long before the next look may begin, so that all are in time for it.
const GATHER: Duration = Duration::from_millis(3);

pub struct SchemaGate {
    /// When someone last asked.
    asked: watch::Sender<Option<Instant>>,
    sight: watch::Receiver<Sight>,
    patience: Duration,
    _watchers: AbortOnDropHandle<()>,
}

/// What becomes of the records that were on the source when the gate was asked.
pub struct Clearance {
    /// They may go, but for those of these topics. With `None`, all must wait.
    pub held: Option<Arc<HeldTopics>>,
    /// Why they all wait, or all go unordered.
    pub problem: Option<Diagnosis>,
    /// Asking earlier brings no earlier answer, and one that covers fewer records.
    pub ask_again_at: Instant,
}

impl SchemaGate {
    /// Call it inside the runtime. Nothing is read until the gate is first asked.
    pub fn of_process(settings: &SchemaSettings, pipeline: &Arc<dyn Pipeline>) -> Arc<Self> {
        static GATES: PerProcess<Arc<Props>, SchemaGate> = PerProcess::empty();
        GATES.get(Arc::clone(&settings.identity), || {
            let (asked, (seen, sight)) = (watch::Sender::new(None), watch::channel(Sight::new()));
            let watching = watchers::watch(settings.clone(), Arc::clone(pipeline), asked.subscribe(), seen);
            let watchers = AbortOnDropHandle::new(tokio::spawn(watching.in_current_span()));
            Self { asked, sight, patience: settings.patience, _watchers: watchers }
        })
    }

    pub async fn ask(&self) -> Clearance {
        let (asked_at, mut sight) = (Instant::now(), self.sight.clone());
        self.asked.send_modify(|last| *last = Some(asked_at).max(*last));
        loop {
            let (now, seen) = (Instant::now(), sight.borrow_and_update().clone());
            let gives_up_at = seen.failure.as_ref().map(|(since, _)| *since + self.patience);
            let cause = seen.failure.as_ref().map(|(_, error)| error.diagnosis());
            let ask_again_at = seen.next_look.checked_sub(GATHER).unwrap_or(now);
            if seen.began > Some(asked_at) {
                return Clearance { held: Some(seen.held), problem: None, ask_again_at };
            }
            if let Some(cause) = cause.clone().filter(|_| gives_up_at.is_some_and(|at| at <= now)) {
                let problem = Diagnosis {
                    kind: ProblemKind::SchemasUnordered,
                    cause: format!("records are copied without their schemas, since {}", cause.cause),
                    ..cause
                };
                return Clearance { held: Some(Arc::default()), problem: Some(problem), ask_again_at: now };
            }
            if now >= asked_at + SLOW_LOOK {
                let slow =
                    || Diagnosis::new(ProblemKind::SchemaMissing, "the source's schema registry is still being read");
                let cause = cause.unwrap_or_else(slow);
                let problem = Diagnosis { cause: format!("records wait, since {}", cause.cause), ..cause };
                return Clearance { held: None, problem: Some(problem), ask_again_at: now };
            }
            let until = gives_up_at.into_iter().fold(asked_at + SLOW_LOOK, Instant::min);
            if let Ok(Err(_)) = timeout_at(until.into(), sight.changed()).await {
                panic!("the schema gate's watchers have ended");
            }
        }
    }
}
