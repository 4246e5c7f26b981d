//! A cluster's brokers, topics and leaders at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};

use crate::connection::text;
use crate::{Connection, Error, ErrorCode, TopicId, TopicPartition};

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
    pub(crate) host: String,
    pub(crate) port: u16,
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

    pub fn topic_id(&self, topic: &str) -> Option<TopicId> {
        self.topics.get(topic)?.id
    }

    /// The partition's leader, or why it has none.
    pub fn leader(&self, partition: &TopicPartition) -> Result<BrokerId, ErrorCode> {
        let topic_error = self.topics.get(&partition.topic).and_then(|topic| topic.error);
        let found = self.partition(partition).ok_or(topic_error.unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))?;
        found.leader.ok_or(ErrorCode::LEADER_NOT_AVAILABLE)
    }

    /// Asks one broker about `topics`, or about every topic for `None`.
    pub(crate) async fn request(connection: &Connection, topics: Option<&[Arc<str>]>) -> Result<Self, Error> {
        let named = |topic: &Arc<str>| MetadataRequestTopic::default().with_name(Some(text(topic)));
        let request = MetadataRequest::default()
            .with_topics(topics.map(|topics| topics.iter().map(named).collect()))
            .with_allow_auto_topic_creation(false);
        let place = || connection.place().to_owned();
        let reply = connection.call(request).await?;
        // A broker that has just started lists nothing, which must not read as "every topic is gone".
        if reply.brokers.is_empty() {
            return Err(Error::Unreachable { place: place(), cause: "it knows no live broker yet".into() });
        }
        Self::from_reply(reply).map_err(|cause| Error::Malformed { place: place(), cause })
    }

    fn from_reply(reply: MetadataResponse) -> Result<Self, String> {
        let mut metadata = Self {
            cluster_id: reply.cluster_id.unwrap_or_default().to_string(),
            controller: broker_id(reply.controller_id.0),
            ..Self::default()
        };
        for broker in reply.brokers {
            let (id, host) = (broker.node_id.0, broker.host.to_string());
            if host.contains(char::is_control) {
                return Err(format!("broker {id} has the host {host:?}"));
            }
            let port = broker.port.try_into().map_err(|_| format!("broker {id} has the port {}", broker.port))?;
            metadata.brokers.insert(id, Broker { host, port });
        }
        for topic in &reply.topics {
            let name = topic.name.as_ref().ok_or("a topic has no name")?.as_str();
            metadata.topics.insert(name.into(), TopicMetadata::from_reply(topic));
        }
        Ok(metadata)
    }
}

impl Broker {
    /// `host:port`, with an IPv6 host in brackets.
    pub fn address(&self) -> String {
        let Self { host, port } = self;
        if host.contains(':') && !host.starts_with('[') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

impl TopicMetadata {
    /// Brokers list partitions in any order. Under ZooKeeper they may hear of a new partition before the
    /// one below it, which then counts as leaderless.
    fn from_reply(topic: &MetadataResponseTopic) -> Self {
        let unheard_of = PartitionMetadata { leader: None, leader_epoch: -1, replicas: 0 };
        let mut partitions = vec![unheard_of; topic.partitions.len()];
        for partition in &topic.partitions {
            if let Some(slot) = usize::try_from(partition.partition_index).ok().and_then(|at| partitions.get_mut(at)) {
                *slot = PartitionMetadata {
                    leader: broker_id(partition.leader_id.0),
                    leader_epoch: partition.leader_epoch,
                    replicas: partition.replica_nodes.len(),
                };
            }
        }
        Self {
            id: (!topic.topic_id.is_nil()).then_some(topic.topic_id),
            error: ErrorCode::from_wire(topic.error_code),
            partitions,
        }
    }
}

fn broker_id(id: i32) -> Option<BrokerId> {
    (id >= 0).then_some(id)
}
