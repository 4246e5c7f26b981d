//! Kafka Connect's REST API, and Tain's own routes beside it.
//!
//! The routes know a worker only as the [`Worker`] trait, and speak in the JSON [`types`].

mod error;
pub mod types;
mod worker;

pub use error::{ApiError, ApiResult};
pub use worker::{ConnectorReads, ConnectorWrites, Loggers, Overview, Plugins, Saved, Worker, WriteMode};

/// The Kafka release whose API this is. Tools read it from `GET /` and choose their features by it.
pub const KAFKA_VERSION: &str = "4.3.1";
