//! The reply to a Fetch. It is read by hand, because the guard on other replies' counts cannot tell
//! a huge array from megabytes of batches. Nothing here allocates ahead of the bytes.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};

use super::{AbortedTransaction, LogBounds};
use crate::batch::varint;
use crate::{BrokerId, ErrorCode, TopicId};

const DIVERGING_EPOCH_TAG: u64 = 0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FetchReply {
    pub throttle: Duration,
    pub session_id: i32,
    pub partitions: Vec<PartitionReply>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PartitionReply {
    /// Empty when the reply names the topic by its id.
    pub topic: Arc<str>,
    pub topic_id: Option<TopicId>,
    pub partition: i32,
    pub error: Option<ErrorCode>,
    pub diverged: bool,
    pub preferred_replica: Option<BrokerId>,
    pub bounds: LogBounds,
    pub aborted: Vec<AbortedTransaction>,
    pub batches: Bytes,
}

impl FetchReply {
    /// The reply's own error code, and the reply. Versions 12 to 17 differ only in `by_id`.
    pub(super) fn decode(body: Bytes, by_id: bool) -> Option<(i16, Self)> {
        let mut wire = Wire { body: &body, rest: &body };
        let throttle = Duration::from_millis(wire.i32()?.try_into().unwrap_or(0));
        let (code, session_id) = (wire.rest.try_get_i16().ok()?, wire.i32()?);
        let mut partitions = Vec::new();
        for _ in 0..wire.length()? {
            let (topic, topic_id) = if by_id {
                (Arc::default(), Some(TopicId::from_u128(wire.rest.try_get_u128().ok()?)))
            } else {
                (str::from_utf8(wire.bytes()?).ok()?.into(), None)
            };
            for _ in 0..wire.length()? {
                partitions.push(wire.partition(Arc::clone(&topic), topic_id)?);
            }
            wire.tagged_fields(|_, _| ())?;
        }
        Some((code, Self { throttle, session_id, partitions }))
    }
}

struct Wire<'a> {
    body: &'a Bytes,
    rest: &'a [u8],
}

impl<'a> Wire<'a> {
    fn partition(&mut self, topic: Arc<str>, topic_id: Option<TopicId>) -> Option<PartitionReply> {
        let (partition, error) = (self.i32()?, ErrorCode::from_wire(self.rest.try_get_i16().ok()?));
        let bounds = LogBounds { end: self.i64()?, stable: self.i64()?, start: self.i64()? };
        let mut aborted = Vec::new();
        for _ in 0..self.length()? {
            aborted.push(AbortedTransaction { producer_id: self.i64()?, first_offset: self.i64()? });
            self.tagged_fields(|_, _| ())?;
        }
        let preferred_replica = Some(self.i32()?).filter(|broker| *broker >= 0);
        let batches = self.body.slice_ref(self.bytes()?);
        let mut diverged = false;
        self.tagged_fields(|tag, field| {
            let end_offset = field.get(4..).and_then(|mut rest| rest.try_get_i64().ok());
            diverged |= tag == DIVERGING_EPOCH_TAG && end_offset.is_some_and(|offset| offset >= 0);
        })?;
        Some(PartitionReply {
            topic,
            topic_id,
            partition,
            error,
            diverged,
            preferred_replica,
            bounds,
            aborted,
            batches,
        })
    }

    fn i32(&mut self) -> Option<i32> {
        self.rest.try_get_i32().ok()
    }

    fn i64(&mut self) -> Option<i64> {
        self.rest.try_get_i64().ok()
    }

    /// Stored one too high, so that zero can mean null.
    fn length(&mut self) -> Option<usize> {
        varint::take_unsigned(&mut self.rest)?.saturating_sub(1).try_into().ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.length()?;
        self.rest.split_off(..length)
    }

    fn tagged_fields(&mut self, mut visit: impl FnMut(u64, &[u8])) -> Option<()> {
        for _ in 0..varint::take_unsigned(&mut self.rest)? {
            let (tag, size) = (varint::take_unsigned(&mut self.rest)?, varint::take_unsigned(&mut self.rest)?);
            visit(tag, self.rest.split_off(..size.try_into().ok()?)?);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;

    use super::*;

    /// Session 9 and partition 3 of topic `t`, with one aborted transaction, three bytes and a divergence.
    fn reply() -> Vec<u8> {
        let mut body = b"\0\0\0\x05\0\0\0\0\0\x09\x02\x02t\x02\0\0\0\x03\0\0".to_vec();
        [30, 20, 10].into_iter().for_each(|offset| body.put_i64(offset));
        body.put_u8(2);
        [7, 12].into_iter().for_each(|number| body.put_i64(number));
        body.put_slice(b"\0\xff\xff\xff\xff\x04abc\x01\0\x0d\0\0\0\x01\0\0\0\0\0\0\0\x0f\0\0\0");
        body
    }

    #[test]
    fn every_field_is_read() {
        let partition = PartitionReply {
            topic: "t".into(),
            partition: 3,
            diverged: true,
            bounds: LogBounds { start: 10, stable: 20, end: 30 },
            aborted: vec![AbortedTransaction { producer_id: 7, first_offset: 12 }],
            batches: "abc".into(),
            ..PartitionReply::default()
        };
        let expected = FetchReply { throttle: Duration::from_millis(5), session_id: 9, partitions: vec![partition] };
        assert_eq!(FetchReply::decode(reply().into(), false), Some((0, expected)));
    }

    #[test]
    fn fuzz_fetch_replies() {
        tain_fuzz::bytes([reply()], |body| {
            for by_id in [false, true] {
                let Some((_, reply)) = FetchReply::decode(Bytes::copy_from_slice(body), by_id) else { continue };
                let least_size = |part: &PartitionReply| 37 + 17 * part.aborted.len() + part.batches.len();
                assert!(reply.partitions.iter().map(least_size).sum::<usize>() < body.len());
            }
        });
    }
}
