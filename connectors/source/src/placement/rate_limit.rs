//! Divides `tain.rate.limit.bytes` among the tasks: equally, until one needs what another leaves unused.

use std::num::NonZero;

use tain_connector::Props;
use tain_mirror::flow::formats::{RATE_SHARE, TASK_COUNT};

/// What the tasks' [`RATE_SHARE`]s add up to.
const WHOLE: u128 = 1_000_000;

/// The bytes per second that the task with this config may copy.
pub fn of_task(limit: u64, task: &Props) -> u64 {
    match task.get(RATE_SHARE).and_then(|share| share.parse::<u128>().ok()) {
        Some(share) => (u128::from(limit) * share.min(WHOLE) / WHOLE) as u64,
        None => limit / task.get(TASK_COUNT).and_then(|count| count.parse().ok()).unwrap_or(NonZero::<u64>::MIN),
    }
}

/// `used` has each task's bytes per second. Says whether it has changed `tasks`.
pub(super) fn follow_demand(limit: u64, tasks: &mut [Props], used: &[u64]) -> bool {
    let allowed = Vec::from_iter(tasks.iter().map(|task| of_task(limit, task)));
    let equal = limit / tasks.len() as u64;
    let is_held_back = |task: usize| used[task] > allowed[task] - allowed[task] / 5;
    if !(0..tasks.len()).any(is_held_back) {
        let equal_parts_do = used.iter().all(|used| *used <= equal / 2);
        return equal_parts_do && tasks.iter_mut().filter_map(|task| task.remove(RATE_SHARE)).count() > 0;
    }
    // The others keep room to grow, since they cannot get more for an interval.
    let demand = |task| if is_held_back(task) { limit } else { used[task].saturating_mul(2).max(equal / 4) };
    let parts = divide(limit, &Vec::from_iter((0..tasks.len()).map(demand)));
    let gains = |task: usize| is_held_back(task) && parts[task] > allowed[task] + allowed[task] / 5;
    if !(0..tasks.len()).any(gains) {
        return false;
    }
    for (task, part) in tasks.iter_mut().zip(parts) {
        task.insert(RATE_SHARE.to_owned(), (u128::from(part) * WHOLE / u128::from(limit)).to_string());
    }
    true
}

/// Max-min fair: small demands are met, and the large ones get equal parts of the rest.
fn divide(mut rest: u64, demands: &[u64]) -> Vec<u64> {
    let (mut order, mut parts) = (Vec::from_iter(0..demands.len()), vec![0; demands.len()]);
    order.sort_by_key(|&task| demands[task]);
    for (served, task) in order.into_iter().enumerate() {
        parts[task] = demands[task].min(rest / (demands.len() - served) as u64);
        rest -= parts[task];
    }
    parts
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const LIMIT: u64 = 1_000_000;

    fn tasks(count: usize) -> Vec<Props> {
        vec![Props::from([(TASK_COUNT.to_owned(), count.to_string())]); count]
    }

    fn allowed(tasks: &[Props]) -> Vec<u64> {
        tasks.iter().map(|task| of_task(LIMIT, task)).collect()
    }

    /// One interval, in which each task copies what it wants or may.
    fn interval(tasks: &mut [Props], wanted: &[u64]) -> bool {
        let used = Vec::from_iter(allowed(tasks).iter().zip(wanted).map(|(allowed, wanted)| *allowed.min(wanted)));
        follow_demand(LIMIT, tasks, &used)
    }

    #[test]
    fn a_backlog_borrows_what_the_others_leave_and_gives_it_back() {
        let mut tasks = tasks(4);
        assert!(!interval(&mut tasks, &[100_000, 0, 0, 0]));
        assert!(interval(&mut tasks, &[u64::MAX, 50_000, 0, 0]));
        assert_eq!(allowed(&tasks), [775_000, 100_000, 62_500, 62_500]);
        assert!(interval(&mut tasks, &[u64::MAX, 50_000, u64::MAX, 0]));
        assert_eq!(allowed(&tasks), [418_750, 100_000, 418_750, 62_500]);
        assert!(interval(&mut tasks, &[0, 50_000, 0, 0]));
        assert_eq!(allowed(&tasks), [250_000; 4]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_steady_demand_settles_within_the_limit(wanted in vec(prop_oneof![0..50_000_u64, 0..LIMIT], 2..8)) {
            let mut tasks = tasks(wanted.len());
            let changes = (0..10).filter(|_| interval(&mut tasks, &wanted)).count();
            prop_assert!(changes <= 3, "{changes} changes");
            prop_assert!(allowed(&tasks).iter().sum::<u64>() <= LIMIT);
            for (allowed, wanted) in allowed(&tasks).into_iter().zip(&wanted) {
                prop_assert!(allowed >= (LIMIT / tasks.len() as u64).min(*wanted));
            }
        }
    }
}
