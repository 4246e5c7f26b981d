//! Decodes replies without believing their counts.
//!
//! `kafka-protocol` allocates an array before it reads an element, so eight bytes can ask for 200 GB
//! and abort the process. It reads every count through the buffer that we hand it, which lets us
//! check each against the bytes that are left: no element is shorter than one byte.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::ByteBuf;

/// Tags are varints too, and a tag may well exceed the bytes after it.
const HARMLESS_VARINT: usize = 1 << 16;
/// Keeps a false count in a large reply to some hundred megabytes of untouched address space.
/// Only fetched records are longer, and they do not come through here.
const LARGEST_VARINT: usize = 1 << 22;

/// Whether this version has varint lengths and tagged fields (KIP-482).
pub(crate) fn is_flexible(key: ApiKey, version: i16) -> bool {
    key.request_header_version(version) >= 2
}

pub(crate) fn decode<T: Decodable>(key: ApiKey, version: i16, mut body: Bytes) -> Result<T, String> {
    let flexible = is_flexible(key, version);
    let guarded = T::decode(&mut Guarded { bytes: body.clone(), flexible }, version);
    // Older versions cannot tell a count from a value, so their guarded pass only proves the counts.
    let decoded = if flexible { guarded } else { guarded.and_then(|_| T::decode(&mut body, version)) };
    decoded.map_err(|cause| format!("{key:?} v{version}: {}", cause.to_string().trim_end()))
}

struct Guarded {
    bytes: Bytes,
    flexible: bool,
}

impl Buf for Guarded {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }

    /// Only varints and booleans are read this way, and a boolean passes for a small varint.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let available = self.remaining();
        let requested = peek_varint(&self.bytes).map_or(usize::MAX, |(value, _)| value);
        if requested > available.clamp(HARMLESS_VARINT, LARGEST_VARINT) {
            return Err(TryGetError { requested, available });
        }
        self.bytes.try_get_u8()
    }

    /// A count cut to one past the bytes left still fails, but on a small allocation.
    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let value = self.bytes.try_get_i32()?;
        let too_many = i32::try_from(self.remaining() + 1).unwrap_or(i32::MAX);
        Ok(if self.flexible { value } else { value.min(too_many) })
    }
}

impl ByteBuf for Guarded {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.split_to(size)
    }
}

/// The unsigned varint that `bytes` start with and its length, unless it is cut short or too long.
pub(super) fn peek_varint(bytes: &[u8]) -> Option<(usize, usize)> {
    let length = 1 + bytes.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    Some((bytes[..length].iter().rev().fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)), length))
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::*;
    use proptest::prelude::*;

    use super::*;
    use crate::connection::Request;

    /// Metadata with one broker, whose port is larger than the reply, and one empty topic.
    const METADATA_V4: &[u8] =
        b"\0\0\0\0\0\0\0\x01\0\0\0\x07\0\x01h\0\0\x23\x84\xff\xff\0\x01c\0\0\0\x07\0\0\0\x01\0\0\0\x01t\0\0\0\0\0";
    const METADATA_V9: &[u8] =
        b"\0\0\0\0\x02\0\0\0\x07\x02h\0\0\x23\x84\0\0\x02c\0\0\0\x07\x02\0\0\x02t\0\x01\0\0\0\0\0\0\0\0\0\0";

    fn metadata(version: i16, body: &[u8]) -> Result<MetadataResponse, String> {
        decode(ApiKey::Metadata, version, Bytes::copy_from_slice(body))
    }

    /// A reply that does not decode gives an error that names the request.
    fn check<R: Request>(body: &[u8]) {
        for version in R::VERSIONS {
            if let Err(cause) = decode::<R::Reply>(R::KEY, version, Bytes::copy_from_slice(body)) {
                assert!(cause.starts_with(&format!("{:?} v{version}: ", R::KEY)), "{cause}");
            }
        }
    }

    #[test]
    fn values_pass_unchanged() {
        for (version, body) in [(4, METADATA_V4), (9, METADATA_V9)] {
            let reply = metadata(version, body).unwrap();
            assert_eq!((reply.brokers[0].port, reply.topics.len()), (9092, 1));
        }
    }

    #[test]
    fn a_huge_count_is_an_error() {
        assert!(metadata(4, b"\0\0\0\0\x7f\xff\xff\xff").is_err());
        assert!(metadata(9, b"\0\0\0\0\xff\xff\xff\xff\x0f").is_err());
    }

    #[test]
    fn fuzz_replies() {
        let checks = [
            check::<MetadataRequest>,
            check::<ApiVersionsRequest>,
            check::<ConsumerGroupDescribeRequest>,
            check::<CreateTopicsRequest>,
            check::<DeleteAclsRequest>,
            check::<DescribeAclsRequest>,
            check::<DescribeConfigsRequest>,
            check::<DescribeGroupsRequest>,
            check::<DescribeProducersRequest>,
            check::<FindCoordinatorRequest>,
            check::<ListGroupsRequest>,
            check::<ListOffsetsRequest>,
            check::<OffsetFetchRequest>,
            check::<ProduceRequest>,
            check::<SaslAuthenticateRequest>,
        ];
        tain_fuzz::bytes([METADATA_V4, METADATA_V9].map(|body| [&[0], body].concat()), |input| {
            if let [choice, body @ ..] = input {
                checks[usize::from(*choice) % checks.len()](body);
            }
        });
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_reply_never_aborts(
            flexible: bool,
            at in 0..36usize,
            damage in prop::collection::vec(prop_oneof![Just(0xff), Just(0x7f), any::<u8>()], 1..6),
        ) {
            let (version, reply) = if flexible { (9, METADATA_V9) } else { (4, METADATA_V4) };
            let mut body = reply.to_vec();
            body.splice(at..(at + damage.len()).min(body.len()), damage);
            if let Ok(reply) = metadata(version, &body) {
                prop_assert!(reply.brokers.len() + reply.topics.len() < body.len());
            }
        }

        #[test]
        fn a_random_reply_never_aborts(
            body in prop::collection::vec(prop_oneof![4 => 0..3u8, 1 => Just(0xff), 1 => any::<u8>()], 0..80),
        ) {
            check::<ApiVersionsRequest>(&body);
            check::<DescribeAclsRequest>(&body);
            check::<DescribeConfigsRequest>(&body);
            check::<DescribeGroupsRequest>(&body);
            check::<ListOffsetsRequest>(&body);
            check::<MetadataRequest>(&body);
            check::<OffsetFetchRequest>(&body);
        }
    }
}
