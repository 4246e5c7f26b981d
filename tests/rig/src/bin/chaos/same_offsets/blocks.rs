//! Which partitions the workers report as blocked.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::Dice;
use crate::stage::{PARTITIONS, Stage, Topic};

const POLL: Duration = Duration::from_secs(3);

pub struct Block {
    pub partition: String,
    pub problem: String,
}

impl Block {
    /// Any other problem may pass with the fault that caused it.
    pub fn is_for_unequal_offsets(&self) -> bool {
        self.problem == "unequal_offsets"
    }
}

/// `None` unless a worker has a lag report with every partition.
pub fn now(stage: &Stage) -> Option<Vec<Block>> {
    stage.workers.iter().find_map(|wired| {
        let report = wired.worker.http().poll("/flows/A/B/tain/v1/lag")?;
        let partitions = report["connectors"][0]["partitions"].as_array()?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let blocks = partitions.iter().filter(|it| it["state"] == "blocked").map(|it| Block {
            partition: format!("{}-{}", text(&it["topic"]), it["partition"]),
            problem: text(&it["problem"]),
        });
        (partitions.len() == Topic::ALL.len() * PARTITIONS).then(|| blocks.collect())
    })
}

/// Describes each partition whose offsets are called unequal before the faults are over. A restart may hide that later.
pub fn follow(stage: &Stage, dice: &Dice) -> Vec<String> {
    let mut cases = BTreeMap::new();
    while !dice.is_over() {
        for Block { partition, .. } in now(stage).into_iter().flatten().filter(Block::is_for_unequal_offsets) {
            cases.entry(partition).or_insert_with_key(|partition| {
                let case = format!("{partition} was blocked for unequal offsets");
                stage.journal.note(&case);
                case
            });
        }
        thread::sleep(POLL);
    }
    cases.into_values().collect()
}
