//! Spark's offsets JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use tain_kafka::TopicPartition;

use super::file::Entry;
use crate::flow::check_topic_name;

/// Spark's words for the latest and the earliest offset.
const ENDS: [i64; 2] = [-1, -2];

/// An object's members. A map would keep only the last of two with one name.
struct Members<K, V>(Vec<(K, V)>);

pub(super) fn read(text: &str) -> Result<Vec<Entry>, String> {
    let Members::<String, Members<i32, i64>>(topics) = serde_json::from_str(text)
        .map_err(|error| format!(r#"{error}; Spark's offsets look like {{"orders":{{"0":23}}}}"#))?;
    let (mut entries, mut seen) = (Vec::new(), BTreeSet::new());
    for (topic, Members(offsets)) in topics {
        check_topic_name(&topic).map_err(|rule| format!("{topic:?} is no topic: {rule}"))?;
        for (number, offset) in offsets {
            let partition = TopicPartition::new(&*topic, number);
            if number < 0 {
                return Err(format!("{topic} has the partition {number}"));
            } else if offset < 0 && !ENDS.contains(&offset) {
                return Err(format!("{partition} has the offset {offset}"));
            } else if !seen.insert(partition.clone()) {
                return Err(format!("{partition} is there twice"));
            }
            entries.push(Entry { group: None, partition, offset });
        }
    }
    entries.sort_by(|one, other| one.partition.cmp(&other.partition));
    Ok(entries)
}

pub(super) fn write(entries: &[Entry]) -> String {
    let mut topics = BTreeMap::<_, BTreeMap<_, _>>::new();
    for Entry { partition: TopicPartition { topic, partition }, offset, .. } in entries {
        topics.entry(topic).or_default().insert(partition, offset);
    }
    format!("{}\n", serde_json::json!(topics))
}

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Members<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Visitor<'de> for Members<K, V> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
