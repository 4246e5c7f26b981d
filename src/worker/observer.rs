//! What can be seen of a cluster's connectors through one of its workers.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::config::ConfigError;
use tain_connector::{Failure, Pipeline, Props};
use tain_kafka::{ClientSettings, Metadata};
use tain_rest_api::types::State;

use super::pipeline;
use super::routing::RouteError;
use super::validation::{check_online, parse_resolved, require_valid};
use crate::cluster::Job;
use crate::store::StoredConnector;
use crate::worker::offsets::ConnectorOffsets;
use crate::worker::progress::JobProgress;
use crate::worker::runtime::Runtime;

#[derive(Clone)]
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

    pub fn worker_id(&self) -> &str {
        &self.0.process.address.worker_id
    }

    pub fn offsets_topic(&self) -> &str {
        &self.0.settings.topics.offset.name
    }

    /// The topics in which the worker keeps its own state, as its cluster lists them.
    pub fn own_topics(&self) -> &Metadata {
        &self.0.own_topics
    }

    /// The faults for which a connector with this config would not be created.
    pub async fn faults(&self, config: &Props) -> Vec<ConfigError> {
        check_online(&self.0.settings, config).await
    }

    /// What the connector's tasks would write with. `config` has had its references resolved.
    pub async fn producer(&self, config: &Props) -> Result<ClientSettings, String> {
        let route = self.0.route(config, None).await.map_err(|error| match error {
            RouteError::Invalid(error) => error.hidden().to_string(),
            unknown @ RouteError::Unknown(_) => unknown.to_string(),
        });
        Ok(route?.clients.producer)
    }

    /// A stored config with its references resolved, and its transforms, as its tasks would have them.
    pub fn as_it_runs(&self, stored: &Props) -> Result<(Props, Arc<dyn Pipeline>), Failure> {
        let config = require_valid(&self.0.settings, stored)?.config;
        let pipeline = pipeline::build(&self.0.settings, &self.0.converters, &config).map_err(ConfigError::hidden)?;
        Ok((config, pipeline))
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
