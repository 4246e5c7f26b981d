//! Whether the flows could fail over now, and where a group would resume.

use axum::Json;
use futures::future::try_join_all;
use serde_json::{Value, json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Api;
use super::extract::Parameters;
use super::flows::FoundFlow;
use crate::types::{ErrorBody, OffsetsQuery, ReadyAnswer, ReadyQuery};
use crate::{ApiError, ApiResult};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(ready)).routes(routes!(translate)).routes(routes!(translate_offsets))
}

/// What `tain ready` says of each flow. The status is 200 whether or not they are ready.
#[utoipa::path(get, path = "/tain/v1/ready", tag = "operations",
    params(
        ("flow" = Option<String>, Query, description = "Only this one, such as `A->B`"),
        ("groups" = Option<String>, Query, description = "Names or patterns, with commas between"),
        ("topics" = Option<String>, Query, description = "The same, by their names on the source"),
        ("max_age" = Option<String>, Query, description = "How much a failover may lose, such as `30s`; `2m` by default"),
    ),
    responses((status = 200, body = ReadyAnswer), (status = 400, body = ErrorBody), (status = 404, body = ErrorBody)),
)]
async fn ready(api: Api, parameters: Parameters) -> ApiResult<Json<ReadyAnswer>> {
    parameters.allow_only(&["flow", "groups", "topics", "max_age"])?;
    let list = |name| parameters.all(name).flat_map(|items| items.split(',')).map(str::to_owned).collect();
    let max_age = parameters.all("max_age").next().map(str::to_owned);
    let query = ReadyQuery { groups: list("groups"), topics: list("topics"), max_age };
    let flows = match parameters.all("flow").next() {
        Some(wanted) => vec![api.flow(wanted)?],
        None => api.flows()?,
    };
    let flows = try_join_all(flows.into_iter().map(|flow| readiness(flow, query.clone()))).await?;
    Ok(Json(ReadyAnswer { ready: !flows.is_empty() && flows.iter().all(|flow| flow["ready"] == true), flows }))
}

async fn readiness(flow: FoundFlow, query: ReadyQuery) -> ApiResult<Value> {
    match flow {
        FoundFlow::Running(flow) => flow.ready(query).await,
        FoundFlow::Waiting { source, target, cause } => Ok(json!({
            "source": source, "target": target, "at": jiff::Timestamp::now().as_millisecond(),
            "ready": false, "verdict": "unknown", "headline": format!("UNKNOWN: {cause}"),
            "complete_at": null, "waiting": null, "topics": [], "groups": [], "applications": [],
            "findings": [], "orphans": [],
        })),
    }
}

/// What `tain translate` says of one group.
#[utoipa::path(get, path = "/tain/v1/translate", tag = "operations",
    params(("flow" = String, Query), ("group" = String, Query), ("ignore_local" = Option<bool>, Query)),
    responses((status = 200, body = Value), (status = 400, body = ErrorBody), (status = 404, body = ErrorBody)),
)]
async fn translate(api: Api, parameters: Parameters) -> ApiResult<Json<Value>> {
    parameters.allow_only(&["flow", "group", "ignore_local"])?;
    let flow = api.flow(parameters.all("flow").next().unwrap_or_default())?.running()?;
    let group = parameters.all("group").next().ok_or_else(|| ApiError::BadRequest("The group is missing".into()))?;
    flow.translate(group.to_owned(), parameters.is("ignore_local", "true")).await.map(Json)
}

/// What `tain translate --offsets` says of a file of offsets.
#[utoipa::path(get, path = "/tain/v1/offsets", tag = "operations",
    params(
        ("flow" = String, Query),
        ("offsets" = String, Query, description = "Spark's JSON, or the CSV of kafka-consumer-groups.sh"),
        ("from" = Option<String>, Query, description = "The cluster whose offsets they are; the source by default"),
        ("ignore_local" = Option<bool>, Query),
    ),
    responses((status = 200, body = Value), (status = 400, body = ErrorBody), (status = 404, body = ErrorBody)),
)]
async fn translate_offsets(api: Api, parameters: Parameters) -> ApiResult<Json<Value>> {
    parameters.allow_only(&["flow", "offsets", "from", "ignore_local"])?;
    let flow = api.flow(parameters.all("flow").next().unwrap_or_default())?.running()?;
    let [text, from] = ["offsets", "from"].map(|name| parameters.all(name).next().map(str::to_owned));
    let query =
        OffsetsQuery { text: text.unwrap_or_default(), from, ignore_local: parameters.is("ignore_local", "true") };
    flow.translate_offsets(query).await.map(Json)
}
