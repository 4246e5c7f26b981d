//! Creates target topics with their source's configs, and adds partitions to those that lack some.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::Props;
use tain_connector::problems::{Diagnose, ProblemSet, Subject};
use tain_kafka::admin::NewTopic;
use tain_kafka::{Client, Error, ErrorCode};

use super::configs::{self, TOPICS_PER_CALL};
use super::context::TopicContext;
use super::discovery::PartitionCounts;
use super::selection::Shortfall;
use crate::flow::SourceSettings;
use crate::state::map::{AppliedConfigs, MapError};

pub(super) struct TopicCreator<'a> {
    context: &'a TopicContext,
}

impl<'a> TopicCreator<'a> {
    pub fn new(context: &'a TopicContext) -> Self {
        Self { context }
    }

    /// Returns the new partition counts of the topics for which it worked.
    pub async fn make_room(
        &self,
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
            self.create(chunk, &mut made, problems).await?;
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

    async fn create(
        &self,
        missing: &[(Arc<str>, Shortfall)],
        made: &mut PartitionCounts,
        problems: &mut ProblemSet,
    ) -> Result<(), MapError> {
        let TopicContext { settings, source, target, applied_configs, discovered, .. } = self.context;
        let mut topics = Vec::new();
        for (original, planned) in plan_copies(settings, source, Some(target), missing).await {
            match planned {
                Ok(topic) => topics.push((original, topic)),
                Err(error) => problems.raise(Subject::Topic(original), error.diagnosis()),
            }
        }
        applied_configs.put(topics.iter().map(|(_, topic)| (topic.name.clone(), applied(topic))).collect()).await?;
        let (originals, topics): (Vec<_>, Vec<_>) = topics.into_iter().unzip();
        let mut outcomes = target.create_topics(&topics).await;
        for (original, NewTopic { name, partitions, .. }) in originals.into_iter().zip(topics) {
            match outcomes.remove(&name) {
                Some(Ok(refused)) => {
                    refused.into_iter().for_each(|it| discovered.refused_configs.note(target.alias(), &name, it));
                    made.insert(name, partitions);
                }
                // Someone else was first, or an earlier one is still being deleted. The next listing tells.
                Some(Err(error)) if error.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS) => {}
                Some(Err(error)) => {
                    problems.raise(Subject::Topic(original), error.diagnosis().or_remedy(remedy_for(&error)))
                }
                None => {}
            }
        }
        Ok(())
    }
}

/// Each topic to create, beside its source's name. One whose source's configs cannot be read is not created: a compacted
/// log must not get a retention time.
pub(super) async fn plan_copies(
    settings: &SourceSettings,
    source: &Client,
    target: Option<&Client>,
    missing: &[(Arc<str>, Shortfall)],
) -> Vec<(Arc<str>, Result<NewTopic, Error>)> {
    let originals = Vec::from_iter(missing.iter().map(|(_, shortfall)| shortfall.source.clone()));
    let mut described = source.describe_topic_configs(&originals).await;
    let defaults = match target.zip(missing.first()) {
        Some((target, (name, first))) => configs::target_defaults(settings, target, name, first.replicas).await,
        None => Props::new(),
    };
    let plan = |(name, Shortfall { source, partitions, replicas, .. }): &(Arc<str>, Shortfall)| {
        let configs = described.remove(source).filter(|it| !it.as_ref().is_err_and(configs::is_gone))?;
        Some((
            source.clone(),
            configs.map(|it| configs::new_copy(settings, name.clone(), *partitions, *replicas, &it, &defaults)),
        ))
    };
    missing.iter().filter_map(plan).collect()
}

/// Every value that the topic may come to have.
fn applied(topic: &NewTopic) -> AppliedConfigs {
    let stand_ins = topic.fallbacks.values().flat_map(|fallback| &fallback.instead).map(|(key, value)| (key, value));
    let mut applied = AppliedConfigs::default();
    for (key, value) in topic.configs.iter().chain(stand_ins).filter(|(key, _)| !configs::is_timestamp_bound(key)) {
        applied.add(key, value);
    }
    applied
}

pub fn remedy_for(error: &Error) -> Option<&'static str> {
    match error.code()? {
        ErrorCode::INVALID_REPLICATION_FACTOR => Some("set a replication.factor that the cluster takes, or none"),
        code if code.is_objection() => Some(configs::REMEDY),
        _ => None,
    }
}
