//! Lag through a connector's life, on a cluster of two workers.

use serde_json::json;

use super::*;

const NAME: &str = "mirror";

#[test]
fn lag_is_right_whatever_the_connector_does() {
    let flow = Flow::shared();
    let (orders, empty, ledger) =
        (flow.topic("orders", 2, &[]), flow.topic("empty", 1, &[]), flow.topic("ledger", 1, &[]));
    flow.source.produce(&orders, an_hour_old(numbered(0..20, 2)));
    flow.source.delete_records(&orders, 0, 4);
    let transactions = commit_then_abort(flow.source, &ledger);
    let source = Proxy::to_cluster(flow.source);
    let settings = steady_worker_settings(flow.target).with("offset.flush.interval.ms", 200);
    let workers = [Tain.worker(&settings), Tain.worker(&settings)];
    let [one, two] = workers.each_ref().map(Worker::http);
    wait_for_eq("both to join", Some(2), || Some(one.poll("/tain/v1/cluster")?["members"].as_array()?.len()));
    let ask = |action: &str| {
        wait_until(action, || one.send("PUT", &format!("/connectors/{NAME}/{action}"), None).status < 300)
    };

    // Never copied: from the log's start.
    let config =
        flow.source_connector(json!({"source.cluster.bootstrap.servers": source.bootstrap(), "tasks.max": "2"}));
    let request = json!({"name": NAME, "config": config, "initial_state": "STOPPED"});
    wait_until("the connector", || one.post("/connectors", &request).status == 201);
    wait_for_lag(&two, NAME, &orders, &[[4, 10, 6], [0, 10, 10]]);
    wait_for_lag(&two, NAME, &empty, &[[0, 0, 0]]);
    assert_eq!(reported(&two, &orders, "state"), ["stopped"; 2]);
    wait_for_an_hours_lag(&two, &orders);
    let reply = two.get("/lag?topic=unknown").expect(200);
    assert_eq!(
        reply,
        json!({
            "name": NAME, "sourceClusterBrokerUrl": source.bootstrap(), "targetClusterBrokerUrl": flow.target.bootstrap(),
            "sourceClusterAlias": flow.source_alias, "targetClusterAlias": flow.target_alias,
            "connector": {NAME: {"connectorName": NAME, "topics": {}}},
        })
    );

    // Caught up, also behind markers and aborted records. Each worker knows of the other's task.
    ask("resume");
    for http in [&one, &two] {
        wait_for_lag(http, NAME, &orders, &[[10, 10, 0]; 2]);
        wait_for_lag(http, NAME, &ledger, &[[7, 7, 0]]);
        wait_for_eq("the counts", [6, 10], || reported(http, &orders, "records"));
        assert_eq!(reported(http, &orders, "lag_seconds"), [0.0; 2]);
    }
    let owners = wait_for("a task on each worker", || {
        Some(reported(&one, &orders, "worker_id")).filter(|ids| ids[0] != ids[1] && ids.iter().all(Value::is_string))
    });

    // Paused: records count, and an open transaction does until it aborts.
    ask("pause");
    wait_for_eq("the pause", ["paused"; 2], || reported(&one, &orders, "state"));
    wait_for_states(&one, NAME, &["PAUSED"; 3]);
    flow.source.produce(&orders, an_hour_old(numbered(0..6, 2)));
    wait_for_lag(&one, NAME, &orders, &[[10, 13, 3]; 2]);
    wait_for_an_hours_lag(&one, &orders);
    transactions.begin();
    transactions.send(&ledger, an_hour_old(numbered(0..2, 1)));
    wait_for_lag(&one, NAME, &ledger, &[[7, 9, 2]]);
    wait_for_an_hours_lag(&one, &ledger);
    transactions.abort();
    wait_for_lag(&one, NAME, &ledger, &[[10, 10, 0]]);
    flow.source.produce(&empty, [Record::new("early").with_timestamp(now() + HOUR_MS / 2)]);
    wait_until("a record from the future to age", || reported(&one, &empty, "lag_seconds")[0].as_f64() > Some(1.0));
    let table = run(&tain(&["lag", "--url", one.url()])).success();
    let row = table.lines().find(|line| line.starts_with(&orders)).unwrap_or_default();
    assert!(row.split_whitespace().skip(1).take(2).eq(["2", "6"]) && row.ends_with("min  paused"), "{table}");

    // An unreachable source, and then a silent one: the last figures with their time, and never a zero.
    for fault in [Proxy::cut, Proxy::stall] {
        fault(&source);
        let status = wait_for_reader(&one, "source", "FAILED");
        assert!(
            status["TYPE"] == "Source" && status["ERROR"].as_str().unwrap().contains(&flow.source_alias),
            "{status}"
        );
        let (measured, asked) = (reported(&one, &orders, "end_at"), now());
        wait_until("another measurement", || {
            one.poll("/tain/v1/lag").is_some_and(|it| it["at"].as_i64() > Some(asked))
        });
        assert_eq!(
            (exported(&one, NAME, &orders), reported(&one, &orders, "end_at")),
            (vec![[10, 13, 3]; 2], measured)
        );
        assert_eq!(samples(&one.get("/metrics").text, "tain_lag_reader_up", &["side=\"source\""]), [0.0]);
        let found = run(&tain(&["lag", "--url", one.url(), "--json"]));
        assert_eq!((found.code, &serde_json::from_str::<Value>(&found.stdout).unwrap()["ok"]), (1, &json!(false)));
        source.heal();
        wait_for_reader(&one, "source", "RUNNING");
    }
    for (side, kind) in [("source", "Source"), ("target", "Target")] {
        wait_for_eq("a restart", json!({"TYPE": kind, "STATUS": "RUNNING"}), || {
            one.send("POST", &format!("/{side}-consumer/restart"), None).expect(200)
        });
    }

    // Down: a dead worker's task stays its own for the session timeout, and its lag grows.
    ask("resume");
    wait_for_lag(&one, NAME, &orders, &[[13, 13, 0]; 2]);
    wait_for_eq("the commits", 2, || {
        let offsets = one.poll(&format!("/connectors/{NAME}/offsets")).unwrap_or_default();
        offsets["offsets"].as_array().into_iter().flatten().filter(|it| it["offset"]["offset"] == 12).count()
    });
    let leader = one.get("/tain/v1/cluster").expect(200)["leader"].clone();
    let leading = usize::from(leader != format!("127.0.0.1:{}", workers[0].port()));
    let (survivor, orphan) = (workers[leading].http(), usize::from(owners[0] == leader));
    workers[1 - leading].kill();
    flow.source.produce(&orders, numbered(0..8, 2));
    let mut expected = [[17, 17, 0]; 2];
    expected[orphan] = [13, 17, 4];
    wait_for_lag(&survivor, NAME, &orders, &expected);
    assert_eq!(reported(&survivor, &orders, "state")[orphan], "down");

    let watcher = Process::start("tain lag", tain(&["lag", "--url", survivor.url(), "--watch", "--json"]));
    wait_until("two refreshes", || watcher.log_lines(&["\"lag\":4", "\"state\":\"down\""]).len() >= 2);
}

#[track_caller]
fn wait_for_an_hours_lag(http: &Http, topic: &str) {
    eventually("lag in seconds", || {
        let seconds = reported(http, topic, "lag_seconds");
        let is_an_hour = |seconds: &Value| seconds.as_f64().is_some_and(|seconds| (3600.0..5400.0).contains(&seconds));
        if !seconds.is_empty() && seconds.iter().all(is_an_hour) { Ok(()) } else { Err(format!("{seconds:?}")) }
    });
}
