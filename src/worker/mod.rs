//! A Connect worker. `tain worker` runs one, and `tain mirror` one for each flow.
//!
//! The [`supervisor`] runs the [`job`]s that the cluster assigns here. The [`leader`] alone changes
//! connectors and task configs, and [`api`] answers the REST routes from memory wherever it can.

mod api;
mod cgroup;
pub mod clients;
mod cluster_identity;
pub mod connector_keys;
mod destinations;
mod fencing;
mod janitor;
mod job;
mod job_handle;
mod leader;
mod observer;
mod offsets;
mod peers;
mod pipeline;
mod process;
mod progress;
mod replacement;
mod routing;
mod runtime;
pub mod settings;
mod sink;
mod startup;
mod supervisor;
mod topic_creation;
mod transactions;
mod validation;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};
use std::time::{Duration, Instant};

use tain_connector::Props;
use tain_connector::problems::Reporter;
use tain_kafka::Client;
use tain_kafka::settings::Backoff;
use tain_rest_api::{LagMonitor, Operations};
use tokio::sync::watch;

pub use cluster_identity::is_one_cluster;
pub use observer::Observer;
pub use offsets::ConnectorOffsets;
pub use process::{Process, ProcessSettings};
pub use progress::JobProgress;
use runtime::Runtime;
pub use settings::WorkerSettings;
pub use validation::check_connector;

/// The pause before another try at anything that is retried for ever.
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };

/// Where a worker's connectors come from.
pub enum Mode {
    /// From the REST API.
    Distributed,
    /// From a flow of an mm2.properties file, which is submitted at start and whenever it is reloaded.
    Dedicated { flow: String, target: String, connectors: watch::Receiver<BTreeMap<String, Props>> },
}

pub struct Worker {
    process: Arc<Process>,
    settings: Arc<WorkerSettings>,
    mode: Mode,
    client: Client,
    /// Why the worker has not started yet.
    obstacles: Reporter,
    created_at: Instant,
    /// Whether the last try to start met a refusal, and not an outage.
    is_refused: AtomicBool,
    started: RwLock<Option<Arc<Started>>>,
}

/// What lasts for as long as the worker's internal topics do.
struct Started {
    runtime: Arc<Runtime>,
    /// Made when lag is first asked for.
    lag: OnceLock<LagMonitor>,
    operations: Arc<dyn Operations>,
}

impl Worker {
    /// Connects to nothing until [`Self::run`].
    pub fn new(process: Arc<Process>, settings: WorkerSettings, mode: Mode) -> Self {
        let alias = match &mode {
            Mode::Distributed => "the worker's cluster",
            Mode::Dedicated { target, .. } => target,
        };
        let client = Client::new(alias, settings.client.clone());
        Self {
            process,
            settings: Arc::new(settings),
            mode,
            client,
            obstacles: Reporter::default(),
            created_at: Instant::now(),
            is_refused: AtomicBool::new(false),
            started: RwLock::default(),
        }
    }

    fn current(&self) -> Option<Arc<Started>> {
        self.started.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn runtime(&self) -> Option<Arc<Runtime>> {
        self.current().map(|started| started.runtime.clone())
    }

    fn set_runtime(&self, runtime: Option<Arc<Runtime>>) {
        let started = runtime.map(|runtime| {
            let operations = (self.process.operate)(Observer(runtime.clone()));
            Arc::new(Started { runtime, lag: OnceLock::new(), operations })
        });
        *self.started.write().unwrap_or_else(PoisonError::into_inner) = started;
    }
}
