//! Where partitions' logs start and end, and which topic they belong to.

use std::collections::BTreeSet;

use futures::future::join3;
use tain_kafka::admin::{OffsetAt, Outcomes};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, TopicId, TopicPartition};

use crate::flow::differ;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PartitionLog {
    pub id: Option<TopicId>,
    pub start: i64,
    pub end: i64,
}

pub(crate) type PartitionLogs = Outcomes<TopicPartition, PartitionLog>;

impl PartitionLog {
    /// Whether this is the topic that had `id`. Without ids there is no telling, and it counts as the same.
    pub fn is_of(&self, id: Option<TopicId>) -> bool {
        !differ(self.id, id)
    }
}

/// Fails as a whole only when the cluster does not answer.
pub(crate) async fn describe_logs(
    client: &Client,
    partitions: impl IntoIterator<Item = TopicPartition>,
    isolation: Isolation,
) -> Result<PartitionLogs, Error> {
    let partitions = Vec::from_iter(partitions);
    let topics = Vec::from_iter(partitions.iter().map(|it| it.topic.clone()).collect::<BTreeSet<_>>());
    let offsets = |at| client.list_offsets(&partitions, at, isolation);
    let (listing, starts, ends) =
        join3(client.metadata(Some(&topics)), offsets(OffsetAt::Earliest), offsets(OffsetAt::Latest)).await;
    let listing = listing?;
    let logs = starts.into_iter().zip(ends.into_values()).map(|((partition, start), end)| {
        let id = listing.topic_id(&partition.topic);
        (
            partition,
            start.and_then(|start| Ok(PartitionLog { id, start: start.offset, end: end?.offset.max(start.offset) })),
        )
    });
    Ok(logs.collect())
}
