//! What the caller gives the engine.

use std::sync::Arc;
use std::time::Duration;

use tain_connector::problems::Reporter;
use tain_connector::{Destinations, ExactlyOnce, Lease, OffsetStore, Pipeline};
use tain_kafka::{Budget, ClientSettings, TopicPartition};

use super::purpose::Purpose;
use crate::flow::SourceSettings;
use crate::state::map::Owner;

pub struct CopyOptions {
    pub settings: SourceSettings,
    pub purpose: Arc<dyn Purpose>,
    /// The connector whose claims these are. Without one, the engine waits for no other connector.
    pub owner: Option<Owner>,
    /// Tells the owner's engines apart.
    pub task: u32,
    pub lease: Lease,
    pub offsets: Arc<dyn OffsetStore>,
    pub commit_interval: Duration,
    /// For the client that writes the batches.
    pub producer: ClientSettings,
    pub exactly_once: Option<ExactlyOnce>,
    pub pipeline: Arc<dyn Pipeline>,
    /// Whoever creates and tracks the topics that a transform names, if anyone does.
    pub destinations: Option<Arc<dyn Destinations>>,
    pub budget: Budget,
    pub reporter: Reporter,
}

/// One engine's part of a flow.
#[derive(Clone, Default)]
pub struct Share {
    pub partitions: Vec<TopicPartition>,
    pub bytes_per_second: Option<u64>,
}
