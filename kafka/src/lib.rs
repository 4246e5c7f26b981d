//! A Kafka client that moves record batches without opening them.
//!
//! A [`Client`] finds a cluster's brokers and makes the [`admin`] calls. For copying, a [`reader::Reader`] and a
//! [`writer::Writer`] decide what to send, [`Links`] sends it, and a [`Budget`] bounds the bytes between them.
//! A [`LogReader`] reads one partition. A [`LogFollower`] and [`Client::append`] serve the small topics that hold state.
//! A [`TopicReader`] and a [`TopicWriter`] do so for those of many partitions.

pub mod admin;
pub mod batch;
mod budget;
mod client;
mod clock;
mod connection;
mod dns;
mod error;
mod features;
mod inline;
mod links;
mod liveness;
mod log;
mod metadata;
mod partition;
pub mod reader;
mod sasl;
#[cfg(test)]
mod scripted;
pub mod settings;
pub mod tls;
mod transaction;
mod trouble;
pub mod writer;

pub use budget::{Budget, Reservation};
pub use client::Client;
pub use clock::epoch_millis;
pub use connection::Connection;
pub use error::{Error, ErrorCode, Result};
pub use features::Feature;
pub use inline::without_yielding;
pub use links::Links;
pub use log::{
    Digest, LogFollower, LogNews, LogReader, LogRecord, NewRecord, Page, RecordVisitor, RewriteFilter, TopicReader,
    TopicWriter, Unwritten, WriterIdentity,
};
pub use metadata::{Broker, BrokerId, Metadata, PartitionMetadata, TopicMetadata};
pub use partition::{TopicId, TopicPartition, partition_for_key};
pub use sasl::BearerTokens;
pub use settings::{ClientSettings, SettingsError};
pub use transaction::TransactionalProducer;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(9092), failure_persistence: None, ..Config::default() }
}
