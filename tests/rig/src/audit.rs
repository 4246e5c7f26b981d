//! Counting what a copy of numbered records has lost, repeated or reordered.

use std::collections::HashSet;

use crate::{Cluster, Record};

/// The records `numbered(0..count, partitions)`.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub count: usize,
    pub partitions: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Audit {
    pub lost: usize,
    pub repeated: usize,
    /// First copies that follow a later record of their partition.
    pub reordered: usize,
    /// Records that were never sent, or not to that partition.
    pub foreign: usize,
}

impl Sent {
    /// Waits for the last record of each partition to reach `topic`, and judges all that is there.
    pub fn audit(self, cluster: &Cluster, topic: &str) -> Audit {
        // What has not come by the deadline is counted as lost.
        _ = cluster.watch(topic, self.arrival());
        self.judge(&cluster.read(topic))
    }

    /// Panics unless `topic` comes to hold each record once, in order.
    #[track_caller]
    pub fn assert_copied_exactly(self, cluster: &Cluster, topic: &str) {
        assert_eq!(self.audit(cluster, topic), Audit::default(), "{topic} is no exact copy of {self:?}");
    }

    /// Judges records that are in offset order within each partition.
    pub fn judge(self, records: &[Record]) -> Audit {
        let mut audit = Audit::default();
        let mut seen = vec![false; self.count];
        let mut highest = vec![0; self.partitions];
        for record in records {
            let belongs =
                |&number: &usize| number < self.count && (number % self.partitions) as i32 == record.partition;
            let Some(number) = number_of(record).filter(belongs) else {
                audit.foreign += 1;
                continue;
            };
            let highest = &mut highest[number % self.partitions];
            if std::mem::replace(&mut seen[number], true) {
                audit.repeated += 1;
            } else if number < *highest {
                audit.reordered += 1;
            }
            *highest = number.max(*highest);
        }
        audit.lost = seen.iter().filter(|&&seen| !seen).count();
        audit
    }

    /// Tells, of a growing list of records, whether the last one of each partition is in it.
    pub(crate) fn arrival(self) -> impl FnMut(&[Record]) -> bool {
        let mut awaited: HashSet<usize> = (self.count.saturating_sub(self.partitions)..self.count).collect();
        move |records| {
            if let Some(number) = records.last().and_then(number_of) {
                awaited.remove(&number);
            }
            awaited.is_empty()
        }
    }
}

fn number_of(record: &Record) -> Option<usize> {
    record.value_text().strip_prefix("value-")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numbered;

    fn judge(copy: &[usize]) -> Audit {
        let records: Vec<Record> = copy.iter().flat_map(|&n| numbered(n..n + 1, 2)).collect();
        Sent { count: 6, partitions: 2 }.judge(&records)
    }

    #[test]
    fn each_fault_is_counted_under_its_own_name() {
        let clean = Audit::default();
        assert_eq!(judge(&[0, 2, 4, 1, 3, 5]), clean);
        assert_eq!(judge(&[0, 4, 1, 3]), Audit { lost: 2, ..clean });
        assert_eq!(judge(&[0, 2, 0, 2, 4, 1, 3, 5]), Audit { repeated: 2, ..clean });
        assert_eq!(judge(&[0, 4, 2, 1, 3, 5]), Audit { reordered: 1, ..clean });
        assert_eq!(judge(&[0, 2, 4, 6, 1, 3, 5]), Audit { foreign: 1, ..clean });
    }

    #[test]
    fn a_record_in_the_wrong_partition_is_lost_and_foreign() {
        let audit = Sent { count: 2, partitions: 2 }.judge(&numbered(0..2, 1));
        assert_eq!(audit, Audit { lost: 1, foreign: 1, ..Audit::default() });
    }
}
