//! Writes single records through librdkafka.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer as _};
use tain_kafka::{Client, RdkafkaContext};

use super::StoreError;
use super::detached::Detached;

/// Longer than a leader election, and shorter than a REST request may take.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a full queue is given to drain, each time.
const QUEUE_PAUSE: Duration = Duration::from_millis(10);

pub type Outgoing<'a> = FutureRecord<'a, [u8], [u8]>;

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

struct Connected {
    producer: Detached<FutureProducer<RdkafkaContext>>,
    context: RdkafkaContext,
}

impl Producer {
    pub fn new(client: Client, idempotence: Idempotence) -> Self {
        Self { client, idempotence, current: Arc::default() }
    }

    /// Returns once every record is acknowledged.
    pub async fn send(&self, records: Vec<Outgoing<'_>>) -> Result<(), StoreError> {
        let connected = self.connected()?;
        let explain = |topic, error| self.explain(topic, &error, &connected.context);
        let mut deliveries = Vec::new();
        for record in records {
            let topic = record.topic;
            deliveries.push((topic, connected.enqueue(record).await.map_err(|error| explain(topic, error))?));
        }
        for (topic, delivery) in deliveries {
            match delivery.await {
                Ok(Ok(_)) => {}
                Ok(Err((error, _))) => return Err(explain(topic, error)),
                Err(_) => return Err(explain(topic, KafkaError::Canceled)),
            }
        }
        Ok(())
    }

    /// librdkafka neither loads a renewed certificate nor recovers from a fatal error.
    fn connected(&self) -> Result<Arc<Connected>, StoreError> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        match &*current {
            Some(sound) if !sound.context.is_stale() && sound.producer.client().fatal_error().is_none() => {
                Ok(sound.clone())
            }
            _ => Ok(current.insert(Arc::new(self.connect()?)).clone()),
        }
    }

    fn connect(&self) -> Result<Connected, StoreError> {
        let mut config = self.client.rdkafka_producer()?;
        config
            .set("delivery.timeout.ms", DELIVERY_TIMEOUT.as_millis().to_string())
            .set("queue.buffering.max.kbytes", "16384");
        if self.idempotence == Idempotence::Off {
            config.set("enable.idempotence", "false").set("max.in.flight.requests.per.connection", "1");
        }
        let context = self.client.rdkafka_context();
        let producer =
            config.create_with_context(context.clone()).map_err(|error| StoreError::client(&self.client, &error))?;
        Ok(Connected { producer: Detached::new(producer), context })
    }

    fn explain(&self, topic: &str, error: &KafkaError, context: &RdkafkaContext) -> StoreError {
        let (cluster, topic) = (self.client.alias().to_owned(), topic.to_owned());
        let cause = match (error.rdkafka_error_code(), context.last_error()) {
            (Some(RDKafkaErrorCode::MessageSizeTooLarge), _) => return StoreError::TooLarge { cluster, topic },
            (Some(RDKafkaErrorCode::MessageTimedOut), Some(trouble)) => trouble,
            (Some(code), _) => code.to_string(),
            (None, _) => error.to_string(),
        };
        StoreError::Write { cluster, topic, cause }
    }
}

impl Connected {
    /// The wait for room ends, because every queued record is delivered or times out.
    async fn enqueue(&self, mut record: Outgoing<'_>) -> Result<DeliveryFuture, KafkaError> {
        loop {
            record = match self.producer.send_result(record) {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), record)) => record,
                outcome => return outcome.map_err(|(error, _)| error),
            };
            tokio::time::sleep(QUEUE_PAUSE).await;
        }
    }
}
