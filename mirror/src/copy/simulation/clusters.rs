//! All that outlives an owner: both topics, the map topic, Connect's offsets and the transaction coordinator.

use std::collections::BTreeMap;

use tain_kafka::batch::Producer;
use tain_kafka::{LogRecord, Metadata, TopicId, TopicPartition};

use super::log::metadata;
use super::source::SourcePartition;
use super::target::TargetPartition;
use crate::copy::open::StoredPosition;
use crate::flow::Side;
use crate::state::map::{MapState, Route};

pub const PARTITIONS: usize = 3;
pub const SOURCE_ID: TopicId = TopicId::from_u128(1);
pub const TARGET_ID: TopicId = TopicId::from_u128(2);

/// A record's value starts with it. Unlike an offset, it is never given out again.
pub type RecordId = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub offset: i64,
    pub id: RecordId,
}

pub fn route(partition: usize) -> Route {
    Route { source: TopicPartition::new("t", partition as i32), target: "A.t".into() }
}

pub fn number(partition: &TopicPartition) -> usize {
    partition.partition as usize
}

pub struct Clusters {
    pub source: [SourcePartition; PARTITIONS],
    pub target: [TargetPartition; PARTITIONS],
    pub map: MapLog,
    pub offsets: BTreeMap<TopicPartition, StoredPosition>,
    /// Who holds the transactional id.
    transactional: Producer,
}

impl Clusters {
    pub fn new(is_keyed: bool) -> Self {
        let (target, map, offsets) = Default::default();
        let source = std::array::from_fn(|_| SourcePartition::new(is_keyed));
        Self { source, target, map, offsets, transactional: Producer { id: 99, epoch: 0 } }
    }

    pub fn metadata(&self, side: Side) -> Metadata {
        match side {
            Side::Source => metadata("t", SOURCE_ID, self.source.iter().map(SourcePartition::log)),
            Side::Target => metadata("A.t", TARGET_ID, self.target.iter().map(TargetPartition::log)),
        }
    }

    /// Fences whoever held the transactional id, and aborts what it left open.
    pub fn start_transactions(&mut self) -> Producer {
        self.transactional.epoch += 1;
        self.target.iter_mut().for_each(|target| target.end_transaction(self.transactional, false));
        self.transactional
    }

    /// Says whether `producer` still held the id.
    pub fn commit_transaction(&mut self, producer: Producer) -> bool {
        let holds_id = producer == self.transactional;
        self.target.iter_mut().filter(|_| holds_id).for_each(|target| target.end_transaction(producer, true));
        holds_id
    }
}

/// The map topic.
#[derive(Default)]
pub struct MapLog {
    records: Vec<LogRecord>,
    state: MapState,
}

impl MapLog {
    pub fn write(&mut self, records: impl IntoIterator<Item = LogRecord>) {
        for record in records {
            self.state.apply(&record).unwrap();
            self.records.push(record);
        }
    }

    /// As a reader at the topic's end has it.
    pub fn state(&self) -> &MapState {
        &self.state
    }
}

/// The map topic, as far as one process has read it.
#[derive(Default)]
pub struct MapReader {
    state: MapState,
    read: usize,
}

impl MapReader {
    pub fn catch_up(&mut self, topic: &MapLog) {
        topic.records[self.read..].iter().for_each(|record| self.state.apply(record).unwrap());
        self.read = topic.records.len();
    }

    pub fn state(&self) -> &MapState {
        &self.state
    }
}
