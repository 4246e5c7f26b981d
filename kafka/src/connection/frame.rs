//! The sizes and headers around requests and replies.

use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::ApiKey;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::decode::is_flexible;
use crate::Reservation;
use crate::budget::LEASED_FROM;

/// A reply's stated size is believed up to here; past it the buffer grows as bytes arrive.
const TRUSTED_SIZE: usize = 64 << 20;

/// What ties a reply to its request.
#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub key: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
}

impl Header {
    fn largest_reply(self) -> usize {
        match self.key {
            ApiKey::Fetch => 1 << 30,
            // Small, because whatever listens on the port answers these, Kafka or not.
            ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => 128 << 10,
            // The metadata of a million partitions takes about 50 MB.
            _ => 256 << 20,
        }
    }

    fn encode(self, client_id: &str, body_size: usize) -> io::Result<Vec<u8>> {
        let too_large = |_| io::Error::other("the request is too large for the protocol");
        let mut bytes = Vec::with_capacity(15 + client_id.len());
        bytes.put_i32(0);
        bytes.put_i16(self.key as i16);
        bytes.put_i16(self.version);
        bytes.put_i32(self.correlation_id);
        bytes.put_i16(client_id.len().try_into().map_err(too_large)?);
        bytes.put_slice(client_id.as_bytes());
        if is_flexible(self.key, self.version) {
            bytes.put_u8(0);
        }
        let size = i32::try_from(bytes.len() - 4 + body_size).map_err(too_large)?;
        bytes[..4].copy_from_slice(&size.to_be_bytes());
        Ok(bytes)
    }
}

/// Fails when the peer takes no byte for `patience`.
pub(super) async fn write_request(
    stream: &mut (impl AsyncWrite + Unpin),
    header: Header,
    client_id: &str,
    body: &[Bytes],
    patience: Duration,
) -> io::Result<()> {
    let head = header.encode(client_id, body.iter().map(Bytes::len).sum())?;
    let parts = std::iter::once(&head[..]).chain(body.iter().map(|part| &part[..]));
    let mut slices: Vec<_> = parts.filter(|part| !part.is_empty()).map(IoSlice::new).collect();
    let mut unsent = &mut slices[..];
    while !unsent.is_empty() {
        match within(patience, "could not send", stream.write_vectored(unsent)).await? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => IoSlice::advance_slices(&mut unsent, written),
        }
    }
    within(patience, "could not send", stream.flush()).await
}

/// Reads the body of the reply to `header`. Fails when no byte comes for `patience`, so that a large
/// reply on a slow link is not cut off while it is arriving. The body holds `room`.
pub(super) async fn read_reply(
    stream: &mut (impl AsyncRead + Unpin),
    header: Header,
    patience: Duration,
    room: Option<Reservation>,
) -> io::Result<Bytes> {
    let mut prefix = [0; 4];
    within(patience, "no reply", stream.read_exact(&mut prefix)).await?;
    let size = u32::from_be_bytes(prefix) as usize;
    if !(4..=header.largest_reply()).contains(&size) {
        return Err(io::Error::other(explain_size(prefix, header)));
    }
    let frame = match room {
        Some(room) if size >= LEASED_FROM => {
            let mut lease = room.lease(size)?;
            fill(stream, &mut lease.as_mut(), patience).await?;
            Bytes::from_owner(lease)
        }
        Some(room) => room.attach(read_growing(stream, size, patience).await?),
        None => read_growing(stream, size, patience).await?,
    };
    strip_header(frame, header)
}

async fn read_growing(stream: &mut (impl AsyncRead + Unpin), size: usize, patience: Duration) -> io::Result<Bytes> {
    let mut frame = Vec::new();
    while frame.len() < size {
        let step = (size - frame.len()).min(frame.len().max(TRUSTED_SIZE));
        frame.reserve_exact(step);
        fill(stream, &mut (&mut frame).limit(step), patience).await?;
    }
    Ok(frame.into())
}

async fn fill(stream: &mut (impl AsyncRead + Unpin), room: &mut impl BufMut, patience: Duration) -> io::Result<()> {
    while room.has_remaining_mut() {
        if within(patience, "no more of the reply", stream.read_buf(room)).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

fn explain_size(prefix: [u8; 4], header: Header) -> String {
    match &prefix {
        [20..=23, 3, ..] => "the port speaks TLS, so security.protocol must be SSL or SASL_SSL".into(),
        b"HTTP" => "the port speaks HTTP, not Kafka's protocol".into(),
        _ if header.key == ApiKey::ApiVersions => "the port does not speak Kafka's protocol".into(),
        _ => format!("a {:?} reply claims an impossible {} bytes", header.key, u32::from_be_bytes(prefix)),
    }
}

fn strip_header(mut frame: Bytes, header: Header) -> io::Result<Bytes> {
    let correlation_id = frame.try_get_i32()?;
    if correlation_id != header.correlation_id {
        let expected = header.correlation_id;
        return Err(io::Error::other(format!("got the reply to request {correlation_id} in place of {expected}")));
    }
    if header.key.response_header_version(header.version) >= 1 {
        skip_tagged_fields(&mut frame).ok_or_else(|| io::Error::other("a reply's header is malformed"))?;
    }
    Ok(frame)
}

fn skip_tagged_fields(frame: &mut Bytes) -> Option<()> {
    for _ in 0..varint(frame)? {
        varint(frame)?;
        let size = varint(frame).filter(|size| *size <= frame.len())?;
        frame.advance(size);
    }
    Some(())
}

fn varint(frame: &mut Bytes) -> Option<usize> {
    let (value, length) = super::decode::peek_varint(frame)?;
    frame.advance(length);
    Some(value)
}

pub(super) async fn within<T>(
    patience: Duration,
    failure: &str,
    step: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, format!("{failure} within {patience:?}"));
    tokio::time::timeout(patience, step).await.map_err(timed_out)?
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const METADATA: Header = Header { key: ApiKey::Metadata, version: 12, correlation_id: 7 };

    fn read(bytes: &[u8], header: Header) -> io::Result<Bytes> {
        read_into(bytes, header, None)
    }

    fn read_into(mut bytes: &[u8], header: Header, room: Option<Reservation>) -> io::Result<Bytes> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let _entered = runtime.enter();
        read_reply(&mut bytes, header, Duration::from_secs(60), room).now_or_never().unwrap()
    }

    #[test]
    fn the_body_starts_after_the_tagged_fields() {
        assert_eq!(read(b"\0\0\0\x0b\0\0\0\x07\x01\x05\x02xxhinext", METADATA).unwrap(), "hi");
    }

    #[test]
    fn a_fetch_past_the_trusted_size_is_read_whole_and_no_further() {
        let (fetch, size) = (Header { key: ApiKey::Fetch, version: 11, ..METADATA }, TRUSTED_SIZE + 5);
        let bytes = [&(size as u32).to_be_bytes()[..], b"\0\0\0\x07", &vec![0; size - 5], b"!next"].concat();
        let body = read(&bytes, fetch).unwrap();
        assert_eq!((body.len(), body.last()), (size - 4, Some(&b'!')));
    }

    #[test]
    fn a_reused_buffer_shows_nothing_of_the_reply_before() {
        let (fetch, budget) = (Header { key: ApiKey::Fetch, version: 11, ..METADATA }, crate::Budget::new(1 << 20));
        let frame =
            |size: usize, byte| [&(size as u32).to_be_bytes()[..], b"\0\0\0\x07", &vec![byte; size - 4]].concat();
        let read = |bytes: &[u8]| read_into(bytes, fetch, budget.reserve(1, 1 << 20));
        for (size, byte) in [(LEASED_FROM + 100, 1), (LEASED_FROM, 2), (100, 3)] {
            assert_eq!(read(&frame(size, byte)).unwrap(), vec![byte; size - 4]);
        }
        assert!(read(&frame(LEASED_FROM, 4)[..LEASED_FROM]).is_err());
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn other_protocols_are_named() {
        let greeting = Header { key: ApiKey::ApiVersions, ..METADATA };
        for (reply, named) in [(&b"\x15\x03\x03\0\x02"[..], "TLS"), (b"HTTP/1.1 400", "HTTP"), (b"SSH-2.0", "Kafka")] {
            assert!(read(reply, greeting).unwrap_err().to_string().contains(named));
        }
    }

    #[test]
    fn fuzz_frames() {
        tain_fuzz::bytes([b"\0\0\0\x0b\0\0\0\x07\x01\x05\x02xxhinext"], |mut bytes| {
            if let Ok(body) = read(bytes, METADATA) {
                let size = bytes.get_u32() as usize;
                assert!(bytes[..size].ends_with(&body));
            }
        });
    }
}
