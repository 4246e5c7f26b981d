//! The routes of one worker's API, and the OpenAPI document that is generated from them.

mod body;
mod connectors;
mod exporter;
mod extract;
mod flows;
mod forward;
mod lag;
mod life_cycle;
mod loggers;
mod metrics;
mod offsets;
mod orders;
mod overview;
mod plugins;
mod preview;
mod readiness;
mod root;
mod version_range;

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use axum::routing::get;
use axum::{Json, Router, middleware};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

pub(crate) use self::body::declares_json;
pub use self::exporter::Exposure;
pub(crate) use self::exporter::exporter_router;
use crate::access::Access;
use crate::mount::{Addressee, Mount};
use crate::types::{Config, ErrorBody};
use crate::{ApiError, Monitoring, Worker};

/// What every request to one process shares.
pub(crate) struct Site {
    pub mount: Mount,
    pub access: Access,
    /// For calls to other workers.
    pub http: crate::PeerHttp,
}

/// What a handler works with. The server puts one in each request's extensions.
#[derive(Clone)]
pub(crate) struct Api {
    pub site: Arc<Site>,
    pub addressee: Addressee,
}

/// Who sent a request. The server puts one in its extensions.
#[derive(Clone)]
pub(crate) struct Caller {
    pub address: IpAddr,
    /// Only once the password has been checked.
    pub user: Option<String>,
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.user.iter().try_for_each(|user| write!(f, "{user} at "))?;
        self.address.to_canonical().fmt(f)
    }
}

/// What the routes of lag and metrics work with, on a worker and in the lag exporter.
#[derive(Clone)]
pub(crate) struct Monitored {
    pub addressed: Arc<dyn Monitoring>,
    /// At the root of a dedicated process, every flow.
    pub scraped: Vec<Arc<dyn Monitoring>>,
}

impl Api {
    fn worker(&self) -> &dyn Worker {
        &*self.addressee.worker
    }

    /// Applied to every config that leaves the API.
    fn hide_secrets(&self, config: &mut Config) {
        if let Access::Read { holds_secret } = self.site.access {
            let secrets = config.iter_mut().filter(|(key, value)| holds_secret(key, value));
            secrets.for_each(|(_, value)| *value = "[hidden]".to_owned());
        }
    }
}

/// Which routes a listener serves. `admin.listeners` moves `/admin` to listeners of its own.
#[derive(Clone, Copy)]
pub(crate) enum Surface {
    All,
    WithoutAdmin,
    AdminOnly,
}

#[derive(OpenApi)]
#[openapi(
    info(title = "Tain", description = "Kafka Connect's REST API, and Tain's own routes under /tain/v1."),
    components(schemas(ErrorBody))
)]
struct Document;

pub(crate) fn router(surface: Surface) -> Router {
    let routes = OpenApiRouter::with_openapi(Document::openapi());
    let (router, document) = match surface {
        Surface::All => routes.merge(main_routes()).merge(loggers::routes()),
        Surface::WithoutAdmin => routes.merge(main_routes()),
        Surface::AdminOnly => routes.merge(loggers::routes()),
    }
    .split_for_parts();
    let document = Json(Arc::new(document));
    router
        .route("/tain/v1/openapi.json", get(async move || document))
        .route_layer(middleware::from_fn(forward::here_or_elsewhere))
        .method_not_allowed_fallback(async || ApiError::MethodNotAllowed)
        .fallback(async || ApiError::no_such_route())
}

fn main_routes() -> OpenApiRouter {
    [
        root::routes(),
        connectors::routes(),
        life_cycle::routes(),
        offsets::routes(),
        plugins::routes(),
        overview::routes(),
        preview::routes(),
        readiness::routes(),
        orders::routes(),
        lag::routes(),
        metrics::routes(),
        metrics::actuator_routes(),
    ]
    .into_iter()
    .fold(OpenApiRouter::new(), OpenApiRouter::merge)
}
