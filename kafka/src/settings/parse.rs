//! Turns Java's client keys into [`ClientSettings`].

use std::collections::BTreeMap;
use std::time::Duration;

use super::values::{FOR_EVER, Parsed, Values};
use super::*;

/// The longest time that the protocol's fields can carry.
const LONGEST_ON_THE_WIRE: Duration = Duration::from_millis(i32::MAX as u64);

impl ClientSettings {
    /// Takes consumer, producer and admin keys in one map, and passes over those it does not know.
    /// Reads no file: key stores are opened with each connection.
    pub fn parse(settings: &BTreeMap<String, String>) -> Result<Self, SettingsError> {
        let values = Values(settings);
        let protocols = [
            ("PLAINTEXT", (false, false)),
            ("SSL", (false, true)),
            ("SASL_PLAINTEXT", (true, false)),
            ("SASL_SSL", (true, true)),
        ];
        let (uses_sasl, uses_tls) = values.choice("security.protocol", &protocols)?.unwrap_or_default();
        let fits = |id: &str| (id.len() <= i16::MAX as usize).then(|| id.to_owned());
        Ok(Self {
            bootstrap_servers: bootstrap_servers(values)?,
            client_id: values.parsed("client.id", "shorter than 32 KB", fits)?.unwrap_or_else(|| "tain".into()),
            request_timeout: values.millis("request.timeout.ms", 30_000)?.min(LONGEST_ON_THE_WIRE),
            api_timeout: values.millis("default.api.timeout.ms", 60_000)?,
            retry_backoff: backoff(values, "retry", 100)?,
            reconnect_backoff: backoff(values, "reconnect", 50)?,
            socket: socket(values)?,
            tls: uses_tls.then(|| TlsSettings::parse(settings)).transpose()?,
            sasl: uses_sasl.then(|| Sasl::parse(values)).transpose()?,
            consumer: consumer(values)?,
            producer: producer(values)?,
        })
    }
}

fn bootstrap_servers(values: Values) -> Parsed<Vec<String>> {
    const KEY: &str = "bootstrap.servers";
    let entries = values.list(KEY).flat_map(str::split_whitespace);
    let checked = |entry| address(entry).ok_or_else(|| values.error(KEY, format!("{entry} is not host:port")));
    let servers = entries.map(checked).collect::<Parsed<Vec<_>>>()?;
    if servers.is_empty() { Err(values.error(KEY, "must list at least one host:port")) } else { Ok(servers) }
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

fn backoff(values: Values, kind: &str, first: u64) -> Parsed<Backoff> {
    let first = values.millis(&format!("{kind}.backoff.ms"), first)?;
    let unset = first.as_millis().max(1000) as u64;
    Ok(Backoff { first, longest: values.millis(&format!("{kind}.backoff.max.ms"), unset)? })
}

fn socket(values: Values) -> Parsed<SocketSettings> {
    const IDLE: &str = "connections.max.idle.ms";
    let never_idle = values.number(IDLE, -1..=i64::MAX)?.is_some_and(|millis| millis <= 0);
    Ok(SocketSettings {
        connect_timeout: values.millis("socket.connection.setup.timeout.ms", 10_000)?,
        max_idle: if never_idle { FOR_EVER } else { values.millis(IDLE, 540_000)? },
        send_buffer: values.size("send.buffer.bytes", -1)?.filter(|bytes| *bytes > 0),
        receive_buffer: values.size("receive.buffer.bytes", -1)?.filter(|bytes| *bytes > 0),
    })
}

fn consumer(values: Values) -> Parsed<ConsumerSettings> {
    let isolations = [("read_committed", Isolation::ReadCommitted), ("read_uncommitted", Isolation::ReadUncommitted)];
    let resets = "earliest, latest, none, or by_duration: and an ISO 8601 duration such as PT1H";
    Ok(ConsumerSettings {
        rack: values.text("client.rack").map(str::to_owned),
        isolation: values.choice("isolation.level", &isolations)?,
        // A mirror starts at the beginning, unlike Java's plain consumer.
        offset_reset: values.parsed("auto.offset.reset", resets, offset_reset)?.unwrap_or(OffsetReset::Earliest),
        fetch_min_bytes: values.size("fetch.min.bytes", 0)?.unwrap_or(1),
        fetch_max_wait: values.millis("fetch.max.wait.ms", 500)?.min(LONGEST_ON_THE_WIRE),
        fetch_max_bytes: values.size("fetch.max.bytes", 0)?,
        partition_fetch_max_bytes: values.size("max.partition.fetch.bytes", 0)?,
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

fn producer(values: Values) -> Parsed<ProducerSettings> {
    let compression = values.parsed("compression.type", "one of none, gzip, snappy, lz4, zstd", Codec::from_name)?;
    let level = match compression {
        Some(Codec::Gzip) => values.number("compression.gzip.level", -1..=9)?.filter(|level| *level != -1),
        Some(Codec::Zstd) => values.number("compression.zstd.level", -131_072..=22)?,
        _ => None,
    };
    Ok(ProducerSettings {
        acks: values.choice("acks", &[("all", -1), ("-1", -1), ("0", 0), ("1", 1)])?.unwrap_or(-1),
        idempotence: values.flag("enable.idempotence")?,
        max_in_flight: values.size("max.in.flight.requests.per.connection", 1)?,
        compression,
        compression_level: level.map(|level| level as i32),
        max_request_size: values.size("max.request.size", 0)?,
        transaction_timeout: values.millis("transaction.timeout.ms", 60_000)?.min(LONGEST_ON_THE_WIRE),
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
