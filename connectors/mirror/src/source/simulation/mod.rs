//! Runs the shipped reader, writer and recovery logic against model brokers, under seeded faults and
//! in virtual time. A failure names its seed.

mod brokers;
mod world;

use self::world::{Mode, World};

const SEEDS: u64 = 15;

fn simulate(mode: Mode) -> impl Iterator<Item = World> {
    (0..SEEDS).map(move |seed| {
        // Shown only when the test fails, where the last one is the culprit.
        println!("seed {seed}");
        let mut world = World::new(seed, mode);
        world.run();
        world
    })
}

#[test]
fn faults_and_crashes_lose_nothing_and_repeat_nothing() {
    simulate(Mode::Idempotent).for_each(|world| world.assert_exact());
}

#[test]
fn transactions_lose_nothing_and_repeat_nothing() {
    simulate(Mode::ExactlyOnce).for_each(|world| world.assert_exact());
}

#[test]
fn compaction_of_the_source_loses_nothing_that_is_left_and_repeats_nothing() {
    simulate(Mode::Compacted).for_each(|world| world.assert_each_copied_once());
}

#[test]
fn a_broker_that_forgets_producers_may_repeat_records_but_ends_with_all_in_order() {
    simulate(Mode::Forgetful).for_each(|world| world.assert_complete());
}

#[test]
fn without_the_compare_step_a_crash_repeats_records() {
    let repeating = simulate(Mode::Uncompared).filter(|world| {
        world.assert_complete();
        world.repeated() > 0
    });
    assert!(repeating.count() > 0);
}

#[test]
fn a_write_that_shows_a_truncated_target_rewinds_even_though_its_transaction_aborts() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let [mut plain, mut transactional] = [Mode::Idempotent, Mode::ExactlyOnce].map(|mode| World::new(seed, mode));
        plain.run_past_a_truncated_target();
        plain.assert_complete();
        transactional.run_past_a_truncated_target();
        transactional.assert_exact();
    }
}

#[test]
fn a_backlog_that_has_to_be_merged_is_fetched_only_once() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut world = World::new(seed, Mode::Idempotent);
        let served = world.run_through_a_backlog();
        world.assert_exact();
        // The first answers are fetched again if the target's size limit has to be learned.
        assert!(served[served.len() / 2..].is_sorted_by(|a, b| a < b), "{served:?}");
    }
}
