//! The answering side of peer calls: finds the group that a call is for, and checks the call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use axum::extract::{Path, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::json;

use super::{
    GENERATION_HEADER, GROUP_HEADER, MAX_BODY_BYTES, PATH, RECIPIENT_HEADER, Realm, Refusal, Route, SIGNATURE_HEADER,
    VERSION, VERSION_HEADER, same_signature,
};
use crate::cluster::rules::Peer;

/// Anyone can send bad calls, and must not be able to fill the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// One worker within one generation.
#[async_trait]
pub trait Endpoint: Send + Sync {
    fn realm(&self) -> &Realm;
    fn me(&self) -> &Peer;
    /// Carries out a call whose signature is good.
    async fn receive(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, Refusal>;
}

/// The endpoints of this process, by group.
#[derive(Default)]
pub struct Directory {
    endpoints: Mutex<HashMap<String, Weak<dyn Endpoint>>>,
    warned: Mutex<Option<Instant>>,
}

impl Directory {
    /// The endpoint replaces its group's last, and is served until it is dropped.
    pub fn register(&self, endpoint: &Arc<impl Endpoint + 'static>) {
        let served = Arc::downgrade(endpoint);
        self.endpoints().insert(endpoint.realm().group.clone(), served);
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new().route(&format!("{PATH}/{{route}}"), post(serve)).with_state(self.clone())
    }

    fn endpoints(&self) -> MutexGuard<'_, HashMap<String, Weak<dyn Endpoint>>> {
        self.endpoints.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn receive(&self, route: &str, request: Request) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let check = |holds: bool, refusal| if holds { Ok(()) } else { Err(refusal) };

        let signature = header(SIGNATURE_HEADER).ok_or(Refusal::Unsigned)?;
        check(header(VERSION_HEADER) == Some(VERSION), Refusal::WrongVersion)?;
        let route = Route::ALL.into_iter().find(|known| known.name() == route).ok_or(Refusal::UnknownRoute)?;
        let endpoint = header(GROUP_HEADER).and_then(|group| self.endpoints().get(group)?.upgrade());
        let endpoint = endpoint.ok_or(Refusal::OtherGroup)?;
        let (realm, me) = (endpoint.realm(), endpoint.me());
        check(header(GENERATION_HEADER) == Some(&realm.generation_text()), Refusal::OtherGeneration)?;
        let recipient = if route == Route::Message { me.address.url.clone() } else { me.node.to_string() };
        check(header(RECIPIENT_HEADER) == Some(&recipient), Refusal::OtherRecipient)?;

        let body = axum::body::to_bytes(body, MAX_BODY_BYTES).await;
        let body = body.map_err(|error| Refusal::Malformed(error.to_string()))?;
        let expected = realm.sign_request(&recipient, route, &body).map_err(Refusal::failed)?;
        check(same_signature(&expected, signature.as_bytes()), Refusal::WrongSignature)?;

        let reply = endpoint.receive(route, &body).await?;
        let signature = realm.sign_reply(signature, &reply).map_err(Refusal::failed)?;
        Ok(([(CONTENT_TYPE.as_str(), "application/json"), (SIGNATURE_HEADER, &signature)], reply).into_response())
    }

    fn report(&self, refusal: &Refusal) {
        // The other refusals are ordinary while workers come and go.
        let suspect = matches!(refusal, Refusal::Unsigned | Refusal::WrongSignature | Refusal::WrongVersion);
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        if suspect && warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            *warned = Some(Instant::now());
            tracing::warn!("refused a peer call: {refusal}");
        } else {
            tracing::debug!("refused a peer call: {refusal}");
        }
    }
}

async fn serve(State(directory): State<Arc<Directory>>, Path(route): Path<String>, request: Request) -> Response {
    directory.receive(&route, request).await.unwrap_or_else(|refusal| {
        directory.report(&refusal);
        let status = refusal.status();
        (status, Json(json!({ "error_code": status.as_u16(), "message": refusal.to_string() }))).into_response()
    })
}
