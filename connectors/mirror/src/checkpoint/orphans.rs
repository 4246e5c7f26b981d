//! Clears the notes of groups that have left the source.
//!
//! Such a group's synced commits stay on the target until they expire, and without their notes they would pass for its
//! own. So a note goes only after its commits.

use std::collections::BTreeSet;

use crate::groups::{GROUPS_PER_BATCH, Groups};
use crate::offset_map::{GroupTopic, Key, MapError};

#[derive(Default)]
pub(super) struct Orphans {
    /// Where the next look goes on.
    after: Option<String>,
    /// Those that had no commit at the last look. A note is written before its commit, so one look is too few.
    suspects: BTreeSet<String>,
}

impl Orphans {
    /// Looks at one batch of groups, and again at the last one's suspects.
    pub async fn sweep(&mut self, groups: &Groups) -> Result<(), MapError> {
        let looked_at = self.next_batch(groups);
        let mut commits = groups.target.fetch_group_offsets(&looked_at).await;
        // A group that the target does not answer for keeps its notes until it does.
        commits.retain(|_, commits| commits.as_ref().is_ok_and(|commits| commits.is_empty()));
        let (gone, suspects): (BTreeSet<_>, _) = commits.into_keys().partition(|group| self.suspects.contains(group));
        self.suspects = suspects;

        let mut tombstones = Vec::new();
        for group in gone {
            let map = groups.map.state();
            let topics = map.groups().notes(&group).into_iter().flat_map(|notes| notes.keys().cloned());
            tombstones.extend(topics.map(|topic| Key::Notes(GroupTopic { group: group.clone(), topic }).tombstone()));
        }
        if tombstones.is_empty() { Ok(()) } else { groups.map.write(&tombstones).await }
    }

    fn next_batch(&mut self, groups: &Groups) -> Vec<String> {
        let map = groups.map.state();
        let (mut batch, mut fresh) = (Vec::new(), Vec::new());
        for group in map.groups().only_noted() {
            if self.suspects.contains(group) {
                batch.push(group.clone());
            } else if fresh.len() < GROUPS_PER_BATCH && self.after.as_ref().is_none_or(|after| group > after) {
                fresh.push(group.clone());
            }
        }
        self.after = fresh.get(GROUPS_PER_BATCH - 1).cloned();
        [batch, fresh].concat()
    }
}
