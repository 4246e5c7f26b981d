//! The form for a new flow, against brokers that want TLS and a password.

use serde_json::json;

use super::*;
use crate::security::broker::{PASSWORD, SCRAM_PASSWORD, broker};

const SERVERS: &str = "source.cluster.bootstrap.servers";
const LOGIN: &str = "source.cluster.sasl.jaas.config";
const AUTHORITIES: &str = "source.cluster.ssl.truststore.location";

#[track_caller]
fn fill(browser: &Browser, field: &str, text: &str) {
    browser.run("const field = document.getElementsByName(arguments[0])[0]; field.focus(); field.select()", field);
    browser.press(&format!("{}{text}", key::BACKSPACE));
}

/// Presses Create, and waits for the one error, which must be beside `field`.
#[track_caller]
fn assert_refused(browser: &Browser, field: &str, parts: &[&str]) {
    browser.click("dialog [type=submit]");
    browser.wait_for_text(&format!("label:has([name='{field}']) .fault"), parts);
    assert_eq!(browser.texts("dialog .fault").len(), 1, "{:?}", browser.texts("dialog .fault"));
}

#[test]
fn one_form_tries_the_logins_previews_the_topics_and_makes_a_flow_whose_secrets_survive_an_edit() {
    let flow = Flow::between(broker(), broker());
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    flow.source.produce(&topic, numbered(0..10, 1));
    flow.source.commit(&group, &topic, &[(0, 4)]);
    let settings = steady_worker_settings(shared::b());
    let worker = Tain.worker(&settings);
    let (api, browser) = (worker.http(), Browser::start());
    wait_for("a leader", || api.poll("/tain/v1/cluster").filter(|cluster| cluster["leader"].is_string()));
    // The API would refuse it, since it has no alias.
    let failing = json!({"properties": {"name": "taken-heartbeat", "connector.class": "MirrorHeartbeatConnector"}});
    let record = Record::new(failing.to_string()).with_key("connector-taken-heartbeat");
    shared::b().produce(settings.get("config.storage.topic").unwrap(), [record]);

    browser.open(&format!("{}/ui", worker.url()));
    browser.wait_for_text(".problem", &["the connector", "failed"]);
    browser.click("details.scrolls summary");
    browser.click("[aria-label='Pause taken-heartbeat']");
    browser.click("dialog[open] .primary");
    browser.wait_for_text("tbody tr", &["taken-heartbeat", "failed", "paused", "Resume"]);
    browser.screenshot("failed-and-paused");

    browser.click("header button");
    browser.wait_for_text("dialog[open]", &["New flow"]);
    let factors = ["", "offset-syncs.topic.", "checkpoints.topic.", "heartbeats.topic."];
    let more = factors.map(|topic| format!("{topic}replication.factor=1{}", key::ENTER)).concat();
    let (secured, authority, nothing) = (broker().listener("SASL"), pki::path("ca.crt"), flow.name("nothing.*"));
    let source = ["eu west", "", "TLS and SASL", "mirror", "hunter2?", ""];
    let target = [&*flow.target_alias, &secured, "TLS and SCRAM-SHA-512", "mirror", SCRAM_PASSWORD, &authority];
    browser.press(&[&["taken", ""][..], &source, &target, &[&nothing, &group, "A", &more]].concat().join(key::TAB));
    browser.click("dialog [type=submit]");
    for (field, fault) in [("name", "taken-heartbeat already"), ("source.cluster.alias", "letters"), (SERVERS, "host")]
    {
        browser.wait_for_text(&format!("label:has([name='{field}']) .fault"), &[fault]);
    }
    browser.screenshot("form-invalid");

    let dead = format!("127.0.0.1:{}", free_port());
    for (field, text) in [("name", "eu"), ("source.cluster.alias", &flow.source_alias), (SERVERS, &dead)] {
        fill(&browser, field, text);
    }
    assert_refused(&browser, SERVERS, &["cannot reach", &dead]);
    browser.wait_for_text("dialog .buttons", &["Create anyway"]);
    fill(&browser, SERVERS, &secured);
    assert_refused(&browser, AUTHORITIES, &["no issuer that we trust"]);
    fill(&browser, AUTHORITIES, &authority);
    assert_refused(&browser, LOGIN, &["cannot log in"]);
    browser.screenshot("form-login");
    fill(&browser, LOGIN, PASSWORD);
    assert_refused(&browser, "topics", &["matches no topic"]);

    fill(&browser, "topics", &format!("{topic},{topic}-typo"));
    browser.click("dialog [type=submit]");
    browser.wait_for_text("label:has([name=topics]) .warning", &[&format!("no topic {topic}-typo")]);
    browser.wait_for_text(".preview", &["1 topic", &format!("{topic} → {}", flow.remote(&topic))]);
    browser.screenshot("form-preview");
    assert_eq!(api.get("/connectors").expect(200), json!(["taken-heartbeat"]));
    assert!(!flow.target.topics().iter().any(|it| it.contains(&flow.source_alias)), "a trial has made a topic");
    browser.click("dialog [type=submit]");
    flow.assert_mirrored(&topic);
    wait_for_eq("the group to be synced", [Some(4)], || flow.target.committed(&group, &flow.remote(&topic)));

    let mut config = api.get("/connectors/eu-source/config").expect(200);
    browser.click("[aria-label='Edit eu-source']");
    browser.click("dialog[open] textarea");
    let script = "const area = document.querySelector('textarea'); area.setSelectionRange(0, 0); return area.value";
    let shown = browser.run(script, "").to_string();
    assert!(shown.contains("sasl.jaas.config=[hidden]") && !shown.contains("hunter2"), "{shown}");
    browser.press(&format!("tasks.max=2{}", key::ENTER));
    browser.click("dialog [type=submit]");
    config["tasks.max"] = json!("2");
    wait_for_eq("one key to change", config, || api.get("/connectors/eu-source/config").expect(200));

    browser.click("[aria-label='Remove eu-heartbeat']");
    browser.click("dialog[open] .primary");
    wait_for_eq("the connector to go", 404, || api.get("/connectors/eu-heartbeat").status);
    assert_unharmed(&browser);
    assert_eq!(worker.log_lines(&["hunter2"]), [""; 0]);
}

#[test]
fn a_preview_is_refused_as_the_connector_would_be_and_names_the_topics_that_would_be_left_out() {
    let (flow, allowed) = (Flow::shared(), scratch_dir("allowed"));
    let outside = scratch_file("outside.properties", format!("servers={}", flow.source.bootstrap()));
    let provider = "org.apache.kafka.common.config.provider.FileConfigProvider";
    let settings = (steady_worker_settings(flow.target).with("config.providers", "file"))
        .with("config.providers.file.class", provider)
        .with("config.providers.file.param.allowed.paths", allowed.display())
        .with("tain.connector.providers.enable", false)
        .with("connector.client.config.override.policy", "None");
    let worker = Tain.worker(&settings);
    let api = worker.http();
    wait_for("a leader", || api.poll("/tain/v1/cluster").filter(|cluster| cluster["leader"].is_string()));
    let sound = json!({
        "name": "c", "connector.class": "MirrorSourceConnector", "topics": settings.get("config.storage.topic"),
        "source.cluster.alias": flow.source_alias, SERVERS: flow.target.bootstrap(),
        "target.cluster.bootstrap.servers": flow.target.bootstrap(),
        "config.providers": "own", "config.providers.own.class": provider,
    });

    for (key, value, cause) in [
        (SERVERS, format!("${{file:{}:servers}}", outside.display()), "is not host:port"),
        (SERVERS, format!("${{own:{}:servers}}", outside.display()), SERVERS),
        ("producer.override.bootstrap.servers", flow.target.bootstrap(), "does not allow"),
    ] {
        let mut config = sound.clone();
        config[key] = json!(value);
        let refusal = api.post("/tain/v1/preview", &config).expect(400);
        assert!(refusal.to_string().contains(cause), "{refusal}");
        assert_eq!(refusal, api.put("/connectors/c/config", &config).expect(400));
    }
    let preview = api.post("/tain/v1/preview", &sound).expect(200);
    let left_out = preview["warnings"][0]["message"].as_str().unwrap_or_default();
    assert!(preview["topic_count"] == 0 && left_out.contains("the worker keeps its own state"), "{preview}");

    let topic = flow.topic("orders", 1, &[]);
    let config = flow.source_connector(json!({"name": "c", "replication.factor": "3"}));
    let preview = api.post("/tain/v1/preview", &config).expect(200);
    let left_out = preview["warnings"][0]["message"].as_str().unwrap_or_default();
    assert!(left_out.starts_with(&topic) && left_out.ends_with("above the number of brokers, 1"), "{preview}");
    assert_eq!(preview["errors"][0]["key"], "topics");
}
