//! The backlogs that are copied, and a cheap way to write them.

use anyhow::Result;
use clap::ValueEnum;
use tain_rig::{Cluster, Codec, Record, events, unique, wait_until};

use crate::brokers::Leaders;
use crate::steady::now_millis;
use crate::wire::reset_position;

/// About 2 MB, so that no engine can put a record and its repetition into one batch.
const SAMPLE_RECORDS: usize = 3840;
/// Compaction removes one record in so many.
const SUPERSEDED_EVERY: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    /// Batches of 64 KB before compression; 4 million records.
    Lz4,
    /// Batches of 64 KB before compression; 3 million records.
    Zstd,
    /// Batches of 16 KB; 3 million records.
    Uncompressed,
    /// One uncompressed record per batch; 1.2 million records.
    Single,
    /// As zstd, with one record in ten removed by compaction; 1.8 million are left.
    Compacted,
    /// As lz4, with a transform that adds a header to each record; 2 million records.
    Transformed,
}

/// Batches that librdkafka made, to be written over and over.
pub struct Sample {
    pub batches: Vec<Vec<u8>>,
    records_per_batch: usize,
}

impl Workload {
    pub fn codec(self) -> Codec {
        match self {
            Self::Lz4 | Self::Transformed => Codec::Lz4,
            Self::Zstd | Self::Compacted => Codec::Zstd,
            Self::Uncompressed | Self::Single => Codec::None,
        }
    }

    pub fn records(self) -> usize {
        match self {
            Self::Lz4 => 4_000_000,
            Self::Zstd | Self::Uncompressed => 3_000_000,
            Self::Compacted | Self::Transformed => 2_000_000,
            Self::Single => 1_200_000,
        }
    }

    /// Whether a broker would take the batches as they are, and nothing is to change.
    pub fn can_be_forwarded(self) -> bool {
        !matches!(self, Self::Compacted | Self::Transformed)
    }

    /// Lines for every engine's file.
    pub fn settings(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Transformed => &[
                ("src->dst.header.converter", "org.apache.kafka.connect.storage.StringConverter"),
                ("src->dst.transforms", "label"),
                ("src->dst.transforms.label.type", "org.apache.kafka.connect.transforms.InsertHeader"),
                ("src->dst.transforms.label.header", "site"),
                ("src->dst.transforms.label.value.literal", "north"),
            ],
            _ => &[],
        }
    }

    fn records_per_batch(self) -> usize {
        match self {
            Self::Uncompressed => 30,
            Self::Single => 1,
            _ => 120,
        }
    }

    /// Creates `topic` with about `records` records, equally many in each partition, and returns that number.
    pub fn write(self, cluster: &Cluster, topic: &str, partitions: usize, records: usize) -> Result<i64> {
        match self {
            Self::Compacted => Ok(self.write_compacted(cluster, topic, partitions, records)),
            _ => self.sample(cluster).fill(cluster, topic, partitions, records),
        }
    }

    pub fn sample(self, cluster: &Cluster) -> Sample {
        Sample::new(cluster, self.codec(), self.records_per_batch())
    }

    /// Keys must differ here, so no sample can be repeated. The broker's own cleaner makes the gaps.
    fn write_compacted(self, cluster: &Cluster, topic: &str, partitions: usize, records: usize) -> i64 {
        let per_partition = records.div_ceil(partitions).next_multiple_of(self.records_per_batch());
        let keyed = |(number, record): (usize, Record)| {
            let offset = number / partitions;
            record.with_key(format!("key-{}", offset + usize::from(offset.is_multiple_of(SUPERSEDED_EVERY))))
        };
        cluster.create_topic(topic, partitions, &[("cleanup.policy", "compact")]);
        let records = events(0..per_partition * partitions, partitions).enumerate().map(keyed);
        produce(cluster, topic, self.codec(), self.records_per_batch(), records);

        // The cleaner leaves the last segment alone, so one more record has to start a new one.
        cluster.set_topic_config(topic, "segment.ms", Some("1"));
        cluster.produce(topic, events(0..partitions, partitions));
        let left = (per_partition - per_partition / SUPERSEDED_EVERY + 1) as i64;
        for partition in 0..partitions {
            wait_until("compaction", || stored_records(cluster, topic, partition) == left);
        }
        cluster.set_topic_config(topic, "segment.ms", None);
        left
    }
}

/// Counted from the broker's files, without transaction markers.
pub fn stored_records(cluster: &Cluster, topic: &str, partition: usize) -> i64 {
    cluster.batches(topic, partition).iter().filter(|batch| !batch.is_control()).map(|batch| batch.record_count()).sum()
}

fn produce(cluster: &Cluster, topic: &str, codec: Codec, per_batch: usize, records: impl Iterator<Item = Record>) {
    let count = per_batch.to_string();
    // A broker would drop an idempotent producer's batch when it came again.
    let settings = [
        ("enable.idempotence", "false"),
        ("compression.type", codec.name()),
        ("batch.num.messages", &count),
        ("batch.size", "1048000"),
        ("linger.ms", "10000"),
    ];
    cluster.producer(&settings).send(topic, records);
}

impl Sample {
    /// All of its records have one timestamp.
    pub fn new(cluster: &Cluster, codec: Codec, records_per_batch: usize) -> Self {
        let (topic, now) = (unique("sample"), now_millis());
        cluster.create_topic(&topic, 1, &[]);
        produce(
            cluster,
            &topic,
            codec,
            records_per_batch,
            events(0..SAMPLE_RECORDS, 1).map(|it| it.with_timestamp(now)),
        );
        let whole = cluster.batches(&topic, 0).into_iter().filter(|it| it.record_count() == records_per_batch as i64);
        let mut batches = Vec::from_iter(whole.map(|batch| batch.bytes));
        batches.iter_mut().for_each(|batch| reset_position(batch));
        cluster.delete_topic(&topic);
        Self { batches, records_per_batch }
    }

    /// Creates `topic` with at least `records` records, equally many in each partition, and returns that number.
    pub fn fill(&self, cluster: &Cluster, topic: &str, partitions: usize, records: usize) -> Result<i64> {
        cluster.create_topic(topic, partitions, &[]);
        let rounds = self.rounds(partitions, records);
        self.append(cluster, topic, 0..rounds)?;
        Ok((rounds * self.records_per_batch) as i64)
    }

    pub fn rounds(&self, partitions: usize, records: usize) -> usize {
        records.div_ceil(partitions * self.records_per_batch).max(1)
    }

    /// Writes a batch to each partition for each of `rounds`, as fast as the brokers take them.
    pub fn append(&self, cluster: &Cluster, topic: &str, rounds: impl Iterator<Item = usize>) -> Result<()> {
        let mut leaders = Leaders::of(cluster, topic)?;
        for round in rounds {
            leaders.produce(|partition| &self.batches[(round + partition) % self.batches.len()])?;
        }
        leaders.flush()
    }
}
