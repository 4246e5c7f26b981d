//! The compression codecs, in the framings that Kafka's clients use.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Read, Write};

use bytes::{Buf, BufMut};
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use zstd::zstd_safe::{DCtx, ResetDirective};

use super::BatchError;

/// No producer buffers this much for one batch, and it stops a few bytes from claiming gigabytes.
pub(super) const MAX_OPENED_BYTES: usize = 256 << 20;

/// Java frames snappy as the xerial library does: this magic, two version numbers, then blocks
/// that each follow their length. librdkafka writes one bare block.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_VERSIONS: &[u8] = &[0, 0, 0, 1, 0, 0, 0, 1];
const XERIAL_BLOCK_BYTES: usize = 32 << 10;

thread_local! {
    // Making a zstd context costs more than handling a small batch.
    static ZSTD_DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    static ZSTD_COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
}

/// Numbered as in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// The codec that a `compression.type` value names.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|codec| codec.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    pub(super) fn from_id(id: i16) -> Result<Self, BatchError> {
        Self::ALL.into_iter().find(|&codec| codec as i16 == id).ok_or(BatchError::UnknownCodec(id))
    }

    /// The uncompressed form of `payload`: itself, or the empty `scratch` filled.
    pub(super) fn open<'a>(self, payload: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<&'a [u8], BatchError> {
        let result = match self {
            Self::None => return Ok(payload),
            // The cleaner leaves emptied batches with their codec bits and no payload at all.
            _ if payload.is_empty() => return Ok(payload),
            Self::Gzip => read_bounded(flate2::bufread::MultiGzDecoder::new(payload), scratch),
            Self::Snappy => unsnap(payload, scratch),
            Self::Lz4 => read_bounded(FrameDecoder::new(payload), scratch),
            Self::Zstd => ZSTD_DECOMPRESSOR.with_borrow_mut(|context| {
                // The last batch may have been damaged and left the context in mid-frame.
                context.reset(ResetDirective::SessionOnly).map_err(|_| io::Error::other("cannot reset zstd"))?;
                read_bounded(zstd::Decoder::with_context(payload, context), scratch)
            }),
        };
        result.map_err(|error| self.error(&error))?;
        Ok(scratch)
    }

    pub(super) fn compress(self, records: &[u8], level: Option<i32>) -> Result<Cow<'_, [u8]>, BatchError> {
        self.try_compress(records, level).map_err(|error| self.error(&error))
    }

    fn try_compress(self, records: &[u8], level: Option<i32>) -> io::Result<Cow<'_, [u8]>> {
        let out = || Vec::with_capacity(records.len() / 2);
        let compressed = match self {
            Self::None => return Ok(Cow::Borrowed(records)),
            Self::Gzip => {
                let level = level.and_then(|level| u32::try_from(level).ok());
                let level = level.map_or_else(flate2::Compression::default, |n| flate2::Compression::new(n.min(9)));
                let mut encoder = flate2::write::GzEncoder::new(out(), level);
                encoder.write_all(records)?;
                encoder.finish()
            }
            Self::Snappy => snap_in_blocks(records, out()),
            Self::Lz4 => {
                // Java reads only independent blocks, which is the default here.
                let mut encoder = FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), out());
                encoder.write_all(records)?;
                Ok(encoder.finish()?)
            }
            Self::Zstd => ZSTD_COMPRESSOR.with_borrow_mut(|compressor| {
                compressor.set_compression_level(level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL))?;
                compressor.compress(records)
            }),
        };
        compressed.map(Cow::Owned)
    }

    fn error(self, error: &io::Error) -> BatchError {
        match error.kind() {
            io::ErrorKind::FileTooLarge => BatchError::TooLarge,
            _ => BatchError::Compression { codec: self.name(), cause: error.to_string() },
        }
    }
}

fn read_bounded(decoder: impl Read, out: &mut Vec<u8>) -> io::Result<()> {
    decoder.take(MAX_OPENED_BYTES as u64 + 1).read_to_end(out)?;
    check_size(out.len())
}

fn check_size(bytes: usize) -> io::Result<()> {
    if bytes > MAX_OPENED_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

fn unsnap(payload: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let Some(framed) = payload.strip_prefix(XERIAL_MAGIC) else { return unsnap_block(payload, out) };
    let mut blocks = framed.get(XERIAL_VERSIONS.len()..).ok_or(io::ErrorKind::UnexpectedEof)?;
    while !blocks.is_empty() {
        let length = blocks.try_get_u32()? as usize;
        unsnap_block(blocks.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?, out)?;
    }
    Ok(())
}

fn unsnap_block(block: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let (start, length) = (out.len(), snap::raw::decompress_len(block)?);
    // Snappy's densest element turns 3 bytes into 64, so a larger claim is a lie.
    if length / 22 > block.len() {
        return Err(io::Error::other("a block claims more bytes than it can hold"));
    }
    check_size(start + length)?;
    out.resize(start + length, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..])?;
    Ok(())
}

fn snap_in_blocks(records: &[u8], mut out: Vec<u8>) -> io::Result<Vec<u8>> {
    out.put_slice(XERIAL_MAGIC);
    out.put_slice(XERIAL_VERSIONS);
    let mut encoder = snap::raw::Encoder::new();
    let mut block = vec![0; snap::raw::max_compress_len(XERIAL_BLOCK_BYTES)];
    for input in records.chunks(XERIAL_BLOCK_BYTES) {
        let length = encoder.compress(input, &mut block)?;
        out.put_u32(length as u32);
        out.put_slice(&block[..length]);
    }
    Ok(out)
}
