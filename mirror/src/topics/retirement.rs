//! Forgets a topic once both it and its copy have been deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::{Client, Error, ErrorCode, Metadata};

use super::context::TopicContext;
use crate::flow::some_of;
use crate::state::map::MapError;

/// The listings are of every topic. A flow that lists its source only once cannot tell that a topic has gone.
pub(super) async fn forget_retired(
    context: &TopicContext,
    source: &Metadata,
    target: &Metadata,
) -> Result<(), MapError> {
    let TopicContext { settings, map, .. } = context;
    let mut retired: BTreeMap<_, BTreeSet<Arc<str>>> =
        map.state().copies_of_topics(|topic| !source.topics.contains_key(topic));
    retired.retain(|topic, copies| {
        copies.insert(settings.flow.remote_topic(topic).into());
        // A record-by-record route has an empty name, and copies that nobody has listed.
        let is_gone = |copy: &Arc<str>| !copy.is_empty() && !target.topics.contains_key(copy);
        copies.iter().all(is_gone) && !context.is_marked(topic)
    });
    if retired.is_empty() || settings.refresh_topics.is_none() {
        return Ok(());
    }
    context.prepare_to_write().await?;
    let (on_source, on_target) = tokio::try_join!(
        missing(&context.source, retired.keys().cloned().collect()),
        missing(&context.target, retired.values().flatten().cloned().collect()),
    )?;
    retired
        .retain(|topic, copies| on_source.contains(topic) && copies.is_subset(&on_target) && !context.is_marked(topic));
    let tombstones = map.state().tombstones_of_topics(&retired);
    map.write(&tombstones).await?;
    if !tombstones.is_empty() {
        tracing::info!("forgetting {}, which neither cluster has any more", some_of(retired.keys()));
    }
    Ok(())
}

/// A listing also leaves out what we may not describe, and only asking by name tells the two apart.
pub(super) async fn missing(client: &Client, topics: Vec<Arc<str>>) -> Result<BTreeSet<Arc<str>>, Error> {
    let named = client.metadata(Some(&topics)).await?.topics.into_iter();
    Ok(named.filter(|(_, it)| it.error == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)).map(|(name, _)| name).collect())
}
