//! The lag report, which a worker and the lag exporter each put together in their own way.

mod cluster;
pub mod exporter;

use tain_kafka::TopicPartition;
use tain_mirror::lag::LagMeter;
use tain_rest_api::types::PartitionLag;

pub use self::cluster::monitor_cluster;

/// What `meter` knows of a partition whose position was read at `position_at`.
pub fn partition_lag(meter: &LagMeter, partition: &TopicPartition, position_at: Option<i64>) -> PartitionLag {
    let named =
        PartitionLag { topic: partition.topic.to_string(), partition: partition.partition, ..PartitionLag::default() };
    let Some(reading) = meter.reading(partition) else { return named };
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
