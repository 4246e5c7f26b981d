//! Stands in for the I/O of `tain.offsets=same`, and judges its promise.

use tain_kafka::batch::{Batches, sequence_after};
use tain_kafka::reader::Position;
use tain_kafka::{BrokerId, TopicPartition};

use super::clusters::{Clusters, number, route};
use super::connections::broken;
use super::dice::Dice;
use super::target::TargetPartition;
use crate::copy::batches::{BatchRules, FetchedBatches};
use crate::copy::blockage::Blockage;
use crate::copy::equal_offsets::{Aligner, Alignment, Fill, Filler, TargetFacts, batches_of};
use crate::copy::open::OpenedPartition;
use crate::copy::purpose::Terms;
use crate::flow::Side;
use crate::state::map::Route;

pub fn align(
    clusters: &Clusters,
    route: &Route,
    (opened, terms): (OpenedPartition, Terms),
    rules: BatchRules,
    dice: &mut Dice,
) -> Result<(OpenedPartition, Alignment), Blockage> {
    let (source, target) = (&clusters.source[number(&route.source)], &clusters.target[number(&route.source)]);
    let facts = TargetFacts {
        partition: TopicPartition::new(route.target.clone(), route.source.partition),
        last_write: target.describe_producer(opened.producer.id),
        log: target.log().start()..target.log().end(),
        producers: Vec::new(),
        own_from: 0,
        is_compacted: source.is_keyed(),
        // One of the compacted topics has no `delete` in its policy.
        may_delete: !source.is_keyed() || route.source.partition > 0,
    };
    let mut aligner = Aligner::new(opened, terms, facts, source.log().end(), rules)?;
    while let Some((side, from)) = aligner.wants() {
        let log = [source.log(), target.log()][side as usize];
        let bytes = log.read(from.max(log.start()), dice.rng.usize(..30_000));
        let to = Batches::new(&bytes).last().unwrap().unwrap().header.end_offset();
        let aborted = if side == Side::Source { source.aborted_from(from) } else { Vec::new() };
        aligner.on_fetched(side, FetchedBatches::new(bytes, from.max(log.start()), aborted), to)?;
    }
    let (mut opened, alignment) = aligner.finish()?;
    source.give_epoch(&mut opened);
    Ok((opened, alignment))
}

/// It may break off at any point, and its reply may be lost.
pub fn fill(target: &mut TargetPartition, leader: BrokerId, fill: &Fill, dice: &mut Dice) -> Result<i64, Blockage> {
    let mut go_on = || if dice.strikes(25) { Err(Blockage::from(broken())) } else { Ok(()) };
    let (offsets, mut sequence) = (fill.gap.offsets.clone(), fill.sequence);
    if target.log().leader() != leader {
        return Err(broken().into());
    }
    if fill.gap.filler == Filler::Markers {
        if fill.looks_first && target.log().end() != offsets.start {
            return Ok(-1);
        }
        for _ in offsets {
            go_on()?;
            target.write_marker(fill.producer, fill.round).ok_or_else(broken)?;
        }
        return go_on().map(|()| target.log().end());
    }
    let mut end = offsets.start;
    for batch in batches_of(fill).unwrap() {
        go_on()?;
        let stored = target.append(batch.header(fill.producer, sequence), &batch.payload);
        (end, sequence) =
            (stored.offset.ok_or_else(broken)? + i64::from(batch.count), sequence_after(sequence, batch.count));
    }
    go_on()?;
    if fill.gap.filler == Filler::Padding && end == offsets.end {
        target.delete_before(end);
    }
    go_on().map(|()| end)
}

/// Every record is at its own offset, the logs end together, and only a compacted copy shows filler.
pub fn assert_equal(clusters: &Clusters) {
    for (partition, (source, target)) in clusters.source.iter().zip(&clusters.target).enumerate() {
        // A commit of an epoch that the map has missed would pass for one on a lost tail.
        let runs = &clusters.map.state().map(&route(partition)).unwrap().runs;
        for copy in
            target.copies().iter().filter(|it| it.offset >= source.log().start() && source.records().contains(it))
        {
            let Position { offset, epoch } = runs.position_after(copy.offset);
            assert!(epoch < 0 || Some(epoch) == source.log().epoch_before(offset), "{copy:?} is not of epoch {epoch}");
        }
        let offset_of = |id| source.records().iter().find(|it| it.id == id).map(|it| it.offset);
        let misplaced = target.copies().iter().find(|copy| offset_of(copy.id).is_some_and(|it| it != copy.offset));
        assert_eq!(misplaced, None);
        assert_eq!(target.log().end(), source.log().end());
        let visible = target.fillers().iter().filter(|offset| **offset >= target.log().start());
        assert!(source.is_keyed() || visible.count() == 0);
    }
}
