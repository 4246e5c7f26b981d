//! A commit or a seek is an offset in a log's history, and that log may have lost its tail since.

use super::*;
use crate::checkpoints::checkpoints;
use crate::recovery::named;

/// Each topic gets 70 records that will stay.
fn topics<const N: usize>(flow: &Flow, stems: [&str; N]) -> [String; N] {
    stems.map(|stem| flow.topic(stem, 1, &[])).map(|topic| {
        flow.source.produce(&topic, named("kept", 70));
        topic
    })
}

/// A group whose consumer has read `count` records, and has committed the leader epoch of the last.
fn reader(cluster: &Cluster, flow: &Flow, topic: &str, count: usize) -> String {
    let group = unique(&flow.name("reader"));
    cluster.read_as(&group, topic, count);
    group
}

/// The new offset of the group's one partition in a report of groups, and whether it is exact.
fn moved_to(report: &Value, group: &str) -> (i64, bool) {
    let moved = report["groups"].as_array().unwrap().iter().find(|it| it["group"] == group);
    place_in(moved.unwrap_or_else(|| panic!("no {group} in {report}")))
}

fn place_in(group: &Value) -> (i64, bool) {
    let row = &group["partitions"][0];
    (row["new_offset"].as_i64().unwrap_or(-1), row["exact"] == true)
}

#[test]
fn no_group_and_no_seek_passes_records_that_replaced_the_sources_lost_tail() {
    let forgetful = Cluster::start();
    let flow = Flow::between(&forgetful, shared::b());
    let [copied, uncopied, sought] = topics(&flow, ["copied", "uncopied", "sought"]);
    forgetful.produce(&copied, named("lost", 30));
    let [all, some, early] = [100, 85, 50].map(|count| reader(&forgetful, &flow, &copied, count));
    let no_epoch = flow.name("no-epoch");
    forgetful.commit(&no_epoch, &copied, &[(0, 100)]);
    let settings = brisk(&flow).with("sync.group.offsets.enabled", true);
    let (mirror, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    let synced = |group: &str, topic: &str| flow.target.committed(group, &flow.remote(topic));
    [&copied, &uncopied, &sought].iter().for_each(|topic| _ = flow.assert_mirrored(topic));
    wait_for_eq("the first sync", [Some(100)], || synced(&no_epoch, &copied));
    assert_eq!(mirror.terminate(), 0);

    [&uncopied, &sought].iter().for_each(|topic| forgetful.produce(topic, named("lost", 30)));
    let ahead = reader(&forgetful, &flow, &uncopied, 100);
    operator.json("seek", &["--topic", &sought, "--to", "latest", "--timeout", "0"], 0);
    forgetful.crash_and_cut(&[(&copied, 70), (&uncopied, 70), (&sought, 70)]);
    [&copied, &uncopied, &sought].iter().for_each(|topic| forgetful.produce(topic, named("new", 50)));
    let to_group = ["--topic", &copied, "--to", &format!("group:{all}"), "--dry-run"];
    assert_eq!(operator.json("seek", &to_group, 0)["partitions"][0]["offset"], 70);
    mirror.start_again();

    flow.target.wait_for_records(&flow.remote(&copied), 150);
    [&uncopied, &sought].iter().for_each(|topic| _ = flow.assert_mirrored(topic));
    let to_group = ["--topic", &copied, "--to", &format!("group:{no_epoch}"), "--dry-run"];
    assert_eq!(operator.json("seek", &to_group, 0)["partitions"][0]["offset"], 70);
    let later = reader(&forgetful, &flow, &copied, 100);
    let expected = [
        (&all, &copied, (100, true)),
        (&some, &copied, (85, true)),
        (&early, &copied, (50, true)),
        (&later, &copied, (130, true)),
        (&no_epoch, &copied, (100, false)),
        (&ahead, &uncopied, (70, false)),
    ];
    wait_for_eq("the new log's group", [Some(130)], || synced(&later, &copied));
    for (group, topic, place) in expected {
        wait_for_eq("the sync", [Some(place.0)], || synced(group, topic));
        assert_eq!(place_in(&operator.json("translate", &["--group", group], 0)), place, "{group}");
        assert!(checkpoints(&flow, group).iter().all(|(_, downstream)| *downstream <= place.0), "{group}");
    }

    forgetful.broker(0).kill();
    let report = operator.json("failover", &[], 0);
    expected.iter().for_each(|(group, _, place)| assert_eq!(moved_to(&report, group), *place, "{group}"));
    let resumed = flow.target.read_as(&all, &flow.remote(&copied), 10);
    assert!(
        resumed[0].is_copy_of(&flow.target.read(&flow.remote(&copied))[100])
            && resumed[0].value_text().starts_with("new")
    );

    // Its commit on the source is still 100, and stands for 70.
    forgetful.start_broker(0);
    let report = eventually("the source's groups", || {
        let output = operator.run("failback", &["--json"]);
        if output.code == 0 { Ok(serde_json::from_str::<Value>(&output.stdout).unwrap()) } else { Err(output.stderr) }
    });
    assert_eq!([moved_to(&report, &all).0, moved_to(&report, &no_epoch).0], [80, 70]);
    assert!(forgetful.read_as(&all, &copied, 1)[0].is_copy_of(&forgetful.read(&copied)[80]));
}

#[test]
fn no_group_passes_records_whose_copies_the_target_lost_while_nothing_was_copied() {
    let forgetful = Cluster::start();
    let flow = Flow::between(shared::a(), &forgetful);
    let [topic] = topics(&flow, ["orders"]);
    let copy = flow.remote(&topic);
    let [before, after, staying] = [50, 50, 60].map(|count| reader(flow.source, &flow, &topic, count));
    let settings = brisk(&flow);
    let (mirror, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    flow.assert_mirrored(&topic);
    flow.source.produce(&topic, named("lost", 30));
    flow.assert_mirrored(&topic);
    flow.source.read_as(&staying, &topic, 30);
    assert_eq!(mirror.terminate(), 0);
    let movers = format!("{before},{after}");
    operator.json("failover", &["--topics", &topic, "--groups", &movers], 0);
    forgetful.read_as(&before, &copy, 50);

    forgetful.crash_and_cut(&[(&copy, 70)]);
    forgetful.produce(&copy, named("local", 50));
    forgetful.read_as(&after, &copy, 70);

    assert_eq!(place_in(&operator.json("translate", &["--group", &staying], 0)), (70, false));
    let report = operator.json("failback", &["--topics", &topic, "--groups", &movers, "--restore"], 0);
    let expected = [named("kept", 70), named("lost", 30), named("local", 50)].concat();
    let values = |records: &[Record]| Vec::from_iter(records.iter().map(Record::value_text));
    assert_eq!(values(&flow.source.read(&topic)), values(&expected));
    assert_eq!([moved_to(&report, &before), moved_to(&report, &after)].map(|place| place.0), [70, 70]);
    assert!(!moved_to(&report, &before).1);
    assert!(flow.source.read_as(&after, &topic, 1)[0].is_copy_of(&flow.source.read(&topic)[70]));
}

#[test]
fn a_rerun_of_a_failover_moves_again_the_groups_whose_place_the_target_has_lost() {
    let forgetful = Cluster::start();
    let flow = Flow::between(shared::a(), &forgetful);
    let [topic] = topics(&flow, ["orders"]);
    let (copy, settings) = (flow.remote(&topic), brisk(&flow));
    let (mirror, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    flow.assert_mirrored(&topic);
    flow.source.produce(&topic, named("lost", 30));
    flow.assert_mirrored(&topic);
    let [past, gone, rewound] = [90, 50, 60].map(|count| reader(flow.source, &flow, &topic, count));
    assert_eq!(mirror.terminate(), 0);
    operator.json("failover", &[], 0);
    forgetful.commit(&rewound, &copy, &[(0, 10)]);
    forgetful.delete_group(&gone);

    forgetful.crash_and_cut(&[(&copy, 70)]);
    let commits = || [&past, &gone, &rewound].map(|group| forgetful.committed(group, &copy)[0]);
    assert_eq!(commits(), [Some(90), None, Some(10)]);
    let report = operator.json("failover", &[], 0);

    assert_eq!([moved_to(&report, &past), moved_to(&report, &gone)], [(70, false), (50, true)]);
    assert_eq!(commits(), [Some(70), Some(50), Some(10)]);
}

#[test]
fn records_that_replaced_the_sources_tail_or_lost_their_copy_during_a_pause_count_as_waiting() {
    let forgetful = Cluster::start();
    let flow = Flow::between(&forgetful, shared::b());
    let [topic, deleted, whole] = topics(&flow, ["orders", "rates", "users"]);
    forgetful.produce(&topic, named("lost", 30));
    let settings = brisk(&flow);
    let (mirror, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    wait_until("the copy to be complete", || operator.run("ready", &["--max-age", "0"]).code == 0);
    operator.says("pause", &["--topics", &flow.name(".*")], 0, &["Paused", &whole]);

    forgetful.crash_and_cut(&[(&topic, 70)]);
    forgetful.produce(&topic, named("new", 20));
    let written_at = tain_kafka::epoch_millis();

    assert_eq!(operator.json("ready", &[], 1)["waiting"], 20);
    flow.target.delete_topic(&flow.remote(&deleted));
    wait_for_eq("each topic's lag", json!([20, 70, 0]), || {
        let printed = run(&tain(&["lag", "--json", "--url", &mirror.url()])).stdout;
        column(&serde_json::from_str::<Value>(&printed).unwrap_or_default()["connectors"][0]["partitions"], "lag")
    });
    flow.target.read_until(&map_topic(&flow), "the source's new end", |records| {
        records.iter().any(|it| it.value_text().contains(r#""ends":[90]"#))
    });
    forgetful.broker(0).kill();
    let report = operator.json("ready", &[], 1);
    assert_eq!((&report["verdict"], &report["waiting"]), (&json!("source_down"), &json!(90)));
    assert!(report["complete_at"].as_i64().is_none_or(|at| at < written_at), "{report}");
}

#[test]
fn no_group_passes_the_originals_of_copies_that_its_source_lost_while_the_opposite_flow_stood() {
    let forgetful = Cluster::start();
    let inward = Flow::between(shared::a(), &forgetful);
    let outward = reversed(&inward);
    let [topic] = topics(&inward, ["orders"]);
    let (mirror, copy) = (Tain.mirror(&brisk(&inward)), inward.remote(&topic));
    inward.assert_mirrored(&topic);
    inward.source.produce(&topic, named("lost", 30));
    inward.assert_mirrored(&topic);
    assert_eq!(mirror.terminate(), 0);

    forgetful.crash_and_cut(&[(&copy, 70)]);
    forgetful.produce(&copy, named("local", 50));
    let group = reader(&forgetful, &inward, &copy, 90);

    let report = Operator::new(&outward, &brisk(&outward)).json("translate", &["--group", &group], 0);
    assert_eq!(place_in(&report).0, 70);
}

#[test]
fn nor_when_a_later_producer_of_the_opposite_flow_has_written_on_their_offsets() {
    let forgetful = Cluster::start();
    let inward = Flow::between(shared::a(), &forgetful);
    let outward = reversed(&inward);
    let [topic] = topics(&inward, ["orders"]);
    let settings = brisk(&inward).with(inward.target_key("exactly.once.source.support"), "enabled");
    let (mirror, copy) = (Tain.mirror(&settings), inward.remote(&topic));
    inward.assert_mirrored(&topic);
    let cut = forgetful.end_offsets(&copy)[0];
    inward.source.produce(&topic, named("lost", 30));
    inward.assert_mirrored(&topic);
    assert_eq!(mirror.terminate(), 0);
    let last_copy = forgetful.read(&copy).pop().unwrap().offset;

    forgetful.crash_and_cut(&[(&copy, cut)]);
    forgetful.produce(&copy, named("local", (last_copy - cut) as usize));
    // As a task would leave it that died in its first transaction.
    let id = format!("{}-mm2-MirrorSourceConnector-0", inward.source_alias);
    let successor = forgetful.producer(&[("transactional.id", &id)]);
    successor.begin();
    successor.send(&copy, named("aborted", 1));
    successor.abort();
    let group = reader(&forgetful, &inward, &copy, 90);

    let report = Operator::new(&outward, &brisk(&outward)).json("translate", &["--group", &group], 0);
    assert_eq!(place_in(&report).0, 70);
}

#[test]
fn copies_whose_transaction_has_lost_its_marker_on_the_target_count_as_lost() {
    let forgetful = Cluster::start();
    let flow = Flow::between(shared::a(), &forgetful);
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    let copy = flow.remote(&topic);
    flow.source.produce(&topic, named("a", 5));
    flow.source.commit(&group, &topic, &[(0, 3)]);
    let settings = brisk(&flow).with(flow.target_key("exactly.once.source.support"), "enabled");
    let (mirror, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    flow.assert_mirrored(&topic);
    assert_eq!(mirror.terminate(), 0);
    assert_eq!(place_in(&operator.json("translate", &["--group", &group], 0)), (3, true));

    let marker = forgetful.batches(&copy, 0).pop().unwrap();
    assert!(marker.is_control());
    forgetful.crash_and_cut(&[(&copy, marker.base_offset())]);
    assert_eq!(place_in(&operator.json("translate", &["--group", &group], 0)), (0, false));
}
