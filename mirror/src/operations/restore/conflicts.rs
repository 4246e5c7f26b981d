//! Makes a compacted topic end with the same table on both clusters.
//!
//! Restored records land behind the source's stranded ones, and those land behind them on the target. So for each key
//! that would end differently, the record that wins is appended to the source once more, from where the mirror copies
//! it last. What was written only on the target wins. That record counts as stranded, so a rerun finds nothing to do.

use std::ops::Range;

use tain_kafka::batch::BatchBuilder;
use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, TopicPartition};

use super::diff::{BothFlows, PartitionDiff};
use crate::flow::{ClientKind, Side};
use crate::operations::admin::{
    CommandError, Expected, KeyTable, RecordAuthor, RecordSource, Version, for_each_record,
};

/// Well below any `max.message.bytes` in use.
const BATCH_BYTES: usize = 16 << 10;

struct LogTails<L> {
    source: L,
    /// What the mirror has yet to read.
    tail: Range<i64>,
    /// Below it, the tail has been copied before, and may be so again whatever is to become of stranded records.
    stranded_from: i64,
    target: L,
    /// From the first record that the source lacked, or has got out of order.
    since: Range<i64>,
    /// The target offset from which copies have lost their originals.
    lost_from: i64,
    copies_stranded: bool,
    local_only: bool,
}

#[derive(Default)]
struct Versions {
    /// The last one in the source's tail that the mirror is to copy.
    stranded: Option<Version>,
    /// The last one in the source's tail, if it came from the target.
    restored: Option<Version>,
    /// The target's last, and whether it is a copy of a record that the source has.
    target: Option<(Version, bool)>,
}

impl Versions {
    /// The record to write again, if the clusters would not both end with it.
    fn winner(&self) -> Option<(Side, i64)> {
        let (side, winner) = match (self.target?, self.stranded) {
            ((_, true), Some(stranded)) => (Side::Source, stranded),
            ((last, _), _) => (Side::Target, last),
        };
        let is_displaced = [self.stranded, self.restored].into_iter().flatten().any(|it| !it.agrees_with(winner));
        is_displaced.then_some((side, winner.offset))
    }
}

/// Gives the number of keys that were written again, or would be.
pub(super) async fn resolve(
    flows: BothFlows<'_>,
    diff: &PartitionDiff,
    copies_stranded: bool,
    dry_run: bool,
) -> Result<u64, CommandError> {
    let mirror = flows.mirror;
    let Some(mut logs) = logs_of(flows, diff, copies_stranded) else { return Ok(0) };
    let settings = mirror.flow().client(Side::Source, ClientKind::Producer, "failback");
    let producer = Client::new(mirror.source.alias(), settings.map_err(|it| CommandError::BadRequest(it.to_string()))?);
    let (mut table, mut keys) = (KeyTable::new(), 0);
    loop {
        let [on_source, on_target] = logs.winners(&mut table).await?;
        keys += (on_source.len() + on_target.len()) as u64;
        if !dry_run {
            append(&producer, &diff.pair.source, &mut logs.source, on_source).await?;
            append(&producer, &diff.pair.source, &mut logs.target, on_target).await?;
        }
        if !table.next_pass() {
            return Ok(keys);
        }
    }
}

/// Why no key of the partition can be written again.
pub(super) fn obstacle(flows: BothFlows<'_>, diff: &PartitionDiff) -> Option<String> {
    let mirror = flows.mirror;
    if mirror.flow().source_read_only {
        Some(format!("{} has tain.read.only=true", mirror.source.alias()))
    } else {
        mirror
            .changes_keys_or_values(&diff.pair.source.topic)
            .then(|| "the flow's transforms change its records".into())
    }
}

/// `None` where the logs hold their records in one order, or nothing can be done about it.
fn logs_of(flows: BothFlows<'_>, diff: &PartitionDiff, copies_stranded: bool) -> Option<LogTails<impl RecordSource>> {
    let (mapped_to, end) = (diff.forward()?.runs.last()?.target_end(), diff.pair.target_log.as_ref().ok()?.end);
    // Where offsets stay equal, nothing is copied twice.
    let repeats_from = diff.repeats_from.filter(|_| diff.equal_below().is_none());
    let (tail, lost_from) =
        (repeats_from.unwrap_or(diff.tail.start)..diff.tail.end, diff.lost_from.unwrap_or(i64::MAX));
    let restored =
        diff.back.iter().flat_map(|back| back.each_run()).filter(|it| it.len > 0 && it.target_end() > tail.start);
    let start =
        restored.map(|run| run.source + (tail.start - run.target).max(0)).fold(mapped_to.min(lost_from), i64::min);
    let is_crossed = (copies_stranded && diff.stranded.is_some()) || repeats_from.is_some() || start < mapped_to;
    let may_differ = diff.kind.is_compacted && is_crossed && !tail.is_empty() && start < end;
    (may_differ && obstacle(flows, diff).is_none()).then(|| LogTails {
        source: diff.source_side(flows).cursor(flows.mirror.isolation()),
        tail,
        stranded_from: diff.tail.start,
        target: diff.target_side(flows).cursor(Isolation::ReadCommitted),
        since: start.max(diff.pair.target_log.as_ref().map_or(0, |log| log.start))..end,
        lost_from,
        copies_stranded,
        local_only: flows.mirror.settings.local_only,
    })
}

impl<L: RecordSource> LogTails<L> {
    /// The offsets to write again for the keys of this pass, on the source and on the target.
    async fn winners(&mut self, table: &mut KeyTable<Versions>) -> Result<[Vec<i64>; 2], Error> {
        for_each_record(&mut self.source, self.tail.clone(), |record, author| {
            let record_as_it_is = Expected::Same(record);
            let Some((key, value)) = record_as_it_is.key_and_value() else { return };
            let version = Some(table.version(record.offset, value));
            let Some(versions) = table.entry(key) else { return };
            versions.restored = version.filter(|_| author == RecordAuthor::Counterpart);
            let is_dropped =
                author == RecordAuthor::Counterpart || (author == RecordAuthor::Elsewhere && self.local_only);
            if (self.copies_stranded || record.offset < self.stranded_from) && !is_dropped {
                versions.stranded = version;
            }
        })
        .await?;
        for_each_record(&mut self.target, self.since.clone(), |record, author| {
            if let Some((key, value)) = Expected::Same(record).key_and_value() {
                let is_shared = author == RecordAuthor::Counterpart && record.offset < self.lost_from;
                let last = Some((table.version(record.offset, value), is_shared));
                table.get_mut(key).into_iter().for_each(|versions| versions.target = last);
            }
        })
        .await?;
        let mut winners = [Vec::new(), Vec::new()];
        table.values().filter_map(Versions::winner).for_each(|(side, offset)| winners[side as usize].push(offset));
        winners.iter_mut().for_each(|offsets| offsets.sort_unstable());
        Ok(winners)
    }
}

/// They bear no registered producer, so the mirror takes them for the source's own.
async fn append(
    producer: &Client,
    partition: &TopicPartition,
    log: &mut impl RecordSource,
    offsets: Vec<i64>,
) -> Result<(), CommandError> {
    let mut batch = BatchBuilder::default();
    for offset in offsets {
        let record = log.first_in(offset..offset + 1).await?.ok_or_else(|| {
            CommandError::Failed(format!(
                "a key of {partition} is still being written; stop its producers and run this again"
            ))
        })?;
        if batch.count() > 0 && batch.size() + record.body.len() > BATCH_BYTES {
            producer.append_built(partition, &batch).await?;
            batch.clear();
        }
        batch.push(record.timestamp, record.body);
    }
    if batch.count() > 0 {
        producer.append_built(partition, &batch).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::operations::admin::memory_log::MemoryLog;

    fn bodies_to_append(source: &MemoryLog, tail: i64, target: &MemoryLog) -> Vec<Vec<u8>> {
        let (tail, since) = (tail..source.end, 0..target.end);
        let mut logs = LogTails {
            source,
            tail,
            stranded_from: 0,
            target,
            since,
            lost_from: i64::MAX,
            copies_stranded: true,
            local_only: false,
        };
        let (mut table, mut bodies) = (KeyTable::new(), Vec::new());
        loop {
            let winners = logs.winners(&mut table).now_or_never().unwrap().unwrap();
            for (log, offsets) in [source, target].into_iter().zip(winners) {
                bodies.extend(offsets.iter().map(|offset| log.bodies[offset].clone()));
            }
            if !table.next_pass() {
                return bodies;
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// `before` holds copies and the target's own records in any order.
        #[test]
        fn both_clusters_end_with_one_table_in_which_the_targets_own_writes_win(
            before in vec((0..6_u8, proptest::option::of(0..3_u8), any::<bool>()), 0..16),
            stranded in vec((0..6_u8, proptest::option::of(0..3_u8)), 0..8),
        ) {
            let (mut source, mut target) = (MemoryLog::default(), MemoryLog::default());
            for &(key, value, is_copy) in &before {
                target.put(key, value, if is_copy { RecordAuthor::Counterpart } else { RecordAuthor::Local });
                if is_copy {
                    source.put(key, value, RecordAuthor::Local);
                }
            }
            let (tail, mut expected) = (source.end, target.table());
            for &(key, value) in &stranded {
                source.put(key, value, RecordAuthor::Local);
                if before.iter().rfind(|it| it.0 == key).is_none_or(|last| last.2) {
                    expected.insert(key, value);
                }
            }
            before.iter().filter(|it| !it.2).for_each(|it| _ = source.put(it.0, it.1, RecordAuthor::Counterpart));

            let winners = bodies_to_append(&source, tail, &target);

            winners.iter().for_each(|body| _ = source.push_body(body.clone(), RecordAuthor::Local));
            prop_assert!(bodies_to_append(&source, tail, &target).is_empty(), "a rerun writes nothing");
            stranded.iter().for_each(|&(key, value)| _ = target.put(key, value, RecordAuthor::Counterpart));
            winners.into_iter().for_each(|body| _ = target.push_body(body, RecordAuthor::Counterpart));
            prop_assert_eq!([source.table(), target.table()], [expected.clone(), expected]);
        }
    }
}
