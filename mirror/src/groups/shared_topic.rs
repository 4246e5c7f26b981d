//! A one-partition topic of Java's that a process reads once for all its tasks, and that they can do without.

use std::time::{Duration, Instant};

use tain_kafka::{Client, Digest, Error, ErrorCode, LogFollower, TopicPartition};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

/// How long one read of a shared topic may hold up a round. The next read goes on from there.
const PATIENCE: Duration = Duration::from_secs(10);
/// Tasks that ask within this time of each other share one read.
const FRESH_FOR: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
const AFTER_REFUSAL: Duration = Duration::from_secs(30);

/// Why a topic has never been read to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unread {
    /// It is long, or the cluster is in trouble.
    NotYet,
    Refused,
}

pub(crate) struct SharedTopic<D>(Mutex<TopicReading<D>>);

struct TopicReading<D> {
    log: LogFollower,
    digest: D,
    /// Part of a log may be out of date in ways that only its end shows.
    was_whole: bool,
    next_read: Instant,
    failure: Option<Error>,
}

impl<D: Digest> SharedTopic<D> {
    pub fn new(client: &Client, topic: &str) -> Self {
        Self(Mutex::new(TopicReading {
            log: LogFollower::new(client.clone(), TopicPartition::new(topic, 0)),
            digest: D::default(),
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
            _ if shared.was_whole => Ok(MutexGuard::map(shared, |shared| &mut shared.digest)),
            Some(error) if !error.is_retriable() => Err(Unread::Refused),
            _ => Err(Unread::NotYet),
        }
    }
}

impl<D: Digest> TopicReading<D> {
    async fn refresh(&mut self) {
        let is_missing = |error: &Error| error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        let outcome = tokio::time::timeout(PATIENCE, self.log.catch_up(&mut self.digest)).await;
        let outcome = outcome.map(|read| read.or_else(|error| if is_missing(&error) { Ok(()) } else { Err(error) }));
        self.was_whole |= outcome == Ok(Ok(()));
        let failure = outcome.ok().and_then(Result::err);
        if let (Some(error), None) = (&failure, &self.failure) {
            tracing::warn!("going on without {}: {error}", self.log.partition().topic);
        }
        let pause = |error: &Error| if error.is_retriable() { AFTER_FAILURE } else { AFTER_REFUSAL };
        self.next_read = Instant::now() + failure.as_ref().map_or(FRESH_FOR, pause);
        self.failure = failure;
    }
}
