//! Learns from the source's map topics which batches are echoes, and registers our own producers
//! on the target, so that the flows that read it can do the same.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use tain_kafka::{Metadata, TopicPartition};

use super::register::{Applicant, EpochSpent};
use super::{Facts, Log, Opened, Refusal, Stored, restored};
use crate::flow::map_topic;
use crate::offset_map::{Key, Origin, Provenance, Route};
use crate::origins::{Authors, Echoes, Origins, add_restores};
use crate::source::copy::{Blockage, LOCAL_FOR};
use crate::source::loops::{self, Handicap, Judge, Verdict};
use crate::source::services::Services;
use crate::source::survey;

/// A partition whose position is settled.
pub(super) struct Candidate {
    pub route: Route,
    pub opened: Opened,
    pub past: Past,
}

pub(super) struct Past {
    stored: Option<Stored>,
    is_sought: bool,
    target: Option<Log>,
    mapped_end: Option<i64>,
    epoch_in_use: bool,
}

impl Past {
    pub fn of(facts: &Facts, epoch_in_use: bool) -> Self {
        let mapped_end = facts.map.runs.last().map(|run| run.target_end());
        Self { stored: facts.stored, is_sought: facts.seek.is_some(), target: facts.target, mapped_end, epoch_in_use }
    }

    pub fn provenance(&self) -> Option<Provenance> {
        self.stored?.provenance
    }
}

/// Judges partitions by one reading of the source's maps.
struct Examiner<'a> {
    services: &'a Services,
    origins: Origins,
    source: &'a Metadata,
    target: &'a Metadata,
    /// Each topic is judged once, however many partitions it has.
    verdicts: BTreeMap<(Arc<str>, Option<Handicap>), Result<Verdict, Blockage>>,
}

impl<'a> Examiner<'a> {
    async fn new(services: &'a Services, source: &'a Metadata, target: &'a Metadata) -> Result<Self, Blockage> {
        let mut origins = services.source_maps.read().await.map_err(|error| {
            let blockage = Blockage::from(error);
            Blockage { cause: format!("copies cannot be told from local records: {}", blockage.cause), ..blockage }
        })?;
        let mut unreadable = std::mem::take(&mut origins.unreadable);
        add_restores(&mut unreadable, &services.map.state(), |map| origins.has_map(map));
        origins.unreadable = unreadable;
        Ok(Self { services, origins, source, target, verdicts: BTreeMap::new() })
    }

    fn judge(&self, handicap: Option<Handicap>) -> Judge<'_> {
        let Self { services, origins, source, target, .. } = self;
        Judge { settings: &services.settings, source, target, unreadable: &origins.unreadable, handicap }
    }

    fn authors(&self, partition: &TopicPartition) -> Authors {
        self.origins.authors_of(partition, self.source.topic_id(&partition.topic))
    }

    /// In a restore, the producers of the flow that it undoes.
    fn undone(&self, partition: &TopicPartition) -> Authors {
        let settings = &self.services.settings;
        if !settings.restoring {
            return Authors::default();
        }
        let map = map_topic(&settings.flow.target_alias);
        self.origins.authors_in(&map, partition, self.source.topic_id(&partition.topic))
    }

    /// Which origins' copies are dropped. Even under `tain.copy=local`, a restore takes home those of a lost topic.
    fn drops(&self, route: &Route) -> impl Fn(&Origin) -> bool {
        let (judge, feed, undone) = (self.judge(None), route.feed(), self.undone(&route.source));
        let home = self.target.topic_id(&route.target);
        move |origin| if undone.carry(origin) { origin.is(home) } else { judge.drops(&feed, origin) }
    }

    fn echoes(&self, route: &Route) -> Result<Echoes, Blockage> {
        let (authors, drops) = (self.authors(&route.source), self.drops(route));
        let echoes = authors.echoes(&drops).map_err(mixed)?;
        let Some(&lost_from) = self.services.settings.lost_from.get(&route.source) else { return Ok(echoes) };
        let home = self.target.topic_id(&route.target);
        let of_others = authors.echoes(|origin| drops(origin) && !origin.is(home)).map_err(mixed)?;
        Ok(echoes.until(Some(lost_from)).keeping_out(of_others))
    }

    /// `producer_id` is ours, if we have a map to register it in.
    fn examine(&mut self, route: &Route, producer_id: Option<i64>) -> Result<(Verdict, Echoes), Blockage> {
        let handicap = producer_id.map_or(Some(Handicap::NoMap), |id| (id < 0).then_some(Handicap::NoIdempotence));
        let (feed, key) = (route.feed(), (route.source.topic.clone(), handicap));
        if !self.verdicts.contains_key(&key) {
            // Where a transform picks the topic, no origin can be held against a name.
            let known = self.source.topic_id(&feed.topic);
            let inflows = if feed.target.is_empty() { Vec::new() } else { self.origins.inflows(&feed.topic, known) };
            let verdict = self.judge(handicap).judge(&feed, &inflows);
            self.verdicts.insert(key.clone(), verdict.map_err(Blockage::from));
        }
        let verdict = self.verdicts[&key].clone()?;
        Ok((verdict, self.echoes(route)?))
    }

    /// Those without a position of their own, whose target may hold the originals of what they would copy.
    async fn find_java_ranges(&self, candidates: &[Candidate]) -> Result<BTreeMap<TopicPartition, Blockage>, Blockage> {
        let (mut ranges, mut unregistered) = (BTreeMap::new(), Vec::new());
        for Candidate { route, opened, past } in candidates {
            let (next, end) = (opened.ledger.position.offset, opened.bounds.end);
            if past.stored.is_some() || past.is_sought || next >= end || self.services.settings.has_filter_transform {
                continue;
            }
            let authors = self.authors(&route.source);
            let ahead = authors.unmarked_where(self.drops(route)).into_iter().filter(|it| it.end > next);
            if let Some(range) = ahead.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) {
                ranges.insert(route.source.clone(), java_range(&range, &route.target));
            } else if past.target.is_some_and(|log| log.end > 0) && !authors.is_fed_from_name(&route.target) {
                unregistered.push((route, next..end));
            }
        }
        let routes: Vec<_> = unregistered.iter().map(|(route, _)| *route).collect();
        let Services { settings, source_maps, .. } = self.services;
        let copied = match loops::copied_into(settings, source_maps.client(), &self.origins.listing, &routes).await {
            Err(error) if error.code().is_some_and(|code| code.is_authorization()) => {
                let cause = format!("it may hold Java's copies of the target, which cannot be ruled out: {error}");
                let otherwise = loops::or_unrelated(&loops::config_topic(&settings.flow.target_alias));
                let blockage = Blockage::new("java_range", cause)
                    .remedy(format!("grant Tain's principal that right, {otherwise}"));
                let same_name = routes.iter().filter(|route| route.source.topic == route.target);
                ranges.extend(same_name.map(|route| (route.source.clone(), blockage.clone())));
                BTreeSet::new()
            }
            outcome => outcome?,
        };
        let untaken = unregistered.into_iter().filter(|(route, _)| copied.contains(&route.source));
        ranges.extend(untaken.map(|(route, range)| (route.source.clone(), java_range(&range, &route.target))));
        Ok(ranges)
    }
}

impl Candidate {
    fn producer_id(&self) -> Option<i64> {
        self.opened.ledger.claim.as_ref().map(|claim| claim.producer_id)
    }
}

/// The source's maps are read after its logs' ends, and so speak for every batch below those.
pub(super) async fn clear(
    services: &Services,
    mut candidates: Vec<Candidate>,
    source: &Metadata,
    target: &Metadata,
) -> Result<BTreeMap<TopicPartition, Result<Opened, Refusal>>, Blockage> {
    if candidates.is_empty() {
        return Ok(BTreeMap::new());
    }
    restored::settle(services, &mut candidates).await?;
    let mut examiner = Examiner::new(services, source, target).await?;
    let mut java_ranges = examiner.find_java_ranges(&candidates).await?;
    let (mut outcomes, mut cleared) = (BTreeMap::new(), Vec::new());
    let (mut records, mut recorded, mut is_takeover) = (Vec::new(), BTreeSet::new(), false);
    for mut candidate in candidates {
        let mut admit = || -> Result<(), Refusal> {
            let producer_id = candidate.producer_id();
            let Candidate { route, opened, past } = &mut candidate;
            let (Verdict { two_way, lineage }, echoes) = examiner.examine(route, producer_id)?;
            if let Some(blockage) = java_ranges.remove(&route.source) {
                return Err(blockage.into());
            }
            opened.echoes = echoes;
            let Some(claim) = &opened.ledger.claim else { return Ok(()) };
            if !opened.ledger.map.may_be_two_way && two_way {
                (opened.ledger.map.may_be_two_way, opened.is_stored) = (true, false);
            }
            let Past { stored, target, mapped_end, epoch_in_use, .. } = *past;
            let (round, producer, lineage) = (claim.round, opened.producer, &lineage);
            let applicant = Applicant { route, round, producer, epoch_in_use, lineage, stored, target, mapped_end };
            let (state, feed) = (services.map.state(), route.feed());
            let paperwork = applicant.paperwork(state.origins()).map_err(|EpochSpent| Refusal::Outdated)?;
            let is_news = !feed.target.is_empty() && state.origins().lineage(&feed) != Some(lineage);
            if is_news && recorded.insert(feed.topic.clone()) {
                records.push(Key::Origin(feed).with(lineage));
            }
            records.extend(paperwork.records);
            is_takeover |= paperwork.is_takeover;
            Ok(())
        };
        match admit() {
            Ok(()) => cleared.push(candidate),
            Err(refusal) => drop(outcomes.insert(candidate.route.source, Err(refusal))),
        }
    }
    services.map.write(&records).await?;
    if is_takeover && services.exactly_once.is_some() {
        // Java had our transactional id, and so our producer id, which readers still take for local.
        tokio::time::sleep(LOCAL_FOR).await;
    }
    if !records.is_empty() && cleared.iter().any(|it| it.opened.producer.id < 0) {
        // Nobody looks an anonymous batch up. An opposite flow that started meanwhile has either seen
        // our registration or shows now.
        examiner = Examiner::new(services, source, target).await?;
    }
    for candidate in cleared {
        let examined = examiner.examine(&candidate.route, candidate.producer_id());
        let home = restored::done(&candidate.opened.ledger.map);
        let opened = examined.map(|(_, echoes)| Opened { echoes: echoes.and_all_in(home), ..candidate.opened });
        outcomes.insert(candidate.route.source, opened.map_err(Into::into));
    }
    Ok(outcomes)
}

/// For open partitions that have met a producer they do not know.
pub(in crate::source) async fn screen(
    services: &Services,
    routes: Vec<Route>,
    source: &Metadata,
    target: &Metadata,
) -> Vec<(TopicPartition, Result<Echoes, Refusal>)> {
    let mut examiner = Examiner::new(services, source, target).await;
    let mut screen = |route: &Route| {
        let examiner = examiner.as_mut().map_err(|blockage| blockage.clone())?;
        let ours = services.map.state().origins().latest_on(route).map(|it| (it.producer.id, it.registration.clone()));
        let (Verdict { lineage, two_way }, echoes) = examiner.examine(route, ours.as_ref().map(|(id, _)| *id))?;
        // Records from further upstream need a new epoch, which makes the next flow look again.
        if ours.is_some_and(|(_, registration)| !registration.covers(&lineage)) {
            return Err(Refusal::Outdated);
        }
        let state = services.map.state();
        match state.map(route) {
            // Opening notes it in the map, for when the opposite map cannot be read.
            Some(map) if two_way && !map.may_be_two_way => Err(Refusal::Outdated),
            Some(map) => Ok(echoes.and_all_in(restored::done(map))),
            None => Ok(echoes),
        }
    };
    routes.iter().map(|route| (route.source.clone(), screen(route))).collect()
}

impl From<survey::Refusal> for Blockage {
    fn from(survey::Refusal { kind, cause, remedy }: survey::Refusal) -> Self {
        Self { remedy, ..Self::new(kind, cause) }
    }
}

fn mixed([echoed, other]: [Arc<str>; 2]) -> Blockage {
    let cause =
        format!("one transactional producer has copied both {echoed} and {other} into it, so echoes cannot be told");
    Blockage::new("loop", cause).remedy("set tain.copy=local, or exclude the topic from one of the flows")
}

fn java_range(Range { start, end }: &Range<i64>, home: &str) -> Blockage {
    let cause = format!("offsets {start} to {} may hold Java's copies of {home}, which look local", end - 1);
    Blockage::new("java_range", cause).remedy(format!("choose a position with `tain seek`: {end} passes them all"))
}
