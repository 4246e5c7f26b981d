//! The worker as the REST routes know it.

mod loggers;
mod monitoring;
mod offsets;
mod overview;
mod peers;
mod plugins;
mod reads;
mod writes;

use std::sync::Arc;

use tain_rest_api::{ApiError, ApiResult};

use super::Worker;
use super::runtime::Runtime;
use crate::store::StoredConnector;

impl Worker {
    fn started(&self) -> ApiResult<Arc<Runtime>> {
        self.runtime().ok_or_else(|| ApiError::Unavailable(self.progress()))
    }

    /// What keeps the worker from starting.
    fn progress(&self) -> String {
        match self.obstacles.problems().first() {
            Some(obstacle) => {
                format!("Worker is still starting up: {}: {}", obstacle.subject, obstacle.diagnosis.cause)
            }
            None => "Worker is still starting up.".to_owned(),
        }
    }

    fn stored(&self, name: &str) -> ApiResult<StoredConnector> {
        self.started()?.stores.configs.connector(name).ok_or_else(|| ApiError::ConnectorNotFound(name.to_owned()))
    }
}
