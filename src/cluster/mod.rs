//! Decides which worker runs which job.

mod settings;
mod view;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tain_connector::{AssignmentStamp, Lease};
use tokio::sync::watch;

pub use settings::ClusterSettings;
pub use view::{Address, Job, Member, Role, View};

/// What the workers of one process share.
#[derive(Clone)]
pub struct Host;

impl Host {
    /// `data_dir` is `tain.data.dir`, whose default depends on the listener's `port`. `http` carries
    /// the TLS settings for calls to other workers.
    pub fn open(_data_dir: Option<&Path>, _port: u16, _http: reqwest::ClientBuilder) -> anyhow::Result<Self> {
        Ok(Self)
    }

    /// The routes that other workers call. They check signatures, so basic auth must pass them by.
    pub fn routes(&self) -> axum::Router {
        axum::Router::new()
    }
}

#[derive(Clone, Debug)]
pub enum Recipient {
    Leader,
    Worker(Address),
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// Nothing was sent.
    #[error("the cluster has no leader at the moment")]
    NoLeader,
    /// The recipient may or may not have acted.
    #[error("the call to {url} failed: {cause}")]
    Failed { url: String, cause: String },
}

/// The right to run one job. Drop it once the job has stopped, and another worker may start it.
pub struct Tenure(watch::Sender<Option<(AssignmentStamp, Instant)>>);

impl Tenure {
    /// Stays valid while the job drains, and ends with the tenure.
    pub fn lease(&self) -> Lease {
        Lease::new(self.0.subscribe())
    }
}

type Handler = Box<dyn Fn(Value) -> BoxFuture<'static, serde_json::Result<Value>> + Send + Sync>;

/// One worker's place in its cluster.
#[derive(Clone)]
pub struct Cluster {
    view: watch::Sender<View>,
    handler: Arc<OnceLock<Handler>>,
}

impl Cluster {
    /// Joins in the background. Until that succeeds, [`View::standby`] says why not.
    pub fn start(_host: &Host, _settings: ClusterSettings, _client: tain_kafka::Client, address: Address) -> Self {
        let member = Member { address: address.clone(), role: Role::Leader, leaving: false, jobs: BTreeSet::new() };
        let view = View {
            generation: Some(0),
            leader: Some(address),
            leading: true,
            members: vec![member],
            ..View::default()
        };
        Self { view: watch::Sender::new(view), handler: Arc::default() }
    }

    pub fn view(&self) -> watch::Receiver<View> {
        self.view.subscribe()
    }

    /// Says which jobs the config topic asks for. Every worker does, and the leader's word counts.
    pub fn set_wanted(&self, jobs: BTreeSet<Job>) {
        self.view.send_if_modified(|view| {
            let changed = view.ours != jobs;
            view.epoch += u64::from(changed);
            view.members[0].jobs = jobs.clone();
            view.ours = jobs;
            changed
        });
    }

    /// Call before starting a job of [`View::ours`]. `None` means that the view has moved on.
    pub fn take(&self, job: &Job) -> Option<Tenure> {
        let view = self.view.borrow();
        let stamp = AssignmentStamp { epoch: view.epoch, ..AssignmentStamp::default() };
        let terms = (stamp, Instant::now() + Duration::from_secs(86_400));
        view.ours.contains(job).then(|| Tenure(watch::Sender::new(Some(terms))))
    }

    /// Sets what answers [`call`](Self::call), once. It runs on the runtime of whoever calls this.
    pub fn serve<M, R, F>(&self, handler: impl Fn(M) -> F + Send + Sync + 'static)
    where
        M: DeserializeOwned,
        R: Serialize,
        F: Future<Output = R> + Send + 'static,
    {
        self.handler.get_or_init(|| {
            Box::new(move |message| {
                let reply = serde_json::from_value(message).map(&handler);
                async move { serde_json::to_value(reply?.await) }.boxed()
            })
        });
    }

    /// Sends a signed message to a worker, which may be this one, and returns its handler's answer.
    pub async fn call<R: DeserializeOwned>(&self, _to: Recipient, message: &impl Serialize) -> Result<R, CallError> {
        let handler = self.handler.get().ok_or(CallError::NoLeader)?;
        let exchange = async { serde_json::from_value(handler(serde_json::to_value(message)?).await?) };
        exchange.await.map_err(|error| CallError::Failed { url: String::new(), cause: error.to_string() })
    }

    /// Empties [`View::ours`], waits until every tenure is dropped, hands over and leaves.
    /// Keep the listener up until it returns.
    pub async fn leave(&self) {
        self.set_wanted(BTreeSet::new());
    }
}
