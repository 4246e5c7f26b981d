//! Consumer groups on the source: one that follows the traffic, and more and more that stop at a random offset.

use std::collections::BTreeMap;

use crate::Dice;
use crate::stage::{PARTITIONS, Stage, Topic};

const ROUNDS_PER_PARKED_GROUP: usize = 6;

/// Each group's last commit in each partition of a topic.
pub type Commits = BTreeMap<(String, &'static str), Vec<i64>>;

/// Commits until the run ends. No group goes back, since offset sync would not follow it.
pub fn commit(stage: &Stage, mut dice: Dice) -> Commits {
    let (source, mut commits, mut round) = (stage.flow.source, Commits::new(), 0);
    while dice.pause(3000..7000) {
        for topic in Topic::ALL.map(Topic::name) {
            let ends = source.end_offsets(topic);
            let mut advance = |group: String, mut place: Box<dyn FnMut(i64) -> i64 + '_>| {
                let offsets = commits.entry((group.clone(), topic)).or_insert_with(|| vec![0; PARTITIONS]);
                offsets.iter_mut().zip(&ends).for_each(|(offset, &end)| *offset = place(end).max(*offset));
                source.commit(&group, topic, &Vec::from_iter((0..).zip(offsets.iter().copied())));
            };
            advance("following".to_owned(), Box::new(|end| end - dice.random.i64(0..10)));
            if round % ROUNDS_PER_PARKED_GROUP == 0 {
                advance(format!("parked-{round}"), Box::new(|end| dice.random.i64(0..=end)));
            }
        }
        round += 1;
    }
    commits
}
