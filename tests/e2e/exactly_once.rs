//! `exactly.once.source.support`: transactions, fencing, and swapping with Java.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::*;

const MODE: &str = "exactly.once.source.support";
/// No transaction of these tests ends by timing out, so only fencing can end an abandoned one.
const LONG_TRANSACTIONS: (&str, &str) = ("transaction.timeout.ms", "900000");

fn is_transactional(cluster: &Cluster, topic: &str) -> bool {
    let data: Vec<_> = cluster.batches(topic, 0).into_iter().filter(|batch| !batch.is_control()).collect();
    !data.is_empty() && data.iter().all(Batch::is_transactional)
}

/// Takes `id`, and leaves a transaction open on `topic` with a plain record behind it.
fn zombie(cluster: &Cluster, id: &str, topic: &str, record: Record) -> Producer {
    let zombie = cluster.producer(&[("transactional.id", id), LONG_TRANSACTIONS]);
    zombie.begin();
    zombie.send(topic, [record]);
    cluster.produce(topic, [Record::new("{}").with_key("session-key")]);
    zombie
}

#[test]
fn kills_and_a_new_partition_lose_and_repeat_nothing() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 3, &[]);
    let (remote, traffic) = (flow.remote(&topic), Traffic::start(flow.source, &topic));
    let settings = flow
        .settings()
        .with(flow.target_key(MODE), "enabled")
        .with(flow.target_key("producer.transaction.timeout.ms"), LONG_TRANSACTIONS.1)
        .with(flow.key("exactly.once.support"), "required")
        .with("refresh.topics.interval.seconds", 1)
        .with("tasks.max", 2);
    let tain = Tain.mirror(&settings);
    for _ in 0..2 {
        traffic.wait_until_flowing(flow.target, &remote);
        tain.kill();
        tain.start_again();
    }
    traffic.wait_until_flowing(flow.target, &remote);
    let late = flow.topic("late", 1, &[]);
    flow.source.produce(&late, numbered(0..10, 1));
    flow.assert_mirrored(&late);

    traffic.stop().assert_copied_exactly(flow.target, &remote);
    assert!(is_transactional(flow.target, &remote));
    wait_for_states(&tain.http(), "MirrorSourceConnector", &["RUNNING"; 3]);
    assert_eq!(tain.terminate(), 0);
}

#[test]
fn several_workers_repeat_nothing_when_one_freezes_and_one_is_killed() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 3, &[]);
    let (remote, traffic) = (flow.remote(&topic), Traffic::start(flow.source, &topic));
    let settings = (flow.settings().with(flow.target_key(MODE), "enabled"))
        .with(flow.target_key("producer.transaction.timeout.ms"), LONG_TRANSACTIONS.1);
    let workers = [(); 3].map(|()| Tain.mirror(&settings));
    let all_copy = || {
        wait_for_eq("each worker to run a task", 3, || {
            let status = workers[2].http().poll("/connectors/MirrorSourceConnector/status").unwrap_or_default();
            let running = status["tasks"].as_array().into_iter().flatten().filter(|task| task["state"] == "RUNNING");
            running.map(|task| task["worker_id"].to_string()).collect::<BTreeSet<_>>().len()
        });
        traffic.wait_until_flowing(flow.target, &remote);
    };

    all_copy();
    workers[0].freeze();
    traffic.wait_until_flowing(flow.target, &remote);
    workers[0].thaw();
    all_copy();
    workers[1].kill();
    traffic.wait_until_flowing(flow.target, &remote);

    traffic.stop().assert_copied_exactly(flow.target, &remote);
    assert!(is_transactional(flow.target, &remote));
}

#[test]
fn a_new_task_set_fences_a_task_that_it_no_longer_has() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    flow.source.produce(&topic, numbered(0..10, 2));
    let settings = steady_worker_settings(flow.target).with(MODE, "enabled");
    let worker = Tain.worker(&settings);
    let http = worker.http();
    http.put("/connectors/c/config", &flow.source_connector(json!({"tasks.max": "2"}))).expect(201);
    flow.assert_mirrored(&topic);

    let (group, side) = (settings.get("group.id").unwrap(), unique("side"));
    flow.target.create_topic(&side, 1, &[]);
    let _zombie = zombie(flow.target, &format!("{group}-c-1"), &side, Record::new("stale"));
    http.send("PATCH", "/connectors/c/config", Some(&json!({"tasks.max": "1"}))).expect(200);
    assert_eq!(flow.target.wait_for_records(&side, 1)[0].key_text(), "session-key");

    flow.source.produce(&topic, numbered(10..20, 2));
    flow.assert_mirrored(&topic);
    let mut counts = flow.target.read(settings.get("config.storage.topic").unwrap());
    counts.retain(|record| record.key_text() == "tasks-fencing-c");
    assert_eq!(
        counts.iter().map(Record::value_text).collect::<Vec<_>>(),
        [r#"{"task-count":2}"#, r#"{"task-count":1}"#]
    );
}

#[test]
fn a_preparing_leader_fences_the_one_before_it_and_its_tasks_use_no_transactions() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 1, &[]);
    flow.source.produce(&topic, numbered(0..10, 1));
    let settings = steady_worker_settings(flow.target).with(MODE, "preparing");
    let (group, configs) = (settings.get("group.id").unwrap(), settings.get("config.storage.topic").unwrap());
    flow.target.create_topic(configs, 1, &[("cleanup.policy", "compact")]);
    let half_written = Record::new(r#"{"properties":{}}"#).with_key("connector-stale");
    let _zombie = zombie(flow.target, &format!("connect-cluster-{group}"), configs, half_written);

    let worker = Tain.worker(&settings);
    let http = worker.http();
    http.put("/connectors/c/config", &flow.source_connector(json!({"exactly.once.support": "required"}))).expect(400);
    wait_until("a leader", || http.put("/connectors/c/config", &flow.source_connector(json!({}))).status < 300);
    flow.assert_mirrored(&topic);
    assert_eq!(http.get("/connectors").expect(200), json!(["c"]));
    assert!(!is_transactional(flow.target, &flow.remote(&topic)));
    assert!(flow.target.batches(configs, 0).last().unwrap().is_transactional());
}

#[test]
fn offsets_follow_the_records_to_another_cluster_and_can_be_altered_there() {
    let flow = Flow::shared();
    let (topic, home) = (flow.topic("orders", 1, &[]), flow.source);
    flow.source.produce(&topic, numbered(0..10, 1));
    let settings = steady_worker_settings(home).with(MODE, "enabled");
    let offsets_topic = settings.get("offset.storage.topic").unwrap();
    let worker = Tain.worker(&settings);
    let http = worker.http();
    let config = flow.source_connector(json!({
        "producer.override.bootstrap.servers": flow.target.bootstrap(),
        "transaction.boundary": "interval",
        "transaction.boundary.interval.ms": "200",
    }));
    http.put("/connectors/c/config", &config).expect(201);
    flow.assert_mirrored(&topic);
    for cluster in [flow.target, home] {
        cluster.read_until(offsets_topic, "the position", |records| {
            records.last().is_some_and(|last| last.value_text() == r#"{"offset":9}"#)
        });
    }

    http.send("PUT", "/connectors/c/stop", None).expect(204);
    let rewound = json!({"offsets": [{"partition": flow.source_partition(&topic, 0), "offset": {"offset": 7}}]});
    http.send("PATCH", "/connectors/c/offsets", Some(&rewound)).expect(200);
    assert_eq!(http.get("/connectors/c/offsets").expect(200), rewound);
    assert!(flow.target.batches(offsets_topic, 0).last().unwrap().is_transactional());
    http.send("PUT", "/connectors/c/resume", None).expect(202);
    let copies = flow.target.wait_for_records(&flow.remote(&topic), 12);
    assert_eq!(copies[9..].iter().map(Record::value_text).collect::<Vec<_>>(), ["value-9", "value-8", "value-9"]);
}

#[test]
fn heartbeats_are_written_in_transactions_and_none_is_left_open() {
    let flow = Flow::shared();
    let beats = flow.name("beats");
    flow.target.create_topic(&beats, 1, &[]);
    let settings = steady_worker_settings(flow.target)
        .with(MODE, "enabled")
        .with("producer.transaction.timeout.ms", LONG_TRANSACTIONS.1);
    let worker = Tain.worker(&settings);
    let config = flow.heartbeat_connector(&beats, json!({}));
    worker.http().put("/connectors/h/config", &config).expect(201);
    flow.target.wait_for_records(&beats, 2);
    assert_eq!(worker.terminate(), 0);

    assert!(is_transactional(flow.target, &beats));
    wait_until("the last transaction's marker", || {
        flow.target.batches(&beats, 0).last().is_some_and(Batch::is_control)
    });
}

#[test]
#[ignore = "--compat"]
fn a_killed_java_is_replaced_and_comes_back() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 3, &[]);
    let (remote, traffic) = (flow.remote(&topic), Traffic::start(flow.source, &topic));
    let settings = flow
        .settings()
        .without("offset.storage.partitions")
        .with("dedicated.mode.enable.internal.rest", true)
        .with(flow.target_key(MODE), "enabled")
        .with(flow.source_key("consumer.isolation.level"), "read_committed")
        .with("tasks.max", 2);

    let java = Java(Version::V4_3).mirror(&settings);
    traffic.wait_until_flowing(flow.target, &remote);
    java.kill();
    let tain = Tain.mirror(&settings);
    traffic.wait_until_flowing(flow.target, &remote);
    assert_eq!(tain.terminate(), 0);
    let _java = Java(Version::V4_3).mirror(&settings);
    traffic.wait_until_flowing(flow.target, &remote);
    traffic.stop().assert_copied_exactly(flow.target, &remote);
}
