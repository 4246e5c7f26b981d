use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

const UNIT: i64 = 1_000_000;

/// One task on each worker, with steady partitions of these weights and an idle one.
fn steady(workers: &[&[i64]]) -> Loads {
    let of_task = |(task, weights): (usize, &&[i64])| {
        let weights = Vec::from_iter(weights.iter().copied().chain([0]));
        weights.into_iter().map(move |weight| PartitionLoad { task, samples: [weight * UNIT; SAMPLES] })
    };
    Loads {
        partitions: workers.iter().enumerate().flat_map(of_task).collect(),
        worker_of_task: (0..workers.len()).collect(),
        is_behind: vec![false; workers.len()],
    }
}

fn moves(loads: &Loads, owners: &[usize]) -> usize {
    loads.owners().iter().zip(owners).filter(|(before, after)| before != after).count()
}

/// The number of moves, and each worker's load after them.
fn outcome(loads: &Loads) -> (usize, Vec<i64>) {
    let owners = place(loads, UNIT);
    (moves(loads, &owners), loads.of_workers(&owners).iter().map(|load| load / UNIT).collect())
}

fn placed(mut loads: Loads) -> Loads {
    let owners = place(&loads, UNIT);
    loads.partitions.iter_mut().zip(owners).for_each(|(partition, task)| partition.task = task);
    loads
}

fn is_within(percent: i64, loads: &Loads, owners: &[usize]) -> bool {
    let spread = Spread::of(&loads.of_workers(owners));
    spread.furthest * 100 <= spread.mean * percent
}

#[test]
fn six_busy_partitions_on_one_of_three_workers_take_four_moves() {
    assert_eq!(outcome(&steady(&[&[1; 6], &[0; 100], &[0; 100]])), (4, vec![2, 2, 2]));
    let with_trickles = [[100, 101, 102, 99, 98, 100].as_slice(), &[1; 5]].concat();
    assert_eq!(outcome(&steady(&[&with_trickles, &[1; 5], &[1; 5]])).0, 4);
}

#[test]
fn what_no_move_would_mend_stays() {
    assert_eq!(outcome(&steady(&[&[100, 1, 1, 1], &[1, 1, 1, 1], &[]])).0, 0, "one hot partition");
    assert_eq!(outcome(&steady(&[&[105, 105], &[95], &[95]])).0, 0, "four partitions on three workers");
}

#[test]
fn one_worker_far_off_among_many_is_mended() {
    assert_eq!(outcome(&steady(&[&[1; 5], &[1; 3], &[1; 3], &[1; 3], &[1; 3]])), (1, vec![4, 4, 3, 3, 3]));
    assert_eq!(outcome(&steady(&[&[1; 4], &[1; 4], &[1; 4], &[1; 4], &[1; 2]])), (1, vec![4, 4, 4, 3, 3]));
}

#[test]
fn a_hot_partition_is_left_a_worker_of_its_own() {
    assert_eq!(outcome(&steady(&[&[100, 20, 20], &[20], &[20]])), (2, vec![100, 40, 40]));
}

#[test]
fn fewer_busy_partitions_than_workers_each_get_one() {
    let (moves, mut loads) = outcome(&steady(&[&[5, 5, 4], &[], &[], &[]]));
    loads.sort_unstable();
    assert_eq!((moves, loads), (2, vec![0, 4, 5, 5]));
    assert_eq!(outcome(&steady(&[&[5, 5], &[], &[]])).0, 1);
}

#[test]
fn light_partitions_make_room_for_a_heavy_one() {
    assert_eq!(outcome(&steady(&[&[5, 5], &[3, 2]])), (2, vec![7, 8]));
    let loads = steady(&[&[50, 50], &[1; 50], &[1; 50]]);
    assert!(is_within(10, &loads, &place(&loads, UNIT)));
}

#[test]
fn a_worker_that_is_behind_is_given_nothing() {
    let loads = Loads { is_behind: vec![true, true, false], ..steady(&[&[1; 8], &[1], &[]]) };
    assert_eq!(outcome(&loads), (3, vec![5, 1, 3]));
}

#[test]
fn the_balance_is_between_workers_however_many_tasks_they_have() {
    let loads =
        Loads { worker_of_task: vec![0, 0, 1], is_behind: vec![false; 2], ..steady(&[&[1; 4], &[1; 4], &[1; 4]]) };
    assert_eq!(outcome(&loads), (2, vec![6, 6]));

    let partition = |task| PartitionLoad { task, samples: [if task < 6 { UNIT } else { 0 }; SAMPLES] };
    let one_each = Loads {
        partitions: (0..18).map(partition).collect(),
        worker_of_task: (0..18).map(|task| task / 6).collect(),
        is_behind: vec![false; 3],
    };
    assert_eq!(outcome(&one_each), (8, vec![2, 2, 2]));
}

/// Tasks spread anyhow over the workers, each with partitions of the given weights.
fn clusters(weight: impl Strategy<Value = i64>, most: usize) -> impl Strategy<Value = Loads> {
    (2..6_usize, vec((0..6_usize, vec(weight, 1..most)), 5..9)).prop_map(|(workers, tasks)| {
        let of_task = |(task, (_, weights)): (usize, &(usize, Vec<i64>))| {
            Vec::from_iter(weights.iter().map(|weight| PartitionLoad { task, samples: [weight * UNIT; SAMPLES] }))
        };
        let worker = |(task, (worker, _)): (usize, &(usize, _))| if task < workers { task } else { worker % workers };
        Loads {
            partitions: tasks.iter().enumerate().flat_map(of_task).collect(),
            worker_of_task: tasks.iter().enumerate().map(worker).collect(),
            is_behind: vec![false; workers],
        }
    })
}

fn any_weight() -> impl Strategy<Value = i64> {
    prop_oneof![4 => Just(0), 4 => 1..10_i64, 2 => 10..100_i64, 1 => 100..1000_i64]
}

/// Changes each sample by one of `percents`.
fn shake(loads: &mut Loads, percents: &[i64]) {
    let samples = loads.partitions.iter_mut().flat_map(|partition| &mut partition.samples);
    samples.zip(percents.iter().cycle()).for_each(|(sample, percent)| *sample += *sample * percent / 100);
}

/// The fewest moves that bring every worker within `percent`, by trying all placements.
fn fewest_moves(percent: i64, loads: &Loads) -> Option<usize> {
    let busy = Vec::from_iter((0..loads.partitions.len()).filter(|&index| loads.partitions[index].mean() > 0));
    let tasks = loads.worker_of_task.len();
    let placement = |mut code: usize| {
        let mut owners = loads.owners();
        busy.iter().for_each(|&index| (owners[index], code) = (code % tasks, code / tasks));
        is_within(percent, loads, &owners).then(|| moves(loads, &owners))
    };
    (0..tasks.pow(busy.len() as u32)).filter_map(placement).min()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_task_is_left_empty_no_peak_rises_and_the_result_fed_back_moves_nothing(
        mut loads in prop_oneof![clusters(any_weight(), 3), clusters(any_weight(), 20)],
        noise in vec(-30..30_i64, 1..50),
        behind in 0..12_usize,
    ) {
        shake(&mut loads, &noise);
        loads.is_behind.iter_mut().enumerate().for_each(|(worker, is_behind)| *is_behind = worker == behind);
        let after = placed(loads.clone());
        prop_assert_eq!(BTreeSet::from_iter(after.owners()), (0..loads.worker_of_task.len()).collect());
        for (before, after) in loads.spreads(&loads.owners()).iter().zip(after.spreads(&after.owners())) {
            prop_assert!(after.busiest <= before.busiest);
        }
        prop_assert_eq!(place(&after, UNIT), after.owners());
    }

    #[test]
    fn noise_moves_nothing_once_the_load_is_placed(loads in clusters(any_weight(), 20), noise in vec(-10..=10_i64, 101)) {
        let mut loads = placed(loads);
        shake(&mut loads, &noise);
        prop_assert_eq!(place(&loads, UNIT), loads.owners());
    }

    #[test]
    fn partitions_of_up_to_a_fifth_of_the_mean_end_within_a_quarter_of_it(loads in clusters(0..10_i64, 60)) {
        prop_assume!(Spread::of(&loads.of_workers(&loads.owners())).mean >= 45 * UNIT);
        prop_assert!(is_within(25, &loads, &place(&loads, UNIT)));
    }

    #[test]
    fn equal_partitions_take_the_fewest_moves_and_idle_ones_stay(counts in vec(0..8_usize, 2..6)) {
        let workers = Vec::from_iter(counts.iter().map(|&count| &[1; 8][..count]));
        let (moves, after) = outcome(&steady(&workers));
        let surplus = counts.iter().zip(&after).map(|(&before, &after)| before.saturating_sub(after as usize));
        prop_assert_eq!(moves, surplus.sum::<usize>());
        prop_assert!(moves == 0 || after.iter().max().unwrap() - after.iter().min().unwrap() <= 1, "{after:?}");
    }

    #[test]
    fn unequal_partitions_take_no_more_moves_than_the_best_placement(
        heavy in vec(1..40_i64, 2..6),
        light in vec(1..20_i64, 0..3),
    ) {
        let (second, third) = light.split_at(light.len() / 2);
        let loads = steady(&[&heavy, second, third]);
        if let Some(fewest) = fewest_moves(10, &loads) {
            let owners = place(&loads, UNIT);
            prop_assert!(moves(&loads, &owners) <= fewest, "{heavy:?} {light:?}: {:?} and not {fewest}", outcome(&loads));
        }
    }
}
