//! Writes transaction markers as a coordinator does, straight to a partition's leader.

use kafka_protocol::messages::WriteTxnMarkersRequest;
use kafka_protocol::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};

use super::offsets::list;
use super::{OffsetAt, Outcomes};
use crate::batch::Producer;
use crate::connection::text;
use crate::settings::Isolation;
use crate::{BrokerId, Client, Result, TopicPartition};

/// Commit markers of a producer that has no transaction. Each takes an offset, and no consumer sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Markers {
    pub partition: TopicPartition,
    pub producer: Producer,
    /// A broker refuses a lower one than it has seen for the producer.
    pub coordinator_epoch: i32,
    pub count: usize,
}

impl Client {
    /// Gives each partition's high watermark afterwards, since the reply has no offsets, and only one outcome for all of
    /// a producer's markers. It asks once: a broker stores a repeated marker again. `markers` are sorted by partition.
    pub async fn write_markers(&self, leader: BrokerId, markers: &[Markers]) -> Result<Outcomes<TopicPartition, i64>> {
        let entries = markers.iter().flat_map(|Markers { partition, producer, coordinator_epoch, count }| {
            let topic = WritableTxnMarkerTopic::default()
                .with_name(text(&partition.topic))
                .with_partition_indexes(vec![partition.partition]);
            let marker = WritableTxnMarker::default()
                .with_producer_id(producer.id.into())
                .with_producer_epoch(producer.epoch)
                .with_coordinator_epoch(*coordinator_epoch)
                .with_transaction_result(true)
                .with_topics(vec![topic]);
            std::iter::repeat_n(marker, *count)
        });
        let (leader, partitions) = (self.connection(leader).await?, markers.iter().map(|it| it.partition.clone()));
        // A broker takes a connection's requests in order, so the second costs no round trip.
        let (reply, ends) = tokio::join!(
            biased;
            leader.call(WriteTxnMarkersRequest::default().with_markers(entries.collect())),
            list(leader.clone(), partitions.collect(), OffsetAt::Latest, Isolation::ReadUncommitted),
        );
        let (reply, ends) = (reply?, ends?.into_iter());
        let mut outcomes = Outcomes::from_iter(ends.map(|(partition, end)| (partition, end.map(|end| end.offset))));
        for topic in reply.markers.iter().flat_map(|marker| &marker.topics) {
            for answer in &topic.partitions {
                let partition = TopicPartition::new(topic.name.as_str(), answer.partition_index);
                if let Err(error) = leader.check(answer.error_code, None, || format!("write a marker to {partition}")) {
                    outcomes.insert(partition, Err(error));
                }
            }
        }
        Ok(outcomes)
    }
}
