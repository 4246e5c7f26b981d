//! What each of the jobs on a flow's topics works with.

use std::sync::Arc;

use tain_connector::problems::Reporter;
use tain_connector::{Lease, Pipeline};
use tain_kafka::{Client, LogRecord, Metadata};

use super::applied_configs::AppliedConfigStore;
use super::discovered::DiscoveredTopics;
use crate::flow::SourceSettings;
use crate::state::loops::FeedVerdict;
use crate::state::map::{Feed, MapError, MapState, MapTopic};
use crate::state::origins::ClusterMaps;

/// The records that say where the feeds' records come from, given the map topic and the source's listing.
pub type LineageChanges = fn(&SourceSettings, &MapState, &[(Feed, FeedVerdict)], &Metadata) -> Vec<LogRecord>;

pub(super) struct TopicContext {
    pub settings: SourceSettings,
    pub source: Client,
    pub target: Client,
    pub map: Arc<MapTopic>,
    pub source_maps: Arc<ClusterMaps>,
    pub applied_configs: AppliedConfigStore,
    pub discovered: Arc<DiscoveredTopics>,
    pub pipeline: Arc<dyn Pipeline>,
    pub worker_topics: Arc<Metadata>,
    pub lineages: LineageChanges,
    pub lease: Lease,
    pub reporter: Reporter,
}

impl TopicContext {
    /// Comes before each write: waits for the lease, and brings the failover marks up to date.
    pub async fn prepare_to_write(&self) -> Result<(), MapError> {
        self.lease.clone().acquired().await;
        self.map.catch_up().await
    }

    /// Whether a failover has taken the source topic, which leaves its copy to the target's users.
    pub fn is_marked(&self, topic: &str) -> bool {
        self.map.state().is_stopped(&topic.into())
    }
}
