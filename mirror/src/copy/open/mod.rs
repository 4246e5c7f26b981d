//! Opening partitions: the one path for a start, a crash, a move, a truncation and a doubtful write.
//!
//! 1. [`claim`] each partition, which fences whoever wrote it before.
//! 2. [`validate`] its stored position against both logs.
//! 3. [`compare`] what the target holds past that position with the source.
//!
//! Before the last, it gets its [`loop_check`]: which batches are echoes, and our producer registered.
//! All steps but the last take many partitions per round trip.

mod claim;
mod compare;
mod comparing;
mod facts;
mod landmarks;
mod loop_check;
mod loss;
mod lost_markers;
mod marked;
mod missing_epochs;
mod position_epochs;
mod recent_copies;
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

pub(crate) use self::claim::Claimed;
#[cfg(test)]
pub(crate) use self::compare::UncommittedCopies;
pub(crate) use self::comparing::compare;
pub(crate) use self::facts::{OpeningFacts, leader_logs};
pub(crate) use self::loop_check::find_echoes;
use self::loop_check::{Candidate, WriteFacts};
use self::loss::Loss;
pub(crate) use self::marked::SourceGrowth;
#[cfg(test)]
pub(crate) use self::missing_epochs::{Agreement, agreement};
#[cfg(test)]
pub(crate) use self::position_epochs::EpochSearch;
pub(crate) use self::position_epochs::find_epoch;
#[cfg(test)]
pub(crate) use self::register::NewRegistration;
use self::validate::StartPosition;
pub(crate) use self::validate::StoredPosition;
#[cfg(test)]
pub(crate) use self::validate::{LeaderLog, PositionFacts};
use super::blockage::{Blockage, Reach};
use super::context::CopyContext;
use super::incident::Incident;
use super::progress::CopyProgress;
use super::purpose::Terms;
use crate::flow::{Side, differ};
use crate::state::map::{Claim, Route};
use crate::state::origins::Echoes;

#[derive(Clone, Debug)]
pub struct OpenRequest {
    pub route: Route,
    /// A transform chose the target topic, so other source topics may feed it too.
    pub routed: bool,
    /// For its claim. No batch has been stored under a claim that has it, so such a claim can be kept.
    pub token: Uuid,
    /// A producer whose epoch the target has refused, so that a claim which still has it needs a new id.
    pub refused: Option<Producer>,
    /// Whether to wait for another task that has not let go of it yet.
    pub patient: bool,
    /// Where a write has landed on an offset that an earlier one had.
    pub target_cut: Option<i64>,
    pub growth: SourceGrowth,
    /// Whether the claim may have the producer epoch of the one before it, if the route keeps its offsets.
    pub may_keep_epoch: bool,
}

#[derive(Clone, Debug)]
pub struct OpenedPartition {
    pub progress: CopyProgress,
    pub producer: Producer,
    pub bounds: LogBounds,
    /// The target topic's `max.message.bytes`.
    pub max_bytes: Option<usize>,
    /// The target's end, while copies that were never committed may lie before it.
    pub compare_until: Option<i64>,
    /// Whether the progress is just what is stored.
    pub is_stored: bool,
    pub incidents: Vec<Incident>,
    /// Until it is settled, which has to wait for the comparison.
    pub loss: Option<Loss>,
    /// It speaks for every batch below the end of `bounds`.
    pub echoes: Echoes,
    /// Set if it is to keep its offsets, until it has been aligned.
    pub equal_offsets: Option<Terms>,
}

#[derive(Clone, Debug)]
pub enum NotOpened {
    Blocked(Blockage),
    Marked(SourceGrowth),
    NotReleased,
    /// Every connector of a flow selects the heartbeats, so it is no fault that another has them.
    CopiedByAnother,
    /// It has to be opened again: its records have new origins, or its topic has become two-way.
    Outdated,
    /// The target has lost a marker of ours, and the next producer epoch aborts that transaction.
    HangingTransaction,
}

#[derive(Default)]
pub struct OpenResults {
    pub metadata: Vec<(Side, Metadata)>,
    pub outcomes: BTreeMap<TopicPartition, Result<OpenedPartition, NotOpened>>,
}

impl OpenRequest {
    /// `None` where a transform picks the topic record by record.
    fn target(&self) -> Option<TopicPartition> {
        (!self.route.target.is_empty()).then(|| self.route.target_partition())
    }

    /// Whether to look for committed copies that lack their progress. Routes to one partition share the task's producer,
    /// so theirs cannot be told apart.
    fn may_lack_progress(&self, context: &CopyContext) -> bool {
        context.hanging.has_lost_progress() && !self.routed
    }
}

impl OpenedPartition {
    /// Turns a loss into an incident or a blockage, once no comparison is left that could lessen it.
    pub fn settle_loss(&mut self) -> Result<(), Blockage> {
        if let Some(loss) = self.loss.take_if(|_| self.compare_until.is_none() && self.equal_offsets.is_none()) {
            self.incidents.extend(loss.settle()?);
        }
        Ok(())
    }
}

impl OpenResults {
    /// Takes the requests that `judge` refuses out of the round.
    fn sift(&mut self, requests: &mut Vec<OpenRequest>, mut judge: impl FnMut(&OpenRequest) -> Result<(), NotOpened>) {
        requests.retain(|request| {
            judge(request).map_err(|refusal| self.outcomes.insert(request.route.source.clone(), Err(refusal))).is_ok()
        });
    }
}

impl From<Blockage> for NotOpened {
    fn from(blockage: Blockage) -> Self {
        Self::Blocked(blockage)
    }
}

/// `topics` are all of the task's, by side, so that the round's metadata serves the whole task.
pub(super) async fn open(
    context: &CopyContext,
    mut requests: Vec<OpenRequest>,
    topics: [Vec<Arc<str>>; 2],
) -> OpenResults {
    let mut round = OpenResults::default();
    let outcome = tokio::select! {
        biased;
        tried = try_open(context, &mut requests, topics, &mut round) => {
            tried.map_err(|blockage| blockage.reach(Reach::Task).into())
        }
        () = lost_markers::await_hanging_progress(context) => Err(NotOpened::HangingTransaction),
    };
    round.sift(&mut requests, |_| outcome.clone());
    round
}

async fn try_open(
    context: &CopyContext,
    requests: &mut Vec<OpenRequest>,
    [source_topics, target_topics]: [Vec<Arc<str>>; 2],
    round: &mut OpenResults,
) -> Result<(), Blockage> {
    let read_at = Instant::now();
    let has_map = context.read_map().await?;
    marked::hold(context, requests, round).await;
    let mut probes = Vec::new();
    round.sift(requests, |request| claim::stand_by(context, request, read_at, &mut probes));
    context.map.write(&probes).await?;
    round.sift(requests, |request| claim::await_release(context, request));
    if requests.is_empty() {
        return Ok(());
    }
    let routed = requests.iter().filter(|it| it.routed).filter_map(OpenRequest::target).map(|it| it.topic);
    for topic in BTreeSet::from_iter(routed) {
        if let Err(failure) = context.prepare_topic(&topic).await {
            let blockage = Blockage::from(failure);
            round.sift(requests, |it| if it.route.target == topic { Err(blockage.clone().into()) } else { Ok(()) });
        }
    }
    let (source, target) =
        try_join(context.source.metadata(Some(&source_topics)), context.target.metadata(Some(&target_topics))).await?;
    round.sift(requests, |request| {
        let sides = [
            (Side::Source, &context.source, &source, Some(request.route.source.clone())),
            (Side::Target, &context.target, &target, request.target()),
        ];
        sides.into_iter().try_for_each(|(side, client, metadata, partition)| {
            match partition.map(|it| (metadata.leader(&it), it)) {
                Some((Err(code), partition)) => {
                    Err(Blockage::leaderless(side, client.alias(), &partition, code).into())
                }
                _ => Ok(()),
            }
        })
    });

    let mut terms = BTreeMap::new();
    for OpenRequest { route, may_keep_epoch, .. } in requests.iter_mut() {
        let failback = context.map.state().equal_at_failback(route, target.topic_id(&route.target));
        // A source that is made again is not the one that was equal, but does not make it so again either.
        let failback = failback.filter(|it| !it.goes_on || !differ(it.source_id, source.topic_id(&route.source.topic)));
        terms.extend(
            context.purpose.equal_offsets(&context.settings, route, failback).map(|it| (route.source.clone(), it)),
        );
        *may_keep_epoch &= terms.contains_key(&route.source);
    }
    let standing = |route: &Route| context.map.state().claim(route).map(Claim::producer);
    let mut earlier: BTreeMap<_, _> = requests
        .iter()
        .map(|OpenRequest { route, .. }| (route.source.clone(), (route.clone(), standing(route))))
        .collect();
    let mut claims = claim::claim(context, requests, has_map).await?;
    round.sift(requests, |request| claims.contains_key(&request.route.source).then_some(()).ok_or_else(claim::lost));
    let mut candidates = Vec::new();
    let mut gathered = facts::gather(context, requests, &source, &target).await?;
    let refusals = lost_markers::settle(context, requests, &target, &mut gathered).await;
    round.outcomes.extend(refusals.into_iter().map(|(partition, refusal)| (partition, Err(refusal))));
    for (partition, findings) in gathered {
        let Some((claimed, (route, producer))) = claims.remove(&partition).zip(earlier.remove(&partition)) else {
            continue;
        };
        let candidate = findings.and_then(|findings| {
            let past = WriteFacts::of(&findings.facts, producer == Some(claimed.producer));
            let mut opened = decide(findings, claimed, terms.remove(&partition))?;
            // A position that was taken from the map is not among our own offsets yet.
            let is_new = |claim: &Claim| claim.ownership.owner.is_some() && !claim.ownership.has_offset;
            opened.is_stored &=
                !context.map.state().has_shared_head(&route) && !opened.progress.claim.as_ref().is_some_and(is_new);
            Ok(Candidate { route, past, opened })
        });
        match candidate {
            Ok(candidate) => candidates.push(candidate),
            Err(blockage) => drop(round.outcomes.insert(partition, Err(blockage.into()))),
        }
    }
    position_epochs::find(&context.source, &source, &mut candidates).await;
    uncommitted::narrow(context, &mut candidates).await;
    round.outcomes.extend(loop_check::check_loops(context, candidates, &source, &target).await?);
    round.metadata = vec![(Side::Source, source), (Side::Target, target)];
    Ok(())
}

pub(super) fn decide(
    findings: OpeningFacts,
    Claimed { claim, producer, inherited }: Claimed,
    equal_offsets: Option<Terms>,
) -> Result<OpenedPartition, Blockage> {
    let OpeningFacts { facts, max_bytes } = findings;
    let StartPosition { mut progress, mut incidents, loss } = facts.validate()?;
    if claim.as_ref().is_some_and(|claim| claim.ownership.has_offset) {
        incidents.extend(facts.offset_gone(&progress));
    }
    let target_end = facts.target.map(|target| target.end);
    if differ(facts.map.source_id, progress.map.source_id) || differ(facts.map.target_id, progress.map.target_id) {
        (progress.map.foreign, progress.map.marker, progress.map.may_be_two_way) = Default::default();
    } else if let Some((from, end)) =
        facts.map.runs.last().map(|run| run.target_end()).or(progress.target_offset).zip(target_end)
    {
        progress.map.note_tail(from..end);
    }
    progress.map.kept_offsets.take_if(|_| equal_offsets.is_none() || facts.map.target_id != progress.map.target_id);
    let compare_until = target_end.filter(|end| progress.target_offset < Some(*end) && inherited);
    if compare_until.is_none() {
        progress.target_offset = target_end;
        progress.last_write = facts.stored.and_then(|stored| stored.provenance?.last_write);
    }
    let same = |stored: StoredPosition| {
        stored.next == progress.position.offset && stored.provenance == Some(progress.provenance())
    };
    let is_stored = facts.stored.is_some_and(same) && (claim.is_none() || progress.map == facts.map);
    let bounds = LogBounds { start: facts.source.start, stable: facts.source.end, end: facts.source.end };
    let (progress, echoes) = (CopyProgress { claim, ..progress }, Echoes::default());
    let mut opened = OpenedPartition {
        progress,
        producer,
        bounds,
        max_bytes,
        compare_until,
        is_stored,
        incidents,
        loss,
        echoes,
        equal_offsets,
    };
    opened.settle_loss().map(|()| opened)
}
