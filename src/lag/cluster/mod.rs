//! The lag of every source connector in the cluster, measured from any one worker.
//!
//! A running task says where it stands. For any other partition the stored offset does, so lag goes
//! on growing while a connector is paused, blocked or down.

mod connector;

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::future::join_all;
use tain_kafka::epoch_millis;
use tain_rest_api::types::{LagReport, Side};
use tain_rest_api::{LagMonitor, LagSource};

use self::connector::ConnectorWatch;
use crate::plugins;
use crate::worker::Observer;

struct ClusterLag {
    worker: Observer,
    watches: BTreeMap<String, ConnectorWatch>,
}

pub fn monitor_cluster(worker: Observer) -> LagMonitor {
    LagMonitor::new(ClusterLag { worker, watches: BTreeMap::new() })
}

#[async_trait]
impl LagSource for ClusterLag {
    async fn take(&mut self) -> LagReport {
        let mut connectors = self.worker.connectors();
        connectors.retain(|_, stored| plugins::copies_topics(&stored.config));
        self.watches.retain(|name, _| connectors.contains_key(name));
        for name in connectors.keys() {
            self.watches.entry(name.clone()).or_default();
        }
        let measurements = self.watches.values_mut().zip(&connectors);
        let measurements = measurements.map(|(watch, (name, stored))| watch.measure(&self.worker, name, stored));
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
