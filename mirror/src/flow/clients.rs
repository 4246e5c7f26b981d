//! The settings of the clients that a connector opens, layered as Java layers them.

use std::fmt;

use tain_connector::config::{ConfigError, with_prefix};
use tain_connector::{Props, TargetCluster};
use tain_kafka::ClientSettings;
use tain_kafka::settings::is_connection_key;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Source,
    Target,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Source => "source",
            Self::Target => "target",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientKind {
    Consumer,
    Producer,
    Admin,
}

impl ClientKind {
    pub const ALL: [Self; 3] = [Self::Consumer, Self::Producer, Self::Admin];

    fn prefix(self) -> &'static str {
        match self {
            Self::Consumer => "consumer.",
            Self::Producer => "producer.",
            Self::Admin => "admin.",
        }
    }
}

/// The prefixes that reach one client, weakest first.
fn layers(side: Side, kind: ClientKind) -> [String; 3] {
    [format!("{side}.cluster."), kind.prefix().to_owned(), format!("{side}.{}", kind.prefix())]
}

/// One client's keys, without their prefixes. Of `<side>.cluster.*` only the connection keys count.
fn layered(config: &Props, side: Side, kind: ClientKind) -> Props {
    let [cluster, any_side, this_side] = layers(side, kind);
    let mut props = with_prefix(config, &cluster);
    props.retain(|key, _| is_connection_key(key));
    props.extend(with_prefix(config, &any_side));
    props.extend(with_prefix(config, &this_side));
    props
}

/// `None` where its address is missing or its settings are bad, which the connector itself reports.
pub fn target(config: &Props) -> Option<TargetCluster> {
    let connection = |kind| {
        let mut props = layered(config, Side::Target, kind);
        props.retain(|key, _| is_connection_key(key));
        ClientSettings::parse(&props).is_ok().then_some(props)
    };
    let settings = parse(config, Side::Target, ClientKind::Admin, "target-cluster-id").ok()?;
    let admin = connection(ClientKind::Admin)?;
    let [producer, consumer] =
        [ClientKind::Producer, ClientKind::Consumer].map(|kind| connection(kind).unwrap_or_else(|| admin.clone()));
    Some(TargetCluster { key: "target.cluster.bootstrap.servers", settings, producer, consumer, admin })
}

/// The key in `config` from which one client takes its `key`.
pub fn spelling(config: &Props, side: Side, kind: ClientKind, key: &str) -> Option<String> {
    layers(side, kind).into_iter().rev().map(|prefix| prefix + key).find(|key| config.contains_key(key))
}

/// Parses one client's settings. An error names the key as the connector's config spells it.
pub(super) fn parse(config: &Props, side: Side, kind: ClientKind, id: &str) -> Result<ClientSettings, ConfigError> {
    let mut props = layered(config, side, kind);
    let id = props.get("client.id").map_or_else(|| id.to_owned(), |own| format!("{own}|{id}"));
    props.insert("client.id".to_owned(), id);
    ClientSettings::parse(&props).map_err(|error| match spelling(config, side, kind, &error.key) {
        Some(key) => ConfigError::invalid(key, error.value.as_deref(), error.reason),
        None if error.key == "bootstrap.servers" => ConfigError::missing(format!("{side}.cluster.{}", error.key)),
        None => ConfigError::invalid(format!("{side}.cluster.{}", error.key), None, error.reason),
    })
}
