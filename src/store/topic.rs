//! Makes sure that an internal topic exists and keeps its records.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tain_connector::config::split_list;
use tain_kafka::admin::{ConfigSource, NewTopic};
use tain_kafka::{Client, TopicPartition};
use tokio::time::{Instant, sleep};

use super::StoreError;
use super::producer::MAX_RECORD_BYTES;

/// How long a new topic may take to show up with its leaders.
const PROPAGATION_TIMEOUT: Duration = Duration::from_secs(30);
const PROPAGATION_POLL: Duration = Duration::from_millis(20);

/// Returns the topic's partitions, once each has a leader.
pub(super) async fn prepare(admin: &Client, topic: &NewTopic) -> Result<Vec<TopicPartition>, StoreError> {
    match admin.ensure_topic(topic).await {
        Ok(true) => tracing::info!("created topic {} on {}", topic.name, admin.alias()),
        Ok(false) => require_compaction(admin, topic).await?,
        Err(error) => return Err(error.into()),
    }
    partitions(admin, topic).await
}

pub(super) fn unusable(admin: &Client, topic: &NewTopic, fault: String) -> StoreError {
    StoreError::Unusable { cluster: admin.alias().to_owned(), topic: topic.name.to_string(), fault }
}

/// Raises the topic's limit for a record of `bytes`, as a long list of topics needs, unless somebody has set that limit.
pub(super) async fn make_room(admin: &Client, topic: &Arc<str>, bytes: usize) -> tain_kafka::Result<()> {
    const KEY: &str = "max.message.bytes";
    /// Below every broker version's default.
    const ALWAYS_FITS: usize = 1_000_000;
    /// The most that some hosted clusters allow.
    const USUAL_CAP: usize = 8 << 20;
    const BATCH_OVERHEAD: usize = 128;
    let needed = bytes + BATCH_OVERHEAD;
    if !(ALWAYS_FITS..=MAX_RECORD_BYTES).contains(&needed) {
        return Ok(());
    }
    let configs = admin.describe_topic_configs(std::slice::from_ref(topic)).await.remove(topic).transpose()?;
    let inherited = configs.and_then(|mut configs| configs.remove(KEY)).filter(|it| it.source != ConfigSource::Topic);
    if inherited.and_then(|it| it.value?.parse().ok()).is_some_and(|limit: usize| limit < needed) {
        // A task's config follows its connector's, and is larger.
        let limit = if needed <= USUAL_CAP / 2 { USUAL_CAP } else { MAX_RECORD_BYTES };
        let change = BTreeMap::from([(topic.clone(), BTreeMap::from([(KEY.to_owned(), Some(limit.to_string()))]))]);
        admin.alter_topic_configs(&change).await.remove(topic).transpose()?;
        tracing::info!("raised {KEY} of topic {topic} on {} to {limit}, for a record of {bytes} bytes", admin.alias());
        // The leader hears of the change a moment after the controller.
        sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

/// Like Java, takes the topic on trust where its configs cannot be described.
async fn require_compaction(admin: &Client, topic: &NewTopic) -> Result<(), StoreError> {
    let described = admin.describe_topic_configs(std::slice::from_ref(&topic.name)).await.remove(&topic.name);
    let policy = match described.transpose() {
        Ok(configs) => configs.and_then(|mut configs| configs.remove("cleanup.policy")?.value),
        Err(error) if error.is_retriable() => return Err(error.into()),
        Err(error) => {
            tracing::info!("not checking that {} is compacted: {error}", topic.name);
            None
        }
    };
    match policy.filter(|policy| split_list(policy).any(|entry| entry != "compact")) {
        Some(policy) => {
            let fault = format!("its cleanup.policy is {policy}, which deletes old records; set it to compact");
            Err(unusable(admin, topic, fault))
        }
        None => Ok(()),
    }
}

async fn partitions(admin: &Client, topic: &NewTopic) -> Result<Vec<TopicPartition>, StoreError> {
    let deadline = Instant::now() + PROPAGATION_TIMEOUT;
    loop {
        let mut metadata = admin.metadata(Some(std::slice::from_ref(&topic.name))).await?;
        let found = metadata.topics.remove(&topic.name).unwrap_or_default();
        if !found.partitions.is_empty() && found.partitions.iter().all(|partition| partition.leader.is_some()) {
            return Ok((0..)
                .zip(found.partitions)
                .map(|(at, _)| TopicPartition::new(topic.name.clone(), at))
                .collect());
        }
        if found.error.is_some_and(|code| !code.is_retriable()) || Instant::now() >= deadline {
            let cause = found.error.map_or_else(|| "a partition has no leader".to_owned(), |code| code.to_string());
            let (cluster, is_refusal) = (admin.alias().to_owned(), found.error.is_some_and(|it| !it.is_retriable()));
            return Err(StoreError::Read { cluster, topic: topic.name.to_string(), cause, is_refusal });
        }
        sleep(PROPAGATION_POLL).await;
    }
}
