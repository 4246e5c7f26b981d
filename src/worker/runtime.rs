//! What the parts of a worker share once it has read its internal topics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::{Client, ClientSettings};
use tokio::sync::{Mutex, watch};

use super::Process;
use super::clients::same_cluster;
use super::job::JobHandle;
use super::settings::WorkerSettings;
use crate::cluster::{Cluster, Job, View};
use crate::store::{ConfigState, Stores};

pub(super) struct Runtime {
    pub process: Arc<Process>,
    pub settings: Arc<WorkerSettings>,
    pub client: Client,
    pub kafka_cluster_id: String,
    pub stores: Stores,
    pub cluster: Cluster,
    pub view: watch::Receiver<View>,
    /// The jobs on this worker, which only the supervisor changes.
    pub jobs: watch::Sender<BTreeMap<Job, JobHandle>>,
    /// Held by the leader from reading the config topic until its change is there.
    pub leading: Mutex<()>,
}

impl Runtime {
    /// What messages call the cluster that `settings` lead to.
    pub fn alias_of(&self, settings: &ClientSettings) -> String {
        if same_cluster(settings, &self.settings.client) { self.client.alias() } else { "the target" }.to_owned()
    }
}

/// The jobs that the config topic asks for.
pub(super) fn wanted(configs: &ConfigState) -> BTreeSet<Job> {
    let mut jobs = BTreeSet::new();
    for (name, stored) in configs.connectors() {
        jobs.insert(Job::Connector(name.clone()));
        jobs.extend((0..).take(stored.tasks.len()).map(|index| Job::Task(name.clone(), index)));
    }
    jobs
}

/// Whether `job` is among the [`wanted`].
pub(super) fn exists(configs: &ConfigState, job: &Job) -> bool {
    configs.connector(job.connector()).is_some_and(|stored| match job {
        Job::Connector(_) => true,
        Job::Task(_, index) => (*index as usize) < stored.tasks.len(),
    })
}
