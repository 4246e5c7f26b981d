//! Finds whether the target has lost copies in an election, even if its log has since grown past them again.
//!
//! Leader epochs settle most cases in one round trip. But a landmark may be of a later epoch than it says, and it trails
//! the copies while an election may lie between them. Then only the batches themselves tell.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_connector::problems::ProblemKind;
use tain_kafka::batch::Batches;
use tain_kafka::reader::Position;
use tain_kafka::settings::Isolation;
use tain_kafka::{LogReader, Metadata, TopicPartition};

use super::recent_copies::{Finding, RecentCopies};
use super::validate::LeaderLog;
use crate::copy::blockage::Blockage;
use crate::copy::context::CopyContext;
use crate::state::map::Landmark;

/// Each read takes a connection, and up to a megabyte.
const READS_AT_ONCE: usize = 16;
const READ_WAIT: Duration = Duration::from_secs(1);
/// A landmark of a later epoch than it says was written to a broker that lost its lead and regained it. So this many
/// elections cannot have brought a leader that lacks it, and yet has the stated epoch as far as its offset.
const ELECTIONS_THAT_EPOCHS_SETTLE: i32 = 2;

pub(super) struct LandmarkCheck {
    pub source: TopicPartition,
    /// On the target.
    pub partition: TopicPartition,
    pub log: LeaderLog,
    pub copies: RecentCopies,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Survivors {
    /// The offset from which the target's log may not be the one that was written.
    pub cut: Option<i64>,
    /// A batch that was seen to stand, with every copy before it.
    pub landmark: Option<Landmark>,
}

/// By source partition. Those that have had no election are left out.
pub(super) async fn check(
    context: &CopyContext,
    target: &Metadata,
    mut all: Vec<LandmarkCheck>,
) -> BTreeMap<TopicPartition, Result<Survivors, Blockage>> {
    let current = |sought: &LandmarkCheck| target.partition(&sought.partition).map(|it| it.leader_epoch);
    all.retain(|sought| {
        let Landmark { offset, leader_epoch, .. } = sought.copies.landmark;
        current(sought).is_some_and(|it| it != leader_epoch) && leader_epoch >= 0 && offset >= sought.log.start
    });
    // Several routes may share a partition, and the lowest epoch errs towards reading.
    all.sort_by_key(|sought| -sought.copies.landmark.leader_epoch);
    let epochs = all.iter().map(|sought| (sought.partition.clone(), sought.copies.landmark.leader_epoch)).collect();
    let ends = context.target.epoch_ends(&epochs).await;

    let checks = all.into_iter().map(|sought| {
        let (epoch, end) = (epochs[&sought.partition], ends[&sought.partition].clone());
        let elections = current(&sought).map_or(i32::MAX, |current| current - epoch);
        async move {
            let found = async { survivors(context, &sought, epoch, end?, elections).await }.await;
            (sought.source, found)
        }
    });
    stream::iter(Vec::from_iter(checks)).buffer_unordered(READS_AT_ONCE).collect().await
}

/// `end` is the log's answer for `epoch`.
async fn survivors(
    context: &CopyContext,
    sought: &LandmarkCheck,
    epoch: i32,
    end: Option<Position>,
    elections: i32,
) -> Result<Survivors, Blockage> {
    let copies = &sought.copies;
    let past_landmark = end.filter(|end| end.epoch == epoch && end.offset > copies.landmark.offset);
    let cut_by_epoch = past_landmark.map(|end| copies.first_from(end.offset).map(|_| end.offset));
    if cut_by_epoch == Some(None) && copies.are_adjacent() && elections <= ELECTIONS_THAT_EPOCHS_SETTLE {
        return Ok(Survivors::default());
    }
    let cut = match (scan(context, sought).await?, cut_by_epoch) {
        (Some(Finding::Standing { newest, cut }), _) => return Ok(Survivors { cut, landmark: Some(newest) }),
        (Some(Finding::LandmarkCompacted), Some(_)) => None,
        (None, Some(cut)) => cut,
        _ => Some(cut_before_landmark(context, sought, epoch, end).await?),
    };
    Ok(Survivors { cut, landmark: None })
}

async fn cut_before_landmark(
    context: &CopyContext,
    LandmarkCheck { partition, log, copies, .. }: &LandmarkCheck,
    epoch: i32,
    end: Option<Position>,
) -> Result<i64, Blockage> {
    let cut = match end {
        Some(end) if end.epoch == epoch => end.offset,
        // This leader never saw our epoch, and its own last one may end in records that no other replica had (KIP-279).
        Some(end) if end.epoch > 0 => {
            let earlier = BTreeMap::from([(partition.clone(), end.epoch - 1)]);
            let start = context.target.epoch_ends(&earlier).await.remove(partition).transpose()?.flatten();
            start.map_or(log.start, |start| start.offset)
        }
        // One topic's epochs only rise, so this leader is out of date.
        None if log.id.is_some() => {
            let cause = format!("the leader of {partition} has not heard of leader epoch {epoch}, which has copies");
            let remedy = "this ends once that broker reaches its controller; if the target was restored, reset the \
                          connector's offsets";
            return Err(Blockage::new(ProblemKind::TargetUnavailable, cause).remedy(remedy));
        }
        _ => log.start,
    };
    Ok(cut.min(copies.landmark.offset))
}

/// `None` without the right to look. What followed the election is then copied again.
async fn scan(
    context: &CopyContext,
    LandmarkCheck { partition, log, copies, .. }: &LandmarkCheck,
) -> Result<Option<Finding>, Blockage> {
    let client = &context.target_reader;
    let read_from = |offset| LogReader::new(client.clone(), partition.clone(), offset, Isolation::ReadUncommitted);
    let (mut scan, mut reader) = (copies.scan(), read_from(copies.landmark.offset));
    while let Some(offset) = scan.wants() {
        if offset >= log.end {
            scan.on_end();
            break;
        }
        if offset != reader.position() {
            reader = read_from(offset);
        }
        let reply = match reader.next_batches(READ_WAIT).await {
            Err(error) if error.code().is_some_and(|code| code.is_authorization()) => return Ok(None),
            outcome => outcome?,
        };
        for batch in Batches::new(&reply.batches) {
            scan.on_batch(&batch.map_err(|error| client.damaged(partition, offset, &error))?.header);
        }
        if scan.wants() == Some(offset) {
            let cause = format!("the leader of {partition} does not serve offset {offset} yet");
            return Err(Blockage::new(ProblemKind::TargetUnavailable, cause));
        }
    }
    Ok(Some(scan.finish()))
}
