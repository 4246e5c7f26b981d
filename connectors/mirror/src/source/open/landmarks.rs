//! Finds whether the target has lost copies in an election, even if its log has since grown past them again.
//!
//! Leader epochs settle most cases in one round trip. But a landmark may be of a later epoch than it says, so where its
//! epoch ends before it, only the batch itself tells.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_kafka::batch::Batches;
use tain_kafka::reader::Position;
use tain_kafka::settings::Isolation;
use tain_kafka::{LogReader, Metadata, TopicPartition};

use super::Log;
use crate::offset_map::Landmark;
use crate::source::copy::Blockage;
use crate::source::services::Services;

/// Each read takes a connection, and up to a megabyte.
const READS_AT_ONCE: usize = 16;
const READ_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Sought {
    pub source: TopicPartition,
    /// On the target.
    pub partition: TopicPartition,
    pub log: Log,
    pub landmark: Landmark,
}

/// By source partition, the offset from which the target's log is not the one that was written. Sound ones are left out.
pub(super) async fn cuts(
    services: &Services,
    target: &Metadata,
    mut all: Vec<Sought>,
) -> BTreeMap<TopicPartition, Result<i64, Blockage>> {
    all.retain(|Sought { partition, log, landmark, .. }| {
        let elected = target.partition(partition).is_some_and(|it| it.leader_epoch != landmark.leader_epoch);
        elected && landmark.leader_epoch >= 0 && landmark.offset >= log.start
    });
    // Several routes may share a partition, and the lowest epoch errs towards reading.
    all.sort_by_key(|sought| -sought.landmark.leader_epoch);
    let epochs = all.iter().map(|sought| (sought.partition.clone(), sought.landmark.leader_epoch)).collect();
    let ends = services.target.epoch_ends(&epochs).await;

    let checks = all.into_iter().map(|sought| {
        let (epoch, end) = (epochs[&sought.partition], ends[&sought.partition].clone());
        async move {
            let cut = async { cut(services, &sought, epoch, end?).await }.await;
            Some((sought.source, cut.transpose()?))
        }
    });
    let cuts: Vec<_> = stream::iter(Vec::from_iter(checks)).buffer_unordered(READS_AT_ONCE).collect().await;
    cuts.into_iter().flatten().collect()
}

/// `end` is the log's answer for `epoch`.
async fn cut(services: &Services, sought: &Sought, epoch: i32, end: Option<Position>) -> Result<Option<i64>, Blockage> {
    let Sought { partition, log, landmark, .. } = sought;
    if end.is_some_and(|end| end.epoch == epoch && end.offset > landmark.offset) || holds(services, sought).await? {
        return Ok(None);
    }
    Ok(Some(match end {
        Some(end) if end.epoch == epoch => end.offset,
        // This leader never saw our epoch, and its own last one may end in records that no other replica had (KIP-279).
        Some(end) if end.epoch > 0 => {
            let earlier = BTreeMap::from([(partition.clone(), end.epoch - 1)]);
            let start = services.target.epoch_ends(&earlier).await.remove(partition).transpose()?.flatten();
            start.map_or(log.start, |start| start.offset.min(landmark.offset))
        }
        _ => log.start,
    }))
}

async fn holds(services: &Services, Sought { partition, log, landmark, .. }: &Sought) -> Result<bool, Blockage> {
    if landmark.offset >= log.end {
        return Ok(false);
    }
    let client = services.target_reader.clone();
    let mut reader = LogReader::new(client, partition.clone(), landmark.offset, Isolation::ReadUncommitted);
    match reader.next_batches(READ_WAIT).await {
        Ok(reply) if reply.batches.is_empty() && reply.bounds.end <= landmark.offset => {
            Err(Blockage::new("target_unavailable", format!("the replicas of {partition} lag behind its leader")))
        }
        Ok(reply) => {
            Ok(Batches::new(&reply.batches).next().is_some_and(|it| it.is_ok_and(|it| landmark.is(&it.header))))
        }
        // Without the right to look, what followed the election is copied again.
        Err(error) if error.code().is_some_and(|code| code.is_authorization()) => Ok(false),
        Err(error) => Err(error.into()),
    }
}
