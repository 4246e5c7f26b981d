//! Creates target topics with their source's configs, and adds partitions to those that lack some.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_connector::Props;
use tain_connector::problems::{Diagnose, ProblemSet, Subject};
use tain_kafka::admin::NewTopic;
use tain_kafka::{Error, ErrorCode};

use super::configs::{self, TOPICS_PER_CALL, TopicConfigs};
use super::context::TopicContext;
use super::discovery::PartitionCounts;
use super::selection::Shortfall;
use crate::flow::SourceSettings;
use crate::state::map::{AppliedConfigs, MapError};

pub(super) struct TopicCreator<'a> {
    context: &'a TopicContext,
    /// The configs that the target has said it does not know.
    unknown_keys: BTreeSet<String>,
}

/// A topic to create, and what is known of its source.
struct TopicToCreate {
    name: Arc<str>,
    shortfall: Shortfall,
    source_configs: TopicConfigs,
    /// What is left to try, the current one first.
    attempts: &'static [Extras],
}

/// The configs that Tain adds to those of the source topic itself, which a target's policy may refuse.
#[derive(Clone, Copy)]
pub struct Extras {
    retention: bool,
    timestamps: bool,
}

/// A refusal need not name its cause, so each goes in turn.
pub const ATTEMPTS: [Extras; 4] = [
    Extras { retention: true, timestamps: true },
    Extras { retention: true, timestamps: false },
    Extras { retention: false, timestamps: true },
    Extras { retention: false, timestamps: false },
];

impl Extras {
    pub fn configs(self, settings: &SourceSettings, source: &TopicConfigs, unknown_keys: &BTreeSet<String>) -> Props {
        let mut configs = if self.timestamps { configs::for_timestamps(settings, unknown_keys) } else { Props::new() };
        configs.extend(configs::at_creation(settings, source, self.retention));
        configs.retain(|key, _| !unknown_keys.contains(key));
        configs
    }
}

impl<'a> TopicCreator<'a> {
    pub fn new(context: &'a TopicContext) -> Self {
        Self { context, unknown_keys: BTreeSet::new() }
    }

    /// Returns the new partition counts of the topics for which it worked.
    pub async fn make_room(
        &mut self,
        mut shortfalls: BTreeMap<Arc<str>, Shortfall>,
        problems: &mut ProblemSet,
    ) -> Result<PartitionCounts, MapError> {
        if !shortfalls.is_empty() {
            self.context.prepare_to_write().await?;
            shortfalls.retain(|_, shortfall| !self.context.is_marked(&shortfall.source));
        }
        let (short, missing): (Vec<_>, Vec<_>) = shortfalls.into_iter().partition(|(_, shortfall)| shortfall.exists);
        let mut made = PartitionCounts::new();
        for chunk in short.chunks(TOPICS_PER_CALL) {
            self.grow(chunk, &mut made, problems).await;
        }
        for chunk in missing.chunks(TOPICS_PER_CALL) {
            let mut orders = self.describe_sources(chunk, problems).await;
            self.context.applied_configs.put(orders.iter().map(|order| self.applied_configs(order)).collect()).await?;
            while !orders.is_empty() {
                orders = self.create(orders, &mut made, problems).await;
            }
        }
        Ok(made)
    }

    async fn grow(&self, short: &[(Arc<str>, Shortfall)], made: &mut PartitionCounts, problems: &mut ProblemSet) {
        let totals = short.iter().map(|(name, shortfall)| (name.clone(), shortfall.partitions)).collect();
        let outcomes = self.context.target.create_partitions(&totals).await;
        for (name, shortfall) in short {
            match outcomes.get(name) {
                Some(Ok(())) => drop(made.insert(name.clone(), shortfall.partitions)),
                // It has grown since the listing, and the next one will show by how much.
                Some(Err(error)) if error.code() == Some(ErrorCode::INVALID_PARTITIONS) => {}
                Some(Err(error)) => problems.raise(Subject::Topic(shortfall.source.clone()), error.diagnosis()),
                None => {}
            }
        }
    }

    /// A topic whose configs cannot be read is not created: a compacted log must not get a retention time.
    async fn describe_sources(
        &self,
        missing: &[(Arc<str>, Shortfall)],
        problems: &mut ProblemSet,
    ) -> Vec<TopicToCreate> {
        let sources: Vec<_> = missing.iter().map(|(_, shortfall)| shortfall.source.clone()).collect();
        let mut described = self.context.source.describe_topic_configs(&sources).await;
        let mut orders = Vec::new();
        for (name, shortfall) in missing.iter().cloned() {
            match described.remove(&shortfall.source) {
                Some(Ok(source_configs)) => {
                    orders.push(TopicToCreate { name, shortfall, source_configs, attempts: &ATTEMPTS })
                }
                Some(Err(error)) if !configs::is_gone(&error) => {
                    problems.raise(Subject::Topic(shortfall.source.clone()), error.diagnosis())
                }
                _ => {}
            }
        }
        orders
    }

    /// Returns the orders that are worth another try at once, with fewer configs.
    async fn create(
        &mut self,
        orders: Vec<TopicToCreate>,
        made: &mut PartitionCounts,
        problems: &mut ProblemSet,
    ) -> Vec<TopicToCreate> {
        let topics: Vec<_> = orders.iter().map(|order| self.new_topic(order)).collect();
        let mut outcomes = self.context.target.create_topics(&topics).await;
        let mut again = Vec::new();
        for (mut order, topic) in orders.into_iter().zip(&topics) {
            match outcomes.remove(&order.name) {
                Some(Ok(())) => {
                    if !order.attempts[0].retention {
                        let (alias, name) = (self.context.target.alias(), &order.name);
                        tracing::warn!(
                            "{alias} refused to create {name} with its source's retention, so it has {alias}'s default"
                        );
                    }
                    made.insert(order.name, order.shortfall.partitions);
                }
                Some(Err(error)) if self.learn_from(&error, topic, &mut order) => again.push(order),
                // Someone else was first, or an earlier one is still being deleted. The next listing tells.
                Some(Err(error)) if error.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS) => {}
                Some(Err(error)) => problems
                    .raise(Subject::Topic(order.shortfall.source), error.diagnosis().or_remedy(remedy_for(&error))),
                None => {}
            }
        }
        again
    }

    fn applied_configs(&self, order: &TopicToCreate) -> (Arc<str>, AppliedConfigs) {
        let mut configs = ATTEMPTS[0].configs(&self.context.settings, &order.source_configs, &self.unknown_keys);
        configs.retain(|key, _| !configs::is_timestamp_bound(key));
        let values = configs.into_iter().map(|(key, value)| (key, [value].into())).collect();
        (order.name.clone(), AppliedConfigs { values })
    }

    fn new_topic(&self, order: &TopicToCreate) -> NewTopic {
        let settings = &self.context.settings;
        let configs = order.attempts[0].configs(settings, &order.source_configs, &self.unknown_keys);
        let factor = settings.replication_factor.for_copy_of(order.shortfall.replicas);
        factor.topic(order.name.clone(), order.shortfall.partitions, configs)
    }

    /// Whether the refusal shows configs that the topic can do without. No call lists the keys that a cluster knows.
    fn learn_from(&mut self, error: &Error, sent: &NewTopic, order: &mut TopicToCreate) -> bool {
        let Error::Refused { code: ErrorCode::INVALID_CONFIG | ErrorCode::POLICY_VIOLATION, detail, .. } = error else {
            return false;
        };
        let Some(key) = detail.as_deref().and_then(|detail| configs::called_unknown(detail, &sent.configs)) else {
            order.attempts = &order.attempts[1..];
            return !order.attempts.is_empty();
        };
        if self.unknown_keys.insert(key.to_owned()) && !configs::is_timestamp_bound(key) {
            tracing::warn!(
                "{} has no topic config {key}, so copies are created without it",
                self.context.target.alias()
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
