//! Which partitions should move: a pure function of their loads, and of where they are now.
//!
//! Partitions move only if every sample shows a worker over 20% off the mean, and shows that the moves would have
//! helped. They aim at 10%, and the room between the two keeps noise from moving anything.

mod levelling;
mod search;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

/// An interval is measured in this many parts, so that a burst can be told from a lasting load.
pub const SAMPLES: usize = 6;
/// How far a worker may be from the mean, in percent of it.
const TOLERATED: i64 = 20;
/// The least gain, in percent of the busiest worker's load, of moves that mend the imbalance.
const GAIN_IF_MENDED: i64 = 8;
/// And of moves that only lessen it. Beside a partition that dwarfs the rest, none reaches this.
const GAIN_OTHERWISE: i64 = 15;

/// Partitions, tasks and workers are known by their indexes. Every task has a partition.
#[derive(Clone, Debug)]
pub struct Loads {
    pub partitions: Vec<PartitionLoad>,
    pub worker_of_task: Vec<usize>,
    /// By worker. One with a lasting backlog copies all that it can, however little that is, and is given no more.
    pub is_behind: Vec<bool>,
}

#[derive(Clone, Copy, Debug)]
pub struct PartitionLoad {
    pub task: usize,
    pub samples: [i64; SAMPLES],
}

/// The task that should have each partition. Loads under `min_load` matter only while a worker is behind.
pub fn place(loads: &Loads, min_load: i64) -> Vec<usize> {
    let min_load = if loads.is_behind.contains(&true) { 0 } else { min_load };
    let mut owners = loads.owners();
    // Each round lowers the sum of squares, and the last one shows that the result, fed back, would move nothing.
    while let Some(better) = improve(loads, &owners, min_load) {
        owners = better;
    }
    owners
}

fn improve(loads: &Loads, owners: &[usize], min_load: i64) -> Option<Vec<usize>> {
    let before = loads.spreads(owners);
    if !before.iter().all(|spread| spread.busiest >= min_load && !spread.is_tolerated()) {
        return None;
    }
    let weights = Vec::from_iter(loads.partitions.iter().map(PartitionLoad::mean));
    let workers = Vec::from_iter(owners.iter().map(|&task| loads.worker_of_task[task]));
    let levelled = levelling::level(&weights, &workers, &loads.is_behind);
    let proposed = give_to_tasks(&weights, owners, &levelled, &loads.worker_of_task);
    let helps = |(before, after): (&Spread, Spread)| after.is_worth_moving_from(before);
    before.iter().zip(loads.spreads(&proposed)).all(helps).then_some(proposed)
}

/// A partition that changes workers goes to its new worker's lightest task. A task that would be left with nothing
/// takes the lightest partition that another can spare.
fn give_to_tasks(weights: &[i64], owners: &[usize], workers: &[usize], worker_of_task: &[usize]) -> Vec<usize> {
    let (mut owners, mut lightest_first) = (owners.to_vec(), Vec::from_iter(0..weights.len()));
    lightest_first.sort_by_key(|&partition| weights[partition]);
    let (staying, moving): (Vec<usize>, Vec<usize>) =
        lightest_first.iter().partition(|&&partition| worker_of_task[owners[partition]] == workers[partition]);
    // The load and the number of partitions.
    let mut tasks = vec![(0, 0); worker_of_task.len()];
    for partition in staying {
        let (load, count) = &mut tasks[owners[partition]];
        (*load, *count) = (*load + weights[partition], *count + 1);
    }
    let mut ranked = BTreeSet::from_iter((0..tasks.len()).map(|task| (worker_of_task[task], tasks[task], task)));
    for partition in moving.into_iter().rev() {
        let lightest = ranked.range((workers[partition], (0, 0), 0)..).next().copied();
        let (worker, (load, count), task) = lightest.expect("every worker has a task");
        ranked.remove(&(worker, (load, count), task));
        (owners[partition], tasks[task]) = (task, (load + weights[partition], count + 1));
        ranked.insert((worker, tasks[task], task));
    }
    let mut empty = Vec::from_iter((0..tasks.len()).filter(|&task| tasks[task].1 == 0));
    for partition in lightest_first {
        let (_, count) = &mut tasks[owners[partition]];
        if let Some(task) = empty.pop_if(|_| *count > 1) {
            (owners[partition], *count) = (task, *count - 1);
        }
    }
    owners
}

impl PartitionLoad {
    fn mean(&self) -> i64 {
        self.samples.iter().sum::<i64>() / SAMPLES as i64
    }
}

impl Loads {
    /// The task that has each partition now.
    pub fn owners(&self) -> Vec<usize> {
        self.partitions.iter().map(|partition| partition.task).collect()
    }

    /// Each worker's mean load, if the partitions were with `owners`.
    pub fn of_workers(&self, owners: &[usize]) -> Vec<i64> {
        self.sum(owners, PartitionLoad::mean)
    }

    fn spreads(&self, owners: &[usize]) -> [Spread; SAMPLES] {
        std::array::from_fn(|sample| Spread::of(&self.sum(owners, |partition| partition.samples[sample])))
    }

    fn sum(&self, owners: &[usize], load: impl Fn(&PartitionLoad) -> i64) -> Vec<i64> {
        let mut workers = vec![0; self.is_behind.len()];
        for (partition, &task) in self.partitions.iter().zip(owners) {
            workers[self.worker_of_task[task]] += load(partition);
        }
        workers
    }
}

/// How uneven the workers' loads are.
struct Spread {
    mean: i64,
    busiest: i64,
    /// The greatest distance from the mean, on either side.
    furthest: i64,
    /// All that workers carry above the mean.
    excess: i64,
    squares: i128,
}

impl Spread {
    fn of(workers: &[i64]) -> Self {
        let mean = workers.iter().sum::<i64>() / workers.len() as i64;
        Self {
            mean,
            busiest: workers.iter().copied().max().unwrap_or(0),
            furthest: workers.iter().map(|load| (load - mean).abs()).max().unwrap_or(0),
            excess: workers.iter().map(|load| (load - mean).max(0)).sum(),
            squares: workers.iter().map(|&load| i128::from(load).pow(2)).sum(),
        }
    }

    fn is_tolerated(&self) -> bool {
        self.furthest * 100 <= self.mean * TOLERATED
    }

    fn is_worth_moving_from(&self, before: &Self) -> bool {
        let gain = (before.furthest - self.furthest).max(before.excess - self.excess);
        let least = if self.is_tolerated() { GAIN_IF_MENDED } else { GAIN_OTHERWISE };
        self.busiest <= before.busiest && self.squares < before.squares && gain * 100 > before.busiest * least
    }
}
