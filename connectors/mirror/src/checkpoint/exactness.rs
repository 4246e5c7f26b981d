//! Says which groups translate exactly, for an alert to be built on.
//!
//! A round does not wait for the map. So a commit past its end is judged in a later round, by whether the map has
//! reached it in time.

use std::collections::{BTreeMap, HashSet};

use tokio::time::Instant;

use crate::groups::{Groups, MAP_PATIENCE, Position, Positions, Standing};
use crate::offset_map::Inexact;

#[derive(Default)]
pub(super) struct Exactness {
    /// The oldest commits of each group that the map had yet to reach, and when they were read.
    awaited: BTreeMap<String, (Instant, Standing)>,
}

impl Exactness {
    pub fn follow(&mut self, assigned: &[String]) {
        let ours: HashSet<_> = assigned.iter().collect();
        self.awaited.retain(|group, _| ours.contains(group));
    }

    /// A group is left out while its last verdict stands. `None` is for one without commits.
    pub async fn judge(
        &mut self,
        groups: &Groups,
        standings: &BTreeMap<String, Standing>,
        positions: &Positions,
    ) -> BTreeMap<String, Option<bool>> {
        let (mut verdicts, mut earlier, mut read_at) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (group, positions) in positions {
            let awaited = self.awaited.remove(group);
            if positions.iter().all(is_exact_but_for_the_map) && groups.is_past_map(&standings[group]) {
                let (at, standing) = awaited.unwrap_or_else(|| (Instant::now(), standings[group].clone()));
                read_at.insert(group, at);
                earlier.insert(group.clone(), standing);
            } else {
                let is_exact = |it: &Position| it.landing.as_ref().is_ok_and(|landing| landing.inexact.is_none());
                verdicts.insert(group.clone(), (!positions.is_empty()).then(|| positions.iter().all(is_exact)));
            }
        }
        groups.reconsider(&mut earlier).await;
        for (group, standing) in earlier {
            let (at, is_past) = (read_at[&group], groups.is_past_map(&standing));
            if is_past && at.elapsed() < MAP_PATIENCE {
                self.awaited.insert(group, (at, standing));
            } else {
                self.awaited.insert(group.clone(), (Instant::now(), standings[&group].clone()));
                verdicts.insert(group, Some(!is_past));
            }
        }
        verdicts
    }
}

fn is_exact_but_for_the_map(position: &Position) -> bool {
    use Inexact::{AheadOfCopy, PastMap, PastOppositeMap};
    position.landing.as_ref().is_ok_and(|it| matches!(it.inexact, None | Some(AheadOfCopy | PastMap | PastOppositeMap)))
}
