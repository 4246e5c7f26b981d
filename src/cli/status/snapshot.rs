//! What a cluster says about itself at one moment. This is also the shape of `--json`.

use futures::future::try_join_all;
use serde::Serialize;
use tain_rest_api::types::{
    ClusterView, ConnectorStatus, ConnectorType, FlowInfo, HealthStatus, InstanceStatus, Order, Problem, Reports,
    SilentFlow, State,
};
use tain_rest_api::{Client, ClientError};

use crate::cli::watch::if_served;

#[derive(Serialize)]
pub struct Snapshot {
    /// False when anything has failed, is unassigned, stands by, has a problem, or did not answer. Marks are no problem.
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
    /// The newest first. Null if they could not be read.
    pub orders: Option<Vec<Order>>,
    /// Flows whose orders are missing from those.
    pub unread_orders: Vec<SilentFlow>,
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
        let (cluster, statuses, reports, orders) =
            tokio::join!(client.cluster(), statuses(&client), client.reports(), client.orders());
        let (connectors, unavailable) = match statuses {
            Ok(statuses) => (statuses, None),
            // A flow that cannot start must not hide the others.
            Err(ClientError::Refused { status, message, .. }) if status.is_server_error() => {
                (Vec::new(), Some(message))
            }
            Err(error) => return Err(error),
        };
        let reports = if_served(reports)?.unwrap_or_default();
        Ok(Self {
            flow,
            unavailable,
            cluster: if_served(cluster)?,
            connectors,
            reports,
            unread_orders: orders.iter().flat_map(|list| list.unanswered.clone()).collect(),
            orders: orders.ok().map(|list| list.orders),
        })
    }

    pub(super) fn is_ok(&self) -> bool {
        let is_down = |status: &ConnectorStatus| {
            let mut instances = status.tasks.iter().map(|task| &task.status).chain([&status.connector]);
            instances.any(|instance| matches!(instance.state, State::Failed | State::Unassigned))
        };
        self.unavailable.is_none()
            && self.flow.as_ref().is_none_or(|flow| flow.health.status == HealthStatus::Healthy)
            && self.cluster.as_ref().is_none_or(|cluster| cluster.standby.is_none())
            && !self.connectors.iter().any(is_down)
            && self.reports.unanswered.is_empty()
            && self.reports.instances.iter().flat_map(|instance| &instance.problems).all(Problem::is_deliberate)
    }
}

/// Every connector by name. One that has never reported is unassigned.
async fn statuses(client: &Client) -> Result<Vec<ConnectorStatus>, ClientError> {
    let (mut names, mut reported) = tokio::try_join!(client.connector_names(), client.statuses())?;
    names.sort();
    let status = |name: String| {
        let known = reported.remove(&name).and_then(|connector| connector.status);
        known.unwrap_or_else(|| unassigned(name))
    };
    Ok(names.into_iter().map(status).collect())
}

fn unassigned(name: String) -> ConnectorStatus {
    let connector = InstanceStatus { state: State::Unassigned, worker_id: String::new(), trace: None, version: None };
    ConnectorStatus { name, connector, tasks: Vec::new(), kind: ConnectorType::Unknown }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_no_one_does_is_a_finding() {
        let standing_by = ClusterView { standby: Some("there is no leader".to_owned()), ..ClusterView::default() };
        assert!(ClusterStatus { cluster: Some(ClusterView::default()), ..ClusterStatus::default() }.is_ok());
        assert!(!ClusterStatus { cluster: Some(standing_by), ..ClusterStatus::default() }.is_ok());
        assert!(!ClusterStatus { connectors: vec![unassigned("m".to_owned())], ..ClusterStatus::default() }.is_ok());
    }
}
