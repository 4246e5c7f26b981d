//! Opens the key and trust stores that a config names, which a running worker leaves until it connects.

use tain_connector::Props;
use tain_connector::config::ConfigError;
use tain_kafka::ClientSettings;
use tain_mirror::flow::{ClientKind, FlowSettings, Side};
use tain_mirror::schemas::SchemaSettings;

use crate::worker::WorkerSettings;
use crate::worker::clients::ConnectorClients;

pub(super) fn of_worker(config: &Props) -> Vec<ConfigError> {
    let Ok(worker) = WorkerSettings::parse(config) else { return Vec::new() };
    let producer = ConnectorClients::parse(&worker, &Props::new()).ok();
    let of_producer = producer.and_then(|clients| open(&clients.producer, config, &["producer."]));
    open(&worker.client, config, &[""]).into_iter().chain(of_producer).collect()
}

/// Also finds a cluster with no address, which validation lets pass as Java's does.
pub(super) fn of_connector(config: &Props, sides: &[Side]) -> Vec<ConfigError> {
    let Ok(flow) = FlowSettings::parse(config) else { return Vec::new() };
    let clients = sides.iter().flat_map(|side| ClientKind::ALL.map(|kind| (*side, kind)));
    let fault = |(side, kind): (Side, ClientKind)| {
        let client = format!("{kind:?}.").to_lowercase();
        let prefixes = [format!("{side}.{client}"), client, format!("{side}.cluster.")];
        flow.client(side, kind, "check").map_or_else(Some, |settings| open(&settings, config, &prefixes))
    };
    let schemas = SchemaSettings::parse(config).ok().flatten();
    let of_registries = sides.iter().filter_map(|side| schemas.as_ref()?.check_stores(*side).err());
    clients.filter_map(fault).chain(of_registries).collect()
}

/// `prefixes` are those under which `config` may hold the client's keys, the strongest first.
fn open(settings: &ClientSettings, config: &Props, prefixes: &[impl AsRef<str>]) -> Option<ConfigError> {
    let error = settings.check_stores().err()?;
    let spellings: Vec<_> = prefixes.iter().map(|prefix| format!("{}{}", prefix.as_ref(), error.key)).collect();
    let key = spellings.iter().find(|key| config.contains_key(*key)).or(spellings.last())?;
    Some(ConfigError::invalid(key, error.value.as_deref(), error.reason))
}
