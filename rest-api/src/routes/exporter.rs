//! The routes of the lag exporter alone.

use std::sync::Arc;

use axum::extract::Request;
use axum::routing::get;
use axum::{Json, Router, middleware};
use serde_json::json;

use super::{Monitored, lag, metrics};
use crate::{ApiError, Monitoring};

/// Which of the routes under `/actuator` are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exposure {
    pub health: bool,
    pub prometheus: bool,
}

pub(crate) fn exporter_router(exporter: Arc<dyn Monitoring>, exposure: Exposure) -> Router {
    let mut routes: Router = lag::routes().merge(metrics::routes()).into();
    if exposure.prometheus {
        routes = routes.merge(metrics::actuator_routes());
    }
    if exposure.health {
        // Also while a cluster is down: a restart would not mend that, and would lose the last figures.
        routes = routes.route("/actuator/health", get(async || Json(json!({ "status": "UP" }))));
    }
    let routes = routes
        .method_not_allowed_fallback(async || ApiError::MethodNotAllowed)
        .fallback(async || ApiError::no_such_route());
    let monitored = Monitored { scraped: vec![exporter.clone()], addressed: exporter };
    let address = move |mut request: Request| {
        request.extensions_mut().insert(monitored.clone());
        std::future::ready(without_trailing_slash(request))
    };
    // Wrapped as a fallback, since a router's own layers run after it has chosen the route.
    Router::new().fallback_service(routes).layer(middleware::map_request(address))
}

fn without_trailing_slash(mut request: Request) -> Request {
    let (path, query) = (request.uri().path().trim_end_matches('/'), request.uri().query().unwrap_or_default());
    if let Ok(bare) = format!("{path}?{query}").parse() {
        *request.uri_mut() = bare;
    }
    request
}
