//! Reading, altering and resetting a connector's offsets (KIP-875).

use std::sync::Arc;
use std::time::Duration;

use tain_connector::{Failure, Props, StoredOffset};
use tain_rest_api::types::PartitionOffset;
use tain_rest_api::{ApiError, ApiResult};
use tokio::time::timeout;

use super::plugins::plugin_of;
use crate::cluster::Job;
use crate::store::{StatusState, Target, Transactor};
use crate::worker::Worker;
use crate::worker::offsets::{Change, ConnectorOffsets};
use crate::worker::runtime::Runtime;
use crate::worker::validation::parse_resolved;

/// How long a read waits for Kafka before it answers from memory.
const READ_PATIENCE: Duration = Duration::from_secs(5);
/// On top of the time that a task may take to stop. It outlasts the removal of a dead worker's statuses.
const STOP_PATIENCE: Duration = Duration::from_secs(20);

impl Worker {
    pub(super) async fn list_offsets(&self, name: &str) -> ApiResult<Vec<PartitionOffset>> {
        let config = self.stored(name)?.config;
        let (offsets, plugin) = (self.offsets_of(name, &config)?, plugin_of(&config).ok());
        let fault = match timeout(READ_PATIENCE, offsets.refresh()).await {
            Ok(outcome) => outcome.err().map(|error| error.to_string()),
            Err(_) => Some(format!("Kafka did not answer within {} seconds", READ_PATIENCE.as_secs())),
        };
        let fault = fault.inspect(|fault| tracing::warn!("the latest offsets of {name:?} may be missing: {fault}"));
        let listed = offsets.list().ok_or_else(|| ApiError::Internal(fault.unwrap_or_default()))?;
        Ok(listed
            .into_iter()
            .filter(|(_, offset)| !plugin.is_some_and(|plugin| plugin.is_placeholder(offset)))
            .map(|(partition, offset)| PartitionOffset { partition, offset: Some(offset.fields) })
            .collect())
    }

    /// No `changes` deletes every offset.
    pub(super) async fn change_offsets(&self, name: &str, changes: Option<Vec<PartitionOffset>>) -> ApiResult<()> {
        let runtime = &self.started()?;
        // The wait for the tasks takes no turn, which would hold up every other connector.
        let turn = runtime.lead().await?;
        self.stopped_config(name)?;
        drop(turn);
        tasks_gone(runtime, name).await?;
        if self.settings.exactly_once.covers_tasks() {
            runtime.fence(name).await?;
        }

        let _turn = runtime.lead().await?;
        let config = self.stopped_config(name)?;
        let offsets = self.offsets_of(name, &config)?;
        let changes = match changes {
            Some(changes) => checked(&config, changes)?,
            None => {
                offsets.refresh().await?;
                offsets.list().into_iter().flatten().map(|(partition, _)| (partition, None)).collect()
            }
        };
        offsets.store(&changes, self.transactor_of(name, &config).await?.as_ref()).await?;
        tracing::info!("changed {} offsets of connector {name:?} on request", changes.len());
        Ok(())
    }

    /// Under exactly-once, a change is made in the name of the connector's first task.
    async fn transactor_of(&self, name: &str, raw: &Props) -> ApiResult<Option<Transactor>> {
        if !self.settings.exactly_once.covers_tasks() {
            return Ok(None);
        }
        let runtime = &self.started()?;
        let producer = runtime.client(runtime.clients_of(raw).await?.producer);
        let transactor = Transactor::new(producer, &runtime.transactional_id(name, 0));
        transactor.take_id().await?;
        Ok(Some(transactor))
    }

    fn stopped_config(&self, name: &str) -> ApiResult<Arc<Props>> {
        let stored = self.stored(name)?;
        let is_stopped = stored.target == Target::Stopped && stored.tasks.is_empty();
        is_stopped.then_some(stored.config).ok_or_else(|| ApiError::NotStopped(name.to_owned()))
    }

    fn offsets_of(&self, name: &str, raw: &Props) -> ApiResult<ConnectorOffsets> {
        let runtime = &self.started()?;
        let offsets = parse_resolved(&self.settings, raw, |config| ConnectorOffsets::new(runtime, name, &config.props));
        offsets.map_err(|error| ApiError::Internal(error.hidden().to_string()))
    }
}

/// A stopping task commits once more, which would undo the change. Its status goes after that commit.
async fn tasks_gone(runtime: &Runtime, name: &str) -> ApiResult<()> {
    let is_task = |job: &Job| matches!(job, Job::Task(connector, _) if connector == name);
    let (mut statuses, mut jobs) = (runtime.stores.statuses.watch(), runtime.jobs.subscribe());
    let gone = async {
        jobs.wait_for(|jobs| !jobs.keys().any(is_task)).await.map(drop)?;
        statuses.wait_for(|statuses: &StatusState| !statuses.jobs().any(is_task)).await.map(drop)
    };
    match timeout(runtime.settings.stop_timeout.saturating_add(STOP_PATIENCE), gone).await {
        Ok(Ok(())) => Ok(()),
        _ => Err(ApiError::Rebalancing(format!("the tasks of connector {name} are still stopping"))),
    }
}

/// An operator's offset has no provenance, and so is obeyed as it is.
fn checked(config: &Props, changes: Vec<PartitionOffset>) -> ApiResult<Vec<Change>> {
    let plugin = plugin_of(config)?;
    let check = |PartitionOffset { partition, offset }| {
        if let Some(fields) = &offset {
            plugin.check_offset(&partition, fields)?;
        }
        Ok((partition, offset.map(|fields| StoredOffset { fields, provenance: None })))
    };
    let checked: Result<_, Failure> = changes.into_iter().map(check).collect();
    checked.map_err(|failure| ApiError::BadRequest(failure.to_string()))
}
