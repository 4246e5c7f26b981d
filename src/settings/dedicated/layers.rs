//! Which of a file's keys reach a flow's worker and connectors, and under what name. The rules
//! are MirrorMaker 2's; the comments mark Tain's additions.

use std::collections::{BTreeMap, BTreeSet};

use tain_connector::Props;
use tain_kafka::settings::connection_definitions;

/// Maps each key of a config to the key in the file that gives its value.
pub(in crate::settings) type Layer = BTreeMap<String, String>;

const CLIENTS: [&str; 3] = ["producer", "consumer", "admin"];

/// Top-level keys that start with one of these reach every worker.
const WORKER_PREFIXES: [&str; 10] = [
    "offset.storage",
    "config.storage",
    "status.storage",
    "key.converter",
    "value.converter",
    "header.converter",
    "task",
    "worker",
    "replication.policy",
    "config.providers",
];

/// Top-level keys that start with one of these reach every connector.
const CONNECTOR_PREFIXES: [&str; 2] = ["config.providers", "replication.policy"];

/// Java dropped these in 4.0. Ignoring one would copy what the user meant to leave out.
pub(in crate::settings) const BLACKLISTS: [&str; 3] =
    ["topics.blacklist", "groups.blacklist", "config.properties.blacklist"];

/// Reads the top level once, since a file may have thousands of flows.
pub(in crate::settings) struct Layers<'a> {
    file: &'a Props,
    /// Tain's own worker keys count at the top level too, below a cluster's.
    tain_worker: Layer,
    every_worker: Layer,
    every_connector: Layer,
}

impl<'a> Layers<'a> {
    /// `declared` are the keys that the connectors declare.
    pub fn new(file: &'a Props, declared: &BTreeSet<&'static str>) -> Self {
        let top_level = |wanted: &dyn Fn(&str) -> bool| {
            file.keys().filter(|key| wanted(key)).map(|key| (key.clone(), key.clone())).collect()
        };
        let starts = |key: &str, prefixes: &[&str]| prefixes.iter().any(|prefix| key.starts_with(prefix));
        Self {
            file,
            tain_worker: top_level(&|key| key.starts_with("tain.") && !declared.contains(key)),
            every_worker: top_level(&|key| starts(key, &WORKER_PREFIXES)),
            every_connector: top_level(&|key| {
                declared.contains(key) || BLACKLISTS.contains(&key) || starts(key, &CONNECTOR_PREFIXES)
            }),
        }
    }

    /// The alias's own keys. Its connection keys, or else the top level's, also go to each client.
    pub fn cluster(&self, alias: &str) -> Layer {
        let mut layer: Layer = self.under(&format!("{alias}.")).collect();
        for key in connection_definitions().map(|it| it.key) {
            let top_level = || self.file.contains_key(key).then(|| key.to_owned());
            let Some(origin) = layer.get(key).cloned().or_else(top_level) else { continue };
            for name in CLIENTS.map(|client| format!("{client}.{key}")).into_iter().chain([key.to_owned()]) {
                layer.entry(name).or_insert_with(|| origin.clone());
            }
        }
        layer
    }

    pub fn worker(&self, target: &str) -> Layer {
        self.tain_worker.clone().into_iter().chain(self.cluster(target)).chain(self.every_worker.clone()).collect()
    }

    pub fn connector(&self, source: &str, target: &str) -> Layer {
        let mut layer = self.every_connector.clone();
        for (side, alias) in [("source", source), ("target", target)] {
            layer.extend(self.cluster(alias).into_iter().map(|(key, origin)| {
                let for_a_client = CLIENTS.iter().any(|client| key.starts_with(client));
                (format!("{side}.{}{key}", if for_a_client { "" } else { "cluster." }), origin)
            }));
        }
        layer.extend(self.under(&format!("{source}->{target}.")));
        layer
    }

    /// Whether any key starts with `source->target.`.
    pub fn has_own_keys(&self, source: &str, target: &str) -> bool {
        self.under(&format!("{source}->{target}.")).next().is_some()
    }

    fn under(&self, prefix: &str) -> impl Iterator<Item = (String, String)> {
        let from_prefix = self.file.range(prefix.to_owned()..);
        from_prefix
            .map_while(move |(key, _)| Some((key.strip_prefix(prefix)?.to_owned(), key.clone())))
            .filter(|(name, _)| !name.is_empty())
    }
}
