//! How many replicas a new topic gets.

use tain_connector::Props;
use tain_connector::config::{ConfigError, Setting, Value};

/// Asks the broker to use its `default.replication.factor`.
pub const BROKER_DEFAULT: i16 = -1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplicationFactor {
    pub wanted: i16,
    /// The key that the user set, or could set.
    pub key: &'static str,
    pub is_set: bool,
}

impl ReplicationFactor {
    pub fn read<T: Value + Into<i32>>(setting: &Setting<T>, config: &Props) -> Result<Self, ConfigError> {
        Ok(Self { wanted: narrow(setting.get(config)?.into()), key: setting.key(), is_set: setting.is_set(config) })
    }

    /// The factor to ask a cluster of `brokers` for. A default gives way on a smaller cluster; a set value does not.
    pub fn on(self, brokers: usize) -> i16 {
        let too_few = usize::try_from(self.wanted).is_ok_and(|wanted| brokers < wanted);
        if too_few && !self.is_set { BROKER_DEFAULT } else { self.wanted }
    }
}

fn narrow(factor: i32) -> i16 {
    i16::try_from(factor).unwrap_or(i16::MAX)
}

/// The check for every replication factor setting.
pub(crate) fn is_factor(text: &str) -> Result<(), String> {
    match text.parse() {
        Ok(BROKER_DEFAULT | 1..) => Ok(()),
        _ => Err(format!("Value must be from 1 to {}, or -1 for the broker's default", i16::MAX)),
    }
}
