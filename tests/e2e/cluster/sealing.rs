//! What the network sees of the calls between workers, and workers of the release whose calls were not sealed.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::gate::Gate;
use super::*;

const IN_FILE: &str = "password-in-the-file";
const IN_WRITE: &str = "password-in-a-write";
const OF_USER: &str = "password-of-the-user";

/// Sends recorded bytes again, and gives the reply's first line.
fn replay(port: u16, request: &[u8]) -> String {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    stream.write_all(request).unwrap();
    BufReader::new(stream).lines().next().unwrap().unwrap()
}

#[test]
fn no_secret_passes_between_workers_in_the_clear_and_a_recorded_write_cannot_be_repeated() {
    let flow = Flow::shared();
    let topic = flow.topic("orders", 2, &[]);
    flow.source.produce(&topic, numbered(0..10, 2));
    let settings = (flow.settings())
        .with(flow.target_key("session.timeout.ms"), 20_000)
        .with(flow.source_key("ssl.truststore.password"), IN_FILE)
        .with("tain.rest.access", "full")
        .with("tain.rest.auth.file", scratch_file("users.properties", format!("ada={OF_USER}")).display());
    let join = |members: usize| {
        let port = free_port();
        let gate = Gate::to_port(port);
        let settings = settings.clone().with("listeners", format!("http://127.0.0.1:{port}"));
        let worker = Tain.mirror(&settings.with("rest.advertised.port", gate.port));
        let http = worker.http().with_login("ada", OF_USER);
        wait_until("a worker to join", || {
            let view = http.poll("/tain/v1/cluster").unwrap_or_default();
            view["standby"].is_null() && view["members"].as_array().map(Vec::len) == Some(members)
        });
        (worker, gate, http)
    };
    let (leader, leaders_gate, at_leader) = join(1);
    let (_follower, followers_gate, at_follower) = join(2);
    flow.assert_mirrored(&topic);

    let config = flow.heartbeat_connector(&flow.name("beats"), json!({ "source.cluster.ssl.key.password": IN_WRITE }));
    let created = at_follower.put("/connectors/recorded/config", &config).expect(201);
    assert_eq!(created["config"]["source.cluster.ssl.key.password"], IN_WRITE);
    let write = leaders_gate
        .requests()
        .into_iter()
        .rfind(|request| request.starts_with(b"POST /tain/v1/peer/rest ") || request.starts_with(b"PUT "));
    for http in [&at_leader, &at_follower] {
        wait_for_eq("the silent workers", json!([]), || http.get("/tain/v1/connectors").json()["unanswered"].take());
    }

    let seen = leaders_gate.all_text() + &followers_gate.all_text();
    assert!(leaders_gate.answered("message") > 0, "the follower's file did not pass the gate");
    for secret in [IN_FILE, IN_WRITE, OF_USER, &STANDARD.encode(format!("ada:{OF_USER}")), &topic] {
        assert!(!seen.contains(secret), "{secret} crossed the network in the clear");
    }

    at_leader.delete("/connectors/recorded").expect(204);
    assert_eq!(replay(leader.port(), &write.unwrap()), "HTTP/1.1 403 Forbidden");
    leader.wait_for_log(&["WARN", "has been received before"]);
    at_leader.get("/connectors/recorded").expect(404);
}

/// Stands in for a leader of release 2faf2e6, by its records in the members topic.
fn bid_as_former_release(cluster: &Cluster, topic: &str, fields: &str) {
    let read_to = cluster.end_offsets(topic)[0];
    let writer = r#""node":7,"worker_id":"127.0.0.1:1","url":"http://127.0.0.1:1","run":2,"clock_ms":3"#;
    cluster.produce(topic, [Record::new(format!(r#"{{"version":1,{fields},{writer},"read_to":{read_to}}}"#))]);
}

#[test]
fn a_worker_stands_by_while_the_former_release_leads_and_then_takes_over() {
    let flow = Flow::shared();
    let orders = flow.topic("orders", 1, &[]);
    flow.source.produce(&orders, numbered(0..10, 1));
    let group = format!("{}-mm2", flow.source_alias);
    let topic = format!("mm2-members.{group}.internal");
    flow.target.create_topic(&topic, 1, &[]);
    let key = format!(r#""key":"{}","timeout_ms":60000"#, STANDARD.encode([7; 32]));
    let renewal = format!(r#""type":"renew","generation":0,"term":1,{key},"grace_ms":15000,"witnesses":[]"#);
    bid_as_former_release(flow.target, &topic, &format!(r#""type":"claim",{key}"#));

    let worker = Tain.mirror(&flow.settings());
    let has_left = AtomicBool::new(false);
    let view = thread::scope(|scope| {
        scope.spawn(|| {
            while !has_left.load(Ordering::Relaxed) {
                bid_as_former_release(flow.target, &topic, &renewal);
                thread::sleep(Duration::from_millis(500));
            }
        });
        let view = retry(|| match View::of(&worker) {
            Ok(view) if view.standby.as_ref().is_some_and(|why| why.contains("another release of Tain")) => Ok(view),
            other => Err(format!("{other:?}")),
        });
        has_left.store(true, Ordering::Relaxed);
        view
    });
    assert_eq!(view.unwrap().generation, None);
    worker.wait_until_healthy();
    assert!(!flow.target.has_topic(&flow.remote(&orders)));

    bid_as_former_release(flow.target, &topic, r#""type":"close""#);
    flow.assert_mirrored(&orders);
    // The former release takes no notice of a claim of another version.
    assert!(members_records(flow.target, &group).iter().all(|record| record["version"] == 1));
}
