//! The same settings for librdkafka, which reads and writes the small internal topics.
//!
//! Only what is listed here reaches it, because some of its keys load libraries and run commands.

use std::time::{Duration, SystemTime};

use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};
use tokio::runtime::{self, Handle, RuntimeFlavor};
use tokio::time::Instant;

use crate::sasl::{Sasl, Token};
use crate::tls::{Stamp, TlsSettings, certificates_pem};
use crate::{Client, Error, Result, SettingsError};

/// librdkafka reports every failed attempt to connect, several times a second.
const QUIET_PERIOD: Duration = Duration::from_secs(60);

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
        RdkafkaContext { client: self.clone(), stores: self.settings().tls.as_ref().map(TlsSettings::stamp) }
    }

    fn rdkafka_config(&self) -> Result<ClientConfig> {
        let settings = self.settings();
        let (retry, reconnect, socket) = (settings.retry_backoff, settings.reconnect_backoff, &settings.socket);
        let buffer = |bytes: Option<usize>| bytes.unwrap_or(0).min(100_000_000).to_string();
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", settings.bootstrap_servers.join(","))
            .set("client.id", &settings.client_id)
            .set("allow.auto.create.topics", "false")
            .set("enable.metrics.push", "false")
            .set("socket.keepalive.enable", "true")
            .set("socket.nagle.disable", "true")
            .set("socket.timeout.ms", millis(settings.request_timeout, 2000, 300_000))
            .set("socket.connection.setup.timeout.ms", millis(socket.connect_timeout, 1000, 3_600_000))
            .set("socket.send.buffer.bytes", buffer(socket.send_buffer))
            .set("socket.receive.buffer.bytes", buffer(socket.receive_buffer))
            .set("retry.backoff.ms", millis(retry.first, 1, 300_000))
            .set("retry.backoff.max.ms", millis(retry.longest, 1, 300_000))
            .set("reconnect.backoff.ms", millis(reconnect.first.min(reconnect.longest), 0, 3_600_000))
            .set("reconnect.backoff.max.ms", millis(reconnect.longest, 0, 3_600_000))
            .set_log_level(RDKafkaLogLevel::Warning);
        let protocol = match (&settings.sasl, &settings.tls) {
            (None, None) => "plaintext",
            (None, Some(_)) => "ssl",
            (Some(_), None) => "sasl_plaintext",
            (Some(_), Some(_)) => "sasl_ssl",
        };
        config.set("security.protocol", protocol);
        let rejected = |cause: String| Error::Authentication { place: self.alias().into(), cause };
        settings
            .tls
            .iter()
            .try_for_each(|tls| set_tls(&mut config, tls))
            .map_err(|cause| rejected(cause.to_string()))?;
        settings
            .sasl
            .iter()
            .try_for_each(|sasl| set_sasl(&mut config, sasl))
            .map_err(|cause| rejected(cause.into()))?;
        Ok(config)
    }
}

/// We open the stores and hand over PEM, since librdkafka reads no JKS.
fn set_tls(config: &mut ClientConfig, tls: &TlsSettings) -> Result<(), SettingsError> {
    config.set("ssl.endpoint.identification.algorithm", if tls.verify_host { "https" } else { "none" });
    if let Some(trusted) = tls.trusted()? {
        config.set("ssl.ca.pem", certificates_pem(&trusted));
    }
    if let Some(identity) = tls.identity()? {
        config.set("ssl.key.pem", identity.key_pem()).set("ssl.certificate.pem", identity.chain_pem());
    }
    if let Some(list) = tls.cipher_list() {
        config.set("ssl.cipher.suites", list);
    }
    Ok(())
}

fn set_sasl(config: &mut ClientConfig, sasl: &Sasl) -> Result<(), &'static str> {
    config.set("sasl.mechanism", sasl.mechanism());
    match sasl {
        Sasl::Scram { delegated: true, .. } => {
            return Err("a delegation token (tokenauth=true) does not work on a cluster that holds internal topics");
        }
        Sasl::Plain(account) | Sasl::Scram { account, .. } => {
            config.set("sasl.username", account.username.reveal()).set("sasl.password", account.password.reveal());
        }
        // The context serves the tokens.
        Sasl::OAuth(_) => {}
    }
    Ok(())
}

/// librdkafka refuses a value outside its own range, where Java takes it.
fn millis(duration: Duration, least: u128, most: u128) -> String {
    duration.as_millis().clamp(least, most).to_string()
}

/// Sends librdkafka's reports to our log, and keeps the latest to explain a timeout with.
#[derive(Clone, Debug)]
pub struct RdkafkaContext {
    client: Client,
    stores: Option<[Stamp; 2]>,
}

/// Shared by the librdkafka clients of one cluster, since they all fail together.
#[derive(Debug, Default)]
pub(crate) struct Trouble {
    latest: Option<(String, Instant)>,
    warned: Option<Instant>,
}

impl RdkafkaContext {
    /// Whether a key store or trust store has changed. librdkafka reads them once, so its client must
    /// then be made anew.
    pub fn is_stale(&self) -> bool {
        self.client.settings().tls.as_ref().map(TlsSettings::stamp) != self.stores
    }

    /// librdkafka asks from whichever thread polls it, so the fetch gets a thread and a runtime of its own.
    fn wait_for_token(&self) -> Result<Token, String> {
        let Some(Sasl::OAuth(oauth)) = &self.client.settings().sasl else { return Err("OAuth is not set up".into()) };
        let fetch = || {
            let runtime =
                runtime::Builder::new_current_thread().enable_all().build().map_err(|cause| cause.to_string())?;
            let token = self.client.tokens().get_out_of_turn(self.client.alias(), oauth);
            runtime.block_on(token).map_err(|cause| cause.to_string())
        };
        let wait = || {
            std::thread::scope(|scope| scope.spawn(fetch).join()).unwrap_or_else(|_| Err("the fetch panicked".into()))
        };
        match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
            Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(wait),
            _ => wait(),
        }
    }

    /// Why a connection failed, if one did in the last minute.
    pub fn last_error(&self) -> Option<String> {
        let trouble = self.client.trouble();
        trouble.latest.as_ref().filter(|(_, at)| at.elapsed() < QUIET_PERIOD).map(|(reason, _)| reason.clone())
    }
}

impl ClientContext for RdkafkaContext {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        let token = self.wait_for_token()?;
        let expiry = SystemTime::UNIX_EPOCH.elapsed()? + token.time_left();
        Ok(OAuthToken {
            token: token.text.reveal().into(),
            principal_name: self.client.alias().into(),
            lifetime_ms: expiry.as_millis().try_into()?,
        })
    }

    /// Whatever matters among these lines also arrives as an error.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(cluster = self.client.alias(), facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let cluster = self.client.alias();
        // Neither names a cause: the end of a partition is routine, and each broker has its own report.
        if let Some(RDKafkaErrorCode::PartitionEOF | RDKafkaErrorCode::AllBrokersDown) = error.rdkafka_error_code() {
            return;
        }
        let mut trouble = self.client.trouble();
        trouble.latest = Some((reason.into(), Instant::now()));
        if trouble.warned.is_none_or(|at| at.elapsed() >= QUIET_PERIOD) {
            trouble.warned = Some(Instant::now());
            tracing::warn!("trouble with the internal topics on {cluster}: {reason}");
        } else {
            tracing::debug!("trouble with the internal topics on {cluster}: {reason}");
        }
    }
}

impl ConsumerContext for RdkafkaContext {}

#[cfg(test)]
mod tests {
    use rdkafka::consumer::BaseConsumer;
    use rdkafka::producer::FutureProducer;

    use super::*;
    use crate::ClientSettings;

    #[test]
    fn librdkafka_takes_the_extremes_that_java_takes() {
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
