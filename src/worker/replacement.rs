//! Notices that a worker's cluster or its internal topics have been made again, and takes its connectors over to them.

use std::collections::BTreeMap;
use std::time::Duration;

use tain_connector::{SourcePartition, StoredOffset};
use tain_kafka::{Client, ErrorCode};
use tokio::time::sleep;

use super::runtime::Runtime;
use crate::store::{ConfigRecord, StoreError, StoredConnector, Stores};

const LOOK_EVERY: Duration = Duration::from_secs(10);
/// A broker that has just started may not know of every topic yet.
const CONFIRM_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Replacement {
    pub cause: String,
    configs: bool,
    /// Offsets outlive their topic, but not their cluster, which had the copies that they stand for.
    offsets: bool,
}

/// What a worker remembers of the internal topics that are gone.
#[derive(Default)]
pub(super) struct Remembered {
    connectors: BTreeMap<String, StoredConnector>,
    offsets: Vec<(String, SourcePartition, StoredOffset)>,
}

impl Replacement {
    pub async fn wait(client: &Client, runtime: &Runtime) -> Self {
        loop {
            sleep(LOOK_EVERY).await;
            if Self::look(client, runtime).await.is_some() {
                sleep(CONFIRM_AFTER).await;
                if let Some(replacement) = Self::look(client, runtime).await {
                    return replacement;
                }
            }
        }
    }

    /// The members topic's reader reports a cluster that does not answer.
    async fn look(client: &Client, runtime: &Runtime) -> Option<Self> {
        let Runtime { alias, kafka_cluster_id: old, own_topics, settings, .. } = runtime;
        let found = client.metadata(Some(&Vec::from_iter(own_topics.topics.keys().cloned()))).await.ok()?;
        if found.cluster_id != *old {
            let cause = format!("{alias} is now another cluster: its id was {old}, and is {}", found.cluster_id);
            return Some(Self { cause, configs: true, offsets: false });
        }
        let is_gone = |name: &str| {
            found.topics.get(name).is_some_and(|it| it.error == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
                || own_topics.topic_id(name).zip(found.topic_id(name)).is_some_and(|(then, now)| then != now)
        };
        let cause = format!("{} was deleted on {alias}", own_topics.topics.keys().find(|name| is_gone(name))?);
        Some(Self {
            cause,
            configs: is_gone(&settings.topics.config.name),
            offsets: is_gone(&settings.topics.offset.name),
        })
    }

    /// Gives the stopping tasks topics to commit to. The next start reports any failure.
    pub async fn make_topics(&self, client: &Client, runtime: &Runtime) {
        let topics = &runtime.settings.topics;
        for topic in [&topics.config, &topics.offset, &topics.status] {
            if let Err(error) = client.ensure_topic(topic).await {
                tracing::debug!("{} is not made again yet: {error}", topic.name);
            }
        }
    }

    pub fn remembered(&self, Stores { configs, offsets, .. }: &Stores) -> Remembered {
        Remembered {
            connectors: if self.configs { configs.state().connectors().clone() } else { BTreeMap::new() },
            offsets: if self.offsets { offsets.list_all() } else { Vec::new() },
        }
    }
}

impl Remembered {
    /// Writes what the new topics lack. Every worker does, and what another has written is no older.
    pub async fn restore(&self, Stores { configs, offsets, .. }: &Stores) -> Result<(), StoreError> {
        let mut lacking = BTreeMap::<_, Vec<_>>::new();
        for (connector, partition, offset) in
            self.offsets.iter().filter(|(name, it, _)| offsets.get(name, it).is_none())
        {
            lacking.entry(connector).or_default().push((partition.clone(), Some(offset.clone())));
        }
        for (connector, lacking) in lacking {
            offsets.write(connector, &lacking, None).await?;
        }
        let mut records = Vec::new();
        for (name, stored) in self.connectors.iter().filter(|(name, _)| configs.connector(name).is_none()) {
            records.push(ConfigRecord::Target { connector: name.clone(), target: Some(stored.target) });
            records.push(ConfigRecord::Connector { name: name.clone(), config: Some((*stored.config).clone()) });
        }
        if records.is_empty() { Ok(()) } else { configs.write(&records).await }
    }
}
