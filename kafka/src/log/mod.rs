//! Single records, for the small topics that hold state and for checking a copy.

mod append;
mod follow;
mod gap;
mod read;
mod topic_reader;
mod topic_writer;
mod trim;

use std::time::Duration;

use bytes::Bytes;

pub(crate) use self::append::Author;
pub use self::follow::{Digest, LogFollower, LogNews};
pub(crate) use self::gap::FIRST_REMOTE_WAIT;
pub use self::read::{LogReader, Page};
pub use self::topic_reader::{RecordVisitor, TopicReader};
pub use self::topic_writer::{NewRecord, TopicWriter, Unwritten, WriterIdentity};
pub use self::trim::RewriteFilter;
use crate::batch::BatchError;
use crate::{BrokerId, Client, Error, Result, TopicId, TopicPartition};

/// Long enough for a new topic or a new leader to settle.
const SETTLING: Duration = Duration::from_secs(3);
/// Between attempts, even where the settings ask for no backoff.
const LEAST_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogRecord {
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// Of those that are written, only the one that marks a rewritten record is read back.
    pub header: Option<(&'static str, Bytes)>,
}

impl LogRecord {
    pub fn new(key: impl Into<Bytes>, value: impl Into<Bytes>) -> Self {
        Self { key: Some(key.into()), value: Some(value.into()), header: None }
    }

    pub fn tombstone(key: impl Into<Bytes>) -> Self {
        Self { key: Some(key.into()), value: None, header: None }
    }
}

struct Leader {
    broker: BrokerId,
    topic_id: Option<TopicId>,
}

impl Client {
    async fn leader_of(&self, partition: &TopicPartition, action: impl Fn() -> String) -> Result<Leader> {
        let metadata = self.metadata(Some(std::slice::from_ref(&partition.topic))).await?;
        let broker = metadata.leader(partition).map_err(|code| self.refusal(action(), code))?;
        Ok(Leader { broker, topic_id: metadata.topic_id(&partition.topic) })
    }

    pub fn damaged(&self, partition: &TopicPartition, offset: i64, error: &BatchError) -> Error {
        let cause = format!("the batch at offset {offset} of {partition} is unusable: {error}");
        Error::Malformed { place: self.alias().to_owned(), cause }
    }
}
