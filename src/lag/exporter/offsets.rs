//! Follows the offsets topic of the Connect cluster that is being watched.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tain_kafka::{Client, TopicId, TopicPartition, epoch_millis};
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
    opened: Option<Opened>,
    /// A long topic takes more than one measurement to read.
    opening: Option<AbortOnDropHandle<Result<Opened, StoreError>>>,
    /// When the topic was last read to its end.
    pub read_at: Option<i64>,
}

struct Opened {
    topic: OffsetTopic,
    client: Client,
    shape: Shape,
}

/// The topic's id and partition count. Its reader would notice no change in either.
type Shape = (Option<TopicId>, usize);

async fn shape_of(client: &Client, topic: &Arc<str>) -> Result<Shape, tain_kafka::Error> {
    let listed = client.metadata(Some(std::slice::from_ref(topic))).await?.topics.remove(topic).unwrap_or_default();
    Ok((listed.id, listed.partitions.len()))
}

impl OffsetsReader {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, opened: None, opening: None, read_at: None }
    }

    pub fn reopen(&mut self) {
        let settings = self.settings.clone();
        self.opening = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let client = Client::new(&settings.clusters.target, settings.target.clone());
            let shape = shape_of(&client, &settings.offsets_topic).await?;
            let topic = OffsetTopic::observe(&client, &settings.offsets_topic).await?;
            Ok(Opened { topic, client, shape })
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
        if self.opening.is_none() && !self.is_current().await.map_err(|error| error.to_string())? {
            self.reopen();
        }
        if let Some(opening) = &mut self.opening {
            let opened = opening.await;
            self.opening = None;
            self.opened = Some(opened.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?);
        }
        let Some(Opened { topic, .. }) = &self.opened else { return Ok(()) };
        topic.read_to_end().await.map_err(|error| error.to_string())
    }

    async fn is_current(&self) -> Result<bool, tain_kafka::Error> {
        let Some(Opened { client, shape, .. }) = &self.opened else { return Ok(false) };
        Ok(shape_of(client, &self.settings.offsets_topic).await? == *shape)
    }

    /// The offsets of every source connector, or `None` while the topic has never been read.
    pub fn stored(&self) -> Option<Stored> {
        let mut stored = Stored::new();
        for (connector, key, offset) in self.opened.as_ref()?.topic.list_all() {
            if let Some((alias, partition, copied)) = Copied::stored(&key, &offset) {
                stored.entry(connector).or_default().entry(alias.to_owned()).or_default().insert(partition, copied);
            }
        }
        Some(stored)
    }
}
