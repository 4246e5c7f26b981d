//! Stores progress: the map first, then the Connect offsets that it covers, then any releases.
//! Under exactly-once the first two go in the transaction that holds the records.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use tain_connector::problems::ProblemKind;
use tain_connector::{SourcePartition, StoredOffset, TransactionHost};
use tain_kafka::{LogRecord, TopicPartition, TransactionalProducer};

use super::blockage::Blockage;
use super::context::CopyContext;
use super::progress::CopyProgress;
use crate::flow::formats::positions;
use crate::state::map::{MapState, Route};

#[derive(Clone, Debug)]
pub struct PartitionCommit {
    pub route: Route,
    pub progress: CopyProgress,
}

type ConnectOffsets = Vec<(SourcePartition, StoredOffset)>;

pub(super) async fn commit(context: &CopyContext, mut entries: Vec<PartitionCommit>) -> Result<(), Blockage> {
    let CopyContext { map, offsets, .. } = context;
    if map.absence().is_some() && entries.iter().any(|entry| entry.progress.claim.is_some()) {
        context.create_map().await?;
    }
    let lost_some = drop_taken(&map.state(), &mut entries);
    let changes = map_changes(&map.state(), &entries);
    match context.exactly_once.as_ref().zip(context.transactions()) {
        Some(_) if lost_some => {
            return Err(Blockage::new(
                ProblemKind::Fenced,
                "another task has claimed one of the transaction's partitions",
            ));
        }
        Some((exactly_once, producer)) => {
            let offsets = positions_of(context, &entries);
            commit_transaction(&producer, &*exactly_once.worker, map.partition(), changes, offsets).await?;
        }
        None => {
            map.write(&changes).await?;
            // That may have taken long, and has read the claims that were made meanwhile.
            drop_taken(&map.state(), &mut entries);
            let positions = positions_of(context, &entries).into_iter();
            offsets.commit(positions.map(|(key, offset)| (key, Some(offset))).collect()).await?;
        }
    }
    drop_taken(&map.state(), &mut entries);
    let claims = claim_changes(&map.state(), &entries);
    Ok(map.write(&claims).await?)
}

/// Leaves out the partitions that have a new owner, whose position ours must not overwrite. Says whether there were any.
pub(super) fn drop_taken(state: &MapState, entries: &mut Vec<PartitionCommit>) -> bool {
    let is_taken = |PartitionCommit { route, progress }: &mut PartitionCommit| {
        progress.claim.as_ref().zip(state.claim(route)).is_some_and(|(ours, standing)| !standing.is(ours))
    };
    entries.extract_if(.., is_taken).count() > 0
}

pub(super) fn map_changes(state: &MapState, entries: &[PartitionCommit]) -> Vec<LogRecord> {
    let changes = |PartitionCommit { route, progress }: &PartitionCommit| {
        Some(state.changes(route, progress.claim.as_ref()?.round, &progress.map))
    };
    entries.iter().filter_map(changes).flatten().collect()
}

/// Releases, an owner's first offset, the claims that the topic has lost, and tombstones for rivals that came late.
pub(super) fn claim_changes(state: &MapState, entries: &[PartitionCommit]) -> Vec<LogRecord> {
    let change = |PartitionCommit { route, progress }: &PartitionCommit| {
        let mut claim = progress.claim.clone()?;
        claim.ownership.has_offset = claim.ownership.owner.is_some();
        let rewritten = (state.claim(route) != Some(&claim)).then(|| claim.record(route));
        Some(state.claims_to_remove(route, claim.token).into_iter().chain(rewritten))
    };
    entries.iter().filter_map(change).flatten().collect()
}

fn positions_of(context: &CopyContext, entries: &[PartitionCommit]) -> ConnectOffsets {
    let position = |PartitionCommit { route, progress }: &PartitionCommit| {
        // Connect stores the last offset copied. Before offset 0 that is -1, which Java takes for none.
        let fields = positions::offset(progress.position.offset - 1);
        let key = positions::source_partition(&context.settings.flow.source_alias, &route.source);
        (key, StoredOffset { fields, provenance: Some(progress.provenance().encode()) })
    };
    entries.iter().map(position).collect()
}

async fn commit_transaction(
    producer: &TransactionalProducer,
    worker: &dyn TransactionHost,
    map_partition: &TopicPartition,
    map: Vec<LogRecord>,
    offsets: ConnectOffsets,
) -> Result<(), Blockage> {
    let mut records = BTreeMap::from_iter((!map.is_empty()).then(|| (map_partition.clone(), map)));
    for (key, offset) in &offsets {
        let (partition, record) = worker.offset_record(key, offset)?;
        records.entry(partition).or_default().push(record);
    }
    if !records.is_empty()
        && let Some((partition, code)) = producer.add(&records.keys().cloned().collect()).await?.pop()
    {
        let blockage = Blockage::new(
            ProblemKind::Refused,
            format!("the target refuses to add {partition} to the transaction: {code}"),
        );
        return Err(blockage.remedy(format!("let the task's producer write {}", partition.topic)));
    }
    try_join_all(records.iter().map(|(partition, records)| producer.append(partition, records))).await?;
    producer.commit().await?;
    worker.committed(offsets);
    Ok(())
}
