//! Opens the byte stream to a broker.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream, lookup_host};

use super::frame::within;
use crate::settings::SocketSettings;
use crate::{ClientSettings, Error, Result};

/// Below the idle limits of common load balancers and NAT gateways, which drop a flow silently.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10));

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) async fn open(place: &str, address: &str, settings: &ClientSettings) -> Result<Box<dyn Stream>> {
    let unreachable = |cause: io::Error| Error::Unreachable { place: place.into(), cause: cause.to_string() };
    Ok(Box::new(dial(address, &settings.socket).await.map_err(unreachable)?))
}

/// Looks the name up afresh, since brokers move, and tries each of its addresses.
async fn dial(address: &str, settings: &SocketSettings) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the name has no address");
    for ip in within(settings.connect_timeout, "no answer from DNS", lookup_host(address)).await? {
        match within(settings.connect_timeout, "no answer", dial_ip(ip, settings)).await {
            Ok(stream) => return Ok(stream),
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}

async fn dial_ip(ip: SocketAddr, settings: &SocketSettings) -> io::Result<TcpStream> {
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
