//! How topics and partitions are named.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Tells a topic from an earlier one of the same name. Brokers before 2.8 have none.
pub type TopicId = uuid::Uuid;

/// A partition, by its topic's name. Cloning does not allocate.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TopicPartition {
    pub topic: Arc<str>,
    pub partition: i32,
}

impl TopicPartition {
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}
