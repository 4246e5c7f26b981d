//! A model target, which keeps producer state as a broker does.

use std::collections::{BTreeMap, VecDeque};

use tain_kafka::batch::{BatchBuilder, Batches, Codec, Header, Producer};
use tain_kafka::writer::{BatchReply, SealedBatch};
use tain_kafka::{ErrorCode, admin};

use super::clusters::{Record, RecordId};
use super::log::Log;

pub const MAX_MESSAGE_BYTES: usize = 9000;

struct ProducerState {
    epoch: i16,
    coordinator_epoch: u64,
    /// The last five batches: first sequence, record count and offset.
    recent: VecDeque<(i32, i32, i64)>,
}

#[derive(Default)]
pub struct TargetPartition {
    log: Log,
    producers: BTreeMap<i64, ProducerState>,
    copies: Vec<Record>,
    /// The offset of each record's latest copy, even if the log has lost it.
    latest: Vec<Option<i64>>,
    uncommitted: Vec<Record>,
    /// The offsets of the records that only fill.
    fillers: Vec<i64>,
    /// What was visible until the log lost it.
    lost: Vec<Record>,
    /// The producer epoch of the last batch that was stored.
    last_epoch: Option<i16>,
}

impl TargetPartition {
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// What a `read_committed` consumer sees, or saw until retention took it.
    pub fn copies(&self) -> &[Record] {
        &self.copies
    }

    pub fn copies_from(&self, offset: i64) -> &[Record] {
        &self.copies[self.copies.partition_point(|copy| copy.offset < offset)..]
    }

    /// Every copy that was ever visible.
    pub fn acknowledged(&self) -> impl Iterator<Item = &Record> {
        self.copies.iter().chain(&self.lost)
    }

    pub fn latest_copy(&self, id: RecordId) -> Option<i64> {
        *self.latest.get(id as usize)?
    }

    pub fn last_epoch(&self) -> Option<i16> {
        self.last_epoch
    }

    pub fn fillers(&self) -> &[i64] {
        &self.fillers
    }

    pub fn describe_producer(&self, producer_id: i64) -> Option<admin::ProducerState> {
        let ProducerState { epoch, recent, .. } = self.producers.get(&producer_id)?;
        let last_sequence = recent.back().map_or(-1, |(sequence, count, _)| sequence + count - 1);
        Some(admin::ProducerState { producer_id, producer_epoch: *epoch, last_sequence, transaction_start: None })
    }

    /// `None` says that it is fenced.
    pub fn write_marker(&mut self, producer: Producer, coordinator_epoch: u64) -> Option<()> {
        let state = self.fence(producer);
        state.coordinator_epoch = Some(coordinator_epoch).filter(|it| *it >= state.coordinator_epoch)?;
        let mut builder = BatchBuilder::default();
        builder.push_fields(0, Some(&[0, 0, 0, 1]), None, std::iter::empty());
        let marker = builder.build(Codec::None, None).unwrap();
        let flags = Header::TRANSACTIONAL | Header::CONTROL;
        self.log.append(Header { flags, ..marker.header(producer, -1) }, &marker.payload);
        Some(())
    }

    pub fn produce(&mut self, sealed: &SealedBatch) -> BatchReply {
        self.store(&[&sealed.header[..], &sealed.payload].concat())
    }

    pub fn append(&mut self, header: Header, payload: &[u8]) -> BatchReply {
        self.store(&[&header.encode(payload), payload].concat())
    }

    fn store(&mut self, bytes: &[u8]) -> BatchReply {
        let refuse = |code| BatchReply { error: Some(code), ..BatchReply::default() };
        let log_start = self.log.start();
        let stored_at = |offset| BatchReply { offset: Some(offset), log_start, ..BatchReply::default() };
        let batch = Batches::new(bytes).next().unwrap().unwrap();
        let (header, end) = (batch.header, self.log.end());
        assert!(batch.verify().is_ok() && batch.is_forwardable());
        if batch.size() > MAX_MESSAGE_BYTES {
            return refuse(ErrorCode::MESSAGE_TOO_LARGE);
        }
        let Header { producer: Producer { id, epoch }, sequence, count, .. } = header;
        if let Some(state) = self.producers.get(&id) {
            let resent = state.recent.iter().find(|it| (state.epoch, it.0, it.1) == (epoch, sequence, count));
            let expected = state.recent.back().filter(|_| epoch == state.epoch).map_or(0, |it| it.0 + it.1);
            match resent {
                _ if epoch < state.epoch => return refuse(ErrorCode::INVALID_PRODUCER_EPOCH),
                Some(&(.., offset)) => return stored_at(offset),
                None if sequence != expected => return refuse(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER),
                None => {}
            }
        }
        let recent = &mut self.fence(header.producer).recent;
        recent.push_back((sequence, count, end));
        recent.drain(..recent.len().saturating_sub(5));
        for record in batch.open(&mut Vec::new()).unwrap().map(Result::unwrap) {
            let Some(value) = record.fields().unwrap().value else {
                self.fillers.push(end + record.offset);
                continue;
            };
            let id = RecordId::from_be_bytes(*value.first_chunk().unwrap());
            let copy = Record { offset: end + record.offset, id };
            if header.is_transactional() { self.uncommitted.push(copy) } else { self.show(copy) }
        }
        self.log.append(header, batch.payload());
        self.last_epoch = Some(epoch);
        stored_at(end)
    }

    /// Ends the open transaction. An abort comes with a new epoch.
    pub fn end_transaction(&mut self, producer: Producer, commits: bool) {
        let records = std::mem::take(&mut self.uncommitted);
        records.into_iter().filter(|_| commits).for_each(|copy| self.show(copy));
        self.fence(producer);
    }

    pub fn elect(&mut self) {
        self.log.elect();
    }

    pub fn delete_before(&mut self, offset: i64) {
        self.log.delete_before(offset);
    }

    /// With no producer state left, the broker gives the same offsets out again and refuses nothing.
    pub fn lose_last_batch(&mut self) {
        let header = self.log.header(0).unwrap();
        self.log.remove(&header);
        self.lost.extend(self.copies.extract_if(.., |copy| copy.offset >= header.base_offset));
        self.forget_producers();
    }

    /// As a broker does once a producer's records are older than `producer.id.expiration.ms`.
    pub fn forget_producers(&mut self) {
        self.producers.clear();
    }

    fn show(&mut self, copy: Record) {
        self.latest.resize(self.latest.len().max(copy.id as usize + 1), None);
        self.latest[copy.id as usize] = Some(copy.offset);
        self.copies.push(copy);
    }

    fn fence(&mut self, Producer { id, epoch }: Producer) -> &mut ProducerState {
        let state =
            self.producers.entry(id).or_insert(ProducerState { epoch, coordinator_epoch: 0, recent: VecDeque::new() });
        if state.epoch != epoch {
            *state = ProducerState { epoch, coordinator_epoch: 0, recent: VecDeque::new() };
        }
        state
    }
}
