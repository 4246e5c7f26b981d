//! What the parts of a worker share once it has read its internal topics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_connector::{Deployment, Props};
use tain_kafka::{Client, ClientSettings, Metadata};
use tain_rest_api::{ApiError, ApiResult};
use tokio::sync::{Mutex, watch};

use super::Process;
use super::clients::ConnectorClients;
use super::cluster_identity::same_addresses;
use super::fencing::Rounds;
use super::job_handle::JobHandle;
use super::settings::WorkerSettings;
use super::validation::resolve;
use crate::cluster::{Cluster, Job, View};
use crate::store::{ConfigState, StoreError, Stores, Transactor};

pub(super) struct Runtime {
    pub process: Arc<Process>,
    pub settings: Arc<WorkerSettings>,
    /// What messages call the cluster of the internal topics.
    pub alias: String,
    /// For a connector that names none. Only a flow of mm2.properties has any.
    pub converters: Props,
    pub kafka_cluster_id: String,
    pub stores: Stores,
    /// The topics of `stores`, as they were listed at the start.
    pub own_topics: Arc<Metadata>,
    pub cluster: Cluster,
    pub view: watch::Receiver<View>,
    /// The jobs on this worker, which only the supervisor changes.
    pub jobs: watch::Sender<BTreeMap<Job, JobHandle>>,
    /// Held by the leader from reading the config topic until its change is there.
    pub leading: Mutex<()>,
    /// Keeps a former leader from writing, unless `exactly.once.source.support` is `disabled`.
    pub leader_transactor: Option<Transactor>,
    pub rounds: Rounds,
}

impl Runtime {
    pub fn deployment(&self) -> Deployment {
        Deployment {
            group: self.settings.group_id.clone(),
            offsets_topic: self.settings.topics.offset.name.clone(),
            kafka_cluster_id: self.kafka_cluster_id.clone(),
        }
    }

    /// A client that messages call by the worker's alias, if it leads to the worker's cluster.
    pub fn client(&self, settings: ClientSettings) -> Client {
        Client::new(if same_addresses(&settings, &self.settings.client) { &self.alias } else { "the target" }, settings)
    }

    /// For a connector's config as it is stored.
    pub async fn clients_of(&self, raw: &Props) -> ApiResult<ConnectorClients> {
        let config = resolve(&self.settings, raw).map_err(|error| ApiError::Internal(error.hidden().to_string()))?;
        Ok(self.route(&config.props, None).await.map_err(StoreError::from)?.clients)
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
