//! Binding one listener.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use socket2::{Domain, Type};
use tokio::net::TcpListener;

use super::{BindError, ListenAddress, Listeners, Scheme, TlsSource};
use crate::limits;

/// How far past a taken port to look for a free one.
const SPARE_PORTS: u16 = 100;

pub struct Socket {
    pub listener: TcpListener,
    /// With the port that was bound.
    pub address: ListenAddress,
    pub tls: Option<Arc<dyn TlsSource>>,
}

impl Socket {
    pub fn bind_all(listeners: &Listeners) -> Result<Vec<Self>, BindError> {
        let bind = |address: &ListenAddress| {
            Self::bind(address, listeners).map_err(|cause| BindError::Listen { address: address.clone(), cause })
        };
        listeners.addresses.iter().map(bind).collect()
    }

    fn bind(wanted: &ListenAddress, listeners: &Listeners) -> io::Result<Self> {
        let tls = match wanted.scheme {
            Scheme::Http => None,
            Scheme::Https => Some(listeners.tls.clone().ok_or_else(|| io::Error::other("it has no key store"))?),
        };
        let spare = if listeners.or_next_free_port { SPARE_PORTS } else { 0 };
        let listener = (wanted.port..=wanted.port.saturating_add(spare))
            .map(|port| listen(&wanted.host, port))
            .find(|outcome| !outcome.as_ref().is_err_and(is_taken))
            .unwrap_or_else(|| Err(io::Error::new(ErrorKind::AddrInUse, "another process has the port")))?;
        let port = listener.local_addr()?.port();
        if wanted.port != 0 && port != wanted.port {
            tracing::info!("port {} is taken, so the REST API uses {port}; set listeners to choose", wanted.port);
        }
        Ok(Self { listener, address: ListenAddress { port, ..wanted.clone() }, tls })
    }

    /// Whether other hosts can connect without a certificate.
    pub fn is_open(&self) -> bool {
        !self.listener.local_addr().is_ok_and(|address| address.ip().is_loopback())
            && !self.tls.as_ref().is_some_and(|tls| tls.requires_client_certificate())
    }
}

fn is_taken(error: &io::Error) -> bool {
    error.kind() == ErrorKind::AddrInUse
}

/// Listens on the first of the host's addresses that this machine supports.
fn listen(host: &str, port: u16) -> io::Result<TcpListener> {
    let candidates: Vec<SocketAddr> = if host.is_empty() {
        vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
    } else {
        let mut resolved: Vec<_> = (host, port).to_socket_addrs()?.collect();
        // As in Java, `localhost` is 127.0.0.1.
        resolved.sort_by_key(SocketAddr::is_ipv6);
        resolved
    };
    let mut outcome = Err(io::Error::other("the host has no address"));
    for address in candidates {
        outcome = listen_on(address);
        if outcome.as_ref().err().is_none_or(is_taken) {
            break;
        }
    }
    outcome
}

fn listen_on(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    // Accepted connections inherit these two. The timeout drops a caller that stops reading.
    socket.set_tcp_nodelay(true)?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(limits::IDLE))?;
    socket.bind(&address.into())?;
    socket.listen(limits::CONNECTIONS as i32)?;
    TcpListener::from_std(socket.into())
}
