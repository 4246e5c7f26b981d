//! The configs and the replicas of copies.

use std::collections::BTreeMap;

use super::*;

const UNBOUNDED: &str = "9223372036854775807";

fn configs(entries: &[(&str, &str)]) -> BTreeMap<String, String> {
    entries.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

#[test]
fn a_copy_starts_with_its_sources_configs_even_with_sync_off() {
    let flow = Flow::shared();
    let copied = [("cleanup.policy", "compact"), ("max.message.bytes", "5000000")];
    let kept_back = [("min.insync.replicas", "1"), ("message.timestamp.before.max.ms", "86400000")];
    let topic = flow.topic("orders", 2, &[copied, kept_back].concat());
    flow.source.produce(&topic, numbered(0..4, 2));

    let _tain = Tain.mirror(&eager(&flow).with("sync.topic.configs.enabled", false));

    flow.assert_mirrored(&topic);
    flow.source.set_topic_config(&topic, "retention.ms", Some("86400000"));
    flow.assert_mirrored(&filled(&flow, "later", 1));
    let inherited = [
        ("retention.ms", "-1"),
        ("retention.bytes", "-1"),
        ("delete.retention.ms", "86400000"),
        ("min.compaction.lag.ms", "0"),
        ("message.timestamp.type", "CreateTime"),
    ];
    let bounds = [("message.timestamp.before.max.ms", UNBOUNDED), ("message.timestamp.after.max.ms", UNBOUNDED)];
    assert_eq!(
        flow.target.topic_configs(&flow.remote(&topic)),
        configs(&[copied, bounds].concat()).into_iter().chain(configs(&inherited)).collect()
    );
}

#[test]
fn config_sync_sends_what_differs_and_never_lowers_the_size_limit() {
    let flow = Flow::shared();
    let topic = flow.topic(
        "orders",
        1,
        &[
            ("retention.ms", "86400000"),
            ("segment.ms", "3600000"),
            ("flush.ms", "9000"),
            ("max.message.bytes", "3000000"),
        ],
    );
    let copy = flow.remote(&topic);
    let on_target = [("flush.ms", "5000"), ("max.message.bytes", "3000000")];
    flow.target.create_topic(&copy, 1, &on_target);
    let wait_for_configs = |expected: &[(&str, &str)]| {
        wait_for_eq("the copy's configs", configs(expected), || flow.target.topic_configs(&copy));
    };

    let tain = Tain.mirror(&eager(&flow).with("config.properties.exclude", "flush.*"));

    let (retention, flush) = (("retention.ms", "86400000"), ("flush.ms", "5000"));
    wait_for_configs(&[retention, flush, ("segment.ms", "3600000"), ("max.message.bytes", "3000000")]);
    flow.source.set_topic_config(&topic, "max.message.bytes", Some("2000000"));
    flow.source.set_topic_config(&topic, "segment.ms", None);
    wait_for_configs(&[retention, flush, ("max.message.bytes", "3000000")]);
    flow.source.set_topic_config(&topic, "max.message.bytes", Some("4000000"));
    wait_for_configs(&[retention, flush, ("max.message.bytes", "4000000")]);
    let last = tain.wait_for_log(&["follows the configs", "max.message.bytes=4000000"]);
    assert!(!last.contains("retention.ms"), "{last}");
}

#[test]
fn a_topic_that_was_failed_over_gets_no_configs_and_no_partitions() {
    let flow = Flow::shared();
    let topics = ["moved", "staying"].map(|stem| filled(&flow, stem, 1));
    let mirror = Tain.mirror(&eager(&flow));
    topics.iter().for_each(|topic| _ = flow.assert_mirrored(topic));
    let name = format!("{}->{}", flow.source_alias, flow.target_alias);
    run(tain(&["failover", "--flow", &name, "--topics", &topics[0]]).arg(mirror.settings_file())).success();

    for topic in &topics {
        flow.source.set_topic_config(topic, "retention.ms", Some("86400000"));
        flow.source.grow_topic(topic, 2);
    }

    let shape = |topic| {
        let copy = flow.remote(topic);
        (flow.target.partition_count(&copy), flow.target.topic_configs(&copy)["retention.ms"] == "86400000")
    };
    wait_for_eq("the other topic to follow", (2, true), || shape(&topics[1]));
    assert_eq!(shape(&topics[0]), (1, false));
}

#[test]
#[ignore = "--compat"]
fn a_config_that_the_target_does_not_know_stops_nothing() {
    let retention = ("retention.ms", "86400000");
    let cases = [
        (
            Flow::between(shared::a(), shared::v2_7()),
            ("local.retention.ms", "1000"),
            "message.timestamp.difference.max.ms",
        ),
        (
            Flow::between(shared::v2_7(), shared::b()),
            ("message.format.version", "2.4"),
            "message.timestamp.after.max.ms",
        ),
    ];
    for (flow, unknown, bound) in cases {
        let topic = flow.topic("orders", 1, &[retention, unknown]);
        flow.source.produce(&topic, numbered(0..2, 1));

        let tain = Tain.mirror(&eager(&flow));

        flow.assert_mirrored(&topic);
        let created = flow.target.topic_configs(&flow.remote(&topic));
        assert_eq!((&*created[retention.0], &*created[bound]), (retention.1, UNBOUNDED));
        tain.wait_for_log(&["WARN", "refuses", unknown.0]);
        flow.source.set_topic_config(&topic, "segment.ms", Some("3600000"));
        wait_until("the sync to work", || flow.target.topic_configs(&flow.remote(&topic)).contains_key("segment.ms"));
    }
}

#[test]
fn replication_factors_come_from_the_flow_the_cluster_or_what_fits() {
    let pair = Cluster::builder().brokers(2).start();
    let replicas_of_copy = |flow: &Flow, settings: Properties| {
        let topic = filled(flow, "orders", 1);
        let tain = Tain.mirror(&settings);
        flow.assert_mirrored(&topic);
        (flow.target.replicas(&flow.remote(&topic))[0].len(), tain)
    };

    let flow = Flow::between(shared::a(), &pair);
    let unset = flow.settings().without("replication.factor").without("offset.storage.replication.factor");
    assert_eq!(replicas_of_copy(&flow, unset).0, 2);
    // Three were asked for, and the brokers' default is one.
    assert_eq!(pair.replicas(&format!("mm2-offset-map.{}.internal", flow.source_alias))[0].len(), 2);

    let flow = Flow::between(shared::a(), &pair);
    let of_cluster = flow.settings().without("replication.factor").with(flow.target_key("replication.factor"), 1);
    assert_eq!(replicas_of_copy(&flow, of_cluster).0, 1);

    let flow = Flow::between(&pair, shared::b());
    let (replicas, tain) = replicas_of_copy(&flow, flow.settings().without("replication.factor"));
    assert_eq!(replicas, 1);
    tain.wait_for_log(&["WARN", "fewer than 2 brokers"]);
    tain.wait_for_log(&["WARN", "fewer replicas than their source", "orders (1 of 2)"]);

    let flow = Flow::shared();
    let topic = filled(&flow, "orders", 1);
    let tain = Tain.mirror(&flow.settings().with("replication.factor", 2));
    tain.wait_for_log(&["WARN", &topic, "INVALID_REPLICATION_FACTOR", "set a replication.factor"]);
    assert!(!flow.target.has_topic(&flow.remote(&topic)));
}
