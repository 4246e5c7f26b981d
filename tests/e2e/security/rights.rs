//! The least rights that `docs/reference/security.md` lists, and the ACLs that a mirror copies.

use std::collections::BTreeSet;

use serde_json::json;
use tain_kafka::admin::Operation::{self, *};
use tain_kafka::admin::{Acl, PatternType, Permission, ResourceType};

use super::broker::{PASSWORD, login};
use super::*;
use crate::admin::{client, wait};
use crate::files::{assert_found, check, findings};
use crate::two_way::left_out::assert_explained;
use crate::two_way::same_name;

/// A name that ends in `*` is a prefix.
pub fn allow(user: &str, resource_type: ResourceType, name: &str, operations: &[Operation]) {
    let acl = |operation: &Operation| Acl {
        resource_type,
        resource_name: name.trim_end_matches('*').into(),
        pattern_type: if name.ends_with('*') { PatternType::Prefixed } else { PatternType::Literal },
        principal: format!("User:{user}"),
        host: "*".into(),
        operation: *operation,
        permission: Permission::Allow,
    };
    let acls: Vec<_> = operations.iter().map(acl).collect();
    assert!(wait(client(broker()).create_acls(&acls)).values().all(Result::is_ok));
}

fn as_reader_and_writer(flow: &Flow) -> Properties {
    let [source, target] = ["reader", "writer"].map(|user| login("SASL", "PLAIN", user, PASSWORD));
    flow.settings()
        .with_all(source.iter().map(|(key, value)| (flow.source_key(key), value)))
        .with_all(target.iter().map(|(key, value)| (flow.target_key(key), value)))
        .with(flow.source_key("tain.read.only"), true)
        .with("sync.topic.acls.enabled", false)
}

fn internal_topics(flow: &Flow) -> Vec<String> {
    let source = &flow.source_alias;
    let stems = ["configs", "offsets", "status", "offset-map", "offset-syncs"];
    let named = stems.map(|stem| format!("mm2-{stem}.{source}.internal"));
    named
        .into_iter()
        .chain([format!("mm2-members.{source}-mm2.internal"), format!("{source}.checkpoints.internal")])
        .collect()
}

/// Also makes the internal topics by hand.
fn grant_the_documented_rights(flow: &Flow) {
    allow("reader", ResourceType::Topic, &flow.name("*"), &[Read, DescribeConfigs]);
    allow("reader", ResourceType::Group, &flow.name("*"), &[Describe]);
    let copies = [Create, Write, Read, Alter, DescribeConfigs, AlterConfigs];
    allow("writer", ResourceType::Topic, &flow.remote(&flow.name("*")), &copies);
    allow("writer", ResourceType::Group, &flow.name("*"), &[Read]);
    allow("writer", ResourceType::Group, &format!("{}-mm2", flow.source_alias), &[Describe]);
    for internal in internal_topics(flow) {
        let policy = if internal.starts_with("mm2-members") { "delete" } else { "compact" };
        flow.target.create_topic(&internal, 1, &[("cleanup.policy", policy)]);
        allow("writer", ResourceType::Topic, &internal, &[Read, Write]);
    }
}

fn wait_until_check_finds_nothing(settings: &Properties) {
    wait_for_eq("a clean check", Vec::<String>::new(), || {
        findings(&check("mm2.properties", settings.to_string(), &[]).1)
    });
}

#[test]
fn the_documented_rights_suffice_with_internal_topics_made_by_hand() {
    let flow = Flow::between(broker(), broker());
    let (topic, group) = (flow.topic("least", 1, &[("retention.ms", "987654321")]), flow.name("readers"));
    flow.source.produce(&topic, numbered(0..50, 1));
    flow.source.commit(&group, &topic, &[(0, 20)]);
    grant_the_documented_rights(&flow);
    let settings = as_reader_and_writer(&flow).with("sync.group.offsets.enabled", true);
    wait_until_check_finds_nothing(&settings);

    let tain = Tain.mirror(&settings);
    flow.assert_mirrored(&topic);
    assert_eq!(flow.target.topic_configs(&flow.remote(&topic))["retention.ms"], "987654321");
    wait_for_eq("the group to be synced", [Some(20)], || flow.target.committed(&group, &flow.remote(&topic)));
    assert_eq!(tain.terminate(), 0);
    assert_position_stored(&flow, 49);
}

#[test]
fn exactly_once_needs_its_transactional_ids_and_check_fences_nobody() {
    let flow = Flow::between(broker(), broker());
    let (topic, group) = (flow.topic("once", 1, &[]), format!("{}-mm2", flow.source_alias));
    flow.source.produce(&topic, numbered(0..50, 1));
    grant_the_documented_rights(&flow);
    let settings = as_reader_and_writer(&flow)
        .with(flow.target_key("exactly.once.source.support"), "enabled")
        .with("tasks.max", 1);

    let (code, report) = check("mm2.properties", settings.to_string(), &[]);
    let ids = ["MirrorSourceConnector", "MirrorCheckpointConnector"].map(|name| format!("{group}-{name}-0"));
    for id in ids.into_iter().chain([format!("connect-cluster-{group}")]) {
        assert_found(&report, &["error", &format!("no Write right on transactional id {id},")]);
        allow("writer", ResourceType::TransactionalId, &id, &[Write]);
    }
    assert_eq!(code, 1);
    wait_until_check_finds_nothing(&settings);

    let tain = Tain.mirror(&settings);
    flow.assert_mirrored(&topic);
    wait_until_check_finds_nothing(&settings);
    flow.source.produce(&topic, numbered(50..60, 1));
    flow.assert_mirrored(&topic);
    let epochs: BTreeSet<_> = flow.target.batches(&flow.remote(&topic), 0).iter().map(Batch::producer_epoch).collect();
    assert_eq!(epochs.len(), 1, "the task's id was taken from it");
    assert_eq!(tain.terminate(), 0);
    assert_position_stored(&flow, 59);
}

#[test]
fn a_missing_right_is_named_and_granting_it_is_enough() {
    let flow = Flow::between(broker(), broker());
    let topic = flow.topic("guarded", 1, &[]);
    flow.source.produce(&topic, numbered(0..50, 1));
    allow("reader", ResourceType::Topic, &topic, &[DescribeConfigs, Describe]);
    let writer = login("SASL", "PLAIN", "mirror", PASSWORD);
    let tain = Tain
        .mirror(&as_reader_and_writer(&flow).with_all(writer.iter().map(|(key, value)| (flow.target_key(key), value))));
    tain.wait_for_log(&[&topic, "TOPIC_AUTHORIZATION_FAILED"]);
    allow("reader", ResourceType::Topic, &topic, &[Read]);
    flow.assert_mirrored(&topic);
}

#[test]
fn a_same_name_topic_is_left_out_until_the_opposite_flows_map_may_be_read() {
    let flow = Flow::between(broker(), shared::b());
    let (topic, map) = (flow.topic("orders", 1, &[]), format!("mm2-offset-map.{}.internal", flow.target_alias));
    flow.source.produce(&topic, numbered(0..5, 1));
    flow.source.create_topic(&map, 1, &[("cleanup.policy", "compact")]);
    allow("reader", ResourceType::Topic, &topic, &[Read, DescribeConfigs]);
    allow("reader", ResourceType::Topic, &map, &[Describe]);
    // A map under other aliases may be the opposite flow's too.
    let unrelated = format!("mm2-offset-map.{}.internal", unique("team"));
    flow.source.create_topic(&unrelated, 1, &[("cleanup.policy", "compact")]);
    allow("reader", ResourceType::Topic, &unrelated, &[Describe]);
    let reader = login("SASL", "PLAIN", "reader", PASSWORD);
    let settings = same_name(&flow)
        .with_all(reader.iter().map(|(key, value)| (flow.source_key(key), value)))
        .with(flow.source_key("tain.read.only"), true)
        .with("sync.topic.acls.enabled", false);

    let tain = Tain.mirror(&settings);
    assert_explained(&tain, &flow, &[&topic, &format!("Read on {map}")]);
    assert!(!flow.target.has_topic(&topic));

    allow("reader", ResourceType::Topic, &map, &[Read]);
    tain.wait_for_log(&[&topic, &format!("add {unrelated} to tain.unrelated.topics")]);
    assert_eq!(tain.terminate(), 0);
    assert!(!flow.target.has_topic(&topic));

    tain.rewrite_settings(&settings.with("tain.unrelated.topics", &unrelated));
    tain.start_again();
    assert_same_records(&flow.source.read(&topic), &flow.target.wait_for_records(&topic, 5));
    allow("reader", ResourceType::Topic, &unrelated, &[Read]);
}

#[test]
fn a_same_name_topic_is_left_out_until_java_can_be_ruled_out_on_the_opposite_flow() {
    let flow = Flow::between(broker(), shared::b());
    let (topic, configs) = (flow.topic("orders", 1, &[]), format!("mm2-configs.{}.internal", flow.target_alias));
    flow.source.produce(&topic, numbered(0..5, 1));
    flow.source.create_topic(&configs, 1, &[("cleanup.policy", "compact")]);
    // Another test shows `reader` maps that it may not read, which hold up every same-name topic.
    allow("outsider", ResourceType::Topic, &topic, &[Read, DescribeConfigs]);
    allow("outsider", ResourceType::Topic, &configs, &[Describe]);
    let (reader, group) = (login("SASL", "PLAIN", "outsider", PASSWORD), format!("{}-mm2", flow.target_alias));
    let settings = same_name(&flow)
        .with_all(reader.iter().map(|(key, value)| (flow.source_key(key), value)))
        .with(flow.source_key("tain.read.only"), true)
        .with("sync.topic.acls.enabled", false);

    let tain = Tain.mirror(&settings);

    assert_explained(&tain, &flow, &[&topic, &format!("Describe on the group {group}")]);
    assert!(!flow.target.has_topic(&topic));
    allow("outsider", ResourceType::Group, &group, &[Describe]);
    assert_same_records(&flow.source.read(&topic), &flow.target.wait_for_records(&topic, 5));
}

#[test]
fn copies_that_an_election_may_have_cost_are_made_again_where_the_target_may_not_be_read() {
    let target = Cluster::builder()
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("allow.everyone.if.no.acl.found", true)
        .start();
    let flow = Flow::between(shared::a(), &target);
    let topic = flow.topic("orders", 1, &[]);
    let (remote, tain) = (flow.remote(&topic), Tain.mirror(&flow.settings()));
    for numbers in [0..3, 3..6] {
        flow.source.produce(&topic, numbered(numbers, 1));
        flow.assert_mirrored(&topic);
    }
    assert_eq!(tain.terminate(), 0);
    target.crash_and_cut(&[(&remote, 3)]);
    target.produce(&remote, numbered(6..10, 1));
    let acls = [(All, Permission::Allow), (Read, Permission::Deny)].map(|(operation, permission)| Acl {
        resource_type: ResourceType::Topic,
        resource_name: remote.clone(),
        pattern_type: PatternType::Literal,
        principal: "User:*".into(),
        host: "*".into(),
        operation,
        permission,
    });
    assert!(wait(client(&target).create_acls(&acls)).values().all(Result::is_ok));

    tain.start_again();

    wait_for_eq("the lost copies", [10], || target.end_offsets(&remote));
    assert!(wait(client(&target).delete_acls(&acls)).values().all(Result::is_ok));
    let expected = [numbered(0..3, 1), numbered(6..10, 1), numbered(3..6, 1)].concat();
    let values = |records: &[Record]| Vec::from_iter(records.iter().map(Record::value_text));
    assert_eq!(values(&target.wait_for_records(&remote, 10)), values(&expected));
}

#[test]
fn a_restore_runs_from_a_connectors_json_with_the_documented_rights() {
    let flow = Flow::between(broker(), broker());
    let (cluster, group) = (broker(), flow.name("billing"));
    let [kept, lost] = ["kept", "lost"].map(|stem| flow.topic(stem, 1, &[]));
    [&kept, &lost].into_iter().for_each(|topic| cluster.produce(topic, numbered(0..10, 1)));
    cluster.commit(&group, &kept, &[(0, 4)]);
    let [map, map_home] = [&flow.source_alias, &flow.target_alias].map(|it| format!("mm2-offset-map.{it}.internal"));
    grant_the_documented_rights(&flow);
    allow("reader", ResourceType::Topic, &map_home, &[Read]);
    // The command is `writer` on the source and `reader` on the target, so it borrows none of the mirror's rights.
    allow("reader", ResourceType::Topic, &map, &[Read, Write]);
    allow("reader", ResourceType::Topic, &flow.remote(&flow.name("*")), &[Read, DescribeConfigs]);
    for topics in [flow.name("*"), map_home, format!("mm2-offsets.{}.internal", flow.target_alias)] {
        allow("writer", ResourceType::Topic, &topics, &[Create, Write, Read]);
    }
    allow("writer", ResourceType::Group, &format!("{}-mm2", flow.target_alias), &[Describe]);
    let mut connector = flow.source_connector(json!({"groups": group}));
    let unrestricted = scratch_file("mirror.json", connector.to_string());
    for (side, user) in [("source", "writer"), ("target", "reader")] {
        for (key, value) in login("SASL", "PLAIN", user, PASSWORD).iter() {
            connector[format!("{side}.cluster.{key}")] = json!(value);
        }
    }
    let restricted = scratch_file("mirror.json", connector.to_string());
    let settings = as_reader_and_writer(&flow).with("refresh.topics.interval.seconds", 1);
    let _mirror = Tain.mirror(&settings.with(flow.target_key("offset.flush.interval.ms"), 500));
    run(tain(&["verify", "--timeout", "2m"]).arg(&unrestricted)).success();
    run(tain(&["failover"]).arg(&unrestricted)).success();
    [&kept, &lost].into_iter().for_each(|topic| cluster.produce(&flow.remote(topic), numbered(10..15, 1)));
    cluster.commit(&group, &flow.remote(&kept), &[(0, 12)]);
    cluster.delete_topic(&lost);
    wait_until("the topic to be gone", || !cluster.has_topic(&lost));

    let Output { code, stderr, .. } = run(tain(&["failback", "--restore", "--timeout", "2m"]).arg(&restricted));

    let is_complaint = |line: &str| line.to_lowercase().contains("authoriz") || line.contains("Java refuses");
    assert!(code == 0 && !stderr.lines().any(is_complaint), "{code}: {stderr}");
    assert_eq!(cluster.committed(&group, &kept), [Some(12)]);
    for topic in [&kept, &lost] {
        cluster.produce(topic, numbered(15..16, 1));
        let sent = Sent { count: 16, partitions: 1 };
        sent.assert_copied_exactly(cluster, topic);
        sent.assert_copied_exactly(cluster, &flow.remote(topic));
    }
}

#[test]
fn copied_acls_let_readers_read_and_nobody_write() {
    let flow = Flow::between(broker(), broker());
    let topic = flow.topic("shared", 1, &[]);
    allow("owner", ResourceType::Topic, &topic, &[All]);
    allow("producer", ResourceType::Topic, &topic, &[Write, Describe]);
    let tain = Tain.mirror(&flow.settings().with("sync.topic.acls.interval.seconds", 1));
    wait_for_eq("both ACLs to be copied", 2, || tain.log_lines(&["copied the ACL"]).len());

    let arguments = ["--bootstrap-server", &broker().bootstrap(), "--list", "--topic", &flow.remote(&topic)];
    let listing = Jars::Kafka(Version::V4_3).run("org.apache.kafka.tools.AclCommand", &arguments).success();
    let listed: BTreeSet<_> = listing.lines().map(str::trim).filter(|line| line.starts_with("(principal")).collect();
    let expected = [
        "(principal=User:owner, host=*, operation=READ, permissionType=ALLOW)",
        "(principal=User:producer, host=*, operation=DESCRIBE, permissionType=ALLOW)",
    ];
    assert_eq!(listed, expected.into());
}
