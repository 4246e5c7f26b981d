//! Tries a cluster with settings that no connector runs on yet, for `tain check` and for a preview. It writes nothing.

use std::time::Duration;

use futures::future::join_all;
use tain_connector::Props;
use tain_connector::config::split_list;
use tain_kafka::{Client, ClientSettings, Error, ErrorCode, Metadata};
use tain_mirror::flow::check_topic_name;
use tain_mirror::state::map::MapTopic;
use tain_mirror::topics::remedy_for;

/// For each question, so that a silent broker cannot hold up the answer for long.
const PATIENCE: Duration = Duration::from_secs(15);

pub async fn in_time<T>(place: &str, call: impl Future<Output = T>) -> Result<T, String> {
    let silent = |_| format!("{place} did not answer within {} s", PATIENCE.as_secs());
    tokio::time::timeout(PATIENCE, call).await.map_err(silent)
}

pub async fn patiently<T>(place: &str, call: impl Future<Output = tain_kafka::Result<T>>) -> Result<T, String> {
    in_time(place, call).await?.map_err(|error| error.to_string())
}

pub fn place_of(client: &Client) -> String {
    format!("{} ({})", client.alias(), client.settings().bootstrap_servers.join(","))
}

/// Tries the address that each broker advertises, and says why for each that fails.
pub async fn failing_brokers(client: &Client, metadata: &Metadata) -> Vec<String> {
    let attempts = metadata.brokers.iter().map(|(id, broker)| async move {
        let cause = patiently(&broker.address(), client.connection(*id)).await.err()?;
        Some(format!("broker {id} of {} advertises {}, which fails: {cause}", client.alias(), broker.address()))
    });
    join_all(attempts).await.into_iter().flatten().collect()
}

/// Whether two clients differ only in their names and their tuning.
pub fn same_login(one: &ClientSettings, other: &ClientSettings) -> bool {
    let mut other = other.clone();
    (other.client_id, other.consumer, other.producer) =
        (one.client_id.clone(), one.consumer.clone(), one.producer.clone());
    *one == other
}

/// The plain names in the connector's `topics` that the source does not list. It leaves out what we may not describe.
pub fn unlisted_names<'a>(connector: &'a Props, source: &Metadata) -> Vec<&'a str> {
    let entries = split_list(connector.get("topics").map_or("", String::as_str));
    entries.filter(|entry| check_topic_name(entry).is_ok() && !source.topics.contains_key(*entry)).collect()
}

/// `None` if the target lists no such topic, or it cannot be read.
pub async fn read_map(target: &Client, listing: &Metadata, topic: &str) -> Option<MapTopic> {
    let map = listing.topics.contains_key(topic).then(|| MapTopic::follow(target.clone(), topic))?;
    map.catch_up().await.ok().map(|()| map)
}

/// In words that the topics with one cause share.
pub fn why_not_created(error: &Error, topic: &str, cluster: &Metadata) -> String {
    match error {
        Error::Refused { code, .. } if code.is_authorization() => "the Create right is missing".to_owned(),
        Error::Refused { code, detail, .. } => {
            let said =
                detail.as_ref().map(|detail| format!(" ({})", detail.replace(topic, "TOPIC"))).unwrap_or_default();
            if *code == ErrorCode::INVALID_REPLICATION_FACTOR && said.contains("broker") {
                return format!("the replication factor is above the number of brokers, {}", cluster.brokers.len());
            }
            let of_worker = "for a worker's topic see offset.storage.partitions, status.storage.partitions and the replication factors";
            let is_workers = ["mm2-offsets.", "mm2-status.", "mm2-configs."].iter().any(|it| topic.starts_with(it));
            let remedy = remedy_for(error).map(|remedy| if is_workers { of_worker } else { remedy });
            format!("{code}{said}{}", remedy.map(|remedy| format!("; {remedy}")).unwrap_or_default())
        }
        other => other.to_string(),
    }
}
