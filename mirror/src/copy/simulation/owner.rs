//! Stands in for a task's driver: carries out the copier's commands late, out of order or not at all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tain_connector::problems::ProblemKind;
use tain_connector::{Boundary, Unchanged};
use tain_kafka::{Budget, ClientSettings};

use super::clusters::{Clusters, PARTITIONS, number, route};
use super::connections::{Connections, broken};
use super::dice::Dice;
use super::equal_offsets;
use super::judge::Judge;
use super::services::{self, Commit, Mode, Services};
use super::source::FetchSessions;
use crate::copy::blockage::Blockage;
use crate::copy::copier::Copier;
use crate::copy::equal_offsets::{Fill, cut};
use crate::copy::open::{OpenRequest, OpenResults};
use crate::copy::task::{Command, CopySettings, Event};
use crate::flow::Side;
use crate::flow::tests::props;
use crate::state::map::Route;

/// Of every fourth owner: a little more than the traffic.
const RATE_LIMIT_BYTES: u64 = 150_000;

enum Job {
    Command(Box<Command>),
    Commit(Commit),
}

pub struct Owner {
    pub copier: Copier,
    /// Whether it believes that it holds the lease.
    pub leased: bool,
    context: Services,
    sessions: FetchSessions,
    connections: Connections,
    /// They end in any order.
    jobs: Vec<Job>,
    /// The driver may take in replies in another order than they came.
    replies: Vec<Event>,
}

impl Owner {
    /// A task of the assignment with that `epoch`.
    pub fn start(mode: Mode, epoch: u64, task: u32, budget: &Budget, now: Instant) -> Self {
        // Fetches are small, so that a partition fills and its reader is paused.
        let linger = ["5", "0", "40"][epoch as usize % 3];
        let client =
            props(&[("bootstrap.servers", "m:1"), ("max.partition.fetch.bytes", "65536"), ("linger.ms", linger)]);
        let ClientSettings { consumer, producer, .. } = ClientSettings::parse(&client).unwrap();
        let transactions = (mode == Mode::ExactlyOnce).then(|| ("id".into(), Boundary::Poll));
        let (pipeline, budget, commit_interval) =
            (Arc::new(Unchanged), budget.open_account(), Duration::from_millis(900));
        let settings =
            CopySettings { consumer, producer, pipeline, budget, commit_interval, sync_lag: Some(100), transactions };
        let mut copier = Copier::new(settings, now);
        if epoch % 4 == 3 {
            copier.set_rate_limit(RATE_LIMIT_BYTES, now);
        }
        let partitions: Vec<_> = (0..PARTITIONS).map(|partition| route(partition).source).collect();
        copier.assign(&partitions, |topic| format!("A.{topic}"), now).unwrap();
        let (sessions, connections, jobs, replies) = Default::default();
        Self { copier, leased: true, context: Services::new(mode, epoch, task), sessions, connections, jobs, replies }
    }

    /// The partition and the offset of each answer of the source that held batches.
    pub fn served(&self) -> &[(i32, i64)] {
        self.sessions.served()
    }

    pub fn read_map(&mut self, clusters: &Clusters) {
        self.context.read_map(clusters);
    }

    /// Drops all that is under way.
    pub fn abandon(&mut self, clusters: &mut Clusters, dice: &mut Dice) {
        self.connections.close(&mut clusters.target, dice);
        self.jobs.clear();
        self.replies.clear();
    }

    pub fn step(&mut self, clusters: &mut Clusters, judge: &mut Judge, dice: &mut Dice, now: Instant) {
        self.copier.review(self.context.map(), now);
        for command in self.copier.poll(now, self.leased, true) {
            match command {
                Command::Produce(request) => self.connections.send(request),
                Command::Abandon => self.abandon(clusters, dice),
                other => self.jobs.push(Job::Command(Box::new(other))),
            }
        }
        self.replies.extend(self.connections.advance(&mut clusters.target, dice));
        if !dice.troubled || dice.rng.u8(..3) == 0 {
            dice.rng.shuffle(&mut self.replies);
            self.replies.drain(..).for_each(|reply| self.copier.handle(reply, now));
        }
        if !self.jobs.is_empty() {
            let event = match self.jobs.swap_remove(dice.rng.usize(..self.jobs.len())) {
                Job::Command(command) => self.carry_out(*command, clusters, judge, dice),
                Job::Commit(commit) => self.continue_commit(commit, clusters, judge, dice),
            };
            event.into_iter().for_each(|event| self.copier.handle(event, now));
        }
        for (partition, incident) in self.copier.activity().incidents.drain(..) {
            judge.on_incident(clusters, number(&partition), &incident);
        }
    }

    fn carry_out(
        &mut self,
        command: Command,
        clusters: &mut Clusters,
        judge: &mut Judge,
        dice: &mut Dice,
    ) -> Option<Event> {
        let fault = if dice.strikes(15) { Err(broken()) } else { Ok(()) };
        let blocked = fault.clone().map_err(Blockage::from);
        Some(match command {
            Command::Fetch(fetch, _) => {
                let reply = fault.map(|()| self.sessions.fetch(&clusters.source, &fetch, &mut dice.rng));
                Event::Fetched(fetch.broker, reply)
            }
            Command::Prepare { partition, job, fetched, rules } => {
                Event::Prepared { partition, job, prepared: fetched.prepare(&rules) }
            }
            Command::Describe { side, .. } => Event::Described(side, blocked.map(|()| clusters.metadata(side))),
            Command::Open { requests, .. } => Event::Opened(self.open(&requests, clusters, judge, dice)),
            Command::Compare { route, opened, rules } => {
                judge.on_comparison(clusters, number(&route.source), &opened);
                let compared = blocked.map(|()| services::compare(clusters, &route, *opened, rules, dice));
                Event::Compared(route.source, Box::new(compared.map_err(Into::into)))
            }
            Command::Align { route, opened, rules, .. } => {
                let aligned = blocked.and_then(|()| equal_offsets::align(clusters, &route, *opened, rules, dice));
                Event::Aligned(route.source, Box::new(aligned))
            }
            Command::Cut { partition, job, fetched, rules } => {
                Event::Cut { partition, job, cut: Box::new(cut(&fetched, &rules)) }
            }
            Command::Fill(leader, fills) => {
                let fill = |it: Fill| {
                    let outcome = equal_offsets::fill(&mut clusters.target[number(&it.source)], leader, &it, dice);
                    (it, outcome)
                };
                Event::Filled(fills.into_iter().map(fill).collect())
            }
            Command::FindEchoes { routes, .. } => {
                let echoes = |route: &Route| clusters.source[number(&route.source)].echoes();
                let outcome =
                    |route: Route| (route.source.clone(), blocked.clone().map(|()| echoes(&route)).map_err(Into::into));
                Event::EchoesFound(routes.into_iter().map(outcome).collect())
            }
            Command::Locate(routes) => {
                let end = |route: &Route| clusters.target[number(&route.source)].log().end();
                Event::Located(routes.iter().map(|route| (route.source.clone(), end(route))).collect())
            }
            Command::Commit(entries) => match self.context.begin_commit(entries) {
                Ok(commit) => {
                    self.jobs.push(Job::Commit(commit));
                    return None;
                }
                Err(blockage) => Event::Committed(Err(blockage)),
            },
            Command::Sync(syncs) => {
                syncs.iter().for_each(|sync| judge.check_sync(clusters, sync));
                Event::Synced(blocked.map_err(|blockage| (syncs, blockage)))
            }
            Command::StartTransactions => {
                self.context.start_transactions(clusters);
                Event::TransactionsStarted(blocked)
            }
            Command::Admit(partitions) => Event::Admitted(partitions, blocked.map(|()| Vec::new())),
            Command::Measure(broker) => Event::Measured(broker, Some(Duration::from_millis(80))),
            Command::Explain(..) | Command::Produce(_) | Command::Abandon | Command::AskSchemaGate => unreachable!(),
        })
    }

    fn open(
        &mut self,
        requests: &[OpenRequest],
        clusters: &mut Clusters,
        judge: &mut Judge,
        dice: &mut Dice,
    ) -> OpenResults {
        let mut round = OpenResults::default();
        for request in requests {
            let outcome = match self.leased {
                true => self.context.open(clusters, request, dice),
                false => Err(Blockage::new(ProblemKind::NoLease, "the worker holds no lease").into()),
            };
            outcome.iter().for_each(|opened| judge.on_opened(clusters, number(&request.route.source), opened));
            round.outcomes.insert(request.route.source.clone(), outcome);
        }
        OpenResults {
            metadata: [Side::Source, Side::Target].map(|side| (side, clusters.metadata(side))).into(),
            ..round
        }
    }

    fn continue_commit(
        &mut self,
        commit: Commit,
        clusters: &mut Clusters,
        judge: &Judge,
        dice: &mut Dice,
    ) -> Option<Event> {
        let fault = if dice.strikes(30) { Err(broken().into()) } else { Ok(()) };
        // A write that fails may still have been stored.
        let rest =
            if fault.is_ok() || dice.rng.bool() { self.context.continue_commit(clusters, commit) } else { Ok(None) };
        judge.check_positions(clusters);
        match fault.and(rest) {
            Ok(Some(rest)) => {
                self.jobs.push(Job::Commit(rest));
                None
            }
            outcome => Some(Event::Committed(outcome.map(drop))),
        }
    }
}
