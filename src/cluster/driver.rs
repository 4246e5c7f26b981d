//! Carries out what a worker's state machine asks for, on the cluster's own thread.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;
use tain_kafka::Client;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::kafka_link::KafkaLink;
use super::members_topic::MembersTopic;
use super::peer::{CallRefusal, Caller, Endpoint, Realm, Route, answer};
use super::raft::Group;
use super::rules::{Action, Call, Change, Generation, GenerationId, Peer};
use super::shared::SharedNode;
use super::{ClusterSettings, Host, java};

const PAUSE_AFTER_RAFT_FAILURE: Duration = Duration::from_secs(1);

/// This worker within one generation.
struct Seat {
    shared: Arc<SharedNode>,
    caller: Caller,
    me: Peer,
    raft: Group,
}

#[async_trait]
impl Endpoint for Seat {
    fn realm(&self) -> &Realm {
        self.caller.realm()
    }

    fn me(&self) -> &Peer {
        &self.me
    }

    async fn receive(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, CallRefusal> {
        let grant = |heartbeat| async move {
            Ok::<_, Infallible>(self.shared.tell(|node, now| node.heartbeat(self.realm().generation, &heartbeat, now)))
        };
        match route {
            Route::Heartbeat => answer(body, grant).await,
            Route::Message => self.shared.handle_message(body.to_vec()).await,
            _ => self.raft.receive(route, body).await,
        }
    }
}

pub struct Driver {
    host: Host,
    shared: Arc<SharedNode>,
    timeout: Duration,
    topic: Arc<MembersTopic>,
    seat: Option<Arc<Seat>>,
    tasks: JoinSet<()>,
}

impl Driver {
    /// Runs until the worker has left, or until `abandoned`.
    pub async fn run(
        host: Host,
        shared: Arc<SharedNode>,
        settings: ClusterSettings,
        client: Client,
        abandoned: CancellationToken,
    ) {
        let topic = Arc::new(MembersTopic::new(host.clone(), shared.clone(), &client, &settings));
        let timeout = settings.session_timeout;
        let mut driver =
            Self { host, shared: shared.clone(), timeout, topic: topic.clone(), seat: None, tasks: JoinSet::new() };
        tokio::select! {
            () = driver.drive() => {}
            () = topic.follow() => {}
            () = java::watch(&shared, KafkaLink::like(&client), &settings.group_id) => {}
            () = abandoned.cancelled() => {}
        }
        driver.exit().await;
    }

    async fn drive(&mut self) {
        let mut drained: Option<Instant> = None;
        while !self.shared.read(|node| node.has_left(Instant::now())) {
            if self.shared.read(|node| node.has_drained())
                && drained.get_or_insert_with(Instant::now).elapsed() > self.timeout
            {
                return tracing::warn!("leaving without a handover, because no leader has confirmed one");
            }
            // Made before the poll, so that it misses nothing that happens during it.
            let raft_changed = self.seat.as_ref().map(|seat| seat.raft.changed());
            if let Err(error) = self.step().await {
                self.start_over(&error).await;
            }
            while self.tasks.try_join_next().is_some() {}
            let tick = self.shared.read(|node| node.tick(Instant::now()));
            self.shared.pulse.expect_at(Instant::now() + tick);
            tokio::select! {
                () = self.shared.news.notified() => {}
                Some(()) = futures::future::OptionFuture::from(raft_changed) => {}
                () = tokio::time::sleep(tick) => {}
            }
        }
    }

    async fn step(&mut self) -> Result<()> {
        let raft = self.seat.as_ref().map(|seat| seat.raft.status(Instant::now())).transpose()?;
        let mut failure = Ok(());
        for action in self.shared.change(|node, now| node.poll(raft, now)) {
            match action {
                Action::Enter { generation, found } => failure = self.enter(&generation, found).await,
                Action::Exit => self.exit().await,
                Action::Send(call) => self.send(call),
                Action::Change { generation, term, change } => self.apply(generation, term, change),
                Action::Write(record) => {
                    let topic = self.topic.clone();
                    self.spawn(async move { topic.write(record).await });
                }
            }
        }
        failure
    }

    async fn enter(&mut self, generation: &Generation, found: bool) -> Result<()> {
        self.exit().await;
        let (caller, me) = (self.host.caller(&self.shared, generation), self.shared.read(|node| node.me().clone()));
        let raft = Group::start(self.host.data_dir.clone(), caller.clone(), &me, found).await?;
        let seat = self.seat.insert(Arc::new(Seat { shared: self.shared.clone(), caller, me, raft }));
        self.host.endpoints.register(seat);
        Ok(())
    }

    async fn exit(&mut self) {
        if let Some(seat) = self.seat.take() {
            seat.raft.stop().await;
        }
        self.shared.news.notify_one();
    }

    /// Raft holds nothing that cannot be recomputed, so the cure for any fault in it is a new node.
    async fn start_over(&mut self, error: &anyhow::Error) {
        tracing::error!("Raft has stopped: {error:#}. This worker joins again as a new node; check its tain.data.dir");
        self.host.data_dir.abandon();
        self.shared.change(|node, _| node.rename(fastrand::u64(..)));
        self.exit().await;
        tokio::time::sleep(PAUSE_AFTER_RAFT_FAILURE).await;
    }

    fn send(&mut self, call: Call) {
        let (shared, caller, limit) =
            (self.shared.clone(), self.seat.as_ref().map(|seat| seat.caller.clone()), self.timeout / 2);
        self.spawn(async move {
            let answer = match caller {
                Some(caller) => caller.call_node(&call.to, Route::Heartbeat, &call.heartbeat, limit).await,
                None => Ok(None),
            };
            shared.tell(|node, _| node.answered(&call, answer));
        });
    }

    fn apply(&mut self, generation: GenerationId, term: u64, change: Change) {
        // With no seat the node has left the generation, and the leadership that asked is gone.
        let Some(raft) = self.seat.as_ref().map(|seat| seat.raft.clone()) else { return };
        let (shared, limit) = (self.shared.clone(), self.timeout);
        tracing::debug!("proposing {change:?}");
        self.spawn(async move {
            let outcome = tokio::time::timeout(limit, raft.apply(change)).await.unwrap_or_else(|late| Err(late.into()));
            if let Err(error) = &outcome {
                tracing::debug!("Raft did not take the change, which is decided anew: {error:#}");
            }
            shared.tell(|node, now| node.change_ended(generation, term, outcome.is_ok(), now));
        });
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task.in_current_span());
    }
}
