//! The calling side of peer calls.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::http::StatusCode;
use reqwest::header::CONTENT_TYPE;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tain_rest_api::PeerHttp;
use uuid::Uuid;

use super::{
    CallRefusal, GENERATION_HEADER, GROUP_HEADER, Head, MAX_REPLY_BYTES, MEDIA_TYPE, PATH, RECIPIENT_HEADER, Realm,
    Route, SENDER_HEADER, SESSION_HEADER, VERSION_HEADER, reply_context, seal, undecodable,
};
use crate::cluster::rules::{PEER_VERSION, Peer};

/// Far more addresses than a cluster has workers. Forgetting one costs a round trip.
const REMEMBERED_SESSIONS: usize = 1024;

/// The session that each URL last named, for the callers of one worker.
#[derive(Default)]
pub struct KnownSessions(Mutex<HashMap<String, Uuid>>);

impl KnownSessions {
    fn of(&self, url: &str) -> Uuid {
        self.by_url().get(url).copied().unwrap_or_default()
    }

    fn remember(&self, url: &str, session: Uuid) {
        let mut known = self.by_url();
        if known.len() >= REMEMBERED_SESSIONS {
            known.clear();
        }
        known.insert(url.to_owned(), session);
    }

    fn by_url(&self) -> MutexGuard<'_, HashMap<String, Uuid>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone)]
pub struct Caller {
    http: PeerHttp,
    realm: Arc<Realm>,
    worker_id: Arc<str>,
    sessions: Arc<KnownSessions>,
}

impl Caller {
    pub fn new(http: PeerHttp, realm: Realm, worker_id: &str, sessions: Arc<KnownSessions>) -> Self {
        Self { http, realm: Arc::new(realm), worker_id: worker_id.into(), sessions }
    }

    /// The same caller, on the connections of `http`.
    pub fn over(self, http: PeerHttp) -> Self {
        Self { http, ..self }
    }

    pub fn realm(&self) -> &Realm {
        &self.realm
    }

    /// Calls one Raft node, and not whichever has since taken its address.
    pub async fn call_node<R: DeserializeOwned>(
        &self,
        to: &Peer,
        route: Route,
        request: &impl Serialize,
        limit: Duration,
    ) -> Result<R, String> {
        self.call_in_json(&to.address.url, &to.node.to_string(), route, request, limit).await.map_err(cause)
    }

    /// Sends a message of the runtime to the worker that advertises `url`.
    pub async fn call_worker<R: DeserializeOwned>(
        &self,
        url: &str,
        message: &impl Serialize,
        limit: Duration,
    ) -> Result<R, String> {
        self.call_in_json(url, url, Route::Message, message, limit).await.map_err(cause)
    }

    /// Sends a forwarded request to the REST API of the worker that advertises `url`.
    pub async fn call_api(&self, url: &str, request: &[u8], limit: Duration) -> Result<Vec<u8>, String> {
        self.call(url, url, Route::Rest, request, limit).await.map_err(cause)
    }

    async fn call_in_json<R: DeserializeOwned>(
        &self,
        url: &str,
        recipient: &str,
        route: Route,
        request: &impl Serialize,
        limit: Duration,
    ) -> Result<R> {
        let reply = self.call(url, recipient, route, &serde_json::to_vec(request)?, limit).await?;
        serde_json::from_slice(&reply).map_err(|error| anyhow!("its reply is unusable: {}", undecodable(&error)))
    }

    async fn call(&self, url: &str, recipient: &str, route: Route, body: &[u8], limit: Duration) -> Result<Vec<u8>> {
        let exchanges = async {
            match self.exchange(url, recipient, route, body).await? {
                // The sealed refusal shows that nothing was done, and has named the session to use.
                (status, _) if status == CallRefusal::UnknownSession.status() => {
                    self.exchange(url, recipient, route, body).await
                }
                answered => Ok(answered),
            }
        };
        let (status, reply) = tokio::time::timeout(limit, exchanges).await.ok().context("operation timed out")??;
        ensure!(status.is_success(), "it answered {status}{}", explanation(&reply));
        Ok(reply)
    }

    /// Succeeds for any sealed reply to this very call.
    async fn exchange(&self, url: &str, recipient: &str, route: Route, body: &[u8]) -> Result<(StatusCode, Vec<u8>)> {
        let head = Head { sender: &self.worker_id, recipient, session: self.sessions.of(url), route };
        let salt = seal::new_salt()?;
        let mut response = (self.http.client().post(format!("{url}{PATH}/{}", route.name())))
            .header(CONTENT_TYPE, MEDIA_TYPE)
            .header(VERSION_HEADER, PEER_VERSION)
            .header(GROUP_HEADER, &self.realm.group)
            .header(GENERATION_HEADER, self.realm.generation_text())
            .header(SENDER_HEADER, head.sender)
            .header(RECIPIENT_HEADER, recipient)
            .header(SESSION_HEADER, head.session.to_string())
            .body(seal::seal(&self.realm.key, &salt, &head.context(&self.realm), body)?)
            .send()
            .await?;
        let mut reply = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            ensure!(reply.len() + chunk.len() <= MAX_REPLY_BYTES, "its reply is too large");
            reply.extend_from_slice(&chunk);
        }
        let status = response.status();
        let session = response.headers().get(SESSION_HEADER).and_then(|id| Uuid::try_parse_ascii(id.as_bytes()).ok());
        let Some(session) = session else { bail!("it answered {status}{}", explanation(&reply)) };
        let (_, reply) = seal::open(&self.realm.key, &reply_context(&salt, status, session), &reply)
            .context("its reply is not sealed for this call")?;
        self.sessions.remember(url, session);
        Ok((status, reply))
    }
}

/// reqwest's outer errors only repeat the URL.
fn cause(error: anyhow::Error) -> String {
    error.root_cause().to_string()
}

/// Any server may have sent a refusal that is not sealed, so it is quoted and cut short.
fn explanation(reply: &[u8]) -> String {
    let reply: serde_json::Value = serde_json::from_slice(reply).unwrap_or_default();
    let quoted = |message: &str| format!(" {:?}", message.chars().take(200).collect::<String>());
    reply["message"].as_str().map(quoted).unwrap_or_default()
}
