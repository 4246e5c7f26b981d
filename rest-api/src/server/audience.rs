//! Keeps other hosts from an API that nobody has chosen to open to them.
//!
//! The listener is on every interface all the same, so that workers find each other, and probes and scrapes work,
//! with no setting.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::HOST;
use axum::middleware::{self, Next};
use axum::response::Response;
use tokio::net::TcpStream;

use super::origin::is_known_host;
use crate::access::is_probe;
use crate::mount::route_of;
use crate::{ApiError, ApiResult};

/// Whom a listener answers, beyond probes, scrapes and peer calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    ThisHost,
    AnyHost,
}

/// Where a connection comes from. It is among the extensions of each request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remote {
    ThisHost,
    OtherHost,
}

impl Remote {
    pub fn of(stream: &TcpStream) -> io::Result<Self> {
        Ok(Self::between(stream.peer_addr()?.ip(), stream.local_addr()?.ip()))
    }

    /// A host that calls one of its own addresses does so from that address.
    fn between(caller: IpAddr, called: IpAddr) -> Self {
        if caller.to_canonical().is_loopback() || caller == called { Self::ThisHost } else { Self::OtherHost }
    }
}

struct Guard {
    own_hosts: Vec<String>,
    remedy: String,
}

impl Audience {
    /// `remedy` ends a refusal, and gives the line that opens the API.
    pub(super) fn protect(self, app: Router, own_hosts: &[String], remedy: String) -> Router {
        if self == Self::AnyHost {
            return app;
        }
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let guard = Guard { own_hosts: [own_hosts, &[machine]].concat(), remedy };
        app.layer(middleware::from_fn_with_state(Arc::new(guard), admit))
    }
}

async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> ApiResult<Response> {
    // Under a public name, the caller is a proxy or a browser that another site has pointed here.
    let host = request.headers().get(HOST).map(|host| host.to_str().unwrap_or("."));
    let is_local = request.extensions().get() == Some(&Remote::ThisHost)
        && host.is_none_or(|host| is_known_host(host, &guard.own_hosts));
    if is_local || is_probe(route_of(request.uri().path())) {
        return Ok(next.run(request).await);
    }
    Err(ApiError::Forbidden(format!("This API answers only its own host, at localhost. {}", guard.remedy)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_the_called_address_are_this_host() {
        for (caller, called, remote) in [
            ("127.0.0.6", "192.0.2.1", Remote::ThisHost),
            ("::1", "::1", Remote::ThisHost),
            ("::ffff:127.0.0.1", "::ffff:127.0.1.1", Remote::ThisHost),
            ("::ffff:192.0.2.1", "::ffff:192.0.2.1", Remote::ThisHost),
            ("::ffff:192.0.2.2", "::ffff:192.0.2.1", Remote::OtherHost),
            ("192.0.2.2", "127.0.0.1", Remote::OtherHost),
            ("fe80::2", "fe80::1", Remote::OtherHost),
        ] {
            assert_eq!(Remote::between(caller.parse().unwrap(), called.parse().unwrap()), remote, "{caller}");
        }
    }
}
