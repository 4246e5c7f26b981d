//! Keeps the source's high watermarks in the map topic. They say how complete the copy was when the source is gone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tain_connector::config::ConfigError;
use tain_connector::problems::ProblemKind;
use tain_connector::{Lease, TaskReport, TaskReports};
use tain_kafka::admin::Outcomes;
use tain_kafka::reader::Position;
use tain_kafka::{Client, LogRecord, Metadata, TopicId, TopicPartition, epoch_millis};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::flow::{ClientKind, Policy, Side, SourceSettings, differ};
use crate::state::map::{Blocked, EarlierEnds, Key, MapError, MapState, MapTopic, Round, Seen, SourceCut, Watermarks};
use crate::state::origins::MapTopics;
use crate::topics::ReadyPartitions;

pub(crate) const WATERMARK_INTERVAL: Duration = Duration::from_secs(5);
/// A silent broker must cost only its own partitions.
const PATIENCE: Duration = Duration::from_secs(3);
/// A copy that is further behind than this many rounds has every other one of them forgotten.
const MOST_PENDING: usize = 32;

pub struct WatermarkObserver {
    name: Arc<str>,
    source: Client,
    policy: Policy,
    map: Arc<MapTopic>,
    topics: BTreeMap<Arc<str>, TopicHistory>,
    /// The partitions that no task reported in the last round, as happens for a moment when one moves.
    unreported: BTreeSet<TopicPartition>,
}

/// The ends that one topic has had.
#[derive(Default)]
struct TopicHistory {
    topic_id: Option<TopicId>,
    reached: Option<EarlierEnds>,
    /// Those that the copy has yet to reach, oldest first.
    pending: VecDeque<EarlierEnds>,
}

impl TopicHistory {
    /// Gives the latest that the copy has reached, unless those are `latest`.
    fn add(&mut self, latest: EarlierEnds, is_reached: impl Fn(&[i64]) -> bool) -> Option<EarlierEnds> {
        self.pending.pop_back_if(|last| last.ends == latest.ends);
        if self.pending.len() >= MOST_PENDING {
            self.pending = std::mem::take(&mut self.pending).into_iter().step_by(2).collect();
        }
        self.pending.push_back(latest);
        if let Some(newest) = self.pending.iter().rposition(|it| is_reached(&it.ends)) {
            self.reached = self.pending.drain(..=newest).next_back();
        }
        self.reached.clone().filter(|_| !self.pending.is_empty())
    }

    /// Goes on from what an earlier run has stored.
    fn stored(state: &MapState, topic: &str) -> Self {
        let Some(stored) = state.observations().topics().get(topic).cloned() else { return Self::default() };
        let pending = state.observations().time_of(&stored.seen).map(|at| EarlierEnds { at, ends: stored.ends });
        Self { topic_id: stored.topic_id, reached: stored.reached, pending: pending.into_iter().collect() }
    }
}

impl WatermarkObserver {
    pub fn new(settings: &SourceSettings, maps: &MapTopics) -> Result<Self, ConfigError> {
        let mut client = settings.flow.client(Side::Source, ClientKind::Admin, "watermarks")?;
        client.api_timeout = client.api_timeout.min(PATIENCE);
        Ok(Self {
            name: settings.name.as_str().into(),
            source: Client::new(&settings.flow.source_alias, client),
            policy: settings.flow.policy.clone(),
            map: maps.map(&settings.flow)?,
            topics: BTreeMap::new(),
            unreported: BTreeSet::new(),
        })
    }

    /// `assigned` are the connector's partitions.
    pub async fn run(
        mut self,
        mut assigned: watch::Receiver<Option<ReadyPartitions>>,
        tasks: &dyn TaskReports,
        lease: &Lease,
    ) {
        if assigned.wait_for(Option::is_some).await.is_err() {
            return;
        }
        loop {
            let next = Instant::now() + WATERMARK_INTERVAL;
            let ReadyPartitions { mut partitions, listed_at } = assigned.borrow().clone().unwrap_or_default();
            partitions.retain(|partition| !self.policy.is_heartbeats(&partition.topic));
            // The tasks report what keeps them from either cluster, and `tain ready` that these records have grown old.
            if self.map.is_present()
                && self.map.is_fresh()
                && !partitions.is_empty()
                && let Err(error) = self.round(partitions, listed_at, tasks, lease).await
            {
                tracing::debug!("the source's high watermarks were not stored: {error}");
            }
            sleep_until(next).await;
        }
    }

    async fn round(
        &mut self,
        assigned: BTreeSet<TopicPartition>,
        listed_at: Option<u64>,
        tasks: &dyn TaskReports,
        lease: &Lease,
    ) -> Result<(), MapError> {
        let (at, names) =
            (epoch_millis().unsigned_abs(), BTreeSet::from_iter(assigned.iter().map(|it| it.topic.clone())));
        self.topics.retain(|topic, _| names.contains(topic));
        // Ids come first, or an old topic's ends could get a new one's.
        let listing = self.source.metadata(Some(&Vec::from_iter(names))).await?;
        let of_topic = |topic: &Arc<str>, count| {
            Vec::from_iter((0..).take(count).map(|it| TopicPartition::new(topic.clone(), it)))
        };
        let partitions =
            Vec::from_iter(listing.topics.iter().flat_map(|(name, it)| of_topic(name, it.partitions.len())));
        let (logs, reports) = tokio::join!(self.source.log_ranges(&partitions), tasks.collect());
        let (mut blocked, mut seen) = (self.blocked(assigned, reports), BTreeMap::new());
        let cuts = self.cuts(&partitions, &listing, &blocked).await;
        for partitions in partitions.chunk_by(|one, next| one.topic == next.topic) {
            let log =
                |partition| logs.get(partition)?.as_ref().ok().map(|it| (it.start, it.end)).filter(|it| it.1 >= 0);
            let (topic, Some((starts, ends))) = (&partitions[0].topic, partitions.iter().map(log).collect()) else {
                continue;
            };
            let cuts = partitions.iter().filter_map(|it| Some(cuts.get(it)?.clone().map(|cut| (it.partition, cut))));
            let Ok(cuts) = cuts.collect() else { continue };
            let watermarks = self.note(topic, listing.topic_id(topic), EarlierEnds { at, ends }, cuts);
            seen.insert(topic.clone(), Watermarks { starts, blocked: blocked.remove(topic), ..watermarks });
        }
        if seen.is_empty() || lease.held().is_none() {
            return Ok(());
        }
        let changes = self.changes(&seen, Round { at, listed_at });
        self.map.write(&changes).await
    }

    /// Where the source no longer holds what the map shows. A task that is copying finds that out by itself.
    async fn cuts(
        &self,
        partitions: &[TopicPartition],
        listing: &Metadata,
        blocked: &BTreeMap<Arc<str>, Blocked>,
    ) -> Outcomes<TopicPartition, SourceCut> {
        let map_end = |state: &MapState, partition: &TopicPartition| {
            let topic = &partition.topic;
            let stands = state.is_paused(topic) || state.is_stopped(topic) || blocked.contains_key(topic);
            let maps =
                state.maps_from(partition).filter(|(_, map)| stands && !differ(map.source_id, listing.topic_id(topic)));
            maps.filter_map(|(_, map)| Some((map.source_epoch.filter(|it| *it >= 0)?, map.runs.last()?.source_end())))
                .max()
        };
        let map_ends: BTreeMap<_, _> = {
            let state = self.map.state();
            partitions.iter().filter_map(|it| Some((it.clone(), map_end(&state, it)?))).collect()
        };
        let epochs = map_ends.iter().map(|(partition, (epoch, _))| (partition.clone(), *epoch)).collect();
        let cut = |(partition, end): (TopicPartition, Result<Option<Position>, _>)| {
            let &(epoch, copied) = map_ends.get(&partition)?;
            let end = end.map(|end| end.filter(|end| end.offset < copied)).transpose()?;
            Some((partition, end.map(|end| SourceCut { epoch, offset: end.offset })))
        };
        self.source.epoch_ends(&epochs).await.into_iter().filter_map(cut).collect()
    }

    fn note(
        &mut self,
        topic: &Arc<str>,
        topic_id: Option<TopicId>,
        latest: EarlierEnds,
        cuts: BTreeMap<i32, SourceCut>,
    ) -> Watermarks {
        let state = self.map.state();
        let history = self.topics.entry(topic.clone()).or_insert_with(|| TopicHistory::stored(&state, topic));
        if history.topic_id != topic_id {
            *history = TopicHistory { topic_id, ..TopicHistory::default() };
        }
        let copied = |number| {
            let copied = state.copied_to(&TopicPartition::new(topic.clone(), number), topic_id).unwrap_or(0);
            cuts.get(&number).map_or(copied, |cut| cut.offset)
        };
        let ends = latest.ends.clone();
        let reached = history.add(latest, |ends| (0..).zip(ends).all(|(number, end)| copied(number) >= *end));
        Watermarks {
            seen: Seen::By(self.name.clone()),
            topic_id,
            ends,
            starts: Vec::new(),
            reached,
            blocked: None,
            cuts,
        }
    }

    fn changes(&self, seen: &BTreeMap<Arc<str>, Watermarks>, round: Round) -> Vec<LogRecord> {
        let state = self.map.state();
        let (observations, key) = (state.observations(), |topic: &Arc<str>| Key::Watermarks(topic.clone()));
        let changed = seen.iter().filter(|(topic, now)| observations.topics().get(*topic) != Some(now));
        let unseen = observations.topics().iter().filter(|(topic, _)| !seen.contains_key(*topic));
        let left_behind = unseen.filter_map(|(topic, stored)| {
            let seen = observations.left_behind(&stored.seen, &self.name)?;
            Some(key(topic).with(&Watermarks { seen, ..stored.clone() }))
        });
        let round = Key::Observer(self.name.clone()).with(&round);
        left_behind.chain(changed.map(|(topic, now)| key(topic).with(now))).chain([round]).collect()
    }

    /// By topic. What an operator has stopped shows in its own records.
    fn blocked(
        &mut self,
        mut unreported: BTreeSet<TopicPartition>,
        reports: Vec<TaskReport>,
    ) -> BTreeMap<Arc<str>, Blocked> {
        reports.iter().flat_map(|report| &report.partitions).for_each(|it| _ = unreported.remove(&it.source));
        let down = Vec::from_iter(unreported.intersection(&self.unreported).cloned());
        self.unreported = unreported;
        let reported = reports.into_iter().flat_map(|report| report.blocked).filter(|(_, why)| {
            !matches!(why.kind, ProblemKind::FailedOver | ProblemKind::ProducerLeftBehind | ProblemKind::Paused)
        });
        let reported = reported.map(|(partition, why)| (partition, why.cause, why.remedy));
        let down = down.into_iter().map(|it| (it, "no running task has it".into(), Some("see `tain status`".into())));
        let mut topics = BTreeMap::new();
        for (TopicPartition { topic, partition }, cause, remedy) in BTreeSet::from_iter(reported.chain(down)) {
            topics.entry(topic).or_insert(Blocked { partitions: Vec::new(), cause, remedy }).partitions.push(partition);
        }
        topics
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_time_given_is_one_whose_ends_are_copied_and_the_latest_while_few_are_pending(
            rounds in vec((0..4_i64, 0..4_i64), 1..120),
        ) {
            let (mut history, mut all, mut end, mut copied) = (TopicHistory::default(), Vec::new(), 0, 0);
            let mut has_thinned = false;
            for (at, (written, taken)) in (0..).zip(rounds) {
                end += written;
                copied = end.min(copied + taken);
                all.push(EarlierEnds { at, ends: vec![end] });
                has_thinned |= history.pending.len() >= MOST_PENDING;

                let reached = history.add(all[all.len() - 1].clone(), |ends| ends[0] <= copied);

                let latest = all.iter().rfind(|it| it.ends[0] <= copied).filter(|_| copied < end);
                prop_assert!(reached.iter().all(|it| all.contains(it) && it.ends[0] <= copied));
                prop_assert!(has_thinned || reached.as_ref() == latest);
                prop_assert!(history.pending.len() <= MOST_PENDING);
            }
        }
    }
}
