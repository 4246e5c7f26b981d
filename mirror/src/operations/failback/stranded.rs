//! Has the mirror copy what was stranded on the source while the marks stand, so that applications read it where they run.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::sleep;

use crate::operations::admin::{CommandError, now};
use crate::operations::moves::{Gap, MoveLog, drain};
use crate::state::map::{Key, MapTopic, Mark};

pub(super) async fn copy_stranded(log: &MoveLog<'_>, gaps: &[Gap], patience: Duration) -> Result<(), CommandError> {
    let (mirror, topics) = (log.mirror, BTreeSet::from_iter(gaps.iter().map(|gap| &gap.partition.topic)));
    log.write(topics.into_iter().map(|topic| Key::Stranded(topic.clone()).with(&Mark { at: now() })).collect()).await?;
    let listing = mirror.source.metadata(None).await?;
    let awaited = async || {
        let state = mirror.map.state();
        let is_behind =
            |gap: &&Gap| state.copied_to(&gap.partition, listing.topic_id(&gap.partition.topic)) < Some(gap.to);
        Ok(gaps
            .iter()
            .filter(is_behind)
            .map(|gap| format!("a running mirror to copy {} up to {}", gap.partition, gap.to))
            .collect())
    };
    let copied = drain(mirror, patience, awaited).await;
    stop_copying_stranded(log).await?;
    copied
}

/// Also ends what a run that was killed has left going.
pub(super) async fn stop_copying_stranded(log: &MoveLog<'_>) -> Result<(), CommandError> {
    let tombstones =
        Vec::from_iter(log.mirror.map.state().stranded_topics().map(|it| Key::Stranded(it.clone()).tombstone()));
    if !tombstones.is_empty() && !log.dry_run {
        log.write(tombstones).await?;
        log.mirror.progress.begin("Waiting for every worker to see the marks", None);
        sleep(MapTopic::FRESH_FOR).await;
    }
    Ok(())
}
