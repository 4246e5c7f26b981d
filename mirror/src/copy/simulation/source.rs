//! A model source, which serves odd logs through fetch sessions and may lose their tails.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use tain_kafka::batch::{BatchBuilder, Codec, Header, Producer};
use tain_kafka::reader::{AbortedTransaction, Fetch, FetchReply, LogBounds, PartitionFetch, PartitionReply};
use tain_kafka::{BrokerId, ErrorCode, TopicPartition};

use super::clusters::{Record, RecordId, TARGET_ID};
use super::log::Log;
use crate::copy::open::{EpochSearch, OpenedPartition};
use crate::state::map::{Key, MapState, Origin, Registration, Route};
use crate::state::origins::{Authors, Echoes};

#[derive(Clone, Default)]
struct Replica {
    log: Log,
    /// Each with the offset of its marker.
    aborted: Vec<(AbortedTransaction, i64)>,
    /// Those that are to be copied, including any that retention has taken.
    records: Vec<Record>,
}

#[derive(Default)]
pub struct SourcePartition {
    leader: Replica,
    /// A replica that is out of sync.
    lagging: Option<Replica>,
    /// What an election has taken. A later one may have brought it back.
    lost: HashSet<RecordId>,
    next_id: RecordId,
    /// Whether each record has a key, which no other has.
    is_keyed: bool,
    /// Whether no flow copies into it.
    is_one_way: bool,
    /// The map topic of a flow from our target into this partition.
    opposite_map: MapState,
    /// How often that flow, and the partition's own producers, have started.
    starts: [i64; 2],
}

fn opposite_route() -> Route {
    Route { source: TopicPartition::new("A.t", 0), target: "t".into() }
}

impl SourcePartition {
    pub fn new(is_keyed: bool) -> Self {
        Self { is_keyed, ..Self::default() }
    }

    /// A topic that can keep its offsets, with all before `start` deleted.
    pub fn one_way_from(&mut self, start: i64) {
        self.is_one_way = true;
        if start > 0 {
            let batch = self.next_records(1, &[]).1.build(Codec::None, None).unwrap();
            let header = Header { last_offset_delta: start as i32 - 1, ..batch.header(Producer::ANONYMOUS, -1) };
            self.leader.log.append(header, &batch.payload);
            self.leader.log.delete_before(start);
        }
    }

    pub fn log(&self) -> &Log {
        &self.leader.log
    }

    pub fn records(&self) -> &[Record] {
        &self.leader.records
    }

    pub fn records_before(&self, offset: i64) -> &[Record] {
        &self.records()[..self.records().partition_point(|record| record.offset < offset)]
    }

    pub fn is_keyed(&self) -> bool {
        self.is_keyed
    }

    /// If its position has none.
    pub fn give_epoch(&self, opened: &mut OpenedPartition) {
        if let Some(mut search) = EpochSearch::for_position(opened, self.log().leader_epoch()) {
            while let Some(epoch) = search.question() {
                search.answer(epoch, self.log().end_of_epoch(epoch).unwrap());
            }
            search.finish(opened);
        }
    }

    pub fn has_lost(&self, id: RecordId) -> bool {
        self.lost.contains(&id)
    }

    /// Every third start brings a new id, and the others a new epoch. The opposite flow's ids are odd.
    fn producer(&mut self, is_echo: bool, rng: &mut Rng) -> Producer {
        let starts = &mut self.starts[usize::from(is_echo)];
        *starts += i64::from(rng.u8(..4) == 0);
        let producer = Producer { id: *starts / 3 * 2 + i64::from(is_echo), epoch: (*starts % 3) as i16 };
        let known = self.opposite_map.origins().writers_on(&opposite_route()).any(|it| it.producer.id == producer.id);
        if is_echo && !known {
            let origin = Origin { cluster: "B".into(), topic: "A.t".into(), id: Some(TARGET_ID) };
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
        authors.echoes(|origin| origin.is(Some(TARGET_ID))).unwrap()
    }

    /// The next `count` records, each with `padding` behind its id.
    fn next_records(&mut self, count: i64, padding: &[u8]) -> (Vec<Record>, BatchBuilder) {
        let (first, base, mut builder) = (self.next_id, self.log().end(), BatchBuilder::default());
        let records = Vec::from_iter((0..count).map(|index| Record { offset: base + index, id: first + index }));
        for Record { id, .. } in &records {
            let value = [&id.to_be_bytes(), padding].concat();
            builder.push_fields(*id, self.is_keyed.then_some(&value[..8]), Some(&value), std::iter::empty());
        }
        self.next_id += count;
        (records, builder)
    }

    /// Appends a plain batch, a compacted one, or a transaction that commits or aborts. Some are echoes.
    pub fn grow(&mut self, rng: &mut Rng) {
        let is_echo = rng.u8(..4) == 0 && !self.is_one_way;
        let producer = self.producer(is_echo, rng);
        let mut noise = vec![0; [0, 10, 600, 1500][rng.usize(..4)]];
        rng.fill(&mut noise);
        let (written, mut builder) = self.next_records(rng.i64(1..12), &noise);
        let batch = builder.build([Codec::None, Codec::Lz4][rng.usize(..2)], None).unwrap();
        let mut header = batch.header(producer, 0);
        let (transactional, aborts) = [(false, false), (false, false), (true, false), (true, true)][rng.usize(..4)];
        header.last_offset_delta += if rng.u8(..8) == 0 { 3 } else { 0 };
        header.flags = if transactional { Header::TRANSACTIONAL } else { 0 };
        let Replica { log, aborted, records } = &mut self.leader;
        log.append(header, &batch.payload);
        if aborts {
            aborted.push((AbortedTransaction { first_offset: written[0].offset, producer_id: producer.id }, log.end()));
        } else if !is_echo {
            records.extend(written);
        }
        if transactional {
            builder.clear();
            builder.push_fields(0, Some(&[0, 0, 0, u8::from(!aborts)]), None, std::iter::empty());
            let marker = builder.build(Codec::None, None).unwrap();
            let flags = Header::TRANSACTIONAL | Header::CONTROL;
            log.append(Header { flags, ..marker.header(producer, -1) }, &marker.payload);
        }
    }

    /// Appends batches of one record, which are merged on their way.
    pub fn grow_singly(&mut self, count: usize) {
        for _ in 0..count {
            let (written, builder) = self.next_records(1, &[0; 792]);
            let batch = builder.build(Codec::None, None).unwrap();
            self.leader.log.append(batch.header(Producer { id: 0, epoch: 0 }, 0), &batch.payload);
            self.leader.records.extend(written);
        }
    }

    /// Compacts one of the latest batches away, as if a later record had replaced each of its own.
    pub fn clean(&mut self, rng: &mut Rng) {
        let Replica { log, records, .. } = &mut self.leader;
        let Some(header) = log.header(rng.usize(..9)) else { return };
        if !header.is_control() && records.last().is_some_and(|last| last.offset >= header.end_offset()) {
            log.remove(&header);
            records.retain(|record| !(header.base_offset..header.end_offset()).contains(&record.offset));
        }
    }

    /// Retention is far slower than replication, so the other replica has caught up by then.
    pub fn delete_before(&mut self, offset: i64) {
        self.lagging = None;
        self.leader.log.delete_before(offset);
    }

    pub fn elect(&mut self) {
        self.leader.log.elect();
    }

    /// The other replica stops following here.
    pub fn fall_behind(&mut self) {
        self.lagging = Some(self.leader.clone());
    }

    /// The replica that is out of sync, if there is one, takes over. The former leader keeps its log, and so may bring
    /// the lost records back (KIP-279), unless it `rejoins`. Says whether there was an election.
    pub fn elect_uncleanly(&mut self, rejoins: bool) -> bool {
        let Some(successor) = self.lagging.take() else { return false };
        let former = std::mem::replace(&mut self.leader, successor);
        self.leader.log.succeed(former.log.leader(), former.log.leader_epoch());
        let kept = former.records.iter().zip(self.records()).take_while(|(was, is)| was == is).count();
        self.lost.extend(former.records[kept..].iter().map(|record| record.id));
        self.lagging = (!rejoins).then_some(former);
        true
    }

    pub fn aborted_from(&self, offset: i64) -> Vec<AbortedTransaction> {
        self.leader.aborted.iter().filter(|(_, marker)| *marker >= offset).map(|(aborted, _)| *aborted).collect()
    }

    fn answer(&self, broker: BrokerId, wanted: &PartitionFetch, rng: &mut Rng) -> PartitionReply {
        let (log, PartitionFetch { position, topic_id, .. }) = (self.log(), wanted.clone());
        let reply = PartitionReply { topic_id, partition: wanted.partition.partition, ..PartitionReply::default() };
        let refusal = |code| PartitionReply { error: Some(code), ..reply.clone() };
        if log.leader() != broker || log.leader_epoch() != wanted.leader_epoch {
            refusal(ErrorCode::NOT_LEADER_OR_FOLLOWER)
        } else if log.diverges_from(position) {
            PartitionReply { diverged: true, ..reply }
        } else if !log.holds(position.offset) {
            refusal(ErrorCode::OFFSET_OUT_OF_RANGE)
        } else {
            let bounds = LogBounds { start: log.start(), stable: log.end(), end: log.end() };
            let batches = log.read(position.offset, rng.usize(..=wanted.max_bytes.min(60_000)));
            PartitionReply { bounds, batches, aborted: self.aborted_from(position.offset), ..reply }
        }
    }
}

/// One client's sessions with the source's brokers.
#[derive(Default)]
pub struct FetchSessions {
    wanted: BTreeMap<BrokerId, BTreeMap<i32, PartitionFetch>>,
    /// The partition and the offset of each answer that held batches.
    served: Vec<(i32, i64)>,
}

impl FetchSessions {
    pub fn fetch(&mut self, source: &[SourcePartition], fetch: &Fetch, rng: &mut Rng) -> FetchReply {
        let session = self.wanted.entry(fetch.broker).or_default();
        if fetch.session_epoch == 0 {
            session.clear();
        }
        session.retain(|number, _| !fetch.forgotten.iter().any(|gone| gone.partition.partition == *number));
        session.extend(fetch.partitions.iter().map(|wanted| (wanted.partition.partition, wanted.clone())));
        let answer = |(&number, wanted): (&i32, &PartitionFetch)| {
            let reply = source[number as usize].answer(fetch.broker, wanted, rng);
            self.served.extend((!reply.batches.is_empty()).then_some((number, wanted.position.offset)));
            reply
        };
        FetchReply { session_id: 1, partitions: session.iter().map(answer).collect(), ..FetchReply::default() }
    }

    pub fn served(&self) -> &[(i32, i64)] {
        &self.served
    }
}
