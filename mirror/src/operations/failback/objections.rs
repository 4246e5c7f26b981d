//! Why a stateful application could not count each record of its input once, if the failback went on.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::groups::{GroupMover, GroupPlans};
use super::routes::CopyRoutes;
use crate::groups::GROUPS_PER_BATCH;
use crate::operations::admin::{CommandError, FlowAdmin};
use crate::operations::applications::{Input, StateReturns, input_objection, restore_objection};
use crate::operations::moves::pairs;
use crate::operations::restore::{FailbackOptions, RestoreScope};
use crate::state::map::Route;

/// What it takes to judge them.
pub(super) struct Objections<'a> {
    pub mirror: &'a FlowAdmin,
    pub movers: &'a [String],
    pub states: &'a StateReturns,
    pub scope: &'a RestoreScope,
}

impl Objections<'_> {
    /// Of the applications that are to come back now.
    pub async fn of_movers(
        &self,
        mover: &GroupMover<'_>,
        options: &FailbackOptions,
    ) -> Result<Option<String>, CommandError> {
        let Self { mirror, movers, states, scope } = *self;
        let applications = Vec::from_iter(movers.iter().filter(|group| states.moves_state(group)).cloned());
        for batch in applications.chunks(GROUPS_PER_BATCH) {
            let GroupPlans { plans, pairs, originals, .. } = mover.plan(batch, states, Instant::now()).await?;
            for (group, row) in plans.iter().flat_map(|plan| plan.partitions.iter().map(|row| (&*plan.group, row))) {
                let pair = pairs.iter().find(|pair| pair.target == row.from && !states.keeps(&pair.source.topic));
                let Some(pair) = pair else { continue };
                let is_restored = options.restore.is_some() && scope.takes(&pair.source.topic);
                let is_restored = (is_restored || options.no_restore).then_some(is_restored);
                let back = originals.get(&pair.source).filter(|it| it.origin == pair.target);
                if let Some(objection) = input_objection(mirror, &Input { group, pair, row, back, is_restored }).await?
                {
                    return Ok(Some(objection));
                }
            }
        }
        Ok(None)
    }

    /// Of those that have come back already, and whose input a restore would extend.
    pub async fn of_moved(&self, routes: &CopyRoutes) -> Result<Option<String>, CommandError> {
        let Self { mirror, movers, states, scope } = *self;
        let is_at_stake = |route: &&Route| {
            let topic = &route.source.topic;
            scope.takes(topic) && !states.keeps(topic) && states.read_before(&route.target_partition()).next().is_some()
        };
        let routes = BTreeSet::from_iter(routes.iter().filter(is_at_stake).cloned());
        if routes.is_empty() {
            return Ok(None);
        }
        let originals = mirror.groups.reader.opposite.all().await?;
        for pair in pairs(mirror, None, &routes).await? {
            let back = originals.get(&pair.source).filter(|it| it.origin == pair.target);
            for (group, read_to) in Vec::from_iter(states.read_before(&pair.target).filter(|it| !movers.contains(it.0)))
            {
                if let Some(objection) = restore_objection(mirror, (group, read_to), &pair, back).await? {
                    return Ok(Some(objection));
                }
            }
        }
        Ok(None)
    }
}
