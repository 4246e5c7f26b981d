//! Reads the two logs for a [`UncommittedCopies`].

use std::time::Duration;

use tain_kafka::LogReader;
use tain_kafka::settings::Isolation;

use super::compare::UncommittedCopies;
use super::{NotOpened, OpenedPartition};
use crate::copy::batches::{BatchRules, FetchedBatches};
use crate::copy::blockage::Blockage;
use crate::copy::context::CopyContext;
use crate::copy::spawn::off_the_io_threads;
use crate::flow::Side;
use crate::state::map::Route;

/// How long a comparison may go without getting anywhere, as when replicas lag behind the leader.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(200);

/// Moves the progress past the copies that the target already has. In any doubt it stops, and the
/// rest is copied again.
pub async fn compare(
    context: &CopyContext,
    route: &Route,
    opened: OpenedPartition,
    rules: BatchRules,
) -> Result<OpenedPartition, NotOpened> {
    let _turn = context.comparisons.acquire().await;
    let (source_end, source_from) = (opened.bounds.stable, opened.progress.position.offset);
    let target_from = opened.progress.target_offset.unwrap_or_default();
    let mut comparison = UncommittedCopies::new(opened, rules);
    let of_source = context.source.settings().consumer.isolation.unwrap_or(Isolation::ReadCommitted);
    let of_target = if comparison.is_transactional() { Isolation::ReadCommitted } else { Isolation::ReadUncommitted };
    let mut readers = [
        LogReader::new(context.source.clone(), route.source.clone(), source_from, of_source),
        LogReader::new(context.target_reader.clone(), route.target_partition(), target_from, of_target),
    ];
    let (mut doubt, mut idle) = (None, Duration::ZERO);
    while let Some(side) = comparison.wants().filter(|_| doubt.is_none()) {
        let reader = &mut readers[side as usize];
        let from = reader.position();
        match reader.next_batches(POLL).await {
            Ok(reply) if reader.position() > from => {
                idle = Duration::ZERO;
                let step = move || {
                    match side {
                        Side::Source => comparison.on_source(FetchedBatches::new(reply.batches, from, reply.aborted)),
                        Side::Target => comparison.on_target(&reply.batches, reply.aborted),
                    }
                    comparison
                };
                comparison = off_the_io_threads(step).await;
            }
            // On either side a new leader's high watermark may lag behind what its predecessor served.
            Ok(_) => {
                if side == Side::Source && from >= source_end {
                    comparison.on_source_end();
                }
                idle += POLL;
                let why = match side {
                    Side::Source => "the source ends before the copies do",
                    Side::Target => "the target serves no more of its log for now",
                };
                doubt = (idle >= PATIENCE).then(|| why.to_owned());
            }
            // Copying could not go on either, so nothing is gained by giving up.
            Err(error) if error.is_retriable() => return Err(Blockage::from(error).into()),
            Err(error) => doubt = Some(error.to_string()),
        }
    }
    let (partition, records, complete) = (&route.source, comparison.records(), comparison.is_sure());
    let opened = comparison.finish();
    if !complete {
        let (why, from) = (doubt.as_deref().unwrap_or("the records differ"), opened.progress.position.offset);
        tracing::warn!(
            "partition {partition}: records from offset {from} may be repeated, since comparing stopped: {why}"
        );
    } else if records > 0 {
        tracing::info!("partition {partition}: {records} uncommitted records are already on the target");
    }
    Ok(opened)
}
