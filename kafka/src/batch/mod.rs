//! Record batches as they lie in a log: their header, their records and their codecs.
//!
//! [`Batches`] cuts fetched bytes into [`Batch`]es by their headers alone. A batch becomes a
//! [`NewBatch`], ready for a producer, either whole ([`Batch::forward`]) or record by record
//! ([`Batch::open`] and [`BatchBuilder`]).

mod builder;
mod checksum;
mod codec;
mod decompression;
mod header;
mod legacy;
mod record;
#[cfg(test)]
mod tests;
pub mod varint;

use bytes::Bytes;

pub use builder::BatchBuilder;
use checksum::PayloadChecksum;
pub use codec::Codec;
use decompression::decompress;
pub use decompression::{ORDINARY_BYTES, set_decompressed_limit};
pub(crate) use header::HEADER_LEN;
pub use header::{Header, Producer};
pub use record::{Fields, RawRecord, Records};

/// The offset and length that precede every log entry, whatever its format.
const PREFIX_LEN: usize = 12;
/// Every format keeps its magic byte here, so that it can be read before anything else.
const MAGIC_AT: usize = 16;

/// Sequences wrap from the largest 32-bit number to zero.
pub fn sequence_after(sequence: i32, records: i32) -> i32 {
    sequence.wrapping_add(records) & i32::MAX
}

/// Why bytes are not a usable batch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("its checksum does not match its bytes")]
    Checksum,
    #[error("its format version {0} is unknown")]
    UnknownFormat(u8),
    #[error("its compression codec {0} is unknown")]
    UnknownCodec(i16),
    #[error("its {0} is out of range")]
    OutOfRange(&'static str),
    #[error("its {codec} data is damaged: {cause}")]
    Compression { codec: &'static str, cause: String },
    #[error("it decompresses to more than the limit of {} MiB", limit >> 20)]
    TooLarge { limit: usize },
}

/// One log entry: a v2 batch, or a v0 or v1 message, which may wrap compressed others.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    /// For a v0 or v1 message only the last offset and the codec mean anything.
    pub header: Header,
    bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The size in the log, header included.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Whether this is a v0 or v1 message, which no broker since 4.0 accepts.
    pub fn is_legacy(&self) -> bool {
        self.bytes[MAGIC_AT] < 2
    }

    /// The records as stored, perhaps compressed.
    pub fn payload(&self) -> &'a [u8] {
        self.bytes.get(HEADER_LEN..).unwrap_or_default()
    }

    pub fn verify(&self) -> Result<(), BatchError> {
        if self.is_legacy() { legacy::verify(self.bytes) } else { header::verify(self.bytes) }
    }

    /// Whether a broker would store this payload under a new header with its meaning intact.
    pub fn is_forwardable(&self) -> bool {
        let header = &self.header;
        // A broker renumbers records densely, so it refuses gaps, or worse, accepts them and
        // corrupts its offsets. It clears the LogAppendTime bit, which would surface the
        // producer's timestamps. A delete horizon belongs to the source's cleaner (KIP-534).
        !self.is_legacy()
            && i64::from(header.count) == i64::from(header.last_offset_delta) + 1
            && !header.has_log_append_time()
            && !header.has_delete_horizon()
    }

    /// The same payload, uncopied, for a producer. `fetched` is what this batch was cut from.
    pub fn forward(&self, fetched: &Bytes) -> NewBatch {
        let Header { codec, count, base_timestamp, max_timestamp, .. } = self.header;
        let (payload, checksum) = (fetched.slice_ref(self.payload()), header::payload_checksum(self.bytes));
        NewBatch { codec, count, base_timestamp, max_timestamp, payload, checksum }
    }

    /// The batch's records. `scratch` holds them if they have to be decompressed or converted. Keep it only
    /// if they are not [large](Records::is_large).
    pub fn open<'s>(&self, scratch: &'s mut Vec<u8>) -> Result<Records<'s>, BatchError>
    where
        'a: 's,
    {
        scratch.clear();
        if self.is_legacy() {
            legacy::convert(self.bytes, scratch)
        } else {
            let (records, permit) = decompress(self.header.codec, self.payload(), scratch)?;
            Ok(Records::new(self.header, records, permit))
        }
    }
}

/// The whole batches at the start of fetched bytes. A fetch may cut its last batch short, so an
/// incomplete one ends the iteration without an error. An error ends it too.
#[derive(Clone, Debug)]
pub struct Batches<'a> {
    rest: &'a [u8],
    failed: bool,
}

impl<'a> Batches<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, failed: false }
    }

    /// For the first walk through a reply. Each header says where the next is, so among small batches the walk would
    /// wait for memory at every step. Reading straight through first is quicker, since the processor fetches ahead.
    pub(crate) fn warmed(bytes: &'a [u8]) -> Self {
        const CACHE_LINE: usize = 64;
        if Self::new(bytes).next().is_some_and(|first| first.is_ok_and(|first| first.size() <= 16 * CACHE_LINE)) {
            std::hint::black_box(bytes.iter().step_by(CACHE_LINE).fold(0, |sum, byte| sum ^ byte));
        }
        Self::new(bytes)
    }

    /// The bytes that have not been given out as batches.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    fn cut(&mut self) -> Result<Option<Batch<'a>>, BatchError> {
        let Some(&[.., a, b, c, d]) = self.rest.first_chunk::<PREFIX_LEN>() else { return Ok(None) };
        let length = usize::try_from(i32::from_be_bytes([a, b, c, d])).ok().filter(|&n| n >= legacy::MIN_LENGTH);
        let size = PREFIX_LEN + length.ok_or(BatchError::OutOfRange("length"))?;
        let Some((bytes, rest)) = self.rest.split_at_checked(size) else { return Ok(None) };
        let header = match bytes[MAGIC_AT] {
            0 | 1 => legacy::header(bytes)?,
            2 => Header::parse(bytes)?,
            magic => return Err(BatchError::UnknownFormat(magic)),
        };
        self.rest = rest;
        Ok(Some(Batch { header, bytes }))
    }
}

impl<'a> Iterator for Batches<'a> {
    type Item = Result<Batch<'a>, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let next = self.cut();
        self.failed = next.is_err();
        next.transpose()
    }
}

/// Records numbered densely from zero, which lack only a producer's name to be sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewBatch {
    pub codec: Codec,
    pub count: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub payload: Bytes,
    checksum: PayloadChecksum,
}

impl NewBatch {
    /// The size that a broker holds against `max.message.bytes`.
    pub fn size(&self) -> usize {
        HEADER_LEN + self.payload.len()
    }

    /// The header, checksum included, that goes before the payload.
    pub(crate) fn seal(&self, producer: Producer, sequence: i32, transactional: bool) -> [u8; HEADER_LEN] {
        let flags = if transactional { Header::TRANSACTIONAL } else { 0 };
        Header { flags, ..self.header(producer, sequence) }.encode_for(self.payload.len(), self.checksum)
    }

    pub fn open<'s>(&'s self, scratch: &'s mut Vec<u8>) -> Result<Records<'s>, BatchError> {
        let (records, permit) = decompress(self.codec, &self.payload, scratch)?;
        Ok(Records::new(self.header(Producer::ANONYMOUS, -1), records, permit))
    }

    pub fn header(&self, producer: Producer, sequence: i32) -> Header {
        Header {
            codec: self.codec,
            last_offset_delta: self.count - 1,
            base_timestamp: self.base_timestamp,
            max_timestamp: self.max_timestamp,
            producer,
            sequence,
            count: self.count,
            ..Header::EMPTY
        }
    }
}
