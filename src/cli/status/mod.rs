//! `tain status`: a running cluster's members, connectors, tasks and problems.

mod snapshot;
mod text;

use tain_kafka::epoch_millis;
use tain_rest_api::{Client, ClientError};

pub(super) use self::snapshot::Snapshot;
use super::watch::Watchable;

impl Watchable for Snapshot {
    async fn take(client: &Client) -> Result<Self, ClientError> {
        Snapshot::take(client).await
    }

    fn is_ok(&self) -> bool {
        self.ok
    }

    fn render(&self) -> String {
        text::render(self, epoch_millis())
    }
}
