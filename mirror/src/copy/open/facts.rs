//! Asks both clusters and the offsets topic for what validation needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_connector::StoredOffset;
use tain_kafka::admin::{ListedOffset, OffsetAt, Outcomes};
use tain_kafka::reader::Position;
use tain_kafka::settings::{Isolation, OffsetReset};
use tain_kafka::{Client, Metadata, TopicPartition, epoch_millis};
use tokio::join;

use super::recent_copies::RecentCopies;
use super::validate::{LeaderLog, PositionFacts, StoredPosition};
use super::{OpenRequest, landmarks, missing_epochs, seeks, takeover};
use crate::copy::blockage::Blockage;
use crate::copy::context::CopyContext;
use crate::flow::OnDataLoss;
use crate::flow::differ;
use crate::flow::formats::positions;
use crate::flow::streams::is_repartition;
use crate::state::map::Provenance;
use crate::state::origins::Authors;

pub struct OpeningFacts {
    pub facts: PositionFacts,
    /// The target topic's `max.message.bytes`.
    pub max_bytes: Option<usize>,
}

pub(super) async fn gather(
    context: &CopyContext,
    requests: &[OpenRequest],
    source: &Metadata,
    target: &Metadata,
) -> Result<Vec<(TopicPartition, Result<OpeningFacts, Blockage>)>, Blockage> {
    let settings = &context.settings;
    let sources: Vec<_> = requests.iter().map(|request| request.route.source.clone()).collect();
    let targets: Vec<_> = requests.iter().filter_map(OpenRequest::target).collect();
    let topics: Vec<Arc<str>> = BTreeSet::from_iter(targets.iter().map(|it| it.topic.clone())).into_iter().collect();

    // The offsets come first: read later, one could be ahead of the logs' ends and pass for a truncation.
    let keys: Vec<_> = sources.iter().map(|it| positions::source_partition(&settings.flow.source_alias, it)).collect();
    let offsets = context.offsets.read(&keys).await?;
    let maps: Vec<_> =
        requests.iter().map(|it| context.map.state().map(&it.route).cloned().unwrap_or_default()).collect();
    let position = |((request, offset), map): ((&OpenRequest, Option<StoredOffset>), _)| {
        let (route, mut stored) = (&request.route, offset.as_ref().map_or(Ok(None), parse)?);
        let ids = [source.topic_id(&route.source.topic), target.topic_id(&route.target)];
        if request.may_lack_progress(context) {
            stored = takeover::before_unmapped_copies(stored, map, ids);
        }
        let is_newcomer = context.map.state().claim(route).is_some_and(|claim| claim.ownership.is_newcomer());
        Ok(if context.purpose.takes_over() { takeover::position(stored, map, ids, is_newcomer) } else { stored })
    };
    let stored: Vec<Result<_, Blockage>> = requests.iter().zip(offsets).zip(&maps).map(position).collect();
    let (mut epochs, mut unplaced) = (BTreeMap::new(), Vec::new());
    for (partition, stored) in sources.iter().zip(&stored) {
        match stored {
            Ok(Some(StoredPosition { provenance: Some(it), .. })) if it.source_epoch >= 0 => {
                epochs.insert(partition.clone(), it.source_epoch);
            }
            Ok(None) => unplaced.push(partition.clone()),
            _ => {}
        }
    }
    let (source_logs, target_logs, epoch_ends, seeks, resets, configs) = join!(
        leader_logs(&context.source, source, &sources),
        leader_logs(&context.target, target, &targets),
        context.source.epoch_ends(&epochs),
        seeks::standing(context, requests, source),
        resets(&context.source, &unplaced),
        context.target_admin.describe_topic_configs(&topics),
    );

    let marked = requests.iter().zip(&stored).zip(&maps).filter_map(|((request, stored), map)| {
        let (provenance, partition) = (stored.as_ref().ok().copied()??.provenance?, request.target()?);
        let log = *target_logs[&partition].as_ref().ok().filter(|log| log.id == provenance.target_id)?;
        let (landmark, until, mut authors) = (provenance.landmark?, provenance.target_offset, Authors::default());
        // Filler lies among the later copies, and aligning compares whatever is in doubt.
        let until = map.kept_offsets.map_or(until, |_| Some(landmark.offset + 1));
        authors.learn(context.map.state().origins(), &partition, log.id);
        let copies = RecentCopies::new(landmark, &map.runs, until.unwrap_or(0), provenance.last_write, authors);
        Some(landmarks::LandmarkCheck { source: request.route.source.clone(), partition, log, copies })
    });
    let missing = sources.iter().zip(&stored).zip(&maps).filter_map(|((partition, stored), map)| {
        let StoredPosition { next, provenance } = stored.as_ref().ok().copied()??;
        let epoch = provenance.filter(|it| !differ(it.source_id, source.topic_id(&partition.topic)))?.source_epoch;
        let answer = epoch_ends.get(partition)?.clone().ok()?.filter(|end| end.epoch < epoch)?;
        // With no id, a log that has never got as far as the epoch may be a new topic's.
        let (log, leader_epoch) = (source_logs[partition].as_ref().ok()?, source.partition(partition)?.leader_epoch);
        if log.id.is_none() && leader_epoch < epoch && answer.offset >= log.end {
            return None;
        }
        let (position, epochs) = (Position { offset: next, epoch }, map.runs.epochs().to_vec());
        Some(missing_epochs::MissingEpoch { partition: partition.clone(), position, answer, epochs })
    });
    let (marked, missing) = (marked.collect(), missing.collect());
    let (survivors, missing_ends) =
        join!(landmarks::check(context, target, marked), missing_epochs::ends(&context.source, missing));

    let findings = |request: &OpenRequest, stored: Result<Option<StoredPosition>, Blockage>, map| {
        let partition = &request.route.source;
        let log = source_logs[partition].clone()?;
        let reset = match resets.get(partition).cloned().transpose()? {
            // No record is as late as `by_duration` asks.
            Some(listed) if listed.offset < 0 => Some(log.end),
            listed => listed.map(|listed| listed.offset),
        };
        // Without the right to describe the topic, its limit is learned from refusals.
        let config = |key: &str| configs.get(&request.route.target)?.as_ref().ok()?.get(key)?.value.as_deref();
        let (mut stored, survivors) = (stored?, survivors.get(partition).cloned().transpose()?.unwrap_or_default());
        if let Some(StoredPosition { provenance: Some(provenance), .. }) = &mut stored {
            provenance.landmark = survivors.landmark.or(provenance.landmark);
        }
        let facts = PositionFacts {
            stored,
            map,
            seek: seeks.get(partition).cloned().transpose()?,
            source: log,
            source_leader_epoch: source.partition(partition).map_or(-1, |it| it.leader_epoch),
            source_epoch_end: match missing_ends.get(partition) {
                Some(end) => end.clone()?,
                None => epoch_ends.get(partition).cloned().transpose()?.flatten(),
            },
            target: request.target().map(|partition| target_logs[&partition].clone()).transpose()?,
            target_cut: survivors.cut.into_iter().chain(request.target_cut).min(),
            reset,
            on_topic_recreated: settings.on_topic_recreated,
            on_data_loss: if is_repartition(&partition.topic) { OnDataLoss::Expect } else { settings.on_data_loss },
        };
        let max_bytes = config("max.message.bytes").and_then(|value| value.parse().ok());
        Ok(OpeningFacts { facts, max_bytes })
    };
    let all = requests.iter().zip(stored).zip(maps);
    Ok(all.map(|((request, stored), map)| (request.route.source.clone(), findings(request, stored, map))).collect())
}

fn parse(offset: &StoredOffset) -> Result<Option<StoredPosition>, Blockage> {
    let provenance = offset.provenance.as_deref().map_or(Ok(None), Provenance::decode)?;
    let next = positions::last_copied(&offset.fields).map(|last| last.saturating_add(1)).or(provenance.map(|_| 0));
    Ok(next.map(|next| StoredPosition { next, provenance }))
}

/// A log's end is its leader's, since a write may be there and not yet below the high watermark.
pub async fn leader_logs(
    client: &Client,
    metadata: &Metadata,
    partitions: &[TopicPartition],
) -> Outcomes<TopicPartition, LeaderLog> {
    let epoch = |it: &TopicPartition| (it.clone(), metadata.partition(it).map_or(-1, |it| it.leader_epoch));
    let epochs = partitions.iter().map(epoch).collect();
    let (starts, watermarks, ends) = join!(
        client.list_offsets(partitions, OffsetAt::Earliest, Isolation::ReadUncommitted),
        client.list_offsets(partitions, OffsetAt::Latest, Isolation::ReadUncommitted),
        client.log_ends(&epochs),
    );
    let log = |partition: &TopicPartition| {
        let end = ends.get(partition).cloned().transpose()?.flatten().unwrap_or(0);
        let (start, watermark) = (starts[partition].clone()?.offset, watermarks[partition].clone()?.offset);
        Ok(LeaderLog { id: metadata.topic_id(&partition.topic), start, end: end.max(watermark) })
    };
    partitions.iter().map(|partition| (partition.clone(), log(partition))).collect()
}

/// Where `auto.offset.reset` starts each partition. It is empty for `none`.
async fn resets(client: &Client, partitions: &[TopicPartition]) -> Outcomes<TopicPartition, ListedOffset> {
    let consumer = &client.settings().consumer;
    let at = match consumer.offset_reset {
        OffsetReset::Earliest => OffsetAt::Earliest,
        OffsetReset::Latest => OffsetAt::Latest,
        OffsetReset::Ago(age) => {
            OffsetAt::Time(epoch_millis().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX)))
        }
        OffsetReset::Refuse => return Outcomes::new(),
    };
    client.list_offsets(partitions, at, consumer.isolation.unwrap_or(Isolation::ReadCommitted)).await
}
