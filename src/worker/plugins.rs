//! The connector classes that are built in.

use std::sync::{Arc, LazyLock};

use tain_connector::Plugin;
use tain_connector::class::simple_name;
use tain_connector::config::ConfigDef;

use super::connector_keys;

/// A new connector crate adds its plugins here.
static CONNECTORS: LazyLock<Vec<Arc<dyn Plugin>>> = LazyLock::new(tain_mirror::plugins);

pub fn connectors() -> impl Iterator<Item = &'static dyn Plugin> {
    CONNECTORS.iter().map(Arc::as_ref)
}

/// By full class, simple name, or simple name less `Connector`.
pub fn find(name: &str) -> Option<&'static dyn Plugin> {
    let name = name.trim();
    connectors().find(|plugin| {
        let simple = simple_name(plugin.class());
        name == plugin.class() || name == simple || Some(name) == simple.strip_suffix("Connector")
    })
}

/// The connector keys that an mm2.properties file may set at its top level.
pub fn dedicated_keys() -> ConfigDef {
    connectors().flat_map(Plugin::definitions).chain(connector_keys::common()).collect()
}
