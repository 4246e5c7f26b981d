//! A worker from its first connection to its leaving the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tain_connector::Props;
use tain_connector::problems::{Diagnosis, ProblemKind, Subject};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, error_span};

use super::fencing::Rounds;
use super::peers::PeerRequest;
use super::replacement::{Remembered, Replacement};
use super::runtime::Runtime;
use super::supervisor::Supervisor;
use super::{Mode, RETRY, Worker, janitor};
use crate::cluster::Cluster;
use crate::store::{Command, StoreError, Stores, Transactor};

/// Far more restart and log level requests than people make at once.
const WAITING_COMMANDS: usize = 1024;

const INTERNAL_TOPICS: Subject = Subject::job("internal topics");
const SUBMISSION: Subject = Subject::job("the file's connectors");

impl Worker {
    /// Works until `stop`, then drains, commits and leaves. An unreachable cluster is tried for ever.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) -> Result<(), StoreError> {
        let span = match &self.mode {
            Mode::Distributed => Span::none(),
            Mode::Dedicated { flow, .. } => error_span!("flow", flow),
        };
        let life = async {
            let mut remembered = Remembered::default();
            loop {
                let (commands, received) = mpsc::channel(WAITING_COMMANDS);
                let connected = stop.run_until_cancelled(self.connect(commands, &remembered)).await;
                let Some(runtime) = connected.transpose()? else { return Ok(()) };
                let Some(replacement) = self.work(runtime.clone(), received, &stop).await else { return Ok(()) };
                remembered = replacement.remembered(&runtime.stores);
                self.set_runtime(None);
            }
        };
        life.instrument(span).await
    }

    /// Fails only for a lone worker's unusable topic. A flow waits for it to be mended, so that it
    /// stops no other.
    async fn connect(
        &self,
        commands: mpsc::Sender<Command>,
        remembered: &Remembered,
    ) -> Result<Arc<Runtime>, StoreError> {
        let mut failures = 0;
        loop {
            let opened = self.open(commands.clone(), remembered).await;
            self.is_refused.store(opened.as_ref().is_err_and(StoreError::is_refusal), Ordering::Relaxed);
            match opened {
                Ok(runtime) => {
                    self.obstacles.resolve(&INTERNAL_TOPICS);
                    return Ok(runtime);
                }
                Err(error @ StoreError::Unusable { .. }) if matches!(self.mode, Mode::Distributed) => {
                    return Err(error);
                }
                Err(error) => self
                    .obstacles
                    .raise(INTERNAL_TOPICS, Diagnosis::new(ProblemKind::Unavailable, format!("{error}; still trying"))),
            }
            failures += 1;
            sleep(RETRY.after(failures)).await;
        }
    }

    async fn open(&self, commands: mpsc::Sender<Command>, remembered: &Remembered) -> Result<Arc<Runtime>, StoreError> {
        let (process, settings, client) = (self.process.clone(), self.settings.clone(), self.client.clone());
        let kafka_cluster_id = client.metadata(Some(&[])).await?.cluster_id;
        let stores = Stores::open(&client, &settings.topics, commands).await?;
        remembered.restore(&stores).await?;
        let names =
            [&settings.topics.config, &settings.topics.offset, &settings.topics.status].map(|it| it.name.clone());
        let own_topics = Arc::new(client.metadata(Some(&names)).await?);
        let cluster = Cluster::start(&process.host, settings.cluster.clone(), client.clone(), process.address.clone());
        let leader_id = settings.leader_transactional_id();
        let runtime = Arc::new(Runtime {
            leader_transactor: settings
                .exactly_once
                .covers_leader()
                .then(|| Transactor::new(client.clone(), &leader_id)),
            view: cluster.view(),
            jobs: watch::Sender::default(),
            leading: Mutex::default(),
            rounds: Rounds::default(),
            converters: match self.mode {
                Mode::Distributed => Props::new(),
                Mode::Dedicated { .. } => settings.props.clone(),
            },
            process,
            settings,
            alias: client.alias().to_owned(),
            kafka_cluster_id,
            stores,
            own_topics,
            cluster,
        });
        runtime.serve_peers();
        self.set_runtime(Some(runtime.clone()));
        Ok(runtime)
    }

    /// Ends at `stop`, or when all that it has read is of topics that are gone, so that only a new start can go on.
    async fn work(
        &self,
        runtime: Arc<Runtime>,
        commands: mpsc::Receiver<Command>,
        stop: &CancellationToken,
    ) -> Option<Replacement> {
        tracing::info!("worker {} of group {} has started", self.process.address.worker_id, self.settings.group_id);
        let duties = async {
            let mut file = match &self.mode {
                Mode::Dedicated { connectors, .. } => Some(connectors.clone()),
                Mode::Distributed => None,
            };
            if let Some(file) = &mut file {
                self.submit(&runtime, file).await;
            }
            runtime.cluster.set_prepared();
            let reloads = async {
                while let Some(file) = &mut file
                    && file.changed().await.is_ok()
                {
                    self.submit(&runtime, file).await;
                }
            };
            tokio::join!(janitor::run(&runtime), reloads);
        };
        let replaced = async {
            let replacement = Replacement::wait(&self.client, &runtime).await;
            let cause = format!("{}; starting afresh", replacement.cause);
            self.obstacles.raise(INTERNAL_TOPICS, Diagnosis::new(ProblemKind::ClusterReplaced, cause));
            replacement.make_topics(&self.client, &runtime).await;
            replacement
        };
        let membership = async {
            let replacement = tokio::select! {
                () = stop.cancelled() => None,
                _ = futures::future::join(duties, runtime.fence_former_leaders()) => None,
                replacement = replaced => Some(replacement),
            };
            runtime.cluster.leave().await;
            replacement
        };
        let mut supervisor = Supervisor::new(runtime.clone());
        let replacement = tokio::select! {
            () = supervisor.run(commands) => None,
            replacement = membership => replacement,
        };
        supervisor.finish().await;
        replacement
    }

    /// No job starts here before this returns, so none starts from a config that the file replaces.
    async fn submit(&self, runtime: &Runtime, connectors: &mut watch::Receiver<BTreeMap<String, Props>>) {
        let request = PeerRequest::Submit(connectors.borrow_and_update().clone());
        let mut view = runtime.view.clone();
        let mut failures = 0;
        while let Err(refusal) = runtime.ask_leader(&request).await {
            failures += 1;
            if view.borrow_and_update().leader.is_none() {
                self.obstacles.forget(&SUBMISSION);
            } else if refusal.is_worth_reporting(failures) {
                self.obstacles
                    .raise(SUBMISSION, Diagnosis::new(ProblemKind::NotStored, format!("not stored yet: {refusal}")));
            }
            // A change in the cluster, such as a new leader, is worth a try at once.
            timeout(RETRY.after(failures), view.changed()).await.ok();
        }
        self.obstacles.resolve(&SUBMISSION);
    }
}
