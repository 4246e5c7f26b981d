//! The keys that every connector has: providers, client overrides, topic creation and an offsets topic.

use std::fs;

use serde_json::json;

use super::{filled_topic, latest, offset_key, store};
use crate::support::*;

#[test]
fn a_providers_value_is_used_but_never_stored_and_a_restart_takes_up_a_new_one() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow, "orders");
    let secrets = scratch_file("secrets.properties", "stamp=first-secret");
    let settings = steady_worker_settings(flow.target)
        .with("config.providers", "file,env")
        .with("config.providers.file.class", "org.apache.kafka.common.config.provider.FileConfigProvider")
        .with("config.providers.env.class", "org.apache.kafka.common.config.provider.EnvVarConfigProvider")
        .with("bootstrap.servers", "${env:TARGET}");
    let worker = Tain.worker_with(&settings, |command| _ = command.env("TARGET", flow.target.bootstrap()));
    worker.wait_until_healthy();
    let reference = format!("${{file:{}:stamp}}", secrets.display());
    let config = flow.source_connector(json!({
        "transforms": "stamp",
        "transforms.stamp.type": "org.apache.kafka.connect.transforms.InsertHeader",
        "transforms.stamp.header": "stamp",
        "transforms.stamp.value.literal": reference,
    }));
    let http = worker.http();
    http.put("/connectors/c/config", &config).expect(201);
    let has_stamp = |record: &Record, stamp: &str| record.headers == [("stamp".to_owned(), Some(stamp.into()))];
    assert!(has_stamp(&flow.target.wait_for_records(&flow.remote(&topic), 10)[9], "first-secret"));

    fs::write(&secrets, "stamp=second-secret").unwrap();
    http.send("POST", "/connectors/c/restart", None).expect(204);
    wait_until("a copy with the new value", || {
        flow.source.produce(&topic, [Record::new("more")]);
        flow.target.read(&flow.remote(&topic)).iter().any(|copy| has_stamp(copy, "second-secret"))
    });

    let task = &http.get("/connectors/c/tasks").expect(200)[0];
    assert_eq!(task["config"]["transforms.stamp.value.literal"], reference);
    let stored = flow.target.read(&store(&settings, "config")).iter().map(Record::value_text).collect::<String>();
    assert!(stored.contains(&reference) && !stored.contains("-secret") && !worker.log().contains("-secret"));
}

#[test]
fn a_connector_writes_its_records_and_its_own_offsets_to_the_cluster_that_it_overrides() {
    let flow = Flow::shared();
    let (topic, home) = (filled_topic(&flow, "orders"), flow.source);
    let settings = steady_worker_settings(home).with("offset.flush.interval.ms", 100);
    let (shared_offsets, own_offsets) = (store(&settings, "offset"), unique("own-offsets"));
    let key = offset_key(&flow, "c", &topic);
    let worker = Tain.worker(&settings);
    home.produce(&shared_offsets, [Record::new(r#"{"offset":3}"#).with_key(&key)]);
    let config = flow.source_connector(json!({
        "producer.override.bootstrap.servers": flow.target.bootstrap(),
        "offsets.storage.topic": own_offsets,
    }));
    let http = worker.http();
    http.put("/connectors/c/config", &config).expect(201);

    // The position that it had in the worker's topic still counts.
    assert_eq!(flow.target.wait_for_records(&flow.remote(&topic), 6)[0].value_text(), "value-4");
    assert!(!home.has_topic(&flow.remote(&topic)) && !home.has_topic(&own_offsets));
    let positions = || [latest(flow.target, &own_offsets, &key), latest(home, &shared_offsets, &key)];
    wait_for_eq("the position in both topics", [0; 2].map(|_| Some(r#"{"offset":9}"#.to_owned())), positions);
    assert_eq!(flow.target.topic_configs(&own_offsets)["cleanup.policy"], "compact");

    http.send("PUT", "/connectors/c/stop", None).expect(204);
    http.delete("/connectors/c/offsets").expect(200);
    assert_eq!(positions(), [None, None]);
}

#[test]
fn the_override_policy_refuses_a_new_connector_and_fails_a_stored_one() {
    let flow = Flow::shared();
    let config = flow.source_connector(json!({"producer.override.compression.type": "lz4"}));
    let settings = steady_worker_settings(flow.target);
    let worker = Tain.worker(&settings);
    worker.http().put("/connectors/old/config", &config).expect(201);
    assert_eq!(worker.terminate(), 0);

    let worker = Tain.worker(&settings.with("connector.client.config.override.policy", "Principal"));
    let http = worker.http();
    let refusal = http.put("/connectors/new/config", &config).expect(400);
    wait_for_states(&http, "old", &["FAILED"]);
    let status = http.get("/connectors/old/status").expect(200);
    for cause in [&refusal["message"], &status["connector"]["trace"]] {
        assert!(cause.to_string().contains("producer.override.compression.type"), "{cause}");
    }
    assert_eq!(http.get("/connectors").expect(200), json!(["old"]));
}

#[test]
fn topic_creation_rules_shape_a_missing_topic() {
    let flow = Flow::shared();
    let (beats, worker) = (flow.name("beats"), Tain.worker(&steady_worker_settings(flow.target)));
    let config = flow.heartbeat_connector(
        &beats,
        json!({
            "topic.creation.default.partitions": "1",
            "topic.creation.default.replication.factor": "-1",
            "topic.creation.groups": "wide",
            "topic.creation.wide.include": ".*beats",
            "topic.creation.wide.partitions": "3",
            "topic.creation.wide.retention.ms": "654321",
        }),
    );
    worker.http().put("/connectors/h/config", &config).expect(201);

    flow.target.wait_for_records(&beats, 1);
    assert_eq!(flow.target.partition_count(&beats), 3);
    assert_eq!(flow.target.topic_configs(&beats)["retention.ms"], "654321");
    let active = json!({"h": {"topics": [beats]}});
    wait_for_eq("the active topics", active, || worker.http().get("/connectors/h/topics").json());
}

#[test]
fn a_namesake_of_the_workers_own_topic_is_never_copied_into_it() {
    let flow = Flow::shared();
    let (namesake, other) = (filled_topic(&flow, "configs"), filled_topic(&flow, "orders"));
    let worker = Tain.worker(&steady_worker_settings(flow.target).with("config.storage.topic", &namesake));
    let identity = json!({"replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy"});
    worker.http().put("/connectors/c/config", &flow.source_connector(identity)).expect(201);

    flow.target.wait_for_records(&other, 10);
    worker.wait_for_log(&["WARN", &namesake, "topics.exclude"]);
    assert!(!flow.target.read(&namesake).iter().any(|record| record.key_text() == "key-0"));
}
