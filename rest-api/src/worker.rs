//! The worker, as the routes know it.
//!
//! The routes parse and check what needs no worker: JSON, names, null values and query flags. They
//! also forward, hide secrets and time requests out. A method that is not `async` answers from the
//! worker's memory, so a read never waits for a rebalance or a dead cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use tain_connector::metrics::Scrape;

use crate::types::{
    ClusterView, Clusters, Config, ConfigPatch, ConnectorInfo, ConnectorStatus, Health, InstanceReport, KeyDefinition,
    LagReport, Level, LoggerLevel, PartitionOffset, PluginInfo, RestartScope, Side, TargetState, TaskId, TaskInfo,
    Validation,
};
use crate::{ApiResult, Operated, PeerHttp};

/// Everything that the routes need. Implement the parts, and this follows.
pub trait Worker:
    ConnectorReads + ConnectorWrites + Plugins + Loggers + Overview + Peers + Monitoring + Operated
{
}

impl<T> Worker for T where
    T: ConnectorReads + ConnectorWrites + Plugins + Loggers + Overview + Peers + Monitoring + Operated
{
}

/// An unknown connector is [`ConnectorNotFound`](crate::ApiError::ConnectorNotFound) unless noted.
#[async_trait]
pub trait ConnectorReads {
    fn connector_names(&self) -> ApiResult<Vec<String>>;

    fn connector_info(&self, name: &str) -> ApiResult<ConnectorInfo>;

    /// From the status topic alone: [`NoStatus`](crate::ApiError::NoStatus) without a record.
    fn connector_status(&self, name: &str) -> ApiResult<ConnectorStatus>;

    /// In order of id.
    fn task_configs(&self, name: &str) -> ApiResult<Vec<TaskInfo>>;

    /// Empty for an unknown connector; [`Forbidden`](crate::ApiError::Forbidden) with tracking off.
    fn active_topics(&self, name: &str) -> ApiResult<Vec<String>>;

    /// The committed offsets.
    async fn offsets(&self, name: &str) -> ApiResult<Vec<PartitionOffset>>;
}

/// Each call returns once its change is in Kafka and in this worker's own view.
///
/// A worker that is not the leader, or the owner where the owner must act, changes nothing and
/// answers [`Elsewhere`](crate::ApiError::Elsewhere), or
/// [`Rebalancing`](crate::ApiError::Rebalancing) when it knows of none. A call runs to its end even
/// if the client hangs up.
#[async_trait]
pub trait ConnectorWrites {
    /// `config` holds `name`, equal to the argument. Validation comes before "already exists".
    async fn put_connector(&self, name: &str, config: Config, mode: WriteMode) -> ApiResult<Saved>;

    /// Merges `patch` into the stored config, then validates the result.
    async fn patch_connector(&self, name: &str, patch: ConfigPatch) -> ApiResult<ConnectorInfo>;

    async fn delete_connector(&self, name: &str) -> ApiResult<()>;

    /// Pause, resume and stop. These and the restarts answer
    /// [`UnknownConnector`](crate::ApiError::UnknownConnector).
    async fn set_target_state(&self, name: &str, state: TargetState) -> ApiResult<()>;

    /// Restarts the connector instance alone, on its owner, and waits for the start.
    async fn restart_connector(&self, name: &str) -> ApiResult<()>;

    /// Asks the cluster for a restart, and shows the chosen instances as `RESTARTING`.
    async fn request_restart(&self, name: &str, scope: RestartScope) -> ApiResult<ConnectorStatus>;

    async fn restart_task(&self, task: &TaskId) -> ApiResult<()>;

    /// Succeeds for an unknown connector.
    async fn reset_active_topics(&self, name: &str) -> ApiResult<()>;

    /// `offsets` is not empty, and its objects are flat. An entry that the connector refuses is a
    /// [`BadRequest`](crate::ApiError::BadRequest).
    async fn alter_offsets(&self, name: &str, offsets: Vec<PartitionOffset>) -> ApiResult<()>;

    async fn reset_offsets(&self, name: &str) -> ApiResult<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    /// Fails with [`AlreadyExists`](crate::ApiError::AlreadyExists) if the connector does.
    Create {
        initial_state: Option<TargetState>,
    },
    CreateOrReplace,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saved {
    pub created: bool,
    pub info: ConnectorInfo,
}

/// A plugin is named by its full class, its simple name or its alias.
#[async_trait]
pub trait Plugins {
    /// Every kind of plugin, in any order.
    fn plugins(&self) -> Vec<PluginInfo>;

    /// The plugin's keys and then, for a connector, the common ones. `None` for an unknown name.
    fn plugin_definitions(&self, plugin: &str) -> Option<Vec<KeyDefinition>>;

    /// `config` holds `connector.class`. Only [`UnknownClass`](crate::ApiError::UnknownClass) is an
    /// error: all other faults go inside the result.
    async fn validate(&self, config: Config) -> ApiResult<Validation>;
}

#[async_trait]
pub trait Loggers {
    /// The loggers that have a level of their own, `root` among them.
    fn loggers(&self) -> BTreeMap<String, LoggerLevel>;

    /// The level in force for a known logger, its own or inherited.
    fn logger(&self, name: &str) -> Option<LoggerLevel>;

    /// Sets the level in this process for every logger that `prefix` starts, and names them.
    fn set_level(&self, prefix: &str, level: Level) -> Vec<String>;

    /// Sets it on every worker, through the config topic.
    async fn set_cluster_level(&self, prefix: &str, level: Level) -> ApiResult<()>;
}

#[async_trait]
pub trait Overview {
    /// [`Unavailable`](crate::ApiError::Unavailable) until the worker has reached Kafka.
    fn kafka_cluster_id(&self) -> ApiResult<String>;

    /// A worker that stands by is healthy, and its message says why it does.
    fn health(&self) -> Health;

    fn cluster(&self) -> ClusterView;

    /// The instances that run on this worker: one connector's, or all. The routes ask the other
    /// members of [`Self::cluster`] for theirs.
    fn local_reports(&self, connector: Option<&str>) -> Vec<InstanceReport>;

    /// Puts a read-only question to a connector's plugin, wherever the connector runs.
    async fn query(&self, connector: &str, collection: &str, item: Option<&str>) -> ApiResult<serde_json::Value>;
}

#[async_trait]
pub trait Peers {
    /// Has the [`ForwardedApi`](crate::ForwardedApi) of the member at `url` answer, in a call that no one else can
    /// read, alter or repeat.
    async fn call_api(&self, http: &PeerHttp, url: &str, request: &[u8]) -> Result<Vec<u8>, String>;
}

/// Lag and metrics. The lag exporter implements this part alone.
#[async_trait]
pub trait Monitoring: Send + Sync + 'static {
    /// For the whole cluster. Where a Kafka cluster does not answer, it has the last figures.
    async fn lag(&self) -> ApiResult<Arc<LagReport>>;

    /// The two clusters, where they are known without a connector.
    fn clusters(&self) -> Option<Clusters> {
        None
    }

    /// Has the next measurement read that cluster afresh, on new connections.
    fn restart_reader(&self, side: Side);

    /// Adds the metrics of what runs here. Those of [`Self::lag`] are not among them.
    fn measure(&self, scrape: &mut Scrape);
}
