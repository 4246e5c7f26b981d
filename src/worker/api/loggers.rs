//! Log levels, which all workers of a process share.

use std::collections::BTreeMap;

use async_trait::async_trait;
use tain_rest_api::types::{Level, LoggerLevel};
use tain_rest_api::{ApiResult, Loggers};

use crate::logging::{self, Logger};
use crate::store::{Command, ConfigRecord};
use crate::worker::Worker;

#[async_trait]
impl Loggers for Worker {
    fn loggers(&self) -> BTreeMap<String, LoggerLevel> {
        logging::levels().loggers().iter().map(|(name, logger)| (name.clone(), describe(logger))).collect()
    }

    fn logger(&self, name: &str) -> Option<LoggerLevel> {
        logging::levels().inherited(name).map(describe)
    }

    fn set_level(&self, prefix: &str, level: Level) -> Vec<String> {
        logging::set_level(prefix, level)
    }

    async fn set_cluster_level(&self, prefix: &str, level: Level) -> ApiResult<()> {
        let record = ConfigRecord::Command(Command::SetLevel { logger: prefix.to_owned(), level });
        Ok(self.started()?.stores.configs.write(&[record]).await?)
    }
}

fn describe(logger: &Logger) -> LoggerLevel {
    LoggerLevel { level: logger.level, last_modified: logger.modified.map(i64::unsigned_abs) }
}
