//! The reply to a Fetch. It is read by hand, because the guard on other replies' counts cannot tell
//! a huge array from megabytes of batches.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};

use super::request::{BY_ID, CHECKS_EPOCHS, FOLLOWERS, SESSIONS, THROTTLES_CLIENT};
use super::{AbortedTransaction, LogBounds};
use crate::batch::Batches;
use crate::connection::Wire;
use crate::{BrokerId, ErrorCode, TopicId};

const DIVERGING_EPOCH_TAG: u64 = 0;
const LEAST_PARTITION_BYTES: usize = 37;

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
    /// The broker is too old to say whether the log has diverged.
    pub is_unchecked: bool,
    pub preferred_replica: Option<BrokerId>,
    pub bounds: LogBounds,
    pub aborted: Vec<AbortedTransaction>,
    pub batches: Bytes,
    /// Whether the checksum of each whole batch is known to match.
    pub is_verified: bool,
}

impl FetchReply {
    /// Of its batches.
    pub(crate) fn bytes(&self) -> usize {
        self.partitions.iter().map(|partition| partition.batches.len()).sum()
    }

    pub(crate) fn verified(mut self) -> Self {
        for partition in &mut self.partitions {
            partition.is_verified = Batches::new(&partition.batches).all(|it| it.is_ok_and(|it| it.verify().is_ok()));
        }
        self
    }

    /// The reply's own error code, and the reply.
    pub(super) fn decode(body: &Bytes, version: i16) -> Option<(i16, Self)> {
        let mut wire = Wire::new(body, version >= CHECKS_EPOCHS);
        // Earlier brokers have already waited the time out.
        let throttle = wire.i32()?.try_into().ok().filter(|_| version >= THROTTLES_CLIENT);
        let (code, session_id) = if version >= SESSIONS { (wire.i16()?, wire.i32()?) } else { (0, 0) };
        let mut partitions = Vec::new();
        for _ in 0..wire.length()? {
            let (topic, topic_id) = match version >= BY_ID {
                true => (Arc::default(), Some(TopicId::from_u128(wire.u128()?))),
                false => (wire.string()??.into(), None),
            };
            let count = wire.length()?;
            partitions.reserve(count.min(body.len() / LEAST_PARTITION_BYTES));
            for _ in 0..count {
                partitions.push(PartitionReply::decode(&mut wire, version, Arc::clone(&topic), topic_id)?);
            }
            wire.tagged_fields(|_, _| ())?;
        }
        Some((code, Self { throttle: Duration::from_millis(throttle.unwrap_or(0)), session_id, partitions }))
    }
}

impl PartitionReply {
    fn decode(wire: &mut Wire<'_>, version: i16, topic: Arc<str>, topic_id: Option<TopicId>) -> Option<Self> {
        let (partition, error) = (wire.i32()?, ErrorCode::from_wire(wire.i16()?));
        let mut bounds = LogBounds { end: wire.i64()?, stable: wire.i64()?, start: wire.i64()? };
        // Old brokers give it only under `read_committed`.
        if bounds.stable < 0 {
            bounds.stable = bounds.end;
        }
        let aborted = wire.array(|wire| {
            let aborted = AbortedTransaction { producer_id: wire.i64()?, first_offset: wire.i64()? };
            wire.tagged_fields(|_, _| ()).map(|()| aborted)
        })?;
        let preferred_replica =
            if version >= FOLLOWERS { Some(wire.i32()?).filter(|broker| *broker >= 0) } else { None };
        let (batches, mut diverged, is_unchecked) = (wire.bytes()?, false, version < CHECKS_EPOCHS);
        wire.tagged_fields(|tag, field| {
            let end_offset = field.get(4..).and_then(|mut rest| rest.try_get_i64().ok());
            diverged |= tag == DIVERGING_EPOCH_TAG && end_offset.is_some_and(|offset| offset >= 0);
        })?;
        Some(Self {
            topic,
            topic_id,
            partition,
            error,
            diverged,
            is_unchecked,
            preferred_replica,
            bounds,
            aborted,
            batches,
            is_verified: false,
        })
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
        assert_eq!(FetchReply::decode(&reply().into(), 12), Some((0, expected)));
    }

    #[test]
    fn fuzz_fetch_replies() {
        tain_fuzz::bytes([reply()], |body| {
            for version in [6, 11, 12, 13] {
                let Some((_, reply)) = FetchReply::decode(&Bytes::copy_from_slice(body), version) else { continue };
                let least_size =
                    |part: &PartitionReply| LEAST_PARTITION_BYTES + 16 * part.aborted.len() + part.batches.len();
                assert!(reply.partitions.iter().map(least_size).sum::<usize>() < body.len());
            }
        });
    }
}
