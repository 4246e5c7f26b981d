//! A request's path and query, read as Connect reads them and refused in Connect's JSON.

use std::sync::Arc;

use axum::extract::path::ErrorKind;
use axum::extract::rejection::PathRejection;
use axum::extract::{self, FromRequestParts};
use axum::http::Uri;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::{Api, Monitored};
use crate::{ApiError, ApiResult, Monitoring};

impl<S: Sync> FromRequestParts<S> for Api {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        parts.extensions.get().cloned().ok_or_else(|| ApiError::Internal("The request addresses no worker".into()))
    }
}

impl<S: Sync> FromRequestParts<S> for Monitored {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        if let Some(exporter) = parts.extensions.get::<Self>() {
            return Ok(exporter.clone());
        }
        let Api { site, addressee } = Api::from_request_parts(parts, state).await?;
        let addressed: Arc<dyn Monitoring> = addressee.worker;
        let scraped = match site.mount.flows() {
            flows @ [_, ..] if addressee.at_root => flows.iter().map(|flow| flow.worker.clone() as _).collect(),
            _ => vec![addressed.clone()],
        };
        Ok(Self { addressed, scraped })
    }
}

/// The path's parameters, percent-decoded.
pub struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        match extract::Path::from_request_parts(parts, state).await {
            Ok(extract::Path(parameters)) => Ok(Self(parameters)),
            Err(PathRejection::FailedToDeserializePathParams(error))
                if matches!(error.kind(), ErrorKind::InvalidUtf8InPathParam { .. }) =>
            {
                Err(ApiError::BadRequest("The path is not percent-encoded UTF-8".into()))
            }
            // Such as a task id that is no number.
            Err(_) => Err(ApiError::no_such_route()),
        }
    }
}

/// The query's parameters. A name may repeat, and an unknown one is ignored.
pub struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub fn of(uri: &Uri) -> ApiResult<Self> {
        match extract::Query::try_from_uri(uri) {
            Ok(extract::Query(pairs)) => Ok(Self(pairs)),
            Err(rejection) => Err(ApiError::BadRequest(rejection.body_text())),
        }
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// For a route of Tain's own, where a misspelt name would answer another question.
    pub fn allow_only(&self, names: &[&str]) -> ApiResult<()> {
        match self.0.iter().find(|(name, _)| !names.contains(&name.as_str())) {
            Some((name, _)) => {
                Err(ApiError::BadRequest(format!("Unknown parameter '{name}'; use {}", names.join(", "))))
            }
            None => Ok(()),
        }
    }

    /// Whether the parameter is given as `value`, in any case.
    pub fn is(&self, name: &str, value: &str) -> bool {
        self.all(name).next().is_some_and(|given| given.eq_ignore_ascii_case(value))
    }

    /// As in Java, every text but `true` is false.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.all(name).next().map(|_| self.is(name, "true"))
    }
}

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        Self::of(&parts.uri)
    }
}
