//! What the connectors' metrics have in common.

use tain_connector::metrics::{Labels, Metric};

use super::FlowSettings;

pub const HEARTBEAT_AGE: Metric =
    Metric::gauge("tain_heartbeat_age_seconds", "Age of the newest heartbeat that was emitted, or mirrored.");

/// The labels that start a `tain_` series of a connector. They have the lag exporter's names.
pub fn connector_labels(flow: &FlowSettings, connector: &str) -> Labels {
    let labels = Labels::default().with("connector", connector);
    labels.with("sourcecluster", &flow.source_alias).with("targetcluster", &flow.target_alias)
}

/// The labels that start a series of MirrorMaker's own.
pub fn java_labels(flow: &FlowSettings) -> Labels {
    Labels::default().with("source", &flow.source_alias).with("target", &flow.target_alias)
}

pub fn seconds_between(earlier: i64, later: i64) -> f64 {
    later.saturating_sub(earlier).max(0) as f64 / 1000.0
}
