//! After a failback a compacted topic is one table on both clusters, and `tain verify` sees when it is not.

use std::collections::BTreeMap;

use super::*;

fn row(key: &str, value: &str) -> Record {
    Record::new(value).with_key(key)
}

fn table(cluster: &Cluster, topic: &str) -> BTreeMap<String, Record> {
    cluster.read(topic).into_iter().map(|record| (record.key_text(), record)).collect()
}

#[test]
fn a_key_that_is_stranded_and_written_again_ends_with_the_targets_value_on_both() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    let topic = flow.topic("prices", 1, &[("cleanup.policy", "compact"), ("min.compaction.lag.ms", "86400000")]);
    let copy = flow.remote(&topic);
    source.produce(&topic, ["tea", "milk", "salt"].map(|key| row(key, "first")));
    let (_worker, operator) = (Tain.mirror(&brisk(&flow)), Operator::new(&flow, &brisk(&flow)));
    operator.verify_clean();
    operator.json("failover", &[], 0);
    source.produce(&topic, ["tea", "milk", "salt"].map(|key| row(key, "stranded")));
    let newer = row("tea", "newer").with_header("by", Some(b"b")).with_header("empty", None);
    target.produce(&copy, [row("tea", "new"), newer, Record::default().with_key("milk"), row("rice", "new")]);
    let mut expected = table(target, &copy);
    expected.insert("salt".into(), table(source, &topic)["salt"].clone());

    let report = operator.json("failback", &["--restore", "--stranded", "copy"], 0);

    operator.verify_clean();
    for (cluster, topic) in [(source, &topic), (target, &copy)] {
        let [expected, found] = [expected.clone(), table(cluster, topic)].map(|it| Vec::from_iter(it.into_values()));
        assert_same_records(&expected, &found);
    }
    assert_eq!(report["rewritten_keys"], 2);

    operator.json("failover", &[], 0);
    target.produce(&copy, [row("salt", "only there")]);
    operator.says("failback", &[], 1, &["nothing was changed", "it is compacted"]);
    operator.json("failback", &["--no-restore"], 0);
    operator.says("verify", &[], 1, &["a key ends with different values: that of offset 5 on the source"]);
}

#[test]
fn verify_finds_a_key_whose_records_the_two_logs_hold_in_different_orders() {
    let flow = Flow::shared();
    let configs = [("cleanup.policy", "compact"), ("min.compaction.lag.ms", "86400000")];
    let topic = flow.topic("prices", 1, &configs);
    flow.target.create_topic(&topic, 1, &configs);
    flow.source.produce(&topic, [row("milk", "a"), row("tea", "a")]);
    flow.target.produce(&topic, [row("tea", "b")]);
    let settings = brisk(&flow)
        .with("replication.policy.class", IDENTITY)
        .with(format!("{}->{}.enabled", flow.target_alias, flow.source_alias), true)
        .with(flow.source_key("offset.flush.interval.ms"), 500);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    [flow.source, flow.target].iter().for_each(|cluster| drop(cluster.wait_for_records(&topic, 3)));

    let report = operator.json("verify", &["--timeout", "2m"], 1);

    let difference = json!({"kind": "last_value", "source_offset": 2, "target_offset": 2});
    assert_eq!(report["partitions"][0]["first_difference"], difference);
    flow.source.produce(&topic, [row("tea", "agreed")]);
    operator.verify_clean();
}

#[test]
fn copies_that_a_dead_worker_never_stored_and_the_cleaner_has_thinned_bring_no_old_value_back() {
    let flow = Flow::shared();
    let (source, target) = (flow.source, flow.target);
    // Each is named for the key whose copy is cleaned away.
    let topics = ["w", "x", "z"].map(|key| (key, flow.topic(key, 1, &[("cleanup.policy", "compact")])));
    let settings = brisk(&flow).with(flow.target_key("offset.flush.interval.ms"), 3_600_000);
    let settings = settings.with("sync.topic.configs.enabled", false);
    for (_, topic) in &topics {
        let eager = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")];
        target.create_topic(&flow.remote(topic), 1, &eager);
    }
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    let copy_all = |keys: &[&str]| {
        topics.iter().for_each(|(_, topic)| source.produce(topic, keys.iter().map(|key| row(key, "old"))));
        topics.iter().for_each(|(_, topic)| _ = flow.assert_mirrored(topic));
    };
    copy_all(&["a"]);
    assert_eq!(worker.terminate(), 0);
    worker.start_again();
    copy_all(&["w", "x", "y", "z"]);
    worker.kill();
    topics.iter().for_each(|(_, topic)| source.produce(topic, [row("x", "stranded")]));

    operator.json("failover", &[], 0);
    let expected = topics.each_ref().map(|(key, topic)| {
        let copy = flow.remote(topic);
        wait_until("the old copy to be cleaned away", || {
            target.produce(&copy, [row(key, "new")]);
            !target.read(&copy).iter().any(|it| it.key_text() == *key && it.value_text() == "old")
        });
        target.set_topic_config(&copy, "min.compaction.lag.ms", Some("86400000"));
        target.produce(&copy, [row("y", "new")]);
        let table = [("a", "old"), ("w", "old"), ("x", "stranded"), ("z", "old"), ("y", "new"), (key, "new")];
        table.iter().chain(&[("last", "old")]).map(|(key, value)| (key.to_string(), value.to_string())).collect()
    });
    worker.start_again();
    operator.json("failback", &["--restore", "--stranded", "copy"], 0);

    for ((_, topic), expected) in topics.iter().zip::<[BTreeMap<_, _>; 3]>(expected) {
        source.produce(topic, [row("last", "old")]);
        wait_until("the mirror to catch up", || table(target, &flow.remote(topic)).contains_key("last"));
        for table in [table(source, topic), table(target, &flow.remote(topic))] {
            assert_eq!(
                BTreeMap::from_iter(table.into_iter().map(|(key, it)| (key, it.value_text()))),
                expected,
                "{topic}"
            );
        }
    }
}
