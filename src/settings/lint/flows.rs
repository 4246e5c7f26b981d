//! Keys that are valid where they stand, and that other keys leave without effect.

use std::collections::BTreeSet;

use tain_connector::Props;
use tain_connector::config::split_list;
use tain_kafka::settings::CONNECTION_KEYS;

use crate::settings::{Flow, MirrorFile, SettingsError};

pub(super) fn warnings(mirror: &MirrorFile) -> Vec<SettingsError> {
    let mut found = BTreeSet::new();
    for flow in mirror.flows() {
        found.extend(beaten(flow, mirror.file().props()));
        let connector = flow.connector_as_written("");
        let unlisted = unlisted_aliases(&connector);
        found.extend(unlisted.filter_map(|(key, message)| Some((flow.connector_origins.get(key)?.clone(), message))));
    }
    if let Some(flow) = mirror.flows().first().filter(|_| mirror.flows().iter().all(|flow| !flow.enabled)) {
        let message = format!("no flow is enabled, so nothing is mirrored; add a line such as {flow}.enabled=true");
        found.insert(("clusters".to_owned(), message));
    }
    found.into_iter().map(|(key, message)| mirror.file().error(&key, message)).collect()
}

/// Keys that lose to a less specific one, which few expect.
fn beaten(flow: &Flow, file: &Props) -> Vec<(String, String)> {
    let (source, target) = (&flow.source, &flow.target);
    let mut rivals: Vec<_> =
        flow.worker_origins.iter().map(|(name, winner)| (format!("{target}.{name}"), winner)).collect();
    let factor = flow.connector_origins.get("replication.factor").filter(|key| flow.enabled && !key.contains("->"));
    rivals.extend(factor.map(|winner| (format!("{target}.replication.factor"), winner)));
    for name in CONNECTION_KEYS {
        for side in ["source", "target"] {
            let own = format!("{source}->{target}.{side}.cluster.{name}");
            rivals.extend(flow.connector_origins.get(&format!("{side}.admin.{name}")).map(|winner| (own, winner)));
        }
    }
    rivals.retain(|(loser, winner)| file.get(loser).is_some_and(|value| file.get(*winner) != Some(value)));
    rivals.into_iter().map(|(loser, winner)| (loser, format!("is ignored, because {winner} wins over it"))).collect()
}

/// The `type` keys of transforms and predicates that the connector's lists leave out.
pub(super) fn unlisted_aliases(connector: &Props) -> impl Iterator<Item = (&String, String)> {
    connector.keys().filter_map(|key| {
        let (list, alias) = key.strip_suffix(".type")?.split_once('.')?;
        let listed = connector.get(list).is_some_and(|aliases| split_list(aliases).any(|listed| listed == alias));
        (["transforms", "predicates"].contains(&list) && !listed)
            .then(|| (key, format!("is ignored, because {list} does not list {alias}")))
    })
}
