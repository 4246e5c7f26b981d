//! Deals partitions or groups out to tasks, evenly, and leaving each where it is when it can.

use std::borrow::Borrow;
use std::collections::BTreeSet;

use tain_connector::{ConnectorContext, Props};
use tain_kafka::TopicPartition;
use tokio::sync::watch;

use super::formats::{self, ASSIGNED_GROUPS, ASSIGNED_PARTITIONS, RATE_SHARE, TASK_COUNT, TASK_INDEX};

/// What a task is given a list of.
pub trait Work: Ord + Clone {
    const KEY: &'static str;
    /// A list that cannot be read counts as empty, since it is about to be replaced.
    fn listed_in(task: &Props) -> Vec<Self>;
    fn print(share: &BTreeSet<Self>) -> String;
}

impl Work for TopicPartition {
    const KEY: &'static str = ASSIGNED_PARTITIONS;

    fn listed_in(task: &Props) -> Vec<Self> {
        formats::assigned_partitions(task).unwrap_or_default()
    }

    fn print(share: &BTreeSet<Self>) -> String {
        formats::print_partitions(share)
    }
}

impl Work for String {
    const KEY: &'static str = ASSIGNED_GROUPS;

    fn listed_in(task: &Props) -> Vec<Self> {
        formats::assigned_groups(task)
    }

    fn print(share: &BTreeSet<Self>) -> String {
        formats::print_groups(share)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Dealing {
    /// Tells each task how many there are.
    pub with_count: bool,
    /// The connector also edits `context.tasks` to follow the load, so shares of unlike size are meant.
    pub by_load: bool,
}

/// Keeps the connector's tasks in step with `work` and with the number allowed. `None` is work not yet known.
pub async fn keep_dealt<T: Work>(
    mut work: watch::Receiver<Option<impl Borrow<BTreeSet<T>>>>,
    context: &ConnectorContext,
    dealing: Dealing,
) {
    let mut max_tasks = context.max_tasks.clone();
    loop {
        if let Some(work) = &*work.borrow_and_update() {
            context.tasks.send_if_modified(|tasks| {
                let previous = tasks.as_deref().unwrap_or(&context.previous_tasks);
                let dealt = Some(dealing.tasks(work.borrow(), previous, *max_tasks.borrow_and_update()));
                std::mem::replace(tasks, dealt) != *tasks
            });
        }
        tokio::select! {
            Ok(()) = work.changed() => {}
            Ok(()) = max_tasks.changed() => {}
            else => return,
        }
    }
}

impl Dealing {
    fn tasks<T: Work>(self, work: &BTreeSet<T>, previous: &[Props], max_tasks: usize) -> Vec<Props> {
        let shares: Vec<_> = previous.iter().map(|task| T::listed_in(task).into_iter().collect()).collect();
        let shares = deal(work, &shares, max_tasks, self.by_load);
        let keeps_rate_shares = self.with_count && self.by_load && shares.len() == previous.len();
        let task = |(index, share): (usize, &BTreeSet<T>)| {
            let rate_share = keeps_rate_shares.then(|| previous[index].get(RATE_SHARE).cloned()).flatten();
            let keys = [
                (T::KEY, Some(T::print(share))),
                (TASK_INDEX, Some(index.to_string())),
                (TASK_COUNT, self.with_count.then(|| shares.len().to_string())),
                (RATE_SHARE, rate_share),
            ];
            keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
        };
        shares.iter().enumerate().map(task).collect()
    }
}

/// One share per task. Work moves only when the number of tasks changes or the shares have grown lopsided, which
/// `by_load` means only that one is empty.
fn deal<T: Ord + Clone>(
    work: &BTreeSet<T>,
    previous: &[BTreeSet<T>],
    max_tasks: usize,
    by_load: bool,
) -> Vec<BTreeSet<T>> {
    let mut free = work.clone();
    let mut shares = vec![BTreeSet::new(); max_tasks.max(1).min(work.len())];
    for (share, before) in shares.iter_mut().zip(previous) {
        share.extend(before.iter().filter_map(|item| free.take(item)));
    }
    let kept = shares.clone();
    give_to_lightest(&mut shares, free.clone());
    if shares.len() != previous.len() || (!by_load && is_lopsided(&shares)) {
        shares = kept;
        free.extend(shed_excess(&mut shares, work.len()));
        give_to_lightest(&mut shares, free);
    }
    while let Some(empty) = shares.iter().position(BTreeSet::is_empty) {
        let spare = shares.iter_mut().max_by_key(|share| share.len()).and_then(BTreeSet::pop_last);
        shares[empty].extend(spare);
    }
    shares
}

/// Items come in order, so the partitions of one topic go round the tasks.
fn give_to_lightest<T: Ord>(shares: &mut [BTreeSet<T>], items: BTreeSet<T>) {
    for item in items {
        if let Some(lightest) = shares.iter_mut().min_by_key(|share| share.len()) {
            lightest.insert(item);
        }
    }
}

fn is_lopsided<T>(shares: &[BTreeSet<T>]) -> bool {
    let sizes = || shares.iter().map(BTreeSet::len);
    sizes().max() > sizes().min().map(|lightest| 2 * lightest)
}

/// Cuts each share down to its even part of `total`, taking items at even steps so that every topic gives some.
fn shed_excess<T: Ord>(shares: &mut [BTreeSet<T>], total: usize) -> Vec<T> {
    let tasks = shares.len();
    let mut heaviest_first: Vec<_> = shares.iter_mut().collect();
    heaviest_first.sort_by_key(|share| std::cmp::Reverse(share.len()));
    let mut shed = Vec::new();
    for (rank, share) in heaviest_first.into_iter().enumerate() {
        let (size, quota) = (share.len(), total / tasks + usize::from(rank < total % tasks));
        for (place, item) in std::mem::take(share).into_iter().enumerate() {
            if place * quota % size < quota {
                share.insert(item);
            } else {
                shed.push(item);
            }
        }
    }
    shed
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;
    use crate::flow::tests::props;

    fn deal(work: &BTreeSet<u8>, previous: &[BTreeSet<u8>], max_tasks: usize) -> Vec<BTreeSet<u8>> {
        super::deal(work, previous, max_tasks, false)
    }

    fn moved(before: &[BTreeSet<u8>], after: &[BTreeSet<u8>]) -> usize {
        let owner = |shares: &[BTreeSet<u8>], item| shares.iter().position(|share| share.contains(item));
        after
            .iter()
            .flatten()
            .filter(|item| owner(before, item).is_some_and(|was| owner(after, item) != Some(was)))
            .count()
    }

    #[test]
    fn a_second_task_takes_half_of_every_topic() {
        let work = (0..8).collect();
        let shares = deal(&work, &deal(&work, &[], 1), 2);
        assert_eq!(shares, [BTreeSet::from([0, 2, 4, 6]), BTreeSet::from([1, 3, 5, 7])]);
    }

    #[test]
    fn shares_of_the_rate_limit_last_while_the_tasks_do() {
        let stored = [("t-0", "900000"), ("t-1", "100000")];
        let stored = stored.map(|(list, share)| props(&[(ASSIGNED_PARTITIONS, list), (RATE_SHARE, share)]));
        let work = (0..5).map(|partition| TopicPartition::new("t", partition)).collect();
        let kept = |by_load, max_tasks| {
            let tasks = Dealing { with_count: true, by_load }.tasks(&work, &stored, max_tasks);
            Vec::from_iter(tasks.iter().filter_map(|task| task.get(RATE_SHARE).cloned()))
        };
        assert_eq!(kept(true, 2), ["900000", "100000"]);
        assert!(kept(true, 3).is_empty() && kept(false, 2).is_empty());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn shares_that_follow_the_load_give_up_only_what_fills_an_empty_one(
            sizes in vec(1..30_u8, 1..6),
            new in btree_set(200..220_u8, 0..4),
            gone in btree_set(0..30_u8, 0..20),
        ) {
            let mut items = 0..;
            let before = Vec::from_iter(sizes.iter().map(|size| items.by_ref().take((*size).into()).collect::<BTreeSet<u8>>()));
            let work = &(&before.iter().flatten().copied().collect::<BTreeSet<_>>() | &new) - &gone;
            prop_assume!(work.len() >= before.len());
            let after = super::deal(&work, &before, before.len(), true);
            let emptied = before.iter().filter(|share| share.is_subset(&gone)).count();
            prop_assert_eq!(moved(&before, &after), emptied.saturating_sub(new.len()));
            prop_assert_eq!(after.iter().map(BTreeSet::len).sum::<usize>(), work.len());
            prop_assert!(after.iter().all(|share| !share.is_empty()));
        }

        #[test]
        fn each_item_has_one_task_and_a_deal_is_stable(
            work in btree_set(0..60_u8, 0..40),
            previous in vec(btree_set(0..60_u8, 0..20), 0..6),
            max_tasks in 1..8_usize,
        ) {
            let shares = deal(&work, &previous, max_tasks);
            let mut dealt: Vec<_> = shares.iter().flatten().collect();
            dealt.sort();
            prop_assert_eq!(dealt, work.iter().collect::<Vec<_>>());
            prop_assert_eq!(shares.len(), max_tasks.min(work.len()));
            prop_assert!(!is_lopsided(&shares));
            prop_assert_eq!(&deal(&work, &shares, max_tasks), &shares);
        }

        #[test]
        fn new_work_moves_nothing(work in btree_set(0..60_u8, 8..30), new in btree_set(0..90_u8, 0..30), tasks in 1..8_usize) {
            let before = deal(&work, &[], tasks);
            prop_assert_eq!(moved(&before, &deal(&(&work | &new), &before, tasks)), 0);
        }

        #[test]
        fn work_that_ends_moves_nothing_while_the_rest_is_fairly_even(
            work in btree_set(0..90_u8, 30..60),
            gone in btree_set(0..90_u8, 0..4),
            tasks in 1..5_usize,
        ) {
            let before = deal(&work, &[], tasks);
            prop_assert_eq!(moved(&before, &deal(&(&work - &gone), &before, tasks)), 0);
        }

        #[test]
        fn more_tasks_level_the_shares_and_only_the_new_ones_gain(
            work in btree_set(0..90_u8, 12..60),
            tasks in 1..6_usize,
            more in 1..6_usize,
        ) {
            let before = deal(&work, &[], tasks);
            let after = deal(&work, &before, tasks + more);
            prop_assert_eq!(moved(&before, &after), after[tasks..].iter().map(BTreeSet::len).sum::<usize>());
            prop_assert!(after.iter().all(|share| share.len().abs_diff(work.len() / after.len()) <= 1));
        }
    }
}
