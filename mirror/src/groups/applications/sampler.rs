//! Takes one application's recovery points on the source.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tain_kafka::admin::{Commit, offsets_topic};
use tain_kafka::batch::Batches;
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, Metadata, TopicPartition, epoch_millis};
use tokio::time::{Instant, timeout};

use super::recognise::Application;
use super::source::{Cluster, Producers};
use super::transactions::{Commits, NoSample, PartitionRoles, Sample, Source, by_coordinators, by_offsets_topic};
use super::usable::obstacle;
use super::writers::Writers;
use crate::flow::differ;
use crate::flow::streams::is_changelog;
use crate::groups::Groups;
use crate::state::epoch_of;
use crate::state::map::{Guarantee, MapError, PointTopic, Prefix, RecoveryPoint, TopicRole};

/// For one way of sampling, however much its windows hold.
const TIME_LIMIT: Duration = Duration::from_secs(8);
/// A busy input can have thousands of producers, and a topology changes only with a release.
const INTERMEDIATES_EVERY: Duration = Duration::from_mins(1);

/// It remembers what has worked for its application.
#[derive(Default)]
pub(crate) struct PointSampler {
    producers: Producers,
    prefers_coordinators: bool,
    /// When the inputs' producers were last looked at, and how many input partitions there were.
    looked_at: Option<(Instant, usize)>,
    intermediates: BTreeSet<Arc<str>>,
}

impl PointSampler {
    /// `listing` has all the source's topics, and was read before. `None` if the group has no commit there.
    pub async fn take(
        &mut self,
        groups: &Groups,
        application: &Application,
        listing: &Metadata,
    ) -> Result<Option<RecoveryPoint>, MapError> {
        let (context, group) = (&groups.context, &*application.group);
        let clients = [&context.source, &context.source_reader];
        // Commits first and ends afterwards lose no update, since an application flushes before it commits.
        let commits = Cluster::new(clients, group, &mut self.producers).commits().await?;
        if commits.is_empty() {
            return Ok(None);
        }
        let application = &self.with_intermediates(groups, application, &commits, listing).await?;
        let (outputs, internal): (PartitionRoles, PartitionRoles) =
            partition_roles(application, listing).into_iter().partition(|it| it.1 == TopicRole::Output);
        let logs = context.source_reader.log_ranges(&Vec::from_iter(internal.keys().cloned())).await;
        let logs = logs.into_iter().map(|(it, log)| Ok((it, log?))).collect::<Result<BTreeMap<_, _>, Error>>()?;
        let mut sample =
            Sample { commits, prefixes: logs.iter().map(|(it, log)| (it.clone(), up_to(log.end))).collect() };

        let (earlier, is_movable) = {
            let state = context.map.state();
            let moved = state
                .applications()
                .state_move(group)
                .map(|it| RecoveryPoint { guarantee: it.guarantee, ..Default::default() });
            let earlier = state.applications().newest_point(group).cloned().or(moved).unwrap_or_default();
            (earlier, obstacle(context, &state, application).is_none())
        };
        let guarantee = if is_movable { guarantee(&context.source_reader, &logs, &earlier).await? } else { None };
        let (guarantee, mut doubt) = (guarantee.unwrap_or(earlier.guarantee), None);
        let at = epoch_millis().unsigned_abs().max(earlier.at + 1);
        if guarantee == Guarantee::ExactlyOnce && !internal.is_empty() {
            match self.whole_transactions(clients, group, &internal, listing).await {
                Ok(whole) => sample = whole,
                Err(why) => doubt = Some(why),
            }
        }

        let Sample { mut commits, mut prefixes } = sample;
        for (partition, prefix) in prefixes.iter_mut().filter(|(it, _)| internal[*it] == TopicRole::Changelog) {
            prefix.start = Some(logs[partition].start).filter(|start| *start > 0);
        }
        let outputs = Vec::from_iter(outputs.into_keys());
        let ends = Cluster::new(clients, group, &mut self.producers).ends(&outputs, Isolation::ReadUncommitted).await?;
        prefixes.extend(ends.into_iter().map(|(partition, end)| (partition, up_to(end))));
        // Streams reads a repartition topic from its start, and a copy's start may hold records that are past the point.
        for (partition, _) in internal.iter().filter(|(_, role)| **role == TopicRole::Repartition) {
            let start = Commit { offset: logs[partition].start, metadata: String::new(), leader_epoch: -1 };
            commits.entry(partition.clone()).or_insert(start);
        }
        let commits = groups.reader.adopt(group, commits, listing).await?;
        let topics = point_topics(&context.source, application, listing, prefixes).await?;
        let is_hidden = application.is_hidden;
        Ok(topics.map(|topics| RecoveryPoint { at, guarantee, commits, topics, doubt, is_hidden }))
    }

    /// Those that it writes with `to` and reads again count as outputs, so that a point is usable only once the records on their way have been copied.
    async fn with_intermediates(
        &mut self,
        groups: &Groups,
        application: &Application,
        commits: &Commits,
        listing: &Metadata,
    ) -> Result<Application, MapError> {
        let (context, mut application) = (&groups.context, application.clone());
        // The state is built from these too, so they stand in its way as an output that is not mirrored does.
        if application.internal_topics().next().is_some() {
            let left_out = commits.keys().map(|it| &it.topic).filter(|topic| !context.follows(topic));
            for topic in left_out.filter(|topic| listing.topics.contains_key(*topic)) {
                application.roles.entry(topic.clone()).or_insert(TopicRole::Output);
            }
        }
        let inputs = Vec::from_iter(
            commits
                .keys()
                .filter(|it| context.follows(&it.topic) && !application.roles.contains_key(&it.topic))
                .cloned(),
        );
        let mut internal = partition_roles(&application, listing);
        internal.retain(|_, role| *role != TopicRole::Output);
        let (known, is_movable) = {
            let state = context.map.state();
            let (records, group) = (state.applications(), &application.group);
            let mut known = records.roles(group).unwrap_or_default();
            known.retain(|topic, _| records.newest_point(group).is_none_or(|it| it.commits.contains_key(topic)));
            (known, obstacle(context, &state, &application).is_none())
        };
        let reads = |topic: &Arc<str>| inputs.iter().any(|input| input.topic == *topic);
        // An input that it has only now begun to read may be one.
        let is_due =
            self.looked_at.is_none_or(|(at, count)| at.elapsed() >= INTERMEDIATES_EVERY || count != inputs.len());
        if is_due && is_movable && !internal.is_empty() {
            let writers =
                Writers::of(groups, &Vec::from_iter(inputs.iter().cloned().chain(internal.into_keys()))).await?;
            let is_internal = |topic: &str| application.roles.contains_key(topic);
            self.intermediates.extend(writers.written_by(groups, &application.group, is_internal).await?);
            self.looked_at = Some((Instant::now(), inputs.len()));
        }
        // Brokers forget a producer that has been idle for a day.
        let found = self.intermediates.iter().chain(known.keys().filter(|topic| known[*topic] == TopicRole::Output));
        application.roles.extend(found.filter(|topic| reads(topic)).map(|topic| (topic.clone(), TopicRole::Output)));
        Ok(application)
    }

    async fn whole_transactions(
        &mut self,
        clients: [&Client; 2],
        group: &str,
        roles: &PartitionRoles,
        listing: &Metadata,
    ) -> Result<Sample, String> {
        let mut causes = BTreeMap::new();
        for asks_coordinators in [self.prefers_coordinators, !self.prefers_coordinators] {
            let mut source = Cluster::new(clients, group, &mut self.producers);
            let outcome = match (asks_coordinators, listing.topics.get(offsets_topic::NAME)) {
                (true, _) => {
                    timeout(TIME_LIMIT, by_coordinators(&mut source, roles)).await.unwrap_or(Err(NoSample::Busy))
                }
                (false, Some(topic)) => {
                    let partition = offsets_topic::partition_of(group, topic.partitions.len());
                    timeout(TIME_LIMIT, by_offsets_topic(&mut source, roles, &partition))
                        .await
                        .unwrap_or(Err(NoSample::Open))
                }
                (false, None) => {
                    causes.insert(false, format!("Tain may not see {}", offsets_topic::NAME));
                    continue;
                }
            };
            match outcome {
                Ok(sample) => {
                    self.prefers_coordinators = asks_coordinators;
                    return Ok(sample);
                }
                Err(why) => causes.insert(asks_coordinators, why.to_string()),
            };
        }
        Err(Vec::from_iter(causes.into_values()).join(", and "))
    }
}

fn up_to(end: i64) -> Prefix {
    Prefix { end, ..Prefix::default() }
}

fn partition_roles(application: &Application, listing: &Metadata) -> PartitionRoles {
    let of_topic = |(topic, role): (&Arc<str>, &TopicRole)| {
        let count = listing.topics.get(topic).map_or(0, |it| it.partitions.len());
        Vec::from_iter((0..).take(count).map(|number| (TopicPartition::new(topic.clone(), number), *role)))
    };
    application.roles.iter().flat_map(of_topic).collect()
}

/// By the last batch of the changelog that has grown most, or else of a repartition topic.
/// `None` if none has, or if a failback wrote that batch.
async fn guarantee(
    reader: &Client,
    logs: &BTreeMap<TopicPartition, Range<i64>>,
    earlier: &RecoveryPoint,
) -> Result<Option<Guarantee>, Error> {
    let growth = |(partition, log): &(&TopicPartition, &Range<i64>)| {
        log.end - earlier.end(partition).unwrap_or(0).max(log.start)
    };
    let has_changelog = logs.keys().any(|partition| is_changelog(&partition.topic));
    let telling = logs.iter().filter(|(partition, _)| is_changelog(&partition.topic) == has_changelog);
    let Some((partition, log)) = telling.max_by_key(growth).filter(|it| growth(it) > 0) else { return Ok(None) };
    let replies = reader.fetch_batches(&[(partition.clone(), log.end - 1)].into()).await;
    let reply = replies.into_values().next().transpose()?.unwrap_or_default();
    let last = Batches::new(&reply.batches).next().transpose();
    let Some(last) = last.map_err(|error| reader.damaged(partition, log.end - 1, &error))? else {
        // Taking it for unchanged could leave a wrong guarantee standing once the application is idle.
        let (place, partition, offsets) = (reader.alias().to_owned(), partition.clone(), log.end - 1..log.end);
        return Err(Error::Withheld { place, partition, offsets });
    };
    Ok(match last.header.is_transactional() {
        true => Some(Guarantee::ExactlyOnce),
        false => (last.header.producer.id >= 0).then_some(Guarantee::AtLeastOnce),
    })
}

/// `None` if one of the topics has changed since `before`. Only an epoch that is read after an end can be no older than it.
async fn point_topics(
    source: &Client,
    application: &Application,
    before: &Metadata,
    prefixes: BTreeMap<TopicPartition, Prefix>,
) -> Result<Option<BTreeMap<Arc<str>, PointTopic>>, Error> {
    let after = source.metadata(Some(&Vec::from_iter(application.roles.keys().cloned()))).await?;
    let of_topic = |(name, role): (&Arc<str>, &TopicRole)| {
        (name.clone(), PointTopic { role: *role, topic_id: before.topic_id(name), partitions: Vec::new() })
    };
    let mut topics = BTreeMap::from_iter(application.roles.iter().map(of_topic));
    for (partition, prefix) in prefixes {
        let prefix = Prefix { seen_in: epoch_of(&after, &partition), ..prefix };
        topics.entry(partition.topic).and_modify(|topic| topic.partitions.push(prefix));
    }
    let is_same = |(name, topic): (&Arc<str>, &PointTopic)| {
        let count = after.topics.get(name).map_or(0, |it| it.partitions.len());
        count == topic.partitions.len() && !differ(after.topic_id(name), topic.topic_id)
    };
    Ok(topics.iter().all(is_same).then_some(topics))
}
