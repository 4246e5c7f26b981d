//! The HTTP client for calls between workers, which follows their certificates as these are renewed.

use std::sync::{Arc, Mutex, PoisonError};

use crate::ClientTls;

/// Gives the same value until the files behind it change.
pub type ClientTlsSource = Arc<dyn Fn() -> Arc<ClientTls> + Send + Sync>;

/// Clones share their connections.
#[derive(Clone)]
pub struct PeerHttp {
    source: ClientTlsSource,
    built: Arc<Mutex<(Arc<ClientTls>, reqwest::Client)>>,
}

impl PeerHttp {
    pub(crate) fn new(source: ClientTlsSource) -> reqwest::Result<Self> {
        let tls = source();
        let client = tls.http_client_builder().build()?;
        Ok(Self { source, built: Arc::new(Mutex::new((tls, client))) })
    }

    pub fn client(&self) -> reqwest::Client {
        let tls = (self.source)();
        let mut built = self.built.lock().unwrap_or_else(PoisonError::into_inner);
        if !Arc::ptr_eq(&tls, &built.0) {
            match tls.http_client_builder().build() {
                Ok(client) => built.1 = client,
                Err(error) => tracing::warn!("calls to other workers keep their former certificate: {error}"),
            }
            built.0 = tls;
        }
        built.1.clone()
    }
}
