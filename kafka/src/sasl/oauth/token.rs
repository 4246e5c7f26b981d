//! A bearer token, and how long it lasts.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;

use crate::settings::Secret;

/// For a token that does not say when it expires.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);

pub(super) struct Token {
    pub text: Secret,
    pub lifetime: Duration,
}

impl Token {
    /// A stated lifetime wins over the token's own expiry, since it does not depend on our clock.
    pub fn new(text: &str, lifetime: Option<Duration>) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("the token is empty or is not one word of ASCII".into());
        }
        let left = || Duration::try_from_secs_f64((claims(text)?["exp"].as_f64()? - now() as f64).max(0.0)).ok();
        match lifetime.or_else(left).unwrap_or(ASSUMED_LIFETIME) {
            Duration::ZERO => Err("the token has expired, or this machine's clock is ahead".into()),
            lifetime => Ok(Self { text: Secret::new(text), lifetime }),
        }
    }

    pub fn in_reply(reply: &Value) -> Result<Self, String> {
        let text = reply["access_token"].as_str().or(reply["id_token"].as_str());
        let seconds = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
        Self::new(text.ok_or("the token endpoint's reply holds no access_token")?, seconds.map(Duration::from_secs))
    }
}

/// Unverified: that is the broker's business.
pub(super) fn claims(jwt: &str) -> Option<Value> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?).ok()
}

/// In a JWT's unit.
pub(super) fn now() -> i64 {
    crate::epoch_millis() / 1000
}

pub(super) fn encode_part(part: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(part)
}
