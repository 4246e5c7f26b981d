//! The offsets at which the source's logs start, as if retention had deleted all before.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, thread};

use tain_rig::{Cluster, wait_for_eq};

use crate::Dice;
use crate::broker_faults::await_replicas;
use crate::journal::{Journal, now};
use crate::stage::{BROKERS, PARTITIONS, Topic};

const SMALL: i64 = 300;
const MEDIUM: i64 = 5_000_000;
const POLL: Duration = Duration::from_millis(500);

/// By default every log starts at 0.
#[derive(Clone, Copy, Default)]
pub struct Heads {
    pub largest: i64,
}

impl Heads {
    /// By partition.
    pub fn of(self, topic: Topic) -> [i64; PARTITIONS] {
        let first = if topic == Topic::Plain { self.largest } else { MEDIUM };
        [first, SMALL, 0].map(|head| head.min(self.largest))
    }

    /// Restarts the cluster, whose topics must be empty. Writing and deleting a billion records would take minutes.
    pub fn make(self, source: &Cluster) {
        // The controller has to see the other broker out.
        for id in (0..BROKERS).rev() {
            source.broker(id).terminate();
            for topic in Topic::ALL {
                for (partition, head) in self.of(topic).into_iter().enumerate() {
                    let directory = source.log_dir(id).join(format!("{}-{partition}", topic.name()));
                    move_empty_segment(&directory, head).expect("rename a segment");
                }
            }
        }
        source.start_brokers();
        await_replicas(source);
        for topic in Topic::ALL {
            wait_for_eq("the heads to be gone", self.of(topic), || source.start_offsets(topic.name()));
        }
    }

    /// From when the first padding was seen until some was last seen to be missing, which is never longer than the truth.
    pub fn time_padding(self, target: &Cluster, dice: &Dice, journal: &Journal) -> Range<i64> {
        let (mut began, mut unfinished_at, mut unfinished) = (None, 0, Topic::ALL.to_vec());
        while !unfinished.is_empty() && !dice.is_over() {
            let asked_at = now();
            unfinished.retain(|&topic| {
                let (ends, heads) = (target.end_offsets(topic.name()), self.of(topic));
                if ends.first() > Some(&0) {
                    began.get_or_insert_with(now);
                }
                ends.is_empty() || ends.iter().zip(heads).any(|(end, head)| *end < head)
            });
            if unfinished.is_empty() {
                journal.note("every head is padded");
            } else {
                unfinished_at = asked_at;
                thread::sleep(POLL);
            }
        }
        began.map_or(0..0, |began| began..unfinished_at.max(began))
    }
}

/// A broker takes a log's start from the name of its first segment.
fn move_empty_segment(directory: &Path, offset: i64) -> io::Result<()> {
    let file = |offset: i64, extension| directory.join(format!("{offset:020}.{extension}"));
    ["log", "index", "timeindex"].into_iter().try_for_each(|it| fs::rename(file(0, it), file(offset, it)))
}
