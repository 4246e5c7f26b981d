//! Stands in for the I/O around the shipped decisions: opening a partition, comparing, and storing progress.

use tain_connector::AssignmentStamp;
use tain_connector::problems::ProblemKind;
use tain_kafka::LogRecord;
use tain_kafka::batch::{Batches, Producer};
use tain_kafka::reader::Position;

use super::clusters::{Clusters, MapReader, SOURCE_ID, TARGET_ID, number};
use super::dice::Dice;
use super::source::SourcePartition;
use super::target::MAX_MESSAGE_BYTES;
use crate::copy::batches::{BatchRules, FetchedBatches};
use crate::copy::blockage::Blockage;
use crate::copy::commit::{self, PartitionCommit};
use crate::copy::open::{
    self, Agreement, Claimed, LeaderLog, NotOpened, OpenRequest, OpenedPartition, OpeningFacts, PositionFacts,
    StoredPosition, UncommittedCopies,
};
use crate::copy::purpose::Terms;
use crate::flow::{OnDataLoss, OnTopicRecreated, Side};
use crate::state::map::{Claim, EpochStart, MapState, Route, Seek};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Idempotent,
    ExactlyOnce,
    /// Idempotent, with the compare step left out.
    Uncompared,
    EqualOffsets,
}

/// A commit that is under way. Another owner may come between any two of its writes.
pub enum Commit {
    Map(Vec<PartitionCommit>, Vec<LogRecord>),
    Offsets(Vec<PartitionCommit>),
    Releases(Vec<LogRecord>),
}

pub struct Services {
    mode: Mode,
    /// Of the assignment under which the task runs.
    epoch: u64,
    task: u32,
    map: MapReader,
    transactional: Option<Producer>,
}

impl Services {
    pub fn new(mode: Mode, epoch: u64, task: u32) -> Self {
        Self { mode, epoch, task, map: MapReader::default(), transactional: None }
    }

    pub fn map(&self) -> &MapState {
        self.map.state()
    }

    pub fn read_map(&mut self, clusters: &Clusters) {
        self.map.catch_up(&clusters.map);
    }

    fn write_map(&mut self, clusters: &mut Clusters, records: Vec<LogRecord>) {
        clusters.map.write(records);
        self.read_map(clusters);
    }

    pub fn start_transactions(&mut self, clusters: &mut Clusters) {
        self.transactional = Some(clusters.start_transactions());
    }

    pub fn open(
        &mut self,
        clusters: &mut Clusters,
        request: &OpenRequest,
        dice: &mut Dice,
    ) -> Result<OpenedPartition, NotOpened> {
        let OpenRequest { route, target_cut, .. } = request;
        let claimed = self.claim(clusters, request)?;
        let (source, target) = (&clusters.source[number(&route.source)], &clusters.target[number(&route.source)]);
        let stored = clusters.offsets.get(&route.source).copied();
        let map = self.map().map(route).cloned().unwrap_or_default();
        let position = stored.and_then(|it| Some(Position { offset: it.next, epoch: it.provenance?.source_epoch }));
        let source_epoch_end = position.and_then(|position| epoch_end(source, position, map.runs.epochs()));
        let held_against_epochs = |seek: &Seek| {
            let end = seek.leader_epoch.and_then(|epoch| source.log().end_of_epoch(epoch));
            Seek { offset: end.map_or(seek.offset, |end| end.offset.min(seek.offset)), ..seek.clone() }
        };
        let facts = PositionFacts {
            stored,
            map,
            seek: self.map().seek(&route.source).map(held_against_epochs),
            source: LeaderLog { id: Some(SOURCE_ID), start: source.log().start(), end: source.log().end() },
            source_leader_epoch: source.log().leader_epoch(),
            source_epoch_end,
            target: Some(LeaderLog { id: Some(TARGET_ID), start: target.log().start(), end: target.log().end() }),
            target_cut: *target_cut,
            reset: Some(source.log().start()),
            on_topic_recreated: OnTopicRecreated::Block,
            on_data_loss: OnDataLoss::Continue,
        };
        // Half of the time the limit has to be learned from refusals.
        let findings = OpeningFacts { facts, max_bytes: dice.rng.bool().then_some(MAX_MESSAGE_BYTES) };
        let terms = (self.mode == Mode::EqualOffsets).then(Terms::default);
        let mut opened = OpenedPartition { echoes: source.echoes(), ..open::decide(findings, claimed, terms)? };
        source.give_epoch(&mut opened);
        Ok(opened)
    }

    fn claim(&mut self, clusters: &mut Clusters, request: &OpenRequest) -> Result<Claimed, NotOpened> {
        self.read_map(clusters);
        let route = &request.route;
        let is_held = |claim: &Claim| !claim.released && !claim.transactional && claim.task != self.task;
        if request.patient && self.map().claim(route).is_some_and(is_held) {
            return Err(NotOpened::NotReleased);
        }
        let won = |map: &MapState| map.claim_won_by(route, request.token).filter(|claim| !claim.released).cloned();
        let is_usable = |kept: &Claim| self.transactional.is_none_or(|producer| producer == kept.producer());
        if !won(self.map()).is_some_and(|kept| is_usable(&kept)) {
            let round = self.map().next_round(route);
            let epoch = if self.mode == Mode::EqualOffsets { 0 } else { round as i16 };
            let producer = self.transactional.unwrap_or(Producer { id: 5, epoch });
            let assignment = AssignmentStamp { epoch: self.epoch, ..AssignmentStamp::default() };
            let claim = Claim::new(round, request.token, producer, self.transactional.is_some(), assignment, self.task);
            self.write_map(clusters, vec![claim.record(route)]);
        }
        let claim = won(self.map()).filter(|claim| self.transactional.is_none_or(|it| it == claim.producer()));
        let claim = claim.ok_or(Blockage::new(ProblemKind::Fenced, "a task with a newer assignment has claimed it"))?;
        let producer = claim.producer();
        Ok(Claimed {
            claim: Some(claim),
            producer,
            inherited: matches!(self.mode, Mode::Idempotent | Mode::EqualOffsets),
        })
    }

    pub fn begin_commit(&self, mut entries: Vec<PartitionCommit>) -> Result<Commit, Blockage> {
        if commit::drop_taken(self.map(), &mut entries) && self.transactional.is_some() {
            return Err(Blockage::new(
                ProblemKind::Fenced,
                "another task has claimed one of the transaction's partitions",
            ));
        }
        let changes = commit::map_changes(self.map(), &entries);
        Ok(Commit::Map(entries, changes))
    }

    /// Makes the commit's next write, and gives what is left of it.
    pub fn continue_commit(&mut self, clusters: &mut Clusters, commit: Commit) -> Result<Option<Commit>, Blockage> {
        match (commit, self.transactional) {
            (Commit::Map(entries, changes), Some(producer)) => {
                if !clusters.commit_transaction(producer) {
                    return Err(Blockage::new(ProblemKind::Fenced, "another task has taken the transactional id"));
                }
                self.write_map(clusters, changes);
                self.continue_commit(clusters, Commit::Offsets(entries))
            }
            (Commit::Map(mut entries, changes), None) => {
                self.write_map(clusters, changes);
                commit::drop_taken(self.map(), &mut entries);
                Ok(Some(Commit::Offsets(entries)))
            }
            (Commit::Offsets(mut entries), _) => {
                for PartitionCommit { route, progress } in &entries {
                    let stored =
                        StoredPosition { next: progress.position.offset, provenance: Some(progress.provenance()) };
                    clusters.offsets.insert(route.source.clone(), stored);
                }
                commit::drop_taken(self.map(), &mut entries);
                let releases = commit::claim_changes(self.map(), &entries);
                Ok((!releases.is_empty()).then_some(Commit::Releases(releases)))
            }
            (Commit::Releases(releases), _) => {
                self.write_map(clusters, releases);
                Ok(None)
            }
        }
    }
}

/// Where the position's epoch ends. If the leader lacks it, that is where the logs part, as far as `copied` tells.
fn epoch_end(source: &SourcePartition, position: Position, copied: &[EpochStart]) -> Option<Position> {
    let answer = source.log().end_of_epoch(position.epoch).filter(|_| position.epoch >= 0)?;
    let mut latest = Some(answer).filter(|answer| answer.epoch < position.epoch);
    while let Some(end) = latest {
        latest = match open::agreement(copied, end) {
            Agreement::Until(offset) => return (offset < position.offset).then_some(Position { offset, ..position }),
            Agreement::Ask(epoch) => source.log().end_of_epoch(epoch).filter(|earlier| earlier.epoch < end.epoch),
            Agreement::Unknown => None,
        };
    }
    Some(answer)
}

pub fn compare(
    clusters: &Clusters,
    route: &Route,
    opened: OpenedPartition,
    rules: BatchRules,
    dice: &mut Dice,
) -> OpenedPartition {
    let source = &clusters.source[number(&route.source)];
    let logs = [source.log(), clusters.target[number(&route.source)].log()];
    let mut positions = [opened.progress.position.offset, opened.progress.target_offset.unwrap()];
    let mut comparison = UncommittedCopies::new(opened, rules);
    while let Some(side) = comparison.wants().filter(|side| logs[*side as usize].holds(positions[*side as usize])) {
        let from = positions[side as usize];
        let bytes = logs[side as usize].read(from, dice.rng.usize(..30_000));
        let Some(last) = Batches::new(&bytes).last() else {
            comparison.on_source_end();
            break;
        };
        positions[side as usize] = last.unwrap().header.end_offset();
        match side {
            Side::Source => comparison.on_source(FetchedBatches::new(bytes, from, source.aborted_from(from))),
            Side::Target => comparison.on_target(&bytes, Vec::new()),
        }
    }
    comparison.finish()
}
