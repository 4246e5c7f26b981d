//! Writing records with librdkafka.

use std::borrow::Borrow;
use std::sync::Mutex;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use crate::{Cluster, Codec, DEADLINE, Record};

const POLL: Duration = Duration::from_millis(5);

/// An idempotent producer that panics if a record is not stored.
pub struct Producer(BaseProducer<FirstFailure>);

#[derive(Default)]
struct FirstFailure(Mutex<Option<KafkaError>>);

impl ClientContext for FirstFailure {}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().unwrap().get_or_insert_with(|| error.clone());
        }
    }
}

impl Cluster {
    /// Writes `records`, and returns once they are stored.
    #[track_caller]
    pub fn produce(&self, topic: &str, records: impl IntoIterator<Item: Borrow<Record>>) {
        self.producer(&[]).send(topic, records);
    }

    /// Writes `records` in batches of `per_batch` each. A partition's last batch, if it is shorter, takes two seconds.
    #[track_caller]
    pub fn produce_batches(
        &self,
        topic: &str,
        codec: Codec,
        per_batch: usize,
        records: impl IntoIterator<Item: Borrow<Record>>,
    ) {
        let per_batch = per_batch.to_string();
        let settings = [("compression.type", codec.name()), ("batch.num.messages", &per_batch), ("linger.ms", "2000")];
        self.producer(&settings).send(topic, records);
    }

    /// A producer with librdkafka's `settings`. With a `transactional.id` it is ready to `begin`.
    pub fn producer(&self, settings: &[(&str, &str)]) -> Producer {
        let defaults = [("enable.idempotence", "true"), ("linger.ms", "10"), ("message.max.bytes", "33554432")];
        let config = self.client_config(&[&defaults, settings].concat());
        let producer = Producer(config.create_with_context(FirstFailure::default()).expect("create a producer"));
        if config.get("transactional.id").is_some() {
            producer.0.init_transactions(DEADLINE).expect("initialise transactions");
        }
        producer
    }
}

impl Producer {
    /// Writes `records`, and returns once they are stored.
    #[track_caller]
    pub fn send(&self, topic: &str, records: impl IntoIterator<Item: Borrow<Record>>) {
        records.into_iter().for_each(|record| self.enqueue(topic, record.borrow()));
        self.flush();
    }

    /// Queues a record, waiting only while the queue is full.
    pub fn enqueue(&self, topic: &str, record: &Record) {
        let mut message = BaseRecord::<[u8], [u8]>::to(topic).partition(record.partition);
        (message.key, message.payload) = (record.key.as_deref(), record.value.as_deref());
        message.timestamp = record.timestamp;
        for (key, value) in &record.headers {
            let headers = message.headers.take().unwrap_or_else(OwnedHeaders::new);
            message.headers = Some(headers.insert(Header { key, value: value.as_ref() }));
        }
        while let Err((error, refused)) = self.0.send(message) {
            assert!(
                error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull),
                "cannot write to {topic}: {error}"
            );
            self.0.poll(POLL);
            message = refused;
        }
    }

    /// Waits until all that was queued is stored.
    #[track_caller]
    pub fn flush(&self) {
        // librdkafka ends a record's life after five minutes, so this loop ends too.
        while self.0.flush(POLL).is_err() {}
        if let Some(error) = self.0.context().0.lock().unwrap().take() {
            panic!("a record was not stored: {error}");
        }
    }

    pub fn begin(&self) {
        self.0.begin_transaction().expect("begin a transaction");
    }

    pub fn commit(&self) {
        self.0.commit_transaction(DEADLINE).expect("commit a transaction");
    }

    pub fn abort(&self) {
        self.0.abort_transaction(DEADLINE).expect("abort a transaction");
    }
}
