//! A worker's state machine behind a lock, and all that is published from it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use futures::future::BoxFuture;
use tain_connector::{AssignmentStamp, Lease};
use tokio::sync::{Notify, watch};

use super::journal::Journal;
use super::peer::{CallRefusal, KnownSessions};
use super::pulse::Pulse;
use super::rules::Node;
use super::{Job, View};

pub type Handler = Box<dyn Fn(Vec<u8>) -> BoxFuture<'static, Result<Vec<u8>, CallRefusal>> + Send + Sync>;

struct State {
    node: Node,
    leases: BTreeMap<Job, watch::Sender<Option<(AssignmentStamp, Instant)>>>,
    journal: Journal,
}

pub struct SharedNode {
    state: Mutex<State>,
    pub view: watch::Sender<View>,
    /// Names the Kafka cluster and the members topic, once that has been opened.
    pub group: watch::Sender<String>,
    /// Answers the runtime's own messages.
    pub handler: OnceLock<Handler>,
    pub sessions: Arc<KnownSessions>,
    /// Tells the driver that the node has news.
    pub news: Notify,
    pub pulse: Pulse,
}

impl SharedNode {
    pub fn new(node: Node) -> Self {
        Self {
            view: watch::Sender::new(node.view(Instant::now())),
            state: Mutex::new(State { node, leases: BTreeMap::new(), journal: Journal::new() }),
            group: watch::Sender::default(),
            handler: OnceLock::new(),
            sessions: Arc::default(),
            news: Notify::new(),
            pulse: Pulse::new(Instant::now()),
        }
    }

    pub fn read<T>(&self, look: impl FnOnce(&Node) -> T) -> T {
        look(&self.state().node)
    }

    /// Gives the node an event, and has the driver act on it.
    pub fn tell<T>(&self, event: impl FnOnce(&mut Node, Instant) -> T) -> T {
        let outcome = self.change(event);
        self.news.notify_one();
        outcome
    }

    /// Publishes under the lock, so that no lease outlives the decision that ended it.
    pub fn change<T>(&self, change: impl FnOnce(&mut Node, Instant) -> T) -> T {
        let State { node, leases, journal } = &mut *self.state();
        let now = Instant::now();
        let outcome = change(node, now);
        for (job, lease) in leases {
            replace_if_changed(lease, node.holder().terms(job));
        }
        let view = node.view(now);
        journal.note(&self.view.borrow(), &view, node.standby(now));
        replace_if_changed(&self.view, view);
        outcome
    }

    pub fn take(&self, job: &Job) -> Option<Lease> {
        let State { node, leases, .. } = &mut *self.state();
        if !node.take(job, Instant::now()) {
            return None;
        }
        let (terms, lease) = watch::channel(node.holder().terms(job));
        leases.insert(job.clone(), terms);
        Some(Lease::new(lease))
    }

    pub fn release(&self, job: &Job) {
        if let Some(lease) = self.state().leases.remove(job) {
            lease.send_replace(None);
        }
        self.tell(|node, _| node.release(job));
    }

    pub async fn handle_message(&self, message: Vec<u8>) -> Result<Vec<u8>, CallRefusal> {
        let handler = self.handler.get().ok_or_else(|| CallRefusal::Failed("the worker is still starting".into()))?;
        handler(message).await
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn replace_if_changed<T: PartialEq>(published: &watch::Sender<T>, latest: T) {
    if *published.borrow() != latest {
        published.send_replace(latest);
    }
}
