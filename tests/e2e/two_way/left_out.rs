//! Where a loop cannot be ruled out, nothing is copied, and the reason says what to set.

use super::*;

/// Creates a topic on both clusters, with two records of each one's own.
fn on_both(flow: &Flow, stem: &str) -> String {
    let topic = flow.name(stem);
    for (cluster, side) in [(flow.source, "east"), (flow.target, "west")] {
        cluster.create_topic(&topic, PARTITIONS, &[]);
        cluster.produce(&topic, records_of(side, 0..2));
    }
    topic
}

/// The API, the log and `check` all give the reason.
#[track_caller]
pub fn assert_explained(tain: &Worker, flow: &Flow, parts: &[&str]) {
    wait_for_problem(tain, flow, "loop", parts);
    tain.wait_for_log(&[&["WARN"], parts].concat());
    let checked = check(tain);
    assert!(checked.lines().any(|line| parts.iter().all(|part| line.contains(part))), "{checked}");
}

#[test]
fn flows_without_idempotence_copy_only_their_one_way_topics() {
    let flow = Flow::shared();
    let (both, one_way, back) = (on_both(&flow, "both"), flow.topic("one-way", 1, &[]), reversed(&flow));
    flow.source.produce(&one_way, numbered(0..2, 1));
    let off = [&flow, &back].map(|it| (it.target_key("producer.enable.idempotence"), false));

    let tain = Tain.mirror(&both_ways(&flow).with(back.key("topics"), &both).with_all(off));

    assert_same_records(&flow.source.read(&one_way), &flow.target.wait_for_records(&one_way, 2));
    assert_explained(&tain, &flow, &[&both, "without idempotence", "enable.idempotence=true"]);
    wait_for_problem(&tain, &back, "loop", &[&both, "without idempotence"]);
    assert_eq!([flow.source, flow.target].map(|cluster| cluster.end_offsets(&both)), [[1, 1]; 2]);
}

#[test]
#[ignore = "--compat"]
fn a_cluster_without_topic_ids_goes_both_ways_only_with_local_copying() {
    let flow = Flow::between(shared::v2_7(), shared::a());
    let topic = on_both(&flow, "orders");
    let tain = Tain.mirror(&both_ways(&flow));

    assert_explained(&tain, &flow, &[&topic, "no topic ids", "tain.copy=local"]);
    wait_for_problem(&tain, &reversed(&flow), "loop", &[&topic, "no topic ids"]);
    assert_eq!(tain.terminate(), 0);
    assert_eq!([flow.source, flow.target].map(|cluster| cluster.end_offsets(&topic)), [[1, 1]; 2]);

    tain.rewrite_settings(&both_ways(&flow).with("tain.copy", "local"));
    tain.start_again();
    assert_each_holds_all(&[flow.source, flow.target], &topic, &[("east", 2), ("west", 2)]);
}

#[test]
#[ignore = "--compat"]
fn javas_copies_keep_a_topic_out_and_after_a_takeover_wait_for_a_seek() {
    let flow = Flow::shared();
    let (topic, back) = (flow.topic("orders", PARTITIONS, &[]), reversed(&flow));
    flow.source.produce(&topic, records_of("east", 0..10));
    let java = Java(Version::V4_3).mirror(&same_name(&flow).with(flow.target_key("offset.flush.interval.ms"), 500));
    flow.target.wait_for_records(&topic, 10);

    let home = Tain.mirror(&same_name(&back));
    assert_explained(&home, &back, &[&topic, "Java runs", "exclude the topic"]);

    let offsets = format!("mm2-offsets.{}.internal", flow.source_alias);
    flow.target.read_until(&offsets, "Java's offsets", |stored| {
        stored.iter().filter(|it| it.value_text() == r#"{"offset":4}"#).count() >= PARTITIONS
    });
    java.terminate();
    wait_for_problem(&home, &back, "java_range", &[&topic, "offsets 0 to 4", "tain seek"]);

    // Tain's own copies lie past the range that it noted at the takeover.
    let there = Tain.mirror(&same_name(&flow));
    flow.source.produce(&topic, records_of("east", 10..20));
    flow.target.wait_for_records(&topic, 20);
    flow.target.produce(&topic, records_of("west", 0..10));
    assert_eq!(home.terminate(), 0);
    home.start_again();
    wait_for_problem(&home, &back, "java_range", &[&topic, "offsets 0 to 4", "5 passes them all"]);
    assert_eq!(flow.source.end_offsets(&topic), [10, 10]);

    let name = format!("{}->{}", back.source_alias, back.target_alias);
    for partition in ["0", "1"] {
        let place = ["--topic", &topic, "--partition", partition, "--to", "5"];
        run(tain(&["seek", "--flow", &name, "--timeout", "2m"]).args(place).arg(home.settings_file())).success();
    }
    assert_each_holds_all(&[flow.source, flow.target], &topic, &[("east", 20), ("west", 10)]);
    wait_until_at_rest(&[(&there, &flow), (&home, &back)], &topic);
}
