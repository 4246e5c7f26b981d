//! The lag exporter's `application.properties`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_connector::Props;
use tain_connector::config::split_list;
use tain_kafka::ClientSettings;
use tain_kafka::settings::connection_definitions;
use tain_rest_api::server::{Advertised, Audience, Exposure, ListenAddress, Scheme};
use tain_rest_api::types::Clusters;

use super::spring::{SpringFile, as_variable, parse_map};
use crate::settings::checks::topic_name;
use crate::settings::{PropertiesFile, SettingsError, looks_like_a_setting};

const OFFSETS_TOPIC: &str = "connect.offset.topic";
const CONNECTORS: &str = "connectors";
const PORT: &str = "server.port";
const ADDRESS: &str = "server.address";
const EXPOSURE: &str = "management.endpoints.web.exposure.include";
const AUTO_RESTART: &str = "auto.restart.onfailure.enabled";
const SECURED: &str = "consumer.ssl.enabled";
const KEYS: [&str; 7] = [OFFSETS_TOPIC, CONNECTORS, PORT, ADDRESS, EXPOSURE, AUTO_RESTART, SECURED];

// These follow `source.` or `target.`, as do Kafka's own connection keys.
const SERVERS: &str = "cluster.bootstrap.servers";
const ALIAS: &str = "cluster.alias";
/// Accepted and not used: the offsets topic is read with no group.
const GROUP: &str = "consumer.groupid";
/// Kafka's keys that have another name here.
const RENAMED: [(&str, &str); 3] = [
    ("bootstrap.servers", SERVERS),
    ("ssl.truststore.location", "truststore.path"),
    ("ssl.truststore.password", "truststore.password"),
];

const PROTOCOL: &str = "security.protocol";
/// Its empty value means something: that host names are not checked.
const HOST_CHECK: &str = "ssl.endpoint.identification.algorithm";
const NAME: &str = "tain-lag-exporter";

/// Has no `Debug`, since it holds secrets.
pub struct Settings {
    pub clusters: Clusters,
    pub source: ClientSettings,
    pub target: ClientSettings,
    pub offsets_topic: Arc<str>,
    /// Each with its topics. Where either is empty, the offsets topic says what there is.
    pub connectors: BTreeMap<String, BTreeSet<Arc<str>>>,
    pub address: ListenAddress,
    pub audience: Audience,
    pub exposure: Exposure,
    pub auto_restart: bool,
}

impl Settings {
    /// With this process's variables.
    pub fn from_process(file: &PropertiesFile) -> Result<Self, SettingsError> {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self::read(file, &variables.collect())
    }

    fn read(file: &PropertiesFile, environment: &BTreeMap<String, String>) -> Result<Self, SettingsError> {
        let by_key = Vec::from_iter(file.props().keys().filter_map(|key| Some((key, connector_in(key)?))));
        let file = SpringFile::new(file, environment);
        let mut watched = file.parsed(CONNECTORS, connectors)?.unwrap_or_default();
        for (key, name) in by_key {
            watched.entry(name.to_owned()).or_default().extend(file.parsed(key, topics)?.into_iter().flatten());
        }
        let (source, target) = (client(&file, "source")?, client(&file, "target")?);
        let port = |text: &str| text.parse().map_err(|_| "expected a port up to 65535".to_owned());
        Ok(Self {
            clusters: Clusters {
                source: file.required(&format!("source.{ALIAS}"))?,
                target: file.required(&format!("target.{ALIAS}"))?,
                source_servers: source.bootstrap_servers.join(","),
                target_servers: target.bootstrap_servers.join(","),
            },
            source,
            target,
            offsets_topic: file
                .parsed(OFFSETS_TOPIC, topic)?
                .ok_or_else(|| file.error(OFFSETS_TOPIC, "must be set"))?,
            connectors: watched,
            address: ListenAddress {
                scheme: Scheme::Http,
                host: file.parsed(ADDRESS, Advertised::host)?.unwrap_or_default(),
                port: file.parsed(PORT, port)?.unwrap_or(8080),
            },
            audience: match (file.parsed(ADDRESS, Advertised::host)?, file.parsed(PORT, port)?) {
                (None, None) => Audience::ThisHost,
                _ => Audience::AnyHost,
            },
            exposure: file.parsed(EXPOSURE, exposure)?.unwrap_or(Exposure { health: true, prometheus: true }),
            auto_restart: file.flag(AUTO_RESTART)?.unwrap_or(true),
        })
    }
}

/// Whether `file` is meant for the exporter, and not for a mirror or a worker.
pub fn is_exporters(file: &PropertiesFile) -> bool {
    let signs = [OFFSETS_TOPIC.to_owned(), format!("source.{SERVERS}")].map(|key| as_variable(&key));
    file.props().keys().any(|key| signs.contains(&as_variable(key)))
}

/// Spring also takes a map as one key for each entry: `connectors.NAME` or `connectors[NAME]`.
fn connector_in(key: &str) -> Option<&str> {
    let rest = key.strip_prefix(CONNECTORS)?;
    let bracketed = rest.trim_start_matches('.').strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    bracketed.or(rest.strip_prefix('.')).filter(|name| !name.is_empty())
}

/// A warning for each key of `file` that changes nothing.
pub fn unused_keys(file: &PropertiesFile) -> Vec<SettingsError> {
    let of_a_side = [ALIAS, GROUP].into_iter().chain(connection_definitions().map(|it| our_name(it.key)));
    let of_sides = of_a_side.flat_map(|key| ["source", "target"].map(|side| format!("{side}.{key}")));
    let known: BTreeMap<_, _> = of_sides.chain(KEYS.map(str::to_owned)).map(|key| (as_variable(&key), key)).collect();
    let warning = |(key, value): (&String, &String)| {
        let variable = as_variable(key);
        let near = known.iter().map(|(name, key)| (strsim::osa_distance(name, &variable), key)).min();
        match near.filter(|(edits, _)| *edits <= 3 + variable.len() / 6) {
            Some((0, _)) => None,
            _ if !looks_like_a_setting(key, value) => Some(file.stray_line(key)),
            Some((_, near)) => Some(file.error(key, format!("unknown key; is it {near}?"))),
            None => Some(file.error(key, "Tain's lag exporter has no such key")),
        }
    };
    // A longer one is no key, and comparing it with each known one would be slow.
    file.props().iter().filter(|(key, _)| key.len() < 100 && connector_in(key).is_none()).filter_map(warning).collect()
}

fn our_name(kafka_key: &str) -> &str {
    RENAMED.iter().find(|(theirs, _)| *theirs == kafka_key).map_or(kafka_key, |(_, ours)| ours)
}

fn client(file: &SpringFile<'_>, side: &str) -> Result<ClientSettings, SettingsError> {
    let key = |kafka_key: &str| format!("{side}.{}", our_name(kafka_key));
    let secured = file.flag(SECURED)?;
    let mut props = Props::from([("client.id".to_owned(), NAME.to_owned())]);
    props.insert("bootstrap.servers".to_owned(), file.required(&key("bootstrap.servers"))?);
    // A file that turns security off often keeps placeholders in these keys, so they are not even read.
    for kafka_key in connection_definitions().map(|it| it.key).filter(|_| secured != Some(false)) {
        let value = file.value(&key(kafka_key))?.filter(|value| !value.is_empty() || kafka_key == HOST_CHECK);
        props.extend(value.map(|value| (kafka_key.to_owned(), value)));
    }
    match props.get(PROTOCOL) {
        Some(protocol) if protocol.trim().eq_ignore_ascii_case("SSL_SASL") => {
            props.insert(PROTOCOL.into(), "SASL_SSL".into())
        }
        None if secured == Some(true) => props.insert(PROTOCOL.into(), "SSL".into()),
        _ => None,
    };
    let settings = ClientSettings::parse(&props).and_then(|settings| settings.check_stores().map(|()| settings));
    settings.map_err(|error| match &error.value {
        Some(value) => file.invalid(&key(&error.key), value, &error.reason),
        None => file.error(&key(&error.key), error.reason),
    })
}

fn topic(name: &str) -> Result<Arc<str>, String> {
    topic_name(name).map(|()| name.into())
}

fn topics(list: &str) -> Result<Vec<Arc<str>>, String> {
    split_list(list).filter(|name| !name.is_empty()).map(topic).collect()
}

fn connectors(text: &str) -> Result<BTreeMap<String, BTreeSet<Arc<str>>>, String> {
    let mut connectors = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, list) in parse_map(text)? {
        connectors.entry(name).or_default().extend(topics(&list)?);
    }
    Ok(connectors)
}

/// Spring has many more endpoints, and a file may name them.
fn exposure(text: &str) -> Result<Exposure, String> {
    let is_name =
        |name: &str| name == "*" || name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-');
    if !split_list(text).all(is_name) {
        return Err("expected names with commas between them, such as health,prometheus, or *".to_owned());
    }
    let lists = |endpoint: &str| split_list(text).any(|name| name == "*" || name.eq_ignore_ascii_case(endpoint));
    Ok(Exposure { health: lists("health"), prometheus: lists("prometheus") })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const LEAST: &str = "source.cluster.bootstrap.servers=a:1\nsource.cluster.alias=A\n\
                         target.cluster.bootstrap.servers=b:1\ntarget.cluster.alias=B\nconnect.offset.topic=o\n";

    fn file(more: &str) -> PropertiesFile {
        PropertiesFile::parse(Path::new("f"), &format!("{LEAST}{more}")).unwrap()
    }

    fn read(more: &str) -> Result<Settings, String> {
        let environment = BTreeMap::from([("SECRET".to_owned(), "hunter2".to_owned())]);
        Settings::read(&file(more), &environment).map_err(|error| error.to_string())
    }

    #[test]
    fn security_keys_count_unless_the_switch_is_off() {
        let keys = "source.security.protocol=SSL_SASL\nsource.sasl.mechanism=PLAIN\nsource.sasl.Jaas.config=\
                    org.apache.kafka.common.security.plain.PlainLoginModule required username=u password=\"${SECRET}\";\n";
        let secured = |more: &str| {
            let Settings { source, target, .. } = read(more).unwrap();
            [source.tls.is_some(), source.sasl.is_some(), target.tls.is_some()]
        };
        assert_eq!(secured(keys), [true, true, false]);
        assert_eq!(secured(&format!("{keys}consumer.ssl.enabled=true")), [true, true, true]);
        assert_eq!(
            secured(&format!("{keys}consumer.ssl.enabled=false\nsource.truststore.path=${{UNSET}}")),
            [false; 3]
        );
    }

    #[test]
    fn an_error_names_the_line_and_the_key_and_no_secret() {
        let error = |more| read(more).err().unwrap();
        assert_eq!(
            error("server.port=80 80"),
            "f:6: server.port: invalid value \"80 80\": expected a port up to 65535"
        );
        assert_eq!(error("server.port=${SECRET}"), "f:6: server.port: expected a port up to 65535");
        assert_eq!(
            error("server.address=${SECRET}!"),
            "f:6: server.address: [hidden] is not a host name or an IP address"
        );
        let servers = error("source.cluster.bootstrap.servers=a:1,${SECRET}");
        assert!(
            servers.starts_with("f:6: source.cluster.bootstrap.servers: ") && !servers.contains("hunter2"),
            "{servers}"
        );
        assert_eq!(error("source.cluster.alias="), "f:6: source.cluster.alias: must be set");
        assert!(error("connectors={'c':'t.*'}").contains("a topic's name is 1 to 249"));
        let missing = error("target.security.protocol=SSL\ntarget.truststore.path=/no/such/store");
        assert!(missing.starts_with("f:7: target.truststore.path: "), "{missing}");
    }

    #[test]
    fn a_misspelt_key_gets_a_guess() {
        let warnings =
            unused_keys(&file("source.sasl.Jaas.config=x\nconnect.offsets.topic=p\nspring.main.banner-mode=off"));
        assert_eq!(
            warnings.iter().map(ToString::to_string).collect::<Vec<_>>(),
            [
                "f:7: connect.offsets.topic: unknown key; is it connect.offset.topic?",
                "f:8: spring.main.banner-mode: Tain's lag exporter has no such key"
            ]
        );
    }

    #[test]
    fn a_backslash_too_few_or_too_many_shows_no_secret() {
        let warnings = unused_keys(&file("source.ssl.keystore.key=-----BEGIN PRIVATE KEY-----\nMIIEvQ+/\nhunter2=="));
        let mut warnings = Vec::from_iter(warnings.iter().map(ToString::to_string));
        warnings.sort();
        assert_eq!(
            warnings,
            [7, 8].map(|line| format!("f:{line}: this line is not a setting; a comment starts with #"))
        );

        let joined = "source.security.protocol=SASL_SSL\nsource.sasl.mechanism=PLAIN\\\n\
                      source.sasl.Jaas.config=Module required password=\"hunter2\";";
        let error = read(joined).err().unwrap();
        assert!(error.starts_with("f:7: source.sasl.mechanism: ") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn fuzz_lag_exporter_files() {
        let seeds = [
            "server.port=${PORT:${a.b}}\na.B=80\nconnectors={ 'c''1':'t1, t2', c-2:\"${T:t3}\" }\nserver.address=[::1]\n",
            "management.endpoints.web.exposure.include=health,*\nconsumer.ssl.enabled=off\nauto.restart.enabled=no\n",
            "source.security.protocol=SASL_PLAINTEXT\nsource.sasl.mechanism=PLAIN\nsource.sasl.Jaas.config=\
             org.apache.kafka.common.security.plain.PlainLoginModule required username=u password=\"${P:p}\";\n",
            "server.address=${SECRET}\n",
            "connectors={c:'${SECRET}'}\n",
        ];
        let environment = BTreeMap::from([("SECRET".to_owned(), "hunter2!".to_owned())]);
        tain_fuzz::text(seeds.map(|more| format!("{LEAST}{more}")), |text| {
            let Ok(file) = PropertiesFile::parse(Path::new("f"), text) else { return };
            // A store would be opened at whatever path the input gives.
            if file.props().keys().any(|key| as_variable(key).contains("STORE")) {
                return;
            }
            let is_written = file.props().iter().any(|(key, value)| format!("{key} {value}").contains("hunter2"));
            for finding in unused_keys(&file).into_iter().chain(Settings::read(&file, &environment).err()) {
                let shown = finding.to_string();
                assert!(finding.key.is_some() || finding.line.is_some(), "{shown}");
                assert!(finding.line <= Some(text.split(['\n', '\r']).count()), "{shown}");
                assert!(!shown.contains(char::is_control) && (is_written || !shown.contains("hunter2")), "{shown}");
            }
        });
    }
}
