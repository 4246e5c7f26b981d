//! The built-in plugins, their settings, and validation of a config.

use axum::Json;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::body::{JsonBody, SentConfig, null_value_error};
use super::extract::{Parameters, Path};
use super::{Api, version_range};
use crate::types::{ErrorBody, KeyDefinition, KeyValue, PluginInfo, PluginType, ValidatedKey, Validation};
use crate::{ApiError, ApiResult, KAFKA_VERSION};

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(list_plugins)).routes(routes!(get_definitions)).routes(routes!(validate))
}

/// The built-in plugins.
#[utoipa::path(get, path = "/connector-plugins", tag = "plugins",
    params(("connectorsOnly" = Option<bool>, Query, description = "False adds transforms, predicates and converters")),
    responses((status = 200, body = Vec<PluginInfo>)),
)]
async fn list_plugins(api: Api, parameters: Parameters) -> Json<Vec<PluginInfo>> {
    let mut plugins = api.worker().plugins();
    if parameters.flag("connectorsOnly").unwrap_or(true) {
        plugins.retain(|plugin| matches!(plugin.kind, PluginType::Source | PluginType::Sink));
    }
    plugins.sort_by(|a, b| (a.kind, &a.class).cmp(&(b.kind, &b.class)));
    Json(plugins)
}

/// A plugin's settings.
#[utoipa::path(get, path = "/connector-plugins/{plugin}/config", tag = "plugins",
    params(("version" = Option<String>, Query, description = "A version, or a range such as `[4.0,5.0)`")),
    responses(
        (status = 200, body = Vec<KeyDefinition>),
        (status = 400, body = ErrorBody, description = "The plugin's version is outside the range"),
        (status = 404, body = ErrorBody),
    ),
)]
async fn get_definitions(
    api: Api,
    Path(plugin): Path<String>,
    parameters: Parameters,
) -> ApiResult<Json<Vec<KeyDefinition>>> {
    let definitions = api.worker().plugin_definitions(&plugin);
    let definitions = definitions.ok_or_else(|| ApiError::NotFound(format!("Unknown plugin {plugin}")))?;
    match parameters.all("version").find(|range| !version_range::admits(range, KAFKA_VERSION)) {
        Some(range) => {
            Err(ApiError::BadRequest(format!("{plugin} has version {KAFKA_VERSION}, which is not in {range}")))
        }
        None => Ok(Json(definitions)),
    }
}

/// Checks a connector's config, and lists the errors by key.
#[utoipa::path(put, path = "/connector-plugins/{plugin}/config/validate", tag = "plugins",
    request_body = BTreeMap<String, String>,
    responses(
        (status = 200, body = Validation, description = "Checked, with errors or without"),
        (status = 400, body = ErrorBody, description = "`connector.class` is missing, unknown, or another plugin"),
    ),
)]
async fn validate(
    api: Api,
    Path(plugin): Path<String>,
    JsonBody(sent): JsonBody<SentConfig>,
) -> ApiResult<Json<Validation>> {
    let (config, nulls) = sent.split_nulls();
    let class = config.get("connector.class");
    let class = class
        .ok_or_else(|| ApiError::BadRequest("The config contains no connector type: set connector.class".into()))?;
    if !alias(class).ends_with(alias(&plugin)) {
        return Err(ApiError::BadRequest(format!(
            "connector.class is {class}, which does not match {plugin} in the path"
        )));
    }
    let Validation { name, mut configs, .. } = api.worker().validate(config).await?;
    nulls.into_iter().for_each(|key| add_null_error(&mut configs, key));
    Ok(Json(Validation::new(name, configs)))
}

fn alias(class: &str) -> &str {
    let class = class.trim();
    class.strip_suffix("Connector").unwrap_or(class)
}

fn add_null_error(configs: &mut Vec<ValidatedKey>, name: String) {
    let errors = vec![null_value_error(&name)];
    let value = KeyValue { name, value: None, recommended_values: Vec::new(), errors, visible: true };
    match configs.iter_mut().find(|key| key.value.name == value.name) {
        Some(declared) => declared.value = value,
        None => configs.push(ValidatedKey { definition: KeyDefinition::undeclared(&value.name), value }),
    }
}
