//! What a node of `tain mirror` stores and starts.

use super::filled_topic;
use crate::support::*;

/// The keys of the connector configs that the flow has stored, in order.
fn submissions(flow: &Flow) -> Vec<String> {
    let records = flow.target.read(&format!("mm2-configs.{}.internal", flow.source_alias));
    records.iter().map(Record::key_text).filter(|key| key.starts_with("connector-")).collect()
}

#[test]
fn an_edited_file_wins_over_a_stored_config_that_names_a_dead_cluster() {
    let flow = Flow::shared();
    let (kept, dropped) = (filled_topic(&flow, "kept"), filled_topic(&flow, "dropped"));
    let old_address = Proxy::to_cluster(flow.source);
    let tain = Tain.mirror(&flow.settings().with(flow.source_key("bootstrap.servers"), old_address.bootstrap()));
    flow.assert_mirrored(&kept);
    flow.assert_mirrored(&dropped);
    assert_eq!(tain.terminate(), 0);
    old_address.cut();
    for topic in [&kept, &dropped] {
        flow.source.produce(topic, numbered(10..20, 1));
    }

    let edited = flow.settings().with("topics", &kept);
    let tain = Tain.mirror(&edited);
    flow.assert_mirrored(&kept);
    assert_eq!(tain.terminate(), 0);
    assert_eq!(tain.log_lines(&[&old_address.bootstrap()]), [""; 0], "nothing starts from the stored config");
    assert_eq!(flow.target.read(&flow.remote(&dropped)).len(), 10);
    assert_eq!(submissions(&flow).len(), 6);

    let tain = Tain.mirror(&edited);
    wait_for_states(&tain.http(), "MirrorSourceConnector", &["RUNNING", "RUNNING"]);
    assert_eq!(submissions(&flow).len(), 6, "an unchanged file stores nothing");
}

#[test]
fn a_disabled_direction_only_beats_and_logs_no_trouble() {
    let flow = Flow::shared();
    filled_topic(&flow, "orders");
    let tain = Tain.mirror_with(
        &flow.settings().without(&flow.key("enabled")).with("emit.heartbeats.enabled", true),
        |command| {
            command.args(["--clusters", &flow.target_alias]);
        },
    );

    let http = Http::new(format!("{}/flows/{}/{}", tain.url(), flow.source_alias, flow.target_alias));
    wait_for_states(&http, "MirrorHeartbeatConnector", &["RUNNING", "RUNNING"]);
    flow.target.wait_for_topic("heartbeats");
    flow.target.read_until("heartbeats", "this flow's heartbeat", |beats| {
        beats.last().is_some_and(|beat| beat.key_text().ends_with(&flow.target_alias))
    });
    wait_for_states(&http, "MirrorSourceConnector", &["RUNNING"]);
    wait_for_states(&http, "MirrorCheckpointConnector", &["RUNNING"]);
    let reports = http.get("/tain/v1/connectors").expect(200);
    let idle =
        reports["instances"].as_array().unwrap().iter().filter(|one| one["connector"] != "MirrorHeartbeatConnector");
    assert!(idle.map(|one| &one["problems"]).all(|problems| *problems == serde_json::json!([])), "{reports}");
    assert_eq!(tain.terminate(), 0);
    assert_eq!(tain.log_lines(&["ERROR"]), [""; 0]);
    let said_to_run = ["Heartbeat", "Source", "Checkpoint"]
        .map(|role| !tain.log_lines(&[&format!("Mirror{role}Connector"), "RUNNING"]).is_empty());
    assert_eq!(said_to_run, [true, false, false]);
    let is_ours = |topic: &String| topic.contains(&flow.source_alias) || topic.contains(&flow.target_alias);
    assert!(!flow.source.topics().iter().any(is_ours), "the source was written to");
    assert!(!flow.target.has_topic(&flow.remote(&flow.name("orders"))));
}

#[test]
fn a_flow_that_cannot_start_stops_no_other() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow, "orders");
    let nowhere = format!("127.0.0.1:{}", free_port());
    let settings = flow
        .settings()
        .with("clusters", format!("{},{},gone", flow.source_alias, flow.target_alias))
        .with("gone.bootstrap.servers", &nowhere)
        .with(format!("{}->gone.enabled", flow.source_alias), true);
    let tain = Tain.mirror(&settings);

    flow.assert_mirrored(&topic);
    tain.wait_for_log(&["WARN", "->gone", &nowhere]);
    let health = tain.http().get(&format!("/flows/{}/gone/health", flow.source_alias)).expect(503);
    assert!(health["message"].to_string().contains(&nowhere), "{health}");
    assert_eq!(tain.terminate(), 0);
}

#[test]
fn a_bad_connector_or_worker_setting_is_placed_in_the_file_before_any_connection() {
    let start = "clusters=a,b\na.bootstrap.servers=127.0.0.1:1\nb.bootstrap.servers=127.0.0.1:1\na->b.enabled=true";
    for (key, value) in [
        ("tasks.max", "0"),
        ("a->b.producer.override.acks", "some"),
        ("a->b.emit.checkpoints.interval.seconds", "often"),
        ("b.exactly.once.source.support", "true"),
        ("tain.buffer.bytes", "1"),
    ] {
        let file = scratch_file("mm2.properties", format!("{start}\n{key}={value}\n"));
        let output = run(&tain(&["mirror", &file.to_string_lossy()]));
        assert_eq!(output.code, 2, "{}", output.stderr);
        assert!(output.stderr.contains(&format!("{}:5: {key}: ", file.display())), "{}", output.stderr);
    }
}
