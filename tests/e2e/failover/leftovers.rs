//! Neither leaving out `--restore` nor copying early commits the operator to anything.

use super::*;

#[test]
fn what_a_failback_left_on_the_target_comes_home_later_under_a_running_mirror() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    let (topic, group, hub) = (shifted_topic(&flow, "orders", 2), flow.name("billing"), flow.topic("hub", 1, &[]));
    let copy = flow.remote(&topic);
    source.produce(&topic, numbered(0..10, 2));
    source.commit(&group, &topic, &[(0, SHIFT + 2), (1, SHIFT + 2)]);
    let (_worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    operator.verify_clean();
    operator.json("failover", &[], 0);
    target.produce(&copy, numbered(10..60, 1));
    assert_eq!(total(&operator.json("failback", &[], 0)["left_on_target"], "records"), 50);
    source.produce(&topic, numbered(60..70, 2));
    target.wait_for_records(&copy, 70);
    target.produce(&flow.remote(&hub), numbered(0..1, 1));

    operator.says("failback", &["--restore"], 2, &["--topics, to bring back what an earlier failback has left"]);
    let restore = ["--restore", "--topics", &flow.name("ord.*")];
    let report = operator.json("failback", &restore, 0);

    assert_eq!((total(&report["restored"], "records"), &report["marks_set"]), (50, &json!([])), "{report}");
    source.produce(&topic, numbered(70..72, 2));
    operator.verify_clean();
    [(source, &topic), (target, &copy)]
        .iter()
        .for_each(|(cluster, topic)| assert_each_once(&cluster.read(topic), 0..72));
    assert_eq!((source.end_offsets(&hub), source.committed(&group, &topic)), (vec![0], vec![Some(SHIFT + 2); 2]));
    assert_eq!(operator.json("failback", &restore, 0)["restored"], json!([]));
}

#[test]
fn an_early_copy_fails_nothing_back_and_a_lost_topic_is_not_given_up_unasked() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    let (topic, lost, group) = (shifted_topic(&flow, "orders", 1), flow.topic("lost", 1, &[]), flow.name("billing"));
    let copy = flow.remote(&topic);
    [&topic, &lost].into_iter().for_each(|topic| source.produce(topic, numbered(0..10, 1)));
    source.commit(&group, &topic, &[(0, SHIFT + 2)]);
    let (_worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    operator.verify_clean();
    let marks = operator.json("failover", &[], 0)["marks"].clone();
    target.produce(&copy, numbered(10..20, 1));
    target.commit(&group, &copy, &[(0, 15)]);
    target.produce(&flow.remote(&lost), numbered(10..11, 1));
    source.delete_topic(&lost);
    wait_until("the topic to be gone", || !source.has_topic(&lost));

    operator.says("failback", &[], 1, &["nothing was changed", &flow.remote(&lost), "Add --restore", "Left standing"]);
    let report = operator.json("failback", &["--copy-only"], 0);

    assert_eq!((total(&report["restored"], "records"), &report["marks"], &report["groups"]), (21, &marks, &json!([])));
    assert_eq!(source.committed(&group, &topic), [Some(SHIFT + 2)]);
    operator.says("failback", &["--copy-only", "--drain"], 2, &["cannot be used with"]);
    target.produce(&copy, numbered(20..23, 1));
    let report = operator.json("failback", &["--restore"], 0);
    assert_eq!((total(&report["restored"], "records"), &report["marks"]), (3, &json!([])));
    assert_each_once(&source.read_as(&group, &topic, 8), 15..23);
    assert_each_once(&source.read(&lost), 0..11);
}
