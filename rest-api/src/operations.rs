//! What can be asked of a worker's flows and ordered of them, as the routes know it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tain_connector::metrics::Scrape;

use crate::ApiResult;
use crate::types::{Config, OffsetsQuery, Order, OrderRequest, Preview, ReadyQuery};

pub trait Operated {
    /// [`Unavailable`](crate::ApiError::Unavailable) until the worker has started.
    fn operations(&self) -> ApiResult<Arc<dyn Operations>>;
}

#[async_trait]
pub trait Operations: Send + Sync {
    /// One for each source connector that is enabled, by name.
    fn flows(&self) -> Vec<Arc<dyn OperatedFlow>>;

    /// Fails for a config with which no connector could be created. What the clusters say is part of the answer.
    async fn preview(&self, config: Config) -> ApiResult<Preview>;

    /// Adds each flow's readiness, and has it kept current while the calls go on. Call it inside the runtime.
    fn measure(&self, scrape: &mut Scrape);
}

#[async_trait]
pub trait OperatedFlow: Send + Sync {
    /// Such as `A->B`.
    fn name(&self) -> String;

    fn connector(&self) -> &str;

    /// Fails only for a bad query. What cannot be found out is part of the answer.
    async fn ready(self: Arc<Self>, query: ReadyQuery) -> ApiResult<Value>;

    async fn translate(self: Arc<Self>, group: String, ignore_local: bool) -> ApiResult<Value>;

    async fn translate_offsets(self: Arc<Self>, query: OffsetsQuery) -> ApiResult<Value>;

    /// Starts the order, unless it is a retry, and gives it once it has ended or `wait` is over.
    async fn submit(self: Arc<Self>, request: OrderRequest, caller: String, wait: Duration) -> ApiResult<Order>;

    /// The newest first. Only the one with the id `reported` has its report.
    async fn orders(self: Arc<Self>, reported: Option<&str>) -> ApiResult<Vec<Order>>;
}
