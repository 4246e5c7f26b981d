//! Why a connector or a task cannot go on.

use crate::config::ConfigError;

/// Shown as the `trace` of a FAILED status, so it names the cause and the place, and no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self(error.to_string())
    }
}

impl From<tain_kafka::Error> for Failure {
    fn from(error: tain_kafka::Error) -> Self {
        Self(error.to_string())
    }
}
