//! One run: which faults strike when, and the owners that they strike.

use std::time::{Duration, Instant};

use tain_kafka::Budget;
use tain_kafka::reader::Position;
use uuid::Uuid;

use super::clusters::{Clusters, PARTITIONS, Record, route};
use super::dice::Dice;
use super::groups::Groups;
use super::judge::{self, Judge};
use super::owner::Owner;
use super::services::Mode;
use crate::flow::Side;
use crate::operations::seek::order_record;

const TROUBLED_STEPS: usize = 700;
const HEALING_STEPS: usize = 30_000;
const BUDGET_BYTES: usize = 400_000;

/// Crashes, pauses, lapses of the lease, clean elections and a bad network strike every run. These strike where asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The target drops its producer state.
    Forgetting,
    /// The source's cleaner takes records, copied or not.
    Compaction,
    /// The partitions get a new owner, and the former one goes on for a while.
    Handover,
    /// The source loses its tail in an unclean election.
    Truncation,
    Seek,
    /// Either log loses its start, copied or not.
    Retention,
}

/// An owner that has a successor.
struct Former {
    owner: Owner,
    frozen_for: usize,
    /// Steps for which it then goes on as if nothing had happened, and in which it reads the map only as it writes.
    unaware_for: usize,
    /// Steps until its process ends.
    lives_for: usize,
}

pub struct World {
    mode: Mode,
    faults: &'static [Fault],
    dice: Dice,
    now: Instant,
    budget: Budget,
    clusters: Clusters,
    /// The assignment's epoch, and the number of the task that it gives the partitions.
    assignment: (u64, u32),
    owner: Owner,
    former: Option<Former>,
    groups: Groups,
    judge: Judge,
}

impl World {
    pub fn new(seed: u64, mode: Mode, faults: &'static [Fault]) -> Self {
        let (dice, now, budget) = (Dice::new(seed), Instant::now(), Budget::new(BUDGET_BYTES));
        let (mut clusters, owner) =
            (Clusters::new(faults.contains(&Fault::Compaction)), Owner::start(mode, 0, 0, &budget, now));
        if mode == Mode::EqualOffsets {
            // The first takes three steps of padding.
            clusters.source.iter_mut().zip([40_000, 300, 0]).for_each(|(source, start)| source.one_way_from(start));
        }
        let (assignment, former, groups, judge) = Default::default();
        Self { mode, faults, dice, now, budget, clusters, assignment, owner, former, groups, judge }
    }

    /// Fails if a record is lost or a group skips one.
    pub fn run(&mut self) {
        for _ in 0..TROUBLED_STEPS {
            self.make_trouble();
            self.step();
        }
        self.end_former();
        if self.faults.contains(&Fault::Handover) {
            // A former owner's late write may have set a position back, which stays so until there is more to commit.
            self.clusters.source.iter_mut().for_each(|source| source.grow_singly(1));
        }
        self.heal();
        self.owner.copier.stop(self.now);
        let stopped = (0..HEALING_STEPS).any(|_| {
            self.step();
            self.owner.copier.is_finished()
        });
        assert!(stopped && self.is_done());
        self.owner.abandon(&mut self.clusters, &mut self.dice);
        assert_eq!(self.budget.used(), 0);

        self.assert_complete();
        self.groups.check_none_skips(&self.clusters, true);
        self.groups.read_commits(&self.clusters);
        self.groups.check_none_skips(&self.clusters, true);
    }

    /// Gives how many groups are rightly called exact.
    pub fn check_exact_groups(&self) -> usize {
        self.groups.check_exact(&self.clusters, &self.judge)
    }

    /// No other fault strikes. The model has no landmarks, so only the next write shows the loss.
    pub fn run_past_a_truncated_target(&mut self) {
        for truncates in [true, false] {
            for source in &mut self.clusters.source {
                let enough = source.records().len() + 30;
                while source.records().len() < enough {
                    source.grow(&mut self.dice.rng);
                }
            }
            (0..20).for_each(|_| self.groups.add(&self.clusters, &mut self.dice.rng));
            self.heal();
            if truncates {
                self.clusters.target[0].lose_last_batch();
            }
            // After a pause one batch goes first, so none can be stored without an acknowledgement.
            self.now += Duration::from_secs(2);
        }
        self.assert_complete();
        self.groups.read_commits(&self.clusters);
        self.groups.check_none_skips(&self.clusters, true);
    }

    /// No fault strikes, and the writer is slower than the reader. Returns the answers that the source gave.
    pub fn run_through_a_backlog(&mut self) -> Vec<(i32, i64)> {
        self.clusters.source[0].grow_singly(600);
        self.heal();
        self.owner.served().to_vec()
    }

    fn assert_complete(&self) {
        self.judge.assert_complete(&self.clusters);
    }

    pub fn assert_identical(&self) {
        judge::assert_identical(&self.clusters);
    }

    pub fn assert_equal_offsets(&self) {
        super::equal_offsets::assert_equal(&self.clusters);
    }

    /// The second copies that nothing excuses, each with its partition.
    pub fn repeats(&self) -> Vec<(usize, Record)> {
        self.judge.repeats(&self.clusters)
    }

    fn heal(&mut self) {
        self.dice.troubled = false;
        let healed = (0..HEALING_STEPS).any(|_| {
            self.step();
            self.is_done()
        });
        assert!(healed, "stuck: {:?}", self.owner.copier.blockages(self.now));
    }

    fn is_done(&self) -> bool {
        let Clusters { source, offsets, map, .. } = &self.clusters;
        (0..PARTITIONS).all(|number| {
            let (partition, log) = (route(number).source, source[number].log());
            let Some((next, stored)) = offsets.get(&partition).and_then(|it| Some((it.next, it.provenance?))) else {
                return false;
            };
            let is_at_end =
                next == log.end() && !log.diverges_from(Position { offset: next, epoch: stored.source_epoch });
            let is_filled = self.mode != Mode::EqualOffsets || stored.target_offset == Some(next);
            is_at_end && is_filled && stored.seek == map.state().seek(&partition).map(|seek| seek.id)
        })
    }

    fn step(&mut self) {
        let Self { clusters, judge, dice, now, .. } = self;
        *now += Duration::from_millis(dice.rng.u64(..15));
        if !dice.strikes(2) {
            self.owner.read_map(clusters);
        }
        self.owner.step(clusters, judge, dice, *now);
        match &mut self.former {
            Some(Former { frozen_for: steps @ 1.., .. }) => *steps -= 1,
            Some(Former { owner, unaware_for, lives_for: steps @ 1.., .. }) => {
                *steps -= 1;
                match unaware_for.checked_sub(1) {
                    Some(left) => *unaware_for = left,
                    None => owner.read_map(clusters),
                }
                owner.step(clusters, judge, dice, *now);
                self.excuse_late_writes();
            }
            _ => self.end_former(),
        }
    }

    fn make_trouble(&mut self) {
        let (Clusters { source, target, .. }, rng) = (&mut self.clusters, &mut self.dice.rng);
        let partition = rng.usize(..PARTITIONS);
        match rng.u32(..300) {
            0..60 => (0..rng.u8(1..4)).for_each(|_| source[partition].grow(rng)),
            60..63 => source[partition].elect(),
            63..66 => target[partition].elect(),
            66 => self.now += Duration::from_secs(6),
            67..70 => {
                self.owner.abandon(&mut self.clusters, &mut self.dice);
                self.owner = self.next_owner(false);
            }
            70 => {
                self.owner.copier.set_paused(true, self.now);
                self.step_a_while();
                self.owner.copier.set_paused(false, self.now);
            }
            71 => {
                self.owner.leased = false;
                self.step_a_while();
                self.now += Duration::from_secs(self.dice.rng.u64(..8));
                self.step_a_while();
                self.owner.leased = true;
            }
            72..90 => self.groups.add(&self.clusters, rng),
            90..96 => self.groups.read_commits(&self.clusters),
            96..102 => self.groups.check_none_skips(&self.clusters, false),
            // Each fault has as many chances, whatever others there are.
            lot @ 102.. => {
                if let Some(&fault) = self.faults.get((lot as usize - 102) / 10) {
                    self.strike(fault, partition);
                }
            }
        }
    }

    fn strike(&mut self, fault: Fault, partition: usize) {
        let (Clusters { source, target, .. }, rng) = (&mut self.clusters, &mut self.dice.rng);
        match (fault, rng.u8(..10)) {
            (Fault::Forgetting, _) => {
                target[partition].forget_producers();
                self.judge.excuse_repeats(partition);
            }
            (Fault::Compaction, _) => source[partition].clean(rng),
            (Fault::Handover, 0..2) => self.hand_over(),
            (Fault::Truncation, 0..4) => source[partition].fall_behind(),
            (Fault::Truncation, 4..) => self.truncate(partition),
            (Fault::Seek, 0..2) => self.seek(partition),
            (Fault::Retention, 0..4) => self.apply_retention(partition),
            _ => {}
        }
    }

    fn step_a_while(&mut self) {
        (0..self.dice.rng.u8(..20)).for_each(|_| self.step());
    }

    fn next_owner(&mut self, is_another_task: bool) -> Owner {
        let (epoch, task) = &mut self.assignment;
        (*epoch, *task) = (*epoch + 1, *task + u32::from(is_another_task));
        Owner::start(self.mode, *epoch, *task, &self.budget, self.now)
    }

    /// The former owner is asked to let go, or has lost its lease and may not have noticed.
    fn hand_over(&mut self) {
        self.end_former();
        let is_asked = self.dice.rng.u8(..3) == 0;
        let successor = self.next_owner(is_asked);
        let (mut owner, rng) = (std::mem::replace(&mut self.owner, successor), &mut self.dice.rng);
        if is_asked {
            owner.copier.stop(self.now);
        } else {
            owner.leased = rng.bool();
        }
        let frozen_for = if rng.bool() { rng.usize(..60) } else { 0 };
        self.former = Some(Former { owner, frozen_for, unaware_for: rng.usize(..40), lives_for: rng.usize(20..120) });
    }

    fn end_former(&mut self) {
        if let Some(Former { mut owner, .. }) = self.former.take() {
            owner.abandon(&mut self.clusters, &mut self.dice);
            self.excuse_late_writes();
        }
    }

    fn excuse_late_writes(&mut self) {
        if !matches!(self.mode, Mode::ExactlyOnce | Mode::EqualOffsets) {
            self.judge.excuse_late_writes(&self.clusters);
        }
    }

    fn truncate(&mut self, partition: usize) {
        let rejoins = self.dice.rng.u8(..4) > 0;
        if !self.clusters.source[partition].elect_uncleanly(rejoins) {
            return;
        }
        let log = self.clusters.source[partition].log();
        println!("partition {partition}: an unclean election begins epoch {} at {}", log.leader_epoch(), log.end());
        self.judge.on_truncation(partition);
        self.groups.on_truncation(&self.clusters, partition);
    }

    fn seek(&mut self, partition: usize) {
        let (log, rng) = (self.clusters.source[partition].log(), &mut self.dice.rng);
        // Where offsets are kept, the command refuses to go back.
        let offset =
            if rng.bool() || self.mode == Mode::EqualOffsets { log.end() } else { rng.i64(log.start()..=log.end()) };
        println!("partition {partition}: a seek to {offset}");
        let (id, listing) = (Uuid::from_u128(rng.u128(..)), self.clusters.metadata(Side::Source));
        self.clusters.map.write([order_record(id, &route(partition).source, offset, &listing)]);
        self.judge.excuse_repeats(partition);
    }

    /// Taking what the next comparison needs may cost repeats.
    fn apply_retention(&mut self, partition: usize) {
        let (Clusters { source, target, offsets, .. }, rng) = (&mut self.clusters, &mut self.dice.rng);
        let (source, target) = (&mut source[partition], &mut target[partition]);
        let stored = offsets.get(&route(partition).source);
        let is_uncommitted = if rng.bool() {
            source.delete_before(rng.i64(0..=source.log().end()));
            Some(source.log().start()) > stored.map(|stored| stored.next)
        } else {
            target.delete_before(rng.i64(0..=target.log().end()));
            Some(target.log().start()) > stored.and_then(|stored| stored.provenance?.target_offset)
        };
        if is_uncommitted && self.mode != Mode::ExactlyOnce {
            self.judge.excuse_repeats(partition);
        }
    }
}
