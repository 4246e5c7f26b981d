//! An application's consumer: it joins its group, resumes at the group's commits, and commits what it reads.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

use crate::{Cluster, Record, eventually, wait_until};

const POLL: Duration = Duration::from_millis(200);

/// It leaves the group when it is dropped.
pub struct Member {
    _consumer: BaseConsumer,
}

impl Cluster {
    /// A member of `group` that has joined it and read `count` records of `topic`, and those records.
    #[track_caller]
    pub fn join(&self, group: &str, topic: &str, count: usize) -> (Member, Vec<Record>) {
        let consumer = self.consumer(group, &[]);
        consumer.subscribe(&[topic]).expect("subscribe");
        let mut records = Vec::new();
        wait_until(&format!("{group} to read {count} records of {topic}"), || {
            while let Some(Ok(message)) = (records.len() < count).then(|| consumer.poll(POLL)).flatten() {
                records.push(Record::from(&message));
            }
            records.len() == count
        });
        eventually(&format!("{group} to commit"), || consumer.commit_consumer_state(CommitMode::Sync));
        (Member { _consumer: consumer }, records)
    }

    /// Joins `group`, reads its next `count` records, commits and leaves.
    #[track_caller]
    pub fn read_as(&self, group: &str, topic: &str, count: usize) -> Vec<Record> {
        self.join(group, topic, count).1
    }
}
