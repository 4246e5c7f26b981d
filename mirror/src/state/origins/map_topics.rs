//! Lets the connectors and tasks of one process share one reading of each map topic.

use std::sync::{Arc, LazyLock};

use tain_connector::config::ConfigError;
use tain_kafka::Client;

use super::maps::ClusterMaps;
use super::readers::SharedReaders;
use crate::flow::{ClientKind, FlowSettings, Side};
use crate::state::map::MapTopic;

/// Clones refer to the same state.
#[derive(Clone, Default)]
pub struct MapTopics {
    maps: SharedReaders<MapTopic>,
    clusters: SharedReaders<ClusterMaps>,
}

impl MapTopics {
    /// What the plugins of this process use.
    pub fn of_process() -> Self {
        static SHARED: LazyLock<MapTopics> = LazyLock::new(MapTopics::default);
        SHARED.clone()
    }

    /// The flow's map topic, which a process reads once however many tasks use it.
    pub fn map(&self, flow: &FlowSettings) -> Result<Arc<MapTopic>, ConfigError> {
        let (settings, topic) = (flow.client(Side::Target, ClientKind::Admin, "offset-map")?, flow.map_topic());
        let follow = |settings| MapTopic::follow(Client::new(&flow.target_alias, settings), &topic);
        let map = self.maps.get(settings, &topic, follow);
        map.keep_fresh();
        Ok(map)
    }

    /// Any map topic on the cluster of `client`.
    pub(crate) fn map_on(&self, client: &Client, topic: &str) -> Arc<MapTopic> {
        self.maps.get(client.settings().clone(), topic, |_| MapTopic::follow(client.clone(), topic))
    }

    /// Every map topic on one of the flow's clusters.
    pub fn cluster_maps(&self, flow: &FlowSettings, side: Side) -> Result<Arc<ClusterMaps>, ConfigError> {
        let settings = flow.client(side, ClientKind::Admin, "origins")?;
        let start = |settings| ClusterMaps::new(Client::new(flow.alias(side), settings), self.clone());
        Ok(self.clusters.get(settings, "", start))
    }
}
