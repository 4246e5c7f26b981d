//! Runs the shipped rules on virtual time, under faults drawn from a seed.
//!
//! After every event no job may have two live leases, and a later lease must outrank an earlier
//! one. Once the faults have stopped, every job must come to have exactly one.
//! `TAIN_SEEDS=17..18` repeats one seed, and a wider range searches further.

mod faults;
mod raft;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use self::world::World;
use crate::cluster::Job;

const TIMEOUT: Duration = Duration::from_secs(4);

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TAIN_SEEDS") else { return 0..40 };
    let (first, end) = text.split_once("..").expect("TAIN_SEEDS is a range such as 0..1000");
    first.parse().unwrap()..end.parse().unwrap()
}

fn jobs(tasks: u32) -> BTreeSet<Job> {
    (0..tasks).map(|index| Job::Task("c".into(), index)).chain([Job::Connector("c".into())]).collect()
}

/// A settled cluster on a quick network.
fn cluster(seed: u64, workers: usize) -> World {
    let mut world = World::new(seed, jobs(6));
    for worker in 0..workers {
        world.start(worker);
    }
    world.settle(TIMEOUT);
    world
}

#[test]
fn no_job_ever_has_two_leases_and_each_ends_with_one() {
    for seed in seeds() {
        let mut world = cluster(seed, 1 + seed as usize % 5);
        for _ in 0..25 {
            world.inject_fault();
            let pause = world.random_span(TIMEOUT * 2);
            world.run_for(pause);
        }
        world.heal();
        world.settle(TIMEOUT * 10);
    }
}

#[test]
fn a_first_start_and_a_start_after_a_clean_stop_do_not_wait() {
    let mut world = World::new(0, jobs(2));
    for worker in 0..2 {
        world.start(worker);
        world.settle(TIMEOUT / 8);
        world.terminate(worker);
        world.run_for(TIMEOUT / 8);
    }
}

#[test]
fn recovery_meets_its_targets_whichever_worker_goes() {
    for victim in 0..3 {
        let mut world = cluster(0, 3);
        world.terminate(victim);
        world.settle(Duration::from_secs(2));

        let mut world = cluster(0, 3);
        world.crash(victim);
        world.settle(Duration::from_secs(8));

        let mut world = cluster(0, 3);
        world.crash(victim);
        world.crash((victim + 1) % 3);
        world.settle(Duration::from_secs(15));
    }
}

#[test]
fn workers_that_stop_together_close_the_generation() {
    for seed in 0..10 {
        let mut world = cluster(seed, 5);
        (0..5).for_each(|worker| world.terminate(worker));
        world.run_for(TIMEOUT / 2);
        world.start(5);
        world.settle(TIMEOUT / 8);
    }
}

#[test]
fn a_members_topic_that_is_down_moves_nothing() {
    let mut world = cluster(0, 3);
    let starts = world.job_starts;
    world.faults.no_kafka.extend(0..3);
    world.run_for(TIMEOUT * 10);
    world.heal();
    world.settle(TIMEOUT);
    world.run_for(TIMEOUT * 3);
    assert_eq!(world.job_starts, starts);
}

#[test]
fn a_members_topic_that_is_denied_does_not_even_pause_a_job() {
    let mut world = cluster(0, 3);
    world.faults.denied_until = Some(world.now + TIMEOUT * 5);
    for _ in 0..100 {
        world.run_for(TIMEOUT / 10);
        world.settle(Duration::ZERO);
    }
}

#[test]
fn a_worker_that_loses_its_peers_or_kafka_loses_its_jobs() {
    for victim in 0..3 {
        let mut world = cluster(0, 3);
        world.isolate(victim);
        world.run_for(TIMEOUT * 4);
        assert_eq!(world.leases_by_worker().get(&victim), None);
        assert_eq!(world.leases_by_worker().values().sum::<usize>(), 7);

        let mut world = cluster(0, 3);
        world.faults.no_kafka.insert(victim);
        world.run_for(TIMEOUT * 4);
        assert_eq!(world.leases_by_worker().get(&victim), None);
        assert_eq!(world.leases_by_worker().values().sum::<usize>(), 7);
    }
}

#[test]
fn a_rebalance_delay_keeps_a_dead_workers_jobs_until_a_worker_joins() {
    let mut world = World::new(0, jobs(5));
    world.settings.rebalance_delay = TIMEOUT * 100;
    (0..3).for_each(|worker| world.start(worker));
    world.settle(TIMEOUT);
    world.crash(0);
    world.run_for(TIMEOUT * 10);
    assert_eq!(world.leases_by_worker().values().sum::<usize>(), 4);
    world.start(3);
    world.settle(TIMEOUT);
}
