//! A worker from its first connection to its leaving the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tain_connector::Props;
use tain_connector::problems::{Diagnosis, ProblemKind, Subject};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, error_span};

use super::fencing::Rounds;
use super::peers::PeerRequest;
use super::runtime::Runtime;
use super::supervisor::Supervisor;
use super::{Mode, RETRY, Worker, janitor};
use crate::cluster::Cluster;
use crate::store::{Command, StoreError, Stores, Transactor};

/// Far more restart and log level requests than people make at once.
const WAITING_COMMANDS: usize = 1024;
const CLUSTER_ID_CHECK: Duration = Duration::from_secs(10);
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
            let (commands, received) = mpsc::channel(WAITING_COMMANDS);
            if let Some(runtime) = stop.run_until_cancelled(self.connect(commands)).await.transpose()? {
                self.work(runtime, received, &stop).await;
            }
            Ok(())
        };
        life.instrument(span).await
    }

    /// Fails only for a lone worker's unusable topic. A flow waits for it to be mended, so that it
    /// stops no other.
    async fn connect(&self, commands: mpsc::Sender<Command>) -> Result<Arc<Runtime>, StoreError> {
        let mut failures = 0;
        loop {
            match self.open(commands.clone()).await {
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

    async fn open(&self, commands: mpsc::Sender<Command>) -> Result<Arc<Runtime>, StoreError> {
        let (process, settings, client) = (self.process.clone(), self.settings.clone(), self.client.clone());
        let kafka_cluster_id = client.metadata(Some(&[])).await?.cluster_id;
        let stores = Stores::open(&client, &settings.group_id, &settings.topics, commands).await?;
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
        Ok(self.runtime.get_or_init(|| runtime).clone())
    }

    async fn work(&self, runtime: Arc<Runtime>, commands: mpsc::Receiver<Command>, stop: &CancellationToken) {
        tracing::info!("worker {} of group {} has started", self.process.address.worker_id, self.settings.group_id);
        let duties = async {
            if let Mode::Dedicated { connectors, .. } = &self.mode {
                self.submit(&runtime, connectors).await;
            }
            runtime.cluster.set_prepared();
            janitor::run(&runtime).await;
        };
        let replaced = self.watch_for_a_new_cluster(&runtime);
        let membership = async {
            stop.run_until_cancelled(async { tokio::join!(duties, runtime.fence_former_leaders(), replaced) }).await;
            runtime.cluster.leave().await;
        };
        let mut supervisor = Supervisor::new(runtime.clone());
        tokio::select! {
            () = supervisor.run(commands) => {}
            () = membership => {}
        }
        supervisor.finish().await;
    }

    /// All that the worker has read from its internal topics is of the old cluster, so only a new start can go on.
    async fn watch_for_a_new_cluster(&self, runtime: &Runtime) {
        loop {
            sleep(CLUSTER_ID_CHECK).await;
            // The members topic's reader reports a cluster that does not answer.
            let Ok(found) = self.client.metadata(Some(&[])).await else { continue };
            let (alias, old, new) = (&runtime.alias, &runtime.kafka_cluster_id, found.cluster_id);
            if new == *old {
                self.obstacles.resolve(&INTERNAL_TOPICS);
            } else {
                let cause = format!("{alias} is now another cluster: its id was {old}, and is {new}");
                self.obstacles.raise(
                    INTERNAL_TOPICS,
                    Diagnosis::new(ProblemKind::ClusterReplaced, cause).remedy("restart every worker"),
                );
            }
        }
    }

    /// No job starts here before this returns, so none starts from a config that the file replaces.
    async fn submit(&self, runtime: &Runtime, connectors: &BTreeMap<String, Props>) {
        let request = PeerRequest::Submit(connectors.clone());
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
