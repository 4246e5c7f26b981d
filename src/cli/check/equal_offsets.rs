//! Whether the topics under `tain.offsets=same` can keep their offsets, and what padding their copies would take.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_connector::config::split_list;
use tain_connector::problems::Diagnosis;
use tain_connector::{Pipeline, Plan, Props, Unchanged};
use tain_kafka::admin::Operation::{Alter, ClusterAction, Delete, DescribeConfigs, Read};
use tain_kafka::{Client, Feature, Metadata, TopicPartition};
use tain_mirror::flow::{GIVE_UP_EQUAL_OFFSETS, SourceSettings, TopicCopying, check_topic_name};
use tain_mirror::operations::equal_offsets::{PreviewedPartition, Readers, preview};
use tain_mirror::state::map::Route;

use super::online::{need, producer_settings};
use super::probe::{Probe, Reached};
use super::report::{Level, MirroredTopic, PaddingEstimate, some_of, told};
use crate::operations::trial::read_map;
use crate::worker::WorkerSettings;

/// Of one task and one broker on loopback, as docs/reference/performance.md has it.
const OFFSETS_PER_SECOND: f64 = 10e6;
/// As the rate limit counts them.
const PADDING_BYTES: f64 = 0.9;
const TOMBSTONE_BYTES: f64 = 4.0;
/// So that a question ends in time even if each partition has to be read.
const PARTITIONS_PER_QUESTION: usize = 200;

/// A source connector that has `tain.offsets=same`.
pub(super) struct EqualOffsetsCheck {
    settings: SourceSettings,
    pipeline: Arc<dyn Pipeline>,
    is_idempotent: bool,
    is_exactly_once: bool,
}

/// Each with the login that a task would use.
pub(super) struct Logins<'a> {
    pub source: Readers<'a>,
    pub source_topics: &'a Metadata,
    pub admin: &'a Reached,
    pub consumer: &'a Reached,
    pub producer: &'a Reached,
}

impl EqualOffsetsCheck {
    /// `worker` is unknown for a connector's own file.
    pub fn of(connector: &Props, worker: Option<&Props>) -> Option<Self> {
        let settings = SourceSettings::parse(connector).ok().filter(|it| it.flow.enabled && it.keeps_any_offsets())?;
        let transactions = worker.and_then(|worker| WorkerSettings::parse(worker).ok()).map(|it| it.exactly_once);
        let requires_it =
            connector.get("exactly.once.support").is_some_and(|it| it.trim().eq_ignore_ascii_case("required"));
        Some(Self {
            settings,
            pipeline: tain_transforms::build(connector, worker.unwrap_or(&Props::new())).ok()?,
            is_idempotent: producer_settings(connector, worker).is_none_or(|it| it.producer.is_idempotent()),
            is_exactly_once: transactions.map_or(requires_it, |it| it.covers_tasks()),
        })
    }

    /// What the file alone shows: of any topic, or else of those that it names.
    pub fn offline(&self, probe: &mut Probe, connector: &Props) {
        const ANY_TOPIC: &str = "any-topic";
        let SourceSettings { flow, opposite, .. } = &self.settings;
        let goes_by_name = connector.values().any(|value| value.trim().ends_with("TopicNameMatches"));
        let plan = if goes_by_name { Unchanged.plan(ANY_TOPIC) } else { self.pipeline.plan(ANY_TOPIC) };
        if let Some(refusal) = plan.ok().and_then(|plan| self.refusal(&plan, false)) {
            return probe.note(Level::Error, format!("{flow}: {}", told(&refusal)));
        }
        let lists = ["topics", "tain.offsets.topics"].into_iter().filter_map(|key| connector.get(key));
        let names =
            BTreeSet::from_iter(lists.flat_map(|list| split_list(list)).filter(|it| check_topic_name(it).is_ok()));
        let named = names.into_iter().filter(|topic| self.settings.select(topic).is_ok()).filter_map(|topic| {
            let target = self.pipeline.plan(&flow.remote_topic(topic)).ok()?.topic().map(str::to_owned);
            let two_way = opposite.as_ref().zip(target.as_ref()).is_some_and(|(it, copy)| it.copies_back(topic, copy));
            Some(MirroredTopic { source: topic.into(), target, two_way, keeps_offsets: false })
        });
        self.select(probe, &mut Vec::from_iter(named));
    }

    /// Marks those of `topics` that are to keep their offsets, and that the settings let.
    pub fn select(&self, probe: &mut Probe, topics: &mut [MirroredTopic]) {
        let (flow, mut feeders) = (&self.settings.flow, BTreeMap::<_, usize>::new());
        topics.iter().for_each(|topic| *feeders.entry(topic.target.clone()).or_default() += 1);
        let mut refused = BTreeMap::<_, Vec<_>>::new();
        for topic in topics.iter_mut().filter(|topic| self.settings.keeps_offsets(&topic.source)) {
            let plan = self.pipeline.plan(&flow.remote_topic(&topic.source)).ok();
            let refusal = plan.and_then(|plan| self.refusal(&plan, topic.two_way)).map(|it| told(&it));
            let shared = topic.target.as_ref().filter(|_| feeders[&topic.target] > 1).map(|copy| {
                format!("tain.offsets=same cannot hold, since several topics are copied to {copy}; change that, or {GIVE_UP_EQUAL_OFFSETS}")
            });
            match refusal.or(shared) {
                Some(why) => refused.entry(why).or_default().push(topic.source.clone()),
                None => topic.keeps_offsets = true,
            }
        }
        for (why, topics) in refused {
            probe.note(Level::Error, format!("{flow}: for {}, {why}", some_of("topic", &topics)));
        }
    }

    fn refusal(&self, plan: &Plan, is_two_way: bool) -> Option<Diagnosis> {
        let Self { is_idempotent, is_exactly_once, .. } = *self;
        self.settings.check_equal_offsets(TopicCopying { plan, is_two_way, is_idempotent, is_exactly_once }).err()
    }

    /// Judges the target and the copies of the `topics` that were [selected](Self::select), and unmarks those that fail.
    pub async fn online(
        &self,
        probe: &mut Probe,
        topics: &mut [MirroredTopic],
        logins: Logins<'_>,
    ) -> Option<PaddingEstimate> {
        let (flow, Logins { source, source_topics, admin, consumer, producer }) = (&self.settings.flow, logins);
        if !topics.iter().any(|topic| self.settings.keeps_offsets(&topic.source)) {
            probe.note(
                Level::Warning,
                format!("{flow}: tain.offsets=same holds for no mirrored topic; see tain.offsets.topics"),
            );
        }
        let kept = Vec::from_iter(
            topics
                .iter()
                .filter(|it| it.keeps_offsets)
                .filter_map(|it| Some((it.source.clone(), Arc::from(it.target.as_deref()?)))),
        );
        if kept.is_empty() || !is_recent(probe, admin).await? {
            topics.iter_mut().for_each(|topic| topic.keeps_offsets = false);
            return None;
        }
        let copies = Vec::from_iter(kept.iter().map(|(_, copy)| Arc::clone(copy)));
        probe.on_topics(consumer, &copies, need(&[Read], "keep offsets")).await;
        probe.on_topics(admin, &copies, need(&[DescribeConfigs], "keep offsets")).await;
        may_write_markers(probe, producer).await;

        let routes = Vec::from_iter(kept.iter().flat_map(|(topic, copy)| {
            let numbers = (0..).take(source_topics.topics.get(topic).map_or(0, |it| it.partitions.len()));
            numbers.map(|number| Route {
                source: TopicPartition::new(Arc::clone(topic), number),
                target: Arc::clone(copy),
            })
        }));
        let map = read_map(&admin.client, &admin.metadata, &flow.map_topic()).await;
        let (target, mut partitions) = (Readers { admin: &admin.client, consumer: &consumer.client }, Vec::new());
        for routes in routes.chunks(PARTITIONS_PER_QUESTION) {
            let previewed = preview(&self.settings, &self.pipeline, [source, target], map.as_ref(), routes);
            partitions.extend(probe.ask(&admin.client, previewed).await?);
        }
        for of_topic in partitions.chunk_by(|one, next| one.route.target == next.route.target) {
            self.note_obstacles(probe, of_topic);
        }
        let unequal =
            BTreeSet::from_iter(partitions.iter().filter(|it| it.obstacle.is_some()).map(|it| &it.route.source.topic));
        topics.iter_mut().for_each(|topic| topic.keeps_offsets &= !unequal.contains(&topic.source));
        partitions.retain(|partition| partition.to_pad > 0);
        let deleted = padding_to_delete(probe, source.admin, admin, &partitions).await;
        probe.on_topics(admin, &deleted, need(&[Delete], "remove the padding before the source's first offset")).await;
        Some(estimate(&partitions, &deleted, self.settings.rate_limit))
    }

    /// One line for a topic's partitions.
    fn note_obstacles(&self, probe: &mut Probe, partitions: &[PreviewedPartition]) {
        for (level, has_ended) in [(Level::Error, false), (Level::Warning, true)] {
            let mut found = partitions
                .iter()
                .filter(|it| it.has_ended == has_ended)
                .filter_map(|it| Some((&it.route, it.obstacle.as_ref()?)));
            let Some((route, obstacle)) = found.next() else { continue };
            let more = Some(found.count())
                .filter(|more| *more > 0)
                .map(|more| format!(" and {more} more"))
                .unwrap_or_default();
            probe
                .note(level, format!("{}: {}{more}: {}", self.settings.flow, route.target_partition(), told(obstacle)));
        }
    }
}

async fn is_recent(probe: &mut Probe, Reached { client, .. }: &Reached) -> Option<bool> {
    let is_old = probe.ask(client, client.missing_features()).await?.contains(&Feature::TopicIds);
    if is_old {
        let cause = format!("{}: tain.offsets=same needs Kafka 2.8 or later on the target", client.alias());
        probe.note(Level::Error, format!("{cause}; upgrade it, or {GIVE_UP_EQUAL_OFFSETS}"));
    }
    Some(!is_old)
}

/// Either right will do from Kafka 3.8 on (KIP-1037).
async fn may_write_markers(probe: &mut Probe, Reached { client, .. }: &Reached) {
    let rights = probe.ask(client, client.cluster_rights()).await.flatten();
    if rights.is_some_and(|rights| !rights.allow(Alter) && !rights.allow(ClusterAction)) {
        let lack = format!("{}: no Alter right on the cluster (before Kafka 3.8, ClusterAction)", client.alias());
        probe.note(
            Level::Warning,
            format!("{lack}, which is needed to keep offsets from a topic's first transaction on"),
        );
    }
}

/// The copies that take DeleteRecords, as one that is only compacted does not. A new one gets its source's policy.
async fn padding_to_delete(
    probe: &mut Probe,
    source: &Client,
    target: &Reached,
    padded: &[PreviewedPartition],
) -> Vec<Arc<str>> {
    let sources = BTreeMap::from_iter(padded.iter().map(|it| (it.route.target.clone(), it.route.source.topic.clone())));
    let exists = |copy: &Arc<str>| target.metadata.topics.contains_key(copy);
    let copies = Vec::from_iter(sources.keys().filter(|copy| exists(copy)).cloned());
    let originals = Vec::from_iter(sources.iter().filter(|(copy, _)| !exists(copy)).map(|(_, topic)| topic.clone()));
    let described = async {
        Ok(tokio::join!(target.client.describe_topic_configs(&copies), source.describe_topic_configs(&originals)))
    };
    let (copies, originals) = probe.ask(&target.client, described).await.unwrap_or_default();
    let deletes = |(copy, topic): &(Arc<str>, Arc<str>)| {
        let configs = copies.get(copy).or(originals.get(topic)).and_then(|configs| configs.as_ref().ok());
        configs.and_then(|it| it.get("cleanup.policy")?.value.as_ref()).is_none_or(|policy| policy.contains("delete"))
    };
    sources.into_iter().filter(deletes).map(|(copy, _)| copy).collect()
}

/// The copies that are not among the sorted `deleted` are padded with tombstones.
fn estimate(padded: &[PreviewedPartition], deleted: &[Arc<str>], rate_limit: Option<u64>) -> PaddingEstimate {
    let offsets = padded.iter().map(|it| it.to_pad).fold(0, u64::saturating_add);
    let each = |copy| if deleted.binary_search(copy).is_ok() { PADDING_BYTES } else { TOMBSTONE_BYTES };
    let bytes: f64 = padded.iter().map(|it| it.to_pad as f64 * each(&it.route.target)).sum();
    let (unlimited, limited) =
        (offsets as f64 / OFFSETS_PER_SECOND, rate_limit.map_or(0.0, |limit| bytes / limit as f64));
    PaddingEstimate {
        partitions: padded.len() as u64,
        offsets,
        bytes: bytes.round() as u64,
        seconds: unlimited.max(limited).ceil() as u64,
        rate_limited: limited > unlimited,
    }
}
