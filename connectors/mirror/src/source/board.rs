//! What discovery last found, for the API and the connector's other jobs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use tain_connector::Inspect;

use super::survey::Refusal;

#[derive(Default)]
pub(super) struct Board(Mutex<Topics>);

/// By their names on the source.
#[derive(Default)]
pub(super) struct Topics {
    /// With the topics that they are copied to and from.
    pub two_way: BTreeMap<Arc<str>, Arc<str>>,
    pub left_out: BTreeMap<Arc<str>, Refusal>,
}

impl Board {
    pub fn topics(&self) -> MutexGuard<'_, Topics> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inspect for Board {
    fn details(&self) -> Value {
        let topics = self.topics();
        let two_way = topics.two_way.iter().map(|(topic, target)| json!({ "topic": topic, "target": target }));
        let left_out = topics.left_out.iter().map(|(topic, Refusal { kind, cause, remedy })| {
            json!({ "topic": topic, "kind": kind, "cause": cause, "remedy": remedy })
        });
        json!({ "two_way": Vec::from_iter(two_way), "left_out": Vec::from_iter(left_out) })
    }
}
