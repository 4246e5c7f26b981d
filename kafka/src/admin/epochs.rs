//! Finds where leader epochs end, which shows whether a log still holds what it once did (KIP-101).

use std::collections::BTreeMap;

use kafka_protocol::messages::OffsetForLeaderEpochRequest;
use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};

use super::offsets::{CONSUMER, list_log_ends};
use super::routing::Leader;
use super::{Outcomes, epoch_search};
use crate::connection::text;
use crate::partition::by_topic;
use crate::reader::Position;
use crate::{Client, Connection, Feature, Result, TopicPartition};

impl Client {
    /// For each partition, the last epoch in its log that is no later than the one given, and the
    /// offset after it; `None` if the log has not got that far. The current epoch ends at the
    /// leader's log end, which is past the high watermark while replicas lag.
    pub async fn epoch_ends(
        &self,
        epochs: &BTreeMap<TopicPartition, i32>,
    ) -> Outcomes<TopicPartition, Option<Position>> {
        self.routed(Leader, epochs.keys().cloned(), |leader, share| async move {
            match leader.has(Feature::EpochLookup) {
                true => ask(leader, share, epochs).await,
                false => epoch_search::find_ends(leader, share, epochs).await,
            }
        })
        .await
    }

    /// Where each leader's log ends, given its `current` epoch or -1. `None` comes from a leader of an earlier one.
    pub async fn log_ends(&self, current: &BTreeMap<TopicPartition, i32>) -> Outcomes<TopicPartition, Option<i64>> {
        self.routed(Leader, current.keys().cloned(), |leader, share| async move {
            if leader.has(Feature::EpochLookup) && share.iter().all(|partition| current[partition] >= 0) {
                let ends = ask(leader, share, current).await?.into_iter();
                return Ok(ends
                    .map(|(partition, end)| (partition, end.map(|end| end.map(|end| end.offset))))
                    .collect());
            }
            let ends = list_log_ends(leader, share).await?.into_iter();
            Ok(ends.map(|(partition, end)| (partition, end.map(|end| Some(end.offset)))).collect())
        })
        .await
    }
}

async fn ask(
    leader: Connection,
    partitions: Vec<TopicPartition>,
    epochs: &BTreeMap<TopicPartition, i32>,
) -> Result<Outcomes<TopicPartition, Option<Position>>> {
    let asked = |key: &TopicPartition| {
        OffsetForLeaderPartition::default().with_partition(key.partition).with_leader_epoch(epochs[key])
    };
    let topics = by_topic(&partitions).map(|(topic, partitions)| {
        OffsetForLeaderTopic::default().with_topic(text(topic)).with_partitions(partitions.iter().map(asked).collect())
    });
    let request = OffsetForLeaderEpochRequest::default().with_replica_id(CONSUMER.into()).with_topics(topics.collect());
    let mut outcomes = Outcomes::new();
    for topic in leader.call(request).await?.topics {
        for found in topic.partitions {
            let key = TopicPartition::new(topic.topic.as_str(), found.partition);
            let end =
                (found.end_offset >= 0).then_some(Position { offset: found.end_offset, epoch: found.leader_epoch });
            let checked = leader.check(found.error_code, None, || format!("look up a leader epoch of {key}"));
            outcomes.insert(key, checked.map(|()| end));
        }
    }
    Ok(outcomes)
}
