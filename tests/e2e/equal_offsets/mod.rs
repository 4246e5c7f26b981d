//! `tain.offsets=same`: every record has its source offset, or its partition blocks.

mod commands;
mod failback;
mod faults;
mod logs;
mod refusals;

use serde_json::{Value, json};

use crate::operator::*;
use crate::recovery::wait_for_problem;
use crate::support::*;

const FILLER: &str = "tain.filler";

fn same(flow: &Flow) -> Properties {
    brisk(flow).with(flow.key("tain.offsets"), "same")
}

fn is_filler(record: &Record) -> bool {
    record.headers.iter().any(|(name, _)| name == FILLER)
}

/// Each transaction has one record for each partition, and every third aborts.
fn transact(producer: &Producer, topic: &str, partitions: usize, numbers: std::ops::Range<usize>) {
    for number in numbers {
        producer.begin();
        producer.send(topic, numbered(number * partitions..(number + 1) * partitions, partitions));
        if number % 3 == 1 { producer.abort() } else { producer.commit() }
    }
}

/// Waits until the logs end together. A `read_committed` consumer must then see the same in both, offsets included.
#[track_caller]
fn assert_equal(flow: &Flow, topic: &str) {
    let copy = flow.remote(topic);
    eventually(&format!("{copy} to equal its source"), || {
        let ends = [flow.source.end_offsets(topic), flow.target.end_offsets(&copy)];
        if ends[0] != ends[1] {
            return Err(format!("they end at {ends:?}"));
        }
        let (originals, copies) = (flow.source.read(topic), flow.target.read(&copy));
        assert!(!originals.is_empty(), "{topic} is empty, so its copy would prove nothing");
        let first_other = originals.iter().zip(&copies).find(|(original, copy)| original != copy);
        (originals == copies).then_some(()).ok_or(format!(
            "{} and {} records: {first_other:?}",
            originals.len(),
            copies.len()
        ))
    });
}
