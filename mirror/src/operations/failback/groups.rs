//! Works out the groups' places on the source, and commits them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tain_kafka::admin::{Commit, Outcomes};
use tain_kafka::{Error, TopicPartition};
use tokio::time::{Instant, sleep};

use super::inputs::KnownInput;
use super::inverse::{CommitsOnBoth, ReverseMaps, move_back};
use super::routes::CopyRoutes;
use super::truncations::Truncations;
use super::{Offsets, equal_offsets};
use crate::groups::{OppositeMap, OppositeMaps};
use crate::operations::admin::{CommandError, FlowAdmin, POLL};
use crate::operations::applications::StateReturns;
use crate::operations::moves::{GroupReport, GroupState, MoveLog, PartitionMove, PartitionPair, active, pairs};
use crate::operations::restore::RestorePlan;
use crate::state::map::{Route, Run, Scope};

pub(super) struct GroupMover<'a> {
    moves_log: &'a MoveLog<'a>,
    routes: CopyRoutes,
    /// By the partition on the target, as the comparison of the logs has found them.
    unmapped_copies: BTreeMap<TopicPartition, Vec<Run>>,
    /// Likewise, where offsets are kept.
    equal_until: BTreeMap<TopicPartition, i64>,
    ignore_local: bool,
}

/// Some groups' places on the source, and what they were worked out from.
pub(super) struct GroupPlans {
    pub plans: Vec<GroupReport>,
    pub pairs: Vec<PartitionPair>,
    pub originals: OppositeMaps,
    there: Outcomes<String, Offsets>,
    on_the_source: Outcomes<String, Offsets>,
}

impl<'a> GroupMover<'a> {
    pub fn new(moves_log: &'a MoveLog<'a>, routes: CopyRoutes, restore: &RestorePlan<'_>, ignore_local: bool) -> Self {
        Self {
            moves_log,
            routes,
            unmapped_copies: restore.unmapped_copies(),
            equal_until: BTreeMap::new(),
            ignore_local,
        }
    }

    pub fn routes(&self) -> &CopyRoutes {
        &self.routes
    }

    /// The restore may have added partitions, and has seen how far the logs are equal.
    pub fn on_restored(&mut self, restore: &RestorePlan<'_>) {
        self.equal_until = restore.equal_until();
        restore.restored_routes().for_each(|route| self.routes.add(route));
    }

    pub async fn plan(
        &self,
        groups: &[String],
        states: &StateReturns,
        map_deadline: Instant,
    ) -> Result<GroupPlans, CommandError> {
        let FlowAdmin { source, target, .. } = self.moves_log.mirror;
        // In this order, so that a group that is found empty has made its last commit before the read.
        let mut running = active(target, groups).await;
        let there = target.fetch_group_offsets(groups).await;
        let originals = self.moves_log.mirror.groups.reader.opposite.all().await?;
        let mut pairs = self.pairs_covering(&there, &originals, map_deadline).await?;
        pairs.retain(|pair| !states.is_added(&pair.source.topic));
        let read = there.iter().filter(|(group, _)| states.moves_state(group));
        let read = BTreeSet::from_iter(read.flat_map(|(_, commits)| commits.iter().flat_map(Offsets::keys)));
        let mut inputs = BTreeMap::new();
        for pair in pairs.iter().filter(|pair| read.contains(&pair.target) && !states.keeps(&pair.source.topic)) {
            let (unmapped, back) = (self.unmapped_copies.get(&pair.target), originals.get(&pair.source));
            inputs.insert(pair.source.clone(), KnownInput::read(self.moves_log.mirror, pair, unmapped, back).await?);
        }
        let on_the_source = source.fetch_group_offsets(groups).await;
        let truncations = Truncations::find(self.moves_log.mirror, &pairs, &on_the_source, &there).await?;
        equal_offsets::extend_maps(&mut pairs, &self.equal_until);
        let mut plans = Vec::new();
        for group in groups {
            let obstacle = running.remove(group).map(|who| format!("it is still active on {} ({who})", target.alias()));
            plans.push(match (&there[group], &on_the_source[group]) {
                (Ok(there), Ok(on_the_source)) => {
                    let rows = pairs.iter().filter_map(|pair| {
                        let at_home = on_the_source.get(&pair.source);
                        let commits = (there.get(&pair.target)?, at_home.filter(|_| !states.moves_state(group)));
                        let input = inputs.get(&pair.source).filter(|_| states.moves_state(group));
                        let known = input.map_or((pair, &[][..]), |input| (&input.pair, &input.blanks));
                        let row = self.plan_partition(group, known, commits, originals.get(&pair.source), &truncations);
                        Some(row.map(|row| PartitionMove { old_offset: at_home.map(|commit| commit.offset), ..row }))
                    });
                    match rows.collect() {
                        Ok(rows) => GroupReport::new(group.clone(), rows, obstacle),
                        Err::<_, Error>(error) => GroupReport::new(group.clone(), Vec::new(), Some(error.to_string())),
                    }
                }
                (Err(error), _) | (_, Err(error)) => {
                    GroupReport::new(group.clone(), Vec::new(), Some(error.to_string()))
                }
            });
        }
        Ok(GroupPlans { plans, pairs, originals, there, on_the_source })
    }

    /// `named` is what the request says.
    pub async fn move_groups(
        &self,
        groups: &[String],
        named: &[String],
        states: &mut StateReturns,
        map_deadline: Instant,
    ) -> Result<Vec<GroupReport>, CommandError> {
        let GroupPlans { mut plans, originals, there, on_the_source, .. } =
            self.plan(groups, states, map_deadline).await?;
        let mirror @ FlowAdmin { target, .. } = self.moves_log.mirror;
        // With no commit to move and no mark to clear, a group has nothing to come back from.
        let marks = self.moves_log.marks();
        plans.retain_mut(|plan| {
            let is_absent = plan.partitions.is_empty()
                && there[&plan.group].is_ok()
                && !marks.contains(&Scope::Group(plan.group.clone()));
            if is_absent {
                plan.refuse(format!("it has no mark, and no commit on the flow's copies on {}", target.alias()));
            }
            !is_absent || named.contains(&plan.group)
        });
        for plan in &mut plans {
            if let (Ok(there), Ok(at_home)) = (&there[&plan.group], &on_the_source[&plan.group]) {
                states.plan(mirror, plan, [there, at_home], &originals).await;
            }
        }
        self.check_original(&mut plans, states).await;
        // A group that stays on the target stays failed over.
        self.moves_log.begin(plans.iter_mut().filter(|plan| plan.state != GroupState::NotMoved)).await?;
        states.write_state(self.moves_log, &mut plans).await;
        let reports = self.commit(plans, &there).await;
        states.finish(self.moves_log, &reports).await?;
        self.moves_log.finish(&reports).await?;
        Ok(reports)
    }

    fn plan_partition(
        &self,
        group: &str,
        (pair, blanks): (&PartitionPair, &[Range<i64>]),
        (there, on_the_source): (&Commit, Option<&Commit>),
        original: Option<&OppositeMap>,
        truncations: &Truncations,
    ) -> Result<PartitionMove, Error> {
        let (state, original) = (self.moves_log.mirror.map.state(), original.filter(|it| it.origin == pair.target));
        let note = state.groups().note(group, &pair.target);
        let known = |commit| state.groups().recognise(group, &pair.source, commit);
        let commits = CommitsOnBoth {
            target: there.offset,
            target_cut: truncations.target_cut(pair, there, note)?,
            source: on_the_source.map(|commit| commit.offset),
            source_cut: on_the_source
                .map_or(Ok(None), |commit| truncations.source_cut(pair, commit, &known(commit)))?,
            note,
            reverse_note: original.and_then(|original| original.note(group, &pair.source)),
        };
        let way = ReverseMaps {
            diverged: truncations.diverged(pair),
            original: original.map(|it| &it.map),
            reverse_is_final: original.is_some_and(|it| it.is_final),
            blanks,
            local_only: self.moves_log.mirror.settings.local_only,
            ignore_local: self.ignore_local,
        };
        Ok(move_back(pair, commits, way))
    }

    /// A running mirror's stored map trails its copies, so a group may be past its end for a moment.
    async fn pairs_covering(
        &self,
        there: &Outcomes<String, Offsets>,
        originals: &OppositeMaps,
        deadline: Instant,
    ) -> Result<Vec<PartitionPair>, CommandError> {
        let mirror = self.moves_log.mirror;
        let read: BTreeSet<_> = there.values().flatten().flat_map(Offsets::keys).collect();
        let mut routes: BTreeSet<_> = read.iter().flat_map(|target| self.routes.to(target)).cloned().collect();
        // A topic of the target's own is read on the source under the name of its copy.
        let own = originals
            .iter()
            .filter(|(_, original)| read.contains(&original.origin) && self.routes.to(&original.origin).is_empty());
        routes.extend(
            own.map(|(source, original)| Route { source: source.clone(), target: original.origin.topic.clone() }),
        );
        let trails = |pair: &PartitionPair| {
            let Some((last, log)) = pair.last_run().zip(pair.source_log.as_ref().ok()) else { return false };
            let mut commits = there.values().flatten().filter_map(|commits| commits.get(&pair.target));
            let is_copying = log.end > last.source_end() && !mirror.map.state().is_stopped(&pair.source.topic);
            is_copying && commits.any(|commit| commit.offset > last.target_end())
        };
        loop {
            mirror.read_map().await?;
            let pairs = pairs(mirror, None, &routes).await?;
            if Instant::now() >= deadline || !pairs.iter().any(trails) {
                return Ok(pairs);
            }
            sleep(POLL).await;
        }
    }

    /// Stops the plans whose commits the source would refuse, so that a dry run shows them too.
    async fn check_original(&self, plans: &mut [GroupReport], states: &StateReturns) {
        let FlowAdmin { source, settings, .. } = self.moves_log.mirror;
        let writes = |plan: &&GroupReport| plan.changes().next().is_some() || states.rewrites(&plan.group);
        let groups: Vec<_> = plans.iter().filter(writes).map(|it| it.group.clone()).collect();
        let running = active(source, &groups).await;
        for plan in plans.iter_mut().filter(|plan| groups.contains(&plan.group)) {
            if settings.flow.source_read_only {
                plan.refuse(format!("{} has tain.read.only=true, so Tain commits nothing there", source.alias()));
            } else if let Some(who) = running.get(&plan.group) {
                plan.refuse(format!("it is already active on {} ({who})", source.alias()));
            }
        }
    }

    async fn commit(&self, plans: Vec<GroupReport>, there: &Outcomes<String, Offsets>) -> Vec<GroupReport> {
        let mut commits = BTreeMap::<String, Offsets>::new();
        for plan in plans.iter().filter(|_| !self.moves_log.dry_run) {
            for (row, to, offset) in plan.changes() {
                let metadata = there[&plan.group].iter().filter_map(|it| Some(&*it.get(&row.from)?.metadata)).collect();
                let commit = Commit { offset, metadata, leader_epoch: -1 };
                commits.entry(plan.group.clone()).or_default().insert(to.clone(), commit);
            }
        }
        let mut outcomes = self.moves_log.mirror.source.commit_group_offsets(&commits).await;
        let report = |mut plan: GroupReport| {
            outcomes.remove(&plan.group).into_iter().for_each(|outcome| plan.take_outcome(outcome));
            plan
        };
        plans.into_iter().map(report).collect()
    }
}
