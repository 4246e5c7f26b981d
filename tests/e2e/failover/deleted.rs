//! A restore brings back what the source has lost, and not what was deleted on it.

use std::ops::Range;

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
    // In one request, since a topic that goes before the others counts as deleted on purpose.
    flow.source.delete_topics(&[ledger, orders]);
    wait_until("the topics to go", || topics.iter().all(|topic| !flow.source.has_topic(topic)));
    operator.json("failover", &[], 0);

    operator.json("failback", &["--restore", "--topics", &flow.name("led.*")], 0);
    flow.source.produce(ledger, numbered(10..11, 1));
    operator.verify_clean();
    operator.json("failback", &["--restore"], 0);

    assert_each_once(&flow.source.read(ledger), 0..11);
    assert_each_once(&flow.source.read(orders), 0..10);
}

/// Makes the topic again, and waits until the mirror has copied `numbers` from it.
fn recreate(flow: &Flow, topic: &str, numbers: Range<usize>) {
    flow.source.create_topic(topic, 1, &[]);
    flow.source.produce(topic, numbered(numbers.clone(), 1));
    flow.target.wait_for_records(&flow.remote(topic), numbers.end);
}

#[track_caller]
fn wait_until_noted_as_gone(flow: &Flow, topic: &str) {
    let key = format!(r#"{{"deletion":{{"topic":"{topic}""#);
    flow.target.read_until(&map_topic(flow), &key, |records| records.iter().any(|it| it.key_text().starts_with(&key)));
}

#[test]
fn a_lost_topics_records_come_back_also_once_the_mirror_has_copied_its_successor() {
    let flow = Flow::shared();
    let (source, target, group) = (flow.source, flow.target, flow.name("billing"));
    let topics = ["orders", "quiet"].map(|name| flow.topic(name, 1, &[]));
    let [orders, quiet] = &topics;
    topics.iter().for_each(|topic| source.produce(topic, numbered(0..10, 1)));
    let (worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    operator.verify_clean();
    assert_eq!(worker.terminate(), 0);
    topics.iter().for_each(|topic| delete(&flow, topic));
    // A topic that the rebuilt source gains must not make it look healthy.
    source.produce(&flow.topic("new", 1, &[]), numbered(0..1, 1));
    source.create_topic(quiet, 1, &[]);
    worker.start_again();
    recreate(&flow, orders, 10..15);
    operator.verify_clean();
    operator.json("failover", &[], 0);
    target.produce(&flow.remote(orders), numbered(15..18, 1));
    target.commit(&group, &flow.remote(orders), &[(0, 18)]);

    let report = operator.json("failback", &["--restore", "--groups", &group, "--topics", &flow.name(".*")], 0);

    assert_eq!((total(&report["restored"], "records"), &report["marks"]), (23, &json!([])), "{report}");
    source.produce(orders, numbered(18..20, 1));
    assert_each_once(&source.read_as(&group, orders, 2), 18..20);
    assert_each_once(&source.read(orders), 0..20);
    assert_each_once(&source.read(quiet), 0..10);
    assert_each_once(&target.wait_for_records(&flow.remote(orders), 20), 0..20);
    operator.json("failover", &[], 0);
    assert_eq!(operator.json("failback", &["--restore"], 0)["restored"], json!([]));
}

#[test]
fn what_was_deleted_on_a_healthy_source_stays_deleted_when_that_is_rebuilt_later() {
    let flow = Flow::shared();
    let topics = ["kept", "purged", "retired"].map(|name| flow.topic(name, 1, &[]));
    let [kept, purged, retired] = &topics;
    topics.iter().for_each(|topic| flow.source.produce(topic, numbered(0..10, 1)));
    let (worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    operator.verify_clean();
    for topic in [purged, retired] {
        delete(&flow, topic);
        wait_until_noted_as_gone(&flow, topic);
    }
    recreate(&flow, purged, 10..15);
    operator.json("failover", &[], 0);
    assert_eq!(operator.json("failback", &["--restore"], 0)["restored"], json!([]));
    assert_eq!(worker.terminate(), 0);
    [kept, purged].iter().for_each(|topic| delete(&flow, topic));
    operator.json("failover", &[], 0);

    let report = operator.json("failback", &["--restore"], 0);

    assert_eq!((&report["deleted"], flow.source.has_topic(retired)), (&json!([retired]), false), "{report}");
    assert_each_once(&flow.source.read(kept), 0..10);
    assert_each_once(&flow.source.read(purged), 10..15);
}
