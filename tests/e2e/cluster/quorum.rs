//! A quorum that outlives the loss of one worker, with its pre-votes and snapshots as they pass over HTTP.

use super::gate::Gate;
use super::*;

fn behind_a_gate(busy: &Busy) -> (Worker, Gate) {
    let port = free_port();
    let gate = Gate::to_port(port);
    // Long enough that a busy machine does not cost the quorum its generation.
    let settings = (busy.flow.settings())
        .with(busy.flow.target_key("session.timeout.ms"), 10_000)
        .with("listeners", format!("http://127.0.0.1:{port}"))
        .with("rest.advertised.port", gate.port);
    (Tain.mirror(&settings), gate)
}

#[test]
fn a_quorum_outlives_a_worker_that_is_cut_off_and_takes_in_one_that_is_not_ready() {
    let busy = Busy::start();
    let mut all = Vec::from_iter((0..3).map(|_| behind_a_gate(&busy)));
    let before = busy.shared_by(all.iter().map(|(worker, _)| worker));
    all.sort_by_cached_key(|(worker, _)| View::of(worker).ok().map(|own| own.worker_id) != before.leader);
    let ((victim, victims_gate), quorum) = all.split_last().unwrap();

    // It hears no leader but can still call out, and so would depose one if it raised its term.
    let pre_votes = || quorum.iter().map(|(_, gate)| gate.answered("pre-vote")).sum::<usize>();
    let enough = pre_votes() + 6;
    victims_gate.refuse(&["POST"]);
    wait_until("three rounds of pre-votes", || pre_votes() >= enough);

    let id = View::of(victim).unwrap().worker_id;
    let sender = format!("tain-sender: {id}");
    quorum.iter().for_each(|(_, gate)| gate.refuse(&["/peer/heartbeat", &sender]));
    wait_for_standby(victim, "cannot reach the leader");
    busy.shared_by(quorum.iter().map(|(worker, _)| worker));

    all.iter().for_each(|(_, gate)| gate.open());
    busy.shared_by(all.iter().map(|(worker, _)| worker));

    // By now the start of Raft's log is gone. The newcomer gets no job while it cannot store its file.
    all.iter().for_each(|(_, gate)| gate.refuse(&["/peer/message"]));
    all.push(behind_a_gate(&busy));
    let (newcomer, its_gate) = &all[3];
    wait_until("the newcomer to take a snapshot", || its_gate.answered("snapshot") > 0);
    let view = wait_for("a note on the newcomer", || {
        View::of(newcomer).ok().filter(|view| view.notes.iter().any(|note| note.contains("it is not ready")))
    });
    let idle = view.members.iter().find(|member| member.worker_id == view.worker_id).unwrap();
    assert!(idle.tasks.is_empty() && idle.connectors.is_empty(), "{view:#?}");

    all.iter().for_each(|(_, gate)| gate.open());
    let after = busy.shared_by(all.iter().map(|(worker, _)| worker));
    assert_eq!(after.generation, before.generation);
    busy.assert_nothing_lost_or_reordered();
}
