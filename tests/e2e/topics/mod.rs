//! Which topics are mirrored, under which names, and in what shape.

mod acls;
mod configs;
mod durability;
mod hubs;
mod naming;
mod retirement;
mod revocation;
mod selection;
mod topologies;

use crate::support::*;

const IDENTITY: &str = "org.apache.kafka.connect.mirror.IdentityReplicationPolicy";

/// The flow's settings, with discovery and config sync every second.
fn eager(flow: &Flow) -> Properties {
    flow.settings().with("refresh.topics.interval.seconds", 1).with("sync.topic.configs.interval.seconds", 1)
}

/// A source topic with a few records.
fn filled(flow: &Flow, stem: &str, partitions: usize) -> String {
    let topic = flow.topic(stem, partitions, &[]);
    flow.source.produce(&topic, numbered(0..2 * partitions, partitions));
    topic
}

/// The topics on `cluster` that hold the flow's prefix, with the prefix taken out.
fn own_topics(flow: &Flow, cluster: &Cluster) -> Vec<String> {
    let ours = cluster.topics().into_iter().filter(|topic| topic.contains(&flow.prefix) && !topic.starts_with("mm2-"));
    ours.map(|topic| topic.replace(&flow.prefix, "")).collect()
}

/// The standing problems of the flow at the API's root, each as `subject: kind`.
fn problems(tain: &Worker) -> Vec<String> {
    let reports = wait_for("the API to answer", || tain.http().poll("/tain/v1/connectors"));
    let instances = reports["instances"].as_array().unwrap().iter();
    let problems = instances.flat_map(|instance| instance["problems"].as_array().unwrap());
    problems.map(|it| format!("{}: {}", it["subject"].as_str().unwrap(), it["kind"].as_str().unwrap())).collect()
}
