//! Reads one Secret or ConfigMap as the pod's service account. Strimzi grants only `get`, so nothing is listed or watched.
//!
//! Every read asks the API, so that a restart takes a rotated secret. While the API is down, what it last said stands:
//! an outage of the control plane must not stop a mirror.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::{Certificate, Client, RequestBuilder, StatusCode};
use serde::Deserialize;
use tain_rest_api::{ClientTls, root_cause};
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use super::LookupError;
use crate::settings::text;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long the API is left alone once it has failed, so that a config of many references waits only once.
const PAUSE_AFTER_OUTAGE: Duration = Duration::from_secs(10);
/// An object holds at most 1 MiB, which base64 and `kubectl apply`'s copy of it make larger.
const MAX_REPLY_BYTES: usize = 8 << 20;

static IS_OFFLINE: AtomicBool = AtomicBool::new(false);
static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Secret,
    ConfigMap,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Object {
    pub kind: Kind,
    /// `None` is the pod's own.
    pub namespace: Option<String>,
    pub name: String,
}

pub(super) type Data = Arc<BTreeMap<String, String>>;

#[derive(Default)]
struct State {
    /// With the authorities that it trusts, which Kubernetes may replace.
    client: Option<(String, Client)>,
    last_read: BTreeMap<Object, Data>,
    /// When the API last failed, and why.
    outage: Option<(Instant, String)>,
}

/// From now on, references to Kubernetes stay as they are.
pub fn stay_offline() {
    IS_OFFLINE.store(true, Ordering::Relaxed);
}

/// `None` for a process that stays offline.
pub(super) fn read(object: &Object) -> Result<Option<Data>, LookupError> {
    if IS_OFFLINE.load(Ordering::Relaxed) {
        return Ok(None);
    }
    let recent_outage = state().outage.clone().filter(|(at, _)| at.elapsed() < PAUSE_AFTER_OUTAGE);
    let outcome = match recent_outage {
        Some((_, cause)) => Err(LookupError::Unavailable(cause)),
        None => {
            let outcome = ask(object);
            state().note(object, &outcome);
            outcome
        }
    };
    let in_context = |cause| format!("cannot read {object}: {cause}");
    outcome.map(Some).or_else(|error| match error {
        LookupError::Refused(cause) => Err(LookupError::Refused(in_context(cause))),
        LookupError::Unavailable(cause) => {
            state().last_read.get(object).cloned().map(Some).ok_or_else(|| LookupError::Unavailable(in_context(cause)))
        }
    })
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    fn note(&mut self, object: &Object, outcome: &Result<Data, LookupError>) {
        let was_down = self.outage.take().is_some();
        match outcome {
            Ok(data) => drop(self.last_read.insert(object.clone(), data.clone())),
            Err(LookupError::Refused(_)) => drop(self.last_read.remove(object)),
            Err(LookupError::Unavailable(cause)) => self.outage = Some((Instant::now(), cause.clone())),
        }
        match &self.outage {
            Some((_, cause)) if !was_down && !self.last_read.is_empty() => {
                tracing::warn!("{cause}; until it is back, Secrets and ConfigMaps keep the values that were last read");
            }
            None if was_down => tracing::info!("the Kubernetes API answers again"),
            _ => {}
        }
    }

    /// As for calls between workers, it uses no proxy and follows no redirect.
    fn client(&mut self, authorities: String) -> Result<Client, String> {
        if let Some((_, client)) = self.client.as_ref().filter(|(trusted, _)| *trusted == authorities) {
            return Ok(client.clone());
        }
        let certificates = Certificate::from_pem_bundle(authorities.as_bytes()).ok().filter(|found| !found.is_empty());
        let certificates = certificates.ok_or_else(|| format!("{SERVICE_ACCOUNT}/ca.crt holds no certificate"))?;
        let builder = ClientTls { authorities: certificates, ..ClientTls::default() }.http_client_builder();
        let client = builder.timeout(TIMEOUT).build().map_err(|error| root_cause(&error))?;
        self.client = Some((authorities, client.clone()));
        Ok(client)
    }
}

fn ask(object: &Object) -> Result<Data, LookupError> {
    let (status, body) = wait_for(fetch(request(object)?))??;
    interpret(object.kind, status, &body)
}

/// The files are read each time, since the token expires and is replaced.
fn request(object: &Object) -> Result<RequestBuilder, String> {
    let [Ok(host), Ok(port)] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"].map(std::env::var) else {
        return Err("this is no pod: KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set".to_owned());
    };
    let mounted = |name| {
        let path = Path::new(SERVICE_ACCOUNT).join(name);
        let remedy = "the pod needs automountServiceAccountToken";
        text::read(&path)
            .map(|text| text.trim().to_owned())
            .map_err(|error| format!("{}: {error}; {remedy}", path.display()))
    };
    let namespace = object.namespace.clone().map_or_else(|| mounted("namespace"), Ok)?;
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let url = format!("https://{host}:{port}/api/v1/namespaces/{namespace}/{}/{}", object.kind.resource(), object.name);
    let (authorities, token) = (mounted("ca.crt")?, mounted("token")?);
    Ok(state().client(authorities)?.get(url).bearer_auth(token))
}

async fn fetch(request: RequestBuilder) -> Result<(StatusCode, Vec<u8>), LookupError> {
    let failed = |error: reqwest::Error| match root_cause(&error) {
        cause if error.is_builder() || cause.contains("certificate") => {
            LookupError::Refused(format!("cannot call the Kubernetes API: {cause}"))
        }
        cause => LookupError::Unavailable(format!("the Kubernetes API does not answer: {cause}")),
    };
    let (mut response, mut body) = (request.send().await.map_err(failed)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(format!("the reply is larger than the limit of {} MiB", MAX_REPLY_BYTES >> 20).into());
        }
    }
    Ok((response.status(), body))
}

/// Configs are resolved by code that cannot await, on any thread. So the call runs on a thread of its own, and the
/// caller's runtime moves its other tasks away meanwhile.
fn wait_for<T: Send + 'static>(call: impl Future<Output = T> + Send + 'static) -> Result<T, String> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("kubernetes").enable_all().build());
    let runtime = RUNTIME.as_ref().map_err(|error| format!("cannot start a thread: {error}"))?;
    let (sender, outcome) = mpsc::channel();
    runtime.spawn(async move { sender.send(call.await).ok() });
    let outcome = match Handle::try_current().map(|caller| caller.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(|| outcome.recv()),
        _ => outcome.recv(),
    };
    outcome.map_err(|_| "the call was cut short".to_owned())
}

/// No error quotes the body, or a parser's view of it.
fn interpret(kind: Kind, status: StatusCode, body: &[u8]) -> Result<Data, LookupError> {
    #[derive(Deserialize)]
    struct Reply {
        data: Option<BTreeMap<String, String>>,
    }
    let refusal = match status {
        StatusCode::OK => None,
        StatusCode::NOT_FOUND => Some("it does not exist".to_owned()),
        StatusCode::FORBIDDEN => {
            Some("the pod's service account may not read it; grant get on it with a Role".to_owned())
        }
        StatusCode::UNAUTHORIZED => {
            Some("the Kubernetes API refuses the token of the pod's service account".to_owned())
        }
        _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            return Err(LookupError::Unavailable(format!("the Kubernetes API answers {status}")));
        }
        _ => Some(format!("the Kubernetes API answers {status}")),
    };
    refusal.map_or(Ok(()), Err)?;
    let reply: Reply = serde_json::from_slice(body).map_err(|_| format!("the reply is not a {kind}"))?;
    let mut data = reply.data.unwrap_or_default();
    for (key, value) in data.iter_mut().filter(|_| kind == Kind::Secret) {
        let bytes = BASE64_STANDARD.decode(&*value).map_err(|_| format!("the value of {key} is not base64"))?;
        // A Secret often has a binary store beside the keys that are wanted.
        *value = String::from_utf8_lossy(&bytes).into_owned();
    }
    Ok(Arc::new(data))
}

impl Kind {
    fn resource(self) -> &'static str {
        match self {
            Self::Secret => "secrets",
            Self::ConfigMap => "configmaps",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { kind, namespace: Some(namespace), name } => write!(f, "the {kind} {namespace}/{name}"),
            Self { kind, namespace: None, name } => write!(f, "the {kind} {name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(status: u16, body: &str) -> Result<Data, LookupError> {
        interpret(Kind::Secret, StatusCode::from_u16(status).unwrap(), body.as_bytes())
    }

    #[test]
    fn a_bad_reply_is_named_and_never_quoted() {
        for (status, body, is_outage) in [
            (200, r#"{"data": "hunter2"}"#, false),
            (200, r#"{"data": {"password": "hunter2!"}}"#, false),
            (302, "hunter2", false),
            (401, "hunter2", false),
            (429, "hunter2", true),
            (503, "hunter2", true),
        ] {
            let error = secret(status, body).unwrap_err();
            assert_eq!(matches!(error, LookupError::Unavailable(_)), is_outage, "{error}");
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn what_was_read_outlasts_an_outage_but_not_a_refusal() {
        let (mut state, object) = (State::default(), Object { kind: Kind::Secret, namespace: None, name: "a".into() });
        state.note(&object, &secret(200, r#"{"data": {"user": "YW5u"}}"#));
        state.note(&object, &secret(500, ""));
        assert!(state.last_read[&object]["user"] == "ann" && state.outage.is_some());
        state.note(&object, &secret(403, ""));
        assert!(state.last_read.is_empty() && state.outage.is_none());
    }
}
