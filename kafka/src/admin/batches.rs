//! Fetches from many partitions at once, for a look at a short stretch of each.

use std::collections::BTreeMap;

use super::Outcomes;
use super::routing::Leader;
use crate::reader::{Fetch, PartitionFetch, PartitionReply, Position};
use crate::settings::Isolation;
use crate::{Client, Connection, Result, TopicPartition};

const PARTITION_BYTES: usize = 256 << 10;
const REPLY_BYTES: usize = 4 << 20;

impl Client {
    /// The batches from each offset on, open transactions included. It does not wait, and a full reply leaves some
    /// partitions empty.
    pub async fn fetch_batches(
        &self,
        from: &BTreeMap<TopicPartition, i64>,
    ) -> Outcomes<TopicPartition, PartitionReply> {
        self.routed(Leader, from.keys().cloned(), |leader, share| self.fetch_share(leader, share, from)).await
    }

    async fn fetch_share(
        &self,
        leader: Connection,
        share: Vec<TopicPartition>,
        from: &BTreeMap<TopicPartition, i64>,
    ) -> Result<Outcomes<TopicPartition, PartitionReply>> {
        let asked = |partition: &TopicPartition| PartitionFetch {
            partition: partition.clone(),
            topic_id: None,
            position: Position::at(from[partition]),
            leader_epoch: -1,
            max_bytes: PARTITION_BYTES,
        };
        // The connection is given, so the broker's id is not used.
        let fetch = Fetch {
            partitions: share.iter().map(asked).collect(),
            ..Fetch::new(-1, Isolation::ReadUncommitted, REPLY_BYTES)
        };
        let reply = fetch.send(&leader, self.settings().request_timeout, None).await?;
        let outcome = |found: PartitionReply| {
            let partition = TopicPartition::new(found.topic.clone(), found.partition);
            let refusal = found.error.map(|code| self.refusal(format!("read {partition}"), code));
            (partition, refusal.map_or(Ok(found), Err))
        };
        Ok(reply.partitions.into_iter().map(outcome).collect())
    }
}
