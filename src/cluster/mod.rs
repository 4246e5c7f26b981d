//! Decides which worker runs which job. `docs/internals/cluster.md` tells how.
//!
//! `rules` makes every decision and does no I/O. The `driver` feeds it from the members topic,
//! Raft and peer calls, and carries out what it asks for.

mod driver;
mod host;
mod java;
mod journal;
mod kafka_link;
mod members_topic;
mod peer;
mod pulse;
mod raft;
mod rules;
mod settings;
mod shared;
mod view;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tain_connector::Lease;
use tain_rest_api::PeerHttp;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use uuid::Uuid;

use self::driver::Driver;
pub use self::host::Host;
use self::peer::Caller;
pub use self::raft::DataDir;
use self::rules::{Identity, Key, Node, Peer};
pub use self::settings::ClusterSettings;
use self::shared::SharedNode;
pub use self::view::{Address, Job, Member, Role, View};

/// The recipient may first have to read the config topic to its end, or fence producers.
const CALL_LIMIT: Duration = Duration::from_secs(90);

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
pub struct Tenure {
    shared: Arc<SharedNode>,
    job: Job,
    lease: Lease,
}

impl Tenure {
    /// Stays valid while the job drains, and ends with the tenure.
    pub fn lease(&self) -> Lease {
        self.lease.clone()
    }
}

impl Drop for Tenure {
    fn drop(&mut self) {
        self.shared.release(&self.job);
    }
}

/// One worker's place in its cluster.
#[derive(Clone)]
pub struct Cluster {
    host: Host,
    shared: Arc<SharedNode>,
    stopped: CancellationToken,
    _in_use: Arc<DropGuard>,
}

impl Cluster {
    /// Joins in the background. Until that succeeds, [`View::standby`] says why not.
    pub fn start(host: &Host, settings: ClusterSettings, client: tain_kafka::Client, address: Address) -> Self {
        let peer = Peer { node: host.data_dir.node_id(&address.url), address };
        // Two random UUIDs hold 244 bits from the operating system's generator.
        let secret = Key(openssl::sha::sha256([Uuid::new_v4(), Uuid::new_v4()].map(Uuid::into_bytes).as_flattened()));
        let me = Identity { peer, run: fastrand::u64(..), secret, born: Instant::now() };
        let shared = Arc::new(SharedNode::new(Node::new(me, settings.clone())));

        let (stopped, abandoned) = (CancellationToken::new(), CancellationToken::new());
        let driver = Driver::run(host.clone(), shared.clone(), settings, client, abandoned.clone());
        let running = stopped.clone().drop_guard();
        host.runtime.spawn(driver.map(|()| drop(running)).in_current_span());
        Self { host: host.clone(), shared, stopped, _in_use: Arc::new(abandoned.drop_guard()) }
    }

    /// Hold no borrow of it while you call another method here, or drop a [`Tenure`].
    pub fn view(&self) -> watch::Receiver<View> {
        self.shared.view.subscribe()
    }

    /// For how long the loop that keeps this worker in its cluster has failed to run, if it has.
    pub fn silence(&self) -> Option<Duration> {
        self.shared.pulse.silence(Instant::now())
    }

    /// Says which jobs the config topic asks for. Every worker does, and the leader's word counts.
    pub fn set_wanted(&self, jobs: BTreeSet<Job>) {
        self.shared.tell(|node, _| node.set_wanted(jobs));
    }

    /// Says that this worker can start jobs. Until then it is given none.
    pub fn set_prepared(&self) {
        self.shared.tell(|node, _| node.set_prepared());
    }

    /// Call before starting a job of [`View::ours`]. `None` means that the view has moved on.
    pub fn take(&self, job: &Job) -> Option<Tenure> {
        let lease = self.shared.take(job)?;
        Some(Tenure { shared: self.shared.clone(), job: job.clone(), lease })
    }

    /// Sets what answers [`call`](Self::call), once. It runs on the runtime of whoever calls this,
    /// and to its end even if the caller hangs up.
    pub fn serve<M, R, F>(&self, handler: impl Fn(M) -> F + Send + Sync + 'static)
    where
        M: DeserializeOwned + Send,
        R: Serialize + Send + 'static,
        F: Future<Output = R> + Send + 'static,
    {
        let runtime = tokio::runtime::Handle::current();
        let start = Arc::new(move |message| runtime.spawn(handler(message)));
        self.shared.handler.get_or_init(|| {
            Box::new(move |body| {
                let start = start.clone();
                async move { peer::answer(&body, |message| start(message)).await }.boxed()
            })
        });
    }

    /// Sends a sealed message to a worker, which may be this one, and returns its handler's answer.
    pub async fn call<R>(&self, to: Recipient, message: &impl Serialize) -> Result<R, CallError>
    where
        R: DeserializeOwned + Send + 'static,
    {
        let (Address { url, .. }, leader) = match to {
            Recipient::Leader => (self.shared.view.borrow().leader.clone().ok_or(CallError::NoLeader)?, true),
            Recipient::Worker(address) => (address, false),
        };
        let (me, generation) = self.shared.read(|node| (node.me().clone(), node.generation().cloned()));
        let outcome = if url == me.address.url {
            self.call_ourselves(message).await
        } else {
            let caller = self.host.caller(&self.shared, &generation.ok_or(CallError::NoLeader)?);
            let mut view = self.view();
            // A frozen leader never answers, and its successor can.
            let replaced = view.wait_for(|view| view.leader.as_ref().is_some_and(|leader| leader.url != url)).map(drop);
            tokio::select! {
                outcome = self.call_peer(caller, url.clone(), message) => outcome,
                () = replaced, if leader => Err(anyhow!("it is no longer the leader")),
            }
        };
        outcome.map_err(|cause| CallError::Failed { url, cause: cause.to_string() })
    }

    /// Sends a sealed request to the REST API of the worker at `url`. `http` keeps it off the heartbeats' thread.
    pub async fn call_api(&self, http: &PeerHttp, url: &str, request: &[u8]) -> Result<Vec<u8>, String> {
        let generation = self.shared.read(|node| node.generation().cloned()).ok_or("this worker is in no cluster")?;
        self.host.caller(&self.shared, &generation).over(http.clone()).call_api(url, request, CALL_LIMIT).await
    }

    /// A connection is served by the runtime that opened it, and may carry a heartbeat next.
    async fn call_peer<R>(&self, caller: Caller, url: String, message: &impl Serialize) -> anyhow::Result<R>
    where
        R: DeserializeOwned + Send + 'static,
    {
        let message = serde_json::to_value(message)?;
        let call = async move { caller.call_worker::<R>(&url, &message, CALL_LIMIT).await };
        AbortOnDropHandle::new(self.host.runtime.spawn(call)).await?.map_err(anyhow::Error::msg)
    }

    async fn call_ourselves<R: DeserializeOwned>(&self, message: &impl Serialize) -> anyhow::Result<R> {
        Ok(serde_json::from_slice(&self.shared.handle_message(serde_json::to_vec(message)?).await?)?)
    }

    /// Empties [`View::ours`], waits until every tenure is dropped, hands over and leaves.
    /// Keep the listener up until it returns.
    pub async fn leave(&self) {
        self.shared.tell(|node, _| node.leave());
        self.stopped.cancelled().await;
    }
}
