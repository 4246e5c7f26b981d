//! A consumer that follows the compacted topic, to see its records before the cleaner takes them.

use std::thread;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::{Offset, TopicPartitionList};
use tain_rig::{Cluster, Record, discard};

use super::Heads;
use crate::Dice;
use crate::stage::{IMPATIENT, Topic};

const POLL: Duration = Duration::from_millis(200);

/// In the order of arrival. After a lost tail, an offset may come twice.
pub type Witnessed = Vec<Record>;

pub fn follow(cluster: &Cluster, heads: Heads, dice: &Dice) -> Witnessed {
    let (topic, heads) = (Topic::Compacted.name(), heads.of(Topic::Compacted));
    // Until it is deleted, padding can be read.
    let are_padded = |ends: Vec<i64>| !ends.is_empty() && ends.iter().zip(heads).all(|(end, head)| *end > head);
    while !dice.is_over() && !are_padded(cluster.end_offsets(topic)) {
        thread::sleep(POLL);
    }
    let mut partitions = TopicPartitionList::new();
    for (partition, head) in (0..).zip(heads) {
        partitions.add_partition_offset(topic, partition, Offset::Offset(head)).expect("list a partition");
    }
    let consumer = cluster.consumer("witness", &[&IMPATIENT[..], &[("fetch.wait.max.ms", "500")]].concat());
    consumer.assign(&partitions).expect("assign partitions");
    let mut records = Vec::new();
    while !dice.is_over() {
        // librdkafka recovers from errors by itself, and goes back to where a log was cut.
        if let Some(Ok(message)) = consumer.poll(POLL) {
            records.extend(Some(Record::from(&message)).filter(|it| it.offset >= heads[it.partition as usize]));
        }
    }
    discard(consumer);
    records
}
