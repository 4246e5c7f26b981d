//! Runs the shipped reader, writer, recovery logic and translation against model brokers, under seeded faults and
//! in virtual time. Every run fails if a record is lost or a group skips one, and a failure names its seed.
//! `TAIN_SEEDS=17..18` repeats one seed, and a wider range searches further.

mod clusters;
mod connections;
mod dice;
mod equal_offsets;
mod groups;
mod judge;
mod log;
mod owner;
mod services;
mod source;
mod target;
mod world;

use self::services::Mode;
use self::world::{Fault, World};

const MODES: [Mode; 2] = [Mode::Idempotent, Mode::ExactlyOnce];

fn seeds() -> impl Iterator<Item = u64> {
    let text = std::env::var("TAIN_SEEDS").unwrap_or_else(|_| "0..6".to_owned());
    let (first, end) = text.split_once("..").expect("TAIN_SEEDS is a range such as 0..1000");
    first.parse().unwrap()..end.parse().unwrap()
}

fn world(seed: u64, mode: Mode, faults: &'static [Fault]) -> World {
    // Shown only when the test fails, where the last one is the culprit.
    println!("seed {seed}, {mode:?}");
    World::new(seed, mode, faults)
}

/// Runs a world, and fails also if it repeats a record that the guarantees do not excuse.
fn simulate(seed: u64, mode: Mode, faults: &'static [Fault]) -> World {
    let mut world = world(seed, mode, faults);
    world.run();
    assert_eq!(world.repeats(), []);
    world.check_exact_groups();
    world
}

fn search(faults: &'static [Fault]) {
    for seed in seeds() {
        MODES.into_iter().for_each(|mode| _ = simulate(seed, mode, faults));
    }
}

#[test]
fn faults_and_crashes_lose_nothing_and_repeat_nothing() {
    for seed in seeds() {
        for mode in MODES {
            let world = simulate(seed, mode, &[]);
            assert!(world.check_exact_groups() > 0, "no group is placed exactly");
            world.assert_identical();
        }
    }
}

#[test]
fn compaction_of_the_source_loses_nothing_that_is_left_and_repeats_nothing() {
    seeds().for_each(|seed| _ = simulate(seed, Mode::Idempotent, &[Fault::Compaction]));
}

#[test]
fn a_broker_that_forgets_producers_may_repeat_records_but_ends_with_all_in_order() {
    seeds().for_each(|seed| _ = simulate(seed, Mode::Idempotent, &[Fault::Forgetting]));
}

#[test]
fn a_former_owner_repeats_records_only_by_a_late_write_and_never_under_exactly_once() {
    for seed in seeds() {
        simulate(seed, Mode::Idempotent, &[Fault::Handover]);
        simulate(seed, Mode::ExactlyOnce, &[Fault::Handover]).assert_identical();
    }
}

#[test]
fn a_source_that_loses_its_tail_makes_no_group_skip_a_record() {
    search(&[Fault::Truncation]);
}

#[test]
fn seeks_and_retention_lose_only_what_was_ordered_or_reported() {
    search(&[Fault::Seek, Fault::Retention]);
}

#[test]
fn all_faults_together_lose_nothing_and_make_no_group_skip_a_record() {
    search(&[Fault::Handover, Fault::Truncation, Fault::Seek, Fault::Retention]);
}

#[test]
fn under_equal_offsets_every_record_keeps_its_own() {
    let faults: [&[_]; 4] = [&[], &[Fault::Compaction], &[Fault::Handover], &[Fault::Seek, Fault::Retention]];
    for (seed, faults) in seeds().flat_map(|seed| faults.map(|faults| (seed, faults))) {
        simulate(seed, Mode::EqualOffsets, faults).assert_equal_offsets();
    }
}

#[test]
fn without_the_compare_step_a_crash_repeats_records() {
    let repeats = |seed| {
        let mut world = world(seed, Mode::Uncompared, &[]);
        world.run();
        !world.repeats().is_empty()
    };
    assert!((0..12).any(repeats));
}

#[test]
fn a_write_that_shows_a_truncated_target_rewinds_even_though_its_transaction_aborts() {
    for seed in seeds() {
        let [mut plain, mut transactional] = MODES.map(|mode| world(seed, mode, &[]));
        plain.run_past_a_truncated_target();
        transactional.run_past_a_truncated_target();
        transactional.assert_identical();
    }
}

#[test]
fn a_backlog_that_has_to_be_merged_is_fetched_only_once() {
    for seed in seeds() {
        let mut world = world(seed, Mode::Idempotent, &[]);
        let served = world.run_through_a_backlog();
        world.assert_identical();
        // The first answers are fetched again if the target's size limit has to be learned.
        assert!(served[served.len() / 2..].is_sorted_by(|a, b| a < b), "{served:?}");
    }
}
