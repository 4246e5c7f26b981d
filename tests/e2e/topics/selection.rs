//! Filters, policies, and topics that come and go.

use super::*;

#[test]
fn filters_take_whole_names_in_javas_syntax() {
    let flow = Flow::shared();
    let [orders, _, _, _, legacy] =
        ["orders", "orders-test", "preorders", "logs-1", "LOGS-internal"].map(|stem| filled(&flow, stem, 1));
    let settings = flow
        .settings()
        .with("topics", format!(r"\\Q{0}\\Eorders.* , {0}(?i:logs)-(?!\\d)\\p{{Alpha}}++", flow.prefix))
        .with("topics.blacklist", ".*-test");

    let tain = Tain.mirror(&settings);

    for topic in [&orders, &legacy] {
        flow.assert_mirrored(topic);
        tain.wait_for_log(&["INFO", &format!("mirroring {topic} as {}", flow.remote(topic))]);
    }
    assert_eq!(own_topics(&flow, flow.target), [flow.remote("LOGS-internal"), flow.remote("orders")]);
    tain.wait_for_log(&["WARN", "topics.blacklist", "topics.exclude"]);
    tain.wait_for_log(&["WARN", "3.x", &legacy]);
}

#[test]
fn the_separator_names_copies_and_internal_topics() {
    let flow = Flow::shared();
    let topic = filled(&flow, "orders", 2);
    let (source, target) = (&flow.source_alias, &flow.target_alias);

    let _tain = Tain.mirror(&flow.settings().with("replication.policy.separator", "_"));

    assert_same_records(&flow.source.read(&topic), &flow.target.wait_for_records(&format!("{source}_{topic}"), 4));
    let (syncs, checkpoints) =
        (format!("mm2-offset-syncs_{target}_internal"), format!("{source}_checkpoints_internal"));
    for (cluster, internal) in [(flow.source, syncs), (flow.target, checkpoints)] {
        cluster.wait_for_topic(&internal);
        assert_eq!(
            (cluster.partition_count(&internal), &*cluster.topic_configs(&internal)["cleanup.policy"]),
            (1, "compact")
        );
    }
}

#[test]
fn the_identity_policy_keeps_names_and_so_does_an_empty_alias_with_no_separator() {
    let (flow, bare) = (Flow::shared(), Flow::shared());
    let topics = [&flow, &bare].map(|flow| filled(flow, "orders", 2));
    let nameless = bare.settings().with("replication.policy.separator", "").with(bare.key("source.cluster.alias"), "");

    let _tains = [flow.settings().with("replication.policy.class", IDENTITY), nameless].map(|it| Tain.mirror(&it));

    for topic in topics {
        assert_same_records(&flow.source.read(&topic), &flow.target.wait_for_records(&topic, 4));
    }
}

#[test]
fn a_routed_topic_is_created_where_its_records_go() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 3, &[("retention.ms", "86400000")]);
    flow.source.produce(&topic, numbered(0..6, 3));
    let router = [
        ("transforms", "rename"),
        ("transforms.rename.type", "org.apache.kafka.connect.transforms.RegexRouter"),
        ("transforms.rename.regex", "[^.]*[.](.*)"),
        ("transforms.rename.replacement", "$1-dr"),
    ];

    let _tain = Tain.mirror(&flow.settings().with_all(router.map(|(key, value)| (flow.key(key), value))));

    let routed = format!("{topic}-dr");
    assert_same_records(&flow.source.read(&topic), &flow.target.wait_for_records(&routed, 6));
    assert_eq!(flow.target.topic_configs(&routed)["retention.ms"], "86400000");
    assert_eq!(own_topics(&flow, flow.target), ["orders-dr"]);
}

#[test]
fn topics_and_partitions_that_appear_later_are_mirrored_and_the_others_stay_on_their_task() {
    let flow = Flow::shared();
    let (first, doomed) = (filled(&flow, "first", 4), filled(&flow, "doomed", 1));
    let tain = Tain.mirror(&eager(&flow).with("tasks.max", 2));
    flow.assert_mirrored(&first);
    let shares = || -> Vec<Vec<String>> {
        let tasks = tain.http().get("/connectors/MirrorSourceConnector/tasks").expect(200);
        let share = |task: &serde_json::Value| task["config"]["task.assigned.partitions"].as_str().unwrap().to_owned();
        tasks.as_array().unwrap().iter().map(|task| share(task).split(',').map(str::to_owned).collect()).collect()
    };
    let before = shares();

    let second = filled(&flow, "second", 2);
    flow.source.grow_topic(&first, 6);
    flow.source.produce(&first, numbered(100..112, 6));
    flow.source.delete_topic(&doomed);

    flow.assert_mirrored(&second);
    flow.assert_mirrored(&first);
    tain.wait_for_log(&["no longer mirroring", &doomed]);
    wait_for_eq("the partitions to be dealt out", 8, || shares().concat().len());
    for (before, after) in before.iter().zip(shares()) {
        assert!(before.iter().all(|it| after.contains(it) || it.starts_with(&doomed)), "{before:?} became {after:?}");
        assert!((3..=5).contains(&after.len()), "{after:?}");
    }
    assert!(flow.target.has_topic(&flow.remote(&doomed)));
    wait_until("no problem to be left", || problems(&tain).is_empty());
}

#[test]
fn a_deleted_copy_is_created_again_with_its_configs() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 3, &[("retention.ms", "86400000")]);
    flow.source.produce(&topic, numbered(0..6, 3));
    let _tain = Tain.mirror(&eager(&flow));
    flow.assert_mirrored(&topic);

    flow.target.delete_topic(&flow.remote(&topic));
    flow.source.produce(&topic, numbered(6..9, 3));

    flow.assert_mirrored(&topic);
    assert_eq!(flow.target.topic_configs(&flow.remote(&topic))["retention.ms"], "86400000");
}

#[test]
fn a_topic_that_cannot_be_created_is_reported_once_and_stops_no_other() {
    // Java 3.9 mirrors every heartbeats topic of the usual source, and its task would die of this one.
    let flow = Flow::between(shared::c(), shared::b());
    // With the alias in front, the name is longer than Kafka allows.
    let too_long = filled(&flow, &format!("{}.heartbeats", "x".repeat(235 - flow.prefix.len())), 1);
    let before = filled(&flow, "a", 1);

    let tain = Tain.mirror(&eager(&flow));

    flow.assert_mirrored(&before);
    flow.assert_mirrored(&filled(&flow, "z", 1));
    assert!(problems(&tain).contains(&format!("topic {too_long}: refused")), "{:?}", problems(&tain));
    let lines = tain.log_lines(&[&too_long]);
    assert!(matches!(&lines[..], [line] if line.contains("INVALID_TOPIC")), "{lines:?}");
}
