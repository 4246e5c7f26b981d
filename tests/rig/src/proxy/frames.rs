//! The little that the proxy knows of Kafka's protocol.

use std::io::{self, Read};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, FetchResponse, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable};

use super::{Exchange, FETCH, PRODUCE, Route};

const LENGTH_SIZE: usize = 4;
const MAX_FRAME_SIZE: usize = 128 << 20;
/// Produce and Fetch responses name new leaders in a tagged field, after all the records.
const LEADERS_TAIL_SIZE: usize = 256;

/// One request or response, with its length in front.
pub(super) fn read(mut from: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; LENGTH_SIZE];
    from.read_exact(&mut length)?;
    let size = u32::from_be_bytes(length) as usize;
    if size > MAX_FRAME_SIZE {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut frame = vec![0; LENGTH_SIZE + size];
    frame[..LENGTH_SIZE].copy_from_slice(&length);
    from.read_exact(&mut frame[LENGTH_SIZE..])?;
    Ok(frame)
}

/// Whether the two have the same correlation id.
pub(super) fn answers(response: &[u8], request: &[u8]) -> bool {
    request.get(8..12).is_some_and(|id| response.get(4..8) == Some(id))
}

pub(super) fn api_key(request: &[u8]) -> i16 {
    i16::from_be_bytes([request[4], request[5]])
}

pub(super) fn version(request: &[u8]) -> i16 {
    i16::from_be_bytes([request[6], request[7]])
}

/// Its byte fields point into `request`.
pub(super) fn decode_request<R: Decodable>(api: ApiKey, request: &Bytes) -> R {
    let (version, mut rest) = (version(request), request.slice(LENGTH_SIZE..));
    RequestHeader::decode(&mut rest, api.request_header_version(version)).expect("decode a request's header");
    R::decode(&mut rest, version).expect("decode a request")
}

pub(super) fn change_response<R: Decodable + Encodable>(
    api: ApiKey,
    exchange: &mut Exchange<'_>,
    change: impl FnOnce(&mut R),
) {
    let (version, mut rest) = (version(exchange.request), Bytes::copy_from_slice(&exchange.response[LENGTH_SIZE..]));
    ResponseHeader::decode(&mut rest, api.response_header_version(version)).expect("decode a response's header");
    exchange.response.truncate(exchange.response.len() - rest.len());
    let mut response = R::decode(&mut rest, version).expect("decode a response");
    change(&mut response);
    response.encode(exchange.response, version).expect("encode a response");
    set_length(exchange.response);
}

fn set_length(frame: &mut [u8]) {
    let size = (frame.len() - LENGTH_SIZE) as u32;
    frame[..LENGTH_SIZE].copy_from_slice(&size.to_be_bytes());
}

/// Of a Fetch request of version 12 or later.
pub(super) fn max_wait(request: &[u8]) -> Duration {
    let client_id = usize::from(u16::from_be_bytes([request[12], request[13]]));
    let replica_id = if version(request) < 15 { 4 } else { 0 };
    let field = request[15 + client_id + replica_id..].first_chunk().expect("a fetch has a max_wait");
    Duration::from_millis(u32::from_be_bytes(*field).into())
}

/// Takes the records out of a Fetch response of version 12 or later. Returns whether it had any.
pub(super) fn empty(exchange: &mut Exchange<'_>) -> bool {
    let frame = Bytes::copy_from_slice(exchange.response);
    let reply = FetchResponse::decode(&mut frame.slice(9..), version(exchange.request)).expect("decode a fetch");
    let partitions = reply.responses.iter().flat_map(|topic| &topic.partitions);
    for records in partitions.filter_map(|it| it.records.as_ref()).filter(|records| !records.is_empty()).rev() {
        let start = records.as_ptr().addr() - frame.as_ptr().addr();
        // The length before them is a varint, and one too high.
        let length_size = (records.len() + 1).ilog2() as usize / 7 + 1;
        exchange.response.splice(start - length_size..start + records.len(), [1]);
    }
    set_length(exchange.response);
    exchange.response.len() < frame.len()
}

/// Replaces the brokers' ports by the proxy's. In every version of every response, a port directly follows its host.
pub(super) fn readdress(exchange: &mut Exchange<'_>, routes: &[Route]) {
    let start = match exchange.api_key {
        PRODUCE | FETCH => exchange.response.len().saturating_sub(LEADERS_TAIL_SIZE),
        _ => 0,
    };
    let address = |port: u16| [b"127.0.0.1".as_slice(), &u32::from(port).to_be_bytes()].concat();
    for route in routes {
        let (back, front) = (address(route.back), address(route.front));
        let mut rest = &mut exchange.response[start..];
        while let Some(position) = find(rest, &back) {
            rest = &mut rest[position..];
            rest[..front.len()].copy_from_slice(&front);
        }
    }
}

pub(super) fn find(bytes: &[u8], marker: &[u8]) -> Option<usize> {
    bytes.windows(marker.len()).position(|window| window == marker)
}
