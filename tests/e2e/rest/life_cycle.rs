//! What the routes do to a running connector, judged by the records that it copies.

use std::fs;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::{Mirror, assert_refused, leader, persist};
use crate::support::*;

const RUNNING: &[&str] = &["RUNNING", "RUNNING"];

#[test]
fn a_pause_holds_records_back_and_outlives_the_worker() {
    let mirror = Mirror::new();
    let Mirror { flow, topic } = &mirror;
    let worker = mirror.worker();
    let http = worker.http();
    http.put("/connectors/m/config", &mirror.config(json!({}))).expect(201);
    flow.assert_mirrored(topic);

    http.send("PUT", "/connectors/m/pause", None).expect(202);
    wait_for_states(&http, "m", &["PAUSED", "PAUSED"]);
    flow.source.produce(topic, numbered(10..20, 1));
    http.send("PATCH", "/connectors/m/config", Some(&json!({"refresh.topics.interval.seconds": 7}))).expect(200);
    assert_eq!(worker.terminate(), 0);
    worker.start_again();
    worker.wait_until_healthy();
    wait_for_states(&http, "m", &["PAUSED", "PAUSED"]);
    assert_eq!(flow.target.read(&mirror.remote()).len(), 10);

    http.send("PUT", "/connectors/m/resume", None).expect(202);
    wait_for_states(&http, "m", RUNNING);
    flow.assert_mirrored(topic);
}

#[test]
fn offsets_move_the_copy_and_outlive_the_connector() {
    let mirror = Mirror::new();
    let Mirror { flow, topic } = &mirror;
    let worker = mirror.worker();
    let http = worker.http();
    let config = mirror.config(json!({}));
    let copied = |count| {
        wait_for_eq("the offset", mirror.offsets(9), || http.get("/connectors/m/offsets").expect(200));
        assert_eq!(flow.target.wait_for_records(&mirror.remote(), count).len(), count);
    };

    http.post("/connectors", &json!({"name": "m", "config": config, "initial_state": "STOPPED"})).expect(201);
    wait_for_states(&http, "m", &["STOPPED"]);
    http.send("PATCH", "/connectors/m/offsets", Some(&mirror.offsets(6))).expect(200);
    http.send("PUT", "/connectors/m/resume", None).expect(202);
    copied(3);

    assert_refused(&http.delete("/connectors/m/offsets"), 400, "STOPPED state");
    http.send("PUT", "/connectors/m/stop", None).expect(204);
    // With no wait for the task: its last commit must not undo the reset.
    persist(&http, "DELETE", "/connectors/m/offsets", None).expect(200);
    assert_eq!(http.get("/connectors/m/offsets").expect(200), json!({"offsets": []}));
    http.send("PUT", "/connectors/m/resume", None).expect(202);
    copied(13);

    http.delete("/connectors/m").expect(204);
    wait_for_states(&http, "m", &[]);
    flow.source.produce(topic, numbered(10..11, 1));
    http.put("/connectors/m/config", &config).expect(201);
    wait_for_eq("the offset", mirror.offsets(10), || http.get("/connectors/m/offsets").expect(200));
    assert_eq!(flow.target.read(&mirror.remote()).len(), 14, "a namesake resumes");
}

#[test]
fn a_failed_restart_is_reported_without_the_providers_value() {
    let mirror = Mirror::new();
    let secrets = scratch_file("secrets.properties", "seconds=7");
    let settings = mirror
        .worker_settings()
        .with("config.providers", "file")
        .with("config.providers.file.class", "org.apache.kafka.common.config.provider.FileConfigProvider");
    let worker = leader(&settings);
    let http = worker.http();
    let reference = format!("${{file:{}:seconds}}", secrets.display());
    let config = mirror.config(json!({"name": "m", "refresh.topics.interval.seconds": reference}));
    http.put("/connectors/m/config", &config).expect(201);
    wait_for_states(&http, "m", RUNNING);
    assert_eq!(http.get("/connectors/m/config").expect(200), config, "references stay as they were sent");

    fs::write(&secrets, "seconds=hunter2").unwrap();
    let refusal = http.put("/connectors/m/config", &config);
    assert_refused(&refusal, 400, "refresh.topics.interval.seconds");
    assert_refused(&http.send("POST", "/connectors/m/restart", None), 500, "refresh.topics.interval.seconds");
    wait_for_states(&http, "m", &["FAILED", "RUNNING"]);
    let status = http.get("/connectors/m/status");
    assert!(status.json()["connector"]["trace"].is_string());
    let shown = run(&tain(&["status", "--url", &worker.url()]));
    assert!(shown.code == 1 && shown.stdout.contains("m has failed: "), "{}", shown.stdout);
    assert!(![refusal.text, status.text, worker.log()].concat().contains("hunter2"), "a resolved value was shown");

    fs::write(&secrets, "seconds=7").unwrap();
    let restart = http.send("POST", "/connectors/m/restart?includeTasks=true&onlyFailed=true", None).expect(202);
    assert_eq!(states(&restart), ["RESTARTING", "RUNNING"]);
    wait_for_states(&http, "m", RUNNING);
    mirror.flow.assert_mirrored(&mirror.topic);
}

#[test]
fn odd_names_round_trip_through_the_topics() {
    let names =
        ["a->b.Mirror", "two words", "a:b", "a/b/", "é日本", "100%", "a?b#c", "a\\b", "m-0", "\"<&>'", "status"];
    let mirror = Mirror::new();
    let worker = mirror.worker();
    let http = worker.http();
    let encoded = |name| utf8_percent_encode(name, NON_ALPHANUMERIC).to_string();
    for name in names {
        let new = json!({"name": name, "config": mirror.config(json!({})), "initial_state": "PAUSED"});
        let created = http.post("/connectors", &new);
        created.expect(201);
        assert_eq!(Http::new(created.header("Location").unwrap()).get("").expect(200)["name"], name);
    }

    assert_eq!(worker.terminate(), 0);
    worker.start_again();
    worker.wait_until_healthy();
    for name in names {
        wait_for_states(&http, &encoded(name), &["PAUSED"]);
        assert_eq!(http.get(&format!("/connectors/{}/config", encoded(name))).expect(200)["name"], name);
        http.delete(&format!("/connectors/{}", encoded(name))).expect(204);
    }
    assert_eq!(http.get("/connectors").expect(200), json!([]));
}
