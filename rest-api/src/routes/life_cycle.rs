//! The state of connectors and tasks: status, pause, resume, stop and restart.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Api;
use super::extract::{Parameters, Path};
use crate::types::{ConnectorStatus, ErrorBody, RestartScope, TargetState, TaskId, TaskStatus};
use crate::{ApiError, ApiResult};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(get_status))
        .routes(routes!(get_task_status))
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(stop))
        .routes(routes!(restart))
        .routes(routes!(restart_task))
}

/// The state of a connector and of each of its tasks.
#[utoipa::path(get, path = "/connectors/{name}/status", tag = "life cycle", responses(
    (status = 200, body = ConnectorStatus),
    (status = 404, body = ErrorBody, description = "The connector is unknown, or has not reported yet"),
))]
async fn get_status(api: Api, Path(name): Path<String>) -> ApiResult<Json<ConnectorStatus>> {
    api.worker().connector_status(&name).map(Json)
}

/// The state of one task.
#[utoipa::path(get, path = "/connectors/{name}/tasks/{task}/status", tag = "life cycle", responses(
    (status = 200, body = TaskStatus),
    (status = 404, body = ErrorBody, description = "The task is unknown, or has not reported yet"),
))]
async fn get_task_status(api: Api, Path((name, task)): Path<(String, u32)>) -> ApiResult<Json<TaskStatus>> {
    let tasks = match api.worker().connector_status(&name) {
        Ok(status) => status.tasks,
        Err(ApiError::NoStatus(_)) => Vec::new(),
        Err(error) => return Err(error),
    };
    let status = tasks.into_iter().find(|status| status.id == task);
    status.map(Json).ok_or(ApiError::NoTaskStatus(TaskId { connector: name, task }))
}

/// Pauses a connector. Its tasks stay assigned.
#[utoipa::path(put, path = "/connectors/{name}/pause", tag = "life cycle", responses(
    (status = 202),
    (status = 404, body = ErrorBody),
))]
async fn pause(api: Api, Path(name): Path<String>) -> ApiResult<StatusCode> {
    api.worker().set_target_state(&name, TargetState::Paused).await?;
    Ok(StatusCode::ACCEPTED)
}

/// Resumes a paused or stopped connector.
#[utoipa::path(put, path = "/connectors/{name}/resume", tag = "life cycle", responses(
    (status = 202),
    (status = 404, body = ErrorBody),
))]
async fn resume(api: Api, Path(name): Path<String>) -> ApiResult<StatusCode> {
    api.worker().set_target_state(&name, TargetState::Running).await?;
    Ok(StatusCode::ACCEPTED)
}

/// Stops a connector and removes its tasks, so that its offsets can be changed.
#[utoipa::path(put, path = "/connectors/{name}/stop", tag = "life cycle", responses(
    (status = 204),
    (status = 404, body = ErrorBody),
))]
async fn stop(api: Api, Path(name): Path<String>) -> ApiResult<StatusCode> {
    api.worker().set_target_state(&name, TargetState::Stopped).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Restarts a connector instance, and its tasks if asked.
#[utoipa::path(post, path = "/connectors/{name}/restart", tag = "life cycle",
    params(
        ("includeTasks" = Option<bool>, Query, description = "Restart the tasks too"),
        ("onlyFailed" = Option<bool>, Query, description = "Restart only what has failed"),
    ),
    responses(
        (status = 202, body = ConnectorStatus, description = "With either flag: the restart has been asked for"),
        (status = 204, description = "With neither flag: the instance has restarted"),
        (status = 404, body = ErrorBody),
    ),
)]
async fn restart(api: Api, Path(name): Path<String>, parameters: Parameters) -> ApiResult<Response> {
    let scope = RestartScope {
        include_tasks: parameters.is("includeTasks", "true"),
        only_failed: parameters.is("onlyFailed", "true"),
    };
    if scope == RestartScope::default() {
        api.worker().restart_connector(&name).await?;
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let status = api.worker().request_restart(&name, scope).await?;
    Ok((StatusCode::ACCEPTED, Json(status)).into_response())
}

/// Restarts one task.
#[utoipa::path(post, path = "/connectors/{name}/tasks/{task}/restart", tag = "life cycle", responses(
    (status = 204),
    (status = 404, body = ErrorBody),
))]
async fn restart_task(api: Api, Path((name, task)): Path<(String, u32)>) -> ApiResult<StatusCode> {
    api.worker().restart_task(&TaskId { connector: name, task }).await?;
    Ok(StatusCode::NO_CONTENT)
}
