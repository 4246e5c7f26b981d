//! What a caller may do.

use axum::http::Method;

use crate::{ApiError, ApiResult};

const PROBES: [&str; 4] = ["/health", "/metrics", "/actuator/health", "/actuator/prometheus"];
/// These change nothing that is stored or copied.
const READER_RESTARTS: [&str; 2] = ["/source-consumer/restart", "/target-consumer/restart"];

/// `tain.rest.access`.
#[derive(Clone, Copy)]
pub enum Access {
    Full,
    /// Reads only, with each value hidden that `holds_secret(key, value)` picks.
    Read {
        holds_secret: fn(&str, &str) -> bool,
    },
    /// Only probes and scrapes.
    None,
}

pub(crate) fn is_probe(route: &str) -> bool {
    PROBES.contains(&route)
}

impl Access {
    pub(crate) fn check(self, method: &Method, route: &str) -> ApiResult<()> {
        let refusal = match self {
            Self::Read { .. } if !method.is_safe() && !READER_RESTARTS.contains(&route) => {
                "This API only reads; set tain.rest.access=full to allow changes"
            }
            Self::None if !is_probe(route) => "This API is off; set tain.rest.access to read or full to open it",
            _ => return Ok(()),
        };
        Err(ApiError::Forbidden(refusal.to_owned()))
    }
}
