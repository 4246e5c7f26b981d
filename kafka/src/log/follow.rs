//! Follows a small partition from its start, for a caller who keeps what its records say.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{LogReader, LogRecord, Page};
use crate::{Client, Error, ErrorCode, Result, TopicPartition};

/// What is known from the records read so far.
pub trait Digest: Default {
    /// An error says why the record is passed over.
    fn take(&mut self, offset: i64, record: LogRecord) -> Result<(), String>;
}

/// What one read has found.
pub enum LogNews {
    Records(Page),
    /// The log was cut or its topic recreated. What was read is void, and the next call starts again.
    Replaced(Error),
    /// The topic is missing, or we have never been allowed to see it. What was read is void.
    Absent(Error),
}

/// It gives a transaction's records when that commits, and all others at once. So an open transaction hides nothing
/// behind it, and an aborted one adds nothing. After an error, or a dropped call, call again.
pub struct LogFollower {
    client: Client,
    partition: TopicPartition,
    /// `None` until the partition is known to exist.
    reader: Option<LogReader>,
    /// It has been read since it was last known to be absent.
    has_existed: bool,
}

impl LogFollower {
    pub fn new(client: Client, partition: TopicPartition) -> Self {
        Self { client, partition, reader: None, has_existed: false }
    }

    /// Reads on from `offset`, of a partition that is known to exist.
    pub fn seek(&mut self, offset: i64) {
        self.reader = Some(LogReader::holding_transactions(self.client.clone(), self.partition.clone(), offset));
    }

    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// The next offset to read, once the partition is known to exist.
    pub fn position(&self) -> Option<i64> {
        self.reader.as_ref().map(LogReader::position)
    }

    /// The producers whose records are being held back.
    pub fn open_transactions(&self) -> BTreeSet<i64> {
        self.reader.as_ref().map(LogReader::open_transactions).unwrap_or_default()
    }

    /// Waits up to `max_wait` for records, but not in the first read, which shows whether the log is empty.
    pub async fn next(&mut self, max_wait: Duration) -> Result<LogNews> {
        let is_open = self.reader.is_some();
        let news = match self.read(if is_open { max_wait } else { Duration::ZERO }).await {
            Ok(page) => {
                self.has_existed = true;
                return Ok(LogNews::Records(page));
            }
            Err(error) if LogReader::lost_its_place(&error) => LogNews::Replaced(error),
            // A right that is taken away must not make what was read vanish.
            Err(error) if Self::means_absent(&error) && (self.reader.is_none() || error.is_retriable()) => {
                if self.has_existed {
                    self.client.confirm_absence(&self.partition.topic).await?;
                    self.has_existed = false;
                }
                LogNews::Absent(error)
            }
            Err(error) => return Err(error),
        };
        self.reader = None;
        Ok(news)
    }

    async fn read(&mut self, max_wait: Duration) -> Result<Page> {
        loop {
            if let Some(reader) = &mut self.reader {
                return reader.next(max_wait).await;
            }
            self.client.leader_of(&self.partition, || format!("describe {}", self.partition.topic)).await?;
            self.seek(0);
        }
    }

    /// Brings `digest` up to all that was written before the call. An absent topic is an error.
    pub async fn catch_up<D: Digest>(&mut self, digest: &mut D) -> Result<()> {
        let (mut end, mut was_replaced) = (None, false);
        while end.is_none() || self.position() < end {
            match self.next(Duration::ZERO).await? {
                LogNews::Records(page) => {
                    end.get_or_insert(page.bounds.end);
                    self.digest(page, digest);
                }
                LogNews::Replaced(_) if !was_replaced => (*digest, end, was_replaced) = (D::default(), None, true),
                LogNews::Replaced(error) | LogNews::Absent(error) => {
                    *digest = D::default();
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// Gives `digest` the page's records, and logs one line for those that it passes over.
    pub fn digest(&self, page: Page, digest: &mut impl Digest) {
        let refuse = |(offset, record)| digest.take(offset, record).err().map(|reason| (offset, reason));
        let refused = Vec::from_iter(page.records.into_iter().filter_map(refuse));
        if let Some((offset, reason)) = refused.first() {
            let (count, topic) = (refused.len(), &self.partition.topic);
            tracing::warn!(
                "passing over {count} of the records in {topic}; the first, at offset {offset}, because {reason}"
            );
        }
    }

    /// Whether `error` says that there is no topic of that name, as far as we may know.
    pub fn means_absent(error: &Error) -> bool {
        matches!(
            error.code(),
            Some(
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                    | ErrorCode::TOPIC_AUTHORIZATION_FAILED
                    | ErrorCode::INVALID_TOPIC
            )
        )
    }
}
