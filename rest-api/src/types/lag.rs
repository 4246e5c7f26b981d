//! How far behind the copies are. Times are in milliseconds since the epoch, and null is "not known".

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Problem, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub enum Side {
    Source,
    Target,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LagReport {
    /// When the measurement ended.
    pub at: i64,
    /// Why some source could not be measured.
    pub source_error: Option<String>,
    /// Why some stored positions could not be read.
    pub target_error: Option<String>,
    /// The source connectors, by name.
    pub connectors: Vec<ConnectorLag>,
}

impl LagReport {
    pub(crate) fn error(&self, side: Side) -> Option<&String> {
        match side {
            Side::Source => self.source_error.as_ref(),
            Side::Target => self.target_error.as_ref(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Clusters {
    /// The alias.
    pub source: String,
    pub target: String,
    pub source_servers: String,
    pub target_servers: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ConnectorLag {
    pub name: String,
    #[serde(flatten)]
    pub clusters: Clusters,
    pub state: Option<State>,
    /// While it is set, some figures are the last known ones.
    pub source_error: Option<String>,
    pub target_error: Option<String>,
    /// When the tasks gave their positions and counts.
    pub positions_at: Option<i64>,
    /// By topic and number.
    pub partitions: Vec<PartitionLag>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PartitionLag {
    /// Its name on the source.
    pub topic: String,
    pub partition: i32,
    pub target_topic: Option<String>,
    /// `copying`, `merging`, `opening`, `padding`, `blocked`, `paused`, `stopped`, `down`, or in the exporter `unknown`.
    pub state: String,
    /// Whether `tain.rate.limit.bytes` is what keeps it behind.
    #[serde(default)]
    pub rate_limited: bool,
    /// While the copy is brought to the source's first offset, under `tain.offsets=same`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub padding: Option<PaddingProgress>,
    pub task: Option<u32>,
    pub worker_id: Option<String>,
    /// The next source offset to copy.
    pub position: Option<i64>,
    pub position_at: Option<i64>,
    /// The source's high watermark.
    pub end: Option<i64>,
    pub end_at: Option<i64>,
    /// In offsets.
    pub lag: Option<i64>,
    /// The age, at `end_at`, of the oldest record that is not copied.
    pub lag_seconds: Option<f64>,
    /// Acknowledged since the partition came to its task.
    pub records: Option<u64>,
    pub bytes: Option<u64>,
    /// What blocks it.
    pub problem: Option<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PaddingProgress {
    /// The copy's end.
    pub at: i64,
    /// The offset of the next record to copy.
    pub to: i64,
}
