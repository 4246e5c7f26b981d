//! A worker's flows, as its API operates them. The worker runs what a command would, with the stored connector's config.

mod jobs;
mod metrics;
mod orders;
mod preview;
mod readiness;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tain_connector::metrics::Scrape;
use tain_mirror::operations::admin::{CommandError, CommandProgress, FlowAdmin};
use tain_rest_api::types::{Config, OffsetsQuery, Order, OrderRequest, Preview, ReadyQuery};
use tain_rest_api::{ApiError, ApiResult, OperatedFlow, Operations};

pub use self::jobs::Jobs;
use self::orders::Orders;
use self::readiness::ReadinessMonitor;
use super::{ConfiguredFlow, OpenFlow, OppositeWorker};
use crate::plugins;
use crate::store::StoredConnector;
use crate::worker::Observer;

/// Within a request's deadline.
const QUESTION_PATIENCE: Duration = Duration::from_secs(75);

pub fn serve(worker: Observer, jobs: Jobs, opposite_worker: OppositeWorker) -> Arc<dyn Operations> {
    Arc::new(ServedFlows { worker, jobs, opposite_worker, by_connector: Mutex::default() })
}

struct ServedFlows {
    worker: Observer,
    jobs: Jobs,
    opposite_worker: OppositeWorker,
    by_connector: Mutex<BTreeMap<String, Arc<ServedFlow>>>,
}

/// What is known under one config of a source connector.
struct ServedFlow {
    connector: Arc<SourceConnector>,
    readiness: Arc<ReadinessMonitor>,
    orders: Orders,
}

/// Has no `Debug`, since it holds secrets.
struct SourceConnector {
    name: String,
    stored: StoredConnector,
    worker: Observer,
    jobs: Jobs,
    opposite_worker: OppositeWorker,
}

impl ServedFlows {
    fn current(&self) -> Vec<Arc<ServedFlow>> {
        let mut connectors = self.worker.connectors();
        connectors.retain(|_, stored| plugins::copies_topics(&stored.config) && !plugins::is_idle(&stored.config));
        let mut flows = self.by_connector.lock().unwrap_or_else(PoisonError::into_inner);
        flows.retain(|name, flow| connectors.get(name).is_some_and(|it| it.revision == flow.connector.stored.revision));
        for (name, stored) in connectors {
            flows.entry(name.clone()).or_insert_with(|| {
                let (worker, jobs, opposite_worker) =
                    (self.worker.clone(), self.jobs.clone(), self.opposite_worker.clone());
                let connector = Arc::new(SourceConnector { name, stored, worker, jobs, opposite_worker });
                let (readiness, orders) = (ReadinessMonitor::new(connector.clone()), Orders::new(connector.clone()));
                Arc::new(ServedFlow { connector, readiness, orders })
            });
        }
        flows.values().cloned().collect()
    }
}

#[async_trait]
impl Operations for ServedFlows {
    fn flows(&self) -> Vec<Arc<dyn OperatedFlow>> {
        self.current().into_iter().map(|flow| flow as _).collect()
    }

    async fn preview(&self, config: Config) -> ApiResult<Preview> {
        let (worker, jobs, turn) = (self.worker.clone(), self.jobs.clone(), self.jobs.turn_for_preview().await?);
        let job = self.jobs.run(async move || {
            let _turn = turn;
            jobs.unless_stopped(preview::preview(&worker, &config)).await.map_err(refusal)?
        });
        job.await?
    }

    fn measure(&self, scrape: &mut Scrape) {
        for flow in self.current() {
            flow.readiness.for_scrape().inspect(|found| metrics::measure(&flow.connector.name, &found.report, scrape));
        }
    }
}

#[async_trait]
impl OperatedFlow for ServedFlow {
    fn name(&self) -> String {
        self.connector.aliases().join("->")
    }

    fn connector(&self) -> &str {
        &self.connector.name
    }

    async fn ready(self: Arc<Self>, query: ReadyQuery) -> ApiResult<Value> {
        Ok(json!(self.readiness.ask(query).await?))
    }

    async fn translate(self: Arc<Self>, group: String, ignore_local: bool) -> ApiResult<Value> {
        let (connector, turn) = (self.connector.clone(), self.readiness.turn().await);
        let job = self.connector.jobs.run(async move || {
            let _turn = turn;
            connector.ask(async |flow| flow.translate(&group, ignore_local).await).await
        });
        Ok(json!(job.await?.map_err(refusal)?))
    }

    async fn translate_offsets(self: Arc<Self>, query: OffsetsQuery) -> ApiResult<Value> {
        let (connector, turn) = (self.connector.clone(), self.readiness.turn().await);
        let job = self.connector.jobs.run(async move || {
            let _turn = turn;
            connector.ask(async |flow| flow.translate_offsets(&query).await).await
        });
        Ok(json!(job.await?.map_err(refusal)?))
    }

    async fn submit(self: Arc<Self>, request: OrderRequest, caller: String, wait: Duration) -> ApiResult<Order> {
        self.orders.submit(request, caller, wait).await
    }

    async fn orders(self: Arc<Self>, reported: Option<&str>) -> ApiResult<Vec<Order>> {
        self.orders.list(reported).await
    }
}

impl SourceConnector {
    fn aliases(&self) -> [&str; 2] {
        ["source", "target"]
            .map(|side| self.stored.config.get(&format!("{side}.cluster.alias")).map_or(side, |it| it.trim()))
    }

    /// The config is resolved each time, so that a renewed password is used.
    fn configure(&self, progress: Arc<dyn CommandProgress>) -> Result<ConfiguredFlow, CommandError> {
        let unusable = |error: &dyn std::fmt::Display| {
            CommandError::Failed(format!("the config of {} is unusable: {error}", self.name))
        };
        let (config, pipeline) = self.worker.as_it_runs(&self.stored.config).map_err(|error| unusable(&error))?;
        let mirror = FlowAdmin::in_worker(&config, pipeline, progress).map_err(|error| unusable(&error.hidden()))?;
        let offsets_topic = Some(self.worker.offsets_topic().to_owned());
        Ok(ConfiguredFlow { mirror, offsets_topic, opposite_worker: self.opposite_worker.clone() })
    }

    async fn open(&self, progress: Arc<dyn CommandProgress>) -> Result<OpenFlow, CommandError> {
        self.configure(progress)?.open().await
    }

    async fn ask<T>(
        &self,
        question: impl AsyncFnOnce(&OpenFlow) -> Result<T, CommandError>,
    ) -> Result<T, CommandError> {
        let answer = self.configure(Arc::new(Unwatched))?.ask(question);
        self.jobs.unless_stopped(tokio::time::timeout(QUESTION_PATIENCE, answer)).await?.unwrap_or_else(|_| {
            Err(CommandError::Failed(format!("the clusters gave no answer in {} s", QUESTION_PATIENCE.as_secs())))
        })
    }
}

struct Unwatched;

impl CommandProgress for Unwatched {
    fn begin(&self, _: &str, _: Option<u64>) {}

    fn advance(&self, _: u64) {}
}

fn refusal(error: CommandError) -> ApiError {
    match error {
        CommandError::BadRequest(fault) => ApiError::BadRequest(fault),
        CommandError::Unknown(fault) => ApiError::NotFound(fault),
        error => ApiError::Unavailable(error.to_string()),
    }
}
