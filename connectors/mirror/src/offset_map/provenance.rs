//! The header on a Connect offset, which says what the offset was true of.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tain_kafka::TopicId;
use uuid::Uuid;

use super::MapError;
use super::records::{newer_version, versioned};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Provenance {
    pub source_id: Option<TopicId>,
    pub target_id: Option<TopicId>,
    /// The leader epoch of the last source batch that the offset covers, or -1.
    pub source_epoch: i32,
    /// The target offset after the last copy, where that is known.
    pub target_offset: Option<i64>,
    /// The last seek that was obeyed.
    pub seek: Option<Uuid>,
}

impl Provenance {
    pub fn encode(&self) -> Bytes {
        versioned(self).into()
    }

    /// A header that is not ours counts as none.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, MapError> {
        match newer_version(bytes) {
            Some(version) => Err(MapError::NewerFormat { place: "the stored offset".to_owned(), version }),
            None => Ok(serde_json::from_slice(bytes).ok()),
        }
    }
}
