//! The figures that a running task gives to metrics, to the lag report and to its connector.

use std::sync::Arc;

use crate::metrics::Scrape;
use crate::problems::{Diagnosis, ProblemKind};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tain_kafka::{TopicId, TopicPartition};

/// A source of figures, given to [`crate::problems::Reporter::set_metrics`].
#[async_trait]
pub trait Measure: Send + Sync {
    /// Adds the figures of this moment to `scrape`.
    fn measure(&self, scrape: &mut Scrape);

    /// Where a task that copies partitions stands in each, right now.
    async fn progress(&self) -> Vec<PartitionProgress> {
        Vec::new()
    }
}

/// Where one partition stands. Workers send these to each other. Times are in milliseconds since the epoch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionProgress {
    pub source: TopicPartition,
    /// Of the topic that `position` is true of.
    pub source_id: Option<TopicId>,
    /// Empty where a transform picks the topic record by record.
    pub target: Arc<str>,
    pub state: PartitionState,
    /// The subject of the problem that blocks the partition.
    pub problem: Option<String>,
    /// Whether `tain.rate.limit.bytes` is what keeps it behind.
    #[serde(default)]
    pub rate_limited: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub padding: Option<Padding>,
    /// The next source offset to copy.
    pub position: Option<i64>,
    /// The timestamp of the record before `position`, if it was copied a moment ago.
    pub recent_timestamp: Option<i64>,
    /// The source's end as a fetch last showed it, and when that was.
    pub seen_end: Option<(i64, i64)>,
    pub records: u64,
    pub bytes: u64,
    #[serde(default)]
    pub batches: u64,
}

/// How far a copy has been brought towards the offset of the source's next record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Padding {
    /// The copy's end.
    pub at: i64,
    pub to: i64,
}

impl Padding {
    /// Rounded down, so that 100 means done.
    pub fn percent(self) -> i128 {
        (i128::from(self.at) * 100 / i128::from(self.to.max(1))).clamp(0, 100)
    }
}

impl std::fmt::Display for Padding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}%, at offset {} of {}", self.percent(), self.at, self.to)
    }
}

/// A connector's way to its running tasks, on whichever workers they are.
#[async_trait]
pub trait TaskReports: Send + Sync {
    /// Leaves out the tasks of a worker that does not answer.
    async fn collect(&self) -> Vec<TaskReport>;
}

/// What one task says of itself.
#[derive(Clone, Debug)]
pub struct TaskReport {
    pub task: u32,
    pub worker_id: String,
    /// Empty while the task starts, and once it has failed.
    pub partitions: Vec<PartitionProgress>,
    pub problems: Vec<ProblemKind>,
    /// Why each of its blocked partitions is.
    pub blocked: Vec<(TopicPartition, Diagnosis)>,
}

/// What a running task is doing with a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PartitionState {
    Opening,
    /// The copy is being brought to the offset of the source's first record.
    Padding,
    Copying,
    /// Copying, with small batches merged to catch up.
    Merging,
    Blocked,
    Paused,
}

impl PartitionState {
    pub fn is_moving(self) -> bool {
        matches!(self, Self::Copying | Self::Merging)
    }
}

impl std::fmt::Display for PartitionState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
