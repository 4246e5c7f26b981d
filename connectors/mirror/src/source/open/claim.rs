//! Claims partitions. A partition keeps its producer id from owner to owner, and each claim raises
//! the epoch, so that the new owner's first write makes brokers refuse a frozen predecessor's.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use tain_kafka::batch::Producer;
use tain_kafka::{Error, LogRecord, TopicPartition};

use super::{Refusal, Request};
use crate::offset_map::{Claim, MapError, MapState, Ownership};
use crate::source::copy::Blockage;
use crate::source::services::Services;
use crate::source::standby;

const IDS_AT_ONCE: usize = 64;

pub struct Claimed {
    pub claim: Option<Claim>,
    pub producer: Producer,
    /// Whether earlier owners wrote under the same producer id.
    pub inherited: bool,
}

/// Refuses a partition that another connector is copying. The map topic was read to its end after `read_at`.
pub(super) fn stand_by(
    services: &Services,
    request: &Request,
    read_at: Instant,
    probes: &mut Vec<LogRecord>,
) -> Result<(), Refusal> {
    let state = services.map.state();
    let Some(holder) = services.standby().holder(&state, &request.route, [read_at, Instant::now()], probes) else {
        return Ok(());
    };
    let remedy = "take the topic out of one of the two; this one goes on from there if the other stops";
    Err(Blockage::new("fenced", format!("{holder} copies it already")).remedy(remedy).into())
}

/// When a partition moves between tasks both run at once, and only the old one knows when its last
/// write has landed. A predecessor with our own task number has been stopped by the worker, and
/// a transactional one fenced.
pub(super) fn await_release(services: &Services, request: &Request) -> Result<(), Refusal> {
    let state = services.map.state();
    let held = state
        .claim(&request.route)
        .is_some_and(|claim| !claim.released && !claim.transactional && claim.task != services.task);
    if held && request.patient { Err(Refusal::NotReleased) } else { Ok(()) }
}

pub(super) fn lost() -> Refusal {
    Blockage::new("fenced", "another task has claimed it").into()
}

fn no_lease() -> Blockage {
    Blockage::new("no_lease", "the worker holds no lease")
}

/// Leaves out the partitions whose claims lost.
pub(super) async fn claim(
    services: &Services,
    requests: &[Request],
    has_map: bool,
) -> Result<BTreeMap<TopicPartition, Claimed>, Blockage> {
    let assignment = services.lease.held().ok_or_else(no_lease)?;
    let mut claims = producers(services, requests, has_map).await?;
    if !has_map {
        return Ok(claims);
    }
    let (mut records, transactional) = (Vec::new(), services.exactly_once.is_some());
    for request @ Request { route, token, .. } in requests {
        let (state, Some(Claimed { producer, .. })) = (services.map.state(), claims.get(&route.source)) else {
            continue;
        };
        let standby = services.standby();
        let ours = Claim {
            ownership: Ownership::after(state.claim(route), standby.owner(), services.session),
            ..Claim::new(state.next_round(route), *token, *producer, transactional, assignment, services.task)
        };
        // The producer was worked out from the standing claim, which must still be the one that we outbid.
        let fences = |standing: &Claim| {
            standing.producer_id != producer.id
                || standing.producer_epoch < producer.epoch
                || producer.id < 0
                || transactional
        };
        let wins = state
            .claim(route)
            .is_none_or(|standing| ours.outranks(standing) && fences(standing) && standby.may_outbid(standing));
        if wins && kept(&state, request) != Some(*producer) {
            records.push(ours.record(route));
        }
    }
    // Rounds that were read under a lease come before those of any later generation.
    services.lease.held().ok_or_else(no_lease)?;
    match services.map.write(&records).await {
        Err(MapError::Kafka(error)) if error.code().is_some_and(|code| code.is_authorization()) => {
            services.go_without_map(&error);
            return producers(services, requests, false).await;
        }
        outcome => outcome?,
    }
    services.go_with_map();
    let mut tombstones = Vec::new();
    for Request { route, token, .. } in requests {
        let state = services.map.state();
        let won = state.claim_won_by(route, *token).filter(|claim| !claim.released);
        if let Some((claimed, claim)) =
            claims.remove(&route.source).zip(won).filter(|(it, won)| it.producer == won.producer())
        {
            claims.insert(route.source.clone(), Claimed { claim: Some(claim.clone()), ..claimed });
            tombstones.extend(state.claims_to_remove(route, *token));
        }
    }
    tombstones.extend(standby::spent_probes(&services.map.state()));
    services.map.write(&tombstones).await?;
    Ok(claims)
}

/// The producer of a claim of ours that still stands. Its epoch is unused, so a retry needs no other.
fn kept(state: &MapState, Request { route, token, .. }: &Request) -> Option<Producer> {
    state.claim_won_by(route, *token).filter(|claim| !claim.released).map(Claim::producer)
}

/// The next epoch of each partition's producer, or else a new producer. Brokers keep producer state
/// per partition, so partitions can share a new id unless a transform may route two to one.
async fn producers(
    services: &Services,
    requests: &[Request],
    has_map: bool,
) -> Result<BTreeMap<TopicPartition, Claimed>, Blockage> {
    if let Some(transactions) = services.transactions() {
        let claimed = || Claimed { claim: None, producer: transactions.producer(), inherited: false };
        return Ok(requests.iter().map(|request| (request.route.source.clone(), claimed())).collect());
    }
    let next_epoch = |request: &Request| {
        let state = services.map.state();
        let standing = state.claim(&request.route).filter(|claim| has_map && !claim.transactional)?.producer();
        let epoch = standing.epoch.saturating_add(kept(&state, request).is_none().into());
        // Brokers keep the highest epoch for themselves.
        (standing.id >= 0 && epoch < i16::MAX).then_some(Producer { epoch, ..standing })
    };
    let inherited: Vec<_> =
        requests.iter().map(|request| next_epoch(request).filter(|_| services.idempotent)).collect();
    let heirless = || requests.iter().zip(&inherited).filter(|(_, producer)| producer.is_none());
    let wanted =
        heirless().filter(|(request, _)| request.routed).count() + usize::from(heirless().any(|(it, _)| !it.routed));
    let mut fresh = new_producers(services, wanted).await?.into_iter();
    let mut shared = None;
    let claimed = requests.iter().zip(&inherited).map(|(request, inherited)| {
        let mut next = || fresh.next().unwrap_or(Producer::ANONYMOUS);
        let producer =
            inherited.unwrap_or_else(|| if request.routed { next() } else { *shared.get_or_insert_with(next) });
        (request.route.source.clone(), Claimed { claim: None, producer, inherited: inherited.is_some() })
    });
    Ok(claimed.collect())
}

/// Gives none where idempotence is switched off or refused.
async fn new_producers(services: &Services, count: usize) -> Result<Vec<Producer>, Error> {
    let asked =
        stream::iter(0..if services.idempotent { count } else { 0 }).map(|_| services.target.init_producer_id());
    match asked.buffered(IDS_AT_ONCE).map_ok(|(id, epoch)| Producer { id, epoch }).try_collect().await {
        Err(error) if error.code().is_some_and(|code| code.is_authorization()) => {
            services.go_without_idempotence(&error);
            Ok(Vec::new())
        }
        outcome => outcome,
    }
}
