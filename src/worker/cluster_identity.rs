//! Whether two clients reach one Kafka cluster.

use std::collections::BTreeSet;

use tain_kafka::{Client, ClientSettings, ErrorCode, Metadata, Result};

/// So many, that some are older than any broker's lag in metadata.
const TOPICS_COMPARED: usize = 32;

pub(super) fn same_addresses(one: &ClientSettings, other: &ClientSettings) -> bool {
    BTreeSet::from_iter(&one.bootstrap_servers) == BTreeSet::from_iter(&other.bootstrap_servers)
}

/// Asks nothing of clients that have the same addresses.
pub async fn is_one_cluster(one: &Client, other: &Client) -> Result<bool> {
    if same_addresses(one.settings(), other.settings()) {
        return Ok(true);
    }
    let (ours, theirs) = tokio::try_join!(one.metadata(Some(&[])), other.metadata(Some(&[])))?;
    if ours.cluster_id != theirs.cluster_id {
        return Ok(false);
    }
    let addresses = |it: &Metadata| BTreeSet::from_iter(it.brokers.values().map(|broker| broker.address()));
    if addresses(&ours) == addresses(&theirs) {
        return Ok(true);
    }
    // Two listeners of one cluster, or two clusters with one id, as Kafka's container image makes them.
    let listing = one.metadata(None).await?;
    let names: Vec<_> = listing.topics.keys().take(TOPICS_COMPARED).cloned().collect();
    Ok(!topics_tell_apart(&listing, &other.metadata(Some(&names)).await?))
}

/// `named` answers for topics of `listing`. One that it may not describe shows nothing.
fn topics_tell_apart(listing: &Metadata, named: &Metadata) -> bool {
    let ids = || named.topics.iter().filter_map(|(name, topic)| topic.id.zip(listing.topic_id(name)));
    let lacks_one = named.topics.values().any(|topic| topic.error == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    !ids().any(|(one, other)| one == other) && (lacks_one || ids().next().is_some())
}

#[cfg(test)]
mod tests {
    use tain_kafka::{TopicId, TopicMetadata};

    use super::*;

    fn listing(topics: &[Result<u128, ErrorCode>]) -> Metadata {
        let topic = |(number, it): (usize, &Result<_, _>)| {
            let topic = TopicMetadata { id: it.ok().map(TopicId::from_u128), error: it.err(), partitions: Vec::new() };
            (number.to_string().into(), topic)
        };
        Metadata { topics: topics.iter().enumerate().map(topic).collect(), ..Metadata::default() }
    }

    #[test]
    fn one_shared_topic_id_outweighs_a_missing_topic_and_a_denial_shows_nothing() {
        let (missing, denied) =
            (Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION), Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
        let apart = |named: &[_]| topics_tell_apart(&listing(&[Ok(1), Ok(2)]), &listing(named));
        assert!(!apart(&[Ok(1), missing]) && !apart(&[Ok(9), Ok(2)]) && !apart(&[denied, denied]));
        assert!(apart(&[missing, denied]) && apart(&[Ok(9), denied]));
    }
}
