//! The lag exporter alone. It watches Tain or Java's MirrorMaker, and writes to neither cluster.

mod measurement;
mod offsets;
mod settings;
mod spring;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tain_connector::metrics::Scrape;
use tain_rest_api::types::{Clusters, LagReport, Side};
use tain_rest_api::{ApiResult, LagMonitor, Monitoring};

use self::measurement::OutsideLag;
pub use self::settings::{Settings, is_exporters, unused_keys};

/// So that there are last figures, and a line in the log, even if no one has asked.
const UNASKED_EVERY: Duration = Duration::from_secs(30);

pub struct Exporter {
    clusters: Clusters,
    monitor: LagMonitor,
}

impl Exporter {
    pub fn new(settings: Settings) -> Self {
        Self { clusters: settings.clusters.clone(), monitor: LagMonitor::new(OutsideLag::new(Arc::new(settings))) }
    }

    pub async fn keep_measuring(&self) {
        loop {
            if let Err(error) = self.monitor.report().await {
                tracing::warn!("{error}");
            }
            tokio::time::sleep(UNASKED_EVERY).await;
        }
    }
}

#[async_trait]
impl Monitoring for Exporter {
    async fn lag(&self) -> ApiResult<Arc<LagReport>> {
        self.monitor.report().await
    }

    fn clusters(&self) -> Option<Clusters> {
        Some(self.clusters.clone())
    }

    fn restart_reader(&self, side: Side) {
        self.monitor.restart(side);
    }

    /// Nothing runs here but the measurement.
    fn measure(&self, _: &mut Scrape) {}
}
