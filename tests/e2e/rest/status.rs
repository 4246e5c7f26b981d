//! `tain status`, and the routes under `/tain/v1/` that it reads.

use serde_json::{Value, json};

use super::{Mirror, assert_refused, clean_status};
use crate::support::*;

#[test]
fn a_blocked_partition_is_shown_with_its_remedy_until_it_is_mended() {
    let mirror = Mirror::new();
    let Mirror { flow, topic } = &mirror;
    flow.target.create_topic(&mirror.remote(), 1, &[("max.message.bytes", "2000")]);
    flow.source.produce(topic, [Record::new("x".repeat(5000))]);
    let worker = mirror.worker();
    let (http, url) = (worker.http(), worker.url());
    http.put("/connectors/m/config", &mirror.config(json!({"sync.topic.configs.enabled": false}))).expect(201);

    let problem = wait_for("a problem", || {
        let reports = http.get("/tain/v1/connectors/m").expect(200);
        let mut problems = reports["instances"].as_array()?.iter().filter_map(|report| report["problems"].as_array());
        problems.find_map(|problems| problems.iter().find(|it| it.to_string().contains("max.message.bytes")).cloned())
    });
    assert!(problem["subject"].as_str().unwrap().contains(topic) && problem["since"].is_u64(), "{problem}");
    assert_refused(&http.get("/tain/v1/connectors/other"), 404, "Connector other not found");
    assert_refused(&http.get("/tain/v1/connectors/m/colours/red"), 404, "has no colours");

    let status = run(&tain(&["status", "--url", &url]));
    assert_eq!(status.code, 1);
    let remedy = format!("Remedy: {}", problem["remedy"].as_str().unwrap());
    for part in [&format!("127.0.0.1:{}  leader", worker.port()), "m task 0, ", &remedy] {
        assert!(status.stdout.contains(part), "no {part} in:\n{}", status.stdout);
    }

    let watch = Process::start("tain status --watch", tain(&["status", "--url", &url, "--watch", "--json"]));
    watch.wait_for_log(&[r#"{"ok":false"#, "max.message.bytes"]);
    flow.target.set_topic_config(&mirror.remote(), "max.message.bytes", Some("1000000"));
    watch.wait_for_log(&[r#"{"ok":true"#]);
    let json: Value = serde_json::from_str(&clean_status(|| run(&tain(&["status", "--url", &url, "--json"])))).unwrap();
    assert_eq!(json["clusters"][0]["cluster"]["members"][0]["tasks"], json!([{"connector": "m", "task": 0}]));

    worker.kill();
    watch.wait_for_log(&[r#"{"ok":false,"error":"no answer from"#]);
}

#[test]
fn a_bad_or_dead_url_is_explained() {
    let dead = format!("127.0.0.1:{}", free_port());
    for (url, code, cause) in [
        (dead.clone(), 1, "Connection refused"),
        (format!("ftp://{dead}"), 2, "http:// or https://"),
        (format!("http://me:hunter2@{dead}"), 2, "TAIN_PASSWORD"),
    ] {
        let Output { code: found, stderr, .. } = run(&tain(&["status", "--url", &url]));
        assert!(found == code && stderr.contains(cause) && !stderr.contains("hunter2"), "{url}: {found}: {stderr}");
    }
}

#[test]
fn no_answer_has_a_null_definition_or_an_offset_of_nothing() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    flow.source.produce(&topic, numbered(0..3, 1));
    let tain = Tain.worker(&steady_worker_settings(flow.target).with("offset.flush.interval.ms", 200));
    let config = flow.source_connector(json!({"name": "m", "producer.override.linger.ms": "5", "tasks.max": "1"}));

    let validated = tain.http().put("/connector-plugins/MirrorSourceConnector/config/validate", &config).expect(200);
    tain.http().put("/connectors/m/config", &config).expect(201);

    let configs = validated["configs"].as_array().unwrap();
    assert!(configs.iter().any(|it| it["definition"]["name"] == "producer.override.linger.ms"));
    assert!(configs.iter().all(|it| it["definition"]["type"].is_string()), "{validated}");
    let expected = json!([{"partition": flow.source_partition(&topic, 0), "offset": {"offset": 2}}]);
    wait_for_eq("the offsets", expected, || {
        tain.http().poll("/connectors/m/offsets").unwrap_or_default()["offsets"].clone()
    });
}
