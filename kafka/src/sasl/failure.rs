//! Why there are no credentials to log in with.

use crate::Error;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// `issuer` follows a cluster's alias, as in "A's token endpoint".
    Unreachable {
        issuer: String,
        cause: String,
    },
    Lasting(String),
}

impl Failure {
    pub fn into_error(self, alias: &str) -> Error {
        match self {
            Self::Unreachable { issuer, cause } => Error::Unreachable { place: format!("{alias}'s {issuer}"), cause },
            Self::Lasting(cause) => Error::Authentication { place: alias.to_owned(), cause },
        }
    }

    /// Says what was being tried.
    pub(super) fn during(self, attempt: &str) -> Self {
        match self {
            Self::Unreachable { issuer, cause } => Self::Unreachable { issuer, cause: format!("{cause}; {attempt}") },
            Self::Lasting(cause) => Self::Lasting(format!("{attempt}: {cause}")),
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unreachable { issuer, cause } => write!(f, "cannot reach the {issuer}: {cause}"),
            Self::Lasting(cause) => f.write_str(cause),
        }
    }
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Lasting(cause)
    }
}

/// Another party's words, made fit for a log. It may have quoted our request.
pub(super) fn quote<'a>(said: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
    let said = secrets.fold(said.to_owned(), |said, secret| {
        let encoded = [super::http::form_encode(secret), super::http::uri_encode(secret)];
        encoded.iter().fold(said.replace(secret, "[hidden]"), |said, secret| said.replace(secret, "[hidden]"))
    });
    said.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).take(400).collect()
}
