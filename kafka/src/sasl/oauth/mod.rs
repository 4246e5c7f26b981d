//! OAUTHBEARER (RFC 7628), with tokens that are fetched as the Java handler in the settings would fetch them.

mod assertion;
mod bearer_tokens;
mod entra;
mod google;
mod grant;
mod kafka;
mod strimzi;
mod token;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;

pub use self::bearer_tokens::BearerTokens;
use self::entra::Entra;
use self::grant::{Field, Grant};
use self::token::Token;
use super::failure::{Failure, quote};
use super::handler::Handler;
use super::http::Http;
use super::options::{Options, in_jaas};
use super::renewal::Renewed;
use super::{Login, Mechanism, Opening};
use crate::settings::{Parsed, Secret, connection_keys as keys};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct OAuthSettings {
    source: Source,
    http: Http,
    renew_after: f64,
    longest_lifetime: Duration,
    /// KIP-342.
    extensions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
enum Source {
    /// Something else renews it.
    Given(Field),
    Grant(Grant),
    Entra(Entra),
    Google,
}

impl OAuthSettings {
    pub fn parse(handler: Handler, options: &Options) -> Parsed<Self> {
        match handler {
            Handler::Strimzi => strimzi::parse(options),
            Handler::Entra => Self::new(Source::Entra(Entra::parse(options)?), options),
            Handler::Google => Self::new(Source::Google, options),
            Handler::Kafka | Handler::Aws => Self::new(kafka::parse(options)?, options),
        }
    }

    fn new(source: Source, options: &Options) -> Parsed<Self> {
        Ok(Self {
            source,
            http: Http::parse(options, &options.all)?,
            renew_after: options.values.get(&keys::REFRESH_FACTOR)?,
            longest_lifetime: Duration::MAX,
            extensions: extensions(options, "extension_")?,
        })
    }

    pub fn check_files(&self) -> Parsed<()> {
        self.http.check_stores()?;
        match &self.source {
            Source::Grant(grant) => grant.check_keys().map_err(in_jaas),
            Source::Given(_) | Source::Entra(_) | Source::Google => Ok(()),
        }
    }

    pub fn login(self) -> impl Login {
        Tokens { latest: Renewed::new(self.renew_after), settings: self }
    }

    async fn fetch(&self) -> Result<(Secret, Duration), Failure> {
        let token = match &self.source {
            Source::Given(field) => {
                Token::new(&field.value()?, None).map_err(|cause| format!("{cause}{}", field.origin()))?
            }
            Source::Grant(grant) => Token::in_reply(&grant.request(&self.http).await?)?,
            Source::Entra(entra) => entra.fetch(&self.http).await?,
            Source::Google => google::fetch(&self.http).await?,
        };
        Ok((token.text, token.lifetime.min(self.longest_lifetime)))
    }
}

fn extensions(options: &Options, prefix: &str) -> Parsed<BTreeMap<String, String>> {
    let named =
        options.all.iter().filter_map(|(key, value)| Some((key.strip_prefix(prefix)?.to_owned(), value.clone())));
    let checked = |(key, value): (String, String)| {
        let is_name = key != "auth" && !key.is_empty() && key.chars().all(|letter| letter.is_ascii_alphabetic());
        let fault = || options.error("an extension needs a name of letters other than auth, and a printable value");
        (is_name && !value.contains(char::is_control)).then_some((key, value)).ok_or_else(fault)
    };
    named.map(checked).collect()
}

#[derive(Debug)]
struct Tokens {
    settings: OAuthSettings,
    latest: Renewed<Secret>,
}

#[async_trait]
impl Login for Tokens {
    async fn begin(&self, _: &str) -> Result<Opening, Failure> {
        let token = self.latest.get(|_| self.settings.fetch()).await?;
        let first = first_message(token.reveal(), &self.settings.extensions);
        Ok((Box::new(Bearer(token)), first))
    }

    fn issuer(&self) -> &'static str {
        "token endpoint"
    }

    fn forget(&self) {
        self.latest.forget();
    }
}

pub(super) fn first_message(token: &str, extensions: &BTreeMap<String, String>) -> Vec<u8> {
    let extensions = String::from_iter(extensions.iter().map(|(key, value)| format!("{key}={value}\x01")));
    format!("n,,\x01auth=Bearer {token}\x01{extensions}\x01").into()
}

struct Bearer(Secret);

impl Mechanism for Bearer {
    /// The broker says nothing, or else why it refuses.
    fn answer(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>, String> {
        if message.is_empty() { Ok(None) } else { Err(self.explain(&String::from_utf8_lossy(message))) }
    }

    fn explain(&self, said: &str) -> String {
        format!("the broker rejected the OAuth token ({})", quote(said, [self.0.reveal()]))
    }
}
