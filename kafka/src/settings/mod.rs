//! Java's client settings, parsed once into a value that configures both of our Kafka clients.

use std::time::Duration;

use crate::batch::Codec;

#[derive(Clone, Debug, PartialEq)]
pub struct ClientSettings {
    /// `host:port` entries; never empty.
    pub bootstrap_servers: Vec<String>,
    pub client_id: String,
    pub request_timeout: Duration,
    pub consumer: ConsumerSettings,
    pub producer: ProducerSettings,
}

/// `None` means that the user did not set the key, which leaves the choice to us.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerSettings {
    pub rack: Option<String>,
    pub isolation: Option<Isolation>,
    pub offset_reset: OffsetReset,
    pub fetch_min_bytes: usize,
    pub fetch_max_wait: Duration,
    pub fetch_max_bytes: Option<usize>,
    pub partition_fetch_max_bytes: Option<usize>,
}

/// `None` means that the user did not set the key, which leaves the choice to us.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProducerSettings {
    /// -1 for all replicas, or 0 or 1.
    pub acks: i16,
    pub idempotence: Option<bool>,
    pub max_in_flight: Option<usize>,
    pub compression: Option<Codec>,
    /// `compression.<codec>.level` for the codec above.
    pub compression_level: Option<i32>,
    pub max_request_size: Option<usize>,
    pub transaction_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

/// Where to start in a partition that has no stored position: `auto.offset.reset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetReset {
    Earliest,
    Latest,
    /// `by_duration:PT1H` (KIP-1106).
    Ago(Duration),
    /// `none`: refuse to guess.
    Refuse,
}
