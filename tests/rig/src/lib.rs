//! Starts real Kafka clusters and workers for the tests, the demo and the benchmark.
//!
//! The rig uses none of Tain's own crates, so that it judges them independently. Every call blocks, waits with a
//! deadline, and panics with the cause when it cannot do its job. `docs/internals/tests.md` is the guide.

mod admin;
mod audit;
mod browser;
mod client;
mod cluster;
mod connect;
mod events;
mod flow;
mod groups;
mod hosted;
mod http;
mod java;
pub mod judge;
mod kubernetes;
mod leftovers;
mod member;
mod network;
pub mod pki;
mod pod;
mod ports;
mod process;
mod producer;
mod properties;
mod proxy;
mod reader;
mod record;
mod requests;
mod scratch;
mod segment;
pub mod shared;
mod snapshot;
mod traffic;
mod wait;
mod worker;

pub use audit::{Audit, Sent};
pub use browser::{Browser, key};
pub use cluster::{Cluster, ClusterBuilder};
pub use connect::{states, steady_worker_settings, wait_for_states};
pub use events::events;
pub use flow::{Flow, worker_settings};
pub use hosted::{Hosted, Service};
pub use http::{Http, Reply};
pub use java::{Jars, Jvm, Version};
pub use kafka_protocol::ResponseError;
pub use kafka_protocol::messages::ApiKey;
pub use kubernetes::{Kubernetes, Namespace};
pub use member::Member;
pub use network::Host;
pub use pod::Pod;
pub use ports::free_port;
pub use process::{Output, Process, Signal, Usage, run};
pub use producer::Producer;
pub use properties::Properties;
pub use proxy::{Exchange, FETCH, Hits, PRODUCE, Proxy, Verdict};
pub use record::{Record, assert_same_records, numbered};
pub use scratch::{keeps_files, scratch_dir, scratch_file, unique};
pub use segment::{Batch, Codec};
pub use snapshot::Snapshot;
pub use traffic::Traffic;
pub use wait::{DEADLINE, eventually, retry, wait_for, wait_for_eq, wait_until};
pub use worker::Engine::{self, Java, Tain};
pub use worker::{Worker, tain, tain_binary};
