//! Keys that are valid where they stand, and that other keys leave without effect.

use std::collections::BTreeSet;

use tain_connector::Props;
use tain_connector::config::split_list;
use tain_kafka::settings::connection_definitions;

use crate::settings::{Flow, MirrorFile, SettingsError, has_reference};

pub(super) fn warnings(mirror: &MirrorFile) -> Vec<SettingsError> {
    let mut found = BTreeSet::new();
    found.extend(mirror.clusters().iter().flat_map(|alias| unused_security(alias, mirror.file().props())));
    for (flow, _) in mirror.distinct_flows() {
        found.extend(beaten(flow, mirror.file().props()));
        let connector = flow.connector_without_long_lists("");
        let unlisted = unlisted_aliases(&connector);
        found.extend(unlisted.filter_map(|(key, message)| Some((flow.connector_origins.get(key)?.clone(), message))));
    }
    if let Some(flow) = mirror.flows().first().filter(|_| mirror.flows().iter().all(|flow| !flow.enabled)) {
        let message = format!("no flow is enabled, so nothing is mirrored; add a line such as {flow}.enabled=true");
        found.insert(("clusters".to_owned(), message));
    }
    found.into_iter().map(|(key, message)| mirror.file().error(&key, message)).collect()
}

/// A cluster's login and stores, where none of its clients has a protocol that uses them.
fn unused_security(alias: &str, file: &Props) -> Vec<(String, String)> {
    const PROTOCOL: &str = "security.protocol";
    const USED_BY: [(&str, &str); 5] = [
        ("sasl.jaas.config", "SASL"),
        ("ssl.truststore.location", "SSL"),
        ("ssl.truststore.certificates", "SSL"),
        ("ssl.keystore.location", "SSL"),
        ("ssl.keystore.key", "SSL"),
    ];
    let prefix = format!("{alias}.");
    let may_apply = |key: &str| key == PROTOCOL || key.starts_with(&prefix) || key.contains("->");
    let protocols = || file.iter().filter(|(key, _)| key.ends_with(PROTOCOL) && may_apply(key)).map(|(_, value)| value);
    let unused = USED_BY.iter().filter(|(name, layer)| {
        file.contains_key(&format!("{prefix}{name}"))
            && !protocols().any(|protocol| protocol.to_ascii_uppercase().contains(layer) || has_reference(protocol))
    });
    unused
        .map(|(name, layer)| {
            (format!("{prefix}{name}"), format!("is ignored, because {prefix}{PROTOCOL} has no {layer}"))
        })
        .collect()
}

/// Keys that lose to a less specific one, which few expect.
fn beaten(flow: &Flow, file: &Props) -> Vec<(String, String)> {
    let (source, target) = (&flow.source, &flow.target);
    let mut rivals: Vec<_> =
        flow.worker_origins.iter().map(|(name, winner)| (format!("{target}.{name}"), winner)).collect();
    let factor = flow.connector_origins.get("replication.factor").filter(|key| flow.enabled && !key.contains("->"));
    rivals.extend(factor.map(|winner| (format!("{target}.replication.factor"), winner)));
    for name in connection_definitions().map(|it| it.key) {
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
