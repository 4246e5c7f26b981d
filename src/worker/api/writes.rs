//! Requests that change connectors.

use async_trait::async_trait;
use tain_connector::config::ConfigError;
use tain_rest_api::types::{
    Config, ConfigPatch, ConnectorInfo, ConnectorStatus, InstanceStatus, PartitionOffset, RestartScope, State,
    TargetState, TaskId,
};
use tain_rest_api::{ApiError, ApiResult, ConnectorReads, ConnectorWrites, Saved, WriteMode};

use super::plugins::plugin_of;
use super::reads::info;
use crate::cluster::Job;
use crate::store::{Command, ConfigRecord, StoredConnector, Target};
use crate::worker::Worker;
use crate::worker::connector_keys::NAME;
use crate::worker::leader::Turn;
use crate::worker::runtime::Runtime;
use crate::worker::validation::check_online;

#[async_trait]
impl ConnectorWrites for Worker {
    async fn put_connector(&self, name: &str, config: Config, mode: WriteMode) -> ApiResult<Saved> {
        self.require_valid(&config).await?;
        let runtime = self.started()?;
        let turn = runtime.lead().await?;
        let before = turn.connector(name);
        let initial = match mode {
            WriteMode::Create { .. } if before.is_some() => return Err(ApiError::AlreadyExists(name.to_owned())),
            WriteMode::Create { initial_state } => initial_state.map(target),
            WriteMode::CreateOrReplace => None,
        };
        Ok(Saved { created: before.is_none(), info: save(&turn, name, config, initial).await? })
    }

    async fn patch_connector(&self, name: &str, patch: ConfigPatch) -> ApiResult<ConnectorInfo> {
        let runtime = self.started()?;
        let turn = runtime.lead().await?;
        let mut config = Config::clone(&self.stored(name)?.config);
        for (key, value) in patch {
            match value {
                Some(value) => config.insert(key, value),
                None => config.remove(&key),
            };
        }
        self.require_valid(&config).await?;
        if config.get(NAME.key()).is_some_and(|patched| patched != name) {
            return Err(ApiError::BadRequest(format!("The name of connector {name} cannot be changed")));
        }
        save(&turn, name, config, None).await
    }

    async fn delete_connector(&self, name: &str) -> ApiResult<()> {
        let runtime = &self.started()?;
        let turn = runtime.lead().await?;
        self.stored(name)?;
        turn.delete_connector(name).await?;
        tracing::info!("deleted connector {name:?}");
        drop(turn);
        if let Err(error) = forget_topics(runtime, name).await {
            tracing::warn!("the active topics of {name:?} stay listed for now: {error}");
        }
        Ok(())
    }

    async fn set_target_state(&self, name: &str, state: TargetState) -> ApiResult<()> {
        let runtime = &self.started()?;
        if state == TargetState::Stopped {
            let turn = runtime.lead().await?;
            known(runtime, name)?;
            return turn.stop_connector(name).await;
        }
        runtime.stores.configs.read_to_end().await?;
        known(runtime, name)?;
        let record = ConfigRecord::Target { connector: name.to_owned(), target: Some(target(state)) };
        Ok(runtime.stores.configs.write(&[record]).await?)
    }

    async fn restart_connector(&self, name: &str) -> ApiResult<()> {
        let runtime = &self.started()?;
        runtime.stores.configs.read_to_end().await?;
        known(runtime, name)?;
        runtime.restart(Job::Connector(name.to_owned())).await
    }

    async fn request_restart(&self, name: &str, scope: RestartScope) -> ApiResult<ConnectorStatus> {
        let runtime = &self.started()?;
        let turn = runtime.lead().await?;
        known(runtime, name)?;
        let mut status = self.connector_status(name)?;
        turn.write(&[ConfigRecord::Command(Command::Restart { connector: name.to_owned(), scope })]).await?;
        let tasks = status.tasks.iter_mut().map(|task| &mut task.status).filter(|_| scope.include_tasks);
        for instance in tasks.chain([&mut status.connector]) {
            if !scope.only_failed || instance.state == State::Failed {
                *instance = InstanceStatus { state: State::Restarting, trace: None, ..instance.clone() };
            }
        }
        Ok(status)
    }

    async fn restart_task(&self, task: &TaskId) -> ApiResult<()> {
        let runtime = &self.started()?;
        runtime.stores.configs.read_to_end().await?;
        if known(runtime, &task.connector)?.tasks.len() <= task.task as usize {
            return Err(ApiError::UnknownTask(task.clone()));
        }
        runtime.restart(Job::Task(task.connector.clone(), task.task)).await
    }

    async fn reset_active_topics(&self, name: &str) -> ApiResult<()> {
        self.require_tracking()?;
        if !self.settings.allows_tracking_reset {
            return Err(ApiError::Forbidden("Topic tracking reset is disabled.".to_owned()));
        }
        forget_topics(&*self.started()?, name).await
    }

    async fn alter_offsets(&self, name: &str, offsets: Vec<PartitionOffset>) -> ApiResult<()> {
        self.change_offsets(name, Some(offsets)).await
    }

    async fn reset_offsets(&self, name: &str) -> ApiResult<()> {
        self.change_offsets(name, None).await
    }
}

impl Worker {
    async fn require_valid(&self, config: &Config) -> ApiResult<()> {
        plugin_of(config)?;
        let errors: Vec<_> = check_online(&self.settings, config).await.iter().map(ConfigError::to_string).collect();
        if errors.is_empty() { Ok(()) } else { Err(ApiError::InvalidConfig(errors)) }
    }
}

/// The answer lists the tasks as they were, since the connector has yet to make new ones.
async fn save(turn: &Turn<'_>, name: &str, config: Config, initial: Option<Target>) -> ApiResult<ConnectorInfo> {
    let saved = StoredConnector { config: config.clone().into(), ..turn.connector(name).unwrap_or_default() };
    turn.put_connector(name, config, initial).await?;
    tracing::info!("stored a config for connector {name:?}");
    Ok(info(name, &saved))
}

async fn forget_topics(runtime: &Runtime, name: &str) -> ApiResult<()> {
    let tombstones = runtime.stores.statuses.state().topic_tombstones(name);
    Ok(runtime.stores.statuses.write(&tombstones).await?)
}

fn known(runtime: &Runtime, name: &str) -> ApiResult<StoredConnector> {
    runtime.stores.configs.connector(name).ok_or_else(|| ApiError::UnknownConnector(name.to_owned()))
}

fn target(state: TargetState) -> Target {
    match state {
        TargetState::Running => Target::Started,
        TargetState::Paused => Target::Paused,
        TargetState::Stopped => Target::Stopped,
    }
}
