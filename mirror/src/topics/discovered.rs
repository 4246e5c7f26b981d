//! What discovery last found, for the API and the connector's other jobs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use tain_connector::problems::{Diagnosis, Inspect};

use super::refused_configs::RefusedConfigs;

#[derive(Default)]
pub(super) struct DiscoveredTopics {
    topics: Mutex<TopicNotices>,
    pub refused_configs: RefusedConfigs,
}

/// By their names on the source.
#[derive(Default)]
pub(super) struct TopicNotices {
    /// With the topics that they are copied to and from.
    pub two_way: BTreeMap<Arc<str>, Arc<str>>,
    pub left_out: BTreeMap<Arc<str>, Diagnosis>,
    /// What the clusters' protocols cost the flow.
    pub weaker_guarantees: Vec<String>,
}

impl DiscoveredTopics {
    pub fn topics(&self) -> MutexGuard<'_, TopicNotices> {
        self.topics.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inspect for DiscoveredTopics {
    fn details(&self) -> Value {
        let topics = self.topics();
        let two_way = topics.two_way.iter().map(|(topic, target)| json!({ "topic": topic, "target": target }));
        let left_out = topics.left_out.iter().map(|(topic, Diagnosis { kind, cause, remedy })| {
            json!({ "topic": topic, "kind": kind, "cause": cause, "remedy": remedy })
        });
        let notes = [topics.weaker_guarantees.clone(), self.refused_configs.notes()].concat();
        json!({ "two_way": Vec::from_iter(two_way), "left_out": Vec::from_iter(left_out), "notes": notes })
    }
}
