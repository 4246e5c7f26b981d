//! Batches as they lie in a broker's segment files.

use std::collections::BTreeSet;
use std::fmt::{self, Debug};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{Cluster, eventually, wait_for_eq};

/// The offset and the length come before the bytes that the length counts.
const LOG_OVERHEAD: usize = 12;
const HEADER_SIZE: usize = 61;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Codec {
    /// In the order of their numbers on the wire.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// As a value of `compression.type`.
    pub fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }
}

/// A v2 batch, or an entry of an older message set. Only `magic`, `codec` and `bytes` apply to those.
#[derive(Clone, PartialEq, Eq)]
pub struct Batch {
    pub bytes: Vec<u8>,
}

impl Batch {
    pub fn magic(&self) -> u8 {
        self.bytes[16]
    }

    pub fn codec(&self) -> Codec {
        Codec::ALL[usize::from(self.attributes() & 0x07)]
    }

    pub fn base_offset(&self) -> i64 {
        i64::from_be_bytes(self.field(0))
    }

    pub fn last_offset(&self) -> i64 {
        self.base_offset() + i64::from(i32::from_be_bytes(self.field(23)))
    }

    pub fn leader_epoch(&self) -> i32 {
        i32::from_be_bytes(self.field(12))
    }

    pub fn max_timestamp(&self) -> i64 {
        i64::from_be_bytes(self.field(35))
    }

    pub fn has_log_append_time(&self) -> bool {
        self.attributes() & 0x08 != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes() & 0x10 != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes() & 0x20 != 0
    }

    pub fn has_delete_horizon(&self) -> bool {
        self.attributes() & 0x40 != 0
    }

    pub fn producer_id(&self) -> i64 {
        i64::from_be_bytes(self.field(43))
    }

    pub fn producer_epoch(&self) -> i16 {
        i16::from_be_bytes(self.field(51))
    }

    pub fn record_count(&self) -> i64 {
        i32::from_be_bytes(self.field(57)).into()
    }

    /// Whether compaction has removed some of its records.
    pub fn has_gaps(&self) -> bool {
        self.record_count() <= self.last_offset() - self.base_offset()
    }

    /// The bytes after the header: the records, compressed or not.
    pub fn payload(&self) -> &[u8] {
        &self.bytes[HEADER_SIZE..]
    }

    fn attributes(&self) -> u8 {
        self.bytes[if self.magic() < 2 { 17 } else { 22 }]
    }

    fn field<const N: usize>(&self, position: usize) -> [u8; N] {
        *self.bytes[position..].first_chunk().expect("a batch has a whole header")
    }
}

impl Debug for Batch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "[v{} at {}, {:?}, {} bytes]", self.magic(), self.base_offset(), self.codec(), self.bytes.len())
    }
}

impl Cluster {
    /// Each topic's only replica comes back without its records from the offset on, which must begin a batch.
    pub fn crash_and_cut(&self, cuts: &[(&str, i64)]) {
        let logs =
            Vec::from_iter(cuts.iter().map(|(topic, _)| (self.leaders(topic)[0] as usize, self.batches(topic, 0))));
        for broker in BTreeSet::from_iter(logs.iter().map(|log| log.0)) {
            self.broker(broker).kill();
            for ((_, batches), (topic, cut)) in logs.iter().zip(cuts).filter(|(log, _)| log.0 == broker) {
                let kept: usize = batches.iter().filter(|it| it.last_offset() < *cut).map(|it| it.bytes.len()).sum();
                let file = fs::OpenOptions::new().write(true).open(self.first_segment(broker, topic));
                file.and_then(|file| file.set_len(kept as u64)).expect("cut a segment");
                // A new controller that never saw the broker dead would hold no election.
                if self.version().has_zookeeper() && self.size() > 1 {
                    wait_for_eq("the leader to be missed", Some(-1), || self.leaders(topic).first().copied());
                }
            }
            self.start_broker(broker);
        }
    }

    /// The topic's only replica comes back with these batches, one behind the other, as if it had appended them so.
    pub fn crash_and_replace(&self, topic: &str, batches: &[&Batch]) {
        let (broker, mut log, mut offset) = (self.leaders(topic)[0] as usize, Vec::new(), 0_i64);
        for batch in batches {
            // The checksum leaves the offset out.
            log.extend(offset.to_be_bytes().iter().chain(&batch.bytes[size_of::<i64>()..]));
            offset += batch.last_offset() - batch.base_offset() + 1;
        }
        self.broker(broker).kill();
        fs::write(self.first_segment(broker, topic), log).expect("replace a segment");
        self.start_broker(broker);
    }

    fn first_segment(&self, broker: usize, topic: &str) -> PathBuf {
        self.log_dir(broker).join(format!("{topic}-0/00000000000000000000.log"))
    }

    /// The batches on the disk of the partition's leader, in order.
    pub fn batches(&self, topic: &str, partition: usize) -> Vec<Batch> {
        // The log cleaner may replace a file while it is being read.
        let log = eventually(&format!("the segments of {topic}-{partition}"), || {
            let files = self.segment_files(topic, partition)?;
            let log = files.iter().map(fs::read).collect::<io::Result<Vec<_>>>()?.concat();
            let unchanged = files == self.segment_files(topic, partition)?;
            if unchanged { Ok(log) } else { Err(io::Error::other("the segments keep changing")) }
        });
        split_batches(&log)
    }

    /// Each partition's batches, of a topic that is neither compacted nor moved meanwhile.
    pub fn logs(&self, topic: &str) -> impl Iterator<Item = Vec<Batch>> {
        self.leaders(topic).into_iter().enumerate().map(move |(partition, leader)| {
            let files = sorted_logs(&self.log_dir(leader as usize).join(format!("{topic}-{partition}")));
            let log = files.and_then(|files| files.iter().map(fs::read).collect::<io::Result<Vec<_>>>());
            split_batches(&log.expect("read a partition's segments").concat())
        })
    }

    /// The size of one replica of the topic.
    pub fn stored_bytes(&self, topic: &str) -> u64 {
        eventually(&format!("the size of {topic}"), || {
            let mut total = 0;
            for partition in 0..self.partition_count(topic) {
                for file in self.segment_files(topic, partition)? {
                    total += file.metadata()?.len();
                }
            }
            io::Result::Ok(total)
        })
    }

    fn segment_files(&self, topic: &str, partition: usize) -> io::Result<Vec<PathBuf>> {
        let leader = self.leaders(topic).get(partition).and_then(|&leader| usize::try_from(leader).ok());
        let leader = leader.ok_or_else(|| io::Error::other("the partition has no leader"))?;
        sorted_logs(&self.log_dir(leader).join(format!("{topic}-{partition}")))
    }
}

fn sorted_logs(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    if files.iter().any(|file| file.extension().is_some_and(|extension| extension == "swap")) {
        return Err(io::Error::other("the log cleaner is swapping segments"));
    }
    files.retain(|file| file.extension().is_some_and(|extension| extension == "log"));
    files.sort();
    Ok(files)
}

/// Leaves out a last batch that is still being written.
fn split_batches(mut log: &[u8]) -> Vec<Batch> {
    let mut batches = Vec::new();
    while let Some([.., a, b, c, d]) = log.first_chunk::<LOG_OVERHEAD>()
        && let Some((bytes, rest)) = log.split_at_checked(LOG_OVERHEAD + u32::from_be_bytes([*a, *b, *c, *d]) as usize)
    {
        batches.push(Batch { bytes: bytes.to_vec() });
        log = rest;
    }
    batches
}
