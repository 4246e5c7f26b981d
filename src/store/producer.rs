//! Writes single records through librdkafka.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord};
use tain_kafka::{Client, RdkafkaContext};

use super::StoreError;

/// Longer than a leader election, and shorter than a REST request may take.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a full queue is given to drain, each time.
const QUEUE_PAUSE: Duration = Duration::from_millis(10);

pub type Outgoing<'a> = FutureRecord<'a, [u8], [u8]>;

/// Keeps the order of the records that it sends to one partition. Clones share their connections.
#[derive(Clone)]
pub struct Producer {
    inner: Arc<Detached<FutureProducer<RdkafkaContext>>>,
    context: RdkafkaContext,
    cluster: Arc<str>,
}

impl Producer {
    /// Without idempotence, as in Java, so that it needs no more rights than Java's.
    pub fn one_at_a_time(client: &Client) -> Result<Self, StoreError> {
        let mut config = client.rdkafka_producer()?;
        config.set("enable.idempotence", "false").set("max.in.flight.requests.per.connection", "1");
        Self::new(client, config)
    }

    pub fn new(client: &Client, mut config: ClientConfig) -> Result<Self, StoreError> {
        config
            .set("delivery.timeout.ms", DELIVERY_TIMEOUT.as_millis().to_string())
            .set("queue.buffering.max.kbytes", "16384");
        let context = client.rdkafka_context();
        let inner = config.create_with_context(context.clone()).map_err(|error| client_error(client, &error))?;
        Ok(Self { inner: Arc::new(Detached::new(inner)), context, cluster: client.alias().into() })
    }

    /// Returns once every record is acknowledged.
    pub async fn send(&self, records: Vec<Outgoing<'_>>) -> Result<(), StoreError> {
        let mut deliveries = Vec::new();
        for record in records {
            let topic = record.topic;
            deliveries.push((topic, self.enqueue(record).await.map_err(|error| self.explain(topic, &error))?));
        }
        for (topic, delivery) in deliveries {
            match delivery.await {
                Ok(Ok(_)) => {}
                Ok(Err((error, _))) => return Err(self.explain(topic, &error)),
                Err(_) => return Err(self.explain(topic, &KafkaError::Canceled)),
            }
        }
        Ok(())
    }

    /// The wait for room ends, because every queued record is delivered or times out.
    async fn enqueue(&self, mut record: Outgoing<'_>) -> Result<DeliveryFuture, KafkaError> {
        loop {
            record = match self.inner.send_result(record) {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), record)) => record,
                outcome => return outcome.map_err(|(error, _)| error),
            };
            tokio::time::sleep(QUEUE_PAUSE).await;
        }
    }

    fn explain(&self, topic: &str, error: &KafkaError) -> StoreError {
        let (cluster, topic) = (self.cluster.to_string(), topic.to_owned());
        let cause = match (error.rdkafka_error_code(), self.context.last_error()) {
            (Some(RDKafkaErrorCode::MessageSizeTooLarge), _) => return StoreError::TooLarge { cluster, topic },
            (Some(RDKafkaErrorCode::MessageTimedOut), Some(trouble)) => trouble,
            (Some(code), _) => code.to_string(),
            (None, _) => error.to_string(),
        };
        StoreError::Write { cluster, topic, cause }
    }
}

/// librdkafka's own message for a bad setting quotes the value, which may be a secret.
pub(super) fn client_error(client: &Client, error: &KafkaError) -> StoreError {
    let cause = match error {
        KafkaError::ClientConfig(_, _, key, _) => format!("librdkafka refuses the value of {key}"),
        other => other.to_string(),
    };
    StoreError::Client { cluster: client.alias().to_owned(), cause }
}

/// Closing a librdkafka client joins its threads, which must not hold up an async task.
pub(super) struct Detached<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Detached<T> {
    pub fn new(client: T) -> Self {
        Self(Some(client))
    }
}

impl<T: Send + 'static> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("the client is taken only on drop")
    }
}

impl<T: Send + 'static> Drop for Detached<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        std::thread::spawn(move || drop(client));
    }
}
