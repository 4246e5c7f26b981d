//! A connection's life: the greeting and the login, then callers' requests until something breaks.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::ops::RangeInclusive;
use std::pin::pin;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use foldhash::fast::RandomState;
use futures::FutureExt;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use kafka_protocol::protocol::Decodable;
use tokio::sync::{mpsc, oneshot};
use tokio::task::unconstrained;
use tokio::time::Instant;

use super::pipeline::{self, Outgoing, Sender};
use super::socket::Attention;
use super::transport::{Dialer, Stream, host_of};
use super::{Departure, Request, decode};
use crate::{Error, Result, tls};

/// What a connection's handles and its task both know.
#[derive(Debug)]
pub(super) struct Peer {
    pub place: String,
    /// As it was dialled.
    pub host: String,
    pub dialer: Arc<Dialer>,
    pub attention: Arc<Attention>,
    pub versions: OnceLock<HashMap<i16, RangeInclusive<i16>, RandomState>>,
    /// How many requests the greeting took.
    greetings: AtomicI32,
}

impl Peer {
    pub fn new(place: String, address: &str, dialer: Arc<Dialer>) -> Self {
        let (attention, versions) = Default::default();
        Self { place, host: host_of(address).into(), dialer, attention, versions, greetings: AtomicI32::new(1) }
    }

    pub fn newest(&self, key: i16) -> Option<i16> {
        Some(*self.versions.get()?.get(&key)?.end())
    }

    pub fn version(&self, key: ApiKey, ours: RangeInclusive<i16>) -> Result<i16> {
        let theirs = self.versions.get().and_then(|versions| versions.get(&(key as i16)));
        let newest = theirs.and_then(|theirs| ours.clone().rfind(|version| theirs.contains(version)));
        newest.ok_or_else(|| self.lacks(format!("{key:?} requests of version {} to {}", ours.start(), ours.end())))
    }

    pub fn encode<R: Request>(&self, version: i16, request: &R) -> Result<Bytes> {
        let mut body = Vec::with_capacity(512);
        let encoded = request.encode(&mut body, version);
        encoded.map(|()| body.into()).map_err(|cause| self.lacks(format!("a way to say this in {:?}: {cause}", R::KEY)))
    }

    pub fn decode<T: Decodable>(&self, key: ApiKey, version: i16, body: Bytes) -> Result<T> {
        decode::decode(key, version, body).map_err(|cause| Error::Malformed { place: self.place.clone(), cause })
    }

    pub fn rejected(&self, cause: String) -> Error {
        Error::Authentication { place: self.place.clone(), cause }
    }

    fn lacks(&self, what: String) -> Error {
        Error::Unsupported { place: self.place.clone(), what }
    }

    fn broken(&self, cause: io::Error) -> Error {
        if let Some(alert) = tls::explain_alert(&cause).filter(|_| self.versions.get().is_none()) {
            return self.rejected(alert);
        }
        let cause = if is_hang_up(&cause) { HUNG_UP.into() } else { cause.to_string() };
        Error::Disconnected { place: self.place.clone(), cause }
    }

    /// A broker that dislikes our settings often just hangs up, and which request it left unanswered tells why.
    fn hint(&self, unanswered: i32) -> Option<&'static str> {
        let settings = &self.dialer.settings;
        match unanswered {
            // A cluster that has greeted us under these settings hangs up for another reason, such as a crash.
            1 if self.dialer.was_greeted.load(Ordering::Relaxed) => None,
            1 if settings.tls.is_some() => {
                Some("does it want a client certificate that it trusts (ssl.keystore.location)?")
            }
            1 => Some("does it want TLS (security.protocol)?"),
            _ if unanswered == self.greetings.load(Ordering::Relaxed) + 1 && settings.sasl.is_none() => {
                Some("does it want SASL (security.protocol)?")
            }
            _ => None,
        }
    }
}

const HUNG_UP: &str = "the broker closed the connection";

fn is_hang_up(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe)
}

/// Drives a connection, and returns what ended it.
pub(super) async fn run(
    stream: Box<dyn Stream>,
    peer: &Peer,
    departure: Option<Departure>,
    requests: mpsc::UnboundedReceiver<Outgoing>,
    ready: oneshot::Sender<()>,
) -> Error {
    let (sender, mut receiver) = pipeline::split(stream, peer.dialer.clone());
    let mut serving = pin!(Session { peer, sender, logins: 0 }.serve(requests, ready));
    let (ending, is_serving) = tokio::select! {
        biased;
        Err(cause) = receiver.run(departure.as_ref()) => (peer.broken(cause), true),
        Err(error) = &mut serving => (error, false),
    };
    let hint = receiver.reading.and_then(|request| peer.hint(request));
    drop(receiver);
    // A broker says why it refuses a login and hangs up at once, so its last reply may still be unread.
    let refusal = is_serving.then(|| unconstrained(serving).now_or_never()).flatten().and_then(Result::err);
    match (refusal.filter(|refusal| !matches!(refusal, Error::Disconnected { .. })).unwrap_or(ending), hint) {
        (Error::Disconnected { place, cause }, Some(hint)) if cause == HUNG_UP => {
            Error::Disconnected { place, cause: format!("{cause}; if that recurs, {hint}") }
        }
        (error, _) => error,
    }
}

pub(super) struct Session<'a> {
    pub peer: &'a Peer,
    sender: Sender,
    pub logins: u64,
}

impl Session<'_> {
    async fn serve(
        mut self,
        mut requests: mpsc::UnboundedReceiver<Outgoing>,
        ready: oneshot::Sender<()>,
    ) -> Result<Infallible> {
        self.greet().await?;
        self.peer.dialer.was_greeted.store(true, Ordering::Relaxed);
        let mut next_login = self.log_in().await?;
        ready.send(()).ok();
        let idle = self.peer.dialer.settings.socket.max_idle;
        loop {
            let request = match tokio::time::timeout(idle, requests.recv()).await {
                Ok(Some(request)) => request,
                Err(_) if self.sender.awaits_replies() => continue,
                _ => return Err(self.peer.broken(io::Error::other(format!("it was idle for {idle:?}")))),
            };
            // A session may lapse while nothing is sent, as long as a login comes next.
            if next_login.is_some_and(|due| due <= Instant::now()) {
                next_login = self.log_in().await?;
            }
            self.sender.send(request).await.map_err(|cause| self.peer.broken(cause))?;
        }
    }

    async fn greet(&mut self) -> Result<()> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name("tain".into())
            .with_client_software_version(env!("CARGO_PKG_VERSION").into());
        let mut version = *ApiVersionsRequest::VERSIONS.end();
        let mut body = self.exchange(version, &request).await?;
        // A broker from before Kafka 2.4 refuses our version. It answers in its own, but the code always comes first.
        if body.first_chunk().is_some_and(|code| i16::from_be_bytes(*code) != 0) {
            version = 0;
            self.peer.greetings.fetch_add(1, Ordering::Relaxed);
            body = self.exchange(version, &request).await?;
        }
        let reply: ApiVersionsResponse = self.peer.decode(ApiKey::ApiVersions, version, body)?;
        let versions = reply.api_keys.iter().map(|api| (api.api_key, api.min_version..=api.max_version));
        self.peer.versions.get_or_init(|| versions.collect());
        let release = match self.peer.newest(ApiKey::Fetch as i16) {
            Some(..=2) => "0.10.0",
            Some(3) => "0.10.1 or 0.10.2",
            Some(4 | 5) => "0.11",
            _ => return Ok(()),
        };
        Err(self.peer.lacks(format!("the protocol of Kafka 1.0 or later: it speaks that of Kafka {release}")))
    }

    /// Sends a request of our own and waits for its reply, while callers' requests stay queued.
    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Reply> {
        let version = self.peer.version(R::KEY, R::VERSIONS)?;
        self.peer.decode(R::KEY, version, self.exchange(version, request).await?)
    }

    async fn exchange<R: Request>(&mut self, version: i16, request: &R) -> Result<Bytes> {
        let (reply, replied) = oneshot::channel();
        let body = vec![self.peer.encode(version, request)?];
        let reply_within = Some(self.peer.dialer.settings.request_timeout);
        let request =
            Outgoing { key: R::KEY, version, body, reply_within, max_wait: Duration::ZERO, room: None, reply };
        let sent = self.sender.send(request).await;
        sent.map_err(|cause| self.peer.broken(cause))?;
        replied.await.map_err(|_| self.peer.broken(io::ErrorKind::UnexpectedEof.into()))
    }
}
