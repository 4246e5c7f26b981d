//! Tells the mirror, before it resumes, which partitions can go on keeping their offsets.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use tain_kafka::TopicPartition;

use crate::operations::admin::{CommandError, topic_kinds};
use crate::operations::moves::{
    EqualOffsetsReport, MoveLog, PartitionPair, agreement, divergences, has_kept_offsets, pairs,
};
use crate::operations::restore::RestorePlan;
use crate::state::map::{EqualAtFailback, Key, Route, Run};

const PARTITIONS_AT_ONCE: usize = 8;

/// Call it once the failback has written all that it will to either log. A dry run reckons with its restore.
pub(super) async fn settle(
    MoveLog { mirror, dry_run, .. }: &MoveLog<'_>,
    resuming: &BTreeSet<Route>,
    restore: &RestorePlan<'_>,
) -> Result<Vec<EqualOffsetsReport>, CommandError> {
    let routes = BTreeSet::from_iter(resuming.iter().filter(|route| has_kept_offsets(mirror, route)).cloned());
    if routes.is_empty() {
        return Ok(Vec::new());
    }
    let pairs = pairs(mirror, None, &routes).await?;
    let diverged = divergences(mirror, &pairs).await?;
    let kinds = topic_kinds(&mirror.target, routes.iter().map(|route| route.target.clone()).collect()).await;
    let judge = async |(route, pair): (&Route, &PartitionPair)| {
        let (kind, back) = (kinds[&route.target].clone().unwrap_or_default(), restore.reverse_map(pair));
        let found = agreement(mirror, pair, kind, diverged.get(&pair.source).copied(), back.as_ref()).await?;
        let verdict = found.map(|it| EqualAtFailback {
            source_id: pair.source_log.as_ref().ok().and_then(|log| log.id),
            target_id: pair.target_log.as_ref().ok().and_then(|log| log.id),
            until: it.until,
            goes_on: it.is_target_behind || (*dry_run && it.is_source_behind && restore.keeps_offsets(&pair.target)),
        });
        Ok::<_, CommandError>(verdict.map(|verdict| (route.clone(), verdict)))
    };
    let judged = Vec::from_iter(routes.iter().zip(&pairs).map(judge));
    let verdicts: Vec<_> = stream::iter(judged).buffered(PARTITIONS_AT_ONCE).try_collect().await?;
    let verdicts = Vec::from_iter(verdicts.into_iter().flatten());
    if !dry_run {
        let records = verdicts.iter().map(|(route, verdict)| Key::EqualAtFailback(route.clone()).with(verdict));
        mirror.map.write(&Vec::from_iter(records)).await?;
    }
    let report = |(route, verdict): (Route, EqualAtFailback)| EqualOffsetsReport {
        partition: route.source,
        ends_at: (!verdict.goes_on).then_some(verdict.until),
    };
    Ok(verdicts.into_iter().map(report).collect())
}

/// Has the maps reach as far as the logs were seen to be equal, which may be past what a worker that died had stored.
pub(super) fn extend_maps(pairs: &mut [PartitionPair], equal_until: &BTreeMap<TopicPartition, i64>) {
    for pair in pairs {
        let last = pair.last_run().filter(|last| last.source == last.target);
        if let (Some(last), Some(map), Some(&until)) = (last, &mut pair.map, equal_until.get(&pair.target)) {
            map.runs.copy(Run::in_place(last.source_end(), until));
        }
    }
}
