//! A trial of a connector's config. It is a POST, so that it takes the access that creating the connector would.

use axum::Json;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Api;
use super::body::{JsonBody, SentConfig, null_value_error};
use crate::types::{ErrorBody, Preview};
use crate::{ApiError, ApiResult};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(preview))
}

/// Logs in to a connector's clusters, and lists the topics that it would mirror. Nothing is written.
#[utoipa::path(post, path = "/tain/v1/preview", tag = "operations", request_body = BTreeMap<String, String>,
    responses(
        (status = 200, body = Preview, description = "Tried, with errors or without"),
        (status = 400, body = ErrorBody, description = "No connector could be created with this config"),
    ),
)]
async fn preview(api: Api, JsonBody(sent): JsonBody<SentConfig>) -> ApiResult<Json<Preview>> {
    let (config, nulls) = sent.split_nulls();
    if !nulls.is_empty() {
        return Err(ApiError::InvalidConfig(nulls.iter().map(|key| null_value_error(key)).collect()));
    }
    api.worker().operations()?.preview(config).await.map(Json)
}
