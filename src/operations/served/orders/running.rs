//! Runs an order that has been admitted, and keeps its record current.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tain_kafka::epoch_millis;
use tain_mirror::operations::admin::{CommandError, CommandProgress};
use tain_mirror::operations::order_log::{ORDER_RENEWAL, OrderLog};
use tain_mirror::state::map::{OrderRecord, OrderState};
use tain_rest_api::types::OrderRequest;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::operations::served::SourceConnector;

/// A worker that is stopping waits for its orders' last records.
const WRITE_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct RunningOrder {
    pub id: String,
    pub record: OrderRecord,
    pub log: OrderLog,
    pub connector: Arc<SourceConnector>,
}

struct Steps(Mutex<OrderRecord>);

impl Steps {
    fn record(&self) -> MutexGuard<'_, OrderRecord> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> OrderRecord {
        OrderRecord { updated_at: epoch_millis().unsigned_abs(), ..self.record().clone() }
    }
}

impl CommandProgress for Steps {
    fn begin(&self, step: &str, total: Option<u64>) {
        let mut record = self.record();
        (record.summary, record.progress) = (step.to_owned(), total.map(|total| (0, total)));
    }

    fn advance(&self, units: u64) {
        self.record().progress.iter_mut().for_each(|(done, _)| *done += units);
    }
}

impl RunningOrder {
    /// Gives its last record, and its error if the request was at fault.
    pub async fn run(self, request: OrderRequest) -> (OrderRecord, Option<CommandError>) {
        let Self { id, record: OrderRecord { command, options, caller, .. }, connector, .. } = &self;
        let flow = connector.aliases().join("->");
        tracing::info!("order {id}: {command} of {flow} with {options}, from {caller}");
        let (steps, over) = (Arc::new(Steps(Mutex::new(self.record.clone()))), CancellationToken::new());
        let working = async {
            let _stop_renewing = over.clone().drop_guard();
            connector.jobs.unless_stopped(async { connector.open(steps.clone()).await?.execute(request).await }).await?
        };
        // A write is not cancelled when the work ends, or it could land behind the last one.
        let renewing = async {
            while over.run_until_cancelled(sleep(ORDER_RENEWAL)).await.is_some() {
                self.write(steps.now()).await;
            }
        };
        let (ended, error) = match tokio::join!(working, renewing).0 {
            Ok(outcome) => (outcome.end(steps.now()), None),
            Err(error) => {
                let state = if error.is_refusal() { OrderState::Refused } else { OrderState::Failed };
                (OrderRecord { state, summary: error.to_string(), progress: None, ..steps.now() }, Some(error))
            }
        };
        tracing::info!("order {id} has ended: {}", ended.summary.escape_debug());
        self.write(ended.clone()).await;
        (ended, error.filter(CommandError::is_refusal))
    }

    async fn write(&self, record: OrderRecord) {
        let cause = match timeout(WRITE_PATIENCE, self.log.write(&self.id, record)).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the target gave no answer".to_owned(),
        };
        tracing::warn!("other workers may take order {} for abandoned: {cause}", self.id);
    }
}
