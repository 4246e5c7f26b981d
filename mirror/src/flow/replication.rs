//! How many replicas a new topic gets.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::Props;
use tain_connector::config::{ConfigError, Setting, Value};
use tain_kafka::admin::NewTopic;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplicationFactor {
    pub wanted: i16,
    /// A default gives way on a cluster that refuses it; a value that the user set does not.
    pub is_default: bool,
}

impl ReplicationFactor {
    pub fn read<T: Value + Into<i32>>(setting: &Setting<T>, config: &Props) -> Result<Self, ConfigError> {
        let wanted = i16::try_from(setting.get(config)?.into()).unwrap_or(i16::MAX);
        Ok(Self { wanted, is_default: !setting.is_set(config) })
    }

    /// As many of `wanted` as the cluster has brokers for.
    pub const fn up_to(wanted: i16) -> Self {
        Self { wanted, is_default: true }
    }

    /// Unless the user chose, a copy is as safe as a source with that many `replicas`, and has no fewer than the default.
    pub(crate) fn for_copy_of(self, replicas: usize) -> Self {
        if self.is_default { Self::up_to(self.wanted.max(replicas.try_into().unwrap_or(i16::MAX))) } else { self }
    }

    pub fn topic(self, name: Arc<str>, partitions: i32, configs: Props) -> NewTopic {
        let (replication_factor, factor_is_default) = (self.wanted, self.is_default);
        NewTopic { name, partitions, replication_factor, factor_is_default, configs, fallbacks: BTreeMap::new() }
    }

    /// The shape of all the connectors' own topics: one compacted partition.
    pub fn internal_topic(self, name: &str) -> NewTopic {
        self.topic(name.into(), 1, Props::from([("cleanup.policy".to_owned(), "compact".to_owned())]))
    }
}

/// The check for every replication factor setting.
pub fn is_factor(text: &str) -> Result<(), String> {
    match text.parse::<i16>() {
        Ok(-1 | 1..) => Ok(()),
        _ => Err(format!("Value must be from 1 to {}, or -1 for the broker's default", i16::MAX)),
    }
}
