//! One direction between two clusters, with the configs of its worker and its connectors.

use std::fmt;

use tain_connector::Props;
use tain_connector::class::simple_name;

use super::layers::{Layer, Layers};

const BYTE_ARRAY_CONVERTER: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";

/// Under this prefix a connector learns how the opposite flow picks and names topics, so that it
/// knows a two-way topic before that flow has started.
const OPPOSITE: &str = "tain.opposite.";
const ROUTING_KEYS: [&str; 5] = ["topics", "replication.policy.", "source.cluster.alias", "transforms", "predicates"];

/// Prints as `source->target`. Has no `Debug`, since it holds secrets.
#[derive(Clone)]
pub struct Flow {
    pub source: String,
    pub target: String,
    /// A flow that is not enabled only writes heartbeats.
    pub enabled: bool,
    /// With provider references resolved.
    pub worker: Props,
    connector: Props,
    opposite: Props,
    pub(in crate::settings) worker_origins: Layer,
    pub(in crate::settings) connector_origins: Layer,
}

impl Flow {
    pub(super) fn new(source: &str, target: &str, layers: &Layers, resolved: &Props) -> Self {
        let (worker_origins, connector_origins) = (layers.worker(target), layers.connector(source, target));
        let mut worker = worker_defaults(source, target);
        worker.extend(values(&worker_origins, resolved));
        let mut connector =
            props([("source.cluster.alias", source), ("target.cluster.alias", target), ("enabled", "false")]);
        connector.extend(values(&connector_origins, layers.file));
        let switch = connector_origins.get("enabled").and_then(|origin| resolved.get(origin));
        let enabled = switch.is_some_and(|value| value.trim().eq_ignore_ascii_case("true"));
        let (source, target) = (source.to_owned(), target.to_owned());
        Self { source, target, enabled, worker, connector, opposite: Props::new(), worker_origins, connector_origins }
    }

    /// The config of the connector with this full class name. Provider references stay in it,
    /// since it is stored in Kafka.
    pub fn connector(&self, class: &str) -> Props {
        let mut config = self.connector_as_written(class);
        config.extend(self.opposite.clone());
        config
    }

    /// [`Self::connector`] with only the keys that this flow's own settings give.
    pub fn connector_as_written(&self, class: &str) -> Props {
        let mut config = props([("name", simple_name(class)), ("connector.class", class)]);
        config.extend(self.connector.clone());
        // It speaks of mirrored records. Java skips the other two connectors for not meeting it.
        if class != tain_mirror::source::CLASS {
            config.remove("exactly.once.support");
        }
        config
    }

    pub(super) fn face(&mut self, opposite: &Self) {
        if opposite.enabled {
            let routing = opposite.connector.iter().filter(|(key, _)| ROUTING_KEYS.iter().any(|k| key.starts_with(k)));
            self.opposite = routing.map(|(key, value)| (format!("{OPPOSITE}{key}"), value.clone())).collect();
            self.opposite.insert(format!("{OPPOSITE}enabled"), "true".to_owned());
        }
    }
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

fn values(layer: &Layer, file: &Props) -> impl Iterator<Item = (String, String)> {
    layer.iter().filter_map(|(key, origin)| Some((key.clone(), file.get(origin)?.clone())))
}
