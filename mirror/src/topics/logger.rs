//! Tells the operator, once each, what is mirrored under which name and what deserves a second look.

use std::collections::BTreeSet;
use std::sync::Arc;

use tain_kafka::Metadata;
use tracing::{info, warn};

use super::discovery::PartitionCounts;
use super::selection::{SelectedTopic, TopicSelection, replica_count};
use crate::flow::{SourceSettings, some_of};

pub(super) struct TopicLogger<'a> {
    settings: &'a SourceSettings,
    /// `None` before the first round.
    told: Option<PartitionCounts>,
    thin_copies: BTreeSet<Arc<str>>,
}

impl<'a> TopicLogger<'a> {
    pub fn new(settings: &'a SourceSettings) -> Self {
        Self { settings, told: None, thin_copies: BTreeSet::new() }
    }

    pub fn tell(
        &mut self,
        selection: &TopicSelection,
        assigned: &PartitionCounts,
        source: &Metadata,
        target: &Metadata,
    ) {
        let source_alias = &self.settings.flow.source_alias;
        if self.told.is_none() && selection.mirrored.is_empty() && selection.refused.is_empty() {
            info!("none of the {} topics that {source_alias} lists is selected for mirroring", source.topics.len());
        }
        if self.told.is_none() {
            self.warn_of_thin_map(target);
        }
        let mut told = self.told.replace(assigned.clone()).unwrap_or_default();
        for ((name, topic), &partitions) in selection.mirrored.iter().zip(assigned.values()) {
            let before = told.remove(name).unwrap_or(0);
            if partitions != before && partitions > 0 {
                self.tell_of_topic(name, topic, partitions, before == 0);
            }
        }
        for name in told.keys().filter(|name| !source.topics.contains_key(*name)) {
            info!("no longer mirroring {name}, which {source_alias} has stopped listing; its copy stays");
        }
        self.warn_of_thin_copies(selection, target);
    }

    fn warn_of_thin_map(&self, target: &Metadata) {
        let (name, wanted) = (self.settings.flow.map_topic(), self.settings.map_replication_factor.wanted);
        let wanted = usize::try_from(wanted).unwrap_or(0).min(target.brokers.len());
        if let Some(replicas) = target.topics.get(&*name).map(replica_count).filter(|it| (1..wanted).contains(it)) {
            warn!(
                "all copying needs {name}, whose replication factor is {replicas}; raise it to {wanted}, like the \
                 offsets topic's, with kafka-reassign-partitions.sh"
            );
        }
    }

    fn tell_of_topic(&self, name: &str, topic: &SelectedTopic, partitions: i32, is_new: bool) {
        let size = if partitions == 1 { "1 partition".to_owned() } else { format!("{partitions} partitions") };
        match topic.destination.topic() {
            Some(copy) => info!("mirroring {name} as {copy} ({size})"),
            None => info!("mirroring {name} ({size}) to where the transforms send it"),
        }
        if is_new && self.settings.flow.policy.was_internal_before_4_0(name) {
            warn!("MirrorMaker 3.x took {name} for an internal topic; add it to topics.exclude to keep it out");
        }
    }

    fn warn_of_thin_copies(&mut self, selection: &TopicSelection, target: &Metadata) {
        let before = std::mem::take(&mut self.thin_copies);
        let mut news = Vec::new();
        for topic in selection.mirrored.values() {
            let Some((name, copy)) = topic.destination.topic().and_then(|name| target.topics.get_key_value(name))
            else {
                continue;
            };
            let replicas = replica_count(copy);
            if (1..topic.replicas).contains(&replicas)
                && self.thin_copies.insert(name.clone())
                && !before.contains(name)
            {
                news.push(format!("{name} ({replicas} of {})", topic.replicas));
            }
        }
        if !news.is_empty() {
            let copies = some_of(news);
            warn!("copies with fewer replicas than their source: {copies}; kafka-reassign-partitions.sh adds more");
        }
    }
}
