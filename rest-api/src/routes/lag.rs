//! Lag, in Tain's shape and in that of the MM2 Lag Exporter.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Monitored;
use super::extract::Parameters;
use crate::ApiResult;
use crate::types::{ConnectorLag, ErrorBody, LagReport, PartitionLag, Side};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(lag_report))
        .routes(routes!(exported_lag))
        .routes(routes!(source_status))
        .routes(routes!(target_status))
        .routes(routes!(restart_source))
        .routes(routes!(restart_target))
}

/// Each partition's lag, counts and state, for the whole cluster.
#[utoipa::path(get, path = "/tain/v1/lag", tag = "monitoring", responses(
    (status = 200, body = LagReport),
    (status = 503, body = ErrorBody),
))]
async fn lag_report(monitored: Monitored) -> ApiResult<Json<Arc<LagReport>>> {
    monitored.addressed.lag().await.map(Json)
}

/// The name and the clusters are those of the first connector.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ExportedLag {
    name: String,
    source_cluster_broker_url: String,
    target_cluster_broker_url: String,
    source_cluster_alias: String,
    target_cluster_alias: String,
    connector: BTreeMap<String, ExportedConnector>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ExportedConnector {
    connector_name: String,
    topics: BTreeMap<String, ExportedTopic>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ExportedTopic {
    topic_name: String,
    partitions: BTreeMap<i32, ExportedPartition>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ExportedPartition {
    topic_name: String,
    partition: i32,
    log_end_offset: Option<i64>,
    log_end_offset_updated_at: Option<String>,
    mm_offset: Option<i64>,
    mm_offset_updated_at: Option<String>,
    lag: Option<i64>,
}

/// Each partition's lag, as the MM2 Lag Exporter gives it.
#[utoipa::path(get, path = "/lag", tag = "monitoring",
    params(("topic" = Option<String>, Query, description = "Only this topic, by its name on the source")),
    responses((status = 200, body = ExportedLag), (status = 503, body = ErrorBody)),
)]
async fn exported_lag(monitored: Monitored, parameters: Parameters) -> ApiResult<Json<ExportedLag>> {
    let report = monitored.addressed.lag().await?;
    let topics: Vec<_> = parameters.all("topic").filter(|topic| !topic.is_empty()).collect();
    let first = report.connectors.first();
    let clusters = first.map(|it| it.clusters.clone()).or_else(|| monitored.addressed.clusters()).unwrap_or_default();
    Ok(Json(ExportedLag {
        name: first.map(|connector| connector.name.clone()).unwrap_or_default(),
        source_cluster_broker_url: clusters.source_servers,
        target_cluster_broker_url: clusters.target_servers,
        source_cluster_alias: clusters.source,
        target_cluster_alias: clusters.target,
        connector: report.connectors.iter().map(|it| (it.name.clone(), exported_connector(it, &topics))).collect(),
    }))
}

fn exported_connector(connector: &ConnectorLag, wanted: &[&str]) -> ExportedConnector {
    let topics = connector.partitions.chunk_by(|a, b| a.topic == b.topic).map(|run| (&run[0].topic, run));
    let topics = topics.filter(|(name, _)| wanted.is_empty() || wanted.contains(&name.as_str())).map(|(name, run)| {
        let partitions = run.iter().map(|lag| (lag.partition, exported_partition(lag))).collect();
        (name.clone(), ExportedTopic { topic_name: name.clone(), partitions })
    });
    ExportedConnector { connector_name: connector.name.clone(), topics: topics.collect() }
}

fn exported_partition(lag: &PartitionLag) -> ExportedPartition {
    ExportedPartition {
        topic_name: lag.topic.clone(),
        partition: lag.partition,
        log_end_offset: lag.end,
        log_end_offset_updated_at: lag.end_at.and_then(as_jackson_prints),
        mm_offset: lag.position,
        mm_offset_updated_at: lag.position_at.and_then(as_jackson_prints),
        lag: lag.lag,
    }
}

fn as_jackson_prints(millis: i64) -> Option<String> {
    Some(Timestamp::from_millisecond(millis).ok()?.strftime("%Y-%m-%dT%H:%M:%S%.3f+00:00").to_string())
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
struct ReaderStatus {
    r#type: Side,
    /// `RUNNING` or `FAILED`.
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

async fn status(monitored: Monitored, side: Side) -> Json<ReaderStatus> {
    let error = match monitored.addressed.lag().await {
        Ok(report) => report.error(side).cloned(),
        Err(error) => Some(error.to_string()),
    };
    Json(ReaderStatus { r#type: side, status: if error.is_some() { "FAILED" } else { "RUNNING" }, error })
}

/// Whether the source's log ends can be read.
#[utoipa::path(get, path = "/source-consumer/status", tag = "monitoring", responses((status = 200, body = ReaderStatus)))]
async fn source_status(monitored: Monitored) -> Json<ReaderStatus> {
    status(monitored, Side::Source).await
}

/// Whether the stored positions can be read.
#[utoipa::path(get, path = "/target-consumer/status", tag = "monitoring", responses((status = 200, body = ReaderStatus)))]
async fn target_status(monitored: Monitored) -> Json<ReaderStatus> {
    status(monitored, Side::Target).await
}

/// Restarts the reader of log ends, and gives its new status. Copying is not touched.
#[utoipa::path(post, path = "/source-consumer/restart", tag = "monitoring", responses((status = 200, body = ReaderStatus)))]
async fn restart_source(monitored: Monitored) -> Json<ReaderStatus> {
    monitored.addressed.restart_reader(Side::Source);
    status(monitored, Side::Source).await
}

/// Restarts the reader of stored positions, and gives its new status. Copying is not touched.
#[utoipa::path(post, path = "/target-consumer/restart", tag = "monitoring", responses((status = 200, body = ReaderStatus)))]
async fn restart_target(monitored: Monitored) -> Json<ReaderStatus> {
    monitored.addressed.restart_reader(Side::Target);
    status(monitored, Side::Target).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_always_has_its_milliseconds_and_an_offset() {
        assert_eq!(as_jackson_prints(1_767_346_467_181).unwrap(), "2026-01-02T09:34:27.181+00:00");
        assert_eq!(as_jackson_prints(1_767_346_467_000).unwrap(), "2026-01-02T09:34:27.000+00:00");
    }
}
