//! Learns from the source's map topics which batches are echoes, and registers our own producers
//! on the target, so that the flows that read it can do the same.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use tain_connector::problems::ProblemKind;
use tain_kafka::{Metadata, TopicPartition};

use super::register::{EpochSpent, NewRegistration};
use super::validate::{LeaderLog, PositionFacts, StoredPosition};
use super::{NotOpened, OpenedPartition, restored};
use crate::copy::blockage::Blockage;
use crate::copy::context::CopyContext;
use crate::flow::map_topic;
use crate::state::loops::{self, EchoRules, FeedVerdict, LOCAL_FOR, LoopRules, UnmarkedReason};
use crate::state::map::{Key, MapError, Provenance, Route};
use crate::state::origins::{Echoes, Origins, add_restores};

/// A partition whose position is settled.
pub(super) struct Candidate {
    pub route: Route,
    pub opened: OpenedPartition,
    pub past: WriteFacts,
}

pub(super) struct WriteFacts {
    stored: Option<StoredPosition>,
    is_sought: bool,
    target: Option<LeaderLog>,
    mapped_end: Option<i64>,
    epoch_in_use: bool,
}

impl WriteFacts {
    pub fn of(facts: &PositionFacts, epoch_in_use: bool) -> Self {
        let mapped_end = facts.map.runs.last().map(|run| run.target_end());
        Self { stored: facts.stored, is_sought: facts.seek.is_some(), target: facts.target, mapped_end, epoch_in_use }
    }

    pub fn provenance(&self) -> Option<Provenance> {
        self.stored?.provenance
    }
}

/// Judges partitions by one reading of the source's maps.
struct LoopChecker<'a> {
    context: &'a CopyContext,
    origins: Origins,
    source: &'a Metadata,
    target: &'a Metadata,
    /// Each topic is judged once, however many partitions it has.
    verdicts: BTreeMap<(Arc<str>, Option<UnmarkedReason>), Result<FeedVerdict, Blockage>>,
}

impl<'a> LoopChecker<'a> {
    async fn new(context: &'a CopyContext, source: &'a Metadata, target: &'a Metadata) -> Result<Self, Blockage> {
        let mut origins = read_origins(context).await.map_err(|error| {
            let blockage = Blockage::from(error);
            Blockage { cause: format!("copies cannot be told from local records: {}", blockage.cause), ..blockage }
        })?;
        let mut unreadable = std::mem::take(&mut origins.unreadable);
        add_restores(&mut unreadable, &context.map.state(), |map| origins.has_map(map));
        origins.unreadable = unreadable;
        Ok(Self { context, origins, source, target, verdicts: BTreeMap::new() })
    }

    fn judge(&self, unmarked_reason: Option<UnmarkedReason>) -> LoopRules<'_> {
        let Self { context, origins, source, target, .. } = self;
        LoopRules { settings: &context.settings, source, target, unreadable: &origins.unreadable, unmarked_reason }
    }

    fn echo_rules(&self) -> EchoRules<'_> {
        EchoRules { settings: &self.context.settings, origins: &self.origins, source: self.source, target: self.target }
    }

    /// `producer_id` is ours, if we have a map to register it in.
    fn examine(&mut self, route: &Route, producer_id: Option<i64>) -> Result<(FeedVerdict, Echoes), Blockage> {
        let unmarked_reason =
            producer_id.map_or(Some(UnmarkedReason::NoMap), |id| (id < 0).then_some(UnmarkedReason::NoIdempotence));
        let (feed, key) = (route.feed(), (route.source.topic.clone(), unmarked_reason));
        if !self.verdicts.contains_key(&key) {
            // Where a transform picks the topic, no origin can be held against a name.
            let known = self.source.topic_id(&feed.topic);
            let inflows = if feed.target.is_empty() { Vec::new() } else { self.origins.inflows(&feed.topic, known) };
            let verdict = self.judge(unmarked_reason).judge(&feed, &inflows);
            self.verdicts.insert(key.clone(), verdict.map_err(Blockage::from));
        }
        let (purpose, FeedVerdict { two_way, lineage }) = (&self.context.purpose, self.verdicts[&key].clone()?);
        Ok((FeedVerdict { two_way, lineage: purpose.lineage(lineage) }, purpose.echoes(&self.echo_rules(), route)?))
    }

    /// Those without a position of their own, whose target may hold the originals of what they would copy.
    async fn find_java_ranges(&self, candidates: &[Candidate]) -> BTreeMap<TopicPartition, Blockage> {
        let (mut ranges, mut unregistered) = (BTreeMap::new(), Vec::new());
        for Candidate { route, opened, past } in candidates {
            let (next, end) = (opened.progress.position.offset, opened.bounds.end);
            if past.stored.is_some() || past.is_sought || next >= end || self.context.settings.has_filter_transform {
                continue;
            }
            let (rules, purpose) = (self.echo_rules(), &self.context.purpose);
            let ahead = purpose.unmarked_echoes(&rules, route).into_iter().filter(|it| it.end > next);
            if let Some(range) = ahead.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) {
                ranges.insert(route.source.clone(), java_range(&range, &route.target));
            } else if past.target.is_some_and(|log| log.end > 0)
                && !rules.authors(route).is_fed_from_name(&route.target)
            {
                unregistered.push((route, next..end));
            }
        }
        let routes: Vec<_> = unregistered.iter().map(|(route, _)| *route).collect();
        let CopyContext { settings, source_maps, .. } = self.context;
        let doubt = |error| format!("it may hold Java's copies of the target, which cannot be ruled out: {error}");
        let copied = match loops::copied_into(settings, source_maps.client(), &self.origins.listing, &routes).await {
            Err(error) if error.code().is_some_and(|code| code.is_authorization()) => {
                let otherwise = loops::or_unrelated(&loops::config_topic(&settings.flow.target_alias));
                let blockage = Blockage::new(ProblemKind::JavaRange, doubt(error.to_string()))
                    .remedy(format!("grant Tain's principal that right, {otherwise}"));
                let same_name = routes.iter().filter(|route| route.source.topic == route.target);
                ranges.extend(same_name.map(|route| (route.source.clone(), blockage.clone())));
                BTreeSet::new()
            }
            // The round's other partitions do not depend on those topics.
            Err(error) => {
                let blockage = Blockage::from(error);
                let blockage = Blockage { cause: doubt(blockage.cause), ..blockage };
                ranges.extend(routes.iter().map(|route| (route.source.clone(), blockage.clone())));
                BTreeSet::new()
            }
            Ok(copied) => copied,
        };
        let untaken = unregistered.into_iter().filter(|(route, _)| copied.contains(&route.source));
        ranges.extend(untaken.map(|(route, range)| (route.source.clone(), java_range(&range, &route.target))));
        ranges
    }
}

/// Where the file enables the opposite flow, one broker's word will not do for that flow's having no map yet.
async fn read_origins(CopyContext { settings, source_maps, .. }: &CopyContext) -> Result<Origins, MapError> {
    let (origins, expected) = (source_maps.read().await?, Arc::<str>::from(map_topic(&settings.flow.target_alias)));
    let is_known = |origins: &Origins| origins.has_map(&expected) || origins.unreadable.contains_key(&expected);
    if settings.opposite.is_none() || is_known(&origins) {
        return Ok(origins);
    }
    let Err(doubt) = source_maps.client().confirm_absence(&expected).await else { return Ok(origins) };
    // Usually it has just been created.
    Some(source_maps.read().await?).filter(is_known).ok_or(doubt.into())
}

impl Candidate {
    fn producer_id(&self) -> Option<i64> {
        self.opened.progress.claim.as_ref().map(|claim| claim.producer_id)
    }
}

/// The source's maps are read after its logs' ends, and so speak for every batch below those.
pub(super) async fn check_loops(
    context: &CopyContext,
    mut candidates: Vec<Candidate>,
    source: &Metadata,
    target: &Metadata,
) -> Result<BTreeMap<TopicPartition, Result<OpenedPartition, NotOpened>>, Blockage> {
    if candidates.is_empty() {
        return Ok(BTreeMap::new());
    }
    restored::settle(context, &mut candidates).await?;
    let mut checker = LoopChecker::new(context, source, target).await?;
    let mut java_ranges = checker.find_java_ranges(&candidates).await;
    let (mut outcomes, mut cleared) = (BTreeMap::new(), Vec::new());
    let (mut records, mut recorded, mut is_takeover) = (Vec::new(), BTreeSet::new(), false);
    for mut candidate in candidates {
        let mut admit = || -> Result<(), NotOpened> {
            let producer_id = candidate.producer_id();
            let Candidate { route, opened, past } = &mut candidate;
            let (FeedVerdict { two_way, lineage }, echoes) = checker.examine(route, producer_id)?;
            if let Some(blockage) = java_ranges.remove(&route.source) {
                return Err(blockage.into());
            }
            opened.echoes = echoes;
            let Some(claim) = &opened.progress.claim else { return Ok(()) };
            if !opened.progress.map.may_be_two_way && two_way {
                (opened.progress.map.may_be_two_way, opened.is_stored) = (true, false);
            }
            let WriteFacts { stored, target, mapped_end, epoch_in_use, .. } = *past;
            let (round, producer, lineage) = (claim.round, opened.producer, &lineage);
            let new_registration =
                NewRegistration { route, round, producer, epoch_in_use, lineage, stored, target, mapped_end };
            let (state, feed) = (context.map.state(), route.feed());
            let changes = new_registration.changes(state.origins()).map_err(|EpochSpent| NotOpened::Outdated)?;
            let is_news = !feed.target.is_empty() && state.origins().lineage(&feed) != Some(lineage);
            if is_news && recorded.insert(feed.topic.clone()) {
                records.push(Key::Origin(feed).with(lineage));
            }
            records.extend(changes.records);
            is_takeover |= changes.is_takeover;
            Ok(())
        };
        match admit() {
            Ok(()) => cleared.push(candidate),
            Err(refusal) => drop(outcomes.insert(candidate.route.source, Err(refusal))),
        }
    }
    context.map.write(&records).await?;
    if is_takeover && context.exactly_once.is_some() {
        // Java had our transactional id, and so our producer id, which readers still take for local.
        tokio::time::sleep(LOCAL_FOR).await;
    }
    if !records.is_empty() && cleared.iter().any(|it| it.opened.producer.id < 0) {
        // Nobody looks an anonymous batch up. An opposite flow that started meanwhile has either seen
        // our registration or shows now.
        checker = LoopChecker::new(context, source, target).await?;
    }
    for candidate in cleared {
        let examined = checker.examine(&candidate.route, candidate.producer_id());
        let original = restored::done(&candidate.opened.progress.map);
        let opened =
            examined.map(|(_, echoes)| OpenedPartition { echoes: echoes.and_all_in(original), ..candidate.opened });
        outcomes.insert(candidate.route.source, opened.map_err(Into::into));
    }
    Ok(outcomes)
}

/// For open partitions that have met a producer they do not know.
pub async fn find_echoes(
    context: &CopyContext,
    routes: Vec<Route>,
    source: &Metadata,
    target: &Metadata,
) -> Vec<(TopicPartition, Result<Echoes, NotOpened>)> {
    let mut checker = LoopChecker::new(context, source, target).await;
    let mut find = |route: &Route| {
        let checker = checker.as_mut().map_err(|blockage| blockage.clone())?;
        let ours = context.map.state().origins().latest_on(route).map(|it| (it.producer.id, it.registration.clone()));
        let (FeedVerdict { lineage, two_way }, echoes) = checker.examine(route, ours.as_ref().map(|(id, _)| *id))?;
        // Records from further upstream need a new epoch, which makes the next flow look again.
        if ours.is_some_and(|(_, registration)| !registration.covers(&lineage)) {
            return Err(NotOpened::Outdated);
        }
        let state = context.map.state();
        match state.map(route) {
            // Opening notes it in the map, for when the opposite map cannot be read.
            Some(map) if two_way && !map.may_be_two_way => Err(NotOpened::Outdated),
            Some(map) => Ok(echoes.and_all_in(restored::done(map))),
            None => Ok(echoes),
        }
    };
    routes.iter().map(|route| (route.source.clone(), find(route))).collect()
}

fn java_range(Range { start, end }: &Range<i64>, original: &str) -> Blockage {
    let cause = format!("offsets {start} to {} may hold Java's copies of {original}, which look local", end - 1);
    Blockage::new(ProblemKind::JavaRange, cause)
        .remedy(format!("choose a position with `tain seek`: {end} passes them all"))
}
