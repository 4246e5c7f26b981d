//! Keeps a flow from reading what it writes, where its source is also its target or its worker's cluster.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use tain_connector::config::{ConfigError, split_list};
use tain_connector::problems::{Diagnosis, ProblemKind};
use tain_connector::{Pipeline, Props};
use tain_kafka::Metadata;

use super::selection::TopicSelection;
use crate::flow::keys::POLICY_CLASS;
use crate::flow::{ClientKind, FlowSettings, Naming, Side, SourceSettings};
use crate::state::loops::looping;

const ONE_CLUSTER: &str = "the source and the target are one cluster";

/// The fault of a config under which every topic would be its own copy.
pub fn validate_own_copies(config: &Props) -> Option<ConfigError> {
    let flow = FlowSettings::parse(config)
        .ok()
        .filter(|flow| flow.enabled && flow.policy.naming == Naming::Identity && !flow.has_name_rules())?;
    let servers = |side| Some(BTreeSet::from_iter(flow.client(side, ClientKind::Admin, "").ok()?.bootstrap_servers));
    let may_rename = config.get("transforms").is_some_and(|aliases| split_list(aliases).next().is_some());
    (servers(Side::Source)? == servers(Side::Target)? && !may_rename).then(|| {
        let reason = format!("{ONE_CLUSTER}, so each topic would be its own copy; check both bootstrap.servers");
        ConfigError::invalid(POLICY_CLASS.key(), config.get(POLICY_CLASS.key()).map(String::as_str), reason)
    })
}

/// The topics of `selection` that must be left out, with the reasons.
pub(super) fn refusals(
    selection: &TopicSelection,
    settings: &SourceSettings,
    pipeline: &dyn Pipeline,
    [source, target]: [&Metadata; 2],
) -> Vec<(Arc<str>, Diagnosis)> {
    if !is_one_cluster(source, target) {
        return Vec::new();
    }
    let written: HashSet<_> = selection.mirrored.values().filter_map(|topic| topic.written.as_ref()).collect();
    let refusal = |name: &Arc<str>, scatters: bool| {
        if written.contains(name) {
            let cause = format!("{ONE_CLUSTER}, and this flow writes the topic itself");
            return Some(looping(cause, "check both bootstrap.servers, or exclude the topic"));
        }
        // Which topics its records have gone to is unknown, so it is the one to be left out.
        match scatters.then(|| pipeline.possible_topics(&settings.flow.remote_topic(name)))? {
            Ok(topics) => topics.into_iter().find(|topic| settings.select(topic).is_ok()).map(|read| {
                let cause =
                    format!("{ONE_CLUSTER}, and a transform may route its records to {read}, which this flow reads");
                looping(cause, "exclude the topics that the transforms name")
            }),
            Err(cause) => Some(Diagnosis::new(ProblemKind::Transform, cause)),
        }
    };
    selection
        .mirrored
        .iter()
        .filter_map(|(name, it)| Some((name.clone(), refusal(name, it.written.is_none())?)))
        .collect()
}

/// The offsets topic would gain a record for each copy of one, and the config topic holds the connectors' passwords.
pub(super) fn worker_topics(worker: &Metadata, source: &Metadata) -> Vec<(Arc<str>, Diagnosis)> {
    let on_source = worker.topics.iter().filter(|(name, topic)| match topic.id {
        Some(id) => source.topic_id(name) == Some(id),
        None => source.cluster_id == worker.cluster_id,
    });
    let refusal = looping("the worker keeps its own state in it", "add it to topics.exclude");
    on_source.map(|(name, _)| (name.clone(), refusal.clone())).collect()
}

/// Topic ids tell where there are any, since test clusters are often formatted with one cluster id.
fn is_one_cluster(source: &Metadata, target: &Metadata) -> bool {
    let mut ids = source.topics.iter().filter_map(|(name, topic)| Some((name, topic.id?))).peekable();
    if ids.peek().is_none() {
        return source.cluster_id == target.cluster_id;
    }
    ids.any(|(name, id)| target.topic_id(name) == Some(id))
}
