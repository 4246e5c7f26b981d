//! Keeps secrets out of errors, even under a wrong key.

use tain_connector::config::{ConfigError, Fault};
use tain_kafka::settings::is_secret;

/// What is shown in place of a secret.
pub const HIDDEN: &str = "[hidden]";

/// Also catches a login or a key that a stray backslash or a wrong name has put under another key.
pub fn holds_secret(key: &str, value: &str) -> bool {
    let value = value.to_ascii_lowercase().replace(' ', "");
    let signs = ["password=", "secret=", "jaas.config=", "privatekey--"];
    is_secret(key) || signs.iter().any(|sign| value.contains(sign)) || has_url_with_credentials(&value)
}

/// Any other line may be part of a secret that has lost the line above it, so not even its key is shown.
pub fn looks_like_a_setting(key: &str, value: &str) -> bool {
    let has_value = !value.trim_start_matches('=').is_empty();
    let is_name = key.chars().all(|c| c.is_alphanumeric() || "._->→".contains(c));
    is_name && (key.contains('.') || has_value && key.starts_with(char::is_alphabetic))
}

/// An address may carry a password before its host, and a URL a key in its query.
fn has_url_with_credentials(value: &str) -> bool {
    value.split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']))
        || value.split_once(':').is_some_and(|(_, rest)| rest.contains('@'))
}

/// `error` without `value`. A reason that quotes a part of it, such as one entry of a list, goes too.
pub fn concealed(mut error: ConfigError, value: &str) -> ConfigError {
    let mut parts = value.split(|c: char| c == ',' || c.is_whitespace()).filter(|part| !part.is_empty());
    if let Fault::Invalid { reason, .. } = &mut error.fault
        && parts.any(|part| reason.contains(part))
    {
        *reason = "the value is not valid for this key, and may be a secret".to_owned();
    }
    error.hidden()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_key_of_a_secret_is_still_one() {
        let secrets =
            ["A.ssl.keystore.pasword", "ssl.key.psasword", "sasl.jass.config", "client.secert", "SSL_KEY_PASSORD"];
        assert_eq!(secrets.map(is_secret), [true; 5]);
        let others = ["ssl.keystore.location", "replication.policy.class", "security.protocol", "tasks.max"];
        assert_eq!(others.map(is_secret), [false; 4]);
    }

    #[test]
    fn a_password_before_a_host_is_a_secret() {
        let values = ["user:pw@host:9092", "a:1, user:pw@b:2", "https://token@host", "host:9092"];
        assert_eq!(values.map(|value| holds_secret("A.bootstrap.servers", value)), [true, true, true, false]);
    }
}
