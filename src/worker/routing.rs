//! Leads a connector's clients to the cluster that it names, wherever the worker keeps its own topics.

use std::time::Duration;

use tain_connector::config::ConfigError;
use tain_connector::problems::{Diagnosis, ProblemKind, Reporter, Subject};
use tain_connector::{Failure, Props};
use tain_kafka::Client;
use tokio::time::{sleep, timeout};

use super::RETRY;
use super::clients::{ConnectorClients, Login, OVERRIDDEN_SERVERS, target_of};
use super::cluster_identity::{is_one_cluster, same_addresses};
use super::runtime::Runtime;
use super::settings::WorkerSettings;
use crate::store::StoreError;

const SUBJECT: Subject = Subject::job("the target cluster");
/// How long validation waits for the clusters. The tasks ask again, and wait for as long as it takes.
const VALIDATION_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Route {
    pub clients: ConnectorClients,
    /// They reach the cluster of the worker's own topics.
    pub is_workers_cluster: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RouteError {
    #[error(transparent)]
    Invalid(#[from] ConfigError),
    #[error("cannot tell which cluster the connector's addresses lead to: {0}")]
    Unknown(#[from] tain_kafka::Error),
}

impl From<RouteError> for StoreError {
    fn from(error: RouteError) -> Self {
        match error {
            RouteError::Invalid(error) => {
                Self::Client { cluster: SUBJECT.to_string(), cause: error.hidden().to_string() }
            }
            RouteError::Unknown(error) => error.into(),
        }
    }
}

impl Runtime {
    /// `config` has had its references resolved. No cluster is asked where all addresses are the same.
    pub async fn route(&self, config: &Props, task: Option<u32>) -> Result<Route, RouteError> {
        let worker = &*self.settings;
        let mut clients = ConnectorClients::for_task(worker, config, Login::by_addresses(worker, config), task)?;
        let own = self.client(worker.client.clone());
        if let Some(target) = target_of(config) {
            let target = self.client(target.settings);
            if let Some(ours) = Login::worth_asking(worker, config) {
                // The worker's own login has shown that it works.
                let ours = if same_addresses(&ours, &worker.client) { own.clone() } else { self.client(ours) };
                if is_one_cluster(&ours, &target).await? {
                    clients = ConnectorClients::for_task(worker, config, Login::OfWorker, task)?;
                    return self.complete(clients, &own).await;
                }
            }
            require_target(config, &self.client(clients.producer.clone())).await?;
        }
        self.complete(clients, &own).await
    }

    async fn complete(&self, clients: ConnectorClients, own: &Client) -> Result<Route, RouteError> {
        let is_workers_cluster = is_one_cluster(own, &self.client(clients.producer.clone())).await?;
        Ok(Route { clients, is_workers_cluster })
    }

    /// Waits out a cluster that does not answer.
    pub async fn await_route(&self, config: &Props, task: u32, reporter: &Reporter) -> Result<Route, Failure> {
        let mut failures = 0;
        loop {
            match self.route(config, Some(task)).await {
                Ok(route) => {
                    reporter.resolve(&SUBJECT);
                    return Ok(route);
                }
                Err(RouteError::Invalid(error)) => return Err(error.hidden().into()),
                Err(unknown) => reporter.raise(SUBJECT, Diagnosis::new(ProblemKind::Unavailable, unknown)),
            }
            failures += 1;
            sleep(RETRY.after(failures)).await;
        }
    }
}

/// Fails if `producer` reaches another cluster than the one that the connector names.
async fn require_target(config: &Props, producer: &Client) -> Result<(), RouteError> {
    let Some(target) = target_of(config) else { return Ok(()) };
    if is_one_cluster(&Client::new("the target", target.settings), producer).await? {
        return Ok(());
    }
    let key = if config.contains_key(OVERRIDDEN_SERVERS) { OVERRIDDEN_SERVERS } else { target.key };
    let reason = format!(
        "The producer's addresses lead to another cluster than the connector's target, {}, where its topics and its \
         offset map are kept. Remove or correct them",
        target.key
    );
    Err(ConfigError::invalid(key, None, reason).into())
}

/// For validation: the fault of an override that is seen to lead elsewhere.
pub(super) async fn check_override(worker: &WorkerSettings, config: &Props) -> Option<ConfigError> {
    let clients = ConnectorClients::parse(worker, config).ok().filter(|_| config.contains_key(OVERRIDDEN_SERVERS))?;
    match timeout(VALIDATION_PATIENCE, require_target(config, &Client::new("the override", clients.producer))).await {
        Ok(Err(RouteError::Invalid(error))) => Some(error),
        Ok(Ok(()) | Err(RouteError::Unknown(_))) | Err(_) => None,
    }
}
