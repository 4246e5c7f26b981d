//! Opens key stores and trust stores: JKS, PKCS12 and PEM.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::x509::{X509, X509VerifyResult};

use super::{jks, pem, reasons};
use crate::SettingsError;
use crate::settings::definition::Setting;
use crate::settings::{Parsed, Secret, Values};

/// The JVM's own trust store takes 200 KB.
const LARGEST_STORE: u64 = 16 << 20;

/// A file's time and size; `None` when there is no file.
pub type Stamp = Option<(SystemTime, u64)>;

/// A private key and its certificates.
pub struct Identity {
    pub(super) key: PKey<Private>,
    /// The key's own certificate, then its issuers in order.
    pub(super) chain: Vec<X509>,
}

impl Identity {
    /// Unencrypted PKCS#8.
    pub fn key_pem(&self) -> String {
        pem_text(self.key.private_key_to_pem_pkcs8())
    }

    pub fn chain_pem(&self) -> String {
        certificates_pem(&self.chain)
    }

    /// Stores keep certificates in any order, and with others that have nothing to do with the key.
    fn assemble(key: PKey<Private>, mut certificates: Vec<X509>) -> Result<Self, String> {
        let is_own = |certificate: &X509| certificate.public_key().is_ok_and(|public| public.public_eq(&key));
        let mut next = Some(certificates.iter().position(is_own).ok_or("holds no certificate for its private key")?);
        let mut chain = Vec::new();
        while let Some(index) = next {
            let link = certificates.remove(index);
            certificates.retain(|other| *other != link);
            next = certificates.iter().position(|issuer| issuer.issued(&link) == X509VerifyResult::OK);
            chain.push(link);
        }
        Ok(Self { key, chain })
    }
}

pub fn certificates_pem(certificates: &[X509]) -> String {
    certificates.iter().map(|certificate| pem_text(certificate.to_pem())).collect()
}

/// Writing out what was just parsed cannot fail, and whoever got empty text would say so.
fn pem_text<E>(written: Result<Vec<u8>, E>) -> String {
    String::from_utf8_lossy(&written.unwrap_or_default()).into()
}

/// What a store holds.
#[derive(Default)]
pub(super) struct Contents {
    /// The first, if there are several.
    pub key: Option<PKey<Private>>,
    pub certificates: Vec<X509>,
}

/// What a store is opened for. A trust store's keys stay shut.
#[derive(Clone, Copy)]
pub(super) enum StoreUse<'a> {
    Trust,
    Identity { key_password: &'a str },
}

/// A store, with the setting that names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Source {
    File { key: &'static str, path: PathBuf },
    Inline { key: &'static str, pem: Secret },
}

impl Source {
    /// The store is a file at `location`, or else the PEM text in all of `inline`.
    pub fn parse(values: Values, location: &Setting<String>, inline: &[Setting<String>]) -> Parsed<Option<Self>> {
        let (given, missing): (Vec<_>, Vec<_>) = inline.iter().partition(|key| values.text(key).is_some());
        match (values.text(location), given.first().map(|it| it.key()), missing.first()) {
            (path, None, _) => Ok(path.map(|path| Self::File { key: location.key(), path: path.into() })),
            (Some(_), Some(given), _) => Err(values.error(location, format!("cannot be set together with {given}"))),
            (None, Some(given), Some(missing)) => Err(values.error(missing, format!("must be set, since {given} is"))),
            (None, Some(key), None) => {
                let parts: Vec<_> = inline.iter().filter_map(|key| values.text(key)).collect();
                Ok(Some(Self::Inline { key, pem: Secret::new(&parts.join("\n")) }))
            }
        }
    }

    pub fn stamp(&self) -> Stamp {
        let Self::File { path, .. } = self else { return None };
        let file = fs::metadata(path).ok()?;
        Some((file.modified().ok()?, file.len()))
    }

    pub fn trusted(&self, password: Option<&Secret>) -> Parsed<Vec<X509>> {
        let certificates = self.open(password, StoreUse::Trust).map_err(|reason| self.error(reason))?.certificates;
        if certificates.is_empty() { Err(self.error("holds no certificate".into())) } else { Ok(certificates) }
    }

    pub fn identity(&self, password: Option<&Secret>, key_password: Option<&Secret>) -> Parsed<Identity> {
        let key_password = key_password.or(password).map_or("", Secret::reveal);
        let identity = self.open(password, StoreUse::Identity { key_password }).and_then(|contents| {
            Identity::assemble(contents.key.ok_or("holds no private key")?, contents.certificates)
        });
        identity.map_err(|reason| self.error(reason))
    }

    fn open(&self, password: Option<&Secret>, purpose: StoreUse) -> Result<Contents, String> {
        let password = password.map(Secret::reveal);
        let bytes = match self {
            Self::Inline { pem, .. } => return pem::open(pem.reveal(), purpose),
            Self::File { path, .. } => read(path).map_err(|cause| format!("cannot be read: {cause}"))?,
        };
        if jks::is_jks(&bytes) {
            jks::open(&bytes, password, purpose)
        } else if let Ok(archive) = Pkcs12::from_der(&bytes) {
            open_pkcs12(&archive, password, purpose)
        } else if let Some(text) = Some(String::from_utf8_lossy(&bytes)).filter(|text| text.contains(pem::BEGIN)) {
            pem::open(&text, purpose)
        } else {
            Err("is not a JKS, PKCS12 or PEM file".into())
        }
    }

    fn error(&self, reason: String) -> SettingsError {
        match self {
            Self::File { key, path } => {
                SettingsError { key: (*key).into(), value: Some(path.display().to_string()), reason }
            }
            Self::Inline { key, .. } => SettingsError { key: (*key).into(), value: None, reason },
        }
    }
}

impl StoreUse<'_> {
    pub fn wrong_store_password(self, password: Option<&str>) -> String {
        let key = if matches!(self, Self::Trust) { "ssl.truststore.password" } else { "ssl.keystore.password" };
        if password.is_some() { format!("{key} is wrong, or the file is damaged") } else { format!("needs {key}") }
    }
}

pub(super) const WRONG_KEY_PASSWORD: &str = "ssl.key.password is missing or wrong";

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(LARGEST_STORE).read_to_end(&mut bytes)? as u64 == LARGEST_STORE {
        return Err(io::Error::other("it is larger than 16 MiB"));
    }
    Ok(bytes)
}

fn open_pkcs12(archive: &Pkcs12, password: Option<&str>, purpose: StoreUse) -> Result<Contents, String> {
    let parsed =
        with_old_ciphers(|| archive.parse2(password.unwrap_or_default())).map_err(|cause| match reasons(&cause) {
            reasons if reasons.contains("mac verify failure") => purpose.wrong_store_password(password),
            reasons => format!("cannot be decrypted: {reasons}"),
        })?;
    let certificates = parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect();
    Ok(Contents { key: parsed.pkey, certificates })
}

/// Java 8 protects stores with RC2, which OpenSSL 3 keeps in a provider that it does not load by itself.
pub(super) fn with_old_ciphers<T, E>(decrypt: impl Fn() -> Result<T, E>) -> Result<T, E> {
    static LEGACY: OnceLock<Option<Provider>> = OnceLock::new();
    decrypt().or_else(|_| {
        LEGACY.get_or_init(|| Provider::try_load(None, "legacy", true).ok());
        decrypt()
    })
}
