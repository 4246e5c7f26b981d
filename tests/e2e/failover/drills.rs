//! A rehearsal places stand-ins, and the mirror and the real groups notice nothing.

use super::*;

#[test]
fn a_drill_places_stand_ins_again_and_again_and_stops_nothing() {
    let flow = Flow::shared();
    let (topic, group) = (shifted_topic(&flow, "orders", 2), flow.name("billing"));
    let (copy, stand_in) = (flow.remote(&topic), format!("drill-{group}"));
    flow.source.produce(&topic, numbered(0..40, 2));
    flow.source.commit(&group, &topic, &[(0, SHIFT + 5), (1, SHIFT + 5)]);
    let settings = brisk(&flow);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    let drill = ["--as-group", "drill-"];

    operator.says("failover", &["--as-group", "drill-", "--dry-run"], 0, &["would move 1 group", &stand_in]);
    assert_eq!(flow.target.committed(&stand_in, &copy), [None, None]);
    let report = operator.json("failover", &drill, 0);
    assert_eq!([&report["marks"], &report["marks_set"]], [&json!([]); 2]);
    let (member, read) = flow.target.join(&stand_in, &copy, 30);
    assert_each_once(&read, 10..40);

    operator.says("failover", &drill, 1, &["NOT MOVED", "it is active"]);
    drop(member);
    operator.says("failover", &drill, 0, &["nothing marked or stopped: moved 1 group"]);
    assert_eq!(flow.target.committed(&stand_in, &copy), [Some(5), Some(5)], "the next drill starts anew");

    let native = format!("eu-{group}");
    flow.target.commit(&native, &copy, &[(0, 1)]);
    operator.says("failover", &["--as-group", "eu-"], 1, &["NOT MOVED", "that no drill made"]);
    assert_eq!(flow.target.committed(&native, &copy), [Some(1), None]);
    flow.source.commit(&format!("x{group}"), &topic, &[(0, SHIFT)]);
    operator.says("failover", &["--as-group", "x"], 2, &["is a real group", "choose another prefix"]);
    operator.says("failover", &["--as-group", ""], 2, &["--as-group"]);
    flow.source.produce(&topic, numbered(40..44, 2));
    flow.assert_mirrored(&topic);
    assert_eq!(flow.target.committed(&group, &copy), [None, None]);
    let keys: Vec<_> = flow.target.read(&map_topic(&flow)).iter().map(Record::key_text).collect();
    assert!(!keys.iter().any(|key| key.starts_with(r#"{"mark""#) || key.starts_with(r#"{"move""#)), "{keys:?}");
}

#[test]
fn a_drill_leaves_out_the_groups_that_have_been_failed_over() {
    let flow = Flow::shared();
    let (topic, [gone, staying]) = (flow.topic("orders", 1, &[]), ["gone", "staying"].map(|it| flow.name(it)));
    flow.source.produce(&topic, numbered(0..10, 1));
    [&gone, &staying].into_iter().for_each(|group| flow.source.commit(group, &topic, &[(0, 4)]));
    let settings = brisk(&flow);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    operator.json("failover", &["--groups", &gone], 0);

    let report = operator.json("failover", &["--as-group", "drill-"], 0);

    assert_eq!(column(&report["groups"], "group"), json!([format!("drill-{staying}")]));
    operator.says("failover", &["--as-group", "drill-", "--groups", &gone], 1, &["failed over already"]);
}
