//! Compares a partition with its copy: which records only one of them has.

use std::ops::Range;

use tain_kafka::settings::Isolation;
use tain_kafka::{Client, Error, ErrorCode, TopicId, TopicPartition};

use super::ranges::{Ranges, dropped_copies, only_on_source, only_on_target};
use super::scope::RestoreScope;
use super::unmapped::line_up;
use crate::flow::Side;
use crate::operations::admin::{FlowAdmin, PartitionLog, RecordCursor, TopicKind};
use crate::operations::moves::{Agreement, Gap, PartitionPair, Unshared, agreement};
use crate::state::map::{EarlierCopies, PartitionMap, Route, Run};
use crate::state::origins::{Authors, Origins, Scan, Stretch};

/// A failback must not read days of traffic to count it. Past these limits, offsets stand in for records.
const RECORDS_READ: i64 = 100_000;
const RANGES_READ: usize = 32;

pub(super) struct PartitionDiff {
    pub pair: PartitionPair,
    pub kind: TopicKind,
    /// The map of the reverse flow, if it is true of today's topics.
    pub back: Option<PartitionMap>,
    /// The target offset from which copies have lost their originals to a truncation.
    pub lost_from: Option<i64>,
    /// The copies that a worker made before it died, and that its map lacks.
    pub unmapped: Option<Vec<Run>>,
    pub earlier: EarlierCopies,
    /// The source offsets that the mirror is to read when it resumes.
    pub tail: Range<i64>,
    /// From here up to the tail, the mirror may copy again what the target has. Only a compacted copy gives it cause.
    pub repeats_from: Option<i64>,
    pub stranded: Option<Unshared>,
    /// Only on the target, and ahead of the reverse flow.
    pub pending: Option<Unshared>,
    /// Only on the target, and behind the position of the reverse flow, so that no restore brings it.
    pub passed: Option<Unshared>,
    /// Copies of a topic that the source has lost, which a way back under `tain.copy=local` has dropped.
    pub dropped: Option<Unshared>,
    /// Under `tain.offsets=same`.
    pub agreement: Option<Agreement>,
    /// Why the comparison may be incomplete.
    pub doubt: Option<Error>,
}

/// A flow and its way back.
#[derive(Clone, Copy)]
pub(super) struct BothFlows<'a> {
    pub mirror: &'a FlowAdmin,
    pub opposite: &'a FlowAdmin,
    pub scope: &'a RestoreScope,
    /// By side, every flow's producers. Only `tain.copy=local` needs them, since it passes no third cluster's records on.
    pub all_flows: Option<&'a [Origins; 2]>,
}

impl PartitionDiff {
    /// `diverged` is where the source's log has lost what was copied, if it has.
    pub async fn take(
        flows: BothFlows<'_>,
        pair: PartitionPair,
        kind: Result<TopicKind, Error>,
        diverged: Option<i64>,
    ) -> Self {
        let errors = [pair.source_log.as_ref().err(), pair.target_log.as_ref().err(), kind.as_ref().err()];
        let doubt = errors.into_iter().flatten().find(|it| it.code() != Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
        let (doubt, (back, lost_from, stranded, pending, passed, dropped)) = (doubt.cloned(), Default::default());
        let route = Route { source: pair.source.clone(), target: pair.target.topic.clone() };
        let mut diff = Self {
            earlier: flows.scope.earlier_copies(&route),
            pair,
            kind: kind.unwrap_or_default(),
            back,
            lost_from,
            unmapped: None,
            tail: 0..0,
            repeats_from: None,
            stranded,
            pending,
            passed,
            dropped,
            agreement: None,
            doubt,
        };
        diff.back = flows.opposite.map.state().map(&diff.reverse_route()).filter(|back| diff.is_current(back)).cloned();
        // While the mirror runs, nothing is stranded.
        if !flows.scope.unmarked.contains(&diff.pair.source.topic) {
            diff.count_source(flows, diverged).await;
            diff.find_agreement(flows.mirror, diverged).await;
        }
        diff.count_target(flows).await;
        diff
    }

    async fn count_source(&mut self, flows: BothFlows<'_>, diverged: Option<i64>) {
        let stranded = self.pair.stranded(diverged).map_or(0..0, |gap| gap.from..gap.to);
        let copied_to = self.find_losses(flows, diverged).await.unwrap_or(stranded.start);
        self.tail = copied_to.max(stranded.start)..stranded.end;
        let ranges = only_on_source(self.tail.clone(), self.back.as_ref());
        self.stranded = self.source_side(flows).count(&ranges, i64::MAX, &mut self.doubt).await;
    }

    async fn find_agreement(&mut self, mirror: &FlowAdmin, diverged: Option<i64>) {
        if mirror.settings.keeps_offsets(&self.pair.source.topic) {
            match agreement(mirror, &self.pair, self.kind, diverged, self.back.as_ref()).await {
                Ok(found) => self.agreement = found,
                Err(error) => self.doubt = Some(error),
            }
        }
    }

    /// Where a restore can keep offsets, the one below which the two logs are equal, and past which the source has nothing.
    pub fn equal_below(&self) -> Option<i64> {
        self.agreement.filter(|it| it.is_source_behind).map(|it| it.until)
    }

    pub fn reverse_route(&self) -> Route {
        Route { source: self.pair.target.clone(), target: self.pair.source.topic.clone() }
    }

    fn is_current(&self, back: &PartitionMap) -> bool {
        let logs = [(&self.pair.target_log, back.source_id), (&self.pair.source_log, back.target_id)];
        logs.into_iter().all(|(log, id)| log.as_ref().is_ok_and(|log| log.is_of(id)))
    }

    /// The flow's map, unless a topic has been recreated or is missing.
    pub fn forward(&self) -> Option<&PartitionMap> {
        self.pair.map.as_ref().filter(|_| self.pair.source_log.is_ok() && self.pair.last_run().is_some())
    }

    /// All that only the target has.
    pub fn left(&self) -> Option<Unshared> {
        [&self.passed, &self.dropped, &self.pending].into_iter().flatten().cloned().reduce(Unshared::and)
    }

    /// Sets `lost_from`. Where there are copies past the map's end, gives the source offset that they reach.
    async fn find_losses(&mut self, flows: BothFlows<'_>, diverged: Option<i64>) -> Option<i64> {
        let runs = &self.forward()?.runs;
        let (source, target) = (self.pair.source_log.clone().ok()?, self.pair.target_log.clone().ok()?);
        if let Some(cut) = diverged {
            self.lost_from = Some(runs.translate(cut).map_or(target.start, |copy| copy.offset));
            return None;
        }
        let last = runs.last().filter(|last| !self.pair.is_final && source.start <= last.source_end())?;
        let (original, copy) = runs.after_newest_copy()?;
        // Repeats of what retention has taken cannot be lined up.
        let original = if original < source.start { last.source_end() } else { original };
        let originals = (self.source_side(flows).cursor(flows.mirror.isolation()), original..source.end);
        let copies = (self.target_side(flows).cursor(Isolation::ReadCommitted), copy..target.end);
        let transforms = flows.mirror.transforms(&self.pair.source);
        let outcome =
            line_up(originals, copies, transforms.as_ref(), self.kind, flows.mirror.settings.local_only).await;
        let lined_up = outcome.map_err(|error| self.doubt = Some(error)).ok()?;
        (self.lost_from, self.unmapped) = (lined_up.lost_from, lined_up.runs);
        self.repeats_from = (lined_up.was_cleaned && original < lined_up.copied_to).then_some(original);
        Some(lined_up.copied_to)
    }

    async fn count_target(&mut self, flows: BothFlows<'_>) {
        let Ok(PartitionLog { start, end, .. }) = self.pair.target_log else { return };
        let side = self.target_side(flows);
        // Another mirror's copies look local, so a restore begins behind them.
        let unmarked = if self.forward().is_some() { side.authors.unmarked(side.other) } else { Vec::new() };
        let scanned = self.back.as_ref().and_then(|back| back.runs.last()).map(|last| last.source_end());
        let position = unmarked.iter().map(|range| range.end).chain(scanned).fold(start, i64::max).min(end);
        let [passed, pending] = [start..position, position..end].map(|log| {
            only_on_target(log, self.forward(), self.earlier, &unmarked, self.lost_from, self.back.as_ref())
        });
        let lost_from = self.lost_from.unwrap_or(i64::MAX);
        self.passed = side.count(&passed, lost_from, &mut self.doubt).await;
        self.pending = side.count(&pending, lost_from, &mut self.doubt).await;
        let is_of_lost_topic = |map: &&PartitionMap| {
            let is_of = |log: &Result<PartitionLog, Error>, id| log.as_ref().is_ok_and(|log| log.is_of(id));
            is_of(&self.pair.target_log, map.target_id) && !is_of(&self.pair.source_log, map.source_id)
        };
        let lost = self.pair.map.as_ref().filter(is_of_lost_topic).filter(|_| flows.mirror.settings.local_only);
        if let Some((lost, back)) = lost.zip(self.back.as_ref()) {
            let ranges = dropped_copies(start..end, lost, back);
            // Compaction leaves such ranges too, so their number alone proves nothing.
            let newest = ranges[ranges.len().saturating_sub(RANGES_READ)..].to_vec();
            if side.count(&newest, 0, &mut self.doubt).await.is_some() {
                self.dropped = side.count(&ranges, 0, &mut self.doubt).await;
            }
        }
    }

    pub fn source_side(&self, flows: BothFlows<'_>) -> SideLog {
        let PartitionPair { source, source_log, target_log, .. } = &self.pair;
        let all_flows = flows.all_flows.map(|all| &all[Side::Source as usize]);
        SideLog::new(&flows.mirror.source_reader, flows.opposite, all_flows, source, source_log, target_log)
    }

    pub fn target_side(&self, flows: BothFlows<'_>) -> SideLog {
        let PartitionPair { target, source_log, target_log, .. } = &self.pair;
        let all_flows = flows.all_flows.map(|all| &all[Side::Target as usize]);
        SideLog::new(&flows.mirror.target, flows.mirror, all_flows, target, target_log, source_log)
    }
}

/// One of the two logs.
pub(super) struct SideLog {
    client: Client,
    partition: TopicPartition,
    start: i64,
    authors: Authors,
    /// Those of `authors` who copy from the other cluster.
    from_other: Authors,
    /// The other log's topic.
    other: Option<TopicId>,
}

impl SideLog {
    /// `writer` is the flow that copies into it.
    fn new(
        client: &Client,
        writer: &FlowAdmin,
        all_flows: Option<&Origins>,
        partition: &TopicPartition,
        log: &Result<PartitionLog, Error>,
        other: &Result<PartitionLog, Error>,
    ) -> Self {
        let [log, other] = [log, other].map(|log| log.clone().unwrap_or_default());
        let mut from_other = Authors::default();
        from_other.learn(writer.map.state().origins(), partition, log.id);
        let authors = all_flows.map_or_else(|| from_other.clone(), |all| all.authors_of(partition, log.id));
        Self {
            client: client.clone(),
            partition: partition.clone(),
            start: log.start,
            authors,
            from_other,
            other: other.id,
        }
    }

    pub fn cursor(self, isolation: Isolation) -> RecordCursor {
        RecordCursor::new(&self.client, &self.partition, isolation, self.start).recognising(self.authors, self.other)
    }

    /// The records in `ranges`, without the copies before `lost_from` and those from a third cluster, if they are
    /// known. What is not read counts by its offsets.
    async fn count(&self, ranges: &Ranges, lost_from: i64, doubt: &mut Option<Error>) -> Option<Unshared> {
        let mut found: Option<Unshared> = None;
        let mut add = |offsets: Range<i64>, records: Option<i64>| {
            let Some(gap) = Gap::new(&self.partition, offsets.start, offsets.end) else { return };
            let (exact, records) = (records.is_some(), records.unwrap_or(i64::MAX).min(gap.to - gap.from));
            let more = Unshared { gap, records: records.unsigned_abs(), exact };
            found = found.take().into_iter().chain([more]).reduce(Unshared::and);
        };
        let (older, newer) = ranges.split_at(ranges.len().saturating_sub(RANGES_READ));
        older.iter().for_each(|range| add(range.clone(), None));
        let mut allowance = RECORDS_READ;
        for range in newer {
            let mut scan = Scan::new(self.client.clone(), self.partition.clone(), range.clone(), self.authors.clone());
            let mut reached = range.start;
            while allowance > 0 {
                match scan.next().await {
                    Ok(Some(Stretch { offsets, records, origin })) => {
                        let counts_from = match origin {
                            Some(origin) if origin.is(self.other) => lost_from,
                            Some(origin) if !self.from_other.carry(&origin) => i64::MAX,
                            _ => 0,
                        };
                        add(offsets.start.max(counts_from)..offsets.end, Some(records));
                        (reached, allowance) = (offsets.end, allowance - records);
                    }
                    // It stops short at an open transaction.
                    Ok(None) => {
                        reached = scan.position();
                        break;
                    }
                    Err(error) => (*doubt, allowance) = (Some(error), 0),
                }
            }
            add(reached..range.end, None);
        }
        found
    }
}
