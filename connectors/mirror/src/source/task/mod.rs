//! The source task: a loop that carries out the [`Copier`]'s commands and brings it their results.

mod figures;
mod status;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tain_connector::{Failure, Props, Task, TaskContext};
use tain_kafka::reader::Reader;
use tain_kafka::{Links, TopicPartition};
use tokio::time::sleep_until;

use self::status::Status;
use super::copy::{Command, Copier, CopySettings, Event};
use super::services::Services;
use super::spawn::{aside, off_the_io_threads};
use super::{SourceSettings, commit, open, standby};
use crate::Shared;
use crate::formats::{TASK_COUNT, assigned_partitions};

/// How long a stop waits for a lost lease to return, or for the last offset syncs, whose cluster may
/// be the one that died.
const LINGER: Duration = Duration::from_secs(1);

pub struct SourceTask {
    settings: SourceSettings,
    shared: Shared,
}

impl SourceTask {
    pub fn new(config: &Props, shared: &Shared) -> Result<Self, Failure> {
        assigned_partitions(config)?;
        Ok(Self { settings: SourceSettings::parse(config)?, shared: shared.clone() })
    }

    pub fn restoring(mut self, lost_from: BTreeMap<TopicPartition, i64>) -> Self {
        (self.settings.restoring, self.settings.lost_from) = (true, lost_from);
        self
    }
}

#[async_trait]
impl Task for SourceTask {
    async fn run(self: Box<Self>, context: TaskContext) -> Result<(), Failure> {
        let services = Arc::new(Services::new(self.settings, &self.shared, &context)?);
        let mut producer = context.producer.producer.clone();
        if context.exactly_once.is_some() {
            // A broker takes a transaction's records on no other terms.
            producer.acks = -1;
        }
        let settings = CopySettings {
            consumer: services.source.settings().consumer.clone(),
            producer,
            transactions: context.exactly_once.as_ref().map(|it| (it.transactional_id.as_str().into(), it.boundary)),
            pipeline: Arc::clone(&context.pipeline),
            budget: context.budget.clone(),
            commit_interval: context.commit_interval,
            sync_lag: services.settings.emit_offset_syncs.then_some(services.settings.offset_lag_max),
        };
        let answering = aside(standby::answer_probes(Arc::clone(&services), context.config.clone()));
        let driver = Driver {
            copier: Copier::new(settings, Instant::now()),
            source: Links::new(services.source.clone()),
            target: Links::new(services.target.clone()),
            pending: FuturesUnordered::new(),
            status: Status::new(&services.settings.flow, &context, Instant::now()),
            reviewed: None,
            services,
            context,
        };
        tokio::select! {
            outcome = driver.run() => outcome,
            never = answering => match never {},
        }
    }
}

struct Driver {
    copier: Copier,
    source: Links,
    target: Links,
    pending: FuturesUnordered<BoxFuture<'static, Event>>,
    status: Status,
    /// The map topic's count of orders when the copier last saw them.
    reviewed: Option<u64>,
    services: Arc<Services>,
    context: TaskContext,
}

impl Driver {
    async fn run(mut self) -> Result<(), Failure> {
        self.follow_config()?;
        self.follow_pause();
        let (stop, mut stopping) = (self.context.stop.clone(), false);
        let mut give_up_at = None;
        let mut timer = std::pin::pin!(sleep_until(Instant::now().into()));
        let mut stopped = std::pin::pin!(stop.cancelled());
        loop {
            let now = Instant::now();
            self.step(now)?;
            let lingering = self.copier.is_committed() || (stopping && self.context.lease.held().is_none());
            give_up_at = lingering.then(|| give_up_at.unwrap_or(now + LINGER));
            if self.copier.is_finished() || give_up_at.is_some_and(|at| at <= now) {
                return Ok(());
            }
            let deadline = self.copier.deadline(now).into();
            if timer.deadline() != deadline {
                timer.as_mut().reset(deadline);
            }
            tokio::select! {
                biased;
                () = &mut stopped, if !stopping => {
                    stopping = true;
                    self.copier.stop(Instant::now());
                }
                Ok(()) = self.context.config.changed(), if !stopping => self.follow_config()?,
                Ok(()) = self.context.paused.changed(), if !stopping => self.follow_pause(),
                () = self.status.asked() => {}
                Some(event) = self.pending.next() => {
                    // Taking in all that is ready makes for fewer and fuller requests.
                    let now = Instant::now();
                    self.copier.handle(event, now);
                    while let Some(Some(event)) = self.pending.next().now_or_never() {
                        self.copier.handle(event, now);
                    }
                }
                () = self.context.budget.room_for(Reader::LEAST_FETCH_BYTES), if self.copier.wants_budget() => {}
                () = &mut timer => {}
            }
        }
    }

    fn step(&mut self, now: Instant) -> Result<(), Failure> {
        // Asked before the marks are read, so that it cannot vouch for one that we have not seen.
        let informed = self.services.map.is_fresh();
        let orders = Some(self.services.map.orders());
        if std::mem::replace(&mut self.reviewed, orders) != orders || self.copier.wants_review() {
            self.copier.review(&self.services.map.state(), now);
        }
        let leased = self.context.lease.held().is_some();
        for command in self.copier.poll(now, leased, informed) {
            self.carry_out(command);
        }
        self.status.update(&mut self.copier, &self.services, now)
    }

    fn follow_config(&mut self) -> Result<(), Failure> {
        let (config, now) = (self.context.config.borrow_and_update().clone(), Instant::now());
        let settings = &self.services.settings;
        if let Some(limit) = settings.rate_limit {
            let tasks = config.get(TASK_COUNT).and_then(|count| count.parse().ok()).unwrap_or(NonZero::<u64>::MIN);
            self.copier.set_rate_limit(limit / tasks, now);
        }
        self.copier.assign(&assigned_partitions(&config)?, |topic| settings.flow.remote_topic(topic), now)
    }

    fn follow_pause(&mut self) {
        let paused = *self.context.paused.borrow_and_update();
        self.copier.set_paused(paused, Instant::now());
    }

    fn carry_out(&mut self, command: Command) {
        let services = Arc::clone(&self.services);
        let event =
            match command {
                Command::Fetch(fetch, reservation) => {
                    let broker = fetch.broker;
                    self.source.fetch(fetch, reservation).map(move |reply| Event::Fetched(broker, reply)).boxed()
                }
                Command::Produce(produce) => {
                    let (broker, id) = (produce.broker, produce.id);
                    self.target.produce(produce).map(move |reply| Event::Produced(broker, id, reply)).boxed()
                }
                Command::Prepare { partition, job, fetched, rules } => {
                    off_the_io_threads(move || Event::Prepared { partition, job, prepared: fetched.prepare(&rules) })
                        .boxed()
                }
                Command::Describe { side, topics, routed } => {
                    aside(async move { Event::Described(side, services.describe(side, &topics, routed).await) })
                }
                Command::Open { requests, source_topics, target_topics } => aside(async move {
                    Event::Opened(open::open(&services, requests, [source_topics, target_topics]).await)
                }),
                Command::Compare { route, opened, rules } => aside(async move {
                    let compared = open::compare(&services, &route, *opened, rules).await;
                    Event::Compared(route.source, Box::new(compared))
                }),
                Command::Screen { routes, source, target } => {
                    aside(async move { Event::Screened(open::screen(&services, routes, &source, &target).await) })
                }
                Command::Locate(routes) => aside(async move { Event::Located(services.target_ends(routes).await) }),
                Command::Commit(entries) => {
                    aside(async move { Event::Committed(commit::commit(&services, entries).await) })
                }
                Command::Sync(syncs) => aside(async move {
                    Event::Synced(services.write_syncs(&syncs).await.map_err(|blockage| (syncs, blockage)))
                }),
                Command::StartTransactions => {
                    aside(async move { Event::TransactionsStarted(services.start_transactions().await) })
                }
                Command::Admit(partitions) => aside(async move {
                    let refused = services.admit(&partitions).await;
                    Event::Admitted(partitions, refused)
                }),
                Command::Abandon => {
                    (self.source, self.target) =
                        (Links::new(services.source.clone()), Links::new(services.target.clone()));
                    return self.pending.clear();
                }
                Command::Measure(broker) => {
                    aside(async move { Event::Measured(broker, services.target.round_trip(broker).await.ok()) })
                }
                Command::Explain(partition, offset) => aside(async move {
                    let owner = services.owner_of_transaction(&partition, offset).await;
                    Event::Explained(partition, owner)
                }),
            };
        self.pending.push(event);
    }
}
