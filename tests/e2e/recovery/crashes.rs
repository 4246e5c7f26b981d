//! Without transactions, a crash repeats nothing.

use super::*;

#[test]
fn kills_under_traffic_repeat_nothing_though_no_position_was_committed() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 3, &[]);
    let remote = flow.remote(&topic);
    let traffic = Traffic::start(flow.source, &topic);
    let tain = Tain.mirror(&flow.settings().with(flow.target_key("offset.flush.interval.ms"), 3_600_000));

    for _ in 0..12 {
        traffic.wait_until_flowing(flow.target, &remote);
        tain.kill();
        tain.start_again();
    }

    traffic.stop().assert_copied_exactly(flow.target, &remote);
    tain.wait_for_log(&["uncommitted records are already on the target"]);
}

#[test]
fn a_new_owner_keeps_the_producer_id_and_raises_its_epoch() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    let remote = flow.remote(&topic);
    flow.source.produce(&topic, named("first", 5));
    let tain = Tain.mirror(&flow.settings());
    flow.assert_mirrored(&topic);

    tain.kill();
    flow.source.produce(&topic, named("second", 5));
    tain.start_again();

    flow.assert_mirrored(&topic);
    let batches = flow.target.batches(&remote, 0);
    let (first, last) = (&batches[0], &batches[batches.len() - 1]);
    assert_eq!(first.producer_id(), last.producer_id());
    assert!(first.producer_epoch() < last.producer_epoch(), "{batches:?}");
}

#[test]
fn compaction_of_uncommitted_records_repeats_nothing_and_leaves_no_key_with_an_old_value() {
    let flow = Flow::shared();
    let topic = flow.topic("accounts", 2, &[("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")]);
    let remote = flow.remote(&topic);
    // Each word is a key and then a value. With one timestamp, equal words are identical records.
    let words = |partition, words: &str| -> Vec<Record> {
        let record = |word: &str| Record::new(word).with_key(&word[..1]).with_timestamp(1000).in_partition(partition);
        words.split(' ').map(record).collect()
    };
    flow.source.produce(&topic, [words(0, "a1 b1 c1 b2 d1 a2"), words(1, "k1 k2")].concat());
    let settings = flow.settings().with("sync.topic.configs.enabled", false);
    let tain = Tain.mirror(&settings.with(flow.target_key("offset.flush.interval.ms"), 3_600_000));
    flow.assert_mirrored(&topic);
    tain.kill();

    flow.source.produce(&topic, [words(0, "d2"), words(1, "k1 x1 x2")].concat());
    flow.source.set_topic_config(&topic, "cleanup.policy", Some("compact"));
    let is_word = |value: &String| value.len() == 2;
    wait_for_eq("the source to be compacted", ["c1", "b2", "a2", "d2", "k1", "x2"], || {
        let roll = |partition| Record::new("roll").with_key(unique("roll")).in_partition(partition);
        flow.source.produce(&topic, [roll(0), roll(1)]);
        Vec::from_iter(values(&flow.source.read(&topic)).into_iter().filter(is_word))
    });
    tain.start_again();

    let rolled =
        |copies: &[Record]| (0..2).all(|at| copies.iter().any(|it| it.partition == at && it.value_text() == "roll"));
    let copies =
        Vec::from_iter(values(&flow.target.read_until(&remote, "all words", rolled)).into_iter().filter(is_word));
    assert_eq!(copies.join(" "), "a1 b1 c1 b2 d1 a2 d2 k1 k2 k1 x2");
    assert_eq!(tain.log_lines(&["were lost"]), [""; 0]);
}

#[test]
fn uncommitted_records_that_the_source_has_since_deleted_are_neither_repeated_nor_called_lost() {
    let flow = Flow::shared();
    let topics = ["partly", "wholly", "beyond", "marked"].map(|stem| flow.topic(stem, 1, &[]));
    let [partly, wholly, beyond, marked] = &topics;
    [partly, wholly, beyond].into_iter().for_each(|topic| flow.source.produce(topic, named("copied", 10)));
    let producer = flow.source.producer(&[("transactional.id", &unique("purged"))]);
    for records in named("copied", 10).chunks(2) {
        producer.begin();
        producer.send(marked, records);
        producer.commit();
    }
    let settings = flow.settings().with(flow.target_key("offset.flush.interval.ms"), 3_600_000);
    let tain = Tain.mirror(&settings.with("tain.on.data.loss", "block"));
    topics.iter().for_each(|topic| drop(flow.assert_mirrored(topic)));
    tain.kill();

    flow.source.produce(beyond, named("lost", 3));
    for (topic, start) in [(partly, 6), (wholly, 10), (beyond, 13), (marked, 9)] {
        flow.source.delete_records(topic, 0, start);
    }
    [partly, marked].into_iter().for_each(|topic| flow.source.produce(topic, named("new", 2)));
    tain.start_again();

    tain.wait_for_log(&[beyond, "offsets 10 to 12 were lost"]);
    flow.source.produce(wholly, named("new", 2));
    for topic in [partly, wholly, marked] {
        let ends_anew = |copies: &[Record]| copies.last().is_some_and(|last| last.value_text() == "new1");
        let copies = flow.target.read_until(&flow.remote(topic), "the new records", ends_anew);
        assert_eq!(values(&copies), values(&[named("copied", 10), named("new", 2)].concat()), "{topic}");
    }
}

#[test]
fn a_record_is_not_passed_over_for_the_copy_of_a_twin_that_the_source_has_deleted() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    let [first, twin, last] = ["first", "twin", "last"].map(|value| Record::new(value).with_timestamp(1000));
    flow.source.produce(&topic, [&first, &twin]);
    let tain = Tain.mirror(&flow.settings().with(flow.target_key("offset.flush.interval.ms"), 3_600_000));
    flow.assert_mirrored(&topic);
    tain.kill();

    flow.source.produce(&topic, [&twin, &last]);
    flow.source.delete_records(&topic, 0, 2);
    tain.start_again();

    let has_last = |copies: &[Record]| copies.iter().any(|copy| copy.value_text() == "last");
    let copies = flow.target.read_until(&flow.remote(&topic), "the last record", has_last);
    assert_eq!(values(&copies), ["first", "twin", "twin", "last"]);
}

#[test]
fn a_crash_repeats_nothing_on_a_target_that_stamps_its_own_time() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    let remote = flow.remote(&topic);
    flow.target.create_topic(&remote, 1, &[("message.timestamp.type", "LogAppendTime"), ("compression.type", "gzip")]);
    flow.source.produce(&topic, named("first", 5).into_iter().map(|record| record.with_timestamp(1000)));
    let settings = flow.settings().with("sync.topic.configs.enabled", false);
    let tain = Tain.mirror(&settings.with(flow.target_key("offset.flush.interval.ms"), 3_600_000));
    flow.target.wait_for_records(&remote, 5);

    tain.kill();
    flow.source.produce(&topic, named("second", 1));
    tain.start_again();

    let copies =
        flow.target.read_until(&remote, "the last record", |copies| values(copies).contains(&"second0".into()));
    assert_eq!(values(&copies), values(&flow.source.read(&topic)));
}
