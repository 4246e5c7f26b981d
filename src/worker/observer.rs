//! What can be seen of a cluster's connectors through one of its workers.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::Props;
use tain_connector::config::ConfigError;
use tain_rest_api::types::State;

use super::validation::parse_resolved;
use crate::cluster::Job;
use crate::store::StoredConnector;
use crate::worker::offsets::ConnectorOffsets;
use crate::worker::progress::JobProgress;
use crate::worker::runtime::Runtime;

pub struct Observer(pub(super) Arc<Runtime>);

impl Observer {
    pub fn connectors(&self) -> BTreeMap<String, StoredConnector> {
        self.0.stores.configs.state().connectors().clone()
    }

    pub fn state(&self, connector: &str) -> Option<State> {
        self.0.stores.statuses.state().job(&Job::Connector(connector.to_owned())).map(|status| status.state)
    }

    /// What the connector's running jobs say, wherever they run.
    pub async fn progress(&self, connector: &str) -> Vec<JobProgress> {
        self.0.progress(connector).await
    }

    /// `config` has had its references resolved.
    pub fn offsets(&self, connector: &str, config: &Props) -> Result<ConnectorOffsets, ConfigError> {
        ConnectorOffsets::new(&self.0, connector, config)
    }

    /// Has `parse` read a stored config with its references resolved. An error shows no resolved value.
    pub fn parse_resolved(
        &self,
        stored: &Props,
        parse: impl FnOnce(&Props) -> Result<(), ConfigError>,
    ) -> Result<(), ConfigError> {
        parse_resolved(&self.0.settings, stored, |resolved| parse(&resolved.props))
    }
}
