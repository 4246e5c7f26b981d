//! One test's corner of two clusters: its own aliases, topics and groups, and the settings that keep it there.

use std::thread;

use crate::{Cluster, Properties, Record, assert_same_records, leftovers, shared, unique};

const REPLICATED: [&str; 7] = [
    "",
    "checkpoints.topic.",
    "heartbeats.topic.",
    "offset-syncs.topic.",
    "offset.storage.",
    "status.storage.",
    "config.storage.",
];

pub struct Flow<'a> {
    pub source: &'a Cluster,
    pub target: &'a Cluster,
    pub source_alias: String,
    pub target_alias: String,
    /// What the names of this flow's topics and groups start with.
    pub prefix: String,
}

impl Flow<'static> {
    /// From one shared 4.3.1 cluster to another.
    pub fn shared() -> Self {
        let target = thread::spawn(shared::b);
        let (source, target) = (shared::a(), target.join().expect("start the target"));
        leftovers::sweep(&[source, target]);
        Self::between(source, target)
    }
}

impl<'a> Flow<'a> {
    pub fn between(source: &'a Cluster, target: &'a Cluster) -> Self {
        let id = unique("");
        let (source_alias, target_alias, prefix) = (format!("src{id}"), format!("dst{id}"), format!("t{id}-"));
        for mark in [&source_alias, &target_alias, &prefix] {
            leftovers::claim(mark);
        }
        Self { source, target, source_alias, target_alias, prefix }
    }

    /// A dedicated-mode file, good for Tain and for Java, that mirrors only this flow's names and has no heartbeats.
    pub fn settings(&self) -> Properties {
        let replicas = self.source.size().min(self.target.size());
        Properties::new()
            .with("clusters", format!("{},{}", self.source_alias, self.target_alias))
            .with(self.source_key("bootstrap.servers"), self.source.bootstrap())
            .with(self.target_key("bootstrap.servers"), self.target.bootstrap())
            .with(self.key("enabled"), true)
            .with("topics", self.name(".*"))
            .with("groups", self.name(".*"))
            .with("emit.heartbeats.enabled", false)
            .with("heartbeats.replication.enabled", false)
            .with_all(REPLICATED.map(|topic| (format!("{topic}replication.factor"), replicas)))
            .with("offset.storage.partitions", 1)
            .with("status.storage.partitions", 1)
    }

    /// `src->dst.KEY`
    pub fn key(&self, key: &str) -> String {
        format!("{}->{}.{key}", self.source_alias, self.target_alias)
    }

    /// `src.KEY`
    pub fn source_key(&self, key: &str) -> String {
        format!("{}.{key}", self.source_alias)
    }

    /// `dst.KEY`
    pub fn target_key(&self, key: &str) -> String {
        format!("{}.{key}", self.target_alias)
    }

    /// A name for a topic or a group that this flow mirrors.
    pub fn name(&self, stem: &str) -> String {
        format!("{}{stem}", self.prefix)
    }

    /// Creates a topic on the source, and returns its name.
    pub fn topic(&self, stem: &str, partitions: usize, configs: &[(&str, &str)]) -> String {
        let topic = self.name(stem);
        self.source.create_topic(&topic, partitions, configs);
        topic
    }

    /// The name of a topic's copy under the default policy.
    pub fn remote(&self, topic: &str) -> String {
        self.source_key(topic)
    }

    /// Waits for the copy of all that the source topic holds, checks it record by record, and returns it.
    #[track_caller]
    pub fn assert_mirrored(&self, topic: &str) -> Vec<Record> {
        let originals = self.source.read(topic);
        assert!(!originals.is_empty(), "{topic} is empty, so its copy would prove nothing");
        let copies = self.target.wait_for_records(&self.remote(topic), originals.len());
        assert_same_records(&originals, &copies);
        copies
    }
}

/// A Connect worker's file, good for Tain and for Java, with a group and internal topics of its own on `cluster`.
pub fn worker_settings(cluster: &Cluster) -> Properties {
    let group = unique("connect");
    leftovers::claim(&group);
    let bytes = "org.apache.kafka.connect.converters.ByteArrayConverter";
    let stores = ["config", "offset", "status"];
    Properties::new()
        .with("bootstrap.servers", cluster.bootstrap())
        .with("group.id", &group)
        .with("key.converter", bytes)
        .with("value.converter", bytes)
        .with_all(stores.map(|store| (format!("{store}.storage.topic"), format!("{group}-{store}"))))
        .with_all(stores.map(|store| (format!("{store}.storage.replication.factor"), cluster.size())))
        .with("offset.storage.partitions", 1)
        .with("status.storage.partitions", 1)
}
