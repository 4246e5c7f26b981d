//! The calling side of peer calls.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use reqwest::header::CONTENT_TYPE;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tain_rest_api::PeerHttp;

use super::{
    GENERATION_HEADER, GROUP_HEADER, MAX_BODY_BYTES, PATH, RECIPIENT_HEADER, Realm, Route, SIGNATURE_HEADER, VERSION,
    VERSION_HEADER, same_signature, undecodable,
};
use crate::cluster::rules::Peer;

#[derive(Clone)]
pub struct Caller {
    http: PeerHttp,
    realm: Arc<Realm>,
}

impl Caller {
    pub fn new(http: PeerHttp, realm: Realm) -> Self {
        Self { http, realm: Arc::new(realm) }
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
        self.call(&to.address.url, &to.node.to_string(), route, request, limit).await.map_err(cause)
    }

    /// Sends a message of the runtime to the worker that advertises `url`.
    pub async fn call_worker<R: DeserializeOwned>(
        &self,
        url: &str,
        message: &impl Serialize,
        limit: Duration,
    ) -> Result<R, String> {
        self.call(url, url, Route::Message, message, limit).await.map_err(cause)
    }

    async fn call<R: DeserializeOwned>(
        &self,
        url: &str,
        recipient: &str,
        route: Route,
        request: &impl Serialize,
        limit: Duration,
    ) -> Result<R> {
        let body = serde_json::to_vec(request)?;
        let signature = self.realm.sign_request(recipient, route, &body)?;
        let mut response = (self.http.client().post(format!("{url}{PATH}/{}", route.name())))
            .header(CONTENT_TYPE, "application/json")
            .header(VERSION_HEADER, VERSION)
            .header(GROUP_HEADER, &self.realm.group)
            .header(GENERATION_HEADER, self.realm.generation_text())
            .header(RECIPIENT_HEADER, recipient)
            .header(SIGNATURE_HEADER, &signature)
            .body(body)
            .timeout(limit)
            .send()
            .await?;
        let mut reply = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            ensure!(reply.len() + chunk.len() <= MAX_BODY_BYTES, "its reply is too large");
            reply.extend_from_slice(&chunk);
        }
        if !response.status().is_success() {
            bail!("it answered {}{}", response.status(), explanation(&reply));
        }
        let expected = self.realm.sign_reply(&signature, &reply)?;
        let signed = response.headers().get(SIGNATURE_HEADER);
        ensure!(signed.is_some_and(|theirs| same_signature(&expected, theirs.as_bytes())), "its reply is not signed");
        serde_json::from_slice(&reply).map_err(|error| anyhow!("its reply is unusable: {}", undecodable(&error)))
    }
}

/// reqwest's outer errors only repeat the URL.
fn cause(error: anyhow::Error) -> String {
    error.root_cause().to_string()
}

/// A refusal is not signed, and any server may have sent it, so it is quoted and cut short.
fn explanation(reply: &[u8]) -> String {
    let reply: serde_json::Value = serde_json::from_slice(reply).unwrap_or_default();
    let quoted = |message: &str| format!(" {:?}", message.chars().take(200).collect::<String>());
    reply["message"].as_str().map(quoted).unwrap_or_default()
}
