//! A connection's life: the greeting, then callers' requests until something breaks.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use tokio::sync::{mpsc, oneshot};

use super::pipeline::{self, Outgoing, Sender};
use super::transport::Stream;
use super::{Request, decode, encode};
use crate::{ClientSettings, Error, ErrorCode, Result};

/// What a connection's handles and its task both know.
#[derive(Debug)]
pub(super) struct Peer {
    pub place: String,
    pub settings: Arc<ClientSettings>,
    pub versions: OnceLock<HashMap<i16, RangeInclusive<i16>>>,
}

impl Peer {
    pub fn version(&self, key: ApiKey, ours: RangeInclusive<i16>) -> Result<i16> {
        let theirs = self.versions.get().and_then(|versions| versions.get(&(key as i16)));
        let newest = theirs.map(|theirs| *theirs.end().min(ours.end()));
        newest
            .filter(|newest| ours.contains(newest) && theirs.is_some_and(|theirs| theirs.contains(newest)))
            .ok_or_else(|| Error::Unsupported {
                place: self.place.clone(),
                what: format!("{key:?} requests of version {} to {}", ours.start(), ours.end()),
            })
    }

    pub fn malformed(&self, cause: String) -> Error {
        Error::Malformed { place: self.place.clone(), cause }
    }

    /// Before the greeting has ended, no caller's request was sent.
    fn broken(&self, cause: io::Error) -> Error {
        let cause = match cause.kind() {
            io::ErrorKind::UnexpectedEof => "the broker closed the connection".into(),
            _ => cause.to_string(),
        };
        let place = self.place.clone();
        if self.versions.get().is_some() {
            Error::Disconnected { place, cause }
        } else {
            Error::Unreachable { place, cause }
        }
    }
}

/// Drives a connection, and returns what ended it.
pub(super) async fn run(
    stream: Box<dyn Stream>,
    peer: &Peer,
    requests: mpsc::UnboundedReceiver<Outgoing>,
    ready: oneshot::Sender<()>,
) -> Error {
    let (sender, receiver) = pipeline::split(stream, peer.settings.clone());
    tokio::select! {
        biased;
        Err(cause) = receiver.run() => peer.broken(cause),
        Err(error) = Session { peer, sender }.serve(requests, ready) => error,
    }
}

struct Session<'a> {
    peer: &'a Peer,
    sender: Sender,
}

impl Session<'_> {
    async fn serve(
        mut self,
        mut requests: mpsc::UnboundedReceiver<Outgoing>,
        ready: oneshot::Sender<()>,
    ) -> Result<Infallible> {
        self.greet().await?;
        ready.send(()).ok();
        let idle = self.peer.settings.socket.max_idle;
        loop {
            let Ok(Some(request)) = tokio::time::timeout(idle, requests.recv()).await else {
                return Err(self.peer.broken(io::Error::other(format!("it was idle for {idle:?}"))));
            };
            self.sender.send(request).await.map_err(|cause| self.peer.broken(cause))?;
        }
    }

    async fn greet(&mut self) -> Result<()> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name("tain".into())
            .with_client_software_version(env!("CARGO_PKG_VERSION").into());
        let version = *ApiVersionsRequest::VERSIONS.end();
        let body = self.exchange(version, &request).await?;
        // A broker that refuses our version answers in its own, but the code always comes first.
        if body.first_chunk().and_then(|code| ErrorCode::from_wire(i16::from_be_bytes(*code))).is_some() {
            let what = "the protocol of Kafka 2.7 or later".into();
            return Err(Error::Unsupported { place: self.peer.place.clone(), what });
        }
        let reply = decode::<ApiVersionsRequest>(self.peer, version, body)?;
        let versions = reply.api_keys.iter().map(|api| (api.api_key, api.min_version..=api.max_version));
        self.peer.versions.get_or_init(|| versions.collect());
        Ok(())
    }

    /// Sends a request of our own and waits for its reply, while callers' requests stay queued.
    async fn exchange<R: Request>(&mut self, version: i16, request: &R) -> Result<bytes::Bytes> {
        let (reply, replied) = oneshot::channel();
        let body = vec![encode(self.peer, version, request)?];
        let reply_within = Some(self.peer.settings.request_timeout);
        let sent = self.sender.send(Outgoing { key: R::KEY, version, body, reply_within, reply }).await;
        sent.map_err(|cause| self.peer.broken(cause))?;
        replied.await.map_err(|_| self.peer.broken(io::ErrorKind::UnexpectedEof.into()))
    }
}
