//! Explains a fetch that brings neither a batch nor an error, though the log goes on.
//!
//! Either the records are there and were not served: a read from tiered storage was too slow, or over its quota
//! (KIP-405). Or the cleaner has removed the log's last batches. The two replies are the same.

use std::ops::Range;
use std::time::Duration;

use crate::admin::{ListedOffset, OffsetAt};
use crate::settings::Isolation;
use crate::{Client, Error, Result, TopicPartition};

/// The first `max_wait` for records that were not served. Kafka 3.6 and 3.7 give a read from tiered storage only the
/// fetch's own wait, and cancel it then.
pub(crate) const FIRST_REMOTE_WAIT: Duration = Duration::from_millis(500);

impl Client {
    /// Whether `offsets`, the end of a log for which a patient fetch brought nothing, hold no batch. That takes
    /// a log that is compacted, and that neither keeps them in tiered storage nor knows of a record among them.
    pub async fn is_compacted_away(&self, partition: &TopicPartition, offsets: Range<i64>) -> Result<bool> {
        let (is_compacted, local_start, newest) = tokio::try_join!(
            self.may_be_compacted(partition),
            self.offset_if_offered(partition, OffsetAt::EarliestLocal),
            self.offset_if_offered(partition, OffsetAt::MaxTimestamp),
        )?;
        let is_remote = local_start.is_some_and(|start| start.offset > offsets.start);
        let has_record = newest.is_some_and(|it| it.timestamp >= 0 && offsets.contains(&it.offset));
        Ok(is_compacted && !is_remote && !has_record)
    }

    /// For records that a broker has, and does not serve.
    pub fn withheld(&self, partition: &TopicPartition, offsets: Range<i64>) -> Error {
        Error::Withheld { place: self.alias().into(), partition: partition.clone(), offsets }
    }

    async fn may_be_compacted(&self, TopicPartition { topic, .. }: &TopicPartition) -> Result<bool> {
        match self.describe_topic_configs(std::slice::from_ref(topic)).await.remove(topic).transpose() {
            Ok(configs) => {
                let policy = configs.and_then(|mut configs| configs.remove("cleanup.policy")?.value);
                Ok(policy.is_none_or(|policy| policy.contains("compact")))
            }
            // Reading a topic does not take the right to describe its configs.
            Err(error) if error.code().is_some_and(|code| code.is_authorization()) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// A broker that is too old for the question has no tiered storage.
    async fn offset_if_offered(&self, partition: &TopicPartition, at: OffsetAt) -> Result<Option<ListedOffset>> {
        let mut listed = self.list_offsets(std::slice::from_ref(partition), at, Isolation::ReadUncommitted).await;
        match listed.remove(partition).transpose() {
            Err(Error::Unsupported { .. }) => Ok(None),
            outcome => outcome,
        }
    }
}
