//! Has a worker run a command on one of its flows.

use std::time::Duration;

use anyhow::anyhow;
use tain_mirror::operations::admin::CommandProgress;
use tain_mirror::operations::moves::{Readiness, Translated};
use tain_mirror::operations::offsets::TranslatedOffsets;
use tain_rest_api::types::{OffsetsQuery, Order, OrderRequest, OrderState, ReadyQuery};
use tain_rest_api::{Client, ClientError};
use tokio::time::{Instant, sleep};

use super::Exit;
use super::flow::Aliases;
use super::output::plain;
use super::progress::Indicator;
use crate::operations::{Outcome, Printed, new_id};

const POLL: Duration = Duration::from_millis(500);
/// Behind a load balancer, another worker soon answers for one that has gone.
const SILENCE: Duration = Duration::from_secs(30);

pub(super) struct RemoteFlow {
    client: Client,
    flow: Option<String>,
}

impl RemoteFlow {
    pub fn new(client: Client, flow: Option<String>) -> Self {
        Self { client, flow }
    }

    pub async fn readiness(&self, query: &ReadyQuery) -> Result<Printed<Readiness>, Exit> {
        let flows = self.client.ready(self.flow.as_deref(), query).await.map_err(exit)?.flows;
        let flows: Vec<Printed<Readiness>> = serde_json::from_value(flows.into())?;
        let mut names = Vec::from_iter(flows.iter().map(|it| format!("'{}->{}'", it.report.source, it.report.target)));
        names.dedup();
        match flows.into_iter().next() {
            Some(readiness) if names.len() == 1 => Ok(readiness),
            Some(_) => {
                Err(Exit::usage(anyhow!(plain(&format!("--flow is missing; the flows are {}", names.join(", "))))))
            }
            None => Err(anyhow!("no flow runs on that worker's cluster").into()),
        }
    }

    pub async fn translation(&self, group: &str, ignore_local: bool) -> Result<Printed<Translated>, Exit> {
        let translated = self.client.translate(self.flow.as_deref().unwrap_or_default(), group, ignore_local).await;
        Ok(serde_json::from_value(translated.map_err(exit)?)?)
    }

    pub async fn offsets(&self, query: &OffsetsQuery) -> Result<Printed<TranslatedOffsets>, Exit> {
        let translated = self.client.translate_offsets(self.flow.as_deref().unwrap_or_default(), query).await;
        Ok(serde_json::from_value(translated.map_err(exit)?)?)
    }

    pub async fn order(&self, mut request: OrderRequest) -> Result<(Aliases, Outcome), Exit> {
        *request.flow_mut() = self.flow.clone().unwrap_or_default();
        *request.id_mut() = Some(new_id());
        let (order, indicator) = (self.client.submit(&request).await.map_err(exit)?, Indicator::new());
        let ended = self.follow(order, &indicator).await;
        indicator.clear();
        let Order { id, source, target, state, summary, report, worker_id, .. } = ended?;
        match (state, report) {
            (OrderState::Done | OrderState::Incomplete, Some(report)) => {
                Ok((Aliases { source, target }, Outcome { report, is_complete: state == OrderState::Done, summary }))
            }
            (OrderState::Refused, _) => Err(Exit::usage(anyhow!(plain(&summary)))),
            (OrderState::Done | OrderState::Incomplete, None) => Err(anyhow!(plain(&format!(
                "order {id} is {state}: {summary} Only {} has its report, which is too large to be stored",
                worker_id.unwrap_or_default()
            )))
            .into()),
            _ => Err(anyhow!(plain(&format!("order {id} is {state}: {summary}"))).into()),
        }
    }

    async fn follow(&self, mut order: Order, indicator: &Indicator) -> Result<Order, Exit> {
        let (mut shown, mut done, mut heard_at) = (String::new(), 0, Instant::now());
        while order.state == OrderState::Running {
            if order.summary != shown {
                indicator.begin(&order.summary, order.progress.map(|progress| progress.total));
                (shown, done) = (order.summary.clone(), 0);
            }
            let reached = order.progress.map_or(0, |progress| progress.done);
            indicator.advance(reached.saturating_sub(std::mem::replace(&mut done, reached)));
            sleep(POLL).await;
            match self.client.order(&order.id).await {
                Ok(latest) => (order, heard_at) = (latest, Instant::now()),
                Err(_) if heard_at.elapsed() < SILENCE => {}
                Err(error) => {
                    let advice = "`tain status` on another worker shows it, and running this again there is safe";
                    return Err(
                        anyhow!(plain(&format!("order {} may not have ended: {error}; {advice}", order.id))).into()
                    );
                }
            }
        }
        Ok(order)
    }
}

fn exit(error: ClientError) -> Exit {
    let message = anyhow!(plain(&error));
    if error.is_not_found() || error.is_bad_request() { Exit::Usage(message) } else { Exit::Failure(message) }
}
