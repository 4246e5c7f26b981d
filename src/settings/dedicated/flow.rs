//! One direction between two clusters, with the configs of its worker and its connectors.

use std::fmt;
use std::sync::Arc;

use tain_connector::Props;
use tain_connector::class::simple_name;
use tain_mirror::schemas::SchemaSettings;

use super::layers::{BLACKLISTS, Layer, Layers};

const BYTE_ARRAY_CONVERTER: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";

/// Under this prefix a connector learns how the opposite flow picks and names topics, so that it
/// knows a two-way topic before that flow has started.
const OPPOSITE: &str = "tain.opposite.";
const ROUTING_KEYS: [&str; 6] =
    ["topics", "tain.topic.names", "replication.policy.", "source.cluster.alias", "transforms", "predicates"];

const LISTS: [&str; 5] = ["topics", "topics.exclude", "groups", "groups.exclude", "config.properties.exclude"];
const LONG_LIST_BYTES: usize = 4 << 10;

/// Prints as `source->target`. Has no `Debug`, since it holds secrets.
#[derive(Clone)]
pub struct Flow {
    pub source: String,
    pub target: String,
    /// A flow that is not enabled only writes heartbeats.
    pub enabled: bool,
    /// With provider references resolved.
    pub worker: Props,
    /// Another flow of the file copies schemas into the same registry.
    pub(super) shares_registry: bool,
    /// A list at the top level may take megabytes and reach thousands of flows, so a flow copies no value out of it.
    file: Arc<Props>,
    opposite_origins: Option<Layer>,
    pub(in crate::settings) worker_origins: Layer,
    pub(in crate::settings) connector_origins: Layer,
}

impl Flow {
    pub(super) fn new(source: &str, target: &str, layers: &Layers, file: &Arc<Props>, resolved: &Props) -> Self {
        let (worker_origins, connector_origins) = (layers.worker(target), layers.connector(source, target));
        let mut worker = worker_defaults(source, target);
        worker.extend(worker_origins.iter().map(|(key, origin)| (key.clone(), resolved[origin].clone())));
        let switch = connector_origins.get("enabled").and_then(|origin| resolved.get(origin));
        let enabled = switch.is_some_and(|value| value.trim().eq_ignore_ascii_case("true"));
        let (source, target, file) = (source.to_owned(), target.to_owned(), file.clone());
        Self {
            source,
            target,
            enabled,
            worker,
            shares_registry: false,
            file,
            opposite_origins: None,
            worker_origins,
            connector_origins,
        }
    }

    /// The classes of its connectors.
    pub fn classes(&self) -> impl Iterator<Item = &'static str> {
        let always = [tain_mirror_source::CLASS, tain_mirror_checkpoint::CLASS, tain_mirror_heartbeat::CLASS];
        always.into_iter().chain(self.copies_schemas().then_some(tain_mirror_schemas::CLASS))
    }

    pub(super) fn copies_schemas(&self) -> bool {
        self.enabled && SchemaSettings::are_wanted(&self.values(&self.connector_origins, false).collect())
    }

    /// The config of the connector with this full class name. Provider references stay in it,
    /// since it is stored in Kafka.
    pub fn connector(&self, class: &str) -> Props {
        self.facing(self.connector_as_written(class), true)
    }

    /// [`Self::connector`], without the long lists that a connector which selects nothing would only store.
    pub fn connector_to_run(&self, class: &str) -> Props {
        if self.enabled && class != tain_mirror_heartbeat::CLASS {
            return self.connector(class);
        }
        self.facing(self.connector_without_long_lists(class), false)
    }

    /// [`Self::connector`] with only the keys that this flow's own settings give.
    fn connector_as_written(&self, class: &str) -> Props {
        self.own_config(class, true)
    }

    /// [`Self::connector_as_written`], with an empty list in place of each of [`Self::long_lists`].
    pub fn connector_without_long_lists(&self, class: &str) -> Props {
        self.own_config(class, false)
    }

    /// The lists of names that are too long to handle once for each flow.
    pub fn long_lists(&self) -> impl Iterator<Item = LongList<'_>> {
        let all = self.connector_origins.iter().map(|(key, origin)| LongList { key, origin, text: &self.file[origin] });
        all.filter(|list| is_long_list(list.key, list.text))
    }

    fn own_config(&self, class: &str, with_long_lists: bool) -> Props {
        let mut config = props([
            ("name", simple_name(class)),
            ("connector.class", class),
            ("source.cluster.alias", &self.source),
            ("target.cluster.alias", &self.target),
            ("enabled", "false"),
        ]);
        config.extend(self.values(&self.connector_origins, with_long_lists));
        if self.shares_registry {
            config.insert(SchemaSettings::OTHER_SOURCES.to_owned(), "true".to_owned());
        }
        // It speaks of mirrored records. Java skips the other two connectors for not meeting it.
        if class != tain_mirror_source::CLASS {
            config.remove("exactly.once.support");
        }
        // A checkpoint under another topic's name is one that no client finds.
        if class == tain_mirror_checkpoint::CLASS {
            config.retain(|key, _| !matches!(key.split('.').next(), Some("transforms" | "predicates")));
        }
        config
    }

    fn facing(&self, mut config: Props, with_long_lists: bool) -> Props {
        if let Some(origins) = &self.opposite_origins {
            let mut opposite = props([("source.cluster.alias", &self.target), ("enabled", "true")]);
            opposite.extend(self.values(origins, with_long_lists));
            config.extend(opposite.into_iter().map(|(key, value)| (format!("{OPPOSITE}{key}"), value)));
        }
        config
    }

    fn values(&self, layer: &Layer, with_long_lists: bool) -> impl Iterator<Item = (String, String)> {
        layer.iter().map(move |(key, origin)| {
            let value = Some(&self.file[origin]).filter(|value| with_long_lists || !is_long_list(key, value));
            (key.clone(), value.cloned().unwrap_or_default())
        })
    }

    pub(super) fn face(&mut self, opposite: Self) {
        let mut routing = opposite.connector_origins;
        routing.retain(|key, _| ROUTING_KEYS.iter().any(|prefix| key.starts_with(prefix)));
        self.opposite_origins = opposite.enabled.then_some(routing);
    }
}

/// A connector's `key`, which the file's key `origin` sets.
#[derive(Clone, Copy)]
pub struct LongList<'a> {
    pub key: &'a str,
    pub origin: &'a str,
    pub text: &'a str,
}

fn is_long_list(key: &str, value: &str) -> bool {
    value.len() > LONG_LIST_BYTES && (LISTS.contains(&key) || BLACKLISTS.contains(&key))
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}->{}", self.source, self.target)
    }
}

pub fn worker_defaults(source: &str, target: &str) -> Props {
    props([
        ("group.id", &format!("{source}-mm2")),
        ("client.id", &format!("{source}->{target}")),
        ("offset.storage.topic", &format!("mm2-offsets.{source}.internal")),
        ("status.storage.topic", &format!("mm2-status.{source}.internal")),
        ("config.storage.topic", &format!("mm2-configs.{source}.internal")),
        ("key.converter", BYTE_ARRAY_CONVERTER),
        ("value.converter", BYTE_ARRAY_CONVERTER),
        ("header.converter", BYTE_ARRAY_CONVERTER),
    ])
}

fn props<const N: usize>(entries: [(&str, &str); N]) -> Props {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
