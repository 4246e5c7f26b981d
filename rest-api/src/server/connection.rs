//! Accepting connections and speaking HTTP/1.1 on them, within the limits.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use axum::http::Request;
use axum::{Router, middleware};
use futures::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use openssl::ssl::{Ssl, SslContext};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_openssl::SslStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use super::audience::Remote;
use super::socket::Socket;
use super::{Scheme, admission};
use crate::routes::Caller;
use crate::{limits, open_files};

/// An `accept` that fails, as it does once even the reserve of files is used up, would fail again at once.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(500);

/// A listener's certificate and its rules for callers.
pub trait TlsSource: Send + Sync {
    /// Asked for each connection, so that a renewed certificate needs no restart. May block.
    fn context(&self) -> SslContext;

    fn requires_client_certificate(&self) -> bool;
}

type Failure = Box<dyn Error + Send + Sync>;

/// Serves each named group of sockets until `shutdown`, and then gives the requests in flight a moment to finish.
pub async fn serve_all(
    listeners: impl IntoIterator<Item = (&'static str, Vec<Socket>, Router)>,
    shutdown: CancellationToken,
) {
    let tasks = TaskTracker::new();
    for (name, sockets, app) in listeners {
        let app = app.layer(middleware::from_fn(admission::admit));
        for socket in sockets {
            tracing::info!("the {name} listens on {}", socket.address);
            tasks.spawn(accept(socket, app.clone(), tasks.clone(), shutdown.clone()));
        }
    }
    tasks.close();
    shutdown.run_until_cancelled(open_files::watch()).await;
    shutdown.cancelled().await;
    if tokio::time::timeout(limits::SHUTDOWN, tasks.wait()).await.is_err() {
        tracing::warn!("stopping with {} requests unanswered", tasks.len());
    }
}

async fn accept(socket: Socket, app: Router, tasks: TaskTracker, shutdown: CancellationToken) {
    let slots = Arc::new(Semaphore::new(limits::CONNECTIONS));
    let mut was_full = false;
    while let Some(accepted) = shutdown.run_until_cancelled(next_connection(&socket.listener)).await {
        let (stream, caller) = match accepted {
            Ok(connection) => connection,
            Err(error) => {
                tracing::warn!("cannot accept a connection on {}: {error}", socket.address);
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            }
        };
        let slot = slots.clone().try_acquire_owned();
        if slot.is_err() && !was_full {
            tracing::warn!("{} has {} connections open, and closes new ones", socket.address, limits::CONNECTIONS);
        }
        was_full = slot.is_err();
        let Ok(slot) = slot else { continue };
        let connection = serve(stream, socket.tls.clone(), app.clone(), shutdown.clone());
        tasks.spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!("the connection from {caller} ended: {error}");
            }
            drop(slot);
        });
    }
}

async fn next_connection(listener: &TcpListener) -> io::Result<(TcpStream, SocketAddr)> {
    loop {
        match listener.accept().await {
            Err(error) if open_files::is_exhausted(&error) => open_files::note_shortage(),
            outcome => return outcome,
        }
        // The kernel says that it lacks a file even when no caller is waiting.
        if let Some(outcome) = open_files::with_reserve(|| listener.accept().now_or_never()) {
            return outcome;
        }
    }
}

async fn serve(
    stream: TcpStream,
    tls: Option<Arc<dyn TlsSource>>,
    app: Router,
    shutdown: CancellationToken,
) -> Result<(), Failure> {
    let remote = (Remote::of(&stream)?, Caller { address: stream.peer_addr()?.ip(), user: None });
    let Some(tls) = tls else {
        return serve_http(stream, Scheme::Http, remote, app, shutdown).await;
    };
    let context = tokio::task::spawn_blocking(move || tls.context()).await?;
    let mut stream = SslStream::new(Ssl::new(&context)?, stream)?;
    let handshake = tokio::time::timeout(limits::IDLE, Pin::new(&mut stream).accept());
    let Some(outcome) = shutdown.run_until_cancelled(handshake).await else { return Ok(()) };
    outcome??;
    serve_http(stream, Scheme::Https, remote, app, shutdown).await
}

/// HTTP/1.1 alone, so the `Upgrade: h2c` that Java's HTTP client sends is ignored.
async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    scheme: Scheme,
    (remote, caller): (Remote, Caller),
    app: Router,
    shutdown: CancellationToken,
) -> Result<(), Failure> {
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(scheme);
        request.extensions_mut().insert(remote);
        request.extensions_mut().insert(caller.clone());
        app.clone().oneshot(request)
    });
    let mut http = http1::Builder::new();
    // Scripts that grep for `Location:` were written against Jetty.
    http.timer(TokioTimer::new()).header_read_timeout(limits::IDLE).title_case_headers(true);
    http.max_buf_size(limits::HEAD_BYTES);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    if let Some(outcome) = shutdown.run_until_cancelled(connection.as_mut()).await {
        return Ok(outcome?);
    }
    connection.as_mut().graceful_shutdown();
    Ok(connection.await?)
}
