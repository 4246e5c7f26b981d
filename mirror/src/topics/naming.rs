//! Decides which source topics have a target topic to themselves, and refuses names that cannot work.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::problems::{Diagnosis, ProblemKind};

use super::selection::{TargetTopic, TopicSelection};
use crate::flow::{FlowSettings, check_topic_name, some_of};
use crate::state::map::{Feed, MapState};

const CHANGE_THE_RULES: &str = "change tain.topic.names, or exclude the topic";

/// `copy` is what the rules or the policy call the topic.
pub(super) fn check_name(flow: &FlowSettings, topic: &str, copy: &str) -> Result<(), Diagnosis> {
    if flow.name_by_rule(topic).is_ok_and(|name| name.is_none()) {
        return Ok(());
    }
    let is_reserved = flow.policy.is_internal(copy) || flow.policy.is_heartbeats(copy);
    let fault =
        check_topic_name(copy).err().or(is_reserved.then(|| "that is the name of an internal topic".to_owned()));
    let refusal = |fault| Diagnosis::new(ProblemKind::Naming, format!("a rule calls its copy {copy:?}, and {fault}"));
    fault.map_or(Ok(()), |fault| Err(refusal(fault).remedy(CHANGE_THE_RULES)))
}

/// A router may merge topics, and those that it does not are copies like any other. Rules may not merge them: the
/// topic that `map` shows to have had the name first keeps it.
pub(super) fn settle_shared_names(selection: &mut TopicSelection, flow: &FlowSettings, map: &MapState) {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    selection.mirrored.keys().for_each(|it| by_name.entry(flow.remote_topic(it)).or_default().push(it.clone()));
    for (name, topics) in by_name.into_iter().filter(|(_, topics)| topics.len() > 1) {
        let has_it = |topic: &&Arc<str>| {
            let feed =
                selection.mirrored[*topic].written.clone().map(|target| Feed { topic: Arc::clone(topic), target });
            feed.is_some_and(|feed| map.origins().lineage(&feed).is_some_and(|lineage| !lineage.ended))
        };
        let holder = topics.iter().find(has_it);
        let cause = format!("{} would all be copied to {name}", some_of(&topics));
        for topic in topics.iter().filter(|topic| Some(*topic) != holder) {
            selection.refuse(topic, Diagnosis::new(ProblemKind::Naming, &cause).remedy(CHANGE_THE_RULES));
        }
    }
    let mut feeders = BTreeMap::<_, usize>::new();
    selection.mirrored.values().filter_map(|it| it.written.clone()).for_each(|it| *feeders.entry(it).or_default() += 1);
    for topic in selection.mirrored.values_mut() {
        if let TargetTopic::Routed(name) = &topic.destination
            && feeders[name] == 1
        {
            topic.destination = TargetTopic::Copy(name.clone());
        }
    }
}
