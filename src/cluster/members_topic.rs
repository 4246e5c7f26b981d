//! Creates the members topic, follows it, and appends to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tain_kafka::admin::{NewTopic, OffsetAt};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Digest, Error, LogFollower, LogNews, LogRecord, Page, Result, TopicPartition};

use super::kafka_link::{KafkaLink, is_denial};
use super::rules::{Entry, LONGEST_PAUSE, Node, Record};
use super::shared::SharedNode;
use super::{ClusterSettings, Host};

/// Enough to hold the last renewal, even after a crowd has announced itself.
const BACKLOG: i64 = 128;
const OPENING_LIMIT: Duration = Duration::from_secs(15);
const LONG_POLL: Duration = Duration::from_secs(1);

pub struct MembersTopic {
    host: Host,
    shared: Arc<SharedNode>,
    link: KafkaLink,
    partition: TopicPartition,
    definition: NewTopic,
    timeout: Duration,
    grace: Duration,
    /// Keeps a lasting fault to one line of the log.
    read_fails: AtomicBool,
    write_fails: AtomicBool,
}

impl MembersTopic {
    pub fn new(host: Host, shared: Arc<SharedNode>, client: &Client, settings: &ClusterSettings) -> Self {
        Self {
            host,
            shared,
            link: KafkaLink::like(client),
            partition: TopicPartition::new(settings.members_topic(), 0),
            definition: settings.new_members_topic(),
            timeout: settings.session_timeout,
            grace: settings.grace,
            read_fails: AtomicBool::new(false),
            write_fails: AtomicBool::new(false),
        }
    }

    /// Runs for ever. After any failure it opens the topic anew, which may have been replaced.
    pub async fn follow(&self) {
        let (mut reader, mut last_read) = (None, None::<Instant>);
        loop {
            let asked = Instant::now();
            // Within the grace, a vanished broker must not keep us from finding its successor.
            let limit = match last_read.is_some_and(|at| asked - at < self.grace.max(self.timeout)) {
                true => LONG_POLL + self.timeout / 2,
                false => OPENING_LIMIT,
            };
            let outcome = match reader.take() {
                Some(reader) => self.link.within(limit, |_| self.read(reader)).await,
                None => self.link.within(limit, |client| self.open(client)).await,
            };
            last_read = outcome.is_ok().then(Instant::now).or(last_read);
            self.report(&self.read_fails, "read", outcome.as_ref().err(), asked);
            reader = outcome.ok().flatten();
            if reader.is_none() {
                tokio::time::sleep(LONGEST_PAUSE.min(self.timeout / 8)).await;
            }
        }
    }

    pub async fn write(&self, record: Record) {
        let asked = Instant::now();
        let append = |client: Client| async move {
            let value = record.encode().map_err(|error| malformed(&client, error))?;
            client.append(&self.partition, &[LogRecord { key: None, value: Some(value.into()), header: None }]).await
        };
        let outcome = self.link.within(self.timeout, append).await;
        self.report(&self.write_fails, "write to", outcome.as_ref().err(), asked);
    }

    async fn open(&self, client: Client) -> Result<Option<LogFollower>> {
        let kafka_cluster = client.metadata(Some(&[])).await?.cluster_id;
        if !self.host.enrol(&self.shared, format!("{kafka_cluster}/{}", self.partition.topic)) {
            let cause = "another flow of this process uses it. Give each flow a group.id of its own";
            self.shared.tell(|node, now| node.topic_failed(cause.into(), None, now));
            return Ok(None);
        }
        let start = if client.ensure_topic(&self.definition).await? {
            0
        } else {
            let (first, end) =
                tokio::try_join!(self.offset(&client, OffsetAt::Earliest), self.offset(&client, OffsetAt::Latest))?;
            first.max(end - BACKLOG)
        };
        let mut log = LogFollower::new(client, self.partition.clone());
        log.seek(start);
        let page = next_page(&mut log, Duration::ZERO).await?;
        self.shared.tell(|node, now| {
            node.topic_opened(start.max(page.bounds.start));
            deliver(page, &log, node, now);
        });
        Ok(Some(log))
    }

    /// Gives the follower back, unless retention has overtaken it and so hidden what happened.
    async fn read(&self, mut log: LogFollower) -> Result<Option<LogFollower>> {
        let position = log.position();
        let page = next_page(&mut log, LONG_POLL).await?;
        if Some(page.bounds.start) > position {
            return Ok(None);
        }
        self.shared.tell(|node, now| deliver(page, &log, node, now));
        Ok(Some(log))
    }

    async fn offset(&self, client: &Client, at: OffsetAt) -> Result<i64> {
        let mut listed =
            client.list_offsets(std::slice::from_ref(&self.partition), at, Isolation::ReadUncommitted).await;
        let listed = listed.remove(&self.partition).ok_or_else(|| malformed(client, "it lists no offset"))?;
        Ok(listed?.offset)
    }

    fn report(&self, failing: &AtomicBool, verb: &str, error: Option<&Error>, asked: Instant) {
        let was_failing = failing.swap(error.is_some(), Ordering::Relaxed);
        let Some(error) = error else { return };
        let cause = match is_denial(error) {
            true => format!("{error}. Workers need Describe, Read and Write on it, and Create unless it exists"),
            false => error.to_string(),
        };
        if !was_failing {
            tracing::warn!("cannot {verb} the members topic {}: {cause}", self.partition.topic);
        }
        self.shared.tell(|node, now| node.topic_failed(cause, is_denial(error).then_some(asked), now));
    }
}

#[derive(Default)]
struct Entries(Vec<(i64, Entry)>);

impl Digest for Entries {
    fn take(&mut self, offset: i64, record: LogRecord) -> Result<(), String> {
        let entry = record.value.and_then(|value| Entry::decode(&value).ok());
        self.0.push((offset, entry.ok_or("it is not Tain's")?));
        Ok(())
    }
}

async fn next_page(log: &mut LogFollower, max_wait: Duration) -> Result<Page> {
    match log.next(max_wait).await? {
        LogNews::Records(page) => Ok(page),
        LogNews::Replaced(error) | LogNews::Absent(error) => Err(error),
    }
}

fn deliver(page: Page, log: &LogFollower, node: &mut Node, now: Instant) {
    let (is_at_end, mut entries) = (log.position() >= Some(page.bounds.end), Entries::default());
    log.digest(page, &mut entries);
    node.topic_read(&entries.0, is_at_end, now);
}

fn malformed(client: &Client, cause: impl ToString) -> Error {
    Error::Malformed { place: client.alias().to_owned(), cause: cause.to_string() }
}
