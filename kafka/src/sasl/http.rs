//! Calls to the services that issue credentials.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Request, RequestBuilder, Url};
use serde_json::Value;

use super::failure::{Failure, quote};
use super::options::Options;
use crate::settings::{Parsed, connection_keys as keys};
use crate::tls::TlsSettings;

const LARGEST_REPLY: usize = 1 << 20;
/// Off its cloud, a metadata address is silent.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const FORM_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'*');
const URI_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Issuer {
    /// Through the proxy that the environment names.
    TokenEndpoint,
    /// It serves only this machine, so never through a proxy.
    MetadataService,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Http {
    /// From the JAAS entry; the stores for the brokers do not apply.
    tls: TlsSettings,
    pub connect_timeout: Duration,
    pub read_timeout: Duration,
}

impl Http {
    pub fn new(tls: TlsSettings, timeout: Duration) -> Self {
        Self { tls, connect_timeout: timeout / 2, read_timeout: timeout / 2 }
    }

    /// `stores` has `ssl.*` keys.
    pub fn parse(options: &Options, stores: &BTreeMap<String, String>) -> Parsed<Self> {
        Ok(Self {
            tls: TlsSettings::parse(stores)
                .map_err(|error| options.error(format!("{}: {}", error.key, error.reason)))?,
            connect_timeout: options.values.millis(&keys::LOGIN_CONNECT_TIMEOUT)?,
            read_timeout: options.values.millis(&keys::LOGIN_READ_TIMEOUT)?,
        })
    }

    pub fn check_stores(&self) -> Parsed<()> {
        self.tls.check_stores().map_err(|error| super::options::in_jaas(error.to_string()))
    }

    pub async fn send(
        &self,
        issuer: Issuer,
        request: impl FnOnce(&Client) -> reqwest::Result<Request>,
    ) -> Result<(Url, http::Response<Bytes>), Failure> {
        let builder = Client::builder()
            .timeout(self.connect_timeout + self.read_timeout)
            .redirect(reqwest::redirect::Policy::none());
        let builder = match issuer {
            Issuer::TokenEndpoint => builder.connect_timeout(self.connect_timeout),
            Issuer::MetadataService => builder.connect_timeout(METADATA_CONNECT_TIMEOUT).no_proxy(),
        };
        let client = self.tls.configure_http(builder).map_err(|cause| cause.to_string())?.build();
        let (request, client) = client
            .and_then(|client| Ok((request(&client)?, client)))
            .map_err(|error| format!("no request can be made for a credential: {}", root_cause(error)))?;
        let url = request.url().clone();
        let exchange = async {
            let (mut response, mut body) = (client.execute(request).await?, Vec::new());
            while let Some(chunk) = response.chunk().await?.filter(|_| body.len() <= LARGEST_REPLY) {
                body.extend_from_slice(&chunk);
            }
            Ok(http::Response::from(response).map(|_| Bytes::from(body)))
        };
        let name = issuer.at(&url);
        match exchange.await.map_err(root_cause) {
            Ok(reply) if reply.body().len() > LARGEST_REPLY => Err(format!("the {name} sent more than 1 MiB").into()),
            Ok(reply) => Ok((url, reply)),
            Err(cause) if cause.contains("certificate verify failed") => Err(Failure::Lasting(format!(
                "the {name} has a certificate that is from no issuer that we trust, has expired or names another host (see \
                 the option ssl.truststore.location in sasl.jaas.config)"
            ))),
            Err(cause) => Err(Failure::Unreachable { issuer: name, cause }),
        }
    }

    /// The reply of a call that succeeds. `secrets` are those in the request.
    pub async fn json(
        &self,
        issuer: Issuer,
        secrets: &[&str],
        request: impl FnOnce(&Client) -> RequestBuilder,
    ) -> Result<Value, Failure> {
        let (url, reply) =
            self.send(issuer, |client| request(client).header(ACCEPT, "application/json").build()).await?;
        let (status, name) = (reply.status(), issuer.at(&url));
        let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        if status.is_success() {
            return Ok(body);
        }
        let said = [&body["error"], &body["error"]["message"], &body["error_description"]];
        let said = String::from_iter(said.into_iter().filter_map(Value::as_str).map(|text| format!(": {text}")));
        let answer = quote(&format!("{status}{said}"), secrets.iter().copied());
        Err(match (status.as_u16(), issuer) {
            (408 | 429 | 500.., _) => Failure::Unreachable { issuer: name, cause: format!("it answered {answer}") },
            (400 | 401 | 403, Issuer::TokenEndpoint) => {
                Failure::Lasting(format!("the {name} rejected the client id, secret or scope ({answer})"))
            }
            _ => Failure::Lasting(format!("the {name} answered {answer}")),
        })
    }
}

impl Issuer {
    /// The rest of a URL may hold a password or a key.
    fn at(self, url: &Url) -> String {
        let kind = if self == Self::TokenEndpoint { "token endpoint" } else { "metadata service" };
        format!("{kind} ({}{})", url.origin().ascii_serialization(), url.path())
    }
}

pub(super) fn post_form(client: &Client, url: &str, fields: &[(&str, impl AsRef<str>)]) -> RequestBuilder {
    let fields = fields.iter().map(|(name, value)| format!("{name}={}", form_encode(value.as_ref())));
    client.post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(Vec::from_iter(fields).join("&"))
}

pub(super) fn form_encode(text: &str) -> String {
    utf8_percent_encode(text, FORM_ESCAPES).to_string()
}

pub(super) fn uri_encode(text: &str) -> String {
    utf8_percent_encode(text, URI_ESCAPES).to_string()
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    root.map_or_else(|| error.to_string(), ToString::to_string)
}
