//! The changes to the config topic that only the leader makes, one at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use tain_connector::Props;
use tain_rest_api::{ApiError, ApiResult};
use tokio::sync::MutexGuard;
use tokio::time::timeout;

use super::peers::TaskSet;
use super::runtime::Runtime;
use crate::store::{ConfigRecord, StoreError, StoredConnector, Target};

/// Outlasts the election after a crash, and stays under the 10 seconds that some tools wait.
const ELECTION_PATIENCE: Duration = Duration::from_secs(9);
/// A change that waited for longer could take effect long after its caller had given up.
const TURN_PATIENCE: Duration = Duration::from_secs(45);

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::TooLarge { .. } => Self::BadRequest(error.to_string()),
            StoreError::Fenced { .. } => Self::Rebalancing(error.to_string()),
            _ => Self::Internal(error.to_string()),
        }
    }
}

fn deposed() -> ApiError {
    ApiError::Rebalancing("the leader changed during the request".to_owned())
}

/// The leader's turn to change the config topic, which it has just read to the end.
pub(super) struct Turn<'a> {
    runtime: &'a Runtime,
    _exclusive: MutexGuard<'a, ()>,
}

impl Runtime {
    pub async fn lead(&self) -> ApiResult<Turn<'_>> {
        let mut view = self.view.clone();
        // Whether or not one turns up, the next line gives the answer.
        timeout(ELECTION_PATIENCE, view.wait_for(|view| view.leader.is_some())).await.map(drop).ok();
        self.require_leadership()?;
        let busy = |_| ApiError::Rebalancing("earlier changes are still waiting for Kafka".to_owned());
        let _exclusive = timeout(TURN_PATIENCE, self.leading.lock()).await.map_err(busy)?;
        if let Some(transactor) = &self.leader_transactor
            && !transactor.holds_id().await
        {
            self.require_leadership()?;
            transactor.take_id().await.map_err(|error| self.blame(error))?;
        }
        tokio::select! {
            read = self.stores.configs.read_to_end() => read.map_err(|error| self.blame(error))?,
            _ = view.wait_for(|view| !view.leading) => return Err(deposed()),
        }
        Ok(Turn { runtime: self, _exclusive })
    }

    /// Takes the leader's transactional id as soon as this worker leads, since what a former leader
    /// left open holds up every worker's reading. It returns only where there is no such id.
    pub async fn fence_former_leaders(&self) {
        let Some(transactor) = &self.leader_transactor else { return };
        let mut view = self.view.clone();
        while view.wait_for(|view| view.leading).await.is_ok() {
            if let Err(error) = self.lead().await {
                tracing::warn!("the leader cannot write yet, and tries again at the next change: {error}");
            }
            if view.wait_for(|view| !view.leading).await.is_ok() {
                transactor.give_up_id().await;
            }
        }
    }

    /// A leader that loses Kafka is deposed or stands by, and its caller should try again rather than give up.
    fn blame(&self, error: StoreError) -> ApiError {
        let view = self.view.borrow();
        match ApiError::from(error) {
            ApiError::Internal(cause) if !view.leading || view.standby.is_some() => ApiError::Rebalancing(cause),
            error => error,
        }
    }

    fn require_leadership(&self) -> ApiResult<()> {
        let view = self.view.borrow();
        match (&view.leader, &view.standby) {
            _ if view.leading => Ok(()),
            (Some(leader), _) if *leader != self.process.address => {
                Err(ApiError::Elsewhere { url: leader.url.clone() })
            }
            (_, Some(reason)) => Err(ApiError::Rebalancing(reason.clone())),
            _ => Err(ApiError::Rebalancing("the workers are electing a leader".to_owned())),
        }
    }
}

impl Turn<'_> {
    pub fn connector(&self, name: &str) -> Option<StoredConnector> {
        self.runtime.stores.configs.connector(name)
    }

    /// Returns once the records are in the topic and in this worker's state.
    pub async fn write(&self, records: &[ConfigRecord]) -> ApiResult<()> {
        self.append(records).await?;
        self.runtime.stores.configs.read_to_end().await.map_err(|error| self.runtime.blame(error))
    }

    async fn append(&self, records: &[ConfigRecord]) -> ApiResult<()> {
        let Runtime { stores, leader_transactor, .. } = self.runtime;
        self.runtime.require_leadership().map_err(|_| deposed())?;
        stores.configs.append(records, leader_transactor.as_ref()).await.map_err(|error| self.runtime.blame(error))
    }

    /// A new connector's target state goes first, so that it never runs in another. It is written
    /// even if it is the default, where a create that failed halfway has left one behind.
    pub async fn put_connector(&self, name: &str, config: Props, target: Option<Target>) -> ApiResult<()> {
        let leftover = self.runtime.stores.configs.state().has_early_target(name);
        if target.is_some() || leftover {
            let target = Some(target.unwrap_or_default());
            self.append(&[ConfigRecord::Target { connector: name.to_owned(), target }]).await?;
        }
        self.write(&[ConfigRecord::Connector { name: name.to_owned(), config: Some(config) }]).await
    }

    pub async fn delete_connector(&self, name: &str) -> ApiResult<()> {
        // The other order would resume a paused connector if the second write failed.
        self.append(&[ConfigRecord::Connector { name: name.to_owned(), config: None }]).await?;
        self.write(&[ConfigRecord::Target { connector: name.to_owned(), target: None }]).await
    }

    pub async fn stop_connector(&self, name: &str) -> ApiResult<()> {
        self.write(&[
            ConfigRecord::Commit { connector: name.to_owned(), tasks: 0 },
            ConfigRecord::Target { connector: name.to_owned(), target: Some(Target::Stopped) },
        ])
        .await
    }

    pub async fn store_tasks(&self, TaskSet { connector, revision, tasks }: TaskSet) -> ApiResult<()> {
        let is_current = |stored: StoredConnector| stored.revision == revision && stored.target == Target::Started;
        if !self.connector(&connector).is_some_and(is_current) {
            return Err(ApiError::Rebalancing(format!("connector {connector} has changed since it made these tasks")));
        }
        let task = |(index, config)| ConfigRecord::Task { connector: connector.clone(), index, config };
        let records: Vec<_> = (0..).zip(tasks).map(task).collect();
        self.append(&records).await?;
        tracing::debug!("storing {} task configs of {connector:?}", records.len());
        self.write(&[ConfigRecord::Commit { connector, tasks: records.len() as u32 }]).await
    }

    /// Stores those of a dedicated node's connectors that are missing or differ. An empty config deletes one.
    pub async fn submit(&self, configs: BTreeMap<String, Props>) -> ApiResult<()> {
        let mut records = Vec::new();
        for (name, config) in configs {
            match self.connector(&name) {
                None if config.is_empty() => continue,
                Some(_) if config.is_empty() => {
                    tracing::info!("the file no longer asks for {name:?}, which is deleted");
                    self.delete_connector(&name).await?;
                    continue;
                }
                Some(stored) if *stored.config == config => continue,
                Some(_) => tracing::info!("the file's config of {name:?} replaces the stored one"),
                None if self.runtime.stores.configs.state().has_early_target(&name) => {
                    records.push(ConfigRecord::Target { connector: name.clone(), target: Some(Target::Started) });
                }
                None => {}
            }
            records.push(ConfigRecord::Connector { name, config: Some(config) });
        }
        self.write(&records).await
    }
}
