//! An OAuth token endpoint. Its tokens are unsigned, which is what a broker takes by default.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use super::service::{Call, Service};

pub const CLIENT_SECRET: &str = "oauth-hunter2";

/// Serves the client `tain`, for the scope `kafka all`.
pub struct Issuer {
    pub url: String,
    service: Service,
}

impl Issuer {
    pub fn start(lifetime: Duration) -> Self {
        Self::listen(lifetime, None)
    }

    /// Presents the certificate of this name.
    pub fn start_https(lifetime: Duration, name: &str) -> Self {
        Self::listen(lifetime, Some(name))
    }

    pub fn issued(&self) -> usize {
        self.service.served().len()
    }

    fn listen(lifetime: Duration, name: Option<&str>) -> Self {
        let service = Service::start_as(name, move |call| {
            let is_welcome = (&*call.method, &*call.target) == ("POST", "/token")
                && has_secret(call)
                && call.body == "grant_type=client_credentials&scope=kafka%20all";
            verdict(is_welcome, lifetime)
        });
        Self { url: format!("{}/token", service.url), service }
    }
}

pub fn has_secret(call: &Call) -> bool {
    call.header("authorization") == format!("Basic {}", BASE64_STANDARD.encode(format!("tain:{CLIENT_SECRET}")))
}

pub fn verdict(is_welcome: bool, lifetime: Duration) -> (u16, String) {
    let token =
        token(json!({"sub": "mirror", "iat": expiry(Duration::ZERO), "exp": expiry(lifetime), "scope": "kafka"}));
    match is_welcome {
        true => {
            (200, json!({"access_token": token, "token_type": "Bearer", "expires_in": lifetime.as_secs()}).to_string())
        }
        false => (401, json!({"error": "invalid_client"}).to_string()),
    }
}

pub fn expiry(lifetime: Duration) -> u64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap() + lifetime).as_secs()
}

pub fn token(claims: serde_json::Value) -> String {
    [json!({"alg": "none"}), claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat()
}
