//! Asks the two clusters what an [`Aligner`] needs.

use std::slice::from_ref;
use std::sync::Arc;
use std::time::Duration;

use tain_connector::config::split_list;
use tain_connector::problems::ProblemKind;
use tain_kafka::admin::OffsetAt;
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, LogReader, Metadata, TopicPartition};

use super::alignment::{Aligner, Alignment, TargetFacts};
use crate::copy::batches::{BatchRules, FetchedBatches};
use crate::copy::blockage::Blockage;
use crate::copy::context::CopyContext;
use crate::copy::open::{OpenedPartition, find_epoch, leader_logs};
use crate::copy::purpose::Terms;
use crate::copy::spawn::off_the_io_threads;
use crate::flow::{GIVE_UP_EQUAL_OFFSETS, Side, TopicCopying, differ};
use crate::state::map::{MapState, Route};

/// How long a log may serve nothing below its end, as when replicas lag behind the leader.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(200);

/// The metadata are the source's and the target's.
pub async fn align(
    context: &CopyContext,
    route: &Route,
    (opened, terms): (OpenedPartition, Terms),
    rules: BatchRules,
    [source, target]: [&Metadata; 2],
) -> Result<(OpenedPartition, Alignment), Blockage> {
    context.settings.check_equal_offsets(TopicCopying {
        plan: &rules.plan,
        is_two_way: opened.progress.map.may_be_two_way && !terms.is_restore,
        is_idempotent: opened.producer.id >= 0,
        is_exactly_once: context.exactly_once.is_some(),
    })?;
    if opened.progress.claim.is_none() {
        let cause = "tain.offsets=same cannot hold without the map topic, which keeps two tasks from writing at once";
        let remedy = format!("let Tain create, read and write {}", context.map.name());
        return Err(Blockage::new(ProblemKind::UnequalOffsets, cause).remedy(remedy));
    }
    if route.target != rules.remote
        && let Some(other) = other_feeder(&context.map.state(), route)
    {
        let cause = format!("tain.offsets=same cannot hold, since {other} is copied to {} too", route.target);
        return Err(Blockage::new(ProblemKind::UnequalOffsets, cause)
            .remedy(format!("give each its own copy, or {GIVE_UP_EQUAL_OFFSETS}")));
    }
    let _turn = context.comparisons.acquire().await;
    let mut facts = target_facts(context, route, &opened, target).await?;
    let padded_to = opened.progress.map.kept_offsets.and_then(|it| it.padded_to);
    if let Some(offset) = padded_to.filter(|offset| facts.log.start < *offset && *offset <= facts.log.end) {
        context.target.delete_records(&facts.partition, offset).await?;
        facts.log.start = offset;
    }
    let partitions = [route.source.clone(), facts.partition.clone()];
    let mut ends = context.source.list_offsets(&partitions[..1], OffsetAt::Latest, Isolation::ReadUncommitted).await;
    let source_end = ends.remove(&route.source).transpose()?.map_or(0, |end| end.offset);
    let mut aligner = Aligner::new(opened, terms, facts, source_end, rules)?;

    let isolation = context.source.settings().consumer.isolation.unwrap_or(Isolation::ReadCommitted);
    let logs = [(&context.source, isolation), (&context.target_reader, Isolation::ReadCommitted)];
    let mut readers = [None, None];
    while let Some((side, from)) = aligner.wants() {
        let ((client, isolation), partition) = (logs[side as usize], &partitions[side as usize]);
        let reader = &mut readers[side as usize];
        reader.take_if(|reader: &mut LogReader| reader.position() != from);
        let reader = reader.get_or_insert_with(|| LogReader::new(client.clone(), partition.clone(), from, isolation));
        let (fetched, to) = (read(reader, (side, client, partition)).await?, reader.position());
        aligner = off_the_io_threads(move || aligner.on_fetched(side, fetched, to).map(|()| aligner)).await?;
    }
    let (mut opened, alignment) = aligner.finish()?;
    find_epoch(&context.source, source, route, &mut opened).await;
    Ok((opened, alignment))
}

/// Only a transform can send two topics to one.
fn other_feeder(state: &MapState, route: &Route) -> Option<Arc<str>> {
    let mut routes = state.claims().filter(|(_, claim)| !claim.released).map(|(route, _)| route);
    routes
        .find(|it| it.target == route.target && it.source.topic != route.source.topic)
        .map(|it| it.source.topic.clone())
}

async fn target_facts(
    context: &CopyContext,
    route: &Route,
    opened: &OpenedPartition,
    target: &Metadata,
) -> Result<TargetFacts, Blockage> {
    let partition = route.target_partition();
    let (mut described, mut configs) = tokio::join!(
        context.target_reader.describe_producers(from_ref(&partition)),
        context.target_admin.describe_topic_configs(from_ref(&route.target)),
    );
    let states = described.remove(&partition).transpose().map_err(|error| match error {
        Error::Unsupported { .. } => Blockage::new(
            ProblemKind::UnequalOffsets,
            format!("tain.offsets=same needs Kafka 2.8 or later on the target: {error}"),
        )
        .remedy(GIVE_UP_EQUAL_OFFSETS),
        error => error.into(),
    })?;
    let last_write = states.into_iter().flatten().find(|it| it.producer_id == opened.producer.id);
    let log = leader_logs(&context.target, target, from_ref(&partition)).await.remove(&partition).transpose()?;
    let policy = configs.remove(&route.target).transpose()?.and_then(|mut it| it.remove("cleanup.policy")?.value);
    let has = |wanted| split_list(policy.as_deref().unwrap_or("delete")).any(|policy| policy == wanted);
    let state = context.map.state();
    let writers = || state.origins().writers_on(route);
    let producers = writers().map(|it| it.producer.id).filter(|id| *id >= 0).collect();
    let current = writers().filter(|it| !differ(it.registration.origin.id, opened.progress.map.source_id));
    let own_from = current.map(|it| it.registration.from.unwrap_or(0)).min().unwrap_or(0);
    let log = log.map_or(0..0, |log| log.start..log.end);
    Ok(TargetFacts {
        partition,
        last_write,
        log,
        producers,
        own_from,
        is_compacted: has("compact"),
        may_delete: has("delete"),
    })
}

async fn read(
    reader: &mut LogReader,
    (side, client, partition): (Side, &Client, &TopicPartition),
) -> Result<FetchedBatches, Blockage> {
    let (from, mut idle) = (reader.position(), Duration::ZERO);
    loop {
        let reply = reader.next_batches(POLL).await?;
        if reader.position() > from {
            return Ok(FetchedBatches::new(reply.batches, from, reply.aborted));
        }
        idle += POLL;
        if idle >= PATIENCE {
            let (kind, why) = match side {
                _ if reply.bounds.stable < reply.bounds.end => {
                    (ProblemKind::OpenTransaction, "a transaction is open there")
                }
                Side::Source => (ProblemKind::SourceUnavailable, "its replicas do not have that offset yet"),
                Side::Target => (ProblemKind::TargetUnavailable, "its replicas do not have that offset yet"),
            };
            let place = format!("{partition} on {}", client.alias());
            return Err(Blockage::new(kind, format!("offset {from} of {place} cannot be compared, since {why}")));
        }
    }
}
