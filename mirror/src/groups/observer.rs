//! Stores when a task last read each of its groups' commits. The commits themselves say only when they last changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tain_kafka::LogRecord;

use super::commits::SourceCommits;
use crate::state::map::{GroupObservation, Key, MapState, Round, Seen};

/// Rounds that are more frequent than this, and bring no news, are not all stored.
const SPACING_MILLIS: u64 = 4000;
/// A group stays with another connector's task that has read it this recently.
const SHARED_MILLIS: u64 = 20_000;

pub struct GroupObserver {
    name: Arc<str>,
    /// The groups whose commits this round has read and stored, with their unmirrored topics.
    read: BTreeMap<String, BTreeSet<Arc<str>>>,
}

impl GroupObserver {
    pub fn new(connector: &str, task: u32) -> Self {
        Self { name: format!("{connector}/{task}").into(), read: BTreeMap::new() }
    }

    pub fn on_stored(&mut self, source_commits: &BTreeMap<String, SourceCommits>) {
        let read = source_commits.iter().filter(|(_, it)| it.stale.is_none() && !it.commits.is_empty());
        self.read.extend(read.map(|(group, it)| (group.clone(), it.unmirrored.clone())));
    }

    /// The records that end a round which began `at`.
    pub fn end_round(&mut self, state: &MapState, at: u64) -> Vec<LogRecord> {
        let (read, observations, ours) =
            (std::mem::take(&mut self.read), state.observations(), Seen::By(self.name.clone()));
        let is_within = |seen: &Seen, millis| observations.time_of(seen).is_some_and(|then| at.abs_diff(then) < millis);
        let mut records = Vec::new();
        for (group, stored) in observations.groups().iter().filter(|(group, _)| !read.contains_key(*group)) {
            if !state.groups().commits().contains_key(group) {
                records.push(Key::Group(group.clone()).tombstone());
            } else if let Some(seen) = observations.left_behind(&stored.seen, &self.name) {
                records.push(Key::Group(group.clone()).with(&GroupObservation { seen, ..stored.clone() }));
            }
        }
        let has_read = !read.is_empty();
        for (group, unmirrored) in read {
            let (stored, now) =
                (observations.groups().get(&group), GroupObservation { seen: ours.clone(), unmirrored });
            let is_anothers = |it: &GroupObservation| {
                matches!(it.seen, Seen::By(_)) && it.seen != ours && is_within(&it.seen, SHARED_MILLIS)
            };
            if stored.is_none_or(|stored| *stored != now && !is_anothers(stored)) {
                records.push(Key::Group(group).with(&now));
            }
        }
        if has_read && (!records.is_empty() || !is_within(&ours, SPACING_MILLIS)) {
            records.push(Key::Observer(self.name.clone()).with(&Round { at, listed_at: None }));
        }
        records
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::state::map::{GroupTopic, TopicCommits};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_group_counts_as_read_later_than_it_was(rounds in vec((0..2_usize, 0..8_u8, 1..30_000_u64), 1..40)) {
            let (mut state, mut observers) = (MapState::default(), [0, 1].map(|task| GroupObserver::new("c", task)));
            let commits = SourceCommits { commits: [("t".into(), TopicCommits::default())].into(), ..SourceCommits::default() };
            let (mut now, mut read_at) = (0, BTreeMap::new());
            for (task, groups, pause) in rounds {
                now += pause;
                for group in (0..3).filter(|bit| groups & (1 << bit) != 0).map(|bit| format!("g{bit}")) {
                    let key = Key::Commits(GroupTopic { group: group.clone(), topic: "t".into() });
                    state.apply(&key.with(&TopicCommits::default())).unwrap();
                    observers[task].on_stored(&[(group.clone(), commits.clone())].into());
                    read_at.insert(group, now);
                }
                observers[task].end_round(&state, now).iter().for_each(|record| state.apply(record).unwrap());

                for (group, at) in &read_at {
                    let stated = state.observations().time_of(&state.observations().groups()[group].seen).unwrap();
                    prop_assert!(stated <= *at && at - stated <= SHARED_MILLIS, "{group}: {stated} for {at}");
                }
            }
        }
    }
}
