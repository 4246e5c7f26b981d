//! What is known of a map that could not be read to its end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::ErrorCode;

use crate::state::map::{MapError, MapState};

/// By the map topic's name.
pub type UnreadableMaps = BTreeMap<Arc<str>, Unreadable>;

#[derive(Clone, Debug)]
pub struct Unreadable {
    /// `None` where the listing does not show it, and only a restore's note tells of it.
    pub error: Option<MapError>,
    /// The topics that its flow is known to have written. The empty name stands for any.
    written: BTreeSet<Arc<str>>,
}

impl Unreadable {
    /// `state` is what had been read of it.
    pub fn new(error: MapError, state: &MapState) -> Self {
        Self { error: Some(error), written: state.origins().targets().cloned().collect() }
    }

    pub fn has_written(&self, topic: &str) -> bool {
        self.written.contains(topic) || self.written.contains("")
    }

    /// The error, if it may pass with no change of rights or version.
    pub fn outage(&self) -> Option<&MapError> {
        self.error.as_ref().filter(|error| match error {
            MapError::Kafka(error) => !error.code().is_some_and(ErrorCode::is_authorization),
            MapError::NewerFormat { .. } | MapError::Ambiguous(_) => false,
            MapError::Stalled(_) => true,
        })
    }
}

/// Adds what the notes in a flow's own map say of the maps that restores have kept on its source.
pub fn add_restores(unreadable: &mut UnreadableMaps, forward: &MapState, is_listed: impl Fn(&str) -> bool) {
    for (topic, restored) in forward.restores() {
        if unreadable.contains_key(&restored.map) || !is_listed(&restored.map) {
            let unlisted = Unreadable { error: None, written: BTreeSet::new() };
            unreadable.entry(restored.map.clone()).or_insert(unlisted).written.insert(topic.clone());
        }
    }
}
