//! The ceiling: one blocking thread that fetches batches, checks and redoes each CRC, and produces them.
//! It has no recovery and no bookkeeping.

use anyhow::{Result, ensure};
use bytes::Buf;
use clap::Args;
use crc_fast::{CrcAlgorithm, checksum};

use crate::wire::{Connection, reset_position};

const LENGTH_AT: usize = 8;
const CRC_AT: usize = 17;
const CHECKED_FROM: usize = 21;
const LAST_OFFSET_DELTA_AT: usize = 23;
const PRODUCER_AT: usize = 43;
const PRODUCER_SIZE: usize = 8 + 2 + 4;

#[derive(Args)]
pub struct Options {
    source: String,
    topic: String,
    target: String,
    copy: String,
    partitions: usize,
}

pub fn run(options: &Options) -> Result<()> {
    let mut source = Connection::open(&options.source, &options.topic)?;
    let mut target = Connection::open(&options.target, &options.copy)?;
    let mut offsets = vec![0; options.partitions];
    loop {
        let mut logs = source.fetch(&offsets)?;
        // A broker takes one batch per partition in each request.
        loop {
            let next = logs.iter_mut().zip(&mut offsets).map(|(log, offset)| take_batch(log, offset));
            let batches = next.collect::<Result<Vec<_>>>()?;
            if batches.iter().all(Option::is_none) {
                break;
            }
            target.produce(&batches)?;
        }
    }
}

/// Takes the first whole batch off `log`, makes it ready to produce, and moves `offset` past it.
fn take_batch<'a>(log: &mut &'a mut [u8], offset: &mut i64) -> Result<Option<&'a [u8]>> {
    let length = log.get(LENGTH_AT..).and_then(|mut rest| rest.try_get_u32().ok());
    let Some(batch) = length.and_then(|length| log.split_off_mut(..LENGTH_AT + 4 + length as usize)) else {
        return Ok(None);
    };
    let crc = |batch: &[u8]| (checksum(CrcAlgorithm::Crc32Iscsi, &batch[CHECKED_FROM..]) as u32).to_be_bytes();
    ensure!(batch[CRC_AT..CHECKED_FROM] == crc(batch), "the batch at offset {offset} is corrupt");
    *offset = (&batch[..]).get_i64() + i64::from((&batch[LAST_OFFSET_DELTA_AT..]).get_i32()) + 1;

    reset_position(batch);
    batch[PRODUCER_AT..][..PRODUCER_SIZE].fill(0xff);
    let new_crc = crc(batch);
    batch[CRC_AT..CHECKED_FROM].copy_from_slice(&new_crc);
    Ok(Some(batch))
}
