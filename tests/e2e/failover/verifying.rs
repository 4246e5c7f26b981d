//! `tain verify` passes true copies, and names the first difference in others.

use super::*;

fn first_differences(report: &Value) -> Value {
    column(&report["partitions"], "first_difference")
}

#[test]
fn a_live_mirror_is_clean_and_a_stopped_one_is_behind() {
    let flow = Flow::shared();
    let [live, long, txn] = ["a-live", "b-long", "c-txn"].map(|name| flow.topic(name, 1, &[]));
    // Several fetches' worth.
    flow.source.produce_batches(&long, Codec::None, 100, events(0..6000, 1));
    let producer = flow.source.producer(&[("transactional.id", &flow.name("txn"))]);
    for (numbers, end) in
        [(0..5, Producer::commit as fn(&Producer)), (5..9, Producer::abort), (9..12, Producer::commit)]
    {
        producer.begin();
        producer.send(&txn, numbered(numbers, 1));
        end(&producer);
    }
    flow.source.wait_for_records(&txn, 8);
    let settings = brisk(&flow);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    let traffic = Traffic::start(flow.source, &live);
    traffic.wait_until_flowing(flow.target, &flow.remote(&live));
    flow.assert_mirrored(&long);
    flow.target.delete_records(&flow.remote(&long), 0, 150);
    flow.source.delete_records(&long, 0, 50);

    let report = operator.verify_clean();

    let counts =
        |index: usize| ["matched", "removed_on_target"].map(|count| report["partitions"][index][count].as_u64());
    assert!(counts(0)[0] > Some(0), "{report}");
    assert_eq!([counts(1), counts(2)], [[Some(5850), Some(100)], [Some(8), Some(0)]]);
    traffic.stop();
    assert_eq!(worker.terminate(), 0);
    flow.source.produce(&long, numbered(0..2, 1));
    let report = operator.json("verify", &["--topics", ".*long", "--timeout", "0"], 1);
    assert_eq!(first_differences(&report), json!([{"kind": "behind", "source_offset": 6000}]));
}

#[test]
fn records_that_either_cleaner_took_are_no_difference() {
    let flow = Flow::shared();
    let eager = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")];
    let lazy = [("cleanup.policy", "compact"), ("min.compaction.lag.ms", "86400000")];
    let topics = ["a-source", "b-target"].map(|name| flow.topic(name, 1, &lazy));
    topics.iter().for_each(|topic| flow.target.create_topic(&flow.remote(topic), 1, &lazy));
    topics.iter().for_each(|topic| flow.source.produce(topic, [numbered(0..10, 1), numbered(0..4, 1)].concat()));
    let settings = brisk(&flow).with("sync.topic.configs.enabled", false);
    let (_worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    operator.verify_clean();
    let cleaned = [(flow.source, topics[0].clone()), (flow.target, flow.remote(&topics[1]))];
    for ((cluster, log), topic) in cleaned.iter().zip(&topics) {
        cluster.set_topic_config(log, "min.compaction.lag.ms", None);
        eager.iter().for_each(|(key, value)| cluster.set_topic_config(log, key, Some(value)));
        wait_until(&format!("{log} to be compacted"), || {
            flow.source.produce(topic, [Record::new("roll").with_key(unique("roll"))]);
            cluster.read(log)[0].offset == 4
        });
    }

    let report = operator.verify_clean();

    assert_eq!(column(&report["partitions"], "only_on_target"), json!([4, 0]));
    assert_eq!(column(&report["partitions"], "removed_on_target"), json!([0, 4]));
}

#[test]
fn copies_are_held_against_what_the_transforms_make_of_their_originals() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, [Record::default().with_key("gone"), Record::new("a"), Record::new("b")]);
    let settings = brisk(&flow).with_all([
        (flow.key("transforms"), "bury,stamp"),
        (flow.key("transforms.bury.type"), "org.apache.kafka.connect.transforms.Filter"),
        (flow.key("transforms.bury.predicate"), "dead"),
        (flow.key("predicates"), "dead"),
        (flow.key("predicates.dead.type"), "org.apache.kafka.connect.transforms.predicates.RecordIsTombstone"),
        (flow.key("transforms.stamp.type"), "org.apache.kafka.connect.transforms.DropHeaders"),
        (flow.key("transforms.stamp.headers"), "secret"),
    ]);
    flow.source.produce(&topic, [Record::new("c").with_header("secret", Some(b"x"))]);
    let _worker = Tain.mirror(&settings);
    flow.target.wait_for_records(&flow.remote(&topic), 3);

    let report = Operator::new(&flow, &settings).verify_clean();
    assert_eq!([&report["partitions"][0]["matched"], &report["partitions"][0]["filtered"]], [3, 1]);

    let report = Operator::new(&flow, &settings.with(flow.key("transforms"), "bury")).json("verify", &[], 1);
    let changed = json!({"kind": "changed", "source_offset": 3, "target_offset": 2, "field": "headers"});
    assert_eq!(first_differences(&report), json!([changed]));
}

#[test]
fn a_copy_that_has_no_map_is_lined_up_by_its_records() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 3, &[]);
    flow.source.produce(&topic, numbered(0..30, 3));
    let originals = flow.source.read(&topic);
    // Partition 0 repeats records, as after Java's restart; 1 has lost one; 2 has one that was changed.
    let mut copies = [&originals[..6], &originals[3..]].concat();
    copies.retain(|record| (record.partition, record.offset) != (1, 4));
    copies.last_mut().unwrap().value = None;
    flow.target.create_topic(&flow.remote(&topic), 3, &[]);
    flow.target.produce(&flow.remote(&topic), copies);
    let connector = json!({"name": "mirror", "config": flow.source_connector(json!({}))});
    let operator = Operator { file: scratch_file("mirror.json", connector.to_string()), flow: None };

    let report = operator.json("verify", &[], 1);

    let missing = |offset| json!({"kind": "missing", "source_offset": offset, "target_offset": null});
    assert_eq!(first_differences(&report), json!([null, missing(4), missing(9)]));
    assert_eq!(report["partitions"][0]["only_on_target"], 3);
    assert!(!flow.target.has_topic(&map_topic(&flow)), "verify writes nothing");
}
