//! Judges copies by their maps and by a few batches of the target, so that it works with the source dead.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bytes::Bytes;
use tain_connector::Padding;
use tain_kafka::batch::{BatchError, Batches};
use tain_kafka::{Client, TopicId, TopicPartition};

use super::{Equality, is_filler};
use crate::flow::{COPY_AFRESH, GIVE_UP_EQUAL_OFFSETS, SourceSettings};
use crate::operations::moves::PartitionPair;
use crate::state::map::{MapState, MapTopic, PartitionMap, Route};

/// As many as fill one reply.
const PARTITIONS_PER_FETCH: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Inspected {
    /// `None` where the offsets were seen to be equal.
    pub unequal: Option<Unequal>,
    /// `None` where that is not known.
    pub shows_filler: Option<bool>,
}

/// Why a copy is not, or not yet, known to have its original's offsets. Each offset is the target's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Unequal {
    Shifted(i64),
    /// It holds records from here on, and no task has taken it over under `tain.offsets=same`.
    NotTakenOver(i64),
    Foreign(i64),
    LostOnSource(i64),
    EndedAtFailback(i64),
    Padding(Padding),
    Unknown(String),
}

/// What the map and the ends of the logs leave open.
#[derive(Debug, Default, PartialEq, Eq)]
struct ToFetch {
    /// Where the offsets begin that the stored map does not cover.
    tail: Option<i64>,
    tombstone: Option<i64>,
}

impl Unequal {
    pub fn equality(&self) -> Equality {
        match self {
            Self::Shifted(_) | Self::NotTakenOver(_) | Self::Foreign(_) | Self::LostOnSource(_) => Equality::Unequal,
            Self::EndedAtFailback(_) => Equality::EndedAtFailback,
            Self::Padding(_) => Equality::Padding,
            Self::Unknown(_) => Equality::Unknown,
        }
    }

    pub fn remedy(&self) -> String {
        let ways_out = format!("{COPY_AFRESH}; or {GIVE_UP_EQUAL_OFFSETS}");
        match self {
            Self::Padding(_) => "wait for it; `tain lag` shows how far it is".to_owned(),
            Self::Unknown(_) => "see `tain status`".to_owned(),
            Self::NotTakenOver(_) => {
                format!("run the mirror, which takes over a copy that equals its source; otherwise {ways_out}")
            }
            Self::Foreign(_) => format!("stop whatever else writes the copy; then {ways_out}"),
            Self::Shifted(_) | Self::LostOnSource(_) | Self::EndedAtFailback(_) => ways_out,
        }
    }
}

impl fmt::Display for Unequal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shifted(at) => write!(f, "offsets are not equal, since the copy at {at} has its original elsewhere"),
            Self::NotTakenOver(at) => {
                write!(f, "the copy has records from offset {at} on that were not copied under tain.offsets=same")
            }
            Self::Foreign(at) => write!(f, "offsets are not equal, since another producer has written at {at}"),
            Self::LostOnSource(at) => {
                write!(f, "offsets are equal only below {at}, since the source has lost what was copied from there on")
            }
            Self::EndedAtFailback(at) => write!(f, "offsets are equal only below {at}, where a failback left off"),
            Self::Padding(padding) => write!(f, "the copy is not fully padded yet: {padding}"),
            Self::Unknown(why) => write!(f, "whether offsets are equal is unknown, since {why}"),
        }
    }
}

/// A command's file may be older than the connector's config, so the map counts too.
pub(crate) fn keeps_offsets(settings: &SourceSettings, topic: &str, map: Option<&PartitionMap>) -> bool {
    settings.keeps_offsets(topic) || map.is_some_and(|map| map.kept_offsets.is_some())
}

/// The offset at which a failback has ended equality, if one has.
pub(crate) fn failback_end(state: &MapState, route: &Route, target_id: Option<TopicId>) -> Option<i64> {
    state.equal_at_failback(route, target_id).filter(|it| !it.goes_on).map(|it| it.until)
}

/// One answer for each of `pairs`. With no `map`, Tain has copied nothing.
pub(crate) async fn inspect(target: &Client, map: Option<&MapTopic>, pairs: &[&PartitionPair]) -> Vec<Inspected> {
    let mut found = Vec::new();
    for pairs in pairs.chunks(PARTITIONS_PER_FETCH) {
        let judged = {
            let (state, empty) = (map.map(MapTopic::state), MapState::default());
            let state = state.as_deref().unwrap_or(&empty);
            Vec::from_iter(pairs.iter().map(|pair| (*pair, Writers::of(state, pair), by_map(state, pair))))
        };
        let offsets = |pick: fn(&PartitionPair, &ToFetch) -> Option<i64>| {
            let picked =
                judged.iter().filter_map(|(pair, _, (_, open))| Some((pair.target.clone(), pick(pair, open)?)));
            picked.collect::<BTreeMap<_, _>>()
        };
        // A task finds a foreign record in the middle at its next write, and the map then ends before it.
        let tails = [
            fetch(target, offsets(|_, open| open.tail)).await,
            fetch(target, offsets(|pair, open| open.tail.and(Some(pair.target_log.as_ref().ok()?.end - 1)))).await,
        ];
        let tombstones = fetch(target, offsets(|_, open| open.tombstone)).await;
        for (pair, writers, (mut inspected, open)) in judged {
            for (from, page) in tails.iter().filter_map(|pages| open.tail.zip(pages.get(&pair.target))) {
                let in_tail = || read(page, |batches| writers.first_stranger(batches, from));
                inspected.unequal =
                    inspected.unequal.or_else(|| in_tail().unwrap_or_else(|why| Some(Unequal::Unknown(why))));
            }
            if let Some((offset, page)) = open.tombstone.zip(tombstones.get(&pair.target)) {
                inspected.shows_filler = read(page, |batches| has_filler_at(batches, offset)).ok();
            }
            found.push(inspected);
        }
    }
    found
}

fn by_map(state: &MapState, pair: &PartitionPair) -> (Inspected, ToFetch) {
    let settled = |unequal, shows_filler| (Inspected { unequal: Some(unequal), shows_filler }, ToFetch::default());
    let log = match &pair.target_log {
        Ok(log) => *log,
        Err(_) if pair.has_no_target() => Default::default(),
        Err(error) => return settled(Unequal::Unknown(error.to_string()), None),
    };
    let is_current = |map: &&PartitionMap| {
        !pair.has_no_target() && log.is_of(map.target_id) && pair.source_log.iter().all(|it| it.is_of(map.source_id))
    };
    let map = pair.map.as_ref().filter(is_current);
    let (kept, copies_end) = (map.and_then(|map| map.kept_offsets), map.and_then(PartitionMap::copies_end));
    let failback = state.equal_at_failback(&route_of(pair), log.id).filter(|_| map.is_some());
    let ended = failback.filter(|it| !it.goes_on).map(|it| it.until);
    let tombstone = kept.and_then(|it| it.last_tombstone).filter(|at| *at >= log.start);
    // One that is yet to be written says nothing of those before it.
    let shows_filler = tombstone.is_none().then_some(false);
    let tombstone = tombstone.filter(|at| *at < log.end);
    let open = |unequal, tail| (Inspected { unequal, shows_filler }, ToFetch { tail, tombstone });
    if let Some(at) = map.and_then(|map| map.first_shifted(log.start)).filter(|at| ended.is_none_or(|end| *at < end)) {
        return open(Some(Unequal::Shifted(at)), None);
    }
    if let Some(until) = ended {
        return open(Some(Unequal::EndedAtFailback(until)), None);
    }
    if kept.is_none() && log.start < log.end {
        return settled(Unequal::NotTakenOver(log.start), None);
    }
    // A seek may have put the first copy past the source's start.
    let position = map.and_then(|map| map.runs.last()).filter(|_| copies_end.is_none()).map(|run| run.source);
    let first = pair.source_start(state).max(position);
    if let Some(to) = first.filter(|first| log.end < *first) {
        // A task deletes its padding before it stops.
        if copies_end.is_none() && log.start < log.end && state.is_stopped(&pair.source.topic) && pair.is_final {
            return settled(Unequal::Foreign(log.start), Some(false));
        }
        let shows_filler = (log.start == log.end || copies_end.is_none()).then_some(log.start < log.end);
        return settled(Unequal::Padding(Padding { at: log.end, to }), shows_filler);
    }
    if kept.is_none() || (copies_end.is_none() && first.is_none()) {
        return settled(
            Unequal::Unknown("no task has reported on it under tain.offsets=same".to_owned()),
            (log.start == log.end).then_some(false),
        );
    }
    let tail = copies_end.or(first).max(failback.map(|it| it.until)).unwrap_or(0).max(log.start);
    open(None, (tail < log.end).then_some(tail))
}

fn route_of(pair: &PartitionPair) -> Route {
    Route { source: pair.source.clone(), target: pair.target.topic.clone() }
}

/// Who may have written past the end of a stored map.
struct Writers {
    own: BTreeSet<i64>,
    /// Not once the map holds every copy whose original the source still has.
    may_have_copied: bool,
    /// Applications own a copy while it is failed over.
    admits_others: bool,
}

impl Writers {
    fn of(state: &MapState, pair: &PartitionPair) -> Self {
        let route = route_of(pair);
        let registered = state.origins().writers_on(&route).map(|it| it.producer.id);
        let own = registered.chain(state.claim(&route).map(|claim| claim.producer_id)).filter(|id| *id >= 0).collect();
        Self { own, may_have_copied: !pair.is_final, admits_others: state.is_stopped(&pair.source.topic) }
    }

    fn first_stranger(&self, batches: &[u8], from: i64) -> Result<Option<Unequal>, BatchError> {
        for batch in Batches::new(batches) {
            let header = batch?.header;
            let at = header.base_offset.max(from);
            match self.own.contains(&header.producer.id) {
                _ if header.is_control() || header.end_offset() <= from => {}
                true if !self.may_have_copied => return Ok(Some(Unequal::LostOnSource(at))),
                false if !self.admits_others => return Ok(Some(Unequal::Foreign(at))),
                _ => {}
            }
        }
        Ok(None)
    }
}

fn has_filler_at(batches: &[u8], offset: i64) -> Result<bool, BatchError> {
    let first = Batches::new(batches).next().transpose()?;
    let Some(batch) = first.filter(|it| it.header.base_offset <= offset && !it.header.is_control()) else {
        return Ok(false);
    };
    for record in batch.open(&mut Vec::new())? {
        let record = record?;
        if record.offset == offset {
            return Ok(is_filler(&record, true));
        }
    }
    Ok(false)
}

type Page = Result<Bytes, String>;

fn read<T>(page: &Page, look: impl FnOnce(&[u8]) -> Result<T, BatchError>) -> Result<T, String> {
    look(page.as_ref().map_err(String::clone)?).map_err(|error| format!("a batch of the copy is unusable: {error}"))
}

/// Each offset lies below its log's end. A full reply leaves some partitions empty, and those are asked again.
async fn fetch(target: &Client, mut from: BTreeMap<TopicPartition, i64>) -> BTreeMap<TopicPartition, Page> {
    let mut pages = BTreeMap::new();
    while !from.is_empty() {
        let asked = from.len();
        for (partition, reply) in target.fetch_batches(&from).await {
            if reply.as_ref().map_or(true, |reply| !reply.batches.is_empty()) {
                from.remove(&partition);
                pages.insert(partition, reply.map(|it| it.batches).map_err(|error| error.to_string()));
            }
        }
        if from.len() == asked {
            break;
        }
    }
    let withheld = |(partition, offset)| (partition, Err(format!("{} gives no records at {offset}", target.alias())));
    pages.into_iter().chain(from.into_iter().map(withheld)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operations::admin::PartitionLog;
    use crate::state::map::{EqualAtFailback, KeptOffsets, Key, Run};

    /// The source holds 300 to 399, of which the first `copied` are mapped at `target` and on.
    fn pair(copied: i64, target: i64, log: std::ops::Range<i64>) -> PartitionPair {
        let mut map = PartitionMap { kept_offsets: Some(KeptOffsets::default()), ..PartitionMap::default() };
        map.runs.copy(Run { scanned_from: 300, source: 300, target, len: copied });
        let [source_log, target_log] =
            [300..400, log].map(|it| Ok(PartitionLog { id: None, start: it.start, end: it.end }));
        let (source, target) = (TopicPartition::new("t", 0), TopicPartition::new("A.t", 0));
        PartitionPair { source, target, source_log, target_log, map: Some(map), is_final: false }
    }

    fn judged(state: &MapState, pair: &PartitionPair) -> (Option<Unequal>, Option<i64>) {
        let (inspected, open) = by_map(state, pair);
        (inspected.unequal, open.tail)
    }

    #[test]
    fn only_identity_runs_of_a_route_that_keeps_offsets_are_equal() {
        let of = |pair| judged(&MapState::default(), &pair);
        assert_eq!(of(pair(50, 300, 300..350)), (None, None));
        assert_eq!(of(pair(50, 300, 300..360)), (None, Some(350)));
        assert_eq!(of(pair(50, 0, 10..50)), (Some(Unequal::Shifted(10)), None));
        assert_eq!(of(pair(0, 0, 100..120)), (Some(Unequal::Padding(Padding { at: 120, to: 300 })), None));
        assert_eq!(of(PartitionPair { map: None, ..pair(0, 0, 300..350) }), (Some(Unequal::NotTakenOver(300)), None));
        let unopened = of(PartitionPair { map: None, ..pair(0, 0, 300..300) }).0;
        assert_eq!(unopened.map(|it| it.equality()), Some(Equality::Unknown));
    }

    #[test]
    fn a_failback_vouches_for_what_lies_below_its_offset() {
        let after = |goes_on| {
            let (mut state, pair) = (MapState::default(), pair(50, 300, 300..380));
            let failback = EqualAtFailback { source_id: None, target_id: None, until: 370, goes_on };
            state.apply(&Key::EqualAtFailback(route_of(&pair)).with(&failback)).unwrap();
            judged(&state, &pair)
        };
        assert_eq!([after(true), after(false)], [(None, Some(370)), (Some(Unequal::EndedAtFailback(370)), None)]);
    }
}
