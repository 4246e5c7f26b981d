//! Offset syncs, checkpoints and heartbeats. All go to partition 0, and none may be a tombstone,
//! because Java's readers fail on one.

use bytes::{Buf, BufMut, TryGetError};
use tain_connector::Record;
use tain_kafka::TopicPartition;

const VERSION: i16 = 0;

/// The two offsets of one record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffsetSync {
    /// By its name on the source.
    pub partition: TopicPartition,
    pub upstream: i64,
    pub downstream: i64,
}

/// A group's next offset to read, on both clusters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub group: String,
    /// By its name on the target.
    pub partition: TopicPartition,
    pub upstream: i64,
    pub downstream: i64,
    pub metadata: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    pub source_alias: String,
    pub target_alias: String,
    /// Milliseconds since the epoch.
    pub timestamp: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MalformedRecord {
    #[error("it ends too early")]
    Short,
    #[error("it holds a string that is not UTF-8")]
    Text,
    #[error("it has the unknown version {0}")]
    Version(i16),
}

impl From<TryGetError> for MalformedRecord {
    fn from(_: TryGetError) -> Self {
        Self::Short
    }
}

impl OffsetSync {
    pub fn key(&self) -> Vec<u8> {
        let mut key = Vec::new();
        put_partition(&mut key, &self.partition);
        key
    }

    pub fn value(&self) -> Vec<u8> {
        [self.upstream.to_be_bytes(), self.downstream.to_be_bytes()].concat()
    }

    pub fn decode(mut key: &[u8], mut value: &[u8]) -> Result<Self, MalformedRecord> {
        Ok(Self {
            partition: get_partition(&mut key)?,
            upstream: value.try_get_i64()?,
            downstream: value.try_get_i64()?,
        })
    }
}

impl Checkpoint {
    pub fn key(&self) -> Vec<u8> {
        let mut key = Vec::new();
        put_string(&mut key, &self.group);
        put_partition(&mut key, &self.partition);
        key
    }

    pub fn value(&self) -> Vec<u8> {
        let mut value = VERSION.to_be_bytes().to_vec();
        value.put_i64(self.upstream);
        value.put_i64(self.downstream);
        put_string(&mut value, &self.metadata);
        value
    }

    pub fn decode(mut key: &[u8], mut value: &[u8]) -> Result<Self, MalformedRecord> {
        check_version(&mut value)?;
        Ok(Self {
            group: get_string(&mut key)?.to_owned(),
            partition: get_partition(&mut key)?,
            upstream: value.try_get_i64()?,
            downstream: value.try_get_i64()?,
            metadata: get_string(&mut value)?.to_owned(),
        })
    }
}

impl Heartbeat {
    pub fn key(&self) -> Vec<u8> {
        let mut key = Vec::new();
        put_string(&mut key, &self.source_alias);
        put_string(&mut key, &self.target_alias);
        key
    }

    pub fn value(&self) -> Vec<u8> {
        let mut value = VERSION.to_be_bytes().to_vec();
        value.put_i64(self.timestamp);
        value
    }
}

/// One of the three kinds, ready for a task's sink.
pub fn record(topic: &str, timestamp: i64, key: Vec<u8>, value: Vec<u8>) -> Record<'static> {
    let (key, value) = (Some(key.into()), Some(value.into()));
    Record { topic: topic.to_owned().into(), partition: 0, timestamp, key, value, headers: Vec::new() }
}

/// Brokers hold names and metadata to the same 16-bit length, so nothing real is cut.
fn put_string(bytes: &mut Vec<u8>, text: &str) {
    let length = text.floor_char_boundary(i16::MAX as usize);
    bytes.put_u16(length as u16);
    bytes.put_slice(&text.as_bytes()[..length]);
}

fn get_string<'a>(bytes: &mut &'a [u8]) -> Result<&'a str, MalformedRecord> {
    let length = bytes.try_get_u16()?.into();
    let text = bytes.split_off(..length).ok_or(MalformedRecord::Short)?;
    str::from_utf8(text).map_err(|_| MalformedRecord::Text)
}

fn put_partition(bytes: &mut Vec<u8>, partition: &TopicPartition) {
    put_string(bytes, &partition.topic);
    bytes.put_i32(partition.partition);
}

fn get_partition(bytes: &mut &[u8]) -> Result<TopicPartition, MalformedRecord> {
    Ok(TopicPartition::new(get_string(bytes)?, bytes.try_get_i32()?))
}

fn check_version(value: &mut &[u8]) -> Result<(), MalformedRecord> {
    match value.try_get_i16()? {
        VERSION => Ok(()),
        other => Err(MalformedRecord::Version(other)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn hex(bytes: &[u8]) -> String {
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn checkpoint() -> Checkpoint {
        let partition = TopicPartition::new("A.t", 2);
        Checkpoint { group: "g".to_owned(), partition, upstream: 150, downstream: 201, metadata: String::new() }
    }

    #[test]
    fn an_offset_sync_has_javas_bytes() {
        let sync = OffsetSync { partition: TopicPartition::new("t", 2), upstream: 100, downstream: 200 };
        assert_eq!(hex(&sync.key()), "00017400000002");
        assert_eq!(hex(&sync.value()), "000000000000006400000000000000c8");
        assert_eq!(OffsetSync::decode(&sync.key(), &sync.value()), Ok(sync));
    }

    #[test]
    fn a_checkpoint_has_javas_bytes() {
        let checkpoint = checkpoint();
        assert_eq!(hex(&checkpoint.key()), "0001670003412e7400000002");
        assert_eq!(hex(&checkpoint.value()), "0000000000000000009600000000000000c90000");
        assert_eq!(Checkpoint::decode(&checkpoint.key(), &checkpoint.value()), Ok(checkpoint));
        assert_eq!(Checkpoint::decode(b"", &[0, 1]), Err(MalformedRecord::Version(1)));
    }

    #[test]
    fn a_heartbeat_has_javas_bytes() {
        let beat = Heartbeat { source_alias: "A".to_owned(), target_alias: "B".to_owned(), timestamp: 1000 };
        assert_eq!(hex(&beat.key()), "000141000142");
        assert_eq!(hex(&beat.value()), "000000000000000003e8");
    }

    #[test]
    fn fuzz_syncs_and_checkpoints() {
        tain_fuzz::bytes([[checkpoint().key(), vec![0; 20], checkpoint().value(), vec![0; 12]].concat()], |input| {
            let (key, value) = input.split_at(input.len() / 2);
            let written_back = [
                OffsetSync::decode(key, value).map(|it| (it.key(), it.value())),
                Checkpoint::decode(key, value).map(|it| (it.key(), it.value())),
            ];
            assert!(written_back.into_iter().flatten().all(|it| key.starts_with(&it.0) && value.starts_with(&it.1)));
        });
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_checkpoint_reads_back_whole_and_never_when_cut(group in ".{0,9}", metadata in ".{0,9}", cut in 1..20_usize) {
            let checkpoint = Checkpoint { group, metadata, ..checkpoint() };
            let (key, value) = (checkpoint.key(), checkpoint.value());
            prop_assert_eq!(Checkpoint::decode(&key, &value[..value.len() - cut]), Err(MalformedRecord::Short));
            prop_assert_eq!(Checkpoint::decode(&key, &value), Ok(checkpoint));
        }
    }
}
