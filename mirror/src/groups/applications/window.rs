//! The newest batches of one partition, each with how its transaction ended.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use tain_kafka::TopicPartition;
use tain_kafka::admin::Commit;
use tain_kafka::batch::Producer;

pub(super) type Windows = BTreeMap<TopicPartition, Window>;

/// It starts at a last stable offset, so no transaction that was open then has a batch before it.
#[derive(Debug)]
pub(super) struct Window {
    start: i64,
    position: i64,
    batches: Vec<Written>,
    /// By producer id, the batches that await a marker.
    open: HashMap<i64, Vec<usize>>,
}

#[derive(Debug)]
pub(super) struct Written {
    pub offsets: Range<i64>,
    /// `None` outside a transaction.
    pub producer: Option<Producer>,
    pub marker: Option<Marker>,
    /// In the offsets topic, what it commits for our group. `None` deletes a commit.
    pub commits: Vec<(TopicPartition, Option<Commit>)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Marker {
    pub offset: i64,
    pub epoch: i16,
    pub is_commit: bool,
}

impl Window {
    pub fn starting_at(start: i64) -> Self {
        Self { start, position: start, batches: Vec::new(), open: HashMap::new() }
    }

    pub fn start(&self) -> i64 {
        self.start
    }

    /// The first offset that has not been read.
    pub fn position(&self) -> i64 {
        self.position
    }

    pub fn batches(&self) -> &[Written] {
        &self.batches
    }

    pub fn pass(&mut self, end: i64) {
        self.position = self.position.max(end);
    }

    pub fn push(&mut self, batch: Written) {
        self.pass(batch.offsets.end);
        if let Some(producer) = batch.producer {
            self.open.entry(producer.id).or_default().push(self.batches.len());
        }
        self.batches.push(batch);
    }

    pub fn end_transaction(&mut self, producer_id: i64, marker: Marker) {
        self.pass(marker.offset + 1);
        for index in self.open.remove(&producer_id).unwrap_or_default() {
            self.batches[index].marker = Some(marker);
        }
    }
}
