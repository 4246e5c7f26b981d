//! The figures that a running task gives to metrics and to the lag report.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tain_kafka::{TopicId, TopicPartition};
use tain_metrics::Scrape;

/// A source of figures, given to [`crate::Reporter::set_figures`].
#[async_trait]
pub trait Measure: Send + Sync {
    /// Adds the figures of this moment to `scrape`.
    fn measure(&self, scrape: &mut Scrape);

    /// Where a task that copies partitions stands in each, right now.
    async fn progress(&self) -> Vec<Progress> {
        Vec::new()
    }
}

/// Where one partition stands. Workers send these to each other. Times are in milliseconds since the epoch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub source: TopicPartition,
    /// Of the topic that `position` is true of.
    pub source_id: Option<TopicId>,
    /// Empty where a transform picks the topic record by record.
    pub target: Arc<str>,
    /// The task's word for what the partition is doing.
    pub state: String,
    /// The subject of the problem that blocks the partition.
    pub problem: Option<String>,
    /// The next source offset to copy.
    pub position: Option<i64>,
    /// The timestamp of the record before `position`, if it was copied a moment ago.
    pub recent_timestamp: Option<i64>,
    /// The source's end as a fetch last showed it, and when that was.
    pub seen_end: Option<(i64, i64)>,
    pub records: u64,
    pub bytes: u64,
}
