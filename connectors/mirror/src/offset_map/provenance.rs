//! The header on a Connect offset, which says what the offset was true of.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tain_kafka::TopicId;
use tain_kafka::batch::Header;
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landmark: Option<Landmark>,
}

/// A recent batch of ours on the target. While the log holds it, it holds every copy before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landmark {
    pub offset: i64,
    /// The target's, as last heard of. A produce's reply does not give it, so the batch may be of a later one.
    pub leader_epoch: i32,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub sequence: i32,
}

impl Landmark {
    pub fn of(header: &Header) -> Self {
        let Header { base_offset: offset, leader_epoch, producer, sequence, .. } = *header;
        Self { offset, leader_epoch, producer_id: producer.id, producer_epoch: producer.epoch, sequence }
    }

    pub fn is(&self, header: &Header) -> bool {
        *self == Self { leader_epoch: self.leader_epoch, ..Self::of(header) }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_has_fixed_bytes_with_a_landmark_and_without() {
        let head = r#"{"version":1,"source_id":null,"target_id":null,"source_epoch":3,"target_offset":40,"seek":null"#;
        let landmark = Landmark { offset: 30, leader_epoch: 2, producer_id: 7, producer_epoch: 1, sequence: 20 };
        let tail = r#","landmark":{"offset":30,"leader_epoch":2,"producer_id":7,"producer_epoch":1,"sequence":20}"#;
        for (landmark, text) in [(None, format!("{head}}}")), (Some(landmark), format!("{head}{tail}}}"))] {
            let (source_id, target_id, seek) = Default::default();
            let header = Provenance { source_id, target_id, source_epoch: 3, target_offset: Some(40), seek, landmark };
            assert_eq!(header.encode(), text.as_bytes());
            assert_eq!(Provenance::decode(text.as_bytes()).unwrap(), Some(header));
        }
    }
}
