//! The connector classes that are built in.

use tain_connector::Plugin;
use tain_connector::class::simple_name;

/// A new connector crate adds its plugin here.
static CONNECTORS: [&dyn Plugin; 3] = [
    &tain_mirror_source::SourcePlugin,
    &tain_mirror_heartbeat::HeartbeatPlugin,
    &tain_mirror_checkpoint::CheckpointPlugin,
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

pub fn copies_topics(config: &tain_connector::Props) -> bool {
    let plugin = config.get("connector.class").and_then(|class| find(class));
    plugin.is_some_and(|plugin| plugin.class() == tain_mirror_source::CLASS)
}
