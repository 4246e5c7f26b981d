//! The three connectors' entries in Connect's offsets topic.

use std::ops::RangeInclusive;

use serde_json::Value;
use tain_connector::{Failure, OffsetFields, SourcePartition};
use tain_kafka::TopicPartition;

const OFFSET: &str = "offset";
const PARTITION: &str = "partition";
const TOPIC: &str = "topic";
const CLUSTER: &str = "cluster";
const GROUP: &str = "group";
const SOURCE_ALIAS: &str = "sourceClusterAlias";
const TARGET_ALIAS: &str = "targetClusterAlias";
const PARTITIONS: RangeInclusive<i64> = 0..=i32::MAX as i64;

/// Names a partition of the cluster `source_alias` for the source connector.
pub fn source_partition(source_alias: &str, partition: &TopicPartition) -> SourcePartition {
    fields([
        (CLUSTER, source_alias.into()),
        (PARTITION, partition.partition.into()),
        (TOPIC, (*partition.topic).into()),
    ])
}

/// The source's alias and the partition, if [`source_partition`] made `key`.
pub fn parse_source_partition(key: &SourcePartition) -> Option<(&str, TopicPartition)> {
    let number = key.get(PARTITION)?.as_i64()?.try_into().ok()?;
    Some((key.get(CLUSTER)?.as_str()?, TopicPartition::new(key.get(TOPIC)?.as_str()?, number)))
}

/// `partition` bears its name on the target.
pub fn checkpoint_partition(group: &str, partition: &TopicPartition) -> SourcePartition {
    fields([(PARTITION, partition.partition.into()), (TOPIC, (*partition.topic).into()), (GROUP, group.into())])
}

pub fn heartbeat_partition(source_alias: &str, target_alias: &str) -> SourcePartition {
    fields([(SOURCE_ALIAS, source_alias.into()), (TARGET_ALIAS, target_alias.into())])
}

/// The source connector stores the offset of the last record copied; the other two always store 0.
pub fn offset(offset: i64) -> OffsetFields {
    fields([(OFFSET, offset.into())])
}

/// The last record copied. Java takes a negative offset for none.
pub fn last_copied(offset: &OffsetFields) -> Option<i64> {
    offset.get(OFFSET)?.as_i64().filter(|offset| *offset >= 0)
}

fn fields<const N: usize>(entries: [(&str, Value); N]) -> OffsetFields {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

pub fn check_source(partition: &SourcePartition, offset: &OffsetFields) -> Result<(), Failure> {
    check_strings(partition, [CLUSTER, TOPIC])?;
    check_integer("partition", partition, PARTITION, PARTITIONS)?;
    // A task stores -1 before its first record, and tools send back what they have read.
    check_integer("offset", offset, OFFSET, -1..=i64::MAX)
}

pub fn check_checkpoint(partition: &SourcePartition, offset: &OffsetFields) -> Result<(), Failure> {
    check_strings(partition, [GROUP, TOPIC])?;
    check_integer("partition", partition, PARTITION, PARTITIONS)?;
    check_integer("offset", offset, OFFSET, 0..=0)
}

pub fn check_heartbeat(partition: &SourcePartition, offset: &OffsetFields) -> Result<(), Failure> {
    check_strings(partition, [SOURCE_ALIAS, TARGET_ALIAS])?;
    check_integer("offset", offset, OFFSET, 0..=0)
}

fn check_strings(partition: &SourcePartition, keys: [&str; 2]) -> Result<(), Failure> {
    match keys.into_iter().find(|key| !partition.get(*key).is_some_and(Value::is_string)) {
        Some(key) => Err(refusal("partition", partition, key, "a string")),
        None => Ok(()),
    }
}

fn check_integer(what: &str, fields: &OffsetFields, key: &str, allowed: RangeInclusive<i64>) -> Result<(), Failure> {
    match fields.get(key).and_then(Value::as_i64) {
        Some(number) if allowed.contains(&number) => Ok(()),
        _ if allowed == (0..=0) => Err(refusal(what, fields, key, "0")),
        _ => Err(refusal(what, fields, key, &format!("an integer from {} to {}", allowed.start(), allowed.end()))),
    }
}

fn refusal(what: &str, fields: &OffsetFields, key: &str, expected: &str) -> Failure {
    Failure::new(format!("Source {what} {} needs the key '{key}' to be {expected}", Value::Object(fields.clone())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(fields: OffsetFields) -> String {
        Value::Object(fields).to_string()
    }

    #[test]
    fn fields_come_in_the_order_of_javas_hash_maps() {
        let partition = TopicPartition::new("t", 0);
        assert_eq!(json(source_partition("A", &partition)), r#"{"cluster":"A","partition":0,"topic":"t"}"#);
        assert_eq!(json(checkpoint_partition("g", &partition)), r#"{"partition":0,"topic":"t","group":"g"}"#);
        assert_eq!(json(heartbeat_partition("A", "B")), r#"{"sourceClusterAlias":"A","targetClusterAlias":"B"}"#);
        assert_eq!(json(offset(41)), r#"{"offset":41}"#);
    }

    #[test]
    fn an_operators_offset_is_checked_field_by_field() {
        let good = source_partition("A", &TopicPartition::new("t", 0));
        assert_eq!(check_source(&good, &offset(7)), Ok(()));
        assert!(check_source(&good, &offset(-1)).is_ok() && check_source(&good, &offset(-2)).is_err());
        for (key, value) in [(CLUSTER, Value::from(1)), (PARTITION, "0".into()), (PARTITION, (1_i64 << 31).into())] {
            let mut bad = good.clone();
            bad.insert(key.to_owned(), value);
            assert!(check_source(&bad, &offset(7)).unwrap_err().to_string().contains(&format!("'{key}'")));
        }
        assert_eq!(check_heartbeat(&heartbeat_partition("A", "B"), &offset(0)), Ok(()));
        assert!(check_heartbeat(&heartbeat_partition("A", "B"), &offset(1)).is_err());
        assert!(check_checkpoint(&good, &offset(0)).is_err());
    }
}
