//! The listeners of one process. They are bound first, since a worker must know its address before
//! it starts, and served once the workers exist.

mod address;
mod admission;
mod audience;
mod connection;
mod exporter;
mod headers;
mod layers;
mod origin;
mod passwords;
mod socket;

use std::io;
use std::sync::Arc;

use axum::Router;
use tokio_util::sync::CancellationToken;

pub use self::address::{Advertised, ListenAddress, Scheme};
pub use self::audience::Audience;
pub use self::connection::TlsSource;
pub use self::exporter::ExporterServer;
pub use self::headers::{Cors, HeaderRules};
use self::origin::OriginGuard;
pub use self::passwords::Passwords;
use self::socket::Socket;
pub use crate::access::Access;
pub use crate::routes::Exposure;
use crate::routes::{Site, Surface};
use crate::{ClientTlsSource, ForwardedApi, Mount, PeerHttp};

pub struct Settings {
    pub main: Listeners,
    /// `None` serves `/admin` on the main listeners; otherwise it is served only on these, if any.
    pub admin: Option<Listeners>,
    /// These serve only probes and scrapes.
    pub metrics: Option<Listeners>,
    pub advertised: Advertised,
    pub access: Access,
    /// For calls to other workers.
    pub client_tls: ClientTlsSource,
    /// This and the rest apply to the main listeners only, as in Connect.
    pub passwords: Option<Passwords>,
    pub audience: Audience,
    pub cors: Option<Cors>,
    pub response_headers: HeaderRules,
}

pub struct Listeners {
    pub addresses: Vec<ListenAddress>,
    /// Whether a port that is taken means the next free one, rather than an error.
    pub or_next_free_port: bool,
    /// Needed if any address is `https`.
    pub tls: Option<Arc<dyn TlsSource>>,
}

#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: ListenAddress, cause: io::Error },
    #[error("cannot set up calls to other workers: {0}")]
    Client(#[from] reqwest::Error),
}

/// Bound listeners. Callers wait in the backlog until [`Server::serve`] runs.
pub struct Server {
    main: Vec<Socket>,
    admin: Vec<Socket>,
    metrics: Vec<Socket>,
    settings: Settings,
    http: PeerHttp,
    advertised_url: String,
    worker_id: String,
    port: u16,
    own_hosts: Vec<String>,
}

impl Server {
    /// Must be called within a tokio runtime.
    pub fn bind(settings: Settings) -> Result<Self, BindError> {
        let main = Socket::bind_all(&settings.main)?;
        let bind_any = |listeners: &Option<_>| listeners.as_ref().map_or(Ok(Vec::new()), Socket::bind_all);
        let (admin, metrics) = (bind_any(&settings.admin)?, bind_any(&settings.metrics)?);
        let bound: Vec<_> = main.iter().map(|socket| socket.address.clone()).collect();
        let advertised = settings.advertised.complete(&bound);
        let listening = main.iter().chain(&admin).map(|socket| &socket.address);
        let server = Self {
            http: PeerHttp::new(settings.client_tls.clone())?,
            advertised_url: advertised.to_string(),
            worker_id: advertised.authority(),
            port: bound.first().map_or(advertised.port, |address| address.port),
            own_hosts: listening.chain([&advertised]).map(|address| address.host.clone()).collect(),
            main,
            admin,
            metrics,
            settings,
        };
        server.warn_of_open_listeners();
        Ok(server)
    }

    /// Where other workers reach this one, with no path.
    pub fn advertised_url(&self) -> &str {
        &self.advertised_url
    }

    /// The advertised `host:port`.
    pub fn worker_id(&self) -> &str {
        &self.worker_id
    }

    /// The first listener's port, as bound.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// For calls to other workers, with the listener's certificate and trust, and connections of its own.
    pub fn peer_http(&self) -> reqwest::Result<PeerHttp> {
        PeerHttp::new(self.settings.client_tls.clone())
    }

    /// Serves until `shutdown`, and then gives the requests in flight a moment to finish.
    ///
    /// `peer_routes` check their own seals, so any host may call them with no password. Passwords and [`Access`]
    /// apply to the requests that they pass on.
    pub async fn serve(
        self,
        mount: Mount,
        peer_routes: impl FnOnce(ForwardedApi) -> Router,
        shutdown: CancellationToken,
    ) {
        let Settings { admin, access, passwords, audience, cors, response_headers, .. } = self.settings;
        let probes = Arc::new(Site { mount: mount.clone(), access: Access::None, http: self.http.clone() });
        let metrics_app = layers::outermost(layers::probes(probes));
        let site = Arc::new(Site { mount, access, http: self.http });
        let surface = if admin.is_some() { Surface::WithoutAdmin } else { Surface::All };
        let has_passwords = passwords.is_some();
        let guard = OriginGuard { own_hosts: self.own_hosts.clone(), cors: cors.clone(), has_passwords };
        let api = layers::api(site.clone(), surface, passwords);
        let peer_routes = peer_routes(ForwardedApi(api.clone()));
        let remedy = format!(
            "To open it to every host, add listeners=http://:{} to the settings; tain.rest.auth.file asks for a password",
            self.port
        );
        let public = audience.protect(guard.protect(api), &self.own_hosts, remedy);
        let main_app = layers::outermost(peer_routes.fallback_service(headers::apply(public, cors, response_headers)));
        let admin_guard = OriginGuard { own_hosts: self.own_hosts, ..OriginGuard::default() };
        let admin_app = layers::outermost(admin_guard.protect(layers::api(site, Surface::AdminOnly, None)));

        let listeners = [
            ("REST API", self.main, main_app),
            ("admin API", self.admin, admin_app),
            ("metrics endpoint", self.metrics, metrics_app),
        ];
        connection::serve_all(listeners, shutdown).await;
    }

    fn warn_of_open_listeners(&self) {
        let rights = match self.settings.access {
            Access::Full => "change this worker and read its secrets",
            Access::Read { .. } => "read this worker's state and settings",
            Access::None => return,
        };
        let is_unguarded = self.settings.passwords.is_none() && self.settings.audience == Audience::AnyHost;
        for socket in self.main.iter().filter(|socket| socket.is_open() && is_unguarded) {
            tracing::warn!(
                "anyone who can reach {} can {rights}; set tain.rest.auth.file, require client certificates, \
                 or listen on localhost",
                socket.address
            );
        }
        for socket in self.admin.iter().filter(|socket| socket.is_open()) {
            tracing::warn!(
                "anyone who can reach {} can use /admin; require client certificates, or listen on localhost",
                socket.address
            );
        }
    }
}
