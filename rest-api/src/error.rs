//! Why a request fails, and the status and body that Connect gives for it.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::types::{ErrorBody, TaskId};

pub type ApiResult<T> = Result<T, ApiError>;

/// Tools match on fragments of these messages, so the fixed ones keep Connect's key words.
/// Clients retry a 409, which therefore never stands for a lasting fault but "already exists".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    BadRequest(String),
    /// Each entry is one validation error.
    #[error("{}", invalid_config(.0))]
    InvalidConfig(Vec<String>),
    #[error("Failed to find any class that implements Connector and which name matches {class}, available connectors are: {}", available.join(", "))]
    UnknownClass { class: String, available: Vec<String> },
    #[error(
        "Connector {0} must be in the STOPPED state before its offsets can change; \
         call PUT /connectors/{{name}}/stop first"
    )]
    NotStopped(String),
    #[error("Send a known user name and password with basic authentication")]
    Unauthorized,
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("Connector {0} not found")]
    ConnectorNotFound(String),
    /// What pause, resume, stop and restart say in place of [`Self::ConnectorNotFound`].
    #[error("Unknown connector {0}")]
    UnknownConnector(String),
    #[error("Unknown task: {0}")]
    UnknownTask(TaskId),
    #[error("No status found for connector {0}")]
    NoStatus(String),
    #[error("No status found for task {0}")]
    NoTaskStatus(TaskId),
    #[error("HTTP 405 Method Not Allowed")]
    MethodNotAllowed,
    #[error("The request body did not arrive within {seconds} seconds")]
    BodyTooSlow { seconds: u64 },
    #[error("Connector {0} already exists")]
    AlreadyExists(String),
    /// Only another worker, the leader or the owner, can do this, and nothing was changed here.
    /// The routes forward the request to `url`, that worker's advertised URL with no path.
    #[error("Cannot complete request because of a conflicting operation (e.g. worker rebalance)")]
    Elsewhere { url: String },
    /// There is no leader or owner at the moment, or it changed during the request. Safe to retry.
    #[error("Request cannot be completed because a rebalance is expected: {0}")]
    Rebalancing(String),
    /// Another order is at work on the flow, and the text names it.
    #[error("{0}")]
    Conflict(String),
    #[error("The request body is over the limit of {limit} bytes")]
    TooLarge { limit: usize },
    #[error("The request body must be declared as application/json")]
    UnsupportedMediaType,
    #[error("{0}")]
    Internal(String),
    #[error("Request timed out")]
    TimedOut,
    /// The worker has not started, or stands by; the text says why.
    #[error("{0}")]
    Unavailable(String),
}

impl ApiError {
    pub(crate) fn no_such_route() -> Self {
        Self::NotFound("HTTP 404 Not Found".to_owned())
    }

    fn status(&self) -> StatusCode {
        match self {
            Self::BadRequest(_) | Self::InvalidConfig(_) | Self::UnknownClass { .. } | Self::NotStopped(_) => {
                StatusCode::BAD_REQUEST
            }
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_)
            | Self::ConnectorNotFound(_)
            | Self::UnknownConnector(_)
            | Self::UnknownTask(_)
            | Self::NoStatus(_)
            | Self::NoTaskStatus(_) => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::BodyTooSlow { .. } => StatusCode::REQUEST_TIMEOUT,
            Self::AlreadyExists(_) | Self::Elsewhere { .. } | Self::Rebalancing(_) | Self::Conflict(_) => {
                StatusCode::CONFLICT
            }
            Self::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Self::UnsupportedMediaType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::Internal(_) | Self::TimedOut => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.status();
        let mut response =
            (status, Json(ErrorBody { error_code: status.as_u16(), message: self.to_string() })).into_response();
        // The forwarding layer looks for `Elsewhere` here.
        response.extensions_mut().insert(self);
        response
    }
}

fn invalid_config(errors: &[String]) -> String {
    format!(
        "Connector configuration is invalid and contains the following {} error(s):\n{}\n\
         PUT /connector-plugins/{{class}}/config/validate lists them by key",
        errors.len(),
        errors.join("\n")
    )
}
