//! The little that the proxy knows of Kafka's protocol.

use std::io::{self, Read};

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
