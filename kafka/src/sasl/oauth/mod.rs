//! Where OAuth tokens come from, and keeping one until it is due for renewal (KIP-768).

mod endpoint;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use self::endpoint::Endpoint;
use crate::Result;
use crate::settings::{Parsed, Secret, Values, connection_keys as keys};

#[derive(Clone, Debug, PartialEq)]
pub struct OAuthSettings {
    endpoint: Endpoint,
    /// The share of a token's life after which we get another.
    renew_after: f64,
    pub(super) extensions: BTreeMap<String, String>,
}

impl OAuthSettings {
    /// Opens the stores for the token endpoint.
    pub(crate) fn check_stores(&self) -> Parsed<()> {
        self.endpoint.check_stores()
    }

    pub(super) fn parse(values: Values, options: BTreeMap<String, String>) -> Parsed<Self> {
        let renew_after = values.get(&keys::REFRESH_FACTOR)?;
        let endpoint = Endpoint::parse(values, &options)?;
        let named = |(key, value): (String, String)| Some((key.strip_prefix("extension_")?.to_owned(), value));
        let extensions: BTreeMap<_, _> = options.into_iter().filter_map(named).collect();
        let is_valid = |(key, value): (&String, &String)| {
            key != "auth" && key.chars().all(|letter| letter.is_ascii_alphabetic()) && !value.contains(char::is_control)
        };
        if !extensions.iter().all(is_valid) {
            return Err(values
                .error(&keys::JAAS, "an extension needs a name of letters other than auth, and a printable value"));
        }
        Ok(Self { endpoint, renew_after, extensions })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub text: Secret,
    fetched: Instant,
    lifetime: Duration,
}

impl Token {
    fn time_left(&self) -> Duration {
        self.lifetime.saturating_sub(self.fetched.elapsed())
    }
}

/// The token that a client's connections share.
#[derive(Debug, Default)]
pub(crate) struct Tokens {
    latest: Mutex<Option<Token>>,
    fetching: tokio::sync::Mutex<()>,
}

impl Tokens {
    /// Connections that log in together share one fetch.
    pub async fn get(&self, alias: &str, settings: &OAuthSettings) -> Result<Token> {
        let _turn = self.fetching.lock().await;
        let latest = self.latest().clone();
        match latest {
            Some(token) if token.fetched.elapsed() < token.lifetime.mul_f64(settings.renew_after) => Ok(token),
            _ => match (settings.endpoint.fetch(alias).await, latest) {
                (Ok(token), _) => Ok(self.latest().insert(token).clone()),
                (Err(error), Some(token)) if !token.time_left().is_zero() => {
                    tracing::warn!("{error}; the current token is good for {} s more", token.time_left().as_secs());
                    Ok(token)
                }
                (Err(error), _) => Err(error),
            },
        }
    }

    /// A broker refused the token, which its issuer may have revoked.
    pub fn forget(&self) {
        *self.latest() = None;
    }

    fn latest(&self) -> MutexGuard<'_, Option<Token>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
