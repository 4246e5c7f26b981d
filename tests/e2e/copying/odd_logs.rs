//! Logs whose batches a broker would refuse, or store wrongly, if they were forwarded as they are.

use super::*;

const COMPACT_AT_ONCE: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")];

fn keyed_events(keys: impl IntoIterator<Item = usize>) -> Vec<Record> {
    keys.into_iter().flat_map(|key| events(key..key + 1, 1).map(move |event| event.with_key(key.to_string()))).collect()
}

/// Rolls segments, with records whose keys are all new, until the cleaner has done what `cleaned` looks for.
fn compact_until(cluster: &Cluster, topic: &str, cleaned: impl Fn(&[Batch]) -> bool) {
    let producer = cluster.producer(&[]);
    wait_until(&format!("{topic} to be compacted"), || {
        producer.send(topic, [Record::new("roll").with_key(unique("roll"))]);
        cleaned(&cluster.batches(topic, 0))
    });
}

fn transactional_producer(flow: &Flow, name: &str) -> Producer {
    flow.source.producer(&[("transactional.id", &flow.name(name)), ("transaction.timeout.ms", "600000")])
}

fn values(records: &[Record]) -> Vec<String> {
    records.iter().map(Record::value_text).collect()
}

#[test]
fn a_compacted_log_arrives_without_its_gaps() {
    let flow = Flow::shared();
    let topics = Codec::ALL.map(|codec| {
        let topic = flow.topic(codec.name(), 1, &COMPACT_AT_ONCE);
        // The first four batches lose their start, their middle, their end, and everything.
        let overwritten = (0..10).chain(140..160).chain(280..400);
        for batch in 0..4 {
            flow.source.produce_batches(&topic, codec, 100, keyed_events(batch * 100..(batch + 1) * 100));
        }
        flow.source.produce_batches(&topic, codec, 150, keyed_events(overwritten));
        topic
    });
    for topic in &topics {
        // Each batch had a producer of its own, and the cleaner keeps a producer's last batch even when it is empty.
        compact_until(flow.source, topic, |batches| {
            batches.iter().map(Batch::record_count).take(4).eq([90, 80, 80, 0])
        });
    }

    let _tain = Tain.mirror(&flow.settings());

    for (codec, topic) in Codec::ALL.into_iter().zip(topics) {
        let copies = flow.assert_mirrored(&topic);
        assert!(copies.iter().map(|copy| copy.offset).eq(0..copies.len() as i64), "{topic} has gaps on the target");
        assert_eq!(copied_batches(&flow, &topic)[0].codec(), codec);
    }
}

#[test]
fn tombstones_under_a_delete_horizon_keep_their_timestamps() {
    let flow = Flow::shared();
    let topic = flow.topic("deleted", 1, &COMPACT_AT_ONCE);
    let mut records = keyed_events(0..LARGE_BATCH);
    records[50].value = None;
    flow.source.produce_batches(&topic, Codec::None, LARGE_BATCH, records);
    compact_until(flow.source, &topic, |batches| batches[0].has_delete_horizon());
    // Left to compact, the target would soon set a horizon of its own.
    flow.target.create_topic(&flow.remote(&topic), 1, &[]);

    let _tain = Tain.mirror(&flow.settings().with("sync.topic.configs.enabled", false));

    assert_eq!(flow.assert_mirrored(&topic)[50].value, None);
    assert!(!copied_batches(&flow, &topic).iter().any(Batch::has_delete_horizon));
}

#[test]
fn only_committed_transactions_arrive() {
    let flow = Flow::shared();
    let topic = flow.topic("payments", 1, &[]);
    let [first, second] = ["first", "second"].map(|name| transactional_producer(&flow, name));
    let write = |producer: &Producer, value: &str| producer.send(&topic, [Record::new(value.repeat(5000))]);
    first.begin();
    second.begin();
    write(&first, "x");
    write(&second, "a");
    flow.source.produce(&topic, [Record::new("b".repeat(5000))]);
    write(&first, "x");
    first.abort();
    // The producer that has just aborted now commits, within the same fetch response.
    first.begin();
    write(&first, "c");
    second.commit();
    first.commit();
    second.begin();
    write(&second, "x");
    second.abort();
    flow.source.produce(&topic, [Record::new("d".repeat(5000))]);
    flow.source.wait_for_records(&topic, 4);

    let _tain = Tain.mirror(&flow.settings());

    flow.assert_mirrored(&topic);
    let stored = flow.target.read_uncommitted(&flow.remote(&topic));
    assert!(values(&stored) == ["a", "b", "c", "d"].map(|value| value.repeat(5000)), "{stored:?}");
    assert!(!copied_batches(&flow, &topic).iter().any(|batch| batch.is_transactional() || batch.is_control()));
}

#[test]
fn an_open_transaction_holds_back_its_partition_until_it_ends() {
    let flow = Flow::shared();
    let topic = flow.topic("payments", 2, &[]);
    let remote = flow.remote(&topic);
    let producer = transactional_producer(&flow, "slow");
    flow.source.produce(&topic, [Record::new("before")]);
    producer.begin();
    producer.send(&topic, [Record::new("inside")]);
    flow.source.produce(&topic, [Record::new("behind")]);

    let _tain = Tain.mirror(&flow.settings());

    flow.target.wait_for_records(&remote, 1);
    flow.source.produce(&topic, [Record::new("elsewhere").in_partition(1)]);
    assert_eq!(values(&flow.target.wait_for_records(&remote, 2)), ["before", "elsewhere"]);
    producer.commit();
    assert_eq!(values(&flow.target.wait_for_records(&remote, 4)), ["before", "inside", "behind", "elsewhere"]);
}

#[test]
fn the_source_brokers_append_time_becomes_the_copys_timestamp() {
    let flow = Flow::shared();
    let topics = [Codec::None, Codec::Lz4].map(|codec| {
        let topic = flow.topic(codec.name(), 1, &[("message.timestamp.type", "LogAppendTime")]);
        let records = events(0..2 * LARGE_BATCH, 1).zip(1000..).map(|(event, time)| event.with_timestamp(time));
        flow.source.produce_batches(&topic, codec, LARGE_BATCH, records);
        assert!(flow.source.batches(&topic, 0).iter().all(Batch::has_log_append_time));
        topic
    });

    let _tain = Tain.mirror(&flow.settings());

    for topic in topics {
        assert!(flow.assert_mirrored(&topic).iter().all(|copy| copy.timestamp > Some(1_600_000_000_000)));
    }
}

#[test]
fn a_log_that_starts_inside_a_batch_is_copied_from_its_start() {
    let flow = Flow::shared();
    let topics = Codec::ALL.map(|codec| {
        let topic = flow.topic(codec.name(), 1, &[]);
        flow.source.produce_batches(&topic, codec, 100, events(0..300, 1));
        flow.source.delete_records(&topic, 0, 137);
        topic
    });

    let _tain = Tain.mirror(&flow.settings());

    for topic in topics {
        assert_eq!(flow.assert_mirrored(&topic).len(), 300 - 137);
    }
}

#[test]
fn old_message_sets_arrive_as_batches() {
    let flow = Flow::between(shared::v2_7(), shared::b());
    let mut topics = Vec::new();
    for (magic, format) in [(0, "0.9.0"), (1, "0.10.2")] {
        for codec in [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4] {
            let topic = flow.topic(&format!("v{magic}-{}", codec.name()), 1, &[("message.format.version", format)]);
            let headerless = awkward_records().into_iter().filter(|record| record.headers.is_empty());
            let settings =
                [("enable.idempotence", "false"), ("compression.type", codec.name()), ("batch.num.messages", "40")];
            flow.source.producer(&settings).send(&topic, events(0..100, 1).chain(headerless));
            // Inside a compressed set, offsets are absolute in v0 and relative in v1.
            flow.source.delete_records(&topic, 0, 13);
            let stored = flow.source.batches(&topic, 0);
            assert_eq!((stored[0].magic(), stored[0].codec()), (magic, codec));
            topics.push((magic, topic));
        }
    }

    let _tain = Tain.mirror(&flow.settings());

    for (magic, topic) in topics {
        let copies = flow.assert_mirrored(&topic);
        assert!(copies.iter().all(|copy| copy.timestamp.is_some() == (magic == 1)), "{:?}", copies[0]);
        assert!(copied_batches(&flow, &topic).iter().all(|batch| batch.magic() == 2));
    }
}
