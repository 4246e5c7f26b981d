//! Places in a log, and its ends.

use crate::batch::{Batch, Batches};
use crate::settings::Isolation;

/// A place in a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The next offset to read.
    pub offset: i64,
    /// The leader epoch of what came before it, or -1. It lets a broker tell that its log
    /// no longer holds what we read (KIP-320).
    pub epoch: i32,
}

impl Position {
    pub fn at(offset: i64) -> Self {
        Self { offset, epoch: -1 }
    }

    /// Where to go on after `batches`, fetched from here. A damaged one is not passed.
    pub(crate) fn after(self, batches: &[u8]) -> Self {
        self.after_batch(last_batch(batches))
    }

    pub(super) fn after_batch(self, last: Option<Batch<'_>>) -> Self {
        (last.map(|batch| batch.header).filter(|header| header.end_offset() > self.offset))
            .map_or(self, |header| Self { offset: header.end_offset(), epoch: header.leader_epoch })
    }
}

pub(super) fn last_batch(batches: &[u8]) -> Option<Batch<'_>> {
    Batches::warmed(batches).map_while(Result::ok).last()
}

/// How far a partition's log reached when a broker last said.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogBounds {
    pub start: i64,
    /// The first offset of the oldest open transaction, or else the high watermark.
    pub stable: i64,
    pub end: i64,
}

impl LogBounds {
    /// How far a reader can get.
    pub fn readable_end(&self, isolation: Isolation) -> i64 {
        if isolation == Isolation::ReadCommitted { self.stable } else { self.end }
    }
}
