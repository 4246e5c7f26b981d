//! Which of a file's keys reach a flow's worker and connectors, and under what name. The rules
//! are MirrorMaker 2's; the comments mark Tain's additions.

use std::collections::{BTreeMap, BTreeSet};

use tain_connector::Props;
use tain_kafka::settings::CONNECTION_KEYS;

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

pub(in crate::settings) struct Layers<'a> {
    pub file: &'a Props,
    /// The keys that the connectors declare.
    pub declared: &'a BTreeSet<&'static str>,
}

impl Layers<'_> {
    /// The alias's own keys. Its connection keys, or else the top level's, also go to each client.
    pub fn cluster(&self, alias: &str) -> Layer {
        let mut layer: Layer = self.under(&format!("{alias}.")).collect();
        for &key in CONNECTION_KEYS {
            let top_level = || self.file.contains_key(key).then(|| key.to_owned());
            let Some(origin) = layer.get(key).cloned().or_else(top_level) else { continue };
            for name in CLIENTS.map(|client| format!("{client}.{key}")).into_iter().chain([key.to_owned()]) {
                layer.entry(name).or_insert_with(|| origin.clone());
            }
        }
        layer
    }

    pub fn worker(&self, target: &str) -> Layer {
        // Tain's own worker keys count at the top level too.
        let mut layer: Layer = self.top_level(|key| key.starts_with("tain.") && !self.declared.contains(key)).collect();
        layer.extend(self.cluster(target));
        layer.extend(self.top_level(|key| WORKER_PREFIXES.iter().any(|prefix| key.starts_with(prefix))));
        layer
    }

    pub fn connector(&self, source: &str, target: &str) -> Layer {
        let mut layer: Layer = self.top_level(|key| self.reaches_every_connector(key)).collect();
        for (side, alias) in [("source", source), ("target", target)] {
            layer.extend(self.cluster(alias).into_iter().map(|(key, origin)| {
                let for_a_client = CLIENTS.iter().any(|client| key.starts_with(client));
                (format!("{side}.{}{key}", if for_a_client { "" } else { "cluster." }), origin)
            }));
        }
        layer.extend(self.under(&format!("{source}->{target}.")));
        layer
    }

    fn reaches_every_connector(&self, key: &str) -> bool {
        self.declared.contains(key)
            || BLACKLISTS.contains(&key)
            || CONNECTOR_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
    }

    fn top_level(&self, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = (String, String)> {
        self.file.keys().filter(move |key| wanted(key)).map(|key| (key.clone(), key.clone()))
    }

    fn under(&self, prefix: &str) -> impl Iterator<Item = (String, String)> {
        let from_prefix = self.file.range(prefix.to_owned()..);
        from_prefix
            .map_while(move |(key, _)| Some((key.strip_prefix(prefix)?.to_owned(), key.clone())))
            .filter(|(name, _)| !name.is_empty())
    }
}
