//! Creates topics and adds partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest};
use tokio::time::Instant;

use super::Outcomes;
use super::routing::Controller;
use crate::connection::text;
use crate::{Client, ErrorCode, Result, TopicMetadata};

/// A KRaft controller refuses a request that takes over 10,000 metadata records.
const RECORDS_PER_REQUEST: usize = 5000;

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
}

impl NewTopic {
    fn metadata_records(&self) -> usize {
        1 + self.partitions.unsigned_abs() as usize + self.configs.len()
    }

    fn to_wire(&self) -> CreatableTopic {
        let config = |(name, value): (&String, &String)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        };
        CreatableTopic::default()
            .with_name(text(&self.name))
            .with_num_partitions(self.partitions)
            .with_replication_factor(self.replication_factor)
            .with_configs(self.configs.iter().map(config).collect())
    }
}

impl Client {
    /// A topic that exists fails with `TOPIC_ALREADY_EXISTS`. New ones may lack leaders for a moment.
    pub async fn create_topics(&self, topics: &[NewTopic]) -> Outcomes<Arc<str>, ()> {
        let mut outcomes = self.submit_topics(topics, false).await;
        let refusal = |topic: &NewTopic| outcomes[&topic.name].as_ref().err().and_then(crate::Error::code);
        let may_be_too_wide = |topic: &&NewTopic| {
            let codes = [ErrorCode::INVALID_REPLICATION_FACTOR, ErrorCode::POLICY_VIOLATION];
            topic.factor_is_default && refusal(topic).is_some_and(|code| codes.contains(&code))
        };
        let refused: Vec<_> = topics.iter().filter(may_be_too_wide).collect();
        if refused.is_empty() {
            return outcomes;
        }
        // Counted only now, since a controller may also place replicas on a broker that is down, and so not listed.
        let brokers = match self.metadata(Some(&[])).await {
            Ok(metadata) => i16::try_from(metadata.brokers.len()).unwrap_or(i16::MAX),
            Err(error) => {
                outcomes.extend(refused.iter().map(|topic| (topic.name.clone(), Err(error.clone()))));
                return outcomes;
            }
        };
        // With enough brokers it is the cluster's policy that objects, and that takes the cluster's default.
        let factor = |topic: &NewTopic| if brokers < topic.replication_factor { brokers } else { -1 };
        let narrowed = |topic: &&NewTopic| NewTopic { replication_factor: factor(topic), ..NewTopic::clone(topic) };
        let second = self.submit_topics(&Vec::from_iter(refused.iter().map(narrowed)), false).await;
        for topic in refused.iter().filter(|topic| matches!(second.get(&topic.name), Some(Ok(())))) {
            self.note_narrowed(topic, brokers);
        }
        outcomes.extend(second);
        outcomes
    }

    /// What [`Self::create_topics`] would be told for these very settings, with nothing created.
    pub async fn validate_topics(&self, topics: &[NewTopic]) -> Outcomes<Arc<str>, ()> {
        self.submit_topics(topics, true).await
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
                .with_timeout_ms(self.controller_timeout_ms());
            let outcomes = connection.call(request).await?.results.into_iter().map(|topic| {
                let action = || format!("add partitions to {}", *topic.name);
                (topic.name.as_str().into(), connection.check(topic.error_code, topic.error_message.as_deref(), action))
            });
            Ok(outcomes.collect())
        })
        .await
    }

    /// Warns once for each cluster, whichever of the process's clients finds it small.
    fn note_narrowed(&self, NewTopic { name, replication_factor: wanted, .. }: &NewTopic, brokers: i16) {
        static SMALL_CLUSTERS: Mutex<BTreeSet<Option<String>>> = Mutex::new(BTreeSet::new());
        let cluster = self.alias();
        let news = if brokers < *wanted {
            format!("{cluster} has fewer than {wanted} brokers, so {name} got a replication factor of {brokers}")
        } else {
            format!("{cluster} refused {wanted} replicas, so {name} got its default replication factor")
        };
        if SMALL_CLUSTERS.lock().unwrap_or_else(PoisonError::into_inner).insert(self.known_cluster_id()) {
            tracing::warn!("{news}, as will any other topic whose factor is unset and does not fit");
        } else {
            tracing::debug!("{news}");
        }
    }

    async fn create_unless_raced(&self, topic: &NewTopic) -> Result<bool> {
        match self.create_topics(std::slice::from_ref(topic)).await.remove(&topic.name) {
            Some(Err(error)) if error.code() != Some(ErrorCode::TOPIC_ALREADY_EXISTS) => Err(error),
            outcome => Ok(matches!(outcome, Some(Ok(())))),
        }
    }

    async fn submit_topics(&self, mut topics: &[NewTopic], validate_only: bool) -> Outcomes<Arc<str>, ()> {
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

    async fn submit_batch(&self, topics: &[NewTopic], validate_only: bool) -> Outcomes<Arc<str>, ()> {
        let by_name: &BTreeMap<_, _> = &topics.iter().map(|topic| (topic.name.clone(), topic)).collect();
        self.routed(Controller, by_name.keys().cloned(), |connection, names| async move {
            let request = CreateTopicsRequest::default()
                .with_topics(names.iter().map(|name| by_name[name].to_wire()).collect())
                .with_timeout_ms(self.controller_timeout_ms())
                .with_validate_only(validate_only);
            let outcomes = connection.call(request).await?.topics.into_iter().map(|topic| {
                let action = || format!("create topic {}", *topic.name);
                (topic.name.as_str().into(), connection.check(topic.error_code, topic.error_message.as_deref(), action))
            });
            Ok(outcomes.collect())
        })
        .await
    }

    /// Short of our own timeout, so that a slow controller answers before we hang up.
    fn controller_timeout_ms(&self) -> i32 {
        (self.settings().request_timeout.as_millis() * 4 / 5).try_into().unwrap_or(i32::MAX)
    }
}

fn unreadiness(topic: &TopicMetadata) -> Option<ErrorCode> {
    let is_led = !topic.partitions.is_empty() && topic.partitions.iter().all(|partition| partition.leader.is_some());
    topic.error.or((!is_led).then_some(ErrorCode::LEADER_NOT_AVAILABLE))
}
