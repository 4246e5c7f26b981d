//! An OAuth token endpoint. Its tokens are unsigned, which is what a broker takes by default.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use crate::admin::wait;

pub const CLIENT_SECRET: &str = "oauth-hunter2";

pub struct Issuer {
    pub url: String,
    issued: Arc<AtomicUsize>,
}

impl Issuer {
    /// Serves the client `tain`, for the scope `kafka all`.
    pub fn start(lifetime: Duration) -> Self {
        let issued = Arc::<AtomicUsize>::default();
        let count = issued.clone();
        let grant = move |headers: HeaderMap, body: String| async move {
            let credentials = format!("Basic {}", BASE64_STANDARD.encode(format!("tain:{CLIENT_SECRET}")));
            if headers["authorization"] != credentials || body != "grant_type=client_credentials&scope=kafka%20all" {
                return (StatusCode::UNAUTHORIZED, Json(json!({"error": "invalid_client"})));
            }
            count.fetch_add(1, Ordering::Relaxed);
            let token = token(json!({"sub": "mirror", "exp": expiry(lifetime)}));
            (StatusCode::OK, Json(json!({"access_token": token, "token_type": "Bearer"})))
        };
        let url = wait(async {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}/token", listener.local_addr().unwrap());
            tokio::spawn(axum::serve(listener, Router::new().route("/token", post(grant))).into_future());
            url
        });
        Self { url, issued }
    }

    pub fn issued(&self) -> usize {
        self.issued.load(Ordering::Relaxed)
    }
}

pub fn expiry(lifetime: Duration) -> u64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap() + lifetime).as_secs()
}

pub fn token(claims: serde_json::Value) -> String {
    [json!({"alg": "none"}), claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat()
}
