//! Finds where the source's log parts from the one that was copied, when its leader lacks the stored epoch.
//!
//! A replica learns epochs from the batches that it fetches. So it lacks one that it missed before an unclean election,
//! and also one whose batches were all compacted away before it was built. Asked for either, it gives the epoch before
//! and the first offset of the epoch after. Only its records tell the two apart: after compaction it has none from where
//! the logs last agree up to the position.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_connector::problems::ProblemKind;
use tain_kafka::batch::Batches;
use tain_kafka::reader::Position;
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, LogReader, TopicPartition};

use crate::copy::blockage::Blockage;
use crate::state::map::EpochStart;

/// Each read takes a connection, and up to a megabyte.
const READS_AT_ONCE: usize = 16;
const READ_WAIT: Duration = Duration::from_secs(1);

/// A position whose epoch the leader lacks.
pub(super) struct MissingEpoch {
    pub partition: TopicPartition,
    pub position: Position,
    /// What the leader gave as that epoch's end.
    pub answer: Position,
    /// Of the records that were copied, rising.
    pub epochs: Vec<EpochStart>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Agreement {
    /// Both logs are the same before this offset.
    Until(i64),
    /// The leader's epoch is new to us, so it must be asked for this earlier one (KIP-279).
    Ask(i32),
    Unknown,
}

/// For each, where the position's epoch is to be taken to end, or `None` if nothing before the position has changed.
/// Where the logs part before the earliest epoch that is known, the leader's answer stays as it is.
pub(super) async fn ends(
    source: &Client,
    all: Vec<MissingEpoch>,
) -> BTreeMap<TopicPartition, Result<Option<Position>, Blockage>> {
    let ends = all.into_iter().map(|missing| async move {
        let end = end(source, &missing).await;
        (missing.partition, end)
    });
    stream::iter(Vec::from_iter(ends)).buffer_unordered(READS_AT_ONCE).collect().await
}

async fn end(source: &Client, missing: &MissingEpoch) -> Result<Option<Position>, Blockage> {
    let MissingEpoch { partition, position, answer, epochs } = missing;
    let mut latest = *answer;
    let parting = loop {
        let earlier = match agreement(epochs, latest) {
            Agreement::Until(offset) => break offset.min(position.offset),
            Agreement::Ask(epoch) => BTreeMap::from([(partition.clone(), epoch)]),
            Agreement::Unknown => return Ok(Some(*answer)),
        };
        match source.epoch_ends(&earlier).await.remove(partition).transpose()?.flatten() {
            Some(end) if end.epoch < latest.epoch => latest = end,
            _ => return Ok(Some(*answer)),
        }
    };
    let is_intact = answer.offset >= position.offset && !has_batch(source, partition, parting, position.offset).await?;
    Ok((!is_intact).then_some(Position { offset: parting, epoch: position.epoch }))
}

/// `end` is where one of the leader's epochs ends.
pub fn agreement(epochs: &[EpochStart], end: Position) -> Agreement {
    let (earlier, later) = epochs.split_at(epochs.partition_point(|EpochStart(epoch, _)| *epoch <= end.epoch));
    match (earlier.last(), later.first()) {
        (Some(&EpochStart(epoch, _)), Some(&EpochStart(_, next))) if epoch == end.epoch => {
            Agreement::Until(next.min(end.offset))
        }
        (Some(&EpochStart(epoch, _)), Some(_)) => Agreement::Ask(epoch),
        _ => Agreement::Unknown,
    }
}

async fn has_batch(source: &Client, partition: &TopicPartition, from: i64, to: i64) -> Result<bool, Blockage> {
    let mut reader = LogReader::new(source.clone(), partition.clone(), from, Isolation::ReadUncommitted);
    let reply = reader.next_batches(READ_WAIT).await?;
    match Batches::new(&reply.batches).next() {
        Some(Ok(batch)) => Ok(batch.header.base_offset < to),
        Some(Err(error)) => Err(Blockage::corrupt(from, &error)),
        None if reply.bounds.start >= to => Ok(false),
        None => Err(Blockage::new(
            ProblemKind::SourceUnavailable,
            format!("its leader serves no record from offset {from} yet"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logs_agree_up_to_the_earlier_end_of_the_last_epoch_that_both_have() {
        let copied = [EpochStart(2, 0), EpochStart(5, 40), EpochStart(7, 90)];
        let told = |epoch, offset| agreement(&copied, Position { offset, epoch });
        assert_eq!([told(5, 120), told(5, 70), told(2, 120)], [90, 70, 40].map(Agreement::Until));
        assert_eq!([told(6, 120), told(3, 50)], [5, 2].map(Agreement::Ask));
        assert_eq!([told(1, 120), agreement(&[], Position { offset: 9, epoch: 1 })], [const { Agreement::Unknown }; 2]);
    }
}
