//! The keys of Confluent's Java client, by which a cluster's registry is reached.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderValue};
use tain_connector::Props;
use tain_connector::config::{ConfigDef, ConfigError, Kind, Setting, split_list, with_prefix};
use tain_kafka::BearerTokens;
use tain_kafka::settings::is_connection_key;
use tain_kafka::tls::TlsSettings;

use crate::flow::{ClientKind, FlowSettings, Side};

/// The login's keys work without it too, as in Java. The others would then be the Kafka client's.
const PREFIX: &str = "schema.registry.";
/// Where Apicurio serves Confluent's API.
pub(super) const APICURIOS_PATH: &str = "/apis/ccompat/";
/// It has no limit, and takes several requests for each subject while records wait for the first reading.
const APICURIOS_RATE: u32 = 200;

const URL: Setting<String> =
    Setting::optional("url", "The registry's URLs, with commas between them. One that fails gives way to the next.");
const BASIC_SOURCE: Setting<String> = Setting::optional(
    "basic.auth.credentials.source",
    "Where the user name and password are: in the URL, in `basic.auth.user.info`, or in the cluster's SASL login. Unset, whichever of the first two has them.",
)
.one_of(&["URL", "USER_INFO", "SASL_INHERIT"]);
const USER_INFO: Setting<String> = Setting::optional("basic.auth.user.info", "`USER:PASSWORD`.").kind(Kind::Password);
const BEARER_SOURCE: Setting<String> = Setting::optional(
    "bearer.auth.credentials.source",
    "Where the token comes from: `bearer.auth.token`, a token endpoint, or the cluster's OAUTHBEARER login.",
)
.one_of(&["STATIC_TOKEN", "OAUTHBEARER", "SASL_OAUTHBEARER_INHERIT"]);
const TOKEN: Setting<String> = Setting::optional("bearer.auth.token", "A token that lasts.").kind(Kind::Password);
const ISSUER: Setting<String> = Setting::optional("bearer.auth.issuer.endpoint.url", "The token endpoint.");
const CLIENT_ID: Setting<String> = Setting::optional("bearer.auth.client.id", "The client's id at the token endpoint.");
const CLIENT_SECRET: Setting<String> =
    Setting::optional("bearer.auth.client.secret", "The client's secret there.").kind(Kind::Password);
const SCOPE: Setting<String> = Setting::optional("bearer.auth.scope", "The scope to ask for.");
const LOGICAL_CLUSTER: Setting<String> =
    Setting::optional("bearer.auth.logical.cluster", "On Confluent Cloud, the registry's id, such as `lsrc-12345`.");
const IDENTITY_POOL: Setting<String> =
    Setting::optional("bearer.auth.identity.pool.id", "On Confluent Cloud, the identity pool.");
const PROXY_HOST: Setting<String> = Setting::optional("proxy.host", "An HTTP proxy to go through.");
const PROXY_PORT: Setting<i32> = Setting::new("proxy.port", "80", "The proxy's port.");
const CONNECT_TIMEOUT: Setting<i32> =
    Setting::new("http.connect.timeout.ms", "5000", "How long to wait for a connection.").at_least(1);
const READ_TIMEOUT: Setting<i32> =
    Setting::new("http.read.timeout.ms", "15000", "How long one call may take, with its retries.").at_least(1);
const RATE: Setting<i32> = Setting::new(
    "tain.requests.per.second",
    "20",
    "The most reads that one process sends to the registry in a second, and the most writes. Unset, Apicurio is read at up to 200.",
)
.at_least(1);

/// Without the prefix `schema.registry.`.
pub fn registry_definitions() -> ConfigDef {
    let texts = [URL, BASIC_SOURCE, USER_INFO, BEARER_SOURCE, TOKEN, ISSUER, CLIENT_ID, CLIENT_SECRET, SCOPE];
    let texts = texts.into_iter().chain([LOGICAL_CLUSTER, IDENTITY_POOL, PROXY_HOST]).map(|it| it.definition);
    texts.chain([PROXY_PORT, CONNECT_TIMEOUT, READ_TIMEOUT, RATE].map(|it| it.definition)).collect()
}

fn is_login_key(name: &str) -> bool {
    name.starts_with("basic.auth.") || name.starts_with("bearer.auth.")
}

/// Whether a key behind a cluster's prefix is one of its registry's.
pub fn is_registry_key(key: &str) -> bool {
    let is_defined = |name: &str| registry_definitions().iter().any(|it| it.key == name);
    match key.strip_prefix(PREFIX) {
        Some(name) => is_defined(name) || (name.starts_with("ssl.") && is_connection_key(name)),
        None => is_login_key(key) && is_defined(key),
    }
}

/// Each in a form that is equal for equal addresses. One that is no URL stays as it is.
pub fn urls_in(list: Option<&String>) -> Vec<String> {
    let urls = list.into_iter().flat_map(|list| split_list(list)).filter(|url| !url.is_empty());
    urls.map(|url| Url::parse(url).map_or_else(|_| url.to_owned(), |url| base_of(&url))).collect()
}

/// Without credentials or a closing slash.
fn base_of(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// It holds secrets, and so has no `Debug`.
pub struct RegistrySettings {
    /// Such as `A's schema registry`.
    pub(super) name: String,
    /// Never empty, and safe to show.
    pub(super) urls: Vec<String>,
    pub(super) login: Login,
    pub(super) headers: HeaderMap,
    pub(super) tls: TlsSettings,
    pub(super) proxy: Option<Url>,
    pub(super) connect_timeout: Duration,
    pub(super) timeout: Duration,
    pub(super) requests_per_second: u32,
    /// Between the looks that records wait for, which so take half of the rate that is set.
    pub(super) look_spacing: Duration,
}

pub(super) enum Login {
    None,
    /// An `Authorization` header, and the texts that no message may repeat.
    Fixed {
        header: String,
        secrets: Vec<String>,
    },
    OAuth(Box<BearerTokens>),
}

impl RegistrySettings {
    /// An error names the key as the connector's config spells it.
    pub fn parse(config: &Props, flow: &FlowSettings, side: Side) -> Result<Self, ConfigError> {
        let cluster = format!("{side}.cluster.");
        let mut keys = with_prefix(config, &cluster);
        let prefixed = with_prefix(&keys, PREFIX);
        keys.retain(|key, _| is_login_key(key));
        keys.extend(prefixed);
        keys.retain(|key, value| !value.trim().is_empty() || key.starts_with("ssl."));
        Self::of_keys(&keys, flow, side).map_err(|error| {
            let is_bare = config.contains_key(&format!("{cluster}{}", error.key)) && is_login_key(&error.key);
            error.under(&format!("{cluster}{}", if is_bare { "" } else { PREFIX }))
        })
    }

    /// Opens its key store and trust store, as a connection would. An error's key lacks the cluster's prefix.
    pub fn check_stores(&self) -> Result<(), ConfigError> {
        let opened = self.tls.trusted().and(self.tls.identity());
        opened.map(drop).map_err(|it| ConfigError::invalid(it.key, it.value.as_deref(), it.reason).under(PREFIX))
    }

    fn of_keys(keys: &Props, flow: &FlowSettings, side: Side) -> Result<Self, ConfigError> {
        let list = URL.get(keys)?;
        let urls = split_list(&list).filter(|url| !url.is_empty()).map(|url| http_url(URL.key(), url));
        let urls = urls.collect::<Result<Vec<_>, _>>()?;
        let millis =
            |setting: &Setting<i32>| setting.get(keys).map(|it| Duration::from_millis(it.unsigned_abs().into()));
        let tls =
            TlsSettings::parse(keys).map_err(|it| ConfigError::invalid(it.key, it.value.as_deref(), it.reason))?;
        let mut headers = HeaderMap::new();
        for (name, setting) in [("target-sr-cluster", LOGICAL_CLUSTER), ("confluent-identity-pool-id", IDENTITY_POOL)] {
            if let Some(value) = setting.find(keys)? {
                headers.insert(name, header_value(setting.key(), &value)?);
            }
        }
        let port = PROXY_PORT.get(keys)?;
        let proxy = PROXY_HOST.find(keys)?.map(|host| {
            let fault = |_| ConfigError::invalid(PROXY_HOST.key(), None, "with proxy.port, it must make an address");
            Url::parse(&format!("http://{}:{port}", host.trim_start_matches("http://"))).map_err(fault)
        });
        let (timeout, rate) = (millis(&READ_TIMEOUT)?, RATE.get(keys)?.unsigned_abs());
        let is_apicurio = urls.iter().any(|url| url.path().contains(APICURIOS_PATH));
        let login = match bearer_login(keys, flow, side, &tls, timeout)? {
            Some(login) => login,
            None => basic_login(keys, flow, side, &urls)?,
        };
        Ok(Self {
            name: format!("{}'s schema registry", flow.alias(side)),
            urls: urls.iter().map(base_of).collect(),
            login,
            headers,
            tls,
            proxy: proxy.transpose()?,
            connect_timeout: millis(&CONNECT_TIMEOUT)?,
            timeout,
            requests_per_second: if is_apicurio && !RATE.is_set(keys) { APICURIOS_RATE } else { rate },
            look_spacing: Duration::from_secs(2) / rate,
        })
    }
}

/// No error shows the text, which may hold a password.
fn http_url(key: &str, text: &str) -> Result<Url, ConfigError> {
    // An `@` in the path is what is left of a password with an unescaped slash.
    let is_http =
        |url: &Url| matches!(url.scheme(), "http" | "https") && url.fragment().is_none() && !url.path().contains('@');
    let fault = "must start with http:// or https:// and name a host; percent-encode a password in it";
    Url::parse(text).ok().filter(is_http).ok_or_else(|| ConfigError::invalid(key, None, fault))
}

fn header_value(key: &str, text: &str) -> Result<HeaderValue, ConfigError> {
    HeaderValue::from_str(text).map_err(|_| ConfigError::invalid(key, None, "must be printable text on one line"))
}

fn not_inheritable(source: &Setting<String>, mechanisms: &str) -> ConfigError {
    ConfigError::invalid(source.key(), None, format!("the cluster has no {mechanisms} login to take over"))
}

fn bearer_login(
    keys: &Props,
    flow: &FlowSettings,
    side: Side,
    tls: &TlsSettings,
    timeout: Duration,
) -> Result<Option<Login>, ConfigError> {
    let implied = [(TOKEN, "STATIC_TOKEN"), (ISSUER, "OAUTHBEARER")].into_iter().find(|(key, _)| key.is_set(keys));
    let source = BEARER_SOURCE.find(keys)?.map(|source| source.to_ascii_uppercase());
    let tokens = match source.as_deref().or(implied.map(|(_, source)| source)) {
        None => return Ok(None),
        Some(_) if BASIC_SOURCE.is_set(keys) || USER_INFO.is_set(keys) => {
            return Err(ConfigError::invalid(BEARER_SOURCE.key(), None, "set basic.auth.* or bearer.auth.*, not both"));
        }
        Some("STATIC_TOKEN") => {
            let token = TOKEN.get(keys)?;
            header_value(TOKEN.key(), &token)?;
            return Ok(Some(Login::Fixed { header: format!("Bearer {token}"), secrets: vec![token] }));
        }
        Some("OAUTHBEARER") => {
            let (url, scope) = (http_url(ISSUER.key(), &ISSUER.get(keys)?)?, SCOPE.find(keys)?);
            let (id, secret) = (CLIENT_ID.get(keys)?, CLIENT_SECRET.get(keys)?);
            BearerTokens::by_client_credentials(url.as_str(), (&id, &secret), scope.as_deref(), tls.clone(), timeout)
        }
        Some(_) => {
            let sasl = flow.client(side, ClientKind::Admin, "schemas").ok().and_then(|client| client.sasl);
            sasl.and_then(|sasl| sasl.bearer_tokens()).ok_or_else(|| not_inheritable(&BEARER_SOURCE, "OAUTHBEARER"))?
        }
    };
    Ok(Some(Login::OAuth(tokens.into())))
}

fn basic_login(keys: &Props, flow: &FlowSettings, side: Side, urls: &[Url]) -> Result<Login, ConfigError> {
    let source = BASIC_SOURCE.find(keys)?.map(|source| source.to_ascii_uppercase());
    let (user, password) = match source.as_deref().or(USER_INFO.is_set(keys).then_some("USER_INFO")) {
        Some("USER_INFO") => {
            let both = USER_INFO.get(keys)?;
            let fault = || ConfigError::invalid(USER_INFO.key(), None, "must be a user name, a colon and a password");
            both.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned())).ok_or_else(fault)?
        }
        Some("SASL_INHERIT") => {
            let sasl = flow.client(side, ClientKind::Admin, "schemas").ok().and_then(|client| client.sasl);
            sasl.and_then(|sasl| sasl.password()).ok_or_else(|| not_inheritable(&BASIC_SOURCE, "PLAIN or SCRAM"))?
        }
        _ => {
            let Some(url) = urls.iter().find(|url| !url.username().is_empty()) else { return Ok(Login::None) };
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            (decoded(url.username()), decoded(url.password().unwrap_or_default()))
        }
    };
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    Ok(Login::Fixed { header: format!("Basic {encoded}"), secrets: vec![encoded, password] })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schemas::settings::tests::config;

    fn parse(entries: &[(&str, &str)]) -> Result<RegistrySettings, ConfigError> {
        let mut config = config(&[("source.cluster.bootstrap.servers", "a:1")]);
        config.extend(entries.iter().map(|(key, value)| (format!("source.cluster.{key}"), (*value).to_owned())));
        RegistrySettings::parse(&config, &FlowSettings::parse(&config).unwrap(), Side::Source)
    }

    fn header(entries: &[(&str, &str)]) -> Option<String> {
        if let Login::Fixed { header, .. } = parse(entries).unwrap().login { Some(header) } else { None }
    }

    #[test]
    fn a_password_is_found_wherever_java_finds_it() {
        let inherited = [
            ("basic.auth.credentials.source", "sasl_inherit"),
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.mechanism", "PLAIN"),
            ("sasl.jaas.config", r#"a.PlainLoginModule required username="u" password="p:/";"#),
        ];
        let places: [&[_]; 4] = [
            &[("schema.registry.url", "https://u:p%3A%2F@a/")],
            &[("basic.auth.user.info", "u:p:/")],
            &[("basic.auth.user.info", "x:y"), ("schema.registry.basic.auth.user.info", "u:p:/")],
            &inherited,
        ];
        assert_eq!(places.map(header), [(); 4].map(|()| Some("Basic dTpwOi8=".to_owned())));
        assert_eq!(parse(places[0]).unwrap().urls, ["https://a"]);
        assert_eq!((header(&[]), header(&[("bearer.auth.token", "t")])), (None, Some("Bearer t".to_owned())));
    }

    #[test]
    fn an_error_names_the_key_as_written_and_shows_no_secret() {
        let faults = [
            ("schema.registry.url", "u:hunter2@a:8081"),
            ("schema.registry.url", "https://u:1/hunter2@a"),
            ("basic.auth.user.info", "hunter2"),
            ("schema.registry.bearer.auth.token", "hunter2\u{7f}"),
            ("bearer.auth.credentials.source", "SASL_OAUTHBEARER_INHERIT"),
        ];
        for (key, value) in faults {
            let error = parse(&[(key, value)]).err().unwrap();
            assert_eq!(error.key, format!("source.cluster.{key}"));
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }
}
