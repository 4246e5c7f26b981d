//! The way from the REST routes to the other workers.

use async_trait::async_trait;
use tain_rest_api::{PeerHttp, Peers};

use crate::worker::Worker;

#[async_trait]
impl Peers for Worker {
    async fn call_api(&self, http: &PeerHttp, url: &str, request: &[u8]) -> Result<Vec<u8>, String> {
        self.started().map_err(|error| error.to_string())?.cluster.call_api(http, url, request).await
    }
}
