//! A partition as it lies on one broker's disk. Only there can a tail that is about to be lost be read to its very end.

use std::collections::HashMap;
use std::fs;
use std::io::Read;

use std::path::{Path, PathBuf};

use anyhow::Result;
use bytes::{Buf, Bytes};
use kafka_protocol::records::{Compression, RecordBatchDecoder};
use tain_rig::{Cluster, Record};

/// How Java frames snappy, up to the first block.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_SIZE: usize = 16;
const LAST_OFFSET_DELTA_AT: usize = 23;

/// Where each leader epoch begins, as (epoch, offset).
pub struct Epochs(Vec<(i32, i64)>);

pub struct Replica {
    /// Committed or not.
    pub records: Vec<Record>,
    /// For each transaction that has ended: the offset of its marker, and those of its records.
    pub transactions: Vec<(i64, Vec<i64>)>,
    pub end: i64,
    pub epochs: Epochs,
}

fn directory(cluster: &Cluster, broker: usize, topic: &str, partition: usize) -> PathBuf {
    cluster.log_dir(broker).join(format!("{topic}-{partition}"))
}

impl Replica {
    /// The broker must be dead. The padding below `head` is too much to decode, and is passed over.
    pub fn read(cluster: &Cluster, broker: usize, topic: &str, partition: usize, head: i64) -> Self {
        let mut log = segments(&directory(cluster, broker, topic, partition)).expect("read a replica");
        let (mut records, mut end) = (Vec::new(), 0);
        let (mut transactions, mut open) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        // The broker may have died in the middle of a batch.
        while let Some(size) = whole_batch_size(&log) {
            let last_offset = (&log[..]).get_i64() + i64::from((&log[LAST_OFFSET_DELTA_AT..]).get_i32());
            if last_offset < head {
                end = last_offset + 1;
                log.advance(size);
                continue;
            }
            let batch =
                RecordBatchDecoder::decode_with_custom_compression(&mut log, Some(decompress)).expect("decode a batch");
            end = batch.records.last().map_or(end, |last| last.offset + 1);
            for record in batch.records.iter().filter(|it| it.transactional) {
                match record.control {
                    true => transactions.extend(open.remove(&record.producer_id).map(|it| (record.offset, it))),
                    false => open.entry(record.producer_id).or_default().push(record.offset),
                }
            }
            records.extend(batch.records.into_iter().filter(|it| !it.control).map(|it| Record {
                partition: partition as i32,
                offset: it.offset,
                timestamp: Some(it.timestamp),
                key: it.key.map(Vec::from),
                value: it.value.map(Vec::from),
                headers: Vec::new(),
            }));
        }
        Self { records, transactions, end, epochs: Epochs::read(cluster, broker, topic, partition) }
    }
}

impl Epochs {
    pub fn read(cluster: &Cluster, broker: usize, topic: &str, partition: usize) -> Self {
        let file = directory(cluster, broker, topic, partition).join("leader-epoch-checkpoint");
        let text = fs::read_to_string(file).expect("read a replica's epochs");
        let entries = text.lines().filter_map(|line| line.split_once(' '));
        Self(entries.map(|(epoch, offset)| (epoch.parse().unwrap(), offset.parse().unwrap())).collect())
    }

    pub fn last(&self) -> Option<i32> {
        self.0.last().map(|(epoch, _)| *epoch)
    }

    /// The offset at which either log leaves the last epoch that both have (KIP-279).
    pub fn parting_from(&self, other: &Self) -> i64 {
        let is_shared = |(epoch, _): &&(i32, i64)| other.0.iter().any(|(theirs, _)| theirs == epoch);
        let Some(&(shared, _)) = self.0.iter().rfind(is_shared) else { return 0 };
        let later = self.0.iter().chain(&other.0).filter(|(epoch, _)| *epoch > shared);
        later.map(|(_, offset)| *offset).min().unwrap_or(i64::MAX)
    }

    /// If a cut at `offset` takes all of the last epoch: where the last one begins that keeps a record.
    pub fn start_of_last_kept(&self, offset: i64) -> Option<i64> {
        let kept = self.0.iter().map(|(_, start)| *start).rfind(|start| *start < offset).unwrap_or(0);
        self.0.last().filter(|(_, start)| *start >= offset).map(|_| kept)
    }
}

/// Its offset and its length come before the bytes that the length counts.
fn whole_batch_size(log: &[u8]) -> Option<usize> {
    log.get(8..12).map(|mut length| 12 + length.get_u32() as usize).filter(|size| *size <= log.len())
}

/// A cleaner that died halfway leaves an older part of the log short, which is of no concern here.
fn segments(directory: &Path) -> Result<Bytes> {
    let mut files = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "log"));
    files.sort();
    Ok(files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?.concat().into())
}

fn decompress(bytes: &mut Bytes, codec: Compression) -> Result<Bytes> {
    let mut plain = Vec::new();
    match codec {
        Compression::None => return Ok(bytes.clone()),
        Compression::Gzip => _ = flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut plain)?,
        Compression::Lz4 => _ = lz4_flex::frame::FrameDecoder::new(&bytes[..]).read_to_end(&mut plain)?,
        Compression::Zstd => plain = zstd::decode_all(&bytes[..])?,
        Compression::Snappy if bytes.starts_with(XERIAL_MAGIC) => {
            bytes.advance(XERIAL_HEADER_SIZE);
            while let Ok(length) = bytes.try_get_u32() {
                plain.extend(snap::raw::Decoder::new().decompress_vec(&bytes.split_to(length as usize))?);
            }
        }
        Compression::Snappy => plain = snap::raw::Decoder::new().decompress_vec(bytes)?,
    }
    Ok(plain.into())
}
