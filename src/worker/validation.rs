//! Resolves a connector's or a task's config and finds what is wrong with it.

use std::collections::BTreeSet;

use tain_connector::class::not_built_in;
use tain_connector::config::{ConfigDef, ConfigError, split_list};
use tain_connector::{Failure, Plugin, Props};
use tain_kafka::settings::is_secret;

use super::clients::ConnectorClients;
use super::connector_keys::{self, BOUNDARY, CLASS, EXACTLY_ONCE_SUPPORT, OFFSETS_TOPIC};
use super::routing;
use super::settings::WorkerSettings;
use super::topic_creation::TopicCreation;
use crate::plugins;
use crate::settings::{ConfigProviders, Resolved, concealed};

/// Keys that list aliases, with the prefix of the keys that each alias then has.
const ALIAS_LISTS: [(&str, &str); 3] =
    [("transforms", "transforms."), ("predicates", "predicates."), ("topic.creation.groups", "topic.creation.")];
/// Far beyond any real config. The work of validation grows with their product.
const MAX_KEYS: usize = 2000;
const MAX_ALIASES: usize = 100;

/// A config that has passed every check. Has no `Debug`, since it holds secrets.
#[derive(Clone)]
pub(super) struct Valid {
    pub plugin: &'static dyn Plugin,
    /// With provider references resolved.
    pub config: Props,
}

/// Every fault of a config that may still hold provider references.
pub fn check_connector(worker: &WorkerSettings, raw: &Props) -> Vec<ConfigError> {
    validate(worker, raw).err().unwrap_or_default()
}

/// As [`check_connector`], and then the faults that only the clusters can show.
pub(super) async fn check_online(worker: &WorkerSettings, raw: &Props) -> Vec<ConfigError> {
    match validate(worker, raw) {
        Ok(valid) => Vec::from_iter(routing::check_override(worker, &valid.config).await),
        Err(errors) => errors,
    }
}

/// For a config that is about to run.
pub(super) fn require_valid(worker: &WorkerSettings, raw: &Props) -> Result<Valid, Failure> {
    validate(worker, raw).map_err(|errors| {
        let lines: Vec<_> = errors.iter().map(ConfigError::to_string).collect();
        Failure::new(lines.join("\n"))
    })
}

/// The keys of a connector of this class, in the order that validation lists them.
pub(super) fn definitions(plugin: &dyn Plugin) -> ConfigDef {
    let mut definitions = connector_keys::all();
    definitions.extend(plugin.definitions());
    definitions
}

fn validate(worker: &WorkerSettings, raw: &Props) -> Result<Valid, Vec<ConfigError>> {
    let plugin = plugin_of(raw).map_err(|error| vec![error])?;
    let Resolved { props: config, keys: hidden } = resolve(worker, raw).map_err(|error| vec![error])?;
    check_size(&config).map_err(|error| vec![error])?;
    let mut errors: Vec<_> = definitions(plugin).iter().filter_map(|known| known.text(&config).err()).collect();
    errors.extend(plugin.validate(&config));
    errors.extend(tain_transforms::validate(&config));
    errors.extend(worker.override_policy.refusals(&config));
    errors.extend(ConnectorClients::parse(worker, &config).err());
    errors.extend(TopicCreation::parse(&config).err().filter(|_| worker.creates_topics));
    errors.extend(conflicts(worker, plugin, &config));

    let mut errors: Vec<_> = errors.into_iter().map(|error| without_alias(error, &hidden)).collect();
    let mut seen = BTreeSet::new();
    errors.retain(|error| seen.insert(error.key.clone()));
    let errors: Vec<_> = errors.into_iter().map(|error| conceal(error, &config, &hidden)).collect();
    if errors.is_empty() { Ok(Valid { plugin, config }) } else { Err(errors) }
}

pub(super) fn check_size(config: &Props) -> Result<(), ConfigError> {
    if let Some(key) = config.keys().nth(MAX_KEYS) {
        return Err(ConfigError::invalid(key, None, format!("a config may have at most {MAX_KEYS} keys")));
    }
    let is_long = |list: &&str| config.get(*list).is_some_and(|text| split_list(text).count() > MAX_ALIASES);
    match ALIAS_LISTS.into_iter().map(|(list, _)| list).find(is_long) {
        Some(list) => Err(ConfigError::invalid(list, None, format!("it may list at most {MAX_ALIASES} aliases"))),
        None => Ok(()),
    }
}

/// An alias that a provider gave is part of the key of every error about it.
fn without_alias(error: ConfigError, resolved: &BTreeSet<String>) -> ConfigError {
    match ALIAS_LISTS.into_iter().find(|(list, prefix)| resolved.contains(*list) && error.key.starts_with(prefix)) {
        Some((list, _)) => {
            ConfigError::invalid(list, None, "the settings of an alias that it lists are missing or bad")
        }
        None => error,
    }
}

fn plugin_of(raw: &Props) -> Result<&'static dyn Plugin, ConfigError> {
    let class = CLASS.get(raw)?;
    plugins::find(&class).ok_or_else(|| {
        let known: Vec<_> = plugins::connectors().map(Plugin::class).collect();
        ConfigError::invalid(CLASS.key(), Some(&class), not_built_in(&class, &known))
    })
}

/// The worker's providers go first, and a connector's own get what those leave.
pub(super) fn resolve(worker: &WorkerSettings, raw: &Props) -> Result<Resolved, ConfigError> {
    let by_worker = worker.providers.resolve(raw)?;
    if !worker.allows_connector_providers {
        return Ok(by_worker);
    }
    let mut resolved = ConfigProviders::from_config(raw)?.resolve(&by_worker.props)?;
    resolved.keys.extend(by_worker.keys);
    Ok(resolved)
}

/// Why [`resolve`] would fail for now, if a provider's service is down.
pub(super) fn provider_outage(worker: &WorkerSettings, raw: &Props) -> Option<String> {
    let own = || ConfigProviders::from_config(raw).ok().filter(|_| worker.allows_connector_providers)?.outage(raw);
    worker.providers.outage(raw).or_else(own)
}

/// Reads a stored config with `parse`, whose error then shows nothing that a provider resolved.
pub(super) fn parse_resolved<T>(
    worker: &WorkerSettings,
    raw: &Props,
    parse: impl FnOnce(&Resolved) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    let resolved = resolve(worker, raw)?;
    parse(&resolved).map_err(|error| conceal(without_alias(error, &resolved.keys), &resolved.props, &resolved.keys))
}

/// What the config asks for that this worker cannot give.
fn conflicts(worker: &WorkerSettings, plugin: &dyn Plugin, config: &Props) -> impl Iterator<Item = ConfigError> {
    let stores = [&*worker.topics.config.name, &*worker.topics.status.name];
    let (beyond_us, why): (&[&str], _) =
        match (worker.exactly_once.covers_tasks(), plugin.supports_exactly_once(config)) {
            (true, true) => (&[], ""),
            (true, false) => {
                (&["required"], "The connector does not provide exactly-once semantics with this configuration.")
            }
            (false, _) => (&["required"], "This worker does not have exactly-once source support enabled."),
        };
    let refused: [(_, &[&str], _); 3] = [
        (EXACTLY_ONCE_SUPPORT, beyond_us, why),
        (BOUNDARY, &["connector"], "This connector does not define its own transaction boundaries."),
        (OFFSETS_TOPIC, &stores, "The worker keeps its configs or its statuses in this topic."),
    ];
    let errors = refused.map(|(setting, values, reason)| {
        let value = setting.get(config).ok()?;
        let is_refused = values.iter().any(|refused| refused.eq_ignore_ascii_case(&value));
        is_refused.then(|| ConfigError::invalid(setting.key(), Some(&value), reason))
    });
    errors.into_iter().flatten()
}

fn conceal(error: ConfigError, config: &Props, resolved: &BTreeSet<String>) -> ConfigError {
    match config.get(&error.key) {
        Some(value) if resolved.contains(&error.key) => concealed(error, value),
        _ if is_secret(&error.key) => error.hidden(),
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use super::super::settings::tests::{props, worker};
    use super::*;

    const HEARTBEATS: &str = "name=h connector.class=MirrorHeartbeat source.cluster.alias=A
                              source.cluster.bootstrap.servers=a:1 target.cluster.bootstrap.servers=b:1";

    const PROVIDER: &str = "config.providers=dir
                            config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider";

    fn faults(worker_keys: &str, keys: &str) -> Vec<ConfigError> {
        check_connector(&worker(worker_keys).unwrap(), &props(&format!("{HEARTBEATS} {keys}")))
    }

    #[test]
    fn each_bad_key_gets_one_error() {
        assert_eq!(faults("", ""), []);
        for entry in [
            "connector.class=FileStreamSource",
            "tasks.max=0",
            "emit.heartbeats.interval.seconds=often",
            "producer.override.acks=some",
            "exactly.once.support=required",
            "transaction.boundary=connector",
            "offsets.storage.topic=c",
            "value.converter=com.example.Avro",
        ] {
            let keys: Vec<_> = faults("", entry).into_iter().map(|error| error.key).collect();
            assert_eq!(keys, [entry.split_once('=').unwrap().0]);
        }
    }

    #[test]
    fn an_outsize_config_gets_one_error() {
        let aliases: Vec<_> = (0..=MAX_ALIASES).map(|number| format!("t{number}")).collect();
        let keys: Vec<_> = (0..MAX_KEYS).map(|number| format!("k{number}=v")).collect();
        for entries in [format!("transforms={}", aliases.join(",")), keys.join(" ")] {
            let errors = faults("", &entries);
            assert!(matches!(&errors[..], [error] if error.to_string().contains("at most")), "{errors:?}");
        }
    }

    #[test]
    fn a_stored_config_that_no_longer_parses_shows_nothing_that_a_provider_gave() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("servers"), "a:1,hunter2").unwrap();
        let raw =
            props(&format!("producer.override.bootstrap.servers=${{dir:{}:servers}}", directory.path().display()));
        let worker = worker(PROVIDER).unwrap();
        let error =
            parse_resolved(&worker, &raw, |config| ConnectorClients::parse(&worker, &config.props)).err().unwrap();
        assert!(error.key.ends_with("bootstrap.servers") && !error.hidden().to_string().contains("hunter2"));
    }

    #[test]
    fn no_error_names_an_alias_that_a_provider_gave() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("secret"), "hunter2").unwrap();
        for list in ["transforms", "predicates"] {
            let errors = faults(PROVIDER, &format!("{list}=${{dir:{}:secret}}", directory.path().display()));
            assert_eq!(errors.iter().map(|error| &error.key).collect::<Vec<_>>(), [list]);
            assert!(!errors[0].to_string().contains("hunter2"), "{errors:?}");
        }
    }

    #[test]
    fn no_error_shows_what_a_provider_resolved() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("secret"), "hunter2").unwrap();
        for key in ["tasks.max", "producer.override.bootstrap.servers", "value.converter", "replication.policy.class"] {
            let entry = format!("{key}=${{dir:{}:secret}}", directory.path().display());
            for errors in [faults(PROVIDER, &entry), faults("", &format!("{PROVIDER} {entry}"))] {
                let message = errors[0].to_string();
                assert!(message.contains("[hidden]") && !message.contains("hunter2"), "{message}");
            }
            let unresolved = faults("tain.connector.providers.enable=false", &format!("{PROVIDER} {entry}"));
            assert!(unresolved[0].to_string().contains("${dir:"), "{}", unresolved[0]);
        }
    }
}
