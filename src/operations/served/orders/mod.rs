//! Takes a flow's orders, and says what became of them.

mod admission;
mod running;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tain_kafka::epoch_millis;
use tain_mirror::operations::order_log::{OrderLog, is_abandoned};
use tain_mirror::state::map::{self, OrderRecord};
use tain_rest_api::types::{Order, OrderRequest, OrderState, Progress};
use tain_rest_api::{ApiError, ApiResult};
use tokio::sync::{Mutex, OnceCell, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use self::admission::Admission;
use super::{SourceConnector, Unwatched, refusal};
use crate::operations::{new_id, record_of};

/// For the target, which keeps the orders.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(500);

pub(super) struct Orders {
    connector: Arc<SourceConnector>,
    log: OnceCell<OrderLog>,
    /// Held from reading the log until the new order is in it.
    admitting: Mutex<()>,
    /// The last order that ended here, with a report that may be too large for the log.
    last_ended: watch::Sender<Option<(String, OrderRecord)>>,
}

impl Orders {
    pub fn new(connector: Arc<SourceConnector>) -> Self {
        Self { connector, log: OnceCell::new(), admitting: Mutex::default(), last_ended: watch::Sender::default() }
    }

    pub async fn list(&self, reported: Option<&str>) -> ApiResult<Vec<Order>> {
        let (orders, last_ended) = (self.read().await?.1, self.last_ended.borrow().clone());
        let shown = |(id, mut record): (String, OrderRecord)| {
            let whole = last_ended.iter().find(|(last, it)| *last == id && it.at == record.at);
            record = whole.map_or(record, |(_, whole)| whole.clone());
            record.report.take_if(|_| reported != Some(&id));
            self.shown(id, record)
        };
        Ok(orders.into_iter().filter(|(id, it)| !it.is_receipt() || reported == Some(id.as_str())).map(shown).collect())
    }

    pub async fn submit(&self, mut request: OrderRequest, caller: String, wait: Duration) -> ApiResult<Order> {
        let (deadline, id) = (Instant::now() + wait, request.id_mut().clone());
        let record = record_of(&request, caller, Some(self.connector.worker.worker_id().to_owned()));
        let admitting = self.admitting.lock().await;
        let (log, orders) = self.read().await?;
        if let Admission::Retry(id) = admission::decide(id.as_deref(), &record, &orders, log.last_command().as_ref())? {
            drop(admitting);
            return self.await_end(&id, deadline).await;
        }
        let room = self.connector.jobs.room_for_order(matches!(request, OrderRequest::Verify(_)))?;
        let id = id.unwrap_or_else(new_id);
        let stored = timeout(PATIENCE, log.write(&id, record.clone())).await;
        stored.map_err(|_| self.silent_target())?.map_err(refusal)?;
        drop(admitting);
        let job = running::RunningOrder { id: id.clone(), record, log: log.clone(), connector: self.connector.clone() };
        let last_ended = self.last_ended.clone();
        let job = self.connector.jobs.run(async move || {
            let (_room, id) = (room, job.id.clone());
            let (ended, refused) = job.run(request).await;
            last_ended.send_replace(Some((id, ended.clone())));
            refused.map_or(Ok(ended), |error| Err(refusal(error)))
        });
        match timeout_at(deadline, job).await {
            Ok(ended) => Ok(self.shown(id, ended??)),
            Err(_) => self.await_end(&id, deadline).await,
        }
    }

    async fn await_end(&self, id: &str, deadline: Instant) -> ApiResult<Order> {
        loop {
            let order = self.list(Some(id)).await?.into_iter().find(|order| order.id == id);
            let order = order.ok_or_else(|| ApiError::Unavailable(format!("Order {id} is no longer kept")))?;
            if order.state != OrderState::Running || Instant::now() >= deadline {
                return Ok(order);
            }
            sleep(POLL).await;
        }
    }

    async fn read(&self) -> ApiResult<(&OrderLog, Vec<(String, OrderRecord)>)> {
        let open = async || {
            let connector = self.connector.clone();
            let job = self.connector.jobs.run(async move || {
                let opened =
                    connector.jobs.unless_stopped(timeout(PATIENCE, connector.open(Arc::new(Unwatched)))).await;
                opened.map(|opened| opened.ok().map(|flow| flow.map(|flow| flow.mirror.order_log())))
            });
            job.await?.map_err(refusal)?.ok_or_else(|| self.silent_target())?.map_err(refusal)
        };
        let read = async {
            let log = self.log.get_or_try_init(open).await?;
            Ok((log, log.read().await.map_err(refusal)?))
        };
        timeout(PATIENCE, read).await.unwrap_or_else(|_| Err(self.silent_target()))
    }

    fn silent_target(&self) -> ApiError {
        let [_, target] = self.connector.aliases();
        ApiError::Unavailable(format!("{target}, which keeps the orders, gave no answer in {} s", PATIENCE.as_secs()))
    }

    fn shown(&self, id: String, record: OrderRecord) -> Order {
        let [source, target] = self.connector.aliases().map(str::to_owned);
        let state = match record.state {
            _ if is_abandoned(&record) => OrderState::Abandoned,
            map::OrderState::Running => OrderState::Running,
            map::OrderState::Done => OrderState::Done,
            map::OrderState::Incomplete => OrderState::Incomplete,
            map::OrderState::Failed => OrderState::Failed,
            map::OrderState::Refused => OrderState::Refused,
        };
        let is_receipt = record.is_receipt();
        let OrderRecord { command, options, caller, worker, at, updated_at, summary, progress, report, .. } = record;
        let summary = match state {
            _ if is_receipt => "Its options and its report are no longer kept.".to_owned(),
            OrderState::Abandoned => {
                let silence = tain_mirror::flow::ago(updated_at, epoch_millis().unsigned_abs());
                format!("Its worker was last heard of {silence}, at: {summary}. Send it again.")
            }
            _ => summary,
        };
        let parsed = |text: String| serde_json::from_str::<Value>(&text).unwrap_or_else(|_| json!(text));
        let (options, report) = (if is_receipt { Value::Null } else { parsed(options) }, report.map(parsed));
        let progress = progress.map(|(done, total)| Progress { done, total });
        Order {
            id,
            source,
            target,
            command,
            options,
            caller,
            worker_id: worker,
            at,
            updated_at,
            state,
            summary,
            progress,
            report,
        }
    }
}
