//! A restore brings back what the source has lost, and not what was deleted on it.

use super::*;

#[track_caller]
fn delete(flow: &Flow, topic: &str) {
    flow.source.delete_topic(topic);
    wait_until("the topic to be gone", || !flow.source.has_topic(topic));
}

#[test]
fn a_topic_that_was_deleted_on_a_healthy_source_stays_deleted_unless_it_is_named() {
    let flow = Flow::shared();
    let (source, target, group) = (flow.source, flow.target, flow.name("billing"));
    let topics = ["kept", "retired"].map(|name| flow.topic(name, 1, &[]));
    let [kept, retired] = &topics;
    topics.iter().for_each(|topic| source.produce(topic, numbered(0..10, 1)));
    topics.iter().for_each(|topic| source.commit(&group, topic, &[(0, 4)]));
    let (worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    operator.verify_clean();
    wait_until_stored(&flow, &group);
    delete(&flow, retired);
    worker.wait_for_log(&["no longer mirroring", retired]);
    operator.json("failover", &[], 0);
    target.produce(&flow.remote(kept), numbered(10..12, 1));

    let report = operator.json("failback", &["--restore"], 0);

    assert!(!source.has_topic(retired));
    assert_eq!((&report["deleted"], &report["marks"]), (&json!([retired]), &json!([])), "{report}");
    assert_each_once(&source.read(kept), 0..12);
    assert_eq!(source.committed(&group, kept), [Some(4)]);

    operator.says("failback", &["--restore", "--topics", &flow.name("ret.*")], 2, &["nothing was written"]);
    assert_eq!(operator.json("failback", &["--restore", "--topics", retired], 0)["marks"], json!([]));
    source.produce(retired, numbered(10..11, 1));
    let sent = Sent { count: 11, partitions: 1 };
    sent.assert_copied_exactly(source, retired);
    sent.assert_copied_exactly(target, &flow.remote(retired));
}

#[test]
fn a_source_that_was_emptied_gets_its_topics_back_also_one_at_a_time() {
    let flow = Flow::shared();
    let topics = ["ledger", "orders"].map(|name| flow.topic(name, 1, &[]));
    let [ledger, orders] = &topics;
    topics.iter().for_each(|topic| flow.source.produce(topic, numbered(0..10, 1)));
    let (_worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    operator.verify_clean();
    topics.iter().for_each(|topic| delete(&flow, topic));
    operator.json("failover", &[], 0);

    operator.json("failback", &["--restore", "--topics", &flow.name("led.*")], 0);
    flow.source.produce(ledger, numbered(10..11, 1));
    operator.verify_clean();
    operator.json("failback", &["--restore"], 0);

    assert_each_once(&flow.source.read(ledger), 0..11);
    assert_each_once(&flow.source.read(orders), 0..10);
}
