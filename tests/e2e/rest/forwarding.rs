//! Any worker of a cluster answers any call.

use std::slice;

use serde_json::json;

use super::{Mirror, assert_refused, leader, persist, wait_for_leader};
use crate::support::*;

#[test]
fn a_follower_forwards_writes_and_gathers_reports() {
    let mirror = Mirror::new();
    mirror.flow.topic("more", 3, &[]);
    let settings = mirror.worker_settings();
    let workers = [leader(&settings), Tain.worker(&settings), Tain.worker(&settings)];
    let all = workers.each_ref().map(Worker::http);
    let at = (wait_for_leader(&all) + 1) % 3;
    let follower = &all[at];
    let (name, connector) = ("a%2Fb-%3E", "/connectors/a%2Fb-%3E");

    let new = json!({"name": "a/b->", "config": mirror.config(json!({"tasks.max": 3}))});
    assert_refused(&follower.post("/connectors?forward=false", &new), 409, "rebalance");
    let created = persist(follower, "POST", "/connectors", Some(&new));
    assert_eq!(created.expect(201)["name"], "a/b->");
    assert_eq!(created.header("Location"), Some(&*(workers[at].url() + connector)));
    assert_refused(&persist(follower, "POST", "/connectors", Some(&new)), 409, "already exists");

    for http in &all {
        wait_for_states(http, name, &["RUNNING"; 4]);
        for route in ["restart", "tasks/0/restart", "tasks/1/restart", "tasks/2/restart"] {
            persist(http, "POST", &format!("{connector}/{route}"), None).expect(204);
        }
        persist(http, "POST", &format!("{connector}/restart?includeTasks=true&onlyFailed=true"), None).expect(202);
    }
    wait_for_eq("a report of each instance", json!([[null, 0, 1, 2], []]), || {
        let reports = follower.get(&format!("/tain/v1{connector}")).expect(200);
        let tasks: Vec<_> = reports["instances"].as_array().unwrap().iter().map(|report| &report["task"]).collect();
        json!([tasks, reports["unanswered"]])
    });

    persist(follower, "PUT", "/admin/loggers/tain_kafka?scope=cluster", Some(&json!({"level": "ERROR"}))).expect(204);
    for http in &all {
        wait_for_eq("the level", "ERROR", || http.get("/admin/loggers/tain_kafka").json()["level"].take());
    }
    wait_for_eq("an offset for the one partition with records", Some(1), || {
        follower.get(&format!("{connector}/offsets")).expect(200)["offsets"].as_array().map(Vec::len)
    });
    persist(follower, "PUT", &format!("{connector}/stop"), None).expect(204);
    wait_for_states(follower, name, &["STOPPED"]);
    // What GET gives can be sent back.
    let offsets = format!("{connector}/offsets");
    let saved = follower.get(&offsets).expect(200);
    persist(follower, "DELETE", &offsets, None).expect(200);
    assert_eq!(follower.get(&offsets).expect(200), json!({"offsets": []}));
    persist(follower, "PATCH", &offsets, Some(&saved)).expect(200);
    assert_eq!(follower.get(&offsets).expect(200), saved);
    persist(follower, "DELETE", connector, None).expect(204);
}

#[test]
fn a_write_to_a_frozen_leader_is_safe_to_retry() {
    let mirror = Mirror::new();
    let settings = mirror.worker_settings().with("session.timeout.ms", 10_000);
    let workers = [leader(&settings), Tain.worker(&settings)];
    let all = workers.each_ref().map(Worker::http);
    let leader = wait_for_leader(&all);
    let survivor = &all[1 - leader];

    workers[leader].freeze();
    // Any answer but success or the 409 ends `persist`, and fails here.
    let reply = persist(survivor, "PUT", "/connectors/m/config", Some(&mirror.config(json!({}))));
    assert!([200, 201].contains(&reply.status), "{reply:?}");
    wait_for_leader(slice::from_ref(survivor));
    mirror.flow.assert_mirrored(&mirror.topic);
}

#[test]
fn a_report_names_the_worker_that_did_not_answer() {
    // The lease is long, so that the dead worker stays a member while we ask.
    let settings = steady_worker_settings(shared::b()).with("session.timeout.ms", 600_000);
    let workers = [leader(&settings), Tain.worker(&settings)];
    let leader = wait_for_leader(&workers.each_ref().map(Worker::http));
    let dead = &workers[1 - leader];
    dead.kill();

    let status = run(&tain(&["status", "--url", &workers[leader].url()]));
    let finding = format!("127.0.0.1:{} did not report: no answer from {}", dead.port(), dead.url());
    assert!(status.code == 1 && status.stdout.contains(&finding), "{}", status.stdout);
}
