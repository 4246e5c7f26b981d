//! Writes a few records and waits for them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryFutureExt;
use futures::future::join_all;

use super::{Leader, LogRecord, SETTLING};
use crate::batch::{BatchBuilder, Codec, NewBatch, Producer, sequence_after};
use crate::writer::{Destination, Produce, SealedBatch};
use crate::{BrokerId, Client, Connection, Error, ErrorCode, Result, TopicPartition};

/// Half of a broker's default `message.max.bytes`.
const APPEND_BYTES: usize = 512 << 10;

/// Whose batches these are, and the sequence of the first.
#[derive(Clone)]
pub(crate) struct Author {
    pub producer: Producer,
    pub sequence: i32,
    pub transactional_id: Option<Arc<str>>,
}

impl Client {
    /// Writes `records` in order with `acks=all`, stamped with the time, and gives the first one's
    /// offset, or -1 for none. It is not idempotent: records may be stored twice, or despite an error.
    pub async fn append(&self, partition: &TopicPartition, records: &[LogRecord]) -> Result<i64> {
        self.append_as(
            Author { producer: Producer::ANONYMOUS, sequence: -1, transactional_id: None },
            partition,
            records,
        )
        .await
    }

    /// As [`Self::append`], for records that keep their own timestamps and headers.
    pub async fn append_built(&self, partition: &TopicPartition, batch: &BatchBuilder) -> Result<i64> {
        let author = Author { producer: Producer::ANONYMOUS, sequence: -1, transactional_id: None };
        self.settling(|| self.append_batch(&author, partition, batch)).await
    }

    pub(crate) async fn append_as(
        &self,
        mut author: Author,
        partition: &TopicPartition,
        records: &[LogRecord],
    ) -> Result<i64> {
        let now = crate::epoch_millis();
        let (mut builder, mut first) = (BatchBuilder::default(), None);
        for (index, LogRecord { key, value, header }) in records.iter().enumerate() {
            let headers = header.iter().map(|(name, value)| (name.as_bytes(), Some(&value[..])));
            builder.push_fields(now, key.as_deref(), value.as_deref(), headers);
            if builder.size() >= APPEND_BYTES || index + 1 == records.len() {
                let offset = self.settling(|| self.append_batch(&author, partition, &builder)).await?;
                first.get_or_insert(offset);
                if author.sequence >= 0 {
                    author.sequence = sequence_after(author.sequence, builder.count() as i32);
                }
                builder.clear();
            }
        }
        Ok(first.unwrap_or(-1))
    }

    async fn append_batch(&self, author: &Author, partition: &TopicPartition, builder: &BatchBuilder) -> Result<i64> {
        let action = || format!("write to {partition}");
        let Leader { broker, topic_id } = self.leader_of(partition, action).await?;
        let batch = builder.build(Codec::None, None).map_err(|error| self.damaged(partition, 0, &error))?;
        let destination = Destination { partition: partition.clone(), topic_id };
        self.produce(&self.connection(broker).await?, author, destination, &batch).await
    }

    /// Sends `batches` to their leader all at once, numbered from `sequence` on, and gives the offset after the last. It
    /// asks once, so after an error only the log tells which were stored.
    pub async fn append_in_sequence(
        &self,
        leader: BrokerId,
        destination: &Destination,
        (producer, mut sequence): (Producer, i32),
        batches: &[NewBatch],
    ) -> Result<Option<i64>> {
        let (connection, mut replies) = (self.connection(leader).await?, Vec::new());
        for batch in batches {
            let author = Author { producer, sequence, transactional_id: None };
            replies.push((self.produce(&connection, &author, destination.clone(), batch), batch.count));
            sequence = sequence_after(sequence, batch.count);
        }
        let ends = join_all(replies.into_iter().map(|(reply, count)| reply.map_ok(move |at| at + i64::from(count))));
        ends.await.into_iter().try_fold(None, |_, end| end.map(Some))
    }

    /// Queues the request at once.
    fn produce(
        &self,
        leader: &Connection,
        author: &Author,
        destination: Destination,
        batch: &NewBatch,
    ) -> impl Future<Output = Result<i64>> + use<> {
        let (place, action) = (self.alias().into(), format!("write to {}", destination.partition));
        let header = batch.seal(author.producer, author.sequence, author.transactional_id.is_some());
        let batches = vec![SealedBatch { destination, codec: batch.codec, header, payload: batch.payload.clone() }];
        // The connection is given, so the broker's id is not used.
        let produce =
            Produce { broker: -1, id: 0, acks: -1, transactional_id: author.transactional_id.clone(), batches };
        let reply = produce.send(leader, self.settings().request_timeout);
        async move {
            let answer = reply.await?.batches.into_iter().next().unwrap_or_default();
            match answer.error {
                Some(code) => Err(Error::Refused { place, action, code, detail: answer.detail }),
                None => Ok(answer.offset.unwrap_or(-1)),
            }
        }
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
}
