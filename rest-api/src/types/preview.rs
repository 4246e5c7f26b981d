//! What a connector's config would do on its clusters.

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
pub struct Preview {
    /// Why the connector would do nothing.
    pub errors: Vec<KeyFault>,
    /// What it would go on without, such as one broker or one topic.
    pub warnings: Vec<KeyFault>,
    /// Null unless it is a source connector, and its source has answered.
    pub topic_count: Option<usize>,
    /// The first 1,000 that it would mirror, by name.
    pub topics: Vec<PreviewedTopic>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct KeyFault {
    /// The setting to look at first.
    pub key: String,
    pub message: String,
}

impl KeyFault {
    pub fn new(key: &str, message: String) -> Self {
        Self { key: key.to_owned(), message }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct PreviewedTopic {
    pub topic: String,
    /// Null where a transform picks a topic for each record.
    pub target_topic: Option<String>,
    pub two_way: bool,
}
