//! The same settings for librdkafka, which reads and writes the small internal topics.
//!
//! Only what is listed here reaches it, because some of its keys load libraries and run commands. It gets
//! no address, TLS or SASL settings: the [`relay`] takes it to the cluster.

use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

use crate::{Client, Error, Result, relay};

impl Client {
    /// For a producer that is idempotent unless the user says otherwise, and places keys as Java does.
    pub fn rdkafka_producer(&self) -> Result<ClientConfig> {
        let producer = &self.settings().producer;
        let mut config = self.rdkafka_config()?;
        config
            .set("partitioner", "murmur2_random")
            .set("acks", "all")
            .set("linger.ms", "0")
            .set("request.timeout.ms", millis(self.settings().request_timeout, 1, 900_000))
            .set("message.max.bytes", producer.max_request_size.unwrap_or(0).clamp(1 << 20, 1_000_000_000).to_string());
        match producer.idempotence {
            Some(false) => config.set("max.in.flight.requests.per.connection", "1"),
            _ => config.set("enable.idempotence", "true"),
        };
        Ok(config)
    }

    /// For a consumer that is assigned its partitions and commits nothing. It reads uncommitted records
    /// unless the caller sets `isolation.level`.
    pub fn rdkafka_consumer(&self) -> Result<ClientConfig> {
        let consumer = &self.settings().consumer;
        let mut config = self.rdkafka_config()?;
        config
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "earliest")
            .set("isolation.level", "read_uncommitted")
            .set("check.crcs", "true")
            // librdkafka assigns nothing without a group, though it never joins this one.
            .set("group.id", &self.settings().client_id)
            .set("client.rack", consumer.rack.as_deref().unwrap_or_default());
        Ok(config)
    }

    /// Each librdkafka client needs one of these to be created with.
    pub fn rdkafka_context(&self) -> RdkafkaContext {
        RdkafkaContext { client: self.clone() }
    }

    fn rdkafka_config(&self) -> Result<ClientConfig> {
        let settings = self.settings();
        let (retry, reconnect, socket) = (settings.retry_backoff, settings.reconnect_backoff, &settings.socket);
        let doors = self.relay().bootstrap_servers().map_err(|cause| Error::Unreachable {
            place: self.alias().into(),
            cause: format!("cannot listen on a loopback port: {cause}"),
        })?;
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", doors.join(","))
            // It is in a connection's first request, whose answer already takes the broker.
            .set("client.software.name", self.relay().password.reveal())
            .set("client.id", &settings.client_id)
            .set("allow.auto.create.topics", "false")
            .set("enable.metrics.push", "false")
            .set("socket.nagle.disable", "true")
            .set("socket.timeout.ms", millis(settings.request_timeout, 2000, 300_000))
            .set("socket.connection.setup.timeout.ms", millis(socket.connect_timeout, 1000, 3_600_000))
            .set("retry.backoff.ms", millis(retry.first, 1, 300_000))
            .set("retry.backoff.max.ms", millis(retry.longest, 1, 300_000))
            .set("reconnect.backoff.ms", millis(reconnect.first.min(reconnect.longest), 0, 3_600_000))
            .set("reconnect.backoff.max.ms", millis(reconnect.longest, 0, 3_600_000))
            .set_log_level(RDKafkaLogLevel::Warning);
        Ok(config)
    }
}

/// librdkafka refuses a value outside its own range, where Java takes it.
fn millis(duration: Duration, least: u128, most: u128) -> String {
    duration.as_millis().clamp(least, most).to_string()
}

/// Sends librdkafka's reports to our log, and keeps the latest to explain a timeout with.
#[derive(Clone, Debug)]
pub struct RdkafkaContext {
    client: Client,
}

impl RdkafkaContext {
    /// Why a connection failed, if one did in the last minute.
    pub fn last_error(&self) -> Option<String> {
        self.client.trouble().latest()
    }
}

impl ClientContext for RdkafkaContext {
    /// Whatever matters among these lines also arrives as an error.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(cluster = self.client.alias(), facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // Neither names a cause: the end of a partition is routine, and each broker has its own report.
        if let Some(RDKafkaErrorCode::PartitionEOF | RDKafkaErrorCode::AllBrokersDown) = error.rdkafka_error_code() {
            return;
        }
        // The relay knows why it hung up, and on which broker's behalf.
        if reason.contains(&format!("{}:", relay::HOST)) {
            return tracing::debug!(cluster = self.client.alias(), "{reason}");
        }
        self.client.trouble().report(reason.into());
    }
}

impl ConsumerContext for RdkafkaContext {}

#[cfg(test)]
mod tests {
    use rdkafka::consumer::BaseConsumer;
    use rdkafka::producer::FutureProducer;

    use super::*;
    use crate::ClientSettings;

    #[tokio::test]
    async fn librdkafka_takes_the_extremes_that_java_takes() {
        let keys =
            ["request.timeout.ms", "retry.backoff.ms", "reconnect.backoff.ms", "max.request.size", "send.buffer.bytes"];
        for extreme in ["0", "2147483647"] {
            let pairs = keys.map(|key| (key, extreme)).into_iter().chain([("bootstrap.servers", "kafka:9092")]);
            let settings = ClientSettings::parse(&pairs.map(|(key, value)| (key.into(), value.into())).collect());
            let client = Client::new("test", settings.unwrap());
            let (mut producer, mut consumer) = (client.rdkafka_producer().unwrap(), client.rdkafka_consumer().unwrap());
            let producer = producer.remove("bootstrap.servers").create_with_context(client.rdkafka_context());
            let consumer = consumer.remove("bootstrap.servers").create_with_context(client.rdkafka_context());
            assert_eq!(producer.map(|_: FutureProducer<_>| ()), Ok(()));
            assert_eq!(consumer.map(|_: BaseConsumer<_>| ()), Ok(()));
        }
    }
}
