//! The backlogs that are copied, and a cheap way to write them.

use anyhow::Result;
use clap::ValueEnum;
use tain_rig::{Cluster, Codec, events, unique};

use crate::wire::{Connection, reset_position};

/// About 2 MB, so that no engine can put a record and its repetition into one batch.
const SAMPLE_RECORDS: usize = 3840;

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
}

/// Batches that librdkafka made, to be written over and over.
pub struct Sample {
    batches: Vec<Vec<u8>>,
    records_per_batch: usize,
}

impl Workload {
    pub fn codec(self) -> Codec {
        match self {
            Self::Lz4 => Codec::Lz4,
            Self::Zstd => Codec::Zstd,
            Self::Uncompressed | Self::Single => Codec::None,
        }
    }

    pub fn records(self) -> usize {
        match self {
            Self::Lz4 => 4_000_000,
            Self::Zstd | Self::Uncompressed => 3_000_000,
            Self::Single => 1_200_000,
        }
    }

    pub fn sample(self, cluster: &Cluster) -> Sample {
        let records_per_batch = match self {
            Self::Lz4 | Self::Zstd => 120,
            Self::Uncompressed => 30,
            Self::Single => 1,
        };
        let topic = unique("sample");
        cluster.create_topic(&topic, 1, &[]);
        let count = records_per_batch.to_string();
        // A broker would drop an idempotent producer's batch when it came again.
        let settings = [
            ("enable.idempotence", "false"),
            ("compression.type", self.codec().name()),
            ("batch.num.messages", &count),
            ("linger.ms", "10000"),
        ];
        cluster.producer(&settings).send(&topic, events(0..SAMPLE_RECORDS, 1));
        let mut batches: Vec<_> = cluster.batches(&topic, 0).into_iter().map(|batch| batch.bytes).collect();
        batches.iter_mut().for_each(|batch| reset_position(batch));
        cluster.delete_topic(&topic);
        Sample { batches, records_per_batch }
    }
}

impl Sample {
    /// Creates `topic` with at least `records` records, equally many in each partition, and returns that number.
    pub fn fill(&self, cluster: &Cluster, topic: &str, partitions: usize, records: usize) -> Result<i64> {
        cluster.create_topic(topic, partitions, &[]);
        let mut connection = Connection::open(&cluster.bootstrap(), topic)?;
        let rounds = records.div_ceil(partitions * self.records_per_batch).max(1);
        for round in 0..rounds {
            let batch = |partition: usize| Some(self.batches[(round + partition) % self.batches.len()].as_slice());
            connection.produce(&(0..partitions).map(batch).collect::<Vec<_>>())?;
        }
        connection.flush()?;
        Ok((rounds * self.records_per_batch) as i64)
    }
}
