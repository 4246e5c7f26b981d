//! The keys that say where a cluster is and how to log in. MirrorMaker hands them to each of that cluster's clients.

use super::definition::{Definition, Kind, Setting};

const STORE_TYPES: &[&str] = &["JKS", "PKCS12", "PEM"];

pub(crate) const BOOTSTRAP_SERVERS: Setting<Vec<String>> =
    Setting::optional("bootstrap.servers", "Where to find the cluster, as `host:port` entries.");
pub(crate) const SECURITY_PROTOCOL: Setting<String> =
    Setting::new("security.protocol", "PLAINTEXT", "Whether to use TLS, SASL or both.").one_of(&[
        "PLAINTEXT",
        "SSL",
        "SASL_PLAINTEXT",
        "SASL_SSL",
    ]);
pub(crate) const MECHANISM: Setting<String> = Setting::optional(
    "sasl.mechanism",
    "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM or GSSAPI, which is what unset means.",
);
pub(crate) const JAAS: Setting<String> =
    Setting::optional("sasl.jaas.config", "The login module and its options, such as the user's name and password.")
        .kind(Kind::Password);
pub(crate) const CLIENT_HANDLER: Setting<String> =
    Setting::optional("sasl.client.callback.handler.class", "Kafka's own and AWS's are built in.").kind(Kind::Class);
pub(crate) const LOGIN_HANDLER: Setting<String> = Setting::optional(
    "sasl.login.callback.handler.class",
    "Kafka's own, Strimzi's, Google's, AWS's and the common ones for Entra are built in.",
)
.kind(Kind::Class);
pub(crate) const TOKEN_SOURCE: Setting<String> =
    Setting::optional("tain.oauth.token.source", "Whose tokens to use, whatever the handler's class is called.")
        .one_of(&["kafka", "strimzi", "entra", "google", "aws"]);
pub(crate) const LOGIN_CLASS: Setting<String> = Setting::optional("sasl.login.class", "Only Kafka's own are accepted.")
    .kind(Kind::Class)
    .checked_by(|class| built_in(class, &["DefaultLogin", "KerberosLogin", "OAuthBearerRefreshingLogin"]));
pub(crate) const JWT_RETRIEVER: Setting<String> =
    Setting::optional("sasl.oauthbearer.jwt.retriever.class", "Only Kafka's own are accepted.")
        .kind(Kind::Class)
        .checked_by(|class| {
            built_in(
                class,
                &["DefaultJwtRetriever", "ClientCredentialsJwtRetriever", "FileJwtRetriever", "JwtBearerJwtRetriever"],
            )
        });
pub(crate) const LOGIN_CONNECT_TIMEOUT: Setting<i32> =
    Setting::new("sasl.login.connect.timeout.ms", "10000", "How long to wait for a connection to the token endpoint.")
        .at_least(0);
pub(crate) const LOGIN_READ_TIMEOUT: Setting<i32> =
    Setting::new("sasl.login.read.timeout.ms", "10000", "How long to wait for the token endpoint's answer.")
        .at_least(0);
pub(crate) const REFRESH_FACTOR: Setting<f64> = Setting::new(
    "sasl.login.refresh.window.factor",
    "0.8",
    "The share of a token's or an AWS credential's life after which another is fetched, from 0.5 to 1.0.",
)
.checked_by(is_refresh_factor);
pub(crate) const TOKEN_URL: Setting<String> = Setting::optional(
    "sasl.oauthbearer.token.endpoint.url",
    "An http or https URL that gives tokens, or the file URL of one.",
);
pub(crate) const OAUTH_CLIENT_ID: Setting<String> =
    Setting::optional("sasl.oauthbearer.client.credentials.client.id", "Outranks the JAAS option `clientId`.");
pub(crate) const OAUTH_CLIENT_SECRET: Setting<String> =
    Setting::optional("sasl.oauthbearer.client.credentials.client.secret", "Outranks the JAAS option `clientSecret`.")
        .kind(Kind::Password);
pub(crate) const OAUTH_SCOPE: Setting<String> =
    Setting::optional("sasl.oauthbearer.scope", "Outranks the JAAS option `scope`.");
pub(crate) const URLENCODE: Setting<bool> = Setting::new(
    "sasl.oauthbearer.header.urlencode",
    "false",
    "Whether the client id and secret are URL-encoded for the token endpoint.",
);
pub(crate) const KERBEROS_SERVICE: Setting<String> =
    Setting::optional("sasl.kerberos.service.name", "The first part of the brokers' principal, usually `kafka`.");
pub(crate) const KERBEROS_RENEW_FACTOR: Setting<f64> = Setting::new(
    "sasl.kerberos.ticket.renew.window.factor",
    "0.8",
    "The share of a ticket's life after which another is fetched.",
)
.checked_by(is_share);
pub(crate) const ASSERTION_FILE: Setting<String> =
    Setting::optional("sasl.oauthbearer.assertion.file", "A signed assertion that something else keeps fresh.");
pub(crate) const ASSERTION_KEY: Setting<String> =
    Setting::optional("sasl.oauthbearer.assertion.private.key.file", "The PEM key with which Tain signs an assertion.");
pub(crate) const ASSERTION_PASSPHRASE: Setting<String> =
    Setting::optional("sasl.oauthbearer.assertion.private.key.passphrase", "Opens that key.").kind(Kind::Password);
pub(crate) const ASSERTION_ALGORITHM: Setting<String> =
    Setting::new("sasl.oauthbearer.assertion.algorithm", "RS256", "How it signs.").one_of(&["RS256", "ES256"]);
pub(crate) const ASSERTION_TEMPLATE: Setting<String> = Setting::optional(
    "sasl.oauthbearer.assertion.template.file",
    "JSON with a `header` and a `payload` for the assertion.",
);
pub(crate) const ASSERTION_AUD: Setting<String> =
    Setting::optional("sasl.oauthbearer.assertion.claim.aud", "Its audience.");
pub(crate) const ASSERTION_ISS: Setting<String> = Setting::optional(
    "sasl.oauthbearer.assertion.claim.iss",
    "Its issuer. With this set, a client proves itself by an assertion, and not by a secret.",
);
pub(crate) const ASSERTION_SUB: Setting<String> =
    Setting::optional("sasl.oauthbearer.assertion.claim.sub", "Its subject.");
pub(crate) const ASSERTION_EXP: Setting<i32> =
    Setting::new("sasl.oauthbearer.assertion.claim.exp.seconds", "300", "How long it is valid.").at_least(0);
pub(crate) const ASSERTION_NBF: Setting<i32> =
    Setting::new("sasl.oauthbearer.assertion.claim.nbf.seconds", "60", "How long before now it became valid.")
        .at_least(0);
pub(crate) const ASSERTION_JTI: Setting<bool> =
    Setting::new("sasl.oauthbearer.assertion.claim.jti.include", "false", "Whether it has a random id.");
pub(crate) const CIPHERS: Setting<Vec<String>> =
    Setting::optional("ssl.cipher.suites", "The cipher suites to allow, by their standard names.");
pub(crate) const TLS_VERSIONS: Setting<Vec<String>> =
    Setting::optional("ssl.enabled.protocols", "TLSv1.2, TLSv1.3 or both.");
pub(crate) const NEWEST_TLS: Setting<String> =
    Setting::new("ssl.protocol", "TLSv1.3", "With TLSv1.2, nothing newer is used.")
        .one_of(&["TLSv1.3", "TLSv1.2", "TLS", "SSL"]);
pub(crate) const HOST_CHECK: Setting<String> = Setting::optional(
    "ssl.endpoint.identification.algorithm",
    "Set it empty to skip the check of the broker's host name.",
)
.one_of(&["https"]);
pub(crate) const ENGINE_FACTORY: Setting<String> =
    Setting::optional("ssl.engine.factory.class", "Only Kafka's own is accepted.")
        .kind(Kind::Class)
        .checked_by(|class| built_in(class, &["DefaultSslEngineFactory"]));
pub(crate) const KEY_STORE: Setting<String> =
    Setting::optional("ssl.keystore.location", "The file with the client's key and certificates.");
pub(crate) const KEY_STORE_TYPE: Setting<String> =
    Setting::optional("ssl.keystore.type", "The file's content decides, whatever this says.").one_of(STORE_TYPES);
pub(crate) const KEY_STORE_PASSWORD: Setting<String> =
    Setting::optional("ssl.keystore.password", "Opens the key store.").kind(Kind::Password);
pub(crate) const KEY_PASSWORD: Setting<String> =
    Setting::optional("ssl.key.password", "Opens the key, if the store's password does not.").kind(Kind::Password);
pub(crate) const INLINE_KEY: Setting<String> =
    Setting::optional("ssl.keystore.key", "The key as PEM, in place of a file.").kind(Kind::Password);
pub(crate) const INLINE_CHAIN: Setting<String> =
    Setting::optional("ssl.keystore.certificate.chain", "Its certificates as PEM.").kind(Kind::Password);
pub(crate) const TRUST_STORE: Setting<String> = Setting::optional(
    "ssl.truststore.location",
    "The file with the authorities to trust. Unset, the system's are trusted.",
);
pub(crate) const TRUST_STORE_TYPE: Setting<String> =
    Setting::optional("ssl.truststore.type", "The file's content decides, whatever this says.").one_of(STORE_TYPES);
pub(crate) const TRUST_STORE_PASSWORD: Setting<String> =
    Setting::optional("ssl.truststore.password", "Opens the trust store.").kind(Kind::Password);
pub(crate) const INLINE_TRUSTED: Setting<String> =
    Setting::optional("ssl.truststore.certificates", "The authorities as PEM, in place of a file.")
        .kind(Kind::Password);

pub(super) const USED: &[Definition] = &[
    BOOTSTRAP_SERVERS.definition,
    SECURITY_PROTOCOL.definition,
    MECHANISM.definition,
    JAAS.definition,
    CLIENT_HANDLER.definition,
    LOGIN_HANDLER.definition,
    TOKEN_SOURCE.definition,
    LOGIN_CLASS.definition,
    JWT_RETRIEVER.definition,
    LOGIN_CONNECT_TIMEOUT.definition,
    LOGIN_READ_TIMEOUT.definition,
    REFRESH_FACTOR.definition,
    TOKEN_URL.definition,
    OAUTH_CLIENT_ID.definition,
    OAUTH_CLIENT_SECRET.definition,
    OAUTH_SCOPE.definition,
    URLENCODE.definition,
    KERBEROS_SERVICE.definition,
    KERBEROS_RENEW_FACTOR.definition,
    ASSERTION_FILE.definition,
    ASSERTION_KEY.definition,
    ASSERTION_PASSPHRASE.definition,
    ASSERTION_ALGORITHM.definition,
    ASSERTION_TEMPLATE.definition,
    ASSERTION_AUD.definition,
    ASSERTION_ISS.definition,
    ASSERTION_SUB.definition,
    ASSERTION_EXP.definition,
    ASSERTION_NBF.definition,
    ASSERTION_JTI.definition,
    CIPHERS.definition,
    TLS_VERSIONS.definition,
    NEWEST_TLS.definition,
    HOST_CHECK.definition,
    ENGINE_FACTORY.definition,
    KEY_STORE.definition,
    KEY_STORE_TYPE.definition,
    KEY_STORE_PASSWORD.definition,
    KEY_PASSWORD.definition,
    INLINE_KEY.definition,
    INLINE_CHAIN.definition,
    TRUST_STORE.definition,
    TRUST_STORE_TYPE.definition,
    TRUST_STORE_PASSWORD.definition,
    INLINE_TRUSTED.definition,
];

/// Java has these too, with these types.
pub(super) const IGNORED: &[Definition] = &[
    ignored("sasl.kerberos.kinit.cmd", Kind::String),
    ignored("sasl.kerberos.min.time.before.relogin", Kind::Long),
    ignored("sasl.kerberos.ticket.renew.jitter", Kind::Double),
    ignored("sasl.login.refresh.buffer.seconds", Kind::Short),
    ignored("sasl.login.refresh.min.period.seconds", Kind::Short),
    ignored("sasl.login.refresh.window.jitter", Kind::Double),
    ignored("sasl.login.retry.backoff.max.ms", Kind::Long),
    ignored("sasl.login.retry.backoff.ms", Kind::Long),
    ignored("sasl.oauthbearer.clock.skew.seconds", Kind::Int),
    ignored("sasl.oauthbearer.expected.audience", Kind::List),
    ignored("sasl.oauthbearer.expected.issuer", Kind::String),
    ignored("sasl.oauthbearer.jwks.endpoint.refresh.ms", Kind::Long),
    ignored("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", Kind::Long),
    ignored("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", Kind::Long),
    ignored("sasl.oauthbearer.jwks.endpoint.url", Kind::String),
    ignored("sasl.oauthbearer.jwt.validator.class", Kind::Class),
    ignored("sasl.oauthbearer.scope.claim.name", Kind::String),
    ignored("sasl.oauthbearer.sub.claim.name", Kind::String),
    ignored("ssl.keymanager.algorithm", Kind::String),
    ignored("ssl.provider", Kind::String),
    ignored("ssl.secure.random.implementation", Kind::String),
    ignored("ssl.trustmanager.algorithm", Kind::String),
];

const fn ignored(key: &'static str, kind: Kind) -> Definition {
    Setting::<String>::optional(key, "Has no effect.").kind(kind).definition
}

/// Refuses any class but those of Kafka's whose work we do, given by their simple names.
fn built_in(class: &str, known: &[&str]) -> Result<(), String> {
    match class.rsplit('.').next().unwrap_or(class) {
        name if known.contains(&name) => Ok(()),
        _ => Err(format!("Java classes cannot be loaded; built in: {}", known.join(", "))),
    }
}

fn is_refresh_factor(text: &str) -> Result<(), String> {
    let fits = text.parse().is_ok_and(|share: f64| (0.5..=1.0).contains(&share));
    fits.then_some(()).ok_or_else(|| "Value must be from 0.5 to 1.0".to_owned())
}

fn is_share(text: &str) -> Result<(), String> {
    let fits = text.parse().is_ok_and(|share: f64| (0.0..=1.0).contains(&share));
    fits.then_some(()).ok_or_else(|| "Value must be from 0 to 1".to_owned())
}
