//! What the three connectors' metrics have in common.

mod window;

use tain_metrics::{Labels, Metric};

pub(crate) use self::window::{Rate, Times, TimesMetrics};
use crate::FlowSettings;

pub(crate) const HEARTBEAT_AGE: Metric =
    Metric::gauge("tain_heartbeat_age_seconds", "Age of the newest heartbeat that was emitted, or mirrored.");

/// The labels that start a `tain_` series of a connector. They have the lag exporter's names.
pub(crate) fn connector_labels(flow: &FlowSettings, connector: &str) -> Labels {
    let labels = Labels::default().with("connector", connector);
    labels.with("sourcecluster", &flow.source_alias).with("targetcluster", &flow.target_alias)
}

/// The labels that start a series of MirrorMaker's own.
pub(crate) fn java_labels(flow: &FlowSettings) -> Labels {
    Labels::default().with("source", &flow.source_alias).with("target", &flow.target_alias)
}

pub(crate) fn seconds_between(earlier: i64, later: i64) -> f64 {
    later.saturating_sub(earlier).max(0) as f64 / 1000.0
}

/// The four gauges that MirrorMaker has for a time: the last sample, `_min`, `_max` and `_avg`.
macro_rules! times_metrics {
    ($name:literal, $help:literal) => {
        $crate::metrics::TimesMetrics {
            last: tain_metrics::Metric::gauge($name, concat!($help, ": the last sample.")),
            min: tain_metrics::Metric::gauge(concat!($name, "_min"), concat!($help, ": the least of late.")),
            max: tain_metrics::Metric::gauge(concat!($name, "_max"), concat!($help, ": the most of late.")),
            avg: tain_metrics::Metric::gauge(concat!($name, "_avg"), concat!($help, ": the mean of late.")),
        }
    };
}
pub(crate) use times_metrics;
