//! A connector's stored positions: read, alter and reset.

use axum::Json;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Api;
use super::body::JsonBody;
use super::extract::Path;
use crate::types::{ErrorBody, Message, Offsets, PartitionOffset};
use crate::{ApiError, ApiResult};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(get_offsets, alter_offsets, reset_offsets))
}

/// A connector's committed offsets.
#[utoipa::path(get, path = "/connectors/{name}/offsets", tag = "offsets", responses(
    (status = 200, body = Offsets),
    (status = 404, body = ErrorBody),
))]
async fn get_offsets(api: Api, Path(name): Path<String>) -> ApiResult<Json<Offsets>> {
    Ok(Json(Offsets { offsets: api.worker().offsets(&name).await? }))
}

/// Sets or deletes some offsets of a stopped connector.
#[utoipa::path(patch, path = "/connectors/{name}/offsets", tag = "offsets", request_body = Offsets, responses(
    (status = 200, body = Message),
    (status = 400, body = ErrorBody, description = "The connector is not stopped, or refuses an entry"),
    (status = 404, body = ErrorBody),
))]
async fn alter_offsets(
    api: Api,
    Path(name): Path<String>,
    JsonBody(Offsets { offsets }): JsonBody<Offsets>,
) -> ApiResult<Json<Message>> {
    if offsets.is_empty() {
        return Err(ApiError::BadRequest("offsets must list at least one partition".into()));
    }
    if let Some(field) = offsets.iter().find_map(nested_field) {
        return Err(ApiError::BadRequest(format!("The field {field} must be a string, a number or a boolean")));
    }
    api.worker().alter_offsets(&name, offsets).await?;
    Ok(done("altered"))
}

fn nested_field(entry: &PartitionOffset) -> Option<&String> {
    let mut fields = entry.partition.iter().chain(entry.offset.iter().flatten());
    fields.find(|(_, value)| value.is_array() || value.is_object()).map(|(name, _)| name)
}

/// Deletes every offset of a stopped connector.
#[utoipa::path(delete, path = "/connectors/{name}/offsets", tag = "offsets", responses(
    (status = 200, body = Message),
    (status = 400, body = ErrorBody, description = "The connector is not stopped"),
    (status = 404, body = ErrorBody),
))]
async fn reset_offsets(api: Api, Path(name): Path<String>) -> ApiResult<Json<Message>> {
    api.worker().reset_offsets(&name).await?;
    Ok(done("reset"))
}

fn done(verb: &str) -> Json<Message> {
    Json(Message { message: format!("This connector's offsets were {verb} successfully") })
}
