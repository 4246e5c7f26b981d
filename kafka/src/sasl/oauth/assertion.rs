//! The JWTs that a client signs to say who it is (RFC 7523).

use std::path::PathBuf;

use openssl::ecdsa::EcdsaSig;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::{Id, PKey, Private};
use openssl::sign::Signer;
use serde_json::{Map, Value, json};

use super::token::{encode_part, now};
use crate::sasl::local::read_text;
use crate::settings::{Parsed, Secret, Values, connection_keys as keys};

/// As Kafka's `sasl.oauthbearer.assertion.*` keys describe one (KIP-1139).
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Assertion {
    key_file: PathBuf,
    passphrase: Option<Secret>,
    algorithm: String,
    claims: Map<String, Value>,
    template: Option<PathBuf>,
    seconds_before: i32,
    seconds_after: i32,
    has_id: bool,
}

impl Assertion {
    pub fn parse(values: Values) -> Parsed<Self> {
        let claims = [("aud", &keys::ASSERTION_AUD), ("iss", &keys::ASSERTION_ISS), ("sub", &keys::ASSERTION_SUB)];
        Ok(Self {
            key_file: values.get(&keys::ASSERTION_KEY)?.into(),
            passphrase: values.secret(&keys::ASSERTION_PASSPHRASE)?,
            algorithm: values.get(&keys::ASSERTION_ALGORITHM)?.to_ascii_uppercase(),
            claims: claims.iter().filter_map(|(name, key)| Some(((*name).into(), values.text(key)?.into()))).collect(),
            template: values.text(&keys::ASSERTION_TEMPLATE).map(PathBuf::from),
            seconds_before: values.get(&keys::ASSERTION_NBF)?,
            seconds_after: values.get(&keys::ASSERTION_EXP)?,
            has_id: values.get(&keys::ASSERTION_JTI)?,
        })
    }

    pub fn sign(&self) -> Result<String, String> {
        let faulty = |fault: &str| format!("{} {fault}", self.key_file.display());
        let key = private_key(&read_text(&self.key_file)?, self.passphrase.as_ref()).map_err(faulty)?;
        if algorithm(&key) != Some(&self.algorithm) {
            return Err(faulty(&format!("holds no key for {}", self.algorithm)));
        }
        let (mut header, mut claims) = (Map::new(), self.claims.clone());
        if let Some(path) = &self.template {
            let template: Value = serde_json::from_str(&read_text(path)?)
                .map_err(|cause| format!("{} is not JSON: {cause}", path.display()))?;
            header.extend(template["header"].as_object().cloned().unwrap_or_default());
            claims.extend(template["payload"].as_object().cloned().unwrap_or_default());
        }
        let times = [("iat", 0), ("exp", self.seconds_after), ("nbf", -self.seconds_before)];
        claims.extend(times.map(|(name, seconds)| (name.into(), json!(now() + i64::from(seconds)))));
        claims.extend(self.has_id.then(|| ("jti".into(), json!(uuid::Uuid::new_v4()))));
        sign(&key, header.into(), &claims.into())
    }
}

/// Like Kafka, it also takes the base64 with no PEM lines around it.
pub(super) fn private_key(text: &str, passphrase: Option<&Secret>) -> Result<PKey<Private>, &'static str> {
    let label = if passphrase.is_some() { "ENCRYPTED PRIVATE KEY" } else { "PRIVATE KEY" };
    let pem = if text.contains("-----") {
        text.into()
    } else {
        format!("-----BEGIN {label}-----\n{text}\n-----END {label}-----")
    };
    PKey::private_key_from_pem_passphrase(pem.as_bytes(), passphrase.map_or("", Secret::reveal).as_bytes())
        .map_err(|_| "holds no private key in PEM, or its passphrase is missing or wrong")
}

fn algorithm(key: &PKey<Private>) -> Option<&'static str> {
    match key.id() {
        Id::RSA => Some("RS256"),
        Id::EC if key.bits() == 256 => Some("ES256"),
        _ => None,
    }
}

/// `header` is an object, and gains the algorithm.
pub(super) fn sign(key: &PKey<Private>, mut header: Value, claims: &Value) -> Result<String, String> {
    (header["alg"], header["typ"]) = (algorithm(key).ok_or("the key is neither RSA nor P-256")?.into(), "JWT".into());
    let signed = format!("{}.{}", encode_part(header.to_string()), encode_part(claims.to_string()));
    let signature = || {
        let der = Signer::new(MessageDigest::sha256(), key)?.sign_oneshot_to_vec(signed.as_bytes())?;
        if key.id() == Id::RSA {
            return Ok::<_, ErrorStack>(der);
        }
        let pair = EcdsaSig::from_der(&der)?;
        Ok([pair.r().to_vec_padded(32)?, pair.s().to_vec_padded(32)?].concat())
    };
    Ok(format!("{signed}.{}", encode_part(signature().map_err(|cause| format!("cannot sign with the key: {cause}"))?)))
}
