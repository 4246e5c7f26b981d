//! Places groups on the target: plans the commits that their positions call for, and makes them.

mod moves;
mod synced_commits;

use std::collections::BTreeMap;
use std::sync::Arc;

use tain_kafka::admin::{Commit, Group, Outcomes};
use tain_kafka::{Error, ErrorCode, TopicPartition};
use tokio::time::{Instant, timeout_at};

pub use self::moves::{CommitChange, CommitKept, PartitionPlacement, PlacementReason};
use super::context::GroupContext;
use super::feeders::FeederSearch;
use super::translate::{GroupPosition, Positions, TargetOffset};
use crate::state::map::{MapError, MapState, MapTopic, Scope};

type Commits = BTreeMap<TopicPartition, Commit>;

/// What placing one group does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub steps: Vec<PartitionPlacement>,
    /// Why none of the steps is taken, if none is.
    pub unplaced: Option<Unplaced>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unplaced {
    #[error("the group is active on the target, so its offsets there are left alone")]
    Active,
    #[error("the group has been failed over")]
    Marked,
    #[error(transparent)]
    Refused(Error),
}

impl Placement {
    /// The steps that change a commit on the target.
    pub fn moves(&self) -> impl Iterator<Item = (&PartitionPlacement, &TargetOffset)> {
        let steps = self.steps.iter().filter(|step| step.action.is_ok() && self.unplaced.is_none());
        steps.filter_map(|step| Some((step, step.position.translated.as_ref().ok()?)))
    }

    fn obey_marks(&mut self, group: &str, map: &MapState) {
        if map.mark_over(&Scope::Group(group.to_owned())).is_some() {
            self.unplaced = Some(Unplaced::Marked);
        }
        for step in &mut self.steps {
            if map.marks().contains_key(&Scope::Topic(step.position.source.topic.clone())) {
                step.action = Err(CommitKept::Marked);
            }
        }
    }

    fn keep_own_commits(&mut self, group: &str, map: &MapState) {
        for PartitionPlacement { position, present, action } in self.steps.iter_mut().filter(|step| step.action.is_ok())
        {
            let Some((present, TargetOffset { partition, .. })) = present.zip(position.translated.as_ref().ok()) else {
                continue;
            };
            let (own, left) = (
                map.groups().own_commit(group, partition),
                map.moves().get(group).and_then(|it| it.left_at(partition)),
            );
            let is_ours = map.groups().note(group, partition).is_some_and(|note| note.explains(present));
            if !is_ours && !moves::is_superseded(present, &position.commit, own, left) {
                *action = Err(CommitKept::OwnOnTarget);
            }
        }
    }

    fn commits(&self) -> Commits {
        let commit = |(step, translated): (&PartitionPlacement, &TargetOffset)| {
            let metadata = step.position.commit.metadata.clone();
            (translated.partition.clone(), Commit { offset: translated.offset, metadata, leader_epoch: -1 })
        };
        self.moves().map(commit).collect()
    }

    fn take_outcome(&mut self, outcome: Result<Outcomes<TopicPartition, ()>, Error>) {
        match outcome {
            Ok(mut partitions) => {
                for step in &mut self.steps {
                    let translated = step.position.translated.as_ref().ok();
                    if let Some(Err(error)) = translated.and_then(|translated| partitions.remove(&translated.partition))
                    {
                        step.action = Err(error.into());
                    }
                }
            }
            // A member has joined since the plan.
            Err(error) if error.code() == Some(ErrorCode::UNKNOWN_MEMBER_ID) => self.unplaced = Some(Unplaced::Active),
            Err(error) => self.unplaced = Some(Unplaced::Refused(error)),
        }
    }
}

pub struct Placer {
    context: Arc<GroupContext>,
    feeders: Arc<FeederSearch>,
}

impl Placer {
    pub(super) fn new(context: &Arc<GroupContext>, feeders: Arc<FeederSearch>) -> Self {
        Self { context: context.clone(), feeders }
    }

    /// What [`Self::place`] would do, with nothing written.
    pub async fn plan(
        &self,
        positions: Positions,
        purpose: PlacementReason,
    ) -> Result<BTreeMap<String, Placement>, MapError> {
        let translations = positions.values().flatten().filter_map(|position| position.translated.as_ref().ok());
        let targets = Vec::from_iter(translations.map(|translated| &translated.partition));
        let feeders = self.feeders.find(&targets).await?;
        let names: Vec<_> = positions.keys().cloned().collect();
        // In this order, so that a group that is found empty has made its last commit before the read.
        let target =
            if purpose == PlacementReason::Sync { &self.context.impatient_target } else { &self.context.target };
        let mut described = target.describe_groups(&names).await;
        let answered = names.into_iter().filter(|group| described[group].is_ok());
        let mut committed = target.fetch_group_offsets(&Vec::from_iter(answered)).await;
        let alias = &self.context.settings.flow.source_alias;
        let others_feeding = |GroupPosition { source, translated, .. }: &GroupPosition| {
            let partition = &translated.as_ref().ok().filter(|_| purpose == PlacementReason::Sync)?.partition;
            feeders.besides(partition, alias, &source.topic)
        };
        let map = self.context.map.state();
        let plan = |(group, positions): (String, Vec<GroupPosition>)| {
            let (present, unreadable) = match committed.remove(&group).transpose() {
                Ok(present) => (present.unwrap_or_default(), None),
                Err(error) => (Commits::new(), Some(Unplaced::Refused(error))),
            };
            let step = |position| plan_step(&group, others_feeding(&position), position, &present, &map, purpose);
            let mut steps = Vec::from_iter(positions.into_iter().map(step));
            if purpose == PlacementReason::Failover {
                moves::keep_lowest(&mut steps, |partition, present| feeders.have_placed(&group, partition, present));
            }
            let mut placement =
                Placement { steps, unplaced: described.remove(&group).and_then(obstacle).or(unreadable) };
            // Without a map there are no notes, and every commit would look like the group's own.
            if purpose == PlacementReason::Sync && self.context.map.absence().is_none() {
                placement.keep_own_commits(&group, &map);
            }
            // A group that lives on the target is expected to be active there.
            let lives_there = placement.steps.iter().all(|step| step.action == Err(CommitKept::CameFromTarget));
            placement.unplaced.take_if(|why| lives_there && !placement.steps.is_empty() && *why == Unplaced::Active);
            if purpose == PlacementReason::Sync {
                placement.obey_marks(&group, &map);
            }
            (group, placement)
        };
        Ok(positions.into_iter().map(plan).collect())
    }

    /// Commits each group's positions on the target, and says what became of each. One group's
    /// failure stops no other, and doing it twice is harmless.
    pub async fn place(
        &self,
        positions: Positions,
        purpose: PlacementReason,
    ) -> Result<BTreeMap<String, Placement>, MapError> {
        let mut placements = self.plan(positions, purpose).await?;
        if self.context.map.absence().is_none() {
            let notes: Vec<_> = placements
                .iter()
                .flat_map(|(group, plan)| synced_commits::changes(group, plan, &self.context.map.state()))
                .collect();
            self.context.map.write(&notes).await?;
        }
        if placements.values().all(|placement| placement.moves().next().is_none()) {
            return Ok(placements);
        }
        let mut window = self.context.settings.flow.admin_timeout;
        let began = Instant::now();
        if purpose == PlacementReason::Sync {
            // A failover waits this long after its mark, and counts on no sync coming later.
            window = MapTopic::FRESH_FOR;
            self.context.map.catch_up().await?;
            placements.iter_mut().for_each(|(group, placement)| placement.obey_marks(group, &self.context.map.state()));
        }
        let commits = placements.iter().map(|(group, placement)| (group.clone(), placement.commits()));
        let commits = commits.filter(|(_, commits)| !commits.is_empty()).collect();
        for (group, outcome) in self.commit_by(began + window, &commits).await {
            placements.entry(group).and_modify(|placement| placement.take_outcome(outcome));
        }
        Ok(placements)
    }

    async fn commit_by(
        &self,
        deadline: Instant,
        commits: &BTreeMap<String, Commits>,
    ) -> Outcomes<String, Outcomes<TopicPartition, ()>> {
        if Instant::now() < deadline
            && let Ok(outcomes) = timeout_at(deadline, self.context.target.commit_group_offsets(commits)).await
        {
            return outcomes;
        }
        let cause = "it did not confirm the commit in time".to_owned();
        let late = Error::Disconnected { place: self.context.target.alias().to_owned(), cause };
        commits.keys().map(|group| (group.clone(), Err(late.clone()))).collect()
    }
}

fn obstacle(described: Result<Group, Error>) -> Option<Unplaced> {
    match described {
        Ok(group) => (!group.members.is_empty()).then_some(Unplaced::Active),
        Err(error) => Some(Unplaced::Refused(error)),
    }
}

fn plan_step(
    group: &str,
    others_feeding: Option<String>,
    position: GroupPosition,
    present: &Commits,
    map: &MapState,
    purpose: PlacementReason,
) -> PartitionPlacement {
    let translated = match &position.translated {
        Ok(translated) => translated,
        Err(reason) => return PartitionPlacement { action: Err(reason.clone().into()), present: None, position },
    };
    let present = present.get(&translated.partition).map(|commit| commit.offset);
    let note = map.groups().note(group, &translated.partition);
    let action = match others_feeding {
        _ if position.commit.by_tain && (purpose == PlacementReason::Sync || present.is_some()) => {
            Err(CommitKept::CameFromTarget)
        }
        Some(feeders) => Err(CommitKept::Crowded(feeders)),
        None => moves::decide(purpose, position.commit.offset, translated, present, note),
    };
    PartitionPlacement { position, present, action }
}
