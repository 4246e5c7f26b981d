//! The records of the offsets topic, in Java's bytes.
//!
//! Java looks an offset up by the bytes of its key, so the order of a partition's fields is part
//! of the format. It is the order in which a `HashMap` yields them.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Serialize, Serializer};
use tain_connector::{OffsetFields, SourcePartition, StoredOffset};

use crate::store::entry::{Entry, Malformed, to_json};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct OffsetRecord {
    pub connector: String,
    pub partition: SourcePartition,
    pub offset: Option<StoredOffset>,
}

pub(super) fn key(connector: &str, partition: &SourcePartition) -> Bytes {
    to_json(&(connector, InHashMapOrder(partition))).into()
}

pub(super) fn encode(connector: &str, partition: &SourcePartition, offset: Option<&StoredOffset>) -> Entry {
    Entry {
        key: key(connector, partition),
        value: offset.map(|offset| to_json(&InHashMapOrder(&offset.fields)).into()),
        provenance: offset.and_then(|offset| offset.provenance.clone()),
    }
}

pub(super) fn decode(entry: &Entry) -> Result<OffsetRecord, Malformed> {
    let (connector, partition): (String, Option<SourcePartition>) = serde_json::from_slice(&entry.key)
        .map_err(|_| Malformed("its key is not a connector's name and a partition".to_owned()))?;
    let offset = entry.fields()?.map(|fields| StoredOffset { fields: fields.0, provenance: entry.provenance.clone() });
    Ok(OffsetRecord { connector, partition: partition.unwrap_or_default(), offset })
}

/// Whether `value` is an object of whole numbers, and so sure to be decoded.
pub(super) fn is_plain_offset(value: &[u8]) -> bool {
    serde_json::from_slice::<BTreeMap<&str, i64>>(value).is_ok()
}

struct InHashMapOrder<'a>(&'a OffsetFields);

impl Serialize for InHashMapOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // A `HashMap` starts with 16 buckets, and doubles them once it is three quarters full.
        let buckets = (self.0.len() * 4).div_ceil(3).next_power_of_two().max(16);
        let bucket = |name: &str| {
            let hash = name.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
            (hash ^ (hash >> 16)) as usize % buckets
        };
        let mut fields = Vec::from_iter(self.0.iter().map(|(name, value)| (bucket(name), name, value)));
        fields.sort_unstable_by_key(|(bucket, name, _)| (*bucket, *name));
        serializer.collect_map(fields.into_iter().map(|(_, name, value)| (name, value)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn fields(value: Value) -> OffsetFields {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn keys_have_javas_bytes() {
        let cases = [
            (
                "mm2",
                json!({"topic": "orders", "partition": 0, "cluster": "A"}),
                r#"["mm2",{"cluster":"A","partition":0,"topic":"orders"}]"#,
            ),
            (
                "cp",
                json!({"group": "g1", "partition": 0, "topic": "A.orders"}),
                r#"["cp",{"partition":0,"topic":"A.orders","group":"g1"}]"#,
            ),
            (
                "hb",
                json!({"targetClusterAlias": "B", "sourceClusterAlias": "A"}),
                r#"["hb",{"sourceClusterAlias":"A","targetClusterAlias":"B"}]"#,
            ),
            ("é→😀", json!({}), r#"["é→\uD83D\uDE00",{}]"#),
        ];
        for (connector, partition, bytes) in cases {
            assert_eq!(key(connector, &fields(partition)), bytes);
        }
    }

    #[test]
    fn provenance_stays_out_of_the_value() {
        let offset = StoredOffset { fields: fields(json!({"offset": 41})), provenance: Some("ours".into()) };
        let entry = encode("c", &SourcePartition::new(), Some(&offset));
        assert_eq!((entry.value.unwrap(), entry.provenance.unwrap()), (r#"{"offset":41}"#.into(), "ours".into()));
    }

    #[test]
    fn a_key_or_value_of_another_shape_is_malformed() {
        for (key, value) in [("c", "{}"), (r#"["c"]"#, "{}"), (r#"[1,{}]"#, "{}"), (r#"["c",{}]"#, "41")] {
            assert!(decode(&Entry::text(key, Some(value))).is_err(), "{key} {value}");
        }
    }

    #[test]
    fn fuzz_offset_records() {
        Entry::fuzz("[\"c\",{\"cluster\":\"A\",\"partition\":0}] {\"offset\":41}\n[\"c\",null]", |entries| {
            for entry in entries.iter().filter(|entry| entry.value.as_deref().is_some_and(is_plain_offset)) {
                assert!(matches!(entry.fields(), Ok(Some(_))));
            }
            for record in entries.iter().flat_map(decode) {
                let again = decode(&encode(&record.connector, &record.partition, record.offset.as_ref())).unwrap();
                assert_eq!((again.connector, again.partition.len()), (record.connector, record.partition.len()));
            }
        });
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_key_names_its_partition_in_whatever_order_the_fields_come(
            connector in ".*",
            numbers in prop::collection::btree_map(".{0,6}", any::<i64>(), 0..20),
        ) {
            let field = |(name, number): (&String, &i64)| (name.clone(), json!(number));
            let partition: SourcePartition = numbers.iter().map(field).collect();
            let entry = encode(&connector, &numbers.iter().rev().map(field).collect(), None);
            prop_assert_eq!(&entry.key, &key(&connector, &partition));
            prop_assert_eq!(decode(&entry), Ok(OffsetRecord { connector, partition, offset: None }));
        }
    }
}
