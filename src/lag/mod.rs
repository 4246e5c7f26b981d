//! The lag report, which a worker and the lag exporter each put together in their own way.

pub mod exporter;
mod monitor;

use tain_kafka::TopicPartition;
use tain_mirror::lag::Gauge;
use tain_rest_api::types::PartitionLag;

pub use self::monitor::{Monitor, Survey};

/// What `gauge` knows of a partition whose position was read at `position_at`.
pub fn partition_lag(gauge: &Gauge, partition: &TopicPartition, position_at: Option<i64>) -> PartitionLag {
    let named =
        PartitionLag { topic: partition.topic.to_string(), partition: partition.partition, ..PartitionLag::default() };
    let Some(reading) = gauge.reading(partition) else { return named };
    PartitionLag {
        position: reading.position,
        // An old reading has the position of its own time.
        position_at: reading.position.and(position_at).map(|at| at.min(reading.at)),
        end: Some(reading.end),
        end_at: Some(reading.at),
        lag: reading.lag(),
        lag_seconds: reading.lag_seconds(),
        ..named
    }
}
