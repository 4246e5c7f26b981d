//! A typed client for the API's reads, and the HTTP setup for every call to a worker.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Certificate, ClientBuilder, Identity, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;

use crate::limits;
use crate::types::{ClusterView, ErrorBody, ExpandedConnector, FlowInfo, LagReport, Reports};

/// Whom a caller trusts, and who it says it is.
#[derive(Clone, Default)]
pub struct ClientTls {
    /// Empty means the system's authorities.
    pub authorities: Vec<Certificate>,
    pub identity: Option<Identity>,
    pub skip_host_name_check: bool,
}

impl ClientTls {
    /// Calls go straight to the worker, past any proxy in the environment, and follow no redirect,
    /// since they may carry a password.
    pub fn http_client_builder(&self) -> ClientBuilder {
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .connect_timeout(limits::CONNECT)
            // Sooner than the server closes it, or a call could set out on a closing connection.
            .pool_idle_timeout(limits::IDLE / 2)
            .tls_danger_accept_invalid_hostnames(self.skip_host_name_check);
        if !self.authorities.is_empty() {
            builder = builder.tls_certs_only(self.authorities.clone());
        }
        match &self.identity {
            Some(identity) => builder.identity(identity.clone()),
            None => builder,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("no answer from {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("{url} answered {status}: {message}")]
    Refused { url: String, status: StatusCode, message: String },
    #[error("{url} does not answer as a Connect worker does: {cause}")]
    Unintelligible { url: String, cause: serde_json::Error },
}

impl ClientError {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { status: StatusCode::NOT_FOUND, .. })
    }
}

/// Reads one worker's API, or one flow's.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    authorization: Option<HeaderValue>,
    timeout: Duration,
}

impl Client {
    /// `url` appears in errors, so it must not hold a password.
    pub fn new(http: reqwest::Client, url: &str, timeout: Duration) -> Self {
        Self { http, url: url.trim_end_matches('/').to_owned(), authorization: None, timeout }
    }

    /// Sends this `Authorization` header with every request.
    pub fn authorized(self, authorization: Option<HeaderValue>) -> Self {
        Self { authorization, ..self }
    }

    /// Whether the URL names one flow of a dedicated process.
    pub fn is_at(&self, flow: &FlowInfo) -> bool {
        self.url.ends_with(&flow.path)
    }

    /// A client for one flow of the same process.
    pub fn flow(&self, flow: &FlowInfo) -> Self {
        let path = if self.is_at(flow) { "" } else { &flow.path };
        Self { url: format!("{}{path}", self.url), ..self.clone() }
    }

    /// Empty for a Connect worker.
    pub async fn flows(&self) -> Result<Vec<FlowInfo>, ClientError> {
        self.get("/tain/v1/flows").await
    }

    pub async fn cluster(&self) -> Result<ClusterView, ClientError> {
        self.get("/tain/v1/cluster").await
    }

    pub async fn connector_names(&self) -> Result<Vec<String>, ClientError> {
        self.get("/connectors").await
    }

    /// Every connector that has a status, by name.
    pub async fn statuses(&self) -> Result<BTreeMap<String, ExpandedConnector>, ClientError> {
        self.get("/connectors?expand=status").await
    }

    /// The reports of every instance in the cluster.
    pub async fn reports(&self) -> Result<Reports, ClientError> {
        self.get("/tain/v1/connectors").await
    }

    pub async fn lag(&self) -> Result<LagReport, ClientError> {
        self.get("/tain/v1/lag").await
    }

    async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T, ClientError> {
        let url = format!("{}{route}", self.url);
        let mut request = self.http.get(&url).timeout(self.timeout);
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let unreachable = |cause| ClientError::Unreachable { url: self.url.clone(), cause };
        let response = request.send().await.map_err(|error| unreachable(root_cause(&error)))?;
        let status = response.status();
        let body = read_body(response).await.map_err(unreachable)?;
        interpret(url, status, &body)
    }
}

/// The value in a worker's answer, or its refusal.
pub(crate) fn interpret<T: DeserializeOwned>(url: String, status: StatusCode, body: &[u8]) -> Result<T, ClientError> {
    if !status.is_success() {
        let message = serde_json::from_slice::<ErrorBody>(body)
            .map_or_else(|_| "the body is not a Connect error".to_owned(), |error| error.message);
        return Err(ClientError::Refused { url, status, message });
    }
    serde_json::from_slice(body).map_err(|cause| ClientError::Unintelligible { url, cause })
}

async fn read_body(mut response: Response) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| root_cause(&error))? {
        if body.len() + chunk.len() > limits::RESPONSE_BYTES {
            return Err(format!("the answer is over the limit of {} bytes", limits::RESPONSE_BYTES));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The outer layers of an HTTP error say only that a request failed.
pub fn root_cause(error: &reqwest::Error) -> String {
    let mut cause: &dyn Error = error;
    // OpenSSL's outermost error has the reason that a certificate was refused; its sources do not.
    while let Some(source) = cause.source().filter(|_| !cause.to_string().contains("certificate")) {
        cause = source;
    }
    cause.to_string()
}
