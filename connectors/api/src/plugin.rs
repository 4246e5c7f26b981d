//! A connector class: its settings, and how to build its connector and its tasks.

use async_trait::async_trait;

use crate::config::{ConfigDef, ConfigError};
use crate::{Connector, Failure, OffsetFields, Props, SourcePartition, StoredOffset, TargetCluster, Task};

/// One value per class lives for the whole process, so it may hold what its tasks share.
/// Every config that it is given has had its `${provider:...}` references resolved.
#[async_trait]
pub trait Plugin: Send + Sync {
    /// The Java class that this stands in for, as `connector.class` names it.
    fn class(&self) -> &'static str;

    /// Stored as `task.class` in each task config, where a Java worker needs it.
    fn task_class(&self) -> &'static str;

    /// The connector's own keys, without those that every connector has.
    fn definitions(&self) -> ConfigDef;

    /// What is wrong with `config` beyond what the definitions catch, such as keys that conflict.
    fn validate(&self, config: &Props) -> Vec<ConfigError>;

    /// The cluster that `config` names for the tasks to write to. With none, they write to the worker's.
    fn target(&self, _config: &Props) -> Option<TargetCluster> {
        None
    }

    /// Whether its tasks use [`crate::TaskContext::exactly_once`] under this config.
    fn supports_exactly_once(&self, _config: &Props) -> bool {
        false
    }

    /// Checks an offset that an operator wants to store. Deleting one is always allowed.
    fn check_offset(&self, partition: &SourcePartition, offset: &OffsetFields) -> Result<(), Failure>;

    /// Whether a stored offset only holds a partition's place until its first record. Java would have none to list.
    fn is_placeholder(&self, _offset: &StoredOffset) -> bool {
        false
    }

    /// Task config keys that a running task follows through [`crate::TaskContext::config`].
    /// A change to any other key restarts the task.
    fn live_task_keys(&self) -> &'static [&'static str] {
        &[]
    }

    /// Does no I/O: the work starts in [`Connector::run`].
    fn connector(&self, config: &Props) -> Result<Box<dyn Connector>, Failure>;

    /// Does no I/O: the work starts in [`Task::run`].
    fn task(&self, config: &Props) -> Result<Box<dyn Task>, Failure>;

    /// Answers a read-only question about one connector, on any worker, whoever runs it.
    async fn query(&self, _config: &Props, query: &Query) -> Result<serde_json::Value, QueryError> {
        Err(QueryError::NotFound(format!("{} has no {}", self.class(), query.collection)))
    }
}

/// A question such as "the item `billing` of the collection `groups`".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub collection: String,
    /// `None` asks for the whole collection.
    pub item: Option<String>,
}

/// Why a [`Query`] has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QueryError {
    /// There is no such collection or item. The text says which.
    #[error("{0}")]
    NotFound(String),
    /// What holds the answer cannot be read now.
    #[error(transparent)]
    Failed(#[from] Failure),
}
