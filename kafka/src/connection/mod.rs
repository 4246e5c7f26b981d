//! One pipelined connection to one broker.

mod api;
mod decode;
mod frame;
mod login;
mod overdue;
mod pipeline;
mod pool;
mod session;
mod socket;
mod stagger;
#[cfg(test)]
mod tests;
mod transport;
mod version_0;
mod wire;

use std::io;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::ApiKey;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::AbortHandle;

pub(crate) use self::api::{Request, text};
pub(crate) use self::decode::is_flexible;
pub(crate) use self::overdue::Departure;
use self::overdue::unless_departed;
use self::pipeline::Outgoing;
pub(crate) use self::pool::Pool;
use self::session::Peer;
pub(crate) use self::socket::Socket;
pub(crate) use self::stagger::first_success;
pub(crate) use self::transport::Dialer;
use self::transport::Stream;
pub(crate) use self::wire::Wire;
use crate::inline::SharedTask;
use crate::{Error, ErrorCode, Reservation, Result};

/// How often in a row a broker may say that it is busy before that counts as a failure.
const THROTTLED_LOGINS: u32 = 4;

/// Closes when its last clone and its last pending call are dropped. Once broken it stays broken, and
/// every pending and later call fails with [`Error::Disconnected`].
#[derive(Clone, Debug)]
pub struct Connection(Arc<Handle>);

#[derive(Debug)]
struct Handle {
    peer: Arc<Peer>,
    /// Unbounded so that queueing never waits. Callers bound what they have in flight.
    requests: mpsc::UnboundedSender<Outgoing>,
    ended: watch::Receiver<Option<Error>>,
    session: SharedTask,
    task: AbortHandle,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Connection {
    /// Looks the name up afresh, since brokers move.
    pub(crate) async fn open(dialer: Arc<Dialer>, address: &str, departure: Option<Departure>) -> Result<Self> {
        let place = format!("{} ({address})", dialer.alias);
        let unreachable = |cause: io::Error| Error::Unreachable { place: place.clone(), cause: cause.to_string() };
        let opening = async {
            let ips = dialer.resolve(address).await.map_err(unreachable)?;
            Self::open_any(&dialer, &place, address, ips, departure.as_ref()).await
        };
        unless_departed(departure.as_ref(), Duration::ZERO, opening).await.map_err(unreachable)?
    }

    /// A frozen broker still accepts connections, so an address has answered only once the greeting is over.
    async fn open_any(
        dialer: &Arc<Dialer>,
        place: &str,
        address: &str,
        ips: Vec<SocketAddr>,
        departure: Option<&Departure>,
    ) -> Result<Self> {
        let attempt = |ip| async move {
            let mut tries_left = THROTTLED_LOGINS;
            loop {
                let peer = Peer::new(place.into(), address, dialer.clone());
                let stream = dialer.open(place, address, ip, Arc::clone(&peer.attention)).await?;
                match Self::greet(stream, peer, departure.cloned()).await {
                    Err(Error::Unreachable { .. }) if dialer.holds_logins() && tries_left > 0 => tries_left -= 1,
                    outcome => return outcome,
                }
            }
        };
        first_success(place, Vec::from_iter(ips.into_iter().map(attempt))).await
    }

    async fn greet(stream: Box<dyn Stream>, peer: Peer, departure: Option<Departure>) -> Result<Self> {
        let peer = Arc::new(peer);
        let (requests, queue) = mpsc::unbounded_channel();
        let (ready, is_ready) = oneshot::channel();
        let (end, ended) = watch::channel(None);
        let session = SharedTask::new({
            let peer = peer.clone();
            async move { _ = end.send_replace(Some(session::run(stream, &peer, departure, queue, ready).await)) }
        });
        let task = tokio::spawn(session.drive()).abort_handle();
        let connection = Self(Arc::new(Handle { peer, requests, ended, session, task }));
        if is_ready.await.is_ok() {
            return Ok(connection);
        }
        Err(match connection.ending().await {
            // No caller's request was sent yet.
            Error::Disconnected { place, cause } => Error::Unreachable { place, cause },
            other => other,
        })
    }

    /// The cluster's alias and the broker's address, for messages.
    pub(crate) fn place(&self) -> &str {
        &self.0.peer.place
    }

    pub(crate) fn request_timeout(&self) -> Duration {
        self.0.peer.dialer.settings.request_timeout
    }

    /// Whether the broker speaks `version` of the API, or a later one.
    pub(crate) fn offers(&self, key: ApiKey, version: i16) -> bool {
        self.0.peer.newest(key as i16).is_some_and(|newest| newest >= version)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.requests.is_closed()
    }

    /// Writes on this thread what `queue` queues.
    pub(crate) fn write_here<T>(&self, queue: impl FnOnce() -> T) -> T {
        self.0.session.run_after(queue)
    }

    pub(crate) fn is_unwatched(&self) -> bool {
        self.0.peer.attention.is_unwatched()
    }

    /// While it is unwatched, replies are read only by [`Self::look`]. Much traffic has it watched again.
    pub(crate) fn set_unwatched(&self, is_unwatched: bool) {
        self.0.session.run_after(|| self.0.peer.attention.set_unwatched(is_unwatched));
    }

    pub(crate) fn look(&self) {
        self.0.session.run_after(|| self.0.peer.attention.look());
    }

    /// The newest of `ours` that the broker speaks too.
    pub(crate) fn version(&self, key: ApiKey, ours: RangeInclusive<i16>) -> Result<i16> {
        self.0.peer.version(key, ours)
    }

    /// Each API's key, and the versions of it that the broker speaks.
    pub(crate) fn offered_versions(&self) -> Vec<(i16, RangeInclusive<i16>)> {
        self.0.peer.versions.get().cloned().into_iter().flatten().collect()
    }

    /// Queues a request at once, so that the order of calls is the order on the wire, and resolves to the
    /// reply's body. `reply_within` counts from the previous reply; `None` is for a request that gets
    /// none (`acks=0`), which resolves to nothing once it is written.
    pub(crate) fn send_raw(
        &self,
        key: ApiKey,
        version: i16,
        body: Vec<Bytes>,
        reply_within: Option<Duration>,
    ) -> impl Future<Output = Result<Bytes>> + Send + use<> {
        self.send_with_room(key, version, body, reply_within, Duration::ZERO, None)
    }

    /// [`Self::send_raw`] for a reply that may be held for `max_wait` longer, and that counts against a budget.
    pub(crate) fn send_with_room(
        &self,
        key: ApiKey,
        version: i16,
        body: Vec<Bytes>,
        reply_within: Option<Duration>,
        max_wait: Duration,
        room: Option<Reservation>,
    ) -> impl Future<Output = Result<Bytes>> + Send + use<> {
        let (reply, replied) = oneshot::channel();
        // A closed queue drops the request, and with it `reply`.
        self.0.requests.send(Outgoing { key, version, body, reply_within, max_wait, room, reply }).ok();
        let connection = self.clone();
        async move {
            let Ok(body) = replied.await else {
                return Err(match connection.ending().await {
                    lost @ Error::Disconnected { .. } => lost,
                    other => Error::Disconnected { place: connection.place().into(), cause: other.to_string() },
                });
            };
            Ok(body)
        }
    }

    /// Sends `request` in the newest version that both sides speak.
    pub(crate) async fn call<R: Request>(&self, request: R) -> Result<R::Reply> {
        let version = self.version_of::<R>()?;
        let body = vec![self.encode(version, &request)?];
        let reply_within = Some(self.request_timeout());
        self.decode::<R>(version, self.send_raw(R::KEY, version, body, reply_within).await?)
    }

    /// The two halves of [`Self::call`], for use around [`Self::send_raw`].
    pub(crate) fn encode<R: Request>(&self, version: i16, request: &R) -> Result<Bytes> {
        self.0.peer.encode(version, request)
    }

    pub(crate) fn decode<R: Request>(&self, version: i16, body: Bytes) -> Result<R::Reply> {
        self.0.peer.decode(R::KEY, version, body)
    }

    /// The version that [`Self::call`] will use.
    pub(crate) fn version_of<R: Request>(&self) -> Result<i16> {
        self.version(R::KEY, R::VERSIONS)
    }

    /// Turns a reply's error code into a refusal. `action` completes "refused to ...".
    pub(crate) fn check(&self, code: i16, detail: Option<&str>, action: impl FnOnce() -> String) -> Result<()> {
        let Some(code) = ErrorCode::from_wire(code) else { return Ok(()) };
        let detail = detail.filter(|text| !text.is_empty()).map(str::to_owned);
        Err(Error::Refused { place: self.place().into(), action: action(), code, detail })
    }

    pub(crate) fn refusal(&self, action: String, code: ErrorCode) -> Error {
        Error::Refused { place: self.place().into(), action, code, detail: None }
    }

    /// Waits until the connection breaks, and says why it did.
    pub(crate) async fn ending(&self) -> Error {
        let ended = self.0.ended.clone().wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
        ended.unwrap_or_else(|| Error::Disconnected { place: self.place().into(), cause: "shutting down".into() })
    }
}
