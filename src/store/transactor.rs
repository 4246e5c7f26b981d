//! Writes records in transactions, under one transactional id.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tain_kafka::settings::Backoff;
use tain_kafka::{Client, Error, ErrorCode, NewRecord, TopicPartition, TransactionalProducer};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::Instrument;

use super::StoreError;
use super::producer::{DELIVERY_TIMEOUT, Producer};

/// Past this, an abort is left to the id's next holder or to the broker's timeout.
const ABORT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Backoff = Backoff { first: Duration::from_millis(20), longest: Duration::from_secs(1) };

/// Gives up the id at any error and never takes it again by itself, because that would fence a
/// rightful successor. Clones share the id.
#[derive(Clone)]
pub struct Transactor {
    client: Client,
    id: Arc<str>,
    holder: Arc<Mutex<Option<Holder>>>,
}

/// One epoch of the id.
struct Holder {
    transactions: TransactionalProducer,
    producer: Producer,
}

impl Transactor {
    pub fn new(client: Client, id: &str) -> Self {
        Self { client, id: id.into(), holder: Arc::default() }
    }

    /// Waits for the transaction under way, if there is one.
    pub async fn holds_id(&self) -> bool {
        self.holder.lock().await.is_some()
    }

    /// Waits for the transaction under way, if there is one.
    pub async fn give_up_id(&self) {
        *self.holder.lock().await = None;
    }

    /// Fences the id's earlier holder, and aborts what that one left open.
    pub async fn take_id(&self) -> Result<(), StoreError> {
        let mut holder = self.holder.lock().await;
        *holder = None;
        let transactions = self.patiently(|| TransactionalProducer::start(self.client.clone(), &self.id)).await?;
        let producer = Producer::through(transactions.writer(), self.client.clone());
        *holder = Some(Holder { transactions, producer });
        Ok(())
    }

    /// Stores all of the records or none. It runs to its end even if the caller does not wait,
    /// since an open transaction holds up every reader of its partitions.
    pub async fn commit(&self, records: Vec<NewRecord>) -> Result<(), StoreError> {
        let (this, mut slot) = (self.clone(), self.holder.clone().lock_owned().await);
        let transaction = async move {
            let holder = slot.take().ok_or_else(|| this.fenced())?;
            this.transact(&holder, records).await?;
            *slot = Some(holder);
            Ok(())
        };
        let ended = tokio::spawn(transaction.in_current_span()).await;
        ended.unwrap_or_else(|error| Err(self.failed(self.unanswered(error.to_string()))))
    }

    async fn transact(&self, holder: &Holder, records: Vec<NewRecord>) -> Result<(), StoreError> {
        let partitions = BTreeSet::from_iter(records.iter().map(|record| record.partition.clone()));
        self.patiently(|| self.add(holder, &partitions)).await?;
        let error = match holder.producer.send(records).await {
            Ok(()) => return self.patiently(|| holder.transactions.commit()).await,
            Err(StoreError::Write { cause, .. }) if cause.code().is_some_and(ErrorCode::is_fencing) => {
                return Err(self.fenced());
            }
            Err(error) => error,
        };
        // A write that had no answer may yet land. The id's next holder, or the timeout, shuts it out with a new epoch.
        if error.is_refusal() {
            match timeout(ABORT_TIMEOUT, holder.transactions.abort()).await {
                Ok(Ok(())) => {}
                Ok(Err(failure)) if failure.code().is_some_and(ErrorCode::is_fencing) => return Err(self.fenced()),
                failure => tracing::debug!("a transaction may stay open until it times out: {failure:?}"),
            }
        }
        Err(error)
    }

    async fn add(&self, holder: &Holder, partitions: &BTreeSet<TopicPartition>) -> tain_kafka::Result<()> {
        let Some((partition, code)) = holder.transactions.add(partitions).await?.pop() else { return Ok(()) };
        let (place, action) = (self.client.alias().to_owned(), format!("write to {partition}"));
        Err(Error::Refused { place, action, code, detail: None })
    }

    /// Waits out a coordinator that moves, or that has yet to hear of a new topic.
    async fn patiently<T, F: Future<Output = tain_kafka::Result<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, StoreError> {
        let deadline = Instant::now() + DELIVERY_TIMEOUT;
        let (mut latest, mut failures) = (self.unanswered("the coordinator does not answer".to_owned()), 0);
        while let Ok(outcome) = timeout_at(deadline, attempt()).await {
            match outcome {
                Ok(done) => return Ok(done),
                Err(error) if error.code().is_some_and(ErrorCode::is_fencing) => return Err(self.fenced()),
                Err(error) if error.is_retriable() && Instant::now() < deadline => latest = error,
                Err(error) => return Err(self.failed(error)),
            }
            failures += 1;
            sleep(RETRY.after(failures)).await;
        }
        Err(self.failed(latest))
    }

    fn unanswered(&self, cause: String) -> Error {
        Error::Disconnected { place: self.client.alias().to_owned(), cause }
    }

    fn fenced(&self) -> StoreError {
        StoreError::Fenced { cluster: self.client.alias().to_owned(), id: self.id.to_string() }
    }

    fn failed(&self, cause: Error) -> StoreError {
        StoreError::Transaction {
            cluster: self.client.alias().to_owned(),
            id: self.id.to_string(),
            cause: cause.into(),
        }
    }
}
