//! What a comparison found.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tain_kafka::TopicPartition;

use crate::operations::admin::{Field, Orphan, RecordAuthor};
use crate::operations::equal_offsets::Equality;
use crate::operations::moves::SchemaReport;

#[derive(Debug, Serialize, Deserialize)]
pub struct VerifyReport {
    /// Records were compared, none differs, and none had to be left unchecked.
    pub clean: bool,
    pub partitions: Vec<VerifiedPartition>,
    /// The target's partitions that have been copied into the source, each seen as a source.
    pub opposite: Vec<VerifiedPartition>,
    /// Topics that were left out, since the file is not that of the connector which copies them.
    pub of_other_connectors: Vec<Arc<str>>,
    pub orphans: Vec<Orphan>,
    /// Where the flow copies schemas.
    pub schemas: Option<SchemaReport>,
}

impl VerifyReport {
    pub(super) fn new(partitions: Vec<VerifiedPartition>, opposite: Vec<VerifiedPartition>) -> Self {
        let all = || partitions.iter().chain(&opposite);
        let clean = all().all(VerifiedPartition::is_clean) && all().any(|report| report.tally.compared() > 0);
        Self { clean, partitions, opposite, of_other_connectors: Vec::new(), orphans: Vec::new(), schemas: None }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct VerifiedPartition {
    #[serde(flatten)]
    pub source: TopicPartition,
    pub target_topic: Option<Arc<str>>,
    #[serde(flatten)]
    pub tally: Tally,
    /// Why the comparison did not reach the partition's end.
    pub error: Option<String>,
    /// Only under `tain.offsets=same`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offsets: Option<VerifiedOffsets>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerifiedOffsets {
    pub state: Equality,
    /// The target offset at which equality ends, or which padding has reached.
    pub until: Option<i64>,
}

impl VerifiedPartition {
    pub fn is_clean(&self) -> bool {
        self.error.is_none()
            && self.tally.differences + self.tally.unchecked == 0
            && !self.tally.is_all_removed()
            && self.offsets.is_none_or(|it| it.state <= Equality::EndedAtFailback)
    }
}

/// Counts of records.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub matched: u64,
    pub differences: u64,
    pub first_difference: Option<Difference>,
    /// On the source, and dropped by a transform.
    pub filtered: u64,
    /// On the source, and taken from the target by its retention or compaction.
    pub removed_on_target: u64,
    /// On the source, and not to be copied, since a flow brought them there.
    pub echoes: u64,
    /// Written on the target by its own producers.
    pub local: u64,
    /// Copied there from elsewhere, copied twice, or since removed from the source.
    pub only_on_target: u64,
    /// On the source, in a range that the map does not cover and where the logs could not be lined up.
    pub unchecked: u64,
    /// On the target only to fill an offset, and not deleted or compacted away yet.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub filler: u64,
    /// The first target offset whose record has another on the source, or none, although offsets are to be equal.
    #[serde(skip)]
    pub(super) first_unequal: Option<i64>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Tally {
    pub fn compared(&self) -> u64 {
        self.matched + self.differences + self.filtered
    }

    /// No record differs, but the two logs are not one sequence of records either.
    pub(super) fn may_hide_last_values(&self) -> bool {
        self.differences == 0
            && self.removed_on_target + self.echoes + self.local + self.only_on_target + self.filler > 0
    }

    /// The source has records, and the target has kept the copy of none.
    pub fn is_all_removed(&self) -> bool {
        self.removed_on_target > 0 && self.matched + self.differences == 0
    }

    /// Counts a record on the target that is the copy of none that was compared.
    pub(super) fn count_unmatched(&mut self, author: RecordAuthor, is_filler: bool) {
        *match author {
            _ if is_filler => &mut self.filler,
            RecordAuthor::Local => &mut self.local,
            _ => &mut self.only_on_target,
        } += 1;
    }

    pub(super) fn note(&mut self, difference: Difference) {
        self.differences += 1;
        self.first_difference.get_or_insert(difference);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Difference {
    /// The record and its copy differ.
    Changed { source_offset: i64, target_offset: i64, field: Field },
    /// The target has no copy. The map may say where it was.
    Missing { source_offset: i64, target_offset: Option<i64> },
    /// The mirror has not got this far.
    Behind { source_offset: i64 },
    /// The target has a copy of a record that the source does not have.
    Extra { source_offset: i64, target_offset: i64 },
    /// A key of a compacted topic ends with different values. A log that has no record of it gives no offset.
    LastValue { source_offset: Option<i64>, target_offset: Option<i64> },
}
