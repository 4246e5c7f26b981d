//! The records inside a v2 batch, read as slices of its bytes.

use super::decompression::LargeBatchPermit;
use super::{BatchError, Header, varint};

/// A record whose key, value and headers are still encoded, which is all that copying needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawRecord<'a> {
    pub offset: i64,
    /// As a consumer would see it, or -1 for none.
    pub timestamp: i64,
    pub body: &'a [u8],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fields<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<(&'a [u8], Option<&'a [u8]>)>,
}

impl<'a> RawRecord<'a> {
    pub fn fields(&self) -> Result<Fields<'a>, BatchError> {
        let (key, value, count, mut rest) = self.split()?;
        let mut header = || Some((take_bytes(&mut rest)??, take_bytes(&mut rest)?));
        let headers = (0..count).map(|_| header()).collect::<Option<_>>();
        Ok(Fields { key, value, headers: headers.ok_or(BatchError::OutOfRange("header length"))? })
    }

    pub fn has_headers(&self) -> Result<bool, BatchError> {
        self.split().map(|(_, _, count, _)| count > 0)
    }

    fn split(&self) -> Result<(Nullable<'a>, Nullable<'a>, i64, &'a [u8]), BatchError> {
        let mut rest = self.body;
        let mut split = || Some((take_bytes(&mut rest)?, take_bytes(&mut rest)?, varint::take(&mut rest)?));
        let (key, value, count) = split().ok_or(BatchError::OutOfRange("key or value length"))?;
        Ok((key, value, count, rest))
    }
}

type Nullable<'a> = Option<&'a [u8]>;

fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<Nullable<'a>> {
    match usize::try_from(varint::take(bytes)?) {
        Ok(length) => bytes.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

/// Appends a record with these fields. They are measured first, so that a large value is copied only once.
pub(super) fn put_fields<'h>(
    out: &mut Vec<u8>,
    offset_delta: i64,
    timestamp_delta: i64,
    key: Nullable<'_>,
    value: Nullable<'_>,
    headers: impl ExactSizeIterator<Item = (&'h [u8], Nullable<'h>)> + Clone,
) {
    let size = |bytes: Nullable<'_>| bytes.map_or(1, |bytes| varint::size(bytes.len() as i64) + bytes.len());
    let headers_len: usize = headers.clone().map(|(key, value)| size(Some(key)) + size(value)).sum();
    let body_len = size(key) + size(value) + varint::size(headers.len() as i64) + headers_len;
    put_head(out, offset_delta, timestamp_delta, body_len);
    put_bytes(out, key);
    put_bytes(out, value);
    varint::put(out, headers.len() as i64);
    for (key, value) in headers {
        put_bytes(out, Some(key));
        put_bytes(out, value);
    }
}

fn put_bytes(out: &mut Vec<u8>, bytes: Nullable<'_>) {
    varint::put(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

pub(super) fn put_record(out: &mut Vec<u8>, offset_delta: i64, timestamp_delta: i64, body: &[u8]) {
    put_head(out, offset_delta, timestamp_delta, body.len());
    out.extend_from_slice(body);
}

fn put_head(out: &mut Vec<u8>, offset_delta: i64, timestamp_delta: i64, body_len: usize) {
    let length = 1 + varint::size(timestamp_delta) + varint::size(offset_delta) + body_len;
    out.reserve(varint::size(length as i64) + length);
    varint::put(out, length as i64);
    out.push(0);
    varint::put(out, timestamp_delta);
    varint::put(out, offset_delta);
}

/// A batch's records in rising order of offset. An error ends the iteration.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    header: Header,
    rest: &'a [u8],
    left: i32,
    least_delta: i64,
    permit: Option<LargeBatchPermit>,
}

impl<'a> Records<'a> {
    pub(super) fn new(header: Header, uncompressed: &'a [u8], permit: Option<LargeBatchPermit>) -> Self {
        Self { header, rest: uncompressed, left: header.count, least_delta: 0, permit }
    }

    /// Whether no other thread can open a large batch while these live. Free their bytes as soon as they are dropped.
    pub fn is_large(&self) -> bool {
        self.permit.is_some()
    }

    fn cut(&mut self) -> Option<RawRecord<'a>> {
        let mut body = take_bytes(&mut self.rest)??.get(1..)?;
        let timestamp_delta = varint::take(&mut body)?;
        let offset_delta = varint::take(&mut body)?;
        if !(self.least_delta..=self.header.last_offset_delta.into()).contains(&offset_delta) {
            return None;
        }
        self.least_delta = offset_delta + 1;
        let timestamp = if self.header.has_log_append_time() {
            self.header.max_timestamp
        } else {
            self.header.base_timestamp.wrapping_add(timestamp_delta)
        };
        Some(RawRecord { offset: self.header.base_offset + offset_delta, timestamp, body })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<RawRecord<'a>, BatchError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.left == 0 && self.rest.is_empty() {
            return None;
        }
        // Bytes beyond the declared count may be records, so they are an error and not the end.
        let record = if self.left > 0 { self.cut() } else { None };
        self.left -= 1;
        if record.is_none() {
            (self.left, self.rest) = (0, &[]);
        }
        Some(record.ok_or(BatchError::OutOfRange("record length or offset")))
    }
}
