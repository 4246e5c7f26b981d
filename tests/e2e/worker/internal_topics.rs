//! How the config, offset and status topics are made, checked and read.

use serde_json::json;

use super::{filled_topic, offset_key, store};
use crate::support::*;

const COMPACT: [(&str, &str); 1] = [("cleanup.policy", "compact")];

#[test]
fn missing_topics_are_made_as_java_makes_them_but_fit_a_small_cluster() {
    let cluster = shared::b();
    let settings = steady_worker_settings(cluster)
        .without("offset.storage.partitions")
        .without("status.storage.partitions")
        .without("config.storage.replication.factor")
        .with("status.storage.segment.ms", 123_456);
    let worker = Tain.worker(&settings);

    for (kind, partitions) in [("config", 1), ("offset", 25), ("status", 5)] {
        assert_eq!(cluster.partition_count(&store(&settings, kind)), partitions);
        assert_eq!(cluster.topic_configs(&store(&settings, kind))["cleanup.policy"], "compact");
    }
    assert_eq!(cluster.topic_configs(&store(&settings, "status"))["segment.ms"], "123456");
    worker.wait_for_log(&["WARN", &store(&settings, "config"), "replica"]);
    assert_eq!(worker.terminate(), 0);
}

#[test]
fn a_topic_that_would_lose_or_reorder_records_ends_the_worker() {
    let cluster = shared::b();
    for (kind, partitions, policy, cause) in
        [("offset", 1, "compact,delete", "cleanup.policy"), ("config", 2, "compact", "2 partitions")]
    {
        let settings = steady_worker_settings(cluster);
        cluster.create_topic(&store(&settings, kind), partitions, &[("cleanup.policy", policy)]);
        let worker = Tain.worker_with(&settings, |_| {});
        assert_eq!(worker.wait(), 1);
        worker.wait_for_log(&[&store(&settings, kind), cause]);
    }
}

#[test]
fn malformed_records_are_reported_and_passed_over() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow, "orders");
    let settings = steady_worker_settings(flow.target);
    let config = json!({"properties": flow.source_connector(json!({"name": "c"}))});
    let sound = [
        ("config", "connector-c".to_owned(), config.to_string()),
        ("offset", offset_key(&flow, "c", &topic), r#"{"offset":6}"#.to_owned()),
        (
            "status",
            "status-connector-gone".to_owned(),
            r#"{"state":"RUNNING","worker_id":"w:1","generation":3}"#.into(),
        ),
    ];
    for (kind, key, value) in sound {
        flow.target.create_topic(&store(&settings, kind), 1, &COMPACT);
        let records = [Record::new(value).with_key(&key), Record::new("{hunter2").with_key(&key)];
        flow.target.produce(&store(&settings, kind), records.into_iter().chain([Record::new("{}").with_key([0xff])]));
    }

    let worker = Tain.worker(&settings.clone().with("task.shutdown.graceful.timeout.ms", 1000));
    let copies = flow.target.wait_for_records(&flow.remote(&topic), 3);
    assert_eq!(copies.iter().map(Record::value_text).collect::<Vec<_>>(), ["value-7", "value-8", "value-9"]);
    for kind in ["config", "offset", "status"] {
        worker.wait_for_log(&["WARN", &format!("offset 1 of {}-0", store(&settings, kind)), "not JSON"]);
        worker.wait_for_log(&["WARN", &format!("offset 2 of {}-0", store(&settings, kind)), "its key"]);
    }
    assert!(!worker.log().contains("hunter2"));
    flow.target.read_until(&store(&settings, "status"), "the removal of a status that has no config", |records| {
        records.last().is_some_and(|last| last.key_text() == "status-connector-gone" && last.value.is_none())
    });
}

#[test]
fn an_offset_of_an_aborted_transaction_skips_nothing() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow, "orders");
    let settings = steady_worker_settings(flow.target);
    let offsets = store(&settings, "offset");
    flow.target.create_topic(&offsets, 1, &COMPACT);
    let producer = flow.target.producer(&[("transactional.id", &flow.name("java"))]);
    let store_offset = |offset: i64| {
        producer.begin();
        producer.send(
            &offsets,
            [Record::new(json!({"offset": offset}).to_string()).with_key(offset_key(&flow, "c", &topic))],
        );
    };
    store_offset(1);
    producer.commit();
    let worker = Tain.worker(&settings);
    store_offset(8);
    producer.abort();

    worker.http().put("/connectors/c/config", &flow.source_connector(json!({}))).expect(201);
    assert_eq!(flow.target.wait_for_records(&flow.remote(&topic), 8)[0].value_text(), "value-2");
}

#[test]
fn a_commit_that_is_over_the_topics_batch_limit_is_split() {
    const PARTITIONS: usize = 12;
    let flow = Flow::shared();
    let topic = flow.topic("orders", PARTITIONS, &[]);
    flow.source.produce(&topic, numbered(0..PARTITIONS, PARTITIONS));
    let settings = steady_worker_settings(flow.target);
    let offsets = store(&settings, "offset");
    flow.target.create_topic(&offsets, 1, &[COMPACT[0], ("max.message.bytes", "800")]);
    let worker = Tain.worker(&settings);
    worker.http().put("/connectors/c/config", &flow.source_connector(json!({}))).expect(201);
    flow.assert_mirrored(&topic);

    assert_eq!(worker.terminate(), 0);

    for partition in 0..PARTITIONS {
        let key = json!(["c", flow.source_partition(&topic, partition)]).to_string();
        assert_eq!(super::latest(flow.target, &offsets, &key).as_deref(), Some(r#"{"offset":0}"#), "{key}");
    }
}

#[test]
fn checkpoints_are_written_idempotently_where_that_is_asked_for() {
    let flow = Flow::shared();
    let (topic, checkpoints) = (filled_topic(&flow, "orders"), flow.source_key("checkpoints.internal"));
    let _tain = Tain.mirror(&crate::operator::brisk(&flow).with(flow.target_key("producer.enable.idempotence"), true));
    flow.assert_mirrored(&topic);

    for count in 1..=3 {
        flow.source.commit(&flow.name("billing"), &topic, &[(0, count as i64)]);
        flow.target.wait_for_records(&checkpoints, count);
    }

    let producers = Vec::from_iter(flow.target.batches(&checkpoints, 0).iter().map(Batch::producer_id));
    assert!(producers.len() >= 3 && producers.iter().all(|id| *id >= 0), "{producers:?}");
}

#[test]
fn reads_and_sigterm_work_while_kafka_is_out_of_reach() {
    let flow = Flow::shared();
    let topic = filled_topic(&flow, "orders");
    let proxy = Proxy::to_cluster(flow.target);
    let settings =
        worker_settings(flow.target).with("bootstrap.servers", proxy.bootstrap()).with("offset.flush.interval.ms", 100);
    let worker = Tain.worker(&settings);
    let http = worker.http();
    http.put("/connectors/c/config", &flow.source_connector(json!({}))).expect(201);
    let offsets = json!({"offsets": [{"partition": flow.source_partition(&topic, 0), "offset": {"offset": 9}}]});
    wait_for_eq("the stored position", offsets.clone(), || http.get("/connectors/c/offsets").json());
    wait_for_states(&http, "c", &["RUNNING", "RUNNING"]);

    proxy.stall();
    assert_eq!(http.get("/connectors/c/offsets").expect(200), offsets);
    assert_eq!(states(&http.get("/connectors/c/status").expect(200)), ["RUNNING", "RUNNING"]);
    http.get("/health").expect(200);
    assert_eq!(worker.terminate(), 0);
}
