//! The mode `same-offsets`, in which each record must have its source offset on the target.

mod blocks;
mod groups;
mod heads;
mod records;
pub mod verdict;
mod witness;

use std::ops::Range;
use std::thread;

pub use self::heads::Heads;
use self::witness::Witnessed;
use crate::Dice;
use crate::stage::Stage;

/// What shows only while the run goes on.
pub struct Observed {
    /// When a head was being padded, in milliseconds since 1970.
    padding: Range<i64>,
    /// Of the compacted topic, on the source and on the target.
    witnessed: [Witnessed; 2],
    blocks: Vec<String>,
}

/// Watches both clusters until the faults are over.
pub fn observe(stage: &Stage, dice: &Dice) -> Observed {
    thread::scope(|scope| {
        let witnesses = stage.clusters.each_ref().map(|it| scope.spawn(|| witness::follow(it, stage.heads, dice)));
        let blocks = scope.spawn(|| blocks::follow(stage, dice));
        let padding = stage.heads.time_padding(stage.flows[0].target, dice, stage.journal);
        Observed {
            padding,
            witnessed: witnesses.map(|it| it.join().expect("follow the compacted topic")),
            blocks: blocks.join().expect("follow the workers' reports"),
        }
    })
}
