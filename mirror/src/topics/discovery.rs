//! Finds the topics to mirror, makes room for them on the target, and only then hands them to tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_connector::problems::{Diagnosis, ProblemKind, ProblemSet, RetriedJob, Subject, pause_after};
use tain_kafka::{Error, Metadata, TopicPartition, epoch_millis};
use tokio::sync::watch;

use super::context::TopicContext;
use super::creation::TopicCreator;
use super::deletion_watch::DeletionWatch;
use super::discovered::TopicNotices;
use super::logger::TopicLogger;
use super::selection::{TargetTopic, TopicSelection, partition_count};
use super::{lineage, own_copies, retirement};
use crate::flow::{Side, weaker_guarantees};
use crate::state::loops::{LoopFindings, LoopGuard};
use crate::state::map::MapError;

/// Has a problem while no topic can be looked for.
pub const DISCOVERY: Subject = Subject::job("finding the topics");

/// The source topics whose copies exist and follow them, with the copies' names.
pub(super) type Copies = Arc<BTreeMap<Arc<str>, Arc<str>>>;

/// How many partitions each topic has.
pub(super) type PartitionCounts = BTreeMap<Arc<str>, i32>;

/// The partitions that have room on the target.
#[derive(Clone, Debug, Default)]
pub struct ReadyPartitions {
    pub partitions: BTreeSet<TopicPartition>,
    /// When the source was listed for them, in milliseconds since 1970. `None` if new topics are not looked for.
    pub listed_at: Option<u64>,
}

impl std::borrow::Borrow<BTreeSet<TopicPartition>> for ReadyPartitions {
    fn borrow(&self) -> &BTreeSet<TopicPartition> {
        &self.partitions
    }
}

pub(super) async fn run(
    context: &TopicContext,
    assigned: Vec<TopicPartition>,
    ready: watch::Sender<Option<ReadyPartitions>>,
    copies: watch::Sender<Option<Copies>>,
) {
    let mut job = RetriedJob::new(DISCOVERY, context.settings.flow.admin_timeout, &context.reporter);
    let mut discovery = TopicDiscovery::new(context, assigned);
    let mut unsettled = 0;
    loop {
        let listed_at = context.settings.refresh_topics.map(|_| epoch_millis().unsigned_abs());
        let Some(round) = job.attempt(discovery.round()).await else { continue };
        ready.send_replace(Some(ReadyPartitions { partitions: discovery.partitions(), listed_at }));
        copies.send_replace(Some(round.copies));

        unsettled = if round.is_settled { 0 } else { unsettled + 1 };
        let retry = (unsettled > 0).then(|| pause_after(unsettled));
        let Some(pause) = retry.into_iter().chain(context.settings.refresh_topics).min() else { return };
        tokio::time::sleep(pause).await;
    }
}

struct TopicDiscovery<'a> {
    context: &'a TopicContext,
    /// With refresh off, later rounds only finish the first one's work.
    only_listing: Option<Metadata>,
    /// What the tasks have, by source topic.
    assigned: PartitionCounts,
    loops: LoopGuard<'a>,
    creator: TopicCreator<'a>,
    deletions: DeletionWatch,
    logger: TopicLogger<'a>,
    problems: ProblemSet,
}

struct DiscoveryRound {
    copies: Copies,
    /// The target's listing showed every partition that is needed, and no topic waits for a map.
    is_settled: bool,
}

impl<'a> TopicDiscovery<'a> {
    fn new(context: &'a TopicContext, partitions: Vec<TopicPartition>) -> Self {
        let mut assigned = PartitionCounts::new();
        for partition in partitions {
            *assigned.entry(partition.topic).or_default() += 1;
        }
        Self {
            context,
            only_listing: None,
            assigned,
            loops: LoopGuard::new(&context.settings, &context.source),
            creator: TopicCreator::new(context),
            deletions: DeletionWatch::default(),
            logger: TopicLogger::new(&context.settings),
            problems: ProblemSet::new(&context.reporter),
        }
    }

    async fn list(&mut self) -> Result<(Metadata, Metadata), Error> {
        let TopicContext { source, target, .. } = self.context;
        if let Some(listing) = &self.only_listing {
            return Ok((listing.clone(), target.metadata(None).await?));
        }
        let (source, target) = tokio::try_join!(source.metadata(None), target.metadata(None))?;
        self.only_listing = self.context.settings.refresh_topics.is_none().then(|| source.clone());
        Ok((source, target))
    }

    async fn round(&mut self) -> Result<DiscoveryRound, MapError> {
        let (source, target) = self.list().await?;
        let origins = self.context.source_maps.read_listed(Arc::new(source)).await?;
        let (source, target) = (&*origins.listing, &target);
        let TopicContext { settings, pipeline, map, .. } = self.context;
        if settings.flow.has_name_rules() {
            map.catch_up().await?;
        }
        let mut selection = TopicSelection::take(settings, &**pipeline, [source, target], &map.state());
        for (topic, refusal) in own_copies::worker_topics(&self.context.worker_topics, source) {
            if selection.mirrored.contains_key(&topic) {
                selection.refuse(&topic, refusal);
            }
        }
        let unmarked_reason = lineage::open_map(self.context, &selection).await?;
        let examined =
            selection.check_loops(&mut self.loops, &origins, target, Some(&*self.context.map), unmarked_reason).await?;
        let awaits_map = examined.awaits_map;
        if unmarked_reason.is_none() {
            lineage::restore_marks(self.context).await?;
            lineage::record(self.context, &examined.verdicts, source).await?;
            retirement::forget_retired(self.context, source, target).await?;
            self.deletions.look(self.context, source).await?;
        }
        let weaker_guarantees = self.weaker_guarantees().await?;
        self.report(&selection, examined, weaker_guarantees);
        let made = self.creator.make_room(selection.shortfalls(target), &mut self.problems).await?;
        self.problems.end_round(|subject| subject.topic().is_some_and(|topic| selection.mirrored.contains_key(topic)));

        let listed = |name: &str| target.topics.get(name).map_or(0, partition_count);
        let room = |name: &str| made.get(name).copied().unwrap_or_else(|| listed(name));
        let before = std::mem::take(&mut self.assigned);
        for (name, topic) in &selection.mirrored {
            self.assigned.insert(name.clone(), topic.ready(room, before.get(name).copied().unwrap_or(0)));
        }
        self.logger.tell(&selection, &self.assigned, source, target);

        let copies = selection.mirrored.iter().filter_map(|(name, topic)| match &topic.destination {
            TargetTopic::Copy(copy) if listed(copy) > 0 => Some((name.clone(), copy.clone())),
            _ => None,
        });
        let mut unmarked = selection.mirrored.iter().filter(|(name, _)| !self.context.is_marked(name));
        let is_settled = !awaits_map && unmarked.all(|(_, topic)| topic.ready(listed, -1) == topic.partitions);
        Ok(DiscoveryRound { copies: Arc::new(copies.collect()), is_settled })
    }

    async fn weaker_guarantees(&self) -> Result<Vec<String>, Error> {
        let TopicContext { source, target, .. } = self.context;
        let (of_source, of_target) =
            tokio::try_join!(weaker_guarantees(Side::Source, source), weaker_guarantees(Side::Target, target))?;
        Ok([of_source, of_target].concat())
    }

    fn report(
        &mut self,
        selection: &TopicSelection,
        LoopFindings { verdicts, .. }: LoopFindings,
        weaker_guarantees: Vec<String>,
    ) {
        let mut shown = self.context.discovered.topics();
        for (topic, refusal @ Diagnosis { kind, cause, .. }) in &selection.refused {
            if *kind != ProblemKind::Cycle {
                self.problems.raise(
                    Subject::Topic(topic.clone()),
                    Diagnosis { cause: format!("left out: {cause}"), ..refusal.clone() },
                );
            } else if !shown.left_out.contains_key(topic) {
                tracing::info!("leaving out {topic}: {cause}");
            }
        }
        let two_way = verdicts.into_iter().filter(|(_, verdict)| verdict.two_way);
        let two_way: BTreeMap<_, _> = two_way.map(|(feed, _)| (feed.topic, feed.target)).collect();
        for (topic, target) in two_way.iter().filter(|(topic, _)| !shown.two_way.contains_key(*topic)) {
            tracing::info!("records of {topic} that came from {target} are not copied back");
        }
        let is_news = |note: &&String| !shown.weaker_guarantees.contains(note);
        weaker_guarantees.iter().filter(is_news).for_each(|note| tracing::info!("{note}"));
        *shown = TopicNotices { two_way, left_out: selection.refused.clone(), weaker_guarantees };
    }

    fn partitions(&self) -> BTreeSet<TopicPartition> {
        let of_topic = |(topic, &count): (&Arc<str>, &i32)| {
            let topic = topic.clone();
            (0..count).map(move |partition| TopicPartition::new(topic.clone(), partition))
        };
        self.assigned.iter().flat_map(of_topic).collect()
    }
}
