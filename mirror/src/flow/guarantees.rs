//! What it costs a flow that one of its clusters lacks a part of the protocol.

use tain_kafka::{Client, Error, Feature};

use super::Side;

/// One sentence for each guarantee that is weaker with this cluster on that side.
pub async fn weaker_guarantees(side: Side, cluster: &Client) -> Result<Vec<String>, Error> {
    let missing = cluster.missing_features().await?;
    let cost = |feature: &Feature| match (side, feature) {
        (Side::Source, Feature::TopicIds) => Some(
            "has no topic ids, so a topic that is made again before Tain has seen it gone, and outgrows the stored \
             position, loses its first records, and a failback cannot restore",
        ),
        (Side::Target, Feature::TopicIds) => Some(
            "has no topic ids, so a copy that is made again and refilled by others while no task writes it is not copied \
             afresh, and a failback cannot restore",
        ),
        (Side::Source, Feature::LeaderEpochs) => Some(
            "has no leader epochs in commits or metadata, so after an unclean election a group may not be exact, and a \
             partition may be copied again from its start",
        ),
        (Side::Target, Feature::LeaderEpochs) => Some(
            "has no leader epochs in metadata, so copies that an unclean election takes go unnoticed if others refill their \
             offsets",
        ),
        (Side::Target, Feature::EpochLookup) if !missing.contains(&Feature::LeaderEpochs) => {
            Some("cannot look up leader epochs, so after an election Tain needs Read on the copies")
        }
        (Side::Source, Feature::FetchSessions) => Some("has no fetch sessions, so idle partitions cost it work"),
        (Side::Target, Feature::ConfigChanges) => {
            Some("cannot change topic configs, so copies keep those that they began with")
        }
        (Side::Target, Feature::IncrementalConfigChanges) if !missing.contains(&Feature::ConfigChanges) => Some(
            "changes only all of a topic's configs at once, so config sync may undo a change made in the same instant",
        ),
        (Side::Target, Feature::Idempotence) => {
            Some("has no idempotent writes, so a retry or a crash may repeat records")
        }
        (Side::Target, Feature::Zstd) => Some("does not take zstd, so such batches are opened and compressed again"),
        _ => None,
    };
    Ok(missing.iter().filter_map(cost).map(|cost| format!("{} {cost}", cluster.alias())).collect())
}
