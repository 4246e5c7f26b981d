//! Copies go to the cluster that the connector names, wherever its worker keeps its own topics.

use serde_json::{Value, json};

use super::*;
use crate::files::{assert_found, check};
use crate::security::broker::{PASSWORD, broker, login};

const IDENTITY: &str = "org.apache.kafka.connect.mirror.IdentityReplicationPolicy";
const OVERRIDE: &str = "producer.override.bootstrap.servers";

fn create(worker: &Worker, name: &str, config: &Value) {
    eventually("the connector to be stored", || {
        match worker.http().put(&format!("/connectors/{name}/config"), config) {
            reply if reply.status == 201 => Ok(()),
            reply => Err(reply.text),
        }
    });
}

/// Runs all three connectors of `flow` under the identity policy, on a worker that keeps its topics on `home`.
fn assert_all_reaches_the_target(flow: &Flow, home: &Cluster, settings: &Properties, keys: &Value) {
    let (topic, beats, group) = (filled_topic(flow, "orders"), flow.name("beats"), flow.name("billing"));
    flow.target.create_topic(&beats, 1, &[]);
    flow.source.commit(&group, &topic, &[(0, 4)]);
    let worker = Tain.worker(&settings.clone().with("offset.flush.interval.ms", 200));
    let mut keys = keys.clone();
    (keys["replication.policy.class"], keys["topics"]) = (IDENTITY.into(), topic.clone().into());
    (keys["groups"], keys["emit.checkpoints.interval.seconds"]) = (group.into(), "1".into());
    create(&worker, "source", &flow.source_connector(keys.clone()));
    create(&worker, "heartbeat", &flow.heartbeat_connector(&beats, keys.clone()));
    keys["connector.class"] = "MirrorCheckpointConnector".into();
    create(&worker, "checkpoint", &flow.source_connector(keys));

    let checkpoints = format!("{}.checkpoints.internal", flow.source_alias);
    flow.target.wait_for_records(&topic, 10);
    flow.target.wait_for_records(&beats, 1);
    flow.target.wait_for_records(&checkpoints, 1);
    let position = json!([{ "partition": flow.source_partition(&topic, 0), "offset": { "offset": 9 } }]);
    wait_for_eq("the position", position, || worker.http().get("/connectors/source/offsets").json()["offsets"].take());

    assert_eq!(worker.terminate(), 0);
    assert_eq!(flow.source.end_offsets(&topic), [10]);
    assert_same_records(&flow.source.read(&topic), &flow.target.read(&topic));
    assert!(!home.has_topic(&beats) && !home.has_topic(&checkpoints));
}

#[test]
fn a_worker_on_the_source_writes_to_the_target_even_if_both_have_one_cluster_id() {
    let target = Cluster::builder().cluster_id(&shared::a().cluster_id()).start();
    let flow = Flow::between(shared::a(), &target);
    assert_all_reaches_the_target(&flow, flow.source, &steady_worker_settings(flow.source), &json!({}));
}

#[test]
fn a_worker_on_a_third_cluster_writes_exactly_once_to_the_target_without_its_own_login() {
    let flow = Flow::shared();
    let own = login("SASL", "PLAIN", "mirror", PASSWORD);
    let clients = ["", "producer.", "consumer."];
    let logins =
        clients.iter().flat_map(|client| own.iter().map(move |(key, value)| (format!("{client}{key}"), value)));
    let settings = steady_worker_settings(broker()).with_all(logins).with("exactly.once.source.support", "enabled");

    assert_all_reaches_the_target(&flow, broker(), &settings, &json!({}));

    assert!(flow.target.batches(&flow.name("orders"), 0)[0].is_transactional());
}

#[test]
fn a_worker_on_the_source_logs_in_to_the_target_as_the_connector_says() {
    let flow = Flow::between(shared::a(), broker());
    let keys = login("SASL", "PLAIN", "mirror", PASSWORD);
    let keys = Value::from_iter(keys.iter().map(|(key, value)| (format!("target.cluster.{key}"), value)));
    assert_all_reaches_the_target(&flow, flow.source, &steady_worker_settings(flow.source), &keys);
}

#[test]
fn a_worker_on_the_target_keeps_its_own_producer_where_the_connector_knows_other_addresses() {
    let flow = Flow::shared();
    let (topic, proxy) = (filled_topic(&flow, "orders"), Proxy::to_cluster(flow.target));
    // Records that took the connector's addresses would never be acknowledged, and so never committed.
    let through_proxy = proxy.swallow_response(PRODUCE, "value-9");
    let worker = Tain.worker(&steady_worker_settings(flow.target).with("exactly.once.source.support", "enabled"));
    create(&worker, "c", &flow.source_connector(json!({ "target.cluster.bootstrap.servers": proxy.bootstrap() })));

    flow.assert_mirrored(&topic);
    assert_eq!(through_proxy.count(), 0);
}

#[test]
fn an_override_that_leads_elsewhere_and_a_topic_that_is_its_own_copy_are_refused() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow, "orders");
    let worker = Tain.worker(&steady_worker_settings(flow.source));
    let http = worker.http();
    let astray = flow.source_connector(json!({ "name": "c", OVERRIDE: flow.source.bootstrap() }));
    let circular = json!({ "name": "c", "replication.policy.class": IDENTITY, "target.cluster.bootstrap.servers": flow.source.bootstrap() });
    for (config, reason) in [(&astray, "another cluster than"), (&flow.source_connector(circular), "its own copy")] {
        let validated = http.put("/connector-plugins/MirrorSource/config/validate", config);
        assert!(validated.expect(200)["error_count"] == 1 && validated.text.contains(reason), "{}", validated.text);
        assert!(http.put("/connectors/c/config", config).expect(400)["message"].as_str().unwrap().contains(reason));
        assert_found(&check("connector.json", config.to_string(), &[]).1, &["error", reason]);
    }

    // Validation cannot see where an address leads that does not answer, so the task looks again.
    let proxy = Proxy::to_cluster(flow.source);
    proxy.cut();
    create(&worker, "late", &flow.source_connector(json!({ OVERRIDE: proxy.bootstrap() })));
    worker.wait_for_log(&["cannot tell which cluster"]);
    proxy.heal();
    wait_for_states(&http, "late", &["RUNNING", "FAILED"]);
    assert!(http.get("/connectors/late/status").text.contains("another cluster than"));
    assert!(!flow.source.has_topic(&flow.remote(&topic)));
}

#[test]
fn a_worker_on_the_source_does_not_copy_its_own_topics() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow, "orders");
    let stores = ["config", "offset", "status"].map(|store| (format!("{store}.storage.topic"), flow.name(store)));
    let worker = Tain.worker(&steady_worker_settings(flow.source).with_all(stores.clone()));
    create(&worker, "c", &flow.source_connector(json!({})));

    flow.assert_mirrored(&topic);
    for (_, store) in stores {
        worker.wait_for_log(&[&store, "left out", "topics.exclude"]);
        assert!(!flow.target.has_topic(&flow.remote(&store)));
    }
}

#[test]
fn within_one_cluster_no_transform_routes_records_to_a_topic_that_the_flow_reads() {
    let flow = Flow::between(shared::a(), shared::a());
    let (looping, plain) = (filled_topic(&flow, "orders"), filled_topic(&flow, "plain"));
    let keys = [
        ("predicates", "dead"),
        ("predicates.dead.type", "RecordIsTombstone"),
        ("transforms", "home"),
        ("transforms.home.type", "RegexRouter"),
        ("transforms.home.regex", "[^.]*[.](.*orders)"),
        ("transforms.home.replacement", "$1"),
        ("transforms.home.predicate", "dead"),
        ("transforms.home.negate", "true"),
    ];
    let tain = Tain.mirror(&flow.settings().with_all(keys.map(|(key, value)| (flow.key(key), value))));

    tain.wait_for_log(&["left out", &format!("may route its records to {looping}")]);
    flow.assert_mirrored(&plain);
    assert_eq!(flow.source.end_offsets(&looping), [10]);
}
