//! Writes through the REST API while the leader changes.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use serde_json::{Value, json};

use super::*;

fn config(serial: usize) -> Value {
    json!({
        "connector.class": "org.apache.kafka.connect.mirror.MirrorHeartbeatConnector",
        "source.cluster.alias": format!("source-{serial}"),
        "target.cluster.bootstrap.servers": shared::b().bootstrap(),
        "emit.heartbeats.enabled": "false",
    })
}

/// Repeats a request while it gets the 409 of a change of leader. `done_already` is the status by
/// which a repeat says that an earlier try took effect.
fn insist(request: impl Fn() -> Reply, success: u16, done_already: u16) {
    let mut repeated = false;
    wait_until("a write to be taken", || {
        let reply = request();
        if reply.status == 409 && !reply.text.contains("already exists") {
            repeated = true;
            return false;
        }
        assert!(reply.status == success || (repeated && reply.status == done_already), "{reply:?}");
        true
    });
}

/// Creates one connector after another, edits it, and deletes all but the last three.
fn write(http: &Http, stored: &AtomicUsize, done: &AtomicBool) {
    while !done.load(Ordering::Relaxed) {
        let serial = stored.load(Ordering::Relaxed) + 1;
        insist(|| http.post("/connectors", &json!({ "name": format!("c{serial}"), "config": config(0) })), 201, 409);
        insist(|| http.put(&format!("/connectors/c{serial}/config"), &config(serial)), 200, 200);
        if serial > 3 {
            insist(|| http.delete(&format!("/connectors/c{}", serial - 3)), 204, 404);
        }
        stored.store(serial, Ordering::Relaxed);
    }
}

#[test]
fn a_post_put_or_delete_during_a_change_of_leader_succeeds_or_gets_a_409() {
    let settings = worker_settings(shared::b());
    let mut workers = Vec::from_iter((0..3).map(|_| Tain.worker_with(&settings, |_| {})));
    let stored = AtomicUsize::new(0);
    for signal in [Signal::TERM, Signal::KILL] {
        let view = agree(&workers, |_| true);
        by_rank(&mut workers, &view);
        let (http, done) = (workers[1].http(), AtomicBool::new(false));
        thread::scope(|scope| {
            let writer = scope.spawn(|| write(&http, &stored, &done));
            let wait_for_writes = || {
                let enough = stored.load(Ordering::Relaxed) + 3;
                wait_until("more writes", || stored.load(Ordering::Relaxed) >= enough || writer.is_finished());
            };
            wait_for_writes();
            workers[0].signal(signal);
            workers[0].wait();
            wait_for_writes();
            done.store(true, Ordering::Relaxed);
        });
        workers[0].start_again();
    }

    let last = stored.into_inner();
    for (worker, serial) in workers.iter().flat_map(|worker| (last - 2..=last).map(move |serial| (worker, serial))) {
        let alias =
            || Some(worker.http().poll(&format!("/connectors/c{serial}/config"))?["source.cluster.alias"].clone());
        wait_for_eq(
            "every worker to know the last writes",
            Some(config(serial)["source.cluster.alias"].clone()),
            alias,
        );
    }
    agree(&workers, |view| view.members.iter().all(|member| member.connectors.len() == 1));
}
