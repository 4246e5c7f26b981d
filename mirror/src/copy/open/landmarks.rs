//! Finds whether the target has lost copies in an election, even if its log has since grown past them again.
//!
//! Leader epochs settle most cases in one round trip. But a landmark may be of a later epoch than it says, so where its
//! epoch ends before it, only the batch itself tells. A landmark also trails the copies while an election may lie between
//! them, so the first copy in each later epoch is looked at too.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_connector::problems::ProblemKind;
use tain_kafka::batch::{Batches, Header};
use tain_kafka::reader::Position;
use tain_kafka::settings::Isolation;
use tain_kafka::{LogReader, Metadata, TopicPartition};

use super::validate::LeaderLog;
use crate::copy::blockage::Blockage;
use crate::copy::context::CopyContext;
use crate::state::map::{Landmark, LastWrite, Runs};

/// Each read takes a connection, and up to a megabyte.
const READS_AT_ONCE: usize = 16;
const READ_WAIT: Duration = Duration::from_secs(1);

pub(super) struct LandmarkCheck {
    pub source: TopicPartition,
    /// On the target.
    pub partition: TopicPartition,
    pub log: LeaderLog,
    pub landmark: Landmark,
    /// The target offsets of the committed copies from the landmark on, rising.
    pub copies: Vec<Range<i64>>,
    pub last_write: Option<LastWrite>,
}

/// `until` is the target offset that is stored with the landmark.
pub(super) fn copies_from(landmark: Landmark, runs: &Runs, until: Option<i64>) -> Vec<Range<i64>> {
    let runs = runs.translate_back(landmark.offset).into_iter().flat_map(|original| runs.copied_from(original.offset));
    let copies = runs.map(|run| run.target.max(landmark.offset)..run.target_end().min(until.unwrap_or(0)));
    copies.filter(|copies| !copies.is_empty()).collect()
}

impl LandmarkCheck {
    fn first_copy_from(&self, offset: i64) -> Option<i64> {
        self.copies.iter().find(|copies| copies.end > offset).map(|copies| copies.start.max(offset))
    }

    /// Whether the batch that a read at `copy` brings is not that copy's. It may be a later write of ours.
    fn has_replaced(&self, batch: &Header, copy: i64) -> bool {
        let is_ours = match self.last_write.filter(|last| last.producer_id == batch.producer.id) {
            Some(last) => (batch.producer.epoch, batch.sequence) <= (last.producer_epoch, last.last_sequence),
            None => batch.producer.id == self.landmark.producer_id,
        };
        // Where compaction has been, a later batch comes, which says nothing.
        batch.base_offset <= copy && (!is_ours || batch.is_control())
    }
}

/// By source partition, the offset from which the target's log is not the one that was written. Sound ones are left out.
pub(super) async fn cuts(
    context: &CopyContext,
    target: &Metadata,
    mut all: Vec<LandmarkCheck>,
) -> BTreeMap<TopicPartition, Result<i64, Blockage>> {
    all.retain(|LandmarkCheck { partition, log, landmark, .. }| {
        let elected = target.partition(partition).is_some_and(|it| it.leader_epoch != landmark.leader_epoch);
        elected && landmark.leader_epoch >= 0 && landmark.offset >= log.start
    });
    // Several routes may share a partition, and the lowest epoch errs towards reading.
    all.sort_by_key(|sought| -sought.landmark.leader_epoch);
    let epochs = all.iter().map(|sought| (sought.partition.clone(), sought.landmark.leader_epoch)).collect();
    let ends = context.target.epoch_ends(&epochs).await;

    let checks = all.into_iter().map(|sought| {
        let (epoch, end) = (epochs[&sought.partition], ends[&sought.partition].clone());
        async move {
            let cut = async { cut(context, &sought, epoch, end?).await }.await;
            Some((sought.source, cut.transpose()?))
        }
    });
    let cuts: Vec<_> = stream::iter(Vec::from_iter(checks)).buffer_unordered(READS_AT_ONCE).collect().await;
    cuts.into_iter().flatten().collect()
}

/// `end` is the log's answer for `epoch`.
async fn cut(
    context: &CopyContext,
    sought: &LandmarkCheck,
    epoch: i32,
    end: Option<Position>,
) -> Result<Option<i64>, Blockage> {
    let LandmarkCheck { partition, log, landmark, .. } = sought;
    if end.is_some_and(|end| end.epoch == epoch && end.offset > landmark.offset) || holds(context, sought).await? {
        return cut_behind_landmark(context, sought, end).await;
    }
    Ok(Some(match end {
        Some(end) if end.epoch == epoch => end.offset,
        // This leader never saw our epoch, and its own last one may end in records that no other replica had (KIP-279).
        Some(end) if end.epoch > 0 => {
            let earlier = BTreeMap::from([(partition.clone(), end.epoch - 1)]);
            let start = context.target.epoch_ends(&earlier).await.remove(partition).transpose()?.flatten();
            start.map_or(log.start, |start| start.offset.min(landmark.offset))
        }
        // One topic's epochs only rise, so this leader is out of date.
        None if log.id.is_some() => {
            let cause = format!("the leader of {partition} has not heard of leader epoch {epoch}, which has copies");
            let remedy = "this ends once that broker reaches its controller; if the target was restored, reset the \
                          connector's offsets";
            return Err(Blockage::new(ProblemKind::TargetUnavailable, cause).remedy(remedy));
        }
        _ => log.start,
    }))
}

/// For a landmark that stands, and whose epoch ends at `end`.
async fn cut_behind_landmark(
    context: &CopyContext,
    sought: &LandmarkCheck,
    end: Option<Position>,
) -> Result<Option<i64>, Blockage> {
    let cut = cut_at_an_epoch(context, sought, end).await?;
    // A leader that missed an epoch may have records of its own where that one's copies were (KIP-279).
    let bound = cut.unwrap_or(i64::MAX).min(sought.log.end);
    let Some(last) = sought.copies.iter().skip(1).rfind(|copies| copies.start < bound) else { return Ok(cut) };
    let copy = last.end.min(bound) - 1;
    let is_lost = batch_at(context, sought, copy).await?.is_some_and(|batch| sought.has_replaced(&batch, copy));
    Ok(if is_lost { Some(sought.copies[0].end) } else { cut })
}

/// A copy past an epoch's `end` was either written in a later epoch, or lost with the rest of that one.
async fn cut_at_an_epoch(
    context: &CopyContext,
    sought: &LandmarkCheck,
    mut end: Option<Position>,
) -> Result<Option<i64>, Blockage> {
    while let Some((ended, copy)) = end.and_then(|end| Some((end, sought.first_copy_from(end.offset)?))) {
        if copy >= sought.log.end {
            return Ok(Some(ended.offset));
        }
        let Some(batch) = batch_at(context, sought, copy).await?.filter(|it| !sought.has_replaced(it, copy)) else {
            return Ok(Some(ended.offset));
        };
        let later = BTreeMap::from([(sought.partition.clone(), batch.leader_epoch)]);
        let answer = context.target.epoch_ends(&later).await.remove(&sought.partition).transpose()?.flatten();
        end = answer.filter(|later| later.offset > copy);
    }
    Ok(None)
}

async fn holds(context: &CopyContext, sought: &LandmarkCheck) -> Result<bool, Blockage> {
    let LandmarkCheck { log, landmark, .. } = sought;
    Ok(landmark.offset < log.end
        && batch_at(context, sought, landmark.offset).await?.is_some_and(|it| landmark.is(&it)))
}

/// `None` without the right to look. What followed the election is then copied again.
async fn batch_at(
    context: &CopyContext,
    LandmarkCheck { partition, .. }: &LandmarkCheck,
    offset: i64,
) -> Result<Option<Header>, Blockage> {
    let mut reader =
        LogReader::new(context.target_reader.clone(), partition.clone(), offset, Isolation::ReadUncommitted);
    let reply = match reader.next_batches(READ_WAIT).await {
        Err(error) if error.code().is_some_and(|code| code.is_authorization()) => return Ok(None),
        outcome => outcome?,
    };
    match Batches::new(&reply.batches).next() {
        Some(Ok(batch)) => Ok(Some(batch.header)),
        Some(Err(error)) => Err(context.target_reader.damaged(partition, offset, &error).into()),
        None => Err(Blockage::new(
            ProblemKind::TargetUnavailable,
            format!("the replicas of {partition} lag behind its leader"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use tain_kafka::batch::{BatchBuilder, Codec, Producer};

    use super::*;
    use crate::state::map::Run;

    #[test]
    fn a_copy_behind_the_landmark_is_told_from_a_batch_that_took_its_offset() {
        let mut runs = Runs::default();
        runs.copy(Run { scanned_from: 0, source: 0, target: 200, len: 21 });
        runs.copy(Run { scanned_from: 21, source: 21, target: 223, len: 40 });
        let landmark = Landmark { offset: 220, leader_epoch: 0, producer_id: 7, producer_epoch: 1, sequence: 20 };
        let last_write = Some(LastWrite { producer_id: 7, producer_epoch: 1, last_sequence: 50 });
        let (partition, log) = (TopicPartition::new("t", 0), LeaderLog { id: None, start: 0, end: 300 });
        let copies = copies_from(landmark, &runs, Some(253));
        let sought = LandmarkCheck { source: partition.clone(), partition, log, landmark, copies, last_write };
        assert_eq!([221, 230, 253].map(|end| sought.first_copy_from(end)), [Some(223), Some(230), None]);

        let mut builder = BatchBuilder::default();
        builder.push_fields(0, None, None, std::iter::empty());
        let batch = builder.build(Codec::None, None).unwrap();
        let is_committed =
            |id, epoch, sequence| !sought.has_replaced(&batch.header(Producer { id, epoch }, sequence), 223);
        assert!(is_committed(7, 1, 21) && is_committed(7, 0, 90));
        assert!(!is_committed(8, 1, 21) && !is_committed(7, 1, 51) && !is_committed(7, 2, 0));
    }
}
