//! The lag exporter's listener, which has the routes of lag and metrics and no worker behind it.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::socket::Socket;
use super::{Audience, BindError, Exposure, ListenAddress, Listeners, OriginGuard, connection, layers};
use crate::{Monitoring, routes};

pub struct ExporterServer {
    sockets: Vec<Socket>,
    exposure: Exposure,
    audience: Audience,
}

impl ExporterServer {
    /// Must be called within a tokio runtime.
    pub fn bind(address: ListenAddress, exposure: Exposure, audience: Audience) -> Result<Self, BindError> {
        let sockets = Socket::bind_all(&Listeners { addresses: vec![address], or_next_free_port: false, tls: None })?;
        Ok(Self { sockets, exposure, audience })
    }

    /// Serves until `shutdown`, and then gives the requests in flight a moment to finish.
    pub async fn serve(self, exporter: Arc<dyn Monitoring>, shutdown: CancellationToken) {
        let routes = OriginGuard::default().protect(routes::exporter_router(exporter, self.exposure));
        let remedy = "To open it to every host, add server.address=0.0.0.0 to the settings".to_owned();
        let app = layers::outermost(self.audience.protect(routes, &[], remedy));
        connection::serve_all([("lag exporter", self.sockets, app)], shutdown).await;
    }
}
