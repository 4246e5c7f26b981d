//! One call to a registry: paced, bounded in time and size, and tried again where that may help.

use std::error::Error as _;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Method, Proxy, StatusCode};
use serde_json::Value;
use tain_kafka::settings::Backoff;
use tokio::time::{sleep, sleep_until};

use super::error::RegistryError;
use super::keys::{Login, RegistrySettings};
use super::pace::Pace;
use crate::schemas::per_process::PerProcess;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// Confluent takes schemas of up to 1 MB. A page that is larger than this is asked for again with fewer rows.
const LARGEST_REPLY_MIB: usize = 16;
const ATTEMPTS: u32 = 4;
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(2) };
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// For reads and for writes.
type Paces = Mutex<[Pace; 2]>;

pub(super) struct Http {
    pub settings: Arc<RegistrySettings>,
    /// Made anew after a failure, so that stores which were replaced are read again.
    client: Mutex<Option<Client>>,
    /// Picks the URL.
    failures: AtomicUsize,
    paces: Arc<Paces>,
    pub is_paced: bool,
    pub requests: AtomicU64,
}

/// A call's path follows the registry's URL, unless it has a `root` to put in place of that URL's end.
pub(super) struct Call<'a> {
    pub method: Method,
    pub path: &'a str,
    pub body: Option<&'a Value>,
    pub root: Option<&'static str>,
}

struct Reply {
    status: StatusCode,
    retry_after: Option<Duration>,
    /// `None` past the limit.
    body: Option<Vec<u8>>,
}

impl Http {
    pub fn new(settings: Arc<RegistrySettings>) -> Self {
        static PACES: PerProcess<(Vec<String>, u32), Paces> = PerProcess::empty();
        let rate = settings.requests_per_second;
        let paces =
            PACES.get((settings.urls.clone(), rate), || [(); 2].map(|()| Pace::new(rate, Instant::now())).into());
        let (client, failures, requests) = Default::default();
        Self { settings, client, failures, paces, is_paced: true, requests }
    }

    /// The body of a reply that says 2xx. Every call that we make may be repeated.
    pub async fn send(&self, call: &Call<'_>) -> Result<Vec<u8>, RegistryError> {
        let (deadline, pace) = (Instant::now() + self.settings.timeout, usize::from(call.method != Method::GET));
        let (mut attempts, mut cause) = (0, "it has asked for a pause with 429 Too Many Requests".to_owned());
        while attempts < ATTEMPTS {
            if self.is_paced || attempts > 0 {
                let Some(turn) = lock(&self.paces)[pace].take_turn(Instant::now(), deadline) else { break };
                sleep_until(turn.into()).await;
            }
            let (authorization, secrets) = self.credentials().await?;
            attempts += 1;
            let url = &self.settings.urls[self.failures.load(Ordering::Relaxed) % self.settings.urls.len()];
            match self.exchange(self.client()?, url, call, authorization, deadline).await {
                Ok(reply) if reply.status == StatusCode::TOO_MANY_REQUESTS => {
                    let pause = reply.retry_after.unwrap_or(RETRY.longest).clamp(RETRY.first, LONGEST_RETRY_AFTER);
                    lock(&self.paces)[pace].pause_until(Instant::now() + pause);
                    (attempts, cause) = (1, format!("{url} says {}", reply.status));
                    continue;
                }
                Ok(reply) if reply.status.is_server_error() && reply.status != StatusCode::NOT_IMPLEMENTED => {
                    cause = format!("{url} says {}: {}", reply.status, reply.complaint(&secrets).1);
                }
                Ok(reply) => return self.judge(call, reply, &secrets),
                Err(error) => {
                    lock(&self.client).take();
                    cause = format!("{url}: {}", root_cause(error));
                }
            }
            self.failures.fetch_add(1, Ordering::Relaxed);
            let pause = RETRY.after(attempts);
            if attempts == ATTEMPTS || Instant::now() + pause >= deadline {
                break;
            }
            sleep(pause).await;
        }
        Err(RegistryError::Unavailable { registry: self.settings.name.clone(), cause })
    }

    async fn exchange(
        &self,
        client: Client,
        url: &str,
        call: &Call<'_>,
        authorization: Option<String>,
        deadline: Instant,
    ) -> reqwest::Result<Reply> {
        let url = call.root.and_then(|root| url.split_once(root)).map_or(url, |(start, _)| start);
        let mut request = client
            .request(call.method.clone(), format!("{url}{}", call.path))
            .timeout(deadline.saturating_duration_since(Instant::now()))
            .headers(self.settings.headers.clone())
            .header(ACCEPT, format!("{MEDIA_TYPE}, application/json"))
            // Without it, Confluent leaves out the fields that its older clients would choke on, such as `deleted`.
            .header("confluent-accept-unknown-properties", "true");
        if let Some(authorization) = authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        if let Some(body) = call.body {
            request = request.header(CONTENT_TYPE, MEDIA_TYPE).body(body.to_string());
        }
        self.requests.fetch_add(1, Ordering::Relaxed);
        let mut response = request.send().await?;
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let mut reply = Reply { status: response.status(), retry_after: seconds.map(Duration::from_secs), body: None };
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > LARGEST_REPLY_MIB << 20 {
                return Ok(reply);
            }
            body.extend_from_slice(&chunk);
        }
        reply.body = Some(body);
        Ok(reply)
    }

    fn judge(&self, call: &Call<'_>, reply: Reply, secrets: &[String]) -> Result<Vec<u8>, RegistryError> {
        let (registry, status) = (self.settings.name.clone(), reply.status);
        let call = format!("{} {}", call.method, call.path.split('?').next().unwrap_or_default());
        if status.is_success() {
            return reply.body.ok_or(RegistryError::TooLarge { registry, call, limit_mib: LARGEST_REPLY_MIB });
        }
        let (code, message) = reply.complaint(secrets);
        if status != StatusCode::UNAUTHORIZED {
            return Err(RegistryError::Refused { registry, call, status: status.as_u16(), code, message });
        }
        if let Login::OAuth(tokens) = &self.settings.login {
            tokens.forget();
        }
        Err(RegistryError::Login { registry, cause: message })
    }

    /// The `Authorization` header, and what to hide in a reply that quotes it.
    async fn credentials(&self) -> Result<(Option<String>, Vec<String>), RegistryError> {
        let registry = || self.settings.name.clone();
        match &self.settings.login {
            Login::None => Ok((None, Vec::new())),
            Login::Fixed { header, secrets } => Ok((Some(header.clone()), secrets.clone())),
            Login::OAuth(tokens) => match tokens.current(&self.settings.name).await {
                Ok(token) => Ok((Some(format!("Bearer {token}")), vec![token])),
                Err(tain_kafka::Error::Authentication { cause, .. }) => {
                    Err(RegistryError::Login { registry: registry(), cause })
                }
                Err(error) => Err(RegistryError::Unavailable { registry: registry(), cause: error.to_string() }),
            },
        }
    }

    fn client(&self) -> Result<Client, RegistryError> {
        let mut client = lock(&self.client);
        if let Some(client) = &*client {
            return Ok(client.clone());
        }
        let RegistrySettings { name, tls, proxy, connect_timeout, .. } = &*self.settings;
        let unusable =
            |cause| RegistryError::Unusable { registry: name.clone(), fault: format!("cannot be called: {cause}") };
        // A redirect would take the credentials elsewhere.
        let mut builder =
            Client::builder().connect_timeout(*connect_timeout).redirect(reqwest::redirect::Policy::none()).no_proxy();
        if let Some(proxy) = proxy {
            builder = builder.proxy(Proxy::all(proxy.clone()).map_err(root_cause).map_err(unusable)?);
        }
        let builder = tls.configure_http(builder).map_err(|error| unusable(format!("schema.registry.{error}")))?;
        Ok(client.insert(builder.build().map_err(root_cause).map_err(unusable)?).clone())
    }
}

impl Reply {
    /// Its error code, and its words made fit for a log.
    fn complaint(&self, secrets: &[String]) -> (i64, String) {
        let body: Value = serde_json::from_slice(self.body.as_deref().unwrap_or_default()).unwrap_or_default();
        let said = body["message"].as_str().or(self.status.canonical_reason()).unwrap_or_default().to_owned();
        let said = secrets.iter().filter(|it| !it.is_empty()).fold(said, |said, it| said.replace(it, "[hidden]"));
        let said = said.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).take(300).collect();
        (body["error_code"].as_i64().unwrap_or_default(), said)
    }
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    root.map_or_else(|| error.to_string(), ToString::to_string)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
