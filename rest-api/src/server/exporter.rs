//! The lag exporter's listener, which has the routes of lag and metrics and no worker behind it.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::socket::Socket;
use super::{BindError, ListenAddress, Listeners, OriginGuard, connection, layers};
use crate::{Monitoring, limits, routes};

/// Which of the routes under `/actuator` are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exposure {
    pub health: bool,
    pub prometheus: bool,
}

pub struct ExporterServer {
    sockets: Vec<Socket>,
    exposure: Exposure,
}

impl ExporterServer {
    /// Must be called within a tokio runtime.
    pub fn bind(address: ListenAddress, exposure: Exposure) -> Result<Self, BindError> {
        let sockets = Socket::bind_all(&Listeners { addresses: vec![address], or_next_free_port: false, tls: None })?;
        Ok(Self { sockets, exposure })
    }

    /// Serves until `shutdown`, and then gives the requests in flight a moment to finish.
    pub async fn serve(self, exporter: Arc<dyn Monitoring>, shutdown: CancellationToken) {
        let app = layers::outermost(OriginGuard::default().protect(routes::exporter_router(exporter, self.exposure)));
        let tasks = TaskTracker::new();
        for socket in self.sockets {
            tracing::info!("the lag exporter listens on {}", socket.address);
            tasks.spawn(connection::accept(socket, app.clone(), tasks.clone(), shutdown.clone()));
        }
        tasks.close();
        shutdown.cancelled().await;
        if tokio::time::timeout(limits::SHUTDOWN, tasks.wait()).await.is_err() {
            tracing::warn!("stopping with {} requests unanswered", tasks.len());
        }
    }
}
