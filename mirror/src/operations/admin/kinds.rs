//! What a topic's configs do to its records.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::Client;
use tain_kafka::admin::{ConfigEntry, Outcomes};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TopicKind {
    pub is_compacted: bool,
    /// It stamps records with the time that it stored them.
    pub restamps: bool,
}

pub(crate) type TopicKinds = Outcomes<Arc<str>, TopicKind>;

pub(crate) async fn topic_kinds(client: &Client, topics: BTreeSet<Arc<str>>) -> TopicKinds {
    let kind = |configs: BTreeMap<String, ConfigEntry>| {
        let has = |key, word| configs.get(key).and_then(|it| it.value.as_ref()).is_some_and(|it| it.contains(word));
        TopicKind {
            is_compacted: has("cleanup.policy", "compact"),
            restamps: has("message.timestamp.type", "LogAppendTime"),
        }
    };
    let described = client.describe_topic_configs(&Vec::from_iter(topics)).await;
    described.into_iter().map(|(topic, configs)| (topic, configs.map(kind))).collect()
}
