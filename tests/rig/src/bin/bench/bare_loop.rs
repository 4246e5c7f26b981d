//! The ceiling: one blocking thread that fetches batches, checks and redoes each CRC, and produces them.
//! It has no recovery and no bookkeeping.

use anyhow::{Result, ensure};
use bytes::Buf;
use clap::Args;

use crate::wire::{ATTRIBUTES_AT, CRC_AT, Connection, LAST_OFFSET_DELTA_AT, LENGTH_AT, crc, reset_position, seal};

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
    ensure!(batch[CRC_AT..ATTRIBUTES_AT] == crc(batch), "the batch at offset {offset} is corrupt");
    *offset = (&batch[..]).get_i64() + i64::from((&batch[LAST_OFFSET_DELTA_AT..]).get_i32()) + 1;

    reset_position(batch);
    seal(batch, -1, -1, -1);
    Ok(Some(batch))
}
