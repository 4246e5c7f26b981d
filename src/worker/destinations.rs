//! Creates the topics that a task writes to, and lists them as its connector's active topics.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use tain_connector::config::ConfigError;
use tain_connector::{Destinations, Failure, Props};
use tain_kafka::{Client, ClientSettings};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::RETRY;
use super::runtime::Runtime;
use super::topic_creation::TopicCreation;
use crate::store::{Discovery, StatusRecord};

pub(super) struct TaskDestinations {
    runtime: Arc<Runtime>,
    connector: String,
    creation: Option<TopicCreation>,
    admin: Client,
    /// Topics that have been written to and are not yet in the status topic.
    unlisted: watch::Sender<BTreeSet<String>>,
    _lister: AbortOnDropHandle<()>,
}

impl TaskDestinations {
    pub fn new(
        runtime: &Arc<Runtime>,
        connector: &str,
        task: u32,
        config: &Props,
        admin: ClientSettings,
    ) -> Result<Self, ConfigError> {
        let creation = if runtime.settings.creates_topics { TopicCreation::parse(config)? } else { None };
        let admin = runtime.client(admin);
        let unlisted = watch::Sender::default();
        let lister = list_topics(runtime.clone(), connector.to_owned(), task, unlisted.clone());
        let _lister = AbortOnDropHandle::new(tokio::spawn(lister.in_current_span()));
        Ok(Self { runtime: runtime.clone(), connector: connector.to_owned(), creation, admin, unlisted, _lister })
    }
}

#[async_trait]
impl Destinations for TaskDestinations {
    async fn prepare(&self, topic: &str) -> Result<(), Failure> {
        if let Some(creation) = &self.creation
            && self.admin.ensure_topic(&creation.describe(topic)?).await?
        {
            tracing::info!("created topic {topic} on {}, as topic.creation.* asks", self.admin.alias());
        }
        Ok(())
    }

    fn written(&self, topic: &str) {
        let is_listed = || {
            let statuses = self.runtime.stores.statuses.state();
            statuses.topics().get(&self.connector).is_some_and(|topics| topics.contains(topic))
        };
        if self.runtime.settings.tracks_topics && !is_listed() {
            self.unlisted.send_if_modified(|unlisted| !unlisted.contains(topic) && unlisted.insert(topic.to_owned()));
        }
    }
}

async fn list_topics(runtime: Arc<Runtime>, connector: String, task: u32, unlisted: watch::Sender<BTreeSet<String>>) {
    let mut changes = unlisted.subscribe();
    let mut failures = 0;
    while let Ok(topics) = changes.wait_for(|topics| !topics.is_empty()).await.map(|topics| topics.clone()) {
        let discovery = Some(Discovery { task, timestamp: tain_kafka::epoch_millis() });
        let record =
            |topic: &String| StatusRecord::Topic { connector: connector.clone(), topic: topic.clone(), discovery };
        match runtime.stores.statuses.write(&topics.iter().map(record).collect::<Vec<_>>()).await {
            Ok(()) => {
                failures = 0;
                unlisted.send_modify(|unlisted| unlisted.retain(|topic| !topics.contains(topic)));
            }
            Err(error) => {
                failures += 1;
                if failures == 1 {
                    tracing::warn!("the list of active topics is behind until this is mended: {error}");
                }
                tokio::time::sleep(RETRY.after(failures)).await;
            }
        }
    }
}
