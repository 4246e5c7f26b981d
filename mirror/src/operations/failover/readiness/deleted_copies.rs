//! The copies that the target has deleted while the source keeps their originals.
//!
//! Each cluster's retention takes whole segments at moments of its own, so one is nearly always ahead. The originals'
//! age says whether that is all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::admin::{ConfigEntry, OffsetAt};
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, TopicPartition, epoch_millis};

use super::Survey;
use crate::flow::{counted, streams};
use crate::operations::admin::FlowAdmin;
use crate::operations::moves::{Finding, FindingKind, PartitionPair, TopicLoss};
use crate::state::map::MapState;

/// For the difference between a broker's clock and ours.
const CLOCK_SLACK_MILLIS: i64 = 60_000;

struct Deletion<'a> {
    pair: &'a PartitionPair,
    records: u64,
    /// The source offset after the last original.
    until: i64,
}

/// A topic that is only compacted has the default.
#[derive(Clone, Copy, Default)]
struct Retention {
    deletes: bool,
    /// `None` is for ever.
    millis: Option<i64>,
    has_size_limit: bool,
}

/// The worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// The source is about to delete the originals, or has.
    Expiry,
    /// The copy is configured to keep no more.
    Retention,
    Unknown,
    /// A client, or a retention that has been raised since.
    Purge,
}

/// Also takes them into `losses`.
pub(super) async fn judge(
    mirror: &FlowAdmin,
    survey: &Survey<'_>,
    dry_run: bool,
    losses: &mut [TopicLoss],
) -> Vec<Finding> {
    let deletions = {
        let state = mirror.map.state();
        // Applications own a copy while it is failed over, but the failover itself says what they start without.
        let owed = survey.pairs.iter().filter(|pair| !(dry_run && state.is_stopped(&pair.source.topic)));
        Vec::from_iter(owed.filter_map(|pair| deletion(&state, pair)))
    };
    let mut causes = BTreeMap::new();
    if survey.inventory.outage.is_none() && !deletions.is_empty() {
        match mirror.groups.context.patiently(explain(mirror, &deletions)).await {
            Ok(explained) => causes = explained,
            Err(error) => tracing::warn!("cannot tell why the target has deleted copies: {error}"),
        }
    }
    let mut by_topic = BTreeMap::new();
    for Deletion { pair, records, .. } in &deletions {
        let cause = causes.get(&pair.source).copied().unwrap_or(Cause::Unknown);
        if cause != Cause::Expiry {
            let (worst, total) = by_topic.entry(&pair.source.topic).or_insert((cause, 0));
            (*worst, *total) = (cause.max(*worst), *total + records);
        }
    }
    let mut findings = Vec::new();
    for loss in losses {
        let Some(&(cause, records)) = by_topic.get(&loss.topic) else { continue };
        loss.deleted = records;
        if cause == Cause::Purge {
            (loss.complete_at, loss.waiting) = (None, Some(loss.waiting.unwrap_or(0) + records));
        }
        findings.push(finding(mirror, cause, records).of_topic(&loss.topic));
    }
    findings
}

/// Streams purges its repartition topics, and a move its changelogs.
fn deletion<'a>(state: &MapState, pair: &'a PartitionPair) -> Option<Deletion<'a>> {
    let (map, copy) = (pair.last_run().and(pair.map.as_ref())?, pair.target_log.as_ref().ok()?);
    let (topic, records) = (&pair.source.topic, map.deleted_copies(pair.source_start(state)?, copy.start));
    let has_moved =
        |group: &String| state.applications().state_move(group).is_some_and(|it| it.roles.contains_key(topic));
    let is_moved_state = || streams::is_changelog(topic) && state.moves().keys().any(has_moved);
    if records == 0 || streams::is_repartition(topic) || is_moved_state() {
        return None;
    }
    Some(Deletion { pair, records, until: map.runs.source_after_copies_before(copy.start)? })
}

/// By source partition, where the clusters tell.
async fn explain(mirror: &FlowAdmin, deletions: &[Deletion<'_>]) -> Result<BTreeMap<TopicPartition, Cause>, Error> {
    let pairs = || deletions.iter().map(|it| it.pair);
    let (originals, copies) = tokio::join!(
        retentions_on(&mirror.source, pairs().map(|it| it.source.topic.clone()).collect()),
        retentions_on(&mirror.target, pairs().map(|it| it.target.topic.clone()).collect()),
    );
    let retentions =
        |pair: &PartitionPair| Some([*originals.get(&pair.source.topic)?, *copies.get(&pair.target.topic)?]);
    let mut by_age = BTreeMap::<_, BTreeSet<_>>::new();
    for pair in pairs() {
        for Retention { millis, .. } in retentions(pair).into_iter().flatten() {
            by_age.entry(millis).or_default().insert(pair.source.clone());
        }
    }
    let mut first_younger = BTreeMap::new();
    for (millis, partitions) in by_age {
        let since = millis.map_or(0, |millis| (epoch_millis() + CLOCK_SLACK_MILLIS - millis).max(0));
        let (partitions, since) = (Vec::from_iter(partitions), OffsetAt::Time(since));
        first_younger.insert(millis, mirror.source.list_offsets(&partitions, since, Isolation::ReadUncommitted).await);
    }
    let explained = |Deletion { pair, until, .. }: &Deletion<'_>| {
        let are_older = |millis| {
            let first = first_younger.get(&millis)?.get(&pair.source)?.as_ref().ok()?.offset;
            Some(!(0..*until).contains(&first))
        };
        Some((pair.source.clone(), cause(retentions(pair)?, are_older)?))
    };
    Ok(deletions.iter().filter_map(explained).collect())
}

/// Of the topics whose configs can be read. The others' deletions are reported as unexplained.
async fn retentions_on(client: &Client, topics: BTreeSet<Arc<str>>) -> BTreeMap<Arc<str>, Retention> {
    let retention = |configs: BTreeMap<String, ConfigEntry>| {
        let value = |key: &str| configs.get(key)?.value.as_deref();
        let deletes = value("cleanup.policy").is_none_or(|policy| policy.contains("delete"));
        let limit = |key| value(key)?.parse::<i64>().ok().filter(|limit| deletes && *limit >= 0);
        Retention { deletes, millis: limit("retention.ms"), has_size_limit: limit("retention.bytes").is_some() }
    };
    let described = client.describe_topic_configs(&Vec::from_iter(topics)).await;
    described.into_iter().filter_map(|(topic, configs)| Some((topic, retention(configs.ok()?)))).collect()
}

/// `are_older` says whether all the originals are past an age. Past none are only those that are gone.
fn cause([original, copy]: [Retention; 2], are_older: impl Fn(Option<i64>) -> Option<bool>) -> Option<Cause> {
    Some(if are_older(original.millis)? {
        Cause::Expiry
    } else if original.deletes && (copy.has_size_limit || are_older(copy.millis)?) {
        Cause::Retention
    } else {
        // The oldest records of a table are as current as any.
        Cause::Purge
    })
}

fn finding(mirror: &FlowAdmin, cause: Cause, records: u64) -> Finding {
    let (source, target, records) = (mirror.source.alias(), mirror.target.alias(), counted(records, "record"));
    let deleted = format!("{target} has deleted the copies of {records}");
    match cause {
        Cause::Purge => Finding::new(FindingKind::DeletedOnTarget, format!("{deleted} that {source} still has"))
            .remedy(format!(
                "find what deletes from the copy; then copy the topic again with `tain seek --to earliest`, which \
                 repeats the rest (under tain.offsets=same, delete the copy instead), or delete those records on {source} too"
            )),
        Cause::Retention => {
            let cause = format!("{deleted} that {source} still has, as the copy's retention allows");
            Finding::new(FindingKind::KeptLess, cause).remedy("raise its retention.ms or retention.bytes to keep more")
        }
        Cause::Unknown | Cause::Expiry => Finding::new(
            FindingKind::KeptLess,
            format!("{deleted} that {source} had when last seen; whether they had expired is unknown"),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_deletion_that_no_retention_explains_is_a_purge() {
        let keeps = |millis| Retention { deletes: true, millis: Some(millis), has_size_limit: false };
        let at_age = |age, retentions| cause(retentions, |limit| Some(limit.is_some_and(|it| age > it))).unwrap();
        assert_eq!([8, 6].map(|age| at_age(age, [keeps(7), keeps(7)])), [Cause::Expiry, Cause::Purge]);
        assert_eq!([6, 2].map(|age| at_age(age, [keeps(7), keeps(3)])), [Cause::Retention, Cause::Purge]);
        assert_eq!(at_age(2, [keeps(7), Retention { has_size_limit: true, ..keeps(7) }]), Cause::Retention);
        let table = Retention::default();
        assert_eq!(at_age(6, [table, keeps(3)]), Cause::Purge);
        assert_eq!(cause([table, table], |_| Some(true)), Some(Cause::Expiry), "the originals were compacted away");
    }
}
