//! Decides from the two clusters' listings which topics are mirrored, and what the target lacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_connector::Pipeline;
use tain_connector::problems::{Diagnosis, ProblemKind};
use tain_kafka::{Error, Metadata, TopicMetadata};

use super::{naming, own_copies};
use crate::flow::{LeftOut, SourceSettings};
use crate::state::loops::{LoopFindings, LoopGuard, UnmarkedReason};
use crate::state::map::{Feed, MapState, MapTopic};
use crate::state::origins::Origins;

/// Where a source topic's records go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum TargetTopic {
    /// A topic that no other of the flow feeds. It follows the source's partitions, configs and ACLs.
    Copy(Arc<str>),
    /// A topic that a transform names, and that others feed too. It is created and grown, but not synced.
    Routed(Arc<str>),
    /// It depends on the record, or `topic.creation.*` is in charge of it.
    Unmanaged,
}

impl TargetTopic {
    pub fn topic(&self) -> Option<&Arc<str>> {
        match self {
            Self::Copy(topic) | Self::Routed(topic) => Some(topic),
            Self::Unmanaged => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SelectedTopic {
    pub destination: TargetTopic,
    /// The topic that its records reach, managed or not, unless that depends on the record.
    pub written: Option<Arc<str>>,
    /// 0 when the source lists the topic but cannot describe it yet.
    pub partitions: i32,
    pub replicas: usize,
}

#[derive(Debug, Default)]
pub(super) struct TopicSelection {
    /// By their names on the source.
    pub mirrored: BTreeMap<Arc<str>, SelectedTopic>,
    pub refused: BTreeMap<Arc<str>, Diagnosis>,
}

/// A target topic with too few partitions, or none at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Shortfall {
    /// The source topic that needs the most partitions there.
    pub source: Arc<str>,
    pub partitions: i32,
    pub replicas: usize,
    pub exists: bool,
}

impl TopicSelection {
    pub fn take(
        settings: &SourceSettings,
        pipeline: &dyn Pipeline,
        [source, target]: [&Metadata; 2],
        map: &MapState,
    ) -> Self {
        let mut selection = Self::default();
        for (name, topic) in &source.topics {
            let described = match settings.select(name) {
                Ok(()) => describe(settings, pipeline, name, topic),
                Err(LeftOut::Undecided(error)) => Err(Diagnosis::new(ProblemKind::Filter, error)),
                Err(_) => continue,
            };
            match described {
                Ok(mirrored) => drop(selection.mirrored.insert(name.clone(), mirrored)),
                Err(refusal) => selection.refuse(name, refusal),
            }
        }
        for (name, refusal) in own_copies::refusals(&selection, settings, pipeline, [source, target]) {
            selection.refuse(&name, refusal);
        }
        naming::settle_shared_names(&mut selection, &settings.flow, map);
        selection
    }

    /// Refuses each topic that may loop.
    pub async fn check_loops(
        &mut self,
        guard: &mut LoopGuard<'_>,
        origins: &Origins,
        target: &Metadata,
        forward: Option<&MapTopic>,
        unmarked_reason: Option<UnmarkedReason>,
    ) -> Result<LoopFindings, Error> {
        let mut findings = guard.examine(self.feeds(), origins, target, forward, unmarked_reason).await?;
        findings.refusals.drain(..).for_each(|(topic, refusal)| self.refuse(&topic, refusal));
        Ok(findings)
    }

    fn feeds(&self) -> Vec<Feed> {
        let feed =
            |(topic, it): (&Arc<str>, &SelectedTopic)| Some(Feed { topic: topic.clone(), target: it.written.clone()? });
        self.mirrored.iter().filter_map(feed).collect()
    }

    pub fn refuse(&mut self, topic: &Arc<str>, refusal: Diagnosis) {
        self.mirrored.remove(topic);
        self.refused.insert(topic.clone(), refusal);
    }

    /// By the names on the target.
    pub fn shortfalls(&self, target: &Metadata) -> BTreeMap<Arc<str>, Shortfall> {
        let mut shortfalls = BTreeMap::<Arc<str>, Shortfall>::new();
        for (source, topic) in &self.mirrored {
            let Some(name) = topic.destination.topic() else { continue };
            let present = target.topics.get(name).map(partition_count);
            let covered = shortfalls.get(name).map(|other| other.partitions).or(present).unwrap_or(0);
            // A topic listed without partitions is still being created.
            if topic.partitions > covered && present != Some(0) {
                let shortfall = Shortfall {
                    source: source.clone(),
                    partitions: topic.partitions,
                    replicas: topic.replicas,
                    exists: present.is_some(),
                };
                shortfalls.insert(name.clone(), shortfall);
            }
        }
        shortfalls
    }
}

impl SelectedTopic {
    /// How many partitions a task may have: those that the target has too, and those it had `before`.
    pub fn ready(&self, on_target: impl FnOnce(&str) -> i32, before: i32) -> i32 {
        if self.partitions == 0 {
            return before;
        }
        let room = self.destination.topic().map_or(self.partitions, |name| on_target(name));
        room.max(before).min(self.partitions)
    }
}

fn describe(
    settings: &SourceSettings,
    pipeline: &dyn Pipeline,
    name: &str,
    topic: &TopicMetadata,
) -> Result<SelectedTopic, Diagnosis> {
    let copy = settings.flow.remote_topic(name);
    naming::check_name(&settings.flow, name, &copy)?;
    let plan = pipeline.plan(&copy).map_err(|cause| Diagnosis::new(ProblemKind::Transform, cause))?;
    let written: Option<Arc<str>> = plan.topic().map(Into::into);
    let destination = match written.clone() {
        Some(written) if *written == copy => TargetTopic::Copy(written),
        Some(written) if !settings.flow.worker_creates_topics => TargetTopic::Routed(written),
        _ => TargetTopic::Unmanaged,
    };
    Ok(SelectedTopic { destination, written, partitions: partition_count(topic), replicas: replica_count(topic) })
}

pub fn partition_count(topic: &TopicMetadata) -> i32 {
    i32::try_from(topic.partitions.len()).unwrap_or(i32::MAX)
}

/// The least, since a partition that is being moved has extra replicas.
pub fn replica_count(topic: &TopicMetadata) -> usize {
    topic.partitions.iter().map(|partition| partition.replicas).min().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use tain_connector::{Failure, Plan, Record, Unchanged, Verdict};
    use tain_kafka::{PartitionMetadata, TopicId};

    use super::*;
    use crate::flow::source_settings::tests::settings;

    /// Each topic as (name, id, partitions).
    fn listing(topics: &[(&str, u128, usize)]) -> Metadata {
        let topic = |&(name, id, partitions): &(&str, u128, usize)| {
            let partitions = vec![PartitionMetadata::default(); partitions];
            (name.into(), TopicMetadata { id: Some(TopicId::from_u128(id)), error: None, partitions })
        };
        Metadata { topics: topics.iter().map(topic).collect(), ..Metadata::default() }
    }

    fn shortfall(target: &str, source: &str, partitions: i32, exists: bool) -> (Arc<str>, Shortfall) {
        (target.into(), Shortfall { source: source.into(), partitions, replicas: 0, exists })
    }

    struct IntoOneTopic;

    impl Pipeline for IntoOneTopic {
        fn plan(&self, _: &str) -> Result<Plan, Failure> {
            Ok(Plan::Unchanged { topic: "all".to_owned() })
        }

        fn apply(&self, _: &mut Record<'_>) -> Result<Verdict, Failure> {
            Ok(Verdict::Keep)
        }
    }

    #[test]
    fn missing_topics_are_created_and_short_ones_grown() {
        let source = listing(&[("new", 1, 2), ("short", 2, 3), ("wide", 3, 1), ("B.back", 4, 1), ("starting", 5, 0)]);
        let target = listing(&[("A.short", 6, 1), ("A.wide", 7, 4)]);
        let selection = TopicSelection::take(&settings(&[]), &Unchanged, [&source, &target], &MapState::default());
        let expected = [shortfall("A.new", "new", 2, false), shortfall("A.short", "short", 3, true)];
        assert_eq!(selection.shortfalls(&target), expected.into());
    }

    #[test]
    fn a_topic_fed_by_several_gets_the_most_partitions_unless_the_worker_creates_it() {
        let (source, target) = (listing(&[("a", 1, 2), ("b", 2, 5), ("c", 3, 1)]), listing(&[]));
        let lacking = |entries| {
            TopicSelection::take(&settings(entries), &IntoOneTopic, [&source, &target], &MapState::default())
                .shortfalls(&target)
        };
        assert_eq!(lacking(&[]), [shortfall("all", "b", 5, false)].into());
        assert!(lacking(&[("topic.creation.default.partitions", "9")]).is_empty());
    }

    #[test]
    fn a_flow_within_one_cluster_does_not_copy_its_own_copies() {
        let cluster = listing(&[("t", 1, 1), ("A.t", 2, 1)]);
        let selection = TopicSelection::take(&settings(&[]), &Unchanged, [&cluster, &cluster], &MapState::default());
        assert!(selection.mirrored.keys().eq([&"t".into()]) && selection.refused["A.t"].kind == ProblemKind::Loop);
    }

    #[test]
    fn nor_does_it_without_topic_ids_or_where_the_worker_creates_the_topic() {
        let mut cluster = listing(&[("t", 1, 1), ("all", 2, 1)]);
        let settings = settings(&[("topic.creation.default.partitions", "9")]);
        for has_ids in [true, false] {
            cluster.topics.values_mut().for_each(|topic| topic.id = topic.id.filter(|_| has_ids));
            let selection = TopicSelection::take(&settings, &IntoOneTopic, [&cluster, &cluster], &MapState::default());
            assert!(selection.mirrored.keys().eq([&"t".into()]) && selection.refused["all"].kind == ProblemKind::Loop);
        }
    }

    #[test]
    fn a_partition_waits_for_the_target_but_is_not_taken_back() {
        let destination = TargetTopic::Copy("A.t".into());
        let topic = SelectedTopic { destination, written: None, partitions: 4, replicas: 1 };
        assert_eq!([topic.ready(|_| 0, 0), topic.ready(|_| 2, 0), topic.ready(|_| 9, 0)], [0, 2, 4]);
        assert_eq!([topic.ready(|_| 0, 3), topic.ready(|_| 9, 6)], [3, 4]);
        assert_eq!(SelectedTopic { partitions: 0, ..topic }.ready(|_| 4, 4), 4);
    }
}
