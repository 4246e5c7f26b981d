//! A Kafka client that moves record batches without opening them.

mod budget;
mod error;
mod metadata;
mod partition;
pub mod settings;

pub use budget::{Budget, Reservation};
pub use error::{Error, ErrorCode, Result};
pub use metadata::{Broker, BrokerId, Metadata, PartitionMetadata, TopicMetadata};
pub use partition::{TopicId, TopicPartition};
pub use settings::ClientSettings;

pub mod batch;
