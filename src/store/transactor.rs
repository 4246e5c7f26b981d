//! Writes records in transactions, under one transactional id.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{FutureProducer, Producer as _};
use tain_kafka::{Client, RdkafkaContext};
use tokio::sync::Mutex;

use super::StoreError;
use super::producer::{Connected, DELIVERY_TIMEOUT, Outgoing};

/// Past this, an abort is left to the id's next holder or to the broker's timeout.
const ABORT_TIMEOUT: Duration = Duration::from_secs(5);

/// Gives up the id at any error and never takes it again by itself, because that would fence a
/// rightful successor. Clones share the id.
#[derive(Clone)]
pub struct Transactor {
    client: Client,
    id: Arc<str>,
    holder: Arc<Mutex<Option<Arc<Connected>>>>,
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
        // librdkafka wants every other timeout within the transaction's.
        let lifetime = self.client.settings().producer.transaction_timeout.max(Duration::from_secs(2));
        let patience = DELIVERY_TIMEOUT.min(lifetime).as_millis().to_string();
        let connected = Arc::new(Connected::new(&self.client, |config| {
            config
                .set("transactional.id", &*self.id)
                .set("enable.idempotence", "true")
                .set("transaction.timeout.ms", lifetime.as_millis().to_string())
                .set("delivery.timeout.ms", &patience)
                .set("socket.timeout.ms", &patience);
        })?);
        self.call(&connected, |producer| producer.init_transactions(DELIVERY_TIMEOUT)).await?;
        *holder = Some(connected);
        Ok(())
    }

    /// Stores all of the records or none. It runs to its end even if the caller does not wait,
    /// since an open transaction holds up every reader of its partitions.
    pub async fn commit(&self, records: Vec<Outgoing>) -> Result<(), StoreError> {
        let (this, mut holder) = (self.clone(), self.holder.clone().lock_owned().await);
        let transaction = tokio::spawn(async move {
            let connected = holder.take().ok_or_else(|| this.fenced())?;
            let Err(error) = this.transact(&connected, &records).await else {
                *holder = Some(connected);
                return Ok(());
            };
            match this.call(&connected, |producer| producer.abort_transaction(ABORT_TIMEOUT)).await {
                Err(fenced @ StoreError::Fenced { .. }) => return Err(fenced),
                Err(failure) => tracing::debug!("a transaction may stay open until it times out: {failure}"),
                Ok(()) => {}
            }
            Err(error)
        });
        transaction.await.unwrap_or_else(|error| Err(self.failed(error.to_string())))
    }

    async fn transact(&self, connected: &Arc<Connected>, records: &[Outgoing]) -> Result<(), StoreError> {
        self.call(connected, |producer| producer.begin_transaction()).await?;
        connected.send(records).await?;
        self.call(connected, |producer| producer.commit_transaction(DELIVERY_TIMEOUT)).await
    }

    /// librdkafka's transaction calls block.
    async fn call(
        &self,
        connected: &Arc<Connected>,
        call: fn(&FutureProducer<RdkafkaContext>) -> KafkaResult<()>,
    ) -> Result<(), StoreError> {
        let producer = connected.clone();
        let outcome = tokio::task::spawn_blocking(move || call(&producer.inner)).await;
        outcome.map_err(|error| self.failed(error.to_string()))?.map_err(|error| match error {
            KafkaError::Transaction(error) if is_fencing(error.code()) => self.fenced(),
            error => self.failed(match connected.context.last_error() {
                Some(trouble) => format!("{error}; {trouble}"),
                None => error.to_string(),
            }),
        })
    }

    fn fenced(&self) -> StoreError {
        StoreError::Fenced { cluster: self.client.alias().to_owned(), id: self.id.to_string() }
    }

    fn failed(&self, cause: String) -> StoreError {
        StoreError::Transaction { cluster: self.client.alias().to_owned(), id: self.id.to_string(), cause }
    }
}

fn is_fencing(code: RDKafkaErrorCode) -> bool {
    matches!(code, RDKafkaErrorCode::Fenced | RDKafkaErrorCode::ProducerFenced | RDKafkaErrorCode::InvalidProducerEpoch)
}
