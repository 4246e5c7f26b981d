//! Logs whose batches a broker would refuse, or store wrongly, if they were forwarded as they are.
//!
//! Each function writes one on a flow's source and proves that it is odd. One mirror can then copy them all.

use super::*;

const COMPACT_AT_ONCE: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0.01")];

type Check = dyn FnOnce(&Flow, &str);

/// A topic on the source, and what must hold for its copy.
#[must_use]
pub struct OddLog {
    pub topic: String,
    check: Box<Check>,
}

impl OddLog {
    fn new(topic: String, check: impl FnOnce(&Flow, &str) + 'static) -> Self {
        Self { topic, check: Box::new(check) }
    }

    /// Waits for a running mirror to copy the log, and judges the copy.
    pub fn assert_copied(self, flow: &Flow) {
        // The output of a failed test then names the log.
        eprintln!("checking the copy of {}", self.topic);
        (self.check)(flow, &self.topic);
    }
}

/// A compacted log arrives without its gaps.
pub fn compacted(flow: &Flow, codec: Codec) -> OddLog {
    let topic = flow.topic(&format!("compacted-{}", codec.name()), 1, &COMPACT_AT_ONCE);
    for batch in 0..4 {
        flow.source.produce_batches(&topic, codec, 100, keyed_events(batch * 100..(batch + 1) * 100));
    }
    // The first four batches lose their start, their middle, their end, and everything.
    let overwritten = (0..10).chain(140..160).chain(280..400);
    flow.source.produce_batches(&topic, codec, 150, keyed_events(overwritten));
    // Each batch had a producer of its own, and the cleaner keeps a producer's last batch even when it is empty.
    compact_until(flow.source, &topic, |batches| batches.iter().map(Batch::record_count).take(4).eq([90, 80, 80, 0]));

    OddLog::new(topic, move |flow, topic| {
        let copies = flow.assert_mirrored(topic);
        assert!(copies.iter().map(|copy| copy.offset).eq(0..copies.len() as i64), "{topic} has gaps on the target");
        assert_eq!(copied_batches(flow, topic)[0].codec(), codec);
    })
}

/// A batch with a tombstone keeps its timestamps, though the cleaner has put a delete horizon in place of the first.
pub fn cleaned_tombstone(flow: &Flow) -> OddLog {
    let topic = flow.topic("deleted", 1, &COMPACT_AT_ONCE);
    let mut records = keyed_events(0..LARGE_BATCH);
    records[50].value = None;
    flow.source.produce_batches(&topic, Codec::None, LARGE_BATCH, records);
    // Horizons came with Kafka 3.1. Before that, only a gap in a later batch shows that the cleaner has passed.
    let sets_horizons = flow.source.version() != Version::V2_7;
    flow.source.produce_batches(&topic, Codec::None, 2, keyed_events([LARGE_BATCH; 2]));
    compact_until(flow.source, &topic, |batches| {
        batches[1].has_gaps() && batches[0].has_delete_horizon() == sets_horizons
    });
    // Left to compact, the target would soon set a horizon of its own.
    flow.source.set_topic_config(&topic, "cleanup.policy", None);

    OddLog::new(topic, |flow, topic| {
        assert_eq!(flow.assert_mirrored(topic)[50].value, None);
        assert!(!copied_batches(flow, topic).iter().any(Batch::has_delete_horizon));
    })
}

/// Of transactions that overlap, only the committed ones arrive.
pub fn aborted_transactions(flow: &Flow) -> OddLog {
    let topic = flow.topic("aborted", 1, &[]);
    let [first, second] = ["first", "second"].map(|name| transactional_producer(flow, name));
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
    let markers = || flow.source.batches(&topic, 0).into_iter().filter(Batch::is_control).count();
    wait_for_eq("a marker for each transaction", 4, markers);
    flow.source.wait_for_records(&topic, 4);

    OddLog::new(topic, |flow, topic| {
        flow.assert_mirrored(topic);
        let stored = flow.target.read_uncommitted(&flow.remote(topic));
        assert!(values(&stored) == ["a", "b", "c", "d"].map(|value| value.repeat(5000)), "{stored:?}");
        assert!(!copied_batches(flow, topic).iter().any(|batch| batch.is_transactional() || batch.is_control()));
    })
}

/// An open transaction holds back its partition, and no other, until the check commits it.
pub fn open_transaction(flow: &Flow) -> OddLog {
    let topic = flow.topic("open", 2, &[]);
    let producer = transactional_producer(flow, "slow");
    flow.source.produce(&topic, [Record::new("before")]);
    producer.begin();
    producer.send(&topic, [Record::new("inside")]);
    flow.source.produce(&topic, [Record::new("behind")]);
    assert!(flow.source.batches(&topic, 0).iter().map(Batch::is_transactional).eq([false, true, false]));

    OddLog::new(topic, move |flow, topic| {
        let remote = flow.remote(topic);
        flow.target.wait_for_records(&remote, 1);
        flow.source.produce(topic, [Record::new("elsewhere").in_partition(1)]);
        assert_eq!(values(&flow.target.wait_for_records(&remote, 2)), ["before", "elsewhere"]);
        producer.commit();
        assert_eq!(values(&flow.target.wait_for_records(&remote, 4)), ["before", "inside", "behind", "elsewhere"]);
    })
}

/// The source broker's append time becomes the copy's timestamp.
pub fn log_append_time(flow: &Flow, codec: Codec) -> OddLog {
    let topic = flow.topic(&format!("stamped-{}", codec.name()), 1, &[("message.timestamp.type", "LogAppendTime")]);
    let records = events(0..2 * LARGE_BATCH, 1).zip(1000..).map(|(event, time)| event.with_timestamp(time));
    flow.source.produce_batches(&topic, codec, LARGE_BATCH, records);
    assert!(flow.source.batches(&topic, 0).iter().all(Batch::has_log_append_time));

    OddLog::new(topic, |flow, topic| {
        assert!(flow.assert_mirrored(topic).iter().all(|copy| copy.timestamp > Some(1_600_000_000_000)));
    })
}

/// A log that starts inside a batch is copied from its start.
pub fn start_inside_a_batch(flow: &Flow, codec: Codec) -> OddLog {
    let topic = flow.topic(&format!("trimmed-{}", codec.name()), 1, &[]);
    flow.source.produce_batches(&topic, codec, 100, events(0..300, 1));
    flow.source.delete_records(&topic, 0, 137);
    assert!(flow.source.batches(&topic, 0).iter().all(|batch| batch.base_offset() != 137));

    OddLog::new(topic, |flow, topic| assert_eq!(flow.assert_mirrored(topic).len(), 300 - 137))
}

/// Message sets of both old formats, under each of their codecs, arrive as batches. Only a 2.7 source writes them.
pub fn old_message_sets(flow: &Flow) -> Vec<OddLog> {
    let codecs = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4];
    let formats = [(0, "0.9.0"), (1, "0.10.2")].into_iter();
    formats.flat_map(|(magic, format)| codecs.map(|codec| message_sets(flow, magic, format, codec))).collect()
}

fn message_sets(flow: &Flow, magic: u8, format: &str, codec: Codec) -> OddLog {
    let topic = flow.topic(&format!("v{magic}-{}", codec.name()), 1, &[("message.format.version", format)]);
    let headerless = awkward_records().into_iter().filter(|record| record.headers.is_empty());
    let settings = [("enable.idempotence", "false"), ("compression.type", codec.name()), ("batch.num.messages", "40")];
    flow.source.producer(&settings).send(&topic, events(0..100, 1).chain(headerless));
    // Inside a compressed set, offsets are absolute in v0 and relative in v1.
    flow.source.delete_records(&topic, 0, 13);
    let stored = flow.source.batches(&topic, 0);
    assert_eq!((stored[0].magic(), stored[0].codec()), (magic, codec));

    OddLog::new(topic, move |flow, topic| {
        let copies = flow.assert_mirrored(topic);
        assert!(copies.iter().all(|copy| copy.timestamp.is_some() == (magic == 1)), "{:?}", copies[0]);
        assert!(copied_batches(flow, topic).iter().all(|batch| batch.magic() == 2));
    })
}

pub fn transactional_producer(flow: &Flow, name: &str) -> Producer {
    flow.source.producer(&[("transactional.id", &flow.name(name)), ("transaction.timeout.ms", "600000")])
}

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

fn values(records: &[Record]) -> Vec<String> {
    records.iter().map(Record::value_text).collect()
}
