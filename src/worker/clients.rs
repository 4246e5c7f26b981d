//! Which of a worker's and a connector's settings reach the clients that act for the connector.

use tain_connector::config::{ConfigError, Kind, Setting, with_prefix};
use tain_connector::{Props, TargetCluster};
use tain_kafka::ClientSettings;
use tain_kafka::settings::is_connection_key;

use super::cluster_identity::same_addresses;
use super::connector_keys::{CLASS, NAME};
use super::settings::{BOOTSTRAP_SERVERS, WorkerSettings};
use crate::plugins;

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

pub const OVERRIDDEN_SERVERS: &str = "producer.override.bootstrap.servers";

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

/// The cluster that the connector names for its tasks, if it does.
pub(super) fn target_of(connector: &Props) -> Option<TargetCluster> {
    plugins::find(connector.get(CLASS.key())?)?.target(connector)
}

/// Whose addresses and security keys the clients start from. The two are never mixed, or one cluster's password
/// would be shown to the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Login {
    OfWorker,
    OfTarget,
}

impl Login {
    /// The worker's, if the addresses alone show that it is for the cluster that the tasks write to.
    pub fn by_addresses(worker: &WorkerSettings, connector: &Props) -> Self {
        let Some(target) = target_of(connector) else { return Self::OfWorker };
        let wanted = match connector.get(OVERRIDDEN_SERVERS) {
            Some(servers) => parse(&Props::from([(BOOTSTRAP_SERVERS.key().to_owned(), servers.clone())])).ok(),
            None => Some(target.settings),
        };
        match workers_producer(worker, connector).zip(wanted) {
            Some((ours, wanted)) if same_addresses(&ours, &wanted) => Self::OfWorker,
            _ => Self::OfTarget,
        }
    }

    /// The worker's producer, if its addresses are not the target's and may still lead there.
    pub fn worth_asking(worker: &WorkerSettings, connector: &Props) -> Option<ClientSettings> {
        let is_open =
            !connector.contains_key(OVERRIDDEN_SERVERS) && Self::by_addresses(worker, connector) == Self::OfTarget;
        workers_producer(worker, connector).filter(|_| is_open)
    }
}

/// `None` if the worker's cluster is secured, and nothing gives the producer a way in.
fn workers_producer(worker: &WorkerSettings, connector: &Props) -> Option<ClientSettings> {
    let is_secured = worker.client.tls.is_some() || worker.client.sasl.is_some();
    let is_stated =
        ["producer.security.protocol", "producer.bootstrap.servers"].iter().any(|key| worker.props.contains_key(*key))
            || connector.contains_key("producer.override.security.protocol");
    parse(&inherited(&worker.props, "producer", "target-cluster-id".to_owned()))
        .ok()
        .filter(|_| is_stated || !is_secured)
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
    /// As far as can be told without asking a cluster. A worker goes by its `route`.
    pub fn parse(worker: &WorkerSettings, connector: &Props) -> Result<Self, ConfigError> {
        Self::for_task(worker, connector, Login::by_addresses(worker, connector), None)
    }

    /// On a worker that is not on the connector's target, and sets nothing for its clients.
    pub fn without_worker(connector: &Props) -> Result<Self, ConfigError> {
        Self::layer(&Props::new(), connector, Login::OfTarget, None)
    }

    pub(super) fn for_task(
        worker: &WorkerSettings,
        connector: &Props,
        login: Login,
        task: Option<u32>,
    ) -> Result<Self, ConfigError> {
        Self::layer(&worker.props, connector, login, task)
    }

    fn layer(worker: &Props, connector: &Props, login: Login, task: Option<u32>) -> Result<Self, ConfigError> {
        let name = connector.get(NAME.key()).map_or("", String::as_str);
        let target = target_of(connector).filter(|_| login == Login::OfTarget);
        let client = |kind: &str, of_target: fn(&TargetCluster) -> &Props| {
            let prefix = format!("{kind}.override.");
            let id = format!("connector-{kind}-{name}{}", task.map(|index| format!("-{index}")).unwrap_or_default());
            let mut props = inherited(worker, kind, id);
            if let Some(target) = &target {
                props.retain(|key, _| !is_connection_key(key));
                props.extend(of_target(target).clone());
            }
            props.extend(with_prefix(connector, &prefix));
            parse(&props).map_err(|error| error.under(&prefix))
        };
        let producer = client("producer", |target| &target.producer)?;
        // Java would look for the topics on one cluster and write them on another.
        let beside_producer = |other| if same_addresses(&other, &producer) { other } else { producer.clone() };
        let consumer = beside_producer(client("consumer", |target| &target.consumer)?);
        Ok(Self { consumer, admin: beside_producer(client("admin", |target| &target.admin)?), producer })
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
    fn the_workers_login_goes_only_to_the_workers_addresses() {
        let secured = |prefix: &str| format!("{prefix}security.protocol=SSL {prefix}ssl.truststore.location=/{prefix}");
        let own = format!("bootstrap.servers=w:1 producer.acks=1 {}", secured(""));
        let with_login = format!("{own} {} {}", secured("producer."), secured("consumer."));
        let tls = |prefix| {
            parse(&with_prefix(&props(&format!("{prefix}bootstrap.servers=x:1 {}", secured(prefix))), prefix))
                .unwrap()
                .tls
        };
        for (worker_keys, keys, servers, expected) in [
            (&with_login, "target.cluster.bootstrap.servers=w:1", "w:1", tls("producer.")),
            (&with_login, "target.cluster.bootstrap.servers=b:1", "b:1", tls("target.cluster.")),
            (
                &with_login,
                "target.cluster.bootstrap.servers=w:1 producer.override.bootstrap.servers=c:1",
                "c:1",
                tls("target.cluster."),
            ),
            (&own, "target.cluster.bootstrap.servers=w:1", "w:1", tls("target.cluster.")),
        ] {
            let connector = props(&format!("connector.class=MirrorHeartbeat {} {keys}", secured("target.cluster.")));
            let ConnectorClients { producer, consumer, admin } =
                ConnectorClients::parse(&worker(worker_keys).unwrap(), &connector).unwrap();
            assert_eq!((&producer.tls, producer.producer.acks), (&expected, 1), "{keys}");
            for client in [producer, consumer, admin] {
                assert!(
                    client.bootstrap_servers == [servers] && (servers == "w:1" || client.tls == expected),
                    "{keys}"
                );
            }
        }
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
