//! What a caller on another host gets, by what the settings have chosen.

use std::net::Ipv4Addr;

use serde_json::json;

use super::{Mirror, assert_refused, persist, wait_for_leader};
use crate::support::*;

const PORT: u16 = 8083;

/// Starts a command with no more than these settings, and waits until it listens.
fn start(host: &Host, command: &str, settings: &Properties) -> Process {
    let file = scratch_file("tain.properties", settings.to_string());
    let process = Process::start(command, host.command(tain(&[command]).arg(file)));
    process.wait_for_log(&["listens on"]);
    process
}

fn hosts_beside(flow: &Flow) -> [Host; 2] {
    let hosts = Host::pair();
    for host in &hosts {
        host.attach(flow.source);
        host.attach(flow.target);
    }
    hosts
}

#[test]
fn with_no_setting_workers_form_a_cluster_and_another_host_gets_only_health_and_metrics() {
    let mirror = Mirror::new();
    let hosts = hosts_beside(&mirror.flow);
    let settings = mirror.worker_settings();
    let own = hosts.each_ref().map(|host| host.http(Ipv4Addr::LOCALHOST, PORT));
    let _leader = start(&hosts[0], "worker", &settings);
    wait_for_leader(&own[..1]);
    let follower = start(&hosts[1], "worker", &settings);
    assert_eq!(wait_for_leader(&own), 0);

    let (stranger, config) = (hosts[1].http(hosts[0].address, PORT), mirror.config(json!({})));
    assert_refused(&stranger.put("/connectors/m/config", &config), 403, "add listeners=http://:8083");
    for path in ["/", "/connectors", "/tain/v1/cluster", "/lag", "/ui/", "/admin/loggers", "/connectors/health"] {
        assert_refused(&stranger.get(path), 403, "add listeners=http://:8083");
    }
    for path in ["/health", "/health/", "/metrics", "/actuator/health", "/actuator/prometheus"] {
        assert_eq!(stranger.get(path).status, 200, "{path}");
    }
    assert_eq!(hosts[0].http(hosts[0].address, PORT).get("/connectors").expect(200), json!([]));
    // A page of that site, after it has pointed its name at this host.
    let rebound = own[0].try_send("GET", "/connectors", &[("Host", "site.example:8083")], "").unwrap();
    assert_refused(&rebound, 403, "only its own host");

    // The write and the reports pass between the two hosts.
    persist(&own[1], "PUT", "/connectors/m/config", Some(&config)).expect(201);
    mirror.flow.assert_mirrored(&mirror.topic);
    for http in &own {
        wait_for_eq("a report of the connector and its task", json!([2, []]), || {
            let reports = http.get("/tain/v1/connectors").expect(200);
            json!([reports["instances"].as_array().map(Vec::len), reports["unanswered"]])
        });
    }
    assert_eq!(follower.log_lines(&["anyone who can reach"]), [""; 0]);
}

#[test]
fn a_mirror_and_an_exporter_answer_another_host_once_a_setting_has_chosen() {
    let Mirror { flow, .. } = Mirror::new();
    let [host, other] = hosts_beside(&flow);
    let stranger = other.http(host.address, PORT);
    let of_flow = |route| format!("/flows/{}/{}{route}", flow.source_alias, flow.target_alias);

    let closed = start(&host, "mirror", &flow.settings());
    for path in ["/tain/v1/flows".to_owned(), of_flow("/tain/v1/lag"), of_flow("/connectors")] {
        assert_refused(&stranger.get(&path), 403, "add listeners=http://:8083");
    }
    wait_for("the flow's health", || stranger.poll(&of_flow("/health")));
    drop(closed);

    let users = scratch_file("users.properties", "ada=secret").display().to_string();
    for (key, value) in [
        ("listeners", "http://:8083"),
        ("rest.advertised.host.name", &host.address.to_string()),
        ("rest.advertised.port", "8083"),
        ("tain.rest.access", "read"),
        ("tain.rest.auth.file", &users),
    ] {
        let _open = start(&host, "mirror", &flow.settings().with(key, value));
        assert_eq!(stranger.clone().with_login("ada", "secret").get("/tain/v1/flows").status, 200, "{key}");
    }

    let stranger = other.http(host.address, 8080);
    let settings = Properties::new()
        .with("source.cluster.bootstrap.servers", flow.source.bootstrap())
        .with("source.cluster.alias", &flow.source_alias)
        .with("target.cluster.bootstrap.servers", flow.target.bootstrap())
        .with("target.cluster.alias", &flow.target_alias)
        .with("connect.offset.topic", format!("mm2-offsets.{}.internal", flow.source_alias));
    let closed = start(&host, "lag-exporter", &settings);
    assert_refused(&stranger.get("/lag"), 403, "add server.address=0.0.0.0");
    assert_refused(&stranger.send("POST", "/source-consumer/restart", None), 403, "add server.address=0.0.0.0");
    assert_eq!(stranger.get("/actuator/prometheus").status, 200);
    host.http(Ipv4Addr::LOCALHOST, 8080).get("/source-consumer/status").expect(200);
    drop(closed);
    let _open = start(&host, "lag-exporter", &settings.with("server.address", "0.0.0.0"));
    stranger.get("/source-consumer/status").expect(200);
}
