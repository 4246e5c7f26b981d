//! Reads a small one-partition topic up to its end, again and again.

use std::time::{Duration, Instant};

use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, ErrorCode, LogReader, LogRecord, TopicPartition};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

/// How long one read of a shared topic may hold up a round. The next read goes on from there.
const PATIENCE: Duration = Duration::from_secs(10);
/// Tasks that ask within this time of each other share one read.
const FRESH_FOR: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
const AFTER_REFUSAL: Duration = Duration::from_secs(30);

/// What is known from the records read so far.
pub(crate) trait Digest: Default {
    /// An error says why the record is passed over.
    fn take(&mut self, record: LogRecord) -> Result<(), String>;
}

pub(crate) struct Tail<D> {
    client: Client,
    partition: TopicPartition,
    reader: LogReader,
    pub digest: D,
}

impl<D: Digest> Tail<D> {
    pub fn new(client: &Client, topic: &str) -> Self {
        Self::of(client, TopicPartition::new(topic, 0))
    }

    pub fn of(client: &Client, partition: TopicPartition) -> Self {
        let reader = LogReader::new(client.clone(), partition.clone(), 0, Isolation::ReadCommitted);
        Self { client: client.clone(), partition, reader, digest: D::default() }
    }

    /// Reads all that was written before the call, from the start again if the topic was cut or recreated.
    /// Dropping the call loses nothing.
    pub async fn catch_up(&mut self) -> Result<(), Error> {
        match self.read_to_end().await {
            Err(error) if LogReader::lost_its_place(&error) => {
                *self = Self::of(&self.client, self.partition.clone());
                self.read_to_end().await
            }
            outcome => outcome,
        }
    }

    /// A missing topic has no records, and is no error.
    async fn catch_up_if_present(&mut self) -> Result<(), Error> {
        let listing = self.client.metadata(Some(std::slice::from_ref(&self.partition.topic))).await?;
        match listing.leader(&self.partition) {
            Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => Ok(()),
            _ => self.catch_up().await,
        }
    }

    async fn read_to_end(&mut self) -> Result<(), Error> {
        let mut end = None;
        while end.is_none_or(|end| self.reader.position() < end) {
            let page = self.reader.next(Duration::ZERO).await?;
            end.get_or_insert(page.bounds.stable);
            let refused = |(offset, record)| self.digest.take(record).err().map(|reason| (offset, reason));
            let refused: Vec<_> = page.records.into_iter().filter_map(refused).collect();
            if let Some((offset, reason)) = refused.first() {
                let (count, topic) = (refused.len(), &self.partition.topic);
                tracing::warn!(
                    "passing over {count} of the records in {topic}; the first, at {offset}, because {reason}"
                );
            }
        }
        Ok(())
    }
}

/// Why a topic has never been read to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unread {
    /// It is long, or the cluster is in trouble.
    NotYet,
    Refused,
}

/// A topic that a process reads once for all its tasks, and that they can do without.
pub(crate) struct SharedTail<D>(Mutex<Shared<D>>);

struct Shared<D> {
    tail: Tail<D>,
    /// Part of a log may be out of date in ways that only its end shows.
    was_whole: bool,
    next_read: Instant,
    failure: Option<Error>,
}

impl<D: Digest> SharedTail<D> {
    pub fn new(client: &Client, topic: &str) -> Self {
        Self(Mutex::new(Shared {
            tail: Tail::new(client, topic),
            was_whole: false,
            next_read: Instant::now(),
            failure: None,
        }))
    }

    /// What the topic says, once it has been read to its end.
    pub async fn read(&self) -> Result<MappedMutexGuard<'_, D>, Unread> {
        let mut shared = self.0.lock().await;
        if shared.next_read <= Instant::now() {
            shared.refresh().await;
        }
        match &shared.failure {
            _ if shared.was_whole => Ok(MutexGuard::map(shared, |shared| &mut shared.tail.digest)),
            Some(error) if !error.is_retriable() => Err(Unread::Refused),
            _ => Err(Unread::NotYet),
        }
    }
}

impl<D: Digest> Shared<D> {
    async fn refresh(&mut self) {
        let outcome = tokio::time::timeout(PATIENCE, self.tail.catch_up_if_present()).await;
        self.was_whole |= outcome == Ok(Ok(()));
        let failure = outcome.ok().and_then(Result::err);
        if let (Some(error), None) = (&failure, &self.failure) {
            tracing::warn!("going on without {}: {error}", self.tail.partition.topic);
        }
        let pause = |error: &Error| if error.is_retriable() { AFTER_FAILURE } else { AFTER_REFUSAL };
        self.next_read = Instant::now() + failure.as_ref().map_or(FRESH_FOR, pause);
        self.failure = failure;
    }
}
