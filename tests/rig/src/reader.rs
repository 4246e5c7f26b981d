//! Reading whole topics with librdkafka. Records come sorted by partition, then offset.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};

use crate::wait::patience;
use crate::{Cluster, Record};

type Settings = [(&'static str, &'static str)];

/// A broker answers a fetch as soon as it has records, so a long wait delays nothing and spares it work.
const WAITING: &Settings = &[("fetch.wait.max.ms", "1000")];
/// The end of a partition shows only in a fetch that comes back empty, so these wait briefly.
const COMMITTED: &Settings = &[("fetch.wait.max.ms", "20")];
const UNCOMMITTED: &Settings = &[("fetch.wait.max.ms", "20"), ("isolation.level", "read_uncommitted")];
const POLL: Duration = Duration::from_millis(500);

impl Cluster {
    /// Every committed record that the topic holds now. The topic is waited for.
    #[track_caller]
    pub fn read(&self, topic: &str) -> Vec<Record> {
        self.read_to_end(topic, COMMITTED)
    }

    /// As `read`, with the records of aborted and open transactions.
    #[track_caller]
    pub fn read_uncommitted(&self, topic: &str) -> Vec<Record> {
        self.read_to_end(topic, UNCOMMITTED)
    }

    /// Waits until the topic holds at least `count` committed records, and returns all that it holds.
    #[track_caller]
    pub fn wait_for_records(&self, topic: &str, count: usize) -> Vec<Record> {
        self.read_until(topic, &format!("{count} records"), |records| records.len() >= count)
    }

    /// Waits until `enough` holds for the records in their order of arrival, and returns all that the topic holds.
    #[track_caller]
    pub fn read_until(&self, topic: &str, what: &str, enough: impl FnMut(&[Record]) -> bool) -> Vec<Record> {
        if let Err(found) = self.watch(topic, enough) {
            panic!("waited in vain for {what} in {topic}: it has {}, up to {:?}", found.len(), found.last());
        }
        self.read(topic)
    }

    /// Reads until `enough` holds. The error is what had arrived by the deadline.
    pub fn watch(&self, topic: &str, mut enough: impl FnMut(&[Record]) -> bool) -> Result<(), Vec<Record>> {
        let (records, arrived) = self.consume(topic, WAITING, |records, _| enough(records));
        if arrived { Ok(()) } else { Err(records) }
    }

    #[track_caller]
    fn read_to_end(&self, topic: &str, settings: &Settings) -> Vec<Record> {
        let (mut records, ended) = self.consume(topic, settings, |_, at_end| at_end);
        assert!(ended, "waited in vain for the end of {topic}, and read up to {:?}", records.last());
        records.sort_by_key(|record| record.partition);
        records
    }

    /// Reads until `done`, which is told whether each partition's end has been met. False means the deadline came first.
    fn consume(
        &self,
        topic: &str,
        settings: &Settings,
        mut done: impl FnMut(&[Record], bool) -> bool,
    ) -> (Vec<Record>, bool) {
        self.wait_for_topic(topic);
        let consumer = self.consumer("rig", &[settings, &[("enable.partition.eof", "true")]].concat());
        let (mut records, mut ended, mut assigned) = (Vec::new(), HashSet::new(), 0);
        let deadline = Instant::now() + patience();
        let mut counted_at: Option<Instant> = None;
        while Instant::now() < deadline {
            // The topic may gain partitions, even while those that it has are never quiet.
            if counted_at.is_none_or(|at| at.elapsed() >= POLL) {
                let mut new = TopicPartitionList::new();
                for partition in assigned..self.partition_count(topic) {
                    new.add_partition_offset(topic, partition as i32, Offset::Beginning).expect("list a partition");
                }
                assigned += new.count();
                if new.count() > 0 {
                    consumer.incremental_assign(&new).expect("assign partitions");
                }
                counted_at = Some(Instant::now());
            }
            if done(&records, ended.len() == assigned) {
                return (records, true);
            }
            match consumer.poll(POLL) {
                Some(Ok(message)) => records.push(Record::from(&message)),
                Some(Err(KafkaError::PartitionEOF(partition))) => _ = ended.insert(partition),
                // librdkafka recovers from these by itself. If it does not, the deadline fails the test.
                Some(Err(error)) => eprintln!("while reading {topic}: {error}"),
                None => {}
            }
        }
        (records, false)
    }
}
