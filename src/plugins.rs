//! The connector classes that are built in.

use tain_connector::class::simple_name;
use tain_connector::{Plugin, Props};
use tain_mirror::flow::keys::ENABLED;

/// A new connector crate adds its plugin here.
static CONNECTORS: [&dyn Plugin; 4] = [
    &tain_mirror_source::SourcePlugin,
    &tain_mirror_heartbeat::HeartbeatPlugin,
    &tain_mirror_checkpoint::CheckpointPlugin,
    &tain_mirror_schemas::SchemaPlugin,
];

pub fn connectors() -> impl Iterator<Item = &'static dyn Plugin> {
    CONNECTORS.into_iter()
}

/// By full class, simple name, or simple name less `Connector`.
pub fn find(name: &str) -> Option<&'static dyn Plugin> {
    let name = name.trim();
    connectors().find(|plugin| {
        let simple = simple_name(plugin.class());
        name == plugin.class() || name == simple || Some(name) == simple.strip_suffix("Connector")
    })
}

fn class_of(config: &Props) -> Option<&'static str> {
    Some(find(config.get("connector.class")?)?.class())
}

pub fn copies_topics(config: &Props) -> bool {
    class_of(config) == Some(tain_mirror_source::CLASS)
}

pub fn reads_source_cluster(config: &Props) -> bool {
    copies_topics(config)
        || matches!(class_of(config), Some(tain_mirror_checkpoint::CLASS | tain_mirror_schemas::CLASS))
}

pub fn writes_heartbeats(config: &Props) -> bool {
    class_of(config) == Some(tain_mirror_heartbeat::CLASS)
}

/// Whether it does nothing, since its flow is not enabled. Heartbeats are written all the same.
pub fn is_idle(config: &Props) -> bool {
    reads_source_cluster(config) && ENABLED.get(config) == Ok(false)
}
