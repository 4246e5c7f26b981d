//! Gives the rule what its third term needs from the target: the group's commit there, and whether a
//! gap in the map holds records. A crash or an abort leaves a gap too, and must hold no group back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tain_connector::config::ConfigError;
use tain_kafka::admin::OffsetAt;
use tain_kafka::settings::Isolation;
use tain_kafka::{TopicId, TopicPartition};
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};

use super::Positions;
use super::positions::{self, GroupPosition, TargetOffset};
use super::rule::{self, PlacementFacts, RuleAnswer};
use super::untranslated::Untranslated;
use crate::flow::streams::{is_internal_to, is_repartition};
use crate::flow::{Side, differ};
use crate::groups::context::GroupContext;
use crate::state::EpochEnds;
use crate::state::map::{Divergence, MapError, Origin, PartitionMap, Route, SourceCommit};
use crate::state::origins::{ClusterMaps, MapTopics, Origins, Scan};

/// How long a round's batch of groups may look at the logs; what is left holds groups back until the next
/// round. A command has no next round, and goes on for as long as each look gets somewhere in this time.
const PATIENCE: Duration = Duration::from_secs(10);
const PARTITIONS_AT_ONCE: usize = 16;
/// Per partition. Forgetting costs only another look.
const MOST_REMEMBERED: usize = 1024;

/// A partition on each cluster, and the maps between them.
pub struct PartitionMaps {
    pub source: TopicPartition,
    pub target: TopicPartition,
    pub target_id: Option<TopicId>,
    pub target_end: Option<i64>,
    pub forward: Option<PartitionMap>,
    pub opposite: Option<PartitionMap>,
    pub opposite_is_final: bool,
    pub others_feed: bool,
}

/// A commit to be placed.
pub struct CommitToPlace {
    pub group: String,
    pub commit: SourceCommit,
    pub link: Arc<PartitionMaps>,
    pub divergence: Option<Divergence>,
}

impl CommitToPlace {
    pub fn new(group: &str, commit: &SourceCommit, link: &Arc<PartitionMaps>) -> Self {
        // The opposite flow knows our source as its target. What its sync committed, it lowers by itself.
        let opposite = link.opposite.as_ref().filter(|_| commit.leader_epoch.is_none() && !commit.by_tain);
        let cut = opposite.and_then(|map| map.runs.target_cut_under(commit.offset)).into_iter().chain(commit.cut).min();
        let commit = SourceCommit { cut, ..commit.clone() };
        let divergence = positions::divergence(link.forward.as_ref(), &commit);
        Self { group: group.to_owned(), commit, link: link.clone(), divergence }
    }

    pub fn facts(&self) -> PlacementFacts<'_> {
        PlacementFacts {
            commit: self.divergence.map_or(self.commit.offset, |it| it.offset),
            by_java: positions::by_java(&self.commit, self.divergence),
            forward: self.link.forward.as_ref(),
            opposite: self.link.opposite.as_ref(),
            opposite_is_final: self.link.opposite_is_final,
            others_feed: self.link.others_feed,
            log_end: self.link.target_end,
            ..PlacementFacts::default()
        }
    }
}

/// What looks at one target partition have found.
#[derive(Default)]
pub(super) struct ScannedGaps {
    topic_id: Option<TopicId>,
    blanks: Vec<Range<i64>>,
    records: BTreeSet<i64>,
    /// Whether the last look failed, which has then been logged.
    failed: bool,
}

impl ScannedGaps {
    fn forget_if_stale(&mut self, link: &PartitionMaps) {
        let was_cut = self.blanks.last().zip(link.target_end).is_some_and(|(blank, end)| blank.end > end);
        if was_cut || self.topic_id != link.target_id || self.blanks.len() + self.records.len() > MOST_REMEMBERED {
            *self = Self { topic_id: link.target_id, ..Self::default() };
        }
    }

    /// Two blanks become one also where only the flow's own copies lie between them.
    fn add_blank(&mut self, blank: Range<i64>, forward: Option<&PartitionMap>) {
        self.blanks.extend((!blank.is_empty()).then_some(blank));
        self.blanks.sort_by_key(|blank| blank.start);
        self.blanks.dedup_by(|next, blank| {
            let only_copies = |map: &PartitionMap| {
                map.runs.first().is_some_and(|first| first.target <= blank.end)
                    && map.foreign_gaps(blank.end).next().is_some_and(|gap| gap.start >= next.start)
            };
            let joins = next.start <= blank.end || forward.is_some_and(only_copies);
            if joins {
                blank.end = blank.end.max(next.end);
            }
            joins
        });
    }
}

/// How long to look at the gaps that hold groups back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GapSearch {
    WithinRound,
    ToTheEnd,
}

pub struct LocalRecords {
    context: Arc<GroupContext>,
    target_maps: Arc<ClusterMaps>,
    seen: tokio::sync::Mutex<BTreeMap<TopicPartition, ScannedGaps>>,
    search: GapSearch,
}

impl LocalRecords {
    pub(super) fn new(context: &Arc<GroupContext>, maps: &MapTopics, search: GapSearch) -> Result<Self, ConfigError> {
        let target_maps = maps.cluster_maps(&context.settings.flow, Side::Target)?;
        Ok(Self { context: context.clone(), target_maps, seen: Default::default(), search })
    }

    /// Applies the third term to the positions that the forward map alone has given.
    pub(super) async fn hold_back(&self, positions: &mut Positions) {
        let (mut links, mut cases, mut translations) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (group, positions) in positions {
            // A failback has brought home what the group had not read there.
            let is_own_repartition =
                |it: &GroupPosition| is_repartition(&it.source.topic) && is_internal_to(&it.source.topic, group);
            for GroupPosition { source, commit, translated } in
                positions.iter_mut().filter(|it| it.commit.placed.is_none() && !is_own_repartition(it))
            {
                let Ok(translated) = translated else { continue };
                let link = links.entry(source.clone()).or_insert_with(|| self.link_with_gaps(source, translated));
                if let Some(link) = link {
                    cases.push(CommitToPlace::new(group, commit, link));
                    translations.push(translated);
                }
            }
        }
        for (translated, answer) in translations.into_iter().zip(self.answer(&cases).await) {
            // The map may have grown since, but the landing was checked against the older one.
            if let Some(answer) =
                answer.ok().filter(|answer| answer.local.is_some() && answer.offset <= translated.offset)
            {
                (translated.offset, translated.inexact) = (answer.offset, answer.inexact);
            }
        }
    }

    fn link_with_gaps(&self, source: &TopicPartition, translated: &TargetOffset) -> Option<Arc<PartitionMaps>> {
        let (state, target) = (self.context.map.state(), translated.partition.clone());
        let map = state.map(&Route { source: source.clone(), target: target.topic.clone() })?;
        let begins_late = map.may_be_two_way && map.runs.first().is_some_and(|first| first.target > 0);
        if !begins_late && map.foreign_gaps(0).next().is_none() {
            return None;
        }
        Some(Arc::new(PartitionMaps {
            source: source.clone(),
            target,
            target_id: map.target_id,
            target_end: translated.map_end,
            forward: Some(map.clone()),
            opposite: None,
            opposite_is_final: false,
            others_feed: false,
        }))
    }

    /// The rule's answer for each case. What cannot be learned holds the group back, and is no error.
    pub async fn answer(&self, cases: &[CommitToPlace]) -> Vec<Result<RuleAnswer, Untranslated>> {
        let mut seen = self.seen.lock().await;
        let (mut held, mut held_in) = (BTreeSet::new(), BTreeSet::new());
        for case in cases {
            let seen = seen.entry(case.link.target.clone()).or_default();
            seen.forget_if_stale(&case.link);
            if rule::place(&PlacementFacts { blanks: &seen.blanks, ..case.facts() }).is_ok_and(|it| it.local.is_some())
            {
                held.insert(case.group.clone());
                held_in.insert(case.link.target.clone());
            }
        }
        let (held, held_in) = (Vec::from_iter(held), Vec::from_iter(held_in));
        let (there, starts) = tokio::join!(
            self.context.impatient_target.fetch_group_offsets(&held),
            self.context.target.list_offsets(&held_in, OffsetAt::Earliest, Isolation::ReadUncommitted)
        );
        let epoch_ends = EpochEnds::of_commits(&self.context.impatient_target, &there).await;
        let mut asked = BTreeMap::<&TopicPartition, Vec<Question<'_>>>::new();
        for (index, case) in cases.iter().enumerate() {
            let target = &case.link.target;
            let present = there.get(&case.group).and_then(|commits| commits.as_ref().ok()?.get(target));
            let noted = self.context.map.state().groups().note(&case.group, target).map(|note| note.target);
            let read_to =
                |commit| epoch_ends.as_ref().ok().and_then(|it| it.resumes_at(target, commit).ok()).unwrap_or(0);
            let facts = PlacementFacts { commit_there: present.map(read_to).or(noted), ..case.facts() };
            asked.entry(target).or_default().push(Question { index, facts, link: &case.link });
        }
        let deadline = (self.search == GapSearch::WithinRound).then(|| Instant::now() + PATIENCE);
        let looks =
            GapScanner { context: &self.context, target_maps: &self.target_maps, deadline, origins: OnceCell::new() };
        let mut work = Vec::new();
        for (target, seen) in seen.iter_mut() {
            if let Some(Ok(start)) = starts.get(target) {
                seen.add_blank(0..start.offset, None);
            }
            if let Some(questions) = asked.remove(target) {
                work.push(looks.confirm_all(questions, seen));
            }
        }
        let answers: Vec<_> = stream::iter(work).buffer_unordered(PARTITIONS_AT_ONCE).collect().await;
        BTreeMap::from_iter(answers.into_iter().flatten()).into_values().collect()
    }
}

/// The case at `index`, with the group's commit on the target.
struct Question<'a> {
    index: usize,
    facts: PlacementFacts<'a>,
    link: &'a PartitionMaps,
}

/// One batch's looks at the target.
struct GapScanner<'a> {
    context: &'a GroupContext,
    target_maps: &'a ClusterMaps,
    deadline: Option<Instant>,
    /// Read on first need.
    origins: OnceCell<Result<Origins, MapError>>,
}

impl GapScanner<'_> {
    /// Applies the rule to one partition's cases, each until what holds it back is known to be a record.
    async fn confirm_all(
        &self,
        questions: Vec<Question<'_>>,
        seen: &mut ScannedGaps,
    ) -> Vec<(usize, Result<RuleAnswer, Untranslated>)> {
        let (mut answers, mut is_stuck) = (Vec::new(), false);
        for Question { index, facts, link } in questions {
            let answer = loop {
                let answer = rule::place(&PlacementFacts { blanks: &seen.blanks, ..facts });
                let may_look = !is_stuck && self.deadline.is_none_or(|deadline| Instant::now() < deadline);
                let gap = answer.as_ref().ok().and_then(|answer| answer.local.clone());
                let Some(gap) = gap.filter(|gap| may_look && !seen.records.contains(&gap.start)) else { break answer };
                let outcome = self.look(link, gap, seen).await;
                if let (Err(error), false) = (&outcome, seen.failed) {
                    tracing::warn!("groups wait at a gap in {} that may hold local records: {error}", link.target);
                }
                (seen.failed, is_stuck) = (outcome.is_err(), outcome != Ok(true));
            };
            answers.push((index, answer));
        }
        answers
    }

    /// Reads `gap` up to its first record that the flow did not write. Returns whether it has learned anything.
    async fn look(&self, link: &PartitionMaps, gap: Range<i64>, seen: &mut ScannedGaps) -> Result<bool, MapError> {
        let read = async { self.target_maps.read().await?.require(|map| map == self.context.map.name()) };
        let origins = self.origins.get_or_init(|| read).await;
        let authors = origins.as_ref().map_err(Clone::clone)?.authors(&link.target);
        let forward = link.forward.as_ref();
        let source_id = forward.and_then(|map| map.source_id);
        let is_ours = |origin: &Origin| origin.topic == link.source.topic && !differ(origin.id, source_id);
        if let Some(javas) = authors.unmarked_where(is_ours).into_iter().find(|range| range.contains(&gap.start)) {
            seen.add_blank(gap.start..javas.end.min(gap.end), forward);
            return Ok(true);
        }
        let mut scan = Scan::new(self.context.target.clone(), link.target.clone(), gap.clone(), authors);
        let deadline = self.deadline.unwrap_or_else(|| Instant::now() + PATIENCE);
        let record = loop {
            match timeout_at(deadline, scan.next()).await.unwrap_or(Ok(None))? {
                Some(stretch) if stretch.origin.as_ref().is_some_and(is_ours) => {}
                stretch => break stretch.map(|stretch| stretch.offsets.start),
            }
        };
        let blank = gap.start..record.unwrap_or(scan.position());
        seen.records.extend(record);
        seen.add_blank(blank.clone(), forward);
        Ok(record.is_some() || !blank.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::map::Run;

    #[test]
    fn blanks_join_across_copies_but_not_across_a_gap_that_was_not_looked_at() {
        let (mut map, mut seen) = (PartitionMap::default(), ScannedGaps::default());
        for source in [0, 10, 20, 30, 40] {
            map.note_gap_before(source * 2, 0);
            map.runs.copy(Run { scanned_from: source, source, target: source * 2, len: 10 });
        }
        [70..80, 10..20, 30..35, 35..40].into_iter().for_each(|blank| seen.add_blank(blank, Some(&map)));
        assert_eq!(seen.blanks, [10..40, 70..80]);
    }
}
