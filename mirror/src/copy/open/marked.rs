//! Holds back the partitions that are paused or under a failover mark, and watches the marked ones for a producer that was left behind.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use tain_kafka::admin::OffsetAt;
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, TopicPartition};
use tokio::time::timeout;

use super::{NotOpened, OpenRequest, OpenResults};
use crate::copy::blockage::Blockage;
use crate::copy::context::CopyContext;
use crate::state::origins::Scan;

/// After a failover the source is often dead, and the mark has to be reported all the same.
const GLANCE: Duration = Duration::from_secs(2);
/// A sample of the growth is enough, since a producer that goes on writing shows in a later one.
const NEWEST_OFFSETS: i64 = 1000;
const SCANS_AT_ONCE: usize = 8;
/// A producer that has been quiet for this long counts as moved.
const QUIET: Duration = Duration::from_secs(300);

/// What is known of a source partition since it was first seen under the mark.
#[derive(Clone, Copy, Debug, Default)]
pub struct SourceGrowth {
    end: Option<i64>,
    /// When it was last found to have gained a record that is no mirror's copy.
    written_at: Option<Instant>,
}

impl SourceGrowth {
    pub fn has_producer(&self, now: Instant) -> bool {
        self.written_at.is_some_and(|at| now.saturating_duration_since(at) < QUIET)
    }
}

pub async fn hold(context: &CopyContext, requests: &mut Vec<OpenRequest>, round: &mut OpenResults) {
    round.sift(requests, |request| {
        let (state, topic) = (context.map.state(), &request.route.source.topic);
        if state.is_paused(topic) && !state.holds_copying(topic) { Err(Blockage::paused().into()) } else { Ok(()) }
    });
    let marked = requests.iter().filter(|request| context.map.state().holds_copying(&request.route.source.topic));
    let mut watches: BTreeMap<_, _> = marked.map(|request| (request.route.source.clone(), request.growth)).collect();
    if watches.is_empty() {
        return;
    }
    if timeout(GLANCE, look(context, &mut watches)).await.is_err() {
        tracing::debug!("the source was too slow to show which failed-over partitions still grow");
    }
    round.sift(requests, |request| watches.get(&request.route.source).map_or(Ok(()), |it| Err(NotOpened::Marked(*it))));
}

/// A watch stays as it was wherever the source does not answer.
async fn look(context: &CopyContext, watches: &mut BTreeMap<TopicPartition, SourceGrowth>) {
    // Heartbeats go on after a failover.
    let is_watched = |partition: &&TopicPartition| !context.settings.flow.policy.is_heartbeats(&partition.topic);
    let watched: Vec<_> = watches.keys().filter(is_watched).cloned().collect();
    let ends = context.source.list_offsets(&watched, OffsetAt::Latest, Isolation::ReadCommitted).await;
    let mut grown = Vec::new();
    for (partition, watch) in watches.iter_mut() {
        let Some(end) = ends.get(partition).and_then(|end| Some(end.as_ref().ok()?.offset)) else { continue };
        match watch.end.filter(|seen| *seen < end) {
            Some(seen) => grown.push((partition.clone(), seen.max(end - NEWEST_OFFSETS), end)),
            None => watch.end = Some(end),
        }
    }
    if grown.is_empty() {
        return;
    }
    let origins = match context.source_maps.read().await {
        Ok(origins) => origins,
        Err(error) => return tracing::debug!("failed-over partitions grow, but by whom is not known: {error}"),
    };
    let mut scans = stream::iter(grown)
        .map(|(partition, from, end)| {
            let scan = Scan::new(context.source.clone(), partition.clone(), from..end, origins.authors(&partition));
            async move { (partition, end, has_local_record(scan).await) }
        })
        .buffer_unordered(SCANS_AT_ONCE);
    while let Some((partition, end, outcome)) = scans.next().await {
        let is_written = outcome.unwrap_or_else(|error| {
            tracing::debug!("partition {partition} grows, but by whom is not known: {error}");
            false
        });
        let watch = watches.entry(partition).or_default();
        *watch = SourceGrowth { end: Some(end), written_at: is_written.then(Instant::now).or(watch.written_at) };
    }
}

/// The opposite flow and a restore also make a log grow, with copies.
async fn has_local_record(mut scan: Scan) -> Result<bool, Error> {
    while let Some(stretch) = scan.next().await? {
        if stretch.origin.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_producer_counts_as_moved_once_it_has_been_quiet() {
        let now = Instant::now();
        let watch = SourceGrowth { end: Some(7), written_at: Some(now) };
        assert!(!SourceGrowth::default().has_producer(now));
        assert!(watch.has_producer(now + QUIET / 2));
        assert!(!watch.has_producer(now + QUIET));
    }
}
