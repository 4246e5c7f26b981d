//! A small blocking HTTP client for a worker's REST API.

use std::sync::LazyLock;
use std::{fmt, fs};

use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, Identity, Method};
use serde_json::Value;

use crate::DEADLINE;
use crate::client::block_on;

/// Sends requests to one server. Paths start with `/` and are sent as they are.
#[derive(Clone, Debug)]
pub struct Http {
    base_url: String,
    client: Client,
    login: Option<(String, String)>,
}

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub bytes: Vec<u8>,
}

impl Http {
    pub fn new(base_url: impl Into<String>) -> Self {
        static CLIENT: LazyLock<Client> = LazyLock::new(|| builder().build().expect("build a client"));
        Self { base_url: base_url.into(), client: CLIENT.clone(), login: None }
    }

    /// Trusts only the PEM file `authority`. `identity` is a PEM file with a PKCS#8 key and then its chain.
    pub fn with_tls(self, authority: &str, identity: Option<&str>) -> Self {
        let read = |path| fs::read(path).expect("read a PEM file");
        let mut builder =
            builder().tls_certs_only(Certificate::from_pem_bundle(&read(authority)).expect("an authority"));
        if let Some(pem) = identity.map(read) {
            builder = builder.identity(Identity::from_pkcs8_pem(&pem, &pem).expect("a key and its chain"));
        }
        Self { client: builder.build().expect("build a client"), ..self }
    }

    /// Uses basic authentication.
    pub fn with_login(self, user: &str, password: &str) -> Self {
        Self { login: Some((user.to_owned(), password.to_owned())), ..self }
    }

    pub fn url(&self) -> &str {
        &self.base_url
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, None)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.send("POST", path, Some(body))
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Reply {
        self.send("PUT", path, Some(body))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, None)
    }

    /// Any method, with or without a JSON body. Panics if no reply comes.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
        let body = body.map(Value::to_string).unwrap_or_default();
        match self.try_send(method, path, &[("Content-Type", "application/json")], body) {
            Ok(reply) => reply,
            Err(error) => panic!("{method} {path} got no reply: {error:?}"),
        }
    }

    /// Sends exactly these headers and bytes, to a server that may be down.
    pub fn try_send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Vec<u8>>,
    ) -> reqwest::Result<Reply> {
        let method = Method::from_bytes(method.as_bytes()).expect("an HTTP method");
        let mut bare = self.client.request(method, format!("{}{path}", self.base_url)).body(body.into());
        if let Some((user, password)) = &self.login {
            bare = bare.basic_auth(user, Some(password));
        }
        let request = headers.iter().fold(bare, |request, (name, value)| request.header(*name, *value));
        block_on(async {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let bytes = response.bytes().await?.to_vec();
            Ok(Reply { status, headers, text: String::from_utf8_lossy(&bytes).into_owned(), bytes })
        })
    }

    /// The JSON at `path`, if the server is up and answers 200. Made for `wait_for`.
    pub fn poll(&self, path: &str) -> Option<Value> {
        self.try_send("GET", path, &[], "").ok().filter(|reply| reply.status == 200).map(|reply| reply.json())
    }
}

/// Idle connections are not kept, because their server may be restarted. A redirect is a reply like any other.
fn builder() -> ClientBuilder {
    Client::builder().no_proxy().redirect(Policy::none()).pool_max_idle_per_host(0).timeout(DEADLINE)
}

impl fmt::Debug for Reply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {:?} {}", self.status, self.headers, self.text)
    }
}

impl Reply {
    /// The body, which must be JSON. An empty one is null.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.text) {
            Ok(json) => json,
            Err(_) if self.text.is_empty() => Value::Null,
            Err(error) => panic!("the reply ({}) is not JSON: {error}: {}", self.status, self.text),
        }
    }

    /// The JSON of a reply that must have this status.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "the reply was: {}", self.text);
        self.json()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
