//! Connectors and their configs: create, read, change and delete.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Api;
use super::body::{JsonBody, SentConfig, null_value_error};
use super::extract::{Parameters, Path};
use crate::mount::segment;
use crate::types::{ActiveTopics, Config, ConnectorInfo, ErrorBody, ExpandedConnector, TargetState, TaskInfo};
use crate::{ApiError, ApiResult, Saved, WriteMode};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_connectors, create_connector))
        .routes(routes!(get_connector, delete_connector))
        .routes(routes!(get_config, put_config, patch_config))
        .routes(routes!(get_tasks))
        .routes(routes!(get_tasks_config))
        .routes(routes!(get_active_topics))
        .routes(routes!(reset_active_topics))
}

/// The connectors' names, or with `expand` an object that maps each name to its details.
#[utoipa::path(get, path = "/connectors", tag = "connectors",
    params(("expand" = Option<Vec<String>>, Query, description = "`status` or `info`; may repeat")),
    responses((status = 200, body = Vec<String>)),
)]
async fn list_connectors(api: Api, parameters: Parameters) -> ApiResult<Response> {
    let names = api.worker().connector_names()?;
    let expansions: Vec<_> = parameters.all("expand").collect();
    if expansions.is_empty() {
        return Ok(Json(names).into_response());
    }
    let mut connectors = BTreeMap::new();
    for name in names {
        match expand(&api, &name, &expansions) {
            Ok(connector) => connectors.insert(name, connector),
            // Just created, or just deleted.
            Err(ApiError::NoStatus(_) | ApiError::ConnectorNotFound(_)) => continue,
            Err(error) => return Err(error),
        };
    }
    Ok(Json(connectors).into_response())
}

fn expand(api: &Api, name: &str, expansions: &[&str]) -> ApiResult<ExpandedConnector> {
    Ok(ExpandedConnector {
        status: expansions.contains(&"status").then(|| api.worker().connector_status(name)).transpose()?,
        info: expansions.contains(&"info").then(|| info(api, name)).transpose()?,
    })
}

fn info(api: &Api, name: &str) -> ApiResult<ConnectorInfo> {
    let mut info = api.worker().connector_info(name)?;
    api.hide_secrets(&mut info.config);
    Ok(info)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewConnector {
    name: Option<String>,
    #[schema(value_type = BTreeMap<String, String>)]
    config: SentConfig,
    /// `RUNNING`, `PAUSED` or `STOPPED`, in any case.
    initial_state: Option<String>,
}

/// Creates a connector.
#[utoipa::path(post, path = "/connectors", tag = "connectors", request_body = NewConnector, responses(
    (status = 201, body = ConnectorInfo),
    (status = 400, body = ErrorBody, description = "The config is invalid"),
    (status = 409, body = ErrorBody, description = "The connector exists, or the leader is changing"),
))]
async fn create_connector(api: Api, JsonBody(new): JsonBody<NewConnector>) -> ApiResult<Response> {
    let initial_state = new.initial_state.as_deref().map(target_state).transpose()?;
    save(&api, new.name.unwrap_or_default().trim(), new.config, WriteMode::Create { initial_state }).await
}

fn target_state(text: &str) -> ApiResult<TargetState> {
    match text.to_ascii_uppercase().as_str() {
        "RUNNING" => Ok(TargetState::Running),
        "PAUSED" => Ok(TargetState::Paused),
        "STOPPED" => Ok(TargetState::Stopped),
        _ => Err(ApiError::BadRequest(format!("initial_state must be RUNNING, PAUSED or STOPPED, not {text}"))),
    }
}

async fn save(api: &Api, name: &str, sent: SentConfig, mode: WriteMode) -> ApiResult<Response> {
    let Saved { created, info } = api.worker().put_connector(name, named_config(name, sent)?, mode).await?;
    if !created {
        return Ok(Json(info).into_response());
    }
    let location = format!("{}/connectors/{}", api.addressee.base, segment(name));
    Ok((StatusCode::CREATED, [(LOCATION, location)], Json(info)).into_response())
}

/// The config to store: what was sent, plus `name`.
fn named_config(name: &str, mut sent: SentConfig) -> ApiResult<Config> {
    let inner = sent.0.entry("name".to_owned()).or_default().get_or_insert_with(|| name.to_owned());
    if inner != name {
        return Err(ApiError::BadRequest(format!(
            "The config's name ({inner}) doesn't match the connector's ({name})"
        )));
    }
    let (config, nulls) = sent.split_nulls();
    let name_error = name_fault(name).map(|fault| format!("Invalid value {name:?} for configuration name: {fault}"));
    let errors: Vec<_> = name_error.into_iter().chain(nulls.iter().map(|key| null_value_error(key))).collect();
    if errors.is_empty() { Ok(config) } else { Err(ApiError::InvalidConfig(errors)) }
}

fn name_fault(name: &str) -> Option<&'static str> {
    match name.trim() {
        "" => Some("String may not be empty"),
        "." | ".." => Some("no URL can address this name"),
        _ if name.contains(char::is_control) => Some("String may not contain control characters"),
        _ => None,
    }
}

/// A connector's config and the ids of its tasks.
#[utoipa::path(get, path = "/connectors/{name}", tag = "connectors", responses(
    (status = 200, body = ConnectorInfo),
    (status = 404, body = ErrorBody),
))]
async fn get_connector(api: Api, Path(name): Path<String>) -> ApiResult<Json<ConnectorInfo>> {
    info(&api, &name).map(Json)
}

/// Deletes a connector. Its offsets stay.
#[utoipa::path(delete, path = "/connectors/{name}", tag = "connectors", responses(
    (status = 204),
    (status = 404, body = ErrorBody),
))]
async fn delete_connector(api: Api, Path(name): Path<String>) -> ApiResult<StatusCode> {
    api.worker().delete_connector(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// A connector's config, as it was sent.
#[utoipa::path(get, path = "/connectors/{name}/config", tag = "connectors", responses(
    (status = 200, body = BTreeMap<String, String>),
    (status = 404, body = ErrorBody),
))]
async fn get_config(api: Api, Path(name): Path<String>) -> ApiResult<Json<Config>> {
    Ok(Json(info(&api, &name)?.config))
}

/// Replaces a connector's config, or creates the connector.
#[utoipa::path(put, path = "/connectors/{name}/config", tag = "connectors", request_body = BTreeMap<String, String>,
    responses(
        (status = 200, body = ConnectorInfo, description = "Replaced"),
        (status = 201, body = ConnectorInfo, description = "Created"),
        (status = 400, body = ErrorBody, description = "The config is invalid"),
    ),
)]
async fn put_config(api: Api, Path(name): Path<String>, JsonBody(sent): JsonBody<SentConfig>) -> ApiResult<Response> {
    save(&api, &name, sent, WriteMode::CreateOrReplace).await
}

/// Changes some keys of a connector's config. Null removes a key.
#[utoipa::path(patch, path = "/connectors/{name}/config", tag = "connectors",
    request_body = BTreeMap<String, Option<String>>,
    responses(
        (status = 200, body = ConnectorInfo),
        (status = 400, body = ErrorBody, description = "The resulting config is invalid"),
        (status = 404, body = ErrorBody),
    ),
)]
async fn patch_config(
    api: Api,
    Path(name): Path<String>,
    JsonBody(SentConfig(patch)): JsonBody<SentConfig>,
) -> ApiResult<Json<ConnectorInfo>> {
    api.worker().patch_connector(&name, patch).await.map(Json)
}

/// A connector's tasks and their configs.
#[utoipa::path(get, path = "/connectors/{name}/tasks", tag = "connectors", responses(
    (status = 200, body = Vec<TaskInfo>),
    (status = 404, body = ErrorBody),
))]
async fn get_tasks(api: Api, Path(name): Path<String>) -> ApiResult<Json<Vec<TaskInfo>>> {
    tasks(&api, &name).map(Json)
}

/// The tasks' configs by `<name>-<id>`, for tools written before Kafka 4.0.
#[utoipa::path(get, path = "/connectors/{name}/tasks-config", tag = "connectors", responses(
    (status = 200, body = BTreeMap<String, BTreeMap<String, String>>),
    (status = 404, body = ErrorBody),
))]
async fn get_tasks_config(api: Api, Path(name): Path<String>) -> ApiResult<Json<BTreeMap<String, Config>>> {
    Ok(Json(tasks(&api, &name)?.into_iter().map(|task| (task.id.to_string(), task.config)).collect()))
}

fn tasks(api: &Api, name: &str) -> ApiResult<Vec<TaskInfo>> {
    let mut tasks = api.worker().task_configs(name)?;
    tasks.iter_mut().for_each(|task| api.hide_secrets(&mut task.config));
    Ok(tasks)
}

/// The topics that a connector has written to, under its name.
#[utoipa::path(get, path = "/connectors/{name}/topics", tag = "connectors", responses(
    (status = 200, body = BTreeMap<String, ActiveTopics>),
    (status = 403, body = ErrorBody, description = "Topic tracking is off"),
))]
async fn get_active_topics(api: Api, Path(name): Path<String>) -> ApiResult<Json<BTreeMap<String, ActiveTopics>>> {
    let topics = api.worker().active_topics(&name)?;
    Ok(Json(BTreeMap::from([(name, ActiveTopics { topics })])))
}

/// Forgets which topics a connector has written to.
#[utoipa::path(put, path = "/connectors/{name}/topics/reset", tag = "connectors", responses(
    (status = 202),
    (status = 403, body = ErrorBody, description = "Topic tracking, or resetting it, is off"),
))]
async fn reset_active_topics(api: Api, Path(name): Path<String>) -> ApiResult<StatusCode> {
    api.worker().reset_active_topics(&name).await?;
    Ok(StatusCode::ACCEPTED)
}
