//! The lag of every source connector in the cluster, measured from any one worker.
//!
//! A running task says where it stands. For any other partition the stored offset does, so lag goes
//! on growing while a connector is paused, blocked or down.

mod connector;
mod jobs;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use tain_kafka::epoch_millis;
use tain_rest_api::types::{LagReport, Side};

use self::connector::ConnectorWatch;
pub(super) use self::jobs::JobProgress;
use super::connector_keys::CLASS;
use super::plugins;
use super::runtime::Runtime;
use crate::lag::Survey;
use crate::store::StoredConnector;

pub(super) struct ClusterLag {
    runtime: Arc<Runtime>,
    watches: BTreeMap<String, ConnectorWatch>,
}

impl ClusterLag {
    pub fn new(runtime: Arc<Runtime>) -> Self {
        Self { runtime, watches: BTreeMap::new() }
    }
}

#[async_trait]
impl Survey for ClusterLag {
    async fn take(&mut self) -> LagReport {
        let mut connectors = self.runtime.stores.configs.state().connectors().clone();
        connectors.retain(|_, stored| copies_topics(stored));
        self.watches.retain(|name, _| connectors.contains_key(name));
        for name in connectors.keys() {
            self.watches.entry(name.clone()).or_default();
        }
        let measurements = self.watches.values_mut().zip(&connectors);
        let measurements = measurements.map(|(watch, (name, stored))| watch.measure(&self.runtime, name, stored));
        let connectors: Vec<_> = join_all(measurements.collect::<Vec<_>>()).await.into_iter().flatten().collect();
        LagReport {
            at: epoch_millis(),
            source_error: connectors.iter().find_map(|connector| connector.source_error.clone()),
            target_error: connectors.iter().find_map(|connector| connector.target_error.clone()),
            connectors,
        }
    }

    fn restart(&mut self, _: Side) {
        self.watches.values_mut().for_each(ConnectorWatch::disconnect);
    }
}

fn copies_topics(stored: &StoredConnector) -> bool {
    let plugin = stored.config.get(CLASS.key()).and_then(|class| plugins::find(class));
    plugin.is_some_and(|plugin| plugin.class() == tain_mirror::source::CLASS)
}
