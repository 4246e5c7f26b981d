//! OAuth tokens for a service that speaks HTTP, such as a schema registry.

use std::collections::BTreeMap;
use std::time::Duration;

use super::grant::Grant;
use super::{OAuthSettings, Source, Tokens};
use crate::Error;
use crate::sasl::http::Http;
use crate::sasl::renewal::Renewed;
use crate::tls::TlsSettings;

/// The default of `sasl.login.refresh.window.factor`.
const RENEW_AFTER: f64 = 0.8;

/// Fetches a token when it is first asked for one, and again before that expires.
#[derive(Debug)]
pub struct BearerTokens(Tokens);

impl BearerTokens {
    pub(in crate::sasl) fn new(settings: OAuthSettings) -> Self {
        Self(Tokens { latest: Renewed::new(settings.renew_after), settings })
    }

    /// RFC 6749's client credentials grant. `client` is its id and secret.
    pub fn by_client_credentials(
        url: &str,
        client: (&str, &str),
        scope: Option<&str>,
        tls: TlsSettings,
        timeout: Duration,
    ) -> Self {
        let grant = Grant::new(url, "client_credentials").basic(client.0, client.1).naming("scope", scope);
        Self::new(OAuthSettings {
            source: Source::Grant(grant),
            http: Http::new(tls, timeout),
            renew_after: RENEW_AFTER,
            longest_lifetime: Duration::MAX,
            extensions: BTreeMap::new(),
        })
    }

    /// `service` is what an error calls the one that wants the token.
    pub async fn current(&self, service: &str) -> Result<String, Error> {
        let token = self.0.latest.get(|_| self.0.settings.fetch()).await;
        token.map(|token| token.reveal().to_owned()).map_err(|failure| failure.into_error(service))
    }

    /// The service has refused the token, which its issuer may have revoked.
    pub fn forget(&self) {
        self.0.latest.forget();
    }
}
