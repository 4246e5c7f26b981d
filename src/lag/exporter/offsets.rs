//! Follows the offsets topic of the Connect cluster that is being watched.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tain_kafka::{Client, TopicPartition, epoch_millis};
use tain_mirror::lag::{Copied, PATIENCE};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Settings;
use crate::store::{OffsetTopic, StoreError};

/// By connector, and then by the alias of its source.
pub(super) type Stored = BTreeMap<String, BTreeMap<String, HashMap<TopicPartition, Copied>>>;

pub(super) struct OffsetsReader {
    settings: Arc<Settings>,
    /// Serves until `opening` has read the topic.
    topic: Option<OffsetTopic>,
    /// A long topic takes more than one measurement to read.
    opening: Option<AbortOnDropHandle<Result<OffsetTopic, StoreError>>>,
    /// When the topic was last read to its end.
    pub read_at: Option<i64>,
}

impl OffsetsReader {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, topic: None, opening: None, read_at: None }
    }

    pub fn reopen(&mut self) {
        let settings = self.settings.clone();
        self.opening = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let client = Client::new(&settings.clusters.target, settings.target.clone());
            OffsetTopic::observe(&client, &settings.group_id, &settings.offsets_topic).await
        })));
    }

    pub fn is_opening(&self) -> bool {
        self.opening.is_some()
    }

    pub async fn refresh(&mut self) -> Result<(), String> {
        let began = epoch_millis();
        timeout(PATIENCE, self.read_to_end()).await.unwrap_or_else(|_| {
            let (topic, target) = (&self.settings.offsets_topic, &self.settings.clusters.target);
            Err(format!("topic {topic} on {target} was not read to its end within {} seconds", PATIENCE.as_secs()))
        })?;
        self.read_at = Some(began);
        Ok(())
    }

    async fn read_to_end(&mut self) -> Result<(), String> {
        if self.topic.is_none() && self.opening.is_none() {
            self.reopen();
        }
        if let Some(opening) = &mut self.opening {
            let opened = opening.await;
            self.opening = None;
            self.topic = Some(opened.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?);
        }
        let Some(topic) = &self.topic else { return Ok(()) };
        topic.read_to_end().await.map_err(|error| error.to_string())
    }

    /// The offsets of every source connector, or `None` while the topic has never been read.
    pub fn stored(&self) -> Option<Stored> {
        let mut stored = Stored::new();
        for (connector, key, offset) in self.topic.as_ref()?.list_all() {
            if let Some((alias, partition, copied)) = Copied::stored(&key, &offset) {
                stored.entry(connector).or_default().entry(alias.to_owned()).or_default().insert(partition, copied);
            }
        }
        Some(stored)
    }
}
