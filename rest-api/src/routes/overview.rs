//! Tain's own routes, under `/tain/v1/`: flows, members, problems, and questions to a connector.

use axum::Json;
use axum::http::{HeaderMap, Method};
use futures::future::join_all;
use serde_json::Value;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Api;
use super::extract::{Parameters, Path};
use crate::access::Access;
use crate::mount::segment;
use crate::types::{ClusterView, ErrorBody, FlowInfo, Reports, Rights, SilentWorker};
use crate::{ApiResult, ClientError, client, forwarded, limits};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(get_access))
        .routes(routes!(list_flows))
        .routes(routes!(get_cluster))
        .routes(routes!(all_reports))
        .routes(routes!(connector_reports))
        .routes(routes!(query_collection))
        .routes(routes!(query_item))
}

/// What `tain.rest.access` lets a caller do.
#[utoipa::path(get, path = "/tain/v1/access", tag = "tain", responses((status = 200, body = Rights)))]
async fn get_access(api: Api) -> Json<Rights> {
    Json(Rights { may_write: matches!(api.site.access, Access::Full) })
}

/// The flows of a dedicated process. A Connect worker has none.
#[utoipa::path(get, path = "/tain/v1/flows", tag = "tain", responses((status = 200, body = Vec<FlowInfo>)))]
async fn list_flows(api: Api) -> Json<Vec<FlowInfo>> {
    let flows = api.site.mount.flows().iter().map(|flow| FlowInfo {
        source: flow.source.clone(),
        target: flow.target.clone(),
        enabled: flow.enabled,
        path: flow.path(),
        health: flow.worker.health(),
    });
    Json(flows.collect())
}

/// The members of the cluster, their roles, and who runs what.
#[utoipa::path(get, path = "/tain/v1/cluster", tag = "tain", responses((status = 200, body = ClusterView)))]
async fn get_cluster(api: Api) -> Json<ClusterView> {
    Json(api.worker().cluster())
}

/// The problems and details of every running connector and task.
#[utoipa::path(get, path = "/tain/v1/connectors", tag = "tain",
    params(
        ("scope" = Option<String>, Query, description = "`cluster`, the default, or `worker`"),
        ("taskDetails" = Option<bool>, Query, description = "False leaves out the tasks' `details`, but for a schema task's"),
    ),
    responses((status = 200, body = Reports)),
)]
async fn all_reports(api: Api, parameters: Parameters, headers: HeaderMap) -> Json<Reports> {
    let mut reports = reports(&api, None, &parameters, &headers).await;
    if parameters.flag("taskDetails") == Some(false) {
        for report in reports.instances.iter_mut().filter(|report| report.task.is_some()) {
            // A schema task's are a few counts, where the others' grow with their partitions.
            report.details.take_if(|details| details.get("schemas").is_none());
        }
    }
    Json(reports)
}

/// The problems and details of one connector and its tasks.
#[utoipa::path(get, path = "/tain/v1/connectors/{name}", tag = "tain",
    params(("scope" = Option<String>, Query, description = "`cluster`, the default, or `worker`")),
    responses((status = 200, body = Reports), (status = 404, body = ErrorBody)),
)]
async fn connector_reports(
    api: Api,
    Path(name): Path<String>,
    parameters: Parameters,
    headers: HeaderMap,
) -> ApiResult<Json<Reports>> {
    api.worker().connector_info(&name)?;
    Ok(Json(reports(&api, Some(&name), &parameters, &headers).await))
}

/// Other members are asked with the caller's own credentials, as a forwarded write is.
async fn reports(api: &Api, connector: Option<&str>, parameters: &Parameters, headers: &HeaderMap) -> Reports {
    let mut reports = Reports { instances: api.worker().local_reports(connector), unanswered: Vec::new() };
    if !parameters.is("scope", "worker") {
        let ClusterView { worker_id, members, .. } = api.worker().cluster();
        let others = members.into_iter().filter(|member| member.worker_id != worker_id);
        let answers = others.map(async |member| (member.worker_id, ask(api, &member.url, connector, headers).await));
        for (worker_id, answer) in join_all(answers).await {
            match answer {
                Ok(theirs) => reports.instances.extend(theirs.instances),
                Err(error) => reports.unanswered.push(SilentWorker { worker_id, cause: error.to_string() }),
            }
        }
    }
    reports.instances.sort_by(|a, b| (&a.connector, a.task).cmp(&(&b.connector, b.task)));
    reports
}

async fn ask(api: &Api, url: &str, connector: Option<&str>, headers: &HeaderMap) -> Result<Reports, ClientError> {
    let name = connector.map(|name| format!("/{}", segment(name))).unwrap_or_default();
    let route = format!("/tain/v1/connectors{name}?scope=worker");
    let answer =
        tokio::time::timeout(limits::PEER_REPORT, forwarded::send(api, url, &Method::GET, &route, headers, &[]));
    let answer = answer.await.unwrap_or_else(|_| Err("operation timed out".to_owned()));
    let answer = answer.map_err(|cause| ClientError::Unreachable { url: url.to_owned(), cause })?;
    client::interpret(url.to_owned(), answer.status(), answer.body())
}

/// A collection that the connector's class offers.
#[utoipa::path(get, path = "/tain/v1/connectors/{name}/{collection}", tag = "tain", responses(
    (status = 200, body = Value),
    (status = 404, body = ErrorBody),
))]
async fn query_collection(api: Api, Path((name, collection)): Path<(String, String)>) -> ApiResult<Json<Value>> {
    api.worker().query(&name, &collection, None).await.map(Json)
}

/// One item of such a collection.
#[utoipa::path(get, path = "/tain/v1/connectors/{name}/{collection}/{item}", tag = "tain", responses(
    (status = 200, body = Value),
    (status = 404, body = ErrorBody),
))]
async fn query_item(
    api: Api,
    Path((name, collection, item)): Path<(String, String, String)>,
) -> ApiResult<Json<Value>> {
    api.worker().query(&name, &collection, Some(&item)).await.map(Json)
}
