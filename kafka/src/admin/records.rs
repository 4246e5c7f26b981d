//! Moves the start of a log up.

use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};

use super::routing::Leader;
use crate::connection::text;
use crate::{Client, Connection, Result, TopicPartition};

impl Client {
    /// Deletes the records before `offset`.
    pub async fn delete_records(&self, partition: &TopicPartition, offset: i64) -> Result<()> {
        let delete = |leader: Connection| async move {
            let cut = DeleteRecordsPartition::default().with_partition_index(partition.partition).with_offset(offset);
            let topic = DeleteRecordsTopic::default().with_name(text(&partition.topic)).with_partitions(vec![cut]);
            let request =
                DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(self.broker_timeout_ms());
            let mut answers = leader.call(request).await?.topics.into_iter().flat_map(|topic| topic.partitions);
            answers.try_for_each(|it| leader.check(it.error_code, None, || format!("delete records of {partition}")))
        };
        self.routed_once(Leader, partition.clone(), delete).await
    }
}
