//! Workers, a network and a members topic, driven by one queue of events.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tain_connector::AssignmentStamp;

use super::super::heartbeat::Grant;
use super::super::{Action, Call, Change, Entry, GenerationId, Identity, Java, Key, Node, NodeId, Peer, Record};
use super::TIMEOUT;
use super::faults::Faults;
use super::raft::Raft;
use crate::cluster::{Address, ClusterSettings, Job, View};

pub const WORKERS: usize = 6;
const TICK: Duration = Duration::from_millis(250);
/// Far less than the real one, so that newcomers often start among void bids.
const BACKLOG: usize = 4;

enum Event {
    Tick,
    /// A record reaches the broker.
    Append(Record, Instant),
    /// A fetch reaches the broker.
    Fetch(Instant),
    Fetched {
        end: usize,
        /// How often the log had been lost by then.
        losses: usize,
    },
    TopicFailed {
        denied: Option<Instant>,
    },
    Heartbeat {
        caller: (usize, u64),
        call: Call,
    },
    Answer(Call, Result<Option<Grant>, String>),
    Change(GenerationId, u64, Change),
    Stopped(Job),
}

struct Process {
    run: u64,
    node: Node,
    paused_until: Instant,
    /// The next offset of the members topic, once that is open.
    position: Option<usize>,
    /// Each running job, and whether it has been told to stop.
    jobs: BTreeMap<Job, bool>,
    drained: Option<Instant>,
}

pub struct World {
    pub seed: u64,
    pub rng: fastrand::Rng,
    pub now: Instant,
    began: Instant,
    pub faults: Faults,
    pub settings: ClusterSettings,
    pub job_starts: usize,
    /// By time and serial number, each for one run of one worker.
    queue: BTreeMap<(Instant, u64), (usize, u64, Event)>,
    serial: u64,
    wanted: BTreeSet<Job>,
    topic: Vec<Entry>,
    losses: Vec<Instant>,
    rafts: BTreeMap<GenerationId, Raft>,
    disks: BTreeMap<usize, NodeId>,
    processes: BTreeMap<usize, Process>,
    last_holder: BTreeMap<Job, (usize, AssignmentStamp)>,
}

impl World {
    pub fn new(seed: u64, wanted: BTreeSet<Job>) -> Self {
        let settings = ClusterSettings::from_worker(&[("group.id".into(), "g".into())].into()).unwrap();
        let now = Instant::now();
        Self {
            seed,
            rng: fastrand::Rng::with_seed(seed),
            now,
            began: now,
            faults: Faults::default(),
            settings,
            job_starts: 0,
            queue: BTreeMap::new(),
            serial: 0,
            wanted,
            topic: Vec::new(),
            losses: Vec::new(),
            rafts: BTreeMap::new(),
            disks: BTreeMap::new(),
            processes: BTreeMap::new(),
            last_holder: BTreeMap::new(),
        }
    }

    pub fn start(&mut self, worker: usize) {
        if self.processes.contains_key(&worker) {
            return;
        }
        let id = *self.disks.entry(worker).or_insert_with(|| self.rng.u64(..));
        let peer = Peer { node: id, address: Address { worker_id: worker.to_string(), url: worker.to_string() } };
        let run = self.rng.u64(..);
        let secret = Key([0; 32]).derive(run);
        let mut node = Node::new(Identity { peer, run, secret, born: self.now }, self.settings.clone());
        node.set_wanted(self.wanted.clone());
        let process =
            Process { run, node, paused_until: self.now, position: None, jobs: BTreeMap::new(), drained: None };
        self.processes.insert(worker, process);
        self.schedule(Duration::ZERO, (worker, run), Event::Tick);
    }

    pub fn crash(&mut self, worker: usize) {
        let Some(process) = self.processes.remove(&worker) else { return };
        for replica in self.rafts.values_mut().filter_map(|raft| raft.replicas.get_mut(&process.node.me().node)) {
            replica.leading = None;
        }
    }

    pub fn wipe(&mut self, worker: usize) {
        self.crash(worker);
        self.disks.remove(&worker);
    }

    pub fn terminate(&mut self, worker: usize) {
        self.processes.entry(worker).and_modify(|process| process.node.leave());
    }

    pub fn pause(&mut self, worker: usize, span: Duration) {
        self.processes.entry(worker).and_modify(|process| process.paused_until = self.now + span);
    }

    /// As after any failed read.
    pub fn reopen_topic(&mut self, worker: usize) {
        self.processes.entry(worker).and_modify(|process| process.position = None);
    }

    /// The worker opens the members topic on a deposed broker, which has only the first records, and then finds the leader.
    pub fn show_stale_log(&mut self, worker: usize, shown_share: f64) {
        let Some(process) = self.processes.get_mut(&worker) else { return };
        let end = (self.topic.len() as f64 * shown_share) as usize;
        let start = end.saturating_sub(BACKLOG);
        process.node.topic_opened(start as i64);
        let entries = Vec::from_iter((start..end).map(|offset| (offset as i64, self.topic[offset].clone())));
        process.node.topic_read(&entries, true, self.now);
        process.position = Some(end);
        let me = (worker, process.run);
        self.poll(me);
    }

    /// Keeps only the first records of the members topic, and every reader loses its connection.
    pub fn lose_log(&mut self, kept_share: f64) {
        self.topic.truncate((self.topic.len() as f64 * kept_share) as usize);
        self.losses.push(self.now);
        (0..WORKERS).for_each(|worker| self.reopen_topic(worker));
    }

    pub fn views(&self) -> BTreeMap<usize, View> {
        self.processes.iter().map(|(&worker, process)| (worker, process.node.view(self.now))).collect()
    }

    pub fn want(&mut self, jobs: BTreeSet<Job>) {
        self.processes.values_mut().for_each(|process| process.node.set_wanted(jobs.clone()));
        self.wanted = jobs;
    }

    pub fn run_for(&mut self, span: Duration) {
        let end = self.now + span;
        while let Some(next) = self.queue.first_entry().filter(|next| next.key().0 <= end) {
            let ((at, _), (worker, run, event)) = next.remove_entry();
            self.now = at;
            self.dispatch((worker, run), event);
            self.check_leases();
        }
        self.now = end;
    }

    /// Runs until all jobs are spread over all workers with the right number of voters.
    pub fn settle(&mut self, limit: Duration) {
        let deadline = self.now + limit;
        while !self.is_settled() {
            assert!(self.now < deadline, "{}: not settled: {:#?}", self.place(), self.views());
            self.run_for(TICK / 5);
        }
    }

    pub fn leases_by_worker(&self) -> BTreeMap<usize, usize> {
        self.leases().fold(BTreeMap::new(), |mut counts, (_, worker, _)| {
            *counts.entry(worker).or_default() += 1;
            counts
        })
    }

    fn is_settled(&self) -> bool {
        let workers = self.processes.len();
        let agrees = |process: &Process| {
            let view = process.node.view(self.now);
            let voters =
                process.node.generation().and_then(|generation| self.rafts.get(&generation.id)).map(Raft::voters);
            let ready =
                view.standby.is_none() && view.members.len() == workers && view.ours.iter().eq(process.jobs.keys());
            ready && voters == Some((workers - 1) / 2 * 2 + 1)
        };
        self.leases().map(|(job, ..)| job.clone()).collect::<BTreeSet<_>>() == self.wanted
            && self.leases_by_worker().len() == workers.min(self.wanted.len())
            && self.processes.values().all(agrees)
    }

    /// A paused worker counts too, as it may wake at any moment.
    fn leases(&self) -> impl Iterator<Item = (&Job, usize, AssignmentStamp)> {
        self.processes.iter().flat_map(move |(&worker, process)| {
            process.jobs.keys().filter_map(move |job| {
                let (stamp, _) = process.node.holder().terms(job).filter(|(_, until)| self.now < *until)?;
                Some((job, worker, stamp))
            })
        })
    }

    fn check_leases(&mut self) {
        // A lost log takes with it the only sign that a generation has leases out.
        let blind = self.losses.last().is_some_and(|&lost| self.now < lost + self.settings.grace + TIMEOUT * 4);
        let (mut holders, mut live) = (BTreeMap::new(), BTreeMap::new());
        for (job, worker, stamp) in self.leases() {
            let rival = live.insert((job, blind.then_some(stamp.cluster)), (worker, stamp));
            assert_eq!(rival, None, "{}: {job} also has a lease on worker {worker}", self.place());
            let last = self.last_holder.get(job);
            let outranked = last.is_some_and(|&(last, before)| last != worker && stamp <= before);
            assert!(!outranked, "{}: the lease of {job} on worker {worker} is outranked by the last", self.place());
            holders.insert(job.clone(), (worker, stamp));
        }
        self.last_holder.extend(holders);
    }

    fn place(&self) -> String {
        format!("seed {} at {:?}", self.seed, self.now - self.began)
    }

    fn schedule(&mut self, delay: Duration, (worker, run): (usize, u64), event: Event) {
        self.serial += 1;
        self.queue.insert((self.now + delay, self.serial), (worker, run, event));
    }

    fn transmit(&mut self, open: bool, to: (usize, u64), event: Event) {
        if let Some(latency) = self.latency().filter(|_| open) {
            self.schedule(latency, to, event);
        }
    }

    fn transmit_kafka(&mut self, process: (usize, u64), event: Event) {
        if let Some(latency) = self.latency().filter(|_| !self.faults.no_kafka.contains(&process.0)) {
            self.schedule(latency + self.faults.kafka_delay, process, event);
        }
    }

    fn send_log(&mut self, reader: (usize, u64)) {
        self.transmit_kafka(reader, Event::Fetched { end: self.topic.len(), losses: self.losses.len() });
    }

    /// The broker acts whatever has become of the sender. All else waits for the process.
    fn dispatch(&mut self, to: (usize, u64), event: Event) {
        let denied = self.faults.denied_until.is_some_and(|until| self.now < until);
        match event {
            Event::Append(_, asked) | Event::Fetch(asked) if denied => {
                self.transmit_kafka(to, Event::TopicFailed { denied: Some(asked) });
            }
            Event::Fetch(_) => self.send_log(to),
            Event::Fetched { losses, .. } if losses != self.losses.len() => {}
            Event::Append(record, _) => {
                self.topic.push(Entry::Record(record));
                for reader in Vec::from_iter(self.processes.iter().map(|(&worker, process)| (worker, process.run))) {
                    self.send_log(reader);
                }
            }
            event => match self.processes.get(&to.0).filter(|process| process.run == to.1) {
                Some(process) if self.now < process.paused_until => {
                    let delay = process.paused_until - self.now + self.random_span(Duration::from_millis(5));
                    self.schedule(delay, to, event);
                }
                Some(_) => {
                    self.deliver(to, event);
                    self.poll(to);
                    self.supervise(to);
                }
                None => {}
            },
        }
    }

    fn deliver(&mut self, me: (usize, u64), event: Event) {
        let (now, process) = (self.now, self.processes.get_mut(&me.0).unwrap());
        match event {
            Event::Tick => {
                if !self.faults.java_unknown.contains(&me.0) {
                    process.node.set_java(if self.faults.java {
                        Java::Present { hosts: "j".into() }
                    } else {
                        Java::Absent
                    });
                }
                if !self.faults.unprepared.contains(&me.0) {
                    process.node.set_prepared();
                }
                let generation = process.node.entered;
                self.schedule(TICK, me, Event::Tick);
                self.transmit_kafka(me, Event::Fetch(now));
                if let Some(generation) = generation {
                    self.with_raft(generation, None);
                }
            }
            Event::Fetched { end, .. } => {
                // A new reader has no late answers.
                let end = if process.position.is_some() { end } else { self.topic.len() };
                let start = *process.position.get_or_insert_with(|| {
                    let start = end.saturating_sub(BACKLOG);
                    process.node.topic_opened(start as i64);
                    start
                });
                let entries: Vec<_> = (start..end).map(|offset| (offset as i64, self.topic[offset].clone())).collect();
                process.node.topic_read(&entries, true, now);
                process.position = Some(start.max(end));
            }
            Event::TopicFailed { denied } => process.node.topic_failed("denied".into(), denied, now),
            Event::Heartbeat { caller, call } => {
                let for_us = process.node.me().node == call.to.node;
                let grant = for_us.then(|| process.node.heartbeat(call.generation, &call.heartbeat, now));
                let answer = Event::Answer(call, grant.ok_or_else(|| "another node".to_owned()));
                self.transmit(!self.faults.cuts.contains(&(me.0, caller.0)), caller, answer);
            }
            Event::Answer(call, answer) => process.node.answered(&call, answer),
            Event::Change(generation, term, change) => {
                // The proposer does not always learn of a commit.
                let known = self.with_raft(generation, Some((term, change))) && self.latency().is_some();
                self.processes.get_mut(&me.0).unwrap().node.change_ended(generation, term, known, now);
            }
            Event::Stopped(job) => {
                process.jobs.remove(&job);
                process.node.release(&job);
            }
            Event::Append(..) | Event::Fetch(_) => unreachable!("these go to the broker"),
        }
    }

    /// Applies the change, or with none lets time pass.
    fn with_raft(&mut self, generation: GenerationId, change: Option<(u64, Change)>) -> bool {
        let Self { processes, faults, rafts, rng, now, .. } = self;
        let awake = |node: NodeId| {
            let is_it = |process: &Process| process.node.me().node == node && process.node.entered == Some(generation);
            processes
                .iter()
                .find(|(_, process)| is_it(process) && process.paused_until <= *now)
                .map(|(&worker, _)| worker)
        };
        let connected = |a, b| a == b || !(faults.cuts.contains(&(a, b)) || faults.cuts.contains(&(b, a)));
        let reaches = |from, to| awake(from).zip(awake(to)).is_some_and(|(a, b)| connected(a, b));
        let Some(raft) = rafts.get_mut(&generation) else { return false };
        raft.tick(reaches, rng, *now);
        change.is_some_and(|(term, change)| raft.apply(term, change, reaches, *now))
    }

    fn poll(&mut self, me: (usize, u64)) {
        let (now, node) = (self.now, &mut self.processes.get_mut(&me.0).unwrap().node);
        let id = node.me().node;
        let raft = node.entered.and_then(|generation| self.rafts.get(&generation)?.replicas.get(&id).cloned());
        for action in node.poll(raft, now) {
            match action {
                Action::Write(record) => self.transmit_kafka(me, Event::Append(record, now)),
                Action::Enter { generation, found: true } => {
                    let earlier = self.rafts.insert(generation.id, Raft::found(generation.id, id, now));
                    assert!(earlier.is_none(), "seed {}: {:?} is founded twice", self.seed, generation.id);
                    self.with_raft(generation.id, None);
                }
                Action::Enter { .. } | Action::Exit => {}
                Action::Send(call) => {
                    self.schedule(TIMEOUT / 2, me, Event::Answer(call.clone(), Err("timed out".into())));
                    let worker = call.to.address.url.parse().unwrap();
                    let run = self.processes.get(&worker).map_or(0, |process| process.run);
                    let open = !self.faults.cuts.contains(&(me.0, worker));
                    self.transmit(open, (worker, run), Event::Heartbeat { caller: me, call });
                }
                Action::Change { generation, term, change } => {
                    let delay = self.latency().unwrap_or(TIMEOUT);
                    self.schedule(delay, me, Event::Change(generation, term, change));
                }
            }
        }
    }

    /// Does what the worker runtime does: starts and stops jobs, and exits once it has left.
    fn supervise(&mut self, me: (usize, u64)) {
        let (now, process) = (self.now, self.processes.get_mut(&me.0).unwrap());
        let ours = process.node.view(now).ours;
        for job in ours.iter().filter(|job| process.node.take(job, now)) {
            process.jobs.insert(job.clone(), false);
            self.job_starts += 1;
        }
        let unwanted = process.jobs.iter_mut().filter(|(job, _)| !ours.contains(job));
        let stopping: Vec<Job> =
            unwanted.filter_map(|(job, told)| (!std::mem::replace(told, true)).then(|| job.clone())).collect();
        let gives_up = process.node.has_drained() && now - *process.drained.get_or_insert(now) > TIMEOUT;
        if process.node.has_left(now) || gives_up {
            self.crash(me.0);
        }
        for job in stopping {
            let delay = self.latency().unwrap_or(TIMEOUT) * 2;
            self.schedule(delay, me, Event::Stopped(job));
        }
    }
}
