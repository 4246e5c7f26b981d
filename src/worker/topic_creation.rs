//! A connector's `topic.creation.*` rules, which say how a missing topic is made (KIP-158).

use tain_connector::config::{ConfigError, Setting, with_prefix};
use tain_connector::regex::{PatternList, RegexError};
use tain_connector::{Failure, Props};
use tain_kafka::admin::NewTopic;

use super::connector_keys::CREATION_GROUPS;
use crate::settings::checks::positive_or_default;

const PREFIX: &str = "topic.creation.";
const DEFAULT_GROUP: &str = "default";
const PARTITIONS: Setting<i32> = Setting::required("partitions", "").checked_by(positive_or_default);
const REPLICAS: Setting<i16> = Setting::required("replication.factor", "").checked_by(positive_or_default);

pub(super) struct TopicCreation {
    groups: Vec<Group>,
    default: Shape,
}

struct Group {
    include: PatternList,
    exclude: PatternList,
    shape: Shape,
}

struct Shape {
    partitions: i32,
    replicas: i16,
    configs: Props,
}

impl TopicCreation {
    /// `None` for a connector that has no such keys.
    pub fn parse(connector: &Props) -> Result<Option<Self>, ConfigError> {
        if !connector.keys().any(|key| key.starts_with(PREFIX)) {
            return Ok(None);
        }
        let default = in_group(connector, DEFAULT_GROUP, |keys| Shape::parse(keys, None))?;
        let names = CREATION_GROUPS.get(connector)?.into_iter().filter(|name| name != DEFAULT_GROUP);
        let groups = names.map(|name| in_group(connector, &name, |keys| Group::parse(keys, &default)));
        Ok(Some(Self { groups: groups.collect::<Result<_, _>>()?, default }))
    }

    /// The first group that takes `topic` decides.
    pub fn describe(&self, topic: &str) -> Result<NewTopic, Failure> {
        for group in &self.groups {
            let unmatchable = |error| Failure::new(format!("cannot match {topic} against {PREFIX}*: {error}"));
            if group.takes(topic).map_err(unmatchable)? {
                return Ok(group.shape.named(topic));
            }
        }
        Ok(self.default.named(topic))
    }
}

fn in_group<T>(
    connector: &Props,
    group: &str,
    parse: impl FnOnce(Props) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    let prefix = format!("{PREFIX}{group}.");
    parse(with_prefix(connector, &prefix)).map_err(|error| error.under(&prefix))
}

impl Group {
    fn parse(keys: Props, default: &Shape) -> Result<Self, ConfigError> {
        let patterns = |key: &str| {
            let text = keys.get(key).map_or("", String::as_str);
            PatternList::new(text).map_err(|error| ConfigError::invalid(key, Some(text), error.to_string()))
        };
        let (include, exclude) = (patterns("include")?, patterns("exclude")?);
        Ok(Self { include, exclude, shape: Shape::parse(keys, Some(default))? })
    }

    fn takes(&self, topic: &str) -> Result<bool, RegexError> {
        Ok(self.include.matches(topic)? && !self.exclude.matches(topic)?)
    }
}

impl Shape {
    /// A group inherits the default's partitions and replicas, and none of its configs.
    fn parse(mut keys: Props, default: Option<&Self>) -> Result<Self, ConfigError> {
        if let Some(default) = default {
            keys.entry(PARTITIONS.key().to_owned()).or_insert(default.partitions.to_string());
            keys.entry(REPLICAS.key().to_owned()).or_insert(default.replicas.to_string());
        }
        let (partitions, replicas) = (PARTITIONS.get(&keys)?, REPLICAS.get(&keys)?);
        keys.retain(|key, _| !["include", "exclude", PARTITIONS.key(), REPLICAS.key()].contains(&key.as_str()));
        Ok(Self { partitions, replicas, configs: keys })
    }

    fn named(&self, topic: &str) -> NewTopic {
        NewTopic {
            name: topic.into(),
            partitions: self.partitions,
            replication_factor: self.replicas,
            factor_is_default: false,
            configs: self.configs.clone(),
            fallbacks: Default::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::settings::tests::props;
    use super::*;

    fn rules(keys: &str) -> Result<Option<TopicCreation>, ConfigError> {
        TopicCreation::parse(&props(keys).into_iter().map(|(key, value)| (format!("{PREFIX}{key}"), value)).collect())
    }

    #[test]
    fn the_first_group_that_takes_a_topic_shapes_it() {
        let keys = "default.partitions=2 default.replication.factor=-1 default.retention.ms=1 groups=a,b
                    a.include=log.* a.exclude=login a.partitions=7 b.include=log.* b.cleanup.policy=compact";
        let rules = rules(keys).unwrap().unwrap();
        let shape = |topic| rules.describe(topic).map(|made| (made.partitions, made.replication_factor, made.configs));
        assert_eq!(shape("logs"), Ok((7, -1, Props::new())));
        assert_eq!(shape("login"), Ok((2, -1, props("cleanup.policy=compact"))));
        assert_eq!(shape("blogs"), Ok((2, -1, props("retention.ms=1"))));
    }

    #[test]
    fn any_rule_needs_the_default_groups_size() {
        assert!(rules("").unwrap().is_none());
        let missing = ConfigError::missing("topic.creation.default.replication.factor");
        assert_eq!(rules("default.partitions=1").err(), Some(missing));
    }
}
