//! Stores ledgers: the map first, then the Connect offsets that it covers, then any releases.
//! Under exactly-once the first two go in the transaction that holds the records.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use tain_connector::{SourcePartition, StoredOffset, TransactionHost};
use tain_kafka::{LogRecord, TopicPartition, TransactionalProducer};

use super::copy::{Blockage, Ledger};
use super::services::Services;
use crate::formats::positions;
use crate::offset_map::Route;

#[derive(Clone, Debug)]
pub struct Entry {
    pub route: Route,
    pub ledger: Ledger,
}

#[derive(Default)]
struct Writes {
    map: Vec<LogRecord>,
    offsets: Vec<(SourcePartition, StoredOffset)>,
    claims: Vec<LogRecord>,
}

pub(super) async fn commit(services: &Services, entries: Vec<Entry>) -> Result<(), Blockage> {
    let Services { map, offsets, .. } = services;
    if map.absence().is_some() && entries.iter().any(|entry| entry.ledger.claim.is_some()) {
        services.create_map().await?;
    }
    let writes = Writes::of(services, &entries);
    match services.exactly_once.as_ref().zip(services.transactions()) {
        Some(_) if writes.offsets.len() < entries.len() => {
            return Err(Blockage::new("fenced", "another task has claimed one of the transaction's partitions"));
        }
        Some((exactly_once, producer)) => {
            commit_transaction(&producer, &*exactly_once.worker, map.partition(), writes.map, writes.offsets).await?;
        }
        None => {
            map.write(&writes.map).await?;
            offsets.commit(writes.offsets.into_iter().map(|(key, offset)| (key, Some(offset))).collect()).await?;
        }
    }
    Ok(map.write(&writes.claims).await?)
}

impl Writes {
    /// Leaves out the partitions that have a new owner, whose position ours must not overwrite.
    fn of(services: &Services, entries: &[Entry]) -> Self {
        let (state, mut writes) = (services.map.state(), Self::default());
        for Entry { route, ledger } in entries {
            if let Some(claim) = &ledger.claim {
                let standing = state.claim(route);
                if standing.is_some_and(|standing| standing.token != claim.token) {
                    continue;
                }
                writes.map.extend(state.changes(route, claim.round, &ledger.map));
                writes.claims.extend((claim.released || standing.is_none()).then(|| claim.record(route)));
            }
            // Connect stores the last offset copied. Before offset 0 that is -1, which Java takes for none.
            let fields = positions::offset(ledger.position.offset - 1);
            let key = positions::source_partition(&services.settings.flow.source_alias, &route.source);
            writes.offsets.push((key, StoredOffset { fields, provenance: Some(ledger.provenance().encode()) }));
        }
        writes
    }
}

async fn commit_transaction(
    producer: &TransactionalProducer,
    worker: &dyn TransactionHost,
    map_partition: &TopicPartition,
    map: Vec<LogRecord>,
    offsets: Vec<(SourcePartition, StoredOffset)>,
) -> Result<(), Blockage> {
    let mut records = BTreeMap::from_iter((!map.is_empty()).then(|| (map_partition.clone(), map)));
    for (key, offset) in &offsets {
        let (partition, record) = worker.offset_record(key, offset)?;
        records.entry(partition).or_default().push(record);
    }
    if !records.is_empty()
        && let Some((partition, code)) = producer.add(&records.keys().cloned().collect()).await?.pop()
    {
        let blockage =
            Blockage::new("refused", format!("the target refuses to add {partition} to the transaction: {code}"));
        return Err(blockage.remedy(format!("let the task's producer write {}", partition.topic)));
    }
    try_join_all(records.iter().map(|(partition, records)| producer.append(partition, records))).await?;
    producer.commit().await?;
    worker.committed(offsets);
    Ok(())
}
