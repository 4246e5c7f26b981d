//! The loop that carries out the [`Copier`]'s commands, and brings it their results.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tain_connector::Failure;
use tain_connector::config::ConfigError;
use tain_kafka::reader::Reader;
use tain_kafka::{Links, without_yielding};
use tokio::sync::watch;
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;

use super::context::CopyContext;
use super::copier::Copier;
use super::options::{CopyOptions, Share};
use super::spawn::{aside, off_the_io_threads};
use super::status::{CopyStatus, StatusUpdater};
use super::task::{Command, CopySettings, Event};
use super::{commit, equal_offsets, open, probes};
use crate::flow::Side;
use crate::schemas::Gate;
use crate::state::origins::MapTopics;

/// How long a stop waits for a lost lease to return, or for the last offset syncs, whose cluster may
/// be the one that died.
const STOP_PATIENCE: Duration = Duration::from_secs(1);

/// Copies the partitions that it is assigned. A source task runs one, and so does a restore.
pub struct CopyEngine {
    context: Arc<CopyContext>,
    copier: Copier,
    source: Links,
    target: Links,
    pending: FuturesUnordered<BoxFuture<'static, Event>>,
    /// When to read the connections whose replies do not wake the loop.
    next_look: Option<Instant>,
    status: StatusUpdater,
    schema_gate: Option<Arc<dyn Gate>>,
    /// The map topic's count of orders when the copier last saw them.
    reviewed: Option<u64>,
}

/// How the caller steers a running engine.
pub struct CopyControls {
    pub share: watch::Receiver<Share>,
    /// A paused engine finishes what it has sent, commits, and then writes nothing.
    pub paused: watch::Receiver<bool>,
    pub stop: CancellationToken,
}

impl CopyEngine {
    /// It connects to nothing but the map topic until it runs.
    pub fn new(mut options: CopyOptions, maps: &MapTopics) -> Result<Self, ConfigError> {
        options.budget = options.budget.open_account();
        let (context, now) = (Arc::new(CopyContext::new(&options, maps)?), Instant::now());
        let CopyOptions { settings, producer, exactly_once, pipeline, budget, commit_interval, reporter, .. } = options;
        let mut producer = producer.producer;
        if exactly_once.is_some() {
            // A broker takes a transaction's records on no other terms.
            producer.acks = -1;
        }
        let settings = CopySettings {
            consumer: context.source.settings().consumer.clone(),
            producer,
            transactions: exactly_once.map(|it| (it.transactional_id.into(), it.boundary)),
            pipeline,
            budget,
            commit_interval,
            sync_lag: settings.emit_offset_syncs.then_some(settings.offset_lag_max),
        };
        Ok(Self {
            copier: Copier::new(settings, now),
            source: Links::new(context.source.clone()),
            target: Links::new(context.target.clone()),
            pending: FuturesUnordered::new(),
            next_look: None,
            status: StatusUpdater::new(&reporter, now),
            schema_gate: None,
            reviewed: None,
            context,
        })
    }

    /// Has every record wait until the target's registry has its schema.
    pub fn wait_at(&mut self, gate: Arc<dyn Gate>) {
        self.copier.order_by_schemas(Instant::now());
        self.schema_gate = Some(gate);
    }

    pub fn status(&self) -> Arc<CopyStatus> {
        self.status.shared()
    }

    /// Copies until it is stopped, and then drains, commits and releases its claims. It fails only where no
    /// partition can ever go on.
    pub async fn run(self, controls: CopyControls) -> Result<(), Failure> {
        let answering = aside(probes::answer_probes(Arc::clone(&self.context), controls.share.clone()));
        let status = self.status();
        let mut driving = std::pin::pin!(without_yielding(self.drive(controls)));
        let timed = std::future::poll_fn(|context| status.count_as_busy(|| driving.as_mut().poll(context)));
        tokio::select! {
            outcome = timed => outcome,
            never = answering => match never {},
        }
    }

    async fn drive(mut self, CopyControls { mut share, mut paused, stop }: CopyControls) -> Result<(), Failure> {
        self.take_share(&mut share)?;
        self.copier.set_paused(*paused.borrow_and_update(), Instant::now());
        let (budget, mut stopping, mut give_up_at) = (self.context.budget.clone(), false, None);
        let mut timer = std::pin::pin!(sleep_until(Instant::now().into()));
        let mut stopped = std::pin::pin!(stop.cancelled());
        loop {
            let now = Instant::now();
            self.step(now)?;
            let is_waiting = self.copier.is_committed() || (stopping && self.context.lease.held().is_none());
            give_up_at = is_waiting.then(|| give_up_at.unwrap_or(now + STOP_PATIENCE));
            if self.copier.is_finished() || give_up_at.is_some_and(|at| at <= now) {
                return Ok(());
            }
            let deadline = self.next_look.into_iter().fold(self.copier.deadline(now), Instant::min).into();
            if timer.deadline() != deadline {
                timer.as_mut().reset(deadline);
            }
            tokio::select! {
                biased;
                () = &mut stopped, if !stopping => {
                    stopping = true;
                    self.copier.stop(Instant::now());
                }
                Ok(()) = share.changed(), if !stopping => self.take_share(&mut share)?,
                Ok(()) = paused.changed(), if !stopping => {
                    self.copier.set_paused(*paused.borrow_and_update(), Instant::now());
                }
                () = self.status.asked() => {}
                Some(event) = self.pending.next() => self.copier.handle(event, Instant::now()),
                () = budget.room_for(Reader::LEAST_FETCH_BYTES), if self.copier.wants_budget() => {}
                () = &mut timer => {}
            }
        }
    }

    fn step(&mut self, now: Instant) -> Result<(), Failure> {
        if self.next_look.take_if(|at| *at <= now).is_some() {
            self.source.look();
            self.target.look();
        }
        // Taking in all that is ready makes for fewer and fuller requests.
        while let Some(Some(event)) = self.pending.next().now_or_never() {
            self.copier.handle(event, now);
        }
        // Asked before the marks are read, so that it cannot vouch for one that we have not seen.
        let informed = self.context.map.is_fresh();
        let orders = Some(self.context.map.orders());
        if std::mem::replace(&mut self.reviewed, orders) != orders || self.copier.wants_review() {
            self.copier.review(&self.context.map.state(), now);
        }
        let leased = self.context.lease.held().is_some();
        for command in self.copier.poll(now, leased, informed) {
            self.carry_out(command, now);
        }
        self.plan_look(now);
        self.status.update(&mut self.copier, &self.context, now)
    }

    fn plan_look(&mut self, now: Instant) {
        let slack = self.copier.slack();
        let offer = |(side, links): (Side, &Links)| links.offer_looks(|broker| slack(side, broker), now);
        let interval = [(Side::Source, &self.source), (Side::Target, &self.target)].into_iter().filter_map(offer).min();
        self.next_look = interval.map(|interval| self.next_look.into_iter().fold(now + interval, Instant::min));
    }

    fn take_share(&mut self, share: &mut watch::Receiver<Share>) -> Result<(), Failure> {
        let (Share { partitions, bytes_per_second }, now) = (share.borrow_and_update().clone(), Instant::now());
        if let Some(limit) = bytes_per_second {
            self.copier.set_rate_limit(limit, now);
        }
        self.copier.assign(&partitions, |topic| self.context.settings.flow.remote_topic(topic), now)
    }

    fn carry_out(&mut self, command: Command, now: Instant) {
        let context = Arc::clone(&self.context);
        let event = match command {
            Command::Fetch(fetch, reservation) => {
                let broker = fetch.broker;
                self.source.fetch(fetch, reservation, now).map(move |reply| Event::Fetched(broker, reply)).boxed()
            }
            Command::Produce(produce) => {
                let (broker, id) = (produce.broker, produce.id);
                self.target.produce(produce, now).map(move |reply| Event::Produced(broker, id, reply)).boxed()
            }
            Command::Prepare { partition, job, fetched, rules } => {
                off_the_io_threads(move || Event::Prepared { partition, job, prepared: fetched.prepare(&rules) })
                    .boxed()
            }
            Command::Describe { side, topics, routed } => {
                aside(async move { Event::Described(side, context.describe(side, &topics, routed).await) })
            }
            Command::Open { requests, source_topics, target_topics } => {
                aside(
                    async move { Event::Opened(open::open(&context, requests, [source_topics, target_topics]).await) },
                )
            }
            Command::Compare { route, opened, rules } => aside(async move {
                let compared = open::compare(&context, &route, *opened, rules).await;
                Event::Compared(route.source, Box::new(compared))
            }),
            Command::Align { route, opened, rules, metadata: [source, target] } => aside(async move {
                let aligned = equal_offsets::align(&context, &route, *opened, rules, [&source, &target]).await;
                Event::Aligned(route.source, Box::new(aligned))
            }),
            Command::Cut { partition, job, fetched, rules } => off_the_io_threads(move || Event::Cut {
                partition,
                job,
                cut: Box::new(equal_offsets::cut(&fetched, &rules)),
            })
            .boxed(),
            Command::Fill(leader, fills) => {
                aside(async move { Event::Filled(equal_offsets::fill(&context, leader, fills).await) })
            }
            Command::FindEchoes { routes, source, target } => {
                aside(async move { Event::EchoesFound(open::find_echoes(&context, routes, &source, &target).await) })
            }
            Command::AskSchemaGate => {
                let Some(gate) = self.schema_gate.clone() else { return };
                async move { Event::SchemasCleared(gate.ask().await) }.boxed()
            }
            Command::Locate(routes) => aside(async move { Event::Located(context.target_ends(routes).await) }),
            Command::Commit(entries) => aside(async move { Event::Committed(commit::commit(&context, entries).await) }),
            Command::Sync(syncs) => {
                aside(
                    async move { Event::Synced(context.write_syncs(&syncs).await.map_err(|blockage| (syncs, blockage))) },
                )
            }
            Command::StartTransactions => {
                aside(async move { Event::TransactionsStarted(context.start_transactions().await) })
            }
            Command::Admit(partitions) => aside(async move {
                let refused = context.admit(&partitions).await;
                Event::Admitted(partitions, refused)
            }),
            Command::Abandon => {
                (self.source, self.target) = (Links::new(context.source.clone()), Links::new(context.target.clone()));
                return self.pending.clear();
            }
            Command::Measure(broker) => {
                aside(async move { Event::Measured(broker, context.target.round_trip(broker).await.ok()) })
            }
            Command::Explain(partition, offset) => aside(async move {
                let owner = context.owner_of_transaction(&partition, offset).await;
                Event::Explained(partition, owner)
            }),
        };
        self.pending.push(event);
    }
}
