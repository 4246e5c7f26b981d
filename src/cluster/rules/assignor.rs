//! Where each job should run: a pure function of the workers, the jobs and where they run now.
//!
//! The tasks of one connector are spread to within one, and so are the connectors themselves.
//! Moving a job interrupts it, so totals are evened out only by filling an empty worker, or when
//! one worker has more than twice another's.

use std::collections::{BTreeMap, BTreeSet};

use super::record::NodeId;
use crate::cluster::Job;

pub type Owners = BTreeMap<Job, NodeId>;

/// Jobs that are spread together: one connector's tasks, or (`None`) all the connectors.
type Family<'a> = Option<&'a str>;

fn family(job: &Job) -> Family<'_> {
    matches!(job, Job::Task(..)).then(|| job.connector())
}

pub fn assign(workers: &BTreeSet<NodeId>, jobs: &BTreeSet<Job>, previous: &Owners) -> Owners {
    let mut loads: Vec<Load> = workers.iter().map(|&node| Load { node, ..Load::default() }).collect();
    let mut orphans = Vec::new();
    for job in jobs {
        match loads.iter_mut().find(|load| previous.get(job) == Some(&load.node)) {
            Some(load) => load.add(job),
            None => orphans.push(job),
        }
    }
    for load in &mut loads {
        load.newcomer = load.total == 0;
    }
    for job in orphans {
        if let Some(load) = loads.iter_mut().min_by_key(|load| load.weight(family(job))) {
            load.add(job);
        }
    }
    for family in jobs.iter().map(family).collect::<BTreeSet<_>>() {
        while let Some((from, to)) = uneven_family(&loads, family) {
            shift(&mut loads, family, from, to);
        }
    }
    while let Some((family, from, to)) = uneven_totals(&loads) {
        shift(&mut loads, family, from, to);
    }
    loads.iter().flat_map(|load| load.jobs.values().flatten().map(|&job| (job.clone(), load.node))).collect()
}

#[derive(Default)]
struct Load<'a> {
    node: NodeId,
    newcomer: bool,
    jobs: BTreeMap<Family<'a>, Vec<&'a Job>>,
    total: usize,
}

impl<'a> Load<'a> {
    fn add(&mut self, job: &'a Job) {
        self.jobs.entry(family(job)).or_default().push(job);
        self.total += 1;
    }

    fn count(&self, family: Family<'a>) -> usize {
        self.jobs.get(&family).map_or(0, Vec::len)
    }

    fn weight(&self, family: Family<'a>) -> (usize, usize) {
        (self.count(family), self.total)
    }
}

fn uneven_family<'a>(loads: &[Load<'a>], family: Family<'a>) -> Option<(usize, usize)> {
    let from = (0..loads.len()).max_by_key(|&index| loads[index].weight(family))?;
    let to = (0..loads.len()).min_by_key(|&index| loads[index].weight(family))?;
    (loads[from].count(family) > loads[to].count(family) + 1).then_some((from, to))
}

fn uneven_totals<'a>(loads: &[Load<'a>]) -> Option<(Family<'a>, usize, usize)> {
    let from = (0..loads.len()).max_by_key(|&index| loads[index].total)?;
    let wants_more = |load: &Load| loads[from].total > if load.newcomer { load.total + 1 } else { 2 * load.total + 1 };
    let to = (0..loads.len())
        .filter(|&index| wants_more(&loads[index]))
        .min_by_key(|&index| (!loads[index].newcomer, loads[index].total))?;
    // The heavier worker has more of some family, and giving one away keeps that family even.
    let family = loads[from].jobs.keys().find(|&&family| loads[from].count(family) > loads[to].count(family))?;
    Some((*family, from, to))
}

fn shift<'a>(loads: &mut [Load<'a>], family: Family<'a>, from: usize, to: usize) {
    if let Some(job) = loads[from].jobs.get_mut(&family).and_then(Vec::pop) {
        loads[from].total -= 1;
        loads[to].add(job);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn jobs() -> impl Strategy<Value = BTreeSet<Job>> {
        prop::collection::vec(0..9u32, 0..6).prop_map(|task_counts| {
            let of_connector = |(name, tasks): (usize, u32)| {
                (0..tasks)
                    .map(move |index| Job::Task(name.to_string(), index))
                    .chain([Job::Connector(name.to_string())])
            };
            task_counts.into_iter().enumerate().flat_map(of_connector).collect()
        })
    }

    fn workers() -> impl Strategy<Value = BTreeSet<NodeId>> {
        prop::collection::btree_set(0..8u64, 1..7)
    }

    /// The least and the most of the chosen jobs that any worker has.
    fn spread(owners: &Owners, workers: &BTreeSet<NodeId>, chosen: impl Fn(&Job) -> bool) -> (usize, usize) {
        let count = |node| owners.iter().filter(|(job, owner)| *owner == node && chosen(job)).count();
        (workers.iter().map(count).min().unwrap(), workers.iter().map(count).max().unwrap())
    }

    #[test]
    fn with_no_workers_nothing_runs() {
        let jobs = BTreeSet::from([Job::Connector("a".into())]);
        assert_eq!(assign(&BTreeSet::new(), &jobs, &Owners::new()), Owners::new());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn from_any_start_the_result_is_whole_even_and_stable(
            workers in workers(),
            jobs in jobs(),
            former in prop::collection::vec(0..8u64, 0..60),
        ) {
            let owners = assign(&workers, &jobs, &jobs.iter().cloned().zip(former).collect());
            prop_assert!(owners.keys().eq(&jobs));
            prop_assert!(owners.values().all(|owner| workers.contains(owner)));
            for job in &jobs {
                let (least, most) = spread(&owners, &workers, |other| family(other) == family(job));
                prop_assert!(most <= least + 1);
            }
            let (least, most) = spread(&owners, &workers, |_| true);
            prop_assert!(most <= 2 * least + 1);
            prop_assert_eq!(assign(&workers, &jobs, &owners), owners);
        }

        #[test]
        fn a_join_moves_only_what_the_newcomer_takes(jobs in jobs(), order in Just(vec![0, 1, 2, 3, 4, 5]).prop_shuffle()) {
            let (mut workers, mut before) = (BTreeSet::new(), Owners::new());
            for newcomer in order {
                workers.insert(newcomer);
                let after = assign(&workers, &jobs, &before);
                prop_assert!(after.iter().all(|(job, owner)| *owner == newcomer || before[job] == *owner));
                let share = after.values().filter(|owner| **owner == newcomer).count();
                prop_assert!(share + 1 >= spread(&after, &workers, |_| true).1);
                before = after;
            }
        }

        #[test]
        fn a_departure_moves_only_what_the_leaver_had(mut workers in workers(), jobs in jobs()) {
            workers.insert(9);
            let before = assign(&workers, &jobs, &Owners::new());
            let leaver = workers.pop_first().unwrap();
            let after = assign(&workers, &jobs, &before);
            prop_assert!(before.iter().all(|(job, owner)| *owner == leaver || after[job] == *owner));
        }
    }
}
