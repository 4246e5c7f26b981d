//! The v0 and v1 message formats, which logs written before Kafka 0.11 still hold.

use std::borrow::Cow;

use bytes::Buf;

use super::decompression::decompress;
use super::header::checked_offset;
use super::{BatchError, Batches, Codec, Header, MAGIC_AT, PREFIX_LEN, Records, record};

/// A v0 message with a null key and value: checksum, magic, attributes and two lengths.
pub(super) const MIN_LENGTH: usize = 14;

struct Message<'a> {
    offset: i64,
    magic: u8,
    codec: Codec,
    log_append_time: bool,
    timestamp: i64,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
}

impl<'a> Message<'a> {
    /// `entry` is at least [`MIN_LENGTH`] long after its prefix.
    fn parse(entry: &'a [u8]) -> Result<Self, BatchError> {
        let offset = checked_offset((&entry[..]).get_i64())?;
        let mut rest = &entry[MAGIC_AT..];
        let (magic, attributes) = (rest.get_u8(), i16::from(rest.get_u8()));
        let timestamp = if magic == 0 { -1 } else { rest.get_i64() };
        let mut field = || match usize::try_from(rest.try_get_i32().ok()?) {
            Ok(length) => rest.split_off(..length).map(Some),
            Err(_) => Some(None),
        };
        let (key, value) = field().zip(field()).ok_or(BatchError::OutOfRange("key or value length"))?;
        let codec = Codec::from_id(attributes & 0x07)?;
        let log_append_time = magic == 1 && attributes & Header::LOG_APPEND_TIME != 0;
        Ok(Self { offset, magic, codec, log_append_time, timestamp, key, value })
    }
}

/// A wrapper bears the offset of the last message inside it, and nothing says how many there are.
pub(super) fn header(entry: &[u8]) -> Result<Header, BatchError> {
    let Message { offset, codec, timestamp, .. } = Message::parse(entry)?;
    Ok(Header { base_offset: offset, codec, max_timestamp: timestamp, count: 1, ..Header::EMPTY })
}

pub(super) fn verify(entry: &[u8]) -> Result<(), BatchError> {
    let actual = crc_fast::crc32_iso_hdlc(&entry[MAGIC_AT..]);
    (entry[PREFIX_LEN..MAGIC_AT] == actual.to_be_bytes()).then_some(()).ok_or(BatchError::Checksum)
}

/// Writes the entry's messages to `out` as v2 records.
pub(super) fn convert<'a>(entry: &[u8], out: &'a mut Vec<u8>) -> Result<Records<'a>, BatchError> {
    let outer = Message::parse(entry)?;
    if outer.codec == Codec::None {
        return Ok(Records::new(write_records(&outer, std::slice::from_ref(&outer), out)?, out, None));
    }
    let mut compressed = Cow::Borrowed(outer.value.unwrap_or_default());
    if outer.magic == 0 && outer.codec == Codec::Lz4 {
        mend_lz4_descriptor(compressed.to_mut());
    }
    let mut scratch = Vec::new();
    let (inner, permit) = decompress(outer.codec, &compressed, &mut scratch)?;
    let mut entries = Batches::new(inner);
    let mut messages = Vec::new();
    for inner in entries.by_ref() {
        let inner = inner?;
        if !inner.is_legacy() || inner.header.codec != Codec::None {
            return Err(BatchError::OutOfRange("nesting"));
        }
        inner.verify()?;
        messages.push(Message::parse(inner.bytes)?);
    }
    if !entries.rest().is_empty() {
        return Err(BatchError::OutOfRange("inner message length"));
    }
    Ok(Records::new(write_records(&outer, &messages, out)?, out, permit))
}

fn write_records(outer: &Message<'_>, messages: &[Message<'_>], out: &mut Vec<u8>) -> Result<Header, BatchError> {
    let bad_offsets = || BatchError::OutOfRange("inner offset");
    let (first, last) = messages.first().zip(messages.last()).ok_or_else(bad_offsets)?;
    for message in messages {
        let timestamp = if outer.log_append_time { outer.timestamp } else { message.timestamp };
        record::put_fields(
            out,
            message.offset - first.offset,
            timestamp,
            message.key,
            message.value,
            std::iter::empty(),
        );
    }
    // Inner offsets are absolute in v0 and relative in v1 (KIP-31). Counting back from the
    // wrapper's offset suits both.
    let last_offset_delta = i32::try_from(last.offset - first.offset).map_err(|_| bad_offsets())?;
    Ok(Header {
        base_offset: checked_offset(outer.offset - i64::from(last_offset_delta))?,
        last_offset_delta,
        base_timestamp: 0,
        count: messages.len() as i32,
        ..Header::EMPTY
    })
}

/// v0 clients hashed the wrong bytes for the frame descriptor's checksum (KIP-57). The message's
/// own checksum has already vouched for these bytes.
fn mend_lz4_descriptor(frame: &mut [u8]) {
    const HAS_CONTENT_SIZE: u8 = 0x08;
    let end = if frame.get(4).is_some_and(|flags| flags & HAS_CONTENT_SIZE != 0) { 14 } else { 6 };
    if end < frame.len() {
        frame[end] = (twox_hash::XxHash32::oneshot(0, &frame[4..end]) >> 8) as u8;
    }
}
