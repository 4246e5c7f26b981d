//! TLS from Java's `ssl.*` keys, for connections to brokers and for HTTPS.

mod handshake;
mod jks;
mod pem;
mod stores;

use std::collections::BTreeMap;

use openssl::error::ErrorStack;
use openssl::ssl::{SslContextBuilder, SslVersion, cipher_name};
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509VerifyFlags;

pub(crate) use self::handshake::{Connector, explain_alert};
use self::stores::Source;
pub use self::stores::{Identity, Stamp, certificates_pem};
use crate::SettingsError;
use crate::settings::{Parsed, Secret, Values, connection_keys as keys};

/// Names the stores without opening them. A store's format is told by its content, as the JVM does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsSettings {
    /// Whether the peer's certificate must name the host that we dialled.
    pub verify_host: bool,
    trust_store: Option<Source>,
    key_store: Option<Source>,
    trust_store_password: Option<Secret>,
    key_store_password: Option<Secret>,
    key_password: Option<Secret>,
    tls12: Option<Suites>,
    tls13: Option<Suites>,
}

/// The cipher suites of an enabled version, by OpenSSL's names. Empty for its defaults.
type Suites = Vec<&'static str>;

impl TlsSettings {
    pub fn parse(settings: &BTreeMap<String, String>) -> Result<Self, SettingsError> {
        let values = Values(settings);
        [keys::TRUST_STORE_TYPE, keys::KEY_STORE_TYPE, keys::ENGINE_FACTORY]
            .iter()
            .try_for_each(|it| values.find(it).map(drop))?;
        let [tls12, tls13] = versions(values)?;
        Ok(Self {
            verify_host: values.find(&keys::HOST_CHECK)?.is_some() || !keys::HOST_CHECK.is_set(settings),
            trust_store: Source::parse(values, &keys::TRUST_STORE, &[keys::INLINE_TRUSTED])?,
            key_store: Source::parse(values, &keys::KEY_STORE, &[keys::INLINE_KEY, keys::INLINE_CHAIN])?,
            trust_store_password: values.secret(&keys::TRUST_STORE_PASSWORD)?,
            key_store_password: values.secret(&keys::KEY_STORE_PASSWORD)?,
            key_password: values.secret(&keys::KEY_PASSWORD)?,
            tls12,
            tls13,
        })
    }

    /// Reads the key store, if there is one.
    pub fn identity(&self) -> Result<Option<Identity>, SettingsError> {
        let (store_password, key_password) = (self.key_store_password.as_ref(), self.key_password.as_ref());
        self.key_store.as_ref().map(|store| store.identity(store_password, key_password)).transpose()
    }

    /// Reads the trust store. `None` stands for the system's roots.
    pub fn trusted(&self) -> Result<Option<Vec<X509>>, SettingsError> {
        self.trust_store.as_ref().map(|store| store.trusted(self.trust_store_password.as_ref())).transpose()
    }

    pub(crate) fn check_stores(&self) -> Parsed<()> {
        self.trusted().and(self.identity()).map(drop)
    }

    /// Reads both stores into a client's or a server's context, and sets its versions and ciphers.
    pub fn configure(&self, context: &mut SslContextBuilder) -> Result<(), SettingsError> {
        let refused = |key: &'static str| {
            move |cause| SettingsError {
                key: key.into(),
                value: None,
                reason: format!("OpenSSL refuses it: {}", reasons(&cause)),
            }
        };
        self.restrict(context).map_err(refused(keys::CIPHERS.key()))?;
        trust(context, self.trusted()?).map_err(refused(keys::TRUST_STORE.key()))?;
        self.identity()?.map_or(Ok(()), |identity| present(context, identity)).map_err(refused(keys::KEY_STORE.key()))
    }

    /// Changes whenever a store's file does.
    pub fn stamp(&self) -> [Stamp; 2] {
        [&self.trust_store, &self.key_store].map(|store| store.as_ref().and_then(Source::stamp))
    }

    /// A client of an HTTPS service that trusts and presents what these settings say.
    pub fn configure_http(&self, mut builder: reqwest::ClientBuilder) -> Result<reqwest::ClientBuilder, SettingsError> {
        let refused = |key: &str, cause: &dyn std::error::Error| SettingsError {
            key: key.into(),
            value: None,
            reason: cause.to_string(),
        };
        if let Some(trusted) = self.trusted()? {
            let roots = reqwest::Certificate::from_pem_bundle(certificates_pem(&trusted).as_bytes());
            builder = builder.tls_certs_only(roots.map_err(|cause| refused(keys::TRUST_STORE.key(), &cause))?);
        }
        if let Some(identity) = self.identity()? {
            let identity =
                reqwest::Identity::from_pkcs8_pem(identity.chain_pem().as_bytes(), identity.key_pem().as_bytes());
            builder = builder.identity(identity.map_err(|cause| refused(keys::KEY_STORE.key(), &cause))?);
        }
        Ok(builder.tls_danger_accept_invalid_hostnames(!self.verify_host))
    }

    fn restrict(&self, context: &mut SslContextBuilder) -> Result<(), ErrorStack> {
        context.set_min_proto_version(Some(if self.tls12.is_some() {
            SslVersion::TLS1_2
        } else {
            SslVersion::TLS1_3
        }))?;
        context.set_max_proto_version(Some(if self.tls13.is_some() {
            SslVersion::TLS1_3
        } else {
            SslVersion::TLS1_2
        }))?;
        chosen(&self.tls12).map_or(Ok(()), |list| context.set_cipher_list(&list))?;
        chosen(&self.tls13).map_or(Ok(()), |list| context.set_ciphersuites(&list))
    }
}

fn chosen(suites: &Option<Suites>) -> Option<String> {
    suites.as_ref().filter(|suites| !suites.is_empty()).map(|suites| suites.join(":"))
}

/// TLS 1.2 and 1.3, each if the protocols allow it and the cipher suites leave it any.
fn versions(values: Values) -> Parsed<[Option<Suites>; 2]> {
    let newest = values.choice(&keys::NEWEST_TLS, &[13, 12, 13, 13])?;
    let listed = |name| {
        values.text(&keys::TLS_VERSIONS).is_none()
            || values.list(&keys::TLS_VERSIONS).any(|entry| entry.eq_ignore_ascii_case(name))
    };
    let enabled = [listed("TLSv1.2"), listed("TLSv1.3") && newest != Some(12)];
    if enabled == [false, false] {
        return Err(values.error(&keys::TLS_VERSIONS, "must include TLSv1.2, or TLSv1.3 where ssl.protocol allows it"));
    }
    let known = values
        .list(&keys::CIPHERS)
        .filter(|name| !name.contains('\0'))
        .map(cipher_name)
        .filter(|name| *name != "(NONE)");
    // Only the suites of TLS 1.3 keep their standard names in OpenSSL.
    let suites: (Suites, Suites) = known.partition(|name| !name.starts_with("TLS_"));
    let usable = |enabled, suites: Suites| {
        (enabled && (values.text(&keys::CIPHERS).is_none() || !suites.is_empty())).then_some(suites)
    };
    match [usable(enabled[0], suites.0), usable(enabled[1], suites.1)] {
        [None, None] => Err(values.error(&keys::CIPHERS, "names no known suite of an enabled TLS version")),
        versions => Ok(versions),
    }
}

fn trust(context: &mut SslContextBuilder, trusted: Option<Vec<X509>>) -> Result<(), ErrorStack> {
    let Some(trusted) = trusted else { return trust_the_system(context) };
    let mut store = X509StoreBuilder::new()?;
    // Java ends a chain at any certificate in the store, where OpenSSL would insist on a root.
    store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    trusted.into_iter().try_for_each(|certificate| store.add_cert(certificate))?;
    context.set_cert_store(store.build());
    Ok(())
}

/// A built-in OpenSSL looks for authorities only in its own build directory, or where a variable says.
fn trust_the_system(context: &mut SslContextBuilder) -> Result<(), ErrorStack> {
    context.set_default_verify_paths()?;
    let Some(bundle) = openssl_probe::probe().cert_file else { return Ok(()) };
    if let Err(error) = context.set_ca_file(&bundle) {
        tracing::warn!("passing over the certificate authorities in {}: {error}", bundle.display());
    }
    Ok(())
}

fn present(context: &mut SslContextBuilder, identity: Identity) -> Result<(), ErrorStack> {
    let mut chain = identity.chain.into_iter();
    chain.next().map_or(Ok(()), |own| context.set_certificate(&own))?;
    chain.try_for_each(|issuer| context.add_extra_chain_cert(issuer))?;
    context.set_private_key(&identity.key)
}

/// OpenSSL's reasons, without its codes and source lines.
fn reasons(stack: &ErrorStack) -> String {
    let mut reasons: Vec<_> = stack.errors().iter().filter_map(|error| error.reason()).collect();
    reasons.dedup();
    reasons.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(pairs: &[(&str, &str)]) -> Parsed<TlsSettings> {
        TlsSettings::parse(&pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect())
    }

    #[test]
    fn only_an_empty_algorithm_turns_the_host_check_off() {
        let verifies = |value| parse(&[("ssl.endpoint.identification.algorithm", value)]).map(|tls| tls.verify_host);
        assert!(parse(&[]).unwrap().verify_host);
        assert_eq!((verifies("HTTPS"), verifies(" ")), (Ok(true), Ok(false)));
        assert!(verifies("\"\"").is_err());
    }

    #[test]
    fn a_version_with_no_listed_suite_is_off() {
        let tls = parse(&[(keys::CIPHERS.key(), "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, TLS_MADE_UP")]).unwrap();
        assert_eq!((tls.tls12, tls.tls13), (Some(vec!["ECDHE-RSA-AES256-GCM-SHA384"]), None));
        assert!(parse(&[(keys::CIPHERS.key(), "TLS_AES_128_GCM_SHA256"), ("ssl.protocol", "TLSv1.2")]).is_err());
        assert!(parse(&[("ssl.enabled.protocols", "TLSv1.1")]).is_err());
    }
}
