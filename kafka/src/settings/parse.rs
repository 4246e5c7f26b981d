//! Turns Java's client keys into [`ClientSettings`].

use std::collections::BTreeMap;
use std::time::Duration;

use super::connection_keys::{BOOTSTRAP_SERVERS, SECURITY_PROTOCOL};
use super::definition::Setting;
use super::tuning_keys as keys;
use super::values::{FOR_EVER, Parsed, Values};
use super::*;

/// The longest time that the protocol's fields can carry.
const LONGEST_ON_THE_WIRE: Duration = Duration::from_millis(i32::MAX as u64);

impl ClientSettings {
    /// Takes consumer, producer and admin keys in one map, and passes over those it does not know.
    /// Reads no file but the JVM's JAAS file: key stores are opened with each connection.
    pub fn parse(settings: &BTreeMap<String, String>) -> Result<Self, SettingsError> {
        let values = Values(settings);
        let protocols = [(false, false), (false, true), (true, false), (true, true)];
        let (uses_sasl, uses_tls) = values.choice(&SECURITY_PROTOCOL, &protocols)?.unwrap_or_default();
        Ok(Self {
            bootstrap_servers: bootstrap_servers(values)?,
            client_id: values.get(&keys::CLIENT_ID)?,
            request_timeout: values.millis(&keys::REQUEST_TIMEOUT)?.min(LONGEST_ON_THE_WIRE),
            api_timeout: values.millis(&keys::API_TIMEOUT)?,
            retry_backoff: backoff(values, &keys::RETRY_BACKOFF, &keys::RETRY_BACKOFF_MAX)?,
            reconnect_backoff: backoff(values, &keys::RECONNECT_BACKOFF, &keys::RECONNECT_BACKOFF_MAX)?,
            socket: socket(values)?,
            tls: uses_tls.then(|| TlsSettings::parse(settings)).transpose()?,
            sasl: uses_sasl.then(|| Sasl::parse(values)).transpose()?,
            consumer: consumer(values)?,
            producer: producer(values)?,
        })
    }
}

fn bootstrap_servers(values: Values) -> Parsed<Vec<String>> {
    if values.list(&BOOTSTRAP_SERVERS).any(|entry| entry.contains('@')) {
        let error = values.error(&BOOTSTRAP_SERVERS, "a login goes in sasl.jaas.config, not before the host");
        return Err(super::SettingsError { value: None, ..error });
    }
    let entries = values.list(&BOOTSTRAP_SERVERS).flat_map(str::split_whitespace);
    let checked =
        |entry| address(entry).ok_or_else(|| values.error(&BOOTSTRAP_SERVERS, format!("{entry} is not host:port")));
    let servers = entries.map(checked).collect::<Parsed<Vec<_>>>()?;
    if servers.is_empty() {
        Err(values.error(&BOOTSTRAP_SERVERS, "must list at least one host:port"))
    } else {
        Ok(servers)
    }
}

/// Java passes over a listener's name in front, as in `SASL_SSL://host:9093`.
fn address(entry: &str) -> Option<String> {
    let (host, port) = entry.split_once("://").map_or(entry, |(_, address)| address).rsplit_once(':')?;
    let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    let is_host =
        !host.is_empty() && host.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._:%".contains(letter));
    let port = port.parse().ok().filter(|_| is_host)?;
    Some(crate::Broker { host: host.into(), port }.address())
}

fn backoff(values: Values, first: &Setting<i64>, longest: &Setting<i64>) -> Parsed<Backoff> {
    let first = values.millis(first)?;
    let longest =
        if values.text(longest).is_some() { values.millis(longest)? } else { first.max(Duration::from_secs(1)) };
    Ok(Backoff { first, longest })
}

fn socket(values: Values) -> Parsed<SocketSettings> {
    Ok(SocketSettings {
        connect_timeout: values.millis(&keys::CONNECT_TIMEOUT)?,
        max_idle: if values.get(&keys::MAX_IDLE)? <= 0 { FOR_EVER } else { values.millis(&keys::MAX_IDLE)? },
        send_buffer: values.size(&keys::SEND_BUFFER)?.filter(|bytes| *bytes > 0),
        receive_buffer: values.size(&keys::RECEIVE_BUFFER)?.filter(|bytes| *bytes > 0),
    })
}

fn consumer(values: Values) -> Parsed<ConsumerSettings> {
    let resets = "must be earliest, latest, none, or by_duration: and an ISO 8601 duration such as PT1H";
    Ok(ConsumerSettings {
        rack: values.find(&keys::RACK)?,
        isolation: values.choice(&keys::ISOLATION, &[Isolation::ReadCommitted, Isolation::ReadUncommitted])?,
        offset_reset: offset_reset(&values.get(&keys::OFFSET_RESET)?)
            .ok_or_else(|| values.error(&keys::OFFSET_RESET, resets))?,
        fetch_min_bytes: values.get(&keys::FETCH_MIN_BYTES)? as usize,
        fetch_max_wait: values.millis(&keys::FETCH_MAX_WAIT)?.min(LONGEST_ON_THE_WIRE),
        fetch_max_bytes: values.size(&keys::FETCH_MAX_BYTES)?,
        partition_fetch_max_bytes: values.size(&keys::PARTITION_FETCH_BYTES)?,
    })
}

fn offset_reset(text: &str) -> Option<OffsetReset> {
    match text.to_ascii_lowercase().as_str() {
        "earliest" => Some(OffsetReset::Earliest),
        "latest" => Some(OffsetReset::Latest),
        "none" => Some(OffsetReset::Refuse),
        other => iso_duration(other.strip_prefix("by_duration:")?).map(OffsetReset::Ago),
    }
}

/// Days, hours, minutes and seconds in lower case, as in `p1dt12h30m0.5s`.
fn iso_duration(text: &str) -> Option<Duration> {
    let text = text.strip_prefix('p').filter(|rest| !rest.is_empty() && !rest.ends_with('t'))?;
    let (days, time) = text.split_once('t').unwrap_or((text, ""));
    let mut seconds = 0.0;
    for (mut rest, units) in [(days, &[('d', 86_400.0)][..]), (time, &[('h', 3600.0), ('m', 60.0), ('s', 1.0)])] {
        for (unit, length) in units {
            if let Some((count, after)) = rest.split_once(*unit) {
                seconds += length * count.parse::<f64>().ok().filter(|count| *count >= 0.0)?;
                rest = after;
            }
        }
        rest.is_empty().then_some(())?;
    }
    Duration::try_from_secs_f64(seconds).ok()
}

/// Java sends a full batch however long it may linger, so files have values that no record was meant to wait for.
const LONGEST_LINGER: Duration = Duration::from_secs(1);

fn producer(values: Values) -> Parsed<ProducerSettings> {
    let compression = values.find(&keys::COMPRESSION)?.as_deref().and_then(Codec::from_name);
    let compression_level = match compression {
        Some(Codec::Gzip) => values.find(&keys::GZIP_LEVEL)?.filter(|level| *level != -1),
        Some(Codec::Zstd) => values.find(&keys::ZSTD_LEVEL)?,
        _ => None,
    };
    Ok(ProducerSettings {
        acks: values.choice(&keys::ACKS, &[-1, -1, 0, 1])?.unwrap_or(-1),
        idempotence: values.find(&keys::IDEMPOTENCE)?,
        linger: values.millis(&keys::LINGER)?.min(LONGEST_LINGER),
        max_in_flight: values.size(&keys::MAX_IN_FLIGHT)?,
        compression,
        compression_level,
        max_request_size: values.size(&keys::MAX_REQUEST_SIZE)?,
        transaction_timeout: values.millis(&keys::TRANSACTION_TIMEOUT)?.min(LONGEST_ON_THE_WIRE),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(key: &str, value: &str) -> Parsed<ClientSettings> {
        let pairs = [("bootstrap.servers", "kafka:9092"), (key, value)];
        ClientSettings::parse(&pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    #[test]
    fn addresses_are_read_as_java_reads_them() {
        let settings = parse("bootstrap.servers", " SASL_SSL://a:1, [::1]:2,,b.example:3 ").unwrap();
        assert_eq!(settings.bootstrap_servers, ["a:1", "[::1]:2", "b.example:3"]);
        let error = parse("bootstrap.servers", "a:1,b").unwrap_err();
        assert_eq!(error.to_string(), "bootstrap.servers=a:1,b: b is not host:port");
        assert!(!parse("bootstrap.servers", "user:pw@a:1").unwrap_err().to_string().contains("pw"));
        for bad in ["", ":1", "a:70000", "\"a:1\""] {
            assert!(parse("bootstrap.servers", bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_reset_may_be_a_duration() {
        let reset = |text: &str| parse("auto.offset.reset", &format!("by_duration:{text}"));
        let expected = OffsetReset::Ago(Duration::from_millis(86_400_000 + 120_000 + 500));
        assert_eq!(reset("P1DT2M0.5S").unwrap().consumer.offset_reset, expected);
        for bad in ["", "P", "PT", "1H", "P1H", "PT-1H", "PT1M1H"] {
            assert!(reset(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_value_is_taken_or_refused_with_a_reason(
            key in prop::sample::select(Vec::from_iter(client_keys().filter(|key| known_key(key) == Some(KeyUse::Used)))),
            value in "-?[0-9]{1,20}|by_duration:P[0-9DTHMS.e]{0,9}|\\PC{0,12}",
        ) {
            match parse(key, &value) {
                Ok(settings) => prop_assert!(settings.retry_backoff.after(u32::MAX) <= 2 * FOR_EVER),
                Err(error) => prop_assert!(known_key(&error.key).is_some() && !error.reason.is_empty()),
            }
        }
    }
}
