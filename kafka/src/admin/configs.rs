//! Reads and changes topics' configs.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{
    AlterConfigsRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest, alter_configs_request as replacing,
};

use super::Outcomes;
use super::routing::AnyBroker;
use crate::connection::text;
use crate::{Client, Connection, Feature, Result};

type Changes = BTreeMap<String, Option<String>>;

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
        self.routed(AnyBroker, topics.iter().cloned(), describe).await
    }

    /// Sets the given configs, deletes those given as `None`, and leaves the rest alone.
    pub async fn alter_topic_configs(&self, changes: &BTreeMap<Arc<str>, Changes>) -> Outcomes<Arc<str>, ()> {
        self.submit_changes(changes, false).await
    }

    /// Sends the requests of [`Self::alter_topic_configs`], with nothing changed.
    pub async fn validate_topic_changes(&self, changes: &BTreeMap<Arc<str>, Changes>) -> Outcomes<Arc<str>, ()> {
        self.submit_changes(changes, true).await
    }

    async fn submit_changes(
        &self,
        changes: &BTreeMap<Arc<str>, Changes>,
        validate_only: bool,
    ) -> Outcomes<Arc<str>, ()> {
        self.routed(AnyBroker, changes.keys().cloned(), |broker, names| async move {
            if !broker.has(Feature::IncrementalConfigChanges) {
                return replace(broker, names, changes, validate_only).await;
            }
            let resources = names.iter().map(|name| altered(name, &changes[name])).collect();
            let reply = broker
                .call(
                    IncrementalAlterConfigsRequest::default()
                        .with_resources(resources)
                        .with_validate_only(validate_only),
                )
                .await?;
            let answers = reply.responses.iter();
            Ok(answers
                .map(|it| outcome(&broker, &it.resource_name, it.error_code, it.error_message.as_deref()))
                .collect())
        })
        .await
    }
}

async fn describe(
    broker: Connection,
    names: Vec<Arc<str>>,
) -> Result<Outcomes<Arc<str>, BTreeMap<String, ConfigEntry>>> {
    let resource = |name: &Arc<str>| {
        DescribeConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(name))
            .with_configuration_keys(None)
    };
    let request = DescribeConfigsRequest::default().with_resources(names.iter().map(resource).collect());
    let outcomes = broker.call_from_version_0(request).await?.results.into_iter().map(|topic| {
        let action = || format!("describe the configs of {}", topic.resource_name);
        let checked = broker.check(topic.error_code, topic.error_message.as_deref(), action);
        let configs = checked.map(|()| topic.configs.iter().map(ConfigEntry::from_wire).collect());
        (topic.resource_name.as_str().into(), configs)
    });
    Ok(outcomes.collect())
}

/// Before Kafka 2.3 a change replaces all of a topic's configs, so those that it has are sent with it.
async fn replace(
    broker: Connection,
    names: Vec<Arc<str>>,
    changes: &BTreeMap<Arc<str>, Changes>,
    validate_only: bool,
) -> Result<Outcomes<Arc<str>, ()>> {
    broker.version_of::<AlterConfigsRequest>()?;
    let (mut outcomes, mut resources) = (Outcomes::new(), Vec::new());
    for (name, present) in describe(broker.clone(), names).await? {
        match present.map(|present| Some((present, changes.get(&name)?))) {
            Ok(Some((present, changes))) => resources.push(whole(&name, present, changes)),
            refused => drop(outcomes.insert(name, refused.map(drop))),
        }
    }
    let answers = broker
        .call(AlterConfigsRequest::default().with_resources(resources).with_validate_only(validate_only))
        .await?
        .responses;
    outcomes.extend(
        answers.iter().map(|it| outcome(&broker, &it.resource_name, it.error_code, it.error_message.as_deref())),
    );
    Ok(outcomes)
}

fn whole(topic: &str, present: BTreeMap<String, ConfigEntry>, changes: &Changes) -> replacing::AlterConfigsResource {
    let own = present.into_iter().filter(|(_, entry)| entry.source == ConfigSource::Topic);
    let mut configs = Changes::from_iter(own.map(|(name, entry)| (name, entry.value)));
    configs.extend(changes.clone());
    let configs = configs.iter().filter_map(|(name, value)| {
        Some(replacing::AlterableConfig::default().with_name(text(name)).with_value(Some(text(value.as_ref()?))))
    });
    replacing::AlterConfigsResource::default()
        .with_resource_type(TOPIC_RESOURCE)
        .with_resource_name(text(topic))
        .with_configs(configs.collect())
}

fn outcome(broker: &Connection, topic: &str, code: i16, detail: Option<&str>) -> (Arc<str>, Result<()>) {
    (topic.into(), broker.check(code, detail, || format!("change the configs of {topic}")))
}

fn altered(topic: &str, changes: &Changes) -> AlterConfigsResource {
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
