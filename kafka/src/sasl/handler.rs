//! Tells by the Java classes in the settings whose rules a token is fetched by.

use crate::settings::definition::Setting;
use crate::settings::{Parsed, Values, connection_keys as keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handler {
    Kafka,
    Strimzi,
    Entra,
    Google,
    Aws,
}

/// In the order of the choices of [`keys::TOKEN_SOURCE`].
const ALL: [Handler; 5] = [Handler::Kafka, Handler::Strimzi, Handler::Entra, Handler::Google, Handler::Aws];

const BY_SIMPLE_NAME: [(&str, Handler); 10] = [
    ("OAuthBearerLoginCallbackHandler", Handler::Kafka),
    ("OAuthBearerSaslClientCallbackHandler", Handler::Kafka),
    ("SaslClientCallbackHandler", Handler::Kafka),
    ("JaasClientOauthLoginCallbackHandler", Handler::Strimzi),
    ("AzureAuthenticateCallbackHandler", Handler::Entra),
    ("AzureManagedIdentityCallbackHandler", Handler::Entra),
    // Microsoft's sample, which users copy.
    ("CustomAuthenticateCallbackHandler", Handler::Entra),
    ("GcpLoginCallbackHandler", Handler::Google),
    ("IAMClientCallbackHandler", Handler::Aws),
    ("IAMOAuthBearerLoginCallbackHandler", Handler::Aws),
];

impl Handler {
    pub fn of(values: Values) -> Parsed<Self> {
        values.find(&keys::LOGIN_CLASS)?;
        values.find(&keys::JWT_RETRIEVER)?;
        if let Some(chosen) = values.choice(&keys::TOKEN_SOURCE, &ALL)? {
            return Ok(chosen);
        }
        let (login, client) = (Self::named(values, &keys::LOGIN_HANDLER)?, Self::named(values, &keys::CLIENT_HANDLER)?);
        Ok(login.or(client).unwrap_or(Self::Kafka))
    }

    fn named(values: Values, key: &Setting<String>) -> Parsed<Option<Self>> {
        let Some(class) = values.text(key) else { return Ok(None) };
        // Its simple name is that of Kafka's own.
        if class.starts_with("io.spoud.oauth.azure.") {
            return Ok(Some(Self::Entra));
        }
        let found = BY_SIMPLE_NAME.iter().find(|(name, _)| class.rsplit('.').next() == Some(name));
        let sources = keys::TOKEN_SOURCE.definition.choices.join(", ");
        let reason = format!(
            "Java classes cannot be loaded, and this one is not built in. If it only fetches a token, set {} to one of {sources}",
            keys::TOKEN_SOURCE.key()
        );
        found.map(|(_, handler)| Some(*handler)).ok_or_else(|| values.error(key, reason))
    }
}
