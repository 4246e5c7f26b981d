//! Stands in for a task's driver: carries out commands late, out of order or not at all.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tain_connector::{AssignmentStamp, Boundary, Unchanged};
use tain_kafka::batch::{Batches, Producer};
use tain_kafka::writer::{BatchReply, Produce, ProduceReply};
use tain_kafka::{BrokerId, Budget, ClientSettings, Error, ErrorCode, Metadata, TopicPartition};
use uuid::Uuid;

use super::brokers::{MAX_MESSAGE_BYTES, PARTITIONS, Source, TargetPartition, metadata};
use crate::flow::Side;
use crate::flow::tests::props;
use crate::offset_map::{Claim, MapState, Route, Translation};
use crate::source::commit::Entry;
use crate::source::copy::{Blockage, Command, Copier, CopySettings, Event, Fetched, Rules};
use crate::source::open::{self, Claimed, Comparison, Facts, Findings, Log, Opened, Request, Round, Stored};
use crate::source::{OnDataLoss, OnTopicRecreated};

const TROUBLED_STEPS: usize = 700;
const HEALING_STEPS: usize = 30_000;
const BUDGET_BYTES: usize = 400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Idempotent,
    ExactlyOnce,
    /// The target now and then drops its producer state.
    Forgetful,
    Uncompared,
    /// The source's cleaner takes records, copied or not.
    Compacted,
}

pub struct World {
    rng: Rng,
    mode: Mode,
    now: Instant,
    troubled: bool,
    source: Source,
    target: [TargetPartition; PARTITIONS],
    map: MapState,
    offsets: BTreeMap<TopicPartition, Stored>,
    transactional: Producer,
    budget: Budget,
    copier: Copier,
    /// A connection keeps its requests in order. All other commands end in any order.
    connections: BTreeMap<BrokerId, VecDeque<Produce>>,
    jobs: Vec<Command>,
    /// The driver may take in replies in another order than they came.
    replies: Vec<Event>,
}

fn route(partition: usize) -> Route {
    Route { source: TopicPartition::new("t", partition as i32), target: "A.t".into() }
}

fn new_copier(mode: Mode, budget: &Budget, now: Instant) -> Copier {
    // Fetches are small, so that a lane fills and its reader is paused.
    let client = props(&[("bootstrap.servers", "model:1"), ("max.partition.fetch.bytes", "65536")]);
    let ClientSettings { consumer, producer, .. } = ClientSettings::parse(&client).unwrap();
    let transactions = (mode == Mode::ExactlyOnce).then(|| ("id".into(), Boundary::Poll));
    let (pipeline, budget, commit_interval) = (Arc::new(Unchanged), budget.clone(), Duration::from_millis(900));
    let settings =
        CopySettings { consumer, producer, pipeline, budget, commit_interval, sync_lag: Some(100), transactions };
    let mut copier = Copier::new(settings, now);
    let partitions: Vec<_> = (0..PARTITIONS).map(|partition| route(partition).source).collect();
    copier.assign(&partitions, |topic| format!("A.{topic}"), now).unwrap();
    copier
}

fn broken() -> Error {
    Error::Disconnected { place: "the model".to_owned(), cause: "a fault".to_owned() }
}

impl World {
    pub fn new(seed: u64, mode: Mode) -> Self {
        // Backoffs draw on the thread's generator.
        fastrand::seed(seed);
        let (now, budget) = (Instant::now(), Budget::new(BUDGET_BYTES));
        let (source, target, map, offsets, connections, jobs, replies) = Default::default();
        let (rng, transactional, copier) =
            (Rng::with_seed(seed), Producer { id: 99, epoch: 0 }, new_copier(mode, &budget, now));
        Self {
            rng,
            mode,
            now,
            troubled: true,
            source,
            target,
            map,
            offsets,
            transactional,
            budget,
            copier,
            connections,
            jobs,
            replies,
        }
    }

    pub fn run(&mut self) {
        self.source.partitions.iter_mut().for_each(|source| source.is_keyed = self.mode == Mode::Compacted);
        for _ in 0..TROUBLED_STEPS {
            self.make_trouble();
            self.step();
        }
        self.heal();
        self.copier.stop(self.now);
        let stopped = (0..HEALING_STEPS).any(|_| {
            self.step();
            self.copier.is_finished()
        });
        assert!(stopped && self.is_done());
        self.jobs.clear();
        assert_eq!(self.budget.used(), 0);
    }

    /// No other fault strikes. The model has no landmarks, so only the next write shows the loss.
    pub fn run_past_a_truncated_target(&mut self) {
        for truncates in [true, false] {
            for source in &mut self.source.partitions {
                let enough = source.visible.len() + 30;
                while source.visible.len() < enough {
                    source.grow(&mut self.rng);
                }
            }
            self.heal();
            self.target.iter_mut().filter(|_| truncates).for_each(TargetPartition::lose_last_batch);
            // After a pause one batch goes first, so none can be stored without an acknowledgement.
            self.now += Duration::from_secs(2);
        }
    }

    /// No fault strikes, and the writer is slower than the reader. Returns the answers that the source gave.
    pub fn run_through_a_backlog(&mut self) -> Vec<(i32, i64)> {
        self.source.partitions[0].grow_singly(600);
        self.heal();
        std::mem::take(&mut self.source.served)
    }

    fn heal(&mut self) {
        self.troubled = false;
        let healed = (0..HEALING_STEPS).any(|_| {
            self.step();
            self.is_done()
        });
        assert!(healed, "stuck: {:?}", self.copier.blockages(self.now));
    }

    fn is_done(&self) -> bool {
        let mut ends =
            self.source.partitions.iter().enumerate().map(|(number, it)| (route(number).source, it.log.end()));
        ends.all(|(partition, end)| self.offsets.get(&partition).is_some_and(|stored| stored.next == end))
    }

    fn strikes(&mut self, one_in: u32) -> bool {
        self.troubled && self.rng.u32(..one_in) == 0
    }

    fn make_trouble(&mut self) {
        let partition = self.rng.usize(..PARTITIONS);
        match self.rng.u32(..300) {
            0..60 => (0..self.rng.u8(1..4)).for_each(|_| self.source.partitions[partition].grow(&mut self.rng)),
            60..63 => self.source.partitions[partition].log.leader ^= 1,
            63..66 => self.target[partition].log.elect(),
            66..76 if self.mode == Mode::Forgetful => self.target[partition].forget_producers(),
            66..76 if self.mode == Mode::Compacted => self.source.partitions[partition].clean(&mut self.rng),
            76 => self.now += Duration::from_secs(6),
            77..80 => self.crash(),
            80 => {
                self.copier.set_paused(true, self.now);
                (0..self.rng.u8(..20)).for_each(|_| self.step());
                self.copier.set_paused(false, self.now);
            }
            _ => {}
        }
    }

    fn crash(&mut self) {
        self.abandon();
        self.copier = new_copier(self.mode, &self.budget, self.now);
    }

    /// Some of what was sent still arrives.
    fn abandon(&mut self) {
        for requests in std::mem::take(&mut self.connections).into_values() {
            for request in requests.iter().take(self.rng.usize(..=requests.len())) {
                self.produce(request);
            }
        }
        self.jobs.clear();
        self.replies.clear();
    }

    fn step(&mut self) {
        self.now += Duration::from_millis(self.rng.u64(..15));
        self.copier.review(&self.map, self.now);
        for command in self.copier.poll(self.now, true, true) {
            match command {
                Command::Produce(request) => self.connections.entry(request.broker).or_default().push_back(request),
                Command::Abandon => self.abandon(),
                other => self.jobs.push(other),
            }
        }
        let broker = self.rng.i32(0..2);
        if self.strikes(40) {
            let requests = self.connections.remove(&broker).unwrap_or_default();
            let arrived = self.rng.usize(..=requests.len());
            for (index, request) in requests.iter().enumerate() {
                if index < arrived {
                    self.produce(request);
                }
                self.replies.push(Event::Produced(broker, request.id, Err(broken())));
            }
        } else if let Some(request) = self.connections.entry(broker).or_default().pop_front() {
            let reply = self.produce(&request);
            self.replies.push(Event::Produced(broker, request.id, Ok(reply)));
        }
        if !self.troubled || self.rng.u8(..3) == 0 {
            self.rng.shuffle(&mut self.replies);
            self.replies.drain(..).for_each(|reply| self.copier.handle(reply, self.now));
        }
        if !self.jobs.is_empty() {
            let job = self.jobs.swap_remove(self.rng.usize(..self.jobs.len()));
            let event = self.carry_out(job);
            self.copier.handle(event, self.now);
        }
    }

    fn produce(&mut self, request: &Produce) -> ProduceReply {
        let mut batches = Vec::new();
        for sealed in &request.batches {
            let refuse = |code| BatchReply { error: Some(code), ..BatchReply::default() };
            let (before, after) = (self.strikes(40), self.strikes(40));
            let target = &mut self.target[sealed.destination.partition.partition as usize];
            batches.push(if target.log.leader != request.broker {
                refuse(ErrorCode::NOT_LEADER_OR_FOLLOWER)
            } else if before {
                refuse(ErrorCode::NOT_ENOUGH_REPLICAS)
            } else {
                Some(target.produce(sealed)).filter(|_| !after).unwrap_or(refuse(ErrorCode::REQUEST_TIMED_OUT))
            });
        }
        ProduceReply { batches, ..ProduceReply::default() }
    }

    fn carry_out(&mut self, command: Command) -> Event {
        let fault = if self.strikes(15) { Err(broken()) } else { Ok(()) };
        let blocked = fault.clone().map_err(Blockage::from);
        match command {
            Command::Fetch(fetch, _) => {
                Event::Fetched(fetch.broker, fault.map(|()| self.source.fetch(&fetch, &mut self.rng)))
            }
            Command::Prepare { partition, job, fetched, rules } => {
                Event::Prepared { partition, job, prepared: fetched.prepare(&rules) }
            }
            Command::Describe { side, .. } => Event::Described(side, blocked.map(|()| self.metadata(side))),
            Command::Open { requests, .. } => Event::Opened(Round {
                metadata: [Side::Source, Side::Target].map(|side| (side, self.metadata(side))).into(),
                outcomes: requests
                    .iter()
                    .map(|it| (it.route.source.clone(), self.open(it).map_err(Into::into)))
                    .collect(),
            }),
            Command::Compare { route, opened, rules } => {
                let compared = blocked.map(|()| self.compare(&route, *opened, rules));
                Event::Compared(route.source, Box::new(compared.map_err(Into::into)))
            }
            Command::Screen { routes, .. } => {
                let echoes = |route: &Route| self.source.partitions[route.source.partition as usize].echoes();
                let outcome =
                    |route: Route| (route.source.clone(), blocked.clone().map(|()| echoes(&route)).map_err(Into::into));
                Event::Screened(routes.into_iter().map(outcome).collect())
            }
            Command::Locate(routes) => {
                let end = |route: &Route| self.target[route.source.partition as usize].log.end();
                Event::Located(routes.iter().map(|route| (route.source.clone(), end(route))).collect())
            }
            Command::Commit(entries) => {
                // A commit that fails may still have been stored.
                if blocked.is_ok() || self.rng.bool() {
                    self.commit(entries);
                }
                Event::Committed(blocked)
            }
            Command::Sync(syncs) => {
                for sync in &syncs {
                    let TargetPartition { visible, lost, .. } = &self.target[sync.partition.partition as usize];
                    assert!(visible.iter().chain(lost).any(|pair| *pair == (sync.downstream, sync.upstream)));
                }
                Event::Synced(blocked.map_err(|blockage| (syncs, blockage)))
            }
            Command::StartTransactions => {
                self.transactional.epoch += 1;
                self.target.iter_mut().for_each(|target| target.end_transaction(self.transactional, false));
                Event::TransactionsStarted(blocked)
            }
            Command::Admit(partitions) => Event::Admitted(partitions, blocked.map(|()| Vec::new())),
            Command::Measure(broker) => Event::Measured(broker, Some(Duration::from_millis(80))),
            Command::Explain(..) | Command::Produce(_) | Command::Abandon => unreachable!(),
        }
    }

    fn metadata(&self, side: Side) -> Metadata {
        match side {
            Side::Source => metadata("t", 1, self.source.partitions.iter().map(|partition| &partition.log)),
            Side::Target => metadata("A.t", 2, self.target.iter().map(|partition| &partition.log)),
        }
    }

    fn open(&mut self, Request { route, target_cut, .. }: &Request) -> Result<Opened, Blockage> {
        let (round, transactional) = (self.map.next_round(route), self.mode == Mode::ExactlyOnce);
        let producer = if transactional { self.transactional } else { Producer { id: 5, epoch: round as i16 } };
        let token = Uuid::from_u128(self.rng.u128(..));
        let claim = Claim::new(round, token, producer, transactional, AssignmentStamp::default(), 0);
        self.map.apply(&claim.record(route)).unwrap();

        let number = route.source.partition as usize;
        let log = |id, end| Log { id: Some(Uuid::from_u128(id)), start: 0, end };
        let facts = Facts {
            stored: self.offsets.get(&route.source).copied(),
            map: self.map.map(route).cloned().unwrap_or_default(),
            seek: None,
            source: log(1, self.source.partitions[number].log.end()),
            source_leader_epoch: 0,
            source_epoch_end: None,
            target: Some(log(2, self.target[number].log.end())),
            target_cut: *target_cut,
            reset: Some(0),
            on_topic_recreated: OnTopicRecreated::Block,
            on_data_loss: OnDataLoss::Block,
        };
        // Half of the time the limit has to be learned from refusals.
        let findings = Findings { facts, max_bytes: self.rng.bool().then_some(MAX_MESSAGE_BYTES) };
        let inherited = !transactional && self.mode != Mode::Uncompared;
        let opened = open::decide(findings, Claimed { claim: Some(claim), producer, inherited })?;
        Ok(Opened { echoes: self.source.partitions[number].echoes(), ..opened })
    }

    fn compare(&mut self, route: &Route, opened: Opened, rules: Rules) -> Opened {
        let number = route.source.partition as usize;
        let (source, target) = (&self.source.partitions[number], &self.target[number].log);
        let mut positions = [opened.ledger.position.offset, opened.ledger.target_offset.unwrap()];
        let mut comparison = Comparison::new(opened, rules);
        while let Some(side) = comparison.wants() {
            let from = positions[side as usize];
            let bytes = if side == Side::Source { &source.log } else { target }.read(from, self.rng.usize(..30_000));
            let Some(last) = Batches::new(&bytes).last() else { break };
            positions[side as usize] = last.unwrap().header.end_offset();
            match side {
                Side::Source => comparison.on_source(Fetched::new(bytes, from, source.aborted_from(from))),
                Side::Target => comparison.on_target(&bytes),
            }
        }
        comparison.finish()
    }

    fn commit(&mut self, entries: Vec<Entry>) {
        if self.mode == Mode::ExactlyOnce {
            self.target.iter_mut().for_each(|target| target.end_transaction(self.transactional, true));
        }
        for Entry { route, ledger } in entries {
            let number = route.source.partition as usize;
            let mut passed = self.source.partitions[number].visible.iter().filter(|at| **at < ledger.position.offset);
            let TargetPartition { visible, lost, .. } = &self.target[number];
            let copies: HashSet<_> = visible.iter().chain(lost).map(|(_, source)| source).collect();
            assert!(passed.all(|at| copies.contains(at)), "the position of {} passes a record", route.source);
            for record in self.map.changes(&route, ledger.claim.as_ref().unwrap().round, &ledger.map) {
                self.map.apply(&record).unwrap();
            }
            self.offsets
                .insert(route.source, Stored { next: ledger.position.offset, provenance: Some(ledger.provenance()) });
        }
    }

    pub fn repeated(&self) -> usize {
        self.target
            .iter()
            .zip(&self.source.partitions)
            .map(|(target, source)| target.visible.len() - source.visible.len())
            .sum()
    }

    /// From wherever a group is placed, it finds all that it has not read, in order.
    pub fn assert_complete(&self) {
        for (number, (source, target)) in self.source.partitions.iter().zip(&self.target).enumerate() {
            let runs = &self.map.map(&route(number)).unwrap().runs;
            for (index, &commit) in source.visible.iter().enumerate().step_by(7) {
                let placed = runs.translate(commit).unwrap().offset;
                let mut read = target.visible.iter().filter(|(offset, _)| *offset >= placed).map(|(_, source)| source);
                assert!(source.visible[index..].iter().all(|unread| read.any(|copy| copy == unread)), "from {commit}");
            }
        }
    }

    pub fn assert_each_copied_once(&self) {
        for (source, target) in self.source.partitions.iter().zip(&self.target) {
            let copies: Vec<_> = target.visible.iter().map(|(_, source)| *source).collect();
            assert!(copies.is_sorted_by(|a, b| a < b), "{copies:?}");
            assert!(source.visible.iter().all(|offset| copies.binary_search(offset).is_ok()));
        }
    }

    pub fn assert_exact(&self) {
        self.assert_complete();
        for (number, (source, target)) in self.source.partitions.iter().zip(&self.target).enumerate() {
            assert_eq!(target.visible.iter().map(|(_, source)| *source).collect::<Vec<_>>(), source.visible);
            // Tests thin the map early, so only its newest runs are sure to be there.
            for &(offset, commit) in target.visible.iter().rev().take(20) {
                let translation = self.map.map(&route(number)).unwrap().runs.translate(commit);
                assert_eq!(translation, Some(Translation { offset, exact: true }));
            }
        }
    }
}
