//! The three kinds of log that have offsets without a record.

use std::collections::BTreeMap;

use super::*;

const COMPACTED: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")];

fn table(records: &[Record]) -> BTreeMap<String, String> {
    let mut table = BTreeMap::from_iter(records.iter().map(|it| (it.key_text(), it.value_text())));
    table.retain(|_, value| !value.is_empty());
    table
}

/// Writes until the cleaner has left `cleaned` true of what a consumer reads.
fn clean_until(flow: &Flow, topic: &str, (cluster, read): (&Cluster, &str), cleaned: impl Fn(&[Record]) -> bool) {
    let producer = flow.source.producer(&[]);
    wait_until(&format!("{read} to be cleaned"), || {
        producer.send(topic, [Record::new("roll").with_key(unique("roll"))]);
        cleaned(&cluster.read(read))
    });
}

/// Of 3,000 records, ten are left.
fn compacted(flow: &Flow, stem: &str, start: i64) -> String {
    let topic = flow.topic(stem, 1, &[]);
    let records = (0..3000).map(|number| Record::new(format!("v{number}")).with_key(format!("k{}", number / 300)));
    flow.source.produce_batches(&topic, Codec::None, 70, records);
    flow.source.delete_records(&topic, 0, start);
    COMPACTED.iter().for_each(|(key, value)| flow.source.set_topic_config(&topic, key, Some(value)));
    clean_until(flow, &topic, (flow.source, &topic), |records| {
        records.iter().filter(|it| it.value_text() != "roll").count() == 10
    });
    topic
}

#[test]
fn a_consumer_that_stores_its_own_offsets_resumes_on_a_plain_or_transactional_copy_at_the_very_record() {
    let flow = Flow::shared();
    let (plain, transactional, other) =
        (flow.topic("plain", 1, &[]), shifted_topic(&flow, "txn", 3), shifted_topic(&flow, "other", 1));
    flow.source.produce_batches(&plain, Codec::Lz4, 500, numbered(0..3000, 1));
    flow.source.delete_records(&plain, 0, 300);
    flow.source.produce(&other, numbered(0..3, 1));
    let [first, second] = ["first", "second"].map(|id| flow.source.producer(&[("transactional.id", &flow.name(id))]));
    second.begin();
    second.send(&transactional, numbered(1000..4000, 3));
    transact(&first, &transactional, 3, 0..10);
    second.abort();
    let settings =
        same(&flow).with(flow.key("tain.offsets.topics"), ".*plain, .*txn").with("sync.group.offsets.enabled", true);
    let group = flow.name("group");
    flow.source.commit(&group, &plain, &[(0, 500)]);
    let _tain = Tain.mirror(&settings);

    assert_equal(&flow, &plain);
    assert_equal(&flow, &transactional);
    transact(&first, &transactional, 3, 10..20);
    assert_equal(&flow, &transactional);
    let stored = |cluster: &Cluster, topic: &str| {
        Vec::from_iter(
            cluster.batches(topic, 0).iter().filter(|it| it.base_offset() >= 500).map(|it| it.payload().to_vec()),
        )
    };
    assert!(stored(flow.source, &plain) == stored(flow.target, &flow.remote(&plain)), "batches were opened");
    assert_eq!(flow.target.start_offsets(&flow.remote(&plain)), [300]);
    assert_eq!(flow.target.read_uncommitted(&flow.remote(&transactional)), flow.source.read(&transactional));
    assert_eq!(flow.assert_mirrored(&other)[0].offset, 0);
    wait_for_eq("the group", [Some(500)], || flow.target.committed(&group, &flow.remote(&plain)));

    let (consumer, mut position) = (flow.target.consumer(&unique("own"), &[]), rdkafka::TopicPartitionList::new());
    position.add_partition_offset(&flow.remote(&plain), 0, rdkafka::Offset::Offset(500)).unwrap();
    rdkafka::consumer::Consumer::assign(&consumer, &position).unwrap();
    let resumed =
        wait_for("a record", || Some(Record::from(&consumer.poll(std::time::Duration::from_millis(100))?.ok()?)));
    assert_eq!(resumed.value_text(), "value-500");
}

#[test]
fn a_compacted_copy_has_the_right_table_at_once_and_equals_its_source_after_cleaning() {
    let flow = Flow::shared();
    let topics = [compacted(&flow, "whole", 0), compacted(&flow, "headless", 100)];
    for topic in &topics {
        flow.target.create_topic(&flow.remote(topic), 1, &[("cleanup.policy", "compact")]);
    }
    // The commands must know of the filler long before the next commit.
    let settings = same(&flow).with(flow.target_key("offset.flush.interval.ms"), 3_600_000);
    let _tain = Tain.mirror(&settings.clone().with("sync.topic.configs.enabled", false));
    let operator = Operator::new(&flow, &settings);
    wait_for_eq("the filler to be reported", json!([true, true]), || {
        let report: Value = serde_json::from_str(&operator.run("ready", &["--json"]).stdout).unwrap_or_default();
        json!([0, 1].map(|topic| &report["topics"][topic]["offsets"]["filler_visible"]))
    });
    let in_the_head = scratch_file("offsets.csv", format!("{},0,50", flow.remote(&topics[1])));
    let back =
        operator.json("translate", &["--from", &flow.target_alias, "--offsets", in_the_head.to_str().unwrap()], 0);
    assert_eq!(back["partitions"][0]["new_offset"], 100);

    for topic in &topics {
        let (copy, originals) = (flow.remote(topic), flow.source.read(topic));
        wait_for_eq("the copy's end", flow.source.end_offsets(topic), || flow.target.end_offsets(&copy));
        let (fillers, copies): (Vec<_>, Vec<_>) = flow.target.read(&copy).into_iter().partition(is_filler);
        assert_eq!((copies, fillers.len()), (originals.clone(), 2990));
        assert_eq!(table(&flow.target.read(&copy)), table(&originals));

        COMPACTED.iter().for_each(|(key, value)| flow.target.set_topic_config(&copy, key, Some(value)));
        clean_until(&flow, topic, (flow.target, &copy), |records| !records.iter().any(is_filler));
        assert_equal(&flow, topic);
    }
}

#[test]
fn a_log_that_is_no_longer_compacted_has_its_gaps_filled_unseen() {
    let flow = Flow::shared();
    let topic = compacted(&flow, "once", 0);
    flow.source.set_topic_config(&topic, "cleanup.policy", None);
    let _tain = Tain.mirror(&same(&flow));
    assert_equal(&flow, &topic);
}

#[test]
fn padding_holds_up_no_other_partition() {
    let flow = Flow::shared();
    let (head, plain) = (flow.topic("head", 1, &[]), flow.topic("plain", 1, &[]));
    flow.source.produce_batches(&head, Codec::Zstd, 50_000, std::iter::repeat_n(Record::new(""), 500_001));
    flow.source.delete_records(&head, 0, 500_000);
    // It would take longer than a test may wait.
    let worker = Tain.mirror(&same(&flow).with("tain.rate.limit.bytes", 500));
    crate::operator::wait_for_status(&worker, &format!("is padding {head}-0 ("));

    flow.source.produce(&plain, numbered(0..3, 1));
    assert_equal(&flow, &plain);
    assert!(flow.target.end_offsets(&flow.remote(&head))[0] < 500_000);
}
