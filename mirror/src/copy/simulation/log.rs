//! One replica's log, with the leader epochs that a broker keeps beside it (KIP-101).

use bytes::Bytes;
use tain_kafka::batch::{Batches, Header};
use tain_kafka::reader::Position;
use tain_kafka::{BrokerId, Metadata, PartitionMetadata, TopicId, TopicMetadata};

#[derive(Clone)]
pub struct Log {
    /// Whole batches, each with the offset after it.
    batches: Vec<(i64, Bytes)>,
    start: i64,
    /// Where each epoch begins. The last is the leader's.
    epochs: Vec<Position>,
    leader: BrokerId,
}

impl Default for Log {
    fn default() -> Self {
        Self { batches: Vec::new(), start: 0, epochs: vec![Position { offset: 0, epoch: 0 }], leader: 0 }
    }
}

impl Log {
    pub fn start(&self) -> i64 {
        self.start
    }

    pub fn end(&self) -> i64 {
        self.batches.last().map_or(0, |(end, _)| *end)
    }

    pub fn leader(&self) -> BrokerId {
        self.leader
    }

    pub fn leader_epoch(&self) -> i32 {
        self.epochs.last().unwrap().epoch
    }

    /// A clean election, which loses nothing.
    pub fn elect(&mut self) {
        self.succeed(self.leader, self.leader_epoch());
    }

    /// Makes this replica the leader after the one on `broker`, which led in `epoch`.
    pub fn succeed(&mut self, broker: BrokerId, epoch: i32) {
        let next = Position { offset: self.end(), epoch: epoch + 1 };
        self.epochs.retain(|earlier| earlier.offset < next.offset);
        self.epochs.push(next);
        self.leader = broker ^ 1;
    }

    /// A broker's answer to OffsetForLeaderEpoch.
    pub fn end_of_epoch(&self, epoch: i32) -> Option<Position> {
        let (known, later) = self.epochs.split_at(self.epochs.partition_point(|start| start.epoch <= epoch));
        let offset = later.first().map(|next| next.offset).or((epoch == self.leader_epoch()).then(|| self.end()))?;
        Some(Position { offset, epoch: known.last().map_or(epoch, |start| start.epoch) })
    }

    /// The epoch of the batch before `offset`, if the log still has it.
    pub fn epoch_before(&self, offset: i64) -> Option<i32> {
        self.epochs.iter().rfind(|start| start.offset < offset).map(|start| start.epoch)
    }

    /// Whether the log is another than the one in which `position` was reached (KIP-320).
    pub fn diverges_from(&self, position: Position) -> bool {
        let holds = |end: Position| end.epoch == position.epoch && end.offset >= position.offset;
        position.epoch >= 0 && !self.end_of_epoch(position.epoch).is_some_and(holds)
    }

    pub fn holds(&self, offset: i64) -> bool {
        (self.start..=self.end()).contains(&offset)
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

    pub fn append(&mut self, header: Header, payload: &[u8]) {
        let header = Header { base_offset: self.end(), leader_epoch: self.leader_epoch(), ..header };
        self.batches.push((header.end_offset(), [&header.encode(payload), payload].concat().into()));
    }

    /// The header of the batch that has `later` batches behind it.
    pub fn header(&self, later: usize) -> Option<Header> {
        let (_, batch) = self.batches.iter().nth_back(later)?;
        Some(Batches::new(batch).next()?.unwrap().header)
    }

    pub fn remove(&mut self, header: &Header) {
        self.batches.retain(|(end, _)| *end != header.end_offset());
    }

    /// As retention and DeleteRecords do. The first epoch that is left then begins at the log's start.
    pub fn delete_before(&mut self, offset: i64) {
        self.start = self.start.max(offset);
        self.epochs.drain(..self.epochs.partition_point(|epoch| epoch.offset <= self.start) - 1);
        self.epochs[0].offset = self.start;
    }
}

pub fn metadata<'a>(topic: &str, id: TopicId, logs: impl Iterator<Item = &'a Log>) -> Metadata {
    let partitions =
        logs.map(|log| PartitionMetadata { leader: Some(log.leader), leader_epoch: log.leader_epoch(), replicas: 1 });
    let topic_metadata = TopicMetadata { id: Some(id), error: None, partitions: partitions.collect() };
    Metadata { topics: [(topic.into(), topic_metadata)].into(), ..Metadata::default() }
}
