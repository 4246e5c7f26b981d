//! `/admin/loggers`: log levels, read and changed while the worker runs.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Api;
use super::body::JsonBody;
use super::extract::{Parameters, Path};
use crate::types::{ErrorBody, Level, LoggerLevel};
use crate::{ApiError, ApiResult};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(list_loggers)).routes(routes!(get_logger, set_level))
}

/// The loggers that have a level of their own.
#[utoipa::path(get, path = "/admin/loggers", tag = "loggers", responses(
    (status = 200, body = BTreeMap<String, LoggerLevel>),
))]
async fn list_loggers(api: Api) -> Json<BTreeMap<String, LoggerLevel>> {
    Json(api.worker().loggers())
}

/// One logger's level.
#[utoipa::path(get, path = "/admin/loggers/{logger}", tag = "loggers", responses(
    (status = 200, body = LoggerLevel),
    (status = 404, body = ErrorBody),
))]
async fn get_logger(api: Api, Path(logger): Path<String>) -> ApiResult<Json<LoggerLevel>> {
    api.worker().logger(&logger).map(Json).ok_or_else(|| ApiError::NotFound(format!("Logger {logger} not found")))
}

#[derive(Deserialize, ToSchema)]
struct NewLevel {
    /// In any case.
    #[schema(value_type = Level)]
    level: String,
}

/// Sets the level of every logger whose name starts with the given one; `root` means all.
#[utoipa::path(put, path = "/admin/loggers/{logger}", tag = "loggers", request_body = NewLevel,
    params(("scope" = Option<String>, Query, description = "`worker`, the default, or `cluster`")),
    responses(
        (status = 200, body = Vec<String>, description = "The loggers that changed on this worker"),
        (status = 204, description = "Every worker will apply the level"),
        (status = 404, body = ErrorBody, description = "There is no such level"),
    ),
)]
async fn set_level(
    api: Api,
    Path(logger): Path<String>,
    parameters: Parameters,
    JsonBody(NewLevel { level }): JsonBody<NewLevel>,
) -> ApiResult<Response> {
    let unknown =
        || ApiError::NotFound(format!("invalid log level '{level}': use TRACE, DEBUG, INFO, WARN, ERROR or OFF"));
    let level = Level::named(&level).ok_or_else(unknown)?;
    if parameters.is("scope", "cluster") {
        api.worker().set_cluster_level(&logger, level).await?;
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let mut changed = api.worker().set_level(&logger, level);
    changed.sort();
    Ok(Json(changed).into_response())
}
