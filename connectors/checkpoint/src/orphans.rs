//! Clears the notes of groups that have left the source.
//!
//! Such a group's synced commits stay on the target until they expire, and without their notes they would pass for its
//! own. So a note goes only after its commits.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tain_mirror::groups::{GROUPS_PER_BATCH, Groups};
use tain_mirror::state::map::{GroupTopic, Key, MapError};

/// A drill writes its notes before its commits, which may take a while.
const GRACE_FOR_STAND_INS: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Orphans {
    /// Where the next look goes on.
    after: Option<String>,
    /// Those that had no commit at one look, with the time for a second.
    suspects: BTreeMap<String, Instant>,
}

impl Orphans {
    /// Looks at one batch of groups, and again at the suspects that are due.
    pub async fn sweep(&mut self, groups: &Groups) -> Result<(), MapError> {
        let now = Instant::now();
        let due = Vec::from_iter(self.suspects.extract_if(.., |_, at| *at <= now).map(|(group, _)| group));
        let fresh = self.next_batch(groups, &due);
        let mut commits = groups.context.target.fetch_group_offsets(&[&due[..], &fresh].concat()).await;
        // A group that the target does not answer for keeps its notes until it does.
        commits.retain(|_, commits| commits.as_ref().is_ok_and(|commits| commits.is_empty()));

        let mut tombstones = Vec::new();
        for group in commits.into_keys() {
            let map = groups.context.map.state();
            if due.binary_search(&group).is_err() {
                let grace = if map.groups().is_stand_in(&group) { GRACE_FOR_STAND_INS } else { Duration::ZERO };
                self.suspects.insert(group, now + grace);
            } else if !map.groups().commits().contains_key(&group) {
                let topics = map.groups().notes(&group).into_iter().flat_map(|notes| notes.keys().cloned());
                tombstones
                    .extend(topics.map(|topic| Key::Notes(GroupTopic { group: group.clone(), topic }).tombstone()));
            }
        }
        groups.context.map.write(&tombstones).await
    }

    fn next_batch(&mut self, groups: &Groups, due: &[String]) -> Vec<String> {
        let map = groups.context.map.state();
        let ahead = map.groups().only_noted().filter(|group| self.after.as_ref().is_none_or(|after| *group > after));
        let fresh = ahead.filter(|group| !self.suspects.contains_key(*group) && due.binary_search(group).is_err());
        let batch = Vec::from_iter(fresh.take(GROUPS_PER_BATCH).cloned());
        self.after = batch.get(GROUPS_PER_BATCH - 1).cloned();
        batch
    }
}
