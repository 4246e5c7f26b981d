//! The topic in which group coordinators keep commits.

use bytes::Bytes;

use super::Commit;
use crate::TopicPartition;
use crate::connection::Wire;

pub const NAME: &str = "__consumer_offsets";

/// The one among `partitions` that holds the group, by Java's hash of its name.
pub fn partition_of(group: &str, partitions: usize) -> TopicPartition {
    let hash = group.encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    TopicPartition::new(NAME, hash.checked_abs().unwrap_or(0) % i32::try_from(partitions.max(1)).unwrap_or(i32::MAX))
}

/// The partition on which a record commits for `group`. `None` for any other record.
pub fn committed_partition(group: &str, key: &[u8]) -> Option<TopicPartition> {
    let key = Bytes::copy_from_slice(key);
    let mut key = Wire::new(&key, false);
    // Later versions are other kinds of record.
    if !matches!(key.i16()?, 0 | 1) || key.string()?? != group {
        return None;
    }
    Some(TopicPartition::new(key.string()??, key.i32()?))
}

/// `None` for a version that we do not know.
pub fn commit(value: &[u8]) -> Option<Commit> {
    let version = Some(i16::from_be_bytes(*value.first_chunk()?)).filter(|version| (0..=4).contains(version))?;
    let value = Bytes::copy_from_slice(&value[2..]);
    let mut value = Wire::new(&value, version == 4);
    let offset = value.i64()?;
    let leader_epoch = if version >= 3 { value.i32()? } else { -1 };
    Some(Commit { offset, leader_epoch, metadata: value.string()?.unwrap_or_default().to_owned() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_group_is_found_where_java_puts_it() {
        // Java's hashes are 99162322, -1361128838 and the lowest integer.
        let found = ["hello", "chrome", "polygenelubricants"].map(|group| partition_of(group, 50).partition);
        assert_eq!(found, [22, 38, 0]);
    }

    #[test]
    fn commits_are_read_in_the_old_layout_and_in_the_flexible_one() {
        let key = b"\0\x01\0\x01g\0\x01t\0\0\0\x02";
        assert_eq!(["g", "h"].map(|group| committed_partition(group, key)), [Some(TopicPartition::new("t", 2)), None]);
        let expected = Some(Commit { offset: 7, leader_epoch: 5, metadata: "m".into() });
        assert_eq!(commit(b"\0\x03\0\0\0\0\0\0\0\x07\0\0\0\x05\0\x01m"), expected);
        assert_eq!(commit(b"\0\x04\0\0\0\0\0\0\0\x07\0\0\0\x05\x02m"), expected);
        assert_eq!(commit(b"\0\x05\0\0\0\0\0\0\0\x07\0\0\0\x05\x02m"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_bytes_give_more_than_they_hold(bytes in prop::collection::vec(0_u8..6, 0..24)) {
            prop_assert!(commit(&bytes).is_none_or(|it| it.metadata.len() < bytes.len()));
            prop_assert!(committed_partition("", &bytes).is_none_or(|it| it.topic.len() < bytes.len()));
        }
    }
}
