//! Follows the map topic, and writes to it.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use futures::future::join_all;
use tain_connector::Failure;
use tain_connector::problems::{Diagnose, Diagnosis, ProblemKind};
use tain_kafka::admin::{ListedOffset, NewTopic, OffsetAt};
use tain_kafka::reader::LogBounds;
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Digest, Error, LogFollower, LogNews, LogRecord, Page, RewriteFilter, TopicPartition};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::contents::MapState;
use super::records::{FORMAT_VERSION, newer_version};
use crate::flow::ReplicationFactor;

const SEGMENT_BYTES: &str = "segment.bytes";
const POLL: Duration = Duration::from_secs(1);
/// For a map that need not be [fresh](MapTopic::is_fresh). New records end the wait all the same, and a cluster
/// that many flows feed is spared a request a second for each of their maps.
const SLOW_POLL: Duration = Duration::from_secs(15);
/// How long a wait for the follower may go without it getting anywhere.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MapError {
    #[error(transparent)]
    Kafka(#[from] Error),
    #[error("{place} has format version {version}, and this Tain reads only up to {FORMAT_VERSION}; upgrade it")]
    NewerFormat { place: String, version: u32 },
    #[error("reading {0} has made no progress for {PATIENCE:?}")]
    Stalled(String),
    #[error(
        "several sources have this alias, and the one meant cannot be told: set tain.offset.map.topic to one of {0}"
    )]
    Ambiguous(String),
}

impl Diagnose for MapError {
    fn diagnosis(&self) -> Diagnosis {
        match self {
            Self::Kafka(error) => error.diagnosis(),
            _ => Diagnosis::new(ProblemKind::OffsetMap, self),
        }
    }

    fn is_refusal(&self) -> bool {
        matches!(self, Self::Kafka(error) if error.is_refusal())
    }
}

impl From<MapError> for Failure {
    fn from(error: MapError) -> Self {
        Self::new(error.to_string())
    }
}

/// A local copy of the topic, kept current for as long as a handle lives.
pub struct MapTopic {
    shared: Arc<MapFollower>,
    _follower: AbortOnDropHandle<()>,
}

struct MapFollower {
    client: Client,
    partition: TopicPartition,
    state: RwLock<MapState>,
    progress: watch::Sender<ReadProgress>,
    /// Cuts short the follower's pause after a failure.
    nudge: Notify,
    /// Whether the follower keeps the state fresh.
    brisk: watch::Sender<bool>,
}

#[derive(Clone, Default)]
struct ReadProgress {
    position: i64,
    log_start: i64,
    /// When the latest read that reached the end began.
    reached_end: Option<Instant>,
    /// Why the topic counts as empty: it is missing, or we have never been allowed to see it.
    absent: Option<Error>,
    /// The producers whose transactions are open.
    open: BTreeSet<i64>,
    /// When the latest attempt began, if it failed.
    failed: Option<(Instant, MapError)>,
}

impl MapTopic {
    /// Nothing acts on the target unless it has read to the topic's end this recently, so a mark
    /// is obeyed everywhere this long after it is written.
    pub const FRESH_FOR: Duration = Duration::from_secs(5);

    pub fn follow(client: Client, topic: &str) -> Self {
        let (partition, (state, progress, nudge, brisk)) = (TopicPartition::new(topic, 0), Default::default());
        let shared = Arc::new(MapFollower { client, partition, state, progress, nudge, brisk });
        Self { _follower: AbortOnDropHandle::new(tokio::spawn(Arc::clone(&shared).follow())), shared }
    }

    /// Has the follower confirm the topic's end every second from now on, as it does by itself after any trouble.
    pub fn keep_fresh(&self) {
        self.shared.brisk.send_replace(true);
    }

    pub fn name(&self) -> &str {
        &self.shared.partition.topic
    }

    pub fn partition(&self) -> &TopicPartition {
        &self.shared.partition
    }

    pub fn client(&self) -> &Client {
        &self.shared.client
    }

    /// Creates the topic unless it exists.
    pub async fn create(&self, factor: ReplicationFactor) -> Result<(), Error> {
        self.client().ensure_topic(&Self::shape(self.client(), self.name(), factor).await).await.map(drop)
    }

    /// Only closed segments are compacted, and every start reads the whole topic. So where a cluster keeps segments
    /// large, the topic lets records be deleted, and its connector [trims](Client::trim) it.
    pub async fn shape(client: &Client, name: &str, factor: ReplicationFactor) -> NewTopic {
        let compacted = factor.internal_topic(name).preferring(SEGMENT_BYTES, &["16777216", "52428800"]);
        let compacted = compacted.preferring("segment.ms", &["3600000", "14400000"]);
        let validate =
            async |topic: &NewTopic| client.validate_topics(std::slice::from_ref(topic)).await.remove(name)?.ok();
        let refused = validate(&compacted).await.unwrap_or_default();
        if !refused.iter().any(|it| it.key == SEGMENT_BYTES && it.instead.is_none()) {
            return compacted;
        }
        let configs = [("cleanup.policy", "compact,delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];
        let trimmed =
            factor.topic(name.into(), 1, configs.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
        if validate(&trimmed).await.is_some() { trimmed } else { compacted }
    }

    /// Do not hold it across an await. It is complete only after [`Self::catch_up`].
    pub fn state(&self) -> RwLockReadGuard<'_, MapState> {
        self.shared.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why there is no map to read or write, if there is none.
    pub fn absence(&self) -> Option<Error> {
        self.shared.progress.borrow().absent.clone()
    }

    /// Whether the topic is known to exist.
    pub fn is_present(&self) -> bool {
        let progress = self.shared.progress.borrow();
        progress.reached_end.is_some() && progress.absent.is_none()
    }

    /// Whether the follower has reached the end, and has met no trouble that lasts.
    pub fn is_followed(&self) -> bool {
        if *self.shared.brisk.borrow() { self.is_fresh() } else { self.is_present() }
    }

    /// Whether the state may be acted on; see [`Self::FRESH_FOR`]. It takes [`Self::keep_fresh`].
    pub fn is_fresh(&self) -> bool {
        self.shared.progress.borrow().reached_end.is_some_and(|at| at.elapsed() < Self::FRESH_FOR)
    }

    /// The offsets from the log's start to where it has been read, whether or not they are compacted away.
    pub(crate) fn records_held(&self) -> i64 {
        let progress = self.shared.progress.borrow();
        progress.position - progress.log_start
    }

    /// Why the latest read failed, if it did.
    pub fn failure(&self) -> Option<MapError> {
        self.shared.progress.borrow().failed.clone().map(|(_, error)| error)
    }

    /// Changes whenever a claim, a mark or a seek may have.
    pub fn orders(&self) -> u64 {
        self.state().orders
    }

    /// Waits until the state holds everything that was written before the call.
    pub async fn catch_up(&self) -> Result<(), MapError> {
        Self::catch_up_all(self.client(), &[self]).await.pop().unwrap_or(Ok(()))
    }

    /// [`Self::catch_up`] for each of a cluster's maps, with one request to each broker.
    pub async fn catch_up_all(client: &Client, maps: &[&Self]) -> Vec<Result<(), MapError>> {
        let (began, partitions) = (Instant::now(), Vec::from_iter(maps.iter().map(|map| map.partition().clone())));
        let mut ends = client.list_offsets(&partitions, OffsetAt::Latest, Isolation::ReadUncommitted).await;
        let reaches = maps.iter().map(|map| map.reach_listed(began, ends.remove(map.partition()).transpose()));
        join_all(Vec::from_iter(reaches)).await
    }

    async fn reach_listed(&self, began: Instant, end: Result<Option<ListedOffset>, Error>) -> Result<(), MapError> {
        match end.inspect_err(|_| self.keep_fresh()) {
            Ok(end) => self.reach(began, end.map_or(0, |end| end.offset)).await.inspect_err(|_| self.keep_fresh()),
            Err(error) if LogFollower::means_absent(&error) => self.reach(began, i64::MAX).await,
            Err(error) => Err(error.into()),
        }
    }

    /// A commit returns before its markers are written. This waits for the producer's, after a catch-up.
    pub async fn await_marker(&self, producer_id: i64) -> Result<(), MapError> {
        let mut progress = self.shared.progress.subscribe();
        let ended = tokio::time::timeout(PATIENCE, progress.wait_for(|it| !it.open.contains(&producer_id))).await;
        ended.map(drop).map_err(|_| MapError::Stalled(self.name().to_owned()))
    }

    /// Returns once the records are in the topic and in the state.
    pub async fn write(&self, records: &[LogRecord]) -> Result<(), MapError> {
        if records.is_empty() {
            return Ok(());
        }
        self.client().append(&self.shared.partition, records).await?;
        self.catch_up().await
    }

    /// Waits until the follower is at `offset`, or an attempt that began after `since` has gone as far as it can.
    async fn reach(&self, since: Instant, offset: i64) -> Result<(), MapError> {
        let mut watched = self.shared.progress.subscribe();
        loop {
            let ReadProgress { position, reached_end, absent, failed, .. } = watched.borrow_and_update().clone();
            match failed {
                Some((began, error)) if began >= since => return Err(error),
                None if reached_end.is_some_and(|at| at >= since || (absent.is_none() && position >= offset)) => {
                    return Ok(());
                }
                _ if failed.is_some() || absent.is_some() => self.shared.nudge.notify_one(),
                _ => {}
            }
            if tokio::time::timeout(POLL, watched.changed()).await.is_err() {
                // A slow poll of a leader that has gone silent would not be overdue for a long while.
                self.keep_fresh();
                let changed = tokio::time::timeout(PATIENCE - POLL, watched.changed()).await;
                changed.map(drop).map_err(|_| MapError::Stalled(self.name().to_owned()))?;
            }
        }
    }
}

impl MapFollower {
    async fn follow(self: Arc<Self>) {
        let mut log = LogFollower::new(self.client.clone(), self.partition.clone());
        let mut rewrites = RewriteFilter::default();
        loop {
            let (began, from) = (Instant::now(), log.position());
            if from.is_none() {
                rewrites = RewriteFilter::default();
            }
            let outcome = match self.next(&mut log).await {
                Ok(None) => continue,
                // A trim has overtaken the reading, which may have missed tombstones.
                Ok(Some(LogNews::Records(page))) if from.is_some_and(|from| (1..page.bounds.start).contains(&from)) => {
                    log = LogFollower::new(self.client.clone(), self.partition.clone());
                    self.start_over(|_| MapState::default());
                    continue;
                }
                Ok(Some(LogNews::Records(mut page))) => {
                    rewrites.sift(&mut page, log.position().unwrap_or(0));
                    self.apply(&mut log, from, page, began)
                }
                Ok(Some(LogNews::Replaced(_))) => {
                    self.start_over(MapState::only_marks);
                    continue;
                }
                Ok(Some(LogNews::Absent(error))) => {
                    from.inspect(|_| self.start_over(MapState::only_marks));
                    let absent =
                        ReadProgress { reached_end: Some(began), absent: Some(error), ..ReadProgress::default() };
                    self.progress.send_replace(absent);
                    self.rest().await;
                    continue;
                }
                Err(error) => Err(error.into()),
            };
            if let Err(error) = outcome {
                self.progress.send_modify(|progress| progress.failed = Some((began, error)));
                self.rest().await;
            }
        }
    }

    /// `None` if a slow poll was cut short.
    async fn next(&self, log: &mut LogFollower) -> Result<Option<LogNews>, Error> {
        let (mut brisk, has_failed) = (self.brisk.subscribe(), self.progress.borrow().failed.is_some());
        if has_failed || log.position().is_none() || *brisk.borrow() {
            return log.next(if has_failed { Duration::ZERO } else { POLL }).await.map(Some);
        }
        tokio::select! {
            news = log.next(SLOW_POLL) => news.map(Some),
            _ = brisk.wait_for(|brisk| *brisk) => Ok(None),
        }
    }

    async fn rest(&self) {
        self.brisk.send_replace(true);
        tokio::time::timeout(POLL, self.nudge.notified()).await.ok();
    }

    /// The read that brought `page` began at the offset `from`, and at the time `began`.
    fn apply(&self, log: &mut LogFollower, from: Option<i64>, page: Page, began: Instant) -> Result<(), MapError> {
        if let Some(version) = page.records.iter().find_map(|(_, record)| newer_version(record.value.as_ref()?)) {
            log.seek(from.unwrap_or(0));
            return Err(MapError::NewerFormat { place: self.partition.topic.to_string(), version });
        }
        let (LogBounds { start, end, .. }, position) = (page.bounds, log.position().unwrap_or(0));
        log.digest(page, &mut *self.state_mut());
        self.progress.send_modify(|progress| {
            (progress.position, progress.absent, progress.failed) = (position, None, None);
            (progress.log_start, progress.open) = (start, log.open_transactions());
            if position >= end {
                progress.reached_end = Some(began);
            }
        });
        Ok(())
    }

    fn start_over(&self, left: impl FnOnce(&MapState) -> MapState) {
        tracing::warn!("{} was deleted or truncated; reading what is left of it", self.partition.topic);
        self.progress.send_replace(ReadProgress::default());
        let mut state = self.state_mut();
        let orders = state.orders + 1;
        *state = left(&state);
        state.orders = orders;
    }

    fn state_mut(&self) -> RwLockWriteGuard<'_, MapState> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Digest for MapState {
    fn take(&mut self, _: i64, record: LogRecord) -> Result<(), String> {
        self.apply(&record).map_err(|error| format!("it is malformed: {error}"))
    }
}
