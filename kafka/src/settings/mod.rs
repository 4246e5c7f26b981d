//! Java's client settings, parsed once into the value that configures a client.

pub(crate) mod connection_keys;
pub mod definition;
pub mod jaas;
pub mod jvm;
mod keys;
mod parse;
mod secret;
mod tuning_keys;
mod values;

use std::time::Duration;

pub use self::keys::{KeyUse, client_definitions, client_keys, connection_definitions, is_connection_key, known_key};
pub(crate) use self::secret::Secret;
pub use self::secret::is_secret;
pub use self::values::SettingsError;
pub(crate) use self::values::{Parsed, Values};
use crate::batch::Codec;
use crate::sasl::Sasl;
use crate::tls::TlsSettings;

#[derive(Clone, Debug, PartialEq)]
pub struct ClientSettings {
    /// `host:port` entries; never empty.
    pub bootstrap_servers: Vec<String>,
    pub client_id: String,
    pub request_timeout: Duration,
    /// How long an admin call goes on retrying: `default.api.timeout.ms`.
    pub api_timeout: Duration,
    pub retry_backoff: Backoff,
    pub reconnect_backoff: Backoff,
    pub socket: SocketSettings,
    pub tls: Option<TlsSettings>,
    pub sasl: Option<Sasl>,
    pub consumer: ConsumerSettings,
    pub producer: ProducerSettings,
}

impl ClientSettings {
    /// Opens the key stores, the trust stores and the login's files, as a connection would.
    pub fn check_stores(&self) -> Result<(), SettingsError> {
        self.tls.iter().try_for_each(TlsSettings::check_stores)?;
        self.sasl.iter().try_for_each(Sasl::check_files)
    }
}

/// A pause that doubles with each failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The pause after `failures` in a row, varied by a fifth so that clients do not return in step.
    pub fn after(self, failures: u32) -> Duration {
        let doubled = self.first.saturating_mul(1 << failures.saturating_sub(1).min(20));
        doubled.min(self.longest).mul_f64(0.8 + 0.4 * fastrand::f64())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SocketSettings {
    pub(crate) connect_timeout: Duration,
    pub(crate) max_idle: Duration,
    /// `None` lets the kernel size the buffer to the link, which a fixed size would stop.
    pub(crate) send_buffer: Option<usize>,
    pub(crate) receive_buffer: Option<usize>,
}

/// `None` means that the user did not set the key, which leaves the choice to us.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerSettings {
    pub rack: Option<String>,
    pub isolation: Option<Isolation>,
    pub offset_reset: OffsetReset,
    pub(crate) fetch_min_bytes: usize,
    pub(crate) fetch_max_wait: Duration,
    pub(crate) fetch_max_bytes: Option<usize>,
    pub(crate) partition_fetch_max_bytes: Option<usize>,
}

/// `None` means that the user did not set the key, which leaves the choice to us.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProducerSettings {
    /// -1 for all replicas, or 0 or 1.
    pub acks: i16,
    pub idempotence: Option<bool>,
    pub linger: Duration,
    pub(crate) max_in_flight: Option<usize>,
    pub compression: Option<Codec>,
    /// `compression.<codec>.level` for the codec above.
    pub compression_level: Option<i32>,
    pub max_request_size: Option<usize>,
    pub transaction_timeout: Duration,
}

impl ProducerSettings {
    pub fn is_idempotent(&self) -> bool {
        self.idempotence != Some(false) && self.acks == -1
    }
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
