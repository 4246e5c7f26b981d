//! Connects to clusters as the connectors would, and asks them about rights. It writes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::admin::{NewTopic, Operation, RefusedConfig};
use tain_kafka::{Client, ClientSettings, Metadata};

use super::report::{Finding, Level, some_of};
use crate::operations::trial::{failing_brokers, patiently, place_of, same_login, why_not_created};

pub(super) const TOPICS_PER_QUESTION: usize = 1000;

/// A cluster, as one login sees it.
pub(super) struct Reached {
    pub client: Client,
    pub metadata: Metadata,
}

/// Rights that some feature needs on one kind of resource.
pub(super) struct Need<'a> {
    pub operations: &'a [Operation],
    /// Completes "which is needed to ...".
    pub purpose: &'a str,
    /// A warning where Tain runs on without the feature.
    pub level: Level,
}

#[derive(Default)]
pub(super) struct Probe {
    pub findings: BTreeSet<Finding>,
    /// Each login that was tried, and what it reached.
    tried: Vec<(ClientSettings, Option<Arc<Reached>>)>,
}

impl Probe {
    pub fn note(&mut self, level: Level, message: String) {
        self.findings.insert(Finding { line: None, level, key: None, message });
    }

    /// Logs in, lists the topics, and tries the address that each broker advertises.
    pub async fn reach(&mut self, alias: &str, settings: ClientSettings) -> Option<Arc<Reached>> {
        if let Some((_, reached)) = self.tried.iter().find(|(tried, _)| same_login(tried, &settings)) {
            return reached.clone();
        }
        let client = Client::new(alias, settings.clone());
        let reached = match self.ask(&client, client.metadata(None)).await {
            Some(metadata) if self.try_brokers(&client, &metadata).await => {
                Some(Arc::new(Reached { client, metadata }))
            }
            _ => None,
        };
        self.tried.push((settings, reached.clone()));
        reached
    }

    /// The answer, or `None` and a finding.
    pub async fn ask<T>(&mut self, client: &Client, call: impl Future<Output = tain_kafka::Result<T>>) -> Option<T> {
        patiently(&place_of(client), call).await.map_err(|cause| self.note(Level::Error, cause)).ok()
    }

    /// Whether any of them answers.
    async fn try_brokers(&mut self, client: &Client, metadata: &Metadata) -> bool {
        let failures = failing_brokers(client, metadata).await;
        failures.iter().for_each(|message| self.note(Level::Error, message.clone()));
        failures.len() < metadata.brokers.len()
    }

    pub async fn on_topics(&mut self, cluster: &Reached, topics: &[Arc<str>], need: Need<'_>) {
        let rights = self.ask(&cluster.client, cluster.client.topic_rights(topics)).await.unwrap_or_default();
        self.judge(cluster, "topic", &need, |operation| {
            rights.iter().filter(|(_, rights)| !rights.allow(operation)).map(|(topic, _)| topic.clone()).collect()
        });
    }

    pub async fn on_groups(&mut self, cluster: &Reached, groups: &[Arc<str>], need: Need<'_>) {
        let rights = self.ask(&cluster.client, cluster.client.group_rights(groups)).await.unwrap_or_default();
        self.judge(cluster, "group", &need, |operation| {
            rights.iter().filter(|(_, rights)| !rights.allow(operation)).map(|(group, _)| group.clone()).collect()
        });
    }

    pub async fn on_cluster(&mut self, cluster: &Reached, need: Need<'_>) {
        let rights = self.ask(&cluster.client, cluster.client.cluster_rights()).await.flatten();
        self.judge(cluster, "cluster", &need, |operation| {
            rights
                .filter(|rights| !rights.allow(operation))
                .map(|_| cluster.client.alias().into())
                .into_iter()
                .collect()
        });
    }

    /// Sends what a start would for those of `topics` that are missing, without creating them. Gives the configs that
    /// would have to give way, each with its topic.
    pub async fn on_creation(
        &mut self,
        cluster: &Reached,
        topics: impl IntoIterator<Item = NewTopic>,
    ) -> Vec<(Arc<str>, RefusedConfig)> {
        let missing =
            Vec::from_iter(topics.into_iter().filter(|topic| !cluster.metadata.topics.contains_key(&topic.name)));
        let (mut failed, mut refused) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for topics in missing.chunks(TOPICS_PER_QUESTION) {
            let outcomes = self.ask(&cluster.client, async { Ok(cluster.client.validate_topics(topics).await) }).await;
            for (topic, outcome) in outcomes.into_iter().flatten() {
                match outcome {
                    Ok(configs) => refused.extend(configs.into_iter().map(|config| (topic.clone(), config))),
                    Err(error) => {
                        failed.entry(why_not_created(&error, &topic, &cluster.metadata)).or_default().push(topic)
                    }
                }
            }
        }
        for (cause, topics) in failed {
            let message = format!("{}: cannot create {}: {cause}", cluster.client.alias(), some_of("topic", &topics));
            self.note(Level::Error, message);
        }
        refused
    }

    fn judge(&mut self, cluster: &Reached, kind: &str, need: &Need, lacking: impl Fn(Operation) -> Vec<Arc<str>>) {
        for &operation in need.operations {
            let names = lacking(operation);
            if !names.is_empty() {
                let (alias, names, purpose) = (cluster.client.alias(), some_of(kind, &names), need.purpose);
                self.note(
                    need.level,
                    format!("{alias}: no {operation:?} right on {names}, which is needed to {purpose}"),
                );
            }
        }
    }
}
