//! One partition at a time, for the small topics that coordinate workers and for checking a copy.

use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::admin::OffsetAt;
use crate::batch::{BatchBuilder, BatchError, Batches, Codec, Producer};
use crate::reader::{Fetch, LogBounds, PartitionFetch, PartitionReply, Position, Visibility};
use crate::settings::Isolation;
use crate::writer::{Destination, Produce, SealedBatch};
use crate::{BrokerId, Client, Connection, Error, ErrorCode, Result, TopicId, TopicPartition};

/// Half of a broker's default `message.max.bytes`.
const APPEND_BYTES: usize = 512 << 10;
const FETCH_BYTES: usize = 1 << 20;
/// Long enough for a new topic or a new leader to settle.
const SETTLING: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogRecord {
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// Written, but not read back.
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
    /// Writes `records` in order with `acks=all`, stamped with the time, and gives the first one's
    /// offset, or -1 for none. It is not idempotent: records may be stored twice, or despite an error.
    pub async fn append(&self, partition: &TopicPartition, records: &[LogRecord]) -> Result<i64> {
        let now = std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64);
        let (mut builder, mut first) = (BatchBuilder::default(), None);
        for (index, LogRecord { key, value, header }) in records.iter().enumerate() {
            let headers = header.iter().map(|(name, value)| (name.as_bytes(), Some(&value[..])));
            builder.push_fields(now, key.as_deref(), value.as_deref(), headers);
            if builder.size() >= APPEND_BYTES || index + 1 == records.len() {
                let offset = self.settling(|| self.append_batch(partition, &builder)).await?;
                first.get_or_insert(offset);
                builder.clear();
            }
        }
        Ok(first.unwrap_or(-1))
    }

    async fn append_batch(&self, partition: &TopicPartition, builder: &BatchBuilder) -> Result<i64> {
        let action = || format!("write to {partition}");
        let Leader { broker, topic_id } = self.leader_of(partition, action).await?;
        let batch = builder.build(Codec::None, None).map_err(|error| self.damaged(partition, 0, &error))?;
        let sealed = SealedBatch {
            destination: Destination { partition: partition.clone(), topic_id },
            header: batch.seal(Producer::ANONYMOUS, -1),
            payload: batch.payload,
        };
        let produce = Produce { broker, id: 0, acks: -1, batches: vec![sealed] };
        let reply = produce.send(&self.connection(broker).await?, self.settings().request_timeout).await?;
        let answer = reply.batches.into_iter().next().unwrap_or_default();
        match answer.error {
            Some(code) => {
                Err(Error::Refused { place: self.alias().into(), action: action(), code, detail: answer.detail })
            }
            None => Ok(answer.offset.unwrap_or(-1)),
        }
    }

    async fn leader_of(&self, partition: &TopicPartition, action: impl Fn() -> String) -> Result<Leader> {
        let metadata = self.metadata(Some(std::slice::from_ref(&partition.topic))).await?;
        let broker = metadata.leader(partition).map_err(|code| self.refusal(action(), code))?;
        Ok(Leader { broker, topic_id: metadata.topic_id(&partition.topic) })
    }

    /// Repeats `attempt` for a short while, as long as the broker says that the partition is moving.
    async fn settling<T, F: Future<Output = Result<T>>>(&self, mut attempt: impl FnMut() -> F) -> Result<T> {
        let began = Instant::now();
        let mut pause = Duration::from_millis(10);
        loop {
            match attempt().await {
                Err(error) if error.code().is_some_and(ErrorCode::is_retriable) && began.elapsed() < SETTLING => {
                    tokio::time::sleep(pause).await;
                    pause *= 2;
                }
                outcome => return outcome,
            }
        }
    }

    fn damaged(&self, partition: &TopicPartition, offset: i64, error: &BatchError) -> Error {
        let cause = format!("the batch at offset {offset} of {partition} is unusable: {error}");
        Error::Malformed { place: self.alias().to_owned(), cause }
    }
}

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
    topic_id: Option<TopicId>,
    link: Option<(BrokerId, Connection)>,
}

impl LogReader {
    /// An offset before the log's start, such as 0, means the start.
    pub fn new(client: Client, partition: TopicPartition, offset: i64, isolation: Isolation) -> Self {
        Self { client, partition, isolation, position: Position::at(offset), topic_id: None, link: None }
    }

    /// The next offset to read.
    pub fn position(&self) -> i64 {
        self.position.offset
    }

    /// Known after the first read, on brokers that have ids.
    pub fn topic_id(&self) -> Option<TopicId> {
        self.topic_id
    }

    /// Whether `error` says that the log was truncated or its topic recreated. Every later call
    /// will fail the same way: start again with a new reader.
    pub fn lost_its_place(error: &Error) -> bool {
        error.code() == Some(ErrorCode::OFFSET_OUT_OF_RANGE)
    }

    /// The next records, waiting up to `max_wait` for there to be any.
    pub async fn next(&mut self, max_wait: Duration) -> Result<Page> {
        let from = self.position;
        let reply = self.next_batches(max_wait).await?;
        match records_of(&reply, from.offset) {
            Ok(records) => Ok(Page { records, bounds: reply.bounds }),
            Err(error) => {
                self.position = from;
                Err(self.client.damaged(&self.partition, from.offset, &error))
            }
        }
    }

    /// Like [`Self::next`], with the batches as they are stored. The first may begin before the position.
    pub async fn next_batches(&mut self, max_wait: Duration) -> Result<PartitionReply> {
        let began = Instant::now();
        let reply = loop {
            match self.fetch(max_wait).await {
                Err(error) if Self::lost_its_place(&error) && self.skip_to_start().await? => {}
                Err(error) if error.code().is_some_and(ErrorCode::is_retriable) && began.elapsed() < SETTLING => {
                    tokio::time::sleep(Duration::from_millis(25) + began.elapsed()).await;
                }
                outcome => break outcome?,
            }
        };
        self.position = self.position.after(&reply.batches);
        Ok(reply)
    }

    async fn skip_to_start(&mut self) -> Result<bool> {
        let partitions = std::slice::from_ref(&self.partition);
        let mut listed = self.client.list_offsets(partitions, OffsetAt::Earliest, self.isolation).await;
        let start = listed.remove(&self.partition).transpose()?.map_or(0, |start| start.offset);
        let behind = self.position.offset < start && self.link.is_some();
        if behind {
            self.position = Position::at(start);
        }
        Ok(behind)
    }

    async fn fetch(&mut self, max_wait: Duration) -> Result<PartitionReply> {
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
        let (partition, topic_id, position) = (partition.clone(), *topic_id, *position);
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
        let error = if reply.diverged { Some(ErrorCode::OFFSET_OUT_OF_RANGE) } else { reply.error };
        if error.is_none_or(|code| !code.is_retriable()) {
            self.link = Some((broker, connection));
        }
        error.map_or(Ok(reply), |code| Err(self.client.refusal(action(), code)))
    }
}

fn records_of(reply: &PartitionReply, from: i64) -> Result<Vec<(i64, LogRecord)>, BatchError> {
    let mut visibility = Visibility::new(reply.aborted.clone());
    let (mut records, mut scratch) = (Vec::new(), Vec::new());
    for batch in Batches::new(&reply.batches) {
        let batch = batch?;
        batch.verify()?;
        if !visibility.shows(&batch)? {
            continue;
        }
        for record in batch.open(&mut scratch)? {
            let record = record?;
            if record.offset >= from {
                let fields = record.fields()?;
                let [key, value] = [fields.key, fields.value].map(|field| field.map(Bytes::copy_from_slice));
                records.push((record.offset, LogRecord { key, value, header: None }));
            }
        }
    }
    Ok(records)
}
