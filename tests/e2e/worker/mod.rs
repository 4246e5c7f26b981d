//! The worker runtime: its internal topics, what it gives connectors, and dedicated mode's start.

mod allowed_paths;
mod connector_settings;
mod converters;
mod dedicated;
mod internal_topics;
mod life_cycle;
mod routing;

use crate::support::*;

/// One of a worker's three topics: `config`, `offset` or `status`.
fn store(settings: &Properties, kind: &str) -> String {
    settings.get(&format!("{kind}.storage.topic")).expect("the worker names its topics").to_owned()
}

/// A topic of ten records in one partition.
fn filled_topic(flow: &Flow, stem: &str) -> String {
    let topic = flow.topic(stem, 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    topic
}

/// The value of the last record with `key`, which is `None` for a tombstone too.
fn latest(cluster: &Cluster, topic: &str, key: &str) -> Option<String> {
    let record = cluster.read(topic).into_iter().rfind(|record| record.key_text() == key)?;
    record.value.is_some().then(|| record.value_text())
}

/// The key under which `connector` keeps its position in the topic's first partition.
fn offset_key(flow: &Flow, connector: &str, topic: &str) -> String {
    serde_json::json!([connector, flow.source_partition(topic, 0)]).to_string()
}
