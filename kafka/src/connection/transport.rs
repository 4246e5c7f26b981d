//! Opens the byte stream to a broker.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, BufWriter};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::Instant;

use super::frame::within;
use super::socket::{Attention, Socket};
use crate::sasl::{Login, Sasl};
use crate::settings::SocketSettings;
use crate::tls::Connector;
use crate::{ClientSettings, Error, Result};

/// Below the idle limits of common load balancers and NAT gateways, which drop a flow silently.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10));

/// TLS has no vectored write, and would give each small part of a request a record and a system call.
const TLS_RECORD: usize = 16 << 10;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Opens a client's connections, and keeps the credentials that they share.
#[derive(Debug)]
pub(crate) struct Dialer {
    pub alias: String,
    pub settings: ClientSettings,
    pub login: Option<Arc<dyn Login>>,
    pub(super) was_greeted: AtomicBool,
    tls: Connector,
    held_until: Mutex<Instant>,
}

impl Dialer {
    pub fn new(alias: &str, settings: ClientSettings) -> Self {
        Self {
            alias: alias.into(),
            login: settings.sasl.as_ref().map(Sasl::login),
            settings,
            was_greeted: AtomicBool::new(false),
            tls: Connector::default(),
            held_until: Instant::now().into(),
        }
    }

    /// MSK limits how fast connections may log in, and counts those that it refuses.
    pub(super) fn hold_logins(&self) {
        let pause = Duration::from_millis(fastrand::u64(1000..3000));
        *self.held_until.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now() + pause;
    }

    pub(super) fn holds_logins(&self) -> bool {
        Instant::now() < self.held_until()
    }

    fn held_until(&self) -> Instant {
        *self.held_until.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn resolve(&self, address: &str) -> io::Result<Vec<SocketAddr>> {
        within(self.settings.socket.connect_timeout, "no answer from DNS", crate::dns::lookup(address)).await
    }

    /// `ip` is one of those that `address` resolves to.
    pub(super) async fn open(
        &self,
        place: &str,
        address: &str,
        ip: SocketAddr,
        attention: Arc<Attention>,
    ) -> Result<Box<dyn Stream>> {
        let unreachable = |cause: io::Error| Error::Unreachable { place: place.into(), cause: cause.to_string() };
        let socket = &self.settings.socket;
        if self.holds_logins() {
            tokio::time::sleep_until(self.held_until()).await;
        }
        let tcp = within(socket.connect_timeout, "no answer", dial(ip, socket)).await.map_err(unreachable)?;
        let tcp = Socket::new(tcp, attention);
        let Some(tls) = &self.settings.tls else { return Ok(Box::new(tcp)) };
        let handshake = self.tls.connect(place, host_of(address), tls, tcp).map(Ok);
        let stream =
            within(self.settings.request_timeout, "no TLS handshake", handshake).await.map_err(unreachable)??;
        Ok(Box::new(BufWriter::with_capacity(TLS_RECORD, stream)))
    }
}

pub(super) fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

async fn dial(ip: SocketAddr, settings: &SocketSettings) -> io::Result<TcpStream> {
    let socket = if ip.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    let options = SockRef::from(&socket);
    options.set_tcp_nodelay(true)?;
    options.set_tcp_keepalive(&KEEPALIVE)?;
    if let Some(bytes) = settings.send_buffer {
        options.set_send_buffer_size(bytes)?;
    }
    if let Some(bytes) = settings.receive_buffer {
        options.set_recv_buffer_size(bytes)?;
    }
    socket.connect(ip).await
}
