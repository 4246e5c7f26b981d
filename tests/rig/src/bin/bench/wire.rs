//! Just enough of Kafka's protocol to move raw batches and commits through one broker, with no recovery from any error.

use std::io::IoSlice;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut};
use crc_fast::{CrcAlgorithm, checksum};
use kafka_protocol::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kafka_protocol::messages::{ApiKey, WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use crate::socket::Socket;

// An API's key and version. None of these versions has tagged fields.
const PRODUCE: (i16, i16) = (0, 7);
const FETCH: (i16, i16) = (1, 10);
const LIST_OFFSETS: (i16, i16) = (2, 1);
const OFFSET_COMMIT: (i16, i16) = (8, 2);
const OFFSET_FETCH: (i16, i16) = (9, 1);

const MAX_IN_FLIGHT: usize = 5;
const PARTITION_FETCH_BYTES: i32 = 1 << 20;
const NO_REPLICA: i32 = -1;
const NULL_STRING: i16 = -1;

/// Where a batch's fields lie.
pub const LENGTH_AT: usize = 8;
pub const CRC_AT: usize = 17;
pub const ATTRIBUTES_AT: usize = 21;
pub const LAST_OFFSET_DELTA_AT: usize = 23;
const TIMESTAMPS_AT: usize = 27;
const PRODUCER_AT: usize = 43;

/// A connection for one topic.
pub struct Connection {
    socket: Socket,
    pub topic: String,
    pub transactional_id: Option<String>,
    response: Vec<u8>,
    produces_in_flight: usize,
    /// The fetch session's id, and the epoch of its next request.
    session: [i32; 2],
}

impl Connection {
    pub fn open(address: &str, topic: &str) -> Result<Self> {
        Self::open_with(address, topic, false)
    }

    pub fn open_with(address: &str, topic: &str, uses_tls: bool) -> Result<Self> {
        Ok(Self {
            socket: Socket::connect(address, uses_tls)?,
            session: [0, 0],
            topic: topic.to_owned(),
            transactional_id: None,
            response: Vec::new(),
            produces_in_flight: 0,
        })
    }

    /// Sends each batch to its partition. Waits only while five requests are unanswered.
    pub fn produce<'a>(&mut self, batches: impl IntoIterator<Item = (usize, &'a [u8])>) -> Result<()> {
        if self.produces_in_flight == MAX_IN_FLIGHT {
            self.await_produce()?;
        }
        let entry =
            |(partition, batch): (_, &'a [u8])| ([partition, batch.len()].map(|it| (it as i32).to_be_bytes()), batch);
        let entries = Vec::from_iter(batches.into_iter().map(entry));
        let mut head = Vec::new();
        put_string(&mut head, self.transactional_id.as_deref());
        head.put_i16(-1); // acks=all
        head.put_i32(120_000); // timeout
        self.put_topic(&mut head, entries.len());
        let partitions = entries.iter().flat_map(|(entry, batch)| [entry.as_flattened(), batch]);
        self.produces_in_flight += 1;
        self.send(PRODUCE, [head.as_slice()].into_iter().chain(partitions))
    }

    /// Waits until every produce is acknowledged.
    pub fn flush(&mut self) -> Result<()> {
        (0..self.produces_in_flight).try_for_each(|_| self.await_produce())
    }

    fn await_produce(&mut self) -> Result<()> {
        self.produces_in_flight -= 1;
        let mut body = self.receive()?;
        for _ in 0..skip_topic(&mut body) {
            partition_without_error(&mut body)?;
            body.advance(3 * 8); // base offset, append time, log start
        }
        Ok(())
    }

    /// The partitions that have news, each with its batches, of which the last may be cut short. The broker remembers
    /// the offsets, so `offsets` need hold only those that have changed.
    pub fn fetch(&mut self, offsets: &[(usize, i64)]) -> Result<Vec<(usize, &mut [u8])>> {
        let mut request = Vec::new();
        // Then the longest wait, and the fewest and most bytes.
        [NO_REPLICA, 500, 1, i32::MAX].into_iter().for_each(|field| request.put_i32(field));
        request.put_i8(0); // read_uncommitted
        self.session.into_iter().for_each(|field| request.put_i32(field));
        self.put_topic(&mut request, offsets.len());
        for &(partition, offset) in offsets {
            request.put_i32(partition as i32);
            request.put_i32(-1); // leader epoch
            request.put_i64(offset);
            request.put_i64(-1); // log start
            request.put_i32(PARTITION_FETCH_BYTES);
        }
        request.put_i32(0); // forgotten topics
        self.send(FETCH, [request.as_slice()])?;

        let mut body = self.receive()?;
        let size = body.len();
        body.advance(4); // throttle time
        let (error, session) = (body.get_i16(), body.get_i32());
        ensure!(error == 0 && session != 0, "the broker keeps no fetch session (error code {error})");
        let mut ranges = Vec::new();
        for _ in 0..skip_topic(&mut body) {
            let partition = partition_without_error(&mut body)? as usize;
            body.advance(3 * 8 + 4); // three offsets, and no aborted transactions
            let length = body.get_i32().max(0) as usize;
            ranges.push((partition, size - body.len(), length));
            body.advance(length);
        }
        self.session = [session, self.session[1] + 1];
        let (mut rest, mut position) = (&mut self.response[4..], 0);
        let take = |(partition, start, length)| {
            let taken = rest.split_off_mut(..start + length - position).context("the response is cut short")?;
            position = start + length;
            Ok((partition, taken.split_at_mut(taken.len() - length).1))
        };
        ranges.into_iter().map(take).collect()
    }

    /// Each partition's end offset, or 0 while it does not exist.
    pub fn end_offsets(&mut self, partitions: usize) -> Result<Vec<i64>> {
        let mut request = NO_REPLICA.to_be_bytes().to_vec();
        self.put_topic(&mut request, partitions);
        for partition in 0..partitions as i32 {
            request.put_i32(partition);
            request.put_i64(-1); // latest
        }
        self.send(LIST_OFFSETS, [request.as_slice()])?;

        let mut body = self.receive()?;
        let mut offsets = vec![0; partitions];
        for _ in 0..skip_topic(&mut body) {
            let partition = body.get_i32() as usize;
            body.advance(2 + 8); // an error, which comes with the offset -1, and a timestamp
            offsets[partition] = body.get_i64().max(0);
        }
        Ok(offsets)
    }

    /// Commits `offset` in every partition, for a group that has no members.
    pub fn commit(&mut self, group: &str, partitions: usize, offset: i64) -> Result<()> {
        let mut request = Vec::new();
        put_string(&mut request, Some(group));
        request.put_i32(-1); // generation
        put_string(&mut request, Some("")); // member
        request.put_i64(-1); // retention
        self.put_topic(&mut request, partitions);
        for partition in 0..partitions as i32 {
            request.put_i32(partition);
            request.put_i64(offset);
            put_string(&mut request, None); // metadata
        }
        self.send(OFFSET_COMMIT, [request.as_slice()])?;
        let mut body = self.receive()?;
        (0..skip_topic(&mut body)).try_for_each(|_| partition_without_error(&mut body).map(drop))
    }

    /// The group's commit in each partition, or -1.
    pub fn committed(&mut self, group: &str, partitions: usize) -> Result<Vec<i64>> {
        let mut request = Vec::new();
        put_string(&mut request, Some(group));
        self.put_topic(&mut request, partitions);
        (0..partitions as i32).for_each(|partition| request.put_i32(partition));
        self.send(OFFSET_FETCH, [request.as_slice()])?;

        let mut body = self.receive()?;
        let mut offsets = vec![-1; partitions];
        for _ in 0..skip_topic(&mut body) {
            let partition = body.get_i32() as usize;
            offsets[partition] = body.get_i64();
            let metadata_length = body.get_i16().max(0) as usize;
            body.advance(metadata_length + 2); // an error comes with the offset -1
        }
        Ok(offsets)
    }

    /// Commits or aborts a producer's transaction in every partition, as its coordinator would.
    pub fn write_markers(&mut self, producer_id: i64, partitions: usize, commits: bool) -> Result<()> {
        const VERSION: i16 = 1;
        let topic = WritableTxnMarkerTopic::default()
            .with_name(StrBytes::from_string(self.topic.clone()).into())
            .with_partition_indexes((0..partitions as i32).collect());
        let marker = WritableTxnMarker::default().with_producer_id(producer_id.into()).with_transaction_result(commits);
        // This version's headers end with a count of tagged fields.
        let mut request = vec![0];
        WriteTxnMarkersRequest::default()
            .with_markers(vec![marker.with_topics(vec![topic])])
            .encode(&mut request, VERSION)?;
        self.send((ApiKey::WriteTxnMarkers as i16, VERSION), [request.as_slice()])?;
        self.flush()?;
        let reply = WriteTxnMarkersResponse::decode(&mut &self.receive()?[1..], VERSION)?;
        let mut answers = reply.markers.iter().flat_map(|marker| &marker.topics).flat_map(|topic| &topic.partitions);
        ensure!(answers.all(|answer| answer.error_code == 0), "the broker refused a marker: {reply:?}");
        Ok(())
    }

    fn put_topic(&self, request: &mut Vec<u8>, partitions: usize) {
        request.put_i32(1);
        put_string(request, Some(&self.topic));
        request.put_i32(partitions as i32);
    }

    fn send<'a>(&mut self, (key, version): (i16, i16), body: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
        const HEADER_SIZE: usize = 10;
        let body: Vec<&[u8]> = body.into_iter().collect();
        let mut header = Vec::new();
        header.put_i32((HEADER_SIZE + body.iter().map(|part| part.len()).sum::<usize>()) as i32);
        header.put_i16(key);
        header.put_i16(version);
        header.put_i32(0); // correlation id: responses come in order anyway
        header.put_i16(NULL_STRING); // client id

        let mut slices = vec![IoSlice::new(&header)];
        slices.extend(body.iter().map(|part| IoSlice::new(part)));
        Ok(self.socket.write_all(&mut slices)?)
    }

    /// The next response, after its correlation id.
    fn receive(&mut self) -> Result<&[u8]> {
        let mut length = [0; 4];
        self.socket.read_exact(&mut length).context("the broker closed the connection")?;
        self.response.resize(u32::from_be_bytes(length) as usize, 0);
        self.socket.read_exact(&mut self.response)?;
        Ok(&self.response[4..])
    }
}

fn put_string(request: &mut Vec<u8>, text: Option<&str>) {
    request.put_i16(text.map_or(NULL_STRING, |text| text.len() as i16));
    request.put_slice(text.unwrap_or_default().as_bytes());
}

/// Passes over the name of a response's only topic, if it has one, and returns its number of partitions.
fn skip_topic(body: &mut &[u8]) -> i32 {
    if body.get_i32() == 0 {
        return 0;
    }
    let name_length = body.get_i16() as usize;
    body.advance(name_length);
    body.get_i32()
}

fn partition_without_error(body: &mut &[u8]) -> Result<i32> {
    let (partition, error) = (body.get_i32(), body.get_i16());
    ensure!(error == 0, "partition {partition} got the error code {error}");
    Ok(partition)
}

/// Gives a stored batch the base offset and leader epoch that a broker expects of a producer. The CRC covers neither.
pub fn reset_position(batch: &mut [u8]) {
    batch[..8].fill(0);
    batch[12..16].fill(0xff);
}

/// Dates a batch whose records all have its first timestamp. It must be [sealed](seal) afterwards.
pub fn stamp(batch: &mut [u8], timestamp: i64) {
    let mut fields = &mut batch[TIMESTAMPS_AT..];
    [timestamp; 2].into_iter().for_each(|field| fields.put_i64(field));
}

pub fn crc(batch: &[u8]) -> [u8; 4] {
    (checksum(CrcAlgorithm::Crc32Iscsi, &batch[ATTRIBUTES_AT..]) as u32).to_be_bytes()
}

/// Gives a batch a producer id, epoch and sequence, and the CRC to match.
pub fn seal(batch: &mut [u8], producer_id: i64, epoch: i16, sequence: i32) {
    let mut fields = &mut batch[PRODUCER_AT..];
    fields.put_i64(producer_id);
    fields.put_i16(epoch);
    fields.put_i32(sequence);
    let crc = crc(batch);
    batch[CRC_AT..ATTRIBUTES_AT].copy_from_slice(&crc);
}
