//! Model clusters: a source that serves odd logs through fetch sessions, and a target that keeps
//! producer state as a broker does.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use fastrand::Rng;
use tain_kafka::batch::{BatchBuilder, Batches, Codec, Header, Producer};
use tain_kafka::reader::{AbortedTransaction, Fetch, FetchReply, LogBounds, PartitionFetch, PartitionReply};
use tain_kafka::writer::{BatchReply, SealedBatch};
use tain_kafka::{BrokerId, ErrorCode, Metadata, PartitionMetadata, TopicId, TopicMetadata, TopicPartition};

use crate::offset_map::{Key, MapState, Origin, Registration, Route};
use crate::origins::{Authors, Echoes};

pub const PARTITIONS: usize = 3;
pub const MAX_MESSAGE_BYTES: usize = 9000;

/// Whole batches, each with the offset after it.
#[derive(Default)]
pub struct Log {
    batches: Vec<(i64, Bytes)>,
    pub leader: BrokerId,
    pub leader_epoch: i32,
}

impl Log {
    pub fn end(&self) -> i64 {
        self.batches.last().map_or(0, |(end, _)| *end)
    }

    pub fn elect(&mut self) {
        (self.leader, self.leader_epoch) = (self.leader ^ 1, self.leader_epoch + 1);
    }

    /// At least one batch, if there is any from `offset` on.
    pub fn read(&self, offset: i64, max_bytes: usize) -> Bytes {
        let mut bytes = Vec::new();
        for (_, batch) in &self.batches[self.batches.partition_point(|(end, _)| *end <= offset)..] {
            let room = if bytes.is_empty() { batch.len() } else { max_bytes.saturating_sub(bytes.len()) };
            bytes.extend_from_slice(&batch[..room.min(batch.len())]);
            if room < batch.len() {
                break;
            }
        }
        bytes.into()
    }

    fn append(&mut self, header: Header, payload: &[u8]) {
        let header = Header { base_offset: self.end(), ..header };
        self.batches.push((header.end_offset(), [&header.encode(payload), payload].concat().into()));
    }
}

pub fn metadata<'a>(topic: &str, id: u128, logs: impl Iterator<Item = &'a Log>) -> Metadata {
    let partitions =
        logs.map(|log| PartitionMetadata { leader: Some(log.leader), leader_epoch: log.leader_epoch, replicas: 1 });
    let topic_metadata =
        TopicMetadata { id: Some(TopicId::from_u128(id)), error: None, partitions: partitions.collect() };
    Metadata { topics: [(topic.into(), topic_metadata)].into(), ..Metadata::default() }
}

#[derive(Default)]
pub struct SourcePartition {
    pub log: Log,
    /// Each with the offset of its marker.
    aborted: Vec<(AbortedTransaction, i64)>,
    /// The offsets of the records that are to be copied. Each record's value starts with its offset.
    pub visible: Vec<i64>,
    /// Whether each record has a key, which no other has.
    pub is_keyed: bool,
    /// The map topic of a flow from our target into this partition.
    opposite_map: MapState,
    /// How often that flow, and the partition's own producers, have started.
    starts: [i64; 2],
}

#[derive(Default)]
pub struct Source {
    pub partitions: [SourcePartition; PARTITIONS],
    sessions: BTreeMap<BrokerId, BTreeMap<i32, PartitionFetch>>,
    /// The partition and the offset of each answer that held batches.
    pub served: Vec<(i32, i64)>,
}

fn opposite_route() -> Route {
    Route { source: TopicPartition::new("A.t", 0), target: "t".into() }
}

impl SourcePartition {
    /// Every third start brings a new id, and the others a new epoch. The opposite flow's ids are odd.
    fn producer(&mut self, is_echo: bool, rng: &mut Rng) -> Producer {
        let starts = &mut self.starts[usize::from(is_echo)];
        *starts += i64::from(rng.u8(..4) == 0);
        let producer = Producer { id: *starts / 3 * 2 + i64::from(is_echo), epoch: (*starts % 3) as i16 };
        let known = self.opposite_map.origins().writers_on(&opposite_route()).any(|it| it.producer.id == producer.id);
        if is_echo && !known {
            let origin = Origin { cluster: "B".into(), topic: "A.t".into(), id: Some(TopicId::from_u128(2)) };
            let (round, target_id, upstream, from, unmarked) = Default::default();
            let registration = Registration { round, target_id, origin, upstream, from, unmarked };
            self.opposite_map.apply(&Key::producer(&opposite_route(), producer).with(&registration)).unwrap();
        }
        producer
    }

    /// What is registered by now.
    pub fn echoes(&self) -> Echoes {
        let mut authors = Authors::default();
        authors.learn(self.opposite_map.origins(), &opposite_route().target_partition(), None);
        authors.echoes(|origin| origin.is(Some(TopicId::from_u128(2)))).unwrap()
    }

    /// Appends a plain batch, a compacted one, or a transaction that commits or aborts. Some are echoes.
    pub fn grow(&mut self, rng: &mut Rng) {
        let is_echo = rng.u8(..4) == 0;
        let producer = self.producer(is_echo, rng);
        let (base, count, padding) = (self.log.end(), rng.i64(1..12), [0, 10, 600, 1500][rng.usize(..4)]);
        let (mut builder, mut noise) = (BatchBuilder::default(), vec![0; padding]);
        rng.fill(&mut noise);
        for offset in base..base + count {
            let value = [offset.to_be_bytes().to_vec(), noise.clone()].concat();
            builder.push_fields(offset, self.is_keyed.then_some(&value[..8]), Some(&value), std::iter::empty());
        }
        let batch = builder.build([Codec::None, Codec::Lz4][rng.usize(..2)], None).unwrap();
        let mut header = Header { leader_epoch: 0, ..batch.header(producer, 0) };
        let (transactional, aborts) = [(false, false), (false, false), (true, false), (true, true)][rng.usize(..4)];
        header.last_offset_delta += if rng.u8(..8) == 0 { 3 } else { 0 };
        header.flags = if transactional { Header::TRANSACTIONAL } else { 0 };
        self.log.append(header, &batch.payload);
        if aborts {
            self.aborted.push((AbortedTransaction { first_offset: base, producer_id: producer.id }, self.log.end()));
        } else if !is_echo {
            self.visible.extend(base..base + count);
        }
        if transactional {
            builder.clear();
            builder.push_fields(0, Some(&[0, 0, 0, u8::from(!aborts)]), None, std::iter::empty());
            let marker = builder.build(Codec::None, None).unwrap();
            let flags = Header::TRANSACTIONAL | Header::CONTROL;
            self.log.append(Header { flags, leader_epoch: 0, ..marker.header(header.producer, -1) }, &marker.payload);
        }
    }

    /// Appends batches of one record, which are merged on their way.
    pub fn grow_singly(&mut self, count: usize) {
        for _ in 0..count {
            let (offset, mut builder) = (self.log.end(), BatchBuilder::default());
            builder.push_fields(offset, None, Some(&offset.to_be_bytes().repeat(100)), std::iter::empty());
            let batch = builder.build(Codec::None, None).unwrap();
            self.log
                .append(Header { leader_epoch: 0, ..batch.header(Producer { id: 0, epoch: 0 }, 0) }, &batch.payload);
            self.visible.push(offset);
        }
    }

    /// Compacts one of the latest batches away, as if a later record had replaced each of its own.
    pub fn clean(&mut self, rng: &mut Rng) {
        let Some(index) = self.log.batches.len().checked_sub(rng.usize(1..10)) else { return };
        let header = Batches::new(&self.log.batches[index].1).next().unwrap().unwrap().header;
        if !header.is_control() && self.visible.last().is_some_and(|last| *last >= header.end_offset()) {
            self.log.batches.remove(index);
            self.visible.retain(|offset| !(header.base_offset..header.end_offset()).contains(offset));
        }
    }

    pub fn aborted_from(&self, offset: i64) -> Vec<AbortedTransaction> {
        self.aborted.iter().filter(|(_, marker)| *marker >= offset).map(|(aborted, _)| *aborted).collect()
    }
}

impl Source {
    pub fn fetch(&mut self, fetch: &Fetch, rng: &mut Rng) -> FetchReply {
        let session = self.sessions.entry(fetch.broker).or_default();
        if fetch.session_epoch == 0 {
            session.clear();
        }
        session.retain(|number, _| !fetch.forgotten.iter().any(|gone| gone.partition.partition == *number));
        session.extend(fetch.partitions.iter().map(|wanted| (wanted.partition.partition, wanted.clone())));
        let answer = |wanted: &PartitionFetch| {
            let (source, offset) = (&self.partitions[wanted.partition.partition as usize], wanted.position.offset);
            let reply = PartitionReply {
                topic_id: wanted.topic_id,
                partition: wanted.partition.partition,
                ..PartitionReply::default()
            };
            if source.log.leader != fetch.broker {
                return PartitionReply { error: Some(ErrorCode::NOT_LEADER_OR_FOLLOWER), ..reply };
            }
            let bounds = LogBounds { start: 0, stable: source.log.end(), end: source.log.end() };
            let batches = source.log.read(offset, rng.usize(..=wanted.max_bytes.min(60_000)));
            self.served.extend((!batches.is_empty()).then_some((reply.partition, offset)));
            PartitionReply { bounds, batches, aborted: source.aborted_from(offset), ..reply }
        };
        FetchReply { session_id: 1, partitions: session.values().map(answer).collect(), ..FetchReply::default() }
    }
}

struct ProducerState {
    epoch: i16,
    /// The last five batches: first sequence, record count and offset.
    recent: VecDeque<(i32, i32, i64)>,
}

#[derive(Default)]
pub struct TargetPartition {
    pub log: Log,
    producers: BTreeMap<i64, ProducerState>,
    /// For each record that a `read_committed` consumer sees: its offset, and its source offset.
    pub visible: Vec<(i64, i64)>,
    uncommitted: Vec<(i64, i64)>,
    /// What was visible until the log lost it.
    pub lost: Vec<(i64, i64)>,
}

impl TargetPartition {
    pub fn produce(&mut self, sealed: &SealedBatch) -> BatchReply {
        let refuse = |code| BatchReply { error: Some(code), ..BatchReply::default() };
        let bytes = [&sealed.header[..], &sealed.payload].concat();
        let batch = Batches::new(&bytes).next().unwrap().unwrap();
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
                Some(&(.., offset)) => return BatchReply { offset: Some(offset), ..BatchReply::default() },
                None if sequence != expected => return refuse(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER),
                None => {}
            }
        }
        let recent = &mut self.fence(header.producer).recent;
        recent.push_back((sequence, count, end));
        recent.drain(..recent.len().saturating_sub(5));
        let records = if header.is_transactional() { &mut self.uncommitted } else { &mut self.visible };
        for record in batch.open(&mut Vec::new()).unwrap().map(Result::unwrap) {
            let source = i64::from_be_bytes(*record.fields().unwrap().value.unwrap().first_chunk().unwrap());
            records.push((end + record.offset, source));
        }
        self.log.append(header, batch.payload());
        BatchReply { offset: Some(end), ..BatchReply::default() }
    }

    /// Ends the open transaction. An abort comes with a new epoch.
    pub fn end_transaction(&mut self, producer: Producer, commits: bool) {
        let records = std::mem::take(&mut self.uncommitted);
        self.visible.extend(records.into_iter().filter(|_| commits));
        self.fence(producer);
    }

    /// With no producer state left, the broker gives the same offsets out again and refuses nothing.
    pub fn lose_last_batch(&mut self) {
        self.log.batches.pop();
        let end = self.log.end();
        self.lost.extend(self.visible.extract_if(.., |(offset, _)| *offset >= end));
        self.forget_producers();
    }

    /// As a broker does once a producer's records are older than `producer.id.expiration.ms`.
    pub fn forget_producers(&mut self) {
        self.producers.clear();
    }

    fn fence(&mut self, Producer { id, epoch }: Producer) -> &mut ProducerState {
        let state = self.producers.entry(id).or_insert(ProducerState { epoch, recent: VecDeque::new() });
        if state.epoch != epoch {
            *state = ProducerState { epoch, recent: VecDeque::new() };
        }
        state
    }
}
