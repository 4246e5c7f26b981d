//! Opening partitions: the one path for a start, a crash, a move, a truncation and a doubtful write.
//!
//! 1. [`claim`] each partition, which fences whoever wrote it before.
//! 2. [`validate`] its stored position against both logs.
//! 3. [`compare`] what the target holds past that position with the source.
//!
//! Before the last, it gets its [`clearance`]: which batches are echoes, and our producer registered.
//! All steps but the last take many partitions per round trip.

mod claim;
mod clearance;
mod compare;
mod comparing;
mod facts;
mod landmarks;
mod loss;
mod lost_markers;
mod marked;
mod missing_epochs;
mod position_epochs;
mod register;
mod restored;
mod seeks;
mod takeover;
mod uncommitted;
mod validate;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use futures::future::try_join;
use tain_kafka::batch::Producer;
use tain_kafka::reader::LogBounds;
use tain_kafka::{Metadata, TopicPartition};
use uuid::Uuid;

pub(super) use self::claim::Claimed;
pub(super) use self::clearance::screen;
use self::clearance::{Candidate, Past};
pub(super) use self::compare::Comparison;
pub(super) use self::comparing::compare;
pub(super) use self::facts::Findings;
use self::loss::Loss;
pub use self::marked::Watch;
#[cfg(test)]
pub(super) use self::missing_epochs::{Agreement, agreement};
#[cfg(test)]
pub(super) use self::position_epochs::EpochSearch;
#[cfg(test)]
pub(super) use self::register::Applicant;
pub use self::validate::Incident;
use self::validate::Start;
pub(super) use self::validate::{Facts, Log, Stored};
use super::copy::{Blockage, Ledger, Reach};
use super::services::Services;
use crate::flow::Side;
use crate::offset_map::{Claim, Route};
use crate::origins::Echoes;
use crate::topic_ids::differ;

#[derive(Clone, Debug)]
pub struct Request {
    pub route: Route,
    /// A transform chose the target topic, so other source topics may feed it too.
    pub routed: bool,
    /// For its claim. No batch has been stored under a claim that has it, so such a claim can be kept.
    pub token: Uuid,
    /// Whether to wait for another task that has not let go of it yet.
    pub patient: bool,
    /// Where a write has landed on an offset that an earlier one had.
    pub target_cut: Option<i64>,
    pub watch: Watch,
}

#[derive(Clone, Debug)]
pub struct Opened {
    pub ledger: Ledger,
    pub producer: Producer,
    pub bounds: LogBounds,
    /// The target topic's `max.message.bytes`.
    pub max_bytes: Option<usize>,
    /// The target's end, while copies that were never committed may lie before it.
    pub compare_until: Option<i64>,
    /// Whether the ledger is just what is stored.
    pub is_stored: bool,
    pub incidents: Vec<Incident>,
    /// Until it is settled, which has to wait for the comparison.
    pub loss: Option<Loss>,
    /// It speaks for every batch below the end of `bounds`.
    pub echoes: Echoes,
}

#[derive(Clone, Debug)]
pub enum Refusal {
    Blocked(Blockage),
    Marked(Watch),
    NotReleased,
    /// It has to be opened again: its records have new origins, or its topic has become two-way.
    Outdated,
    /// The target has lost a marker of ours, and the next producer epoch aborts that transaction.
    HangingTransaction,
}

#[derive(Default)]
pub struct Round {
    pub metadata: Vec<(Side, Metadata)>,
    pub outcomes: BTreeMap<TopicPartition, Result<Opened, Refusal>>,
}

impl Request {
    /// `None` where a transform picks the topic record by record.
    fn target(&self) -> Option<TopicPartition> {
        (!self.route.target.is_empty()).then(|| self.route.target_partition())
    }
}

impl Opened {
    /// Turns a loss into an incident or a blockage, once no comparison is left that could lessen it.
    pub fn settle_loss(&mut self) -> Result<(), Blockage> {
        if let Some(loss) = self.loss.take_if(|_| self.compare_until.is_none()) {
            self.incidents.extend(loss.settle()?);
        }
        Ok(())
    }
}

impl Round {
    /// Takes the requests that `judge` refuses out of the round.
    fn sift(&mut self, requests: &mut Vec<Request>, mut judge: impl FnMut(&Request) -> Result<(), Refusal>) {
        requests.retain(|request| {
            judge(request).map_err(|refusal| self.outcomes.insert(request.route.source.clone(), Err(refusal))).is_ok()
        });
    }
}

impl From<Blockage> for Refusal {
    fn from(blockage: Blockage) -> Self {
        Self::Blocked(blockage)
    }
}

/// `topics` are all of the task's, by side, so that the round's metadata serves the whole task.
pub(super) async fn open(services: &Services, mut requests: Vec<Request>, topics: [Vec<Arc<str>>; 2]) -> Round {
    let mut round = Round::default();
    if let Err(blockage) = try_open(services, &mut requests, topics, &mut round).await {
        round.sift(&mut requests, |_| Err(blockage.clone().reach(Reach::Task).into()));
    }
    round
}

async fn try_open(
    services: &Services,
    requests: &mut Vec<Request>,
    [source_topics, target_topics]: [Vec<Arc<str>>; 2],
    round: &mut Round,
) -> Result<(), Blockage> {
    let read_at = Instant::now();
    let has_map = services.read_map().await?;
    marked::hold(services, requests, round).await;
    let mut probes = Vec::new();
    round.sift(requests, |request| claim::stand_by(services, request, read_at, &mut probes));
    services.map.write(&probes).await?;
    round.sift(requests, |request| claim::await_release(services, request));
    if requests.is_empty() {
        return Ok(());
    }
    let routed = requests.iter().filter(|it| it.routed).filter_map(Request::target).map(|it| it.topic);
    for topic in BTreeSet::from_iter(routed) {
        if let Err(failure) = services.destinations.prepare(&topic).await {
            let blockage = Blockage::from(failure);
            round.sift(requests, |it| if it.route.target == topic { Err(blockage.clone().into()) } else { Ok(()) });
        }
    }
    let (source, target) =
        try_join(services.source.metadata(Some(&source_topics)), services.target.metadata(Some(&target_topics)))
            .await?;
    round.sift(requests, |request| {
        let sides = [
            (&services.source, &source, Some(request.route.source.clone())),
            (&services.target, &target, request.target()),
        ];
        sides.into_iter().try_for_each(|(client, metadata, partition)| {
            match partition.map(|it| (metadata.leader(&it), it)) {
                Some((Err(code), partition)) => Err(Blockage::leaderless(client.alias(), &partition, code).into()),
                _ => Ok(()),
            }
        })
    });

    let standing = |route: &Route| services.map.state().claim(route).map(Claim::producer);
    let mut earlier: BTreeMap<_, _> =
        requests.iter().map(|Request { route, .. }| (route.source.clone(), (route.clone(), standing(route)))).collect();
    let mut claims = claim::claim(services, requests, has_map).await?;
    round.sift(requests, |request| claims.contains_key(&request.route.source).then_some(()).ok_or_else(claim::lost));
    let mut candidates = Vec::new();
    let mut gathered = facts::gather(services, requests, &source, &target).await?;
    let refusals = lost_markers::settle(services, requests, &target, &mut gathered).await;
    round.outcomes.extend(refusals.into_iter().map(|(partition, refusal)| (partition, Err(refusal))));
    for (partition, findings) in gathered {
        let Some((claimed, (route, producer))) = claims.remove(&partition).zip(earlier.remove(&partition)) else {
            continue;
        };
        let candidate = findings.and_then(|findings| {
            let past = Past::of(&findings.facts, producer == Some(claimed.producer));
            let mut opened = decide(findings, claimed)?;
            // A position that was taken from the map is not among our own offsets yet.
            let is_new = |claim: &Claim| claim.ownership.owner.is_some() && !claim.ownership.has_offset;
            opened.is_stored &=
                !services.map.state().has_shared_head(&route) && !opened.ledger.claim.as_ref().is_some_and(is_new);
            Ok(Candidate { route, past, opened })
        });
        match candidate {
            Ok(candidate) => candidates.push(candidate),
            Err(blockage) => drop(round.outcomes.insert(partition, Err(blockage.into()))),
        }
    }
    position_epochs::find(&services.source, &source, &mut candidates).await;
    uncommitted::narrow(services, &mut candidates).await;
    round.outcomes.extend(clearance::clear(services, candidates, &source, &target).await?);
    round.metadata = vec![(Side::Source, source), (Side::Target, target)];
    Ok(())
}

pub(super) fn decide(findings: Findings, Claimed { claim, producer, inherited }: Claimed) -> Result<Opened, Blockage> {
    let Findings { facts, max_bytes } = findings;
    let Start { mut ledger, incidents, loss } = facts.validate()?;
    let target_end = facts.target.map(|target| target.end);
    if differ(facts.map.source_id, ledger.map.source_id) || differ(facts.map.target_id, ledger.map.target_id) {
        (ledger.map.foreign, ledger.map.marker, ledger.map.may_be_two_way) = Default::default();
    } else if let Some((from, end)) =
        facts.map.runs.last().map(|run| run.target_end()).or(ledger.target_offset).zip(target_end)
    {
        ledger.map.note_tail(from..end);
    }
    let compare_until = target_end.filter(|end| ledger.target_offset < Some(*end) && inherited);
    if compare_until.is_none() {
        ledger.target_offset = target_end;
        ledger.last_write = facts.stored.and_then(|stored| stored.provenance?.last_write);
    }
    let same = |stored: Stored| stored.next == ledger.position.offset && stored.provenance == Some(ledger.provenance());
    let is_stored = facts.stored.is_some_and(same) && (claim.is_none() || ledger.map == facts.map);
    let bounds = LogBounds { start: facts.source.start, stable: facts.source.end, end: facts.source.end };
    let (ledger, echoes) = (Ledger { claim, ..ledger }, Echoes::default());
    let mut opened = Opened { ledger, producer, bounds, max_bytes, compare_until, is_stored, incidents, loss, echoes };
    opened.settle_loss().map(|()| opened)
}
