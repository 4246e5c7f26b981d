//! Reads one partition, page by page.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::trim::REWRITTEN;
use super::{FIRST_REMOTE_WAIT, Leader, LogRecord, SETTLING};
use crate::admin::OffsetAt;
use crate::batch::{BatchError, Batches, ORDINARY_BYTES};
use crate::reader::{
    Continuity, Fetch, LogBounds, LookBack, PartitionFetch, PartitionReply, Position, Visibility, is_abort_marker,
};
use crate::settings::Isolation;
use crate::{BrokerId, Client, ClientSettings, Connection, Error, ErrorCode, Result, TopicId, TopicPartition};

const FETCH_BYTES: usize = 1 << 20;

/// What one fetch brought.
#[derive(Clone, Debug)]
pub struct Page {
    pub records: Vec<(i64, LogRecord)>,
    pub bounds: LogBounds,
}

/// Reads one partition on a connection of its own. After an error, or a dropped call, call again.
pub struct LogReader {
    client: Client,
    partition: TopicPartition,
    isolation: Isolation,
    position: Position,
    look_back: LookBack,
    /// Known after the first read, on brokers that have ids.
    topic_id: Option<TopicId>,
    link: Option<(BrokerId, Connection)>,
    /// How far the log could be read at the latest fetch.
    readable_end: i64,
    /// The `max_wait` that records below that end have been found to need.
    remote_wait: Duration,
    /// By producer, the records of open transactions, where they are held back.
    held: Option<BTreeMap<i64, Vec<(i64, LogRecord)>>>,
}

impl LogReader {
    /// An offset before the log's start, such as 0, means the start.
    pub fn new(client: Client, partition: TopicPartition, offset: i64, isolation: Isolation) -> Self {
        let (position, (topic_id, link, readable_end, remote_wait, held)) = (Position::at(offset), Default::default());
        Self {
            client,
            partition,
            isolation,
            position,
            look_back: LookBack::Idle,
            topic_id,
            link,
            readable_end,
            remote_wait,
            held,
        }
    }

    /// A reader that gives a transaction's records when it commits, and all others at once. Unlike
    /// `read_committed`, one open transaction then hides nothing behind it.
    pub(super) fn holding_transactions(client: Client, partition: TopicPartition, offset: i64) -> Self {
        Self { held: Some(BTreeMap::new()), ..Self::new(client, partition, offset, Isolation::ReadUncommitted) }
    }

    /// The producers whose records are being held.
    pub(super) fn open_transactions(&self) -> BTreeSet<i64> {
        self.held.iter().flat_map(BTreeMap::keys).copied().collect()
    }

    pub(super) fn holds_records_before(&self, offset: i64) -> bool {
        self.held.iter().flat_map(BTreeMap::values).any(|records| records.first().is_some_and(|(at, _)| *at < offset))
    }

    /// The next offset to read.
    pub fn position(&self) -> i64 {
        self.position.offset
    }

    /// Whether `error` says that the log was truncated or its topic recreated. Every later call
    /// will fail the same way: start again with a new reader.
    pub fn lost_its_place(error: &Error) -> bool {
        error.code() == Some(ErrorCode::OFFSET_OUT_OF_RANGE)
    }

    /// The next records, waiting up to `max_wait` for there to be any. Below the log's end the position always
    /// moves, or else the call fails after `request.timeout.ms`.
    pub async fn next(&mut self, max_wait: Duration) -> Result<Page> {
        let from = self.position;
        let reply = self.next_batches(max_wait).await?;
        match entries_of(&reply, from.offset) {
            Ok((entries, opened)) => {
                if opened.len() < reply.batches.len() {
                    self.position = from.after(opened);
                }
                Ok(Page { records: self.release(entries), bounds: reply.bounds })
            }
            Err(error) => {
                self.position = from;
                Err(self.client.damaged(&self.partition, from.offset, &error))
            }
        }
    }

    fn release(&mut self, entries: Vec<Entry>) -> Vec<(i64, LogRecord)> {
        let mut released = Vec::new();
        for entry in entries {
            match (entry, &mut self.held) {
                (Entry::Records { transaction: Some(producer), records }, Some(held)) => {
                    held.entry(producer).or_default().extend(records)
                }
                (Entry::Records { records, .. }, _) => released.extend(records),
                (Entry::Marker { producer, aborts }, Some(held)) => {
                    released.extend(held.remove(&producer).filter(|_| !aborts).into_iter().flatten())
                }
                (Entry::Marker { .. }, None) => {}
            }
        }
        released
    }

    /// Like [`Self::next`], with the batches as they are stored. The first may begin before the position.
    pub async fn next_batches(&mut self, max_wait: Duration) -> Result<PartitionReply> {
        let (began, mut misses) = (Instant::now(), 0);
        loop {
            let least_wait = if self.position.offset < self.readable_end { self.remote_wait } else { Duration::ZERO };
            let reply = self.fetch_from_leader(max_wait.max(least_wait)).await?;
            self.readable_end = reply.bounds.readable_end(self.isolation);
            let unread = self.position.offset..self.readable_end;
            if !reply.batches.is_empty() || unread.is_empty() {
                self.position = self.position.after(&reply.batches);
                return Ok(reply);
            }
            if !least_wait.is_zero() && self.client.is_compacted_away(&self.partition, unread.clone()).await? {
                self.position.offset = unread.end;
                return Ok(reply);
            }
            let ClientSettings { request_timeout, retry_backoff, .. } = *self.client.settings();
            self.remote_wait = (self.remote_wait * 2).min(request_timeout / 2).max(FIRST_REMOTE_WAIT);
            if misses > 0 && began.elapsed() >= request_timeout {
                return Err(self.client.withheld(&self.partition, unread));
            }
            misses += 1;
            tokio::time::sleep(retry_backoff.after(misses)).await;
        }
    }

    async fn fetch_from_leader(&mut self, max_wait: Duration) -> Result<PartitionReply> {
        let began = Instant::now();
        loop {
            match self.fetch(max_wait).await.transpose() {
                None => {}
                Some(Err(error)) if Self::lost_its_place(&error) && self.skip_to_start().await? => {}
                Some(Err(error)) if error.code().is_some_and(ErrorCode::is_retriable) && began.elapsed() < SETTLING => {
                    tokio::time::sleep(Duration::from_millis(25) + began.elapsed()).await;
                }
                Some(outcome) => return outcome,
            }
        }
    }

    async fn skip_to_start(&mut self) -> Result<bool> {
        let partitions = std::slice::from_ref(&self.partition);
        let mut listed = self.client.list_offsets(partitions, OffsetAt::Earliest, self.isolation).await;
        let start = listed.remove(&self.partition).transpose()?.map_or(0, |start| start.offset);
        let behind = self.position.offset < start && self.link.is_some();
        if behind {
            (self.position, self.look_back) = (Position::at(start), LookBack::Idle);
        }
        Ok(behind)
    }

    /// `None` asks for another fetch.
    async fn fetch(&mut self, max_wait: Duration) -> Result<Option<PartitionReply>> {
        let action = || format!("read {}", self.partition);
        // Taken, so that an error or a dropped call leaves no connection behind.
        let (broker, connection) = match self.link.take().filter(|(_, connection)| !connection.is_closed()) {
            Some(link) => link,
            None => {
                let Leader { broker, topic_id } = self.client.leader_of(&self.partition, action).await?;
                if self.topic_id.is_some() && self.topic_id != topic_id {
                    return Err(self
                        .client
                        .refusal(action() + ", which was recreated", ErrorCode::OFFSET_OUT_OF_RANGE));
                }
                self.topic_id = topic_id;
                (broker, self.client.connect(broker).await?)
            }
        };
        let Self { partition, topic_id, position, .. } = &*self;
        let (partition, topic_id, position) = (partition.clone(), *topic_id, self.look_back.fetch_from(*position));
        let fetch = Fetch {
            max_wait,
            partitions: vec![PartitionFetch {
                partition,
                topic_id,
                position,
                leader_epoch: -1,
                max_bytes: FETCH_BYTES,
            }],
            by_id: topic_id.is_some(),
            ..Fetch::new(broker, self.isolation, FETCH_BYTES)
        };
        let reply = fetch.send(&connection, self.client.settings().request_timeout, None).await?;
        // A throttled reply is empty.
        let Some(reply) = reply.partitions.into_iter().next() else {
            tokio::time::sleep(reply.throttle).await;
            return Err(self.client.refusal(action(), ErrorCode::REQUEST_TIMED_OUT));
        };
        let continuity = self.look_back.judge(self.position, &reply);
        let error = match continuity {
            Continuity::Intact => reply.error,
            Continuity::Unknown => None,
            Continuity::Diverged => Some(ErrorCode::OFFSET_OUT_OF_RANGE),
        };
        if error.is_none_or(|code| !code.is_retriable()) {
            self.link = Some((broker, connection));
        }
        error.map_or(Ok((continuity == Continuity::Intact).then_some(reply)), |code| {
            Err(self.client.refusal(action(), code))
        })
    }
}

/// One batch.
enum Entry {
    Records { transaction: Option<i64>, records: Vec<(i64, LogRecord)> },
    Marker { producer: i64, aborts: bool },
}

/// Stops once the records take [`ORDINARY_BYTES`], since a fetch may decompress to gigabytes. Also gives the batches read.
fn entries_of(reply: &PartitionReply, from: i64) -> Result<(Vec<Entry>, &[u8]), BatchError> {
    let mut visibility = Visibility::new(reply.aborted.clone());
    let (mut entries, mut scratch) = (Vec::new(), Vec::new());
    let (mut batches, mut bytes) = (Batches::new(&reply.batches), 0);
    while let Some(batch) = batches.next() {
        let batch = batch?;
        batch.verify()?;
        let header = &batch.header;
        if visibility.shows(&batch)? {
            let mut records = Vec::new();
            for record in batch.open(&mut scratch)? {
                let record = record?;
                bytes += if record.offset >= from { record.body.len() } else { 0 };
                let fields = record.fields()?;
                let [key, value] = [fields.key, fields.value].map(|field| field.map(Bytes::copy_from_slice));
                let is_rewritten = fields.headers.iter().any(|(name, _)| *name == REWRITTEN.as_bytes());
                let header = is_rewritten.then(|| (REWRITTEN, Bytes::new()));
                records.extend((record.offset >= from).then_some((record.offset, LogRecord { key, value, header })));
            }
            entries
                .push(Entry::Records { transaction: header.is_transactional().then_some(header.producer.id), records });
        } else if header.is_control() {
            entries.push(Entry::Marker { producer: header.producer.id, aborts: is_abort_marker(&batch)? });
        }
        if bytes >= ORDINARY_BYTES {
            return Ok((entries, &reply.batches[..reply.batches.len() - batches.rest().len()]));
        }
    }
    Ok((entries, &reply.batches))
}
