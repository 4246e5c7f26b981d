//! Creates target topics with their source's configs, and adds partitions to those that lack some.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::admin::NewTopic;
use tain_kafka::{Error, ErrorCode};

use super::configs::{self, TOPICS_PER_CALL, TopicConfigs};
use super::connector::Mirror;
use super::discovery::Counts;
use super::survey::Shortfall;
use crate::offset_map::MapError;
use crate::rounds::Problems;

pub(super) struct Creator<'a> {
    mirror: &'a Mirror,
    /// The configs that the target has said it does not know.
    unknown_keys: BTreeSet<String>,
}

/// A topic to create, and what is known of its source.
struct Order {
    name: Arc<str>,
    shortfall: Shortfall,
    source_configs: TopicConfigs,
    /// Off once the target has refused a topic that had them.
    with_own_configs: bool,
}

impl<'a> Creator<'a> {
    pub fn new(mirror: &'a Mirror) -> Self {
        Self { mirror, unknown_keys: BTreeSet::new() }
    }

    /// Returns the new partition counts of the topics for which it worked.
    pub async fn make_room(
        &mut self,
        mut shortfalls: BTreeMap<Arc<str>, Shortfall>,
        problems: &mut Problems,
    ) -> Result<Counts, MapError> {
        if !shortfalls.is_empty() {
            self.mirror.prepare_to_write().await?;
            shortfalls.retain(|_, shortfall| !self.mirror.is_marked(&shortfall.source));
        }
        let (short, missing): (Vec<_>, Vec<_>) = shortfalls.into_iter().partition(|(_, shortfall)| shortfall.exists);
        let mut made = Counts::new();
        for chunk in short.chunks(TOPICS_PER_CALL) {
            self.grow(chunk, &mut made, problems).await;
        }
        for chunk in missing.chunks(TOPICS_PER_CALL) {
            let mut orders = self.describe_sources(chunk, problems).await;
            while !orders.is_empty() {
                orders = self.create(orders, &mut made, problems).await;
            }
        }
        Ok(made)
    }

    async fn grow(&self, short: &[(Arc<str>, Shortfall)], made: &mut Counts, problems: &mut Problems) {
        let totals = short.iter().map(|(name, shortfall)| (name.clone(), shortfall.partitions)).collect();
        let outcomes = self.mirror.target.create_partitions(&totals).await;
        for (name, shortfall) in short {
            match outcomes.get(name) {
                Some(Ok(())) => drop(made.insert(name.clone(), shortfall.partitions)),
                // It has grown since the listing, and the next one will show by how much.
                Some(Err(error)) if error.code() == Some(ErrorCode::INVALID_PARTITIONS) => {}
                Some(Err(error)) => problems.raise_error(&shortfall.source, error, None),
                None => {}
            }
        }
    }

    /// A topic whose configs cannot be read is not created: a compacted log must not get a retention time.
    async fn describe_sources(&self, missing: &[(Arc<str>, Shortfall)], problems: &mut Problems) -> Vec<Order> {
        let sources: Vec<_> = missing.iter().map(|(_, shortfall)| shortfall.source.clone()).collect();
        let mut described = self.mirror.source.describe_topic_configs(&sources).await;
        let mut orders = Vec::new();
        for (name, shortfall) in missing.iter().cloned() {
            match described.remove(&shortfall.source) {
                Some(Ok(source_configs)) => {
                    orders.push(Order { name, shortfall, source_configs, with_own_configs: true })
                }
                Some(Err(error)) if !configs::is_gone(&error) => problems.raise_error(&shortfall.source, &error, None),
                _ => {}
            }
        }
        orders
    }

    /// Returns the orders that are worth another try at once, with fewer configs.
    async fn create(&mut self, orders: Vec<Order>, made: &mut Counts, problems: &mut Problems) -> Vec<Order> {
        let topics: Vec<_> = orders.iter().map(|order| self.new_topic(order)).collect();
        let mut outcomes = self.mirror.target.create_topics(&topics).await;
        let mut again = Vec::new();
        for (mut order, topic) in orders.into_iter().zip(&topics) {
            match outcomes.remove(&order.name) {
                Some(Ok(())) => drop(made.insert(order.name, order.shortfall.partitions)),
                Some(Err(error)) if self.learn_from(&error, topic, &mut order) => again.push(order),
                // Someone else was first, or an earlier one is still being deleted. The next listing tells.
                Some(Err(error)) if error.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS) => {}
                Some(Err(error)) => problems.raise_error(&order.shortfall.source, &error, remedy_for(&error)),
                None => {}
            }
        }
        again
    }

    fn new_topic(&self, order: &Order) -> NewTopic {
        let settings = &self.mirror.settings;
        let mut configs = configs::at_creation(settings, &order.source_configs);
        if order.with_own_configs {
            configs.extend(configs::unbounded_timestamps(settings, &self.unknown_keys));
        }
        configs.retain(|key, _| !self.unknown_keys.contains(key));
        settings.replication_factor.topic(order.name.clone(), order.shortfall.partitions, configs)
    }

    /// Whether the refusal shows configs that the topic can do without. No call lists the keys that a cluster knows.
    fn learn_from(&mut self, error: &Error, sent: &NewTopic, order: &mut Order) -> bool {
        let Error::Refused { code: ErrorCode::INVALID_CONFIG | ErrorCode::POLICY_VIOLATION, detail, .. } = error else {
            return false;
        };
        let Some(key) = detail.as_deref().and_then(|detail| configs::called_unknown(detail, &sent.configs)) else {
            return std::mem::take(&mut order.with_own_configs);
        };
        if self.unknown_keys.insert(key.to_owned()) && !configs::is_timestamp_bound(key) {
            tracing::warn!(
                "{} has no topic config {key}, so copies are created without it",
                self.mirror.target.alias()
            );
        }
        true
    }
}

fn remedy_for(error: &Error) -> Option<&'static str> {
    match error.code()? {
        ErrorCode::INVALID_REPLICATION_FACTOR => Some("lower replication.factor, or start more brokers"),
        ErrorCode::INVALID_CONFIG | ErrorCode::POLICY_VIOLATION => Some(configs::REMEDY),
        _ => None,
    }
}
