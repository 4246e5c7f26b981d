//! Decides where a commit on the source lands on the target.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use tain_kafka::{Metadata, TopicId, TopicPartition};

use super::rule::{self, PlacementFacts, RuleAnswer};
use super::untranslated::Untranslated;
use crate::flow::{FlowSettings, agree, differ};
use crate::groups::commits::each_commit;
use crate::state::map::{
    Divergence, GroupCommits, Inexact, MapState, PartitionMap, PlacedOffset, Route, SourceCommit, TopicCommits,
};

/// A group's place in one partition, on both clusters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupPosition {
    pub source: TopicPartition,
    pub commit: SourceCommit,
    pub translated: Result<TargetOffset, Untranslated>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetOffset {
    pub partition: TopicPartition,
    /// The next offset to read.
    pub offset: i64,
    /// Why the group may not resume at the very record, if it may not.
    pub inexact: Option<Inexact>,
    /// The target offset at which the partition's map ends, if it has one.
    pub map_end: Option<i64>,
}

impl TargetOffset {
    /// A commit outside the log would leave the consumer to `auto.offset.reset`, which may skip everything.
    pub fn keep_within(&mut self, log: Range<i64>) {
        self.keep_before(log.end);
        if self.offset < log.start {
            (self.offset, self.inexact) = (log.start, Some(Inexact::DeletedOnTarget));
        }
    }

    /// The target has lost the mapped copies from `offset` on, and no task has cut the map yet.
    pub(super) fn keep_before(&mut self, offset: i64) {
        if self.offset > offset {
            (self.offset, self.inexact, self.map_end) = (offset, Some(Inexact::LostOnTarget), Some(offset));
        }
    }

    /// Whether an `earlier` translation, above this one, is now known to be wrong. Translations
    /// fall when the map is cut, but also when it is thinned, and then the earlier one was better.
    pub fn overrules(&self, earlier: i64) -> bool {
        // These name a record that the group may not have read, which the maps may only now have shown.
        let is_unread = matches!(
            self.inexact,
            Some(Inexact::Interleaved { .. } | Inexact::LocalRecords { .. } | Inexact::Truncated)
        );
        is_unread || self.inexact.is_none() || self.map_end.is_some_and(|end| earlier > end)
    }
}

/// Local records on the target hold back only the positions that were stored with their commits.
pub fn positions(
    flow: &FlowSettings,
    map: &MapState,
    target: &Metadata,
    commits: &GroupCommits,
    ignore_local: bool,
) -> Vec<GroupPosition> {
    let position = |(source, topic, commit): (TopicPartition, &TopicCommits, &SourceCommit)| {
        let translated = match &commit.placed {
            Some(placed) => {
                let route = Route { source: source.clone(), target: placed.topic.clone() };
                let is_current =
                    |it: &&PartitionMap| agree(it.source_id, topic.topic_id) && agree(it.target_id, placed.topic_id);
                let position_there = placed.past_local.filter(|_| ignore_local).unwrap_or(placed.position_there);
                let forward = map.map(&route).filter(is_current);
                // Later copies may be of records that took the offsets of those which the group has read.
                let forward = forward.filter(|map| map.runs.divergence(commit).is_none());
                let PlacedOffset { offset, inexact } =
                    forward.map_or(position_there, |it| rule::follow_copy(position_there, commit.offset, it));
                let partition = route.target_partition();
                check_target(&partition, placed.topic_id, target).map(|()| TargetOffset {
                    partition,
                    offset,
                    inexact,
                    map_end: None,
                })
            }
            None => route(flow, map, &source).and_then(|(name, map)| {
                land(TopicPartition::new(name, source.partition), map, target, topic.topic_id, commit)
            }),
        };
        GroupPosition { source, commit: commit.clone(), translated }
    };
    each_commit(commits).map(position).collect()
}

/// The topic that the policy names, unless the map shows that a transform sends the partition to one other.
pub fn route<'a>(
    flow: &FlowSettings,
    map: &'a MapState,
    source: &TopicPartition,
) -> Result<(Arc<str>, Option<&'a PartitionMap>), Untranslated> {
    let routes: SmallVec<[_; 1]> = map.maps_from(source).collect();
    match &routes[..] {
        [] => Ok((flow.remote_topic(&source.topic).into(), None)),
        [(route, map)] if !route.target.is_empty() => Ok((route.target.clone(), Some(map))),
        several => {
            let by_policy = flow.remote_topic(&source.topic);
            let found = several.iter().find(|(route, _)| *route.target == by_policy);
            found.map(|(route, map)| (route.target.clone(), Some(*map))).ok_or(Untranslated::Scattered)
        }
    }
}

fn land(
    partition: TopicPartition,
    map: Option<&PartitionMap>,
    target: &Metadata,
    source_id: Option<TopicId>,
    commit: &SourceCommit,
) -> Result<TargetOffset, Untranslated> {
    let RuleAnswer { offset, inexact, .. } = by_forward_map(map, commit)?;
    check_target(&partition, map.and_then(|map| map.target_id), target)?;
    if map.is_some_and(|map| differ(map.source_id, source_id)) {
        return Err(Untranslated::Recreated);
    }
    Ok(TargetOffset {
        partition,
        offset,
        inexact,
        map_end: map.and_then(|map| map.runs.last()).map(|run| run.target_end()),
    })
}

fn by_forward_map(forward: Option<&PartitionMap>, commit: &SourceCommit) -> Result<RuleAnswer, Untranslated> {
    let divergence = divergence(forward, commit);
    let (offset, by_java) = (divergence.map_or(commit.offset, |it| it.offset), by_java(commit, divergence));
    let answer = rule::place(&PlacementFacts {
        commit: offset,
        by_java,
        forward,
        ignore_local: true,
        ..PlacementFacts::default()
    })?;
    let Some(divergence) = divergence else { return Ok(answer) };
    let PlacedOffset { offset, inexact } = match forward {
        Some(map) => divergence.place(answer.offset, map),
        None => divergence.place_among_others(answer.offset),
    };
    Ok(RuleAnswer { offset, inexact, ..answer })
}

/// What the source, or else the map, knows to be lost of the records before the commit.
pub(super) fn divergence(forward: Option<&PartitionMap>, commit: &SourceCommit) -> Option<Divergence> {
    forward.map_or(commit.cut.map(Divergence::at), |map| map.runs.divergence(commit))
}

/// Java's answer is for the offset that the source vouched for, which the map may have lowered.
pub(super) fn by_java(commit: &SourceCommit, divergence: Option<Divergence>) -> Option<i64> {
    commit.by_java.filter(|_| divergence.is_none_or(|it| it.offset == commit.intact_to()))
}

fn check_target(partition: &TopicPartition, id: Option<TopicId>, target: &Metadata) -> Result<(), Untranslated> {
    match target.partition(partition) {
        None => Err(Untranslated::NoTarget(partition.clone())),
        Some(_) if differ(id, target.topic_id(&partition.topic)) => Err(Untranslated::Recreated),
        Some(_) => Ok(()),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use tain_kafka::{PartitionMetadata, TopicMetadata};

    use super::*;
    use crate::flow::tests::flow_config;
    use crate::state::map::{Run, Runs};

    const SOURCE_ID: Option<TopicId> = Some(TopicId::from_u128(1));
    const TARGET_ID: Option<TopicId> = Some(TopicId::from_u128(2));

    /// A map in which offsets 100 to 200 of each source's partition 0 went to 50 to 150 of its target.
    pub fn map_of(routes: &[(&str, &str)]) -> MapState {
        let mut runs = Runs::default();
        runs.copy(Run { scanned_from: 100, source: 100, target: 50, len: 100 });
        let map = PartitionMap { source_id: SOURCE_ID, target_id: TARGET_ID, runs, ..PartitionMap::default() };
        let mut state = MapState::default();
        for &(source, target) in routes {
            let route = Route { source: TopicPartition::new(source, 0), target: target.into() };
            state.changes(&route, 1, &map).iter().for_each(|record| state.apply(record).unwrap());
        }
        state
    }

    fn translated(
        map: &MapState,
        topic_id: Option<TopicId>,
        offset: i64,
        by_java: Option<i64>,
    ) -> Result<TargetOffset, Untranslated> {
        let topic = TopicMetadata { id: TARGET_ID, error: None, partitions: vec![PartitionMetadata::default()] };
        let target = Metadata {
            topics: ["A.t", "routed"].map(|name| (name.into(), topic.clone())).into(),
            ..Metadata::default()
        };
        let partitions = [(0, SourceCommit { offset, by_java, ..SourceCommit::default() })].into();
        let commits = [("t".into(), TopicCommits { topic_id, at: 0, partitions })].into();
        positions(&FlowSettings::parse(&flow_config(&[])).unwrap(), map, &target, &commits, false).remove(0).translated
    }

    #[test]
    fn the_map_answers_first_and_java_only_outside_it() {
        let map = map_of(&[("t", "A.t")]);
        let landed = |offset, by_java| translated(&map, SOURCE_ID, offset, by_java).map(|it| (it.offset, it.inexact));
        assert_eq!(landed(130, Some(7)), Ok((80, None)));
        assert_eq!(landed(200, None), Ok((150, None)));
        assert_eq!(landed(201, None), Ok((150, Some(Inexact::AheadOfCopy))));
        assert_eq!(landed(900, Some(700)), Ok((700, Some(Inexact::CopiedByJava))));
        assert_eq!(landed(900, Some(70)), Ok((150, Some(Inexact::AheadOfCopy))));
        assert_eq!(landed(99, Some(7)), Ok((7, Some(Inexact::CopiedByJava))));
        assert_eq!(landed(99, Some(70)), Ok((50, Some(Inexact::CopiedByJava))));
        assert_eq!(landed(99, None), Err(Untranslated::BeforeCopy(100)));
    }

    #[test]
    fn java_places_a_commit_in_a_hole_but_only_between_the_runs_around_it() {
        let mut map = PartitionMap::default();
        map.runs.copy(Run { scanned_from: 0, source: 0, target: 10, len: 100 });
        map.runs.copy(Run { scanned_from: 200, source: 200, target: 210, len: 100 });
        let commit = |by_java| SourceCommit { offset: 150, by_java, ..SourceCommit::default() };
        let landed = |by_java| by_forward_map(Some(&map), &commit(by_java)).map(|it| (it.offset, it.inexact));
        assert_eq!(landed(Some(141)), Ok((141, Some(Inexact::CopiedByJava))));
        for useless in [None, Some(90), Some(211)] {
            assert_eq!(landed(useless), Ok((110, Some(Inexact::Coarse))));
        }
    }

    #[test]
    fn offset_syncs_place_no_group_on_a_two_way_topic_whose_map_has_no_run_yet() {
        let commit = SourceCommit { offset: 0, by_java: Some(91), ..SourceCommit::default() };
        let landed = |may_be_two_way| {
            let map = PartitionMap { may_be_two_way, ..PartitionMap::default() };
            by_forward_map(Some(&map), &commit).map(|it| it.offset)
        };
        assert_eq!([landed(false), landed(true)], [Ok(91), Err(Untranslated::NotCopied)]);
    }

    #[test]
    fn a_landing_stays_within_the_targets_log() {
        let kept = |log| {
            let mut translated = translated(&map_of(&[("t", "A.t")]), SOURCE_ID, 130, None).unwrap();
            translated.keep_within(log);
            (translated.offset, translated.inexact, translated.overrules(80))
        };
        assert_eq!(kept(80..80), (80, None, true));
        assert_eq!(kept(90..150), (90, Some(Inexact::DeletedOnTarget), false));
        assert_eq!(kept(0..70), (70, Some(Inexact::LostOnTarget), true));
    }

    #[test]
    fn a_commit_on_an_earlier_topic_of_the_same_name_is_not_translated() {
        assert_eq!(
            translated(&map_of(&[("t", "A.t")]), Some(TopicId::from_u128(9)), 130, None),
            Err(Untranslated::Recreated)
        );
    }

    #[test]
    fn a_routed_partition_lands_where_the_map_says() {
        let topic = |routes| translated(&map_of(routes), SOURCE_ID, 130, None).map(|it| it.partition.topic);
        assert_eq!(topic(&[("t", "routed")]), Ok("routed".into()));
        assert_eq!(topic(&[("t", "routed"), ("t", "A.t")]), Ok("A.t".into()));
        assert_eq!(topic(&[("t", "")]), Err(Untranslated::Scattered));
        assert_eq!(topic(&[("t", "gone")]), Err(Untranslated::NoTarget(TopicPartition::new("gone", 0))));
        assert_eq!(topic(&[]), Err(Untranslated::NotCopied));
    }
}
