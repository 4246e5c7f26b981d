//! Places a commit that lies past the stored map of a route that keeps its offsets. A worker that died has copied further
//! than it stored, and there the commit needs no map.

use std::collections::BTreeMap;
use std::ops::Range;

use futures::{StreamExt, stream};
use tain_kafka::batch::Batches;
use tain_kafka::{Client, Error, TopicPartition};

use super::Positions;
use crate::groups::context::GroupContext;
use crate::state::map::{Inexact, Route};

const SEARCHES_AT_ONCE: usize = 16;

/// A position whose copies cannot be read stays as it is: too low, and marked so.
pub(super) async fn follow_copies(context: &GroupContext, positions: &mut Positions) {
    let mut behind = Vec::new();
    for position in positions.values_mut().flatten() {
        let Some(translated) = position.translated.as_mut().ok().filter(|it| it.inexact == Some(Inexact::PastMap))
        else {
            continue;
        };
        let (state, route) = (
            context.map.state(),
            Route { source: position.source.clone(), target: translated.partition.topic.clone() },
        );
        let kept = state.map(&route).filter(|map| map.kept_offsets.is_some()).and_then(|map| map.runs.last());
        if let Some((_, claim)) = kept.filter(|last| last.source_end() == translated.offset).zip(state.claim(&route)) {
            behind.push((translated, position.commit.offset, claim.producer_id));
        }
    }
    let tails =
        BTreeMap::from_iter(behind.iter().map(|(it, _, producer)| (it.partition.clone(), (it.offset, *producer))));
    let logs = &context.target.log_ranges(&Vec::from_iter(tails.keys().cloned())).await;
    let search = |(partition, (from, producer)): (TopicPartition, (i64, i64))| async move {
        let end =
            async { end_of_own(&context.target, &partition, from..logs[&partition].clone()?.end, producer).await }
                .await;
        end.inspect_err(|error| tracing::warn!("cannot tell how far {partition} was copied: {error}"))
            .ok()
            .map(|end| (partition, end))
    };
    let ends: Vec<_> = stream::iter(tails).map(search).buffer_unordered(SEARCHES_AT_ONCE).collect().await;
    let ends = BTreeMap::from_iter(ends.into_iter().flatten());
    for (translated, commit, _) in behind {
        if let Some(&end) = ends.get(&translated.partition).filter(|end| **end > translated.offset) {
            (translated.offset, translated.map_end) = (commit.min(end), Some(end));
            translated.inexact = (commit > end).then_some(Inexact::AheadOfCopy);
        }
    }
}

/// Where the batches of `producer` end, with which `offsets` begin. Others write only behind them, or the partition blocks.
async fn end_of_own(
    target: &Client,
    partition: &TopicPartition,
    mut offsets: Range<i64>,
    producer: i64,
) -> Result<i64, Error> {
    let mut first_looks = [offsets.start, offsets.end - 1].into_iter();
    while !offsets.is_empty() {
        let offset = first_looks.next().unwrap_or(offsets.start.midpoint(offsets.end - 1));
        let reply = target.fetch_batches(&[(partition.clone(), offset)].into()).await.remove(partition).transpose()?;
        let batch = reply.and_then(|reply| Some(Batches::new(&reply.batches).next()?.ok()?.header));
        match batch.filter(|header| header.producer.id == producer) {
            Some(own) => offsets.start = own.end_offset().clamp(offset + 1, offsets.end),
            None => offsets.end = offset,
        }
    }
    Ok(offsets.start)
}
