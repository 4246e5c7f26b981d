//! Runs the shipped rules over model clusters, with flows that start, stop and copy in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use tain_connector::problems::Diagnosis;
use tain_kafka::batch::Producer;
use tain_kafka::{Error, ErrorCode, LogRecord, Metadata, TopicId, TopicMetadata, TopicPartition};

use super::echoes::is_echo;
use super::rules::{FeedVerdict, LoopRules, UnmarkedReason};
use crate::copy::{LeaderLog, NewRegistration};
use crate::flow::SourceSettings;
use crate::flow::source_settings::tests::settings;
use crate::state::map::{Feed, Key, Lineage, MapError, MapState, Origin, Registration, Restored, Route};
use crate::state::origins::{Authors, Inflow, Unreadable, UnreadableMaps, add_restores};

const IDENTITY: (&str, &str) = ("replication.policy.class", "IdentityReplicationPolicy");
const LOCAL: (&str, &str) = ("tain.copy", "local");

fn listing(cluster: &str, topics: &[(&str, Option<u128>)]) -> Metadata {
    let topic = |id: Option<u128>| TopicMetadata { id: id.map(TopicId::from_u128), ..TopicMetadata::default() };
    let topics = topics.iter().map(|&(name, id)| (name.into(), topic(id))).collect();
    Metadata { cluster_id: cluster.to_owned(), topics, ..Metadata::default() }
}

/// One partition of the topic `t`.
#[derive(Default)]
struct Cluster {
    /// Each record's producer, and its number.
    log: Vec<(Producer, usize)>,
    /// Retention has taken what lies before this.
    start: usize,
    /// By the cluster that each flow reads.
    maps: BTreeMap<usize, MapState>,
    next_producer_id: i64,
}

struct Flow {
    from: usize,
    to: usize,
    position: usize,
    round: u64,
    /// `None` until it has opened the partition.
    producer: Option<Producer>,
}

struct Model {
    settings: SourceSettings,
    clusters: [Cluster; 3],
    flows: Vec<Flow>,
    produced: Vec<usize>,
}

#[derive(Clone, Debug)]
enum Step {
    Produce(usize),
    Copy(usize),
    /// With whether the flow takes a new producer id rather than a new epoch.
    Restart(usize, bool),
    Expire(usize),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        3 => (0..3_usize).prop_map(Step::Produce),
        6 => (0..6_usize).prop_map(Step::Copy),
        2 => (0..6_usize, any::<bool>()).prop_map(|(flow, anew)| Step::Restart(flow, anew)),
        1 => (0..3_usize).prop_map(Step::Expire),
    ];
    vec(step, 0..60)
}

fn route() -> Route {
    Route { source: TopicPartition::new("t", 0), target: "t".into() }
}

fn listing_of(cluster: usize) -> Metadata {
    listing(&cluster.to_string(), &[("t", Some(cluster as u128 + 1))])
}

impl Model {
    fn run(entries: &[(&str, &str)], flows: &[(usize, usize)], steps: &[Step]) -> Self {
        let flows = flows.iter().map(|&(from, to)| Flow { from, to, position: 0, round: 0, producer: None }).collect();
        let mut model = Self { settings: settings(entries), clusters: Default::default(), flows, produced: Vec::new() };
        let count = model.flows.len();
        for step in steps {
            match *step {
                Step::Produce(cluster) => {
                    let producer = model.new_producer(cluster);
                    model.clusters[cluster].log.push((producer, model.produced.len()));
                    model.produced.push(cluster);
                }
                Step::Copy(flow) => drop(model.copy(flow % count)),
                Step::Restart(flow, anew) => drop(model.open(flow % count, anew)),
                Step::Expire(cluster) => {
                    let positions = model.flows.iter().filter(|flow| flow.from == cluster).map(|flow| flow.position);
                    model.clusters[cluster].start = positions.min().unwrap_or(0);
                }
            }
        }
        let came_to_rest = (0..1000).any(|_| (0..count).filter(|flow| model.copy(*flow)).count() == 0);
        assert!(came_to_rest, "records go round");
        model
    }

    fn new_producer(&mut self, cluster: usize) -> Producer {
        self.clusters[cluster].next_producer_id += 1;
        Producer { id: self.clusters[cluster].next_producer_id, epoch: 0 }
    }

    /// The lineage to record, and whether the next record is to be dropped.
    fn examine(&self, flow: usize) -> Result<(Lineage, bool), Diagnosis> {
        let Flow { from, to, position, .. } = self.flows[flow];
        let (source, target, feed) = (listing_of(from), listing_of(to), route().feed());
        let (mut inflows, mut authors) = (Vec::new(), Authors::default());
        for map in self.clusters[from].maps.values().map(MapState::origins) {
            inflows.extend(map.lineages_of("t").map(|it| inflow(it.clone(), false)));
            authors.learn(map, &route().source, source.topic_id("t"));
        }
        let unreadable = &BTreeMap::new();
        let judge =
            LoopRules { settings: &self.settings, source: &source, target: &target, unreadable, unmarked_reason: None };
        let origin = self.clusters[from].log.get(position).and_then(|(producer, _)| authors.origin(*producer));
        Ok((
            judge.judge(&feed, &inflows)?.lineage,
            origin.is_some_and(|origin| is_echo(origin, target.topic_id(&feed.target), self.settings.local_only)),
        ))
    }

    fn open(&mut self, flow: usize, anew: bool) -> Option<Producer> {
        let (lineage, _) = self.examine(flow).ok()?;
        let Flow { from, to, producer, .. } = self.flows[flow];
        let inherited = producer.filter(|_| !anew).map(|it| Producer { epoch: it.epoch + 1, ..it });
        let producer = inherited.unwrap_or_else(|| self.new_producer(to));
        self.flows[flow].round += 1;
        let Cluster { log, start, maps, .. } = &mut self.clusters[to];
        let new_registration = NewRegistration {
            route: &route(),
            round: self.flows[flow].round,
            producer,
            epoch_in_use: false,
            lineage: &lineage,
            stored: None,
            target: Some(LeaderLog { id: lineage.target_id, start: *start as i64, end: log.len() as i64 }),
            mapped_end: None,
        };
        let map = maps.entry(from).or_default();
        let mut records = new_registration.changes(map.origins()).unwrap().records;
        records.push(Key::Origin(route().feed()).with(&lineage));
        records.iter().for_each(|record| map.apply(record).unwrap());
        Some(*self.flows[flow].producer.insert(producer))
    }

    /// Returns whether the flow got past a record.
    fn copy(&mut self, flow: usize) -> bool {
        let Flow { from, to, position, producer, .. } = self.flows[flow];
        let Ok((lineage, drops)) = self.examine(flow) else { return false };
        let recorded = self.clusters[to].maps.get(&from).and_then(|map| map.origins().lineage(&route().feed()));
        let is_current = recorded == Some(&lineage);
        let producer = producer.filter(|_| is_current).or_else(|| self.open(flow, false));
        let Some((producer, &(_, number))) = producer.zip(self.clusters[from].log.get(position)) else { return false };
        self.clusters[to].log.extend((!drops).then_some((producer, number)));
        self.flows[flow].position += 1;
        true
    }

    /// The records on `cluster` that were produced on `original`, in order.
    fn held(&self, cluster: usize, original: usize) -> Vec<usize> {
        let numbers = self.clusters[cluster].log.iter().map(|(_, number)| *number);
        numbers.filter(|number| self.produced[*number] == original).collect()
    }

    fn produced_on(&self, original: usize) -> Vec<usize> {
        (0..self.produced.len()).filter(|number| self.produced[*number] == original).collect()
    }

    fn assert_all_hold_all(&self) {
        for (cluster, original) in (0..3).flat_map(|cluster| (0..3).map(move |original| (cluster, original))) {
            assert_eq!(self.held(cluster, original), self.produced_on(original), "from {original} on {cluster}");
        }
    }
}

const MESH: [(usize, usize); 6] = [(0, 1), (1, 0), (1, 2), (2, 1), (0, 2), (2, 0)];

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::seeded() })]

    #[test]
    fn a_chain_of_two_way_pairs_carries_each_record_everywhere_once(steps in steps()) {
        Model::run(&[IDENTITY], &MESH[..4], &steps).assert_all_hold_all();
    }

    #[test]
    fn a_mesh_that_copies_local_records_carries_each_everywhere_once(steps in steps()) {
        Model::run(&[IDENTITY, LOCAL], &MESH, &steps).assert_all_hold_all();
    }

    #[test]
    fn in_a_ring_or_a_mesh_that_copies_all_no_record_comes_home(steps in steps(), is_ring: bool) {
        let model = Model::run(&[IDENTITY], if is_ring { &[(0, 1), (1, 2), (2, 0)] } else { &MESH }, &steps);
        for original in 0..3 {
            prop_assert_eq!(model.held(original, original), model.produced_on(original));
        }
    }
}

fn inflow(lineage: Lineage, anonymous: bool) -> Inflow {
    Inflow { map: "mm2-offset-map.B.internal".into(), lineage, anonymous }
}

/// A flow from `a` to `b`, and one topic that feeds its source topic.
struct Case {
    entries: Vec<(&'static str, &'static str)>,
    feed: [&'static str; 2],
    source: Metadata,
    target: Metadata,
    origin: Option<Origin>,
    anonymous: bool,
    unreadable: UnreadableMaps,
    unmarked_reason: Option<UnmarkedReason>,
}

/// Whether the topic is two-way, or the kind and the words of its refusal.
fn outcome(change: impl FnOnce(&mut Case)) -> Result<bool, String> {
    let (source, target) = (listing("a", &[("t", Some(1))]), listing("b", &[("t", Some(2))]));
    let origin = Some(Origin::of(&"t".into(), &target));
    let (anonymous, unreadable, unmarked_reason) = Default::default();
    let mut case =
        Case { entries: vec![], feed: ["t", "t"], source, target, origin, anonymous, unreadable, unmarked_reason };
    change(&mut case);
    let Case { entries, feed: [topic, written], source, target, origin, anonymous, unreadable, unmarked_reason } = case;
    let lineage =
        |origin| Lineage { target_id: None, origin, upstream: BTreeSet::new(), connector: String::new(), ended: false };
    let inflows = Vec::from_iter(origin.map(|origin| inflow(lineage(origin), anonymous)));
    let unreadable = &unreadable;
    let judge =
        LoopRules { settings: &settings(&entries), source: &source, target: &target, unreadable, unmarked_reason };
    match judge.judge(&Feed { topic: topic.into(), target: written.into() }, &inflows) {
        Ok(FeedVerdict { two_way, .. }) => Ok(two_way),
        Err(Diagnosis { kind, cause, remedy }) => {
            Err(format!("{}: {cause}; {}", kind.name(), remedy.unwrap_or_default()))
        }
    }
}

const OPPOSITE: &str = "mm2-offset-map.B.internal";
const UNRELATED: &str = "mm2-offset-map.C.internal";

fn refused_with(code: ErrorCode) -> MapError {
    Error::Refused { place: "A".into(), action: "read".into(), code, detail: None }.into()
}

fn state_of(records: &[LogRecord]) -> MapState {
    let mut state = MapState::default();
    records.iter().for_each(|record| state.apply(record).unwrap());
    state
}

/// A map that failed after `records` had been read.
fn failed(map: &str, error: MapError, records: &[LogRecord]) -> UnreadableMaps {
    [(Arc::from(map), Unreadable::new(error, &state_of(records)))].into()
}

fn denied(map: &str) -> UnreadableMaps {
    failed(map, refused_with(ErrorCode::TOPIC_AUTHORIZATION_FAILED), &[])
}

#[track_caller]
fn assert_refused(words: &str, change: impl FnOnce(&mut Case)) {
    let refusal = outcome(change).unwrap_err();
    assert!(refusal.contains(words), "{refusal}");
}

#[test]
fn a_two_way_topic_is_left_out_wherever_copies_cannot_be_recognised() {
    assert_eq!(outcome(|_| {}), Ok(true));
    assert_refused("without idempotence", |it| it.anonymous = true);
    assert_refused("IdempotentWrite", |it| it.unmarked_reason = Some(UnmarkedReason::NoIdempotence));
    assert_refused("create, read and write", |it| it.unmarked_reason = Some(UnmarkedReason::NoMap));
    assert_refused("A has no topic ids", |it| it.source = listing("a", &[("t", None)]));
    assert_eq!(outcome(|it| (it.source, it.entries) = (listing("a", &[("t", None)]), vec![LOCAL])), Ok(true));
    assert_refused("Read on", |it| (it.origin, it.unreadable) = (None, denied(OPPOSITE)));
    assert_refused("to tain.unrelated.topics", |it| (it.origin, it.unreadable) = (None, denied(UNRELATED)));
}

#[test]
fn a_one_way_topic_is_copied_whatever_cannot_be_recognised() {
    assert_eq!(outcome(|it| (it.origin, it.unmarked_reason) = (None, Some(UnmarkedReason::NoMap))), Ok(false));
    let vouched_for = |it: &mut Case| {
        (it.origin, it.unreadable, it.entries) = (None, denied(UNRELATED), vec![("tain.unrelated.topics", UNRELATED)]);
    };
    assert_eq!(outcome(vouched_for), Ok(false));
    let prefixed = |it: &mut Case| {
        (it.origin, it.feed, it.unreadable) = (None, ["t", "A.t"], denied(OPPOSITE));
    };
    assert_eq!(outcome(prefixed), Ok(false));
}

#[test]
fn an_outage_of_a_map_holds_only_the_topics_whose_echoes_it_may_hide() {
    let (origin, upstream) = (Origin::of(&"t".into(), &listing("b", &[("t", Some(2))])), BTreeSet::new());
    let ended = Lineage {
        target_id: None,
        origin: origin.clone(),
        upstream: BTreeSet::new(),
        connector: String::new(),
        ended: true,
    };
    let registration = Registration { round: 1, target_id: None, origin, upstream, from: None, unmarked: None };
    let lineage = Key::Origin(route().feed()).with(&ended);
    let producer = Key::producer(&route(), Producer { id: 1, epoch: 0 }).with(&registration);
    for error in [refused_with(ErrorCode::LEADER_NOT_AVAILABLE), MapError::Stalled(UNRELATED.to_owned())] {
        let judged = |feed, map, read: &[LogRecord]| {
            outcome(|it| (it.origin, it.feed, it.unreadable) = (None, feed, failed(map, error.clone(), read)))
        };
        assert_eq!(judged(["t", "A.t"], UNRELATED, &[]), Ok(false));
        assert_eq!(judged(["u", "A.u"], UNRELATED, &[lineage.clone(), producer.clone()]), Ok(false));
        for held in [
            judged(["t", "t"], OPPOSITE, &[]),
            judged(["t", "t"], UNRELATED, &[]),
            judged(["t", "A.t"], UNRELATED, std::slice::from_ref(&lineage)),
            judged(["t", "A.t"], UNRELATED, std::slice::from_ref(&producer)),
        ] {
            let refusal = held.unwrap_err();
            assert!(refusal.contains("back online") && !refusal.contains("grant"), "{refusal}");
        }
    }
}

#[test]
fn a_restored_topic_is_held_while_the_restores_map_is_unlisted_or_unreadable() {
    let forward = state_of(&[Key::Restored("t".into()).with(&Restored { map: OPPOSITE.into() })]);
    let judged = |feed, mut unreadable: UnreadableMaps, is_listed: bool| {
        add_restores(&mut unreadable, &forward, |_| is_listed);
        outcome(|it| (it.origin, it.feed, it.unreadable) = (None, feed, unreadable))
    };
    assert_eq!(judged(["t", "A.t"], UnreadableMaps::new(), true), Ok(false));
    assert_eq!(judged(["u", "u"], UnreadableMaps::new(), false), Ok(false));
    assert_eq!(judged(["u", "A.u"], denied(OPPOSITE), true), Ok(false));
    for held in [judged(["t", "A.t"], UnreadableMaps::new(), false), judged(["t", "A.t"], denied(OPPOSITE), true)] {
        let refusal = held.unwrap_err();
        assert!(refusal.contains("Read on mm2-offset-map.B.internal on A"), "{refusal}");
    }
}

#[test]
fn a_copy_does_not_go_back_to_its_cluster_under_another_name() {
    assert_refused("cycle: it holds copies of t on B", |it| it.feed = ["local.t", "local.local.t"]);
    assert_refused("loop: it holds copies of t on B", |it| it.feed = ["t", "A.t"]);
}

#[test]
fn clusters_that_share_an_id_are_told_apart_by_their_topics() {
    let chain = |it: &mut Case| {
        it.origin = Some(Origin::of(&"t".into(), &listing("b", &[("t", Some(9))])));
        (it.source.cluster_id, it.feed) = ("b".to_owned(), ["C.t", "A.C.t"]);
    };
    assert_eq!(outcome(chain), Ok(false));
    assert_refused("cycle", |it| (it.source.cluster_id, it.feed) = ("b".to_owned(), ["x.t", "x.x.t"]));
}
