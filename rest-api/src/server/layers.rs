//! What happens to a request before its route: a deadline, the password, the worker and the rights.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{HOST, LOCATION, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Uri};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};

use super::{Passwords, Scheme};
use crate::access::is_probe;
use crate::mount::route_of;
use crate::routes::{self, Api, Caller, Site, Surface};
use crate::{ApiError, ApiResult, dashboard, limits};

/// The routes of every mounted worker and the dashboard, behind the checks.
pub fn api(site: Arc<Site>, surface: Surface, passwords: Option<Passwords>) -> Router {
    let access = site.access;
    // Wrapped as a fallback, since a router's own layers run after it has chosen the route.
    let api = Router::new().fallback_service(routes::router(surface));
    let api = api.layer(middleware::from_fn_with_state(site, address)).layer(middleware::from_fn(locate));
    let api = match surface {
        Surface::AdminOnly => api,
        Surface::All | Surface::WithoutAdmin => api.layer(middleware::from_fn_with_state(access, dashboard::serve)),
    };
    match passwords {
        Some(passwords) => api.layer(middleware::from_fn_with_state(Arc::new(passwords), authenticate)),
        None => api,
    }
}

/// Probes and scrapes, and no other route.
pub fn probes(site: Arc<Site>) -> Router {
    let only_probes = async |request: Request, next: Next| match is_probe(route_of(request.uri().path())) {
        true => Ok(next.run(request).await),
        false => Err(ApiError::NotFound("This listener serves only /metrics and /health".to_owned())),
    };
    api(site, Surface::WithoutAdmin, None).layer(middleware::from_fn(only_probes))
}

/// What applies to peer calls too.
pub fn outermost(app: Router) -> Router {
    app.layer(middleware::from_fn(within_deadline))
}

async fn within_deadline(request: Request, next: Next) -> Response {
    let answer = tokio::time::timeout(limits::REQUEST, next.run(request));
    answer.await.unwrap_or_else(|_| ApiError::TimedOut.into_response())
}

async fn authenticate(State(passwords): State<Arc<Passwords>>, mut request: Request, next: Next) -> Response {
    if let Some(user) = passwords.admit(request.headers()) {
        if let Some(caller) = request.extensions_mut().get_mut::<Caller>() {
            caller.user = Some(user);
        }
        return next.run(request).await;
    }
    ([(WWW_AUTHENTICATE, r#"Basic realm="tain", charset="UTF-8""#)], ApiError::Unauthorized).into_response()
}

/// Finds the worker, checks the rights, and leaves the request with the bare route as its path.
async fn address(State(site): State<Arc<Site>>, mut request: Request, next: Next) -> ApiResult<Response> {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let (addressee, route) = site.mount.resolve(uri.path().trim_end_matches('/'))?;
    let route = if route.is_empty() { "/" } else { route };
    site.access.check(&method, route)?;
    let bare = uri.query().map_or_else(|| route.to_owned(), |query| format!("{route}?{query}"));
    *request.uri_mut() = bare.parse().map_err(|_| ApiError::no_such_route())?;
    request.extensions_mut().insert(Api { site, addressee });

    let response = next.run(request).await;
    let (path, status) = (uri.path(), response.status().as_u16());
    match response.extensions().get() {
        Some(ApiError::Internal(cause)) => tracing::warn!("{method} {path}: {status}: {cause}"),
        _ if method.is_safe() => tracing::debug!("{method} {path}: {status}"),
        _ => tracing::info!("{method} {path}: {status}"),
    }
    Ok(response)
}

/// Makes `Location` absolute, at the address that the caller used, whichever worker answered.
async fn locate(request: Request, next: Next) -> Response {
    let origin = request.extensions().get::<Scheme>().copied().zip(request.headers().get(HOST).cloned());
    let mut response = next.run(request).await;
    if let Some((scheme, host)) = origin
        && let Some(location) = response.headers_mut().get_mut(LOCATION)
        && let Some(absolute) = at_origin(scheme, &host, location)
    {
        *location = absolute;
    }
    response
}

fn at_origin(scheme: Scheme, host: &HeaderValue, location: &HeaderValue) -> Option<HeaderValue> {
    let location = Uri::try_from(location.as_bytes()).ok()?;
    format!("{scheme}://{}{}", host.to_str().ok()?, location.path()).parse().ok()
}
