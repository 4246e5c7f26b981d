//! `/` and the health probes.

use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Api;
use crate::types::{ErrorBody, Health, HealthStatus, ServerInfo};
use crate::{ApiResult, Flow, KAFKA_VERSION};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(server_info)).routes(routes!(health)).routes(routes!(actuator_health))
}

/// The Kafka release that this API matches, and the worker's Kafka cluster.
#[utoipa::path(get, path = "/", tag = "worker", responses(
    (status = 200, body = ServerInfo),
    (status = 503, body = ErrorBody, description = "The worker has not reached Kafka yet"),
))]
async fn server_info(api: Api) -> ApiResult<Json<ServerInfo>> {
    Ok(Json(ServerInfo {
        version: KAFKA_VERSION.to_owned(),
        commit: concat!("tain-", env!("CARGO_PKG_VERSION")).to_owned(),
        kafka_cluster_id: api.worker().kafka_cluster_id()?,
    }))
}

/// Whether the worker is up. The state of its connectors plays no part.
#[utoipa::path(get, path = "/health", tag = "worker", responses(
    (status = 200, body = Health, description = "Healthy"),
    (status = 500, body = Health, description = "Unhealthy"),
    (status = 503, body = Health, description = "Starting"),
))]
async fn health(api: Api) -> (StatusCode, Json<Health>) {
    let health = match (crate::open_files::shortage(), api.site.mount.flows()) {
        (Some(cause), _) => {
            Health { status: HealthStatus::Unhealthy, message: format!("Worker is unhealthy: {cause}") }
        }
        (None, flows @ [_, _, ..]) if api.addressee.at_root => process_health(flows),
        _ => api.worker().health(),
    };
    let status = match health.status {
        HealthStatus::Healthy => StatusCode::OK,
        HealthStatus::Starting => StatusCode::SERVICE_UNAVAILABLE,
        HealthStatus::Unhealthy => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, Json(health))
}

/// `/health` in the words of Spring's actuator, for the probes of a lag exporter.
#[utoipa::path(get, path = "/actuator/health", tag = "monitoring", responses(
    (status = 200, body = Value, description = "Up"),
    (status = 503, body = Value, description = "Down"),
))]
async fn actuator_health(api: Api) -> (StatusCode, Json<Value>) {
    match health(api).await {
        (StatusCode::OK, _) => (StatusCode::OK, Json(json!({ "status": "UP" }))),
        _ => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "DOWN" }))),
    }
}

/// A flow into a dead cluster never finishes starting. That must not fail the probe of a process
/// whose other flows work, since a restart would only interrupt them.
fn process_health(flows: &[Flow]) -> Health {
    let healths: Vec<_> = flows.iter().map(|flow| (flow, flow.worker.health())).collect();
    let status = [HealthStatus::Unhealthy, HealthStatus::Healthy]
        .into_iter()
        .find(|status| healths.iter().any(|(_, health)| health.status == *status))
        .unwrap_or(HealthStatus::Starting);
    let lines: Vec<_> =
        healths.iter().map(|(flow, health)| format!("{}->{}: {}", flow.source, flow.target, health.message)).collect();
    Health { status, message: lines.join("; ") }
}
