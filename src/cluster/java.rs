//! Watches our `group.id` for Java workers, which know nothing of us and would copy everything too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tain_kafka::{Client, ErrorCode, Result};

use super::kafka_link::{KafkaLink, is_denial};
use super::rules::Java;
use super::shared::SharedNode;

/// We must notice, drain and commit between a Java worker's joining and its reading of offsets.
const INTERVAL: Duration = Duration::from_millis(400);
/// Each denied request is a line in the broker's audit log.
const INTERVAL_WHEN_DENIED: Duration = Duration::from_secs(60);
const LIMIT: Duration = Duration::from_secs(5);
const GROUPS_TOPIC: &str = "__consumer_offsets";

/// Runs for ever. While Kafka gives no answer, the last one stands.
pub async fn watch(shared: &SharedNode, link: KafkaLink, group: &str) {
    let (mut answered, mut denied) = (false, false);
    // The first look for a group makes the brokers create its topic, which takes them seconds.
    if link.within(LIMIT, has_never_had_a_group).await == Ok(true) {
        shared.tell(|node, _| node.set_java(Java::Absent));
        answered = true;
        tokio::time::sleep(INTERVAL * 5).await;
    }
    loop {
        let outcome = link.within(LIMIT, |client| look(client, group)).await;
        let was_denied = std::mem::replace(&mut denied, outcome.as_ref().is_err_and(is_denial));
        let java = match outcome {
            Ok(java) => Some(java),
            Err(error) if denied => {
                if !was_denied {
                    tracing::warn!(
                        "cannot watch for Java workers: {error}. Grant Describe on the group {group:?}, or make sure \
                         that none runs beside Tain"
                    );
                }
                (!answered).then_some(Java::Absent)
            }
            Err(error) => (!answered).then(|| Java::Unknown { cause: Some(error.to_string()) }),
        };
        if let Some(java) = java.filter(|java| shared.read(|node| node.java() != java)) {
            answered = !matches!(java, Java::Unknown { .. });
            shared.tell(|node, _| node.set_java(java));
        }
        tokio::time::sleep(if denied { INTERVAL_WHEN_DENIED } else { INTERVAL }).await;
    }
}

/// A hosted cluster hides its groups' topic, so that its absence shows nothing until the listing agrees.
async fn has_never_had_a_group(client: Client) -> Result<bool> {
    let metadata = client.metadata(Some(&[Arc::from(GROUPS_TOPIC)])).await?;
    if metadata.topics.get(GROUPS_TOPIC).is_none_or(|topic| topic.error != Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
    {
        return Ok(false);
    }
    let listing = client.list_groups().await?;
    Ok(listing.groups.is_empty() && listing.failures.is_empty())
}

async fn look(client: Client, group: &str) -> Result<Java> {
    let found = client.describe_groups(&[group.to_owned()]).await.remove(group).transpose()?;
    let workers = found.into_iter().filter(|group| group.protocol_type == "connect").flat_map(|group| group.members);
    let hosts: BTreeSet<String> = workers.map(|worker| worker.host.trim_start_matches('/').to_owned()).collect();
    Ok(if hosts.is_empty() { Java::Absent } else { Java::Present { hosts: Vec::from_iter(hosts).join(", ") } })
}
