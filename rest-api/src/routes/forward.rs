//! Runs a request here, and passes it on if the worker says that another must act.
//!
//! As in Connect, the `forward` parameter counts the hops: absent, then `true`, then `false`. So a
//! request travels at most from its receiver to the leader to the owner, and can never loop.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use tracing::Instrument;

use super::extract::Parameters;
use super::{Api, body};
use crate::client::{read_body, root_cause};
use crate::{ApiError, ApiResult, Worker};

const MEMBERSHIP_POLL: Duration = Duration::from_millis(200);

pub async fn here_or_elsewhere(api: Api, parameters: Parameters, request: Request, next: Next) -> ApiResult<Response> {
    if request.method().is_safe() {
        return Ok(next.run(request).await);
    }
    let (head, body) = request.into_parts();
    let body = body::read(body).await?;
    // A write gets a task of its own, so that neither a hang-up nor a timeout stops it halfway.
    let write = next.run(Request::from_parts(head.clone(), Body::from(body.clone())));
    let response = tokio::spawn(write.in_current_span())
        .await
        .map_err(|error| ApiError::Internal(format!("The request was cut short: {error}")))?;
    match (response.extensions().get(), parameters.flag("forward")) {
        (Some(ApiError::Elsewhere { url }), hop @ (None | Some(true))) => {
            forward(&api, url, &head, body, hop.is_none()).await
        }
        _ => Ok(response),
    }
}

/// A worker that cannot be reached is about to be replaced, so this gives a 409 where Java gives a
/// 500. Every write may be repeated; a repeated create answers "already exists".
async fn forward(api: &Api, peer: &str, head: &Parts, body: Bytes, may_go_further: bool) -> ApiResult<Response> {
    let request = api
        .site
        .http
        .client()
        .request(head.method.clone(), forwarding_url(peer, &api.addressee.base, head, may_go_further))
        .headers(only(&head.headers, &[AUTHORIZATION, CONTENT_TYPE]))
        .body(body);
    let outcome = tokio::select! {
        outcome = relay(request) => outcome,
        () = departure(api.worker(), peer) => Err("it has left the cluster".to_owned()),
    };
    outcome.map_err(|cause| {
        tracing::warn!("cannot forward a request to {peer}: {cause}; if this lasts, check its advertised address");
        ApiError::Rebalancing(format!("the request was forwarded to {peer}, but {cause}"))
    })
}

fn forwarding_url(peer: &str, base: &str, head: &Parts, may_go_further: bool) -> String {
    // A URL parser would turn a backslash into a slash.
    let route = head.uri.path().replace('\\', "%5C");
    let kept = head.uri.query().into_iter().flat_map(|query| query.split('&'));
    let kept: String = kept.filter(|pair| !pair.starts_with("forward=")).flat_map(|pair| ["&", pair]).collect();
    format!("{}{base}{route}?forward={may_go_further}{kept}", peer.trim_end_matches('/'))
}

async fn relay(request: reqwest::RequestBuilder) -> Result<Response, String> {
    let no_answer = |cause| format!("no answer came ({cause})");
    let response = request.send().await.map_err(|error| no_answer(root_cause(&error)))?;
    let (status, headers) = (response.status(), only(response.headers(), &[CONTENT_TYPE, LOCATION]));
    if status == StatusCode::SERVICE_UNAVAILABLE {
        return Err("it is starting or stopping".to_owned());
    }
    let body = read_body(response).await.map_err(no_answer)?;
    Ok((status, headers, Body::from(body)).into_response())
}

/// Ends when `peer` stops being a member. A frozen worker keeps its connections open and silent.
async fn departure(worker: &dyn Worker, peer: &str) {
    let mut was_member = false;
    loop {
        let is_member = worker.cluster().members.iter().any(|member| member.url == peer);
        if was_member && !is_member {
            return;
        }
        was_member = is_member;
        tokio::time::sleep(MEMBERSHIP_POLL).await;
    }
}

fn only(headers: &HeaderMap, names: &[HeaderName]) -> HeaderMap {
    names.iter().filter_map(|name| Some((name.clone(), headers.get(name)?.clone()))).collect()
}
