//! A heartbeat task's metric.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use tain_connector::metrics::{Labels, Scrape};
use tain_connector::{Measure, TaskContext};
use tain_kafka::epoch_millis;
use tain_mirror::flow::{FlowSettings, HEARTBEAT_AGE, HEARTBEATS_TOPIC, connector_labels, seconds_between};

pub(super) struct HeartbeatMetrics {
    labels: Labels,
    /// Until the first heartbeat, when the task started.
    emitted_at: AtomicI64,
}

impl HeartbeatMetrics {
    pub fn register(flow: &FlowSettings, context: &TaskContext) -> Arc<Self> {
        let labels =
            connector_labels(flow, &context.connector).with("stage", "emitted").with("topic", HEARTBEATS_TOPIC);
        let metrics = Arc::new(Self { labels, emitted_at: epoch_millis().into() });
        context.reporter.set_metrics(metrics.clone());
        metrics
    }

    pub fn emitted(&self) {
        self.emitted_at.store(epoch_millis(), Ordering::Relaxed);
    }
}

impl Measure for HeartbeatMetrics {
    fn measure(&self, scrape: &mut Scrape) {
        let age = seconds_between(self.emitted_at.load(Ordering::Relaxed), epoch_millis());
        scrape.add(&HEARTBEAT_AGE, &self.labels, age);
    }
}
