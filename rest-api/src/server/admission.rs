//! Bounds the bytes of the request bodies that a process reads and works on at once.

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use futures::stream::Fuse;
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tracing::Instrument;

use crate::{ApiError, ApiResult, limits};

/// Peers renew their leases through their calls, which therefore never queue behind a user's.
const PEER_ROUTES: &str = "/tain/v1/peer/";

static USERS: Allowance = Allowance::new(limits::BODIES_BYTES, limits::REQUEST_BYTES);
static PEERS: Allowance = Allowance::new(limits::PEER_BODIES_BYTES, limits::PEER_BODIES_BYTES);

struct Allowance {
    free: Semaphore,
    total: usize,
    /// The routes read no more than this of one body.
    largest: usize,
}

impl Allowance {
    const fn new(total: usize, largest: usize) -> Self {
        Self { free: Semaphore::const_new(total), total, largest }
    }
}

/// A large body stays in the caller's socket until there is room for it, and keeps that room until it is answered.
pub async fn admit(request: Request, next: Next) -> ApiResult<Response> {
    let declared = request.body().size_hint().upper().map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
    if declared.is_some_and(|bytes| bytes <= limits::SMALL_BODY_BYTES) {
        return Ok(next.run(request).await);
    }
    let allowance = if request.uri().path().starts_with(PEER_ROUTES) { &PEERS } else { &USERS };
    let (head, body) = request.into_parts();
    let mut rest = body.into_data_stream().fuse();
    // Some clients send even a small body in chunks, with no length.
    let start = if declared.is_none() { read_start(&mut rest).await? } else { Vec::new() };
    let bytes = if rest.is_done() { 0 } else { declared.unwrap_or(usize::MAX).min(allowance.largest) };
    let Ok(room) = timeout(limits::ADMISSION, allowance.free.acquire_many(bytes as u32)).await else {
        timeout(limits::DISCARD, async { while let Some(Ok(_)) = rest.next().await {} }).await.ok();
        let limit = allowance.total >> 20;
        let message = format!("The worker is at its limit of {limit} MiB of request bodies at once; send this again");
        return Err(ApiError::Unavailable(message));
    };
    let request = Request::from_parts(head, Body::from_stream(stream::iter(start).chain(rest)));
    // A write goes on after its caller has hung up, and so must its claim on the room.
    let answer = tokio::spawn(async move { (next.run(request).await, room).0 }.in_current_span());
    answer.await.map_err(|error| ApiError::Internal(format!("The request was cut short: {error}")))
}

/// Reads until the body ends, fails or proves to be large.
async fn read_start(body: &mut Fuse<BodyDataStream>) -> ApiResult<Vec<Result<Bytes, axum::Error>>> {
    let read = async {
        let mut bytes = Vec::new();
        while bytes.len() <= limits::SMALL_BODY_BYTES {
            match body.next().await {
                Some(Ok(chunk)) => bytes.extend_from_slice(&chunk),
                Some(Err(error)) => return vec![Err(error)],
                None => break,
            }
        }
        vec![Ok(bytes.into())]
    };
    timeout(limits::IDLE, read).await.map_err(|_| ApiError::BodyTooSlow { seconds: limits::IDLE.as_secs() })
}
