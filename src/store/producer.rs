//! Writes single records through librdkafka.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer as _};
use tain_kafka::{Client, RdkafkaContext};

use super::StoreError;
use super::detached::Detached;

/// Longer than a leader election, and shorter than a REST request may take.
pub(super) const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
/// A task's config may list 100,000 topics three times: its flow's, the opposite flow's, and its own share.
pub(super) const MAX_RECORD_BYTES: usize = 16 << 20;
/// How long a full queue is given to drain, each time.
const QUEUE_PAUSE: Duration = Duration::from_millis(10);

pub struct Outgoing {
    pub topic: Arc<str>,
    pub partition: i32,
    /// `None` is the time of sending.
    pub timestamp: Option<i64>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(String, Option<Bytes>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Idempotence {
    /// Connect's default, which needs no right on the cluster itself. One request is in flight.
    Off,
    On,
}

/// Keeps the order of the records that it sends to one partition. It connects on first use, and
/// clones share their connections.
#[derive(Clone)]
pub struct Producer {
    client: Client,
    idempotence: Idempotence,
    current: Arc<Mutex<Option<Arc<Connected>>>>,
}

impl Producer {
    pub fn new(client: Client, idempotence: Idempotence) -> Self {
        Self { client, idempotence, current: Arc::default() }
    }

    /// Returns once every record is acknowledged.
    pub async fn send(&self, records: Vec<Outgoing>) -> Result<(), StoreError> {
        self.connected()?.send(&records).await
    }

    /// librdkafka does not recover from a fatal error.
    fn connected(&self) -> Result<Arc<Connected>, StoreError> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let is_sound = |known: &&Arc<Connected>| known.inner.client().fatal_error().is_none();
        if let Some(sound) = current.as_ref().filter(is_sound) {
            return Ok(sound.clone());
        }
        let connected = Connected::new(&self.client, |config| {
            if self.idempotence == Idempotence::Off {
                config.set("enable.idempotence", "false").set("max.in.flight.requests.per.connection", "1");
            }
        })?;
        Ok(current.insert(Arc::new(connected)).clone())
    }
}

/// One librdkafka producer.
pub(super) struct Connected {
    pub inner: Detached<FutureProducer<RdkafkaContext>>,
    pub context: RdkafkaContext,
    cluster: String,
}

impl Connected {
    pub fn new(client: &Client, adjust: impl FnOnce(&mut ClientConfig)) -> Result<Self, StoreError> {
        let mut config = client.rdkafka_producer()?;
        config
            .set("delivery.timeout.ms", DELIVERY_TIMEOUT.as_millis().to_string())
            .set("queue.buffering.max.kbytes", (MAX_RECORD_BYTES >> 10).to_string());
        let max_bytes = client.settings().producer.max_request_size.unwrap_or(MAX_RECORD_BYTES);
        config.set("message.max.bytes", max_bytes.clamp(1 << 20, MAX_RECORD_BYTES).to_string());
        adjust(&mut config);
        let context = client.rdkafka_context();
        let inner = config.create_with_context(context.clone()).map_err(|error| StoreError::client(client, &error))?;
        Ok(Self { inner: Detached::new(inner), context, cluster: client.alias().to_owned() })
    }

    pub async fn send(&self, records: &[Outgoing]) -> Result<(), StoreError> {
        let mut deliveries = Vec::new();
        for record in records {
            deliveries.push(self.enqueue(record).await.map_err(|error| self.explain(record, &error))?);
        }
        for (record, delivery) in records.iter().zip(deliveries) {
            match delivery.await {
                Ok(Ok(_)) => {}
                Ok(Err((error, _))) => return Err(self.explain(record, &error)),
                Err(_) => return Err(self.explain(record, &KafkaError::Canceled)),
            }
        }
        Ok(())
    }

    /// The wait for room ends, because every queued record is delivered or times out.
    async fn enqueue(&self, record: &Outgoing) -> Result<DeliveryFuture, KafkaError> {
        loop {
            match self.inner.send_result(for_librdkafka(record)).map_err(|(error, _)| error) {
                Err(KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull)) => {
                    tokio::time::sleep(QUEUE_PAUSE).await
                }
                outcome => return outcome,
            }
        }
    }

    fn explain(&self, record: &Outgoing, error: &KafkaError) -> StoreError {
        let (cluster, topic) = (self.cluster.clone(), record.topic.to_string());
        let cause = match (error.rdkafka_error_code(), self.context.last_error()) {
            (Some(RDKafkaErrorCode::MessageSizeTooLarge), _) => {
                return StoreError::TooLarge { cluster, topic, bytes: record.value.as_ref().map_or(0, Bytes::len) };
            }
            (Some(RDKafkaErrorCode::MessageTimedOut), Some(trouble)) => trouble,
            (Some(code), _) => code.to_string(),
            (None, _) => error.to_string(),
        };
        StoreError::Write { cluster, topic, cause }
    }
}

fn for_librdkafka(record: &Outgoing) -> FutureRecord<'_, [u8], [u8]> {
    let add = |headers: OwnedHeaders, (key, value): &(String, Option<Bytes>)| {
        headers.insert(Header { key, value: value.as_deref() })
    };
    FutureRecord {
        topic: &record.topic,
        partition: Some(record.partition),
        timestamp: record.timestamp,
        key: record.key.as_deref(),
        payload: record.value.as_deref(),
        headers: Some(record.headers.iter().fold(OwnedHeaders::new(), add)),
    }
}
