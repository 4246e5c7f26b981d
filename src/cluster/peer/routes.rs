//! The answering side of peer calls: finds the group that a call is for, and checks the call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use axum::Router;
use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde_json::json;
use tain_rest_api::ForwardedApi;

use super::sessions::{Admission, Sessions};
use super::{
    CallRefusal, GENERATION_HEADER, GROUP_HEADER, Head, MAX_BODY_BYTES, MEDIA_TYPE, PATH, RECIPIENT_HEADER, Realm,
    Route, SENDER_HEADER, SESSION_HEADER, VERSION_HEADER, reply_context, seal,
};
use crate::cluster::rules::{PEER_VERSION, Peer};

/// Anyone can send bad calls, and must not be able to fill the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// One worker within one generation.
#[async_trait]
pub trait Endpoint: Send + Sync {
    fn realm(&self) -> &Realm;
    fn me(&self) -> &Peer;
    /// Carries out a call that has been opened.
    async fn receive(&self, route: Route, body: &[u8]) -> Result<Vec<u8>, CallRefusal>;
}

struct Registration {
    endpoint: Weak<dyn Endpoint>,
    sessions: Mutex<Sessions>,
}

/// The endpoints of this process, by group.
#[derive(Default)]
pub struct Directory {
    endpoints: Mutex<HashMap<String, Arc<Registration>>>,
    warned: Mutex<Option<Instant>>,
}

impl Directory {
    /// The endpoint replaces its group's last, and is served until it is dropped.
    pub fn register(&self, endpoint: &Arc<impl Endpoint + 'static>) {
        let registration = Registration { endpoint: Arc::downgrade(endpoint) as _, sessions: Mutex::default() };
        locked(&self.endpoints).insert(endpoint.realm().group.clone(), Arc::new(registration));
    }

    pub fn routes(self: Arc<Self>, api: ForwardedApi) -> Router {
        let serve = async move |Path(route): Path<String>, request: Request| {
            self.receive(&api, &route, request).await.unwrap_or_else(|refusal| {
                let (status, body) = self.refuse(&refusal);
                (status, [(CONTENT_TYPE, "application/json")], body).into_response()
            })
        };
        Router::new().route(&format!("{PATH}/{{route}}"), post(serve))
    }

    /// Fails for a call that cannot be opened. Any other gets a sealed reply, be that a refusal.
    async fn receive(&self, api: &ForwardedApi, route: &str, request: Request) -> Result<Response, CallRefusal> {
        let (parts, body) = request.into_parts();
        let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
        let check = |holds: bool, refusal| if holds { Ok(()) } else { Err(refusal) };

        let version = header(VERSION_HEADER).ok_or(CallRefusal::Unsealed)?;
        check(version.parse() == Ok(PEER_VERSION), CallRefusal::WrongVersion)?;
        let route = Route::ALL.into_iter().find(|known| known.name() == route).ok_or(CallRefusal::UnknownRoute)?;
        let registration = header(GROUP_HEADER).and_then(|group| locked(&self.endpoints).get(group).cloned());
        let registration = registration.ok_or(CallRefusal::OtherGroup)?;
        let endpoint = registration.endpoint.upgrade().ok_or(CallRefusal::OtherGroup)?;
        let (realm, me) = (endpoint.realm(), endpoint.me());
        check(header(GENERATION_HEADER) == Some(&realm.generation_text()), CallRefusal::OtherGeneration)?;
        let by_url = matches!(route, Route::Message | Route::Rest);
        let recipient = if by_url { me.address.url.clone() } else { me.node.to_string() };
        check(header(RECIPIENT_HEADER) == Some(&recipient), CallRefusal::OtherRecipient)?;
        let sender = header(SENDER_HEADER).ok_or(CallRefusal::Unsealed)?;
        let session = header(SESSION_HEADER).and_then(|id| id.parse().ok()).ok_or(CallRefusal::Unsealed)?;

        let context = Head { sender, recipient: &recipient, session, route }.context(realm);
        let (salt, body) = match axum::body::to_bytes(body, MAX_BODY_BYTES).await {
            Ok(sealed) => seal::open(&realm.key, &context, &sealed).ok_or(CallRefusal::WrongSeal)?,
            Err(error) => return Err(CallRefusal::Malformed(error.to_string())),
        };

        let admission = locked(&registration.sessions).admit(session, salt);
        let outcome = match (admission, route) {
            (Admission::UnknownSession, _) => Err(CallRefusal::UnknownSession),
            (Admission::Replay, _) => Err(CallRefusal::Replay { sender: sender.to_owned() }),
            (Admission::First, Route::Rest) => api.answer(body).await.map_err(CallRefusal::Malformed),
            (Admission::First, _) => endpoint.receive(route, &body).await,
        };
        let (status, reply) = outcome.map_or_else(|refusal| self.refuse(&refusal), |reply| (StatusCode::OK, reply));
        let session = locked(&registration.sessions).current();
        let context = reply_context(&salt, status, session);
        let reply = seal::new_salt().and_then(|salt| seal::seal(&realm.key, &salt, &context, &reply));
        let headers = [(CONTENT_TYPE.as_str(), MEDIA_TYPE), (SESSION_HEADER, &session.to_string())];
        Ok((status, headers, reply.map_err(CallRefusal::failed)?).into_response())
    }

    /// Logs the refusal, and gives its status and body.
    fn refuse(&self, refusal: &CallRefusal) -> (StatusCode, Vec<u8>) {
        // The other refusals are ordinary while workers come and go.
        let suspect = matches!(
            refusal,
            CallRefusal::Unsealed | CallRefusal::WrongSeal | CallRefusal::Replay { .. } | CallRefusal::WrongVersion
        );
        let mut warned = locked(&self.warned);
        if suspect && warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            *warned = Some(Instant::now());
            tracing::warn!("refused a peer call: {refusal}");
        } else {
            tracing::debug!("refused a peer call: {refusal}");
        }
        let status = refusal.status();
        (status, json!({ "error_code": status.as_u16(), "message": refusal.to_string() }).to_string().into_bytes())
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
