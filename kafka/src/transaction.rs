//! A transactional producer's dealings with its coordinator.
//!
//! It keeps to the protocol from before KIP-890, which brokers from 2.7 to 4.x all speak: partitions
//! are added explicitly, and the epoch stays the same from one transaction to the next.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::{AddPartitionsToTxnRequest, EndTxnRequest};

use crate::batch::Producer;
use crate::connection::text;
use crate::log::Author;
use crate::partition::by_topic;
use crate::settings::Backoff;
use crate::{Client, Connection, Error, ErrorCode, LogRecord, Result, TopicPartition, TopicWriter, WriterIdentity};

/// The coordinator takes a few milliseconds to finish one transaction before it will start the next.
const RETRY: Backoff = Backoff { first: Duration::from_millis(2), longest: Duration::from_millis(500) };

/// After any error but a partition's own, begin again with a new one, which aborts what is open.
pub struct TransactionalProducer {
    client: Client,
    id: Arc<str>,
    producer: Producer,
    coordinator: Mutex<Option<Connection>>,
    /// Of the partitions that [`Self::append`] writes.
    sequences: Mutex<HashMap<TopicPartition, i32>>,
}

impl TransactionalProducer {
    /// Fences whoever had the id, and aborts what they left open.
    pub async fn start(client: Client, id: &str) -> Result<Self> {
        let (producer_id, epoch) = client.init_transactional_producer(id).await?;
        let (coordinator, sequences) = Default::default();
        Ok(Self { client, id: id.into(), producer: Producer { id: producer_id, epoch }, coordinator, sequences })
    }

    pub fn producer(&self) -> Producer {
        self.producer
    }

    /// Adds `partitions` to the open transaction, or opens one. It is all or none: what comes back
    /// are the partitions that stood in the way.
    pub async fn add(&self, partitions: &BTreeSet<TopicPartition>) -> Result<Vec<(TopicPartition, ErrorCode)>> {
        let partitions: Vec<_> = partitions.iter().cloned().collect();
        let topics = by_topic(&partitions).map(|(topic, partitions)| {
            let numbers = partitions.iter().map(|it| it.partition).collect();
            AddPartitionsToTxnTopic::default().with_name(text(topic)).with_partitions(numbers)
        });
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&self.id))
            .with_v3_and_below_producer_id(self.producer.id.into())
            .with_v3_and_below_producer_epoch(self.producer.epoch)
            .with_v3_and_below_topics(topics.collect());
        self.ask(|coordinator| self.try_add(coordinator, request.clone())).await
    }

    async fn try_add(
        &self,
        coordinator: Connection,
        request: AddPartitionsToTxnRequest,
    ) -> Result<Vec<(TopicPartition, ErrorCode)>> {
        let mut refused = Vec::new();
        for topic in coordinator.call(request).await?.results_by_topic_v3_and_below {
            for result in &topic.results_by_partition {
                match ErrorCode::from_wire(result.partition_error_code) {
                    Some(ErrorCode::OPERATION_NOT_ATTEMPTED) => {}
                    Some(code @ (ErrorCode::TOPIC_AUTHORIZATION_FAILED | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)) => {
                        refused.push((TopicPartition::new(topic.name.as_str(), result.partition_index), code));
                    }
                    _ => coordinator.check(result.partition_error_code, None, || {
                        format!("extend the transaction of {}", self.id)
                    })?,
                }
            }
        }
        Ok(refused)
    }

    /// Writes `records` to a partition that has been added, and that nothing else writes under this producer.
    pub async fn append(&self, partition: &TopicPartition, records: &[LogRecord]) -> Result<()> {
        let sequence = {
            let mut sequences = self.sequences.lock().unwrap_or_else(PoisonError::into_inner);
            let next = sequences.entry(partition.clone()).or_default();
            std::mem::replace(next, crate::batch::sequence_after(*next, records.len() as i32))
        };
        let author = Author { producer: self.producer, sequence, transactional_id: Some(Arc::clone(&self.id)) };
        self.client.append_as(author, partition, records).await.map(drop)
    }

    /// Writes to partitions that have been added, and that nothing else writes under this producer. After an error
    /// of its own, it is of no more use.
    pub fn writer(&self) -> TopicWriter {
        TopicWriter::new(self.client.clone(), WriterIdentity::Transactional(self.id.clone(), self.producer))
    }

    pub async fn commit(&self) -> Result<()> {
        self.end(true).await
    }

    /// Only once every write has been answered: before Kafka 3.6, one that lands later opens a transaction that never ends.
    pub async fn abort(&self) -> Result<()> {
        self.end(false).await
    }

    async fn end(&self, commits: bool) -> Result<()> {
        let verb = if commits { "commit" } else { "abort" };
        let request = EndTxnRequest::default()
            .with_transactional_id(text(&self.id))
            .with_producer_id(self.producer.id.into())
            .with_producer_epoch(self.producer.epoch)
            .with_committed(commits);
        let end = |coordinator: Connection| {
            let request = request.clone();
            async move {
                let code = coordinator.call(request).await?.error_code;
                coordinator.check(code, None, || format!("{verb} the transaction of {}", self.id))
            }
        };
        self.ask(end).await
    }

    /// Both of our requests may be repeated safely.
    async fn ask<T, F: Future<Output = Result<T>>>(&self, ask: impl Fn(Connection) -> F) -> Result<T> {
        let (began, mut failures) = (Instant::now(), 0);
        loop {
            let known = self.coordinator.lock().unwrap_or_else(PoisonError::into_inner).take();
            let coordinator = match known.filter(|connection| !connection.is_closed()) {
                Some(connection) => connection,
                None => self.client.transaction_coordinator(&self.id).await?,
            };
            let outcome = ask(coordinator.clone()).await;
            if !outcome.as_ref().is_err_and(|error| error.code().is_none_or(ErrorCode::is_coordinator_change)) {
                *self.coordinator.lock().unwrap_or_else(PoisonError::into_inner) = Some(coordinator);
            }
            if !outcome.as_ref().is_err_and(Error::is_retriable)
                || began.elapsed() > self.client.settings().request_timeout
            {
                return outcome;
            }
            failures += 1;
            tokio::time::sleep(RETRY.after(failures)).await;
        }
    }
}
