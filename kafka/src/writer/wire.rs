//! The Produce request and its reply. The request is framed by hand, so that payloads go from the
//! fetch's buffer to the socket without a copy.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use foldhash::fast::RandomState;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{ApiKey, ProduceRequest, ProduceResponse};

use super::Destination;
use crate::batch::{Codec, HEADER_LEN, varint};
use crate::connection::is_flexible;
use crate::{BrokerId, Connection, Error, ErrorCode, Result, TopicId};

/// The first version in which a throttled client is answered at once, and has to wait by itself (KIP-219).
const THROTTLES_CLIENT: i16 = 6;
/// The first that may carry zstd. An older broker hangs up on it.
pub(crate) const ZSTD: i16 = 7;
/// The last version under which the producer adds partitions to its transaction itself (KIP-890).
const EXPLICIT_TRANSACTIONS: i16 = 11;
/// Names topics by id, so that a recreated topic cannot take a batch meant for the old one.
const BY_ID: i16 = 13;
/// Copying a payload this small costs less than a slot in a vectored write.
const INLINE_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Produce {
    pub broker: BrokerId,
    pub id: u64,
    pub(crate) acks: i16,
    pub(crate) transactional_id: Option<Arc<str>>,
    /// At most one for each partition.
    pub batches: Vec<SealedBatch>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SealedBatch {
    pub destination: Destination,
    pub codec: Codec,
    pub header: [u8; HEADER_LEN],
    pub payload: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProduceReply {
    pub throttle: Duration,
    /// In the request's order.
    pub batches: Vec<BatchReply>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BatchReply {
    pub offset: Option<i64>,
    pub log_start: i64,
    pub error: Option<ErrorCode>,
    pub detail: Option<String>,
}

impl SealedBatch {
    pub(crate) fn size(&self) -> usize {
        HEADER_LEN + self.payload.len()
    }

    fn fits(&self, version: i16) -> bool {
        version >= ZSTD || self.codec != Codec::Zstd
    }
}

impl Produce {
    pub fn bytes(&self) -> usize {
        self.batches.iter().map(SealedBatch::size).sum()
    }

    /// Queues the request at once. The broker waits for its replicas no longer than `timeout`.
    pub(crate) fn send(
        self,
        connection: &Connection,
        timeout: Duration,
    ) -> impl Future<Output = Result<ProduceReply>> + Send + use<> {
        let by_id = self.batches.iter().all(|batch| batch.destination.topic_id.is_some());
        let sent = connection.version_of::<ProduceRequest>().map(|newest| {
            let version = match self.transactional_id {
                Some(_) => newest.min(EXPLICIT_TRANSACTIONS),
                None if by_id => newest,
                None => newest.min(BY_ID - 1),
            };
            // The broker's own verdict on a timeout says more than ours, so leave it time to arrive.
            let reply_within = (self.acks != 0).then(|| timeout + timeout / 4);
            (version, connection.send_raw(ApiKey::Produce, version, self.encode(version, timeout), reply_within))
        });
        let version = sent.as_ref().map_or(ZSTD, |(version, _)| *version);
        let destinations =
            Vec::from_iter(self.batches.into_iter().map(|it| it.fits(version).then_some(it.destination)));
        let connection = connection.clone();
        async move {
            let (version, reply) = sent?;
            let body = reply.await?;
            if self.acks == 0 {
                let batches = destinations
                    .iter()
                    .map(|it| it.as_ref().map_or_else(BatchReply::unsent, |_| BatchReply::default()));
                return Ok(ProduceReply { throttle: Duration::ZERO, batches: batches.collect() });
            }
            ProduceReply::in_order(&destinations, version, &connection.decode::<ProduceRequest>(version, body)?)
                .map_err(|cause| Error::Malformed { place: connection.place().to_owned(), cause })
        }
    }

    fn encode(&self, version: i16, timeout: Duration) -> Vec<Bytes> {
        let mut sorted: Vec<_> = self.batches.iter().filter(|batch| batch.fits(version)).collect();
        sorted.sort_unstable_by_key(|batch| &batch.destination.partition.topic);
        let topics = sorted.chunk_by(|a, b| a.destination.partition.topic == b.destination.partition.topic);

        let mut frame = Frame::new(is_flexible(ApiKey::Produce, version), self.batches.len());
        frame.put_string(self.transactional_id.as_deref());
        frame.open.put_i16(self.acks);
        frame.open.put_i32(timeout.as_millis().try_into().unwrap_or(i32::MAX));
        frame.put_length(topics.clone().count());
        for batches in topics {
            let Destination { partition, topic_id } = &batches[0].destination;
            match topic_id.filter(|_| version >= BY_ID) {
                Some(id) => frame.open.put_slice(id.as_bytes()),
                None => frame.put_string(Some(&partition.topic)),
            }
            frame.put_length(batches.len());
            for batch in batches {
                frame.open.put_i32(batch.destination.partition.partition);
                frame.put_length(batch.size());
                frame.open.put_slice(&batch.header);
                frame.put_payload(&batch.payload);
                frame.end_struct();
            }
            frame.end_struct();
        }
        frame.end_struct();
        frame.finish()
    }
}

/// A request's body, as runs of our own bytes between borrowed payloads.
struct Frame {
    flexible: bool,
    closed: Vec<Bytes>,
    open: BytesMut,
}

impl Frame {
    fn new(flexible: bool, batches: usize) -> Self {
        Self {
            flexible,
            closed: Vec::with_capacity(2 * batches + 1),
            open: BytesMut::with_capacity(128 * (batches + 1)),
        }
    }

    fn put_length(&mut self, length: usize) {
        if self.flexible {
            varint::put_unsigned(&mut self.open, length as u64 + 1);
        } else {
            self.open.put_i32(length as i32);
        }
    }

    fn put_string(&mut self, text: Option<&str>) {
        if self.flexible {
            varint::put_unsigned(&mut self.open, text.map_or(0, |text| text.len() as u64 + 1));
        } else {
            self.open.put_i16(text.map_or(-1, |text| text.len() as i16));
        }
        self.open.put_slice(text.unwrap_or_default().as_bytes());
    }

    fn put_payload(&mut self, payload: &Bytes) {
        if payload.len() <= INLINE_BYTES {
            self.open.put_slice(payload);
        } else {
            self.closed.extend([self.open.split().freeze(), payload.clone()]);
        }
    }

    /// A flexible struct ends with its count of tagged fields.
    fn end_struct(&mut self) {
        if self.flexible {
            self.open.put_u8(0);
        }
    }

    fn finish(mut self) -> Vec<Bytes> {
        self.closed.extend(Some(self.open.freeze()).filter(|bytes| !bytes.is_empty()));
        self.closed
    }
}

impl ProduceReply {
    /// A batch that was left out of the request has no destination.
    fn in_order(
        destinations: &[Option<Destination>],
        version: i16,
        response: &ProduceResponse,
    ) -> Result<Self, String> {
        let mut answers = HashMap::with_capacity_and_hasher(destinations.len(), RandomState::default());
        for topic in &response.responses {
            let partitions = topic.partition_responses.iter();
            answers.extend(partitions.map(|answer| ((topic.name.as_str(), topic.topic_id, answer.index), answer)));
        }
        let answer = |destination: &Option<Destination>| {
            let Some(Destination { partition, topic_id }) = destination else { return Ok(BatchReply::unsent()) };
            let key = match topic_id.filter(|_| version >= BY_ID) {
                Some(id) => ("", id, partition.partition),
                None => (&*partition.topic, TopicId::nil(), partition.partition),
            };
            answers.get(&key).map(|&answer| answer.into()).ok_or_else(|| format!("it leaves out {partition}"))
        };
        let throttle = response.throttle_time_ms.try_into().ok().filter(|_| version >= THROTTLES_CLIENT);
        Ok(Self {
            throttle: Duration::from_millis(throttle.unwrap_or(0)),
            batches: destinations.iter().map(answer).collect::<Result<_, _>>()?,
        })
    }
}

impl BatchReply {
    fn unsent() -> Self {
        Self { error: Some(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE), ..Self::default() }
    }
}

impl From<&PartitionProduceResponse> for BatchReply {
    fn from(answer: &PartitionProduceResponse) -> Self {
        let of_record = answer.record_errors.first().and_then(|error| error.batch_index_error_message.as_ref());
        Self {
            offset: Some(answer.base_offset).filter(|offset| *offset >= 0),
            log_start: answer.log_start_offset,
            error: ErrorCode::from_wire(answer.error_code),
            detail: of_record.or(answer.error_message.as_ref()).map(ToString::to_string),
        }
    }
}
