//! Tells the tasks that copy records when the target's registry has the schemas of what they have fetched.
//!
//! A producer registers a schema before it writes a record with it. So a look at the source's registry that begins after
//! a fetch finds every schema that the fetched records bear, and they may go once the target's registry has those too.
//! The target may have lost them since it was read, so each look also asks it whether it has.
//!
//! The gate only reads. It asks the two registries themselves, so it works whichever worker runs the task that imports.
//! One serves all of a connector's tasks in a process, with one request to the source's registry at a time.

mod held;
mod known;
mod news;
mod sight;
mod watchers;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tain_connector::problems::Diagnosis;
use tain_connector::{Pipeline, Props};
use tokio::sync::watch;
use tokio::time::timeout_at;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub use self::held::HeldTopics;
use self::sight::Sight;
use super::per_process::PerProcess;
use super::settings::SchemaSettings;

/// What a copy engine asks before it sends the records that it has fetched.
#[async_trait]
pub trait Gate: Send + Sync {
    async fn ask(&self) -> Clearance;
}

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
            let (asked, (seen, sight)) = (watch::Sender::new(None), watch::channel(Sight::new(Instant::now())));
            let watching = watchers::watch(settings.clone(), Arc::clone(pipeline), asked.subscribe(), seen);
            let watchers = AbortOnDropHandle::new(tokio::spawn(watching.in_current_span()));
            Self { asked, sight, patience: settings.patience, _watchers: watchers }
        })
    }
}

#[async_trait]
impl Gate for SchemaGate {
    async fn ask(&self) -> Clearance {
        let (asked_at, mut sight) = (Instant::now(), self.sight.clone());
        self.asked.send_modify(|last| *last = Some(asked_at).max(*last));
        loop {
            let until = match sight.borrow_and_update().answer(asked_at, Instant::now(), self.patience) {
                Ok(clearance) => return clearance,
                Err(until) => until,
            };
            if let Ok(Err(_)) = timeout_at(until.into(), sight.changed()).await {
                panic!("the schema gate's watchers have ended");
            }
        }
    }
}
