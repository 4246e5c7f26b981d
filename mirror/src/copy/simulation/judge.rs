//! Holds the copy against the source, record by record. It excuses only what `docs/reference/guarantees.md` does.

use std::collections::HashSet;

use tain_kafka::reader::Position;

use super::clusters::{Clusters, PARTITIONS, Record, RecordId, number, route};
use crate::copy::incident::{Incident, IncidentKind};
use crate::copy::open::OpenedPartition;
use crate::flow::formats::OffsetSync;
use crate::state::map::Translation;

#[derive(Default)]
pub struct Judge([Excuses; PARTITIONS]);

#[derive(Default)]
struct Excuses {
    /// What an operator passed over, or the source deleted and Tain said so.
    uncopied: HashSet<RecordId>,
    repeats: bool,
    /// Whether offsets may have been given out twice.
    is_truncated: bool,
    /// The target's end when the partition was last opened, and the producer epoch of that owner.
    opened: Option<(i64, i16)>,
}

fn ids(records: &[Record]) -> impl Iterator<Item = RecordId> {
    records.iter().map(|record| record.id)
}

impl Judge {
    pub fn excuse_repeats(&mut self, partition: usize) {
        self.0[partition].repeats = true;
    }

    pub fn on_truncation(&mut self, partition: usize) {
        self.0[partition].is_truncated = true;
    }

    pub fn may_repeat(&self, partition: usize) -> bool {
        self.0[partition].repeats
    }

    pub fn on_opened(&mut self, clusters: &Clusters, partition: usize, opened: &OpenedPartition) {
        let stored =
            clusters.offsets.get(&route(partition).source).map(|it| (it.next, it.provenance.unwrap().source_epoch));
        println!(
            "partition {partition}: stored {stored:?}, opened at {:?}, {:?}",
            opened.progress.position, opened.incidents
        );
        let excuses = &mut self.0[partition];
        excuses.opened = Some((clusters.target[partition].log().end(), opened.producer.epoch));
        // Where it is not known where the logs part, the whole partition is copied again.
        let is_cut = opened.incidents.iter().any(|incident| incident.kind == IncidentKind::SourceTruncated);
        excuses.repeats |= is_cut && opened.progress.position.offset == opened.bounds.start;
        let is_first = !clusters.offsets.contains_key(&route(partition).source);
        if is_first || opened.incidents.iter().any(|incident| incident.kind == IncidentKind::Seek) {
            excuses.uncopied.extend(ids(clusters.source[partition].records_before(opened.progress.position.offset)));
        }
    }

    /// One that meets the copy of a lost record stops there, and goes back to the first gap in the source's offsets.
    pub fn on_comparison(&mut self, clusters: &Clusters, partition: usize, opened: &OpenedPartition) {
        let uncommitted = clusters.target[partition].copies_from(opened.progress.target_offset.unwrap());
        self.0[partition].repeats |= ids(uncommitted).any(|id| clusters.source[partition].has_lost(id));
    }

    pub fn on_incident(&mut self, clusters: &Clusters, partition: usize, incident: &Incident) {
        if [IncidentKind::DataLost, IncidentKind::SourceTruncated].contains(&incident.kind) {
            let source = &clusters.source[partition];
            self.0[partition].uncopied.extend(ids(source.records_before(source.log().start())));
        }
    }

    /// Call it after a former owner has acted. Its write may have landed behind its successor's comparison.
    pub fn excuse_late_writes(&mut self, clusters: &Clusters) {
        for (excuses, target) in self.0.iter_mut().zip(&clusters.target) {
            let is_late = |(end, epoch)| target.log().end() > end && target.last_epoch() < Some(epoch);
            excuses.repeats |= excuses.opened.is_some_and(is_late);
        }
    }

    pub fn check_sync(&self, clusters: &Clusters, sync: &OffsetSync) {
        let partition = number(&sync.partition);
        if sync.upstream == sync.downstream && clusters.target[partition].fillers().contains(&sync.downstream) {
            return;
        }
        let copy = clusters.target[partition].acknowledged().filter(|copy| copy.offset == sync.downstream);
        let original = clusters.source[partition].records().iter().find(|record| record.offset == sync.upstream);
        let original = original.filter(|_| !self.0[partition].is_truncated);
        assert!(copy.into_iter().any(|copy| original.is_none_or(|it| it.id == copy.id)), "{sync:?} is of no copy");
    }

    /// No stored position may pass a record that the target has not acknowledged.
    pub fn check_positions(&self, clusters: &Clusters) {
        for (partition, stored) in &clusters.offsets {
            let (source, excuses) = (&clusters.source[number(partition)], &self.0[number(partition)]);
            let position = Position { offset: stored.next, epoch: stored.provenance.unwrap().source_epoch };
            // A position in a log that is gone is judged by what becomes of it.
            if source.log().diverges_from(position) || (excuses.is_truncated && position.epoch < 0) {
                continue;
            }
            let target = &clusters.target[number(partition)];
            let is_owed = |it: &&Record| target.latest_copy(it.id).is_none() && !excuses.uncopied.contains(&it.id);
            let passed = source.records_before(position.offset).iter().find(is_owed);
            assert_eq!(passed, None, "{position:?} of {partition} passes a record");
        }
    }

    /// The target ends with all that the source has, in order.
    pub fn assert_complete(&self, clusters: &Clusters) {
        for (partition, excuses) in self.0.iter().enumerate() {
            let mut copies = ids(clusters.target[partition].copies());
            for record in clusters.source[partition].records().iter().filter(|it| !excuses.uncopied.contains(&it.id)) {
                assert!(copies.any(|copy| copy == record.id), "{record:?} of partition {partition} is lost");
            }
        }
    }

    /// The second copies that nothing excuses.
    pub fn repeats(&self, clusters: &Clusters) -> Vec<(usize, Record)> {
        let mut repeats = Vec::new();
        for partition in (0..PARTITIONS).filter(|partition| !self.may_repeat(*partition)) {
            let mut seen = HashSet::new();
            // What an election took and another brought back is new to the mirror.
            let copies =
                clusters.target[partition].copies().iter().filter(|it| !clusters.source[partition].has_lost(it.id));
            repeats.extend(copies.filter(|copy| !seen.insert(copy.id)).map(|copy| (partition, *copy)));
        }
        repeats
    }
}

/// Where only workers and the network fail, the copy is the source, and the map says so.
pub fn assert_identical(clusters: &Clusters) {
    for (partition, (source, target)) in clusters.source.iter().zip(&clusters.target).enumerate() {
        assert_eq!(Vec::from_iter(ids(target.copies())), Vec::from_iter(ids(source.records())));
        let runs = &clusters.map.state().map(&route(partition)).unwrap().runs;
        // Tests thin the map early, so only its newest runs are sure to be there.
        for (original, copy) in source.records().iter().zip(target.copies()).rev().take(20) {
            assert_eq!(runs.translate(original.offset), Some(Translation { offset: copy.offset, exact: true }));
        }
    }
}
