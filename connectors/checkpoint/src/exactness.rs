//! Says which groups translate exactly, for an alert to be built on.
//!
//! A round does not wait for the map. So a commit past its end is judged in a later round, by whether the map has
//! reached it in time.

use std::collections::{BTreeMap, HashSet};

use tain_mirror::groups::{GroupPosition, Groups, MAP_PATIENCE, Positions, SourceCommits};
use tain_mirror::state::map::Inexact;
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct Exactness {
    /// The oldest commits of each group that the map had yet to reach, and when they were read.
    awaited: BTreeMap<String, (Instant, SourceCommits)>,
}

impl Exactness {
    pub fn follow(&mut self, assigned: &[String]) {
        let ours: HashSet<_> = assigned.iter().collect();
        self.awaited.retain(|group, _| ours.contains(group));
    }

    /// The groups with a commit past the map. Ask before translating: the map grows meanwhile, and a position that was
    /// inexact only because of it would then seem to have no such reason.
    pub fn past_map<'a>(groups: &Groups, source_commits: &'a BTreeMap<String, SourceCommits>) -> HashSet<&'a String> {
        source_commits.iter().filter(|(_, it)| groups.reader.is_past_map(it)).map(|(group, _)| group).collect()
    }

    /// A group is left out while its last verdict stands. `None` is for one without commits.
    pub async fn judge(
        &mut self,
        groups: &Groups,
        source_commits: &BTreeMap<String, SourceCommits>,
        past_map: &HashSet<&String>,
        positions: &Positions,
    ) -> BTreeMap<String, Option<bool>> {
        let (mut verdicts, mut earlier, mut read_at) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (group, positions) in positions {
            let awaited = self.awaited.remove(group);
            if positions.iter().all(is_exact_but_for_the_map) && past_map.contains(group) {
                let (at, on_source) = awaited.unwrap_or_else(|| (Instant::now(), source_commits[group].clone()));
                read_at.insert(group, at);
                earlier.insert(group.clone(), on_source);
            } else {
                let is_exact =
                    |it: &GroupPosition| it.translated.as_ref().is_ok_and(|translated| translated.inexact.is_none());
                verdicts.insert(group.clone(), (!positions.is_empty()).then(|| positions.iter().all(is_exact)));
            }
        }
        groups.reader.reconsider(&mut earlier).await;
        for (group, on_source) in earlier {
            let (at, is_past) = (read_at[&group], groups.reader.is_past_map(&on_source));
            if is_past && at.elapsed() < MAP_PATIENCE {
                self.awaited.insert(group, (at, on_source));
            } else {
                self.awaited.insert(group.clone(), (Instant::now(), source_commits[&group].clone()));
                verdicts.insert(group, Some(!is_past));
            }
        }
        verdicts
    }
}

fn is_exact_but_for_the_map(position: &GroupPosition) -> bool {
    use Inexact::{AheadOfCopy, PastMap, PastOppositeMap};
    position
        .translated
        .as_ref()
        .is_ok_and(|it| matches!(it.inexact, None | Some(AheadOfCopy | PastMap | PastOppositeMap)))
}
