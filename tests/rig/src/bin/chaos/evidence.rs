//! Records and batches as text, for whoever has to explain a failed run.

use tain_rig::{Cluster, Record};

use crate::journal::clock;
use crate::stage::{Stage, Topic};

pub fn describe(alias: &str, topic: Topic, record: &Record) -> String {
    let (key, time) = (record.key_text(), clock(record.timestamp.unwrap_or_default()));
    let (name, topic, Record { offset, partition, .. }) = (name(record), topic.name(), record);
    format!("{name} (key {key}), written at {time}, at offset {offset} of {topic}-{partition} on {alias}")
}

pub fn list_records<'a>(
    stage: &Stage,
    alias: &str,
    topic: Topic,
    partition: usize,
    records: impl IntoIterator<Item = &'a Record>,
) {
    let lines = records.into_iter().map(|record| format!("{} {}\n", record.offset, name(record)));
    stage.journal.write(&format!("records-{alias}-{}-{partition}.txt", topic.name()), &String::from_iter(lines));
}

/// The producer epochs of a copy's batches show which owner wrote what.
pub fn list_batches(stage: &Stage, cluster: &Cluster, alias: &str, topic: Topic, partition: usize) {
    let lines = cluster.batches(topic.name(), partition).into_iter().map(|batch| {
        let (first, last, id, epoch) =
            (batch.base_offset(), batch.last_offset(), batch.producer_id(), batch.producer_epoch());
        format!("{first}..={last} producer {id} epoch {epoch}{}\n", if batch.is_control() { " marker" } else { "" })
    });
    stage.journal.append(&format!("batches-{alias}-{}-{partition}.txt", topic.name()), &String::from_iter(lines));
}

fn name(record: &Record) -> String {
    let text = record.value_text();
    text.split(' ').next().filter(|name| !name.is_empty()).unwrap_or("no value").to_owned()
}
