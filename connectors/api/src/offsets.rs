//! Where a task's positions are kept between runs.

use async_trait::async_trait;
use bytes::Bytes;

use crate::Failure;

/// A flat JSON object of strings, numbers and booleans.
pub type OffsetFields = serde_json::Map<String, serde_json::Value>;

/// Names one stream of a connector's source. The order of its fields does not matter.
pub type SourcePartition = OffsetFields;

/// A position in one [`SourcePartition`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredOffset {
    /// What Connect's offsets API shows, and what Java reads.
    pub fields: OffsetFields,
    /// The connector's own bytes, kept in a record header that Java ignores.
    /// An offset that Java or an operator wrote has none.
    pub provenance: Option<Bytes>,
}

/// One connector's offsets. A failed call may be repeated.
#[async_trait]
pub trait OffsetStore: Send + Sync {
    /// The offset of each partition, in order, including all that anyone committed before the call.
    async fn read(&self, partitions: &[SourcePartition]) -> Result<Vec<Option<StoredOffset>>, Failure>;

    /// Returns once Kafka has acknowledged every entry. `None` deletes an offset.
    async fn commit(&self, offsets: Vec<(SourcePartition, Option<StoredOffset>)>) -> Result<(), Failure>;
}
