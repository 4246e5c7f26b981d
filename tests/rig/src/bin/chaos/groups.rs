//! Consumer groups on a flow's source: one that follows the traffic, and more and more that stop at a random offset.

use std::collections::BTreeMap;

use tain_rig::Flow;

use crate::Dice;
use crate::stage::{PARTITIONS, Topic};

const ROUNDS_PER_PARKED_GROUP: usize = 6;

/// Each group's last commit in each partition of a topic.
pub type Commits = BTreeMap<(String, &'static str), Vec<i64>>;

/// Whether the group commits on this cluster. On the other one, every commit of it is Tain's.
pub fn lives_on(alias: &str, group: &str) -> bool {
    group.starts_with(alias)
}

/// Commits until the run ends. No group goes back, since offset sync would not follow it.
pub fn commit(flow: &Flow, mut dice: Dice) -> Commits {
    let (source, mut commits, mut round) = (flow.source, Commits::new(), 0);
    let home = &flow.source_alias;
    while dice.pause(3000..7000) {
        for topic in Topic::of(flow).iter().copied().map(Topic::name) {
            let ends = source.end_offsets(topic);
            let mut advance = |group: String, mut place: Box<dyn FnMut(i64) -> i64 + '_>| {
                let offsets = commits.entry((group.clone(), topic)).or_insert_with(|| vec![0; PARTITIONS]);
                offsets.iter_mut().zip(&ends).for_each(|(offset, &end)| *offset = place(end).max(*offset));
                source.commit(&group, topic, &Vec::from_iter((0..).zip(offsets.iter().copied())));
            };
            advance(format!("{home}-following"), Box::new(|end| end - dice.random.i64(0..10)));
            if round % ROUNDS_PER_PARKED_GROUP == 0 {
                advance(format!("{home}-parked-{round}"), Box::new(|end| dice.random.i64(0..=end)));
            }
        }
        round += 1;
    }
    commits
}
