//! What the page, the routes and the commands say while a part of a cluster is away, or all of the target.

use serde_json::json;

use super::*;
use crate::operator::{Operator, brisk, column, wait_for_status};

#[test]
fn one_broker_lost_of_three_shows_as_the_one_partition_that_it_alone_had() {
    let source = Cluster::builder().brokers(3).one_controller().set("offsets.topic.replication.factor", 3).start();
    let flow = Flow::between(&source, shared::b());
    let [safe, single, paused, group] = ["safe", "single", "paused", "billing"].map(|stem| flow.name(stem));
    for (topic, replicas) in [(&safe, 3), (&single, 1), (&paused, 3)] {
        source.create_topic_with_replicas(topic, 3, replicas, &[]);
        source.produce(topic, numbered(0..9, 3));
    }
    source.commit(&group, &safe, &[(0, 2)]);
    let settings = brisk(&flow);
    let (mirror, browser) = (Tain.mirror(&settings), Browser::start());
    mirror.wait_until_healthy();
    browser.open(&format!("{}/ui", mirror.url()));
    browser.wait_for_text("[data-verdict=ready]", &["READY"]);

    Operator::new(&flow, &settings).says("pause", &["--topics", &paused], 0, &["Paused"]);
    let lost = source.leaders(&single).iter().position(|leader| *leader == 2).unwrap();
    source.broker(2).kill();

    browser.wait_for_text("[data-verdict=not_ready]", &["NOT READY"]);
    browser.wait_for_text(".findings .problem", &[&format!("topic {single}"), "blocked", &format!("{single}-{lost}")]);
    browser.wait_for_text(".findings .problem", &[&format!("topic {paused}"), "tain resume"]);
    source.produce(&safe, numbered(9..18, 3));
    flow.assert_mirrored(&safe);
    browser.wait_for_text(".heading", &["1 blocked", "3 paused", "5 copying"]);
    browser.wait_for_text("[data-measure=lag] strong", &["≥ 0"]);
    wait_for_eq("the findings, once the topic's stored ends are old", json!(["blocked", "paused"]), || {
        let readiness = mirror.http().get("/tain/v1/ready").expect(200)["flows"][0].take();
        let age = readiness["at"].as_i64().zip(readiness["complete_at"].as_i64()).map(|(now, then)| now - then);
        if age > Some(26_000) { column(&readiness["findings"], "kind") } else { json!(age) }
    });
    go_to(&browser, "4", "Groups");
    browser.wait_for_text(ROWS, &[&format!("exact {group}")]);
    go_to(&browser, "3", "Partitions");
    browser.wait_for_text(FIRST_ROW, &[&format!("blocked {single}-{lost}")]);
    browser.wait_for_text(ROWS, &[&format!("paused {paused}-0"), "tain resume"]);
    wait_for_eq("only that partition to be grey", 1, || browser.texts(".row[data-old]").len());
    tour(&browser, "broker-lost");
}

#[test]
fn a_silent_target_makes_its_own_flow_unknown_and_hides_nothing_of_another() {
    let (silent, sound) = (Proxy::to_cluster(shared::b()), Flow::shared());
    let topic = sound.topic("orders", 1, &[]);
    sound.source.produce(&topic, numbered(0..5, 1));
    let worker = Tain.worker(&steady_worker_settings(sound.target));
    let api = worker.http();
    wait_for("a leader", || api.poll("/tain/v1/cluster").filter(|cluster| cluster["leader"].is_string()));
    let other = sound.name("other");
    for (name, class, alias, target) in [
        ("sound", "Source", &sound.source_alias, sound.target.bootstrap()),
        ("cut", "Source", &other, silent.bootstrap()),
        ("groups", "Checkpoint", &other, silent.bootstrap()),
    ] {
        let config = json!({
            "connector.class": format!("Mirror{class}Connector"), "topics": topic, "groups": sound.name(".*"),
            "source.cluster.alias": alias, "source.cluster.bootstrap.servers": sound.source.bootstrap(),
            "target.cluster.alias": sound.target_alias, "target.cluster.bootstrap.servers": target,
            "replication.factor": 1, "offset-syncs.topic.replication.factor": 1,
        });
        api.put(&format!("/connectors/{name}/config"), &config).expect(201);
    }
    wait_until("both flows to be ready", || api.poll("/tain/v1/ready").is_some_and(|it| it["ready"] == true));
    api.post("/tain/v1/pause", &json!({"flow": "sound", "id": "kept", "topics": [topic]})).expect(200);

    silent.stall();

    let cut = format!("{other}->{}", sound.target_alias);
    std::thread::scope(|threads| {
        threads
            .spawn(|| assert!(api.get("/tain/v1/connectors/groups/groups").expect(503).to_string().contains("10 s")));
        let headline = wait_for("the flow to be unknown", || {
            let readiness = api.get("/tain/v1/ready?flow=cut").expect(200)["flows"][0].take();
            (readiness["verdict"] == "unknown").then(|| readiness["headline"].to_string())
        });
        assert!(headline.contains(&sound.target_alias) && headline.contains("no answer in 10 s"), "{headline}");
    });
    wait_for_eq("the other flow's orders", [json!(["kept"]), json!([cut])], || {
        let listed = api.get("/tain/v1/orders").expect(200);
        [column(&listed["orders"], "id"), column(&listed["unanswered"], "flow")]
    });
    wait_for_status(&worker, "kept");
    wait_for_status(&worker, &format!("The orders of {cut} are not known"));
}

#[test]
fn nothing_reads_as_empty_or_well_while_a_worker_starts_or_no_task_copies() {
    let (flow, target) = (Flow::shared(), Proxy::to_cluster(shared::b()));
    let topic = flow.topic("orders", 2, &[]);
    flow.source.produce(&topic, numbered(0..10, 2));
    target.stall();
    let settings = (brisk(&flow).with(flow.target_key("bootstrap.servers"), target.bootstrap()))
        .with(flow.target_key("session.timeout.ms"), 120_000)
        .with("tasks.max", 2)
        .with("tain.rest.access", "full");
    let (mirror, browser) = (Tain.mirror(&settings), Browser::start());
    wait_for("the listener", || mirror.http().poll("/tain/v1/flows"));

    browser.open(&format!("{}/ui", mirror.url()));
    browser.wait_for_text("[data-flow]", &["its topics are not known", "UNKNOWN", "starting"]);
    tour(&browser, "starting");
    assert_eq!(browser.texts(GREEN), [""; 0]);
    go_to(&browser, "2", "Topics");
    browser.wait_for_text("main", &["not known"]);
    go_to(&browser, "1", "Flows");

    target.heal();
    browser.wait_for_text("[data-verdict=ready]", &["READY"]);

    // A dead worker's task stays its own for the session timeout.
    let workers = [mirror, Tain.mirror(&settings)];
    let cluster = wait_for("each worker to copy a partition", || {
        let api = workers[0].http();
        let owners = column(&api.poll("/tain/v1/lag")?["connectors"][0]["partitions"], "worker_id");
        let is_shared = owners[0].is_string() && owners[1].is_string() && owners[0] != owners[1];
        api.poll("/tain/v1/cluster").filter(|_| is_shared)
    });
    let leading = usize::from(cluster["leader"] != cluster["worker_id"]);
    browser.open(&format!("{}/ui", workers[leading].url()));
    workers[1 - leading].kill();
    flow.source.produce(&topic, numbered(10..20, 2));
    browser.wait_for_text(".problem", &["1 partition", "no task is copying"]);
    browser.wait_for_text("header .verdict[data-tone=bad]", &["problem"]);
    browser.wait_for_text("tbody tr", &["MirrorSourceConnector", "1 running", "1 unknown"]);
    tour(&browser, "down");
}
