//! With the source dead, `--acls` lets an application write and consume on the target as it did at home.

use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer};
use tain_kafka::admin::Operation::{Read, Write};
use tain_kafka::admin::PatternType::{Literal, Prefixed};
use tain_kafka::admin::ResourceType::{Group, Topic, TransactionalId};
use tain_kafka::admin::{Acl, Permission};

use super::*;
use crate::admin::{client, wait};
use crate::security::broker::{PASSWORD, broker};

#[test]
fn the_rights_of_a_dead_source_are_listed_and_then_granted() {
    let source = Cluster::builder()
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("super.users", "User:ANONYMOUS")
        .start();
    let (flow, target) = (Flow::between(&source, broker()), broker());
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    let copy = flow.remote(&topic);
    source.produce(&topic, numbered(0..10, 1));
    source.commit(&group, &topic, &[(0, 4)]);
    let rules = [
        (Topic, Literal, &topic, Write),
        (Topic, Prefixed, &flow.prefix, Read),
        (Group, Literal, &group, Read),
        (TransactionalId, Literal, &group, Write),
    ];
    let acls = rules.map(|(resource_type, pattern_type, name, operation)| {
        let (resource_name, principal, host) = (name.clone(), "User:reader".into(), "*".into());
        Acl { resource_type, resource_name, pattern_type, principal, host, operation, permission: Permission::Allow }
    });
    assert!(wait(client(&source).create_acls(&acls)).values().all(Result::is_ok));
    let settings = brisk(&flow).with("sync.topic.acls.interval.seconds", 1);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    wait_until_stored(&flow, &group);
    let is_acl = |record: &&Record| record.key_text().starts_with(r#"{"acl""#);
    target.read_until(&map_topic(&flow), "the ACLs", |records| records.iter().filter(is_acl).count() == 4);
    eventually("the flow to be ready, with a word of the ACLs", || match operator.run("ready", &[]) {
        Output { code: 0, stdout, .. } if stdout.contains("fail over with --acls") => Ok(()),
        output => Err(output.stdout),
    });
    source.broker(0).kill();

    let (listener, authority) = (target.listener("SASL"), pki::path("ca.crt"));
    let login = [
        ("bootstrap.servers", listener.as_str()),
        ("security.protocol", "SASL_SSL"),
        ("ssl.ca.location", authority.as_str()),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.username", "reader"),
        ("sasl.password", PASSWORD),
    ];
    let consumer = target.consumer(&group, &login);
    consumer.subscribe(&[&copy]).unwrap();
    eventually("the application to be locked out", || match consumer.poll(Duration::from_millis(100)) {
        Some(Err(error)) if error.to_string().contains("AuthorizationFailed") => Ok(()),
        other => Err(format!("{:?}", other.map(Result::err))),
    });
    drop(consumer);

    let report = operator.json("failover", &["--groups", &group, "--dry-run", "--acls"], 0);
    assert_eq!(
        column(&report["acls"]["missing"], "operation"),
        json!(["read", "read", "write"]),
        "the mirror still writes"
    );
    let write = format!("Allow Write on Topic {copy} for User:reader at *");
    operator.says("failover", &["--dry-run"], 0, &["--acls grants them", &write]);
    let report = operator.json("failover", &["--acls"], 0);
    assert_eq!(column(&report["acls"]["granted"], "resource_name"), json!([copy, copy, group, group]));

    wait_for_eq("the rights to be in force", json!([]), || {
        operator.json("failover", &["--acls", "--dry-run"], 0)["acls"]["missing"].clone()
    });
    let producer = target.producer(&[&login[..], &[("transactional.id", &group)]].concat());
    producer.begin();
    producer.send(&copy, numbered(10..12, 1));
    producer.commit();
    let consumer = target.consumer(&group, &login);
    consumer.subscribe(&[&copy]).unwrap();
    let mut read = Vec::new();
    wait_until("the application to read", || {
        read.extend(consumer.poll(Duration::from_millis(100)).and_then(Result::ok).map(|it| Record::from(&it)));
        read.len() == 8
    });
    assert_each_once(&read, 4..12);
    consumer.commit_consumer_state(CommitMode::Sync).unwrap();
}
