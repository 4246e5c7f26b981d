//! Claims partitions. A partition keeps its producer id from owner to owner, and each claim raises
//! the epoch, so that the new owner's first write makes brokers refuse a frozen predecessor's. One that keeps its
//! offsets keeps the epoch too, since a write that lands just before that first one would shift it.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use tain_connector::problems::ProblemKind;
use tain_kafka::batch::Producer;
use tain_kafka::{Error, LogRecord, TopicPartition};

use super::{NotOpened, OpenRequest};
use crate::copy::blockage::Blockage;
use crate::copy::context::CopyContext;
use crate::copy::standby::spent_probes;
use crate::state::map::{Claim, MapError, MapState, Ownership};

const IDS_AT_ONCE: usize = 64;

pub struct Claimed {
    pub claim: Option<Claim>,
    pub producer: Producer,
    /// Whether copies under the same producer id may lie past the stored position.
    pub inherited: bool,
}

/// Refuses a partition that another connector is copying. The map topic was read to its end after `read_at`.
pub(super) fn stand_by(
    context: &CopyContext,
    request: &OpenRequest,
    read_at: Instant,
    probes: &mut Vec<LogRecord>,
) -> Result<(), NotOpened> {
    let state = context.map.state();
    let Some(holder) = context.standby().holder(&state, &request.route, [read_at, Instant::now()], probes) else {
        return Ok(());
    };
    if context.settings.flow.policy.is_heartbeats(&request.route.source.topic) {
        return Err(NotOpened::CopiedByAnother);
    }
    let remedy = "take the topic out of one of the two; this one goes on from there if the other stops";
    Err(Blockage::new(ProblemKind::Fenced, format!("{holder} copies it already")).remedy(remedy).into())
}

/// When a partition moves between tasks both run at once, and only the old one knows when its last
/// write has landed. A predecessor with our own task number has been stopped by the worker, and
/// a transactional one fenced.
pub(super) fn await_release(context: &CopyContext, request: &OpenRequest) -> Result<(), NotOpened> {
    let state = context.map.state();
    let held = state
        .claim(&request.route)
        .is_some_and(|claim| !claim.released && !claim.transactional && claim.task != context.task);
    if held && request.patient { Err(NotOpened::NotReleased) } else { Ok(()) }
}

pub(super) fn lost() -> NotOpened {
    Blockage::new(ProblemKind::Fenced, "another task has claimed it").into()
}

fn no_lease() -> Blockage {
    Blockage::new(ProblemKind::NoLease, "the worker holds no lease")
}

/// Leaves out the partitions whose claims lost.
pub(super) async fn claim(
    context: &CopyContext,
    requests: &[OpenRequest],
    has_map: bool,
) -> Result<BTreeMap<TopicPartition, Claimed>, Blockage> {
    let assignment = context.lease.held().ok_or_else(no_lease)?;
    let mut claims = producers(context, requests, has_map).await?;
    if !has_map {
        return Ok(claims);
    }
    let (mut records, transactional) = (Vec::new(), context.exactly_once.is_some());
    for request @ OpenRequest { route, token, .. } in requests {
        let (state, Some(Claimed { producer, .. })) = (context.map.state(), claims.get(&route.source)) else {
            continue;
        };
        let standby = context.standby();
        let ours = Claim {
            ownership: Ownership::after(state.claim(route), standby.owner(), context.session),
            ..Claim::new(state.next_round(route), *token, *producer, transactional, assignment, context.task)
        };
        // The producer was worked out from the standing claim, which must still be the one that we outbid.
        let fences = |standing: &Claim| {
            standing.producer_id != producer.id
                || standing.producer_epoch < producer.epoch
                || producer.id < 0
                || transactional
                || request.may_keep_epoch
        };
        let wins = state
            .claim(route)
            .is_none_or(|standing| ours.outranks(standing) && fences(standing) && standby.may_outbid(standing));
        if wins && kept(&state, request) != Some(*producer) {
            records.push(ours.record(route));
        }
    }
    // Rounds that were read under a lease come before those of any later generation.
    context.lease.held().ok_or_else(no_lease)?;
    match context.map.write(&records).await {
        Err(MapError::Kafka(error)) if error.code().is_some_and(|code| code.is_authorization()) => {
            context.go_without_map(&error);
            return producers(context, requests, false).await;
        }
        outcome => outcome?,
    }
    context.go_with_map();
    let mut tombstones = Vec::new();
    for OpenRequest { route, token, .. } in requests {
        let state = context.map.state();
        let won = state.claim_won_by(route, *token).filter(|claim| !claim.released);
        if let Some((claimed, claim)) =
            claims.remove(&route.source).zip(won).filter(|(it, won)| it.producer == won.producer())
        {
            claims.insert(route.source.clone(), Claimed { claim: Some(claim.clone()), ..claimed });
            tombstones.extend(state.claims_to_remove(route, *token));
        }
    }
    tombstones.extend(spent_probes(&context.map.state()));
    context.map.write(&tombstones).await?;
    Ok(claims)
}

/// The producer of a claim of ours that still stands. Its epoch is unused, so a retry needs no other.
fn kept(state: &MapState, OpenRequest { route, token, .. }: &OpenRequest) -> Option<Producer> {
    state.claim_won_by(route, *token).filter(|claim| !claim.released).map(Claim::producer)
}

/// The next epoch of each partition's producer, or else a new producer. Brokers keep producer state
/// per partition, so partitions can share a new id unless a transform may route two to one.
async fn producers(
    context: &CopyContext,
    requests: &[OpenRequest],
    has_map: bool,
) -> Result<BTreeMap<TopicPartition, Claimed>, Blockage> {
    if let Some(transactions) = context.transactions() {
        let claimed = |request: &OpenRequest| {
            let inherited = request.may_lack_progress(context);
            (request.route.source.clone(), Claimed { claim: None, producer: transactions.producer(), inherited })
        };
        return Ok(requests.iter().map(claimed).collect());
    }
    let next_epoch = |request: &OpenRequest| {
        let state = context.map.state();
        let standing = state.claim(&request.route).filter(|claim| has_map && !claim.transactional)?.producer();
        let epoch = standing.epoch.saturating_add((kept(&state, request).is_none() && !request.may_keep_epoch).into());
        // Brokers keep the highest epoch for themselves.
        (standing.id >= 0 && epoch < i16::MAX && Some(standing) != request.refused)
            .then_some(Producer { epoch, ..standing })
    };
    let inherited: Vec<_> = requests.iter().map(|request| next_epoch(request).filter(|_| context.idempotent)).collect();
    let without_producer = || requests.iter().zip(&inherited).filter(|(_, producer)| producer.is_none());
    let wanted = without_producer().filter(|(request, _)| request.routed).count()
        + usize::from(without_producer().any(|(it, _)| !it.routed));
    let mut fresh = new_producers(context, wanted).await?.into_iter();
    let mut shared = None;
    let claimed = requests.iter().zip(&inherited).map(|(request, inherited)| {
        let mut next = || fresh.next().unwrap_or(Producer::ANONYMOUS);
        let producer =
            inherited.unwrap_or_else(|| if request.routed { next() } else { *shared.get_or_insert_with(next) });
        (request.route.source.clone(), Claimed { claim: None, producer, inherited: inherited.is_some() })
    });
    Ok(claimed.collect())
}

/// Gives none where idempotence is switched off, refused or not offered.
async fn new_producers(context: &CopyContext, count: usize) -> Result<Vec<Producer>, Error> {
    let asked = stream::iter(0..if context.idempotent { count } else { 0 }).map(|_| context.target.init_producer_id());
    match asked.buffered(IDS_AT_ONCE).map_ok(|(id, epoch)| Producer { id, epoch }).try_collect().await {
        Err(error)
            if error.code().is_some_and(|code| code.is_authorization())
                || matches!(error, Error::Unsupported { .. }) =>
        {
            context.go_without_idempotence(&error);
            Ok(Vec::new())
        }
        outcome => outcome,
    }
}
