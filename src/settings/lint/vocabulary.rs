//! What a key does in a worker's config and in a connector's.

use std::collections::BTreeSet;

use tain_connector::config::{ConfigDef, Definition};
use tain_kafka::settings::{KeyUse, client_keys, is_connection_key, known_key};
use tain_mirror::schemas::{is_registry_key, registry_definitions};
use tain_transforms::{Kind, catalog};

use crate::settings::dedicated::BLACKLISTS;

/// How the help of a definition starts when its key is only accepted.
const NO_EFFECT: &str = "Has no effect";

/// Keys that are read although no definition lists them.
const UNDECLARED: [&str; 2] = ["use.defaults.from", "config.providers"];

/// The starts of the worker keys that only Java's runtime, or only an old one, has a use for.
const JAVA_ONLY: [(&[&str], &str); 6] = [
    (&["plugin.path", "plugin.discovery", "metric.reporters", "metrics.", "log4j."], "it configures the JVM"),
    (
        &[
            "heartbeat.interval.ms",
            "rebalance.timeout.ms",
            "worker.sync.",
            "worker.unsync.",
            "connect.protocol",
            "inter.worker.",
        ],
        "workers agree through Raft, not through a Kafka group",
    ),
    (&["offset.flush.timeout.ms"], "a commit waits for no records, and is retried until it is stored"),
    (&["internal.key.converter", "internal.value.converter"], "Java dropped it in 3.0"),
    (&["rest.port", "rest.host.name"], "Java dropped it in 3.0; set listeners"),
    (&["dedicated.mode.enable.internal.rest"], "nodes always talk to each other"),
];

/// The starts of the keys that only one kind of client has.
const PRODUCER_KEYS: [&str; 9] = [
    "acks",
    "batch.size",
    "buffer.memory",
    "compression.",
    "enable.idempotence",
    "linger.ms",
    "max.in.flight.",
    "max.request.size",
    "transaction",
];
const CONSUMER_KEYS: [&str; 6] =
    ["auto.offset.reset", "client.rack", "fetch.", "isolation.level", "max.partition.", "max.poll."];

/// The definitions of everything that is built in.
pub struct Vocabulary {
    /// Keys that a process has once, however many workers it runs.
    pub process: ConfigDef,
    pub worker: ConfigDef,
    pub connector: ConfigDef,
    /// The connector keys that an mm2.properties file may set at its top level.
    pub top_level: ConfigDef,
}

/// Ordered from worst to best, since a key that reaches several places is judged by the best.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    Unknown,
    /// With a phrase that follows the key.
    Misplaced(String),
    /// With the reason.
    Ignored(String),
    Used,
}

impl Use {
    pub fn is_in_place(&self) -> bool {
        matches!(self, Self::Used | Self::Ignored(_))
    }

    fn misplaced_if(self, misplaced: bool, phrase: &str) -> Self {
        if misplaced && self.is_in_place() { Self::Misplaced(phrase.to_owned()) } else { self }
    }
}

impl Vocabulary {
    pub(super) fn names(&self) -> BTreeSet<&'static str> {
        let of_classes = catalog().flat_map(|entry| entry.definitions).map(|definition| definition.key);
        let declared = self.process.iter().chain(&self.worker).chain(&self.connector).map(|definition| definition.key);
        let of_registries = registry_definitions().into_iter().map(|it| it.key).filter(|key| is_registry_key(key));
        declared
            .chain(of_registries)
            .chain(["schema.registry.url"])
            .chain(of_classes)
            .chain(client_keys())
            .chain(UNDECLARED)
            .chain(["clusters"])
            .collect()
    }

    pub(super) fn in_process(&self, key: &str) -> Use {
        let tls = ["listeners.https.", "admin.listeners.https."].iter().find_map(|prefix| key.strip_prefix(prefix));
        defined(&self.process, tls.unwrap_or(key)).or(tls.map(client)).or(java_only(key)).unwrap_or(Use::Unknown)
    }

    pub(super) fn in_worker(&self, key: &str) -> Use {
        let of_a_plugin =
            of_a_plugin(key).filter(|_| !key.starts_with("transforms.") && !key.starts_with("predicates."));
        if let Some(found) = defined(&self.worker, key).or(java_only(key)).or(of_a_plugin) {
            return found;
        }
        match key.split_once('.') {
            Some((kind @ ("producer" | "consumer" | "admin"), name)) => client_of_kind(kind, name),
            // Any other key under these is a config of that topic.
            Some(("offset" | "config" | "status", name)) if name.starts_with("storage.") => Use::Used,
            _ => client(key).misplaced_if(kind_of(key).is_some(), "reaches only the clients of the internal topics"),
        }
    }

    pub(super) fn in_connector(&self, key: &str) -> Use {
        if is_connection_key(key) {
            return Use::Misplaced("reaches no client here".to_owned());
        }
        if BLACKLISTS.contains(&key) || UNDECLARED.contains(&key) || key.starts_with("topic.creation.") {
            return Use::Used;
        }
        if let Some(found) = defined(&self.connector, key).or(of_a_plugin(key)) {
            return found;
        }
        let sided = key.strip_prefix("source.").or(key.strip_prefix("target."));
        let Some((kind, name)) = sided.unwrap_or(key).split_once('.') else { return Use::Unknown };
        let (overridden, name) = name.strip_prefix("override.").map_or((false, name), |name| (true, name));
        let tunes = !is_connection_key(name);
        match (kind, sided.is_some(), overridden) {
            ("cluster", true, false) if is_registry_key(name) => Use::Used,
            ("cluster", true, false) => client(name).misplaced_if(tunes, "reaches no client here"),
            ("producer", _, false) => client_of_kind(kind, name).misplaced_if(
                tunes || sided.is_none(),
                "reaches only the producer of offset syncs, not the copied records",
            ),
            ("consumer", false, true) => client_of_kind(kind, name)
                .misplaced_if(tunes, "reaches only the reader of the connector's offsets, not the copied records"),
            ("consumer" | "admin", _, false) | ("producer" | "admin", false, true) => client_of_kind(kind, name),
            _ => Use::Unknown,
        }
    }
}

/// `producer` or `consumer`, for a client key that only one of them has.
pub(super) fn kind_of(name: &str) -> Option<&'static str> {
    let kinds = [("producer", &PRODUCER_KEYS[..]), ("consumer", &CONSUMER_KEYS[..])];
    kinds.into_iter().find(|(_, starts)| starts.iter().any(|start| name.starts_with(start))).map(|(kind, _)| kind)
}

fn client(name: &str) -> Use {
    match known_key(name) {
        Some(KeyUse::Used) => Use::Used,
        Some(KeyUse::Ignored) => Use::Ignored("it tunes a part of Java's client that Tain does not have".to_owned()),
        None => Use::Unknown,
    }
}

fn client_of_kind(kind: &str, name: &str) -> Use {
    client(name).misplaced_if(kind_of(name).is_some_and(|own| own != kind), "belongs to another kind of client")
}

fn defined(definitions: &[Definition], key: &str) -> Option<Use> {
    let help = definitions.iter().find(|definition| definition.key == key)?.help;
    let reason = |rest: &str| rest.trim_start_matches([':', ',', '.', ' ']).trim_end_matches('.').to_owned();
    Some(help.strip_prefix(NO_EFFECT).map_or(Use::Used, |rest| Use::Ignored(reason(rest))))
}

fn java_only(key: &str) -> Option<Use> {
    let (_, reason) = JAVA_ONLY.iter().find(|(starts, _)| starts.iter().any(|start| key.starts_with(start)))?;
    Some(Use::Ignored((*reason).to_owned()))
}

/// A key under a converter, a transform, a predicate or a config provider.
fn of_a_plugin(key: &str) -> Option<Use> {
    let (kind, name) = match key.splitn(3, '.').collect::<Vec<_>>()[..] {
        ["config", "providers", ..] => return Some(Use::Used),
        ["key" | "value" | "header", "converter", name] => (Kind::HeaderConverter, name),
        ["transforms", _, "type" | "predicate" | "negate"] | ["predicates", _, "type"] => return Some(Use::Used),
        ["transforms", _, name] => (Kind::Transformation, name),
        ["predicates", _, name] => (Kind::Predicate, name),
        _ => return None,
    };
    if name == "plugin.version" {
        return Some(Use::Ignored("each plugin is built in, in one version".to_owned()));
    }
    catalog().filter(|entry| entry.kind == kind).find_map(|entry| defined(&entry.definitions, name))
}
