//! Tries every set of one move, then of two, and so on. Where a few heavy partitions make the load, as they often do,
//! this finds placements that greed misses.

use std::cmp::Reverse;

/// Only so many of each worker's partitions are tried, the heaviest.
const CANDIDATES: usize = 8;
/// Keeps the search to milliseconds.
const TRIES: usize = 100_000;

/// What a placement must achieve, by worker.
pub struct Goal<'a> {
    /// How far above the mean each is before any move.
    pub offsets: Vec<i64>,
    /// How far from the mean each may end.
    pub allowed: &'a [i64],
    pub is_full: &'a [bool],
}

struct Search<'a> {
    goal: Goal<'a>,
    weights: &'a [i64],
    owners: &'a [usize],
    candidates: Vec<usize>,
    placed: Vec<usize>,
    tries_left: usize,
}

/// Each partition's worker, in the placement that meets `goal` with the fewest moves, if it finds one with under `moves`.
pub fn with_fewer_moves(moves: usize, weights: &[i64], owners: &[usize], goal: Goal) -> Option<Vec<usize>> {
    let mut candidates = Vec::from_iter((0..weights.len()).filter(|&partition| weights[partition] > 0));
    candidates.sort_by_key(|&partition| Reverse(weights[partition]));
    let mut counts = vec![0; goal.offsets.len()];
    candidates.retain(|&partition| {
        counts[owners[partition]] += 1;
        counts[owners[partition]] <= CANDIDATES
    });
    let most = moves.min(candidates.len() + 1);
    let mut search = Search { goal, weights, owners, candidates, placed: owners.to_vec(), tries_left: TRIES };
    (1..most).any(|moves| search.succeeds_with(moves)).then_some(search.placed)
}

impl Search<'_> {
    /// A worker that is too far above the mean must give a partition, and one too far below it must get one.
    fn succeeds_with(&mut self, moves: usize) -> bool {
        let Goal { offsets, allowed, .. } = &self.goal;
        let workers = 0..offsets.len();
        let Some(off) = workers.clone().find(|&worker| offsets[worker].abs() > allowed[worker]) else { return true };
        if moves == 0 {
            return false;
        }
        let must_give = offsets[off] > 0;
        for index in 0..self.candidates.len() {
            let (partition, home) = (self.candidates[index], self.owners[self.candidates[index]]);
            if self.placed[partition] != home || (home == off) != must_give {
                continue;
            }
            for to in if must_give { workers.clone() } else { off..off + 1 } {
                if to == home || self.goal.is_full[to] || self.tries_left == 0 {
                    continue;
                }
                self.tries_left -= 1;
                self.put(partition, to);
                if self.succeeds_with(moves - 1) {
                    return true;
                }
                self.put(partition, home);
            }
        }
        false
    }

    fn put(&mut self, partition: usize, worker: usize) {
        self.goal.offsets[self.placed[partition]] -= self.weights[partition];
        self.goal.offsets[worker] += self.weights[partition];
        self.placed[partition] = worker;
    }
}
