//! A typed client for the API's reads and orders, and the HTTP setup for every call to a worker.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Certificate, ClientBuilder, Identity, RequestBuilder, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::limits;
use crate::mount::segment;
use crate::types::{
    ClusterView, ErrorBody, ExpandedConnector, FlowInfo, LagReport, OffsetsQuery, Order, OrderList, OrderRequest,
    ReadyAnswer, ReadyQuery, Reports,
};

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

    pub fn is_bad_request(&self) -> bool {
        matches!(self, Self::Refused { status: StatusCode::BAD_REQUEST, .. })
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

    /// Of every flow, or of `flow`.
    pub async fn ready(&self, flow: Option<&str>, query: &ReadyQuery) -> Result<ReadyAnswer, ClientError> {
        let groups = query.groups.iter().map(|group| ("groups", &**group));
        let topics = query.topics.iter().map(|topic| ("topics", &**topic));
        let single = [flow.map(|flow| ("flow", flow)), query.max_age.as_deref().map(|age| ("max_age", age))];
        self.ask("/tain/v1/ready", &Vec::from_iter(groups.chain(topics).chain(single.into_iter().flatten()))).await
    }

    pub async fn translate(&self, flow: &str, group: &str, ignore_local: bool) -> Result<Value, ClientError> {
        self.ask("/tain/v1/translate", &[("flow", flow), ("group", group), ("ignore_local", &ignore_local.to_string())])
            .await
    }

    pub async fn translate_offsets(&self, flow: &str, query: &OffsetsQuery) -> Result<Value, ClientError> {
        let ignore_local = query.ignore_local.to_string();
        let mut parameters = vec![("flow", flow), ("offsets", &query.text), ("ignore_local", &ignore_local)];
        parameters.extend(query.from.as_deref().map(|from| ("from", from)));
        self.ask("/tain/v1/offsets", &parameters).await
    }

    pub async fn orders(&self) -> Result<OrderList, ClientError> {
        self.get("/tain/v1/orders").await
    }

    pub async fn order(&self, id: &str) -> Result<Order, ClientError> {
        self.get(&format!("/tain/v1/orders/{}", segment(id))).await
    }

    /// Gives the order once it has ended, or after a moment.
    pub async fn submit(&self, request: &OrderRequest) -> Result<Order, ClientError> {
        let url = format!("{}/tain/v1/{}", self.url, request.command());
        let (status, body) =
            self.send(self.http.post(&url).query(&[("wait", 1)]).json(request).timeout(limits::REQUEST)).await?;
        interpret(url, if status == StatusCode::UNPROCESSABLE_ENTITY { StatusCode::OK } else { status }, &body)
    }

    /// For an answer that the worker has to get from the clusters.
    async fn ask<T: DeserializeOwned>(&self, route: &str, query: &[(&str, &str)]) -> Result<T, ClientError> {
        let url = format!("{}{route}", self.url);
        let (status, body) = self.send(self.http.get(&url).query(query).timeout(limits::REQUEST)).await?;
        interpret(url, status, &body)
    }

    async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T, ClientError> {
        let url = format!("{}{route}", self.url);
        let (status, body) = self.send(self.http.get(&url).timeout(self.timeout)).await?;
        interpret(url, status, &body)
    }

    async fn send(&self, mut request: RequestBuilder) -> Result<(StatusCode, Vec<u8>), ClientError> {
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let unreachable = |cause| ClientError::Unreachable { url: self.url.clone(), cause };
        let response = request.send().await.map_err(|error| unreachable(root_cause(&error)))?;
        Ok((response.status(), read_body(response).await.map_err(unreachable)?))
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
