//! The 61 bytes before a v2 batch's records (KIP-98).

use bytes::{Buf, BufMut};

use super::{BatchError, Codec, PREFIX_LEN, PayloadChecksum};

pub(crate) const HEADER_LEN: usize = 61;
const CRC_AT: usize = 17;
/// The checksum covers everything from the attributes on.
const CHECKED_FROM: usize = 21;

const CODEC_BITS: i16 = 0x07;

/// Who wrote a batch. A broker refuses a lower epoch than it has seen for the id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

impl Producer {
    /// A producer that is not idempotent.
    pub const ANONYMOUS: Self = Self { id: -1, epoch: -1 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub base_offset: i64,
    pub leader_epoch: i32,
    pub codec: Codec,
    /// The attributes other than the codec.
    pub flags: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer: Producer,
    pub sequence: i32,
    pub count: i32,
}

impl Header {
    pub(crate) const LOG_APPEND_TIME: i16 = 0x08;
    pub const TRANSACTIONAL: i16 = 0x10;
    pub const CONTROL: i16 = 0x20;
    const DELETE_HORIZON: i16 = 0x40;

    pub(super) const EMPTY: Self = Self {
        base_offset: 0,
        leader_epoch: -1,
        codec: Codec::None,
        flags: 0,
        last_offset_delta: 0,
        base_timestamp: -1,
        max_timestamp: -1,
        producer: Producer::ANONYMOUS,
        sequence: -1,
        count: 0,
    };

    /// The offset after the batch. Compaction keeps it even when it removes the last records.
    pub fn end_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta) + 1
    }

    pub fn has_log_append_time(&self) -> bool {
        self.flags & Self::LOG_APPEND_TIME != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.flags & Self::TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.flags & Self::CONTROL != 0
    }

    pub fn has_delete_horizon(&self) -> bool {
        self.flags & Self::DELETE_HORIZON != 0
    }

    pub(super) fn parse(batch: &[u8]) -> Result<Self, BatchError> {
        let mut bytes = batch.get(..HEADER_LEN).ok_or(BatchError::OutOfRange("length"))?;
        let base_offset = checked_offset(bytes.get_i64())?;
        bytes.advance(4);
        let leader_epoch = bytes.get_i32();
        bytes.advance(5);
        let attributes = bytes.get_i16();
        let header = Self {
            base_offset,
            leader_epoch,
            codec: Codec::from_id(attributes & CODEC_BITS)?,
            flags: attributes & !CODEC_BITS,
            last_offset_delta: bytes.get_i32(),
            base_timestamp: bytes.get_i64(),
            max_timestamp: bytes.get_i64(),
            producer: Producer { id: bytes.get_i64(), epoch: bytes.get_i16() },
            sequence: bytes.get_i32(),
            count: bytes.get_i32(),
        };
        if header.last_offset_delta < 0 || header.count < 0 || header.count - 1 > header.last_offset_delta {
            return Err(BatchError::OutOfRange("record count"));
        }
        Ok(header)
    }

    /// The bytes of this header for `payload`, checksum included.
    pub fn encode(&self, payload: &[u8]) -> [u8; HEADER_LEN] {
        self.encode_for(payload.len(), PayloadChecksum::of(payload))
    }

    pub(super) fn encode_for(&self, payload_len: usize, checksum: PayloadChecksum) -> [u8; HEADER_LEN] {
        let mut header = [0; HEADER_LEN];
        let mut out = &mut header[..];
        out.put_i64(self.base_offset);
        out.put_i32((HEADER_LEN - PREFIX_LEN + payload_len) as i32);
        out.put_i32(self.leader_epoch);
        out.put_u8(2);
        out.put_u32(0);
        out.put_i16(self.flags | self.codec as i16);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer.id);
        out.put_i16(self.producer.epoch);
        out.put_i32(self.sequence);
        out.put_i32(self.count);

        let crc = checksum.with_head(&header[CHECKED_FROM..], payload_len);
        header[CRC_AT..CHECKED_FROM].copy_from_slice(&crc.to_be_bytes());
        header
    }
}

/// No checksum covers an offset. Bounding it here keeps all later arithmetic from overflowing.
pub(super) fn checked_offset(offset: i64) -> Result<i64, BatchError> {
    (0..i64::MAX / 2).contains(&offset).then_some(offset).ok_or(BatchError::OutOfRange("offset"))
}

/// By what a v2 batch says of itself, so a damaged payload stays as damaged under a new header.
pub(super) fn payload_checksum(batch: &[u8]) -> PayloadChecksum {
    PayloadChecksum::behind(&batch[CHECKED_FROM..HEADER_LEN], (&batch[CRC_AT..]).get_u32())
}

pub(super) fn verify(batch: &[u8]) -> Result<(), BatchError> {
    let actual = crc_fast::crc32_iscsi(&batch[CHECKED_FROM..]);
    (batch[CRC_AT..CHECKED_FROM] == actual.to_be_bytes()).then_some(()).ok_or(BatchError::Checksum)
}
