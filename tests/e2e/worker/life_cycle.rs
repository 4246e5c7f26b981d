//! When tasks start, restart and fail.

use std::fs;

use serde_json::json;

use super::{filled_topic, latest, store};
use crate::support::*;

#[test]
fn a_task_follows_a_new_topic_in_place_and_restarts_for_a_new_config() {
    let flow = Flow::shared();
    let first = filled_topic(&flow, "first");
    let settings = steady_worker_settings(flow.target);
    let worker = Tain.worker(&settings);
    let config = flow.source_connector(json!({"refresh.topics.interval.seconds": "1"}));
    worker.http().put("/connectors/c/config", &config).expect(201);
    flow.assert_mirrored(&first);

    flow.assert_mirrored(&filled_topic(&flow, "second"));
    assert_eq!(worker.log_lines(&["restarting"]), [""; 0]);

    worker.http().send("PATCH", "/connectors/c/config", Some(&json!({"offset.lag.max": "7"}))).expect(200);
    worker.wait_for_log(&["task{", "restarting with a new config"]);
    flow.source.produce(&first, numbered(10..20, 1));
    flow.assert_mirrored(&first);

    wait_for_states(&worker.http(), "c", &["RUNNING", "RUNNING"]);
    assert_eq!(worker.terminate(), 0);
    let farewell = latest(flow.target, &store(&settings, "status"), "status-task-c-0").unwrap();
    assert!(farewell.starts_with(r#"{"state":"UNASSIGNED","#), "{farewell}");
}

#[test]
fn a_failure_outlasts_a_pause_and_ends_with_a_restart() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow, "orders");
    let lag = scratch_file("lag.properties", "lag=100");
    let settings = steady_worker_settings(flow.target)
        .with("config.providers", "file")
        .with("config.providers.file.class", "org.apache.kafka.common.config.provider.FileConfigProvider");
    let worker = Tain.worker(&settings);
    let http = worker.http();
    let config = flow.source_connector(json!({"offset.lag.max": format!("${{file:{}:lag}}", lag.display())}));
    http.put("/connectors/c/config", &config).expect(201);
    wait_for_states(&http, "c", &["RUNNING", "RUNNING"]);

    fs::write(&lag, "lag=hunter2").unwrap();
    let refusal = http.send("POST", "/connectors/c/tasks/0/restart", None).expect(500).to_string();
    assert!(refusal.contains("offset.lag.max") && !refusal.contains("hunter2"), "{refusal}");
    fs::write(&lag, "lag=100").unwrap();
    for (action, connector) in [("pause", "PAUSED"), ("resume", "RUNNING")] {
        http.send("PUT", &format!("/connectors/c/{action}"), None).expect(202);
        wait_for_states(&http, "c", &[connector, "FAILED"]);
    }

    let chosen = http.send("POST", "/connectors/c/restart?includeTasks=true&onlyFailed=true", None).expect(202);
    assert_eq!(states(&chosen), ["RUNNING", "RESTARTING"]);
    wait_for_states(&http, "c", &["RUNNING", "RUNNING"]);
    flow.source.produce(&topic, numbered(10..20, 1));
    flow.assert_mirrored(&topic);
    assert!(!worker.log().contains("hunter2"));
}

#[test]
fn a_java_loggers_level_changes_what_is_logged() {
    let flow = Flow::shared();
    let worker = Tain.worker_with(&steady_worker_settings(flow.target), |command| _ = command.args(["--log", "warn"]));
    worker.wait_until_healthy();
    let http = worker.http();
    http.put("/connectors/quiet/config", &flow.source_connector(json!({"enabled": "false"}))).expect(201);
    wait_for_states(&http, "quiet", &["RUNNING"]);
    assert_eq!(worker.log_lines(&["INFO"]), [""; 0]);

    let logger = "/admin/loggers/org.apache.kafka.connect.runtime";
    http.put(&format!("{logger}?scope=cluster"), &json!({"level": "INFO"})).expect(204);
    wait_until("the new level", || http.poll(logger).is_some_and(|found| found["level"] == "INFO"));
    http.put("/connectors/loud/config", &flow.source_connector(json!({}))).expect(201);
    worker.wait_for_log(&["INFO", "loud", "RUNNING"]);
}

#[test]
fn a_stored_task_set_over_tasks_max_fails_unless_that_is_not_enforced() {
    let flow = Flow::shared();
    let settings = steady_worker_settings(flow.target);
    // With its source out of reach, a connector stores no set of its own.
    let source = Proxy::to_cluster(flow.source);
    source.cut();
    flow.target.create_topic(&store(&settings, "config"), 1, &[("cleanup.policy", "compact")]);
    for (name, enforce) in [("strict", "true"), ("lax", "false")] {
        let config = flow.source_connector(json!({
            "name": name, "tasks.max": "1", "tasks.max.enforce": enforce,
            "source.cluster.bootstrap.servers": source.bootstrap(),
        }));
        let mut records = vec![(format!("connector-{name}"), json!({"properties": config}))];
        for task in 0..2 {
            let mut config = config.clone();
            config["task.assigned.partitions"] = format!("{}-{task}", flow.name("orders")).into();
            records.push((format!("task-{name}-{task}"), json!({"properties": config})));
        }
        records.push((format!("commit-{name}"), json!({"tasks": 2})));
        let records = records.into_iter().map(|(key, value)| Record::new(value.to_string()).with_key(key));
        flow.target.produce(&store(&settings, "config"), records);
    }

    let worker = Tain.worker(&settings);

    wait_for_states(&worker.http(), "strict", &["RUNNING", "FAILED", "FAILED"]);
    let status = worker.http().get("/connectors/strict/status").expect(200);
    assert!(status["tasks"][1]["trace"].to_string().contains("more than tasks.max"), "{status}");
    wait_for_states(&worker.http(), "lax", &["RUNNING"; 3]);
    worker.wait_for_log(&["WARN", "lax", "more than tasks.max"]);
    worker.http().delete("/connectors/lax").expect(204);
    let topic = filled_topic(&flow, "orders");
    source.heal();
    wait_for_states(&worker.http(), "strict", &["RUNNING"; 2]);
    flow.assert_mirrored(&topic);
}
