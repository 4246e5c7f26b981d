//! A cluster's brokers, topics and leaders at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{ErrorCode, TopicId, TopicPartition};

pub type BrokerId = i32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub cluster_id: String,
    pub controller: Option<BrokerId>,
    pub brokers: BTreeMap<BrokerId, Broker>,
    pub topics: BTreeMap<Arc<str>, TopicMetadata>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    pub host: String,
    pub port: u16,
    pub rack: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopicMetadata {
    pub id: Option<TopicId>,
    /// Set for a topic that was asked for by name and is missing or forbidden.
    pub error: Option<ErrorCode>,
    /// Indexed by partition number.
    pub partitions: Vec<PartitionMetadata>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartitionMetadata {
    pub leader: Option<BrokerId>,
    /// -1 when the broker does not say.
    pub leader_epoch: i32,
    pub replicas: usize,
}

impl Metadata {
    pub fn partition(&self, partition: &TopicPartition) -> Option<&PartitionMetadata> {
        let index = usize::try_from(partition.partition).ok()?;
        self.topics.get(&partition.topic)?.partitions.get(index)
    }
}
