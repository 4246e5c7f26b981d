//! Which of a worker's and a connector's settings reach the clients that act for the connector.

use std::collections::BTreeSet;

use tain_connector::Props;
use tain_connector::config::{ConfigError, Kind, Setting, with_prefix};
use tain_kafka::ClientSettings;

use super::connector_keys::NAME;
use super::settings::{BOOTSTRAP_SERVERS, WorkerSettings};

pub(super) const POLICY: Setting<String> = Setting::new(
    "connector.client.config.override.policy",
    "All",
    "Which `producer.override.*`, `consumer.override.*` and `admin.override.*` keys a connector may set: \
     `All`, `None`, `Principal` (those for logging in) or `Allowlist`.",
)
.kind(Kind::Class);
pub(super) const ALLOWLIST: Setting<Vec<String>> = Setting::new(
    "connector.client.config.override.allowlist",
    "",
    "The keys that the `Allowlist` policy permits, without their prefixes.",
);

const KINDS: [&str; 3] = ["producer", "consumer", "admin"];

pub(super) enum OverridePolicy {
    All,
    Only(Vec<String>),
}

impl OverridePolicy {
    pub fn parse(worker: &Props) -> Result<Self, ConfigError> {
        let class = POLICY.get(worker)?;
        let simple = class.strip_prefix("org.apache.kafka.connect.connector.policy.").unwrap_or(&class);
        match simple.strip_suffix("ConnectorClientConfigOverridePolicy").unwrap_or(simple) {
            "All" => Ok(Self::All),
            "None" => Ok(Self::Only(Vec::new())),
            "Principal" => {
                Ok(Self::Only(["security.protocol", "sasl.mechanism", "sasl.jaas.config"].map(Into::into).into()))
            }
            "Allowlist" => Ok(Self::Only(ALLOWLIST.get(worker)?)),
            _ => Err(ConfigError::invalid(POLICY.key(), Some(&class), "Tain has All, None, Principal and Allowlist")),
        }
    }

    /// An error for each override in `connector` that the policy does not permit.
    pub fn refusals(&self, connector: &Props) -> Vec<ConfigError> {
        let Self::Only(permitted) = self else { return Vec::new() };
        let reason = format!("The worker's {} does not allow this key to be overridden", POLICY.key());
        let refused = |key: &&String| overridden(key).is_some_and(|key| !permitted.iter().any(|known| known == key));
        connector.keys().filter(refused).map(|key| ConfigError::invalid(key, None, &reason)).collect()
    }
}

/// The client's own key, if `key` is an override.
pub(super) fn overridden(key: &str) -> Option<&str> {
    KINDS.iter().find_map(|kind| key.strip_prefix(kind)?.strip_prefix(".override."))
}

/// All three reach the cluster that the connector's tasks write to.
pub struct ConnectorClients {
    pub producer: ClientSettings,
    /// Reads the connector's own offsets topic.
    pub consumer: ClientSettings,
    /// Creates topics.
    pub admin: ClientSettings,
}

impl ConnectorClients {
    pub fn parse(worker: &WorkerSettings, connector: &Props) -> Result<Self, ConfigError> {
        Self::for_task(worker, connector, None)
    }

    pub(super) fn for_task(worker: &WorkerSettings, connector: &Props, task: Option<u32>) -> Result<Self, ConfigError> {
        let name = connector.get(NAME.key()).map_or("", String::as_str);
        let client = |kind: &str| {
            let prefix = format!("{kind}.override.");
            let id = format!("connector-{kind}-{name}{}", task.map(|index| format!("-{index}")).unwrap_or_default());
            let mut props = inherited(&worker.props, kind, id);
            props.extend(with_prefix(connector, &prefix));
            parse(&props).map_err(|error| error.under(&prefix))
        };
        let producer = client("producer")?;
        // Java would look for the topics on one cluster and write them on another.
        let beside_producer = |other| if same_cluster(&other, &producer) { other } else { producer.clone() };
        Ok(Self { consumer: beside_producer(client("consumer")?), admin: beside_producer(client("admin")?), producer })
    }

    /// Checks the worker's `producer.*`, `consumer.*` and `admin.*` keys.
    pub(super) fn check_worker(worker: &WorkerSettings) -> Result<(), ConfigError> {
        for kind in KINDS {
            parse(&inherited(&worker.props, kind, kind.to_owned()))
                .map_err(|error| error.under(&format!("{kind}.")))?;
        }
        Ok(())
    }
}

/// As in Java, only the admin client takes the worker's unprefixed security settings.
fn inherited(worker: &Props, kind: &str, client_id: String) -> Props {
    let mut props = worker.clone();
    props.retain(|key, _| kind == "admin" || key == BOOTSTRAP_SERVERS.key());
    props.insert("client.id".to_owned(), client_id);
    props.extend(with_prefix(worker, &format!("{kind}.")));
    props
}

pub(super) fn parse(props: &Props) -> Result<ClientSettings, ConfigError> {
    ClientSettings::parse(props).map_err(|error| ConfigError::invalid(error.key, error.value.as_deref(), error.reason))
}

pub(super) fn same_cluster(one: &ClientSettings, other: &ClientSettings) -> bool {
    BTreeSet::from_iter(&one.bootstrap_servers) == BTreeSet::from_iter(&other.bootstrap_servers)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::settings::tests::{props, worker};
    use super::*;

    #[test]
    fn an_override_beats_the_workers_prefixed_key_and_unprefixed_ones_reach_only_the_admin() {
        let worker = worker("request.timeout.ms=1000 producer.client.id=w producer.acks=1").unwrap();
        let clients = ConnectorClients::parse(&worker, &props("producer.override.client.id=c")).unwrap();
        assert_eq!((clients.producer.client_id.as_str(), clients.producer.producer.acks), ("c", 1));
        assert_eq!(clients.producer.request_timeout, Duration::from_secs(30));
        assert_eq!(clients.admin.request_timeout, Duration::from_secs(1));
    }

    #[test]
    fn every_client_follows_the_producer_to_another_cluster() {
        let connector = props("producer.override.bootstrap.servers=elsewhere:1");
        let clients = ConnectorClients::parse(&worker("").unwrap(), &connector).unwrap();
        assert_eq!([clients.admin.bootstrap_servers, clients.consumer.bootstrap_servers], [["elsewhere:1"]; 2]);
    }

    #[test]
    fn a_policy_refuses_what_it_does_not_list() {
        let connector = props("producer.override.acks=1 admin.override.sasl.mechanism=PLAIN producer.acks=1");
        let refused = |policy: &str| {
            let worker = props(&format!("{}={policy} {}=acks", POLICY.key(), ALLOWLIST.key()));
            let refusals = OverridePolicy::parse(&worker).unwrap().refusals(&connector);
            refusals.into_iter().map(|error| error.key).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(refused("All"), "");
        assert_eq!(refused("None"), "admin.override.sasl.mechanism producer.override.acks");
        assert_eq!(refused("PrincipalConnectorClientConfigOverridePolicy"), "producer.override.acks");
        assert_eq!(refused("Allowlist"), "admin.override.sasl.mechanism");
    }
}
