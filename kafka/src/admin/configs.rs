//! Reads and changes topics' configs.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use super::Outcomes;
use super::routing::AnyBroker;
use crate::Client;
use crate::connection::text;

const TOPIC_RESOURCE: i8 = 2;
const SET: i8 = 0;
const DELETE: i8 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigEntry {
    /// `None` for one that is unset or sensitive.
    pub value: Option<String>,
    pub source: ConfigSource,
    pub read_only: bool,
    pub sensitive: bool,
}

/// Where a topic's config gets its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigSource {
    /// Set on the topic itself.
    Topic,
    /// Set on the running broker or on the whole cluster.
    Broker,
    /// Set in the broker's properties file.
    StaticBroker,
    /// Kafka's own default.
    Default,
    Other,
}

impl ConfigEntry {
    fn from_wire(config: &DescribeConfigsResourceResult) -> (String, Self) {
        let source = match config.config_source {
            1 => ConfigSource::Topic,
            2 | 3 => ConfigSource::Broker,
            4 => ConfigSource::StaticBroker,
            5 => ConfigSource::Default,
            _ => ConfigSource::Other,
        };
        let value = config.value.as_deref().map(str::to_owned);
        (config.name.to_string(), Self { value, source, read_only: config.read_only, sensitive: config.is_sensitive })
    }
}

impl Client {
    pub async fn describe_topic_configs(
        &self,
        topics: &[Arc<str>],
    ) -> Outcomes<Arc<str>, BTreeMap<String, ConfigEntry>> {
        self.routed(AnyBroker, topics.iter().cloned(), |connection, names| async move {
            let resource = |name: &Arc<str>| {
                DescribeConfigsResource::default()
                    .with_resource_type(TOPIC_RESOURCE)
                    .with_resource_name(text(name))
                    .with_configuration_keys(None)
            };
            let request = DescribeConfigsRequest::default().with_resources(names.iter().map(resource).collect());
            let outcomes = connection.call(request).await?.results.into_iter().map(|topic| {
                let action = || format!("describe the configs of {}", topic.resource_name);
                let checked = connection.check(topic.error_code, topic.error_message.as_deref(), action);
                let configs = checked.map(|()| topic.configs.iter().map(ConfigEntry::from_wire).collect());
                (topic.resource_name.as_str().into(), configs)
            });
            Ok(outcomes.collect())
        })
        .await
    }

    /// Sets the given configs, deletes those given as `None`, and leaves the rest alone.
    pub async fn alter_topic_configs(
        &self,
        changes: &BTreeMap<Arc<str>, BTreeMap<String, Option<String>>>,
    ) -> Outcomes<Arc<str>, ()> {
        self.routed(AnyBroker, changes.keys().cloned(), |connection, names| async move {
            let resources = names.iter().map(|name| altered(name, &changes[name])).collect();
            let request = IncrementalAlterConfigsRequest::default().with_resources(resources);
            let outcomes = connection.call(request).await?.responses.into_iter().map(|topic| {
                let action = || format!("change the configs of {}", topic.resource_name);
                let checked = connection.check(topic.error_code, topic.error_message.as_deref(), action);
                (topic.resource_name.as_str().into(), checked)
            });
            Ok(outcomes.collect())
        })
        .await
    }
}

fn altered(topic: &str, changes: &BTreeMap<String, Option<String>>) -> AlterConfigsResource {
    let configs = changes.iter().map(|(name, value)| {
        AlterableConfig::default()
            .with_name(text(name))
            .with_config_operation(if value.is_some() { SET } else { DELETE })
            .with_value(value.as_deref().map(text))
    });
    AlterConfigsResource::default()
        .with_resource_type(TOPIC_RESOURCE)
        .with_resource_name(text(topic))
        .with_configs(configs.collect())
}
