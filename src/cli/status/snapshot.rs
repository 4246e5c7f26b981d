//! What a cluster says about itself at one moment. This is also the shape of `--json`.

use futures::future::try_join_all;
use serde::Serialize;
use tain_rest_api::types::{ClusterView, ConnectorStatus, FlowInfo, HealthStatus, Reports, State};
use tain_rest_api::{Client, ClientError};

#[derive(Serialize)]
pub struct Snapshot {
    /// False when anything has failed, has a problem, or did not answer.
    pub ok: bool,
    /// One for a Connect cluster, or one for each flow of dedicated mode.
    pub clusters: Vec<ClusterStatus>,
}

#[derive(Default, Serialize)]
pub struct ClusterStatus {
    pub flow: Option<FlowInfo>,
    /// Why the worker could not list its connectors.
    pub unavailable: Option<String>,
    /// Absent for a Java worker, which has no such route.
    pub cluster: Option<ClusterView>,
    pub connectors: Vec<ConnectorStatus>,
    pub reports: Reports,
}

impl Snapshot {
    pub async fn take(client: &Client) -> Result<Self, ClientError> {
        let mut flows = if_served(client.flows().await)?.unwrap_or_default();
        if flows.iter().any(|flow| client.is_at(flow)) {
            flows.retain(|flow| client.is_at(flow));
        }
        let clusters = if flows.is_empty() {
            vec![ClusterStatus::read(client.clone(), None).await?]
        } else {
            try_join_all(flows.into_iter().map(|flow| ClusterStatus::read(client.flow(&flow), Some(flow)))).await?
        };
        Ok(Self { ok: clusters.iter().all(ClusterStatus::is_ok), clusters })
    }
}

impl ClusterStatus {
    async fn read(client: Client, flow: Option<FlowInfo>) -> Result<Self, ClientError> {
        let (cluster, statuses, reports) = tokio::join!(client.cluster(), client.statuses(), client.reports());
        let (connectors, unavailable) = match statuses {
            Ok(statuses) => (statuses.into_values().filter_map(|connector| connector.status).collect(), None),
            // A flow that cannot start must not hide the others.
            Err(ClientError::Refused { status, message, .. }) if status.is_server_error() => {
                (Vec::new(), Some(message))
            }
            Err(error) => return Err(error),
        };
        let reports = if_served(reports)?.unwrap_or_default();
        Ok(Self { flow, unavailable, cluster: if_served(cluster)?, connectors, reports })
    }

    fn is_ok(&self) -> bool {
        let has_failed = |status: &ConnectorStatus| {
            status.connector.state == State::Failed
                || status.tasks.iter().any(|task| task.status.state == State::Failed)
        };
        self.unavailable.is_none()
            && self.flow.as_ref().is_none_or(|flow| flow.health.status == HealthStatus::Healthy)
            && !self.connectors.iter().any(has_failed)
            && self.reports.unanswered.is_empty()
            && self.reports.instances.iter().all(|instance| instance.problems.is_empty())
    }
}

fn if_served<T>(answer: Result<T, ClientError>) -> Result<Option<T>, ClientError> {
    match answer {
        Err(error) if error.is_not_found() => Ok(None),
        answer => answer.map(Some),
    }
}
