//! Runs a request here, and passes it on if the worker says that another must act.
//!
//! As in Connect, the `forward` parameter counts the hops: absent, then `true`, then `false`. So a
//! request travels at most from its receiver to the leader to the owner, and can never loop.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use tracing::Instrument;

use super::extract::Parameters;
use super::{Api, body};
use crate::{ApiError, ApiResult, Worker, forwarded};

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
    let outcome = tokio::select! {
        outcome = relay(api, peer, head, &body, may_go_further) => outcome,
        () = departure(api.worker(), peer) => Err("it has left the cluster".to_owned()),
    };
    outcome.map_err(|cause| {
        tracing::warn!("cannot forward a request to {peer}: {cause}; if this lasts, check its advertised address");
        ApiError::Rebalancing(format!("the request was forwarded to {peer}, but {cause}"))
    })
}

async fn relay(api: &Api, peer: &str, head: &Parts, body: &[u8], may_go_further: bool) -> Result<Response, String> {
    let kept = head.uri.query().into_iter().flat_map(|query| query.split('&'));
    let kept: String = kept.filter(|pair| !pair.starts_with("forward=")).flat_map(|pair| ["&", pair]).collect();
    let route = format!("{}?forward={may_go_further}{kept}", head.uri.path());
    match forwarded::send(api, peer, &head.method, &route, &head.headers, body).await {
        Ok(response) if response.status() == StatusCode::SERVICE_UNAVAILABLE => {
            Err("it is starting or stopping".to_owned())
        }
        Ok(response) => Ok(response.map(Body::from)),
        Err(cause) => Err(format!("no answer came ({cause})")),
    }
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
