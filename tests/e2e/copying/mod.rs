//! The data path: what arrives on the target, for every kind of log and whatever goes wrong on the way.

mod empty_replies;
mod fairness;
mod faults;
mod fidelity;
mod life_cycle;
mod limits;
mod linger;
mod odd_logs;
mod reshaping;
mod silent_brokers;
mod versions;

use crate::support::*;

/// So many events make a batch of over 4 KB under every codec, which is then forwarded rather than merged.
const LARGE_BATCH: usize = 100;

/// Records whose every field takes the values that are easily confused or dropped.
fn awkward_records() -> Vec<Record> {
    let every_byte: Vec<u8> = (0..=255).collect();
    vec![
        Record::default(),
        Record::default().with_key("tombstone"),
        Record::new("").with_key(""),
        Record::new(&every_byte).with_key(&every_byte),
        Record::new("repeated").with_header("h", Some(b"1")).with_header("x", Some(b"2")).with_header("h", Some(b"1")),
        Record::new("null and empty").with_header("null", None).with_header("empty", Some(b"")).with_header("", None),
        Record::new("binary").with_header("größe", Some(&every_byte)),
        Record::new("ancient").with_timestamp(1),
        Record::new("later").with_timestamp(1_600_000_000_002),
        Record::new("earlier").with_timestamp(1_600_000_000_001),
    ]
}

/// Creates a topic for each codec. The awkward records are in a small batch in partition 0, and in the middle one of
/// three large batches in partition 1.
fn topics_of_every_codec(flow: &Flow) -> [(Codec, String); 5] {
    let awkward = awkward_records();
    let mut large: Vec<Record> = events(0..3 * LARGE_BATCH, 1).collect();
    large[LARGE_BATCH..][..awkward.len()].clone_from_slice(&awkward);
    Codec::ALL.map(|codec| {
        let topic = flow.topic(codec.name(), 2, &[]);
        flow.source.produce_batches(&topic, codec, awkward.len(), &awkward);
        flow.source.produce_batches(
            &topic,
            codec,
            LARGE_BATCH,
            large.iter().map(|record| record.clone().in_partition(1)),
        );
        (codec, topic)
    })
}

/// The batches of partition 0 of a topic's copy.
fn copied_batches(flow: &Flow, topic: &str) -> Vec<Batch> {
    flow.target.batches(&flow.remote(topic), 0)
}

#[track_caller]
fn assert_all_use(codec: Codec, batches: &[Batch]) {
    assert!(
        !batches.is_empty() && batches.iter().all(|batch| batch.codec() == codec),
        "not all {codec:?}: {batches:?}"
    );
}

/// Checks that a partition's batches were copied one to one, with nothing changed after their headers.
#[track_caller]
fn assert_forwarded(flow: &Flow, topic: &str, partition: usize) {
    let originals = flow.source.batches(topic, partition);
    let copies = flow.target.batches(&flow.remote(topic), partition);
    assert!(originals.iter().all(|batch| batch.bytes.len() >= 4096), "small batches may be merged: {originals:?}");
    assert!(
        originals.iter().map(Batch::payload).eq(copies.iter().map(Batch::payload)),
        "{topic} was not forwarded:\nsource: {originals:?}\n  copy: {copies:?}"
    );
}
