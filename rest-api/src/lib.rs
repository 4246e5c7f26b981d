//! Kafka Connect's REST API, and Tain's own routes beside it.
//!
//! A [`Server`](server::Server) owns the sockets and decides who may ask what. The routes behind it know a worker
//! only as the [`Worker`] trait, and speak in the JSON [`types`], which the [`Client`] reads back.

mod access;
mod client;
mod dashboard;
mod error;
mod forwarded;
mod lag_monitor;
mod limits;
mod mount;
pub mod open_files;
mod operations;
mod peer_http;
mod routes;
pub mod server;
pub mod types;
mod worker;

pub use client::{Client, ClientError, ClientTls, root_cause};
pub use error::{ApiError, ApiResult};
pub use forwarded::ForwardedApi;
pub use lag_monitor::{LagMonitor, LagSource};
pub use mount::{Flow, Mount};
pub use operations::{Operated, OperatedFlow, Operations};
pub use peer_http::{ClientTlsSource, PeerHttp};
pub use worker::{
    ConnectorReads, ConnectorWrites, Loggers, Monitoring, Overview, Peers, Plugins, Saved, Worker, WriteMode,
};

/// The Kafka release whose API this is. Tools read it from `GET /` and choose their features by it.
pub const KAFKA_VERSION: &str = "4.3.1";

/// The same cases on every run, so that a failure can be repeated.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(8083),
        failure_persistence: None,
        ..Default::default()
    }
}
