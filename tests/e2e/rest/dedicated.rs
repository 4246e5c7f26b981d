//! The API of dedicated mode: one mount for each flow, and `tain.rest.access`.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::{Mirror, assert_refused, persist, wait_for_leader};
use crate::support::*;

const SOURCE: &str = "MirrorSourceConnector";

/// With leases that a busy machine does not break.
fn start(flow: &Flow, settings: Properties) -> Worker {
    let mirror = Tain.mirror(&settings.with(flow.target_key("session.timeout.ms"), 60_000));
    mirror.wait_until_healthy();
    mirror
}

fn mount(flow: &Flow) -> String {
    format!("/flows/{}/{}", flow.source_alias, flow.target_alias)
}

#[test]
fn by_default_it_only_reads_and_hides_secrets() {
    let Mirror { flow, .. } = Mirror::new();
    let mirror = start(
        &flow,
        flow.settings()
            .with(flow.source_key("ssl.key.password"), "hunter2")
            .with(flow.source_key("client.id"), "password=hunter2"),
    );
    let (root, mounted) = (mirror.http(), Http::new(mirror.url() + &mount(&flow)));
    wait_for_states(&mounted, SOURCE, &["RUNNING", "RUNNING"]);

    let flows = root.get("/tain/v1/flows").expect(200);
    assert_eq!((&flows[0]["path"], &flows[0]["enabled"]), (&json!(mount(&flow)), &json!(true)));
    assert_eq!(root.get("/").expect(200), mounted.get("/").expect(200));
    assert_refused(&root.get("/flows/no/such/connectors"), 404, "/tain/v1/flows");
    assert_eq!(
        root.get("/connectors/MirrorSourceConnector/config").expect(200)["source.cluster.client.id"],
        "[hidden]"
    );
    for route in ["/NAME", "/NAME/config", "/NAME/tasks", "/NAME/tasks-config", "?expand=info"] {
        let path = format!("/connectors{}", route.replace("NAME", SOURCE));
        let text = root.get(&path).text;
        assert!(text.contains(r#"ssl.key.password":"[hidden]""#) && !text.contains("hunter2"), "{path}: {text}");
    }
    for (method, path) in [("DELETE", "/connectors/MirrorSourceConnector"), ("PUT", "/admin/loggers/root")] {
        assert_refused(&mounted.send(method, path, None), 403, "tain.rest.access=full");
    }
}

#[test]
fn full_access_forwards_within_a_flow_and_none_leaves_health_and_peer_calls() {
    let Mirror { flow, topic } = Mirror::new();
    let node = |access| {
        let node = start(&flow, flow.settings().with("tain.rest.access", access));
        (Http::new(node.url() + &mount(&flow)), node)
    };
    let (first, _founder) = node("full");
    wait_for_leader(std::slice::from_ref(&first));
    let (second, _joiner) = node("full");
    let open = [first, second];
    let follower = &open[1 - wait_for_leader(&open)];
    flow.assert_mirrored(&topic);
    wait_for_eq("the leader to report", json!([]), || follower.get("/tain/v1/connectors").json()["unanswered"].take());
    persist(follower, "PUT", "/connectors/MirrorSourceConnector/stop", None).expect(204);
    wait_for_states(follower, SOURCE, &["STOPPED"]);

    let (closed, _node) = node("none");
    wait_for_eq("the closed node to join", Some(3), || {
        follower.get("/tain/v1/cluster").expect(200)["members"].as_array().map(Vec::len)
    });
    closed.get("/health").expect(200);
    for path in ["/", "/connectors", "/admin/loggers", "/tain/v1/cluster", "/tain/v1/openapi.json"] {
        assert_refused(&closed.get(path), 403, "tain.rest.access");
    }
}

#[test]
fn a_flow_into_a_dead_cluster_hides_no_other() {
    let Mirror { flow, topic } = Mirror::new();
    let (source, target) = (&flow.source_alias, &flow.target_alias);
    let settings = flow
        .settings()
        .with("clusters", format!("{source},dead,{target}"))
        .with("dead.bootstrap.servers", format!("127.0.0.1:{}", free_port()))
        .with(format!("{source}->dead.enabled"), true);
    let mirror = start(&flow, settings);
    flow.assert_mirrored(&topic);
    let dead = Http::new(format!("{}/flows/{source}/dead", mirror.url()));
    assert_eq!(dead.get("/health").expect(503)["status"], "starting");
    dead.get("/connectors").expect(503);

    let status = run(&tain(&["status", "--url", &mirror.url()]));
    assert_eq!(status.code, 1);
    for part in [&format!("Flow {source}->dead\nNot running: "), &format!("Flow {source}->{target}"), SOURCE] {
        assert!(status.stdout.contains(part), "no {part} in:\n{}", status.stdout);
    }
    let one_flow = run(&tain(&["status", "--json", "--url", &(mirror.url() + &mount(&flow))]));
    let clusters = serde_json::from_str::<Value>(&one_flow.stdout).unwrap()["clusters"].take();
    assert_eq!((clusters.as_array().unwrap().len(), &clusters[0]["flow"]["target"]), (1, &json!(target)));
}

#[test]
fn with_no_listeners_a_taken_port_gives_way_and_an_open_one_is_warned_of() {
    // If this fails, another process has the port, which serves as well.
    let _taken = TcpListener::bind("127.0.0.1:8083");
    let settings = Flow::shared().settings().with("rest.advertised.host.name", "127.0.0.1");
    let file = scratch_file("mm2.properties", settings.to_string());
    let mirror = Process::start("tain mirror", tain(&["mirror", file.to_str().unwrap()]));

    let line = mirror.wait_for_log(&["port 8083 is taken"]);
    let port = line.split("uses ").nth(1).and_then(|rest| rest.split(';').next()).unwrap();
    mirror.wait_for_log(&["WARN", &format!("anyone who can reach http://:{port}"), "tain.rest.auth.file"]);
    let cluster = Http::new(format!("http://127.0.0.1:{port}")).get("/tain/v1/cluster").expect(200);
    assert_eq!(cluster["worker_id"], format!("127.0.0.1:{port}"));
}
