//! Orders over HTTP.

use std::process::Command;

use super::*;

fn with_orders(flow: &Flow) -> Properties {
    brisk(flow).with("tain.rest.access", "full")
}

/// The status and the body.
#[track_caller]
fn curl(worker: &Worker, route: &str, body: Option<&Value>) -> (u16, Value) {
    let mut command = Command::new("curl");
    command.args(["-s", "--noproxy", "*", "-w", "\n%{http_code}", &format!("{}/tain/v1/{route}", worker.url())]);
    command.args(
        body.iter()
            .flat_map(|body| ["-H".into(), "Content-Type: application/json".into(), "-d".into(), body.to_string()]),
    );
    let output = run(&command).stdout;
    let (body, status) = output.rsplit_once('\n').unwrap();
    (status.parse().unwrap(), serde_json::from_str(body).unwrap_or_default())
}

/// Sends the order until it is done, as a script would.
#[track_caller]
fn until_done(worker: &Worker, route: &str, body: &Value) -> Value {
    eventually(&format!("the {route} to be done"), || match curl(worker, route, Some(body)) {
        (200, order) => Ok(order),
        (status, answer) => Err(format!("{status}: {answer}")),
    })
}

#[test]
fn curl_alone_drives_a_disaster_and_the_way_back_though_a_worker_dies_midway() {
    let source = Cluster::start();
    let (flow, target) = (Flow::between(&source, shared::b()), shared::b());
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    let copy = flow.remote(&topic);
    source.produce(&topic, numbered(0..20, 1));
    let mut read = source.read_as(&group, &topic, 8);
    let settings = with_orders(&flow);
    let (name, [doomed, survivor]) = (Operator::new(&flow, &settings).flow, [(); 2].map(|()| Tain.mirror(&settings)));
    wait_until("the flow to be ready", || curl(&survivor, "ready", None).1["ready"] == true);
    until_done(&doomed, "verify", &json!({"flow": name}));
    source.broker(0).kill();

    let failover = json!({"flow": name, "id": "disaster"});
    let (status, taken) = curl(&doomed, "failover?wait=0", Some(&failover));
    assert_eq!((status, &taken["state"]), (202, &json!("running")), "{taken}");
    let (status, refusal) = curl(&survivor, "failback", Some(&json!({"flow": name})));
    assert!(
        status == 409 && refusal["message"].as_str().unwrap().contains("order disaster (failover by 127.0.0.1)"),
        "{refusal}"
    );
    target.read_until(&map_topic(&flow), "the mark", |records| {
        records.iter().any(|it| it.key_text() == r#"{"mark":"flow"}"#)
    });
    doomed.kill();

    let order = until_done(&survivor, "failover", &failover);
    assert_eq!((&order["id"], &order["report"]["marks"][0]), (&json!("disaster"), &json!("flow")));
    assert_eq!(curl(&survivor, "failover", Some(&failover)), (200, order.clone()), "a retry runs nothing");
    assert_eq!(curl(&survivor, "orders/disaster", None), (200, order));
    let (_, listed) = curl(&survivor, &format!("orders?flow={}", name.as_ref().unwrap().replace('>', "%3E")), None);
    assert_eq!(listed["orders"][0]["id"], "disaster");
    target.produce(&copy, numbered(20..30, 1));
    read.extend(target.read_as(&group, &copy, 17));

    source.start_broker(0);
    let order = until_done(&survivor, "failback", &json!({"flow": name, "restore": true}));
    assert_eq!(total(&order["report"]["restored"], "records"), 10);
    read.extend(source.read_as(&group, &topic, 5));
    assert_each_once(&read, 0..30);
    wait_until("the flow to be ready again", || curl(&survivor, "ready", None).1["ready"] == true);
    wait_for_status(&survivor, "disaster");
}

#[test]
fn a_bad_order_is_refused_with_what_is_known_and_changes_nothing() {
    let flow = Flow::shared();
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    flow.source.produce(&topic, numbered(0..5, 1));
    flow.source.commit(&group, &topic, &[(0, 2)]);
    let (worker, reader) = (Tain.mirror(&with_orders(&flow)), Tain.mirror(&brisk(&flow)));
    let name = Operator::new(&flow, &brisk(&flow)).flow.unwrap();
    [&worker, &reader]
        .iter()
        .for_each(|it| wait_until("the flow to be ready", || curl(it, "ready", None).1["ready"] == true));

    for (route, body, status, part) in [
        ("failover", json!({"flow": "X->Y"}), 404, &*name),
        ("failover", json!({}), 400, &name),
        ("failover", json!({"flow": name, "groups": ["nobody"]}), 404, &group),
        ("verify", json!({"flow": name, "topics": ["nothing"]}), 404, &topic),
        ("seek", json!({"flow": name, "topic": topic, "partition": 3, "to": 1}), 404, "no partition 3"),
        ("failover", json!({"flow": name, "dryrun": true}), 400, "unknown field `dryrun`"),
        ("failover?dry_run=true", json!({"flow": name}), 400, "Unknown parameter"),
        ("failover", json!({"flow": name, "drain": true, "timeout": "soon"}), 400, "timeout: expected a time"),
        ("failover", json!({"flow": name, "id": "a/b"}), 400, "An id has"),
        ("drill", json!({"flow": name}), 400, "as_group"),
        ("failover", json!({"flow": name, "topics": []}), 400, "empty list"),
        ("failover", json!({"flow": name, "groups": [], "topics": [topic]}), 400, "empty list"),
        ("failover", json!({"flow": name, "groups": null}), 400, "null"),
        ("failback", json!({"flow": name, "groups": []}), 400, "empty list"),
        ("restore", json!({"flow": name, "topics": []}), 400, "empty list"),
        ("drill", json!({"flow": name, "as_group": "drill-", "groups": []}), 400, "empty list"),
        ("verify", json!({"flow": name, "topics": []}), 400, "empty list"),
        ("seek", json!({"flow": name, "topic": topic, "partition": null, "to": "latest"}), 400, "null"),
    ] {
        let (given, answer) = curl(&worker, route, Some(&body));
        assert!(
            given == status && answer["message"].as_str().unwrap().contains(part),
            "{route} {body}: {given} {answer}"
        );
    }
    assert_eq!(curl(&worker, "ready?groups=nobody", None).0, 404);
    assert_eq!(["orders/none", "orders?flow=X-%3EY"].map(|route| curl(&worker, route, None).0), [404; 2]);
    assert_eq!(curl(&reader, "failover", Some(&json!({"flow": name}))).0, 403);
    assert_eq!(curl(&reader, "preview", Some(&json!({}))).0, 403);
    assert_eq!(flow.target.committed(&group, &flow.remote(&topic)), [None]);
    assert_eq!(curl(&reader, "ready", None).1["ready"], true);
}

#[test]
fn a_late_retry_neither_runs_a_done_order_twice_nor_undoes_a_later_one() {
    let flow = Flow::shared();
    let (topic, group) = (flow.topic("orders", 1, &[]), flow.name("billing"));
    flow.source.produce(&topic, numbered(0..5, 1));
    flow.source.commit(&group, &topic, &[(0, 2)]);
    let settings = with_orders(&flow);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    let name = operator.flow.clone().unwrap();
    worker.wait_until_healthy();
    let is_measured_ready = || {
        let page = worker.http().get("/metrics").text;
        page.lines().find(|it| it.starts_with("tain_failover_ready{")).map(|it| it.ends_with(" 1"))
    };
    wait_for_eq("the metric to say ready", Some(true), is_measured_ready);

    let pause = json!({"flow": name, "id": "first", "topics": [topic]});
    until_done(&worker, "pause", &pause);
    assert_eq!(is_measured_ready(), Some(false), "the pause has outdated the judgement");
    (0..22).for_each(|_| _ = until_done(&worker, "resume", &json!({"flow": name, "topics": [topic]})));
    let (status, receipt) = curl(&worker, "pause", Some(&pause));
    assert_eq!((status, &receipt["state"], &receipt["report"]), (200, &json!("done"), &Value::Null), "{receipt}");
    assert_eq!(curl(&worker, "resume", Some(&pause)).0, 409);
    assert_eq!(curl(&worker, "orders", None).1["orders"].as_array().unwrap().len(), 21);
    wait_for_eq("the topic to be still resumed", Some(true), is_measured_ready);

    let (member, _) = flow.target.join(&group, &flow.remote(&topic), 1);
    let stale = json!({"flow": name, "id": "old"});
    assert_eq!(curl(&worker, "failover", Some(&stale)).1["state"], "incomplete");
    drop(member);
    operator.run("failback", &[]);
    let (status, refusal) = curl(&worker, "failover", Some(&stale));
    assert!(status == 409 && refusal["message"].as_str().unwrap().contains("failback"), "{status}: {refusal}");
}

#[test]
fn the_commands_say_the_same_on_a_worker_as_with_the_file() {
    let flow = Flow::shared();
    let (topic, group) = (shifted_topic(&flow, "orders", 2), flow.name("billing"));
    flow.source.produce(&topic, numbered(0..10, 2));
    flow.source.commit(&group, &topic, &[(0, SHIFT + 2)]);
    let settings = with_orders(&flow);
    let (worker, operator) = (Tain.mirror(&settings), Operator::new(&flow, &settings));
    wait_until("the flow to be ready", || operator.on_worker(&worker, "ready", &[]).code == 0);

    for (command, arguments) in [
        ("translate", &["--group", &group][..]),
        ("verify", &[]),
        ("seek", &["--topic", &topic, "--to", "earliest", "--dry-run"]),
        ("failover", &["--as-group", "drill-", "--dry-run"]),
        ("failover", &["--groups", "nobody"]),
    ] {
        let (remote, local) = (operator.on_worker(&worker, command, arguments), operator.run(command, arguments));
        assert_eq!((remote.code, remote.stdout), (local.code, local.stdout), "{command}: {}", remote.stderr);
    }
    assert!(operator.on_worker(&worker, "failover", &[]).success().contains("Moved 1 group"));
    assert_eq!(flow.target.committed(&group, &flow.remote(&topic)), [Some(2), None]);

    wait_for_status(&worker, &format!("OK. Failed over: topics {topic}; groups {group}."));
    let status = run(&tain(&["status", "--url", &worker.url()])).success();
    assert!(status.matches("tain failback").count() == 1 && status.contains("Moved 1 group"), "{status}");
    operator.says("failback", &[], 0, &["Moved 1 group"]);
    assert_eq!(curl(&worker, "orders", None).1["orders"][0]["command"], "failback");
    assert_eq!(run(&tain(&["failover", "--flow", "A->B"])).code, 2, "no default address takes an order");
}
