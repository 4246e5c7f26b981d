//! Answers about connectors, from this worker's copies of the config and status topics.

use async_trait::async_trait;
use tain_connector::Props;
use tain_rest_api::types::{
    ConnectorInfo, ConnectorStatus, ConnectorType, PartitionOffset, TaskId, TaskInfo, TaskStatus,
};
use tain_rest_api::{ApiError, ApiResult, ConnectorReads};

use crate::cluster::Job;
use crate::plugins;
use crate::store::StoredConnector;
use crate::worker::Worker;
use crate::worker::connector_keys::CLASS;

#[async_trait]
impl ConnectorReads for Worker {
    fn connector_names(&self) -> ApiResult<Vec<String>> {
        Ok(self.started()?.stores.configs.state().connectors().keys().cloned().collect())
    }

    fn connector_info(&self, name: &str) -> ApiResult<ConnectorInfo> {
        Ok(info(name, &self.stored(name)?))
    }

    /// A status that has outlived its config is on its way out, and is left out.
    fn connector_status(&self, name: &str) -> ApiResult<ConnectorStatus> {
        let stores = &self.started()?.stores;
        let missing = || ApiError::NoStatus(name.to_owned());
        let stored = stores.configs.connector(name).ok_or_else(missing)?;
        let statuses = stores.statuses.state();
        let task = |id: TaskId| {
            Some(TaskStatus { id: id.task, status: statuses.job(&Job::Task(id.connector, id.task))?.clone() })
        };
        Ok(ConnectorStatus {
            name: name.to_owned(),
            connector: statuses.job(&Job::Connector(name.to_owned())).ok_or_else(missing)?.clone(),
            tasks: task_ids(name, &stored).filter_map(task).collect(),
            kind: kind(&stored.config),
        })
    }

    fn task_configs(&self, name: &str) -> ApiResult<Vec<TaskInfo>> {
        let stored = self.stored(name)?;
        Ok(task_ids(name, &stored).zip(stored.tasks.to_vec()).map(|(id, config)| TaskInfo { id, config }).collect())
    }

    fn active_topics(&self, name: &str) -> ApiResult<Vec<String>> {
        self.require_tracking()?;
        Ok(self.started()?.stores.statuses.state().topics().get(name).into_iter().flatten().cloned().collect())
    }

    async fn offsets(&self, name: &str) -> ApiResult<Vec<PartitionOffset>> {
        self.list_offsets(name).await
    }
}

impl Worker {
    pub(super) fn require_tracking(&self) -> ApiResult<()> {
        let refusal = || ApiError::Forbidden("Topic tracking is disabled.".to_owned());
        self.settings.tracks_topics.then_some(()).ok_or_else(refusal)
    }
}

pub(super) fn info(name: &str, stored: &StoredConnector) -> ConnectorInfo {
    let (config, tasks) = (Props::clone(&stored.config), task_ids(name, stored).collect());
    ConnectorInfo { name: name.to_owned(), config, tasks, kind: kind(&stored.config) }
}

fn task_ids(name: &str, stored: &StoredConnector) -> impl Iterator<Item = TaskId> {
    (0..).take(stored.tasks.len()).map(|task| TaskId { connector: name.to_owned(), task })
}

fn kind(config: &Props) -> ConnectorType {
    match config.get(CLASS.key()).and_then(|class| plugins::find(class)) {
        Some(_) => ConnectorType::Source,
        None => ConnectorType::Unknown,
    }
}
