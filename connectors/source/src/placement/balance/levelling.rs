//! Brings workers near their mean load with few moves.
//!
//! Finding the very fewest is a kind of bin packing. So workers above the mean give their heaviest partitions that fit
//! to workers below it, and then every move that the result can do without is taken back. Last, a bounded
//! [`search`] looks for a result as good with fewer moves.

use std::collections::{BTreeSet, BinaryHeap};

use super::search::{self, Goal};

/// In percent of the mean: how near to it is near enough.
const AIM: i64 = 10;
/// In percent of the mean: the least gain for which a worker is taken past the mean, or a move is kept.
const LEAST_GAIN: i64 = 3;
/// Bounds the search, in which each try may walk all of a worker's partitions.
const SWAPS_TRIED: usize = 8;

/// A weight and a partition.
type Entry = (i64, usize);

#[derive(Clone, Default)]
struct Worker {
    load: i64,
    /// Without the idle ones, which there is no reason to move.
    partitions: BTreeSet<Entry>,
}

/// Partitions that two workers pass to each other.
#[derive(Default)]
struct Exchange {
    given: Vec<Entry>,
    returned: Vec<Entry>,
}

/// The worker that should have each partition, given its weight and its worker now. A full worker gains no load.
pub fn level(weights: &[i64], owners: &[usize], is_full: &[bool]) -> Vec<usize> {
    let mut workers = vec![Worker::default(); is_full.len()];
    for (partition, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > 0) {
        workers[owners[partition]].add((weight, partition));
    }
    let mean = attainable_mean(weights, workers.len());
    let offsets = |workers: &[Worker]| Vec::from_iter(workers.iter().map(|worker| worker.load - mean));
    let (mut levelled, offsets_before) = (owners.to_vec(), offsets(&workers));
    // Each exchange narrows the gap between two workers, so the sum of the loads' squares falls and the loop ends.
    while let Some((from, to, Exchange { given, returned })) = next_exchange(&workers, is_full, mean) {
        for (entries, from, to) in [(given, from, to), (returned, to, from)] {
            for entry in entries {
                workers[from].remove(entry);
                workers[to].add(entry);
                levelled[entry.1] = to;
            }
        }
    }
    // A worker that cannot be brought near the mean may end nearly as near as it is now.
    let (aim, slack) = (mean * AIM / 100, mean * LEAST_GAIN / 100);
    let allowed = offsets(&workers).into_iter().map(|it| if it.abs() <= aim { aim } else { it.abs() + slack });
    let allowed = Vec::from_iter(allowed);
    let moves = take_back(&mut levelled, owners, weights, offsets(&workers), &allowed);
    let goal = Goal { offsets: offsets_before, allowed: &allowed, is_full };
    search::with_fewer_moves(moves, weights, owners, goal).unwrap_or(levelled)
}

/// Leaves out each partition that alone takes a worker too far above the mean, and that worker.
fn attainable_mean(weights: &[i64], workers: usize) -> i64 {
    let (mut total, mut workers) = (weights.iter().sum::<i64>(), workers as i64);
    let mut heaviest = BinaryHeap::from(weights.to_vec());
    while let Some(weight) = heaviest.pop().filter(|weight| weight * workers * 100 > total * (100 + AIM)) {
        (total, workers) = (total - weight, workers - 1);
    }
    total / workers
}

/// Between the heaviest and the lightest worker that have one.
fn next_exchange(workers: &[Worker], is_full: &[bool], mean: i64) -> Option<(usize, usize, Exchange)> {
    let mut order = Vec::from_iter(0..workers.len());
    order.sort_by_key(|&worker| workers[worker].load);
    let givers = order.iter().rev().take_while(|&&worker| workers[worker].load > mean);
    // The mean is 0 where all the load is in partitions that each want a worker of their own.
    let takers = || order.iter().filter(|&&worker| workers[worker].load < mean.max(1) && !is_full[worker]);
    let is_off = |worker: usize| (workers[worker].load - mean).abs() * 100 > mean * AIM;
    givers
        .flat_map(|&from| takers().map(move |&to| (from, to)))
        .filter(|&(from, to)| is_off(from) || is_off(to))
        .find_map(|(from, to)| Some((from, to, exchange(&workers[from], &workers[to], mean)?)))
}

/// Tries to bring one of the two to the mean. Where the giver's partitions are too heavy for that, it gives one all the
/// same, and takes lighter ones in return.
fn exchange(from: &Worker, to: &Worker, mean: i64) -> Option<Exchange> {
    let (wanted, gap) = ((from.load - mean).min(mean - to.load), from.load - to.load);
    let plain = Exchange { given: from.heaviest_within(wanted), ..Exchange::default() };
    if 2 * plain.net() >= wanted.max(1) {
        return Some(plain);
    }
    let gain = |exchange: &Exchange| exchange.net().min(gap - exchange.net());
    let too_heavy = from.partitions.range((wanted + 1, 0)..);
    let swap = |&entry: &Entry| Exchange { given: vec![entry], returned: to.heaviest_within(entry.0 - wanted) };
    let swap = too_heavy
        .take(SWAPS_TRIED)
        .map(swap)
        .find(|swap| gain(swap) > gain(&plain) && gain(swap) * 100 >= mean * LEAST_GAIN);
    swap.or((plain.net() > 0).then_some(plain))
}

/// Undoes each move, lightest first, without which its two workers are still within what is `allowed` of the mean.
/// `offsets` are how far above it they are. Returns how many moves remain.
fn take_back(
    levelled: &mut [usize],
    owners: &[usize],
    weights: &[i64],
    mut offsets: Vec<i64>,
    allowed: &[i64],
) -> usize {
    let mut moved = Vec::from_iter((0..owners.len()).filter(|&partition| levelled[partition] != owners[partition]));
    moved.sort_by_key(|&partition| weights[partition]);
    loop {
        let count = moved.len();
        moved.retain(|&partition| {
            let (home, away, weight) = (owners[partition], levelled[partition], weights[partition]);
            let is_needed = offsets[home] + weight > allowed[home] || offsets[away] - weight < -allowed[away];
            if !is_needed {
                offsets[home] += weight;
                offsets[away] -= weight;
                levelled[partition] = home;
            }
            is_needed
        });
        if moved.len() == count {
            return count;
        }
    }
}

impl Worker {
    fn add(&mut self, entry: Entry) {
        self.load += entry.0;
        self.partitions.insert(entry);
    }

    fn remove(&mut self, entry: Entry) {
        self.load -= entry.0;
        self.partitions.remove(&entry);
    }

    /// Partitions that weigh at most `room` together.
    fn heaviest_within(&self, mut room: i64) -> Vec<Entry> {
        let (mut taken, mut below) = (Vec::new(), (i64::MAX, 0));
        while let Some(&entry) = self.partitions.range(..below.min((room + 1, 0))).next_back() {
            taken.push(entry);
            (room, below) = (room - entry.0, entry);
        }
        taken
    }
}

impl Exchange {
    fn net(&self) -> i64 {
        let weight = |entries: &[Entry]| entries.iter().map(|entry| entry.0).sum::<i64>();
        weight(&self.given) - weight(&self.returned)
    }
}
