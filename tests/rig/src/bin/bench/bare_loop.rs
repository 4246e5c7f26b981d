//! The ceiling: one blocking thread that fetches batches, checks and redoes each CRC, and produces them.
//! It has no recovery and no bookkeeping.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Buf;
use clap::Args;

use crate::wire::{ATTRIBUTES_AT, CRC_AT, Connection, LAST_OFFSET_DELTA_AT, LENGTH_AT, crc, reset_position, seal};

/// After a reply this small, the next fetch waits as Tain's does by default.
const SMALL_REPLY_BYTES: usize = 256 << 10;
const LINGER: Duration = Duration::from_millis(5);

#[derive(Args)]
pub struct Options {
    source: String,
    topic: String,
    target: String,
    copy: String,
    partitions: usize,
    #[arg(long)]
    tls: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let mut source = Connection::open_with(&options.source, &options.topic, options.tls)?;
    let mut target = Connection::open_with(&options.target, &options.copy, options.tls)?;
    let mut offsets = vec![0; options.partitions];
    let mut moved = Vec::from_iter(offsets.iter().copied().enumerate());
    loop {
        let began = Instant::now();
        let mut logs = source.fetch(&moved)?;
        let is_small = logs.iter().map(|(_, log)| log.len()).sum::<usize>() < SMALL_REPLY_BYTES;
        // A broker takes one batch per partition in each request.
        loop {
            let mut batches = Vec::new();
            for (partition, log) in &mut logs {
                batches.extend(take_batch(log, &mut offsets[*partition])?.map(|batch| (*partition, batch)));
            }
            if batches.is_empty() {
                break;
            }
            target.produce(batches)?;
        }
        moved = logs.iter().map(|(partition, _)| (*partition, offsets[*partition])).collect();
        if is_small {
            thread::sleep(LINGER.saturating_sub(began.elapsed()));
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
