//! The compression codecs, in the framings that Kafka's clients use.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Read, Write};

use bytes::{Buf, BufMut};
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{DCtx, get_error_name};

use super::BatchError;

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

    /// Fills the empty `out`, and gives up past `limit`.
    pub(super) fn decompress(self, payload: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<(), BatchError> {
        let result = match self {
            Self::None => read_bounded(payload, out, limit),
            Self::Gzip => read_bounded(flate2::bufread::MultiGzDecoder::new(payload), out, limit),
            Self::Snappy => unsnap(payload, out, limit),
            Self::Lz4 => read_bounded(FrameDecoder::new(payload), out, limit),
            Self::Zstd => unzstd(payload, out, limit),
        };
        result.map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => BatchError::TooLarge { limit },
            _ => self.error(&error),
        })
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
        BatchError::Compression { codec: self.name(), cause: error.to_string() }
    }
}

fn read_bounded(decoder: impl Read, out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    decoder.take(limit as u64 + 1).read_to_end(out)?;
    check_size(out.len(), limit)
}

fn check_size(bytes: usize, limit: usize) -> io::Result<()> {
    if bytes > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

/// In one call, since a stream would keep a window of the frame's choosing, up to 128 MiB, for each thread.
fn unzstd(payload: &[u8], out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    const NO_ROOM: usize = (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();
    out.reserve_exact(limit);
    match ZSTD_DECOMPRESSOR.with_borrow_mut(|context| context.decompress(out, payload)) {
        Ok(bytes) => check_size(bytes, limit),
        Err(NO_ROOM) => Err(io::ErrorKind::FileTooLarge.into()),
        Err(code) => Err(io::Error::other(get_error_name(code))),
    }
}

fn unsnap(payload: &[u8], out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    let Some(framed) = payload.strip_prefix(XERIAL_MAGIC) else { return unsnap_block(payload, out, limit) };
    let mut blocks = framed.get(XERIAL_VERSIONS.len()..).ok_or(io::ErrorKind::UnexpectedEof)?;
    while !blocks.is_empty() {
        let length = blocks.try_get_u32()? as usize;
        unsnap_block(blocks.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?, out, limit)?;
    }
    Ok(())
}

fn unsnap_block(block: &[u8], out: &mut Vec<u8>, limit: usize) -> io::Result<()> {
    let (start, length) = (out.len(), snap::raw::decompress_len(block)?);
    // Snappy's densest element turns 3 bytes into 64, so a larger claim is a lie.
    if length / 22 > block.len() {
        return Err(io::Error::other("a block claims more bytes than it can hold"));
    }
    check_size(start + length, limit)?;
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
