//! Workers that die or freeze.

use super::*;

#[test]
fn copying_goes_on_whichever_of_three_workers_are_killed() {
    let busy = Busy::start();
    let mut workers = busy.workers(3);
    // A follower, the leader, the leader with a follower, and both followers.
    for victims in [2..3, 0..1, 0..2, 1..3] {
        let view = busy.shared_by(&workers);
        by_rank(&mut workers, &view);
        let dead = Vec::from_iter(workers.drain(victims));
        dead.iter().for_each(|worker| worker.signal(Signal::KILL));
        busy.shared_by(&workers);
        for worker in dead {
            worker.wait();
            worker.start_again();
            workers.push(worker);
        }
    }
    busy.shared_by(&workers);
    busy.assert_copied_exactly();
}

#[test]
fn new_workers_with_empty_disks_take_over_from_dead_ones() {
    let busy = Busy::start();
    let old = busy.workers(3);
    let before = busy.shared_by(&old);
    old.iter().for_each(|worker| worker.kill());

    let new = busy.workers(3);
    assert!(busy.shared_by(&new).generation > before.generation);
    assert!(new.iter().any(|worker| worker.log().contains("tain.members.grace.ms")));
    busy.assert_copied_exactly();
}

#[test]
fn a_lone_worker_resumes_its_generation_from_its_disk() {
    // With so long a lease, only its own disk can bring it back in time.
    let worker = Tain.worker(&worker_settings(shared::b()).with("session.timeout.ms", 600_000));
    let before = agree([&worker], |_| true);
    worker.kill();
    worker.start_again();
    assert_eq!(agree([&worker], |_| true).generation, before.generation);
}

#[test]
fn a_frozen_leader_is_replaced_and_joins_again_when_it_thaws() {
    let busy = Busy::start();
    let mut workers = busy.workers(3);
    // First with a quorum left behind, and then as the only voter.
    while workers.len() > 1 {
        let view = busy.shared_by(&workers);
        by_rank(&mut workers, &view);
        workers[0].freeze();
        busy.shared_by(&workers[1..]);
        workers[0].thaw();
        busy.shared_by(&workers);
        assert_eq!(workers.pop().unwrap().terminate(), 0);
    }
    busy.assert_copied_exactly();
}
