//! Fetches a token: by OAuth's client credentials grant, or from a file that something else renews.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{StatusCode, Url};
use serde_json::Value;
use tokio::time::Instant;

use super::Token;
use crate::settings::definition::Setting;
use crate::settings::{Parsed, Secret, Values, connection_keys as keys};
use crate::tls::TlsSettings;
use crate::{Error, Result, SettingsError};

const LARGEST_REPLY: usize = 1 << 20;
/// For a token that does not say when it expires.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const FORM_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'*');

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Endpoint {
    File(PathBuf),
    Http(Box<Grant>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Grant {
    /// It may hold a password or a key, so messages show `shown_url`.
    url: Secret,
    shown_url: String,
    client_id: String,
    client_secret: Secret,
    scope: Option<String>,
    /// From the `ssl.*` options in the JAAS entry; those for the brokers do not apply.
    tls: TlsSettings,
    connect_timeout: Duration,
    read_timeout: Duration,
}

/// Why there is no token.
enum Failure {
    Passing(String),
    Lasting(String),
}

impl Endpoint {
    pub fn parse(values: Values, options: &BTreeMap<String, String>) -> Parsed<Self> {
        let unusable = |reason: &str| SettingsError { value: None, ..values.error(&keys::TOKEN_URL, reason) };
        let url =
            values.text(&keys::TOKEN_URL).ok_or_else(|| unusable("must be set; unsecured tokens are not supported"))?;
        match Url::parse(url).ok().as_ref().map(|url| (url.scheme(), url)) {
            Some(("http" | "https", url)) => Ok(Self::Http(Grant::parse(values, options, url)?.into())),
            Some(("file", url)) => url.to_file_path().map(Self::File).map_err(|()| unusable("must name a local file")),
            _ => Err(unusable("must be an http, https or file URL")),
        }
    }

    pub fn check_stores(&self) -> Parsed<()> {
        let Self::Http(grant) = self else { return Ok(()) };
        grant.tls.check_stores().map_err(|error| SettingsError {
            key: keys::JAAS.key().into(),
            value: None,
            reason: error.to_string(),
        })
    }

    pub async fn fetch(&self, alias: &str) -> Result<Token> {
        let fetched = Instant::now();
        let (outcome, place) = match self {
            Self::Http(grant) => (grant.request().await, format!("{alias}'s token endpoint ({})", grant.shown_url)),
            Self::File(path) => (read(path), format!("{alias} with the token in {}", path.display())),
        };
        match outcome.and_then(|(text, lifetime)| token(&text, fetched, lifetime)) {
            Ok(token) => Ok(token),
            Err(Failure::Passing(cause)) => Err(Error::Unreachable { place, cause }),
            Err(Failure::Lasting(cause)) => Err(Error::Authentication { place, cause }),
        }
    }
}

impl Grant {
    fn parse(values: Values, options: &BTreeMap<String, String>, url: &Url) -> Parsed<Self> {
        // Kafka 4.1 gave the JAAS options keys of their own, which win (KIP-1139).
        let setting = |key: &Setting<String>, option: &str| {
            values.text(key).or_else(|| options.get(option).map(|text| text.trim()).filter(|text| !text.is_empty()))
        };
        let encoded = values.get(&keys::URLENCODE)?;
        let credential = |key, option| {
            let text = setting(key, option).ok_or_else(|| values.error(&keys::JAAS, format!("has no {option}")))?;
            Ok(if encoded { form_encode(text) } else { text.to_owned() })
        };
        Ok(Self {
            url: Secret::new(url.as_str()),
            shown_url: url.origin().ascii_serialization() + url.path(),
            client_id: credential(&keys::OAUTH_CLIENT_ID, "clientId")?,
            client_secret: Secret::new(&credential(&keys::OAUTH_CLIENT_SECRET, "clientSecret")?),
            scope: setting(&keys::OAUTH_SCOPE, "scope").map(form_encode),
            tls: TlsSettings::parse(options)
                .map_err(|error| values.error(&keys::JAAS, format!("{}: {}", error.key, error.reason)))?,
            connect_timeout: values.millis(&keys::LOGIN_CONNECT_TIMEOUT)?,
            read_timeout: values.millis(&keys::LOGIN_READ_TIMEOUT)?,
        })
    }

    /// The token, and its lifetime if the reply states one.
    async fn request(&self) -> Result<(String, Option<Duration>), Failure> {
        let builder = reqwest::Client::builder()
            .connect_timeout(self.connect_timeout)
            .timeout(self.connect_timeout + self.read_timeout)
            .redirect(reqwest::redirect::Policy::none());
        let builder = self.tls.configure_http(builder).map_err(|cause| Failure::Lasting(cause.to_string()))?;
        let scope = self.scope.as_ref().map(|scope| format!("&scope={scope}")).unwrap_or_default();
        let request = (builder.build()?.post(self.url.reveal()))
            .basic_auth(&self.client_id, Some(self.client_secret.reveal()))
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(format!("grant_type=client_credentials{scope}"));
        let mut response = request.send().await?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > LARGEST_REPLY {
                return Err(Failure::Lasting("its reply is larger than 1 MiB".into()));
            }
        }
        self.interpret(response.status(), &serde_json::from_slice(&body).unwrap_or_default())
    }

    fn interpret(&self, status: StatusCode, reply: &Value) -> Result<(String, Option<Duration>), Failure> {
        if status.is_success() {
            let token = reply["access_token"].as_str().or(reply["id_token"].as_str());
            let token = token.ok_or_else(|| Failure::Lasting("its reply holds no access_token".into()))?;
            return Ok((token.into(), reply["expires_in"].as_u64().map(Duration::from_secs)));
        }
        let said = ["error", "error_description"].iter().filter_map(|field| reply[field].as_str());
        let said: String =
            said.map(|text| format!(": {}", text.replace(self.client_secret.reveal(), "[hidden]"))).collect();
        let answer: String =
            format!("{status}{said}").chars().filter(|letter| !letter.is_control()).take(300).collect();
        Err(match status.as_u16() {
            408 | 429 | 500.. => Failure::Passing(format!("it answered {answer}")),
            400 | 401 | 403 => Failure::Lasting(format!("it rejected the client id, secret or scope ({answer})")),
            _ => Failure::Lasting(format!("it answered {answer}")),
        })
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let cause = root.map_or_else(|| error.to_string(), ToString::to_string);
        if !cause.contains("certificate verify failed") {
            return Self::Passing(cause);
        }
        Self::Lasting(
            "its certificate is from no issuer that we trust, has expired or names another host (see the option \
             ssl.truststore.location in sasl.jaas.config)"
                .into(),
        )
    }
}

fn read(path: &Path) -> Result<(String, Option<Duration>), Failure> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_REPLY as u64).read_to_string(&mut text));
    read.map(|_| (text, None)).map_err(|cause| Failure::Lasting(cause.to_string()))
}

/// A stated lifetime wins over the token's own expiry, since it does not depend on our clock.
fn token(text: &str, fetched: Instant, lifetime: Option<Duration>) -> Result<Token, Failure> {
    let text = text.trim();
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Failure::Lasting("the token is empty or is not one word of ASCII".into()));
    }
    match lifetime.or_else(|| time_to_expiry(text)).unwrap_or(ASSUMED_LIFETIME).min(LONGEST_LIFETIME) {
        Duration::ZERO => Err(Failure::Lasting("the token has expired".into())),
        lifetime => Ok(Token { text: Secret::new(text), fetched, lifetime }),
    }
}

fn time_to_expiry(jwt: &str) -> Option<Duration> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let expiry = Duration::try_from_secs_f64(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?).ok()?;
    Some(expiry.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?))
}

fn form_encode(text: &str) -> String {
    utf8_percent_encode(text, FORM_ESCAPES).to_string()
}
