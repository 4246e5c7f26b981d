//! The lag exporter, with the MM2 Lag Exporter's names for the security keys.

use serde_json::json;
use tain_kafka::admin::{Acl, Operation, PatternType, Permission, ResourceType};

use super::broker::{PASSWORD, PLAIN_MODULE, login};
use super::*;
use crate::admin::{client, wait};

fn rule_for_reader(permission: Permission, operation: Operation, resource_type: ResourceType, name: &str) {
    let (resource_name, principal, host) = (name.into(), "User:reader".to_owned(), "*".into());
    let pattern_type = PatternType::Literal;
    let acl = Acl { resource_type, resource_name, pattern_type, principal, host, operation, permission };
    assert!(wait(client(broker()).create_acls(&[acl])).values().all(Result::is_ok));
}

#[test]
fn lag_is_read_through_a_login_and_a_lost_right_is_a_failure() {
    let flow = Flow::between(broker(), broker());
    let (orders, offsets, port) = (flow.topic("orders", 1, &[]), flow.topic("offsets", 1, &[]), free_port());
    flow.source.produce(&orders, numbered(0..10, 1));
    let key = json!(["c", flow.source_partition(&orders, 0)]).to_string();
    flow.source.produce(&offsets, [Record::new(r#"{"offset":3}"#).with_key(key)]);
    let group = flow.name("lag");
    for (kind, name) in [(ResourceType::Topic, &orders), (ResourceType::Topic, &offsets), (ResourceType::Group, &group)]
    {
        rule_for_reader(Permission::Allow, Operation::All, kind, name);
    }
    let side = [
        ("consumer.groupid", group),
        ("cluster.bootstrap.servers", broker().listener("SASL")),
        ("cluster.alias", flow.source_alias.clone()),
        ("security.protocol", "SSL_SASL".to_owned()),
        ("ssl.truststore.type", "PEM".to_owned()),
        ("truststore.path", pki::path("ca.crt")),
        ("sasl.mechanism", "PLAIN".to_owned()),
        ("sasl.Jaas.config", format!("{PLAIN_MODULE} required username=reader password=\"${{LOGIN}}\";")),
    ];
    let sides = ["source", "target"].map(|name| side.clone().map(|(key, value)| (format!("{name}.{key}"), value)));
    let file = (Properties::new().with_all(sides.concat()).with("consumer.ssl.enabled", true))
        .with("connect.offset.topic", &offsets)
        .with("server.address", "127.0.0.1")
        .with("server.port", port);
    let mut command = tain(&["lag-exporter"]);
    command
        .arg(scratch_file("application.properties", file.to_string()))
        .env("LOGIN", PASSWORD)
        .env("TAIN_LOG", "debug");
    let exporter = Process::start("the lag exporter", command);

    let worker = Tain.worker(&steady_worker_settings(broker()));
    let mut config = flow.source_connector(json!({}));
    for (key, value) in login("SASL", "PLAIN", "reader", PASSWORD).iter() {
        config[format!("source.cluster.{key}")] = value.into();
    }
    let request = json!({"name": "c", "config": config, "initial_state": "STOPPED"});
    wait_until("the connector", || worker.http().post("/connectors", &request).status == 201);

    let watchers = [(Http::new(format!("http://127.0.0.1:{port}")), 6), (worker.http(), 10)];
    let lag_of = |http: &Http, topic: &str| {
        http.poll("/lag").unwrap_or_default()["connector"]["c"]["topics"][topic]["partitions"]["0"]["lag"].clone()
    };
    let lag = |http: &Http| lag_of(http, &orders);
    watchers.iter().for_each(|(http, expected)| wait_for_eq("the lag", *expected, || lag(http)));

    // Without Read, the marker that ends this topic passes for a record.
    let ledger = flow.topic("ledger", 1, &[]);
    let producer = flow.source.producer(&[("transactional.id", &unique("ledger"))]);
    producer.begin();
    producer.send(&ledger, numbered(0..2, 1));
    producer.commit();
    rule_for_reader(Permission::Allow, Operation::Describe, ResourceType::Topic, &ledger);
    let key = json!(["c", flow.source_partition(&ledger, 0)]).to_string();
    flow.source.produce(&offsets, [Record::new(r#"{"offset":1}"#).with_key(key)]);
    let ledger_lag = || lag_of(&watchers[0].0, &ledger);
    wait_for_eq("the marker to count", 1, ledger_lag);
    exporter.wait_for_log(&[&format!("read {ledger}-0"), "TOPIC_AUTHORIZATION_FAILED"]);
    rule_for_reader(Permission::Allow, Operation::Read, ResourceType::Topic, &ledger);
    wait_for_eq("the marker to be seen", 0, ledger_lag);

    rule_for_reader(Permission::Deny, Operation::All, ResourceType::Topic, &orders);
    for (http, expected) in &watchers {
        wait_until("the refusal", || {
            let status = http.poll("/source-consumer/status").unwrap_or_default();
            status["ERROR"]
                .as_str()
                .is_some_and(|it| it.contains("leader") && it.contains("TOPIC_AUTHORIZATION_FAILED"))
        });
        assert_eq!(lag(http), *expected);
    }
    assert_no_secret(&exporter.log());
}
