//! What has happened to the data without stopping the copy.

use serde::Serialize;

/// Something that happened to the data, which copying has gone on from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Incident {
    pub kind: IncidentKind,
    pub message: String,
    /// How many offsets were never copied.
    #[serde(skip)]
    pub lost: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IncidentKind {
    DataLost,
    OffsetGone,
    Seek,
    SourceTruncated,
    TargetTruncated,
    TopicRecreated,
    BrokenInvariant,
}
