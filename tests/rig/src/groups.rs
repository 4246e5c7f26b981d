//! Consumer groups and their commits.

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use crate::admin::{done_or, offset_list, options};
use crate::client::{ATTEMPT, block_on};
use crate::{Cluster, eventually};

impl Cluster {
    /// A consumer in `group` that commits only when told to, and starts at the beginning where it has no commit.
    pub fn consumer(&self, group: &str, settings: &[(&str, &str)]) -> BaseConsumer {
        let defaults = [
            ("group.id", group),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "earliest"),
            ("isolation.level", "read_committed"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.error.backoff.ms", "50"),
            ("fetch.queue.backoff.ms", "10"),
            ("check.crcs", "true"),
        ];
        self.client_config(&[&defaults, settings].concat()).create().expect("create a consumer")
    }

    /// Commits `(partition, offset)` pairs for a group that has no members.
    pub fn commit(&self, group: &str, topic: &str, offsets: &[(i32, i64)]) {
        let (consumer, offsets) = (self.consumer(group, &[]), offset_list(topic, offsets));
        eventually(&format!("{group} to commit"), || consumer.commit(&offsets, CommitMode::Sync));
    }

    /// The group's commit in each partition of `topic`.
    pub fn committed(&self, group: &str, topic: &str) -> Vec<Option<i64>> {
        let mut partitions = TopicPartitionList::new();
        match self.partition_count(topic) {
            0 => return Vec::new(),
            count => partitions.add_partition_range(topic, 0, count as i32 - 1),
        }
        let consumer = self.consumer(group, &[]);
        let commits =
            eventually(&format!("the commits of {group}"), || consumer.committed_offsets(partitions.clone(), ATTEMPT));
        let position = |offset| if let Offset::Offset(offset) = offset { Some(offset) } else { None };
        commits.elements().iter().map(|commit| position(commit.offset())).collect()
    }

    /// Every group's name, sorted.
    pub fn groups(&self) -> Vec<String> {
        let list = eventually("the list of groups", || self.admin().inner().fetch_group_list(None, ATTEMPT));
        let mut names: Vec<_> = list.groups().iter().map(|group| group.name().to_owned()).collect();
        names.sort();
        names
    }

    pub fn delete_group(&self, group: &str) {
        eventually(&format!("{group} to be deleted"), || {
            done_or(RDKafkaErrorCode::GroupIdNotFound, block_on(self.admin().delete_groups(&[group], &options())))
        });
    }
}
