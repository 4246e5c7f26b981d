//! PEM text, also with its line breaks lost, as a properties file's continuations leave it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use openssl::pkey::PKey;
use openssl::x509::X509;

use super::stores::{Contents, StoreUse, WRONG_KEY_PASSWORD, with_old_ciphers};

pub(super) const BEGIN: &str = "-----BEGIN ";
const DASHES: &str = "-----";

pub(super) fn open(text: &str, purpose: StoreUse) -> Result<Contents, String> {
    let mut contents = Contents::default();
    for (index, block) in text.split(BEGIN).enumerate().skip(1) {
        let damaged = || format!("PEM block {index} is damaged");
        let (label, rest) = block.split_once(DASHES).ok_or_else(damaged)?;
        let der = || {
            let (body, _) = rest.split_once(DASHES).ok_or_else(damaged)?;
            BASE64_STANDARD.decode(body.split_whitespace().collect::<String>()).map_err(|_| damaged())
        };
        match (label, purpose) {
            ("CERTIFICATE", _) => contents.certificates.push(X509::from_der(&der()?).map_err(|_| damaged())?),
            ("ENCRYPTED PRIVATE KEY", StoreUse::Identity { key_password }) => {
                let der = der()?;
                let key = with_old_ciphers(|| PKey::private_key_from_pkcs8_passphrase(&der, key_password.as_bytes()));
                contents.key.get_or_insert(key.map_err(|_| WRONG_KEY_PASSWORD)?);
            }
            (_, StoreUse::Identity { .. }) if rest.contains("Proc-Type:") => {
                return Err("holds a key in OpenSSL's old encryption; convert it with `openssl pkcs8 -topk8`".into());
            }
            (_, StoreUse::Identity { .. }) if label.ends_with("PRIVATE KEY") => {
                contents.key.get_or_insert(PKey::private_key_from_der(&der()?).map_err(|_| damaged())?);
            }
            _ => {}
        }
    }
    Ok(contents)
}
