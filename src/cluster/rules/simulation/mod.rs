//! Runs the shipped rules on virtual time, under faults drawn from a seed.
//!
//! After every event no job may have two live leases, and no lease may be outranked by an earlier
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
fn an_outage_of_the_members_topic_within_the_grace_does_not_even_pause_a_job() {
    for workers in 1..=5 {
        let mut world = cluster(0, workers);
        world.run_for(TIMEOUT);
        let starts = world.job_starts;
        world.faults.no_kafka.extend(0..workers);
        for step in 0..80 {
            if step == 30 {
                world.faults.no_kafka.clear();
            }
            world.run_for(TIMEOUT / 10);
            world.settle(Duration::ZERO);
        }
        assert_eq!(world.job_starts, starts);
    }
}

#[test]
fn a_stranger_takes_over_from_workers_that_lost_the_topic_only_when_their_grace_is_over() {
    let mut world = cluster(0, 3);
    world.run_for(TIMEOUT);
    world.faults.no_kafka.extend(0..3);
    world.isolate(3);
    world.start(3);
    world.run_for(TIMEOUT * 3);
    assert_eq!(world.leases_by_worker().into_keys().collect::<Vec<_>>(), [0, 1, 2]);
    world.run_for(TIMEOUT * 2);
    assert_eq!(world.leases_by_worker(), [(3, 7)].into());
}

#[test]
fn a_worker_that_waits_out_the_grace_says_so() {
    let mut world = cluster(0, 1);
    world.wipe(0);
    world.start(1);
    world.run_for(TIMEOUT * 2);
    let reason = world.views()[&1].standby.clone().unwrap();
    assert!(reason.contains("tain.members.grace.ms"), "{reason}");
    world.settle(TIMEOUT * 3);
}

#[test]
fn a_worker_at_a_dead_members_address_does_not_wait_out_the_grace() {
    let mut world = cluster(0, 3);
    (0..3).for_each(|worker| world.wipe(worker));
    world.start(1);
    world.settle(TIMEOUT * 3 / 2);
}

#[test]
fn a_members_topic_that_loses_its_log_heals() {
    for kept_share in [0.0, 0.1, 0.5, 0.9] {
        let mut world = cluster(0, 3);
        (0..2).for_each(|worker| world.wipe(worker));
        world.settle(TIMEOUT * 3);
        (0..2).for_each(|worker| world.start(worker));
        world.run_for(TIMEOUT);
        world.lose_log(kept_share);
        world.run_for(TIMEOUT);
        world.settle(TIMEOUT * 6);
    }
}

#[test]
fn a_look_at_a_deposed_brokers_log_founds_no_generation_twice() {
    for shown_share in [0.05, 0.2, 0.4] {
        let mut world = cluster(0, 3);
        world.run_for(TIMEOUT * 4);
        (0..3).for_each(|worker| world.wipe(worker));
        (0..3).for_each(|worker| world.start(worker));
        world.settle(TIMEOUT * 3);
        (0..3).for_each(|worker| world.show_stale_log(worker, shown_share));
        world.run_for(TIMEOUT);
        world.settle(TIMEOUT * 6);
    }
}

#[test]
fn a_slow_kafka_delays_a_claim_and_says_so_but_does_not_prevent_it() {
    let mut world = cluster(0, 1);
    world.faults.kafka_delay = TIMEOUT / 6;
    world.wipe(0);
    world.start(0);
    world.run_for(TIMEOUT);
    let reason = world.views()[&0].standby.clone().unwrap();
    assert!(reason.contains("ms to come back from the members topic"), "{reason}");
    world.settle(TIMEOUT * 5);
}

#[test]
fn a_worker_that_is_not_ready_is_left_no_job() {
    for (victim, restarts) in [(0, true), (1, true), (2, true), (3, false)] {
        for knows_of_java in [true, false] {
            let mut world = cluster(0, 3);
            let unready = if knows_of_java { &mut world.faults.unprepared } else { &mut world.faults.java_unknown };
            unready.insert(victim);
            if restarts {
                world.crash(victim);
            }
            world.start(victim);
            world.run_for(TIMEOUT * 3);
            assert_eq!(world.leases_by_worker().get(&victim), None);
            assert_eq!(world.leases_by_worker().values().sum::<usize>(), 7);
            assert_eq!(world.views()[&((victim + 1) % 3)].notes.len(), 1);
            world.heal();
            world.settle(TIMEOUT);
        }
    }
}

#[test]
fn a_worker_that_cannot_rule_java_out_does_not_keep_the_lead() {
    for (workers, victim) in [(2, 0), (3, 0), (3, 1), (3, 2)] {
        let mut world = cluster(0, workers);
        world.faults.java_unknown.insert(victim);
        world.crash(victim);
        world.start(victim);
        world.run_for(TIMEOUT * 2);
        if victim != 0 {
            world.crash(0);
        }
        world.run_for(TIMEOUT * 4);
        assert!(world.views().values().any(|view| view.leading), "{victim} of {workers}");
    }
}

#[test]
fn java_in_the_group_ends_every_lease_until_it_has_gone() {
    let mut world = cluster(0, 3);
    world.faults.java = true;
    world.run_for(TIMEOUT / 8);
    assert_eq!(world.leases_by_worker(), [].into());
    world.run_for(TIMEOUT * 3);
    world.faults.java = false;
    world.settle(TIMEOUT / 2);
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
