//! Topics, their configs and their offsets.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, ConfigSource, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
    TopicResult,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::metadata::{Metadata, MetadataPartition};
use rdkafka::{Offset, TopicPartitionList};

use crate::client::{ATTEMPT, block_on, discard};
use crate::{Cluster, eventually, wait_for_eq, wait_until};

pub(crate) type Admin = AdminClient<DefaultClientContext>;

impl Cluster {
    /// Creates a topic with a replica on every broker, up to three, and waits until it can be written.
    pub fn create_topic(&self, topic: &str, partitions: usize, configs: &[(&str, &str)]) {
        self.create_topic_with_replicas(topic, partitions, self.size().min(3), configs);
    }

    pub fn create_topic_with_replicas(
        &self,
        topic: &str,
        partitions: usize,
        replicas: usize,
        configs: &[(&str, &str)],
    ) {
        let bare = NewTopic::new(topic, partitions as i32, TopicReplication::Fixed(replicas as i32));
        let new = configs.iter().fold(bare, |new, (key, value)| new.set(key, value));
        eventually(&format!("{topic} to be created"), || {
            let results = block_on(self.admin().create_topics([&new], &options()));
            done_or(RDKafkaErrorCode::TopicAlreadyExists, results)
        });
        self.wait_for_partitions(topic, partitions);
    }

    pub fn delete_topic(&self, topic: &str) {
        self.delete_topics(&[topic]);
    }

    pub fn delete_topics(&self, topics: &[&str]) {
        if topics.is_empty() {
            return;
        }
        eventually(&format!("{topics:?} to be deleted"), || {
            let results = block_on(self.admin().delete_topics(topics, &options()));
            done_or(RDKafkaErrorCode::UnknownTopicOrPartition, results)
        });
    }

    /// Raises a topic's partition count to `total`.
    pub fn grow_topic(&self, topic: &str, total: usize) {
        eventually(&format!("{topic} to grow"), || {
            let results = block_on(self.admin().create_partitions([&NewPartitions::new(topic, total)], &options()));
            done_or(RDKafkaErrorCode::InvalidPartitions, results)
        });
        self.wait_for_partitions(topic, total);
    }

    /// Every topic's name, sorted.
    pub fn topics(&self) -> Vec<String> {
        let metadata = eventually("the list of topics", || self.metadata(None));
        let mut names: Vec<_> = metadata.topics().iter().map(|topic| topic.name().to_owned()).collect();
        names.sort();
        names
    }

    pub fn has_topic(&self, topic: &str) -> bool {
        self.partition_count(topic) > 0
    }

    /// Zero for a topic that does not exist.
    pub fn partition_count(&self, topic: &str) -> usize {
        self.describe_partitions(topic, |_| ()).len()
    }

    /// Waits until the topic exists and all its partitions answer.
    pub fn wait_for_topic(&self, topic: &str) {
        wait_until(&format!("topic {topic} to exist"), || self.has_topic(topic));
        self.end_offsets(topic);
    }

    /// Each partition's leader, or -1.
    pub fn leaders(&self, topic: &str) -> Vec<i32> {
        self.describe_partitions(topic, MetadataPartition::leader)
    }

    pub fn replicas(&self, topic: &str) -> Vec<Vec<i32>> {
        self.describe_partitions(topic, |partition| partition.replicas().to_vec())
    }

    pub fn in_sync_replicas(&self, topic: &str) -> Vec<Vec<i32>> {
        self.describe_partitions(topic, |partition| partition.isr().to_vec())
    }

    /// The configs that are set on the topic itself.
    pub fn topic_configs(&self, topic: &str) -> BTreeMap<String, String> {
        eventually(&format!("the configs of {topic}"), || {
            let mut results = block_on(self.admin().describe_configs([&ResourceSpecifier::Topic(topic)], &options()))?;
            let entries = results.remove(0)?.entries;
            ensure!(!entries.is_empty(), "the topic does not exist");
            // Kafka 1.0 says only whether a value is a default.
            let own = entries
                .into_iter()
                .filter(|it| matches!(it.source, ConfigSource::DynamicTopic | ConfigSource::Unknown));
            Ok(own.map(|entry| (entry.name, entry.value.unwrap_or_default())).collect())
        })
    }

    /// Sets one config of a topic, or with `None` removes it, and keeps the others.
    pub fn set_topic_config(&self, topic: &str, key: &str, value: Option<&str>) {
        let mut configs = self.topic_configs(topic);
        match value {
            Some(value) => configs.insert(key.to_owned(), value.to_owned()),
            None => configs.remove(key),
        };
        let bare = AlterConfig::new(ResourceSpecifier::Topic(topic));
        let change = configs.iter().fold(bare, |change, (key, value)| change.set(key, value));
        let what = format!("{key} of {topic} to change");
        eventually(&what, || {
            let mut results = block_on(self.admin().alter_configs([&change], &options()))?;
            results.remove(0).map_err(|(_, code)| anyhow!(code))
        });
        wait_for_eq(&what, value.map(str::to_owned), || self.topic_configs(topic).remove(key));
    }

    /// Moves the start of a partition's log up to `before`.
    pub fn delete_records(&self, topic: &str, partition: i32, before: i64) {
        let offsets = offset_list(topic, &[(partition, before)]);
        eventually(&format!("{topic}-{partition} to start at {before}"), || {
            self.ask(|admin| block_on(admin.delete_records(&offsets, &options()))?.elements()[0].error())
        });
    }

    pub fn start_offsets(&self, topic: &str) -> Vec<i64> {
        self.watermarks(topic).map(|(start, _)| start).collect()
    }

    /// Each partition's high watermark. Empty for a topic that does not exist.
    pub fn end_offsets(&self, topic: &str) -> Vec<i64> {
        self.watermarks(topic).map(|(_, end)| end).collect()
    }

    pub fn cluster_id(&self) -> String {
        crate::wait_for("the cluster id", || self.admin().inner().fetch_cluster_id(ATTEMPT))
    }

    /// The brokers that clients are told of. Empty while none answers.
    pub fn live_brokers(&self) -> Vec<usize> {
        let metadata = self.metadata(None);
        metadata.iter().flat_map(|metadata| metadata.brokers()).map(|broker| broker.id() as usize).collect()
    }

    /// The rig's own admin client, for calls that have no helper here.
    pub fn admin(&self) -> Arc<Admin> {
        // Otherwise watermarks would stop at an open transaction.
        let settings = [("isolation.level", "read_uncommitted"), ("api.version.request.timeout.ms", "3000")];
        let connect = || self.client_config(&settings).create();
        let mut admin = self.admin.lock().unwrap();
        admin.get_or_insert_with(|| Arc::new(connect().expect("create an admin client"))).clone()
    }

    /// librdkafka keeps asking a broker that is frozen, or keeps missing a leader, so a failure replaces the client.
    fn ask<T>(&self, call: impl FnOnce(&Admin) -> KafkaResult<T>) -> KafkaResult<T> {
        let outcome = call(&self.admin());
        outcome.inspect_err(|_| discard(self.admin.lock().unwrap().take()))
    }

    fn metadata(&self, topic: Option<&str>) -> KafkaResult<Metadata> {
        self.ask(|admin| admin.inner().fetch_metadata(topic, ATTEMPT))
    }

    fn wait_for_partitions(&self, topic: &str, count: usize) {
        wait_for_eq(&format!("the partitions of {topic}"), count, || self.partition_count(topic));
        self.end_offsets(topic);
    }

    fn watermarks(&self, topic: &str) -> impl Iterator<Item = (i64, i64)> {
        (0..self.partition_count(topic) as i32).map(move |partition| {
            eventually(&format!("the offsets of {topic}-{partition}"), || {
                // Asking for metadata refreshes the client's idea of the leader.
                let fetched = self.admin().inner().fetch_watermarks(topic, partition, ATTEMPT);
                fetched.inspect_err(|_| drop(self.leaders(topic)))
            })
        })
    }

    fn describe_partitions<T>(&self, topic: &str, describe: impl Fn(&MetadataPartition) -> T) -> Vec<T> {
        let metadata = eventually(&format!("the metadata of {topic}"), || self.metadata(Some(topic)));
        let mut partitions: Vec<_> = metadata.topics().iter().flat_map(|topic| topic.partitions()).collect();
        partitions.sort_by_key(|partition| partition.id());
        partitions.into_iter().map(describe).collect()
    }
}

pub(crate) fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(3 * ATTEMPT)).operation_timeout(Some(2 * ATTEMPT))
}

pub(crate) fn offset_list(topic: &str, offsets: &[(i32, i64)]) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for &(partition, offset) in offsets {
        list.add_partition_offset(topic, partition, Offset::Offset(offset)).expect("an offset is not negative");
    }
    list
}

/// Counts `already_done` as success, since an attempt that timed out may have worked.
pub(crate) fn done_or(already_done: RDKafkaErrorCode, results: KafkaResult<Vec<TopicResult>>) -> Result<()> {
    match results?.into_iter().filter_map(Result::err).find(|(_, code)| *code != already_done) {
        Some((_, code)) => Err(code.into()),
        None => Ok(()),
    }
}
