//! Hides what a `read_committed` consumer does not see.

use std::collections::HashSet;

use crate::batch::{Batch, BatchError};

/// The type in the key of a control record that aborts a transaction.
const ABORT_MARKER: [u8; 2] = [0, 0];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AbortedTransaction {
    pub first_offset: i64,
    pub producer_id: i64,
}

/// Judges the batches of one fetch reply, in order. A reply lists every aborted transaction that
/// overlaps it, so nothing carries over to the next.
#[derive(Clone, Debug, Default)]
pub struct Visibility {
    /// Latest first.
    ahead: Vec<AbortedTransaction>,
    aborting: HashSet<i64>,
}

impl Visibility {
    pub fn new(mut aborted: Vec<AbortedTransaction>) -> Self {
        aborted.sort_unstable_by(|a, b| b.cmp(a));
        Self { ahead: aborted, aborting: HashSet::new() }
    }

    /// Whether `batch` holds records for a consumer: it is neither a marker, nor aborted, nor empty.
    pub fn shows(&mut self, batch: &Batch<'_>) -> Result<bool, BatchError> {
        let header = &batch.header;
        while let Some(begun) = self.ahead.pop_if(|aborted| aborted.first_offset < header.end_offset()) {
            self.aborting.insert(begun.producer_id);
        }
        let aborting = header.is_transactional() && self.aborting.contains(&header.producer.id);
        if aborting && header.is_control() && is_abort_marker(batch)? {
            self.aborting.remove(&header.producer.id);
        }
        Ok(!aborting && !header.is_control() && header.count > 0)
    }
}

/// Of a control batch.
pub fn is_abort_marker(batch: &Batch<'_>) -> Result<bool, BatchError> {
    let mut scratch = Vec::new();
    let Some(record) = batch.open(&mut scratch)?.next().transpose()? else { return Ok(false) };
    Ok(record.fields()?.key.and_then(|key| key.get(2..4)) == Some(&ABORT_MARKER[..]))
}
