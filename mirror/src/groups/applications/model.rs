//! Holds both ways of sampling against a model of a Streams application whose transactions interleave.
//!
//! Thread `n` counts input `n` in one changelog and repartitions it, and counts repartition partition `n` in another. The
//! world moves on between any two things that a sample reads, even within one request.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;
use proptest::prelude::*;
use tain_kafka::admin::{Commit, CommitSample, offsets_topic};
use tain_kafka::batch::Producer;
use tain_kafka::settings::Isolation;
use tain_kafka::{Error, TopicPartition};

use super::transactions::*;
use super::window::{Marker, Windows, Written};
use crate::state::map::TopicRole;

const THREADS: usize = 3;

fn partition(topic: &str, number: usize) -> TopicPartition {
    TopicPartition::new(topic, number as i32)
}

fn offsets_partition() -> TopicPartition {
    partition(offsets_topic::NAME, 0)
}

#[derive(Clone)]
struct Entry {
    /// Its index in [`World::transactions`].
    transaction: usize,
    is_marker: bool,
}

#[derive(Clone, Default)]
struct Transaction {
    thread: usize,
    epoch: i16,
    /// Where the thread stands afterwards, in what it has read from.
    commits: Offsets,
    is_commit: Option<bool>,
    /// The partitions that have its records, and not yet its marker.
    unmarked: BTreeSet<TopicPartition>,
    has_sent_offsets: bool,
}

struct World {
    dice: fastrand::Rng,
    bumps_epochs: bool,
    /// The most steps between two reads.
    pace: usize,
    logs: BTreeMap<TopicPartition, Vec<Entry>>,
    transactions: Vec<Transaction>,
    current: [Option<usize>; THREADS],
    /// As the group's coordinator has them.
    commits: Offsets,
    watched: BTreeSet<i64>,
    pauses: usize,
}

impl World {
    fn new(seed: u64, bumps_epochs: bool, pace: usize) -> Self {
        let (logs, transactions, current, commits, watched) = Default::default();
        Self {
            dice: fastrand::Rng::with_seed(seed),
            bumps_epochs,
            pace,
            logs,
            transactions,
            current,
            commits,
            watched,
            pauses: 0,
        }
    }

    fn log(&self, partition: &TopicPartition) -> &[Entry] {
        self.logs.get(partition).map_or(&[], Vec::as_slice)
    }

    fn end(&self, partition: &TopicPartition, isolation: Isolation) -> i64 {
        let is_open = |it: &Entry| self.transactions[it.transaction].unmarked.contains(partition);
        let log = self.log(partition);
        log.iter().position(is_open).filter(|_| isolation == Isolation::ReadCommitted).unwrap_or(log.len()) as i64
    }

    fn is_committed(&self, entry: &Entry) -> bool {
        !entry.is_marker && self.transactions[entry.transaction].is_commit == Some(true)
    }

    fn write(&mut self, transaction: usize, partition: TopicPartition) {
        self.logs.entry(partition.clone()).or_default().push(Entry { transaction, is_marker: false });
        self.transactions[transaction].unmarked.insert(partition);
    }

    fn go_on(&mut self) {
        for _ in 0..self.dice.usize(..=self.pace) {
            let thread = self.dice.usize(..THREADS);
            self.step(thread);
        }
    }

    fn step(&mut self, thread: usize) {
        let index = *self.current[thread].get_or_insert_with(|| {
            let earlier = self.transactions.iter().filter(|it| it.thread == thread && self.bumps_epochs).count();
            self.transactions.push(Transaction { thread, epoch: earlier as i16, ..Transaction::default() });
            self.transactions.len() - 1
        });
        let it = self.transactions[index].clone();
        let stands = |at: &TopicPartition| it.commits.get(at).or(self.commits.get(at)).copied().unwrap_or(0);
        let (input, repartition) = (partition("input", thread), partition("repartition", thread));
        let (in_input, in_repartition) = (stands(&input), stands(&repartition));
        match (it.is_commit, self.dice.u8(..12)) {
            (Some(is_commit), _) => match self.dice.choice(it.unmarked) {
                Some(next) => {
                    if next == offsets_partition() && is_commit {
                        self.commits.extend(it.commits);
                    }
                    self.transactions[index].unmarked.remove(&next);
                    self.logs.entry(next).or_default().push(Entry { transaction: index, is_marker: true });
                }
                None => self.current[thread] = None,
            },
            (None, roll) if it.has_sent_offsets => self.transactions[index].is_commit = Some(roll > 1),
            (None, 0..4) => {
                let to = self.dice.usize(..THREADS);
                self.write(index, partition("first", thread));
                self.write(index, partition("repartition", to));
                self.transactions[index].commits.insert(input, in_input + 1);
            }
            (None, 4..8) => {
                let readable = in_repartition..self.end(&repartition, Isolation::ReadCommitted);
                if let Some(at) =
                    readable.into_iter().find(|at| self.is_committed(&self.log(&repartition)[*at as usize]))
                {
                    self.write(index, partition("second", thread));
                    self.transactions[index].commits.insert(repartition, at + 1);
                }
            }
            // A punctuator.
            (None, 8) => ["first", "repartition"].into_iter().for_each(|it| self.write(index, partition(it, thread))),
            (None, _) => {
                self.transactions[index].has_sent_offsets = true;
                if !it.commits.is_empty() {
                    self.write(index, offsets_partition());
                }
            }
        }
    }

    /// What its coordinator would say of each watched producer: its latest transaction and, unless that is complete,
    /// whether it is ending.
    fn describe(&mut self) -> Vec<(Option<usize>, Option<bool>)> {
        let watched = self.watched.clone();
        let describe = |thread: i64| {
            self.go_on();
            let latest = self.transactions.iter().rposition(|it| it.thread == thread as usize);
            (latest, self.current[thread as usize].map(|it| self.transactions[it].is_commit.is_some()))
        };
        watched.into_iter().map(describe).collect()
    }

    /// Asserts that the sample is the work of whole transactions, and holds all that they rest on.
    fn judge(&mut self, Sample { commits, prefixes }: &Sample) {
        let mut taken = BTreeMap::new();
        let mut is_taken = |entry: &Entry, is_in: bool| {
            assert_eq!(*taken.entry(entry.transaction).or_insert(is_in), is_in, "part of a transaction");
        };
        for (partition, prefix) in prefixes {
            let read_to = commits.get(partition).map_or(0, |it| it.offset);
            for (at, entry) in (0..).zip(self.log(partition)).filter(|(_, it)| self.is_committed(it)) {
                let is_in = at < prefix.end && !prefix.except.iter().any(|it| it.contains(&at));
                assert!(is_in || at >= read_to, "a record was read that the point lacks");
                is_taken(entry, is_in);
            }
        }
        let (mut expected, mut has_gap) = (Offsets::new(), [false; THREADS]);
        for (index, is_in) in taken {
            let transaction = &self.transactions[index];
            assert!(!(is_in && has_gap[transaction.thread]), "a transaction without the one before it");
            has_gap[transaction.thread] |= !is_in;
            expected.extend(transaction.commits.clone().into_iter().filter(|_| is_in));
        }
        assert_eq!(Offsets::from_iter(commits.iter().map(|(at, it)| (at.clone(), it.offset))), expected);
    }
}

fn commit(offset: i64) -> Commit {
    Commit { offset, metadata: String::new(), leader_epoch: -1 }
}

impl Source for World {
    async fn ends(&mut self, partitions: &[TopicPartition], isolation: Isolation) -> Result<Offsets, Error> {
        let mut partitions = partitions.to_vec();
        self.dice.shuffle(&mut partitions);
        let end = |partition: TopicPartition| {
            self.go_on();
            let end = self.end(&partition, isolation);
            (partition, end)
        };
        Ok(partitions.into_iter().map(end).collect())
    }

    async fn commits(&mut self) -> Result<Commits, Error> {
        self.go_on();
        Ok(self.commits.iter().map(|(at, offset)| (at.clone(), commit(*offset))).collect())
    }

    async fn read_on(&mut self, windows: &mut Windows) -> Result<(), Error> {
        for (partition, window) in windows {
            self.go_on();
            for (offset, entry) in (0..).zip(self.log(partition)).skip(window.position() as usize) {
                let Transaction { thread, epoch, commits, is_commit, .. } =
                    self.transactions[entry.transaction].clone();
                if entry.is_marker {
                    let (epoch, is_commit) = (epoch + i16::from(self.bumps_epochs), is_commit == Some(true));
                    window.end_transaction(thread as i64, Marker { offset, epoch, is_commit });
                } else {
                    let commits = commits.into_iter().map(|(at, offset)| (at, Some(commit(offset)))).collect();
                    let producer = Some(Producer { id: thread as i64, epoch });
                    window.push(Written { offsets: offset..offset + 1, producer, marker: None, commits });
                }
            }
        }
        Ok(())
    }

    async fn sample(&mut self, partitions: &[TopicPartition]) -> Result<Option<CommitSample>, Error> {
        let (before, at) = (self.describe(), self.dice.usize(..=partitions.len()));
        let mut ends = self.ends(&partitions[..at], Isolation::ReadUncommitted).await?;
        let commits = self.commits().await?;
        let is_stable = self.transactions.iter().all(|it| !it.unmarked.contains(&offsets_partition()));
        ends.extend(self.ends(&partitions[at..], Isolation::ReadUncommitted).await?);
        let is_quiet =
            is_stable && before.iter().all(|(_, is_ending)| *is_ending != Some(true)) && self.describe() == before;
        Ok(is_quiet.then_some(CommitSample { commits, ends }))
    }

    async fn watch(&mut self, producers: BTreeSet<i64>) -> Result<bool, Error> {
        let is_news = !producers.is_subset(&self.watched);
        if is_news {
            self.watched = producers;
        }
        Ok(is_news)
    }

    async fn pause(&mut self) -> bool {
        (0..THREADS).for_each(|thread| self.step(thread));
        self.pauses += 1;
        self.pauses < 150
    }
}

/// Whether there was a sample, and whether it has exceptions.
fn sample_once(seed: u64, bumps_epochs: bool, asks_coordinators: bool, pace: usize) -> Option<bool> {
    let topics =
        [("first", TopicRole::Changelog), ("second", TopicRole::Changelog), ("repartition", TopicRole::Repartition)];
    let roles = topics.into_iter().flat_map(|(topic, role)| (0..THREADS).map(move |it| (partition(topic, it), role)));
    let (roles, mut world) = (PartitionRoles::from_iter(roles), World::new(seed, bumps_epochs, 20));
    (0..12).for_each(|_| world.go_on());
    world.pace = pace;
    let sample = match asks_coordinators {
        true => by_coordinators(&mut world, &roles).now_or_never(),
        false => by_offsets_topic(&mut world, &roles, &offsets_partition()).now_or_never(),
    };
    let sample = sample.expect("the model never waits").ok()?;
    // What was open may yet commit.
    (0..40 * THREADS).for_each(|step| world.step(step % THREADS));
    world.judge(&sample);
    Some(sample.prefixes.values().any(|prefix| !prefix.except.is_empty()))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4 * crate::seeded().cases, ..crate::seeded() })]

    #[test]
    fn a_sample_is_the_work_of_whole_transactions(seed: u64, bumps_epochs: bool, asks_coordinators: bool, pace in 0_usize..6) {
        sample_once(seed, bumps_epochs, asks_coordinators, if asks_coordinators { pace / 3 } else { pace });
    }
}

#[test]
fn samples_are_found_nearly_always_and_some_have_exceptions() {
    for (asks_coordinators, pace) in [(false, 5), (true, 1)] {
        let found =
            Vec::from_iter((0..100).filter_map(|seed| sample_once(seed, !asks_coordinators, asks_coordinators, pace)));
        assert!(found.len() >= 85 && found.contains(&true), "{asks_coordinators}: {found:?}");
    }
}
