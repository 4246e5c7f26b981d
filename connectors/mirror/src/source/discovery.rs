//! Finds the topics to mirror, makes room for them on the target, and only then hands them to tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::{Error, Metadata, TopicPartition};
use tokio::sync::watch;

use super::announcer::Announcer;
use super::board::Topics;
use super::connector::Mirror;
use super::creation::Creator;
use super::loops::{Examined, LoopGuard};
use super::survey::{Destination, Refusal, Survey, partition_count};
use super::{lineage, own_copies};
use crate::offset_map::MapError;
use crate::placement::Work;
use crate::rounds::{self, Job, Problems};

/// The source topics whose copies exist and follow them, with the copies' names.
pub(super) type Copies = Arc<BTreeMap<Arc<str>, Arc<str>>>;

/// How many partitions each topic has.
pub(super) type Counts = BTreeMap<Arc<str>, i32>;

pub(super) async fn run(
    mirror: &Mirror,
    partitions: watch::Sender<Option<BTreeSet<TopicPartition>>>,
    copies: watch::Sender<Option<Copies>>,
) {
    let mut job = Job::new(super::DISCOVERY, &mirror.settings.flow, &mirror.context.reporter);
    let mut discovery = Discovery::new(mirror);
    let mut unsettled = 0;
    loop {
        let Some(round) = job.attempt(discovery.round()).await else { continue };
        partitions.send_replace(Some(discovery.partitions()));
        copies.send_replace(Some(round.copies));

        unsettled = if round.is_settled { 0 } else { unsettled + 1 };
        let retry = (unsettled > 0).then(|| rounds::soon(unsettled));
        let Some(pause) = retry.into_iter().chain(mirror.settings.refresh_topics).min() else { return };
        tokio::time::sleep(pause).await;
    }
}

struct Discovery<'a> {
    mirror: &'a Mirror,
    /// With refresh off, later rounds only finish the first one's work.
    only_listing: Option<Metadata>,
    /// What the tasks have, by source topic.
    assigned: Counts,
    loops: LoopGuard<'a>,
    creator: Creator<'a>,
    announcer: Announcer<'a>,
    problems: Problems,
}

struct Round {
    copies: Copies,
    /// The target's listing showed every partition that is needed, and no topic waits for a map.
    is_settled: bool,
}

impl<'a> Discovery<'a> {
    fn new(mirror: &'a Mirror) -> Self {
        let mut assigned = Counts::new();
        for partition in mirror.context.previous_tasks.iter().flat_map(TopicPartition::listed_in) {
            *assigned.entry(partition.topic).or_default() += 1;
        }
        Self {
            mirror,
            only_listing: None,
            assigned,
            loops: LoopGuard::new(&mirror.settings, &mirror.source),
            creator: Creator::new(mirror),
            announcer: Announcer::new(&mirror.settings),
            problems: Problems::new("topic", &mirror.context.reporter),
        }
    }

    async fn list(&mut self) -> Result<(Metadata, Metadata), Error> {
        let Mirror { source, target, .. } = self.mirror;
        if let Some(listing) = &self.only_listing {
            return Ok((listing.clone(), target.metadata(None).await?));
        }
        let (source, target) = tokio::try_join!(source.metadata(None), target.metadata(None))?;
        self.only_listing = self.mirror.settings.refresh_topics.is_none().then(|| source.clone());
        Ok((source, target))
    }

    async fn round(&mut self) -> Result<Round, MapError> {
        let (source, target) = self.list().await?;
        let origins = self.mirror.source_maps.read_listed(Arc::new(source)).await?;
        let (source, target) = (&*origins.listing, &target);
        let mut survey = Survey::take(&self.mirror.settings, &*self.mirror.context.pipeline, source, target);
        own_copies::refuse_worker_topics(&mut survey, &self.mirror.context.worker_topics, source);
        let handicap = lineage::open_map(self.mirror, &survey).await?;
        let examined = self.loops.examine(&mut survey, &origins, target, Some(&*self.mirror.map), handicap).await?;
        let awaits_map = examined.awaits_map;
        if handicap.is_none() {
            lineage::record(self.mirror, &examined.verdicts, source).await?;
        }
        self.report(&survey, examined);
        let made = self.creator.make_room(survey.shortfalls(target), &mut self.problems).await?;
        self.problems.end_round(|topic| survey.mirrored.contains_key(topic));

        let listed = |name: &str| target.topics.get(name).map_or(0, partition_count);
        let room = |name: &str| made.get(name).copied().unwrap_or_else(|| listed(name));
        let before = std::mem::take(&mut self.assigned);
        for (name, topic) in &survey.mirrored {
            self.assigned.insert(name.clone(), topic.ready(room, before.get(name).copied().unwrap_or(0)));
        }
        self.announcer.tell(&survey, &self.assigned, source, target);

        let copies = survey.mirrored.iter().filter_map(|(name, topic)| match &topic.destination {
            Destination::Copy(copy) if listed(copy) > 0 => Some((name.clone(), copy.clone())),
            _ => None,
        });
        let mut unmarked = survey.mirrored.iter().filter(|(name, _)| !self.mirror.is_marked(name));
        let is_settled = !awaits_map && unmarked.all(|(_, topic)| topic.ready(listed, -1) == topic.partitions);
        Ok(Round { copies: Arc::new(copies.collect()), is_settled })
    }

    fn report(&mut self, survey: &Survey, Examined { verdicts, .. }: Examined) {
        let mut shown = self.mirror.board.topics();
        for (topic, Refusal { kind, cause, remedy }) in &survey.refused {
            if *kind != Refusal::CYCLE {
                self.problems.raise(topic, kind, format!("{}{cause}", super::LEFT_OUT), remedy.clone());
            } else if !shown.left_out.contains_key(topic) {
                tracing::info!("leaving out {topic}: {cause}");
            }
        }
        let two_way = verdicts.into_iter().filter(|(_, verdict)| verdict.two_way);
        let two_way: BTreeMap<_, _> = two_way.map(|(feed, _)| (feed.topic, feed.target)).collect();
        for (topic, target) in two_way.iter().filter(|(topic, _)| !shown.two_way.contains_key(*topic)) {
            tracing::info!("{topic} is two-way: records that came from {target} are not copied back");
        }
        *shown = Topics { two_way, left_out: survey.refused.clone() };
    }

    fn partitions(&self) -> BTreeSet<TopicPartition> {
        let of_topic = |(topic, &count): (&Arc<str>, &i32)| {
            let topic = topic.clone();
            (0..count).map(move |partition| TopicPartition::new(topic.clone(), partition))
        };
        self.assigned.iter().flat_map(of_topic).collect()
    }
}
