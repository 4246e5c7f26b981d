//! The header on a Connect offset, which says what the offset was true of.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tain_kafka::TopicId;
use tain_kafka::batch::{Header, Producer};
use uuid::Uuid;

use super::records::{newer_version, versioned};
use super::topic::MapError;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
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
    /// The last that lies before the target offset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_write: Option<LastWrite>,
    /// Copying has stopped with every write acknowledged. It is stored as false again before the next.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub settled: bool,
}

/// The last record of a producer in a partition, as brokers know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastWrite {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub last_sequence: i32,
}

impl LastWrite {
    /// The end of a batch of `records` that starts at `sequence`.
    pub fn of(producer: Producer, sequence: i32, records: i32) -> Self {
        // Sequences start again at 0 after the highest.
        let last_sequence = sequence.wrapping_add(records - 1) & i32::MAX;
        Self { producer_id: producer.id, producer_epoch: producer.epoch, last_sequence }
    }
}

/// A recent batch of ours on the target. While the log holds it, it holds every copy before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landmark {
    pub offset: i64,
    /// The target's, as known when it was sent. A produce's reply does not give it, so the batch may be of a later one.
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
            let header = Provenance { source_epoch: 3, target_offset: Some(40), landmark, ..Provenance::default() };
            assert_eq!(header.encode(), text.as_bytes());
            assert_eq!(Provenance::decode(text.as_bytes()).unwrap(), Some(header));
        }
    }

    #[test]
    fn the_last_write_and_a_clean_stop_have_fixed_bytes() {
        let text = concat!(
            r#"{"version":1,"source_id":null,"target_id":null,"source_epoch":0,"target_offset":null,"seek":null,"#,
            r#""last_write":{"producer_id":7,"producer_epoch":1,"last_sequence":2},"settled":true}"#,
        );
        let last_write = Some(LastWrite::of(Producer { id: 7, epoch: 1 }, i32::MAX, 4));
        let header = Provenance { last_write, settled: true, ..Provenance::default() };
        assert_eq!(header.encode(), text.as_bytes());
        assert_eq!(Provenance::decode(text.as_bytes()).unwrap(), Some(header));
    }
}
