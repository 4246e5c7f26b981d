//! Creates topics and adds partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::{ApiKey, CreatePartitionsRequest, CreateTopicsRequest};
use tokio::time::Instant;

use super::Outcomes;
use super::fitting::{Fallback, Fitting, RefusedConfig};
use super::routing::Controller;
use crate::connection::text;
use crate::{Client, ErrorCode, Result, TopicMetadata};

/// A KRaft controller refuses a request that takes over 10,000 metadata records.
const RECORDS_PER_REQUEST: usize = 5000;

type Configs = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewTopic {
    pub name: Arc<str>,
    /// -1 for the broker's default.
    pub partitions: i32,
    /// -1 for the broker's default.
    pub replication_factor: i16,
    /// The user did not choose the factor, so a cluster too small for it gives a replica to each broker.
    pub factor_is_default: bool,
    pub configs: BTreeMap<String, String>,
    /// By key, for the configs that may give way. The cluster has to take the others as they are.
    pub fallbacks: BTreeMap<String, Fallback>,
}

impl NewTopic {
    /// Asks for the first of `values` that the cluster takes, or else does without the config.
    pub fn preferring(mut self, key: &str, values: &[&str]) -> Self {
        if let [first, others @ ..] = values {
            let instead = others.iter().map(|value| (key.to_owned(), (*value).to_owned())).collect();
            self.configs.insert(key.to_owned(), (*first).to_owned());
            self.fallbacks.insert(key.to_owned(), Fallback { instead, is_needed: false });
        }
        self
    }

    fn metadata_records(&self) -> usize {
        1 + self.partitions.unsigned_abs() as usize + self.configs.len()
    }

    /// Before Kafka 2.4 a request cannot ask for the broker's defaults, and `defaults` stand in for them.
    fn to_wire(&self, defaults: Option<(i32, i16)>) -> CreatableTopic {
        let partitions = defaults.filter(|_| self.partitions < 0).map_or(self.partitions, |it| it.0);
        let factor = defaults.filter(|_| self.replication_factor < 0).map_or(self.replication_factor, |it| it.1);
        let config = |(name, value): (&String, &String)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        };
        CreatableTopic::default()
            .with_name(text(&self.name))
            .with_num_partitions(partitions)
            .with_replication_factor(factor)
            .with_configs(self.configs.iter().map(config).collect())
    }
}

impl Client {
    /// Creates each topic as near to its wish as the cluster allows, and says what had to give way. A topic that exists
    /// fails with `TOPIC_ALREADY_EXISTS`. New ones may lack leaders for a moment.
    pub async fn create_topics(&self, topics: &[NewTopic]) -> Outcomes<Arc<str>, Vec<RefusedConfig>> {
        self.fit_topics(topics, false).await
    }

    /// Sends the requests of [`Self::create_topics`], with nothing created.
    pub async fn validate_topics(&self, topics: &[NewTopic]) -> Outcomes<Arc<str>, Vec<RefusedConfig>> {
        self.fit_topics(topics, true).await
    }

    /// The configs that the topic would get with none of its own. Empty before Kafka 2.4, without the right to describe
    /// them, and if the topic is refused.
    pub async fn default_configs(&self, topic: &NewTopic) -> Configs {
        let bare = NewTopic { configs: Configs::new(), fallbacks: BTreeMap::new(), ..topic.clone() };
        let mut fitting = Fitting::new(&bare);
        while let Some(answer) = self.submit_topics(&[fitting.request()], true).await.remove(&bare.name) {
            match answer {
                Ok(configs) => return configs,
                Err(error)
                    if fitting
                        .answer(Err(error.clone()), self.known_brokers().try_into().unwrap_or(i16::MAX))
                        .is_none() => {}
                Err(_) => break,
            }
        }
        Configs::new()
    }

    /// Each round takes every unfinished topic one step further, so the requests do not grow with the topics.
    async fn fit_topics(&self, topics: &[NewTopic], validate_only: bool) -> Outcomes<Arc<str>, Vec<RefusedConfig>> {
        let (mut outcomes, mut fittings) = (Outcomes::new(), Vec::from_iter(topics.iter().map(Fitting::new)));
        while !fittings.is_empty() {
            let of_kind =
                |is_trial| Vec::from_iter(fittings.iter().filter(|it| it.is_trial() == is_trial).map(Fitting::request));
            let mut answers = self.submit_topics(&of_kind(true), true).await;
            answers.append(&mut self.submit_topics(&of_kind(false), validate_only).await);
            // Counted only now, since a controller may also place replicas on a broker that is down, and so not listed.
            let brokers = i16::try_from(self.known_brokers()).unwrap_or(i16::MAX);
            fittings.retain_mut(|fitting| {
                let wish = fitting.wish();
                let Some(answer) = answers.get(&wish.name) else { return false };
                let Some(outcome) = fitting.answer(answer.clone().map(drop), brokers) else { return true };
                let factor = fitting.request().replication_factor;
                if outcome.is_ok() && !validate_only && factor != wish.replication_factor {
                    self.note_factor(wish, factor, brokers);
                }
                outcomes.insert(wish.name.clone(), outcome);
                false
            });
        }
        outcomes
    }

    /// Creates the topic unless it exists, waits until each partition has a leader, and says whether it
    /// was created. A topic that was made by hand needs no right to create.
    pub async fn ensure_topic(&self, topic: &NewTopic) -> Result<bool> {
        let deadline = Instant::now() + self.settings().api_timeout;
        let name = &topic.name;
        let mut created = None;
        let mut looks = 0;
        loop {
            let found = self.metadata(Some(std::slice::from_ref(name))).await?.topics.remove(name);
            let Some(code) = found.map_or(Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION), |found| unreadiness(&found))
            else {
                return Ok(created == Some(true));
            };
            if code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION && created.is_none() {
                created = Some(self.create_unless_raced(topic).await?);
                continue;
            }
            if !code.is_retriable() || Instant::now() >= deadline {
                return Err(self.refusal(format!("serve topic {name}"), code));
            }
            looks += 1;
            tokio::time::sleep(self.settings().reconnect_backoff.after(looks)).await;
        }
    }

    /// Grows each topic to the given number of partitions. One that has as many fails with
    /// `INVALID_PARTITIONS`.
    pub async fn create_partitions(&self, totals: &BTreeMap<Arc<str>, i32>) -> Outcomes<Arc<str>, ()> {
        self.routed(Controller, totals.keys().cloned(), |connection, names| async move {
            let grown = |name: &Arc<str>| {
                CreatePartitionsTopic::default().with_name(text(name)).with_count(totals[name]).with_assignments(None)
            };
            let request = CreatePartitionsRequest::default()
                .with_topics(names.iter().map(grown).collect())
                .with_timeout_ms(self.broker_timeout_ms());
            let outcomes = connection.call(request).await?.results.into_iter().map(|topic| {
                let action = || format!("add partitions to {}", *topic.name);
                (topic.name.as_str().into(), connection.check(topic.error_code, topic.error_message.as_deref(), action))
            });
            Ok(outcomes.collect())
        })
        .await
    }

    /// Warns once for each cluster, whichever of the process's clients finds it out.
    fn note_factor(&self, NewTopic { name, replication_factor: wanted, .. }: &NewTopic, factor: i16, brokers: i16) {
        static TOLD: Mutex<BTreeSet<Option<String>>> = Mutex::new(BTreeSet::new());
        let cluster = self.alias();
        let news = match factor {
            -1 => format!("{cluster} refused {wanted} replicas, so {name} got its default replication factor"),
            _ if factor == brokers && brokers < *wanted => {
                format!("{cluster} has fewer than {wanted} brokers, so {name} got a replication factor of {brokers}")
            }
            _ => format!("{cluster} refused {wanted} replicas, so {name} got a replication factor of {factor}"),
        };
        if TOLD.lock().unwrap_or_else(PoisonError::into_inner).insert(self.known_cluster_id()) {
            tracing::warn!("{news}, as will any other topic whose factor is unset and does not fit");
        } else {
            tracing::debug!("{news}");
        }
    }

    async fn create_unless_raced(&self, topic: &NewTopic) -> Result<bool> {
        match self.create_topics(std::slice::from_ref(topic)).await.remove(&topic.name) {
            Some(Err(error)) if error.code() != Some(ErrorCode::TOPIC_ALREADY_EXISTS) => Err(error),
            outcome => Ok(matches!(outcome, Some(Ok(_)))),
        }
    }

    /// Gives the configs that each topic has, where the cluster says so.
    async fn submit_topics(&self, mut topics: &[NewTopic], validate_only: bool) -> Outcomes<Arc<str>, Configs> {
        let mut outcomes = Outcomes::new();
        while !topics.is_empty() {
            let mut records = 0;
            let fitting = topics.iter().take_while(|topic| {
                records += topic.metadata_records();
                records <= RECORDS_PER_REQUEST
            });
            let (batch, rest) = topics.split_at(fitting.count().max(1));
            outcomes.extend(self.submit_batch(batch, validate_only).await);
            topics = rest;
        }
        outcomes
    }

    async fn submit_batch(&self, topics: &[NewTopic], validate_only: bool) -> Outcomes<Arc<str>, Configs> {
        let by_name: &BTreeMap<_, _> = &topics.iter().map(|topic| (topic.name.clone(), topic)).collect();
        self.routed(Controller, by_name.keys().cloned(), |connection, names| async move {
            let defaults =
                (!connection.offers(ApiKey::CreateTopics, 4)).then(|| (1, self.known_brokers().clamp(1, 3) as i16));
            let request = CreateTopicsRequest::default()
                .with_topics(names.iter().map(|name| by_name[name].to_wire(defaults)).collect())
                .with_timeout_ms(self.broker_timeout_ms())
                .with_validate_only(validate_only);
            let outcomes = connection.call(request).await?.topics.into_iter().map(|topic| {
                let action = || format!("create topic {}", *topic.name);
                let configs = topic
                    .configs
                    .iter()
                    .flatten()
                    .filter_map(|it| Some((it.name.to_string(), it.value.as_ref()?.to_string())));
                let outcome = connection.check(topic.error_code, topic.error_message.as_deref(), action);
                (topic.name.as_str().into(), outcome.map(|()| configs.collect()))
            });
            Ok(outcomes.collect())
        })
        .await
    }

    /// Short of our own timeout, so that a slow broker answers before we hang up.
    pub(super) fn broker_timeout_ms(&self) -> i32 {
        (self.settings().request_timeout.as_millis() * 4 / 5).try_into().unwrap_or(i32::MAX)
    }
}

fn unreadiness(topic: &TopicMetadata) -> Option<ErrorCode> {
    let is_led = !topic.partitions.is_empty() && topic.partitions.iter().all(|partition| partition.leader.is_some());
    topic.error.or((!is_led).then_some(ErrorCode::LEADER_NOT_AVAILABLE))
}
