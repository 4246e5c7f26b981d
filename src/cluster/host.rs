//! What the workers of one process share: a data directory, a thread, and the peer routes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use anyhow::{Context, Result};
use tain_rest_api::{ForwardedApi, PeerHttp};
use tokio::runtime::{Builder, Handle};

use super::peer::{Caller, Directory, Realm};
use super::raft::DataDir;
use super::rules::Generation;
use super::shared::SharedNode;

#[derive(Clone)]
pub struct Host {
    pub(super) data_dir: Arc<DataDir>,
    pub(super) endpoints: Arc<Directory>,
    groups: Arc<Mutex<HashMap<String, Weak<SharedNode>>>>,
    http: PeerHttp,
    /// Apart from the data path, whose load must not cost a lease.
    pub(super) runtime: Handle,
}

impl Host {
    /// `http` carries the TLS settings for calls to other workers.
    pub fn open(data_dir: DataDir, http: PeerHttp) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().thread_name("cluster-disk").build()?;
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("cluster".into());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>())).context("cannot start a thread")?;
        Ok(Self {
            data_dir: Arc::new(data_dir),
            endpoints: Arc::default(),
            groups: Arc::default(),
            http,
            runtime: handle,
        })
    }

    /// The routes that other workers call. They check seals, so basic auth must pass them by.
    pub fn routes(&self, api: ForwardedApi) -> axum::Router {
        self.endpoints.clone().routes(api)
    }

    /// Returns false if another worker of this process is in `group`. The two would be one node.
    pub(super) fn enrol(&self, worker: &Arc<SharedNode>, group: String) -> bool {
        let mut groups = self.groups.lock().unwrap_or_else(PoisonError::into_inner);
        if groups.get(&group).and_then(Weak::upgrade).is_some_and(|other| !Arc::ptr_eq(&other, worker)) {
            return false;
        }
        groups.insert(group.clone(), Arc::downgrade(worker));
        worker.group.send_replace(group);
        true
    }

    pub(super) fn caller(&self, shared: &SharedNode, generation: &Generation) -> Caller {
        let realm = Realm { group: shared.group.borrow().clone(), generation: generation.id, key: generation.key };
        let worker_id = shared.read(|node| node.me().address.worker_id.clone());
        Caller::new(self.http.clone(), realm, &worker_id, shared.sessions.clone())
    }
}
