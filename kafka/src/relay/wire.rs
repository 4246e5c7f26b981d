//! The few bytes of the broker's side that the relay reads or writes itself.

use std::io;
use std::ops::RangeInclusive;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::ApiKey;

use super::HOST;
use crate::batch::varint;
use crate::connection::is_flexible;
use crate::{Broker, BrokerId};

/// The newest versions that librdkafka may use. Later Produce and Fetch replies name brokers
/// (KIP-951), which it would then dial itself; the others are those whose layout is known here.
const NEWEST: [(ApiKey, i16); 4] =
    [(ApiKey::Produce, 9), (ApiKey::Fetch, 15), (ApiKey::Metadata, 13), (ApiKey::FindCoordinator, 2)];

pub(super) struct Request {
    pub key: ApiKey,
    pub version: i16,
    correlation_id: i32,
    pub body: Bytes,
}

impl Request {
    pub fn decode(mut frame: Bytes) -> Option<Self> {
        let key = ApiKey::try_from(frame.try_get_i16().ok()?).ok()?;
        let (version, correlation_id) = (frame.try_get_i16().ok()?, frame.try_get_i32().ok()?);
        let mut rest = &frame[..];
        short_string(&mut rest)?;
        // No tagged field is defined for a request's header.
        let body = if is_flexible(key, version) { rest.strip_prefix(&[0])? } else { rest };
        Some(Self { key, version, correlation_id, body: frame.slice_ref(body) })
    }

    /// The client's name for itself, if this is an ApiVersions v3 request.
    pub fn software_name(&self) -> Option<&[u8]> {
        compact_string(&mut &self.body[..]).filter(|_| (self.key, self.version) == (ApiKey::ApiVersions, 3))
    }

    /// The whole frame of the reply.
    pub fn reply(&self, body: &[u8]) -> Vec<u8> {
        let tagged_fields: &[u8] = if self.key.response_header_version(self.version) >= 1 { &[0] } else { &[] };
        let size = (4 + tagged_fields.len() + body.len()) as u32;
        [&size.to_be_bytes()[..], &self.correlation_id.to_be_bytes(), tagged_fields, body].concat()
    }
}

/// The body of an ApiVersions v3 reply, from what the broker offers.
pub(super) fn versions(offered: Vec<(i16, RangeInclusive<i16>)>) -> Vec<u8> {
    let mut body = vec![0, 0];
    varint::put_unsigned(&mut body, offered.len() as u64 + 1);
    for (key, range) in offered {
        let newest = NEWEST.iter().find(|(capped, _)| *capped as i16 == key).map_or(i16::MAX, |(_, newest)| *newest);
        [key, *range.start(), newest.min(*range.end())].into_iter().for_each(|field| body.put_i16(field));
        body.put_u8(0);
    }
    // The throttle time, and no tagged fields.
    body.put_slice(&[0; 5]);
    body
}

/// `reply` with each broker's address replaced by the loopback port that `port_for` gives it.
pub(super) fn readdress(
    key: ApiKey,
    reply: Bytes,
    mut port_for: impl FnMut(BrokerId, &str) -> io::Result<u16>,
) -> io::Result<Bytes> {
    let found = match key {
        ApiKey::Metadata => brokers(&reply),
        ApiKey::FindCoordinator => coordinator(&reply),
        _ => return Ok(reply),
    };
    let (host, mut changed, mut copied) = (HOST.to_string(), Vec::with_capacity(reply.len()), 0);
    for Mention { id, address, start, end } in found.ok_or_else(|| io::Error::other("it is malformed"))? {
        changed.put_slice(&reply[copied..start]);
        match key {
            ApiKey::Metadata => varint::put_unsigned(&mut changed, host.len() as u64 + 1),
            _ => changed.put_i16(host.len() as i16),
        }
        changed.put_slice(host.as_bytes());
        changed.put_i32(port_for(id, &address)?.into());
        copied = end;
    }
    changed.put_slice(&reply[copied..]);
    Ok(changed.into())
}

/// A broker's host and port, and where they stand in a reply.
struct Mention {
    id: BrokerId,
    address: String,
    start: usize,
    end: usize,
}

type ReadString = for<'a> fn(&mut &'a [u8]) -> Option<&'a [u8]>;

/// Metadata v9 to v13. Every broker from 2.7 on offers one of them.
fn brokers(reply: &[u8]) -> Option<Vec<Mention>> {
    let mut rest = reply.get(4..)?;
    let mut found = Vec::new();
    for _ in 1..varint::take_unsigned(&mut rest)? {
        found.push(mention(reply, &mut rest, compact_string)?);
        let _rack = compact_string(&mut rest)?;
        for _ in 0..varint::take_unsigned(&mut rest)? {
            let (_tag, size) = (varint::take_unsigned(&mut rest)?, varint::take_unsigned(&mut rest)?);
            rest.split_off(..size.try_into().ok()?)?;
        }
    }
    Some(found)
}

/// FindCoordinator v1 and v2.
fn coordinator(reply: &[u8]) -> Option<Vec<Mention>> {
    let mut rest = reply.get(4..)?;
    if rest.try_get_i16().ok()? != 0 {
        return Some(Vec::new());
    }
    let _message = short_string(&mut rest)?;
    Some(vec![mention(reply, &mut rest, short_string)?])
}

fn mention(reply: &[u8], rest: &mut &[u8], string: ReadString) -> Option<Mention> {
    let id = rest.try_get_i32().ok()?;
    let start = reply.len() - rest.len();
    let host = str::from_utf8(string(rest)?).ok()?;
    let port = rest.try_get_i32().ok()?.try_into().ok()?;
    let address = Broker { host: host.into(), port }.address();
    Some(Mention { id, address, start, end: reply.len() - rest.len() })
}

/// Null reads as empty, in both forms.
fn short_string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.try_get_i16().ok()?;
    rest.split_off(..length.try_into().unwrap_or(0))
}

fn compact_string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = varint::take_unsigned(rest)?.saturating_sub(1);
    rest.split_off(..length.try_into().ok()?)
}
